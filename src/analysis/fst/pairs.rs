//! FST of each pair of populations as a ratio of sums, in windows and over the genome.

use std::collections::VecDeque;
use std::iter::repeat_n;
use std::ops::Range;

use arrow::array::RecordBatch;

use super::FstOperator;
use crate::Result;
use crate::flow::in_order;
use crate::kernel::lanes::F64x8;
use crate::lake::TableWriter;
use crate::method::fst::block::add_pairs;
use crate::sites::AlleleCounts;
use crate::table::{Columns, Table, UNPLACED, contig_runs, floats, integers, segment, texts};

/// A task holds the sums of about this many pairs and cells at most.
const TASK_SUMS: usize = 1 << 18;
const BATCH_ROWS: usize = 8192;

/// For each pair: its sites, numerator and denominator.
type Sums = Vec<[f64; 3]>;

fn add(total: &mut Sums, part: &Sums) {
    total.iter_mut().flatten().zip(part.iter().flatten()).for_each(|(total, part)| *total += part);
}

/// Takes batches in order. A chromosome is cut into cells of one step, and a window is a run of cells.
pub(super) struct Pairs<'a> {
    operator: &'a FstOperator,
    names: Vec<(&'a str, &'a str)>,
    totals: Sums,
    windows: Option<Windows>,
}

pub(super) struct Windows {
    writer: TableWriter,
    step: i64,
    /// Cells in a window.
    span: i64,
    chrom: String,
    /// The cells that an unwritten window may hold.
    cells: VecDeque<(i64, Sums)>,
    /// The first window that is not written.
    next: i64,
    /// Each waiting row's pair, first base and sums.
    rows: Vec<(usize, i64, [f64; 3])>,
    /// The chromosomes of those rows, and how many each has.
    chroms: Vec<(String, usize)>,
}

impl<'a> Pairs<'a> {
    pub fn new(operator: &'a FstOperator, names: &[&'a str], windows: Option<Windows>) -> Self {
        let names: Vec<_> =
            names.iter().enumerate().flat_map(|(at, &a)| names[at + 1..].iter().map(move |&b| (a, b))).collect();
        Self { operator, totals: vec![[0.0; 3]; names.len()], names, windows }
    }

    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let (counts, positions) = (AlleleCounts::new(batch, self.operator.all_populations)?, batch.integers("pos")?);
        // Each cell's chromosome and index if it is part of a window, and its rows.
        let mut cells = Vec::new();
        for (chrom, mut rows) in contig_runs(batch.texts("chrom")?) {
            let step = self.windows.as_ref().map(|windows| windows.step).filter(|_| chrom != UNPLACED);
            while !rows.is_empty() {
                let index = step.map(|step| (positions[rows.start] - 1) / step);
                let inside = |&pos: &i64| step.zip(index).is_none_or(|(step, index)| pos <= (index + 1) * step);
                let end = rows.start + positions[rows.clone()].partition_point(inside).min(512);
                cells.push((index.map(|index| (chrom, index)), std::mem::replace(&mut rows.start, end)..end));
            }
        }
        let tasks: Vec<_> =
            cells.chunks((TASK_SUMS / self.names.len()).clamp(1, cells.len().div_ceil(4).max(1))).collect();
        let Self { operator, names, totals, windows } = self;
        let pairs = names.len();
        in_order(
            &tasks,
            rayon::current_num_threads().max(4),
            |task| {
                Ok(task
                    .iter()
                    .map(|(cell, rows)| (*cell, sum(operator, &counts, rows.clone(), pairs)))
                    .collect::<Vec<_>>())
            },
            |task| {
                for (cell, sums) in task {
                    add(totals, &sums);
                    if let Some((windows, (chrom, index))) = windows.as_mut().zip(cell) {
                        windows.push(chrom, index, sums, names)?;
                    }
                }
                Ok(())
            },
        )
    }

    /// Finishes the windows, and returns the table `fst_pairs`.
    pub fn finish(self) -> Result<RecordBatch> {
        if let Some(mut windows) = self.windows {
            windows.close_before(i64::MAX, &self.names)?;
            windows.flush(&self.names)?;
            windows.writer.finish()?;
        }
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

fn sum(operator: &FstOperator, counts: &AlleleCounts, rows: Range<usize>, pairs: usize) -> Sums {
    let mut lanes = vec![[F64x8::splat(0.0); 3]; pairs];
    operator.each_block(counts, rows.clone(), |_, _, terms| add_pairs(operator.estimator, terms, &mut lanes));
    let mut sums: Sums = lanes.into_iter().map(|sums| sums.map(F64x8::sum)).collect();
    let chosen = &operator.populations;
    for row in rows.filter(|&row| counts.alleles(row) > 2) {
        let pairs = chosen.iter().enumerate().flat_map(|(at, &a)| chosen[at + 1..].iter().map(move |&b| [a, b]));
        for (sums, pair) in sums.iter_mut().zip(pairs) {
            if let Some((numerator, denominator)) = operator.at_site(counts, row, &pair).and_then(|site| site.ratio) {
                *sums = [sums[0] + 1.0, sums[1] + numerator, sums[2] + denominator];
            }
        }
    }
    sums
}

impl Windows {
    /// `step` divides `size`.
    pub fn new(writer: TableWriter, size: i64, step: i64) -> Self {
        Self {
            writer,
            step,
            span: size / step,
            chrom: String::new(),
            cells: VecDeque::new(),
            next: 0,
            rows: Vec::new(),
            chroms: Vec::new(),
        }
    }

    fn push(&mut self, chrom: &str, index: i64, sums: Sums, names: &[(&str, &str)]) -> Result<()> {
        if chrom != self.chrom {
            self.close_before(i64::MAX, names)?;
            (self.chrom, self.next) = (chrom.into(), 0);
        }
        self.close_before(index, names)?;
        match self.cells.back_mut().filter(|cell| cell.0 == index) {
            Some(cell) => add(&mut cell.1, &sums),
            None => self.cells.push_back((index, sums)),
        }
        Ok(())
    }

    /// Writes the windows that end before the cell `index`.
    fn close_before(&mut self, index: i64, names: &[(&str, &str)]) -> Result<()> {
        while let Some((first, sums)) = self.cells.front() {
            let window = self.next.max(first - self.span + 1);
            if window + self.span > index {
                break;
            }
            let (mut total, before) = (sums.clone(), self.rows.len());
            self.cells
                .iter()
                .skip(1)
                .take_while(|cell| cell.0 < window + self.span)
                .for_each(|cell| add(&mut total, &cell.1));
            let defined = total.into_iter().enumerate().filter(|(_, sums)| sums[0] > 0.0);
            self.rows.extend(defined.map(|(pair, sums)| (pair, window * self.step + 1, sums)));
            self.chroms.push((self.chrom.clone(), self.rows.len() - before));
            self.next = window + 1;
            if *first == window {
                self.cells.pop_front();
            }
            if self.rows.len() >= BATCH_ROWS {
                self.flush(names)?;
            }
        }
        Ok(())
    }

    fn flush(&mut self, names: &[(&str, &str)]) -> Result<()> {
        let (rows, chroms) = (std::mem::take(&mut self.rows), std::mem::take(&mut self.chroms));
        self.writer.write(&Table::FstWindows.batch(vec![
            texts(rows.iter().map(|row| names[row.0].0)),
            texts(rows.iter().map(|row| names[row.0].1)),
            texts(chroms.iter().flat_map(|(chrom, rows)| repeat_n(chrom.as_str(), *rows))),
            integers(rows.iter().map(|row| row.1)),
            integers(rows.iter().map(|row| row.1 + self.span * self.step - 1)),
            integers(rows.iter().map(|row| segment("", row.1))),
            integers(rows.iter().map(|row| row.2[0] as i64)),
            floats(rows.iter().map(|row| row.2[1] / row.2[2])),
            floats(rows.iter().map(|row| row.2[1])),
            floats(rows.iter().map(|row| row.2[2])),
        ])?)
    }
}
