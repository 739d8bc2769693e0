//! The positional Burrows-Wheeler transform (Durbin 2014), which also counts where pairs of rows last differ.
//!
//! Rows are sorted by their alleles, read backwards from the newest site. The boundaries between neighbours then form
//! a binary tree: each splits a span of rows in two, and every pair across it last differs at the same site. In that
//! order a new site's alleles come in a few long runs, so the rows move by the run, and only the few boundaries whose
//! span holds both alleles change. Nothing is done for each row but vector work.
//!
//! Sites are numbered from 1. Rows that have never differed part at site 0.

mod load;
mod runs;

use std::hint::select_unpredictable;
use std::ops::{Add, Range, Sub};

use runs::{Ranked, Runs};

use super::multiversion;

/// A row's word has its number, then its bit of each loaded set, and here whether it is in the group.
const GROUP_BIT: u32 = 31;
/// Rows move this many at a time.
const CHUNK: usize = 64;

/// A number of rows, and how many of them are in the group. One word holds both, so that they add at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rows(u64);

impl Rows {
    #[inline(always)]
    fn new(all: u32, in_group: u32) -> Self {
        Self(u64::from(in_group) << 32 | u64::from(all))
    }

    #[inline(always)]
    pub fn all(self) -> usize {
        self.0 as u32 as usize
    }

    #[inline(always)]
    pub fn in_group(self) -> usize {
        (self.0 >> 32) as usize
    }
}

impl Add for Rows {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl Sub for Rows {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

/// The boundary between a row and the row above.
#[derive(Clone, Copy, Debug, Default)]
struct Boundary {
    /// The last site at which the rows on the two sides differ.
    site: usize,
    /// The rows of the span on each side.
    above: Rows,
    below: Rows,
}

/// Where a site's rows are once it has been taken in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sides {
    pub carriers: Range<usize>,
    pub others: Range<usize>,
}

/// The transform of some rows. [`load`](Self::load) the next sites' sets, and then take each in by its column.
#[derive(Clone, Debug)]
pub struct Transform {
    rows: usize,
    row_bits: u32,
    /// The rows' words, in order, and then room for a chunk to overrun.
    order: Vec<u32>,
    next_order: Vec<u32>,
    /// By the row's number, so that they need not move. That of the first row in the order means nothing.
    boundaries: Vec<Boundary>,
    runs: Runs,
    /// The loaded sets, as they are turned into words.
    turned: Vec<[[u32; 16]; 32]>,
}

impl Transform {
    /// From 1 to 2²⁸ rows, before any site.
    pub fn new(rows: usize) -> Self {
        Self::with_group(rows, 0)
    }

    /// The first `group` rows are also counted apart.
    pub fn with_group(rows: usize, group: usize) -> Self {
        assert!((1..=1 << 28).contains(&rows));
        let before = |row: usize| Rows::new(row.min(rows) as u32, row.min(group) as u32);
        // Any tree would do for identical rows. This one is balanced.
        let boundary = |row: usize| {
            let half = row & row.wrapping_neg();
            Boundary { site: 0, above: before(row) - before(row - half), below: before(row + half) - before(row) }
        };
        let word = |row: usize| row as u32 | u32::from(row < group) << GROUP_BIT;
        let order: Vec<u32> = (0..rows).map(word).chain([0; CHUNK]).collect();
        Self {
            rows,
            row_bits: rows.next_power_of_two().ilog2(),
            next_order: order.clone(),
            order,
            boundaries: (0..rows).map(boundary).collect(),
            runs: Runs::new(rows),
            turned: vec![[[0; 16]; 32]; rows.div_ceil(512)],
        }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The most sets that it can hold ready, which is at least 3.
    pub fn columns(&self) -> usize {
        (GROUP_BIT - self.row_bits) as usize
    }

    /// Holds bitsets of rows ready, in place of the last. A set may be cut short after its members.
    pub fn load(&mut self, sets: &[&[u64]]) {
        assert!(sets.len() <= self.columns());
        load::load(self, sets);
    }

    /// Takes in a site, whose carriers are the set in `column`. Unless it is empty, `parted` holds for each site the
    /// number of pairs that last differ there, and is brought up to date.
    pub fn take(&mut self, column: usize, site: usize, parted: &mut [f64]) -> Sides {
        take(self, column, site, parted)
    }

    /// As [`take`](Self::take), for a kernel. `part(earlier, a, b)` is told of each pair that the site parts, in blocks
    /// of the rows `a` with the rows `b`, which last differed at `earlier`. `GROUPED` says whether it has a group.
    #[inline(always)]
    pub(crate) fn take_with<const GROUPED: bool>(
        &mut self,
        column: usize,
        site: usize,
        mut part: impl FnMut(usize, Rows, Rows),
    ) -> Sides {
        self.runs.read::<GROUPED>(&self.order, self.row_bits + column as u32);
        let rows = self.rows;
        let [others, carriers] = [false, true].map(|allele| self.runs.of(allele).before::<GROUPED>(rows));
        // The rarer allele's rows go to the end.
        let carriers_move = carriers.all() <= others.all();
        let [above, below] = if carriers_move { [others, carriers] } else { [carriers, others] };
        let staying = above.all();
        if staying < rows {
            self.split_boundaries::<GROUPED>(&mut part);
            self.move_runs(self.runs.first_carries() == carriers_move, staying);
            let row = self.row(staying);
            self.boundaries[row] = Boundary { site, above, below };
        }
        match carriers_move {
            true => Sides { carriers: staying..rows, others: 0..staying },
            false => Sides { carriers: 0..staying, others: staying..rows },
        }
    }

    /// The pairs within one of the newest site's [`Sides`], as counts by the site at which they last differ.
    #[inline(always)]
    pub fn pairs_within(&self, side: Range<usize>) -> impl Iterator<Item = (usize, u64)> {
        let (boundaries, row_mask) = (&self.boundaries[..], self.row_mask());
        self.order[side].get(1..).unwrap_or_default().iter().map(move |word| {
            let boundary = &boundaries[(word & row_mask) as usize];
            (boundary.site, boundary.above.all() as u64 * boundary.below.all() as u64)
        })
    }

    /// Gives each row of the set in column `missing` the loaded bits of a donor: a row outside that set, which no
    /// other such row matches for longer. `visit` is told each row and its new bits, unless every row is missing.
    pub fn fill(&mut self, missing: usize, mut visit: impl FnMut(usize, u32)) {
        self.runs.read::<false>(&self.order, self.row_bits + missing as u32);
        let own_bits = self.row_mask() | 1 << GROUP_BIT;
        for run in self.runs.edges().windows(2).skip(usize::from(!self.runs.first_carries())).step_by(2) {
            let (start, end) = (run[0] as usize, run[1] as usize);
            // The rows before the newest difference between the two called neighbours match the upper one for longer.
            let split = match (start > 0, end < self.rows) {
                (true, true) => (start..=end).max_by_key(|&place| self.boundaries[self.row(place)].site).unwrap_or(end),
                (true, false) => end,
                (false, true) => start,
                (false, false) => return,
            };
            for place in start..end {
                let given = self.order[if place < split { start - 1 } else { end }] & !own_bits;
                self.order[place] = self.order[place] & own_bits | given;
                visit(self.row(place), given >> self.row_bits);
            }
        }
    }

    #[inline(always)]
    fn row_mask(&self) -> u32 {
        (1 << self.row_bits) - 1
    }

    #[inline(always)]
    fn row(&self, place: usize) -> usize {
        (self.order[place] & self.row_mask()) as usize
    }

    /// Leaves each boundary with the rows of its own row's allele. Those that change are the boundaries between runs
    /// and their ancestors, which are found at the ends of their spans.
    #[inline(always)]
    fn split_boundaries<const GROUPED: bool>(&mut self, part: &mut impl FnMut(usize, Rows, Rows)) {
        let row_mask = self.row_mask();
        let order = &self.order[..self.rows];
        let row = |place: usize| (order[place] & row_mask) as usize;
        let boundaries = &mut self.boundaries[..];
        let mut foreign = self.runs.of(!self.runs.first_carries());
        let mut own = self.runs.of(self.runs.first_carries());
        // What a boundary has of the other allele, on both its sides, passes to the first row of the next run.
        let mut passed = Boundary::default();
        for run in self.runs.edges().windows(2) {
            let (start, end) = (run[0] as usize, run[1] as usize);
            let earlier = foreign.before::<GROUPED>(start);
            let mut last_split = start;
            if start > 0 {
                let edge = &mut boundaries[row(start)];
                let mut place = start + edge.below.all();
                let given = std::mem::replace(&mut passed, edge.split::<GROUPED>(start, foreign, earlier, part));
                let still_splits = edge.above.all() > 0;
                edge.site = select_unpredictable(still_splits, edge.site, given.site);
                edge.above = select_unpredictable(still_splits, edge.above, given.above);
                edge.below = select_unpredictable(still_splits, edge.below, given.below);
                while place < end {
                    let boundary = &mut boundaries[row(place)];
                    last_split = place;
                    let span_end = place + boundary.below.all();
                    if span_end > end {
                        passed = boundary.split::<GROUPED>(place, foreign, earlier, part);
                        break;
                    }
                    let lost = earlier - foreign.before::<GROUPED>(place - boundary.above.all());
                    boundary.above = boundary.above - lost;
                    part(boundary.site, lost, boundary.below);
                    place = span_end;
                }
            }
            let mut place = if end < order.len() { end - boundaries[row(end)].above.all() } else { start };
            while place > last_split {
                let boundary = &mut boundaries[row(place)];
                let lost = foreign.before::<GROUPED>(place + boundary.below.all()) - earlier;
                boundary.below = boundary.below - lost;
                part(boundary.site, lost, boundary.above);
                place -= boundary.above.all();
            }
            std::mem::swap(&mut own, &mut foreign);
        }
    }

    /// Moves every other run to the end, in order. A run's last chunk overruns, and the next run writes over that.
    #[inline(always)]
    fn move_runs(&mut self, first_moves: bool, staying: usize) {
        let edges = self.runs.edges();
        let (order, next_order) = (&self.order[..], &mut self.next_order[..]);
        for (mut run, mut to) in [(usize::from(first_moves), 0), (usize::from(!first_moves), staying)] {
            while run + 1 < edges.len() {
                let (start, end) = (edges[run] as usize, edges[run + 1] as usize);
                let mut moved = 0;
                loop {
                    next_order[to + moved..][..CHUNK].copy_from_slice(&order[start + moved..][..CHUNK]);
                    moved += CHUNK;
                    if start + moved >= end {
                        break;
                    }
                }
                to += end - start;
                run += 2;
            }
        }
        std::mem::swap(&mut self.order, &mut self.next_order);
    }
}

impl Boundary {
    /// Takes the `foreign` allele's rows from both sides, and returns them. `earlier` of those are before its place.
    #[inline(always)]
    fn split<const GROUPED: bool>(
        &mut self,
        place: usize,
        foreign: Ranked,
        earlier: Rows,
        part: &mut impl FnMut(usize, Rows, Rows),
    ) -> Self {
        let above = earlier - foreign.before::<GROUPED>(place - self.above.all());
        let below = foreign.before::<GROUPED>(place + self.below.all()) - earlier;
        self.above = self.above - above;
        self.below = self.below - below;
        part(self.site, above, self.below);
        part(self.site, below, self.above);
        Self { site: self.site, above, below }
    }
}

multiversion! {
    fn take(transform: &mut Transform, column: usize, site: usize, parted: &mut [f64]) -> Sides {
        if parted.is_empty() {
            return transform.take_with::<false>(column, site, |_, _, _| {});
        }
        let pairs = |a: usize, b: usize| (a as i64 * b as i64) as f64;
        let sides = transform.take_with::<false>(
            column,
            site,
            #[inline(always)]
            |earlier, a, b| parted[earlier] -= pairs(a.all(), b.all()),
        );
        // Those that an earlier column of this site parted have just been taken off.
        parted[site] += pairs(sides.carriers.len(), sides.others.len());
        sides
    }
}
