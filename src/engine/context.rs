//! What a scan is given: its populations, its sites, and the results that it needs.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::RecordBatch;
use indicatif::ProgressBar;
use sweeplake_core::kernel::summary::thin;

use super::{Cut, Selection};
use crate::lake::{Lake, StoredFile, WorkDir};
use crate::table::Table;
use crate::{Error, Result, Session};

/// The surroundings of one result.
#[derive(Debug)]
pub struct Context<'a> {
    pub session: &'a Session,
    pub lake: &'a Lake,
    pub selection: &'a Selection,
    population: Option<usize>,
    work: &'a WorkDir,
    /// Set while a shard tries a fit that is another's to make. It gets only as far as its first read.
    pub(super) barred: AtomicBool,
    /// Whether the result has drawn on the sites, so that their counts belong in its summary.
    pub(super) used_sites: AtomicBool,
}

impl<'a> Context<'a> {
    pub(super) fn new(
        session: &'a Session,
        lake: &'a Lake,
        selection: &'a Selection,
        population: Option<usize>,
        work: &'a WorkDir,
    ) -> Self {
        Self { session, lake, selection, population, work, barred: false.into(), used_sites: false.into() }
    }

    /// The index in the lake of the result's population. Under [`super::Scope::AllPopulations`], of the first chosen.
    pub fn population(&self) -> usize {
        self.population.or(self.selection.populations.first().copied()).unwrap_or_default()
    }

    /// The name of [`Self::population`].
    pub fn name(&self) -> &'a str {
        self.selection.cohort.populations.get(self.population()).map_or("", String::as_str)
    }

    /// A folder for temporary files, which is deleted with the run.
    pub fn scratch(&self) -> &'a Path {
        self.work.path()
    }

    /// Tells the user something, unless a scan of this study has already said just that.
    pub fn notice(&self, message: impl Into<String>) {
        self.selection.notice_once(self.session, message.into());
    }

    /// Announces a step, under the population's name if the result has one.
    pub fn progress(&self, step: &str, total: u64) -> ProgressBar {
        match self.population {
            _ if self.barred.load(Ordering::Relaxed) => ProgressBar::hidden(),
            Some(_) => self.session.progress(format!("{}: {step}", self.name()), total),
            None => self.session.progress(step, total),
        }
    }

    pub(super) fn begin_read(&self) -> Result<()> {
        self.used_sites.store(true, Ordering::Relaxed);
        if self.barred.load(Ordering::Relaxed) { Err(Error::Deferred { fitted: false }) } else { Ok(()) }
    }

    /// One pass over the selected sites: see [`Selection::read`].
    pub fn read<T: Send>(
        &self,
        columns: &[&str],
        progress: &ProgressBar,
        map: impl Fn(RecordBatch) -> Result<T> + Sync,
        consume: impl FnMut(T) -> Result<()> + Send,
    ) -> Result<()> {
        self.begin_read()?;
        self.selection.read(self.session, columns, progress, map, consume)
    }

    /// As [`Self::read`], for a fit that needs no more than about this many `rows`: evenly spaced row groups. Returns
    /// the share of the rows that those hold.
    pub fn read_some<T: Send>(
        &self,
        rows: u64,
        columns: &[&str],
        map: impl Fn(RecordBatch) -> Result<T> + Sync,
        consume: impl FnMut(T) -> Result<()> + Send,
    ) -> Result<f64> {
        self.begin_read()?;
        let all = self.selection.cut(Cut::Slices);
        let wanted = (all.len() as u64 * rows).div_ceil(self.selection.rows().max(1));
        let slices: Vec<_> = thin(all.len() as u64, wanted).map(|at| all[at as usize].clone()).collect();
        self.selection.read_slices(self.session, &slices, columns, &ProgressBar::hidden(), map, consume)?;
        let read: usize = slices.iter().flatten().map(|piece| piece.rows.len()).sum();
        Ok(if slices.len() == all.len() { 1.0 } else { read as f64 / self.selection.rows() as f64 })
    }

    /// This population's file of a table, from a scan that this one needs.
    pub fn stored(&self, table: Table) -> Result<StoredFile> {
        let population = self.population.map(|_| self.name());
        let results = self.lake.manifest().results.iter();
        let mut own =
            results.filter(|outcome| outcome.run == self.selection.run && outcome.population.as_deref() == population);
        let file = own.find_map(|outcome| outcome.file(table));
        self.lake.stored(file.ok_or_else(|| Error::Unsupported(format!("the table {table:?} has no result to read")))?)
    }

    /// Fails as unsupported where the stored genotypes are only the likeliest, and so give no haplotypes.
    pub fn require_calls(&self) -> Result<()> {
        if self.selection.cohort.basis.is_uncertain() {
            return Err(Error::Unsupported(
                "it needs called genotypes, and the lake has likelihoods or dosages; impute and phase first, as with GLIMPSE or Beagle"
                    .into(),
            ));
        }
        Ok(())
    }

    /// Fails as unsupported unless there are this many populations to compare.
    pub fn require_populations(&self, least: usize) -> Result<()> {
        match self.selection.populations.len() {
            found if found >= least => Ok(()),
            _ => Err(Error::Unsupported(format!(
                "it compares populations, and there are fewer than {}; group the samples with --popmap",
                if least == 2 { "two".into() } else { least.to_string() }
            ))),
        }
    }
}
