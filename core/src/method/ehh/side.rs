//! A piece of a stretch as one pass sees it. SNPs are numbered from 1 in the pass's order, and walks go back towards 1.

use std::ops::Range;

use super::stretch::Kept;
use super::{LIMIT_BASES, LIMIT_SNPS, Ruler, pairs};
use crate::kernel::bits;
use crate::kernel::pbwt::{Sides, Transform};
use crate::kernel::walk::{self, Parted};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Backward,
}

/// The first SNP of a pass. A piece holds its cores' limits, so a walk that gets here early is at the stretch's end.
pub const END: usize = 1;

pub struct Side<'a, T> {
    snps: &'a [Kept<T>],
    sets: &'a [u64],
    direction: Direction,
    /// The pass takes in the SNPs before these too, but does not walk from them.
    cores: Range<usize>,
    /// By each ruler, where each SNP is. They rise with the SNP's number.
    places: [Vec<f64>; 2],
    /// By the trapezoid rule, pairs that differ at a SNP part half way from the next.
    partings: [Vec<f64>; 2],
    zeros: Vec<f64>,
}

/// One SNP of a pass.
pub struct Step<T> {
    pub snp: usize,
    pub note: T,
    pub is_core: bool,
    limits: [Option<usize>; 2],
}

impl<T> Step<T> {
    /// The furthest SNP of a walk.
    pub fn limit(&self, ruler: Ruler) -> usize {
        self.limits[ruler as usize].unwrap_or(END)
    }

    /// Whether the stretch ends before the limit.
    pub fn is_cut_short(&self, ruler: Ruler) -> bool {
        self.limits[ruler as usize].is_none()
    }

    /// The SNP by which `pairs` pairs have parted, or else the further limit.
    pub fn stop(&self, parted: Parted, pairs: f64) -> usize {
        let limit = self.limit(Ruler::Map).min(self.limit(Ruler::Snps));
        limit + walk::stop(parted.over(limit..self.snp), pairs)
    }
}

impl<'a, T: Copy> Side<'a, T> {
    pub fn new(snps: &'a [Kept<T>], sets: &'a [u64], cores: Range<usize>, direction: Direction) -> Self {
        let (cores, sign) = match direction {
            Direction::Forward => (cores.start + 1..cores.end + 1, 1.0),
            Direction::Backward => (snps.len() - cores.end + 1..snps.len() - cores.start + 1, -1.0),
        };
        let zeros = vec![0.0; cores.end];
        let mut side =
            Self { snps, sets, direction, cores, places: [vec![], vec![]], partings: [vec![], vec![]], zeros };
        for ruler in 0..2 {
            let place = |snp: usize| sign * snps[side.index(snp.max(END))].place[ruler];
            side.places[ruler] = (0..side.cores.end).map(place).collect();
            side.partings[ruler] = side.places[ruler].windows(2).map(|step| (step[0] + step[1]) / 2.0).collect();
        }
        side
    }

    pub fn cores(&self) -> usize {
        self.cores.len()
    }

    fn index(&self, snp: usize) -> usize {
        match self.direction {
            Direction::Forward => snp - 1,
            Direction::Backward => self.snps.len() - snp,
        }
    }

    pub fn steps(&self) -> impl Iterator<Item = Step<T>> {
        let positions: Vec<i64> = (0..self.cores.end).map(|snp| self.snps[self.index(snp.max(END))].site.pos).collect();
        // A merge with no branch, since the limit moves by a number of SNPs that cannot be predicted.
        let mut map_limits = vec![0; positions.len()];
        let mut snp = END;
        let mut limit = 0;
        while snp < positions.len() {
            let is_far = (positions[snp] - positions[limit + 1]).abs() >= LIMIT_BASES;
            map_limits[snp] = limit;
            limit += usize::from(is_far);
            snp += usize::from(!is_far);
        }
        (END..self.cores.end).map(move |snp| Step {
            snp,
            note: self.snps[self.index(snp)].note,
            is_core: self.cores.contains(&snp),
            limits: [map_limits[snp], snp.saturating_sub(LIMIT_SNPS)].map(|limit| (limit >= END).then_some(limit)),
        })
    }

    /// Loads the bitsets of as many SNPs as fit, from this one on, and returns how many columns they fill.
    fn load(&self, snp: usize, transform: &mut Transform) -> usize {
        let words = self.sets.len() / self.snps.len();
        let width = bits::words(transform.rows());
        let snps = (snp..self.cores.end).take(transform.columns() / (words / width));
        let sets: Vec<_> = snps.flat_map(|snp| self.sets[self.index(snp) * words..][..words].chunks(width)).collect();
        transform.load(&sets);
        sets.len()
    }

    /// For each SNP, the pairs that last differ there, before any is taken in. Entry 0 holds those that never have.
    fn unparted(&self, pairs: f64) -> Vec<f64> {
        let mut parted = self.zeros.clone();
        parted[0] = pairs;
        parted
    }

    /// A group that has a count of its own.
    pub fn whole<'b>(&'b self, all: &'b [f64]) -> Parted<'b> {
        Parted { all, less: &self.zeros }
    }

    /// The area under the number of matching pairs, from the core to `stop`. `matching` of them match at the core.
    pub fn area(&self, ruler: Ruler, parted: Parted, matching: f64, stop: usize, core: usize) -> f64 {
        let places = &self.places[ruler as usize];
        walk::area(parted, &self.partings[ruler as usize][..core], matching, places[core], places[stop], stop)
    }

    /// The area of a pair that matches at the core and no further.
    pub fn half_step(&self, ruler: Ruler, core: usize) -> f64 {
        self.places[ruler as usize][core] - self.partings[ruler as usize][core - 1]
    }
}

/// The transform of a side's rows, which takes in its bitsets one after another.
pub struct Pass {
    pub transform: Transform,
    /// For each SNP, the pairs that last differ there.
    pub parted: Vec<f64>,
    /// The columns that are still to be taken in.
    loaded: Range<usize>,
}

impl Pass {
    pub fn new<T: Copy>(side: &Side<T>, rows: usize) -> Self {
        Self { transform: Transform::new(rows), parted: side.unparted(pairs(rows)), loaded: 0..0 }
    }

    /// Takes in the next bitset, which is one of this SNP's.
    pub fn take<T: Copy>(&mut self, side: &Side<T>, snp: usize) -> Sides {
        if self.loaded.is_empty() {
            self.loaded = 0..side.load(snp, &mut self.transform);
        }
        self.loaded.start += 1;
        self.transform.take(self.loaded.start - 1, snp, &mut self.parted)
    }
}

/// For each SNP, the pairs among one core's carriers that last differ there.
pub struct CarrierPairs {
    pub parted: Vec<f64>,
    /// The entries to clear, which are far fewer than a walk can read.
    touched: Vec<u32>,
}

impl CarrierPairs {
    pub fn new<T: Copy>(side: &Side<T>) -> Self {
        Self { parted: side.unparted(0.0), touched: Vec::new() }
    }

    /// Adds one side of the site that the transform took in last.
    pub fn add(&mut self, transform: &Transform, side: Range<usize>) {
        let parted = &mut self.parted[..];
        let pairs = transform.pairs_within(side);
        self.touched.extend(pairs.map(|(snp, pairs)| {
            parted[snp] += pairs as i64 as f64;
            snp as u32
        }));
    }

    pub fn clear(&mut self) {
        for snp in self.touched.drain(..) {
            self.parted[snp as usize] = 0.0;
        }
    }
}
