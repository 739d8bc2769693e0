//! Exact ranks and quantiles of any number of values in bounded memory, by an external merge sort.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Float64Array};
use rayon::prelude::*;

use crate::error::WithPath;
use crate::{Error, Result};

/// Values sorted at a time: 8 MB.
const RUN: usize = 1 << 19;
/// Values of each run in memory during the merge.
const BLOCK: usize = 2048;

/// A key that sorts as the value does, which the merge replaces with the rank; then the cell and the place in the run.
type Entry = [u64; 2];

/// Collects values, each in a numbered cell. Cells are later gathered into the sets within which values are ranked.
#[derive(Debug)]
pub struct Ranker {
    folder: PathBuf,
    stored: Option<Stored>,
    /// The last run, which stays in memory.
    run: Vec<Entry>,
    counts: Vec<u64>,
}

/// The rank of each value, in the order in which the values came.
#[derive(Debug)]
pub struct Ranks {
    stored: Option<Stored>,
    last: Vec<f64>,
    /// How many runs have been taken, and what is left of the latest.
    taken: usize,
    run: std::vec::IntoIter<f64>,
}

/// The full runs.
#[derive(Debug)]
struct Stored {
    folder: PathBuf,
    file: File,
    runs: usize,
}

fn to_key(value: f64) -> u64 {
    // Adding zero turns −0 into 0.
    let bits = (value + 0.0).to_bits();
    if bits >> 63 == 1 { !bits } else { bits | 1 << 63 }
}

fn from_key(key: u64) -> f64 {
    f64::from_bits(if key >> 63 == 1 { key ^ 1 << 63 } else { !key })
}

impl Stored {
    /// The block that starts at an entry.
    fn read(&self, start: usize) -> Result<Vec<Entry>> {
        let (mut entries, at) = (vec![[0; 2]; BLOCK], (start * size_of::<Entry>()) as u64);
        self.file.read_exact_at(bytemuck::cast_slice_mut(&mut entries), at).at(&self.folder)?;
        Ok(entries)
    }

    fn write(&self, start: usize, entries: &[Entry]) -> Result<()> {
        self.file.write_all_at(bytemuck::cast_slice(entries), (start * size_of::<Entry>()) as u64).at(&self.folder)
    }

    /// Visits the entries of these runs and of one more that is `held`, in the order of their keys, and keeps its changes.
    fn merge(&self, held: &mut [Entry], mut visit: impl FnMut(&mut Entry)) -> Result<()> {
        let mut blocks: Vec<Vec<Entry>> = (0..self.runs).map(|run| self.read(run * RUN)).collect::<Result<_>>()?;
        let mut heads: BinaryHeap<_> =
            blocks.iter().enumerate().map(|(run, block)| Reverse((block[0][0], run * RUN))).collect();
        let mut held = held.iter_mut().peekable();
        while let Some(mut head) = heads.peek_mut() {
            let Reverse((key, at)) = *head;
            while let Some(entry) = held.next_if(|entry| entry[0] < key) {
                visit(entry);
            }
            let (block, next) = (&mut blocks[at / RUN], at + 1);
            visit(&mut block[at % BLOCK]);
            if next % BLOCK == 0 {
                self.write(next - BLOCK, block)?;
                if next % RUN == 0 {
                    PeekMut::pop(head);
                    continue;
                }
                *block = self.read(next)?;
            }
            *head = Reverse((block[next % BLOCK][0], next));
        }
        held.for_each(visit);
        Ok(())
    }
}

/// Puts ranked entries' ranks at their places in the run.
fn scatter(entries: &[Entry], ranks: &mut [f64]) {
    entries.iter().for_each(|&[rank, place]| ranks[place as u32 as usize] = f64::from_bits(rank));
}

impl Ranker {
    /// Keeps its file in `folder`.
    pub fn new(folder: &Path, cells: usize) -> Result<Self> {
        Ok(Self { folder: folder.into(), stored: None, run: Vec::new(), counts: vec![0; cells] })
    }

    #[inline]
    pub fn push(&mut self, value: f64, cell: usize) -> Result<()> {
        if self.run.len() == RUN {
            self.flush()?;
        }
        self.run.push([to_key(value), (cell as u64) << 32 | self.run.len() as u64]);
        self.counts[cell] += 1;
        Ok(())
    }

    /// The values in each cell so far.
    pub fn counts(&self) -> &[u64] {
        &self.counts
    }

    fn sort(&mut self) {
        self.run.par_sort_unstable_by_key(|entry| entry[0]);
    }

    fn flush(&mut self) -> Result<()> {
        self.sort();
        let stored = match &mut self.stored {
            Some(stored) => stored,
            none => {
                let file = tempfile::tempfile_in(&self.folder).at(&self.folder)?;
                none.insert(Stored { folder: self.folder.clone(), file, runs: 0 })
            }
        };
        stored.write(stored.runs * RUN, &self.run)?;
        stored.runs += 1;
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
        self.sort();
        let mut sets_of = vec![Vec::new(); self.counts.len()];
        sets.iter().enumerate().for_each(|(set, cells)| cells.iter().for_each(|&cell| sets_of[cell].push(set)));
        let sizes: Vec<u64> = sets
            .iter()
            .map(|cells| cells.iter().filter(|&&cell| !guest(cell)).map(|&cell| self.counts[cell]).sum())
            .collect();
        // For each set: the values seen, the last key, and the values below that key.
        let mut progress = vec![(0, 0, 0); sets.len()];

        let rank = |entry: &mut Entry| {
            let (key, cell) = (entry[0], (entry[1] >> 32) as usize);
            let (extra, mut rank) = (u64::from(guest(cell)), 1f64);
            for &set in &sets_of[cell] {
                let (seen, last, below) = &mut progress[set];
                if std::mem::replace(last, key) != key {
                    *below = *seen;
                }
                if extra == 0 {
                    visit(set, *seen, from_key(key));
                    *seen += 1;
                }
                rank = rank.min((extra + sizes[set] - *below) as i64 as f64 / (extra + sizes[set]) as i64 as f64);
            }
            entry[0] = rank.to_bits();
        };

        match &self.stored {
            Some(stored) => stored.merge(&mut self.run, rank)?,
            None => self.run.iter_mut().for_each(rank),
        }
        let mut last = vec![0.0; self.run.len()];
        scatter(&self.run, &mut last);
        Ok(Ranks { stored: self.stored, last, taken: 0, run: Vec::new().into_iter() })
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

    /// [`Self::of`] as a column.
    pub fn column(&mut self, values: &Float64Array) -> Result<ArrayRef> {
        let mut ranks = vec![0.0; values.len()];
        for (row, rank) in ranks.iter_mut().enumerate() {
            if values.is_valid(row) {
                *rank = self.next_rank()?;
            }
        }
        Ok(Arc::new(Float64Array::new(ranks.into(), values.nulls().cloned())))
    }

    #[inline]
    fn next_rank(&mut self) -> Result<f64> {
        match self.run.next() {
            Some(rank) => Ok(rank),
            None => self.next_run(),
        }
    }

    /// Takes the next run, and its first rank.
    fn next_run(&mut self) -> Result<f64> {
        let ranks = match self.stored.as_ref().filter(|stored| self.taken < stored.runs) {
            Some(stored) => {
                let mut ranks = vec![0.0; RUN];
                for start in (0..RUN).step_by(BLOCK) {
                    scatter(&stored.read(self.taken * RUN + start)?, &mut ranks);
                }
                ranks
            }
            None => std::mem::take(&mut self.last),
        };
        (self.taken, self.run) = (self.taken + 1, ranks.into_iter());
        self.run.next().ok_or_else(|| Error::Invalid("more ranks are asked for than values were ranked".into()))
    }
}
