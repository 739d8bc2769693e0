//! The posterior mode of Ω, by preconditioned L-BFGS on a factor `Ω = F F'`.
//!
//! It maximises `Φ = Σ ln p(y | Ω) − (ρ/2)(ln|Ω| + tr(R Ω⁻¹))`: the inverse Wishart prior in log-matrix coordinates.
//! Past the limit of [`prior_scale`], the trace counts by its logarithm.
//! EM has the same fixed point but crawls when many samples are fixed.

use std::collections::{BTreeMap, VecDeque};

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::model::Algebra;
use super::snp::{Scatter, Start};
use super::{Assumptions, Counts, Model, batch};
use crate::{Error, Result};

type Matrix = DMatrix<f64>;

const MAX_PASSES: usize = 200;
/// A pass is cut into at most this many tasks, each with two matrices of sums.
const BLOCKS: usize = 64;
const THINNING: usize = 4;
const PAIRS: usize = 8;
/// The fit ends when two steps running promise this little, or this much for each entry of Ω if that is more. Sampling
/// error alone puts Φ at the true Ω below its peak by a half for each entry, which is 400 times as much.
const LEAST_GAIN: f64 = 0.05;
const LEAST_GAIN_PER_ENTRY: f64 = 0.00125;
/// A promise of this share of that ends it at once.
const BEYOND_DOUBT: f64 = 0.1;
/// The gain that the errors of the quicker ways could hide, in units of that least gain.
const HIDDEN_GAIN: f64 = 4.0;

#[derive(Clone, Debug)]
pub struct OmegaFit {
    pub omega: Matrix,
    /// Passes over the SNPs.
    pub passes: usize,
    pub converged: bool,
    /// Of a sampled Ω: the Gelman-Rubin statistic over the four quarters of the chain, averaged over its entries.
    pub r_hat: Option<f64>,
}

/// Φ at one factor, with its gradient and preconditioner in that factor's frame.
struct Point {
    factor: Matrix,
    objective: f64,
    gradient: Matrix,
    basis: Matrix,
    curvature: Matrix,
}

/// The distinct SNPs with their numbers of copies, and what one pass over them keeps for the next.
struct Sample<'a> {
    snps: Vec<&'a Counts>,
    copies: Vec<f64>,
    total: f64,
    starts: Vec<Start>,
    /// The quicker ways proved too rough for the line search.
    exact: bool,
}

/// Fits Ω to polymorphic SNPs, calling `tick` after each pass over them.
pub fn fit_omega(snps: &[&Counts], assumptions: &Assumptions, tick: &(dyn Fn() + Sync)) -> Result<OmegaFit> {
    if snps.is_empty() {
        return Err(Error::Unsupported("no site is polymorphic, so Ω cannot be fitted".into()));
    }
    let k = snps[0].len();
    let entries = (k * (k + 1) / 2) as f64;
    let weight = assumptions.omega_df / (assumptions.omega_df + snps.len() as f64);
    let mut start = moment_estimate(snps) * (1.0 - weight) + assumptions.omega_shape(k) * weight;
    // Where a pass is dear, a part of the SNPs makes the first steps, until the rest of its gain would be mostly noise.
    if k > batch::MAX_POPULATIONS && snps.len() >= 10 * THINNING * k {
        let few: Vec<&Counts> = snps.iter().step_by(THINNING).copied().collect();
        start = climb(&few, start, entries / 4.0, assumptions, tick)?.omega;
    }
    climb(snps, start, LEAST_GAIN.max(LEAST_GAIN_PER_ENTRY * entries), assumptions, tick)
}

/// Climbs from `start` until the next step promises less than `least_gain`.
fn climb(
    snps: &[&Counts],
    start: Matrix,
    least_gain: f64,
    assumptions: &Assumptions,
    tick: &(dyn Fn() + Sync),
) -> Result<OmegaFit> {
    // Rare variants repeat the same counts many times over.
    let mut copies: BTreeMap<&Counts, f64> = BTreeMap::new();
    snps.iter().for_each(|snp| *copies.entry(snp).or_default() += 1.0);
    let starts = vec![Start::default(); copies.len()];
    let (distinct, copies) = copies.into_iter().unzip();
    let mut sample = Sample { snps: distinct, copies, total: snps.len() as f64, starts, exact: false };
    let evaluate = |factor: Matrix, sample: &mut Sample| Point::at(factor, sample, assumptions).inspect(|_| tick());
    let start = start.cholesky().and_then(|start| evaluate(start.l(), &mut sample));
    let mut point = start.ok_or_else(|| Error::Unsupported("the counts give no usable start for Ω".into()))?;
    let (mut pairs, mut passes, mut converged) = (VecDeque::new(), 1, false);
    let mut promises_little = false;
    while passes < MAX_PASSES {
        let direction = point.direction(&pairs);
        let slope = point.gradient.dot(&direction);
        // In a bent valley one promise can be far too small, so the next must agree with it.
        let confirmed = std::mem::replace(&mut promises_little, slope / 2.0 < least_gain);
        if promises_little && confirmed || slope / 2.0 < least_gain * BEYOND_DOUBT {
            converged = true;
            break;
        }
        let eigen = direction.clone().symmetric_eigen();
        let mut length = (1.5 / eigen.eigenvalues.amax()).min(1.0);
        let mut accepted = None;
        for _ in 0..if promises_little { 1 } else { 5 } {
            let growth = Matrix::from_diagonal(&eigen.eigenvalues.map(|x| (length * x / 2.0).exp()));
            let trial =
                evaluate(&point.factor * &eigen.eigenvectors * growth * eigen.eigenvectors.transpose(), &mut sample);
            passes += 1;
            let gain = trial.as_ref().map_or(f64::NEG_INFINITY, |trial| trial.objective - point.objective);
            // The quicker ways leave errors in Φ that can hide a small gain, and the slopes at both ends then measure it.
            let by_slopes = |trial: &Point| length * (slope + trial.gradient.dot(&direction)) / 2.0;
            let gain = match &trial {
                Some(trial) if !sample.exact && gain.abs() < HIDDEN_GAIN * least_gain => by_slopes(trial),
                _ => gain,
            };
            if gain >= 1e-4 * length * slope {
                accepted = trial;
                break;
            }
            length *= (length * slope / (2.0 * (length * slope - gain))).clamp(0.1, 0.5);
        }
        match accepted {
            Some(next) => {
                let (step, change) = (direction * length, &point.gradient - &next.gradient);
                if step.dot(&change) > 0.0 {
                    pairs.push_front((step, change));
                    pairs.truncate(PAIRS);
                }
                point = next;
            }
            None if promises_little => {
                converged = true;
                break;
            }
            None if !sample.exact => {
                sample.exact = true;
                sample.starts.fill(Start::default());
                passes += 1;
                let Some(again) = evaluate(point.factor.clone(), &mut sample) else { break };
                point = again;
            }
            None if pairs.is_empty() => break,
            None => pairs.clear(),
        }
    }
    let omega = &point.factor * point.factor.transpose();
    Ok(OmegaFit { omega: (&omega + omega.transpose()) / 2.0, passes, converged, r_hat: None })
}

/// The covariance of standardised sample frequencies, with a ridge.
pub(super) fn moment_estimate(snps: &[&Counts]) -> Matrix {
    let k = snps[0].len();
    let mut covariance = Matrix::zeros(k, k);
    for snp in snps {
        let frequencies: Vec<Option<f64>> =
            snp.iter().map(|&(y, n)| (n > 0).then(|| f64::from(y) / f64::from(n))).collect();
        let mean = frequencies.iter().flatten().sum::<f64>() / frequencies.iter().flatten().count() as f64;
        let mean = mean.clamp(0.02, 0.98);
        let scaled =
            DVector::from_fn(k, |i, _| frequencies[i].map_or(0.0, |f| (f - mean) / (mean * (1.0 - mean)).sqrt()));
        covariance.ger(1.0 / snps.len() as f64, &scaled, &scaled, 1.0);
    }
    let ridge = 0.1 * covariance.trace() / k as f64 + 1e-4;
    covariance + Matrix::identity(k, k) * ridge
}

/// The factor on `R` that holds `tr(R Ω⁻¹)` to at most K + L, for L SNPs.
///
/// That trace is the prior's pull towards a larger Ω. Where it outweighs the SNPs, the mode escapes to a huge shared
/// variance, which frees ε from the frequencies so that `ε (1 − ε)` can shrink to make up for it.
pub(super) fn prior_scale(trace: f64, populations: usize, snps: f64) -> f64 {
    ((populations as f64 + snps) / trace).min(1.0)
}

impl Point {
    /// `None` where the factor is too near singular to evaluate.
    fn at(factor: Matrix, sample: &mut Sample, assumptions: &Assumptions) -> Option<Self> {
        let (k, rho, total) = (factor.nrows(), assumptions.omega_df, sample.total);
        let mut model = Model { assumptions: assumptions.clone(), ..Model::new(&(&factor * factor.transpose())).ok()? };
        if sample.exact {
            model = model.exact();
        }
        // Fixed blocks, summed in order, keep the result the same on any number of threads.
        let least = if matches!(model.algebra, Algebra::Batch(_)) { 256 } else { 1 };
        let size = sample.snps.len().div_ceil(BLOCKS).max(least);
        let blocks = (sample.snps.par_chunks(size), sample.copies.par_chunks(size), sample.starts.par_chunks_mut(size));
        let blocks: Vec<_> =
            blocks.into_par_iter().map(|(snps, copies, starts)| model.scatter(snps, copies, starts)).collect();
        let sum = blocks.into_iter().reduce(Scatter::add)?;
        let log_likelihood = sum.log_likelihood;
        let [second, outer] = [sum.second, sum.outer].map(|sum| Matrix::from_fn(k, k, |i, j| sum.get(i, j)));
        let (identity, lu) = (Matrix::identity(k, k), factor.clone().lu());
        let inverse = lu.try_inverse()?;
        let whiten = |matrix: &Matrix| &inverse * matrix * inverse.transpose();
        let shape = whiten(&assumptions.omega_shape(k));
        let scale = prior_scale(shape.trace(), k, total);
        let prior = shape * (rho * scale);
        let (second, outer) = (whiten(&second) + &prior, whiten(&outer) + &prior);
        let log_det = 2.0 * lu.u().diagonal().iter().map(|pivot| pivot.abs().ln()).sum::<f64>();
        let objective = log_likelihood - (rho * log_det + prior.trace() * (1.0 - scale.ln())) / 2.0;
        if !objective.is_finite() || !second.sum().is_finite() {
            return None;
        }

        // The information in each direction is the square of the share of its variance that the data explain.
        let eigen = (&identity - (&second - &outer) / total).symmetric_eigen();
        let along = |matrix: &Matrix| (eigen.eigenvectors.transpose() * matrix * &eigen.eigenvectors).diagonal();
        let (share, stiffness) = (eigen.eigenvalues.sup(&(along(&outer) / total)), along(&prior));
        let curvature = Matrix::from_fn(k, k, |i, j| {
            (total * share[i] * share[j] + (stiffness[i] + stiffness[j]) / 2.0 + 1.0) / 2.0
        });
        let gradient = (second - identity * (total + rho)) / 2.0;
        Some(Self { factor, objective, gradient, basis: eigen.eigenvectors, curvature })
    }

    /// The two-loop recursion over `(step, change of gradient)` pairs, newest first.
    fn direction(&self, pairs: &VecDeque<(Matrix, Matrix)>) -> Matrix {
        let mut direction = self.gradient.clone();
        let mut weights = Vec::new();
        for (step, change) in pairs {
            let weight = step.dot(&direction) / step.dot(change);
            direction -= change * weight;
            weights.push(weight);
        }
        let rotated = (self.basis.transpose() * direction * &self.basis).component_div(&self.curvature);
        direction = &self.basis * rotated * self.basis.transpose();
        for ((step, change), weight) in pairs.iter().zip(weights).rev() {
            direction += step * (weight - change.dot(&direction) / step.dot(change));
        }
        (&direction + direction.transpose()) / 2.0
    }
}
