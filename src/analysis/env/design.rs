//! The options of `env`, and the tables that they name.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nalgebra::DMatrix;
use serde::Serialize;
use serde_json::{Value, json};

use super::MAX_POPULATIONS;
use crate::analysis::factors::BySample;
use crate::analysis::pools;
use crate::engine::Study;
use crate::error::require;
use crate::import::typed::{Covariates, SiteList, read_by_population, read_omega, read_site_list};
use crate::lake::fingerprint;
use crate::method::bayenv::{Assumptions, Integration, Model};
use crate::sites::PARTS_PER_COPY;
use crate::{Error, Result};

const MAX_COVARIATES: usize = 1000;
/// Frequencies lie between 0 and 1, so their standard deviation, and with it a linear effect, is at most about this.
const LARGEST_EFFECT: f64 = 0.5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, clap::ValueEnum)]
pub enum EnvMethod {
    /// Expectation propagation, which is deterministic
    #[default]
    Ep,
    /// The paper's Markov chain, which is slower and underestimates large Bayes factors
    Mcmc,
}

#[derive(Clone, Debug, Serialize, clap::Args)]
#[command(next_help_heading = "Environment")]
pub struct EnvOptions {
    /// A table with a header, and a row for each population: its name and its values. Rows of samples give their means
    #[arg(long, value_name = "FILE")]
    pub covariates: Option<PathBuf>,
    /// Test these populations against the rest; or, as COLUMN, each label in a column of --covariates. May be repeated
    #[arg(long, value_name = "NAME=POP,POP")]
    pub contrast: Vec<String>,
    /// Use this covariance matrix as given: labelled, or in the lake's order of populations
    #[arg(long, value_name = "FILE", conflicts_with_all = ["panels", "omega_df", "omega_correlation"])]
    pub omega: Option<PathBuf>,
    /// Fit the covariance to these sites, and rank against them: a list of IDs or positions, or BED
    #[arg(long, value_name = "FILE")]
    pub controls: Option<PathBuf>,
    /// Sites and their ascertainment panels. Each panel has its own covariance and ranks
    #[arg(long, value_name = "FILE")]
    pub panels: Option<PathBuf>,
    /// The counts are reads of pools of this many gene copies: a number, or a table of populations and sizes
    #[arg(long, value_name = "N|FILE")]
    pub pool_sizes: Option<PathBuf>,
    #[arg(long, value_enum, default_value_t)]
    pub method: EnvMethod,
    /// Iterations of the Markov chain, for each site and for the covariance [default: 100000]
    #[arg(long, value_name = "N")]
    pub iterations: Option<usize>,
    /// For many covariates in over 100 populations: refit each only at the sites where a probe shows that it matters
    #[arg(long)]
    pub probe: bool,
    /// The prior on the effect is uniform up to this size, for one standard deviation of a covariate; the paper takes 0.1
    #[arg(long, default_value_t = Self::default().beta_max, value_name = "B", help_heading = "Priors")]
    pub beta_max: f64,
    /// The shapes of the Beta prior on the ancestral frequency; one value serves for both
    #[arg(long, default_value = "1", value_delimiter = ',', value_name = "A,B", help_heading = "Priors")]
    pub eps_prior: Vec<f64>,
    /// The weight of the prior on the covariance, in sites; the paper takes the number of populations
    #[arg(long, default_value_t = Self::default().omega_df, value_name = "RHO", help_heading = "Priors")]
    pub omega_df: f64,
    /// The correlation between populations in that prior; the paper advises 0.99 for few sites or small samples
    #[arg(long, default_value_t = Self::default().omega_correlation, value_name = "R", help_heading = "Priors")]
    pub omega_correlation: f64,
}

impl Default for EnvOptions {
    fn default() -> Self {
        let Assumptions { eps_shape, omega_df, omega_correlation, .. } = Assumptions::default();
        Self {
            covariates: None,
            contrast: Vec::new(),
            omega: None,
            controls: None,
            panels: None,
            pool_sizes: None,
            method: EnvMethod::Ep,
            iterations: None,
            probe: false,
            beta_max: LARGEST_EFFECT,
            eps_prior: eps_shape.into(),
            omega_df,
            omega_correlation,
        }
    }
}

impl EnvOptions {
    fn assumptions(&self) -> Result<Assumptions> {
        let shapes = &self.eps_prior;
        require!(
            (1..=2).contains(&shapes.len()) && shapes.iter().all(|shape| (0.1..=100.0).contains(shape)),
            "--eps-prior takes one or two shapes from 0.1 to 100"
        );
        require!((1e-3..=1e6).contains(&self.omega_df), "--omega-df must be from 0.001 to 1000000");
        require!((0.0..=0.9999).contains(&self.omega_correlation), "--omega-correlation must be from 0 to 0.9999");
        let eps_shape = [shapes[0], shapes[shapes.len() - 1]];
        Ok(Assumptions {
            eps_shape,
            omega_df: self.omega_df,
            omega_correlation: self.omega_correlation,
            ..Assumptions::default()
        })
    }

    fn integration(&self, seed: u64) -> Result<Integration> {
        if self.method == EnvMethod::Ep {
            require!(self.iterations.is_none(), "--iterations is for --method mcmc");
            return Ok(if self.probe { Integration::Probe } else { Integration::Refit });
        }
        let iterations = self.iterations.unwrap_or(100_000);
        require!(!self.probe, "--probe is for --method ep");
        require!((1000..=1_000_000_000).contains(&iterations), "--iterations must be from 1000 to 1000000000");
        Ok(Integration::Mcmc { iterations, seed })
    }
}

/// [`EnvOptions`] with the files read and checked.
#[derive(Clone, Debug)]
pub struct Design {
    pub(super) covariates: Vec<(String, Vec<f64>)>,
    pub(super) omega: Option<DMatrix<f64>>,
    pub(super) controls: Option<Arc<SiteList>>,
    pub(super) panels: Option<Arc<SiteList>>,
    pub(super) assumptions: Assumptions,
    pub(super) integration: Integration,
    beta_max: f64,
}

impl Design {
    /// The model for these of its covariates.
    pub(super) fn model(&self, omega: &DMatrix<f64>, covariates: &[(String, Vec<f64>)]) -> Result<Model> {
        let mut model = Model::new(omega)?;
        (model.assumptions, model.integration) = (self.assumptions.clone(), self.integration);
        covariates.iter().try_for_each(|(name, values)| model.add_covariate(name, values, self.beta_max))?;
        Ok(model)
    }

    /// Each panel's name. The first, which has none, holds the sites that are not listed.
    pub(super) fn panel_names(&self) -> Vec<Option<&str>> {
        let named = self.panels.iter().flat_map(|panels| panels.labels.iter().map(|label| Some(label.as_str())));
        std::iter::once(None).chain(named).collect()
    }

    pub(super) fn describe(&self) -> Value {
        json!({
            "covariates": self.covariates,
            "omega": self.omega.as_ref().map(|omega| fingerprint(&omega.as_slice())),
            "controls": self.controls.as_ref().map(|list| list.fingerprint()),
            "panels": self.panels.as_ref().map(|list| list.fingerprint()),
            "beta_max": self.beta_max,
            "significance": "multivariate t",
            "assumptions": self.assumptions,
            "integration": self.integration,
        })
    }
}

/// What a study asks of `env`.
pub(in crate::analysis) struct Questions {
    pub covariates: Option<PathBuf>,
    pub contrasts: Vec<String>,
}

impl Questions {
    /// Those of the options, or else the study's. Covariates and contrasts together say what to test, so either
    /// displaces both; but a contrast that names a column needs the table.
    pub fn of_study(study: &Study, given: &EnvOptions) -> Result<Self> {
        let options = &study.options;
        if given.covariates.is_some() || !given.contrast.is_empty() {
            options.forget("contrast");
            if given.contrast.iter().all(|contrast| contrast.contains('=')) {
                options.forget("covariates");
            }
        }
        pools::option(study, given.pool_sizes.as_ref())?;
        Ok(Self {
            covariates: options.file("covariates", given.covariates.as_ref())?,
            contrasts: options
                .value("contrast", Some(given.contrast.clone()).filter(|list| !list.is_empty()))?
                .unwrap_or_default(),
        })
    }
}

impl Design {
    /// Reads and checks what the analysis needs, which is quick, so that a fault shows before any long work.
    pub(in crate::analysis) fn read(study: &Study, options: &EnvOptions) -> Result<Self> {
        let questions = Questions::of_study(study, options)?;
        let (cohort, chosen) = (&study.selection.cohort, &study.selection.populations);
        let sites = |path: &Option<PathBuf>, labelled| {
            path.as_ref().map(|path| read_site_list(path, &study.selection.contigs, labelled).map(Arc::new)).transpose()
        };
        let mut design = Design {
            covariates: Vec::new(),
            omega: None,
            assumptions: options.assumptions()?,
            integration: options.integration(study.session.seed)?,
            controls: sites(&options.controls, false)?,
            panels: sites(&options.panels, true)?,
            beta_max: options.beta_max,
        };
        let lists = design.controls.iter().chain(&design.panels);
        study.session.require_memory("the lists of sites", lists.clone().map(|list| list.bytes()).sum())?;
        lists.flat_map(|list| &list.notice).for_each(|notice| study.session.notice(notice));
        if chosen.len() < 2 {
            return Ok(design);
        }
        design.covariates = Self::covariates(study, &questions)?;
        design.assumptions.pool_sizes = pools::sizes(study)?;
        design.assumptions.parts_per_copy = cohort.basis.is_uncertain().then_some(PARTS_PER_COPY);
        if let Some(path) = &options.omega {
            require!(design.panels.is_none(), "each of --panels has its own covariance, so --omega cannot be given");
            let (omega, by_order) = read_omega(path, &cohort.populations, chosen)?;
            Self::note_order(study, path, by_order);
            design.omega = Some(omega);
        }
        if chosen.len() <= MAX_POPULATIONS {
            design.model(&DMatrix::identity(chosen.len(), chosen.len()), &design.covariates)?;
        }
        Ok(design)
    }

    fn note_order(study: &Study, path: &Path, by_order: bool) {
        if by_order {
            let order = study.selection.cohort.populations.join(", ");
            study
                .session
                .notice(format!("{} names no population, so it is read in the lake's order: {order}", path.display()));
        }
    }

    fn by_population(study: &Study, path: &Path) -> Result<Covariates> {
        let table = read_by_population(path, &study.selection.cohort.populations, &study.selection.populations, true)?;
        Self::note_order(study, path, table.by_order);
        table.notices.iter().for_each(|notice| study.session.notice(notice));
        Ok(table)
    }

    /// The table's columns of numbers, and then the contrasts.
    fn covariates(study: &Study, questions: &Questions) -> Result<Vec<(String, Vec<f64>)>> {
        let mut table = Covariates::default();
        let mut contrasts = questions.contrasts.clone();
        if let Some(samples) = BySample::of_study(study, questions)? {
            table.numeric = samples.means(study);
            contrasts.retain(|contrast| contrast.contains('='));
        } else if let Some(path) = &questions.covariates {
            table = Self::by_population(study, path)?;
            for (name, _) in table.labels.iter().filter(|(name, _)| !questions.contrasts.contains(name)) {
                study.session.notice(format!(
                    "the column {name:?} holds labels, not numbers; `--contrast {name}` tests each against the rest"
                ));
            }
            require!(
                !table.numeric.is_empty() || !questions.contrasts.is_empty(),
                "{} has no column of numbers",
                path.display()
            );
        }
        let (mut covariates, sign) = (table.numeric, |inside: bool| if inside { 1.0 } else { -1.0 });
        for contrast in &contrasts {
            if let Some((name, labels)) = table.labels.iter().find(|(name, _)| name == contrast) {
                let groups: BTreeSet<&String> = labels.iter().filter(|label| !label.is_empty()).collect();
                covariates.extend(groups.iter().map(|&group| {
                    (format!("{name}:{group}"), labels.iter().map(|label| sign(label == group)).collect())
                }));
                continue;
            }
            let malformed = || {
                Error::Invalid(format!(
                    "--contrast {contrast:?} is neither NAME=POP,POP nor a column of labels in --covariates"
                ))
            };
            let (name, list) = contrast.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or_else(malformed)?;
            let group = study.selection.cohort.parse_list(list)?;
            covariates.push((
                name.into(),
                study.selection.populations.iter().map(|population| sign(group.contains(population))).collect(),
            ));
        }
        require!(
            covariates.len() <= MAX_COVARIATES,
            "there are more than {MAX_COVARIATES} covariates; divide them between runs with --run"
        );
        for (index, (name, _)) in covariates.iter().enumerate() {
            require!(
                covariates[..index].iter().all(|(other, _)| other != name),
                "two covariates or contrasts are named {name:?}"
            );
        }
        Ok(covariates)
    }
}
