//! Penalised multinomial regression, by FISTA with backtracking and restarts.
//!
//! It minimises `mean(logsumexp(η) − η_y) + λ₁ Σ|β| + λ₂ Σ|D β|`, with `η_k = b_k + β_k · x` and classes weighted equally.

use ndarray::ArrayView2;
use rayon::prelude::*;

use super::{Penalty, Trend, trend_filter};
use crate::kernel::dense::{ROWS, accumulate, project};
use crate::kernel::summary::log_sum_exp;

const MAX_STEPS: usize = 20_000;
/// Rows are summed in this many fixed blocks, so the result is the same on any number of threads.
const BLOCKS: usize = 8;

/// Labelled rows of standardised features, each a whole number of curves.
#[derive(Clone, Debug)]
pub struct Problem<'a> {
    rows: Vec<&'a [f32]>,
    labels: Vec<usize>,
    /// The weight of a row of each class.
    weights: Vec<f64>,
    features: usize,
    points: usize,
}

/// A row of coefficients for each class, end to end, and the intercepts.
#[derive(Clone, Debug, PartialEq)]
pub struct Coefficients {
    pub slopes: Vec<f64>,
    pub intercepts: Vec<f64>,
}

impl Coefficients {
    pub fn zeros(classes: usize, features: usize) -> Self {
        Self { slopes: vec![0.0; classes * features], intercepts: vec![0.0; classes] }
    }

    /// Writes each class's `η` for each row of features.
    pub fn predict(&self, rows: &[&[f32]], out: &mut [f64]) {
        project(rows, &self.slopes, out);
        out.iter_mut().zip(self.intercepts.iter().cycle()).for_each(|(eta, intercept)| *eta += intercept);
    }

    fn values(&self) -> impl Iterator<Item = &f64> {
        self.slopes.iter().chain(&self.intercepts)
    }

    /// `self + scale (a − b)`.
    fn shifted(&self, scale: f64, a: &Self, b: &Self) -> Self {
        Self {
            slopes: shifted(&self.slopes, scale, &a.slopes, &b.slopes),
            intercepts: shifted(&self.intercepts, scale, &a.intercepts, &b.intercepts),
        }
    }
}

fn shifted(from: &[f64], scale: f64, a: &[f64], b: &[f64]) -> Vec<f64> {
    from.iter().zip(a).zip(b).map(|((from, a), b)| from + scale * (a - b)).collect()
}

impl<'a> Problem<'a> {
    /// The rows of `x`, which must be in standard layout, for which `keep(row)` holds.
    pub fn new(x: ArrayView2<'a, f32>, labels: &[usize], points: usize, keep: impl Fn(usize) -> bool) -> Self {
        let (features, classes) = (x.ncols(), labels.iter().max().map_or(0, |last| last + 1));
        let all =
            x.to_slice().expect("features are in standard layout").chunks_exact(features).zip(labels.iter().copied());
        let (rows, labels): (Vec<_>, Vec<_>) =
            all.enumerate().filter(|&(row, _)| keep(row)).map(|(_, row)| row).unzip();
        let weight = |class| 1.0 / (classes * labels.iter().filter(|&&label| label == class).count().max(1)) as f64;
        Self { weights: (0..classes).map(weight).collect(), rows, labels, features, points }
    }

    pub fn zeros(&self) -> Coefficients {
        Coefficients::zeros(self.weights.len(), self.features)
    }

    /// Iterates from `start` until a step, times the curvature bound, moves no coefficient by `tolerance`.
    pub fn solve(&self, start: Coefficients, penalty: Penalty, trend: Trend, tolerance: f64) -> Coefficients {
        let zeros = self.zeros();
        let (mut now, mut ahead) = (start.clone(), start);
        // η is linear in the coefficients, so it is extrapolated with them and a step costs two products with X.
        let mut eta = self.predict(&now);
        let mut eta_ahead = eta.clone();
        let (mut curvature, mut momentum) = (1.0, 1f64);
        for _ in 0..MAX_STEPS {
            let (loss, gradient) = (self.loss(&eta_ahead), self.gradient(&eta_ahead));
            curvature *= 0.95;
            let (next, eta_next) = loop {
                let mut next = ahead.shifted(1.0 / curvature, &zeros, &gradient);
                let shrink =
                    |curve: &mut [f64]| trend_filter(curve, penalty.0 / curvature, penalty.1 / curvature, trend);
                next.slopes.par_chunks_mut(self.points).for_each(shrink);
                let moves = next.values().zip(ahead.values()).map(|(next, ahead)| next - ahead);
                let bound: f64 =
                    moves.zip(gradient.values()).map(|(step, slope)| step * (slope + curvature * step / 2.0)).sum();
                let eta_next = self.predict(&next);
                if self.loss(&eta_next) <= loss + bound + 1e-13 || curvature > 1e12 {
                    break (next, eta_next);
                }
                curvature *= 2.0;
            };
            let (mut largest, mut against) = (0f64, 0.0);
            for ((next, ahead), now) in next.values().zip(ahead.values()).zip(now.values()) {
                largest = largest.max((next - ahead).abs());
                against += (next - ahead) * (next - now);
            }
            if against < 0.0 {
                momentum = 1.0;
            }
            let following = (1.0 + (1.0 + 4.0 * momentum * momentum).sqrt()) / 2.0;
            let carry = (momentum - 1.0) / following;
            (ahead, eta_ahead) = (next.shifted(carry, &next, &now), shifted(&eta_next, carry, &eta_next, &eta));
            (now, eta, momentum) = (next, eta_next, following);
            if curvature * largest < tolerance {
                break;
            }
        }
        now
    }

    /// Each row's `η`, end to end.
    pub fn predict(&self, coefficients: &Coefficients) -> Vec<f64> {
        let mut eta = vec![0.0; self.rows.len() * self.weights.len()];
        let blocks = eta.par_chunks_mut(64 * self.weights.len()).zip(self.rows.par_chunks(64));
        blocks.for_each(|(eta, rows)| coefficients.predict(rows, eta));
        eta
    }

    /// The mean negative log-likelihood.
    pub fn loss(&self, eta: &[f64]) -> f64 {
        let rows = eta.chunks_exact(self.weights.len()).zip(&self.labels);
        rows.map(|(eta, &label)| self.weights[label] * (log_sum_exp(eta.iter().copied()) - eta[label])).sum()
    }

    fn gradient(&self, eta: &[f64]) -> Coefficients {
        let (classes, length) = (self.weights.len(), self.rows.len().div_ceil(BLOCKS).next_multiple_of(ROWS));
        let block = |block: usize| {
            let mut sums = self.zeros();
            for first in (block * length..self.rows.len().min((block + 1) * length)).step_by(ROWS) {
                // A short last group repeats its first row with no weight.
                let (mut rows, mut residuals) = ([self.rows[first]; ROWS], vec![[0.0; ROWS]; classes]);
                for (i, row) in (first..self.rows.len()).take(ROWS).enumerate() {
                    let (eta, label) = (&eta[row * classes..][..classes], self.labels[row]);
                    let normaliser = log_sum_exp(eta.iter().copied());
                    rows[i] = self.rows[row];
                    for (class, residuals) in residuals.iter_mut().enumerate() {
                        residuals[i] =
                            self.weights[label] * ((eta[class] - normaliser).exp() - f64::from(class == label));
                        sums.intercepts[class] += residuals[i];
                    }
                }
                accumulate(&rows, &residuals, &mut sums.slopes);
            }
            sums
        };
        let (blocks, zeros): (Vec<Coefficients>, _) = ((0..BLOCKS).into_par_iter().map(block).collect(), self.zeros());
        blocks.iter().fold(self.zeros(), |total, block| total.shifted(1.0, block, &zeros))
    }
}
