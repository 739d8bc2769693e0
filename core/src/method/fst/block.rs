//! FST at eight biallelic sites at a time, over all populations or a pair. [`site_fst`](super::site_fst) is its twin.

use super::estimator::{Estimator, Sums, Tally, effective_copies, estimate, terms};
use crate::kernel::lanes::F64x8;
use crate::kernel::multiversion;

const ZERO: F64x8 = F64x8::splat(0.0);

/// One population's tallies at eight sites.
#[derive(Clone, Copy, Debug)]
pub struct Tallies {
    counts: [F64x8; 2],
    individuals: F64x8,
    ploidy_squares: F64x8,
    heterozygotes: F64x8,
}

impl Tallies {
    pub const EMPTY: Self = Self { counts: [ZERO; 2], individuals: ZERO, ploidy_squares: ZERO, heterozygotes: ZERO };

    pub fn clear(&mut self, lane: usize) {
        (self.counts[0].0[lane], self.counts[1].0[lane]) = (0.0, 0.0);
    }

    /// Takes a site with one or two alleles.
    #[inline(always)]
    pub fn set(&mut self, lane: usize, tally: Tally) {
        self.counts[0].0[lane] = f64::from(tally.counts[0]) * tally.unit;
        self.counts[1].0[lane] = tally.counts.get(1).map_or(0.0, |&count| f64::from(count) * tally.unit);
        self.individuals.0[lane] = tally.individuals.into();
        self.ploidy_squares.0[lane] = tally.ploidy_squares;
        self.heterozygotes.0[lane] = tally.heterozygotes;
    }
}

/// What a population adds to the estimate at eight sites: nothing where it has under two copies.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    sums: Sums<F64x8>,
    /// Each allele's count, then each one's frequency.
    alleles: [F64x8; 4],
}

/// At eight sites. What is undefined is NaN.
#[derive(Clone, Copy, Debug)]
pub struct Estimates {
    pub het: F64x8,
    pub numerator: F64x8,
    pub denominator: F64x8,
    pub copies: F64x8,
}

impl Terms {
    pub const EMPTY: Self = Self { sums: [ZERO; 11], alleles: [ZERO; 4] };

    #[inline(always)]
    fn add(&mut self, other: &Self) {
        for index in 0..self.sums.len() {
            self.sums[index] = self.sums[index] + other.sums[index];
        }
        for index in 0..self.alleles.len() {
            self.alleles[index] = self.alleles[index] + other.alleles[index];
        }
    }

    #[inline(always)]
    fn estimates(&self, estimator: Estimator) -> Estimates {
        let [c0, c1, p0, p1] = self.alleles;
        let [het, numerator, denominator] = estimate(estimator, &self.sums, c0 * c0 + c1 * c1, p0 * p0 + p1 * p1);
        // Each of these is 0, or NaN where it rules the site out.
        let compared = self.sums[0].map(|r| if r < 2.0 { f64::NAN } else { 0.0 });
        let variable = c0.min(c1).map(|rarer| if rarer > 0.0 { 0.0 } else { f64::NAN });
        let defined = compared + variable + (numerator / denominator) * 0.0;
        Estimates {
            het: het.zip(variable, |het, variable| if variable == 0.0 { het } else { 0.0 }) + compared,
            numerator: numerator + defined,
            denominator: denominator + defined,
            copies: effective_copies(estimator, &self.sums) + compared,
        }
    }
}

#[inline(always)]
fn masked(term: F64x8, mask: F64x8) -> F64x8 {
    term.zip(mask, |term, mask| f64::from_bits(term.to_bits() & mask.to_bits()))
}

multiversion! {
    /// Fills each population's `terms`, and estimates over all of them.
    pub fn all_populations(estimator: Estimator, populations: &[Tallies], out: &mut [Terms]) -> Estimates {
        let mut total = Terms::EMPTY;
        for (tallies, own) in populations.iter().zip(out) {
            let [c0, c1] = tallies.counts;
            let (n, per_copy) = (c0 + c1, F64x8::splat(1.0) / (c0 + c1));
            let sums = terms(n, c0 * c0 + c1 * c1, tallies.individuals, tallies.ploidy_squares, tallies.heterozygotes);
            let alleles = [c0, c1, c0 * per_copy, c1 * per_copy];
            // A hidden mask of bits, since the compiler would make a branch of each lane's choice.
            let counted = n.map(|n| f64::from_bits(u64::from(n >= 2.0).wrapping_neg()));
            let counted = std::hint::black_box(counted);
            for (own, term) in own.sums.iter_mut().zip(sums) {
                *own = masked(term, counted);
            }
            for (own, term) in own.alleles.iter_mut().zip(alleles) {
                *own = masked(term, counted);
            }
            total.add(own);
        }
        total.estimates(estimator)
    }
}

multiversion! {
    /// Adds to each pair's count of sites, numerator and denominator. Pairs are in the order 01, 02, …, 12, …
    pub fn add_pairs(estimator: Estimator, populations: &[Terms], sums: &mut [[F64x8; 3]]) {
        let mut sums = sums.iter_mut();
        for (at, first) in populations.iter().enumerate() {
            for (other, sums) in populations[at + 1..].iter().zip(&mut sums) {
                let mut pair = *first;
                pair.add(other);
                let Estimates { numerator, denominator, .. } = pair.estimates(estimator);
                sums[0] = sums[0] + numerator.map(|x| if x.is_nan() { 0.0 } else { 1.0 });
                sums[1] = sums[1] + numerator.map(|x| if x.is_nan() { 0.0 } else { x });
                sums[2] = sums[2] + denominator.map(|x| if x.is_nan() { 0.0 } else { x });
            }
        }
    }
}
