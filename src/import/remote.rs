//! An object in S3, Google Cloud Storage or Azure, or on a web server, read by ranges.

use std::io::{Read, Seek};
use std::sync::Arc;

use object_store::buffered::BufReader;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use tokio::runtime::Handle;
use tokio_util::io::SyncIoBridge;
use url::Url;

use crate::lake::{connect, fingerprint, redact};
use crate::{Error, Result, Session};

const REQUEST_BYTES: usize = 8 << 20;

#[derive(Clone, Debug)]
pub(super) struct Remote {
    handle: Handle,
    store: Arc<dyn ObjectStore>,
    name: String,
    object: ObjectMeta,
}

impl Remote {
    pub fn new(session: &Session, text: &str) -> Result<Self> {
        let help = "give a file, or a URL such as s3://bucket/cohort.vcf.gz, with credentials in the environment";
        let url = Url::parse(text).map_err(|error| Error::in_file("the URL", error.to_string(), help))?;
        let name =
            format!("{}://{}{}", url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterPort], url.path());
        if url.password().is_some() || url.query().is_some() {
            let help = "set the credentials in the environment, or pipe the file in: curl URL | sweeplake import -";
            return Err(Error::in_file(&name, "a URL with a password or a query is not read", help));
        }
        let failed = |error: object_store::Error| Error::in_file(&name, redact(error), help);
        let (store, path) = connect(&url).map_err(failed)?;
        let object = session.block_on(store.head(&path)).map_err(failed)?;
        Ok(Self { handle: session.handle().clone(), store: store.into(), name, object })
    }

    pub fn name(&self) -> String {
        self.name.clone()
    }

    pub fn sibling(&self, rename: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let path = Path::parse(rename(self.object.location.as_ref())?).ok()?;
        let object = self.handle.block_on(self.store.head(&path)).ok()?;
        Some(Self { name: rename(&self.name)?, object, ..self.clone() })
    }

    pub fn modified(&self) -> i64 {
        self.object.last_modified.timestamp()
    }

    pub fn digest(&self) -> String {
        fingerprint(&(&self.name, self.object.size, &self.object.e_tag, self.modified()))
    }

    pub fn reader(&self) -> impl Read + Seek + Send + use<> {
        let reader = BufReader::with_capacity(self.store.clone(), &self.object, REQUEST_BYTES);
        SyncIoBridge::new_with_handle(reader, self.handle.clone())
    }
}
