//! Conditional logistic regression.

use std::ops::Range;

use nalgebra::{DMatrix, DVector, DVectorView};
use sweeplake_core::kernel::summary::log_sum_exp;

/// Each outcome has its terms, and a chance in proportion to the exp of their weighted sum.
pub struct Choice {
    pub outcomes: Vec<f64>,
    /// One of these happened.
    pub happened: Range<usize>,
    pub weight: f64,
}

/// The weights of so many terms, rounded as they are stored. It uses Newton's method, with a faint ridge.
pub fn maximise(choices: &[Choice], width: usize) -> Vec<f64> {
    let mut weights = DVector::<f64>::zeros(width);
    let mut logs = Vec::new();
    for _ in 0..100 {
        let mut slope = -0.01 * &weights;
        let mut curvature = DMatrix::<f64>::identity(width, width) * 0.01;
        let mut mean = DVector::zeros(width);
        for Choice { outcomes, happened, weight } in choices {
            let outcomes = outcomes.chunks(width).map(|terms| DVectorView::from_slice(terms, width));
            logs.clear();
            logs.extend(outcomes.clone().map(|terms| terms.dot(&weights)));
            let [total, seen] = [&logs, &logs[happened.clone()]].map(|logs| log_sum_exp(logs.iter().copied()));
            mean.fill(0.0);
            for (outcome, terms) in outcomes.enumerate() {
                let chance = (logs[outcome] - total).exp();
                let given = if happened.contains(&outcome) { (logs[outcome] - seen).exp() } else { 0.0 };
                mean.axpy(chance, &terms, 1.0);
                slope.axpy(weight * (given - chance), &terms, 1.0);
                curvature.ger(weight * chance, &terms, &terms, 1.0);
            }
            curvature.ger(-weight, &mean, &mean, 1.0);
        }
        let step = curvature.cholesky().expect("the ridge keeps it positive").solve(&slope);
        weights += &step / step.amax().max(1.0);
        if step.amax() < 1e-4 {
            break;
        }
    }
    weights.iter().map(|weight| (weight * 100.0).round() / 100.0).collect()
}
