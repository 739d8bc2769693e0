//! Exact ranks and quantiles of any number of values in bounded memory, by an external merge sort.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;

use rayon::prelude::*;

use crate::Result;
use crate::error::WithPath;

/// Values sorted at a time: 8 MB.
const RUN: usize = 1 << 19;
/// Values of each run in memory during the merge.
const BLOCK: usize = 2048;

/// A key that sorts as the value does, which the merge replaces with the rank; then the cell and the place in the run.
type Entry = [u64; 2];

/// Collects values, each in a numbered cell. Cells are later gathered into the sets within which values are ranked.
#[derive(Debug)]
pub struct Ranker {
    file: File,
    run: Vec<Entry>,
    total: usize,
    counts: Vec<u64>,
}

/// The rank of each value, in the order in which the values came.
#[derive(Debug)]
pub struct Ranks {
    file: File,
    total: usize,
    taken: usize,
    run: Vec<f64>,
}

fn to_key(value: f64) -> u64 {
    // Adding zero turns −0 into 0.
    let bits = (value + 0.0).to_bits();
    if bits >> 63 == 1 { !bits } else { bits | 1 << 63 }
}

fn from_key(key: u64) -> f64 {
    f64::from_bits(if key >> 63 == 1 { key ^ 1 << 63 } else { !key })
}

fn read_at(mut file: &File, start: usize, count: usize) -> Result<Vec<Entry>> {
    let mut entries = vec![[0; 2]; count];
    file.seek(SeekFrom::Start((start * size_of::<Entry>()) as u64))?;
    file.read_exact(bytemuck::cast_slice_mut(&mut entries))?;
    Ok(entries)
}

fn write_at(mut file: &File, start: usize, entries: &[Entry]) -> Result<()> {
    file.seek(SeekFrom::Start((start * size_of::<Entry>()) as u64))?;
    Ok(file.write_all(bytemuck::cast_slice(entries))?)
}

impl Ranker {
    /// Keeps its file in `folder`.
    pub fn new(folder: &Path, cells: usize) -> Result<Self> {
        Ok(Self {
            file: tempfile::tempfile_in(folder).at(folder)?,
            run: Vec::with_capacity(RUN),
            total: 0,
            counts: vec![0; cells],
        })
    }

    pub fn push(&mut self, value: f64, cell: usize) -> Result<()> {
        self.run.push([to_key(value), (cell as u64) << 32 | self.run.len() as u64]);
        self.counts[cell] += 1;
        if self.run.len() == RUN { self.flush() } else { Ok(()) }
    }

    /// The values in each cell so far.
    pub fn counts(&self) -> &[u64] {
        &self.counts
    }

    fn flush(&mut self) -> Result<()> {
        self.run.par_sort_unstable_by_key(|entry| entry[0]);
        write_at(&self.file, self.total, &self.run)?;
        self.total += self.run.len();
        self.run.clear();
        Ok(())
    }

    /// Ranks each value as the share of its set that is at least as large. `sets` lists the cells of each set; a value
    /// in several sets takes its smallest rank. `visit(set, index, value)` sees each set's values in rising order.
    pub fn finish(self, sets: &[Vec<usize>], visit: impl FnMut(usize, u64, f64)) -> Result<Ranks> {
        self.finish_with_guests(sets, |_| false, visit)
    }

    /// As [`Self::finish`], but a value in a `guest` cell counts towards no other's rank. Its own is
    /// `(1 + others at least as large) / (1 + others)`.
    pub fn finish_with_guests(
        mut self,
        sets: &[Vec<usize>],
        guest: impl Fn(usize) -> bool,
        mut visit: impl FnMut(usize, u64, f64),
    ) -> Result<Ranks> {
        self.flush()?;
        let mut sets_of = vec![Vec::new(); self.counts.len()];
        sets.iter().enumerate().for_each(|(set, cells)| cells.iter().for_each(|&cell| sets_of[cell].push(set)));
        let sizes: Vec<u64> = sets
            .iter()
            .map(|cells| cells.iter().filter(|&&cell| !guest(cell)).map(|&cell| self.counts[cell]).sum())
            .collect();
        // For each set: the values seen, the last key, and the values below that key.
        let mut progress = vec![(0, 0, 0); sets.len()];

        let block_at = |start: usize| read_at(&self.file, start, BLOCK.min(self.total - start));
        let mut blocks: Vec<Vec<Entry>> = (0..self.total).step_by(RUN).map(block_at).collect::<Result<_>>()?;
        let mut heads: BinaryHeap<_> =
            blocks.iter().enumerate().map(|(run, block)| Reverse((block[0][0], run * RUN))).collect();
        while let Some(mut head) = heads.peek_mut() {
            let Reverse((key, at)) = *head;
            let block = &mut blocks[at / RUN];
            let mut rank = 1f64;
            let cell = (block[at % BLOCK][1] >> 32) as usize;
            let extra = u64::from(guest(cell));
            for &set in &sets_of[cell] {
                let (seen, last, below) = &mut progress[set];
                if std::mem::replace(last, key) != key {
                    *below = *seen;
                }
                if extra == 0 {
                    visit(set, *seen, from_key(key));
                    *seen += 1;
                }
                rank = rank.min((extra + sizes[set] - *below) as f64 / (extra + sizes[set]) as f64);
            }
            block[at % BLOCK][0] = rank.to_bits();
            let next = at + 1;
            if at % BLOCK + 1 == block.len() {
                write_at(&self.file, next - block.len(), block)?;
                if next % RUN == 0 || next == self.total {
                    PeekMut::pop(head);
                    continue;
                }
                *block = block_at(next)?;
            }
            *head = Reverse((block[next % BLOCK][0], next));
        }
        Ok(Ranks { file: self.file, total: self.total, taken: 0, run: Vec::new() })
    }
}

impl Ranks {
    /// The ranks of the next values, which are those of `values` that are not null.
    pub fn of(&mut self, values: impl IntoIterator<Item = Option<f64>>) -> Result<Vec<Option<f64>>> {
        let values = values.into_iter();
        let mut ranks = Vec::with_capacity(values.size_hint().0);
        for value in values {
            ranks.push(value.map(|_| self.next_rank()).transpose()?);
        }
        Ok(ranks)
    }

    fn next_rank(&mut self) -> Result<f64> {
        if self.taken.is_multiple_of(RUN) {
            self.run.resize(RUN.min(self.total - self.taken), 0.0);
            for start in (0..self.run.len()).step_by(BLOCK) {
                for [rank, place] in read_at(&self.file, self.taken + start, BLOCK.min(self.run.len() - start))? {
                    self.run[place as u32 as usize] = f64::from_bits(rank);
                }
            }
        }
        self.taken += 1;
        Ok(self.run[(self.taken - 1) % RUN])
    }
}
