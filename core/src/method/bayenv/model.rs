//! The model that scores SNPs: Ω, the covariates, the priors, and the way to integrate.

use nalgebra::DMatrix;
use rayon::prelude::*;
use serde::Serialize;

use super::ep::Covariate;
use super::gaussian::Prior;
use super::snp::Workspace;
use super::{Counts, Diagnostics, batch, mcmc};
use crate::kernel::cholesky::Shared;
use crate::kernel::summary::mean_sd;
use crate::kernel::symmetric::{self, Symmetric};
use crate::require;
use crate::{Error, Result};

/// With fewer populations an inverse costs little more than the series that would replace it.
const SERIES_POPULATIONS: usize = 41;
/// The integrals in one task of the pool. Lanes stand idle while a task's last SNPs finish.
const TASK_INTEGRALS: usize = 1024;

/// The priors on ε and Ω, and how the counts were sampled.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Assumptions {
    /// The two shapes of the Beta prior on ε.
    pub eps_shape: [f64; 2],
    /// ρ in `Ω⁻¹ ~ Wishart(ρ, (ρ R)⁻¹)`. The paper's ρ = K adds K R to the scatter matrix, which inflates small drift.
    pub omega_df: f64,
    /// The entries of `R` off its diagonal of ones.
    pub omega_correlation: f64,
    /// The gene copies in each population's pool, if the counts are reads.
    pub pool_sizes: Option<Vec<f64>>,
    /// Where copies are estimated, and so not whole: the counts that make one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parts_per_copy: Option<u32>,
}

impl Default for Assumptions {
    fn default() -> Self {
        Self { eps_shape: [1.0; 2], omega_df: 1.0, omega_correlation: 0.0, pool_sizes: None, parts_per_copy: None }
    }
}

impl Assumptions {
    pub(super) fn omega_shape(&self, populations: usize) -> DMatrix<f64> {
        DMatrix::from_fn(populations, populations, |i, j| if i == j { 1.0 } else { self.omega_correlation })
    }

    /// `(y, n)` as independent gene copies.
    pub(crate) fn gene_copies<'a>(&'a self, counts: &'a Counts) -> impl Iterator<Item = (f64, f64)> + 'a {
        counts.iter().enumerate().map(|(population, &(y, n))| {
            let (y, n) = (f64::from(y), f64::from(n));
            let pool = self.pool_sizes.as_ref().map(|sizes| sizes[population]);
            let weight =
                pool.map_or(1.0, |pool| copies_per_read(n, pool)) / f64::from(self.parts_per_copy.unwrap_or(1));
            (y * weight, n * weight)
        })
    }
}

/// `n` reads of a pool of `m` gene copies vary as `n m / (n + m − 1)` called copies would.
#[inline]
pub fn copies_per_read(reads: f64, pool_size: f64) -> f64 {
    pool_size / (reads.max(1.0) + pool_size - 1.0)
}

/// How θ, ε and β are integrated out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Integration {
    /// Expectation propagation, refitted for each covariate.
    Refit,
    /// The same, but a covariate shares the null's fit where refitting one value of ε shows that to be safe. That saves
    /// time only where SNPs are fitted one by one, so it is done only there.
    Probe,
    Mcmc {
        iterations: usize,
        seed: u64,
    },
}

/// Ω and the covariates to test.
#[derive(Clone, Debug)]
pub struct Model {
    pub(super) prior: Prior,
    pub(super) omega: DMatrix<f64>,
    /// Its lower Cholesky factor.
    pub(super) factor: DMatrix<f64>,
    pub(super) covariates: Vec<Covariate>,
    pub assumptions: Assumptions,
    pub integration: Integration,
    pub(super) algebra: Algebra,
}

/// How the Gaussian of each sweep is solved.
#[derive(Clone, Debug)]
pub(super) enum Algebra {
    /// For sixteen SNPs at a time, with this `Q` in single precision.
    Batch(Shared),
    /// One inverse serves a SNP's neighbouring fits.
    Series,
    /// By an inverse in double precision.
    Exact,
}

/// The evidence that one SNP follows one covariate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Association {
    pub log10_bf: f64,
    /// The posterior mean change in the allele's frequency for one standard deviation of the covariate.
    pub beta: f64,
    pub beta_sd: f64,
    pub converged: bool,
    pub diagnostics: Option<Diagnostics>,
}

/// One SNP's results.
#[derive(Clone, Debug, PartialEq)]
pub struct Scores {
    /// The null posterior mean of `(θ − ε)' Ω⁻¹ (θ − ε) / (ε (1 − ε))`; near the number of populations if neutral.
    pub xtx: f64,
    pub converged: bool,
    pub diagnostics: Option<Diagnostics>,
    pub associations: Vec<Association>,
}

impl Model {
    /// The null model. Fails unless Ω is positive definite.
    pub fn new(omega: &DMatrix<f64>) -> Result<Self> {
        let populations = omega.nrows();
        let factor = omega.clone().cholesky().ok_or_else(|| Error::Invalid("Ω is not positive definite".into()))?;
        let (stride, inverse) = (populations.next_multiple_of(8), factor.inverse());
        let precision = Symmetric::from_fn(stride, |i, j| inverse.get((i, j)).copied().unwrap_or(f64::from(i == j)));
        let prior = Prior { populations, stride, precision, log_det_omega: factor.ln_determinant() };
        let alone = if populations >= SERIES_POPULATIONS { Algebra::Series } else { Algebra::Exact };
        Ok(Self {
            prior,
            omega: omega.clone(),
            factor: factor.l(),
            covariates: Vec::new(),
            assumptions: Assumptions::default(),
            integration: Integration::Refit,
            algebra: batch::single_precision(omega, &inverse).map_or(alone, Algebra::Batch),
        })
    }

    /// The same model with an inverse in double precision for every sweep, which is the reference for the quicker ways.
    pub fn exact(self) -> Self {
        Self { algebra: Algebra::Exact, ..self }
    }

    /// Adds a covariate, one value a population, which is scaled to mean 0 and sample standard deviation 1.
    /// β is uniform on `(−beta_max, beta_max)`.
    pub fn add_covariate(&mut self, name: &str, raw: &[f64], beta_max: f64) -> Result<()> {
        require!(beta_max > 0.0 && beta_max <= 1.0, "--beta-max must be above 0 and at most 1");
        require!(raw.len() == self.prior.populations, "covariate {name:?} needs one value for each population");
        let (mean, sd) = mean_sd(raw);
        require!(
            raw.iter().any(|&x| x != raw[0]) && sd.is_normal(),
            "covariate {name:?} is constant over the populations analysed"
        );
        let mut values: Vec<f64> = raw.iter().map(|x| (x - mean) / sd).collect();
        values.resize(self.prior.stride, 0.0);
        let mut weighted = vec![0.0; self.prior.stride];
        symmetric::product(&self.prior.precision, &values, &mut weighted);
        self.covariates.push(Covariate { values, weighted, beta_max });
        Ok(())
    }

    /// How many covariates have been added.
    pub fn covariates(&self) -> usize {
        self.covariates.len()
    }

    /// XtX and a Bayes factor for each covariate, for polymorphic SNPs. None depends on the others.
    pub fn scores(&self, snps: &[&Counts]) -> Vec<Scores> {
        match (self.integration, &self.algebra) {
            (Integration::Mcmc { iterations, seed }, _) => {
                snps.par_iter().map(|snp| mcmc::score(self, snp, iterations, seed)).collect()
            }
            (_, Algebra::Batch(precision)) => {
                let size = (TASK_INTEGRALS / (1 + self.covariates.len())).max(128);
                snps.par_chunks(size).flat_map_iter(|snps| batch::scores(self, precision, snps)).collect()
            }
            _ => snps.par_iter().map_init(Workspace::default, |work, snp| self.propagated_scores(snp, work)).collect(),
        }
    }
}
