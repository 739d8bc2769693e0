//! Heterozygosity, and the samples that are written as diploids but hold one gene copy.

use super::snps::{Group, Snps};
use crate::kernel::bits;

/// A diploid with under this share of its population's expected heterozygosity may be inbred.
pub const INBRED: f64 = 0.2;
/// Nothing is concluded from fewer SNPs.
pub(super) const LEAST_SNPS: usize = 100;

/// One sample over some sites.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Heterozygosity {
    pub called: u32,
    pub observed: u32,
    /// `Σ 2p(1 − p) c / (c − 1)` over its called sites, for the `c` called copies of its population.
    pub expected: f64,
    /// The sites that vary in its population.
    pub varying: usize,
}

impl Heterozygosity {
    pub fn rate(self) -> f64 {
        f64::from(self.observed) / f64::from(self.called)
    }

    /// `1 − F`.
    pub fn of_expected(self) -> f64 {
        f64::from(self.observed) / self.expected
    }

    /// Of each sample. The groups do not overlap.
    pub fn of(snps: &Snps, sites: &[usize], groups: &[Group]) -> Vec<Self> {
        // Calls are many and gaps few, so a sample has its group's sums less those of the sites that it misses.
        let mut missed = vec![Self::default(); snps.samples()];
        let mut samples = missed.clone();
        let mut observed = bits::Counters::new(snps.samples());
        let mut sums = vec![Self::default(); groups.len()];
        for row in sites.iter().map(|&site| snps.row(site)) {
            for (group, sum) in groups.iter().zip(&mut sums) {
                let counts = row.count(group);
                let copies = f64::from(2 * counts.called);
                let alt = f64::from(counts.alt_copies());
                let expected = 2.0 * alt * (copies - alt) / (copies * (copies - 1.0)).max(1.0);
                sum.expected += expected;
                sum.varying += usize::from(expected > 0.0);
                for &(word, members) in &group.words {
                    let calls = row.words[word];
                    observed.add(word, members & calls.heterozygous());
                    bits::each_in_word(word, members & calls.missing(), |sample| {
                        missed[sample].called += 1;
                        missed[sample].expected += expected;
                    });
                }
            }
        }
        samples.iter_mut().zip(observed.into_counts()).for_each(|(own, count)| own.observed = count as u32);
        for (group, sum) in groups.iter().zip(sums) {
            for &(word, members) in &group.words {
                bits::each_in_word(word, members, |sample| {
                    samples[sample].called = sites.len() as u32 - missed[sample].called;
                    samples[sample].expected = sum.expected - missed[sample].expected;
                    samples[sample].varying = sum.varying;
                });
            }
        }
        samples
    }
}

pub(super) fn groups(populations: &[Vec<usize>]) -> Vec<Group> {
    populations.iter().map(|members| Group::new(members.iter().copied())).collect()
}

/// What some autosomal SNPs say of the diploids of each population.
#[derive(Clone, Debug, Default)]
pub struct OneCopy {
    /// Inbred lines and pseudo-haploid samples, in increasing order.
    pub samples: Vec<usize>,
    /// Every population is plainly outbred, so more SNPs would change nothing.
    pub all_outbred: bool,
}

impl OneCopy {
    /// Where most of a population has almost no heterozygous call, each such sample is one copy.
    ///
    /// The carriers of a swept haplotype are homozygous too, but are also like one another. So the test is made again
    /// among the homozygous samples alone, in which 100 SNPs must vary.
    pub fn find(snps: &Snps, diploids: &[Vec<usize>]) -> Self {
        let sites: Vec<usize> = (0..snps.len()).collect();
        let homozygous = |candidates: &[Vec<usize>], found: &[Heterozygosity]| -> Vec<Vec<usize>> {
            let lacks = |&sample: &usize| found[sample].varying >= LEAST_SNPS && found[sample].of_expected() < INBRED;
            let if_most = |(candidates, all): (&Vec<usize>, &Vec<usize>)| {
                let lacking: Vec<usize> = candidates.iter().copied().filter(lacks).collect();
                if 2 * lacking.len() > all.len() { lacking } else { Vec::new() }
            };
            candidates.iter().zip(diploids).map(if_most).collect()
        };
        let found = Heterozygosity::of(snps, &sites, &groups(diploids));
        let is_outbred = |&&sample: &&usize| found[sample].observed >= 10 && found[sample].of_expected() > 0.5;
        let is_settled = |all: &Vec<usize>| all.len() < 2 || 2 * all.iter().filter(is_outbred).count() > all.len();
        if diploids.iter().all(is_settled) {
            return Self { samples: Vec::new(), all_outbred: true };
        }
        let candidates = homozygous(diploids, &found);
        let mut samples = homozygous(&candidates, &Heterozygosity::of(snps, &sites, &groups(&candidates))).concat();
        samples.sort_unstable();
        Self { samples, all_outbred: false }
    }
}
