//! Locks that a dead process cannot keep: the system's in a folder, and a lease in an object store.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use object_store::UpdateVersion;
use tokio::sync::Mutex;
use tokio::task::JoinHandle;

use super::bucket::{Bucket, REQUESTS, put_if};
use crate::error::WithPath;
use crate::{Error, Result};

const HEARTBEAT: Duration = Duration::from_secs(3);
/// A lease that a waiter sees unchanged for this long is dead, so no two clocks are compared.
const EXPIRY: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(300);

/// Released when dropped.
#[derive(Debug)]
pub(crate) struct Lock(Kind);

#[derive(Debug)]
enum Kind {
    /// The file, and its path if it is to be deleted.
    File(File, Option<PathBuf>),
    Lease(Lease),
}

#[derive(Debug)]
struct Lease {
    bucket: Bucket,
    name: String,
    /// `None` once another holder has taken it.
    version: Arc<Mutex<Option<UpdateVersion>>>,
    heartbeat: JoinHandle<()>,
}

impl Lock {
    /// `on_wait` is called if another process has the lock.
    pub(super) fn file(path: &Path, delete: bool, on_wait: impl FnOnce()) -> Result<Self> {
        let mut on_wait = Some(on_wait);
        loop {
            let file = File::options().create(true).append(true).open(path).at(path)?;
            if file.try_lock().is_err() {
                on_wait.take().into_iter().for_each(|call| call());
                file.lock().at(path)?;
            }
            // A holder marks the file after deleting it, so that those who waited on it start again.
            if !delete || file.metadata().at(path)?.len() == 0 {
                return Ok(Self(Kind::File(file, delete.then(|| path.into()))));
            }
        }
    }

    pub(super) fn lease(bucket: &Bucket, name: &str, on_wait: impl FnOnce()) -> Result<Self> {
        let (mut on_wait, mut seen, mut since, mut dead) = (Some(on_wait), None, Instant::now(), None);
        let version = loop {
            if let Some(version) = bucket.put_if(name, beat(), dead.take())? {
                break version;
            }
            on_wait.take().into_iter().for_each(|call| call());
            while let Some((_, version)) = bucket.get(name)? {
                if seen.replace(version.clone()).as_ref() != Some(&version) {
                    since = Instant::now();
                } else if since.elapsed() > EXPIRY {
                    dead = Some(version);
                    break;
                }
                std::thread::sleep(POLL);
            }
        };
        let version = Arc::new(Mutex::new(Some(version)));
        let (store, key, held) = (bucket.store.clone(), name.into(), version.clone());
        let heartbeat = REQUESTS.spawn(async move {
            loop {
                tokio::time::sleep(HEARTBEAT).await;
                // A failed renewal is tried again at the next beat.
                let _ = renew(&*store, &key, &held).await;
            }
        });
        Ok(Self(Kind::Lease(Lease { bucket: bucket.clone(), name: name.into(), version, heartbeat })))
    }

    /// Fails if this process stalled for so long that another took its lease.
    pub(super) fn confirm(&self) -> Result<()> {
        let Kind::Lease(Lease { bucket, name, version, .. }) = &self.0 else { return Ok(()) };
        let version = version.clone();
        match bucket.request(name, async move |store, key| renew(&*store, &key, &version).await)? {
            true => Ok(()),
            false => Err(Error::Lake(format!(
                "another command took over the lock of {}\n  help: run this one again",
                bucket.url
            ))),
        }
    }
}

/// Content that is new each time, so that the object's tag is too.
fn beat() -> Vec<u8> {
    format!("{:032x}", rand::random::<u128>()).into()
}

async fn renew(
    store: &dyn object_store::ObjectStore,
    key: &object_store::path::Path,
    version: &Mutex<Option<UpdateVersion>>,
) -> object_store::Result<bool> {
    let mut version = version.lock().await;
    if version.is_some() {
        *version = put_if(store, key, beat(), version.clone()).await?;
    }
    Ok(version.is_some())
}

impl Drop for Lock {
    /// A lock that cannot be deleted is free all the same, or soon expires.
    fn drop(&mut self) {
        match &mut self.0 {
            Kind::File(file, Some(path)) => drop(fs::remove_file(path).and_then(|()| file.write_all(b"-"))),
            Kind::File(_, None) => {}
            Kind::Lease(Lease { bucket, name, version, heartbeat }) => {
                let version = version.clone();
                let _ = bucket.request(name, async move |store, key| {
                    let ours = renew(&*store, &key, &version).await.unwrap_or(true);
                    *version.lock().await = None;
                    if ours { object_store::ObjectStoreExt::delete(&store, &key).await } else { Ok(()) }
                });
                heartbeat.abort();
            }
        }
    }
}
