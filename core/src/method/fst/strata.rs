//! Groups of loci with like sample sizes. FST is noisier where fewer samples are called, so such loci would fill the
//! tails of an envelope that they shared with the others.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

/// A stratum reaches down to this share of its largest sample. Sampling error goes as 1 / copies, so even with no
/// differentiation a locus at the thin end is under twice as likely to be flagged at α = 0.05.
const LIKE: f64 = 0.8;
/// The thinnest loci, if too few for a stratum, join the one before down to this share. Below it they stand alone.
const TOLERABLE: f64 = 0.5;

/// Ranges of [`Fst::copies`](super::Fst::copies), from the largest down.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Strata(Vec<RangeInclusive<i64>>);

impl Strata {
    /// Cuts `loci`, counted by their copies, into strata. Each but the last has at least `min_loci`.
    ///
    /// ```
    /// use sweeplake_core::method::fst::Strata;
    /// let strata = Strata::new(&[(32, 900), (30, 500), (7, 160)].into(), 40);
    /// assert_eq!(strata.ranges(), [30..=32, 7..=7]);
    /// ```
    pub fn new(loci: &BTreeMap<i64, u64>, min_loci: u64) -> Self {
        let mut ranges: Vec<RangeInclusive<i64>> = Vec::new();
        let mut left: u64 = loci.values().sum();
        let mut held = 0;
        for (&copies, &count) in loci.iter().rev() {
            let reach = if left >= min_loci { LIKE } else { TOLERABLE };
            match ranges.last_mut() {
                Some(last) if held < min_loci || copies as f64 >= reach * *last.end() as f64 => {
                    *last = copies..=*last.end();
                }
                _ => {
                    ranges.push(copies..=copies);
                    held = 0;
                }
            }
            held += count;
            left -= count;
        }
        Self(ranges)
    }

    pub fn ranges(&self) -> &[RangeInclusive<i64>] {
        &self.0
    }

    /// The stratum of one of the loci that were counted.
    #[inline]
    pub fn of(&self, copies: i64) -> usize {
        self.0.partition_point(|range| copies < *range.start())
    }
}
