//! Ω, XtX and Bayes factors.

use std::f64::consts::{LN_10, TAU};

use nalgebra::{DMatrix, DVector};
use proptest::prelude::*;
use sweeplake::method::bayenv::{Assumptions, Model, fit_omega, is_polymorphic};
use sweeplake_core::kernel::summary::{log_sum_exp, mean_sd};

use crate::environment::{draw, stepping_stones};
use crate::support::{Bench, assert_close, data, number, read_tsv, seeded};

#[test]
fn scores_match_importance_sampling() {
    let bench = Bench::new();
    bench.run(&["import", &data("env/counts.geno")]);
    let (_, notices) = bench.run(&[
        "env",
        "--beta-max",
        "0.1",
        "--covariates",
        &data("env/env.tsv"),
        "--omega",
        &data("env/omega.tsv"),
    ]);
    assert!(notices.contains("in the lake's order: pop1, pop2"));
    let (factors, xtx) = (bench.sql("SELECT * FROM bayes_factors"), bench.sql("SELECT * FROM xtx ORDER BY pos"));
    for expected in read_tsv("env/bf.tsv") {
        let found =
            factors.iter().find(|row| (&row["pos"], &row["covariate"]) == (&expected["snp"], &expected["covariate"]));
        assert_close(number(found.unwrap(), "log10_bf"), number(&expected, "log10_bf"), 0.05);
    }
    for expected in read_tsv("env/xtx.tsv") {
        assert_close(number(&xtx[number(&expected, "snp") as usize - 1], "xtx"), number(&expected, "xtx"), 0.3);
    }
    // With so few sites there is one set of frequencies, so a rank is the plain cumulative distribution.
    let ranked = "SELECT p_rank, cume_dist() OVER (PARTITION BY covariate ORDER BY log10_bf DESC) AS share FROM bayes_factors WHERE log10_bf IS NOT NULL";
    assert_close(bench.number(&format!("SELECT max(abs(p_rank - share)) FROM ({ranked})")), 0.0, 1e-12);
}

#[test]
fn omega_recovers_the_covariance_that_drew_the_counts() {
    let truth = stepping_stones(5);
    let snps = draw(&truth, 3000, 80, None);
    let fit = fit_omega(&snps.iter().map(Vec::as_slice).collect::<Vec<_>>(), &Assumptions::default(), &|| {}).unwrap();
    assert!(fit.converged);
    // A shift shared by all populations is absorbed by ε, so only contrasts are well determined.
    let centring = DMatrix::identity(5, 5) - DMatrix::repeat(5, 5, 0.2);
    assert_close((&centring * (fit.omega - truth) * &centring).amax(), 0.0, 0.006);
}

#[test]
fn omega_stays_at_its_scale_with_few_sites_for_each_population() {
    for (populations, sites, drift) in [(64, 200, 1.0), (24, 75, 0.1)] {
        let truth = stepping_stones(populations) * drift;
        let snps = draw(&truth, sites, 40, None);
        let snps: Vec<_> = snps.iter().map(Vec::as_slice).collect();
        let fit = fit_omega(&snps, &Assumptions::default(), &|| {}).unwrap();
        assert!(fit.converged);
        assert_close(fit.omega.diagonal().mean(), truth.diagonal().mean(), 0.02);
    }
}

/// With frequencies that are known, β integrates out in closed form, and ε on a plain grid.
#[test]
fn steep_clines_match_a_fine_grid_over_the_ancestral_frequency() {
    const COPIES: f64 = 1e7;
    let omega = DMatrix::from_fn(24, 24, |i, j| 0.1 + 0.01 * f64::from(i == j));
    let raw: Vec<f64> = (0..24).map(|k| f64::from(k * 7 % 11)).collect();
    let mut model = Model::new(&omega).unwrap();
    model.add_covariate("x", &raw, 0.5).unwrap();
    let (mean, sd) = mean_sd(&raw);
    let covariate = DVector::from_fn(24, |k, _| (raw[k] - mean) / sd);
    let precision = omega.try_inverse().unwrap();
    for (centre, beta) in [(0.1, 0.03), (0.15, 0.09), (0.2, 0.06), (0.3, 0.18)] {
        let frequencies = (&covariate * beta).add_scalar(centre);
        let (mut null, mut alternative) = (Vec::new(), Vec::new());
        for step in 0..500 {
            let eps = (f64::from(step) + 0.5) / 500.0;
            let v = eps * (1.0 - eps);
            let gaps = frequencies.add_scalar(-eps);
            let pulled = &precision * &gaps / v;
            let log = -(gaps.dot(&pulled) + 24.0 * v.ln()) / 2.0;
            let information = covariate.dot(&(&precision * &covariate)) / v;
            null.push(log);
            alternative.push(log + (covariate.dot(&pulled).powi(2) / information + (TAU / information).ln()) / 2.0);
        }
        let expected = (log_sum_exp(alternative.iter().copied()) - log_sum_exp(null.iter().copied())) / LN_10;
        let counts: Vec<_> = frequencies.iter().map(|f| ((f * COPIES).round() as u32, COPIES as u32)).collect();
        assert_close(model.scores(&[&counts])[0].associations[0].log10_bf, expected, 0.01);
    }
}

#[test]
fn a_contrast_is_a_covariate_of_two_values() {
    let bench = Bench::small();
    bench.write("table.csv", "population,coded,side\npop1,5,west\npop2,5,west\npop3,2,east\npop4,2,east");
    bench.sh("env --covariates table.csv --contrast named=pop1,pop2 --contrast side");
    let each =
        bench.sql("SELECT covariate, sum(log10_bf) AS bf, sum(beta) AS beta FROM bayes_factors GROUP BY 1 ORDER BY 1");
    assert_eq!(
        each.iter().map(|row| row["covariate"].as_str()).collect::<Vec<_>>(),
        ["coded", "named", "side:east", "side:west"]
    );
    for (row, sign) in each.iter().zip([1.0, 1.0, -1.0, 1.0]) {
        assert_close(number(row, "bf"), number(&each[0], "bf"), 1e-6);
        assert_close(number(row, "beta"), sign * number(&each[0], "beta"), 1e-6);
    }
    bench.refuses("env --contrast everyone=pop1,pop2,pop3,pop4", "constant");
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn scores_keep_their_symmetries(counts in prop::collection::vec((0u32..30, 0u32..30), 6)) {
        let counts: Vec<(u32, u32)> = counts.into_iter().map(|(y, other)| (y, y + other)).collect();
        prop_assume!(is_polymorphic(&counts));
        let score = |counts: &[(u32, u32)], covariate: [f64; 6]| {
            let mut model = Model::new(&stepping_stones(6)).unwrap();
            model.add_covariate("x", &covariate, 0.1).unwrap();
            let scores = model.scores(&[counts]).remove(0);
            (scores.xtx, scores.associations[0].log10_bf, scores.associations[0].beta)
        };
        let plain = score(&counts, [1.0, 2.0, 4.0, 3.0, 9.0, 7.0]);
        let negated = score(&counts, [-1.0, -2.0, -4.0, -3.0, -9.0, -7.0]);
        let reversed = score(&counts.iter().copied().rev().collect::<Vec<_>>(), [7.0, 9.0, 3.0, 4.0, 2.0, 1.0]);
        let swapped = score(&counts.iter().map(|&(y, n)| (n - y, n)).collect::<Vec<_>>(), [1.0, 2.0, 4.0, 3.0, 9.0, 7.0]);
        for (other, sign, tolerance) in [(negated, -1.0, 1e-8), (reversed, 1.0, 1e-4), (swapped, -1.0, 1e-3)] {
            assert_close(other.0, plain.0, 50.0 * tolerance);
            assert_close(other.1, plain.1, tolerance);
            assert_close(other.2, sign * plain.2, tolerance);
        }
    }
}
