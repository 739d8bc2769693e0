//! The main job: every scan that the data allow.

use std::collections::HashSet;
use std::path::PathBuf;

use clap::builder::PossibleValuesParser;

use super::candidates::Candidates;
use super::env::{EnvOptions, Questions};
use super::qc::{Qc, QcOptions};
use super::registry::{Builtin, Entry, SCANS};
use crate::Result;
use crate::engine::{Rates, Reuse, Scan, SelectionOptions, Status, Step, Study};
use crate::error::require;
use crate::lake::{Cohort, ContigIndex, DEFAULT_RUN, Outcome, SetAside, Skipped};

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Analyses")]
pub struct ScanOptions {
    /// A table with a header, and a row for each population or each sample: its name and its values
    #[arg(long, value_name = "FILE")]
    pub covariates: Option<PathBuf>,
    /// Test these populations against the rest; or, as COLUMN, each label in a column of --covariates. May be repeated
    #[arg(long, value_name = "NAME=POP,POP")]
    pub contrast: Vec<String>,
    /// The counts are reads of pools of this many gene copies: a number, or a table of populations and sizes
    #[arg(long, value_name = "N|FILE")]
    pub pool_sizes: Option<PathBuf>,
    /// Run only these
    #[arg(long, value_delimiter = ',', value_name = "METHODS", value_parser = PossibleValuesParser::new(groups()))]
    pub only: Vec<String>,
    /// Run the haplotype scans on contigs that are as sparse as array or RAD data, for which they do not hold
    #[arg(long)]
    pub allow_sparse: bool,
    #[command(flatten)]
    pub rates: Rates,
    #[command(flatten)]
    pub samples: QcOptions,
}

fn groups() -> Vec<&'static str> {
    let mut groups: Vec<_> = SCANS.iter().map(|entry| entry.group).collect();
    groups.dedup();
    groups
}

impl ScanOptions {
    /// Reads the tables that a scan would, so that a fault in one can stop an import before it changes the lake.
    pub fn check(&self, selection: &SelectionOptions, cohort: &Cohort, contigs: Option<&ContigIndex>) -> Result<()> {
        let chosen = selection.choose_populations(cohort)?;
        self.samples.rules(cohort)?;
        if let Some(contigs) = contigs {
            selection.read_masks(contigs)?;
            self.rates.resolve(contigs)?;
        } else if let Some(path) = &self.covariates {
            crate::import::typed::check_covariates(path, cohort, &chosen)?;
        }
        Ok(())
    }
}

/// A scan with its default options, and what the lake had of it when `scan` began. A later step may withdraw those.
struct Planned {
    entry: &'static Entry,
    usual: Box<dyn Scan>,
    parts: Vec<(Option<usize>, Option<Outcome>)>,
}

impl Study<'_> {
    /// Checks the samples, makes what the lake lacks, and then stores `evidence` and `candidates`. A stored result that
    /// is of other sites or of an earlier revision is made again, with the options that it had.
    pub fn scan(&mut self, options: &ScanOptions) -> Result<Vec<Step>> {
        let check = Qc::new(self, &options.samples)?;
        let mut planned = self.plan(options)?;
        if planned.is_empty() {
            return self.run(&check, Reuse::Identical);
        }
        // A check that marks nothing is stored last, so a scan that the data cannot support leaves the lake as it was.
        if self.served(&check, None, Reuse::Identical).is_none()
            && self.with_context(|cx| check.bears_on_analyses(cx))?
        {
            self.run_part(&check, None, Reuse::Identical)?;
            for Planned { entry, usual, parts } in &mut planned {
                *usual = entry.with_options(self, &[])?;
                let mut before = std::mem::take(parts);
                let stored = |population| {
                    let part = before.iter_mut().find(|(other, _)| *other == population);
                    (population, part.and_then(|(_, stored)| stored.take()))
                };
                *parts = self.parts(&entry.info).into_iter().map(stored).collect();
            }
        }
        let mut steps = Vec::new();
        let mut unrenewed = Vec::new();
        // Where a result cannot be made again, what is made from it must not be made from another in its place.
        let mut blocked = HashSet::new();
        for Planned { entry, usual, parts } in &planned {
            let is_wanted = entry.in_scan && (!options.only.is_empty() || (entry.suits)(self));
            let (mut due, mut plain) = (Vec::new(), Vec::new());
            for (population, stored) in parts {
                let to_renew =
                    stored.as_ref().filter(|_| self.served(&**usual, *population, Reuse::SameSites).is_none());
                let with_own_options = to_renew.filter(|stored| !entry.own_options(stored).words.is_empty());
                if is_wanted || to_renew.is_some() {
                    let is_blocked = blocked.contains(&(entry.group, *population));
                    plain.extend((!is_blocked && with_own_options.is_none()).then_some(*population));
                    due.push((population, stored, is_blocked, with_own_options));
                }
            }
            let mut plain = self.run_parts(&**usual, &plain, Reuse::SameSites)?.into_iter();
            for (population, stored, is_blocked, with_own_options) in due {
                let step = match with_own_options {
                    _ if is_blocked => None,
                    Some(stored) => self.renew(entry, &**usual, *population, stored)?,
                    None => plain.next(),
                };
                let step = match step {
                    Some(step) => step,
                    None => {
                        blocked.insert((entry.group, *population));
                        self.set_aside(entry.info.name, *population, Some(SetAside::Outdated))?;
                        self.outdated(entry, *population, stored.as_ref())
                    }
                };
                if matches!(step.status, Status::Skipped(_))
                    && self.served(&**usual, *population, Reuse::SameSites).is_none()
                {
                    unrenewed.push((entry.info.name, *population));
                }
                steps.push(step);
            }
        }
        let any_result = steps.iter().any(|step| step.status.has_result());
        if any_result && self.session.shard.is_none() {
            self.run_part(&check, None, Reuse::Identical)?;
        }
        if any_result && self.session.shard.is_none() && self.selection.run == DEFAULT_RUN {
            for (analysis, population) in unrenewed {
                self.set_aside(analysis, population, Some(SetAside::Outdated))?;
            }
            self.note_skipped(&steps)?;
            self.run_part(&Candidates, None, Reuse::Identical)?;
            self.compare_sites(&steps);
        }
        Ok(steps)
    }

    /// The first step of [`Self::scan`] alone, so that its shards find it in the lake.
    pub fn check_samples(&mut self, options: &QcOptions) -> Result<Step> {
        self.run_part(&Qc::new(self, options)?, None, Reuse::Identical)
    }

    /// Gives the study the options, and builds each scan but the sample check. That checks the options.
    fn plan(&self, options: &ScanOptions) -> Result<Vec<Planned>> {
        for name in &options.only {
            require!(
                groups().contains(&name.as_str()),
                "there is no method {name:?}; there are {}",
                groups().join(", ")
            );
        }
        let ScanOptions { covariates, contrast, pool_sizes, .. } = options.clone();
        Questions::of_study(self, &EnvOptions { covariates, contrast, pool_sizes, ..EnvOptions::default() })?;
        options.rates.of_study(self)?;
        self.options.value("allow-sparse", options.allow_sparse.then_some(true))?;

        let wanted = |entry: &&Entry| options.only.is_empty() || options.only.iter().any(|name| name == entry.group);
        let plan = |entry: &'static Entry| {
            let stored = |population| (population, self.stored(entry.info.name, population).cloned());
            let parts = self.parts(&entry.info).into_iter().map(stored).collect();
            Ok(Planned { entry, usual: entry.with_options(self, &[])?, parts })
        };
        SCANS.iter().filter(|entry| entry.info.name != Qc::INFO.name).filter(wanted).map(plan).collect()
    }

    /// Makes a result again that had options of its own. `None` if it is of an earlier revision, and its options name a file that the lake lacks.
    fn renew(
        &mut self,
        entry: &Entry,
        usual: &dyn Scan,
        population: Option<usize>,
        stored: &Outcome,
    ) -> Result<Option<Step>> {
        let own = entry.own_options(stored);
        if let Some(scan) = (!own.names_file).then(|| entry.with_options(self, &own.words).ok()).flatten() {
            return self.run_part(&*scan, population, Reuse::Identical).map(Some);
        }
        if stored.revision < entry.info.revision {
            return Ok(None);
        }
        let notice = format!(
            "{} is made again with its default options, and no longer with {}",
            entry.info.name,
            own.words.join(" ")
        );
        self.selection.notice_once(self.session, notice);
        self.run_part(usual, population, Reuse::Identical).map(Some)
    }

    fn outdated(&self, entry: &Entry, population: Option<usize>, stored: Option<&Outcome>) -> Step {
        let words = stored.map(|stored| entry.own_options(stored).words).unwrap_or_default();
        let command = format!("sweeplake {} {}", entry.info.name, words.join(" "));
        Step {
            analysis: entry.info.name,
            population: population.map(|population| self.selection.cohort.populations[population].clone()),
            status: Status::Skipped(format!(
                "this release corrects the stored result, and cannot make it again by itself, so the views leave it out. Renew it with `{}`",
                command.trim_end()
            )),
        }
    }

    /// Keeps the reasons in the manifest, for the report.
    fn note_skipped(&mut self, steps: &[Step]) -> Result<()> {
        let mut skipped = self.lake.manifest().skipped.clone();
        for Step { analysis, population, status } in steps {
            skipped.retain(|old| (old.analysis.as_str(), &old.population) != (analysis, population));
            if let Status::Skipped(reason) = status {
                skipped.push(Skipped {
                    analysis: (*analysis).into(),
                    population: population.clone(),
                    reason: reason.clone(),
                });
            }
        }
        skipped.sort_by(|a, b| (&a.analysis, &a.population).cmp(&(&b.analysis, &b.population)));
        if skipped != self.lake.manifest().skipped {
            self.lake.commit(&[], |manifest| {
                manifest.skipped = skipped;
                Ok(())
            })?;
        }
        Ok(())
    }
}
