//! The null model of the features: filters, Box-Cox transforms and a Mahalanobis distance.

use nalgebra::DMatrix;
use ndarray::{Array2, ArrayView1, ArrayView2};
use rayon::prelude::*;
use serde::Serialize;

use super::FEATURES;
use crate::kernel::lanes::F64x8;
use crate::kernel::multiversion;
use crate::kernel::optimise::minimise;
use crate::kernel::summary::{mean, mean_sd, median, thin};
use crate::require;
use crate::{Error, Result};

/// The features of the times that selection moves in a known direction, each with its share of [`FitOptions::one_sided`].
/// Sweeps lower the first three. The last keeps the few very deep loci of old balancing selection level with sweeps.
const TAILS: [(&str, Side, f64); 5] = [
    ("q25", Side::Below(0.0), 1.0),
    ("median", Side::Below(0.0), 1.2),
    ("mean", Side::Below(0.0), 0.4),
    ("mean", Side::Above(0.0), 0.4),
    ("mean", Side::Above(2.0), 10.0),
];

/// The thresholds of the fit.
#[derive(Clone, Debug, Serialize, clap::Args)]
#[command(next_help_heading = "Fit")]
pub struct FitOptions {
    /// Leave out of the fit loci this many robust standard deviations from the median; 0 gives the paper's untrimmed fit
    #[arg(long, default_value_t = Self::default().trim, value_name = "SD")]
    pub trim: f64,
    /// The weight of a low quartile or median of the times, or an extreme mean, beside the distance; 0 gives the paper's score
    #[arg(long, default_value_t = Self::default().one_sided, value_name = "WEIGHT")]
    pub one_sided: f64,
    /// Drop a feature that differs from its median in under this share of loci
    #[arg(long, default_value_t = Self::default().min_varying, value_name = "SHARE")]
    pub min_varying: f64,
    /// Drop a feature whose correlation with an earlier one is stronger than this
    #[arg(long, default_value_t = Self::default().max_correlation, value_name = "R")]
    pub max_correlation: f64,
    /// Drop this share of the features, those with the worst Laplacian scores
    #[arg(long, default_value_t = Self::default().laplacian_drop, value_name = "SHARE")]
    pub laplacian_drop: f64,
    /// Neighbours of each locus in the graph of the Laplacian score
    #[arg(long, default_value_t = Self::default().neighbours, value_name = "N")]
    pub neighbours: usize,
    /// Added to the diagonal of the features' correlation matrix
    #[arg(long, default_value_t = Self::default().ridge, value_name = "X")]
    pub ridge: f64,
}

impl Default for FitOptions {
    fn default() -> Self {
        Self {
            trim: 3.0,
            one_sided: 60.0,
            min_varying: 0.01,
            max_correlation: 0.99,
            laplacian_drop: 0.05,
            neighbours: 5,
            ridge: 0.001,
        }
    }
}

impl FitOptions {
    /// The paper's procedure.
    pub fn paper() -> Self {
        Self { trim: 0.0, one_sided: 0.0, ..Self::default() }
    }

    pub fn validate(&self) -> Result<()> {
        let shares = [self.min_varying, self.max_correlation, self.laplacian_drop];
        require!(
            shares.iter().all(|x| (0.0..=1.0).contains(x)),
            "--min-varying, --max-correlation and --laplacian-drop must be between 0 and 1"
        );
        require!(self.trim >= 0.0 && self.ridge >= 0.0, "--trim and --ridge cannot be negative");
        require!((0.0..=1e6).contains(&self.one_sided), "--one-sided must be from 0 to a million");
        require!(self.neighbours >= 1, "--neighbours must be at least 1");
        Ok(())
    }
}

/// A feature that the score uses: `u = (BoxCox((x + shift) / scale; lambda) − mean) / sd`.
#[derive(Clone, Debug, Serialize)]
pub struct Feature {
    pub name: String,
    pub column: usize,
    pub laplacian_score: f64,
    pub shift: f64,
    pub scale: f64,
    pub lambda: f64,
    pub mean: f64,
    pub sd: f64,
}

/// The values of `u` beyond a bound.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Below(f64),
    Above(f64),
}

/// A term of the score: the weight, times the square of how far `u` is beyond its bound. The distance spreads over a dozen
/// directions, most of which selection does not move, so by itself it misses weak and partial sweeps.
#[derive(Clone, Debug, Serialize)]
pub struct Tail {
    /// It has no Laplacian score.
    pub feature: Feature,
    pub side: Side,
    pub weight: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Fit {
    /// Reference loci left after the trim.
    pub loci: usize,
    /// The reference median of every input column.
    pub medians: Vec<f64>,
    pub kept: Vec<Feature>,
    /// Each dropped feature, with the filter that dropped it.
    pub dropped: Vec<(String, &'static str)>,
    /// `(R + ridge I)⁻¹` for the correlation matrix `R` of the kept features.
    pub precision: Vec<Vec<f64>>,
    /// Empty unless the columns are [`FEATURES`].
    pub tails: Vec<Tail>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Score {
    /// The squared Mahalanobis distance, plus the tails' terms. It is far from chi-square: rank it.
    pub distance: f64,
    /// The input column with the largest term: `u_i (R⁻¹ u)_i` of the distance, or that of a tail.
    pub leading: usize,
}

impl Fit {
    /// Fits to `reference`, a row a locus. The trim judges the logs of the `trim_keys` columns; without it a sweep
    /// inflates the null and hides itself.
    pub fn new(
        reference: ArrayView2<f64>,
        names: &[String],
        trim_keys: &[usize],
        options: &FitOptions,
    ) -> Result<Self> {
        options.validate()?;
        let enough = |loci: usize| {
            let needed = 10 * names.len();
            let reason = format!("only {loci} loci can enter TSel's fit, and {} features need {needed}", names.len());
            if loci < needed.max(1) { Err(Error::Unsupported(reason)) } else { Ok(()) }
        };
        enough(reference.nrows())?;
        let rows = untrimmed_rows(reference, trim_keys, options.trim);
        enough(rows.len())?;
        let columns: Vec<Vec<f64>> =
            reference.columns().into_iter().map(|x| rows.iter().map(|&i| x[i]).collect()).collect();
        let medians: Vec<f64> = columns.par_iter().map(|x| median(&mut x.clone())).collect();

        let (mut survivors, mut dropped): (Vec<(usize, Vec<f64>)>, _) = (Vec::new(), Vec::new());
        for (column, values) in columns.iter().enumerate() {
            let tolerance = 1e-9 * values.iter().fold(0.0, |top: f64, x| top.max(x.abs()));
            let varying = values.iter().filter(|&x| (x - medians[column]).abs() > tolerance).count();
            let scaled = standardised(values);
            if varying == 0 || (varying as f64) < options.min_varying * values.len() as f64 {
                dropped.push((names[column].clone(), "invariant"));
            } else if survivors.iter().any(|(_, other)| correlation(&scaled, other).abs() > options.max_correlation) {
                dropped.push((names[column].clone(), "correlated"));
            } else {
                survivors.push((column, scaled));
            }
        }
        let graph_rows: Vec<usize> = thin(rows.len() as u64, 2000).map(|i| i as usize).collect();
        let sample =
            Array2::from_shape_fn((graph_rows.len(), survivors.len()), |(i, j)| columns[survivors[j].0][graph_rows[i]]);
        let mut ranked: Vec<(usize, f64)> =
            survivors.into_iter().map(|(column, _)| column).zip(laplacian_scores(sample, options.neighbours)).collect();
        for _ in 0..(ranked.len() as f64 * options.laplacian_drop + 0.5 + 1e-9) as usize {
            let worst = (0..ranked.len()).max_by(|&a, &b| ranked[a].1.total_cmp(&ranked[b].1));
            dropped.extend(worst.map(|worst| (names[ranked.remove(worst).0].clone(), "laplacian")));
        }
        if ranked.is_empty() {
            return Err(Error::Unsupported("no feature survives TSel's filters: none varies among the loci".into()));
        }

        let (kept, scaled): (Vec<Feature>, Vec<Vec<f64>>) = ranked
            .par_iter()
            .map(|&(column, score)| Feature::fit(&names[column], column, score, &columns[column]))
            .unzip();
        let ridge = DMatrix::identity(kept.len(), kept.len()) * options.ridge;
        let correlations = DMatrix::from_fn(kept.len(), kept.len(), |i, j| correlation(&scaled[i], &scaled[j]));
        let singular =
            || Error::Unsupported("the features are collinear; raise --ridge or lower --max-correlation".into());
        let inverse = (correlations + ridge).cholesky().ok_or_else(singular)?.inverse();
        let precision = inverse.column_iter().map(|column| column.as_slice().to_vec()).collect();
        let tail = |&(name, side, share): &(&str, Side, f64)| {
            let column = names.iter().position(|own| own == name)?;
            let varies = !dropped.contains(&(name.into(), "invariant"));
            let feature = varies.then(|| Feature::fit(name, column, f64::NAN, &columns[column]).0)?;
            Some(Tail { feature, side, weight: share * options.one_sided })
        };
        let has_tails = names == FEATURES && options.one_sided > 0.0;
        let tails = TAILS.iter().filter(|_| has_tails).filter_map(tail).collect();
        Ok(Self { loci: rows.len(), medians, kept, dropped, precision, tails })
    }

    /// Scores loci, a row each, from all of their input columns.
    pub fn scores(&self, loci: ArrayView2<f64>) -> Vec<Score> {
        let standard = |feature: &Feature| standard_values(feature, &in_lanes(loci.column(feature.column)));
        let kept: Vec<Vec<F64x8>> = self.kept.iter().map(standard).collect();
        let tails: Vec<Vec<F64x8>> = self.tails.iter().map(|tail| standard(&tail.feature)).collect();
        let mut scores = distances(self, &kept, &tails);
        scores.truncate(loci.nrows());
        scores
    }
}

/// The last vector is filled up with ones.
fn in_lanes(values: ArrayView1<f64>) -> Vec<F64x8> {
    let mut lanes = vec![F64x8::splat(1.0); values.len().div_ceil(8)];
    values.iter().enumerate().for_each(|(at, &value)| lanes[at / 8].0[at % 8] = value);
    lanes
}

fn from_lanes(lanes: &[F64x8], length: usize) -> Vec<f64> {
    let mut values = Vec::with_capacity(8 * lanes.len());
    lanes.iter().for_each(|eight| values.extend_from_slice(&eight.0));
    values.truncate(length);
    values
}

multiversion! {
    fn distances(fit: &Fit, kept: &[Vec<F64x8>], tails: &[Vec<F64x8>]) -> Vec<Score> {
        let mut scores = Vec::with_capacity(8 * kept[0].len());
        for at in 0..kept[0].len() {
            let [mut distance, mut leading] = [F64x8::splat(0.0); 2];
            let mut largest = F64x8::splat(f64::NEG_INFINITY);
            let mut add = |term: F64x8, column: usize| {
                leading = leading.zip(term - largest, |leading, lead| if lead > 0.0 { column as f64 } else { leading });
                (distance, largest) = (distance + term, largest.max(term));
            };
            for ((row, own), feature) in fit.precision.iter().zip(kept).zip(&fit.kept) {
                let mut term = F64x8::splat(0.0);
                for (&weight, other) in row.iter().zip(kept) {
                    term = term + other[at] * weight;
                }
                add(term * own[at], feature.column);
            }
            for (tail, own) in fit.tails.iter().zip(tails) {
                let beyond = match tail.side {
                    Side::Below(bound) => (own[at] - bound).min(F64x8::splat(0.0)),
                    Side::Above(bound) => (own[at] - bound).max(F64x8::splat(0.0)),
                };
                add(beyond * beyond * tail.weight, tail.feature.column);
            }
            scores.extend((0..8).map(|lane| Score { distance: distance.0[lane], leading: leading.0[lane] as usize }));
        }
        scores
    }
}

impl Feature {
    /// The feature, and its standardised values.
    fn fit(name: &str, column: usize, laplacian_score: f64, values: &[f64]) -> (Self, Vec<f64>) {
        let least = values.iter().copied().fold(f64::INFINITY, f64::min);
        let shift = if least > 0.0 { 0.0 } else { mean_sd(values).1 - least };
        let lanes = in_lanes(values.into());
        let mut logs = from_lanes(&shifted_logs(&lanes, shift), values.len());
        let centre = mean(&logs);
        logs.iter_mut().for_each(|log| *log -= centre);
        let lambda = box_cox_power(&logs);
        let mut feature =
            Self { name: name.into(), column, laplacian_score, shift, scale: centre.exp(), lambda, mean: 0.0, sd: 1.0 };
        let transformed = from_lanes(&standard_values(&feature, &lanes), values.len());
        (feature.mean, feature.sd) = mean_sd(&transformed);
        (feature, standardised(&transformed))
    }
}

multiversion! {
    fn shifted_logs(values: &[F64x8], shift: f64) -> Vec<F64x8> {
        let mut logs = values.to_vec();
        for log in &mut logs {
            *log = (*log + shift).max(F64x8::splat(f64::MIN_POSITIVE)).ln();
        }
        logs
    }
}

multiversion! {
    /// The `u` of each value.
    fn standard_values(feature: &Feature, values: &[F64x8]) -> Vec<F64x8> {
        let mut standard = values.to_vec();
        for value in &mut standard {
            // The floor covers loci below the reference's range.
            let log = ((*value + feature.shift) * feature.scale.recip()).max(F64x8::splat(1e-3)).ln();
            *value = (box_cox(log, feature.lambda) - feature.mean) * feature.sd.recip();
        }
        standard
    }
}

/// `(exp(λ x) − 1) / λ` of logs `x`.
#[inline(always)]
fn box_cox(logs: F64x8, lambda: f64) -> F64x8 {
    if lambda.abs() < 1e-6 { logs } else { ((logs * lambda).exp() - 1.0) * lambda.recip() }
}

/// The likeliest λ, which for centred logs is the one that leaves the least variance. Each log is shared between the
/// two nearest points of a fine grid, so a trial costs the same for any number of loci.
fn box_cox_power(logs: &[f64]) -> f64 {
    const POINTS: usize = 4096;
    let least = logs.iter().copied().fold(f64::INFINITY, f64::min);
    let spacing = (logs.iter().copied().fold(least, f64::max) - least) / (POINTS - 2) as f64;
    let mut shares = vec![0.0; POINTS];
    for log in logs {
        let place = (log - least) / spacing;
        let below = place as usize;
        let beyond = place - below as f64;
        shares[below] += (1.0 - beyond) / logs.len() as f64;
        shares[below + 1] += beyond / logs.len() as f64;
    }
    let grid: Vec<f64> = (0..POINTS).map(|point| least + point as f64 * spacing).collect();
    let (grid, shares) = (in_lanes(grid.as_slice().into()), in_lanes(shares.as_slice().into()));
    minimise(|lambda| box_cox_variance(&grid, &shares, lambda), -2.0, 2.0, 1e-6)
}

multiversion! {
    fn box_cox_variance(logs: &[F64x8], shares: &[F64x8], lambda: f64) -> f64 {
        let (mut sum, mut squares) = (F64x8::splat(0.0), F64x8::splat(0.0));
        for (&logs, &shares) in logs.iter().zip(shares) {
            let z = box_cox(logs, lambda);
            (sum, squares) = (sum + z * shares, squares + z * z * shares);
        }
        squares.sum() - sum.sum().powi(2)
    }
}

/// The rows within `limit × 1.4826 × MAD` of the median on the log of every key.
fn untrimmed_rows(reference: ArrayView2<f64>, keys: &[usize], limit: f64) -> Vec<usize> {
    let mut rows: Vec<usize> = (0..reference.nrows()).collect();
    for &key in keys {
        let logs: Vec<f64> = reference.column(key).iter().map(|x| x.max(1e-12).ln()).collect();
        let centre = median(&mut logs.clone());
        let reach = limit * 1.4826 * median(&mut logs.iter().map(|x| (x - centre).abs()).collect::<Vec<f64>>());
        rows.retain(|&row| reach == 0.0 || (logs[row] - centre).abs() <= reach);
    }
    rows
}

/// Z-scores; all 0 for a constant.
fn standardised(values: &[f64]) -> Vec<f64> {
    let (mean, sd) = mean_sd(values);
    values.iter().map(|x| if sd > 0.0 { (x - mean) / sd } else { 0.0 }).collect()
}

fn correlation(a: &[f64], b: &[f64]) -> f64 {
    ArrayView1::from(a).dot(&ArrayView1::from(b)) / (a.len() - 1) as f64
}

/// Each column's Laplacian score (He, Cai & Niyogi 2005) on the graph of nearest neighbours. Small is good.
fn laplacian_scores(mut sample: Array2<f64>, neighbours: usize) -> Vec<f64> {
    for mut column in sample.columns_mut() {
        let scaled = standardised(&column.to_vec());
        column.assign(&ArrayView1::from(&scaled));
    }
    let rows = sample.nrows();
    let columns: Vec<Vec<f64>> = sample.columns().into_iter().map(|column| column.to_vec()).collect();
    let mut edges: Vec<(usize, usize, f64)> = (0..rows)
        .into_par_iter()
        .flat_map_iter(|i| {
            nearest(&columns, rows, i, neighbours).into_iter().map(move |(distance, j)| (i.min(j), i.max(j), distance))
        })
        .collect();
    edges.sort_by_key(|&(i, j, _)| (i, j));
    edges.dedup_by_key(|&mut (i, j, _)| (i, j));
    let bandwidth = edges.iter().map(|edge| edge.2).sum::<f64>() / edges.len() as f64;
    let mut degrees = ndarray::Array1::<f64>::zeros(rows);
    for (i, j, weight) in &mut edges {
        *weight = if bandwidth > 0.0 { (-*weight / bandwidth).exp() } else { 1.0 };
        degrees[*i] += *weight;
        degrees[*j] += *weight;
    }
    let score = |f: ArrayView1<f64>| {
        let centre = degrees.dot(&f) / degrees.sum();
        let spread = degrees.dot(&f.mapv(|x| (x - centre).powi(2)));
        let roughness: f64 = edges.iter().map(|&(i, j, weight)| weight * (f[i] - f[j]).powi(2)).sum();
        if spread > 0.0 { roughness / spread } else { f64::MAX }
    };
    sample.columns().into_iter().map(score).collect()
}

multiversion! {
    /// The squared distances and indices of the `wanted` rows nearest to one. A tie goes to the earlier row.
    fn nearest(columns: &[Vec<f64>], rows: usize, row: usize, wanted: usize) -> Vec<(f64, usize)> {
        let mut distances = vec![0.0; rows];
        for column in columns {
            let own = column[row];
            for (distance, other) in distances.iter_mut().zip(column) {
                *distance += (other - own) * (other - own);
            }
        }
        let mut found: Vec<(f64, usize)> = Vec::new();
        let mut furthest = f64::INFINITY;
        for (at, run) in distances.chunks(32).enumerate() {
            if !run.iter().fold(false, |any, &distance| any | (distance < furthest)) {
                continue;
            }
            for (other, &distance) in (32 * at..).zip(run) {
                if distance < furthest && other != row {
                    found.insert(found.partition_point(|near| near.0 <= distance), (distance, other));
                    found.truncate(wanted);
                    furthest = found.get(wanted - 1).map_or(furthest, |last| last.0);
                }
            }
        }
        found
    }
}
