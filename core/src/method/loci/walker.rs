//! One contig's SNPs, summed by segment, and the haplotype lengths at its ruler sites.

use rayon::prelude::*;

use super::lengths::{Lengths, REACH, lengths};
use super::{SEGMENT, bin};
use crate::method::beta::{Beta, BetaScore};
use crate::method::paralogs::Heterozygotes;
use crate::method::snps::{Counts, Filler, Site};

/// Lengths are found for about this many ruler sites at a time.
const CHUNK: usize = 8192;
/// A ruler site is one at which each allele reaches this frequency in some population.
const RULER_FREQUENCY: f64 = 0.05;
/// Segments with no SNP are listed across a gap of up to this many.
pub(super) const LONGEST_GAP: i64 = 200;
pub(super) const BETA_WINDOW: u32 = 2000;

/// One population at a biallelic SNP.
#[derive(Clone, Debug, Default)]
pub struct Observed {
    pub counts: Counts,
    /// The outbred diploids that are called, and the heterozygotes among them.
    pub diploids: u32,
    pub heterozygotes: u32,
    /// The called haplotypes that carry ALT, and those that are not called. Without phase, both are empty.
    pub alt: Vec<u64>,
    pub missing: Vec<u64>,
}

impl Observed {
    /// Whether lengths are measured at a site. Elsewhere only its counts are read.
    pub fn is_ruler(site: &[Self]) -> bool {
        let mut called = site.iter().filter(|own| own.counts.called > 0).map(|own| own.counts.share(own.counts.alt));
        called.clone().any(|p| p >= RULER_FREQUENCY) && called.any(|p| p <= 1.0 - RULER_FREQUENCY)
    }

    /// Whether a site looks like a collapsed paralog.
    pub fn has_excess_heterozygotes(site: &[Self]) -> bool {
        let mut heterozygotes = Heterozygotes::default();
        site.iter().for_each(|own| heterozygotes.add(own.counts, own.diploids, own.heterozygotes));
        heterozygotes.are_in_excess()
    }
}

/// Segments or ruler sites, in order, as flat arrays that can wait on disk.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rows<T = f32> {
    /// Each segment's number, or each site's position.
    pub places: Vec<i64>,
    /// The same number for each.
    pub values: Vec<T>,
}

impl<T> Rows<T> {
    pub fn iter(&self) -> impl Iterator<Item = (i64, &[T])> {
        let width = (self.values.len() / self.places.len().max(1)).max(1);
        self.places.iter().copied().zip(self.values.chunks_exact(width))
    }
}

/// The head of a segment's row. Each population's [`Sums`] follow.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    pub callable: f32,
    pub sites: f32,
    /// Sites with too many heterozygotes, which count for nothing else.
    pub excess: f32,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sums {
    pub pi: f32,
    pub theta: f32,
    pub called: f32,
    /// The highest score, or 0.
    pub beta: f32,
}

pub(super) fn read_segment(values: &[f32]) -> (Tally, impl Iterator<Item = Sums>) {
    let sums = values[3..].as_chunks().0.iter().map(|&[pi, theta, called, beta]| Sums { pi, theta, called, beta });
    (Tally { callable: values[0], sites: values[1], excess: values[2] }, sums)
}

/// Each population's frequency of ALT at a ruler site, and its lengths.
pub(super) fn read_ruler(values: &[f32]) -> impl Iterator<Item = (f64, Lengths)> {
    let read = |&[frequency, a, b, c, d]: &[f32; 5]| (frequency.into(), Lengths { sites: [a, b], bases: [c, d] });
    values.as_chunks().0.iter().map(read)
}

struct Population {
    haplotypes: usize,
    beta: Beta,
    /// At the waiting ruler sites.
    frequencies: Vec<f32>,
    rows: Vec<u64>,
    missing: Vec<u64>,
    /// Of the contig's segments.
    sums: Vec<Sums>,
}

/// Walks along one contig. It holds the contig's segments, and the haplotypes of some thousands of sites.
pub struct Walker<F> {
    callable: F,
    populations: Vec<Population>,
    bins: Vec<i64>,
    tallies: Vec<Tally>,
    /// Of the waiting ruler sites: each one's position, and the callable bases up to it.
    positions: Vec<i64>,
    places: Vec<f64>,
    /// The first of those have been given out, and only flank the others.
    given: usize,
    /// Entry `n` is `Σ 1/i` below `n`.
    harmonic: Vec<f64>,
    scores: Vec<BetaScore>,
    rulers: Rows,
    haplotypes: Rows<u64>,
}

impl<F: Fn(i64, i64) -> i64> Walker<F> {
    /// `haplotypes` has each population's number, or zeros without phase. `callable` counts the callable bases from one
    /// position to another, with both.
    pub fn new(haplotypes: &[usize], callable: F) -> Self {
        let population = |&haplotypes: &usize| Population {
            haplotypes,
            beta: Beta::new(BETA_WINDOW),
            frequencies: Vec::new(),
            rows: Vec::new(),
            missing: Vec::new(),
            sums: Vec::new(),
        };
        Self {
            callable,
            populations: haplotypes.iter().map(population).collect(),
            bins: Vec::new(),
            tallies: Vec::new(),
            positions: Vec::new(),
            places: Vec::new(),
            given: 0,
            harmonic: vec![0.0; 2],
            scores: Vec::new(),
            rulers: Rows::default(),
            haplotypes: Rows::default(),
        }
    }

    /// Takes the next SNP, in each population.
    pub fn push(&mut self, pos: i64, site: &[Observed]) {
        self.open(bin(pos));
        let segment = self.bins.len() - 1;
        let is_excess = Observed::has_excess_heterozygotes(site);
        self.tallies[segment].sites += 1.0;
        self.tallies[segment].excess += f32::from(is_excess);
        for (population, &Observed { counts, .. }) in self.populations.iter_mut().zip(site) {
            let sums = &mut population.sums[segment];
            sums.called += counts.called as f32;
            if is_excess || !counts.segregates() {
                continue;
            }
            let n = counts.called as usize;
            for i in self.harmonic.len()..=n {
                self.harmonic.push(self.harmonic[i - 1] + 1.0 / (i - 1) as f64);
            }
            sums.pi += (2.0 * counts.share(counts.alt) * f64::from(counts.called - counts.alt) / (n - 1) as f64) as f32;
            sums.theta += self.harmonic[n].recip() as f32;
            population.beta.push(Site { id: segment as u64, pos, ..Site::default() }, counts, &mut self.scores);
            population.keep_best(&mut self.scores);
        }
        if Observed::is_ruler(site) && !is_excess {
            self.add_ruler(pos, site);
        }
    }

    /// The ruler sites that are ready. Take them now and then.
    pub fn take_rulers(&mut self) -> Rows {
        std::mem::take(&mut self.rulers)
    }

    /// For the same sites, the callable bases up to each and then the carriers of ALT. There are none unless the walk
    /// is of one population with phase.
    pub fn take_haplotypes(&mut self) -> Rows<u64> {
        std::mem::take(&mut self.haplotypes)
    }

    /// The contig's segments. Its last ruler sites are then ready.
    pub fn finish(&mut self) -> Rows {
        self.give(self.positions.len());
        for population in &mut self.populations {
            population.beta.end_contig(&mut self.scores);
            population.keep_best(&mut self.scores);
        }
        let mut values = Vec::new();
        for (segment, tally) in self.tallies.iter().enumerate() {
            values.extend([tally.callable, tally.sites, tally.excess]);
            let sums = self.populations.iter().map(|population| population.sums[segment]);
            values.extend(sums.flat_map(|sums| [sums.pi, sums.theta, sums.called, sums.beta]));
        }
        Rows { places: self.bins.clone(), values }
    }

    /// Segments with no SNP are opened too, since that is what a sweep leaves.
    fn open(&mut self, bin: i64) {
        let first = self.bins.last().filter(|&last| bin - last <= LONGEST_GAP).map_or(bin, |last| last + 1);
        for bin in first..=bin {
            let callable = (self.callable)(bin * SEGMENT + 1, (bin + 1) * SEGMENT) as f32;
            self.bins.push(bin);
            self.tallies.push(Tally { callable, ..Tally::default() });
            self.populations.iter_mut().for_each(|population| population.sums.push(Sums::default()));
        }
    }

    fn add_ruler(&mut self, pos: i64, site: &[Observed]) {
        let advance =
            self.positions.last().filter(|&&last| last < pos).map_or(0, |last| (self.callable)(last + 1, pos));
        self.places.push(self.places.last().unwrap_or(&0.0) + advance as f64);
        self.positions.push(pos);
        let pooled = site.iter().fold(Counts::default(), |sum, own| sum + own.counts);
        for (population, own) in self.populations.iter_mut().zip(site) {
            let counts = if own.counts.called > 0 { own.counts } else { pooled };
            population.frequencies.push(counts.share(counts.alt) as f32);
            population.rows.extend(&own.alt);
            population.missing.extend(&own.missing);
        }
        if self.positions.len() == CHUNK {
            let flank = REACH + 1;
            self.give(CHUNK - flank);
            let spent = CHUNK - 2 * flank;
            self.positions.drain(..spent);
            self.places.drain(..spent);
            for population in &mut self.populations {
                population.frequencies.drain(..spent);
                let words = spent * population.haplotypes.div_ceil(64);
                population.rows.drain(..words);
                population.missing.drain(..words);
            }
            self.given = flank;
        }
    }

    /// Makes the rows of the waiting sites before `end`.
    fn give(&mut self, end: usize) {
        let places = &self.places;
        let is_alone = self.populations.len() == 1;
        let of_population = |population: &Population| match population.haplotypes {
            0 => (Vec::new(), vec![Lengths::default(); places.len()]),
            haplotypes => {
                let filled = population.filled();
                let lengths = lengths(&filled, haplotypes, places);
                (if is_alone { filled } else { Vec::new() }, lengths)
            }
        };
        let (filled, lengths): (Vec<Vec<u64>>, Vec<Vec<Lengths>>) =
            self.populations.par_iter().map(of_population).unzip();
        let width = self.populations[0].haplotypes.div_ceil(64).max(1);
        for (site, alt) in filled[0].chunks_exact(width).enumerate().take(end).skip(self.given) {
            self.haplotypes.places.push(self.positions[site]);
            self.haplotypes.values.push(places[site] as u64);
            self.haplotypes.values.extend(alt);
        }
        for site in self.given..end {
            self.rulers.places.push(self.positions[site]);
            for (population, lengths) in self.populations.iter().zip(&lengths) {
                let Lengths { sites, bases } = lengths[site];
                self.rulers.values.extend([population.frequencies[site], sites[0], sites[1], bases[0], bases[1]]);
            }
        }
    }
}

impl Population {
    /// The waiting rows, with each missing allele taken from the haplotype that has matched for longest.
    fn filled(&self) -> Vec<u64> {
        let width = self.haplotypes.div_ceil(64);
        let mut filler = Filler::new(self.haplotypes, self.missing.iter().any(|&word| word != 0));
        let mut filled = Vec::with_capacity(self.rows.len());
        for (alt, missing) in self.rows.chunks_exact(width).zip(self.missing.chunks_exact(width)) {
            filled.extend(filler.fill(alt, missing));
        }
        filled
    }

    fn keep_best(&mut self, scores: &mut Vec<BetaScore>) {
        for score in scores.drain(..) {
            let best = &mut self.sums[score.site.id as usize].beta;
            *best = best.max(score.beta as f32);
        }
    }
}
