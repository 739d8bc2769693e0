//! From labelled replicates to a model: standardisation, cross-validation, the fit and its calibration.

use ndarray::{Array2, ArrayView1};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::model::normalise;
use super::{Curve, Evaluation, MODEL_FORMAT, Model, Penalty, Problem, StatisticSet, Trend};
use crate::kernel::summary::{argmax, mean};
use crate::require;
use crate::simulate::scenario::{Class, Draw, Range, Scenario};
use crate::{Haplotypes, Result};

const FOLDS: usize = 10;
/// Enough to classify: the objective is then within about 1e-4 of its minimum.
const TOLERANCE: f64 = 1e-4;
/// Both penalties on folded curves, times the number of replicates: a prior on each coefficient, of a spread near 0.2.
const RIDGE: f64 = 10.0;
const SPAN_FACTORS: Range = Range(0.7, 1.6);
/// Ordered so that each fit starts from a neighbour's. Accuracy is nearly flat over this range.
const GRID: [(f64, f64); 9] = [
    (0.01, 0.2),
    (0.01, 0.05),
    (0.01, 0.01),
    (0.003, 0.01),
    (0.003, 0.05),
    (0.003, 0.2),
    (0.0005, 0.2),
    (0.0005, 0.05),
    (0.0005, 0.01),
];

/// The features of labelled replicates.
#[derive(Clone, Debug)]
pub struct Examples {
    pub statistics: StatisticSet,
    pub haplotypes: usize,
    pub classes: Vec<String>,
    pub labels: Vec<usize>,
    /// A row a replicate.
    pub features: Array2<f32>,
    /// What they were simulated from, if that was done here.
    pub scenario: Option<Scenario>,
}

impl Examples {
    pub fn new(statistics: StatisticSet, haplotypes: usize) -> Self {
        let features = Array2::zeros((0, statistics.features()));
        Self { statistics, haplotypes, classes: Vec::new(), labels: Vec::new(), features, scenario: None }
    }

    /// Adds a row of [`StatisticSet::row`] to a class, which is created if it is new.
    pub fn push(&mut self, class: &str, row: &[f64]) {
        let label = self.classes.iter().position(|known| known == class).unwrap_or_else(|| {
            self.classes.push(class.into());
            self.classes.len() - 1
        });
        self.labels.push(label);
        let row: Vec<f32> = row.iter().map(|&x| x as f32).collect();
        self.features.push_row(ArrayView1::from(&row)).expect("the row comes from the same statistics");
    }

    /// Simulates `replicates` of each class on all threads, calling `tick` after each.
    pub fn simulate(
        statistics: StatisticSet,
        scenario: &Scenario,
        classes: &[Class],
        replicates: u64,
        seed: u64,
        tick: &(dyn Fn() + Sync),
    ) -> Result<Self> {
        Self::simulate_by(Draw::around_centre, statistics, scenario, classes, replicates, seed, tick)
    }

    /// The same with a given `simulator`, such as [`Draw::outwards`].
    pub fn simulate_by<'a>(
        simulator: impl Fn(&mut Draw<'a>, usize, f64) -> Result<(Haplotypes, usize)> + Sync,
        statistics: StatisticSet,
        scenario: &'a Scenario,
        classes: &[Class],
        replicates: u64,
        seed: u64,
        tick: &(dyn Fn() + Sync),
    ) -> Result<Self> {
        scenario.validate()?;
        statistics.validate()?;
        let needs = statistics.needs();
        require!(
            !needs.diploids || scenario.haplotypes.is_multiple_of(2),
            "unphased statistics need an even number of haplotypes"
        );
        let mut examples = Self { scenario: Some(scenario.clone()), ..Self::new(statistics, scenario.haplotypes) };
        for &class in classes {
            for first in (0..replicates).step_by(500) {
                let row = |index: u64| {
                    let (haplotypes, focal) =
                        simulator(&mut scenario.draw(class, seed, index), needs.snps, needs.bases)?;
                    tick();
                    Ok(examples.statistics.row(&haplotypes, focal))
                };
                let rows: Vec<Vec<f64>> =
                    (first..replicates.min(first + 500)).into_par_iter().map(row).collect::<Result<_>>()?;
                rows.iter().for_each(|row| examples.push(class.name(), row));
            }
        }
        Ok(examples)
    }

    /// Where reads map badly or mutation is slow, neutral sequence has fewer SNPs, which must not pass for a sweep. So
    /// the neutral replicates' `log_span` and `log_spacing` are spread evenly over [`SPAN_FACTORS`].
    fn vary_neutral_spans(&mut self) {
        let (curves, columns) = (self.statistics.curves(), self.statistics.geometry.columns());
        let rows = self.features.rows_mut().into_iter().zip(&self.labels);
        for (index, (mut row, _)) in rows.filter(|(_, label)| self.classes[**label] == "neutral").enumerate() {
            let shift = SPAN_FACTORS.spread(index as u64).ln() as f32;
            row.indexed_iter_mut()
                .filter(|(at, _)| ["log_span", "log_spacing"].iter().any(|name| curves[at / columns].starts_with(name)))
                .for_each(|(_, x)| *x += shift);
        }
    }

    /// Each replicate's features and label.
    pub fn rows(&self) -> impl Iterator<Item = (&[f32], usize)> {
        let rows = self.features.rows().into_iter().filter_map(|row| row.to_slice());
        rows.zip(self.labels.iter().copied())
    }
}

/// How to fit.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    pub trend: Trend,
    /// `None` chooses the penalties by cross-validation, or for folded curves by the number of replicates.
    pub penalty: Option<Penalty>,
    /// Platt scaling, fitted to the held-out predictions of cross-validation.
    pub calibrate: bool,
}

impl Settings {
    /// The fits that cross-validation makes.
    pub fn validation_fits(&self, statistics: &StatisticSet) -> u64 {
        u64::from(!statistics.geometry.folded)
            * (FOLDS * if self.penalty.is_none() { GRID.len() } else { self.calibrate.into() }) as u64
    }
}

/// What cross-validation found: ten-fold, or for folded curves with each replicate left out in turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Validation {
    /// For each pair of penalties tried: the held-out log loss and mean accuracy.
    pub grid: Vec<(Penalty, f64, f64)>,
    /// Held-out counts at the chosen penalties, by true class and then predicted class.
    pub confusion: Vec<Vec<u64>>,
}

/// Fits a model, calling `tick` after each fit of cross-validation.
pub fn train(examples: Examples, settings: Settings, tick: &(dyn Fn() + Sync)) -> Result<Model> {
    train_and_check(examples, settings, tick).map(|(model, _)| model)
}

/// [`train`], with the held-out predictions if there was cross-validation.
pub fn train_and_check(
    mut examples: Examples,
    settings: Settings,
    tick: &(dyn Fn() + Sync),
) -> Result<(Model, Option<Evaluation>)> {
    let (classes, points) = (examples.classes.len(), examples.statistics.geometry.columns());
    let folded = examples.statistics.geometry.folded;
    let replicates: Vec<usize> =
        (0..classes).map(|class| examples.labels.iter().filter(|&&l| l == class).count()).collect();
    require!(classes >= 2, "training needs at least two classes");
    require!(
        replicates.iter().all(|&count| count >= FOLDS),
        "training needs at least {FOLDS} replicates of each class"
    );
    require!(examples.features.iter().all(|x| x.is_finite()), "a statistic gave a value that is not finite");
    require!(
        settings.penalty.is_none_or(|Penalty(a, b)| a >= 0.0 && b >= 0.0 && a + b > 0.0 && a + b < 1e6),
        "--lambda takes two penalties that are not negative, and not both 0"
    );
    if folded {
        examples.vary_neutral_spans();
    }
    let (means, sds) = standardise(&mut examples.features, if folded { points } else { 1 });
    let all = Problem::new(examples.features.view(), &examples.labels, points, |_| true);

    let ridge = RIDGE / examples.labels.len() as f64;
    let grid = match settings.penalty {
        None if !folded => GRID.map(|(a, b)| Penalty(a, b)).to_vec(),
        given => vec![given.unwrap_or(Penalty(ridge, ridge))],
    };
    let (fit, left_out) = folded.then(|| all.solve_ridge(grid[0], settings.trend)).unzip();
    let (mut lambda, mut validation, mut calibration, mut checks) = (grid[0], None, None, None);
    if folded || settings.penalty.is_none() || settings.calibrate {
        let held_out = left_out.map_or_else(|| cross_validate(&examples, &grid, settings.trend, tick), |eta| vec![eta]);
        let confusion = |eta: &[f64]| {
            let mut counts = vec![vec![0; classes]; classes];
            eta.chunks_exact(classes).zip(&examples.labels).for_each(|(eta, &label)| counts[label][argmax(eta)] += 1);
            counts
        };
        let accuracy =
            |counts: Vec<Vec<u64>>| (0..classes).map(|k| counts[k][k] as f64 / (replicates[k] * classes) as f64).sum();
        let scores: Vec<(Penalty, f64, f64)> = grid
            .iter()
            .zip(&held_out)
            .map(|(&penalty, eta)| (penalty, all.loss(eta), accuracy(confusion(eta))))
            .collect();
        let best = argmax(&scores.iter().map(|score| -score.1).collect::<Vec<f64>>());
        lambda = grid[best];
        validation = Some(Validation { grid: scores, confusion: confusion(&held_out[best]) });
        let chances = |eta: &[f64]| {
            let mut logs = eta.to_vec();
            normalise(&mut logs);
            logs.into_iter().map(f64::exp).collect()
        };
        let replicates = examples.labels.iter().copied().zip(held_out[best].chunks_exact(classes).map(chances));
        let checks = checks.insert(Evaluation { classes, replicates: replicates.collect() });
        calibration = settings.calibrate.then(|| platt(checks));
    }

    let fit = fit.unwrap_or_else(|| all.solve(all.zeros(), lambda, settings.trend, TOLERANCE));
    let curve = |(index, name): (usize, String)| {
        let part = |values: &[f64]| values[index * points..][..points].to_vec();
        Curve {
            name,
            mean: part(&means),
            sd: part(&sds),
            coefficients: fit.slopes.chunks_exact(means.len()).map(part).collect(),
        }
    };
    let model = Model {
        format_version: MODEL_FORMAT,
        version: crate::VERSION.into(),
        curves: examples.statistics.curves().into_iter().enumerate().map(curve).collect(),
        classes: examples.classes,
        replicates,
        haplotypes: examples.haplotypes,
        statistics: examples.statistics.statistics.iter().map(|statistic| statistic.name()).collect(),
        geometry: examples.statistics.geometry,
        trend: settings.trend,
        lambda,
        scenario: examples.scenario,
        validation,
        calibration,
        intercepts: fit.intercepts,
    };
    Ok((model, checks))
}

/// Scales each column to mean 0 and standard deviation 1 (divisor n), or to 0 if it is constant. Each run of `pooled`
/// columns shares one standard deviation, from the mean of their variances.
fn standardise(features: &mut Array2<f32>, pooled: usize) -> (Vec<f64>, Vec<f64>) {
    let n = features.nrows() as f64;
    let column_means = |features: &Array2<f32>, term: &dyn Fn(usize, f64) -> f64| {
        let mut sums = vec![0.0; features.ncols()];
        features.indexed_iter().for_each(|((_, column), &x)| sums[column] += term(column, x.into()));
        sums.into_iter().map(|sum| sum / n)
    };
    let means: Vec<f64> = column_means(features, &|_, x| x).collect();
    let variances: Vec<f64> = column_means(features, &|column, x| (x - means[column]).powi(2)).collect();
    let variances = variances.chunks(pooled).flat_map(|run| std::iter::repeat_n(mean(run), pooled));
    let sds: Vec<f64> =
        variances.zip(&means).map(|(v, mean)| if v.sqrt() > 1e-7 * mean.abs() { v.sqrt() } else { 0.0 }).collect();
    for ((_, column), x) in features.indexed_iter_mut() {
        *x = if sds[column] > 0.0 { ((f64::from(*x) - means[column]) / sds[column]) as f32 } else { 0.0 };
    }
    (means, sds)
}

/// For each penalty, every row's `η` from the fit that left its fold out. Folds are balanced by class.
fn cross_validate(examples: &Examples, grid: &[Penalty], trend: Trend, tick: &(dyn Fn() + Sync)) -> Vec<Vec<f64>> {
    let classes = examples.classes.len();
    let mut seen = vec![0; classes];
    let fold_of = |&label: &usize| {
        seen[label] += 1;
        seen[label] % FOLDS
    };
    let folds: Vec<usize> = examples.labels.iter().map(fold_of).collect();
    let fit_fold = |fold: usize| {
        let points = examples.statistics.geometry.points;
        let problem = Problem::new(examples.features.view(), &examples.labels, points, |row| folds[row] != fold);
        let mut fits = vec![problem.zeros()];
        for &penalty in grid {
            fits.push(problem.solve(fits[fits.len() - 1].clone(), penalty, trend, 3.0 * TOLERANCE));
            tick();
        }
        fits
    };
    let fits: Vec<_> = (0..FOLDS).into_par_iter().map(fit_fold).collect();
    let held_out = |index: usize| {
        let mut eta = vec![0.0; folds.len() * classes];
        for ((eta, (features, _)), &fold) in eta.chunks_exact_mut(classes).zip(examples.rows()).zip(&folds) {
            fits[fold][index].predict(&[features], eta);
        }
        eta
    };
    (1..=grid.len()).map(held_out).collect()
}

/// Regresses the class on the predicted probabilities. Each class gets a row of slopes and then its intercept.
fn platt(&Evaluation { classes, ref replicates }: &Evaluation) -> Vec<Vec<f64>> {
    let probabilities =
        Array2::from_shape_fn((replicates.len(), classes), |(row, class)| replicates[row].1[class] as f32);
    let labels: Vec<usize> = replicates.iter().map(|(label, _)| *label).collect();
    let problem = Problem::new(probabilities.view(), &labels, classes, |_| true);
    // The faint penalty only keeps the slopes finite when a class is told apart without error.
    let fit = problem.solve(problem.zeros(), Penalty(1e-5, 0.0), Trend::Constant, 1e-7);
    fit.slopes
        .chunks_exact(classes)
        .zip(fit.intercepts)
        .map(|(slopes, intercept)| [slopes, &[intercept]].concat())
        .collect()
}
