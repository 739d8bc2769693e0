//! The quick ways to integrate the model of Bayenv, against the exact one.

use nalgebra::{DMatrix, DVector};
use rand::RngExt;
use rand_distr::{Binomial, StandardNormal};
use sweeplake_core::kernel::cholesky::{self, Factors, Shared};
use sweeplake_core::kernel::lanes::{F32x16, Lanes};
use sweeplake_core::kernel::random::stream;
use sweeplake_core::method::bayenv::{Assumptions, Counts, Integration, Model, Scores, fit_omega, is_polymorphic};

use crate::support::{assert_close, on_every_isa};

type Snp = Vec<(u32, u32)>;

fn stepping_stones(populations: usize) -> DMatrix<f64> {
    DMatrix::from_fn(populations, populations, |i, j| 0.08 * 0.6f64.powi(i.abs_diff(j) as i32))
}

/// Close populations correlate strongly, which is hardest for the series and for single precision.
fn continents(populations: usize) -> DMatrix<f64> {
    let each = populations.div_ceil(5);
    DMatrix::from_fn(populations, populations, |i, j| 0.05 * (1 + i.min(j) / each) as f64 + 0.005 * f64::from(i == j))
}

fn rain(populations: usize) -> Vec<f64> {
    (0..populations).map(|k| (k * 7 % 11) as f64).collect()
}

fn model(omega: &DMatrix<f64>) -> Model {
    let mut model = Model::new(omega).unwrap();
    model.add_covariate("rain", &rain(omega.nrows()), 0.5).unwrap();
    model.add_covariate("latitude", &(0..omega.nrows()).map(|k| k as f64).collect::<Vec<_>>(), 0.1).unwrap();
    model
}

/// Polymorphic SNPs, many of them rare. Every third has this effect of rain, and every fourth lacks a population.
fn draw(omega: &DMatrix<f64>, snps: usize, copies: u32, effect: f64) -> Vec<Snp> {
    let factor = omega.clone().cholesky().unwrap().l();
    let rain = rain(omega.nrows());
    let mut rng = stream(1, "counts", 0);
    let snp = |index: usize| {
        let eps = rng.random::<f64>().powi(2);
        let drift = &factor * DVector::from_fn(omega.nrows(), |_, _| rng.sample::<f64, _>(StandardNormal));
        let effect = if index.is_multiple_of(3) { effect } else { 0.0 };
        let sample = |(drift, rain): (&f64, &f64)| {
            let frequency = eps + drift * (eps * (1.0 - eps)).sqrt() + effect * (rain - 5.0);
            (rng.sample(Binomial::new(copies.into(), frequency.clamp(0.0, 1.0)).unwrap()) as u32, copies)
        };
        let mut snp: Snp = drift.iter().zip(&rain).map(sample).collect();
        if index.is_multiple_of(4) {
            snp[index % rain.len()] = (0, 0);
        }
        snp
    };
    (0..snps).map(snp).filter(|snp| is_polymorphic(snp)).collect()
}

fn slices(snps: &[Snp]) -> Vec<&Counts> {
    snps.iter().map(Vec::as_slice).collect()
}

/// Both stop short of their fixed point, which accounts for most of these margins.
#[track_caller]
fn assert_agree(found: &[Scores], expected: &[Scores]) {
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(expected) {
        assert!(found.converged && found.associations.iter().all(|association| association.converged));
        assert_close(found.xtx, expected.xtx, 0.3);
        for (found, expected) in found.associations.iter().zip(&expected.associations) {
            assert_close(found.log10_bf, expected.log10_bf, 0.02 + 1e-4 * expected.log10_bf.abs());
            assert_close(found.beta, expected.beta, 0.15 * expected.beta_sd);
            assert_close(found.beta_sd, expected.beta_sd, 0.15 * expected.beta_sd);
        }
    }
}

#[test]
fn sixteen_factors_give_each_lanes_inverse() {
    for size in [1, 4, 7, 18] {
        let matrix = continents(size).try_inverse().unwrap();
        let shared = Shared::from_fn(size, |i, j| matrix[(i, j)]);
        // From 0 to so large that `1 − d S_kk` would lose all its digits.
        let ridge = |k: usize, lane: usize| if k < size { 10f32.powi(((k + lane) % 12) as i32) - 1.0 } else { 0.0 };
        let side = |k: usize, which: usize| if k < size { ((k * 5 + which) % 7) as f32 - 3.0 } else { 0.0 };
        let (rows, tile) = on_every_isa(|| {
            let ridges: Vec<_> =
                (0..shared.size()).map(|k| Lanes(std::array::from_fn(|lane| ridge(k, lane)))).collect();
            let mut sides: Vec<_> =
                (0..shared.size()).map(|k| [0, 1, 2, 3].map(|i| F32x16::splat(side(k, i)))).collect();
            let mut factors = Factors::default();
            cholesky::solve(&shared, &ridges, &mut sides, true, &mut factors);
            let rows = factors.rows.iter().map(|row| [row.pivot, row.diagonal, row.remainder, row.solutions[2]]);
            (rows.collect::<Vec<_>>(), factors.negated_inverse((size - 1) / 4, 0))
        });
        for lane in 0..16 {
            let sum = &matrix + DMatrix::from_diagonal(&DVector::from_fn(size, |k, _| ridge(k, lane).into()));
            let factor = sum.cholesky().unwrap();
            let inverse = factor.inverse();
            let solution = &inverse * DVector::from_fn(size, |k, _| side(k, 2).into());
            let mut log_determinant = 0.0;
            for (k, row) in rows[..size].iter().enumerate() {
                let [pivot, diagonal, remainder, solved] = row.map(|lanes| f64::from(lanes.0[lane]));
                log_determinant += pivot.ln();
                assert_close(diagonal / inverse[(k, k)], 1.0, 1e-4);
                assert_close(remainder / matrix.row(k).dot(&inverse.row(k)), 1.0, 1e-4);
                assert_close(solved, solution[k], 1e-4 * solution.amax());
            }
            assert_close(log_determinant, factor.ln_determinant(), 1e-4);
            assert_close(-f64::from(tile[0][(size - 1) % 4].0[lane]), inverse[(size - 1, 0)], 1e-4 * inverse.amax());
        }
    }
}

#[test]
fn batches_give_the_scores_of_double_precision() {
    let drifted = stepping_stones(9) * 100.0;
    let designs = [
        (stepping_stones(2), 30),
        (stepping_stones(5), 100_000_000),
        (drifted, 40),
        (continents(26), 200),
        (continents(26), 2),
    ];
    for (omega, copies) in designs {
        let snps = draw(&omega, 100, copies, 0.03);
        let found = model(&omega).scores(&slices(&snps));
        let expected = model(&omega).exact().scores(&slices(&snps));
        assert_ne!(found, expected);
        assert_agree(&found, &expected);
    }
}

#[test]
fn reused_inverses_give_the_scores_of_exact_ones() {
    for (omega, copies) in [(stepping_stones(104), 40), (continents(104), 200), (continents(104), 6)] {
        let snps = draw(&omega, 12, copies, 0.01);
        let found = model(&omega).scores(&slices(&snps));
        let expected = model(&omega).exact().scores(&slices(&snps));
        assert_ne!(found, expected);
        assert_agree(&found, &expected);
    }
}

#[test]
fn a_nearly_singular_covariance_gets_double_precision() {
    let omega = DMatrix::identity(4, 4) * 1e-7 + DMatrix::repeat(4, 4, 0.1);
    let snps = draw(&omega, 5, 40, 0.0);
    assert_eq!(model(&omega).scores(&slices(&snps)), model(&omega).exact().scores(&slices(&snps)));
}

#[test]
fn a_score_depends_neither_on_the_other_snps_nor_on_the_instruction_set() {
    for (populations, count) in [(7, 60), (104, 3)] {
        let omega = continents(populations);
        let model = model(&omega);
        let snps = draw(&omega, count, 40, 0.03);
        let together = on_every_isa(|| model.scores(&slices(&snps)));
        assert_eq!(together, snps.iter().flat_map(|snp| model.scores(&[snp])).collect::<Vec<_>>());
    }
}

#[test]
fn a_covariates_scores_do_not_depend_on_the_others() {
    let omega = stepping_stones(7);
    let snps = draw(&omega, 200, 200, 0.08);
    let mut again = model(&omega);
    again.add_covariate("rain again", &rain(7), 0.5).unwrap();
    for scores in again.scores(&slices(&snps)) {
        assert_eq!(scores.associations[0], scores.associations[2]);
    }
}

#[test]
fn the_fitted_covariance_is_the_same_on_every_instruction_set_and_on_any_number_of_threads() {
    let snps = draw(&stepping_stones(6), 700, 40, 0.0);
    on_every_isa(|| fit_omega(&slices(&snps), &Assumptions::default(), &|| {}).unwrap().omega);
}

#[test]
fn each_way_to_integrate_gives_the_same_bits_on_every_path_and_agrees_with_the_others() {
    let mut model = Model::new(&stepping_stones(4)).unwrap();
    model.add_covariate("x", &[1.0, 2.0, 4.0, 3.0], 0.1).unwrap();
    let scores = |mut model: Model, integration| {
        model.integration = integration;
        on_every_isa(|| model.scores(&[&[(0, 20), (7, 20), (9, 30), (0, 0)]]).remove(0))
    };
    let refit = scores(model.clone(), Integration::Refit);
    for integration in [Integration::Probe, Integration::Mcmc { iterations: 1_000_000, seed: 1 }] {
        let other = scores(model.clone().exact(), integration);
        assert_close(other.xtx, refit.xtx, 0.08);
        assert_close(other.associations[0].log10_bf, refit.associations[0].log10_bf, 0.02);
    }
}
