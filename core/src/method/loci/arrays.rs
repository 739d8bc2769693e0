//! Sweeps on a SNP array or in RAD data, from runs of extreme iHS.
//!
//! One SNP's z-score has a heavy tail where recombination is low, and little power. The mean of z² over a window of
//! SNPs has more, and its peaks have an exponential tail without selection.

use std::fmt;
use std::ops::RangeInclusive;

use super::Track;
use super::by_site::{Hit, MOST_EXPECTED};
use super::model::stored_weight;
use crate::kernel::summary::argmax;

/// A window has this many SNPs to each side. Those beyond a contig's end count as neutral.
const FLANK: usize = 20;

/// A standardised iHS.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Score {
    pub contig: usize,
    pub pos: i64,
    pub z: f64,
}

/// Without selection, each SNP has a chance of `rate exp(−x / scale)` to be a peak above `x`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tail {
    pub rate: f64,
    pub scale: f64,
    /// As [`super::Model::spread`].
    pub spread: f64,
}

/// One population's windows.
pub struct Windows<'a> {
    scores: &'a [Score],
    /// The mean z² around each SNP.
    means: Vec<f32>,
    /// Their median, and how far their 90th percentile is above it.
    middle: f64,
    pub spread: f64,
}

impl<'a> Windows<'a> {
    /// At least one score, in the order of the genome.
    pub fn new(scores: &'a [Score]) -> Self {
        let mean = |at: usize| {
            let excess: f64 = scores[window(scores, at)].iter().map(|score| score.z * score.z - 1.0).sum();
            (1.0 + excess / (2 * FLANK + 1) as f64) as f32
        };
        let means: Vec<f32> = (0..scores.len()).map(mean).collect();
        let (middle, spread) = Track::spread(&means, &vec![true; means.len()]);
        Self { scores, means, middle, spread }
    }

    /// Each window's mean, shrunk if the means spread more widely than `usual`.
    pub fn heights(&self, usual: f64) -> impl Iterator<Item = f64> {
        let inflation = (self.spread / usual).max(1.0);
        self.means.iter().map(move |&mean| self.middle + (f64::from(mean) - self.middle) / inflation)
    }

    /// The windows that stand out among so many `tests`, each with its most extreme SNP.
    pub fn hits(&self, tail: Tail, tests: f64) -> impl Iterator<Item = (Hit, Score)> {
        let expected = self.heights(tail.spread).map(move |height| tests * tail.rate * (-height / tail.scale).exp());
        // A window no higher than the usual ones is no lead, however few the tests.
        let stands_out = |&(at, expected): &(usize, f64)| {
            expected <= MOST_EXPECTED && f64::from(self.means[at]) >= self.middle + self.spread
        };
        expected.enumerate().filter(stands_out).map(|(at, expected)| {
            let own = &self.scores[window(self.scores, at)];
            let lead = own[argmax(&own.iter().map(|score| score.z.abs()).collect::<Vec<_>>())];
            (Hit { contig: lead.contig, pos: lead.pos, span: own[0].pos..=own[own.len() - 1].pos, expected }, lead)
        })
    }
}

fn window(scores: &[Score], at: usize) -> RangeInclusive<usize> {
    let is_linked = |score: &&Score| score.contig == scores[at].contig;
    at - scores[..at].iter().rev().take(FLANK).take_while(is_linked).count()
        ..=at + scores[at + 1..].iter().take(FLANK).take_while(is_linked).count()
}

impl Tail {
    pub fn stored() -> Self {
        Self::parse(super::model::WEIGHTS).expect("a test reads the stored weights")
    }

    pub fn parse(table: &str) -> Option<Self> {
        let value = |term: &str| stored_weight(table, &format!("array\tongoing\ttail\t{term}"));
        Some(Self { rate: value("rate")?, scale: value("scale")?, spread: value("spread")? })
    }
}

/// As its rows in `weights.tsv`.
impl fmt::Display for Tail {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let terms = [("rate", self.rate), ("scale", self.scale), ("spread", self.spread)];
        terms.iter().try_for_each(|(term, value)| writeln!(f, "array\tongoing\ttail\t{term}\t{value:.4}"))
    }
}
