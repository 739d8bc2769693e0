//! The analyses: each wraps a method in an operator, runs it over the lake, and publishes the result.
//!
//! All follow one course: map each partition, fit something small to the whole, then score and write.

pub mod classify;
mod diversity;
pub mod env;
mod filter;
pub mod fst;
mod panel;
mod rates;
pub mod scan;
mod selection;
mod survey;
pub mod tmrca;
pub mod tsel;
mod units;

use serde::Serialize;
use serde_json::{Value, json};

pub use filter::Thresholds;
pub use rates::Rates;
pub use selection::{Selection, SelectionOptions};

use crate::lake::{Job, Lake, Output, Units, fingerprint};
use crate::{Error, Result, Session};

/// Which stored result stands in for one that is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reuse {
    /// One made from the same data with the same options.
    Identical,
    /// Also one made from the same sites by another release, or with other options that the user once chose.
    SameSites,
}

impl Reuse {
    /// For a step that another command implies: options left at their defaults do not displace an earlier choice.
    fn implied<T: Default + Serialize>(options: &T) -> Self {
        if json!(options) == json!(T::default()) { Self::SameSites } else { Self::Identical }
    }
}

/// What became of an analysis, for all populations or for one.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub analysis: &'static str,
    pub population: Option<String>,
    pub status: Status,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Status {
    Done,
    /// The lake already had it.
    Current,
    /// The data cannot support it, for this reason.
    Skipped(String),
    /// A shard has made its share of the units, or none if another shard has yet to make the fit.
    Deferred {
        fitted: bool,
    },
}

/// A lake, and the sites and populations in it that analyses will use.
#[derive(Debug)]
pub struct Study<'a> {
    pub session: &'a Session,
    pub lake: &'a mut Lake,
    pub selection: Selection,
}

impl<'a> Study<'a> {
    pub fn new(session: &'a Session, lake: &'a mut Lake, options: &SelectionOptions) -> Result<Self> {
        Ok(Self { selection: Selection::new(session, lake, options)?, session, lake })
    }

    fn job(&self, analysis: &'static str, population: Option<usize>, method: Value) -> Job {
        Job {
            analysis,
            run: self.selection.run.clone(),
            population: population.map(|population| self.selection.cohort.populations[population].clone()),
            parameters: json!({ "sites": self.selection.describe(population.is_some()), "method": method }),
            seed: self.session.seed,
            needs: Vec::new(),
        }
    }

    /// The status of the stored result that serves for a job, if there is one.
    fn served(&self, job: &Job, reuse: Reuse) -> Option<Status> {
        let stored = self.lake.manifest().outcome(job.analysis, &job.run, job.population.as_deref())?;
        let made = &stored.provenance;
        let same_sites = (&made.parameters["sites"], made.seed) == (&job.parameters["sites"], job.seed);
        (stored.fingerprint == self.lake.fingerprint(job) || (reuse == Reuse::SameSites && same_sites))
            .then(|| withheld(&made.summary).unwrap_or(Status::Current))
    }

    /// Unless the lake has the job's result, lets `make` write it and publishes it with the summary that `make` returns.
    /// It is one quick unit, which shards leave to the command that publishes.
    fn perform(
        &mut self,
        job: Job,
        reuse: Reuse,
        make: impl FnOnce(&Self, &mut Output) -> Result<Value>,
    ) -> Result<Step> {
        self.perform_in_units(job, reuse, |study, output, _| match study.session.shard {
            Some(_) => Err(Error::Deferred { fitted: true }),
            None => make(study, output),
        })
    }

    /// As [`Self::perform`], for a job that keeps its units until it is published.
    fn perform_in_units(
        &mut self,
        job: Job,
        reuse: Reuse,
        make: impl FnOnce(&Self, &mut Output, &Units) -> Result<Value>,
    ) -> Result<Step> {
        let (analysis, population, session) = (job.analysis, job.population.clone(), self.session);
        let mut _claim = None;
        if self.served(&job, reuse).is_none() && session.shard.is_none() {
            _claim =
                Some(self.lake.claim(&job.slot(), || {
                    session.notice(format!("waiting for another command that runs {analysis}"))
                })?);
        }
        if (&self.lake.manifest().parts, &self.lake.manifest().cohort)
            != (&self.selection.parts, &*self.selection.cohort)
        {
            return Err(Error::Lake(format!(
                "the lake's genotypes changed before {analysis} ran\n  help: run it again"
            )));
        }
        if let Some(status) = self.served(&job, reuse) {
            return Ok(Step { analysis, population, status });
        }
        let turn = self.selection.names().iter().position(|name| Some(*name) == population.as_deref());
        let turn = turn
            .map_or(0, |place| 1 + place + if analysis == "classify" { self.selection.populations.len() } else { 0 });
        let key = fingerprint(&(self.lake.fingerprint(&job), &self.selection.parts));
        let units = self.lake.units(&job.slot(), key, session.shard, turn)?;
        let mut output = self.lake.begin(job)?;
        let made = make(self, &mut output, &units).and_then(|mut summary| {
            // TSel reads features, not sites; the counts are with the result that made those.
            if analysis != "tsel" {
                summary["sites_removed"] = self.selection.removed();
            }
            let status = withheld(&summary).unwrap_or(Status::Done);
            for stale in output.publish(self.lake, summary)? {
                session
                    .notice(format!("removed a {} result that was made from the earlier {analysis}", stale.analysis));
            }
            Ok(status)
        });
        if session.shard.is_none() && !made.as_ref().is_err_and(Error::may_pass) {
            units.clear();
        }
        let status = match made {
            Err(Error::Unsupported(reason)) => Status::Skipped(reason),
            Err(Error::Deferred { fitted }) => Status::Deferred { fitted },
            other => other?,
        };
        Ok(Step { analysis, population, status })
    }

    /// Runs a step for each chosen population.
    fn each_population(
        &mut self,
        analysis: &'static str,
        mut step: impl FnMut(&mut Self, usize) -> Result<Step>,
    ) -> Result<Vec<Step>> {
        if self.selection.populations.is_empty() {
            return Ok(vec![Step {
                analysis,
                population: None,
                status: Status::Skipped("the lake has no samples".into()),
            }]);
        }
        self.selection.populations.clone().into_iter().map(|population| step(self, population)).collect()
    }

    /// Fails as unsupported unless there are populations to compare.
    fn require_several_populations(&self) -> Result<()> {
        match self.selection.populations.len() {
            0 | 1 => Err(Error::Unsupported(
                "it compares populations, and there are fewer than two; group the samples with --popmap".into(),
            )),
            _ => Ok(()),
        }
    }
}

fn withheld(summary: &Value) -> Option<Status> {
    summary["withheld"].as_str().map(|reason| Status::Skipped(reason.into()))
}
