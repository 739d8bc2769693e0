//! The one runner, which keeps the books of every scan: needs, reuse and locks.

mod making;
mod marks;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Context, Info, Need, Scan, Scope, Selection, SelectionOptions, Selects, StudyOptions};
use crate::lake::{DEFAULT_RUN, Job, Lake, Outcome, SetAside};
use crate::{Error, Result, Session};

/// Each population of a group holds a mapper, of about this size.
const LARGEST_GROUP: usize = 16;
const MEMBER_BYTES: usize = 32 << 20;

/// Which stored result stands in for one that is asked for. One of a lower revision never does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reuse {
    /// One made from the same data with the same options.
    Identical,
    /// Also one made with other options of the scan's own, which the user once chose, if the sites, the seed and the
    /// study's options are the same.
    SameSites,
}

/// What became of a scan, for all populations or for one.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Step {
    pub analysis: &'static str,
    pub population: Option<String>,
    pub status: Status,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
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

impl Status {
    pub fn has_result(&self) -> bool {
        matches!(self, Self::Done | Self::Current)
    }

    fn unless_withheld(self, outcome: &Outcome) -> Self {
        outcome.withheld.clone().map_or(self, Self::Skipped)
    }
}

/// A lake, and the sites and populations in it that scans will use.
#[derive(Debug)]
pub struct Study<'a> {
    pub session: &'a Session,
    pub lake: &'a mut Lake,
    pub selection: Selection,
    /// Those that the lake remembers, as this study's own have changed them.
    pub options: StudyOptions,
}

impl<'a> Study<'a> {
    /// The masks and filters that the lake remembers apply, unless `options` has others.
    pub fn new(session: &'a Session, lake: &'a mut Lake, options: &SelectionOptions) -> Result<Self> {
        let remembered = StudyOptions::new(session, lake, &options.forget)?;
        let selection = Selection::new(session, lake, &options.with_remembered(&remembered)?)?;
        Ok(Self { session, lake, selection, options: remembered })
    }

    /// With only these options, and none that the lake remembers; and with every sample and call as it was imported.
    pub fn as_given(session: &'a Session, lake: &'a mut Lake, options: &SelectionOptions) -> Result<Self> {
        let selection = Selection::as_stored(session, lake, options)?;
        Ok(Self { options: StudyOptions::new(session, lake, &["all".into()])?, session, lake, selection })
    }

    /// Makes a scan's results, unless the lake has some that serve.
    pub fn run(&mut self, scan: &dyn Scan, reuse: Reuse) -> Result<Vec<Step>> {
        let steps = self.run_parts(scan, &self.parts(&scan.info()), reuse)?;
        self.compare_sites(&steps);
        Ok(steps)
    }

    /// The population of each of a scan's results.
    pub(crate) fn parts(&self, info: &Info) -> Vec<Option<usize>> {
        match info.scope {
            Scope::EachPopulation if !self.selection.populations.is_empty() => {
                self.selection.populations.iter().copied().map(Some).collect()
            }
            _ => vec![None],
        }
    }

    /// The stored result that a new one would replace.
    pub(crate) fn stored(&self, analysis: &str, population: Option<usize>) -> Option<&Outcome> {
        let name = population.map(|population| self.selection.cohort.populations[population].as_str());
        self.lake.manifest().outcome(analysis, &self.selection.run, name)
    }

    /// For work outside a run that reads sites as a scan does.
    pub fn with_context<T>(&self, work: impl FnOnce(&Context) -> Result<T>) -> Result<T> {
        work(&Context::new(self.session, self.lake, &self.selection, None, &self.lake.work_dir()?))
    }

    fn job(&self, scan: &dyn Scan, population: Option<usize>) -> Job {
        let info = scan.info();
        let sites = self.selection.describe_result(info.selects, population);
        Job {
            analysis: info.name,
            run: self.selection.run.clone(),
            population: population.map(|population| self.selection.cohort.populations[population].clone()),
            parameters: json!({ "sites": sites, "method": scan.parameters() }),
            seed: self.session.seed,
            needs: Vec::new(),
        }
    }

    /// The status of the stored result, if it serves for the scan as far as that shows without its needs.
    pub(crate) fn served(&self, scan: &dyn Scan, population: Option<usize>, reuse: Reuse) -> Option<Status> {
        let info = scan.info();
        let job = self.job(scan, population);
        let stored = self.stored(info.name, population).filter(|stored| stored.revision >= info.revision)?;
        let made = &stored.provenance;
        let same = |pointer: &str| {
            let [ours, theirs] =
                [&job.parameters, &made.parameters].map(|all| all.pointer(pointer).unwrap_or(&Value::Null));
            ours == theirs
        };
        let same_options = match reuse {
            Reuse::Identical => same("/method"),
            Reuse::SameSites => info.study_parameters.iter().all(|pointer| same(&format!("/method{pointer}"))),
        };
        // What a result needs must be current too, or it would keep a fault of theirs.
        let needs_current = scan.needs().iter().all(|need| match need {
            Need::Scan(needed, _) => self.stored(needed.info().name, population).is_none_or(|theirs| {
                !stored.needs.contains(&theirs.fingerprint)
                    || self.served(*needed, population, Reuse::SameSites).is_some()
            }),
            Need::Table(_) => true,
        });
        let serves = same_options && same("/sites") && made.seed == job.seed && needs_current;
        serves.then(|| Status::Current.unless_withheld(stored))
    }

    pub(crate) fn run_part(&mut self, scan: &dyn Scan, population: Option<usize>, reuse: Reuse) -> Result<Step> {
        Ok(self.run_parts(scan, &[population], reuse)?.swap_remove(0))
    }

    /// Takes the populations in groups, each of which shares its passes over the sites and one commit.
    pub(crate) fn run_parts(&mut self, scan: &dyn Scan, parts: &[Option<usize>], reuse: Reuse) -> Result<Vec<Step>> {
        let largest =
            self.session.memory_limit.map_or(LARGEST_GROUP, |limit| limit / MEMBER_BYTES).clamp(1, LARGEST_GROUP);
        let size = parts.len().div_ceil(parts.len().div_ceil(largest).max(1));
        let mut steps = Vec::new();
        for group in parts.chunks(size.max(1)) {
            for (&population, status) in group.iter().zip(self.run_group(scan, group, reuse)?) {
                if status.has_result() {
                    self.selection.announce_samples(self.session, self.lake);
                    self.remember()?;
                    self.set_aside(scan.info().name, population, None)?;
                }
                let population = population.map(|population| self.selection.cohort.populations[population].clone());
                steps.push(Step { analysis: scan.info().name, population, status });
            }
        }
        Ok(steps)
    }

    fn run_group(&mut self, scan: &dyn Scan, parts: &[Option<usize>], reuse: Reuse) -> Result<Vec<Status>> {
        let info = scan.info();
        let settled = |&population: &Option<usize>| match population {
            None if info.scope == Scope::EachPopulation => Some(Status::Skipped("the lake has no samples".into())),
            _ => self.served(scan, population, reuse).filter(|_| reuse == Reuse::SameSites),
        };
        let mut statuses: Vec<Option<Status>> = parts.iter().map(settled).collect();
        let mut jobs: Vec<Job> = parts.iter().map(|&population| self.job(scan, population)).collect();
        let open = |statuses: &[Option<Status>]| Vec::from_iter((0..parts.len()).filter(|&at| statuses[at].is_none()));
        let mut reads = Vec::new();
        for need in scan.needs() {
            let (needed, reuse) = match need {
                Need::Scan(needed, reuse) => (needed, reuse),
                Need::Table(table) => {
                    reads.push(table);
                    continue;
                }
            };
            let open = open(&statuses);
            let mut theirs: Vec<_> =
                open.iter().map(|&at| parts[at].filter(|_| needed.info().scope == Scope::EachPopulation)).collect();
            theirs.dedup();
            let steps = self.run_parts(needed, &theirs, reuse)?;
            for (at, (&part, Step { status, .. })) in open.into_iter().zip(theirs.iter().zip(&steps).cycle()) {
                match self.stored(needed.info().name, part).filter(|_| status.has_result()) {
                    Some(made) => jobs[at].needs.push(made.fingerprint.clone()),
                    None => statuses[at] = Some(status.clone()),
                }
            }
        }

        // Claims are taken in the order of the populations, so two commands cannot each wait for the other.
        let (mut claims, mut tasks) = (Vec::new(), Vec::new());
        let marks = self.lake.manifest().marks.clone();
        for at in open(&statuses) {
            let served = |study: &Self| {
                let made_from_these = |stored: &&Outcome| jobs[at].needs.iter().all(|need| stored.needs.contains(need));
                study
                    .stored(info.name, parts[at])
                    .filter(made_from_these)
                    .and_then(|_| study.served(scan, parts[at], reuse))
            };
            if served(self).is_none() && self.session.shard.is_none() {
                let waiting = || self.session.notice(format!("waiting for another command that runs {}", info.name));
                claims.push(self.lake.claim(&jobs[at].slot(), waiting)?);
            }
            if !self.selection.is_of(self.lake.manifest()) {
                return Err(Error::Lake(format!(
                    "the lake's genotypes changed before {} ran\n  help: run it again",
                    info.name
                )));
            }
            // Another command has checked the samples meanwhile.
            if self.lake.manifest().marks != marks && self.selection.run == DEFAULT_RUN {
                drop(claims);
                self.selection.apply(self.lake.manifest().marks.clone());
                return self.run_group(scan, parts, reuse);
            }
            statuses[at] = served(self);
            if statuses[at].is_none() {
                tasks.push(self.task(&info, parts[at], jobs[at].clone(), &reads)?);
            }
        }
        let mut made = self.make(scan, tasks, &reads)?.into_iter();
        Ok(statuses.into_iter().filter_map(|status| status.or_else(|| made.next())).collect())
    }

    /// The stored views come and go unannounced, since SQL falls back on the live ones.
    pub(super) fn announce_withdrawn(&self, stale: &[Outcome], source: &str) {
        for outcome in stale.iter().filter(|outcome| !outcome.provenance.parameters["sites"].is_null()) {
            self.session.notice(format!("removed a {} result that was made from {source}", outcome.analysis));
        }
    }

    /// Says if the views now join these steps' results with ones over other sites, or leave some out.
    pub(crate) fn compare_sites(&self, steps: &[Step]) {
        if self.selection.run != DEFAULT_RUN || !steps.iter().any(|step| step.status == Status::Done) {
            return;
        }
        let manifest = self.lake.manifest();
        let say = |outcomes: Vec<&Outcome>, what: &str| {
            let names: BTreeSet<&str> = outcomes.iter().map(|outcome| outcome.analysis.as_str()).collect();
            if !names.is_empty() {
                let names = Vec::from_iter(names).join(", ");
                self.session.notice(format!("results of {names} were made {what}"));
            }
        };
        let ours = [Selects::Sites, Selects::Places].map(|selects| sites_of(&self.selection.describe(selects, true)));
        let is_of_other_sites = |outcome: &&Outcome| {
            let theirs = &outcome.provenance.parameters["sites"];
            !theirs.is_null() && !outcome.all_signals().is_empty() && !ours.contains(&sites_of(theirs))
        };
        say(
            manifest.shown().filter(is_of_other_sites).collect(),
            "from other sites, so the views join ranks that are not comparable; `sweeplake scan` makes all from the same",
        );
        say(
            manifest.results.iter().filter(|outcome| outcome.set_aside == Some(SetAside::OtherMask)).collect(),
            "with other masks, so the views leave them out; `sweeplake scan` makes those again that the data allow",
        );
    }
}

/// A result's choice of sites, apart from its populations and samples.
pub fn sites_of(description: &Value) -> Value {
    let fields = description
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(name, _)| !["populations", "samples"].contains(&name.as_str()));
    Value::Object(fields.map(|(name, value)| (name.clone(), value.clone())).collect())
}
