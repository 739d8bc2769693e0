//! Finished pieces of an unfinished result, kept under `work/`. They give resuming, shards and cluster retries.
//!
//! A unit's name holds a fingerprint of all that it is made from, and it appears whole or not at all. So workers need
//! no lock, and two that make the same unit do no harm.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::storage::Storage;
use super::{Lake, WorkDir};
use crate::error::WithPath;
use crate::{Error, Result};

/// One of several processes that divide the units between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    /// From 0.
    index: usize,
    count: usize,
}

impl Shard {
    pub fn owns(self, unit: usize) -> bool {
        unit % self.count == self.index
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text.split_once('/').and_then(|(i, n)| i.trim().parse::<usize>().ok().zip(n.trim().parse().ok()));
        let (index, count) =
            numbers.filter(|&(i, n)| (1..=n).contains(&i)).ok_or("expected I/N, with I from 1 to N")?;
        Ok(Self { index: index - 1, count })
    }
}

/// The units of one result.
#[derive(Debug)]
pub struct Units {
    storage: Storage,
    folder: String,
    key: String,
    present: HashSet<String>,
    shard: Option<Shard>,
    /// Shards take units in turn, starting at this one, so that results with few units spread too.
    first_turn: usize,
}

impl Lake {
    /// The units for the result in `slot`, when it is made from what `key` stands for.
    pub(crate) fn units(&self, slot: &str, key: String, shard: Option<Shard>, first_turn: usize) -> Result<Units> {
        let folder = format!("work/units-{slot}");
        let present = self.storage.list(&folder)?.into_iter().collect();
        Ok(Units { storage: self.storage.clone(), folder, key, present, shard, first_turn })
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

    /// Whether this process makes the unit with this number.
    pub fn is_mine(&self, index: usize) -> bool {
        self.shard.is_none_or(|shard| shard.owns(self.first_turn + index))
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

    /// The result's fit, or that the data cannot support one. It fails as deferred if another shard has yet to make it.
    pub fn fit<T: Serialize + DeserializeOwned>(&self, work: &WorkDir, fit: impl FnOnce() -> Result<T>) -> Result<T> {
        let fitted: Result<T, String> = if self.has("fit") {
            self.load("fit", work)?
        } else if self.is_mine(0) {
            let json = match fit() {
                Err(Error::Unsupported(reason)) => serde_json::to_vec(&Err::<T, _>(reason))?,
                other => serde_json::to_vec(&Ok::<T, String>(other?))?,
            };
            self.keep("fit", &work.write("fit", &json)?)?;
            // Read back, so that a resumed run sees just what this one does.
            serde_json::from_slice(&json)?
        } else {
            return Err(Error::Deferred { fitted: false });
        };
        fitted.map_err(Error::Unsupported)
    }

    /// Deletes the slot's units, those made with other options too. What stays only takes space.
    pub fn clear(&self) {
        self.storage.list(&self.folder).into_iter().flatten().for_each(|name| drop(self.storage.delete(&name)));
        if let Storage::Folder(root) = &self.storage {
            let _ = std::fs::remove_dir(root.join(&self.folder));
        }
    }
}
