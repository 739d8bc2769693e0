//! One SNP's XtX and Bayes factors: the trapezoid rule in `u = logit ε` over fits by expectation propagation.

use std::collections::BTreeMap;

use nalgebra::{DMatrix, DVector};

use super::Counts;
use super::ep::{self, Covariate, Data, Fit, Prior, Scratch};
use crate::error::require;
use crate::kernel::dense::{add_scaled_padded, dot_padded, symmetric_product};
use crate::kernel::summary::{log_sum_exp, mean_sd};
use crate::{Error, Result};

/// Nodes are numbered in quarters of the first step, which can be halved twice.
const FIRST_STRIDE: i32 = 4;
/// A walk ends where the log integrand is this far below its maximum.
const DROP: f64 = 8.0;
const MAX_LOGIT: f64 = 30.0;

/// Ω and the covariates to test.
#[derive(Clone, Debug)]
pub struct Model {
    prior: Prior,
    covariates: Vec<Covariate>,
}

/// The evidence that one SNP follows one covariate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Association {
    pub log10_bf: f64,
    /// The posterior mean change in the allele's frequency for one standard deviation of the covariate.
    pub beta: f64,
    pub beta_sd: f64,
    pub converged: bool,
}

/// One SNP's results.
#[derive(Clone, Debug, PartialEq)]
pub struct Scores {
    /// The null posterior mean of `(θ − ε)' Ω⁻¹ (θ − ε) / (ε (1 − ε))`; near the number of populations if neutral.
    pub xtx: f64,
    pub converged: bool,
    pub associations: Vec<Association>,
}

/// Memory reused from one SNP to the next. It carries no numbers across them.
#[derive(Debug, Default)]
pub struct Workspace {
    data: Data,
    scratch: Scratch,
    null: BTreeMap<i32, Fit>,
    spare: Vec<Fit>,
    origin: f64,
    spacing: f64,
}

/// What SNPs contribute to the fit of Ω: `Σ ln p(y)`, `Σ E[d d'/v]` and `Σ e e'` with `d = θ − ε 1`, `e = E[d/√v]`.
pub(super) struct Scatter {
    pub log_likelihood: f64,
    pub second: DMatrix<f64>,
    pub outer: DMatrix<f64>,
}

/// The nodes of one integral, with weights that sum to 1.
struct Quadrature {
    log_integral: f64,
    weights: Vec<(i32, f64)>,
}

impl Model {
    /// The null model. Fails unless Ω is positive definite.
    pub fn new(omega: &DMatrix<f64>) -> Result<Self> {
        let populations = omega.nrows();
        let factor = omega.clone().cholesky().ok_or_else(|| Error::Invalid("Ω is not positive definite".into()))?;
        let (stride, inverse) = (populations.next_multiple_of(8), factor.inverse());
        let mut precision = vec![0.0; populations * stride];
        for (row, column) in precision.chunks_exact_mut(stride).zip(inverse.column_iter()) {
            row[..populations].copy_from_slice(column.as_slice());
        }
        let prior = Prior { populations, stride, precision, log_det_omega: factor.ln_determinant() };
        Ok(Self { prior, covariates: Vec::new() })
    }

    /// Adds a covariate, one value a population, which is scaled to mean 0 and sample standard deviation 1.
    /// β is uniform on `(−beta_max, beta_max)`.
    pub fn add_covariate(&mut self, name: &str, raw: &[f64], beta_max: f64) -> Result<()> {
        require!(beta_max > 0.0 && beta_max <= 1.0, "--beta-max must be above 0 and at most 1");
        require!(raw.len() == self.prior.populations, "covariate {name:?} needs one value for each population");
        let (mean, sd) = mean_sd(raw);
        require!(
            raw.iter().any(|&x| x != raw[0]) && sd.is_normal(),
            "covariate {name:?} is constant over the populations analysed"
        );
        let mut values: Vec<f64> = raw.iter().map(|x| (x - mean) / sd).collect();
        values.resize(self.prior.stride, 0.0);
        let mut weighted = vec![0.0; self.prior.stride];
        symmetric_product(&self.prior.precision, &values, &mut weighted);
        self.covariates.push(Covariate { values, weighted, beta_max });
        Ok(())
    }

    /// How many covariates have been added.
    pub fn covariates(&self) -> usize {
        self.covariates.len()
    }

    /// XtX and a Bayes factor for each covariate, for a polymorphic SNP.
    pub fn score(&self, counts: &Counts, work: &mut Workspace) -> Scores {
        let null = self.integrate_null(counts, work);
        let (mut xtx, mut converged) = (0.0, true);
        let mut pulled = vec![0.0; self.prior.stride];
        for &(node, weight) in &null.weights {
            let fit = &work.null[&node];
            symmetric_product(&self.prior.precision, &fit.mu, &mut pulled);
            let quadratic = dot_padded(&self.prior.precision, &fit.sigma) + dot_padded(&fit.mu, &pulled);
            xtx += weight * quadratic / (fit.eps * (1.0 - fit.eps));
            converged &= fit.converged;
        }
        let associations =
            self.covariates.iter().map(|covariate| self.associate(covariate, null.log_integral, work)).collect();
        Scores { xtx, converged, associations }
    }

    /// Refits every node from its null sites. Sharing those sites is cheaper, but far off when a sample is fixed.
    fn associate(&self, covariate: &Covariate, log_null: f64, work: &mut Workspace) -> Association {
        let mut fit = work.spare.pop().unwrap_or_default();
        let (mut effects, mut converged) = (BTreeMap::new(), true);
        let quadrature = walk(work.origin, work.spacing, |node, stride| {
            self.fit_null(node, stride, work);
            let null = &work.null[&node];
            fit.eps = null.eps;
            fit.tau.clone_from(&null.tau);
            fit.nu.clone_from(&null.nu);
            ep::propagate(&self.prior, &work.data, Some(covariate), &mut fit, &mut work.scratch);
            effects.insert(node, fit.beta);
            converged &= fit.converged;
            log_integrand(&fit)
        });
        work.spare.push(fit);
        let (mut beta, mut second) = (0.0, 0.0);
        for (node, weight) in quadrature.weights {
            let (mean, variance) = effects[&node];
            beta += weight * mean;
            second += weight * (variance + mean * mean);
        }
        let log10_bf = (quadrature.log_integral - log_null) / std::f64::consts::LN_10;
        Association { log10_bf, beta, beta_sd: (second - beta * beta).max(0.0).sqrt(), converged }
    }

    /// Sums the statistics of these SNPs, each counted as often as it occurred.
    pub(super) fn scatter(&self, snps: &[(&Counts, f64)]) -> Scatter {
        let (k, stride) = (self.prior.populations, self.prior.stride);
        let mut work = Workspace::default();
        let (mut log_likelihood, mut second, mut outer) = (0.0, vec![0.0; k * stride], DMatrix::zeros(k, k));
        for &(counts, copies) in snps {
            let quadrature = self.integrate_null(counts, &mut work);
            log_likelihood += copies * quadrature.log_integral;
            let mut mean = vec![0.0; stride];
            for (node, weight) in quadrature.weights {
                let fit = &work.null[&node];
                let v = fit.eps * (1.0 - fit.eps);
                add_scaled_padded(&mut second, copies * weight / v, &fit.sigma);
                for (row, mu) in second.chunks_exact_mut(stride).zip(&fit.mu) {
                    add_scaled_padded(row, copies * weight * mu / v, &fit.mu);
                }
                add_scaled_padded(&mut mean, weight / v.sqrt(), &fit.mu);
            }
            let mean = DVector::from_column_slice(&mean[..k]);
            outer.ger(copies, &mean, &mean, 1.0);
        }
        Scatter { log_likelihood, second: DMatrix::from_fn(k, k, |i, j| second[i * stride + j]), outer }
    }

    /// Fits the first node from a cold start, chooses the step from the curvature there, and walks the null model.
    fn integrate_null(&self, counts: &Counts, work: &mut Workspace) -> Quadrature {
        let (k, stride) = (self.prior.populations, self.prior.stride);
        work.spare.extend(std::mem::take(&mut work.null).into_values());
        let mut fit = work.spare.pop().unwrap_or_default();
        for vector in [&mut work.data.y, &mut work.data.n, &mut fit.tau, &mut fit.nu] {
            vector.clear();
            vector.resize(stride, 0.0);
        }
        let (mut successes, mut trials) = (0.25, 0.5);
        for (i, &(y, n)) in counts.iter().enumerate() {
            let (y, n) = (f64::from(y), f64::from(n));
            (work.data.y[i], work.data.n[i]) = (y, n);
            let f = (y + 0.5) / (n + 1.0);
            let tau = n / (f * (1.0 - f));
            fit.tau[i] = if y == 0.0 || y == n { tau.min(20.0) } else { tau };
            fit.nu[i] = fit.tau[i] * f;
            successes += y / (n + 10.0);
            trials += n / (n + 10.0);
        }
        fit.eps = successes / trials;
        ep::propagate(&self.prior, &work.data, None, &mut fit, &mut work.scratch);

        // Fisher information for u: 2v + v² 1'(T − TΣT)1 + (1 − 4v) tr((TΣ)²)/2, with T = diag(τ).
        let v = fit.eps * (1.0 - fit.eps);
        let (mut location, mut scale) = (0.0, 0.0);
        for (row, tau) in fit.sigma.chunks_exact(stride).zip(&fit.tau) {
            location += tau * (1.0 - dot_padded(row, &fit.tau));
            scale += tau * (0..k).map(|j| row[j] * row[j] * fit.tau[j]).sum::<f64>();
        }
        let information = 2.0 * v + v * v * location.max(0.0) + (1.0 - 4.0 * v) * scale / 2.0;
        work.origin = (fit.eps / (1.0 - fit.eps)).ln();
        work.spacing = (1.2 / information.sqrt()).clamp(1e-4, 1.0) / f64::from(FIRST_STRIDE);
        work.null.insert(0, fit);
        walk(work.origin, work.spacing, |node, stride| {
            self.fit_null(node, stride, work);
            log_integrand(&work.null[&node])
        })
    }

    /// Fits the null model at a node, unless that is done, from the sites of its neighbours `stride` apart.
    fn fit_null(&self, node: i32, stride: i32, work: &mut Workspace) {
        if work.null.contains_key(&node) {
            return;
        }
        let mut fit = work.spare.pop().unwrap_or_default();
        let inward = -node.signum() * stride;
        let near = work.null.get(&(node + inward)).unwrap_or(&work.null[&0]);
        fit.tau.clone_from(&near.tau);
        fit.nu.clone_from(&near.nu);
        if let Some(far) = work.null.get(&(node + 2 * inward)) {
            for i in 0..self.prior.populations {
                let tau = 2.0 * near.tau[i] - far.tau[i];
                if tau > near.tau[i] / 2.0 {
                    (fit.tau[i], fit.nu[i]) = (tau, 2.0 * near.nu[i] - far.nu[i]);
                }
            }
        }
        fit.eps = 1.0 / (1.0 + (-work.origin - f64::from(node) * work.spacing).exp());
        ep::propagate(&self.prior, &work.data, None, &mut fit, &mut work.scratch);
        work.null.insert(node, fit);
    }
}

/// The evidence times the Jacobian of `u`, under a uniform prior on ε.
fn log_integrand(fit: &Fit) -> f64 {
    fit.log_evidence + (fit.eps * (1.0 - fit.eps)).ln()
}

/// Walks outwards from node 0 until the integrand is negligible, and halves the step while its peak is too sharp.
fn walk(origin: f64, spacing: f64, mut log_integrand: impl FnMut(i32, i32) -> f64) -> Quadrature {
    let mut values: BTreeMap<i32, f64> = BTreeMap::new();
    let (mut stride, mut top) = (FIRST_STRIDE, f64::NEG_INFINITY);
    loop {
        for (mut node, step) in [(0, stride), (-stride, -stride)] {
            while (origin + f64::from(node) * spacing).abs() < MAX_LOGIT {
                let value = *values.entry(node).or_insert_with(|| log_integrand(node, stride));
                top = top.max(value);
                let rising_beyond = values.get(&(node + step)).is_some_and(|&next| next > value);
                if value.is_nan() || (value < top - DROP && !rising_beyond) {
                    break;
                }
                node += step;
            }
        }
        let sharp = values.iter().any(|(&node, &value)| {
            let sides = values.get(&(node - stride)).zip(values.get(&(node + stride)));
            value > top - 2.0 && sides.is_some_and(|(left, right)| 2.0 * value - left - right > 3.0)
        });
        if !sharp || stride == 1 {
            break;
        }
        stride /= 2;
    }
    let log_sum = log_sum_exp(values.values().copied());
    Quadrature {
        log_integral: log_sum + (f64::from(stride) * spacing).ln(),
        weights: values.into_iter().map(|(node, value)| (node, (value - log_sum).exp())).collect(),
    }
}
