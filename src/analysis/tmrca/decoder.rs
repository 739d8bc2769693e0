//! The mapper that decodes every pair along each contig.
//!
//! The HMM forgets too slowly for overlapping pieces to be exact, so a contig is done whole: its chunks go to a
//! temporary file, a pass from the right leaves the backward message at each chunk's end in another, and a pass from
//! the left recomputes one chunk at a time. Memory holds two chunks, whatever the contig's length: one
//! is decoded while the other's times are tabulated.

use std::cell::RefCell;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use arrow::array::RecordBatch;
use rayon::prelude::*;

use super::chunk::{self, BINS, Placed};
use super::chunker::Chunker;
use super::homozygosity;
use super::times::{Tabulator, Times};
use crate::Result;
use crate::engine::Picker;
use crate::engine::Survey;
use crate::engine::{Context, Mapper, SpillWriter};
use crate::error::WithPath;
use crate::import::typed::GeneticMap;
use crate::method::tsel::{Chunk, Hmm, Observations, Pair};
use crate::table::Table;
use sweeplake_core::kernel::bits;
use sweeplake_core::kernel::lanes::{F32x16, Lanes};
use sweeplake_core::kernel::smc::{self, FLAT, LANES, Message, STATES, Tables};

/// Genetic distances are rounded to a ladder whose rungs are 7% apart. This rung is one bin at the mean rate.
const USUAL_RUNG: f64 = 100.0;
const RUNGS_PER_E: f64 = 15.0;

/// The name of the total of pairs' chunks that are masked as runs of homozygosity.
pub(super) const MASKED_CHUNKS: &str = "masked_chunks";

pub(super) struct Decoder<'a> {
    pub cx: &'a Context<'a>,
    pub survey: &'a Survey,
    pub picker: Arc<Picker>,
    pub pairs: Vec<Pair>,
    /// The first this many pairs are each of one individual.
    pub within: usize,
    pub hmm: Hmm,
    /// Whether a pair's times also rest on the population's alleles.
    pub weighs_sites: bool,
    pub map: Option<&'a GeneticMap>,
    /// Each writes the spill named after its table.
    pub tabulators: Vec<Tabulator>,
}

/// Packs a contig's sites as they come, and decodes it at its end.
pub(super) struct Packer<'a> {
    decoder: Arc<Decoder<'a>>,
    tables: Tables,
    chunker: Chunker<'a>,
    contig: Option<Contig<'a>>,
}

/// One contig's chunks on disk.
struct Contig<'a> {
    chrom: &'a str,
    file: File,
    /// Each chunk's place in the file, and its index.
    chunks: Vec<(u64, i64)>,
    alike: Vec<Vec<u64>>,
}

/// What a thread needs to decode sixteen pairs over a chunk.
#[derive(Default)]
struct Workspace {
    seen: Observations,
    kept: Vec<Message>,
}

thread_local!(static WORKSPACE: RefCell<Workspace> = RefCell::default());

/// A chunk as it is decoded.
struct Loaded<'a> {
    chunk: Chunk,
    rungs: Vec<u8>,
    /// The pairs that are left out as runs of homozygosity. It may be shorter than the list of pairs.
    masked: &'a [u64],
}

impl<'a> Packer<'a> {
    fn keep(&mut self, mut chunks: Vec<Placed<'a>>) -> Result<()> {
        let decoder = &self.decoder;
        let prepare = |Placed { chunk, .. }: &mut Placed| {
            if decoder.weighs_sites {
                chunk.weigh(&decoder.hmm, &decoder.pairs);
            }
            homozygosity::alike(chunk, &decoder.pairs[..decoder.within])
        };
        let alike: Vec<Vec<u64>> = chunks.par_iter_mut().map(prepare).collect();
        for (Placed { chrom, index, chunk }, alike) in chunks.into_iter().zip(alike) {
            let start =
                || decoder.temporary().map(|file| Contig { chrom, file, chunks: Vec::new(), alike: Vec::new() });
            let mut contig = self.contig.take().map_or_else(start, Ok)?;
            contig.chunks.push((chunk::write(&chunk, &contig.file)?, index));
            contig.alike.push(alike);
            self.contig = Some(contig);
        }
        Ok(())
    }
}

impl Mapper for Packer<'_> {
    fn push(&mut self, sites: &RecordBatch, _: &mut SpillWriter) -> Result<()> {
        let chunks = self.chunker.push(sites)?;
        self.keep(chunks)
    }

    fn end_contig(&mut self, _: &str, out: &mut SpillWriter) -> Result<()> {
        let chunks = self.chunker.finish();
        self.keep(chunks)?;
        let Some(contig) = self.contig.take() else { return Ok(()) };
        let masked = homozygosity::runs(&contig.alike, homozygosity::run_chunks(self.decoder.hmm.bin_bp));
        out.count(MASKED_CHUNKS, bits::count(masked.iter().flatten().copied()).into());
        let decoder = &self.decoder;
        decoder
            .tabulators
            .iter()
            .try_for_each(|tabulator| decoder.decode(&contig, &masked, &self.tables, tabulator, out))
    }
}

impl<'a> Decoder<'a> {
    pub fn start(self: &Arc<Self>) -> Packer<'a> {
        let distance = |rung: u8| self.hmm.bin_morgans() * ((f64::from(rung) - USUAL_RUNG) / RUNGS_PER_E).exp();
        Packer {
            decoder: self.clone(),
            tables: self.hmm.tables(&(0..=255).map(distance).collect::<Vec<_>>()),
            chunker: Chunker::new(self.survey, self.picker.clone(), self.hmm.bin_bp, &|_, _| true),
            contig: None,
        }
    }

    fn temporary(&self) -> Result<File> {
        tempfile::tempfile_in(self.cx.scratch()).at(self.cx.scratch())
    }

    /// The rung of each step of a contig's chunk, from the one into its first bin. A masked gap is crossed in one step.
    fn rungs(&self, contig: &Contig, at: usize) -> Vec<u8> {
        let first_bin = |at: usize| contig.chunks.get(at).map(|chunk| chunk.1 * BINS as i64);
        let start = contig.chunks[at].1 * BINS as i64;
        let before = at.checked_sub(1).and_then(first_bin).map_or(start - 1, |first| first + BINS as i64 - 1);
        let bins: Vec<i64> = std::iter::once(before)
            .chain(start..start + BINS as i64)
            .chain([first_bin(at + 1).unwrap_or(start + BINS as i64)])
            .collect();
        let (bp, rate) = (i64::from(self.hmm.bin_bp), self.hmm.recombination_rate);
        let rung = |bins: &[i64]| {
            if self.map.is_none() && bins[1] == bins[0] + 1 {
                return USUAL_RUNG as u8;
            }
            let [from, to] = [bins[0], bins[1]].map(|bin| bin * bp + bp / 2);
            let morgans = self.map.map_or((to - from) as f64 * rate, |map| map.distance(contig.chrom, from, to, rate));
            (USUAL_RUNG + RUNGS_PER_E * (morgans / self.hmm.bin_morgans()).ln()).round() as u8
        };
        bins.windows(2).map(rung).collect()
    }

    fn decode(
        &self,
        contig: &Contig,
        masked: &[Vec<u64>],
        tables: &Tables,
        tabulator: &Tabulator,
        out: &mut SpillWriter,
    ) -> Result<()> {
        let load = |at: usize| {
            self.cx.session.check_cancelled()?;
            // The times in a run are real, so only the features leave them out.
            let masked = if tabulator.table == Table::Tmrca { &[] } else { masked[at].as_slice() };
            let chunk = chunk::read(&contig.file, contig.chunks[at].0)?;
            Ok::<_, crate::Error>(Loaded { chunk, rungs: self.rungs(contig, at), masked })
        };
        let groups = self.pairs.len().div_ceil(LANES);

        let mut checkpoints = self.temporary()?;
        let mut stored = vec![FLAT.map(|lanes| lanes.0); groups];
        let mut loaded = load(contig.chunks.len() - 1)?;
        for at in (1..contig.chunks.len()).rev() {
            checkpoints.write_all(bytemuck::cast_slice(&stored))?;
            let carry = |(group, stored): (usize, &mut [[f32; LANES]; STATES])| {
                let mut message = stored.map(Lanes);
                self.with_observations(&loaded, group, |Workspace { seen, .. }| {
                    smc::backward(tables, &seen.bins, &seen.tilts, &mut message, &mut []);
                });
                *stored = message.map(|lanes| lanes.0);
            };
            loaded = rayon::join(|| load(at - 1), || stored.par_iter_mut().enumerate().for_each(carry)).0?;
        }

        let bin_bp = i64::from(self.hmm.bin_bp);
        let callable = &self.survey.contigs[contig.chrom].intervals;
        let mut tabulate = |decoded: Option<(i64, Vec<Vec<F32x16>>)>| {
            let Some((index, log_times)) = decoded else { return Ok(()) };
            let log_times = log_times.iter().map(Vec::as_slice).collect();
            let batches = tabulator.batches(&Times::of_chunk(contig.chrom, bin_bp, index, callable, log_times))?;
            batches.into_iter().try_for_each(|batch| out.write(tabulator.table.name(), batch))
        };
        let mut forward = vec![FLAT; groups];
        let mut decoded = None;
        for (at, &(_, index)) in contig.chunks.iter().enumerate() {
            if at > 0 {
                let later_chunks = contig.chunks.len() - 1 - at;
                checkpoints.seek(SeekFrom::Start((later_chunks * size_of_val(stored.as_slice())) as u64))?;
                checkpoints.read_exact(bytemuck::cast_slice_mut(&mut stored))?;
            }
            let decode = |(group, forward): (usize, &mut Message)| {
                self.with_observations(&loaded, group, |work| work.log_times(tables, forward, stored[group].map(Lanes)))
            };
            let (upcoming, log_times) = rayon::join(
                || {
                    tabulate(decoded.take())
                        .and_then(|()| (at + 1 < contig.chunks.len()).then(|| load(at + 1)).transpose())
                },
                || forward.par_iter_mut().enumerate().map(decode).collect(),
            );
            loaded = upcoming?.unwrap_or(loaded);
            decoded = Some((index, log_times));
        }
        tabulate(decoded)
    }

    /// Does `work` with a group's observations.
    fn with_observations<T>(&self, loaded: &Loaded, group: usize, work: impl FnOnce(&mut Workspace) -> T) -> T {
        let first = group * LANES;
        let in_run = |lane| first + lane < 64 * loaded.masked.len() && bits::get(loaded.masked, first + lane);
        WORKSPACE.with_borrow_mut(|workspace| {
            let seen = &mut workspace.seen;
            loaded.chunk.observe(&self.pairs[first..self.pairs.len().min(first + LANES)], &in_run, seen);
            seen.bins.iter_mut().zip(loaded.rungs.windows(2)).for_each(|(bin, rungs)| bin.steps = [rungs[0], rungs[1]]);
            work(workspace)
        })
    }
}

impl Workspace {
    /// Each bin's ln TMRCA, with NaN where under half of it is callable for a pair.
    fn log_times(&mut self, tables: &Tables, forward: &mut Message, mut backward: Message) -> Vec<F32x16> {
        let Self { seen: Observations { bins, tilts, .. }, kept } = self;
        let mut log_times = vec![F32x16::splat(0.0); BINS];
        kept.resize(BINS, FLAT);
        smc::backward(tables, bins, tilts, &mut backward, kept);
        smc::forward(tables, bins, tilts, forward, kept, &mut log_times);
        for (logs, bin) in
            log_times.iter_mut().zip(bins).filter(|(_, bin)| bin.callable != [tables.emissions.bin_bp; LANES])
        {
            for (log, callable) in logs.0.iter_mut().zip(bin.callable) {
                *log = if 2 * callable < tables.emissions.bin_bp { f32::NAN } else { *log };
            }
        }
        log_times
    }
}
