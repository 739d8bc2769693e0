//! A lake's files as a read-only store for DataFusion, each held to the version that one manifest lists.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::local::LocalFileSystem;
use object_store::path::Path as Key;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt,
    PutMultipartOptions, PutOptions, PutPayload, PutResult,
};
use url::Url;

use super::storage::Storage;
use super::{Lake, fingerprint, missing, redact};
use crate::error::WithPath;
use crate::{Error, Result};

#[derive(Debug)]
pub(crate) struct Snapshot {
    /// The absolute folder, or the URL.
    root: PathBuf,
    store: Arc<dyn ObjectStore>,
    /// The entity tag of each file, by its name in the lake.
    tags: HashMap<String, Option<String>>,
}

impl Snapshot {
    pub const SCHEME: &str = "sweeplake";

    /// With no file held to a version.
    pub fn of_root(root: &Path) -> Result<Self> {
        let (root, store) = match Storage::new(root)? {
            Storage::Bucket(bucket) => (bucket.url.into(), bucket.store),
            Storage::Folder(root) => {
                let store = LocalFileSystem::new_with_prefix(&root).map_err(|error| Error::Lake(error.to_string()))?;
                (root.canonicalize().at(&root)?, Arc::new(store) as _)
            }
        };
        Ok(Self { root, store, tags: HashMap::new() })
    }

    /// Notes the version of every listed file, and brings `lake` up to the manifest that lists just those.
    ///
    /// A writer withdraws a result before it replaces the file. So if the manifest is the same before and after the
    /// files are seen, they are the ones that it lists.
    pub async fn take(lake: &mut Lake) -> Result<Self> {
        let mut snapshot = Self::of_root(lake.root())?;
        loop {
            let seen = lake.manifest.clone();
            let tags = snapshot.tags_of(lake).await;
            lake.refresh()?;
            if lake.manifest == seen {
                snapshot.tags = tags?;
                return Ok(snapshot);
            }
        }
    }

    async fn tags_of(&self, lake: &Lake) -> Result<HashMap<String, Option<String>>> {
        let tag = |name: String| async move {
            let object = self.store.head(&name.as_str().into()).await.map_err(|error| match error {
                object_store::Error::NotFound { .. } => missing(lake.root(), &name),
                other => Error::Lake(redact(other)),
            })?;
            lake.check_size(&name, object.size).map(|()| (name, object.e_tag))
        };
        stream::iter(lake.manifest.files()).map(tag).buffered(16).try_collect().await
    }

    /// The host spells the root, so that any process can find the files.
    pub fn url(&self) -> Url {
        let host = hex::encode(self.root.as_os_str().as_encoded_bytes());
        Url::parse(&format!("{}://{host}", Self::SCHEME)).expect("hexadecimal is a valid host")
    }

    /// DataFusion caches footers by path alone, and results have the same names in every lake. So paths differ too.
    pub fn file_url(&self, name: &str) -> String {
        format!("{}/{}/{name}", self.url(), fingerprint(&self.url().as_str()))
    }
}

fn failure(message: String) -> object_store::Error {
    object_store::Error::Generic { store: "lake", source: Box::new(Error::Lake(message)) }
}

fn refused<T>() -> object_store::Result<T> {
    Err(failure("a query can only read the files that the lake lists".into()))
}

impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.root.display().fmt(f)
    }
}

#[async_trait]
impl ObjectStore for Snapshot {
    async fn get_opts(&self, location: &Key, options: GetOptions) -> object_store::Result<GetResult> {
        let name = location.as_ref().split_once('/').unwrap_or_default().1;
        let options = GetOptions { if_match: self.tags.get(name).cloned().flatten(), ..options };
        // DataFusion would read a file that is not found as no rows.
        let mut found = self.store.get_opts(&name.into(), options).await.map_err(|error| match error {
            object_store::Error::NotFound { .. } | object_store::Error::Precondition { .. } => failure(format!(
                "{} was replaced or removed while the query ran\n  help: run it again",
                self.root.join(name).display()
            )),
            other => failure(redact(other)),
        })?;
        found.meta.location = location.clone();
        Ok(found)
    }

    async fn put_opts(&self, _: &Key, _: PutPayload, _: PutOptions) -> object_store::Result<PutResult> {
        refused()
    }

    async fn put_multipart_opts(
        &self,
        _: &Key,
        _: PutMultipartOptions,
    ) -> object_store::Result<Box<dyn MultipartUpload>> {
        refused()
    }

    fn delete_stream(
        &self,
        _: BoxStream<'static, object_store::Result<Key>>,
    ) -> BoxStream<'static, object_store::Result<Key>> {
        stream::iter([refused()]).boxed()
    }

    fn list(&self, _: Option<&Key>) -> BoxStream<'static, object_store::Result<ObjectMeta>> {
        stream::iter([refused()]).boxed()
    }

    async fn list_with_delimiter(&self, _: Option<&Key>) -> object_store::Result<ListResult> {
        refused()
    }

    async fn copy_opts(&self, _: &Key, _: &Key, _: CopyOptions) -> object_store::Result<()> {
        refused()
    }
}
