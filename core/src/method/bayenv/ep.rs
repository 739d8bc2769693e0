//! Expectation propagation for one SNP at one value of ε, with its populations in the lanes.
//!
//! Each likelihood is replaced by a site `exp(−τ t²/2 + ν t)`. Vectors are padded to a multiple of 8 with populations
//! that have no data.

use std::f32::consts::TAU;

use super::effect::Effect;
use super::gaussian::{self, Anchor, Fit, Prior, Solver};
use super::walk::{EFFECT_TOLERANCE, LIGHT_TOLERANCE, MAX_SWEEPS, NULL_TOLERANCE};
use crate::kernel::dense::dot_padded;
use crate::kernel::lanes::{F32x16, F64x8};
use crate::kernel::multiversion;
use crate::kernel::tilted::{self, Binomial, Moments, Stages, Tilted};

/// The most that a fit's [`Fit::error`], times that weight, may be.
const SERIES_TOLERANCE: f64 = 0.3;
/// A fit whose series is too rough gets an anchor of its own once its sites are this near their fixed point.
const ANCHOR_TOLERANCE: f64 = 0.1;
/// A fit that is still unsettled after this many sweeps goes on with exact inverses.
const SERIES_SWEEPS: usize = 20;

/// A standardised covariate `Y`, with `Q Y` and the bound on β.
#[derive(Clone, Debug)]
pub struct Covariate {
    pub values: Vec<f64>,
    pub weighted: Vec<f64>,
    pub beta_max: f64,
}

/// One SNP's counts.
#[derive(Clone, Debug, Default)]
pub struct Data {
    /// Sixteen populations in each.
    pub samples: Vec<Binomial>,
    pub frequencies: Vec<f64>,
    pub n: Vec<f64>,
}

/// What a fit says of the counts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Marginal {
    /// The log of their marginal likelihood.
    pub log: f64,
    /// The posterior mean and variance of β, when a covariate was fitted.
    pub beta: (f64, f64),
    /// XtX by the tilted moments, under the null.
    pub xtx: f64,
    pub converged: bool,
}

/// Those of eight populations' θ.
#[derive(Clone, Copy, Debug)]
struct Marginals {
    mean: F64x8,
    precision: F64x8,
    cavity_precision: F64x8,
    /// The site's, at the mean.
    slope: F64x8,
}

#[derive(Clone, Debug, Default)]
pub struct Scratch {
    /// The SNP's anchors are the first `anchored` of these.
    pub anchors: Vec<Anchor>,
    pub anchored: usize,
    solver: Solver,
    stages: Stages,
    marginals: Vec<Marginals>,
    cavities: Vec<Tilted>,
    tilted: Vec<Moments>,
    /// The `(τ, ν)` that would match the tilted moments.
    targets: Vec<(F64x8, F64x8)>,
    response: Vec<f64>,
}

/// One SNP under one model, with β as one more latent variable if there is a covariate.
#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub prior: &'a Prior,
    pub data: &'a Data,
    pub covariate: Option<&'a Covariate>,
    /// The log evidence that would give this ε as much weight as the best so far.
    pub heaviest: f64,
    pub reuse_inverses: bool,
}

impl Problem<'_> {
    /// Iterates the sites of `fit` to their fixed point. With `start`, they begin from that finished fit, and `fit` is
    /// only scratch space.
    pub fn propagate(&self, start: Option<&Fit>, fit: &mut Fit, scratch: &mut Scratch) -> Marginal {
        let tolerance = if self.covariate.is_some() { EFFECT_TOLERANCE } else { NULL_TOLERANCE };
        let (mut damping, mut last_residual, mut sweep) = (1.0f64, f64::INFINITY, 0);
        let (mut own_anchor, mut new_anchor) = (None, false);
        loop {
            let solved = start.filter(|_| sweep == 0);
            if solved.is_none() {
                let exact = !self.reuse_inverses || new_anchor || sweep >= SERIES_SWEEPS;
                self.solve(fit, exact, (0.01 * last_residual).min(1e-3), &mut own_anchor, scratch);
            }
            let (marginal, residual) = match_moments(self, solved.unwrap_or(fit), scratch);
            let weight = (marginal.log - self.heaviest).exp().min(1.0);
            let settled = residual < LIGHT_TOLERANCE * LIGHT_TOLERANCE && residual * weight < tolerance * tolerance;
            let rough = solved.unwrap_or(fit).error * weight > SERIES_TOLERANCE;
            let converged = settled && !rough;
            if converged || sweep + 1 == MAX_SWEEPS {
                return Marginal { converged, ..marginal };
            }
            if let Some(solved) = solved {
                fit.copy_sites(solved);
            }
            if sweep >= 2 && residual > 0.6 * last_residual && !new_anchor {
                damping = (damping * 0.7).max(0.3);
            }
            new_anchor = rough && (settled || residual < ANCHOR_TOLERANCE * ANCHOR_TOLERANCE);
            (last_residual, sweep) = (residual, sweep + 1);
            for ((tau, nu), target) in fit.tau.chunks_exact_mut(8).zip(fit.nu.chunks_exact_mut(8)).zip(&scratch.targets)
            {
                (F64x8::load(tau) + (target.0 - F64x8::load(tau)) * damping).store(tau);
                (F64x8::load(nu) + (target.1 - F64x8::load(nu)) * damping).store(nu);
            }
        }
    }

    /// Finds the Gaussian of `fit`, from its anchor if it can. It may overwrite only an anchor that is its `own`.
    fn solve(&self, fit: &mut Fit, exact: bool, tolerance: f64, own: &mut Option<usize>, scratch: &mut Scratch) {
        let Scratch { anchors, anchored, solver, .. } = scratch;
        let near = fit.anchor.filter(|_| !exact);
        if near.is_some_and(|near| gaussian::update(self.prior, fit, &mut anchors[near], tolerance, solver)) {
            return;
        }
        let index = *own.get_or_insert(*anchored);
        *anchored = index + 1;
        if anchors.len() == index {
            anchors.push(Anchor::default());
        }
        fit.anchor = Some(index);
        gaussian::invert(self.prior, fit, &mut anchors[index], solver);
    }
}

impl Scratch {
    /// That of a solved fit.
    pub fn anchor(&self, fit: &Fit) -> &Anchor {
        &self.anchors[fit.anchor.unwrap_or_default()]
    }
}

multiversion! {
    /// Sets the sites' targets, and returns the evidence with the largest squared gap between a marginal and its
    /// tilted density.
    fn match_moments(problem: &Problem, fit: &Fit, scratch: &mut Scratch) -> (Marginal, f64) {
        let (data, eps, zero, one) = (problem.data, fit.eps, F64x8::splat(0.0), F64x8::splat(1.0));
        scratch.response.resize(problem.prior.stride, 0.0);
        let (log_ratio, beta, beta_variance) = match problem.covariate {
            Some(covariate) => effect_given_sites(covariate, fit, scratch),
            None => (0.0, 0.0, 0.0),
        };
        let Scratch { stages, marginals, cavities, tilted, targets, response, .. } = scratch;
        marginals.clear();
        cavities.clear();
        targets.clear();
        let mut corrections = zero;
        for at in (0..problem.prior.stride).step_by(8) {
            let load = |vector: &[f64]| F64x8::load(&vector[at..]);
            let (along, tau, r) = (load(response), load(&fit.tau), load(&fit.r));
            let mean = load(&fit.mu) + along * beta;
            let precision = one / (load(&fit.variances) + along * along * beta_variance);
            let cavity_precision = (precision - tau).max(precision * 1e-12);
            corrections = corrections - mean * (r - tau * mean * 0.5);
            marginals.push(Marginals { mean: mean + eps, precision, cavity_precision, slope: r - tau * mean });
        }
        for (at, (pair, &sample)) in marginals.chunks(2).zip(&data.samples).enumerate() {
            let (low, high) = (&pair[0], &pair[pair.len() - 1]);
            let frequencies = &data.frequencies[16 * at..];
            cavities.push(Tilted {
                sample,
                centre: F32x16::pair(low.mean - F64x8::load(frequencies), high.mean - F64x8::load(&frequencies[8..])),
                slope: F32x16::pair(zero - low.slope, zero - high.slope),
                precision: F32x16::pair(low.cavity_precision, high.cavity_precision),
            });
        }
        tilted::moments(cavities, stages, tilted);
        let [mut residuals, mut xtx] = [zero; 2];
        for (at, (pair, tilted)) in marginals.chunks(2).zip(tilted.iter()).enumerate() {
            let precisions = F32x16::pair(pair[0].precision, pair[pair.len() - 1].precision);
            let logs = (tilted.height + (tilted.mass * tilted.mass * precisions * (1.0 / TAU)).ln() * 0.5).halves();
            let (shifts, variances) = (tilted.mean.halves(), tilted.variance.halves());
            for (half, &Marginals { mean, precision, cavity_precision, slope }) in pair.iter().enumerate() {
                let n = F64x8::load(&data.n[16 * at + 8 * half..]);
                corrections = corrections + with_data(n, logs[half]);
                let (shift, spread) = (shifts[half], variances[half] * precision - 1.0);
                residuals = residuals.max(with_data(n, shift * shift * precision + spread * spread * 0.5));
                let tau = (one / variances[half] - cavity_precision).max(zero);
                let slope = slope + cavity_precision * shift;
                let nu = slope + tau * (mean + shift);
                xtx = xtx + with_data(n, variances[half] * cavity_precision - 1.0 + (mean + shift - eps) * slope);
                targets.push((with_data(n, tau), with_data(n, nu)));
            }
        }
        let log = fit.log_gaussian + log_ratio + corrections.sum();
        let xtx = xtx.sum() + problem.prior.populations as f64;
        (Marginal { log, beta: (beta, beta_variance), xtx, converged: false }, residuals.0.into_iter().fold(0.0, f64::max))
    }
}

multiversion! {
    /// What β adds to the log evidence of a null fit whose sites stay as they are, and its mean and variance.
    pub fn shared_effect(covariate: &Covariate, fit: &Fit, scratch: &mut Scratch) -> (f64, f64, f64) {
        effect_given_sites(covariate, fit, scratch)
    }
}

/// Its `response` becomes `∂μ/∂β`.
#[inline(always)]
fn effect_given_sites(covariate: &Covariate, fit: &Fit, scratch: &mut Scratch) -> (f64, f64, f64) {
    let Scratch { anchors, response, solver, .. } = scratch;
    let anchor = &anchors[fit.anchor.unwrap_or_default()];
    let h = gaussian::respond(fit, anchor, &covariate.values, &covariate.weighted, response, solver);
    let s = dot_padded(&covariate.weighted, &fit.mu) * (1.0 / fit.v());
    let [s, h, bound] = [s, h, covariate.beta_max].map(|value| F32x16::splat(value as f32));
    Effect::integrate(s, h, bound).of(0)
}

/// `x` in the lanes of populations that have data, and 0 in the others.
#[inline(always)]
fn with_data(n: F64x8, x: F64x8) -> F64x8 {
    x.zip(n, |x, n| if n > 0.0 { x } else { 0.0 })
}
