//! Drops the sites that fail a filter, and counts why.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::error::require;
use crate::lake::Cohort;
use crate::region::{Mask, Region};
use crate::sites::{AlleleCounts, Extent, Extents};
use crate::table::{Columns, is_constant, value};

/// Limits on each site, pooled over the chosen populations.
#[derive(Clone, Debug, Default, PartialEq, Serialize, clap::Args)]
pub struct Thresholds {
    /// Leave out sites whose alleles, apart from the commonest, have a lower frequency
    #[arg(long, value_name = "FREQUENCY")]
    pub min_maf: Option<f64>,
    /// Leave out sites where a larger share of the samples has no call
    #[arg(long, value_name = "SHARE")]
    pub max_missing: Option<f64>,
    /// Leave out sites with a lower QUAL; those with none stay
    #[arg(long, value_name = "QUAL")]
    pub min_qual: Option<f64>,
}

impl Thresholds {
    pub(super) fn validate(&self) -> Result<()> {
        require!(self.min_maf.is_none_or(|maf| (0.0..=0.5).contains(&maf)), "--min-maf must be from 0 to 0.5");
        require!(
            self.max_missing.is_none_or(|share| (0.0..=1.0).contains(&share)),
            "--max-missing must be from 0 to 1"
        );
        require!(self.min_qual.is_none_or(f64::is_finite), "--min-qual must be a number");
        Ok(())
    }

    pub(super) fn pools_populations(&self) -> bool {
        self.min_maf.or(self.max_missing).is_some()
    }
}

/// What the filters made of the sites in the region.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SiteCounts {
    pub used: u64,
    /// By filter. A site counts under the first that it fails.
    pub removed: BTreeMap<String, u64>,
}

impl SiteCounts {
    pub(super) fn add(&mut self, other: &Self) {
        self.used += other.used;
        other.removed.iter().for_each(|(filter, sites)| *self.removed.entry(filter.clone()).or_default() += sites);
    }
}

#[derive(Clone, Debug)]
pub(super) struct SiteFilter {
    cohort: Arc<Cohort>,
    populations: Vec<usize>,
    /// In the chosen populations.
    samples: usize,
    pub region: Option<Region>,
    /// Each with the name of its filter.
    pub masks: Arc<Vec<(&'static str, Mask)>>,
    pub thresholds: Thresholds,
    /// Keep the sites whose FILTER failed.
    pub include_failed: bool,
}

impl SiteFilter {
    pub fn new(cohort: Arc<Cohort>, populations: Vec<usize>, region: Option<Region>, thresholds: Thresholds) -> Self {
        let members = cohort.members();
        let samples = populations.iter().map(|&population| members[population].len()).sum();
        Self { cohort, populations, samples, region, masks: Arc::default(), thresholds, include_failed: false }
    }

    /// Takes other samples, and keeps its limits and masks.
    pub fn choose(&mut self, cohort: Arc<Cohort>, populations: Vec<usize>) {
        let chosen = Self::new(cohort, populations, self.region.take(), self.thresholds.clone());
        *self = Self { masks: self.masks.clone(), include_failed: self.include_failed, ..chosen };
    }

    pub fn columns(&self) -> Vec<&str> {
        let mut columns = vec!["chrom", "pos", "filter"];
        columns.extend(Extents::COLUMNS.iter().filter(|_| self.cuts_sequence()));
        columns.extend(self.thresholds.min_qual.map(|_| "qual"));
        columns.extend(AlleleCounts::COLUMNS.iter().filter(|_| self.thresholds.pools_populations()));
        columns
    }

    pub fn apply(&self, batch: &RecordBatch) -> Result<(RecordBatch, SiteCounts)> {
        let (chroms, positions, filters) = (batch.texts("chrom")?, batch.integers("pos")?, batch.texts("filter")?);
        let all_pass = filters.null_count() == filters.len() || (is_constant(filters) && filters.value(0) == "PASS");
        if all_pass && !self.cuts_sequence() && self.thresholds == Thresholds::default() {
            return Ok((batch.clone(), SiteCounts { used: batch.num_rows() as u64, ..SiteCounts::default() }));
        }
        let qualities = self.thresholds.min_qual.map(|_| batch.floats("qual")).transpose()?;
        let counts = self
            .thresholds
            .pools_populations()
            .then(|| AlleleCounts::new(batch, self.cohort.populations.len()))
            .transpose()?;
        let extents = self.cuts_sequence().then(|| Extents::new(batch)).transpose()?;
        // A reference block stays if any of its bases does; the callable sequence leaves out the others.
        let last_pos = |row: usize| match extents.filter(|extents| extents.end(row).is_some()).map(|it| it.of(row)) {
            Some(Extent::Block { end }) => end,
            _ => positions[row],
        };
        let (mut removed, mut totals) = (BTreeMap::new(), Vec::new());
        let mut failure = |row: usize| {
            if !self.include_failed && value(filters, row).is_some_and(|filter| filter != "PASS") {
                return Some("filter");
            }
            let covers = |mask: &Mask| {
                let intervals = mask.get(chroms.value(row));
                intervals.is_some_and(|it| it.overlap(positions[row], last_pos(row)) > last_pos(row) - positions[row])
            };
            if let Some((name, _)) = self.masks.iter().find(|(_, mask)| covers(mask)) {
                return Some(*name);
            }
            if qualities
                .and_then(|qualities| value(qualities, row))
                .zip(self.thresholds.min_qual)
                .is_some_and(|(qual, least)| qual < least)
            {
                return Some("min_qual");
            }
            let counts = counts.as_ref()?;
            if self.thresholds.max_missing.is_some_and(|most| self.missing_share(counts, row) > most + 1e-12) {
                return Some("max_missing");
            }
            counts.totals(row, &self.populations, &mut totals);
            let (all, commonest) = (totals.iter().sum::<u64>(), totals.iter().copied().max().unwrap_or(0));
            (((all - commonest) as f64 / all.max(1) as f64) < self.thresholds.min_maf? - 1e-12).then_some("min_maf")
        };
        let keep = |row: usize| {
            let nearest = |region: &Region| region.start.clamp(positions[row], last_pos(row));
            self.region.as_ref().is_none_or(|region| region.contains(chroms.value(row), nearest(region)))
                && failure(row).inspect(|&name| *removed.entry(name).or_insert(0) += 1).is_none()
        };
        let keep = BooleanArray::new((0..batch.num_rows()).map(keep).collect(), None);
        let kept = filter_record_batch(batch, &keep)?;
        let removed = removed.into_iter().map(|(filter, sites)| (filter.into(), sites)).collect();
        let counts = SiteCounts { used: kept.num_rows() as u64, removed };
        Ok((kept, counts))
    }

    fn cuts_sequence(&self) -> bool {
        self.region.is_some() || !self.masks.is_empty()
    }

    /// Of the samples; or of the populations, where there are only counts.
    fn missing_share(&self, counts: &AlleleCounts, row: usize) -> f64 {
        let called = self.populations.iter().map(|&population| counts.tally(row, population).individuals as usize);
        match self.samples {
            0 => called.filter(|&called| called == 0).count() as f64 / self.populations.len() as f64,
            samples => 1.0 - called.sum::<usize>() as f64 / samples as f64,
        }
    }
}
