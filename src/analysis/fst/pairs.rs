//! FST of each pair of populations as a ratio of sums, in windows and over the genome.

use std::ops::Range;

use arrow::array::RecordBatch;

use super::operator::{FstOperator, Keep};
use super::windows::Windows;
use crate::Result;
use crate::flow::in_order;
use crate::method::fst::block::add_pairs;
use crate::sites::AlleleCounts;
use crate::table::{Columns, Table, UNPLACED, contig_runs, floats, integers, texts};
use sweeplake_core::kernel::lanes::F64x8;

/// A task holds the sums of about this many pairs and cells at most.
const TASK_SUMS: usize = 1 << 17;

/// For each pair: its sites, numerator and denominator.
pub(super) type Sums = Vec<[f64; 3]>;

pub(super) fn add(total: &mut Sums, part: &Sums) {
    total.iter_mut().flatten().zip(part.iter().flatten()).for_each(|(total, part)| *total += part);
}

/// Rows that are summed together: a chromosome's step of the windows, or part of one.
pub(super) struct Cell {
    place: Option<(String, i64)>,
    rows: Range<usize>,
}

/// What a batch adds to the pairs.
pub(super) enum Part {
    Summed(Vec<(Cell, Sums)>),
    /// Its sums would be too large to hold all at once.
    Waiting(Vec<Cell>, RecordBatch),
}

/// Takes batches in any order.
#[derive(Clone, Copy)]
pub(super) struct Pairing<'a> {
    operator: &'a FstOperator,
    pairs: usize,
    step: Option<i64>,
}

/// Takes their parts in order.
pub(super) struct Pairs<'a> {
    pub pairing: Pairing<'a>,
    names: Vec<(&'a str, &'a str)>,
    totals: Sums,
    windows: Option<Windows>,
}

impl Pairing<'_> {
    /// Each site's estimate over all populations, and the pairs' part.
    pub fn estimate(&self, batch: RecordBatch) -> Result<(RecordBatch, Part)> {
        let (positions, mut cells) = (batch.integers("pos")?, Vec::new());
        for (chrom, mut rows) in contig_runs(batch.texts("chrom")?) {
            let step = self.step.filter(|_| chrom != UNPLACED);
            while !rows.is_empty() {
                // Position 0, a telomere in VCF, falls in step −1, which is in no window.
                let index = step.map(|step| (positions[rows.start] - 1).div_euclid(step));
                let inside = |&pos: &i64| step.zip(index).is_none_or(|(step, index)| pos <= (index + 1) * step);
                let end = rows.start + positions[rows.clone()].partition_point(inside).min(512);
                let place = index.filter(|&index| index >= 0).map(|index| (chrom.into(), index));
                cells.push(Cell { place, rows: std::mem::replace(&mut rows.start, end)..end });
            }
        }
        if cells.len() * self.pairs > TASK_SUMS {
            return Ok((self.operator.estimate(&batch)?, Part::Waiting(cells, batch)));
        }
        let mut sums = Vec::new();
        let estimates = self.operator.estimate_with(&batch, |counts, keep| {
            sums.extend(cells.iter().map(|cell| self.sum(counts, cell, keep)));
        })?;
        Ok((estimates, Part::Summed(cells.into_iter().zip(sums).collect())))
    }

    fn sum(&self, counts: &AlleleCounts, cell: &Cell, keep: Keep) -> Sums {
        let (operator, mut lanes) = (self.operator, vec![[F64x8::splat(0.0); 3]; self.pairs]);
        operator.each_block(counts, cell.rows.clone(), |block, estimates, terms| {
            keep(block, estimates);
            add_pairs(operator.estimator, terms, &mut lanes);
        });
        let mut sums: Sums = lanes.into_iter().map(|sums| sums.map(F64x8::sum)).collect();
        let chosen = &operator.populations;
        for row in cell.rows.clone().filter(|&row| counts.alleles(row) > 2) {
            let pairs = chosen.iter().enumerate().flat_map(|(at, &a)| chosen[at + 1..].iter().map(move |&b| [a, b]));
            for (sums, pair) in sums.iter_mut().zip(pairs) {
                if let Some((numerator, denominator)) = operator.at_site(counts, row, &pair).and_then(|site| site.ratio)
                {
                    *sums = [sums[0] + 1.0, sums[1] + numerator, sums[2] + denominator];
                }
            }
        }
        sums
    }
}

impl<'a> Pairs<'a> {
    pub fn new(operator: &'a FstOperator, names: &[&'a str], windows: Option<Windows>) -> Self {
        let names: Vec<_> =
            names.iter().enumerate().flat_map(|(at, &a)| names[at + 1..].iter().map(move |&b| (a, b))).collect();
        let pairing = Pairing { operator, pairs: names.len(), step: windows.as_ref().map(|windows| windows.step) };
        Self { pairing, totals: vec![[0.0; 3]; names.len()], names, windows }
    }

    pub fn add(&mut self, part: Part) -> Result<()> {
        let (cells, batch) = match part {
            Part::Summed(cells) => return cells.into_iter().try_for_each(|(cell, sums)| self.add_cell(&cell, sums)),
            Part::Waiting(cells, batch) => (cells, batch),
        };
        let (pairing, counts) = (self.pairing, AlleleCounts::new(&batch, self.pairing.operator.all_populations)?);
        let tasks: Vec<_> = cells.chunks((TASK_SUMS / pairing.pairs).clamp(1, cells.len().div_ceil(4))).collect();
        in_order(
            &tasks,
            rayon::current_num_threads().max(4),
            |&task| Ok(task.iter().map(|cell| (cell, pairing.sum(&counts, cell, &mut |_, _| {}))).collect::<Vec<_>>()),
            |task| task.into_iter().try_for_each(|(cell, sums)| self.add_cell(cell, sums)),
        )
    }

    fn add_cell(&mut self, cell: &Cell, sums: Sums) -> Result<()> {
        add(&mut self.totals, &sums);
        let placed = self.windows.as_mut().zip(cell.place.as_ref());
        placed.map_or(Ok(()), |(windows, (chrom, index))| windows.push(chrom, *index, &sums))
    }

    /// Finishes the windows, and returns the table `fst_pairs`.
    pub fn finish(self) -> Result<RecordBatch> {
        self.windows.into_iter().try_for_each(Windows::finish)?;
        Table::FstPairs.batch(vec![
            texts(self.names.iter().map(|pair| pair.0)),
            texts(self.names.iter().map(|pair| pair.1)),
            integers(self.totals.iter().map(|sums| sums[0] as i64)),
            floats(self.totals.iter().map(|sums| sums[1] / sums[2])),
            floats(self.totals.iter().map(|sums| sums[1])),
            floats(self.totals.iter().map(|sums| sums[2])),
        ])
    }
}
