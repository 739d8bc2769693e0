//! A trained model as it is stored, and ready to apply.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Coefficients, Geometry, Statistic, StatisticSet, Validation};
use crate::Result;
use crate::kernel::summary::log_sum_exp;
use crate::require;
use crate::simulate::scenario::{Class, Scenario};

/// The version of the model file that this release writes.
pub const MODEL_FORMAT: u32 = 2;

/// The shape of the coefficient curves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Trend {
    /// Steps: first differences are penalised
    #[default]
    #[value(name = "1")]
    Constant,
    /// Straight pieces: second differences are penalised
    #[value(name = "2")]
    Linear,
}

/// λ₁ on the coefficients, and λ₂ on their differences.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Penalty(pub f64, pub f64);

impl Default for Penalty {
    fn default() -> Self {
        Self(0.001, 0.05)
    }
}

/// One statistic's curve: how each point is standardised, and each class's coefficients.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Curve {
    pub name: String,
    pub mean: Vec<f64>,
    /// 0 marks a point that was constant in training and is ignored.
    pub sd: Vec<f64>,
    pub coefficients: Vec<Vec<f64>>,
}

/// The content of a model file; `schemas/model.md` describes each field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Model {
    pub format_version: u32,
    pub version: String,
    pub classes: Vec<String>,
    pub replicates: Vec<usize>,
    pub haplotypes: usize,
    pub statistics: Vec<String>,
    pub geometry: Geometry,
    pub trend: Trend,
    pub lambda: Penalty,
    pub scenario: Option<Scenario>,
    pub validation: Option<Validation>,
    pub calibration: Option<Vec<Vec<f64>>>,
    pub intercepts: Vec<f64>,
    pub curves: Vec<Curve>,
}

/// A model with its statistics resolved and its standardisation folded into the coefficients.
#[derive(Clone, Debug)]
pub struct Classifier {
    pub model: Model,
    pub statistics: StatisticSet,
    coefficients: Coefficients,
    log_priors: Vec<f64>,
}

impl Classifier {
    /// Checks the model. `own` holds any statistics that it uses and that are not built in. Priors start equal.
    pub fn new(model: Model, own: &[Arc<dyn Statistic>]) -> Result<Self> {
        let statistics = StatisticSet { geometry: model.geometry, ..StatisticSet::resolve(&model.statistics, own)? };
        statistics.validate()?;
        let (classes, points) = (model.classes.len(), model.geometry.columns());
        let whole = |curve: &Curve| {
            curve.coefficients.len() == classes
                && curve.coefficients.iter().chain([&curve.mean, &curve.sd]).all(|values| values.len() == points)
        };
        let square = |rows: &Vec<Vec<f64>>| rows.len() == classes && rows.iter().all(|row| row.len() == classes + 1);
        require!(
            classes >= 2
                && model.haplotypes >= 2
                && model.intercepts.len() == classes
                && model.curves.iter().map(|curve| &curve.name).eq(&statistics.curves())
                && model.curves.iter().all(whole)
                && model.calibration.as_ref().is_none_or(square),
            "the model's coefficients do not match its classes and statistics"
        );
        let mut coefficients = Coefficients { slopes: Vec::new(), intercepts: model.intercepts.clone() };
        for (class, intercept) in coefficients.intercepts.iter_mut().enumerate() {
            for curve in &model.curves {
                for point in 0..points {
                    let slope =
                        if curve.sd[point] > 0.0 { curve.coefficients[class][point] / curve.sd[point] } else { 0.0 };
                    *intercept -= slope * curve.mean[point];
                    coefficients.slopes.push(slope);
                }
            }
        }
        Ok(Self { model, statistics, coefficients, log_priors: vec![0.0; classes] })
    }

    /// The index of a class.
    pub fn class(&self, name: &str) -> Option<usize> {
        self.model.classes.iter().position(|class| class == name)
    }

    /// The class that a class is reported as. A sweep under way from a new mutation is a hard one.
    pub fn reported(&self, class: usize) -> usize {
        self.class("hard").filter(|_| self.model.classes[class] == Class::Ongoing.name()).unwrap_or(class)
    }

    /// Gives the class `neutral`, if there is one, this prior probability, and the others equal shares of the rest.
    pub fn with_neutral_prior(mut self, prior: f64) -> Self {
        if let Some(neutral) = self.class("neutral") {
            self.log_priors[neutral] = (prior / (1.0 - prior) * (self.model.classes.len() - 1) as f64).ln();
        }
        self
    }

    /// The log probability of each class, given a row of unstandardised features.
    pub fn log_probabilities(&self, features: &[f32]) -> Vec<f64> {
        let mut eta = vec![0.0; self.log_priors.len()];
        self.coefficients.predict(&[features], &mut eta);
        if let Some(calibration) = &self.model.calibration {
            normalise(&mut eta);
            let inputs: Vec<f64> = eta.iter().map(|log| log.exp()).chain([1.0]).collect();
            eta = calibration.iter().map(|row| row.iter().zip(&inputs).map(|(a, b)| a * b).sum()).collect();
        }
        eta.iter_mut().zip(&self.log_priors).for_each(|(eta, prior)| *eta += prior);
        normalise(&mut eta);
        eta
    }
}

/// Turns scores into log probabilities.
pub(super) fn normalise(eta: &mut [f64]) {
    let total = log_sum_exp(eta.iter().copied());
    eta.iter_mut().for_each(|eta| *eta -= total);
}
