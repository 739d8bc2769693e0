//! What mappers write: named streams of batches and named totals, kept on disk unit by unit.

use std::collections::BTreeMap;
use std::path::PathBuf;

use arrow::array::{ArrayRef, RecordBatch};
use serde::{Deserialize, Serialize};

use super::filter::SiteCounts;
use crate::Result;
use crate::flow::{JoiningFile, Spill};
use crate::lake::{Units, WorkDir};

const BATCH_ROWS: usize = 8192;

/// Marks a unit as finished, and says what it holds.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Note {
    /// The names of its spills. Their files are numbered in this order.
    spills: Vec<String>,
    totals: BTreeMap<String, u64>,
    pub sites: SiteCounts,
}

/// Takes the output of one unit.
pub struct SpillWriter {
    /// Its files are this path with a number added.
    stem: PathBuf,
    open: BTreeMap<String, JoiningFile>,
    totals: BTreeMap<String, u64>,
}

impl SpillWriter {
    pub(super) fn new(work: &WorkDir, unit: usize) -> Self {
        Self { stem: work.file(format!("unit-{unit}")), open: BTreeMap::new(), totals: BTreeMap::new() }
    }

    /// Appends rows to a spill. All batches of one name have one schema.
    pub fn write(&mut self, name: &str, batch: RecordBatch) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        if !self.open.contains_key(name) {
            let file = JoiningFile::create(self.stem.with_extension(self.open.len().to_string()), &batch.schema())?;
            self.open.insert(name.into(), file.kept());
        }
        self.open.get_mut(name).expect("it was just opened").write(batch)
    }

    /// As [`Self::write`], for named columns.
    pub fn write_columns(&mut self, name: &str, columns: Vec<(&str, ArrayRef)>) -> Result<()> {
        let nullable = columns.into_iter().map(|(column, values)| (column, values, true));
        self.write(name, RecordBatch::try_from_iter_with_nullable(nullable)?)
    }

    /// Writes the rows that `make` emits one by one, a batch at a time.
    pub fn write_rows<T>(
        &mut self,
        name: &str,
        columns: impl Fn(&[T]) -> Vec<(&'static str, ArrayRef)>,
        make: impl FnOnce(&mut dyn FnMut(T) -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        let mut rows = Vec::new();
        make(&mut |row| {
            rows.push(row);
            if rows.len() < BATCH_ROWS { Ok(()) } else { self.write_columns(name, columns(&std::mem::take(&mut rows))) }
        })?;
        if rows.is_empty() { Ok(()) } else { self.write_columns(name, columns(&rows)) }
    }

    /// Adds to a total over all units.
    pub fn count(&mut self, name: &str, amount: u64) {
        match self.totals.get_mut(name) {
            Some(total) => *total += amount,
            None => drop(self.totals.insert(name.into(), amount)),
        }
    }

    /// Stores the unit. Its note goes last, so a unit that has one is whole.
    pub(super) fn keep(self, units: &Units, unit: usize, sites: SiteCounts, work: &WorkDir) -> Result<Unit> {
        let mut note = Note { spills: Vec::new(), totals: self.totals, sites };
        let mut files = Vec::new();
        for (name, open) in self.open {
            files.push(units.keep(&format!("{unit}-{}", files.len()), &open.flushed()?.finish_durably()?)?);
            note.spills.push(name);
        }
        units.keep(&unit.to_string(), &work.write(format!("note-{unit}"), &serde_json::to_vec(&note)?)?)?;
        Ok(Unit { note, files })
    }
}

/// A finished unit, with a local path for each of its spills.
pub(super) struct Unit {
    pub note: Note,
    files: Vec<PathBuf>,
}

impl Unit {
    pub fn fetch(units: &Units, unit: usize, work: &WorkDir) -> Result<Self> {
        let note: Note = units.load(&unit.to_string(), work)?;
        let files = (0..note.spills.len()).map(|spill| units.fetch(&format!("{unit}-{spill}"), work));
        Ok(Self { files: files.collect::<Result<_>>()?, note })
    }
}

/// What all the mappers wrote, in the order of the genome.
#[derive(Debug, Default)]
pub struct Spills {
    files: BTreeMap<String, Vec<PathBuf>>,
    totals: BTreeMap<String, u64>,
}

impl Spills {
    pub(super) fn add(&mut self, unit: Unit) {
        for (name, file) in unit.note.spills.into_iter().zip(unit.files) {
            self.files.entry(name).or_default().push(file);
        }
        for (name, amount) in unit.note.totals {
            *self.totals.entry(name).or_default() += amount;
        }
    }

    /// The rows of one name, which can be read many times. It is empty if none were written.
    pub fn get(&self, name: &str) -> Spill {
        Spill::of(self.files.get(name).cloned().unwrap_or_default())
    }

    pub fn total(&self, name: &str) -> u64 {
        self.totals.get(name).copied().unwrap_or(0)
    }
}
