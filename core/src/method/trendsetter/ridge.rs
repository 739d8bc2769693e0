//! The regression on folded curves, which have few enough coefficients for Newton's method.
//!
//! It minimises `mean(logsumexp(η) − η_y) + (λ₁ Σβ² + λ₂ Σ(D β)²) / 2`. The statistics are closely correlated, and squares
//! share the weight among them, where absolute values would pick other ones with each seed.

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::model::normalise;
use super::{Coefficients, Penalty, Problem, Trend};
use crate::kernel::dense::softmax_loss;
use crate::kernel::product::{PAD, Strided, add_product};

const MAX_STEPS: usize = 50;
/// It ends when a step would gain less than this in the log likelihood of all rows.
const TOLERANCE: f64 = 0.01;
/// Rows are multiplied this many at a time.
const ROWS: usize = 256;

/// The first class is the baseline. Each other has `width` unknowns: its slopes, its intercept, and padding.
struct Newton<'a> {
    problem: &'a Problem<'a>,
    others: usize,
    width: usize,
    /// The second derivatives of the penalty.
    penalty: DMatrix<f64>,
}

impl Problem<'_> {
    /// The fit, and each row's `η` as a fit without that row would give it (Rad & Maleki 2020, J. R. Stat. Soc. B 82:965).
    pub(super) fn solve_ridge(&self, penalty: Penalty, trend: Trend) -> (Coefficients, Vec<f64>) {
        let newton = Newton::new(self, penalty, trend);
        let cost = |at: &DVector<f64>, eta: &[f64]| self.loss(eta) + at.dot(&(&newton.penalty * at)) / 2.0;
        let mut now = DVector::zeros(newton.penalty.nrows());
        let mut eta = self.predict(&newton.coefficients(&now));
        let mut residuals = vec![0.0; eta.len()];
        for steps in 1.. {
            softmax_loss(&eta, &self.labels, &self.weights, &mut residuals);
            let gradient = newton.unknowns(&self.gradient(&residuals)) + &newton.penalty * &now;
            let Some(curvature) = newton.hessian(&eta).cholesky() else { break };
            let step = curvature.solve(&gradient);
            let trial = |halvings| {
                let next = &now - &step * 0.5f64.powi(halvings);
                let eta = self.predict(&newton.coefficients(&next));
                (next, eta)
            };
            let goes_on = steps < MAX_STEPS && step.dot(&gradient) * self.rows.len() as f64 > 2.0 * TOLERANCE;
            let before = cost(&now, &eta);
            match (0..if goes_on { 20 } else { 0 }).map(trial).find(|(next, eta)| cost(next, eta) < before) {
                Some(better) => (now, eta) = better,
                None => return (newton.coefficients(&now), newton.held_out(&curvature.inverse(), eta, &residuals)),
            }
        }
        (newton.coefficients(&now), eta)
    }
}

impl<'a> Newton<'a> {
    fn new(problem: &'a Problem, Penalty(level, roughness): Penalty, trend: Trend) -> Self {
        let (others, points) = (problem.weights.len() - 1, problem.points);
        let width = (problem.features + 1).next_multiple_of(PAD);
        let stencil: &[f64] = if trend == Trend::Constant { &[-1.0, 1.0] } else { &[1.0, -2.0, 1.0] };
        let entry = |row: usize, at: usize| at.checked_sub(row).and_then(|at| stencil.get(at)).copied().unwrap_or(0.0);
        let differences = DMatrix::from_fn((points + 1).saturating_sub(stencil.len()), points, entry);
        let curve = DMatrix::identity(points, points) * level + differences.transpose() * &differences * roughness;
        let mut own = DMatrix::zeros(width, width);
        (0..problem.features).step_by(points).for_each(|at| own.view_mut((at, at), (points, points)).copy_from(&curve));
        // It is on each class's difference from the mean of all, so the baseline is a class like any other.
        let centring = DMatrix::identity(others, others).add_scalar(-1.0 / (others + 1) as f64);
        let mut penalty = centring.kronecker(&own);
        penalty.set_diagonal(&penalty.diagonal().add_scalar(1e-7));
        Self { problem, others, width, penalty }
    }

    /// They sum to 0 over the classes.
    fn coefficients(&self, unknowns: &DVector<f64>) -> Coefficients {
        let mut by_class =
            DMatrix::from_column_slice(self.width, self.others, unknowns.as_slice()).insert_column(0, 0.0);
        let mean = by_class.column_mean();
        by_class.column_iter_mut().for_each(|mut own| own -= &mean);
        let features = self.problem.features;
        Coefficients {
            slopes: by_class.rows(0, features).iter().copied().collect(),
            intercepts: by_class.row(features).iter().copied().collect(),
        }
    }

    fn unknowns(&self, Coefficients { slopes, intercepts }: &Coefficients) -> DVector<f64> {
        let classes = slopes.chunks_exact(self.problem.features).zip(intercepts).skip(1);
        let padded = classes
            .flat_map(|(slopes, intercept)| slopes.iter().chain([intercept]).chain([&0.0; PAD]).take(self.width));
        DVector::from_iterator(self.others * self.width, padded.copied())
    }

    /// Of the classes other than the baseline, each pair once.
    fn pairs(&self) -> Vec<(usize, usize)> {
        (0..self.others).flat_map(|a| (0..=a).map(move |b| (a, b))).collect()
    }

    /// The loss's second derivatives by a row's `η` of the other classes.
    fn row_curvature(&self, row: usize, eta: &[f64]) -> DMatrix<f64> {
        let mut logs = eta[row * (self.others + 1)..][..=self.others].to_vec();
        normalise(&mut logs);
        let chances = DVector::from_iterator(self.others, logs[1..].iter().map(|log| log.exp()));
        (DMatrix::from_diagonal(&chances) - &chances * chances.transpose())
            * self.problem.weights[self.problem.labels[row]]
    }

    /// Some rows, each with a 1 for the intercept and times its scale, padded to [`ROWS`].
    fn padded(&self, rows: impl Iterator<Item = (usize, f32)>) -> Vec<f32> {
        let mut values = vec![0.0; ROWS * self.width];
        for (out, (row, scale)) in values.chunks_exact_mut(self.width).zip(rows) {
            out.iter_mut().zip(self.problem.rows[row]).for_each(|(out, x)| *out = x * scale);
            out[self.problem.features] = scale;
        }
        values
    }

    fn hessian(&self, eta: &[f64]) -> DMatrix<f64> {
        let (width, count) = (self.width, self.problem.rows.len());
        let curvatures: Vec<_> = (0..count).into_par_iter().map(|row| self.row_curvature(row, eta)).collect();
        // Most rows are all but certain of their class, and add nothing.
        let unsure: Vec<usize> = (0..count).filter(|&row| curvatures[row].trace() * count as f64 > 1e-5).collect();
        let block = |&pair: &(usize, usize)| {
            let mut sums = vec![0.0; width * width];
            for rows in unsure.chunks(ROWS) {
                let plain = self.padded(rows.iter().map(|&row| (row, 1.0)));
                let weighted = self.padded(rows.iter().map(|&row| (row, curvatures[row][pair] as f32)));
                add_product(
                    Strided { values: &plain, row_step: 1, column_step: width },
                    &weighted,
                    width,
                    true,
                    &mut sums,
                );
            }
            DMatrix::from_fn(width, width, |i, j| f64::from(sums[i.max(j) * width + i.min(j)]))
        };
        let (pairs, mut hessian) = (self.pairs(), self.penalty.clone());
        for (&(a, b), block) in pairs.iter().zip(pairs.par_iter().map(block).collect::<Vec<_>>()) {
            // The Cholesky factor reads only the lower triangle.
            let mut held = hessian.view_mut((a * width, b * width), (width, width));
            held += block;
        }
        hessian
    }

    /// One Newton step takes a row out: `η + (I − Λ W)⁻¹ Λ g`, with its leverage `Λ = X H⁻¹ Xᵀ`, and the loss's first and
    /// second derivatives by its `η`.
    fn held_out(&self, inverse: &DMatrix<f64>, eta: Vec<f64>, residuals: &[f64]) -> Vec<f64> {
        let (width, classes) = (self.width, self.others + 1);
        let block =
            |(a, b)| ((a, b), inverse.view((a * width, b * width), (width, width)).iter().map(|&x| x as f32).collect());
        let blocks: Vec<(_, Vec<f32>)> = self.pairs().into_iter().map(block).collect();
        let mut held_out = eta.clone();
        held_out.par_chunks_mut(ROWS * classes).enumerate().for_each(|(chunk, held_out)| {
            let rows = (chunk * ROWS..).take(held_out.len() / classes);
            let plain = self.padded(rows.clone().map(|row| (row, 1.0)));
            let mut leverages = vec![DMatrix::<f64>::zeros(self.others, self.others); ROWS];
            for &((a, b), ref block) in &blocks {
                let mut products = vec![0.0; plain.len()];
                add_product(
                    Strided { values: &plain, row_step: width, column_step: 1 },
                    block,
                    width,
                    false,
                    &mut products,
                );
                for ((leverage, left), right) in
                    leverages.iter_mut().zip(products.chunks(width)).zip(plain.chunks(width))
                {
                    leverage[(a, b)] = left.iter().zip(right).map(|(x, y)| f64::from(x * y)).sum();
                    leverage[(b, a)] = leverage[(a, b)];
                }
            }
            for ((row, own), leverage) in rows.zip(held_out.chunks_mut(classes)).zip(leverages) {
                let pull = &leverage * DVector::from_column_slice(&residuals[row * classes + 1..][..self.others]);
                let left =
                    DMatrix::<f64>::identity(self.others, self.others) - leverage * self.row_curvature(row, &eta);
                own[1..]
                    .iter_mut()
                    .zip(left.lu().solve(&pull).iter().flatten())
                    .for_each(|(eta, change)| *eta += change);
            }
        });
        held_out
    }
}
