//! The SNPs around a locus, and the diversity within and between populations along them.

use std::ops::{Range, RangeInclusive};

use super::Locus;
use crate::kernel::summary::thin;
use crate::method::snps::Counts;

/// A sweep is sought this far beyond a locus's interval.
const SLACK: i64 = 20_000;
/// With fewer SNPs than this in the flanks, the whole region gives the usual values.
const FEWEST_IN_FLANKS: usize = 500;
/// Those values gain little from more SNPs than this.
const MOST_IN_FLANKS: u64 = 4000;

/// The calls at one SNP of up to 64 samples, a bit for each, in their first and second copy.
#[derive(Clone, Copy, Debug, Default)]
pub struct Copies {
    pub alt: [u64; 2],
    pub called: [u64; 2],
}

/// One population's part of a [`Region`].
#[derive(Clone, Debug, Default)]
pub struct Sample {
    /// For each SNP. They may be a pool's reads.
    pub counts: Vec<Counts>,
    /// For each SNP, or empty if there are only counts.
    pub calls: Vec<Copies>,
    pub is_phased: bool,
}

/// The biallelic SNPs around a locus that segregate in the populations together, in order of position.
#[derive(Clone, Debug, Default)]
pub struct Region {
    pub positions: Vec<i64>,
    pub populations: Vec<Sample>,
}

impl Region {
    fn snps(&self, bases: &RangeInclusive<i64>) -> Range<usize> {
        let before = |pos: i64| self.positions.partition_point(|&own| own < pos);
        before(*bases.start())..before(bases.end() + 1)
    }

    pub fn bases(&self, snps: &Range<usize>) -> Option<RangeInclusive<i64>> {
        let inside = &self.positions[snps.clone()];
        Some(*inside.first()?..=*inside.last()?)
    }
}

/// A locus's parts, as SNPs of its region. All is measured by the SNP and not by the base, so that a stretch in which
/// few variants were called does not pass for a sweep.
#[derive(Clone, Debug)]
pub(super) struct Frame {
    pub snps: usize,
    /// Where the selected site is.
    pub search: Range<usize>,
    controls: Vec<usize>,
}

impl Frame {
    pub fn new(region: &Region, locus: &Locus) -> Self {
        let snps = region.positions.len();
        let inner = region.snps(&locus.affected());
        let left_out = if snps - inner.len() < FEWEST_IN_FLANKS { 0 } else { inner.len() };
        let controls = thin((snps - left_out) as u64, MOST_IN_FLANKS).map(|at| at as usize);
        Self {
            snps,
            search: region.snps(&(locus.interval.start() - SLACK..=locus.interval.end() + SLACK)),
            controls: controls.map(|at| if at < inner.start { at } else { at + left_out }).collect(),
        }
    }

    /// The mean of a value away from the locus.
    pub fn usual(&self, value: impl Fn(usize) -> f32) -> f32 {
        average(self.controls.iter().map(|&snp| value(snp))).0
    }
}

/// A set of haplotypes at each SNP. Both values are NaN where it has under two calls.
#[derive(Clone, Debug)]
pub(super) struct Profile {
    /// Of ALT.
    pub frequency: Vec<f32>,
    /// The chance that two of them differ.
    pub diversity: Vec<f32>,
}

impl Profile {
    pub fn new(counts: impl Iterator<Item = Counts>) -> Self {
        let of = |Counts { alt, called }| {
            let copies = if called < 2 { f32::NAN } else { called as f32 };
            let frequency = alt as f32 / copies;
            (frequency, 2.0 * frequency * (1.0 - frequency) * copies / (copies - 1.0))
        };
        let (frequency, diversity) = counts.map(of).unzip();
        Self { frequency, diversity }
    }

    /// The chance that a haplotype of each set differs at a SNP.
    pub fn divergence(&self, other: &Self, snp: usize) -> f32 {
        let (p, q) = (self.frequency[snp], other.frequency[snp]);
        p + q - 2.0 * p * q
    }

    /// The part of the divergence that the diversity within the two sets does not explain.
    pub fn net_divergence(&self, other: &Self, snp: usize) -> f32 {
        self.divergence(other, snp) - (self.diversity[snp] + other.diversity[snp]) / 2.0
    }
}

/// The mean of the values that are not NaN, and their number.
pub(super) fn average(values: impl Iterator<Item = f32>) -> (f32, usize) {
    let known = values.filter(|value| !value.is_nan());
    let (sum, count) = known.fold((0.0, 0), |(sum, count), value| (sum + value, count + 1));
    (sum / count as f32, count)
}

/// A run of SNPs, with the sum of their scores.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Run {
    pub snps: Range<usize>,
    pub score: f32,
}

/// The run within `all` that has the highest sum among those that overlap `anchor`. NaN counts as 0.
pub(super) fn best_run(all: Range<usize>, anchor: &Range<usize>, score: impl Fn(usize) -> f32) -> Run {
    let mut best = Run { snps: anchor.start..anchor.start, score: 0.0 };
    let mut start = all.start;
    let mut sum = 0.0;
    for snp in all {
        if sum <= 0.0 && snp < anchor.end {
            start = snp;
            sum = 0.0;
        }
        sum += Some(score(snp)).filter(|score| !score.is_nan()).unwrap_or(0.0);
        if snp >= anchor.start && sum > best.score {
            best = Run { snps: start..snp + 1, score: sum };
        }
    }
    best
}
