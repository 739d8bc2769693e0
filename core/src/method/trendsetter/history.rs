//! A population's size history, fitted to its folded site frequency spectrum.

use nalgebra::{DMatrix, DVector};
use serde::Serialize;

use crate::kernel::summary::argmax;
use crate::simulate::Demography;
use crate::{Error, Result};

/// Where the epochs start, in generations, for a species as diverse as humans.
const EPOCHS: [f64; 9] = [0.0, 150.0, 400.0, 1000.0, 2000.0, 4000.0, 8000.0, 16_000.0, 40_000.0];
/// Linked SNPs are not independent, so each counts as a tenth, up to this many in all.
const MAX_EFFECTIVE_SNPS: f64 = 20_000.0;
/// The sizes of the latest epochs over that of the one before them, in a population that has grown.
const GROWTH: [f64; 3] = [10.0, 4.0, 1.0];
/// With no more minor counts than this, the singletons cannot be spared.
const FEWEST_COUNTS: usize = 5;

#[derive(Clone, Debug, Serialize)]
pub struct FittedHistory {
    pub demography: Demography,
    /// How many times longer the coalescent runs than in humans. Epochs, and the ages of sweeps, are stretched by it.
    pub time_scale: f64,
    /// The data lack rarer alleles than this, as after a frequency filter.
    pub min_minor_count: usize,
    /// The share of the singletons that the data lack, by what the commoner alleles imply.
    pub lost_singletons: f64,
    /// SNPs by minor allele count, from 0.
    pub observed: Vec<u64>,
    pub expected: Vec<f64>,
}

impl FittedHistory {
    /// What to simulate. Without its rare alleles a genome says little of the last thousand generations, and a size that
    /// is too small there makes neutral sequence look softly swept. So then there is a second history, with growth.
    pub fn histories(&self) -> Vec<Demography> {
        let epochs = self.demography.epochs();
        let size =
            |at: usize| GROWTH.get(at).map_or(0.0, |factor| factor * epochs[GROWTH.len()].size).max(epochs[at].size);
        let grown = Demography::new((0..epochs.len()).map(|at| (epochs[at].start, size(at))));
        let lacks_rare = self.min_minor_count > 1 || self.lost_singletons > 0.1;
        std::iter::once(self.demography.clone()).chain(grown.filter(|_| lacks_rare)).collect()
    }
}

/// Expected SNPs a base by minor allele count, from 0 to `haplotypes / 2`.
pub fn folded_spectrum(demography: &Demography, haplotypes: usize, mutation_rate: f64) -> Vec<f64> {
    let mut folded = vec![0.0; haplotypes / 2 + 1];
    for (derived, length) in demography.branch_lengths(haplotypes).into_iter().enumerate() {
        folded[derived.min(haplotypes - derived)] += mutation_rate * length;
    }
    folded
}

/// Minimises the weighted Poisson deviance of `observed`, SNPs by minor count over `callable` bases, plus half the
/// squared steps of ln N, by Fisher scoring.
pub fn fit_history(observed: &[u64], haplotypes: usize, callable: f64, mutation_rate: f64) -> Result<FittedHistory> {
    // Any history gives a falling spectrum, so a peak above the singletons marks a filter.
    let peak = 1 + argmax(&observed[1..=(haplotypes / 5).max(1)]);
    let rarest = if observed[peak] as f64 > 1.2 * observed[1] as f64 { peak } else { 1 };
    if rarest == 1 && observed.len() > FEWEST_COUNTS {
        // Calling and imputation lose singletons, which would pass for a recent collapse.
        let mut fitted = fit_from(2, observed, haplotypes, callable, mutation_rate);
        if let Ok(fitted) = &mut fitted {
            (fitted.min_minor_count, fitted.lost_singletons) = (1, 1.0 - observed[1] as f64 / fitted.expected[1]);
            fitted.expected[1] = observed[1] as f64;
        }
        if fitted.as_ref().is_ok_and(|fitted| fitted.lost_singletons > 0.0) {
            return fitted;
        }
    }
    fit_from(rarest, observed, haplotypes, callable, mutation_rate)
}

/// To the minor counts from `rarest` on.
fn fit_from(
    rarest: usize,
    observed: &[u64],
    haplotypes: usize,
    callable: f64,
    mutation_rate: f64,
) -> Result<FittedHistory> {
    let counts = DVector::from_iterator(observed.len() - rarest, observed[rarest..].iter().map(|&count| count as f64));
    let expect = |demography: &Demography| {
        DVector::from_column_slice(&folded_spectrum(demography, haplotypes, mutation_rate)[rarest..]) * callable
    };
    let pairs = DVector::from_fn(counts.len(), |i, _| ((i + rarest) * (haplotypes - i - rarest)) as f64);
    let size = pairs.dot(&counts) / pairs.dot(&expect(&Demography::constant(1.0)));
    if !(counts.sum() >= 100.0 && size >= 20.0 && size.is_finite()) {
        return Err(Error::Unsupported(format!(
            "{} SNPs over {callable:.0} bases are too few to fit a history",
            counts.sum()
        )));
    }
    let time_scale = size / size.clamp(10_000.0, 20_000.0);
    let history = |logs: &DVector<f64>| {
        let sizes = logs.iter().map(|log| (size * log.exp()).max(1.0));
        Demography::new(EPOCHS.iter().map(|start| start * time_scale).zip(sizes))
            .expect("epochs rise and sizes are bounded")
    };

    let weight = (MAX_EFFECTIVE_SNPS / counts.sum()).min(0.1);
    let steps = DMatrix::from_fn(EPOCHS.len() - 1, EPOCHS.len(), |i, j| f64::from(j == i + 1) - f64::from(j == i));
    let smoothing = steps.transpose() * steps;
    let cost = |logs: &DVector<f64>| {
        let expected = expect(&history(logs));
        weight * (expected.sum() - counts.dot(&expected.map(f64::ln))) + logs.dot(&(&smoothing * logs)) / 2.0
    };
    let mut logs = DVector::zeros(EPOCHS.len());
    for _ in 0..200 {
        let expected = expect(&history(&logs));
        let slope = |epoch: usize| {
            let mut nudged = logs.clone();
            nudged[epoch] += 1e-5;
            (expect(&history(&nudged)) - &expected) / 1e-5
        };
        let jacobian = DMatrix::from_columns(&(0..EPOCHS.len()).map(slope).collect::<Vec<_>>());
        let weighted = jacobian.transpose() * DMatrix::from_diagonal(&expected.map(|e| weight / e));
        let gradient = &weighted * (&expected - &counts) + &smoothing * &logs;
        let Some(step) = (weighted * jacobian + &smoothing).lu().solve(&gradient) else { break };
        let now = cost(&logs);
        let trial = |halvings: i32| {
            (&logs - &step * (0.5f64.powi(halvings) / step.amax().max(1.0))).map(|log| log.clamp(-4.0, 4.0))
        };
        let Some(better) = (0..20).map(trial).find(|trial| cost(trial) < now - 1e-3) else { break };
        logs = better;
    }
    let demography = history(&logs);
    let expected = folded_spectrum(&demography, haplotypes, mutation_rate).iter().map(|rate| rate * callable).collect();
    Ok(FittedHistory {
        demography,
        time_scale,
        min_minor_count: rarest,
        lost_singletons: 0.0,
        observed: observed.to_vec(),
        expected,
    })
}
