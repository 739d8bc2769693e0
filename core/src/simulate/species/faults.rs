//! What makes real genomes and their calls unlike the textbook's.

use std::ops::Range;

use rand::RngExt;

use super::{log_uniform, poisson};
use crate::kernel::bits;
use crate::kernel::random::Stream;

/// A simulated SNP, with a bit for each haplotype in both sets.
#[derive(Clone, Debug)]
pub struct Snp {
    pub pos: i64,
    pub derived: Vec<u64>,
    pub missing: Vec<u64>,
}

impl Snp {
    pub(super) fn new(pos: i64, derived: Vec<u64>) -> Self {
        Self { pos, missing: vec![0; derived.len()], derived }
    }

    fn flip(&mut self, haplotype: usize) {
        self.derived[haplotype / 64] ^= 1 << (haplotype % 64);
    }

    fn differs(&self, a: usize, b: usize) -> bool {
        bits::get(&self.derived, a) != bits::get(&self.derived, b)
    }

    fn lose(&mut self, individual: usize) {
        [0, 1].into_iter().for_each(|copy| bits::set(&mut self.missing, 2 * individual + copy));
    }
}

/// The faults of one species.
#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    pub hotspots: bool,
    pub cold_spots: bool,
    /// Old and neutral ones.
    pub inversions: bool,
    pub background_selection: bool,
    pub relatives: bool,
    pub selfing: bool,
    /// The chance that phase switches at a heterozygous site.
    pub switch_rate: f64,
    /// Wrong and missing calls, collapsed paralogs, and stretches that one population mostly lacks.
    pub wrong_calls: bool,
    /// Unmasked stretches in which most variants were not called.
    pub holes: bool,
    /// Faults that have a place are on selected chromosomes too, where they can draw a peak away from the site.
    pub beside_sweeps: bool,
}

impl Faults {
    pub(super) fn draw(rng: &mut Stream) -> Self {
        Self {
            hotspots: rng.random_bool(0.6),
            cold_spots: rng.random_bool(0.5),
            inversions: rng.random_bool(0.35),
            background_selection: rng.random_bool(0.3),
            relatives: rng.random_bool(0.2),
            selfing: rng.random_bool(0.12),
            switch_rate: if rng.random_bool(0.4) { log_uniform(1e-3, 3e-2, rng) } else { 0.0 },
            wrong_calls: rng.random_bool(0.3),
            holes: rng.random_bool(0.4),
            beside_sweeps: false,
        }
    }

    pub(super) fn spoil(
        &self,
        snps: &mut Vec<Snp>,
        populations: &[Range<usize>],
        length: f64,
        is_neutral: bool,
        rng: &mut Stream,
    ) {
        let haplotypes = populations[populations.len() - 1].end;
        let has_places = is_neutral || self.beside_sweeps;
        if self.relatives {
            // Over half of each population is in sibships of five.
            for population in populations {
                for haplotype in (0..population.len() * 6 / 10).filter(|haplotype| haplotype % 10 >= 2) {
                    let eldest = haplotype - haplotype % 10 + haplotype % 2;
                    copy_tracts(snps, population.start + eldest, population.start + haplotype, 0.5, length, rng);
                }
            }
        }
        for first in (0..haplotypes).step_by(2) {
            if self.selfing {
                copy_tracts(snps, first, first + 1, 0.85, length, rng);
            }
            if self.switch_rate > 0.0 {
                let mut is_switched = false;
                for snp in snps.iter_mut().filter(|snp| snp.differs(first, first + 1)) {
                    is_switched ^= rng.random_bool(self.switch_rate);
                    snp.derived[first / 64] ^= (3 * u64::from(is_switched)) << (first % 64);
                }
            }
        }
        if self.wrong_calls {
            let sites = snps.len();
            for _ in 0..poisson((sites * haplotypes) as f64 * log_uniform(2e-4, 3e-3, rng), rng) {
                snps[rng.random_range(0..sites)].flip(rng.random_range(0..haplotypes));
            }
            for _ in 0..poisson((sites * haplotypes) as f64 * 0.01, rng) {
                snps[rng.random_range(0..sites)].lose(rng.random_range(0..haplotypes / 2));
            }
        }
        if self.wrong_calls && has_places && rng.random_bool(0.4) {
            let paralog = stretch(length, 5e3, 5e4, rng);
            for _ in 0..(paralog.end - paralog.start) / 250 {
                let heterozygotes = (0..haplotypes).step_by(2).filter(|_| rng.random_bool(0.9));
                let derived = bits::from_members(haplotypes, heterozygotes);
                snps.push(Snp::new(rng.random_range(paralog.clone()), derived));
            }
            snps.sort_by_key(|snp| snp.pos);
        }
        if self.wrong_calls && has_places && rng.random_bool(0.3) {
            let thin = stretch(length, 2e4, 2e5, rng);
            let population = populations[rng.random_range(0..populations.len())].clone();
            for first in population.step_by(2).filter(|_| rng.random_bool(0.6)) {
                snps.iter_mut().filter(|snp| thin.contains(&snp.pos)).for_each(|snp| snp.lose(first / 2));
            }
        }
        if self.holes && has_places && rng.random_bool(0.3) {
            let hole = stretch(length, 2e4, 2e5, rng);
            let kept = log_uniform(0.1, 0.5, rng);
            snps.retain(|snp| !hole.contains(&snp.pos) || rng.random_bool(kept));
        }
    }
}

fn stretch(length: f64, shortest: f64, longest: f64, rng: &mut Stream) -> Range<i64> {
    let start = length * rng.random_range(0.1..0.9);
    start as i64..(start + log_uniform(shortest, longest, rng)).min(length) as i64
}

/// Makes one haplotype a copy of another over this share of its tracts, which are 8 Mb long on average.
fn copy_tracts(snps: &mut [Snp], from: usize, to: usize, share: f64, length: f64, rng: &mut Stream) {
    let mut ends: Vec<i64> = (0..poisson(length / 8e6, rng)).map(|_| rng.random_range(0..length as i64)).collect();
    ends.sort_unstable();
    let is_copied: Vec<bool> = (0..=ends.len()).map(|_| rng.random_bool(share)).collect();
    for snp in snps {
        if is_copied[ends.partition_point(|&end| end < snp.pos)] && snp.differs(from, to) {
            snp.flip(to);
        }
    }
}
