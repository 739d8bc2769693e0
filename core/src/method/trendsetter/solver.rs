//! Penalised multinomial regression, by FISTA with backtracking and restarts.
//!
//! It minimises `mean(logsumexp(η) − η_y) + λ₁ Σ|β| + λ₂ Σ|D β|`, with `η_k = b_k + β_k · x` and classes weighted equally.

use std::iter::repeat_n;
use std::ops::Range;

use ndarray::ArrayView2;
use rayon::prelude::*;

use super::{Penalty, Trend, trend_filter};
use crate::kernel::dense::{ROWS, accumulate, project, softmax_loss};

const MAX_STEPS: usize = 20_000;
/// After this many spells it iterates on all features alone.
const MAX_SPELLS: u32 = 40;
/// Rows are summed in this many fixed blocks, so the result is the same on any number of threads.
const BLOCKS: usize = 8;

/// Labelled rows of standardised features, each a whole number of curves.
#[derive(Clone, Debug)]
pub struct Problem<'a> {
    pub(super) rows: Vec<&'a [f32]>,
    pub(super) labels: Vec<usize>,
    /// The weight of a row of each class.
    pub(super) weights: Vec<f64>,
    pub(super) features: usize,
    pub(super) points: usize,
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

/// What the spells of one search share.
struct Search {
    now: Coefficients,
    curvature: f64,
    penalty: Penalty,
    trend: Trend,
    tolerance: f64,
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
    ///
    /// Curves of steps have few of them. So between spells on all features it iterates on their sums over the steps
    /// found so far, which costs a small part as much. Only a spell on all features can end the search.
    pub fn solve(&self, start: Coefficients, penalty: Penalty, trend: Trend, tolerance: f64) -> Coefficients {
        let mut search = Search { now: start, curvature: 1.0, penalty, trend, tolerance };
        let fully = |search: &mut Search, steps| {
            self.iterate(search, steps, &|at| self.predict(at), &|residuals| self.gradient(residuals))
        };
        for spell in 0..if trend == Trend::Constant { MAX_SPELLS } else { 0 } {
            if fully(&mut search, if spell == 0 { 8 } else { 3 }) {
                return search.now;
            }
            let runs = self.runs(&search.now);
            let sum = |row: &&[f32]| {
                runs.iter()
                    .map(|run| row[run.clone()].iter().map(|&x| f64::from(x)).sum::<f64>() as f32)
                    .collect::<Vec<_>>()
            };
            let sums: Vec<Vec<f32>> = self.rows.par_iter().map(sum).collect();
            let coarse =
                Problem { rows: sums.iter().map(Vec::as_slice).collect(), features: runs.len(), ..self.clone() };
            let predict = |at: &Coefficients| {
                let slopes =
                    at.slopes.chunks_exact(self.features).flat_map(|slopes| runs.iter().map(|run| slopes[run.start]));
                coarse.predict(&Coefficients { slopes: slopes.collect(), intercepts: at.intercepts.clone() })
            };
            // The gradient is level along each run, so the proximal step never splits one.
            let gradient = |residuals: &[f64]| {
                let Coefficients { slopes, intercepts } = coarse.gradient(residuals);
                let spread = slopes
                    .iter()
                    .zip(runs.iter().cycle())
                    .flat_map(|(sum, run)| repeat_n(sum / run.len() as f64, run.len()));
                Coefficients { slopes: spread.collect(), intercepts }
            };
            // The first runs are poor, and not worth a long spell.
            self.iterate(&mut search, 100 << spell.min(5), &predict, &gradient);
        }
        fully(&mut search, MAX_STEPS);
        search.now
    }

    /// The stretches of each curve over which no class's coefficient changes.
    fn runs(&self, coefficients: &Coefficients) -> Vec<Range<usize>> {
        let changes =
            |at: usize| coefficients.slopes.chunks_exact(self.features).any(|slopes| slopes[at] != slopes[at - 1]);
        let edges: Vec<usize> = (0..=self.features).filter(|&at| at % self.points == 0 || changes(at)).collect();
        edges.windows(2).map(|edges| edges[0]..edges[1]).collect()
    }

    /// Takes at most `steps` steps, and returns whether the last was within the tolerance.
    fn iterate(
        &self,
        search: &mut Search,
        steps: usize,
        predict: &dyn Fn(&Coefficients) -> Vec<f64>,
        gradient: &dyn Fn(&[f64]) -> Coefficients,
    ) -> bool {
        let Search { penalty, trend, tolerance, mut curvature, .. } = *search;
        let zeros = self.zeros();
        let (mut now, mut ahead) = (search.now.clone(), search.now.clone());
        // η is linear in the coefficients, so it is extrapolated with them and a step costs two products with X.
        let mut eta = predict(&now);
        let mut eta_ahead = eta.clone();
        let (mut momentum, mut converged, mut residuals) = (1f64, false, vec![0.0; eta.len()]);
        for _ in 0..steps {
            let loss = softmax_loss(&eta_ahead, &self.labels, &self.weights, &mut residuals);
            let gradient = gradient(&residuals);
            curvature *= 0.95;
            let (next, eta_next) = loop {
                let mut next = ahead.shifted(1.0 / curvature, &zeros, &gradient);
                let shrink =
                    |curve: &mut [f64]| trend_filter(curve, penalty.0 / curvature, penalty.1 / curvature, trend);
                next.slopes.par_chunks_mut(self.points).for_each(shrink);
                let moves = next.values().zip(ahead.values()).map(|(next, ahead)| next - ahead);
                let bound: f64 =
                    moves.zip(gradient.values()).map(|(step, slope)| step * (slope + curvature * step / 2.0)).sum();
                let eta_next = predict(&next);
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
            converged = curvature * largest < tolerance;
            if converged {
                break;
            }
        }
        (search.now, search.curvature) = (now, curvature);
        converged
    }

    /// Each row's `η`, end to end.
    pub fn predict(&self, coefficients: &Coefficients) -> Vec<f64> {
        let mut eta = vec![0.0; self.rows.len() * self.weights.len()];
        let blocks = eta.par_chunks_mut(192 * self.weights.len()).zip(self.rows.par_chunks(192));
        blocks.for_each(|(eta, rows)| coefficients.predict(rows, eta));
        eta
    }

    /// The mean negative log-likelihood.
    pub fn loss(&self, eta: &[f64]) -> f64 {
        softmax_loss(eta, &self.labels, &self.weights, &mut [])
    }

    /// From the loss's derivative by each `η`.
    pub(super) fn gradient(&self, by_eta: &[f64]) -> Coefficients {
        let (classes, length) = (self.weights.len(), self.rows.len().div_ceil(BLOCKS).next_multiple_of(ROWS));
        let block = |block: usize| {
            let (mut sums, mut residuals) = (self.zeros(), vec![[0.0; ROWS]; classes]);
            for first in (block * length..self.rows.len().min((block + 1) * length)).step_by(ROWS) {
                // A short last group repeats its first row with no weight.
                let rows = std::array::from_fn(|i| *self.rows.get(first + i).unwrap_or(&self.rows[first]));
                for (class, residuals) in residuals.iter_mut().enumerate() {
                    *residuals =
                        std::array::from_fn(|i| by_eta.get((first + i) * classes + class).copied().unwrap_or(0.0));
                    sums.intercepts[class] += residuals.iter().sum::<f64>();
                }
                accumulate(&rows, &residuals[..classes - 1], &mut sums.slopes);
            }
            sums
        };
        let (blocks, zeros): (Vec<Coefficients>, _) = ((0..BLOCKS).into_par_iter().map(block).collect(), self.zeros());
        let mut total = blocks.iter().fold(self.zeros(), |total, block| total.shifted(1.0, block, &zeros));
        // A row's residuals sum to 0, so the last class's slopes follow from the others'.
        let (others, last) = total.slopes.split_at_mut((classes - 1) * self.features);
        others
            .chunks_exact(self.features)
            .for_each(|other| last.iter_mut().zip(other).for_each(|(last, other)| *last -= other));
        total
    }
}
