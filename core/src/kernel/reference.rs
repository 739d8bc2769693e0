//! Plain twins of the fast kernels, written to read like the definitions. Tests and benchmarks compare the two.

pub mod ehh;
pub mod likelihoods;
pub mod samples;
pub mod scans;

use std::collections::HashMap;

use nalgebra::{DMatrix, RowDVector};

use super::calls::CallWords;

/// Twin of [`super::calls::scan_diploid`].
pub fn scan_diploid(text: &str) -> Option<Vec<CallWords>> {
    let calls: Vec<&str> = text.strip_prefix('\t')?.split('\t').collect();
    let mut out = vec![CallWords::default(); calls.len().div_ceil(64)];
    for (sample, call) in calls.iter().enumerate() {
        let (words, bit) = (&mut out[sample / 64], 1 << (sample % 64));
        let (first, second) = call.split_once(['|', '/'])?;
        for (copy, allele) in [first, second].into_iter().enumerate() {
            match allele {
                "0" => {}
                "1" => words.alt[copy] |= bit,
                "." => words.missing[copy] |= bit,
                _ => return None,
            }
        }
        if call.contains('/') {
            words.unphased |= bit;
        }
    }
    Some(out)
}

/// Twin of [`super::tilted::moments`]: `[log mass, mean, variance]` by the midpoint rule on a fine grid.
pub fn tilted_moments(mean: f64, variance: f64, y: f64, n: f64) -> [f64; 3] {
    let reach = 12.0 * variance.sqrt();
    let (low, high) = (mean.min(0.0) - reach, mean.max(1.0) + reach);
    let step = (high - low) / 200_000.0;
    let power = |base: f64, exponent: f64| if exponent == 0.0 { 0.0 } else { exponent * base.ln() };
    let points: Vec<(f64, f64)> = (0..200_000)
        .map(|i| {
            let t = low + (f64::from(i) + 0.5) * step;
            let p = t.clamp(0.0, 1.0);
            (t, power(p, y) + power(1.0 - p, n - y) - (t - mean).powi(2) / (2.0 * variance))
        })
        .collect();
    let peak = points.iter().map(|point| point.1).fold(f64::MIN, f64::max);
    let integral =
        |f: &dyn Fn(f64) -> f64| points.iter().map(|&(t, log)| f(t) * (log - peak).exp() * step).sum::<f64>();
    let mass = integral(&|_| 1.0);
    let first = integral(&|t| t) / mass;
    let log_mass = mass.ln() + peak - 0.5 * (std::f64::consts::TAU * variance).ln();
    [log_mass, first, integral(&|t| (t - first).powi(2)) / mass]
}

/// Twin of [`super::smc`]: each bin's posterior mean of ln TMRCA, by the textbook recursions on a dense matrix.
/// `bins` holds `(differences, callable bases)`, and `tilt(bin, state)` is added to the log emission.
pub fn posterior_log_times(
    prior: &[f64],
    transition: &DMatrix<f64>,
    times: &[f64],
    mutation_rate: f64,
    bins: &[(u8, u16)],
    tilt: impl Fn(usize, usize) -> f64,
) -> Vec<f64> {
    let emission = |bin: usize| {
        let (differences, callable) = bins[bin];
        RowDVector::from_fn(times.len(), |_, k| {
            let expected = 2.0 * mutation_rate * f64::from(callable) * times[k];
            expected.powi(differences.into()) * (tilt(bin, k) - expected).exp()
        })
    };
    let mut forward: Vec<RowDVector<f64>> = Vec::new();
    for bin in 0..bins.len() {
        let predicted = forward.last().map_or(RowDVector::from_row_slice(prior), |last| last * transition);
        forward.push(predicted.component_mul(&emission(bin)).normalize());
    }
    let mut beta = RowDVector::repeat(times.len(), 1.0);
    let mut out = vec![0.0; bins.len()];
    for n in (0..bins.len()).rev() {
        let posterior = forward[n].component_mul(&beta);
        out[n] = posterior.iter().zip(times).map(|(p, time)| p * time.ln()).sum::<f64>() / posterior.sum();
        beta = (beta.component_mul(&emission(n)) * transition.transpose()).normalize();
    }
    out
}

/// Twin of the classifier's window spectrum: the frequencies of the distinct rows, largest first.
pub fn row_frequencies(rows: &[&[u8]]) -> Vec<f64> {
    let mut counts: HashMap<&[u8], u32> = HashMap::new();
    for row in rows {
        *counts.entry(row).or_default() += 1;
    }
    let mut frequencies: Vec<f64> = counts.values().map(|&count| f64::from(count) / rows.len() as f64).collect();
    frequencies.sort_by(|a, b| b.total_cmp(a));
    frequencies
}

/// Twin of the classifier's r²: the squared Pearson correlation of two columns, or 0 if one is constant.
pub fn squared_correlation(a: &[u8], b: &[u8]) -> f64 {
    let centred = |column: &[u8]| {
        let mean = column.iter().map(|&x| f64::from(x)).sum::<f64>() / column.len() as f64;
        column.iter().map(|&x| f64::from(x) - mean).collect::<Vec<f64>>()
    };
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let (a, b) = (centred(a), centred(b));
    let spread = dot(&a, &a) * dot(&b, &b);
    if spread == 0.0 { 0.0 } else { dot(&a, &b).powi(2) / spread }
}
