//! Where in a locus the selected site is: from segments, or in one phased population from the tracts of its alleles.

use std::fmt;
use std::ops::Range;

use super::model::{WEIGHTS, stored_weight};
use super::{Candidate, LEVEL, Locus};
use crate::kernel::summary::{argmax, log_sum_exp};

/// Tracts place this many of the best loci, and every one that is claimed.
const ALWAYS_PLACED: usize = 20;

/// The heaviest segment of the central fifth of the weight, and those from 2.5% to 97.5% of the weight.
pub(super) fn place(segments: Range<usize>, log_weight: impl Fn(usize) -> f64) -> (usize, Range<usize>) {
    let logs: Vec<f64> = segments.clone().map(log_weight).collect();
    let top = logs[argmax(&logs)];
    let weights: Vec<f64> = logs.iter().map(|log| (log - top).exp()).collect();
    let total: f64 = weights.iter().sum();
    let reaching = |share: f64| {
        let mut sum = 0.0;
        let is_short = |weight: &&f64| {
            sum += **weight;
            sum < share * total
        };
        weights.iter().take_while(is_short).count().min(weights.len() - 1)
    };
    // On a broad hill the median is nearer the site than the heaviest segment is, and on a sharp one they are the same.
    let central = reaching(0.4)..=reaching(0.6);
    let peak = segments.start + central.start() + argmax(&weights[central.clone()]);
    (peak, segments.start + reaching(0.025)..segments.start + reaching(0.975) + 1)
}

/// The weights of [`Placing::terms`] in the log odds that a candidate is the selected site, but for a constant.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Placing(pub [f64; 4]);

impl Placing {
    const TERMS: [&str; 4] = ["frequency", "exact", "loose", "proxies"];
    const KEY: &str = "tracts\tsweep\tplace";

    pub fn stored() -> Self {
        Self::parse(WEIGHTS).expect("a test reads the stored weights")
    }

    pub fn parse(table: &str) -> Option<Self> {
        let [a, b, c, d] = Self::TERMS.map(|term| stored_weight(table, &format!("{}\t{term}", Self::KEY)));
        Some(Self([a?, b?, c?, d?]))
    }

    /// Each carrier's tract is evidence, so the loose ones count in proportion to the frequency. Proxies share the
    /// chance that one of them is the site.
    pub fn terms(candidate: &Candidate) -> [f64; 4] {
        let &Candidate { frequency, exact, loose, proxies, .. } = candidate;
        [frequency, exact, frequency * loose, (proxies as f64).ln_1p()]
    }

    /// Where to seek the sites of the loci that tracts place, which are the first of the list.
    pub fn sought(loci: &[Locus]) -> Vec<Range<usize>> {
        let placed =
            loci.iter().enumerate().take_while(|(rank, locus)| *rank < ALWAYS_PLACED || locus.q_value <= LEVEL);
        placed.map(|(_, locus)| locus.searched.clone()).collect()
    }

    /// Moves a locus's peak and interval to where its candidates put them.
    pub fn apply(&self, locus: &mut Locus, candidates: &[Candidate]) {
        let log_odds = |candidate: &Candidate| -> f64 {
            Self::terms(candidate).iter().zip(self.0).map(|(term, weight)| term * weight).sum()
        };
        let within = |segment: usize| {
            let [start, end] = [segment, segment + 1].map(|at| candidates.partition_point(|own| own.segment < at));
            &candidates[start..end]
        };
        (locus.peak, locus.interval) = place(locus.searched.clone(), |segment| match within(segment) {
            [] => f64::NEG_INFINITY,
            own => log_sum_exp(own.iter().map(log_odds)),
        });
        locus.site = within(locus.peak).iter().max_by(|a, b| log_odds(a).total_cmp(&log_odds(b))).copied();
    }
}

/// As its rows in `weights.tsv`.
impl fmt::Display for Placing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        Self::TERMS.iter().zip(self.0).try_for_each(|(term, weight)| writeln!(f, "{}\t{term}\t{weight:.2}", Self::KEY))
    }
}
