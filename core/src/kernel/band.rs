//! The areas under two populations' EHH, to both sides of every core, from one pass of their pooled transform.
//!
//! Let `m(s, e)` be the pairs that match from SNP `s` to SNP `e`. A walk to the left from `e` sums it over `s`, and a
//! walk to the right from `s` over `e`. Both stop where the pool's `m` is at most a cutoff or the two SNPs are too far
//! apart, and that only moves forwards. So the open walks form a band, whose sums follow from the few blocks of pairs
//! that each SNP parts.
//!
//! The sums run along a whole stretch and areas are their differences. So they are integers, which wrap and never drift.

use std::num::Wrapping;

use super::lanes::Lanes;
use super::multiversion;
use super::pbwt::Transform;

type Sum = Wrapping<u64>;

/// Eight sums: of pairs and then of pairs times places, each by two rulers, each for populations A and B.
type Sums = Lanes<Sum, 8>;

const ZERO: Sum = Wrapping(0);
const ONE: Sum = Wrapping(1);
/// Stands for a SNP before the stretch, where a walk that is cut short would stop. Site 0 is before that.
const OUTSIDE: usize = 1;

const fn count(ruler: usize, population: usize) -> usize {
    2 * ruler + population
}

const fn moment(ruler: usize, population: usize) -> usize {
    4 + count(ruler, population)
}

/// Each population's pairs, in all its lanes.
#[inline(always)]
fn spread([a, b]: [Sum; 2]) -> Sums {
    Lanes([a, b, a, b, a, b, a, b])
}

/// One weight for the counts, and each ruler's place for the moments.
#[inline(always)]
fn weights(count: Sum, places: [Sum; 2]) -> Sums {
    Lanes([count, count, count, count, places[0], places[0], places[1], places[1]])
}

/// The matches that start after one SNP.
#[derive(Clone, Copy, Debug)]
struct Start {
    /// Those that have ended, and the sum of the places where they did.
    ended: Sums,
    /// What the end of one takes from [`Band::open`].
    weights: Sums,
}

#[derive(Clone, Copy, Debug, Default)]
struct Core {
    /// The pairs of each population that it parted.
    parted: [Sum; 2],
    places: [Sum; 2],
    /// The sum of the places where matches ended up to here, with those that are open cut off here.
    reached: [[Sum; 2]; 2],
    /// By each ruler, the area to the left, and later to both sides.
    areas: [Option<[f64; 2]>; 2],
}

/// The pairs of A and of B that a SNP parts, of those whose match started after one earlier SNP.
#[derive(Clone, Copy, Debug, Default)]
struct Block {
    pairs: [Sum; 2],
    start: usize,
}

/// The walks of one stretch. Its SNPs are numbered from 0.
#[derive(Clone, Debug)]
pub struct Band {
    transform: Transform,
    pairs: [Sum; 2],
    cutoff: u64,
    /// The site of the first entry of the next three.
    first_held: usize,
    starts: Vec<Start>,
    cores: Vec<Core>,
    /// The pool's open matches that start after each SNP. The entry before the further stop has all earlier ones too.
    pooled: Vec<u64>,
    blocks: Vec<Block>,
    /// By each ruler, where the walk to the left stops. The walks to the right have ended up to there.
    stops: [usize; 2],
    /// The open matches that span the stop, and the sum of the places where the other open ones start.
    open: Sums,
    /// In the moments, the sum of the places where matches ended: all, and those that began before the stop.
    ended: Sums,
    ended_early: Sums,
}

impl Band {
    /// For populations of at least two rows each. Walks stop where at most `cutoff` pairs of the pool match.
    pub fn new(sizes: [usize; 2], cutoff: u64) -> Self {
        let pairs = |rows: usize| rows as u64 * (rows as u64 - 1) / 2;
        let own = sizes.map(|rows| Wrapping(pairs(rows)));
        let start = |weights| Start { ended: Lanes::splat(ZERO), weights };
        Self {
            transform: Transform::with_group(sizes[0] + sizes[1], sizes[0]),
            pairs: own,
            cutoff,
            first_held: 0,
            starts: vec![start(weights(ONE, [ZERO; 2])), start(Lanes::splat(ZERO))],
            cores: vec![Core::default(); 2],
            pooled: vec![pairs(sizes[0] + sizes[1]), 0],
            blocks: vec![Block::default(); 2 * (sizes[0] + sizes[1])],
            stops: [OUTSIDE; 2],
            open: spread(own) * weights(ONE, [ZERO; 2]),
            ended: Lanes::splat(ZERO),
            ended_early: Lanes::splat(ZERO),
        }
    }

    /// Load the next SNPs here, with the rows of A first.
    pub fn transform(&mut self) -> &mut Transform {
        &mut self.transform
    }

    /// Takes in the next SNP. By each ruler, the step to it has a width, and so many of the stretch's SNPs are at its
    /// limit or beyond. A population's pairs times the width of a walk must be under 2⁶³.
    pub fn take(&mut self, column: usize, widths: [u64; 2], beyond_limits: [usize; 2]) {
        take(self, column, widths, beyond_limits);
    }

    /// The number of SNPs whose walks have all ended.
    pub fn finished(&self) -> usize {
        self.stops[0].min(self.stops[1]) - OUTSIDE
    }

    /// By each ruler, twice the area under each population's matching pairs, if both walks have ended. Ask before the
    /// SNP that follows the one that finished it.
    pub fn areas(&self, snp: usize) -> [Option<[f64; 2]>; 2] {
        let site = snp + OUTSIDE + 1;
        std::array::from_fn(|ruler| {
            self.cores[site - self.first_held].areas[ruler].filter(|_| site <= self.stops[ruler])
        })
    }

    #[inline(always)]
    fn forget_finished(&mut self) {
        let spent = self.finished() - self.first_held;
        if spent > 64 && 2 * spent > self.cores.len() {
            self.starts.drain(..spent);
            self.cores.drain(..spent);
            self.pooled.drain(..spent);
            self.first_held += spent;
        }
    }

    /// Ends the matches that a new SNP parts, at `middle`, and returns the pairs of each population.
    #[inline(always)]
    fn part(&mut self, column: usize, middle: [Sum; 2]) -> [Sum; 2] {
        let first_held = self.first_held;
        let earliest = self.finished();
        let pooled = &mut self.pooled[..];
        let blocks = &mut self.blocks[..];
        let mut listed = 0;
        let sides = self.transform.take_with::<true>(
            column,
            first_held + pooled.len(),
            #[inline(always)]
            |site, a, b| {
                let start = site.max(earliest) - first_held;
                let product = |a: usize, b: usize| a as u64 * b as u64;
                pooled[start] -= product(a.all(), b.all());
                let in_a = product(a.in_group(), b.in_group());
                let in_b = product(a.all() - a.in_group(), b.all() - b.in_group());
                blocks[listed] = Block { pairs: [Wrapping(in_a), Wrapping(in_b)], start };
                listed += 1;
            },
        );
        self.pooled.push(sides.carriers.len() as u64 * sides.others.len() as u64);

        let ends = weights(ONE, middle);
        let starts = &mut self.starts[..];
        let mut closed = Lanes::splat(ZERO);
        let mut parted = [ZERO; 2];
        for block in &self.blocks[..listed] {
            let pairs = spread(block.pairs);
            let start = &mut starts[block.start];
            start.ended = start.ended + pairs * ends;
            closed = closed + pairs * start.weights;
            parted = [parted[0] + block.pairs[0], parted[1] + block.pairs[1]];
        }
        self.open = self.open - closed;
        self.ended = self.ended + spread(parted) * ends;
        let early = Lanes(std::array::from_fn(|lane| closed.0[lane % 4]));
        self.ended_early = self.ended_early + early * ends;
        parted
    }

    /// Moves a ruler's stop on by one SNP, whose walk to the right ends at `place`.
    #[inline(always)]
    fn advance(&mut self, ruler: usize, place: Sum) {
        let passed = self.stops[ruler] - self.first_held;
        self.stops[ruler] += 1;
        let start = &mut self.starts[passed];
        let parted = self.cores[passed].parted;
        let core = &mut self.cores[passed + 1];
        let mut right = [0.0; 2];
        for population in 0..2 {
            let (count, moment) = (count(ruler, population), moment(ruler, population));
            let open = parted[population] - start.ended.0[count];
            self.open.0[count] += open;
            self.open.0[moment] -= open * start.weights.0[moment];
            start.weights.0[count] = ONE;
            start.weights.0[moment] = ZERO;
            let ended = &mut self.ended_early.0[moment];
            *ended += start.ended.0[moment];
            right[population] = (*ended + self.open.0[count] * place - core.reached[ruler][population]).0 as f64;
        }
        core.areas[ruler] = core.areas[ruler].map(|left| [left[0] + right[0], left[1] + right[1]]);
    }
}

multiversion! {
    /// Places are doubled, since by the trapezoid rule a match starts and ends half way along a step.
    fn take(band: &mut Band, column: usize, widths: [u64; 2], beyond_limits: [usize; 2]) {
        band.forget_finished();
        let last = band.cores.len() - 1;
        let previous = band.cores[last];
        let middle: [Sum; 2] = std::array::from_fn(|ruler| previous.places[ruler] + Wrapping(widths[ruler]));
        let places: [Sum; 2] = std::array::from_fn(|ruler| middle[ruler] + Wrapping(widths[ruler]));
        band.starts[last].weights = weights(ZERO, middle);
        band.open = band.open + spread(previous.parted) * weights(ZERO, middle);
        let parted = band.part(column, middle);

        let limits = beyond_limits.map(|snps| OUTSIDE + snps);
        let mut stop = band.finished() + OUTSIDE;
        loop {
            let held = stop - band.first_held;
            let matching = band.pooled[held - 1] + band.pooled[held];
            if matching > band.cutoff && stop >= limits[0].min(limits[1]) {
                break;
            }
            band.pooled[held] = matching;
            stop += 1;
        }
        let mut core = Core { parted, places, ..Core::default() };
        for ruler in 0..2 {
            while band.stops[ruler] < stop.max(limits[ruler]) {
                band.advance(ruler, places[ruler]);
            }
            let at_stop = band.cores[band.stops[ruler] - band.first_held].places[ruler];
            let mut left = [0.0; 2];
            for population in 0..2 {
                let at_core = (band.pairs[population] - parted[population]) * places[ruler];
                let starts = band.open.0[moment(ruler, population)] + band.open.0[count(ruler, population)] * at_stop;
                left[population] = (at_core - starts).0 as f64;
                core.reached[ruler][population] = band.ended.0[moment(ruler, population)] + at_core;
            }
            core.areas[ruler] = (band.stops[ruler] > OUTSIDE).then_some(left);
        }
        band.cores.push(core);
        band.starts.push(Start { ended: Lanes::splat(ZERO), weights: Lanes::splat(ZERO) });
    }
}
