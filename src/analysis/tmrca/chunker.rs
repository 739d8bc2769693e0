//! Cuts sorted sites into chunks. Every chunk that has callable sequence is given, with or without records.

use std::sync::Arc;

use arrow::array::RecordBatch;

use super::chunk::{self, BINS, Placed};
use crate::Result;
use crate::engine::Picker;
use crate::engine::{Callable, Survey};
use crate::region::Intervals;
use crate::sites::{BlockPart, Blocks, Calls, Extent, Extents, Genotypes};
use crate::table::{Columns, contig_runs};

/// Whether the chunk with this index on this chromosome is to be made.
pub(super) type Wanted<'a> = &'a (dyn Fn(&str, i64) -> bool + Sync);

type Chunks<'a> = Vec<Placed<'a>>;

pub(super) struct Chunker<'a> {
    survey: &'a Survey,
    picker: Arc<Picker>,
    bin_bp: i64,
    wanted: Wanted<'a>,
    contig: Option<Contig<'a>>,
    blocks: Blocks<Calls>,
}

impl<'a> Chunker<'a> {
    pub fn columns() -> Vec<&'static str> {
        [&["chrom"], Extents::COLUMNS, Genotypes::COLUMNS].concat()
    }

    pub fn new(survey: &'a Survey, picker: Arc<Picker>, bin_bp: u16, wanted: Wanted<'a>) -> Self {
        Self { survey, picker, bin_bp: bin_bp.into(), wanted, contig: None, blocks: Blocks::new(bin_bp.into()) }
    }

    /// Takes a batch, and returns the chunks that it completes.
    pub fn push(&mut self, batch: &RecordBatch) -> Result<Chunks<'a>> {
        let extents = Extents::new(batch)?;
        let genotypes = Genotypes::new(batch, self.survey.profiles.len())?;
        let mut calls = Calls::default();
        let mut done = Vec::new();
        for (chrom, rows) in contig_runs(batch.texts("chrom")?) {
            let Some((chrom, callable)) = self.survey.contigs.get_key_value(chrom) else { continue };
            if self.contig.as_ref().is_some_and(|contig| contig.chrom != chrom) {
                done.extend(self.finish());
            }
            let Self { bin_bp, wanted, .. } = *self;
            let start =
                Contig { chrom, callable, picker: self.picker.clone(), bin_bp, wanted, index: None, open: None };
            let contig = self.contig.get_or_insert(start);
            for row in rows {
                let pos = extents.positions[row];
                contig.add_blocks_before(pos, &mut self.blocks, &mut done);
                let is_wanted = contig.move_to(pos, &mut done);
                // A block that starts in another chunk may reach into one that is wanted.
                if !is_wanted && extents.end(row).is_none() {
                    continue;
                }
                genotypes.load(row, &mut calls);
                match extents.of(row) {
                    Extent::Base => {
                        contig.add(pos, &calls, 1);
                        self.blocks.skip_through(pos);
                    }
                    Extent::Joined { bases } => {
                        for base in extents.split(row).filter(|base| base.varies || callable.all_sites) {
                            contig.add(pos, &calls.recoded(&base.alleles), 1);
                        }
                        self.blocks.skip_through(pos + bases as i64 - 1);
                    }
                    Extent::Block { end } => {
                        self.blocks.hold(BlockPart { first: pos, last: end, calls: calls.clone() })
                    }
                    Extent::Other => {}
                }
            }
        }
        Ok(done)
    }

    /// Ends the contig, and returns its last chunks.
    pub fn finish(&mut self) -> Chunks<'a> {
        let mut done = Vec::new();
        let mut blocks = std::mem::replace(&mut self.blocks, Blocks::new(self.bin_bp));
        if let Some(mut contig) = self.contig.take() {
            contig.add_blocks_before(i64::MAX, &mut blocks, &mut done);
            done.extend(contig.open);
        }
        done
    }
}

/// The chunks of one contig, filled from left to right.
struct Contig<'a> {
    chrom: &'a str,
    callable: &'a Callable,
    picker: Arc<Picker>,
    bin_bp: i64,
    wanted: Wanted<'a>,
    /// Of the chunk that the last record fell in, which is `open` if it is wanted.
    index: Option<i64>,
    open: Option<Placed<'a>>,
}

impl<'a> Contig<'a> {
    /// Opens the chunk of a position, and says whether it is wanted.
    fn move_to(&mut self, pos: i64, done: &mut Chunks<'a>) -> bool {
        let span = self.bin_bp * BINS as i64;
        let index = (pos - 1) / span;
        if self.index != Some(index) {
            let start = |index| {
                (self.wanted)(self.chrom, index).then(|| Placed {
                    chrom: self.chrom,
                    index,
                    chunk: chunk::empty(index, self.callable, self.bin_bp, self.picker.count),
                })
            };
            let first_skipped = self.index.map_or(index, |before| before + 1);
            let skipped: Intervals = self.callable.intervals.within(first_skipped * span + 1, index * span).collect();
            let closed = self.open.take().into_iter().chain(skipped.windows(span).filter_map(start));
            done.extend(closed);
            self.open = start(index);
            self.index = Some(index);
        }
        self.open.is_some()
    }

    /// Adds calls at a position of the open chunk.
    fn add(&mut self, pos: i64, calls: &Calls, records: u32) {
        let Some(Placed { chunk, .. }) = &mut self.open else { return };
        let bin = ((pos - 1) / self.bin_bp % BINS as i64) as usize;
        chunk::add(chunk, bin, calls, records, &self.picker);
        if self.callable.all_sites {
            chunk.bases[bin] = chunk.records[bin].min(self.bin_bp as u32) as u16;
        }
    }

    fn add_blocks_before(&mut self, pos: i64, blocks: &mut Blocks<Calls>, done: &mut Chunks<'a>) {
        while let Some(BlockPart { first, last, calls }) = blocks.next_before(pos) {
            let bases = self.callable.intervals.overlap(first, last);
            if bases > 0 {
                self.move_to(first, done);
                self.add(first, calls, bases as u32);
            }
        }
    }
}
