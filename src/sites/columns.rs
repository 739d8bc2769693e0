//! The columns of the `sites` table that come from the samples: their genotypes, and the sums by population.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BinaryBuilder, Int32Builder, ListBuilder, PrimitiveBuilder};
use arrow::datatypes::{ArrowPrimitiveType, Field, Float64Type, Int32Type};

use super::tally::{Tallies, tally};
use super::uncertain::Estimator;
use super::{Calls, Layout, Uncertain};
use sweeplake_core::kernel::calls::CallWords;

/// A column of bytes, in which an empty value is null. Most are all null, so nulls are counted and added in runs.
#[derive(Debug)]
struct Bytes {
    builder: BinaryBuilder,
    nulls: usize,
}

impl Bytes {
    fn new() -> Self {
        Self { builder: BinaryBuilder::with_capacity(0, 0), nulls: 0 }
    }

    #[inline]
    fn push(&mut self, bytes: &[u8]) {
        if bytes.is_empty() {
            self.nulls += 1;
        } else {
            self.caught_up().append_value(bytes);
        }
    }

    #[inline]
    fn caught_up(&mut self) -> &mut BinaryBuilder {
        if self.nulls > 0 {
            self.builder.append_nulls(std::mem::take(&mut self.nulls));
        }
        &mut self.builder
    }

    /// The next batch is given as much room, which saves copying it as it grows.
    fn finish(&mut self) -> ArrayRef {
        let column = self.caught_up().finish();
        self.builder = BinaryBuilder::with_capacity(column.len(), column.value_data().len());
        Arc::new(column)
    }
}

/// The same for lists of numbers.
#[derive(Debug)]
struct Lists<T: ArrowPrimitiveType> {
    builder: ListBuilder<PrimitiveBuilder<T>>,
    nulls: usize,
}

impl<T: ArrowPrimitiveType> Lists<T> {
    fn new() -> Self {
        let builder = ListBuilder::with_capacity(PrimitiveBuilder::with_capacity(0), 0);
        Self { builder: builder.with_field(Field::new_list_field(T::DATA_TYPE, false)), nulls: 0 }
    }

    #[inline]
    fn push(&mut self, values: &[T::Native]) {
        if values.is_empty() {
            self.nulls += 1;
        } else {
            self.push_valid(values);
        }
    }

    #[inline]
    fn push_valid(&mut self, values: &[T::Native]) {
        self.caught_up().values().append_slice(values);
        self.builder.append(true);
    }

    #[inline]
    fn caught_up(&mut self) -> &mut ListBuilder<PrimitiveBuilder<T>> {
        if self.nulls > 0 {
            self.builder.append_nulls(std::mem::take(&mut self.nulls));
        }
        &mut self.builder
    }

    fn finish(&mut self) -> ArrayRef {
        Arc::new(self.caught_up().finish())
    }
}

#[derive(Debug)]
pub(super) struct GenotypeColumns {
    ploidies: Int32Builder,
    /// planes, missing, absent and unphased.
    bitmaps: [Bytes; 4],
    likelihoods: Bytes,
    dosages: Bytes,
    counts: Lists<Int32Type>,
    heterozygotes: Lists<Float64Type>,
    individuals: Lists<Int32Type>,
    ploidy_squares: Lists<Float64Type>,
    effective: Lists<Int32Type>,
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
    pub fn new() -> Self {
        Self {
            ploidies: Int32Builder::with_capacity(0),
            bitmaps: std::array::from_fn(|_| Bytes::new()),
            likelihoods: Bytes::new(),
            dosages: Bytes::new(),
            counts: Lists::new(),
            heterozygotes: Lists::new(),
            individuals: Lists::new(),
            ploidy_squares: Lists::new(),
            effective: Lists::new(),
            tallies: Tallies::default(),
            estimator: Estimator::default(),
            placed: Calls::default(),
            scratch: Scratch::default(),
        }
    }

    /// Returns the bytes added.
    pub fn push_calls(&mut self, layout: &Layout, calls: &Calls, alleles: usize) -> usize {
        let mut placed = std::mem::take(&mut self.placed);
        let mut calls = calls;
        if let Some((places, others)) = &layout.places {
            placed.place(calls, places, others, layout.samples);
            calls = &placed;
        }
        let bytes = self.push_bitmaps(calls) + self.push_counts(layout, calls, alleles);
        self.likelihoods.push(&[]);
        self.dosages.push(&[]);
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
            self.likelihoods.push(if site.likelihoods.is_empty() { &[] } else { &bytes });
            self.dosages.push(if site.dosages.is_empty() { &[] } else { &bytes });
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
        self.ploidies.append_value(0);
        self.bitmaps.iter_mut().for_each(|column| column.push(&[]));
        self.likelihoods.push(&[]);
        self.dosages.push(&[]);
        self.push_tallies()
    }

    #[inline]
    pub fn push_bitmaps(&mut self, calls: &Calls) -> usize {
        self.ploidies.append_value(calls.ploidy as i32);
        let mut bytes = 0;
        for (column, words) in
            self.bitmaps.iter_mut().zip([&calls.planes, &calls.missing, &calls.absent, &calls.unphased])
        {
            column.push(bytemuck::cast_slice(words));
            bytes += 8 * words.len();
        }
        bytes
    }

    /// Of calls that are in the lake's order of samples.
    #[inline]
    pub fn push_counts(&mut self, layout: &Layout, calls: &Calls, alleles: usize) -> usize {
        tally(calls, alleles, &layout.populations, &mut self.tallies);
        self.push_tallies()
    }

    fn push_tallies(&mut self) -> usize {
        let Tallies { counts, heterozygotes, individuals, ploidy_squares, effective } = &self.tallies;
        self.counts.push_valid(counts);
        self.heterozygotes.push(heterozygotes);
        self.individuals.push(individuals);
        self.ploidy_squares.push(ploidy_squares);
        self.effective.push(effective);
        4 * (counts.len() + effective.len()) + 8 * heterozygotes.len() + 12 * individuals.len()
    }

    pub fn finish(&mut self) -> [(&'static str, ArrayRef); 12] {
        let [planes, missing, absent, unphased] = self.bitmaps.each_mut().map(Bytes::finish);
        [
            ("ploidy", Arc::new(self.ploidies.finish())),
            ("planes", planes),
            ("missing", missing),
            ("absent", absent),
            ("unphased", unphased),
            ("counts", self.counts.finish()),
            ("heterozygotes", self.heterozygotes.finish()),
            ("individuals", self.individuals.finish()),
            ("ploidy_squares", self.ploidy_squares.finish()),
            ("effective_counts", self.effective.finish()),
            ("likelihoods", self.likelihoods.finish()),
            ("dosages", self.dosages.finish()),
        ]
    }
}
