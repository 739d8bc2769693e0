//! The lake: a folder of Parquet files, and the manifest that says which of them are current.
//!
//! ```text
//! lake.json                          the manifest, replaced by one rename
//! sites/<id>.parquet                 imported records, sorted
//! contigs/<id>.parquet               the rows of each chromosome in that file
//! results/<table>/<id>.parquet       one file for each table, run and population
//! models/<analysis>/<id>.json        fitted models
//! work/                              files being written
//! ```

mod contigs;
mod manifest;
mod output;
mod reader;
mod work;
mod writer;

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

pub use contigs::{Contig, ContigIndex, Span};
pub use manifest::{Cohort, FORMAT_VERSION, Manifest, Outcome, Part, Provenance, Sample, Source, fingerprint};
pub use output::{Job, Output};
pub use reader::{Batches, StoredFile};
pub use work::WorkDir;
pub use writer::TableWriter;

use crate::error::WithPath;
use crate::table::Table;
use crate::{Error, Result};

const MANIFEST: &str = "lake.json";
const LOCK: &str = "lake.lock";
const FOLDERS: [&str; 5] = ["sites", "contigs", "results", "models", "work"];

/// A lake, as it was when it was opened or last changed through this value.
#[derive(Debug)]
pub struct Lake {
    root: PathBuf,
    manifest: Manifest,
}

impl Lake {
    pub fn open(root: impl AsRef<Path>) -> Result<Self> {
        let root = local(root.as_ref())?;
        if !root.join(MANIFEST).exists() {
            return Err(Error::Lake(format!(
                "there is no lake at {}\n  help: import genotypes first, or name another with --lake",
                root.display()
            )));
        }
        Ok(Self { manifest: Manifest::read(&root.join(MANIFEST))?, root })
    }

    /// Runs `change` on the lake at `root`, which is created if need be, and removed again if it stays empty.
    pub fn open_or_create<T>(root: impl AsRef<Path>, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let root = local(root.as_ref())?;
        if root.join(MANIFEST).exists() {
            return change(&mut Self::open(root)?);
        }
        if let Some(taken) = FOLDERS.iter().find(|name| root.join(name).exists()) {
            return Err(Error::Lake(format!(
                "{} is not a lake, and already has a folder {taken:?}\n  help: name a new or empty folder with --lake",
                root.display()
            )));
        }
        let existed = root.exists();
        fs::create_dir_all(&root).at(&root)?;
        let mut lake = Self { root, manifest: Manifest::default() };
        let lock = lake.lock()?;
        if !lake.root.join(MANIFEST).exists() {
            lake.save()?;
        }
        drop(lock);
        let result = change(&mut lake);
        if result.is_err() && lake.lock().is_ok_and(|_| lake.refresh().is_ok() && lake.manifest.sources.is_empty()) {
            // Removing a folder fails if another command has put anything in it, which is as it should be.
            if FOLDERS
                .iter()
                .map(|name| lake.root.join(name))
                .all(|path| !path.exists() || fs::remove_dir(path).is_ok())
            {
                let _ = [MANIFEST, LOCK].map(|name| fs::remove_file(lake.root.join(name)));
                let _ = (!existed).then(|| fs::remove_dir(&lake.root));
            }
        }
        result
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The current files of a stored table.
    pub fn files(&self, table: Table) -> Vec<PathBuf> {
        let names: Vec<String> = match table {
            Table::Sites => self.manifest.parts.iter().map(Part::sites_file).collect(),
            _ => self.manifest.results.iter().filter_map(|outcome| outcome.file(table)).map(String::from).collect(),
        };
        names.iter().map(|name| self.root.join(name)).collect()
    }

    /// Waits for, and takes, the right to change the manifest. The system releases it if the process dies.
    fn lock(&self) -> Result<File> {
        let path = self.root.join(LOCK);
        let file = File::options().create(true).append(true).open(&path).at(&path)?;
        file.lock().at(&path)?;
        Ok(file)
    }

    fn refresh(&mut self) -> Result<()> {
        self.manifest = Manifest::read(&self.root.join(MANIFEST))?;
        Ok(())
    }

    fn save(&self) -> Result<()> {
        let (draft, path) = (self.root.join("lake.json.new"), self.root.join(MANIFEST));
        let mut file = File::create(&draft).at(&draft)?;
        file.write_all(&serde_json::to_vec_pretty(&self.manifest)?).and_then(|()| file.sync_all()).at(&draft)?;
        fs::rename(&draft, &path).at(&path)
    }

    /// Under the lock, applies `change` to the latest manifest, moves `staged` files to their names in the lake, and
    /// deletes what is no longer current. Returns the results that went stale.
    pub(crate) fn commit(
        &mut self,
        staged: &[(PathBuf, String)],
        change: impl FnOnce(&mut Manifest) -> Result<()>,
    ) -> Result<Vec<Outcome>> {
        let _lock = self.lock()?;
        self.refresh()?;
        let mut next = self.manifest.clone();
        change(&mut next)?;
        let stale = next.drop_stale();
        // A result's name is fixed, so the old one is withdrawn first: a crash then leaves none, never a mixture.
        let before = self.manifest.results.len();
        self.manifest.results.retain(|outcome| staged.iter().all(|(_, name)| !outcome.files.contains(name)));
        if self.manifest.results.len() < before {
            self.save()?;
        }
        for (from, name) in staged {
            let to = self.root.join(name);
            to.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::rename(from, &to)).at(&to)?;
        }
        self.manifest = next;
        self.save()?;
        self.delete_unlisted();
        Ok(stale)
    }

    /// Deletes files that have our kind of name and are not in the manifest, so that a plain glob sees nothing stale.
    fn delete_unlisted(&self) {
        let parts = self.manifest.parts.iter().flat_map(|part| [part.sites_file(), part.contigs_file()]);
        let results = self.manifest.results.iter().flat_map(|outcome| outcome.files.clone());
        let listed: HashSet<PathBuf> = parts.chain(results).map(|name| self.root.join(name)).collect();
        let entries = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let nested = ["results", "models"].into_iter().flat_map(|name| entries(self.root.join(name)));
        for path in nested.chain(["sites", "contigs"].map(|name| self.root.join(name))).flat_map(entries) {
            if path.file_stem().and_then(|stem| stem.to_str()).is_some_and(manifest::is_fingerprint)
                && !listed.contains(&path)
            {
                // A file that cannot be deleted now is tried again at the next commit.
                let _ = fs::remove_file(path);
            }
        }
    }
}

fn local(root: &Path) -> Result<PathBuf> {
    if root.to_string_lossy().contains("://") {
        return Err(Error::Lake("a lake must be a folder on a file system, not a URL".into()));
    }
    Ok(root.into())
}
