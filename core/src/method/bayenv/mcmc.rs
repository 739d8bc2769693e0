//! The paper's Markov chain, for one SNP's scores and for Ω. It is the reference for expectation propagation.

use nalgebra::{DMatrix, DVector};
use rand::RngExt;
use rand_distr::{ChiSquared, StandardNormal};
use rayon::prelude::*;

use super::effect::Effect;
use super::omega::{moment_estimate, prior_scale};
use super::{Association, Assumptions, Counts, Model, OmegaFit, Scores};
use crate::kernel::chains::{Chains, Factor, add_scatter, advance, whiten};
use crate::kernel::lanes::{F32x16, F64x8, Lanes};
use crate::kernel::multiversion;
use crate::kernel::random::{Stream, stream};
use crate::kernel::summary::{log_sum_exp, mean, mean_sd};
use crate::{Error, Result};

const CHAINS: usize = 8;
/// Steps between draws. Draws this close are nearly the same, so thinning loses nothing.
const THINNING: usize = 25;
const GAIN: f64 = 0.03;
/// Chains agree if the Gelman-Rubin statistic is below this.
const MAX_R_HAT: f64 = 1.1;
/// A Bayes factor has converged if the standard error of its log10 is below this.
const MAX_ERROR: f64 = 0.1;
/// Steps of every SNP between two draws of Ω.
const OMEGA_STEPS: usize = 10;

/// How far a sampled result can be trusted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Diagnostics {
    /// The larger Gelman-Rubin statistic of ε and of XtX.
    pub r_hat: f64,
    /// The Monte Carlo standard error, from the spread of the chains.
    pub error: f64,
}

fn pack(lower: &DMatrix<f64>) -> Factor {
    let k = lower.nrows();
    let ones = lower.solve_lower_triangular_unchecked(&DVector::repeat(k, 1.0));
    Factor { lower: (0..k).flat_map(|i| (0..=i).map(move |j| lower[(i, j)])).collect(), ones: ones.as_slice().into() }
}

/// Chains that start near the data, at values of ε that are more spread than its posterior.
fn start(snps: [&Counts; CHAINS], omega: &DMatrix<f64>, assumptions: &Assumptions, rng: &mut Stream) -> Chains {
    let k = omega.nrows();
    let zero = F64x8::splat(0.0);
    let (mut counts, mut theta, mut eps) = (vec![[zero; 2]; k], vec![zero; k], zero);
    for (lane, snp) in snps.into_iter().enumerate() {
        let data: Vec<(f64, f64)> = assumptions.gene_copies(snp).collect();
        let smoothed = DVector::from_fn(k, |i, _| (data[i].0 + 0.5) / (data[i].1 + 1.0));
        let seen = data.iter().zip(&smoothed).filter(|(data, _)| data.1 > 0.0).map(|(_, &f)| f).collect::<Vec<_>>();
        let odds = mean(&seen) / (1.0 - mean(&seen)) * rng.random_range(-1f64..1.0).exp();
        eps.0[lane] = odds / (1.0 + odds);
        // The mean of θ if each sample frequency were normal.
        let prior = omega * (eps.0[lane] * (1.0 - eps.0[lane]));
        let noise = DVector::from_fn(k, |i, _| smoothed[i] * (1.0 - smoothed[i]) / (data[i].1 + 1e-6));
        let gap = smoothed.add_scalar(-eps.0[lane]);
        let drift = (&prior + DMatrix::from_diagonal(&noise))
            .cholesky()
            .map_or(gap.clone(), |total| &prior * total.solve(&gap));
        for (i, &(y, n)) in data.iter().enumerate() {
            (counts[i][0].0[lane], counts[i][1].0[lane]) = (y, n - y);
            let (low, high) = (if y > 0.0 { 1e-4 } else { f64::MIN }, if y < n { 1.0 - 1e-4 } else { f64::MAX });
            theta[i].0[lane] = (eps.0[lane] + drift[i]).clamp(low, high);
        }
    }
    Chains::new(counts, theta, eps, rng)
}

/// The Gelman-Rubin statistic of chains of `draws` draws, from each one's sum and sum of squares.
fn r_hat(sums: &[f64], squares: &[f64], draws: f64) -> f64 {
    let means: Vec<f64> = sums.iter().map(|sum| sum / draws).collect();
    let within = means.iter().zip(squares).map(|(mean, squares)| squares / draws - mean * mean).sum::<f64>();
    (1.0 + mean_sd(&means).1.powi(2) / (within / means.len() as f64).max(1e-300)).sqrt()
}

/// One chain's sums of the density ratio, and of its products with β and β², over `exp(scale)`.
#[derive(Clone, Copy)]
struct Ratios {
    scale: f64,
    sums: [f64; 3],
}

multiversion! {
    fn add_ratios(s: &F64x8, h: &F64x8, beta_max: f64, chains: &mut [Ratios; CHAINS]) {
        let effect = Effect::integrate(F32x16::pair(*s, *s), F32x16::pair(*h, *h), F32x16::splat(beta_max as f32));
        for (lane, ratios) in chains.iter_mut().enumerate() {
            let (log_ratio, mean, variance) = effect.of(lane);
            if log_ratio > ratios.scale {
                let shrink = (ratios.scale - log_ratio).exp();
                *ratios = Ratios { scale: log_ratio, sums: ratios.sums.map(|sum| sum * shrink) };
            }
            let weight = (log_ratio - ratios.scale).exp();
            for (sum, term) in ratios.sums.iter_mut().zip([1.0, mean, variance + mean * mean]) {
                *sum += weight * term;
            }
        }
    }
}

/// Runs the null chain, and averages the ratio of the densities with and without an effect, which serves every
/// covariate. Eight chains share the `iterations`, each after a burn-in of a quarter of its share.
pub(super) fn score(model: &Model, counts: &Counts, iterations: usize, seed: u64) -> Scores {
    // Seeded by the counts, so that a SNP's result does not depend on its place.
    let bytes: Vec<u8> = counts.iter().flat_map(|&(y, n)| [y, n]).flat_map(u32::to_le_bytes).collect();
    let rng = &mut stream(seed, "bayenv chains", xxhash_rust::xxh3::xxh3_64(&bytes));
    let (factor, shape, k) = (pack(&model.factor), model.assumptions.eps_shape, counts.len());
    let whitened =
        |values: &[f64]| model.factor.solve_lower_triangular_unchecked(&DVector::from_column_slice(&values[..k]));
    let covariates: Vec<DVector<f64>> = model.covariates.iter().map(|covariate| whitened(&covariate.values)).collect();
    let mut chains = start([counts; CHAINS], &model.omega, &model.assumptions, rng);
    whiten(&factor, &mut chains);
    advance(&factor, shape, &mut chains, iterations / CHAINS / 4, GAIN);

    let (draws, zero) = (iterations.div_ceil(CHAINS * THINNING), F64x8::splat(0.0));
    let mut moments = [[zero; 2]; 2];
    let mut ratios = vec![[Ratios { scale: f64::NEG_INFINITY, sums: [0.0; 3] }; CHAINS]; covariates.len()];
    for _ in 0..draws {
        advance(&factor, shape, &mut chains, THINNING, 0.0);
        let precision = F64x8::splat(1.0) / (chains.eps * (F64x8::splat(1.0) - chains.eps));
        let xtx = chains.white.iter().fold(zero, |sum, &white| sum + white * white) * precision;
        for (moments, value) in moments.iter_mut().zip([xtx, chains.eps]) {
            *moments = [moments[0] + value, moments[1] + value * value];
        }
        for ((values, covariate), ratios) in covariates.iter().zip(&model.covariates).zip(&mut ratios) {
            let s = chains.white.iter().zip(values).fold(zero, |sum, (&white, &value)| sum + white * value);
            add_ratios(&(s * precision), &(precision * values.norm_squared()), covariate.beta_max, ratios);
        }
    }

    let (draws, root) = (draws as f64, (CHAINS as f64).sqrt());
    let r_hat = moments.iter().map(|[sums, squares]| r_hat(&sums.0, &squares.0, draws)).fold(1.0, f64::max);
    let association = |chains: &[Ratios; CHAINS]| {
        let log_total = log_sum_exp(chains.iter().map(|chain| chain.scale + chain.sums[0].ln()));
        let shares = |term: usize| chains.map(|chain| chain.sums[term] * (chain.scale - log_total).exp());
        let [beta, second] = [1, 2].map(|term| shares(term).iter().sum::<f64>());
        let error = mean_sd(&shares(0)).1 * root / std::f64::consts::LN_10;
        Association {
            log10_bf: (log_total - (draws * CHAINS as f64).ln()) / std::f64::consts::LN_10,
            beta,
            beta_sd: (second - beta * beta).max(0.0).sqrt(),
            converged: r_hat < MAX_R_HAT && error < MAX_ERROR,
            diagnostics: Some(Diagnostics { r_hat, error }),
        }
    };
    let (xtx, spread) = mean_sd(&(moments[0][0] * (1.0 / draws)).0);
    Scores {
        xtx,
        converged: r_hat < MAX_R_HAT,
        diagnostics: Some(Diagnostics { r_hat, error: spread / root }),
        associations: ratios.iter().map(association).collect(),
    }
}

/// The posterior mean of Ω, by Gibbs draws between Metropolis steps of every SNP. Half of the `iterations` are burn-in.
/// `tick` is called after each draw.
pub fn sample_omega(
    snps: &[&Counts],
    assumptions: &Assumptions,
    iterations: usize,
    seed: u64,
    tick: &(dyn Fn() + Sync),
) -> Result<OmegaFit> {
    let k = snps.first().map_or(0, |snp| snp.len());
    if snps.len() <= k {
        return Err(Error::Unsupported("sampling Ω needs more polymorphic sites than populations".into()));
    }
    let singular = || Error::Unsupported("the chain for Ω reached a singular matrix; use --method ep".into());
    let mut omega = moment_estimate(snps);
    let block = |(index, snps): (usize, &[&Counts])| {
        // Spare lanes repeat a SNP, with no weight.
        let lanes = std::array::from_fn(|lane| snps[lane % snps.len()]);
        let weights = Lanes(std::array::from_fn(|lane| f64::from(lane < snps.len())));
        (start(lanes, &omega, assumptions, &mut stream(seed, "omega chains", index as u64)), weights)
    };
    let mut blocks: Vec<(Chains, F64x8)> = snps.par_chunks(CHAINS).enumerate().map(block).collect();
    let (rng, freedom) = (&mut stream(seed, "omega draws", 0), assumptions.omega_df + snps.len() as f64);
    let quarter = iterations.div_ceil(8 * OMEGA_STEPS).max(2);
    // For each quarter of the kept draws: their sum, and the sum of their squares.
    let mut quarters = vec![[DMatrix::zeros(k, k), DMatrix::zeros(k, k)]; 4];
    for draw in 0..8 * quarter {
        let (root, shape) = (omega.cholesky().ok_or_else(singular)?, assumptions.omega_shape(k));
        let weight = assumptions.omega_df * prior_scale(root.solve(&shape).trace(), k, snps.len() as f64);
        let (factor, kept) = (pack(&root.l()), (draw / quarter).checked_sub(4));
        let sweep = |blocks: &mut [(Chains, F64x8)]| {
            let mut lower = vec![F64x8::splat(0.0); factor.lower.len()];
            for (chains, weights) in blocks {
                whiten(&factor, chains);
                advance(&factor, assumptions.eps_shape, chains, OMEGA_STEPS, if kept.is_some() { 0.0 } else { GAIN });
                add_scatter(chains, weights, &mut lower);
            }
            lower.into_iter().map(F64x8::sum).collect::<Vec<f64>>()
        };
        // Fixed groups, summed in order, keep the result the same on any number of threads.
        let parts: Vec<Vec<f64>> = blocks.par_chunks_mut(32).map(sweep).collect();
        let scatter = DMatrix::from_fn(k, k, |i, j| {
            parts.iter().map(|part| part[i.max(j) * (i.max(j) + 1) / 2 + i.min(j)]).sum::<f64>()
        });
        omega = inverse_wishart(scatter + shape * weight, freedom, rng).ok_or_else(singular)?;
        if let Some([sum, squares]) = kept.map(|kept| &mut quarters[kept]) {
            *sum += &omega;
            *squares += omega.component_mul(&omega);
        }
        tick();
    }
    let entry = |at: usize| {
        let [sums, squares] = [0, 1].map(|power| quarters.iter().map(|quarter| quarter[power][at]).collect::<Vec<_>>());
        r_hat(&sums, &squares, quarter as f64)
    };
    let r_hat = mean(&(0..k * k).map(entry).collect::<Vec<_>>());
    let omega = quarters.iter().map(|quarter| &quarter[0]).sum::<DMatrix<f64>>() / (4 * quarter) as f64;
    Ok(OmegaFit { omega, passes: 8 * quarter, converged: r_hat < MAX_R_HAT, r_hat: Some(r_hat) })
}

/// By Bartlett's decomposition: with `S = L L'` and `A A' ~ Wishart(I)`, the draw is `L (A A')⁻¹ L'`.
fn inverse_wishart(scale: DMatrix<f64>, freedom: f64, rng: &mut Stream) -> Option<DMatrix<f64>> {
    let mut bartlett = DMatrix::zeros(scale.nrows(), scale.nrows());
    for i in 0..scale.nrows() {
        bartlett[(i, i)] = rng.sample(ChiSquared::new(freedom - i as f64).ok()?).sqrt();
        (0..i).for_each(|j| bartlett[(i, j)] = rng.sample(StandardNormal));
    }
    let root = bartlett.solve_lower_triangular(&scale.cholesky()?.l().transpose())?;
    Some(root.tr_mul(&root))
}
