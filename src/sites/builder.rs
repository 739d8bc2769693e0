//! Turns records into batches of the `sites` table.

use std::sync::Arc;

use arrow::array::{ArrayBuilder, BinaryBuilder, Int64Builder, RecordBatch};

use super::columns::GenotypeColumns;
use super::ragged::Ragged;
use super::tally::Members;
use super::{Alleles, Basis, Calls, Genotypes, Uncertain, UncertainGenotypes};
use crate::Result;
use crate::table::{Table, assemble, floats, integers, segment};
use sweeplake_core::kernel::bits;

/// Where a file's samples stand among the lake's, and who belongs to each population.
#[derive(Clone, Debug)]
pub struct Layout {
    pub(super) samples: usize,
    /// The lake's index of each of the file's samples, and the lake's other samples; `None` if the two agree.
    pub(super) places: Option<(Vec<usize>, Vec<u64>)>,
    pub(super) populations: Vec<Members>,
    /// The members of each.
    pub(super) sizes: Vec<i32>,
    /// The lake's index of each of the file's pools; empty if the two agree.
    pub(super) pools: Vec<usize>,
    pub basis: Basis,
}

impl Layout {
    /// `members` lists each population's samples, and `places` the file's, by their index among all `samples`.
    pub fn new(samples: usize, members: &[Vec<usize>], places: Vec<usize>) -> Self {
        let words = |members: &Vec<usize>| {
            let words = bits::from_members(samples, members.iter().copied()).into_iter().enumerate();
            words.filter(|&(_, word)| word != 0).collect()
        };
        let places = (!places.iter().copied().eq(0..samples)).then(|| {
            let mut others = bits::from_members(samples, places.iter().copied());
            others.iter_mut().enumerate().for_each(|(index, word)| *word ^= bits::full_word(samples, index));
            (places, others)
        });
        Self {
            samples,
            places,
            populations: members.iter().map(words).collect(),
            sizes: members.iter().map(|members| members.len() as i32).collect(),
            pools: Vec::new(),
            basis: Basis::Calls,
        }
    }

    /// Of a lake that has only counts. `pools` has the index of each that the file names, among all `populations`.
    pub fn of_counts(populations: usize, mut pools: Vec<usize>) -> Self {
        if pools.iter().copied().eq(0..populations) {
            pools.clear();
        }
        Self { pools, ..Self::new(0, &vec![Vec::new(); populations], Vec::new()) }
    }

    /// How many samples the file has.
    pub fn file_samples(&self) -> usize {
        self.places.as_ref().map_or(self.samples, |(places, _)| places.len())
    }

    pub fn with_basis(self, basis: Basis) -> Self {
        Self { basis, ..self }
    }

    /// Lays out again a batch that was stored with `samples` samples, which are this layout's file.
    pub fn regroup(&self, batch: &RecordBatch, samples: usize) -> Result<RecordBatch> {
        let (alleles, genotypes) = (Alleles::new(batch)?, Genotypes::new(batch, samples)?);
        let (mut columns, mut calls) = (GenotypeColumns::default(), Calls::default());
        let stored = UncertainGenotypes::new(batch)?;
        let mut uncertain = Uncertain::default();
        for row in 0..batch.num_rows() {
            genotypes.load(row, &mut calls);
            stored.load(row, &mut uncertain);
            match uncertain.is_empty() {
                true => columns.push_calls(self, &calls, alleles.of(row).count()),
                false => columns.push_uncertain(self, &uncertain, alleles.of(row).count()),
            };
        }
        assemble(Table::Sites.schema(), batch, &columns.finish())
    }
}

/// A batch of a lake with this many `samples`, with a `/` in every call.
pub(crate) fn without_phase(batch: &RecordBatch, samples: usize) -> Result<RecordBatch> {
    let genotypes = Genotypes::new(batch, samples)?;
    let mut calls = Calls::default();
    let mut unphased = BinaryBuilder::new();
    for row in 0..batch.num_rows() {
        genotypes.load(row, &mut calls);
        let calls = &calls;
        let bitmap = |copy| (0..calls.width()).map(move |word| calls.present(copy, word));
        let words: Vec<u64> = (1..calls.ploidy).flat_map(bitmap).collect();
        unphased.append_option((!words.is_empty()).then(|| bytemuck::cast_slice::<u64, u8>(&words)));
    }
    assemble(Table::Sites.schema(), batch, &[("unphased", Arc::new(unphased.finish()))])
}

/// What describes a site, apart from its genotypes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Record<'a> {
    pub chrom: &'a str,
    pub pos: i64,
    pub id: Option<&'a str>,
    pub reference: &'a str,
    /// Joined by commas.
    pub alternates: Option<&'a str>,
    pub qual: Option<f64>,
    pub filter: Option<&'a str>,
    pub ancestral: Option<&'a str>,
    /// `INFO/END`.
    pub end: Option<i64>,
}

impl Record<'_> {
    pub fn alleles(&self) -> usize {
        self.alternates
            .filter(|list| !list.is_empty())
            .map_or(1, |list| 2 + list.bytes().filter(|&byte| byte == b',').count())
    }
}

/// Collects sites into a batch.
#[derive(Debug)]
pub struct SiteBuilder<'a> {
    layout: &'a Layout,
    bytes: usize,
    /// chrom, id, ref, alt, filter and ancestral.
    texts: [Ragged<u8>; 6],
    positions: Vec<i64>,
    ends: Vec<Option<i64>>,
    bins: Vec<i64>,
    /// NaN for none.
    qualities: Vec<f64>,
    genotypes: GenotypeColumns,
}

impl<'a> SiteBuilder<'a> {
    pub fn new(layout: &'a Layout) -> Self {
        Self {
            layout,
            bytes: 0,
            texts: Default::default(),
            positions: Vec::new(),
            ends: Vec::new(),
            bins: Vec::new(),
            qualities: Vec::new(),
            genotypes: GenotypeColumns::default(),
        }
    }

    /// Whether the batch has grown large enough to send on.
    pub fn is_full(&self) -> bool {
        self.positions.len() >= 8192 || self.bytes >= 4 << 20
    }

    /// Adds a site whose calls are in the file's order of samples.
    #[inline]
    pub fn push_calls(&mut self, record: &Record, calls: &Calls) {
        self.push_record(record);
        self.bytes += self.genotypes.push_calls(self.layout, calls, record.alleles());
    }

    /// Adds a site of likelihoods or dosages, in the file's order of samples. If the lake is of calls, it gets only
    /// the likeliest genotypes.
    pub fn push_uncertain(&mut self, record: &Record, site: &Uncertain) {
        self.push_record(record);
        self.bytes += self.genotypes.push_uncertain(self.layout, site, record.alleles());
    }

    /// Adds a site that has only counts: each allele's, population after population in the file's order.
    pub fn push_counts(&mut self, record: &Record, counts: &[i32]) {
        self.push_record(record);
        self.bytes += self.genotypes.push_only_counts(self.layout, counts, record.alleles());
    }

    #[inline]
    fn push_record(&mut self, record: &Record) {
        let row = self.positions.len();
        // Written out, since copying the fields to an array stalls on the stores that have just made them.
        let [chrom, id, reference, alternates, filter, ancestral] = &mut self.texts;
        self.bytes += chrom.push(row, record.chrom.as_bytes())
            + id.push(row, record.id.unwrap_or_default().as_bytes())
            + reference.push(row, record.reference.as_bytes())
            + alternates.push(row, record.alternates.unwrap_or_default().as_bytes())
            + filter.push(row, record.filter.unwrap_or_default().as_bytes())
            + ancestral.push(row, record.ancestral.unwrap_or_default().as_bytes());
        self.positions.push(record.pos);
        if record.end.is_some() {
            self.ends.resize(row, None);
            self.ends.push(record.end);
        }
        self.bins.push(segment(record.chrom, record.pos));
        self.qualities.push(record.qual.unwrap_or(f64::NAN));
    }

    /// The sites so far, numbered from 0. The builder is then empty.
    pub fn finish(&mut self) -> Result<RecordBatch> {
        let rows = self.positions.len();
        let [chrom, id, reference, alternates, filter, ancestral] = &mut self.texts;
        let mut columns = vec![
            integers(0..rows as i64),
            chrom.texts(rows, false)?,
            integers(self.positions.drain(..)),
            integers(self.bins.drain(..)),
            id.texts(rows, true)?,
            reference.texts(rows, false)?,
            alternates.texts(rows, true)?,
            floats(self.qualities.drain(..)),
            filter.texts(rows, true)?,
            ancestral.texts(rows, true)?,
        ];
        columns.extend(self.genotypes.finish().map(|(_, column)| column));
        let mut ends = Int64Builder::with_capacity(rows);
        ends.extend(self.ends.drain(..));
        ends.append_nulls(rows - ends.len());
        columns.insert(Table::Sites.schema().index_of("end_pos")?, Arc::new(ends.finish()));
        self.bytes = 0;
        Ok(RecordBatch::try_new(Table::Sites.schema(), columns)?)
    }
}
