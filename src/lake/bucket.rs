//! Blocking access to a prefix of an object store. The client retries failed requests.

use std::fs::File;
use std::io::{Read, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, LazyLock, mpsc};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path as Key;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt, PutMode, UpdateVersion};
use tokio::runtime::{Builder, Runtime};
use url::{Position, Url};

use crate::error::WithPath;
use crate::{Error, Result};

const SCHEMES: [&str; 6] = ["s3", "s3a", "gs", "az", "abfs", "abfss"];
const PART_BYTES: u64 = 16 << 20;
/// S3's limit.
const MAX_PARTS: u64 = 10_000;

/// Requests have a runtime of their own, so that any thread can wait for one.
pub(super) static REQUESTS: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(2).enable_all().build().expect("threads can be started")
});

pub(super) fn wait<T: Send + 'static>(request: impl Future<Output = T> + Send + 'static) -> T {
    let (sender, receiver) = mpsc::sync_channel(1);
    REQUESTS.spawn(async move { sender.send(request.await).is_ok() });
    receiver.recv().expect("a request does not panic")
}

fn settings() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os()
        .filter_map(|(key, value)| Some((key.into_string().ok()?, value.into_string().ok()?)))
        .filter(|(key, _)| ["AWS_", "GOOGLE_", "AZURE_"].iter().any(|prefix| key.starts_with(prefix)))
}

/// A message without the environment's credentials, which servers quote in their refusals.
pub fn redact(message: impl ToString) -> String {
    let secret = |key: &str| ["KEY", "TOKEN", "SECRET"].iter().any(|word| key.contains(word));
    let secrets: Vec<String> = settings().filter(|(key, _)| secret(key)).map(|(_, value)| value).collect();
    // A shared access signature is a query string, which a URL holds in pieces.
    let signatures = secrets.iter().filter_map(|secret| secret.split("sig=").nth(1)?.split('&').next());
    let all = secrets.iter().map(String::as_str).chain(signatures).filter(|secret| secret.len() >= 6);
    all.fold(message.to_string(), |message, secret| message.replace(secret, "[hidden]"))
}

/// The store of a URL and the path in it. Credentials come from the usual `AWS_`, `GOOGLE_` and `AZURE_` variables.
pub(crate) fn connect(url: &Url) -> object_store::Result<(Box<dyn ObjectStore>, Key)> {
    object_store::parse_url_opts(
        url,
        settings().chain((url.scheme() == "http").then(|| ("allow_http".into(), "true".into()))),
    )
}

#[derive(Clone, Debug)]
pub(super) struct Bucket {
    pub url: String,
    pub store: Arc<dyn ObjectStore>,
}

impl Bucket {
    pub fn new(text: &str) -> Result<Self> {
        let url = Url::parse(text).ok().filter(|url| SCHEMES.contains(&url.scheme()));
        let url = url.filter(|url| url.password().is_none() && url[Position::AfterPath..].is_empty()).ok_or_else(|| {
            Error::Lake(
                "a lake is a folder, or an s3://, gs:// or az:// URL with no password or query\n  help: set credentials in the environment".into(),
            )
        })?;
        let (store, prefix) = connect(&url).map_err(|error| Error::Lake(redact(format!("{url}: {error}"))))?;
        Ok(Self { url: url.as_str().trim_end_matches('/').into(), store: Arc::new(PrefixStore::new(store, prefix)) })
    }

    /// Waits for a request about one object.
    pub fn request<T: Send + 'static, F: Future<Output = object_store::Result<T>> + Send + 'static>(
        &self,
        name: &str,
        request: impl FnOnce(Arc<dyn ObjectStore>, Key) -> F,
    ) -> Result<T> {
        wait(request(self.store.clone(), name.into()))
            .map_err(|error| Error::Lake(redact(format!("{}/{name}: {error}", self.url))))
    }

    /// An object's content and version.
    pub fn get(&self, name: &str) -> Result<Option<(Bytes, UpdateVersion)>> {
        self.request(name, async move |store, key| {
            let Some(found) = if_present(store.get(&key).await)? else { return Ok(None) };
            let version = UpdateVersion { e_tag: found.meta.e_tag.clone(), version: found.meta.version.clone() };
            Ok(Some((found.bytes().await?, version)))
        })
    }

    pub fn size(&self, name: &str) -> Result<Option<u64>> {
        self.request(name, async move |store, key| Ok(if_present(store.head(&key).await)?.map(|object| object.size)))
    }

    pub fn ranges(&self, name: &str, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        self.request(name, async move |store, key| store.get_ranges(&key, &ranges).await)
    }

    /// Writes an object only if it has this version, or is absent for `None`. Returns the new version if it did.
    pub fn put_if(
        &self,
        name: &str,
        content: Vec<u8>,
        version: Option<UpdateVersion>,
    ) -> Result<Option<UpdateVersion>> {
        self.request(name, async move |store, key| put_if(&*store, &key, content, version).await)
    }

    /// The object appears whole or not at all.
    pub fn upload(&self, from: &Path, name: &str) -> Result<()> {
        let (mut file, size) = (File::open(from).at(from)?, from.metadata().at(from)?.len());
        let part_bytes = PART_BYTES.max(size.div_ceil(MAX_PARTS));
        let mut next_part = move || {
            let mut part = Vec::new();
            let read = Read::by_ref(&mut file).take(part_bytes).read_to_end(&mut part);
            read.map(|_| part.into())
                .map_err(|error| object_store::Error::Generic { store: "file", source: error.into() })
        };
        self.request(name, async move |store, key| {
            if size <= part_bytes {
                return store.put(&key, next_part()?).await.map(drop);
            }
            let mut upload = store.put_multipart(&key).await?;
            let parts = futures::stream::iter(0..size.div_ceil(part_bytes)).map(|_| Ok(upload.put_part(next_part()?)));
            let mut result = parts.try_buffer_unordered(3).try_collect::<()>().await;
            if result.is_ok() {
                result = upload.complete().await.map(drop);
            }
            if result.is_err() {
                // The first failure is the one to report.
                let _ = upload.abort().await;
            }
            result
        })
    }

    pub fn download(&self, name: &str, to: &Path) -> Result<()> {
        let (mut file, size) =
            (File::create(to).at(to)?, self.size(name)?.ok_or_else(|| super::missing(&self.url, name))?);
        for start in (0..size).step_by(PART_BYTES as usize) {
            let range = start..size.min(start + PART_BYTES);
            file.write_all(&self.ranges(name, vec![range])?[0]).at(to)?;
        }
        Ok(())
    }

    /// The names of the objects under a folder, at any depth.
    pub fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.request(folder, async move |store, key| {
            store.list(Some(&key)).map_ok(|object| object.location.to_string()).try_collect().await
        })
    }

    pub fn delete(&self, name: &str) -> Result<()> {
        self.request(name, async move |store, key| if_present(store.delete(&key).await).map(drop))
    }
}

fn if_present<T>(result: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match result {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        other => other.map(Some),
    }
}

pub(super) async fn put_if(
    store: &dyn ObjectStore,
    key: &Key,
    content: Vec<u8>,
    version: Option<UpdateVersion>,
) -> object_store::Result<Option<UpdateVersion>> {
    let content = Bytes::from(content);
    match store.put_opts(key, content.clone().into(), version.map_or(PutMode::Create, PutMode::Update).into()).await {
        Ok(written) => Ok(Some(written.into())),
        Err(object_store::Error::AlreadyExists { .. } | object_store::Error::Precondition { .. }) => {
            // A retry fails its condition if the first attempt was applied and only its answer lost.
            let Some(found) = if_present(store.get(key).await)? else { return Ok(None) };
            let version = UpdateVersion { e_tag: found.meta.e_tag.clone(), version: found.meta.version.clone() };
            Ok((found.bytes().await? == content).then_some(version))
        }
        Err(error) => Err(error),
    }
}
