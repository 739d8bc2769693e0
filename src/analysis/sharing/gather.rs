//! Reads the counts and calls around a locus.

use std::ops::RangeInclusive;

use crate::Result;
use crate::engine::{Context, Snps};
use crate::method::sharing::{Copies, FEWEST_SNPS, Region, Sample};
use crate::sites::{Calls, Genotypes};
use crate::table::UNPLACED;

/// A region's SNPs times its populations, which bounds the memory at about 100 MB. A larger one is thinned evenly.
const MOST_CELLS: usize = 2_000_000;
/// A population is phased if at most one in so many of its heterozygous calls is not.
const UNPHASED: u32 = 100;

/// Samples that are neighbours in one word of the bit planes, and so move to [`Copies`] together.
#[derive(Clone, Copy, Debug)]
struct Neighbours {
    first: usize,
    count: usize,
    /// The first one's bit there.
    place: usize,
}

/// Of the first 64 members.
fn neighbours(members: &[usize]) -> Vec<Neighbours> {
    let mut place = 0;
    let of_run = |run: &[usize]| {
        place += run.len();
        Neighbours { first: run[0], count: run.len(), place: place - run.len() }
    };
    members[..members.len().min(64)].chunk_by(|&a, &b| a + 1 == b && !b.is_multiple_of(64)).map(of_run).collect()
}

/// One word of samples at a SNP. Polyploid calls give no haplotypes, and count as missing.
#[derive(Clone, Copy, Debug, Default)]
struct Word {
    copies: Copies,
    unphased: u64,
}

impl Word {
    fn of(calls: &Calls, word: usize) -> Self {
        let called = [0, 1].map(|copy| calls.called(copy, word) & !calls.present(2, word));
        let alt = [0, 1].map(|copy| called[copy] & !calls.carriers(0, copy, word));
        Self { copies: Copies { alt, called }, unphased: calls.unphased(1, word) }
    }

    fn pick(words: &[Self], samples: &[Neighbours]) -> Self {
        let mut picked = Self::default();
        for &Neighbours { first, count, place } in samples {
            let own = &words[first / 64];
            let moved = |bits: u64| (bits >> (first % 64) & u64::MAX >> (64 - count)) << place;
            for copy in 0..2 {
                picked.copies.alt[copy] |= moved(own.copies.alt[copy]);
                picked.copies.called[copy] |= moved(own.copies.called[copy]);
            }
            picked.unphased |= moved(own.unphased);
        }
        picked
    }

    fn heterozygous(&self) -> u64 {
        let Copies { alt, called } = self.copies;
        called[0] & called[1] & (alt[0] ^ alt[1])
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Heterozygotes {
    all: u32,
    unphased: u32,
}

pub(super) struct Gatherer<'a> {
    cx: &'a Context<'a>,
    /// For each chosen population; none if the lake has no called genotypes.
    samples: Vec<Vec<Neighbours>>,
}

impl<'a> Gatherer<'a> {
    pub fn new(cx: &'a Context) -> Self {
        let cohort = &cx.selection.cohort;
        let has_calls = !cohort.has_only_counts() && !cohort.basis.is_uncertain();
        let members = cohort.members();
        let called = cx.selection.populations.iter().filter(|_| has_calls);
        Self { cx, samples: called.map(|&population| neighbours(&members[population])).collect() }
    }

    pub fn has_calls(&self) -> bool {
        !self.samples.is_empty()
    }

    /// It has no SNPs if they are too few to be worth reading, or are not known to be linked.
    pub fn region(&self, chrom: &str, bases: RangeInclusive<i64>, with_calls: bool) -> Result<Region> {
        let selection = self.cx.selection;
        let chosen = &selection.populations;
        let mut region = Region { positions: Vec::new(), populations: vec![Sample::default(); chosen.len()] };
        if chrom == UNPLACED {
            return Ok(region);
        }
        let has_calls = with_calls && self.has_calls();
        let samples = if has_calls { &self.samples[..] } else { &[] };
        let columns = if has_calls { Snps::columns_with_calls() } else { Snps::columns() };
        let place = crate::region::Region { chrom: chrom.into(), start: *bases.start(), end: *bases.end() };
        let (rows, batches) = selection.read_region(&place, &columns)?;
        if rows < FEWEST_SNPS {
            return Ok(region);
        }
        let mut heterozygotes = vec![Heterozygotes::default(); chosen.len()];
        let mut calls = Calls::default();
        let mut words = Vec::new();
        // Of each `stride` SNPs the first is kept. It doubles whenever the region is full.
        let mut stride = 1;
        let mut seen = 0usize;
        for batch in batches {
            let batch = batch?;
            let snps = Snps::new(self.cx, &batch)?;
            let genotypes = has_calls.then(|| Genotypes::new(&batch, selection.cohort.samples.len())).transpose()?;
            for snp in snps.iter() {
                let counts = || chosen.iter().map(|&population| snps.counts(&snp, population));
                if !counts().reduce(|a, b| a + b).is_some_and(|all| all.segregates()) {
                    continue;
                }
                seen += 1;
                if !(seen - 1).is_multiple_of(stride) {
                    continue;
                }
                region.positions.push(snp.site.pos);
                region.populations.iter_mut().zip(counts()).for_each(|(sample, counts)| sample.counts.push(counts));
                if let Some(genotypes) = &genotypes {
                    genotypes.load(snp.row, &mut calls);
                    words.clear();
                    words.extend((0..calls.width()).map(|word| Word::of(&calls, word)));
                }
                for ((sample, own), tally) in region.populations.iter_mut().zip(samples).zip(&mut heterozygotes) {
                    let picked = Word::pick(&words, own);
                    sample.calls.push(picked.copies);
                    tally.all += picked.heterozygous().count_ones();
                    tally.unphased += (picked.heterozygous() & picked.unphased).count_ones();
                }
                if region.positions.len() * chosen.len() > MOST_CELLS {
                    stride *= 2;
                    halve(&mut region.positions);
                    for sample in &mut region.populations {
                        halve(&mut sample.counts);
                        halve(&mut sample.calls);
                    }
                }
            }
        }
        for (sample, tally) in region.populations.iter_mut().zip(heterozygotes) {
            sample.is_phased = tally.unphased <= tally.all / UNPHASED;
        }
        Ok(region)
    }
}

/// Keeps the first value, and every second one after it.
fn halve<T: Copy>(values: &mut Vec<T>) {
    *values = values.iter().copied().step_by(2).collect();
}
