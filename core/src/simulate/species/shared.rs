//! Sweeps that populations do or do not share, on which [`crate::method::sharing`] is checked.

use rand::RngExt;

use super::history::{ANCESTRAL_SIZE, History, Regime};
use super::structured::Allele;
use super::{Snp, Species, log_uniform};
use crate::kernel::random::{Stream, stream};

/// [`Spread::Steady`] sweeps began up to this many generations ago. Older ones leave too little to be found.
const OLDEST: f64 = 6000.0;
/// A population that a case is about ends with at least this frequency.
const LEAST_FREQUENCY: f64 = 0.5;

/// How a favoured allele came to the populations that have it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spread {
    /// One mutation, in the ancestor of the two youngest populations.
    Descent,
    /// One mutation, which migrants took to a second population where it is also favoured.
    GeneFlow,
    /// A mutation in each of two populations. They must exchange no migrants, or one could have the other's.
    Convergence,
    /// One old variant, which became favoured in two populations after they had parted.
    Standing,
    /// One mutation, favoured in one population.
    Private,
    /// One mutation at any time in any lineage, favoured in its descendants. Populations share such sweeps only
    /// because they are related.
    Steady,
}

#[derive(Clone, Debug)]
pub struct Swept {
    pub snps: Vec<Snp>,
    pub pos: i64,
    /// The favoured allele's, in each population.
    pub frequencies: Vec<f64>,
    /// Populations with the same number have the same mutation.
    pub origins: Vec<usize>,
}

impl Species {
    /// As [`Self::draw`], with no hidden deme or admixture, and with `migrants` as 4Nm.
    pub fn related(seed: u64, populations: usize, migrants: f64) -> Self {
        let drawn = Self::draw(seed, populations);
        let rng = &mut stream(seed, "related species", 0);
        let history = History::draw(populations, rng.random_bool(0.2), rng);
        Self {
            history: History { migration: migrants / (4.0 * ANCESTRAL_SIZE), ..history },
            samples: drawn.populations.iter().map(ExactSizeIterator::len).collect(),
            ..drawn
        }
    }

    /// A chromosome of a [`Self::related`] species. `None` if its history leaves no room for such a sweep.
    pub fn swept(&self, index: u64, length: f64, spread: Spread) -> Option<Swept> {
        let rng = &mut stream(self.seed, "swept chromosome", index);
        let position = (length * rng.random_range(0.4..0.6)).floor();
        let allele = (0..40).find_map(|_| self.spread(spread, position, rng))?;
        let frequencies = allele.path[0].clone();
        let origin = |deme| if allele.has_one_origin { 0 } else { self.ancestor(deme, allele.path.len() - 1) };
        let origins = (0..self.samples.len()).map(origin).collect();
        let snps = self.snps(length, position, Some(allele), rng);
        Some(Swept { snps, pos: position as i64 + 1, frequencies, origins })
    }

    fn spread(&self, spread: Spread, position: f64, rng: &mut Stream) -> Option<Allele> {
        let demes = self.samples.len();
        let youngest = self.history.pulses[0];
        let first = if spread == Spread::Descent { youngest.source } else { rng.random_range(0..demes) };
        let second = match spread {
            Spread::Descent => youngest.deme,
            Spread::Private | Spread::Steady => first,
            _ => (first + rng.random_range(1..demes)) % demes,
        };
        let s = log_uniform(0.006, 0.05, rng);
        let standing = if spread == Spread::Standing { log_uniform(0.005, 0.03, rng) } else { 0.0 };
        // The generations in which the allele rises to a half.
        let rise = if standing > 0.0 { -standing.ln() } else { (4.0 * ANCESTRAL_SIZE * s).ln() } / s;
        let since = if rng.random_bool(0.35) {
            rng.random_range(0.5..3.0) / s
        } else {
            5.0 / s + 1000.0 * rng.random::<f64>().powi(2)
        };
        let start = match spread {
            Spread::Descent => youngest.time as f64 + rise * rng.random_range(0.3..2.0),
            Spread::GeneFlow => rise * rng.random_range(1.0..1.7) + since,
            Spread::Steady => rng.random_range(0.0..OLDEST),
            _ => rise + since,
        } as usize;
        let [first_then, second_then] = [first, second].map(|deme| self.ancestor(deme, start));
        let is_possible = match spread {
            Spread::Descent => true,
            // Each lineage of the time counts once.
            Spread::Private | Spread::Steady => first_then == first,
            _ => first_then != second_then,
        };
        let favours = |deme: usize| match spread {
            Spread::Private => deme == first,
            _ => [first_then, second_then].contains(&self.ancestor(deme, start)),
        };
        let strengths: Vec<f64> = (0..demes).map(|deme| if favours(deme) { s } else { 0.0 }).collect();
        let established = |origin: usize, rng: &mut Stream| {
            let regime = Regime { start, origin, standing, strengths: strengths.clone() };
            (0..2000).filter_map(|_| self.history.path(&regime, rng)).find(|path| path[0][origin] >= 0.02)
        };
        let mut path = is_possible.then(|| established(first, rng))??;
        if spread == Spread::Convergence {
            let other = established(second, rng)?;
            path.iter_mut().flatten().zip(other.iter().flatten()).for_each(|(own, other)| *own += other);
        }
        let is_elsewhere = (0..demes).any(|deme| deme != first && path[0][deme] > 0.1);
        let is_wanted =
            path[0][first].min(path[0][second]) >= LEAST_FREQUENCY && !(spread == Spread::Private && is_elsewhere);
        let held = 4.0 * ANCESTRAL_SIZE * standing * rng.random_range(0.5..3.0);
        is_wanted.then_some(Allele {
            position,
            path,
            held,
            has_one_origin: spread != Spread::Convergence,
            inverted: 0.0..0.0,
        })
    }

    /// The deme in which a deme's ancestors lived so many generations ago.
    fn ancestor(&self, deme: usize, time: usize) -> usize {
        let splits = self.history.pulses.iter().filter(|pulse| pulse.time <= time);
        splits.fold(deme, |deme, split| if split.deme == deme { split.source } else { deme })
    }
}
