//! The Gaussian that a SNP's sites give at one ε: `Σ = (Q/v + diag(τ))⁻¹` and `μ = Σ r`.
//!
//! Inverting costs K³. But in units of `v` the matrices of one SNP differ only on the diagonal, and by little, so one
//! inverse `S`, the anchor, serves its neighbours at K² each. With a change δ of the diagonal, `s = diag(S)`,
//! `d = δ / (1 + δ s)` and `q_k = Σ_{j≠k} S_kj² d_j`:
//!
//! ```text
//! 1/Σ_kk ≈ 1/s_k + δ_k + q_k/s_k²          ln |Σ⁻¹ S| ≈ Σ_k ln(1 + δ_k s_k) − d_k q_k / 2
//! ```
//!
//! These are exact in each population's own change, and lack only the terms that join three populations. Means are
//! exact, by conjugate gradients.

use crate::kernel::dense::dot_padded;
use crate::kernel::lanes::F64x8;
use crate::kernel::multiversion;
use crate::kernel::symmetric::{self, Pivots, Symmetric};

/// Past this [`Fit::error`] the series is no guide even to the next sweep.
const LARGEST_ERROR: f64 = 4.0;
/// So too if it moves the precision of a cavity by more than this share.
const LARGEST_CAVITY_CHANGE: f64 = 0.5;
const MAX_STEPS: usize = 100;

/// The Gaussian prior: `Q = Ω⁻¹`, padded with the identity.
#[derive(Clone, Debug)]
pub struct Prior {
    pub populations: usize,
    pub stride: usize,
    pub precision: Symmetric,
    pub log_det_omega: f64,
}

/// The exact Σ for one `v` and τ.
#[derive(Clone, Debug, Default)]
pub struct Anchor {
    pub v: f64,
    pub tau: Vec<f64>,
    pub sigma: Symmetric,
    variances: Vec<f64>,
    log_det: f64,
    /// The size of each population's correlations with all the others. Empty until a neighbour needs it.
    coupling: Vec<f64>,
}

/// The sites at one ε, and the Gaussian that they give for `θ − ε 1`.
#[derive(Clone, Debug, Default)]
pub struct Fit {
    pub eps: f64,
    pub tau: Vec<f64>,
    pub nu: Vec<f64>,
    /// The index of its anchor, once it has one.
    pub anchor: Option<usize>,
    /// δ, which is empty at the anchor itself.
    change: Vec<f64>,
    /// An estimate of what the series leaves out of `Σ_k Σ_kk / s_k`, and so of XtX. The log evidence loses far less.
    pub error: f64,
    /// The diagonal of Σ.
    pub variances: Vec<f64>,
    pub mu: Vec<f64>,
    /// `r = ν − ε τ`, so that `μ = Σ r`.
    pub r: Vec<f64>,
    /// The log of the integral of the prior times the sites.
    pub log_gaussian: f64,
}

/// Scratch space.
#[derive(Clone, Debug, Default)]
pub struct Solver {
    pivots: Pivots,
    /// What the last solution leaves of its right side.
    residual: Vec<f64>,
    preconditioned: Vec<f64>,
    direction: Vec<f64>,
    /// `S⁻¹ direction`.
    image: Vec<f64>,
}

impl Fit {
    pub fn copy_sites(&mut self, other: &Self) {
        self.eps = other.eps;
        self.anchor = other.anchor;
        self.tau.clone_from(&other.tau);
        self.nu.clone_from(&other.nu);
        self.mu.clone_from(&other.mu);
    }

    pub fn v(&self) -> f64 {
        self.eps * (1.0 - self.eps)
    }

    /// `E[d' Q d] / v`. Since `Q/v = Σ⁻¹ − diag(τ)`, it is `Σ_k (1 − τ_k Σ_kk + μ_k (r_k − τ_k μ_k))`.
    pub fn xtx(&self, populations: usize) -> f64 {
        let term =
            |k: usize| 1.0 - self.tau[k] * self.variances[k] + self.mu[k] * (self.r[k] - self.tau[k] * self.mu[k]);
        (0..populations).map(term).sum()
    }

    /// `sum += weight (Σ + μ μ') / v`. Away from the anchor a covariance shrinks by its two populations' own changes.
    pub fn add_moment(&self, anchor: &Anchor, weight: f64, sum: &mut Symmetric) {
        let scale = weight / self.v();
        if self.change.is_empty() {
            return symmetric::add_moment(sum, scale, Some(&anchor.sigma), &self.mu);
        }
        let root = (self.v() / anchor.v).sqrt();
        let sides: Vec<f64> = self.change.iter().zip(&anchor.variances).map(|(d, s)| root / (1.0 + d * s)).collect();
        symmetric::add_rescaled_moment(sum, scale, &anchor.sigma, &sides, &self.mu);
        for (k, side) in sides.iter().enumerate() {
            sum.add_to_diagonal(k, scale * (self.variances[k] - side * side * anchor.variances[k]));
        }
    }

    #[inline(always)]
    fn prepare(&mut self, stride: usize) {
        for vector in [&mut self.r, &mut self.mu, &mut self.variances] {
            vector.resize(stride, 0.0);
        }
        for at in (0..stride).step_by(8) {
            // Hiding the index stops the compiler from vectorising across vectors, with slow gathers.
            let at = std::hint::black_box(at);
            (F64x8::load(&self.nu[at..]) - F64x8::load(&self.tau[at..]) * self.eps).store(&mut self.r[at..]);
        }
    }

    /// `log_det` is that of `Q/v + diag(τ)`, with τ scaled to this `v`.
    #[inline(always)]
    fn set_evidence(&mut self, prior: &Prior, log_det: f64, v: f64) {
        let quadratic = dot_padded(&self.r, &self.mu);
        self.log_gaussian = (quadratic - log_det - prior.log_det_omega - prior.stride as f64 * v.ln()) / 2.0;
    }
}

multiversion! {
    /// Solves `fit` exactly, and makes `anchor` its inverse.
    pub fn invert(prior: &Prior, fit: &mut Fit, anchor: &mut Anchor, solver: &mut Solver) {
        fit.prepare(prior.stride);
        fit.change.clear();
        fit.error = 0.0;
        anchor.v = fit.v();
        anchor.tau.clone_from(&fit.tau);
        anchor.coupling.clear();
        anchor.log_det = symmetric::invert(&prior.precision, 1.0 / anchor.v, &fit.tau, &mut anchor.sigma, &mut solver.pivots);
        symmetric::product(&anchor.sigma, &fit.r, &mut fit.mu);
        anchor.sigma.diagonal(&mut fit.variances);
        anchor.variances.clone_from(&fit.variances);
        fit.set_evidence(prior, anchor.log_det, anchor.v);
    }
}

multiversion! {
    /// Solves `fit` from `anchor`, or returns false if that is too far. Its μ is the first guess. No site's pull is
    /// left wrong by more than `√tolerance` standard deviations, and ν takes up the rest, so that μ is exact for it.
    pub fn update(prior: &Prior, fit: &mut Fit, anchor: &mut Anchor, tolerance: f64, solver: &mut Solver) -> bool {
        let (stride, ratio, one) = (prior.stride, fit.v() / anchor.v, F64x8::splat(1.0));
        fit.prepare(stride);
        fit.change.resize(stride, 0.0);
        solver.resize(stride);
        if anchor.coupling.is_empty() {
            anchor.measure_coupling(solver);
        }
        let Solver { direction: damped, image: spread, .. } = solver;
        for at in (0..stride).step_by(8) {
            let change = F64x8::load(&fit.tau[at..]) * ratio - F64x8::load(&anchor.tau[at..]);
            change.store(&mut fit.change[at..]);
            (change / (change * F64x8::load(&anchor.variances[at..]) + 1.0)).store(&mut damped[at..]);
        }
        symmetric::squared_product(&anchor.sigma, damped, spread);
        let [mut log_det, mut error, mut excess] = [F64x8::splat(0.0); 3];
        for at in (0..stride).step_by(8) {
            let load = |vector: &[f64]| F64x8::load(&vector[at..]);
            let (s, d, change) = (load(&anchor.variances), load(damped), load(&fit.change));
            let (q, precision) = (load(spread) - s * s * d, one / s);
            let gain = q * precision * precision;
            (one * ratio / (precision + change + gain)).store(&mut fit.variances[at..]);
            log_det = log_det + (change * s + 1.0).ln() - d * q * 0.5;
            let own = (d * s).map(f64::abs);
            error = error + (gain * s).map(f64::abs) * own * own.max(one) * load(&anchor.coupling);
            excess = excess.max(gain.map(f64::abs) - (precision - load(&anchor.tau)) * LARGEST_CAVITY_CHANGE);
        }
        fit.error = error.sum();
        if fit.error.is_nan() || fit.error > LARGEST_ERROR || excess.sum() > 0.0 {
            return false;
        }
        solver.solve(anchor, &fit.change, &fit.r, ratio, tolerance * ratio, &mut fit.mu);
        for at in (0..stride).step_by(8) {
            let rest = F64x8::load(&solver.residual[at..]) * (1.0 / ratio);
            (F64x8::load(&fit.r[at..]) - rest).store(&mut fit.r[at..]);
            (F64x8::load(&fit.nu[at..]) - rest).store(&mut fit.nu[at..]);
        }
        fit.set_evidence(prior, anchor.log_det + log_det.sum(), anchor.v);
        true
    }
}

/// Sets `response` to `∂μ/∂β = Σ Q Y / v`, given `weighted = Q Y`, and returns the information on β, `Y' T response`.
#[inline(always)]
pub fn respond(
    fit: &Fit,
    anchor: &Anchor,
    values: &[f64],
    weighted: &[f64],
    response: &mut [f64],
    solver: &mut Solver,
) -> f64 {
    let (scale, mut information) = (1.0 / anchor.v, F64x8::splat(0.0));
    if fit.change.is_empty() {
        symmetric::product(&anchor.sigma, weighted, response);
    } else {
        response.fill(0.0);
        solver.solve(anchor, &fit.change, weighted, 1.0, 1e-9 * anchor.v * dot_padded(values, weighted), response);
    }
    for at in (0..response.len()).step_by(8) {
        let (slope, value) = (F64x8::load(&response[at..]) * scale, F64x8::load(&values[at..]));
        slope.store(&mut response[at..]);
        information = information + F64x8::load(&fit.tau[at..]) * slope * value;
        if !fit.change.is_empty() {
            // Since Σ T Y = Y − response, this removes the residual's error of first order.
            information = information + (value - slope) * F64x8::load(&solver.residual[at..]) * (1.0 / fit.v());
        }
    }
    information.sum().max(0.0)
}

impl Anchor {
    /// The sum of a row of correlations is near the largest eigenvalue if they are positive, and its norm if they are not.
    #[inline(always)]
    fn measure_coupling(&mut self, solver: &mut Solver) {
        let Solver { direction: scales, image: sums, residual: precisions, preconditioned: squares, .. } = solver;
        for (k, variance) in self.variances.iter().enumerate() {
            precisions[k] = 1.0 / variance;
            scales[k] = precisions[k].sqrt();
        }
        symmetric::product(&self.sigma, scales, sums);
        symmetric::squared_product(&self.sigma, precisions, squares);
        let size = |k: usize| (sums[k] * scales[k] - 1.0).abs().max((squares[k] * precisions[k] - 1.0).abs().sqrt());
        self.coupling.extend((0..self.variances.len()).map(size));
    }
}

impl Solver {
    #[inline(always)]
    fn resize(&mut self, stride: usize) {
        for vector in [&mut self.residual, &mut self.preconditioned, &mut self.direction, &mut self.image] {
            vector.resize(stride, 0.0);
        }
    }

    /// Solves `(S⁻¹ + diag(δ)) x = scale b` from the guess `x`, by conjugate gradients preconditioned with `S`, until
    /// each `residual_k² s_k` is within `tolerance`. A step takes one product, since `S⁻¹ (S residual)` is known.
    #[inline(always)]
    fn solve(&mut self, anchor: &Anchor, change: &[f64], b: &[f64], scale: f64, tolerance: f64, x: &mut [f64]) {
        let Self { residual, preconditioned, direction, image, .. } = self;
        let (stride, zero) = (x.len(), F64x8::splat(0.0));
        let load = |vector: &[f64], at: usize| F64x8::load(&vector[at..]);
        for at in (0..stride).step_by(8) {
            let pull = load(change, at) * load(x, at);
            pull.store(&mut residual[at..]);
            (load(b, at) * scale - pull).store(&mut image[at..]);
        }
        symmetric::product(&anchor.sigma, image, x);
        for at in (0..stride).step_by(8) {
            (load(residual, at) - load(change, at) * load(x, at)).store(&mut residual[at..]);
            zero.store(&mut direction[at..]);
        }
        let mut last_norm = f64::INFINITY;
        for _ in 0..MAX_STEPS {
            let mut largest = zero;
            for at in (0..stride).step_by(8) {
                largest = largest.max(load(residual, at) * load(residual, at) * load(&anchor.variances, at));
            }
            if largest.0.iter().all(|&size| size <= tolerance) {
                break;
            }
            symmetric::product(&anchor.sigma, residual, preconditioned);
            let norm = dot_padded(residual, preconditioned);
            let (carry, mut curvature) = (norm / last_norm, zero);
            for at in (0..stride).step_by(8) {
                let along = load(preconditioned, at) + load(direction, at) * carry;
                let back = load(residual, at) + load(image, at) * carry;
                along.store(&mut direction[at..]);
                back.store(&mut image[at..]);
                curvature = curvature + along * (back + load(change, at) * along);
            }
            let length = norm / curvature.sum();
            for at in (0..stride).step_by(8) {
                let along = load(direction, at);
                (load(x, at) + along * length).store(&mut x[at..]);
                (load(residual, at) - (load(image, at) + load(change, at) * along) * length).store(&mut residual[at..]);
            }
            last_norm = norm;
        }
    }
}
