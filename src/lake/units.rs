//! Finished pieces of an unfinished result, kept under `work/`. They give resuming, shards and cluster retries.
//!
//! A unit's name holds a fingerprint of all that it is made from, and it appears whole or not at all. So workers need
//! no lock, and two that make the same unit do no harm.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use super::storage::Storage;
use super::{Lake, WorkDir};
use crate::error::WithPath;
use crate::{Result, Shard};

/// The units of one result.
#[derive(Debug)]
pub struct Units {
    storage: Storage,
    folder: String,
    key: String,
    present: HashSet<String>,
    shard: Option<Shard>,
    /// Unit `i` goes to shard `(shard_offset + i) % shards`. Each result has another offset, or one shard would make
    /// every fit.
    shard_offset: usize,
}

impl Lake {
    /// The units for the result in `slot`, when it is made from what `key` stands for.
    pub(crate) fn units(&self, slot: &str, key: String, shard: Option<Shard>, shard_offset: usize) -> Result<Units> {
        let folder = format!("work/units-{slot}");
        let present = self.storage.list(&folder)?.into_iter().collect();
        Ok(Units { storage: self.storage.clone(), folder, key, present, shard, shard_offset })
    }
}

impl Units {
    fn name(&self, unit: &str) -> String {
        format!("{}/{}-{unit}", self.folder, self.key)
    }

    /// Whether the unit was there at the start.
    pub fn has(&self, unit: &str) -> bool {
        self.present.contains(&self.name(unit))
    }

    /// Whether there was none at the start.
    pub fn is_empty(&self) -> bool {
        self.present.is_empty()
    }

    /// Whether this process makes the unit with this number.
    pub fn is_mine(&self, index: usize) -> bool {
        self.shard.is_none_or(|shard| shard.owns(self.shard_offset + index))
    }

    /// A local path of a finished unit.
    pub fn fetch(&self, unit: &str, work: &WorkDir) -> Result<PathBuf> {
        self.storage.fetch(&self.name(unit), work.path())
    }

    /// Takes a file that is finished and on the disk, and returns where to read it.
    pub fn keep(&self, unit: &str, file: &Path) -> Result<PathBuf> {
        self.storage.place(file, &self.name(unit))
    }

    pub fn load<T: DeserializeOwned>(&self, unit: &str, work: &WorkDir) -> Result<T> {
        let path = self.fetch(unit, work)?;
        Ok(serde_json::from_slice(&std::fs::read(&path).at(&path)?)?)
    }

    /// Deletes the slot's units, those made with other options too. What stays only takes space.
    pub fn clear(&self) {
        self.delete_starting(&self.folder);
    }

    /// Deletes only the units that were made with these options.
    pub fn clear_own(&self) {
        self.delete_starting(&self.name(""));
    }

    fn delete_starting(&self, prefix: &str) {
        let names = self.storage.list(&self.folder).into_iter().flatten();
        names.filter(|name| name.starts_with(prefix)).for_each(|name| drop(self.storage.delete(&name)));
        if let Storage::Folder(root) = &self.storage {
            let _ = std::fs::remove_dir(root.join(&self.folder));
        }
    }
}
