//! Sixteen SNPs at a time, in single precision, for up to [`MAX_POPULATIONS`] populations.
//!
//! Each lane walks over ε for its SNP's null model and then for each covariate, and takes the next SNP when it is done.
//! All lanes sweep together, wherever they are in their walks. No number passes between them, so a result does not
//! depend on its lane or on the other SNPs.

mod moments;
mod sweep;

use std::f64::consts::LN_10;
use std::hint::black_box;

use nalgebra::DMatrix;

use super::snp::{Scatter, first_frequency};
use super::walk::{self, EFFECT_TOLERANCE, LIGHT_TOLERANCE, MAX_SWEEPS, Move, NULL_TOLERANCE, Walk};
use super::{Association, Counts, Model, Scores};
use crate::kernel::cholesky::Shared;
use crate::kernel::lanes::{F32x16, store_whole};
use crate::kernel::multiversion;
use crate::kernel::tilted::Binomial;
use moments::Moments;
use sweep::{Node, Outcome, Population, Scratch, Site};

/// With more, the series of [`super::gaussian`] is quicker than a factor in each sweep.
pub(super) const MAX_POPULATIONS: usize = 100;
/// Rounding errors grow with the largest precision times the largest variance.
const MAX_CONDITION: f64 = 1e4;
/// A sweep's XtX is the mean of two estimates, which allows a larger residual than either does.
const XTX_TOLERANCE: f64 = 2.0 * NULL_TOLERANCE;
const LANES: usize = 16;
const ZERO: F32x16 = F32x16::splat(0.0);
const ONE: F32x16 = F32x16::splat(1.0);
/// Below any log integrand.
const NO_TOP: f32 = -1e30;

/// `Q = Ω⁻¹` in single precision, unless that is too coarse for it or there are too many populations.
pub(super) fn single_precision(omega: &DMatrix<f64>, inverse: &DMatrix<f64>) -> Option<Shared> {
    let condition = inverse.diagonal().max() * omega.diagonal().max().max(0.01);
    (omega.nrows() <= MAX_POPULATIONS && condition <= MAX_CONDITION)
        .then(|| Shared::from_fn(omega.nrows(), |i, j| inverse[(i, j)]))
}

/// One lane's place in its work.
#[derive(Clone, Debug, Default)]
struct Lane {
    /// `None` once the SNPs have run out.
    snp: Option<usize>,
    /// `None` for the null model.
    covariate: Option<usize>,
    walk: Walk,
    /// Whether the walk has its step, which the SNP's first fit gives.
    paced: bool,
    converged: bool,
    log_null: f64,
    /// Each covariate starts with this, so that none depends on those before it.
    null_step: f64,
}

/// A population's sites at finished nodes, from which the next fits start.
#[derive(Clone, Copy, Debug)]
struct Trail {
    last: Site,
    origin: Site,
    /// At the node above the origin.
    second: Site,
    null_origin: Site,
}

/// Positive in the lanes that have just finished a fit, of each kind.
#[derive(Clone, Copy, Debug)]
struct Finished {
    any: F32x16,
    origin: F32x16,
    null_origin: F32x16,
    second: F32x16,
    /// These go on to the node below the origin, and the next two to an origin.
    turning: F32x16,
    again: F32x16,
    ended: F32x16,
}

/// The state of each lane's fit, and its integral's sums in units of the heaviest node.
#[derive(Clone, Copy, Debug)]
struct Progress {
    logit: F32x16,
    beta_max: F32x16,
    sweeps: F32x16,
    damping: F32x16,
    last_residual: F32x16,
    top: F32x16,
    mass: F32x16,
    xtx: F32x16,
    beta: F32x16,
    /// The sum of squares of β about that mean.
    beta_squares: F32x16,
}

/// What one sweep made of each lane's fit.
struct Step {
    outcome: Outcome,
    v: F32x16,
    log_integrand: F32x16,
    /// Positive where the fit is over, and where it has converged.
    over: F32x16,
    settled: F32x16,
    /// The sums were multiplied by `kept`, and the node joined them with `weight`.
    kept: F32x16,
    weight: F32x16,
}

struct Batch<'a> {
    model: &'a Model,
    precision: &'a Shared,
    snps: &'a [&'a Counts],
    lanes: [Lane; LANES],
    populations: Vec<Population>,
    trails: Vec<Trail>,
    progress: Progress,
    scratch: Scratch,
    /// One for each SNP that has been started.
    scores: Vec<Scores>,
    /// For the fit of Ω.
    moments: Option<Moments<'a>>,
}

pub(super) fn scores(model: &Model, precision: &Shared, snps: &[&Counts]) -> Vec<Scores> {
    Batch::new(model, precision, snps, None).run().scores
}

/// Adds the statistics of these SNPs to `sum`, each counted as often as its `copies`.
pub(super) fn scatter(model: &Model, precision: &Shared, snps: &[&Counts], copies: &[f64], sum: &mut Scatter) {
    Batch::new(model, precision, snps, Some(Moments::new(model.prior.populations, copies, sum))).run();
}

impl<'a> Batch<'a> {
    fn new(model: &'a Model, precision: &'a Shared, snps: &'a [&'a Counts], moments: Option<Moments<'a>>) -> Self {
        let count = model.prior.populations;
        let flat = Site::FLAT;
        let population = |k: usize| Population {
            sample: Binomial::EMPTY,
            covariate: ZERO,
            weighted: ZERO,
            row_sum: (0..count).map(|j| model.prior.precision.get(k, j)).sum::<f64>() as f32,
            site: flat,
            target: flat,
        };
        let progress = Progress {
            logit: ZERO,
            beta_max: ZERO,
            sweeps: ZERO,
            damping: ONE,
            last_residual: ZERO,
            top: ONE * NO_TOP,
            mass: ZERO,
            xtx: ZERO,
            beta: ZERO,
            beta_squares: ZERO,
        };
        Self {
            model,
            precision,
            snps,
            lanes: Default::default(),
            populations: (0..count).map(population).collect(),
            trails: vec![Trail { last: flat, origin: flat, second: flat, null_origin: flat }; count],
            progress,
            scratch: Scratch::default(),
            scores: Vec::with_capacity(snps.len()),
            moments,
        }
    }

    fn run(mut self) -> Self {
        (0..LANES).for_each(|lane| self.start_snp(lane));
        while self.lanes.iter().any(|lane| lane.snp.is_some()) {
            let step = step(&mut self);
            if let Some(moments) = &mut self.moments {
                moments::add_nodes(moments, &self.scratch, &step);
            }
            let mut finished = Finished {
                any: step.over,
                origin: ZERO,
                null_origin: ZERO,
                second: ZERO,
                turning: ZERO,
                again: ZERO,
                ended: ZERO,
            };
            positive_lanes(&step.over).for_each(|lane| self.finish_node(lane, &step, &mut finished));
            move_sites(&mut self.populations, &mut self.trails, &mut self.progress, &finished);
            positive_lanes(&finished.ended).for_each(|lane| self.finish_integral(lane));
        }
        self
    }

    fn start_snp(&mut self, index: usize) {
        let lane = &mut self.lanes[index];
        let Some(counts) = self.snps.get(self.scores.len()) else { return lane.snp = None };
        lane.snp = Some(self.scores.len());
        let associations = Vec::with_capacity(self.model.covariates.len());
        self.scores.push(Scores { xtx: 0.0, converged: false, diagnostics: None, associations });
        let eps = first_frequency(self.model.assumptions.gene_copies(counts));
        for (k, (population, (y, n))) in
            self.populations.iter_mut().zip(self.model.assumptions.gene_copies(counts)).enumerate()
        {
            population.sample.set(index, y, n);
            let variance = eps * (1.0 - eps) * self.model.omega[(k, k)];
            population.site.start(index, y, n, variance);
        }
        lane.walk.origin = (eps / (1.0 - eps)).ln();
        lane.paced = false;
        self.start_integral(index, None);
    }

    fn start_integral(&mut self, index: usize, covariate: Option<usize>) {
        let lane = &mut self.lanes[index];
        lane.covariate = covariate;
        lane.converged = true;
        lane.walk.restart();
        lane.walk.step = lane.null_step;
        self.progress.logit.0[index] = lane.walk.origin as f32;
        self.progress.top.0[index] = NO_TOP;
        let covariate = covariate.map(|covariate| &self.model.covariates[covariate]);
        self.progress.beta_max.0[index] = covariate.map_or(0.0, |covariate| covariate.beta_max as f32);
        for (k, population) in self.populations.iter_mut().enumerate() {
            population.covariate.0[index] = covariate.map_or(0.0, |covariate| covariate.values[k] as f32);
            population.weighted.0[index] = covariate.map_or(0.0, |covariate| covariate.weighted[k] as f32);
        }
    }

    fn finish_node(&mut self, index: usize, step: &Step, finished: &mut Finished) {
        let lane = &mut self.lanes[index];
        if lane.snp.is_none() {
            return;
        }
        if !std::mem::replace(&mut lane.paced, true) {
            let prior = self.model.assumptions.eps_shape.iter().sum::<f64>() * f64::from(step.v.0[index]);
            lane.walk.step = walk::first_step(prior + f64::from(step.outcome.information.0[index]));
        }
        lane.converged &= step.settled.0[index] > 0.0;
        finished.origin.0[index] = f32::from(lane.walk.node == 0);
        finished.null_origin.0[index] = f32::from(lane.walk.node == 0 && lane.covariate.is_none());
        finished.second.0[index] = f32::from(lane.walk.node == 0 || lane.walk.node == 1);
        match lane.walk.advance(step.log_integrand.0[index].into()) {
            Move::Outwards => {}
            Move::Turn => finished.turning.0[index] = 1.0,
            Move::Again => {
                finished.again.0[index] = 1.0;
                self.progress.top.0[index] = NO_TOP;
            }
            Move::End => finished.ended.0[index] = 1.0,
        }
        self.progress.logit.0[index] = lane.walk.logit() as f32;
    }

    fn finish_integral(&mut self, index: usize) {
        let (lane, progress) = (&mut self.lanes[index], &self.progress);
        let Some(snp) = lane.snp else { return };
        let own = |values: &F32x16| f64::from(values.0[index]);
        let mass = own(&progress.mass);
        let log = own(&progress.top) + (mass * lane.walk.step).ln() - self.model.prior.log_det_omega / 2.0;
        let scores = &mut self.scores[snp];
        if lane.covariate.is_some() {
            scores.associations.push(Association {
                log10_bf: (log - lane.log_null) / LN_10,
                beta: own(&progress.beta),
                beta_sd: (own(&progress.beta_squares) / mass).sqrt(),
                converged: lane.converged,
                diagnostics: None,
            });
        } else {
            lane.log_null = log;
            lane.null_step = lane.walk.step;
            scores.xtx = own(&progress.xtx) / mass;
            scores.converged = lane.converged;
            if let Some(moments) = &mut self.moments {
                moments.finish_snp(index, snp, log, mass);
            }
        }
        match scores.associations.len() {
            next if next < self.model.covariates.len() => self.start_integral(index, Some(next)),
            _ => self.start_snp(index),
        }
    }
}

fn positive_lanes(test: &F32x16) -> impl Iterator<Item = usize> + use<> {
    let mut bits = (0..LANES).fold(0u32, |bits, lane| bits | u32::from(test.0[lane] > 0.0) << lane);
    std::iter::from_fn(move || {
        let lane = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        lane
    })
}

multiversion! {
    /// Sweeps, and adds the fits that are over to their integrals.
    fn step(batch: &mut Batch) -> Step {
        let at = &mut batch.progress;
        let odds = at.logit.exp();
        let rest = ONE / (odds + 1.0);
        let node = Node { eps: odds * rest, rest, beta_max: at.beta_max };
        let keep = batch.moments.is_some();
        let outcome = sweep::sweep(batch.precision, &node, &mut batch.populations, keep, &mut batch.scratch);
        let [first, second] = batch.model.assumptions.eps_shape;
        let log_integrand = outcome.log + at.logit * first as f32 + rest.ln() * (first + second) as f32;

        let residual = outcome.residual;
        let top = log_integrand.max(at.top);
        let weight = (log_integrand - top).exp();
        let null_tolerance = if keep { NULL_TOLERANCE } else { XTX_TOLERANCE };
        let tolerance = at.beta_max.pick(ONE * EFFECT_TOLERANCE as f32, ONE * null_tolerance as f32);
        let settled = (tolerance * tolerance / weight).min(ONE * LIGHT_TOLERANCE.powi(2) as f32) - residual;
        at.sweeps = at.sweeps + 1.0;
        let over = settled.pick(ONE, at.sweeps - (MAX_SWEEPS - 1) as f32);
        let stalled = (at.sweeps - 2.0).min(residual - at.last_residual * 0.6);
        at.damping = stalled.pick((at.damping * 0.7).max(ONE * 0.3), at.damping);
        at.last_residual = residual;

        let begun = at.top - NO_TOP;
        let kept = begun.pick(over.pick((at.top - top).exp(), ONE), ZERO);
        let weight = over.pick(weight, ZERO);
        let before = begun.pick(at.mass * kept, ZERO);
        let mass = before + weight;
        let beta = begun.pick(at.beta, ZERO);
        let gap = outcome.effect.mean - beta;
        let squares = weight * (outcome.effect.variance + gap * gap * before / mass);
        at.beta = over.pick(beta + gap * weight / mass, beta);
        at.beta_squares = over.pick(begun.pick(at.beta_squares * kept, ZERO) + squares, at.beta_squares);
        at.xtx = over.pick(begun.pick(at.xtx * kept, ZERO) + outcome.xtx * weight, at.xtx);
        at.mass = mass;
        at.top = over.pick(top, at.top);
        Step { outcome, v: node.eps * rest, log_integrand, over, settled, kept, weight }
    }
}

multiversion! {
    /// Moves each site towards its target, or in a lane that has finished a fit to the start of the next.
    fn move_sites(populations: &mut [Population], trails: &mut [Trail], at: &mut Progress, finished: &Finished) {
        for (population, trail) in populations.iter_mut().zip(trails) {
            let Population { site, target, .. } = black_box(population);
            let updated = Site {
                centre: site.centre,
                slope: site.slope + (target.slope - site.slope) * at.damping,
                tau: site.tau + (target.tau - site.tau) * at.damping,
            };
            let origin = updated.or(finished.origin, &trail.origin);
            let null_origin = updated.or(finished.null_origin, &trail.null_origin);
            let second = updated.or(finished.second, &trail.second);
            let near = origin.or(finished.turning, &updated);
            let far = second.or(finished.turning, &near.or(finished.origin, &trail.last));
            let last = near.or(finished.any, &trail.last);
            let next = null_origin.or(finished.ended, &origin.or(finished.again, &beyond(&near, &far)));
            store_whole();
            (trail.origin, trail.null_origin, trail.second, trail.last) = (origin, null_origin, second, last);
            *site = next.or(finished.any, &updated);
        }
        at.sweeps = finished.any.pick(ZERO, at.sweeps);
        at.damping = finished.any.pick(ONE, at.damping);
    }
}

/// A guess at a site from those at the two nodes before it. Its τ changes by a constant factor, and with it the site's width.
#[inline(always)]
fn beyond(near: &Site, far: &Site) -> Site {
    let ratio = far.tau.pick((near.tau / far.tau).clamp(1.0 / 3.0, 3.0), ONE);
    let root = ratio.sqrt();
    Site {
        centre: near.centre + (near.centre - far.centre) / root,
        slope: near.slope + (near.slope - far.slope) * root,
        tau: near.tau * ratio,
    }
}
