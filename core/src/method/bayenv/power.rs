//! The paper's spike-in experiment: add a linear effect to real SNPs, and count those that then stand out.

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::omega::moment_estimate;
use super::{Counts, Model, Scores, is_polymorphic};
use crate::method::fst::{Estimator, Tally, site_fst};

/// The statistics that are compared. `fst` is between the two groups of a covariate that has two values.
pub const STATISTICS: [&str; 6] = ["bayes_factor", "spearman", "regression", "regression_pcs", "xtx", "fst"];
const COMPONENTS: usize = 3;
const TIE: f64 = 1e-9;

/// For each effect, and each of [`STATISTICS`] that applies: the share of spiked SNPs above the `1 − alpha` quantile of
/// the SNPs as they are. `model` has one covariate. Every other SNP gets the opposite sign, as alleles have no order.
pub fn spike_in(
    model: &Model,
    snps: &[&Counts],
    effects: &[f64],
    alpha: f64,
    tick: &(dyn Fn() + Sync),
) -> Vec<[Option<f64>; 6]> {
    let k = snps[0].len();
    let covariate = &model.covariates[0].values[..k];
    let eigen = moment_estimate(snps).symmetric_eigen();
    let mut order: Vec<usize> = (0..k).collect();
    order.sort_by(|&a, &b| eigen.eigenvalues[b].total_cmp(&eigen.eigenvalues[a]));
    let components = eigen.eigenvectors.select_columns(&order[..COMPONENTS.min(k.saturating_sub(3))]);
    let statistics = |effect: f64| -> Vec<[f64; 6]> {
        let spike = |(index, snp): (usize, &&Counts)| -> Vec<(u32, u32)> {
            let effect = if index % 2 == 0 { effect } else { -effect };
            let shift = |(&(y, n), x): (&(u32, u32), &f64)| {
                (((f64::from(y) + f64::from(n) * effect * x).round() as u32).min(n), n)
            };
            snp.iter().zip(covariate).map(shift).collect()
        };
        // A SNP that the effect leaves with one allele has no statistics, and is above no cutoff.
        let compare_all = |spiked: &[Vec<(u32, u32)>]| -> Vec<[f64; 6]> {
            let varied: Vec<&Counts> = spiked.iter().map(Vec::as_slice).filter(|snp| is_polymorphic(snp)).collect();
            let scores = model.scores(&varied);
            spiked.iter().for_each(|_| tick());
            varied.iter().zip(&scores).map(|(snp, scores)| compare(snp, scores, covariate, &components)).collect()
        };
        let spiked: Vec<_> = snps.iter().enumerate().map(spike).collect();
        spiked.par_chunks(256).flat_map_iter(compare_all).collect()
    };
    // The shares of the SNPs that are above a cutoff, and that tie with it.
    let shares = |scores: &[[f64; 6]], statistic: usize, cutoff: f64| {
        let share = |counts: &dyn Fn(f64) -> bool| {
            scores.iter().filter(|snp| counts(snp[statistic] - cutoff)).count() as f64 / snps.len() as f64
        };
        (share(&|gap| gap > TIE), share(&|gap| gap.abs() <= TIE))
    };
    let null = statistics(0.0);
    // Ranks have few distinct values, so ties count in the part that makes every test's size exactly `alpha`.
    let cutoffs: [Option<(f64, f64)>; 6] = std::array::from_fn(|statistic| {
        let mut values: Vec<f64> = null.iter().map(|snp| snp[statistic]).filter(|value| !value.is_nan()).collect();
        values.sort_by(|a, b| b.total_cmp(a));
        let cutoff = *values.get((alpha * snps.len() as f64) as usize)?;
        let (above, tied) = shares(&null, statistic, cutoff);
        Some((cutoff, (alpha - above) / tied))
    });
    let power = |&effect: &f64| {
        let spiked = statistics(effect);
        std::array::from_fn(|statistic| {
            let (cutoff, part) = cutoffs[statistic]?;
            let (above, tied) = shares(&spiked, statistic, cutoff);
            Some(above + part * tied)
        })
    };
    effects.iter().map(power).collect()
}

/// One SNP's statistics; NaN where one is undefined.
fn compare(snp: &Counts, scores: &Scores, covariate: &[f64], components: &DMatrix<f64>) -> [f64; 6] {
    let seen: Vec<usize> = (0..snp.len()).filter(|&population| snp[population].1 > 0).collect();
    let column = |value: &dyn Fn(usize) -> f64| DVector::from_fn(seen.len(), |row, _| value(seen[row]));
    let (frequencies, values) =
        (column(&|at| f64::from(snp[at].0) / f64::from(snp[at].1)), column(&|at| covariate[at]));
    let (intercept, structure) =
        (DMatrix::repeat(seen.len(), 1, 1.0), components.select_rows(&seen).insert_column(0, 1.0));
    [
        scores.associations[0].log10_bf,
        t_statistic(&ranks(&frequencies), &ranks(&values), intercept.clone()),
        t_statistic(&frequencies, &values, intercept),
        t_statistic(&frequencies, &values, structure),
        scores.xtx,
        group_fst(snp, covariate).unwrap_or(f64::NAN),
    ]
}

/// `|t|` for the slope of `y` on `x`, with the columns of `others` also in the regression.
fn t_statistic(y: &DVector<f64>, x: &DVector<f64>, others: DMatrix<f64>) -> f64 {
    let freedom = y.len() as f64 - others.ncols() as f64 - 1.0;
    let basis = others.qr().q();
    let [y, x] = [y, x].map(|values| values - &basis * basis.tr_mul(values));
    let r = (x.dot(&y) / (x.norm() * y.norm()).max(1e-12)).abs().min(1.0 - 1e-12);
    r * (freedom / (1.0 - r * r)).sqrt()
}

/// Tied values share their mean rank.
fn ranks(values: &DVector<f64>) -> DVector<f64> {
    values.map(|value| values.iter().map(|&other| f64::from(other < value) + f64::from(other == value) / 2.0).sum())
}

fn group_fst(snp: &Counts, covariate: &[f64]) -> Option<f64> {
    let other = *covariate.iter().find(|&&value| value != covariate[0])?;
    let mut groups = [[0u32; 2]; 2];
    for (&(y, n), value) in snp.iter().zip(covariate) {
        let group = &mut groups[[covariate[0], other].iter().position(|level| level == value)?];
        *group = [group[0].saturating_add(y), group[1].saturating_add(n - y)];
    }
    let tallies = groups.each_ref().map(|counts| Tally {
        counts,
        unit: 1.0,
        individuals: 0,
        ploidy_squares: 0.0,
        heterozygotes: 0.0,
    });
    site_fst(Estimator::Theta, &tallies, &mut Vec::new())?.ratio.map(|(numerator, denominator)| numerator / denominator)
}
