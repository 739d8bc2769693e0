//! The files that have been read for an import that is not yet committed.

use std::cell::Cell;

use super::ImportOptions;
use crate::lake::{Lake, Units, fingerprint};
use crate::{Error, Result, Shard};

/// Shards' units are held apart from those of the command that publishes, so that a refusal takes back only its own.
pub(super) struct ImportUnits {
    of_shards: Units,
    of_publisher: Units,
    is_shard: bool,
    has_added: Cell<bool>,
}

impl ImportUnits {
    pub fn open(lake: &Lake, options: &ImportOptions, shard: Option<Shard>) -> Result<Self> {
        let units = |slot| lake.units(slot, fingerprint(&(crate::VERSION, options)), shard, 0);
        Ok(Self {
            of_shards: units("import")?,
            of_publisher: units("import-publisher")?,
            is_shard: shard.is_some(),
            has_added: Cell::new(false),
        })
    }

    /// Whether this process reads the file with this number.
    pub fn is_mine(&self, index: usize) -> bool {
        self.of_shards.is_mine(index)
    }

    /// Whether this is no shard, and no unit was there at the start.
    pub fn are_unused(&self) -> bool {
        !self.is_shard && self.of_shards.is_empty() && self.of_publisher.is_empty()
    }

    /// Where a unit was at the start.
    pub fn holding(&self, unit: &str) -> impl Iterator<Item = &Units> {
        [&self.of_shards, &self.of_publisher].into_iter().filter(move |units| units.has(unit))
    }

    /// Where this process keeps a unit.
    pub fn for_adding(&self) -> &Units {
        self.has_added.set(true);
        if self.is_shard { &self.of_shards } else { &self.of_publisher }
    }

    /// Deletes what is no longer needed after an import that ended so.
    pub fn close(self, outcome: Result<&(), &Error>) {
        match outcome {
            _ if self.is_shard => {}
            Ok(()) => [self.of_shards, self.of_publisher].iter().for_each(Units::clear),
            Err(error) if self.has_added.get() && !error.may_pass() => self.of_publisher.clear(),
            Err(_) => {}
        }
    }
}
