//! Bayenv: Ω from a sample of the sites, XtX and Bayes factors at each, then ranks among sites of like frequency.

mod operator;

use std::path::PathBuf;
use std::sync::Arc;

use indicatif::ProgressBar;
use nalgebra::DMatrix;
use serde::Serialize;
use serde_json::{Value, json};

pub use operator::EnvOperator;
use operator::{Frequencies, column};

use super::{Reuse, Step, Study};
use crate::error::require;
use crate::flow::{Ranker, Spill, each_batch};
use crate::import::typed::{Covariates, read_covariates, read_omega};
use crate::kernel::summary::thin;
use crate::lake::Output;
use crate::method::bayenv::{Counts, Model, OmegaFit, fit_omega, is_polymorphic};
use crate::session::{compute, plural};
use crate::sites::AlleleCounts;
use crate::table::{Columns, Table, floats, repeated, texts};
use crate::{Error, Result};

/// A fit costs the cube of this.
const MAX_POPULATIONS: usize = 500;
/// Ω is fitted to at most this many sites, evenly spaced by rank, which thins linkage as far as the data allow.
const OMEGA_SITES: u64 = 10_000;
/// Sites are ranked among those whose minor frequency is between the same two edges.
const MAF_EDGES: [f64; 11] = [0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45];
const MAF_CELLS: usize = MAF_EDGES.len() + 1;
/// Cells of frequency are merged until they hold this many sites.
const MIN_RANKED: u64 = 200;

#[derive(Clone, Debug, Serialize, clap::Args)]
#[command(next_help_heading = "Environment")]
pub struct EnvOptions {
    /// A table with a header, and a row for each population: its name and its values
    #[arg(long, value_name = "FILE")]
    pub covariates: Option<PathBuf>,
    /// Test these populations against the rest; or, as COLUMN, each label in a column of --covariates. May be repeated
    #[arg(long, value_name = "NAME=POP,POP")]
    pub contrast: Vec<String>,
    /// Use this covariance matrix as given: labelled, or in the lake's order of populations
    #[arg(long, value_name = "FILE")]
    pub omega: Option<PathBuf>,
    /// The prior on the effect is uniform up to this size, for one standard deviation of a covariate
    #[arg(long, default_value_t = Self::default().beta_max, value_name = "B")]
    pub beta_max: f64,
}

impl Default for EnvOptions {
    fn default() -> Self {
        Self { covariates: None, contrast: Vec::new(), omega: None, beta_max: 0.1 }
    }
}

/// [`EnvOptions`] with the files read and checked.
#[derive(Clone, Debug)]
pub struct Design {
    covariates: Vec<(String, Vec<f64>)>,
    omega: Option<DMatrix<f64>>,
    beta_max: f64,
}

impl Design {
    fn model(&self, omega: &DMatrix<f64>) -> Result<Model> {
        let mut model = Model::new(omega)?;
        self.covariates.iter().try_for_each(|(name, values)| model.add_covariate(name, values, self.beta_max))?;
        Ok(model)
    }
}

impl Study<'_> {
    /// Reads and checks what the analysis needs, which is quick, so that a fault shows before any long work.
    pub fn design(&self, options: &EnvOptions) -> Result<Design> {
        let (cohort, chosen) = (&self.selection.cohort, &self.selection.populations);
        let mut design = Design { covariates: Vec::new(), omega: None, beta_max: options.beta_max };
        if chosen.len() < 2 {
            return Ok(design);
        }
        let in_order = |path: &PathBuf| {
            format!(
                "{} names no population, so it is read in the lake's order: {}",
                path.display(),
                cohort.populations.join(", ")
            )
        };
        let mut table = Covariates::default();
        if let Some(path) = &options.covariates {
            table = read_covariates(path, &cohort.populations, chosen)?;
            if table.by_order {
                self.session.notice(in_order(path));
            }
            for (name, _) in table.labels.iter().filter(|(name, _)| !options.contrast.contains(name)) {
                self.session.notice(format!(
                    "the column {name:?} holds labels, not numbers; `--contrast {name}` tests each against the rest"
                ));
            }
            require!(
                !table.numeric.is_empty() || !options.contrast.is_empty(),
                "{} has no column of numbers",
                path.display()
            );
        }
        design.covariates = table.numeric;
        let sign = |inside: bool| if inside { 1.0 } else { -1.0 };
        for contrast in &options.contrast {
            if let Some((name, labels)) = table.labels.iter().find(|(name, _)| name == contrast) {
                let groups: std::collections::BTreeSet<&String> =
                    labels.iter().filter(|label| !label.is_empty()).collect();
                design.covariates.extend(groups.iter().map(|&group| {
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
            let group = cohort.parse_list(list)?;
            design
                .covariates
                .push((name.into(), chosen.iter().map(|population| sign(group.contains(population))).collect()));
        }
        for (index, (name, _)) in design.covariates.iter().enumerate() {
            require!(
                design.covariates[..index].iter().all(|(other, _)| other != name),
                "two covariates or contrasts are named {name:?}"
            );
        }
        if let Some(path) = &options.omega {
            let (omega, by_order) = read_omega(path, &cohort.populations, chosen)?;
            if by_order {
                self.session.notice(in_order(path));
            }
            design.omega = Some(omega);
        }
        if chosen.len() <= MAX_POPULATIONS {
            design.model(&DMatrix::identity(chosen.len(), chosen.len()))?;
        }
        Ok(design)
    }

    pub fn env(&mut self, design: &Design, reuse: Reuse) -> Result<Step> {
        let omega = design.omega.as_ref().map(|omega| crate::lake::fingerprint(&omega.as_slice()));
        let method = json!({ "covariates": design.covariates, "omega": omega, "beta_max": design.beta_max });
        self.perform(self.job("env", None, method), reuse, |study, output| {
            study.require_several_populations()?;
            if study.selection.populations.len() > MAX_POPULATIONS {
                return Err(Error::Unsupported(format!(
                    "it takes at most {MAX_POPULATIONS} populations; choose some with --populations"
                )));
            }
            let fit = match &design.omega {
                Some(omega) => OmegaFit { omega: omega.clone(), passes: 0, converged: true },
                None => study.fit_omega()?,
            };
            study.write_omega(&fit.omega, output)?;
            let mut summary = study.write_scores(design, &fit.omega, output)?;
            summary["omega"] =
                json!({ "fitted": design.omega.is_none(), "passes": fit.passes, "converged": fit.converged });
            Ok(summary)
        })
    }

    fn frequencies(&self) -> Frequencies {
        let cohort = &self.selection.cohort;
        Frequencies {
            populations: self.selection.populations.clone(),
            all_populations: cohort.populations.len(),
            first_allele: cohort.has_only_counts(),
        }
    }

    fn fit_omega(&self) -> Result<OmegaFit> {
        let (frequencies, progress) =
            (self.frequencies(), self.session.progress("Fitting the covariance of the populations", 0));
        let each_polymorphic = |visit: &mut (dyn FnMut(&Counts) + Send)| {
            each_batch(self.session, &self.selection.plan(AlleleCounts::COLUMNS, &ProgressBar::hidden())?, |batch| {
                let (counts, _) = frequencies.read(batch)?;
                counts
                    .chunks_exact(frequencies.populations.len())
                    .filter(|site| is_polymorphic(site))
                    .for_each(&mut *visit);
                Ok(())
            })
        };
        let mut total = 0;
        each_polymorphic(&mut |_| total += 1)?;
        let (mut wanted, mut seen, mut sample) = (thin(total, OMEGA_SITES).peekable(), 0, Vec::new());
        each_polymorphic(&mut |site| {
            sample.extend(wanted.next_if_eq(&seen).map(|_| site.to_vec()));
            seen += 1;
        })?;
        let fit = compute(|| fit_omega(&sample.iter().map(Vec::as_slice).collect::<Vec<_>>(), &|| progress.inc(1)))?;
        drop(progress);
        if total < 1000 {
            self.session.notice(format!("the covariance rests on only {}", plural(total, "polymorphic site")));
        }
        if !fit.converged {
            self.session
                .notice(format!("the fit of the covariance stopped after {} passes without converging", fit.passes));
        }
        Ok(fit)
    }

    fn write_omega(&self, omega: &DMatrix<f64>, output: &mut Output) -> Result<()> {
        let names = self.selection.names();
        let pairs = || (0..names.len()).flat_map(|a| (0..names.len()).map(move |b| (a, b)));
        let batch = Table::Omega.batch(vec![
            texts(pairs().map(|(a, _)| names[a])),
            texts(pairs().map(|(_, b)| names[b])),
            floats(pairs().map(|pair| omega[pair])),
            floats(pairs().map(|(a, b)| omega[(a, b)] / (omega[(a, a)] * omega[(b, b)]).sqrt())),
        ])?;
        output.table(Table::Omega, &batch)
    }

    fn write_scores(&self, design: &Design, omega: &DMatrix<f64>, output: &mut Output) -> Result<Value> {
        let covariates = design.covariates.len();
        let step = if covariates > 0 {
            format!("XtX, and Bayes factors for {}", plural(covariates, "covariate"))
        } else {
            "XtX".into()
        };
        let progress = self.session.progress(step, self.selection.rows());
        let operator =
            EnvOperator { frequencies: self.frequencies(), model: Arc::new(design.model(omega)?), covariates };
        let spill = Spill::write(self.session, &self.selection.through(operator, &progress)?, output.work.path())?;

        // XtX and each covariate's Bayes factor are ranked apart.
        let statistics: Vec<String> =
            std::iter::once("xtx".into()).chain((0..covariates).map(|index| column("log10_bf", index))).collect();
        let mut ranker = Ranker::new(output.work.path(), statistics.len() * MAF_CELLS)?;
        let (mut xtx, mut factors) =
            (output.writer(Table::Xtx)?, (covariates > 0).then(|| output.writer(Table::BayesFactors)).transpose()?);
        let (mut sites, mut total_xtx, mut unconverged) = (0u64, 0.0, 0);
        compute(|| {
            for batch in spill.read() {
                let batch = batch?;
                for (statistic, name) in statistics.iter().enumerate() {
                    for (value, maf) in batch.floats(name)?.iter().zip(batch.floats("maf")?.values()) {
                        let cell = statistic * MAF_CELLS + MAF_EDGES.partition_point(|edge| *edge <= maf + 1e-12);
                        value.map_or(Ok(()), |value| ranker.push(value, cell))?;
                    }
                }
                batch.floats("xtx")?.iter().flatten().for_each(|xtx| (sites, total_xtx) = (sites + 1, total_xtx + xtx));
                unconverged += batch
                    .columns()
                    .iter()
                    .filter_map(arrow::array::AsArray::as_boolean_opt)
                    .map(|flags| flags.false_count())
                    .sum::<usize>();
            }
            let sets = frequency_sets(ranker.counts());
            let mut ranks = ranker.finish(&sets, |_, _, _| {})?;
            for batch in spill.read() {
                let batch = batch?;
                xtx.write_with(&batch, &[("p_rank", floats(ranks.of(batch.floats("xtx")?)?))])?;
                for (index, (name, _)) in design.covariates.iter().enumerate() {
                    let rank = floats(ranks.of(batch.floats(&column("log10_bf", index))?)?);
                    let mut columns = vec![("covariate", repeated(name, batch.num_rows())), ("p_rank", rank)];
                    for field in operator::PER_COVARIATE {
                        columns.push((field, batch.named(&column(field, index))?.clone()));
                    }
                    factors.iter_mut().try_for_each(|writer| writer.write_with(&batch, &columns))?;
                }
            }
            factors.into_iter().chain([xtx]).try_for_each(|writer| writer.finish())
        })?;
        drop(progress);
        if sites == 0 {
            return Err(Error::Unsupported("no site is polymorphic".into()));
        }
        if unconverged > 0 {
            self.session
                .notice(format!("{} did not converge; their rows have converged = false", plural(unconverged, "fit")));
        }
        Ok(json!({ "sites": sites, "mean_xtx": total_xtx / sites as f64, "unconverged": unconverged }))
    }
}

/// For each statistic, runs of neighbouring cells that hold enough sites; a thin last run joins the one before.
fn frequency_sets(counts: &[u64]) -> Vec<Vec<usize>> {
    let mut sets: Vec<Vec<usize>> = Vec::new();
    for (statistic, counts) in counts.chunks_exact(MAF_CELLS).enumerate() {
        let mut held = 0;
        for (cell, count) in counts.iter().enumerate() {
            if cell == 0 || (held >= MIN_RANKED && counts[cell..].iter().sum::<u64>() >= MIN_RANKED) {
                sets.push(Vec::new());
                held = 0;
            }
            held += count;
            sets.last_mut().into_iter().for_each(|set| set.push(statistic * MAF_CELLS + cell));
        }
    }
    sets
}
