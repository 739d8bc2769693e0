//! The columns of the `sites` table that come from the samples: their genotypes, and the sums by population.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array};
use arrow::datatypes::{Float64Type, Int32Type};

use super::ragged::Ragged;
use super::tally::{Tallies, tally, tally_biallelic};
use super::uncertain::Estimator;
use super::{Calls, Layout, Uncertain};
use sweeplake_core::kernel::calls::CallWords;

/// A row starts with its bitmaps, and ends with its counts.
#[derive(Debug, Default)]
pub(super) struct GenotypeColumns {
    rows: usize,
    ploidies: Vec<i32>,
    /// planes, missing, absent and unphased.
    bitmaps: [Ragged<u64>; 4],
    likelihoods: Ragged<u8>,
    dosages: Ragged<u8>,
    counts: Ragged<i32>,
    heterozygotes: Ragged<f64>,
    individuals: Ragged<i32>,
    ploidy_squares: Ragged<f64>,
    effective: Ragged<i32>,
    tallies: Tallies,
    estimator: Estimator,
    placed: Calls,
    scratch: Scratch,
}

/// For [`GenotypeColumns::push_uncertain`].
#[derive(Debug, Default)]
struct Scratch {
    placed: Uncertain,
    words: Vec<CallWords>,
    likeliest: Calls,
    bytes: Vec<u8>,
}

impl GenotypeColumns {
    /// Returns the bytes added.
    #[inline]
    pub fn push_calls(&mut self, layout: &Layout, calls: &Calls, alleles: usize) -> usize {
        let Some((places, others)) = &layout.places else {
            return self.push_bitmaps(calls) + self.push_counts(layout, calls, alleles);
        };
        let mut placed = std::mem::take(&mut self.placed);
        placed.place(calls, places, others, layout.samples);
        let bytes = self.push_bitmaps(&placed) + self.push_counts(layout, &placed, alleles);
        self.placed = placed;
        bytes
    }

    /// Returns the bytes added.
    pub fn push_uncertain(&mut self, layout: &Layout, site: &Uncertain, alleles: usize) -> usize {
        let Scratch { mut placed, mut words, mut likeliest, mut bytes } = std::mem::take(&mut self.scratch);
        let is_kept = layout.basis.is_uncertain();
        let site = match &layout.places {
            Some((places, _)) if is_kept => placed.place(site, places, layout.samples),
            _ => site,
        };
        site.likeliest(&mut words);
        likeliest.pack_diploid(site.samples(), &words);
        let added = if is_kept {
            site.encode(&mut bytes);
            self.likelihoods.push(self.rows, if site.likelihoods.is_empty() { &[] } else { &bytes });
            self.dosages.push(self.rows, if site.dosages.is_empty() { &[] } else { &bytes });
            bytes.len() + self.push_bitmaps(&likeliest) + self.push_estimates(layout, site, alleles)
        } else {
            self.push_calls(layout, &likeliest, alleles)
        };
        self.scratch = Scratch { placed, words, likeliest, bytes };
        added
    }

    /// As [`Self::push_counts`], from likelihoods or dosages.
    pub fn push_estimates(&mut self, layout: &Layout, site: &Uncertain, alleles: usize) -> usize {
        self.estimator.tally(site, alleles, &layout.populations, &mut self.tallies);
        self.push_tallies()
    }

    /// Returns the bytes added.
    pub fn push_only_counts(&mut self, layout: &Layout, counts: &[i32], alleles: usize) -> usize {
        let tallies = &mut self.tallies;
        if layout.pools.is_empty() {
            tallies.reset(0);
            tallies.counts.extend(counts);
        } else {
            tallies.reset(alleles * layout.populations.len());
            for (own, pool) in counts.chunks_exact(alleles).zip(&layout.pools) {
                tallies.counts[pool * alleles..][..alleles].copy_from_slice(own);
            }
        }
        self.ploidies.push(0);
        self.push_tallies()
    }

    #[inline]
    pub fn push_bitmaps(&mut self, calls: &Calls) -> usize {
        self.ploidies.push(calls.ploidy as i32);
        let words = [&calls.planes, &calls.missing, &calls.absent, &calls.unphased];
        self.bitmaps.iter_mut().zip(words).map(|(column, words)| column.push(self.rows, words)).sum()
    }

    /// Of calls that are in the lake's order of samples.
    #[inline]
    pub fn push_counts(&mut self, layout: &Layout, calls: &Calls, alleles: usize) -> usize {
        let is_whole = |missing: &[u64]| missing.is_empty() || missing[..calls.width()] == missing[calls.width()..];
        let Some([alt, missing]) = calls.biallelic_diploid().filter(|[_, missing]| alleles == 2 && is_whole(missing))
        else {
            tally(calls, alleles, &layout.populations, &mut self.tallies);
            return self.push_tallies();
        };
        tally_biallelic(alt, missing, layout, self.counts.open(self.rows), self.heterozygotes.open(self.rows));
        self.rows += 1;
        (2 * size_of::<i32>() + size_of::<f64>()) * layout.populations.len()
    }

    fn push_tallies(&mut self) -> usize {
        let Tallies { counts, heterozygotes, individuals, ploidy_squares, effective } = &self.tallies;
        let row = self.rows;
        self.rows += 1;
        self.counts.push(row, counts)
            + self.heterozygotes.push(row, heterozygotes)
            + self.individuals.push(row, individuals)
            + self.ploidy_squares.push(row, ploidy_squares)
            + self.effective.push(row, effective)
    }

    pub fn finish(&mut self) -> [(&'static str, ArrayRef); 12] {
        let rows = std::mem::take(&mut self.rows);
        let [planes, missing, absent, unphased] = self.bitmaps.each_mut().map(|column| column.bytes(rows));
        [
            ("ploidy", Arc::new(Int32Array::from(std::mem::take(&mut self.ploidies)))),
            ("planes", planes),
            ("missing", missing),
            ("absent", absent),
            ("unphased", unphased),
            ("counts", self.counts.lists::<Int32Type>(rows, false)),
            ("heterozygotes", self.heterozygotes.lists::<Float64Type>(rows, true)),
            ("individuals", self.individuals.lists::<Int32Type>(rows, true)),
            ("ploidy_squares", self.ploidy_squares.lists::<Float64Type>(rows, true)),
            ("effective_counts", self.effective.lists::<Int32Type>(rows, true)),
            ("likelihoods", self.likelihoods.bytes(rows)),
            ("dosages", self.dosages.bytes(rows)),
        ]
    }
}
