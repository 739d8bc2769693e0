//! Expectation propagation at one value of ε.
//!
//! Each likelihood is replaced by a site `exp(−τ t²/2 + ν t)`. Vectors are padded to a multiple of 8 with populations
//! that have no data.

use crate::kernel::dense::{dot_padded, invert_positive_definite, symmetric_product};
use crate::kernel::lanes::F64x8;
use crate::kernel::multiversion;
use crate::kernel::tilted::{self, GAUSS_LEGENDRE};

const MAX_SWEEPS: usize = 200;
/// XtX is first order in the residual, while the evidence is second order and can stop sooner.
const NULL_TOLERANCE: f64 = 0.005;
const EFFECT_TOLERANCE: f64 = 0.02;

/// The Gaussian prior: `Q = Ω⁻¹` with padded rows.
#[derive(Clone, Debug)]
pub struct Prior {
    pub populations: usize,
    pub stride: usize,
    pub precision: Vec<f64>,
    pub log_det_omega: f64,
}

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
    pub y: Vec<f64>,
    pub n: Vec<f64>,
}

/// The sites at one ε, and the Gaussian that they give for `θ − ε 1`.
#[derive(Clone, Debug, Default)]
pub struct Fit {
    pub eps: f64,
    pub tau: Vec<f64>,
    pub nu: Vec<f64>,
    pub sigma: Vec<f64>,
    pub mu: Vec<f64>,
    pub log_evidence: f64,
    /// The posterior mean and variance of β, when a covariate was fitted.
    pub beta: (f64, f64),
    pub converged: bool,
}

/// Scratch vectors.
#[derive(Clone, Debug, Default)]
pub struct Scratch([Vec<f64>; 7]);

multiversion! {
    /// Iterates the sites of `fit` to their fixed point, with β as one more latent variable if there is a covariate.
    pub fn propagate(
        prior: &Prior,
        data: &Data,
        covariate: Option<&Covariate>,
        fit: &mut Fit,
        scratch: &mut Scratch,
    ) {
        let (k, stride, eps) = (prior.populations, prior.stride, fit.eps);
        let v = eps * (1.0 - eps);
        scratch.0.iter_mut().for_each(|vector| vector.resize(stride, 0.0));
        let [pivots, r, means, variances, response, tau_target, nu_target] = &mut scratch.0;
        fit.sigma.resize(k * stride, 0.0);
        fit.mu.resize(stride, 0.0);
        let constant = prior.log_det_omega + k as f64 * v.ln();
        let tolerance = if covariate.is_some() { EFFECT_TOLERANCE } else { NULL_TOLERANCE };
        let (mut damping, mut last_residual) = (1.0f64, f64::INFINITY);
        let (zero, one) = (F64x8::splat(0.0), F64x8::splat(1.0));

        for sweep in 0..MAX_SWEEPS {
            for (to, from) in fit.sigma.chunks_exact_mut(8).zip(prior.precision.chunks_exact(8)) {
                (F64x8::load(from) * (1.0 / v)).store(to);
            }
            for (i, r) in r[..k].iter_mut().enumerate() {
                fit.sigma[i * stride + i] += fit.tau[i];
                *r = fit.nu[i] - eps * fit.tau[i];
            }
            let log_det = invert_positive_definite(&mut fit.sigma, pivots);
            symmetric_product(&fit.sigma, r, &mut fit.mu);
            let mut log_evidence = (dot_padded(r, &fit.mu) - log_det - constant) / 2.0;
            means.copy_from_slice(&fit.mu);
            variances[k..].fill(1.0);
            for (i, variance) in variances[..k].iter_mut().enumerate() {
                *variance = fit.sigma[i * stride + i];
            }
            if let Some(covariate) = covariate {
                let (log_mean, mean, variance) = effect_given_sites(covariate, fit, response);
                log_evidence += log_mean;
                fit.beta = (mean, variance);
                for i in 0..k {
                    means[i] += response[i] * mean;
                    variances[i] += response[i] * response[i] * variance;
                }
            }

            let (mut residuals, mut corrections) = (zero, zero);
            for at in (0..stride).step_by(8) {
                let load = |vector: &[f64]| F64x8::load(&vector[at..]);
                let (p, w, n) = (load(means), load(variances), load(&data.n));
                let precision = one / w;
                let cavity_precision = (precision - load(&fit.tau)).max(precision * 1e-12);
                let c = one / cavity_precision;
                let m = c * (p * precision - load(r));
                let tilted = tilted::moments(&(m + eps), &c, &load(&data.y), &n);
                let normaliser = (w * cavity_precision).ln() + p * p * precision - m * m * cavity_precision;
                corrections = corrections + with_data(n, tilted.log_mass - normaliser * 0.5);
                let (shift, spread) = (tilted.mean - eps - p, tilted.variance * precision - 1.0);
                residuals = residuals.max(with_data(n, shift * shift * precision + spread * spread * 0.5));
                let tau = (one / tilted.variance - cavity_precision).max(zero);
                with_data(n, tau).store(&mut tau_target[at..]);
                let nu = tilted.mean * (tau + cavity_precision) - (m + eps) * cavity_precision;
                with_data(n, nu).store(&mut nu_target[at..]);
            }
            fit.log_evidence = log_evidence + corrections.sum();
            let residual = residuals.0.into_iter().fold(0.0, f64::max);
            fit.converged = residual < tolerance * tolerance;
            if fit.converged {
                return;
            }
            if sweep >= 2 && residual > 0.6 * last_residual {
                damping = (damping * 0.7).max(0.3);
            }
            last_residual = residual;
            for i in 0..k {
                fit.tau[i] += damping * (tau_target[i] - fit.tau[i]);
                fit.nu[i] += damping * (nu_target[i] - fit.nu[i]);
            }
        }
    }
}

multiversion! {
    /// What β adds to the log evidence of a null fit whose sites stay as they are, and its mean and variance.
    pub fn shared_effect(covariate: &Covariate, fit: &Fit, scratch: &mut Scratch) -> (f64, f64, f64) {
        effect_given_sites(covariate, fit, &mut scratch.0[4])
    }
}

/// Given the sites, the evidence is Gaussian in β: `Z(β) = Z(0) exp(s β − h β²/2)`. `response` becomes `∂μ/∂β`.
#[inline(always)]
fn effect_given_sites(covariate: &Covariate, fit: &Fit, response: &mut [f64]) -> (f64, f64, f64) {
    let (v, mut h) = (fit.eps * (1.0 - fit.eps), 0.0);
    symmetric_product(&fit.sigma, &covariate.weighted, response);
    for ((response, tau), value) in response.iter_mut().zip(&fit.tau).zip(&covariate.values) {
        *response /= v;
        h += tau * *response * value;
    }
    effect_integral(dot_padded(&covariate.weighted, &fit.mu) / v, h.max(0.0), covariate.beta_max)
}

/// `x` in the lanes of populations that have data, and 0 in the others.
#[inline(always)]
fn with_data(n: F64x8, x: F64x8) -> F64x8 {
    x.zip(n, |x, n| if n > 0.0 { x } else { 0.0 })
}

/// For the density `exp(s β − h β²/2)` on (−b, b): the log of its mean height, and the mean and variance of β.
#[inline(always)]
pub fn effect_integral(s: f64, h: f64, b: f64) -> (f64, f64, f64) {
    const DROP: f64 = 13.0;
    let mode = if s.abs() >= h * b { b.copysign(s) } else { s / h };
    let slope = s - h * mode;
    let reach = 2.0 * DROP / (slope.abs() + (slope * slope + 2.0 * DROP * h).sqrt());
    let (low, high) = ((mode - reach).max(-b), (mode + reach).min(b));
    let [mut mass, mut first, mut second] = [F64x8::splat(0.0); 3];
    for half in GAUSS_LEGENDRE.chunks_exact(8) {
        let (mut nodes, mut weights) = (F64x8::splat(0.0), F64x8::splat(0.0));
        for (lane, &(node, weight)) in half.iter().enumerate() {
            (nodes.0[lane], weights.0[lane]) = (node, weight);
        }
        let offset = nodes * (high - low) + (low - mode);
        let value = (offset * (offset * (-0.5 * h) + slope)).exp() * weights;
        mass = mass + value;
        first = first + value * offset;
        second = second + value * offset * offset;
    }
    let mass = mass.sum();
    let shift = first.sum() / mass;
    let log_mean = mode * (s - 0.5 * h * mode) + (mass * (high - low) / (2.0 * b)).ln();
    (log_mean, mode + shift, (second.sum() / mass - shift * shift).max(0.0))
}
