//! The table `fst_windows`. A chromosome is cut into cells of one step, and a window is a run of cells.

use std::collections::VecDeque;
use std::iter::repeat_n;

use super::pairs::{Sums, add};
use crate::Result;
use crate::lake::TableWriter;
use crate::table::{Table, floats, integers, segment, texts};

const BATCH_ROWS: usize = 8192;

pub(super) struct Windows {
    writer: TableWriter,
    /// Each pair's place among all pairs, and its names.
    pairs: Vec<(usize, [String; 2])>,
    pub step: i64,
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

impl Windows {
    /// `step` divides `size`.
    pub fn new(writer: TableWriter, pairs: Vec<(usize, [String; 2])>, size: i64, step: i64) -> Self {
        Self {
            writer,
            pairs,
            step,
            span: size / step,
            chrom: String::new(),
            cells: VecDeque::new(),
            next: 0,
            rows: Vec::new(),
            chroms: Vec::new(),
        }
    }

    /// Takes a cell's sums for all pairs.
    pub fn push(&mut self, chrom: &str, index: i64, all: &Sums) -> Result<()> {
        let sums: Sums = self.pairs.iter().map(|&(place, _)| all[place]).collect();
        if chrom != self.chrom {
            self.close_before(i64::MAX)?;
            (self.chrom, self.next) = (chrom.into(), 0);
        }
        self.close_before(index)?;
        match self.cells.back_mut().filter(|cell| cell.0 == index) {
            Some(cell) => add(&mut cell.1, &sums),
            None => self.cells.push_back((index, sums)),
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.close_before(i64::MAX)?;
        self.flush()?;
        self.writer.finish()
    }

    /// Writes the windows that end before the cell `index`.
    fn close_before(&mut self, index: i64) -> Result<()> {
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
                self.flush()?;
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let (rows, chroms) = (std::mem::take(&mut self.rows), std::mem::take(&mut self.chroms));
        self.writer.write(&Table::FstWindows.batch(vec![
            texts(rows.iter().map(|row| self.pairs[row.0].1[0].as_str())),
            texts(rows.iter().map(|row| self.pairs[row.0].1[1].as_str())),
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
