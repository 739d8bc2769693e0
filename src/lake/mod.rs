//! The lake: Parquet files in a folder or an object store, and the manifest that says which of them are current.
//! `schemas/lake.md` describes the files.

mod bucket;
mod check;
mod commit;
mod contigs;
mod flusher;
pub(crate) mod format_1;
mod http;
mod lease;
mod lock;
mod manifest;
mod outcome;
mod output;
mod pages;
mod reader;
mod snapshot;
mod storage;
mod stores;
mod units;
mod work;
mod writer;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Weak;

use bytes::Bytes;
use object_store::UpdateVersion;

pub use check::Findings;
pub use contigs::{Contig, ContigIndex, Span};
pub(crate) use flusher::Flusher;
pub use manifest::{
    Cohort, FORMAT_VERSION, Manifest, OptionFile, Part, Provenance, Sample, Seal, Skipped, Source, fingerprint,
};
pub use outcome::{DEFAULT_RUN, Description, Outcome, Scale, SetAside, Signal};
pub use output::{Job, Output};
pub use reader::{Batches, StoredFile};
pub(crate) use snapshot::Snapshot;
use storage::Storage;
pub use stores::redact;
pub(crate) use stores::{Access, connect};
pub use units::Units;
pub use work::WorkDir;
pub use writer::TableWriter;

use crate::error::WithPath;
use crate::table::Table;
use crate::{Error, Result};

const MANIFEST: &str = "lake.json";
const LOCK: &str = "lake.lock";
const FOLDERS: [&str; 6] = ["sites", "contigs", "results", "models", "options", "work"];
const REMEDY: &str = "help: `sweeplake check --repair` withdraws a damaged result, and its command then makes it again";

/// A lake, as it was when it was opened or last changed through this value.
#[derive(Clone, Debug)]
pub struct Lake {
    storage: Storage,
    manifest: Manifest,
    /// The stored text that `manifest` is known to match, which then need not be parsed again.
    json: Option<Bytes>,
    /// Of the manifest, in an object store.
    version: Option<UpdateVersion>,
    /// The locks on the results that are being made through this value.
    claims: Vec<Weak<lock::Lock>>,
}

fn missing(root: impl AsRef<Path>, name: &str) -> Error {
    Error::Lake(format!("{} is missing\n  {REMEDY}", root.as_ref().join(name).display()))
}

fn damaged(path: &Path, how: impl std::fmt::Display) -> Error {
    Error::Lake(format!("{} is damaged: {how}\n  {REMEDY}", path.display()))
}

impl Lake {
    /// `root` is a folder, or an `s3://`, `gs://` or `az://` URL.
    pub fn open(root: impl AsRef<Path>) -> Result<Self> {
        let mut lake = Self::empty(root.as_ref())?;
        lake.refresh()?;
        Ok(lake)
    }

    fn empty(root: &Path) -> Result<Self> {
        Ok(Self {
            storage: Storage::new(root)?,
            manifest: Manifest::default(),
            json: None,
            version: None,
            claims: Vec::new(),
        })
    }

    /// Runs `change` on the lake at `root`, which is created if need be, and removed again if that fails at once.
    pub fn open_or_create<T>(root: impl AsRef<Path>, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut lake = Self::empty(root.as_ref())?;
        if lake.load()? {
            return change(&mut lake);
        }
        for folder in FOLDERS {
            let taken = if lake.is_local() {
                lake.storage.path(folder).exists()
            } else {
                lake.storage
                    .list(folder)?
                    .iter()
                    .any(|name| !name.starts_with("work/units-") && !name.ends_with(".lock"))
            };
            // Another command may have just made the lake.
            if taken && !lake.load()? {
                return Err(Error::Lake(format!(
                    "{} is not a lake, and already has a folder {folder:?}\n  help: name a new or empty folder with --lake",
                    lake.root().display()
                )));
            }
        }
        let (existed, lock) = (lake.root().exists(), lake.lock()?);
        if !lake.load()? {
            lake.save()?;
        }
        drop(lock);
        let result = change(&mut lake);
        if result.as_ref().is_err_and(|error| !matches!(error, Error::Deferred { .. })) {
            // The failure of `change` is the one to report.
            let _ = lake.remove_if_unused(existed);
        }
        result
    }

    fn remove_if_unused(&mut self, keep_folder: bool) -> Result<()> {
        let lock = self.lock()?;
        self.refresh()?;
        for folder in FOLDERS {
            if self.manifest != Manifest::default() || !self.storage.list(folder)?.is_empty() {
                return Ok(());
            }
        }
        if !self.is_local() {
            return self.storage.delete(MANIFEST);
        }
        // Removing a folder fails if another command has put anything in it, which is as it should be.
        FOLDERS.iter().map(|name| self.storage.path(name)).filter(|path| path.exists()).try_for_each(fs::remove_dir)?;
        [MANIFEST, LOCK].iter().try_for_each(|name| self.storage.delete(name))?;
        drop(lock);
        Ok(if keep_folder { Ok(()) } else { fs::remove_dir(self.root()) }?)
    }

    /// The folder, or the URL.
    pub fn root(&self) -> &Path {
        self.storage.root()
    }

    /// Whether it is a folder, and not in an object store.
    pub fn is_local(&self) -> bool {
        matches!(self.storage, Storage::Folder(_))
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The current files of a stored table, relative to the lake.
    pub fn names(&self, table: Table) -> Vec<String> {
        match table {
            Table::Sites => self.manifest.parts.iter().map(Part::sites_file).collect(),
            _ => self.manifest.results.iter().filter_map(|outcome| outcome.file(table)).map(String::from).collect(),
        }
    }

    /// The paths or URLs of those files, for other programs.
    pub fn files(&self, table: Table) -> Vec<PathBuf> {
        self.names(table).iter().map(|name| self.storage.path(name)).collect()
    }

    /// The size of a listed file, which must be the one that was recorded.
    pub(crate) fn checked_size(&self, name: &str) -> Result<u64> {
        let size = self.storage.size(name)?.ok_or_else(|| missing(self.root(), name))?;
        self.check_size(name, size).map(|()| size)
    }

    fn check_size(&self, name: &str, size: u64) -> Result<()> {
        if self.manifest.seals.get(name).map_or(size == 0, |seal| seal.bytes != size) {
            return Err(damaged(
                &self.storage.path(name),
                format!("it has {size} bytes, which is not what was written"),
            ));
        }
        Ok(())
    }

    /// A listed Parquet file.
    pub fn stored(&self, name: &str) -> Result<StoredFile> {
        StoredFile::in_storage(self.storage.clone(), name, self.checked_size(name)?)
    }

    /// A small file, such as a model or the report.
    pub fn read(&self, name: &str) -> Result<Option<Bytes>> {
        Ok(self.storage.get(name)?.map(|(content, _)| content))
    }

    /// Copies a listed file to a local path.
    pub(crate) fn copy_out(&self, name: &str, to: &Path) -> Result<()> {
        self.checked_size(name)?;
        let from = self.storage.fetch(name, to.parent().unwrap_or(to))?;
        fs::copy(from, to).map(drop).at(to)
    }

    /// Stores a file that the manifest does not list, such as the report. It takes its name only once it is whole.
    pub fn write(&self, name: &str, content: &[u8]) -> Result<PathBuf> {
        let work = self.work_dir()?;
        self.storage.place(&work.write("file", content)?, name)?;
        Ok(self.storage.path(name))
    }

    /// Reads the latest manifest.
    pub fn refresh(&mut self) -> Result<()> {
        match self.load()? {
            true => Ok(()),
            false => Err(Error::Lake(format!(
                "there is no lake at {}\n  help: import genotypes first, or name another with --lake",
                self.root().display()
            ))),
        }
    }

    /// Whether there was a manifest to read.
    fn load(&mut self) -> Result<bool> {
        let Some((json, version)) = self.storage.get(MANIFEST)? else { return Ok(false) };
        if self.json.as_ref() != Some(&json) {
            self.manifest = Manifest::parse(&json, &self.storage.path(MANIFEST))?;
            self.json = Some(json);
        }
        self.version = version;
        Ok(true)
    }
}
