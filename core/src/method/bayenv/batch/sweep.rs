//! One sweep of expectation propagation for sixteen fits, each in a lane with its own SNP, ε and covariate.
//!
//! Single precision suffices because each site is expanded about its marginal's last mean, and the sweep solves only
//! for the change in that mean.

use std::f32::consts::TAU;
use std::hint::black_box;

use super::super::effect::Effect;
use super::{ONE, ZERO};
use crate::kernel::cholesky::{self, Factors, Four, Shared};
use crate::kernel::lanes::F32x16;
use crate::kernel::multiversion;
use crate::kernel::tilted::{self, Binomial, Moments, Stages, Tilted};

/// `exp(slope x − τ x²/2)`, which stands for a likelihood at `θ = f + centre + x`, where `f` is the sample's frequency.
#[derive(Clone, Copy, Debug)]
pub struct Site {
    pub centre: F32x16,
    pub slope: F32x16,
    pub tau: F32x16,
}

impl Site {
    pub const FLAT: Self = Self { centre: ZERO, slope: ZERO, tau: ZERO };

    /// Gives a lane its first guess, for `y` copies among `n` and a prior of this variance. A sample with one allele only
    /// bounds θ, which then lies about a standard deviation past that bound.
    pub fn start(&mut self, lane: usize, y: f64, n: f64, variance: f64) {
        let f = (y + 0.5) / (n + 1.0);
        let tau = n / (f * (1.0 - f));
        let fixed = y == 0.0 || y == n;
        self.centre.0[lane] = if fixed { variance.sqrt().copysign(f - 0.5) } else { f - y / n } as f32;
        self.slope.0[lane] = 0.0;
        self.tau.0[lane] = if fixed { tau.min(1.0 / variance) } else { tau } as f32;
    }

    /// This in the lanes where `test` is positive, and `other` in the rest.
    #[inline(always)]
    pub fn or(&self, test: F32x16, other: &Self) -> Self {
        Self {
            centre: test.pick(self.centre, other.centre),
            slope: test.pick(self.slope, other.slope),
            tau: test.pick(self.tau, other.tau),
        }
    }

    /// The same site about another centre.
    #[inline(always)]
    fn moved(&self, by: F32x16) -> Self {
        Self { centre: self.centre + by, slope: self.slope - self.tau * by, tau: self.tau }
    }

    #[inline(always)]
    fn log(&self, x: F32x16) -> F32x16 {
        x * (self.slope - self.tau * x * 0.5)
    }
}

/// One population's part in the fits.
#[derive(Clone, Copy, Debug)]
pub struct Population {
    pub sample: Binomial,
    /// `Y` and `Q Y`, which are 0 under the null.
    pub covariate: F32x16,
    pub weighted: F32x16,
    /// Its row's sum in `Q`.
    pub row_sum: f32,
    pub site: Site,
    /// The site that would match the tilted moments, about the same centre. A sweep sets it.
    pub target: Site,
}

/// What a sweep finds.
#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    /// The log evidence, but for `ln |Ω| / 2`.
    pub log: F32x16,
    /// The largest squared gap between a marginal and its tilted density.
    pub residual: F32x16,
    pub xtx: F32x16,
    pub effect: Effect,
    /// About the Fisher information in the counts for logit ε.
    pub information: F32x16,
}

#[derive(Clone, Debug, Default)]
pub struct Scratch {
    /// Of `Q + v diag(τ)`, whose inverse is `Σ / v`.
    pub factors: Factors,
    /// The means of `θ − ε` without an effect, once the sweep is over.
    pub gaps: Vec<F32x16>,
    diagonal: Vec<F32x16>,
    sides: Vec<Four>,
    cavities: Vec<Tilted>,
    /// The marginals' precisions.
    precisions: Vec<F32x16>,
    stages: Stages,
    tilted: Vec<Moments>,
}

/// Each lane's ε, 1 − ε and bound on β, which is 0 under the null.
#[derive(Clone, Copy, Debug)]
pub struct Node {
    pub eps: F32x16,
    pub rest: F32x16,
    pub beta_max: F32x16,
}

multiversion! {
    /// Sets the sites' targets. With `keep`, the factors can give all of Σ.
    pub fn sweep(precision: &Shared, node: &Node, populations: &mut [Population], keep: bool, scratch: &mut Scratch) -> Outcome {
        let Scratch { factors, gaps, diagonal, sides, cavities, precisions, stages, tilted } = scratch;
        let v = node.eps * node.rest;
        gaps.resize(precision.size(), ZERO);
        diagonal.resize(precision.size(), ZERO);
        for ((population, gap), diagonal) in populations.iter().zip(gaps.iter_mut()).zip(diagonal.iter_mut()) {
            let population = black_box(population);
            *gap = population.sample.frequency_less(node.eps, node.rest) + population.site.centre;
            *diagonal = population.site.tau * v;
        }
        sides.clear();
        for (block, four) in populations.chunks(4).enumerate() {
            let pulls = precision.product(block, &gaps[..populations.len()]);
            for (population, pull) in four.iter().zip(&pulls) {
                sides.push([population.site.slope * v - *pull, population.weighted, ONE * population.row_sum, ZERO]);
            }
        }
        sides.resize(precision.size(), [ZERO; 4]);
        cholesky::solve(precision, diagonal, sides, keep, factors);

        let [mut log, mut score, mut information, mut location, mut scale, mut gaussian_xtx] = [ZERO; 6];
        for ((population, row), gap) in populations.iter().zip(&factors.rows).zip(gaps.iter_mut()) {
            let Population { site, covariate, .. } = black_box(population);
            let [change, response, shared] = row.solutions;
            // `Q (θ − ε) / v` balances the site's slope at the mean.
            let pull = site.moved(change).slope;
            *gap = *gap + change;
            log = log + site.log(change) - *gap * pull * 0.5;
            gaussian_xtx = gaussian_xtx + row.remainder + *gap * pull;
            score = score + *covariate * pull;
            information = information + site.tau * response * *covariate;
            location = location + site.tau * shared;
            let explained = (ONE - row.remainder).max(ZERO);
            scale = scale + explained * (explained * 0.3 + 0.7);
        }
        let effect = match node.beta_max.any_positive() {
            true => Effect::integrate(score, information.max(ZERO), node.beta_max),
            false => Effect::NONE,
        };

        cavities.clear();
        precisions.clear();
        for (population, row) in populations.iter_mut().zip(&factors.rows) {
            let [change, response, _] = row.solutions;
            let change = change + response * effect.mean;
            let added = response * response * effect.variance;
            let marginal = ONE / (row.diagonal * v + added);
            let cavity = (row.remainder - population.site.tau * added).max(row.remainder.max(ONE * 1e-12) * 1e-5) * marginal;
            log = log - population.site.log(change);
            population.site = population.site.moved(change);
            let Site { centre, slope, .. } = population.site;
            cavities.push(Tilted { sample: population.sample, centre, slope: ZERO - slope, precision: cavity });
            precisions.push(marginal);
        }
        tilted::moments(cavities, stages, tilted);

        let [mut residual, mut tilted_xtx] = [ZERO; 2];
        for (k, population) in populations.iter_mut().enumerate() {
            let (tilted, cavity, marginal) = (black_box(&tilted[k]), cavities[k].precision, precisions[k]);
            let observed = population.sample.observed();
            let shift = observed.pick(tilted.mean, ZERO);
            let spread = observed.pick(tilted.variance * marginal - 1.0, ZERO);
            let mass = observed.pick(tilted.mass * tilted.mass * marginal * (1.0 / TAU), ONE);
            log = log + observed.pick(tilted.height, ZERO) + (mass / factors.rows[k].pivot).ln() * 0.5;
            residual = (shift * shift * marginal + spread * spread * 0.5).max(residual);
            let slope = population.site.slope + cavity * shift;
            let tau = observed.pick((ONE / tilted.variance - cavity).max(ZERO), ZERO);
            population.site = population.site.moved(shift);
            population.target = Site { centre: population.site.centre, slope, tau };
            // By parts, `E[d' Q d] / v = Σ_k E[d_k (d_k − m_k)] / c_k`, for cavities of mean m and variance c.
            tilted_xtx = tilted_xtx + observed.pick(tilted.variance * cavity, ONE) + (gaps[k] + shift) * slope;
        }
        // v² 1'(T − TΣT)1 + (1 − 4v) tr((TΣ)²)/2, with T = diag(τ). The trace is between Σ (τ Σ_kk)² and Σ τ Σ_kk.
        let information = v * v * location.max(ZERO) + (ONE - v * 4.0) * scale * 0.5;
        // The two agree at the fixed point, and as the sweeps overshoot it they err to opposite sides.
        let xtx = (gaussian_xtx + tilted_xtx) * 0.5;
        Outcome { log: log + effect.log_ratio, residual, xtx, effect, information }
    }
}
