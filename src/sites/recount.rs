//! Counts made again from the genotypes, where an analysis does not take every call as it is stored.

use std::collections::BTreeSet;

use arrow::array::RecordBatch;

use super::columns::GenotypeColumns;
use super::{AlleleCounts, Calls, Genotypes, Layout, Uncertain, UncertainGenotypes};
use crate::Result;
use crate::table::{Columns, assemble, contig_runs};
use sweeplake_core::kernel::bits;

#[derive(Clone, Debug)]
pub struct Recount {
    /// Of the samples that are kept.
    layout: Layout,
    samples: usize,
    populations: usize,
    /// Bitmaps of the samples; empty for none.
    one_copy: Vec<u64>,
    heterogametic: Vec<u64>,
    hemizygous: BTreeSet<String>,
}

impl Recount {
    /// `members` are the kept samples of each population. Those in `one_copy` count once everywhere, though their
    /// genotypes stay as written. The `heterogametic` become haploid on the `hemizygous` contigs.
    pub fn new(
        samples: usize,
        members: &[Vec<usize>],
        one_copy: &[usize],
        heterogametic: &[usize],
        hemizygous: BTreeSet<String>,
    ) -> Self {
        let bitmap = |set: &[usize]| bits::from_members(if set.is_empty() { 0 } else { samples }, set.iter().copied());
        Self {
            layout: Layout::new(samples, members, (0..samples).collect()),
            samples,
            populations: members.len(),
            one_copy: bitmap(one_copy),
            heterogametic: bitmap(heterogametic),
            hemizygous,
        }
    }

    /// Whether it changes any of these columns. It then needs all of the genotypes, the likelihoods and the counts.
    pub fn changes(&self, columns: &[&str]) -> bool {
        let changes_calls = |column| !self.heterogametic.is_empty() && Genotypes::COLUMNS.contains(column);
        columns.iter().any(|column| AlleleCounts::COLUMNS.contains(column) || changes_calls(column))
    }

    pub fn apply(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let genotypes = Genotypes::new(batch, self.samples)?;
        let stored = AlleleCounts::new(batch, self.populations)?;
        let mut columns = GenotypeColumns::default();
        let mut calls = Calls::default();
        let sources = UncertainGenotypes::new(batch)?;
        let mut uncertain = Uncertain::default();
        for (chrom, rows) in contig_runs(batch.texts("chrom")?) {
            let is_hemizygous = self.hemizygous.contains(chrom);
            for row in rows {
                genotypes.load(row, &mut calls);
                if is_hemizygous && !is_pseudoautosomal(&calls, &self.heterogametic) {
                    calls.keep_one_copy(&self.heterogametic);
                }
                columns.push_bitmaps(&calls);
                sources.load(row, &mut uncertain);
                if uncertain.is_empty() {
                    calls.keep_one_copy(&self.one_copy);
                    columns.push_counts(&self.layout, &calls, stored.alleles(row));
                } else {
                    uncertain.keep_one_copy(&self.one_copy);
                    columns.push_estimates(&self.layout, &uncertain, stored.alleles(row));
                }
            }
        }
        let mut changed = Vec::from(columns.finish());
        changed.retain(|(name, _)| !UncertainGenotypes::COLUMNS.contains(name));
        assemble(batch.schema(), batch, &changed)
    }
}

/// Whether these samples have two copies here. Heterozygotes then outnumber the rarer homozygotes, and errors do not.
fn is_pseudoautosomal(calls: &Calls, samples: &[u64]) -> bool {
    let among = |set: &dyn Fn(usize) -> u64| bits::count(samples.iter().enumerate().map(|(word, own)| own & set(word)));
    let heterozygous = among(&|word| calls.heterozygous(word));
    let called = among(&|word| calls.called(0, word) & calls.called(1, word));
    let reference = among(&|word| calls.carriers(0, 0, word) & calls.carriers(0, 1, word));
    heterozygous > 0 && 2 * heterozygous >= reference.min(called - heterozygous - reference)
}
