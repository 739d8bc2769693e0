//! The operator that estimates FST at each site.

use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use crate::Result;
use crate::flow::{Emit, Operator, map_batches};
use crate::lake::Batches;
use crate::method::fst::block::{Estimates, Tallies, Terms, all_populations};
use crate::method::fst::{Estimator, Fst, Tally, site_fst};
use crate::sites::AlleleCounts;
use crate::table::{Columns, Table, assemble, floats, integers};

/// Takes the estimates of a block of rows.
pub(super) type Keep<'a> = &'a mut dyn FnMut(Range<usize>, &Estimates);

/// Heterozygosity and FST at each site. It holds one batch.
#[derive(Clone, Debug)]
pub struct FstOperator {
    pub estimator: Estimator,
    /// The populations to compare, among the `all_populations` that the batches count.
    pub populations: Vec<usize>,
    pub all_populations: usize,
}

impl FstOperator {
    /// The columns that it passes on.
    pub(super) const PLACE: &[&str] = &["site", "chrom", "pos", "bin", "id"];
    /// Those of the table `fst` that need all sites.
    const LATER: &[&str] = &["fst_lower", "fst_upper", "outlier", "p_rank", "fdist_outlier", "run"];

    fn output() -> SchemaRef {
        Table::Fst.without(Self::LATER)
    }

    /// The columns that it makes.
    pub(super) fn estimated() -> SchemaRef {
        Table::Fst.without(&[Self::PLACE, Self::LATER].concat())
    }

    /// Visits each run of up to eight rows, with each population's terms. Sites of over two alleles are left undefined.
    pub(super) fn each_block(
        &self,
        counts: &AlleleCounts,
        rows: Range<usize>,
        mut visit: impl FnMut(Range<usize>, &Estimates, &[Terms]),
    ) {
        // Several blocks are filled before the first is read, since a vector cannot be loaded from stores still under way.
        const BLOCKS: usize = 8;
        let populations = self.populations.len();
        let mut tallies = vec![Tallies::EMPTY; BLOCKS.min(rows.len().div_ceil(8)) * populations];
        let mut terms = vec![Terms::EMPTY; populations];
        for start in rows.clone().step_by(8 * BLOCKS) {
            let firsts = (start..rows.end).step_by(8).take(BLOCKS);
            for (first, tallies) in firsts.clone().zip(tallies.chunks_exact_mut(populations)) {
                for (lane, row) in (first..first + 8).enumerate() {
                    let own = tallies.iter_mut().zip(&self.populations);
                    if row >= rows.end || counts.alleles(row) > 2 {
                        own.for_each(|(tallies, _)| tallies.clear(lane));
                    } else if let Some((copies, heterozygotes)) = counts.of_diploids(row) {
                        own.for_each(|(tallies, &at)| {
                            tallies.set(lane, Tally::of_diploids(&copies[at], heterozygotes[at]))
                        });
                    } else {
                        let site = counts.site(row);
                        own.for_each(|(tallies, &population)| tallies.set(lane, site.effective_tally(population)));
                    }
                }
            }
            for (first, tallies) in firsts.zip(tallies.chunks_exact(populations)) {
                visit(first..rows.end.min(first + 8), &all_populations(self.estimator, tallies, &mut terms), &terms);
            }
        }
    }

    /// The estimate at a site with any number of alleles.
    pub(super) fn at_site(&self, counts: &AlleleCounts, row: usize, populations: &[usize]) -> Option<Fst> {
        let tallies: Vec<_> =
            populations.iter().map(|&population| counts.site(row).effective_tally(population)).collect();
        site_fst(self.estimator, &tallies, &mut Vec::new())
    }

    pub(super) fn estimate(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        self.estimate_with(batch, |counts, keep| {
            self.each_block(counts, 0..batch.num_rows(), |block, estimates, _| keep(block, estimates));
        })
    }

    /// `walk` hands over the blocks of all rows in order, and so can use them too.
    pub(super) fn estimate_with(
        &self,
        batch: &RecordBatch,
        walk: impl FnOnce(&AlleleCounts, Keep),
    ) -> Result<RecordBatch> {
        let (counts, rows) = (AlleleCounts::new(batch, self.all_populations)?, batch.num_rows());
        let [mut het, mut numerator, mut denominator, mut copies] = [(); 4].map(|()| vec![0.0; rows + 8]);
        walk(&counts, &mut |block, estimates| {
            // The next block overwrites the lanes beyond this one.
            het[block.start..][..8].copy_from_slice(&estimates.het.0);
            numerator[block.start..][..8].copy_from_slice(&estimates.numerator.0);
            denominator[block.start..][..8].copy_from_slice(&estimates.denominator.0);
            copies[block.start..][..8].copy_from_slice(&estimates.copies.0);
        });
        [&mut het, &mut numerator, &mut denominator, &mut copies].into_iter().for_each(|values| values.truncate(rows));
        for row in (0..rows).filter(|&row| counts.alleles(row) > 2) {
            let site = self.at_site(&counts, row, &self.populations);
            het[row] = site.map_or(f64::NAN, |site| site.het);
            copies[row] = site.map_or(f64::NAN, |site| site.copies);
            (numerator[row], denominator[row]) = site.and_then(|site| site.ratio).unwrap_or((f64::NAN, f64::NAN));
        }
        let fst = numerator.iter().zip(&denominator).map(|(numerator, denominator)| numerator / denominator).collect();
        let columns = [("het", het), ("fst", fst), ("numerator", numerator), ("denominator", denominator)];
        let mut columns = columns.map(|(name, values)| (name, floats::<f64>(values))).to_vec();
        // Rounded, and NaN becomes 0.
        columns.push(("copies", integers(copies.into_iter().map(|copies| (copies + 0.5) as i64))));
        assemble(Self::estimated(), batch, &columns)
    }
}

impl Operator for FstOperator {
    fn name(&self) -> &str {
        "fst"
    }

    fn columns(&self) -> Vec<&str> {
        [Self::PLACE, AlleleCounts::COLUMNS].concat()
    }

    fn schema(&self, _: &SchemaRef) -> SchemaRef {
        Self::output()
    }

    fn run(&self, input: Batches, emit: Emit) -> Result<()> {
        map_batches(input, emit, |batch| {
            let places = Self::PLACE.iter().map(|&name| Ok((name, batch.named(name)?.clone())));
            assemble(Self::output(), &self.estimate(batch)?, &places.collect::<Result<Vec<_>>>()?)
        })
    }
}
