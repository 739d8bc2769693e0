//! One SNP's XtX and Bayes factors: the trapezoid rule in `u = logit ε` over fits by expectation propagation.

use std::collections::BTreeMap;

use super::ep::{self, Covariate, Data, Marginal, Problem, Scratch};
use super::gaussian::Fit;
use super::model::Algebra;
use super::walk::{DROP, MAX_LOGIT, excess_sharpness, first_step, is_last};
use super::{Association, Counts, Integration, Model, Scores, batch};
use crate::kernel::dense::{add_scaled_padded, dot_padded};
use crate::kernel::summary::log_sum_exp;
use crate::kernel::symmetric::{self, Symmetric};
use crate::kernel::tilted::Binomial;

/// Nodes are numbered in quarters of the first step, which can be halved twice.
const FIRST_STRIDE: i32 = 4;
/// A probe trusts the null's sites if refitting the top node moves its log10 by less than this.
const PROBE_TOLERANCE: f64 = 0.005;
/// Larger Bayes factors are few, and those that matter, so they are always refitted.
const PROBE_LARGEST: f64 = 2.0;
/// So is an effect whose root mean square is larger, since it takes θ far from where the null's sites were fitted.
const PROBE_LARGEST_EFFECT: f64 = 0.1;

/// Memory reused from one SNP to the next. It carries no numbers across them.
#[derive(Debug, Default)]
pub(super) struct Workspace {
    data: Data,
    scratch: Scratch,
    null: BTreeMap<i32, Box<Node>>,
    alternative: Fit,
    #[allow(clippy::vec_box)]
    spare: Vec<Box<Node>>,
    origin: f64,
    spacing: f64,
}

/// The null model at one ε.
#[derive(Debug, Default)]
struct Node {
    fit: Fit,
    marginal: Marginal,
    /// The log of the prior on ε times the Jacobian of `u`.
    log_prior: f64,
}

/// What SNPs contribute to the fit of Ω: `Σ ln p(y)`, `Σ E[d d'/v]` and `Σ e e'` with `d = θ − ε 1`, `e = E[d/√v]`.
pub(super) struct Scatter {
    pub log_likelihood: f64,
    pub second: Symmetric,
    pub outer: Symmetric,
}

impl Scatter {
    pub fn add(mut self, other: Self) -> Self {
        let zero = vec![0.0; self.second.size()];
        self.log_likelihood += other.log_likelihood;
        symmetric::add_moment(&mut self.second, 1.0, Some(&other.second), &zero);
        symmetric::add_moment(&mut self.outer, 1.0, Some(&other.outer), &zero);
        self
    }
}

/// A SNP's sites at its posterior mean of ε, from which its fit under the next Ω starts. It is empty at first.
#[derive(Clone, Debug, Default)]
pub(super) struct Start {
    eps: f64,
    /// Each `(τ, ν)`.
    sites: Vec<(f32, f32)>,
}

/// The nodes of one integral in order, with weights that sum to 1.
struct Quadrature {
    log_integral: f64,
    weights: Vec<(i32, f64)>,
}

impl Model {
    pub(super) fn propagated_scores(&self, counts: &Counts, work: &mut Workspace) -> Scores {
        let null = self.integrate_null(counts, &Start::default(), work);
        let (mut xtx, mut converged) = (0.0, true);
        for &(node, weight) in &null.weights {
            let node = &work.null[&node];
            // As in a batch's sweep, the two estimates err to opposite sides.
            xtx += weight * (node.fit.xtx(self.prior.populations) + node.marginal.xtx) / 2.0;
            converged &= node.marginal.converged;
        }
        let associate = |covariate| {
            let probed =
                (self.integration == Integration::Probe).then(|| self.probe(covariate, null.log_integral, work));
            probed.flatten().unwrap_or_else(|| self.associate(covariate, true, null.log_integral, work).0)
        };
        Scores { xtx, converged, diagnostics: None, associations: self.covariates.iter().map(associate).collect() }
    }

    /// Shares the null's sites, unless a refit of the top node shows that they are wrong for this covariate.
    fn probe(&self, covariate: &Covariate, log_null: f64, work: &mut Workspace) -> Option<Association> {
        let (shared, top) = self.associate(covariate, false, log_null, work);
        if shared.log10_bf > PROBE_LARGEST || shared.beta.hypot(shared.beta_sd) > PROBE_LARGEST_EFFECT {
            return None;
        }
        let [before, after] = [false, true].map(|refit| self.effect(covariate, top, refit, f64::NEG_INFINITY, work));
        let change = (after.log - before.log) / std::f64::consts::LN_10;
        (change.abs() < PROBE_TOLERANCE && after.converged)
            .then_some(Association { log10_bf: shared.log10_bf + change, ..shared })
    }

    /// Integrates over ε, and also returns the node of most weight.
    fn associate(&self, covariate: &Covariate, refit: bool, log_null: f64, work: &mut Workspace) -> (Association, i32) {
        let mut effects = Vec::new();
        let quadrature = walk(work.origin, work.spacing, |node, stride, top| {
            self.fit_null(node, stride, top, work);
            effects.push((node, self.effect(covariate, node, refit, top, work)));
            effects[effects.len() - 1].1.log
        });
        effects.sort_unstable_by_key(|effect| effect.0);
        let (mut beta, mut second, mut top) = (0.0, 0.0, (0, 0.0));
        for ((node, weight), (_, effect)) in quadrature.weights.into_iter().zip(&effects) {
            let (mean, variance) = effect.beta;
            beta += weight * mean;
            second += weight * (variance + mean * mean);
            top = if weight > top.1 { (node, weight) } else { top };
        }
        let association = Association {
            log10_bf: (quadrature.log_integral - log_null) / std::f64::consts::LN_10,
            beta,
            beta_sd: (second - beta * beta).max(0.0).sqrt(),
            converged: effects.iter().all(|effect| effect.1.converged),
            diagnostics: None,
        };
        (association, top.0)
    }

    /// The alternative at a node, from its null sites, times the prior on ε. Without a `refit` it is far off when a
    /// sample is fixed.
    fn effect(&self, covariate: &Covariate, node: i32, refit: bool, top: f64, work: &mut Workspace) -> Marginal {
        let null = &work.null[&node];
        let marginal = if refit {
            let problem = self.problem(&work.data, Some(covariate), top - null.log_prior);
            let anchored = work.scratch.anchored;
            let marginal = problem.propagate(Some(&null.fit), &mut work.alternative, &mut work.scratch);
            work.scratch.anchored = anchored;
            marginal
        } else {
            let (log_ratio, mean, variance) = ep::shared_effect(covariate, &null.fit, &mut work.scratch);
            Marginal { log: null.marginal.log + log_ratio, beta: (mean, variance), ..null.marginal }
        };
        Marginal { log: marginal.log + null.log_prior, ..marginal }
    }

    fn problem<'a>(&'a self, data: &'a Data, covariate: Option<&'a Covariate>, heaviest: f64) -> Problem<'a> {
        let reuse_inverses = matches!(self.algebra, Algebra::Series);
        Problem { prior: &self.prior, data, covariate, heaviest, reuse_inverses }
    }

    /// Sums the statistics of these SNPs, each counted as often as it occurred, and renews their starts.
    pub(super) fn scatter(&self, snps: &[&Counts], copies: &[f64], starts: &mut [Start]) -> Scatter {
        let stride = self.prior.stride;
        let zero = Symmetric::from_fn(stride, |_, _| 0.0);
        let mut sum = Scatter { log_likelihood: 0.0, second: zero.clone(), outer: zero };
        if let Algebra::Batch(precision) = &self.algebra {
            batch::scatter(self, precision, snps, copies, &mut sum);
            return sum;
        }
        let mut work = Workspace::default();
        for ((counts, &copies), start) in snps.iter().zip(copies).zip(starts) {
            let quadrature = self.integrate_null(counts, start, &mut work);
            if matches!(self.algebra, Algebra::Series) {
                *start = self.centre(&quadrature, &work);
            }
            sum.log_likelihood += copies * quadrature.log_integral;
            let mut mean = vec![0.0; stride];
            for (node, weight) in quadrature.weights {
                let fit = &work.null[&node].fit;
                fit.add_moment(work.scratch.anchor(fit), copies * weight, &mut sum.second);
                add_scaled_padded(&mut mean, weight / fit.v().sqrt(), &fit.mu);
            }
            symmetric::add_moment(&mut sum.outer, copies, None, &mean);
        }
        sum
    }

    /// An anchor here lies amid the nodes, so that the errors of their covariances cancel.
    fn centre(&self, quadrature: &Quadrature, work: &Workspace) -> Start {
        let mean_node: f64 = quadrature.weights.iter().map(|&(node, weight)| f64::from(node) * weight).sum();
        let eps = 1.0 / (1.0 + (-work.origin - mean_node * work.spacing).exp());
        let [mut tau, mut nu] = [0, 1].map(|_| vec![0.0; self.prior.stride]);
        for (node, weight) in &quadrature.weights {
            let fit = &work.null[node].fit;
            let scale = weight * fit.v() / (eps * (1.0 - eps));
            add_scaled_padded(&mut tau, scale, &fit.tau);
            add_scaled_padded(&mut nu, scale, &fit.nu);
        }
        let sites: Vec<_> = tau.iter().zip(&nu).map(|(&tau, &nu)| (tau as f32, nu as f32)).collect();
        // A trial Ω that is nearly singular must not spoil the next.
        let usable = eps > 0.0 && eps < 1.0 && sites.iter().all(|(tau, nu)| (tau + nu).is_finite());
        if usable { Start { eps, sites } } else { Start::default() }
    }

    /// Fits the first node, chooses the step from the curvature there, and walks the null model.
    fn integrate_null(&self, counts: &Counts, start: &Start, work: &mut Workspace) -> Quadrature {
        let stride = self.prior.stride;
        work.spare.extend(std::mem::take(&mut work.null).into_values());
        let mut first = work.spare.pop().unwrap_or_default();
        let fit = &mut first.fit;
        let data = &mut work.data;
        for vector in [&mut data.n, &mut fit.tau, &mut fit.nu] {
            vector.clear();
            vector.resize(stride, 0.0);
        }
        data.samples.resize(stride.div_ceil(16), Binomial::EMPTY);
        data.frequencies.resize(stride.next_multiple_of(16), 0.0);
        for (i, (y, n)) in self.assumptions.gene_copies(counts).enumerate() {
            data.samples[i / 16].set(i % 16, y, n);
            data.frequencies[i] = if n > 0.0 { y / n } else { 0.0 };
            data.n[i] = n;
            let f = (y + 0.5) / (n + 1.0);
            let tau = n / (f * (1.0 - f));
            fit.tau[i] = if y == 0.0 || y == n { tau.min(20.0) } else { tau };
            fit.nu[i] = fit.tau[i] * f;
        }
        fit.eps =
            if start.sites.is_empty() { first_frequency(self.assumptions.gene_copies(counts)) } else { start.eps };
        for (i, &(tau, nu)) in start.sites.iter().enumerate() {
            (fit.tau[i], fit.nu[i]) = (tau.into(), nu.into());
        }
        fit.anchor = None;
        work.scratch.anchored = 0;
        self.finish_null(0, first, f64::NEG_INFINITY, work);

        // Fisher information for u: (a₁ + a₂) v + v² 1'(T − TΣT)1 + (1 − 4v) tr((TΣ)²)/2, with T = diag(τ).
        let (fit, mut pulled) = (&work.null[&0].fit, vec![0.0; stride]);
        let (v, anchor) = (fit.v(), work.scratch.anchor(fit));
        symmetric::product(&anchor.sigma, &anchor.tau, &mut pulled);
        let location = anchor.tau.iter().sum::<f64>() - dot_padded(&anchor.tau, &pulled);
        symmetric::squared_product(&anchor.sigma, &anchor.tau, &mut pulled);
        let scale = dot_padded(&anchor.tau, &pulled);
        let information = self.assumptions.eps_shape.iter().sum::<f64>() * v
            + v * v * location.max(0.0)
            + (1.0 - 4.0 * v) * scale / 2.0;
        work.origin = (fit.eps / (1.0 - fit.eps)).ln();
        work.spacing = first_step(information) / f64::from(FIRST_STRIDE);
        walk(work.origin, work.spacing, |node, stride, top| {
            self.fit_null(node, stride, top, work);
            let node = &work.null[&node];
            node.marginal.log + node.log_prior
        })
    }

    /// Fits the null model at a node, unless that is done, from the sites of its neighbours `stride` apart.
    fn fit_null(&self, node: i32, stride: i32, top: f64, work: &mut Workspace) {
        if work.null.contains_key(&node) {
            return;
        }
        let (mut new, inward) = (work.spare.pop().unwrap_or_default(), -node.signum() * stride);
        let (fit, near) = (&mut new.fit, &work.null.get(&(node + inward)).unwrap_or(&work.null[&0]).fit);
        fit.copy_sites(near);
        if let Some(far) = work.null.get(&(node + 2 * inward)).map(|far| &far.fit) {
            for i in 0..self.prior.populations {
                let tau = 2.0 * near.tau[i] - far.tau[i];
                if tau > near.tau[i] / 2.0 {
                    (fit.tau[i], fit.nu[i]) = (tau, 2.0 * near.nu[i] - far.nu[i]);
                }
            }
        }
        fit.eps = 1.0 / (1.0 + (-work.origin - f64::from(node) * work.spacing).exp());
        self.finish_null(node, new, top, work);
    }

    fn finish_null(&self, index: i32, mut node: Box<Node>, top: f64, work: &mut Workspace) {
        let [first, second] = self.assumptions.eps_shape;
        node.log_prior = first * node.fit.eps.ln() + second * (1.0 - node.fit.eps).ln();
        let problem = self.problem(&work.data, None, top - node.log_prior);
        node.marginal = problem.propagate(None, &mut node.fit, &mut work.scratch);
        work.null.insert(index, node);
    }
}

/// Where a walk over ε starts: a mean of the frequencies in which small samples count less.
pub(super) fn first_frequency(counts: impl Iterator<Item = (f64, f64)>) -> f64 {
    let add = |(successes, trials), (y, n): (f64, f64)| (successes + y / (n + 10.0), trials + n / (n + 10.0));
    let (successes, trials) = counts.fold((0.25, 0.5), add);
    successes / trials
}

/// Walks outwards from node 0 until the integrand is negligible, and halves the step while its peak is too sharp.
/// `log_integrand` is asked once for each node, and is told the step and its own largest value so far.
fn walk(origin: f64, spacing: f64, mut log_integrand: impl FnMut(i32, i32, f64) -> f64) -> Quadrature {
    let mut values: BTreeMap<i32, f64> = BTreeMap::new();
    let (mut stride, mut top) = (FIRST_STRIDE, f64::NEG_INFINITY);
    loop {
        for (mut node, step) in [(0, stride), (-stride, -stride)] {
            while (origin + f64::from(node) * spacing).abs() < MAX_LOGIT {
                let value = *values.entry(node).or_insert_with(|| log_integrand(node, stride, top));
                top = top.max(value);
                // With a halved step it must go on to a peak that the last walk found, however far off that is.
                let peak_beyond =
                    || values.iter().any(|(&other, &next)| (other - node) * step > 0 && next >= top - DROP);
                let [first, second] =
                    [2, 1].map(|steps| values.get(&(node - steps * step)).copied().unwrap_or(f64::NAN));
                if value.is_nan() || (is_last([first, second, value], top) && !peak_beyond()) {
                    break;
                }
                node += step;
            }
        }
        let sharp = values.iter().any(|(&node, &value)| {
            let sides = values.get(&(node - stride)).zip(values.get(&(node + stride)));
            sides.is_some_and(|(&left, &right)| excess_sharpness([left, value, right], top).is_some())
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
