//! The segments of a whole genome: which are usable, and sums and z-scores over them.

use std::ops::Range;

use super::walker::{LONGEST_GAP, Rows, Sums, Tally, read_segment};
use super::{SEGMENT, bin};
use crate::kernel::summary::{median, quantile};
use crate::{Error, Result};

/// A genome is its own control, and needs this many usable segments to be one.
const FEWEST_SEGMENTS: usize = 30;
/// This many sites with too many heterozygotes mark a collapsed paralog.
const PARALOG_SITES: f32 = 3.0;
/// A segment is thinly called if a population has under this share of its usual calls there.
const THIN_CALLS: f64 = 0.85;

/// Consecutive segments of one contig.
#[derive(Clone, Debug)]
struct Stretch {
    contig: usize,
    first_bin: i64,
    segments: Range<usize>,
}

/// Collects the segments of the contigs, in the order of their numbers.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    stretches: Vec<Stretch>,
    tallies: Vec<Tally>,
    sums: Vec<Vec<Sums>>,
}

impl Layout {
    pub fn add(&mut self, contig: usize, segments: &Rows) {
        for (bin, values) in segments.iter() {
            let (tally, sums) = read_segment(values);
            let index = self.tallies.len();
            match self.stretches.last_mut() {
                Some(last)
                    if last.contig == contig && bin - last.first_bin - (last.segments.len() as i64) < LONGEST_GAP =>
                {
                    last.segments.end += 1;
                }
                _ => self.stretches.push(Stretch { contig, first_bin: bin, segments: index..index + 1 }),
            }
            self.tallies.push(tally);
            for (population, sums) in sums.enumerate() {
                self.sums.resize_with(self.sums.len().max(population + 1), Vec::new);
                self.sums[population].push(sums);
            }
        }
    }

    /// Only the contigs numbered below `controls` set the standards. A study gives `usize::MAX`.
    pub fn finish(self, controls: usize) -> Result<Genome> {
        let Self { stretches, tallies, sums } = self;
        let mut genome = Genome { stretches, tallies, sums, usable: Vec::new(), is_control: Vec::new() };
        let mut is_thin = vec![false; genome.tallies.len()];
        for sums in &genome.sums {
            let called = sums.iter().zip(&genome.tallies).map(|(sums, tally)| f64::from(sums.called / tally.sites));
            let usual = median(&mut called.clone().filter(|called| called.is_finite()).collect::<Vec<_>>());
            is_thin.iter_mut().zip(called).for_each(|(is_thin, called)| *is_thin |= called < THIN_CALLS * usual);
        }
        let is_usable = |segment: usize| {
            genome.tallies[segment].callable >= SEGMENT as f32 / 2.0
                && genome.around(segment, 1).all(|near| genome.tallies[near].excess < PARALOG_SITES)
                && !genome.around(segment, 2).any(|near| is_thin[near])
        };
        genome.usable = (0..is_thin.len()).map(is_usable).collect();
        let is_control = |segment: usize| genome.usable[segment] && genome.stretch(segment).contig < controls;
        genome.is_control = (0..is_thin.len()).map(is_control).collect();
        match genome.controls().count() {
            FEWEST_SEGMENTS.. => Ok(genome),
            found => Err(Error::Unsupported(format!(
                "it compares a genome with itself, and needs {FEWEST_SEGMENTS} well called segments of 10 kb; there are {found}"
            ))),
        }
    }
}

/// Segments are numbered through the genome.
#[derive(Clone, Debug)]
pub struct Genome {
    stretches: Vec<Stretch>,
    pub(super) tallies: Vec<Tally>,
    /// Each population's.
    pub(super) sums: Vec<Vec<Sums>>,
    /// Whether each segment is callable, well called and clear of collapsed paralogs.
    pub usable: Vec<bool>,
    pub(super) is_control: Vec<bool>,
}

impl Genome {
    pub fn segments(&self) -> usize {
        self.tallies.len()
    }

    pub fn populations(&self) -> usize {
        self.sums.len()
    }

    /// The usable segments that set the standards.
    pub fn controls(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.segments()).filter(|&segment| self.is_control[segment])
    }

    fn stretch(&self, segment: usize) -> &Stretch {
        &self.stretches[self.stretches.partition_point(|stretch| stretch.segments.end <= segment)]
    }

    pub fn contig(&self, segment: usize) -> usize {
        self.stretch(segment).contig
    }

    /// A segment's first position.
    pub fn start(&self, segment: usize) -> i64 {
        let stretch = self.stretch(segment);
        (stretch.first_bin + (segment - stretch.segments.start) as i64) * SEGMENT + 1
    }

    pub fn segment(&self, contig: usize, pos: i64) -> Option<usize> {
        let after = self.stretches.partition_point(|stretch| (stretch.contig, stretch.first_bin) <= (contig, bin(pos)));
        let stretch = self.stretches[..after].last().filter(|stretch| stretch.contig == contig)?;
        stretch.segments.clone().nth((bin(pos) - stretch.first_bin) as usize)
    }

    /// The segments within `reach` of one, on its contig.
    pub fn around(&self, segment: usize, reach: usize) -> Range<usize> {
        let all = &self.stretch(segment).segments;
        segment.saturating_sub(reach).max(all.start)..segment.saturating_add(reach).saturating_add(1).min(all.end)
    }

    /// A population's π a callable base.
    pub fn diversity(&self, population: usize) -> f64 {
        let pi: f64 = self.controls().map(|segment| f64::from(self.sums[population][segment].pi)).sum();
        pi / self.controls().map(|segment| f64::from(self.tallies[segment].callable)).sum::<f64>()
    }

    /// For each segment, the sum of `value` over the usable ones within `reach`.
    pub(super) fn window(&self, reach: usize, value: impl Fn(usize) -> f64) -> Vec<f64> {
        let values: Vec<f64> = (0..self.segments()).map(|at| if self.usable[at] { value(at) } else { 0.0 }).collect();
        (0..self.segments()).map(|segment| values[self.around(segment, reach)].iter().sum()).collect()
    }

    /// Each segment's value less the median, over the interquartile range in a normal's standard deviations.
    ///
    /// In a very diverse genome the segments vary so little that any cold spot would be extreme. `least_spread` is
    /// about the least that a genome with N near 10,000 shows.
    pub(super) fn z(&self, least_spread: f64, value: impl Fn(usize) -> f64) -> Vec<f64> {
        let mut sorted: Vec<f64> = self.controls().map(&value).filter(|value| !value.is_nan()).collect();
        if sorted.is_empty() {
            return vec![f64::NAN; self.segments()];
        }
        sorted.sort_unstable_by(f64::total_cmp);
        let middle = quantile(&sorted, 0.5);
        let spread = ((quantile(&sorted, 0.75) - quantile(&sorted, 0.25)) / 1.349).max(least_spread);
        (0..self.segments()).map(|segment| (value(segment) - middle) / spread).collect()
    }
}
