//! Whether two populations share more sweeps than chance and their relatedness predict.

use statrs::distribution::{Binomial, DiscreteCDF};

use super::{Likeness, Locus, Shared, Status};

/// Two populations parted about −ln(1 − FST) times 2N generations ago. If sweeps fade from sight in τ of those units,
/// `(1 − FST)^(1 / τ)` of the sweeps that one shows are old enough to be the other's too. A bottleneck or gene flow
/// moves FST and not the split, so τ is lognormal, with this median and this standard deviation of its logarithm.
const VISIBLE: f64 = 0.15;
const VISIBLE_SPREAD: f64 = 1.0;
/// At most about this share of unswept populations are called swept, and of shared haplotypes different.
const MISCALLED: f64 = 0.03;

/// Counts the loci that populations share.
#[derive(Clone, Debug)]
pub struct Tally {
    populations: usize,
    /// A square matrix, filled above its diagonal.
    pairs: Vec<Counted>,
    loci: usize,
    /// The bases of their footprints and flanks.
    bases: f64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Counted {
    swept: [u64; 2],
    shared: u64,
    same: u64,
    different: u64,
}

/// Two populations, over the loci at which neither is unclear.
#[derive(Clone, Copy, Debug)]
pub struct Excess {
    /// The loci swept in each, and in both.
    pub swept: [u64; 2],
    pub shared: u64,
    /// Of the last, those on one haplotype and those on two.
    pub same: u64,
    pub different: u64,
    /// The shared loci to expect if the two were unrelated, and as they are.
    pub by_chance: f64,
    pub expected: Option<f64>,
    /// Of as many shared loci given their relatedness, and of as many on two haplotypes by chance.
    /// `None` without a swept locus.
    pub p_value: Option<f64>,
    pub p_convergence: Option<f64>,
}

impl Tally {
    pub fn new(populations: usize) -> Self {
        Self { populations, pairs: vec![Counted::default(); populations * populations], loci: 0, bases: 0.0 }
    }

    /// Only a locus with a sweep counts.
    pub fn add(&mut self, locus: &Locus, shared: &Shared) {
        if shared.count(Status::Swept) == 0 {
            return;
        }
        self.loci += 1;
        self.bases += (locus.extent().end() - locus.extent().start()) as f64;
        let is_clear = |&at: &usize| shared.shares[at].status != Status::Unclear;
        for a in (0..self.populations).filter(is_clear) {
            for b in (a + 1..self.populations).filter(is_clear) {
                let [in_a, in_b] = [a, b].map(|at| u64::from(shared.shares[at].status == Status::Swept));
                let counted = &mut self.pairs[a * self.populations + b];
                counted.swept = [counted.swept[0] + in_a, counted.swept[1] + in_b];
                counted.shared += in_a * in_b;
            }
        }
        for pair in &shared.pairs {
            let counted = &mut self.pairs[pair.populations[0] * self.populations + pair.populations[1]];
            counted.same += u64::from(pair.comparison.likeness == Likeness::Same);
            counted.different += u64::from(pair.comparison.likeness == Likeness::Different);
        }
    }

    /// For populations `a < b` with this FST, in a genome of so many bases.
    pub fn excess(&self, [a, b]: [usize; 2], fst: Option<f64>, genome: f64) -> Excess {
        let Counted { swept, shared, same, different } = self.pairs[a * self.populations + b];
        let either = swept[0] + swept[1] - shared;
        // The share of the genome that one population's loci take up.
        let covered = (swept[0] + swept[1]) as f64 / 2.0 * self.bases / self.loci.max(1) as f64 / genome;
        let chance = 1.0 - (-covered).exp();
        // If each has this share of the other's sweeps, then of those that either has, both have:
        let of_either = |share: f64| share / (2.0 - share);
        let or = |one: f64, other: f64| 1.0 - (1.0 - one) * (1.0 - other);
        let related = |fst: f64, visible: f64| {
            let inherited = (1.0 - fst.clamp(0.0, 1.0)).powf(1.0 / visible);
            or(of_either(or(chance, inherited)), MISCALLED)
        };
        let at_least = |count: u64, share: f64| match count.checked_sub(1) {
            Some(fewer) => Binomial::new(share, either).map_or(1.0, |binomial| binomial.sf(fewer)),
            None => 1.0,
        };
        let is_tested = either > 0;
        let convergent = or(of_either(chance), MISCALLED * shared as f64 / either.max(1) as f64);
        Excess {
            swept,
            shared,
            same,
            different,
            by_chance: either as f64 * of_either(chance),
            expected: fst.map(|fst| either as f64 * over_visible(|visible| related(fst, visible))),
            p_value: fst
                .filter(|_| is_tested)
                .map(|fst| over_visible(|visible| at_least(shared, related(fst, visible)))),
            p_convergence: is_tested.then(|| at_least(different, convergent)),
        }
    }
}

/// The mean of a function of τ, in steps of half a standard deviation out to four.
fn over_visible(value: impl Fn(f64) -> f64) -> f64 {
    let steps = (-8..=8).map(|step| f64::from(step) / 2.0);
    let weight = |z: f64| (-z * z / 2.0).exp();
    let sum: f64 = steps.clone().map(|z| weight(z) * value(VISIBLE * (VISIBLE_SPREAD * z).exp())).sum();
    sum / steps.map(weight).sum::<f64>()
}
