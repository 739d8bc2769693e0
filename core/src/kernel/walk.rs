//! A walk away from a core site, over the number of pairs of haplotypes that each site parts.
//!
//! Counts are whole numbers held as `f64`, so their sums are exact. The site next to the core is the last of a slice.

use std::ops::Range;

use super::lanes::F64x8;
use super::multiversion;

/// At each site, the pairs of a group that it parts: those of `all`, without those of `less`.
#[derive(Clone, Copy, Debug)]
pub struct Parted<'a> {
    pub all: &'a [f64],
    pub less: &'a [f64],
}

impl Parted<'_> {
    #[inline(always)]
    pub fn over(self, sites: Range<usize>) -> Self {
        Self { all: &self.all[sites.clone()], less: &self.less[sites] }
    }
}

/// Both kernels pass this many sites at a time.
const STRIDE: usize = 16;

/// Hiding the vector stops the compiler from splitting the loop that made it into pairs of lanes.
#[inline(always)]
fn sum(lanes: F64x8) -> f64 {
    std::hint::black_box(lanes).sum()
}

#[inline(always)]
fn halves(values: &[f64; STRIDE]) -> [F64x8; 2] {
    [F64x8::load(values), F64x8::load(&values[8..])]
}

multiversion! {
    /// The site by which `pairs` pairs have parted, or else site 0. With none to part, it is the core: the length.
    pub fn stop(parted: Parted, pairs: f64) -> usize {
        /// How many of these sites a walk reaches. Where it stops cannot be predicted, so there is no branch.
        #[inline(always)]
        fn reached(all: &[f64], less: &[f64], mut left: f64) -> usize {
            let mut sites = 0;
            for (all, less) in all.iter().zip(less).rev() {
                sites += usize::from(left > 0.0);
                left -= all - less;
            }
            sites
        }
        let (first_all, all) = parted.all.as_rchunks::<STRIDE>();
        let (first_less, less) = parted.less.as_rchunks::<STRIDE>();
        let mut left = pairs;
        let mut site = parted.all.len();
        for (all, less) in all.iter().rev().zip(less.iter().rev()) {
            let ([a, b], [less_a, less_b]) = (halves(all), halves(less));
            let passed = sum((a - less_a) + (b - less_b));
            if passed >= left {
                return site - reached(all, less, left);
            }
            left -= passed;
            site -= STRIDE;
        }
        site - reached(first_all, first_less, left)
    }
}

multiversion! {
    /// The summed lengths of the matches of `matching` pairs, from the place `core` to the place `end` at most, which
    /// is that of the site `stop`. The pairs of a site part at its entry of `places`.
    pub fn area(parted: Parted, places: &[f64], matching: f64, core: f64, end: f64, stop: usize) -> f64 {
        // Pairs that part beyond the stop count as far as the end, so it can take whole strides.
        let sites = places.len().saturating_sub((places.len() - stop).next_multiple_of(STRIDE))..places.len();
        let parted = parted.over(sites.clone());
        let (all, last_all) = parted.all.as_chunks::<STRIDE>();
        let (less, last_less) = parted.less.as_chunks::<STRIDE>();
        let (places, last_places) = places[sites].as_chunks::<STRIDE>();
        let mut pairs = F64x8::splat(0.0);
        let mut lengths = F64x8::splat(0.0);
        for ((all, less), places) in all.iter().zip(less).zip(places) {
            let ([a, b], [less_a, less_b], [place_a, place_b]) = (halves(all), halves(less), halves(places));
            let (a, b) = (a - less_a, b - less_b);
            let length_a = F64x8::splat(core) - place_a.max(F64x8::splat(end));
            let length_b = F64x8::splat(core) - place_b.max(F64x8::splat(end));
            pairs = pairs + (a + b);
            lengths = lengths + (a * length_a + b * length_b);
        }
        let mut left = matching - sum(pairs);
        let mut area = sum(lengths);
        for ((all, less), place) in last_all.iter().zip(last_less).zip(last_places) {
            left -= all - less;
            area += (all - less) * (core - place.max(end));
        }
        area + left * (core - end)
    }
}
