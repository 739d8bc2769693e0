//! Scratch folders inside the lake, from which a finished file is one rename away from its place.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::Lake;
use crate::Result;
use crate::error::WithPath;

const PREFIX: &str = "sweeplake-";

/// A folder that is deleted when dropped or, if the process dies first, by the next command that makes one.
#[derive(Debug)]
pub struct WorkDir {
    _owner: File,
    folder: TempDir,
}

impl WorkDir {
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn file(&self, name: impl AsRef<Path>) -> PathBuf {
        self.path().join(name)
    }
}

impl Lake {
    pub fn work_dir(&self) -> Result<WorkDir> {
        let (_lock, work) = (self.lock()?, self.root.join("work"));
        fs::create_dir_all(&work).at(&work)?;
        for entry in fs::read_dir(&work).at(&work)?.flatten() {
            let abandoned = || File::open(entry.path().join("owner")).is_ok_and(|owner| owner.try_lock().is_ok());
            if entry.file_name().to_string_lossy().starts_with(PREFIX) && abandoned() {
                // What cannot be deleted now only takes space, and is tried again next time.
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        let folder = tempfile::Builder::new().prefix(PREFIX).tempdir_in(&work).at(&work)?;
        let owner = File::create(folder.path().join("owner")).at(&work)?;
        owner.lock().at(&work)?;
        Ok(WorkDir { _owner: owner, folder })
    }
}
