//! Makes a scan's results for a group of populations: their fits side by side, one pass over the sites for all their
//! mappers, their tables side by side, and one commit.

use std::sync::atomic::Ordering;

use serde_json::{Value, json};

use super::{Status, Study};
use crate::engine::units::{self, Member};
use crate::engine::{Context, Info, Output, Scan, Selects, Spills, Summary};
use crate::flow::on_threads;
use crate::lake::{self, Job, Outcome, SetAside, Units, WorkDir, fingerprint};
use crate::sites::Marks;
use crate::{Error, Result};

/// A result that is to be made.
pub(super) struct Task {
    population: Option<usize>,
    job: Job,
    units: Units,
    work: WorkDir,
}

impl Study<'_> {
    /// `reads` are the tables that it needs.
    pub(super) fn task(&self, info: &Info, population: Option<usize>, mut job: Job, reads: &[String]) -> Result<Task> {
        let providers = self.lake.manifest().providers(info.name, reads);
        let used = |outcome: &&Outcome| {
            outcome.is_shown() || (outcome.set_aside.is_none() && info.selects != Selects::Nothing)
        };
        let mut read: Vec<String> = providers.filter(used).map(|outcome| outcome.fingerprint.clone()).collect();
        read.sort();
        job.needs.extend(read);

        // Units also depend on the release, whose mappers may write other columns at the same revision.
        // The marks count through the job's parameters, since a shard may have made its own, which the lake lacks.
        let data = self.lake.manifest().stored_fingerprint(job.population.as_deref());
        let made_from = (job.slot(), &job.parameters, job.seed, &job.needs, data);
        let key = fingerprint(&(crate::VERSION, info.revision, made_from, &self.selection.parts));
        let place = self.selection.populations.iter().position(|&chosen| Some(chosen) == population).unwrap_or(0);
        let shard_offset = place + info.name.bytes().map(usize::from).sum::<usize>();
        let units = self.lake.units(&job.slot(), key, self.session.shard, shard_offset)?;
        Ok(Task { population, job, units, work: self.lake.work_dir()? })
    }

    fn context<'a>(&'a self, task: &'a Task) -> Context<'a> {
        Context::new(self.session, self.lake, &self.selection, task.population, &task.work)
    }

    /// Results that were finished are published even if another failed.
    pub(super) fn make(&mut self, scan: &dyn Scan, tasks: Vec<Task>, reads: &[String]) -> Result<Vec<Status>> {
        let info = scan.info();
        let mut staged: Vec<_> = tasks.iter().map(|task| self.lake.begin(task.job.clone())).collect::<Result<_>>()?;
        let fits = on_threads(self.session.width(), tasks.iter().collect(), |task| {
            self.session.check_cancelled()?;
            let cx = self.context(task);
            match units::fit(scan, &cx, &task.units, &task.work) {
                fit @ (Ok(_) | Err(Error::Unsupported(_) | Error::Deferred { .. })) => {
                    Ok((fit, cx.used_sites.into_inner()))
                }
                Err(error) => Err(error),
            }
        })?;
        if let Some(marks) = self.selection.take_proposed().filter(|_| fits.iter().any(|fit| fit.0.is_ok())) {
            self.mark(Marks { made_by: info.name.into(), ..marks })?;
            for (staged, task) in staged.iter_mut().zip(&tasks) {
                let job = Job { needs: task.job.needs.clone(), ..self.job(scan, task.population) };
                staged.outcome = self.lake.begin(job)?.outcome;
            }
        }
        for (lake::Output { outcome, .. }, task) in staged.iter_mut().zip(&tasks) {
            outcome.revision = info.revision;
            outcome.fingerprint = fingerprint(&(info.revision, &outcome.fingerprint));
            outcome.reads = reads.to_vec();
            outcome.pooled =
                task.population.is_some() && info.selects == Selects::Sites && self.selection.pools_populations();
            outcome.data = self.lake.manifest().data_fingerprint(outcome.depends_on());
        }

        let (mut statuses, mut outputs, mut failure) = (Vec::new(), Vec::new(), None);
        for (result, task) in self.map_and_finish(scan, &tasks, fits, staged)?.into_iter().zip(&tasks) {
            match result {
                Ok(output) => {
                    statuses.push(Status::Done.unless_withheld(&output.outcome));
                    outputs.push((output, &task.units));
                }
                Err(Error::Unsupported(reason)) => {
                    if self.session.shard.is_none() {
                        task.units.clear_own();
                    }
                    statuses.push(Status::Skipped(reason));
                }
                Err(Error::Deferred { fitted }) => statuses.push(Status::Deferred { fitted }),
                // The units stay, for the same command once the cause is mended.
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        let (mut outputs, units): (Vec<_>, Vec<_>) = outputs.into_iter().unzip();
        if !outputs.is_empty() {
            self.session.check_cancelled()?;
            self.remember()?;
            for lake::Output { outcome, .. } in &mut outputs {
                self.tell_of_samples(outcome);
                // A new mask has just set aside tables that it read. It heeded that mask, and stands until they are remade.
                let providers = self.lake.manifest().providers(info.name, reads);
                for read in providers.filter(|read| read.set_aside == Some(SetAside::OtherMask)) {
                    outcome.needs.retain(|need| *need != read.fingerprint);
                }
            }
            let stale = self.lake.publish(outputs)?;
            self.announce_withdrawn(&stale, &format!("the earlier {}", info.name));
            units.into_iter().for_each(Units::clear);
        }
        failure.map_or(Ok(statuses), Err)
    }

    /// Each fit comes with whether it drew on the sites.
    fn map_and_finish(
        &self,
        scan: &dyn Scan,
        tasks: &[Task],
        fits: Vec<(Result<Value>, bool)>,
        staged: Vec<lake::Output>,
    ) -> Result<Vec<Result<lake::Output>>> {
        let contexts: Vec<Context> = tasks.iter().map(|task| self.context(task)).collect();
        let (mut members, mut fitted) = (Vec::new(), Vec::new());
        for ((Task { units, work, .. }, cx), (fit, used_sites)) in tasks.iter().zip(&contexts).zip(fits) {
            cx.used_sites.store(used_sites, Ordering::Relaxed);
            fitted.push(fit.and_then(|fit| {
                let member = scan.map(cx, &fit)?.map(|map| Member { map, cx, units, work });
                let has_map = member.is_some();
                members.extend(member);
                Ok((fit, has_map))
            }));
        }
        let mut mapped = units::map(&members)?.into_iter();
        drop(members);
        let mut ready = |fitted: Result<(Value, bool)>| {
            let (fit, has_map) = fitted?;
            let spills = has_map.then(|| mapped.next()).flatten().transpose()?.unwrap_or_default();
            self.session.shard.map_or(Ok((fit, spills)), |_| Err(Error::Deferred { fitted: true }))
        };
        let ready = fitted.into_iter().map(&mut ready).zip(staged).zip(&contexts).collect();
        on_threads(self.session.width(), ready, |((ready, staged), cx)| {
            Ok(ready.and_then(|(fit, spills)| finish(scan, cx, &fit, &spills, staged)))
        })
    }
}

/// Writes a result's tables, and what the manifest will say of it.
fn finish(scan: &dyn Scan, cx: &Context, fit: &Value, spills: &Spills, staged: lake::Output) -> Result<lake::Output> {
    let info = scan.info();
    let mut out = Output::new(staged);
    let Summary { facts, withheld } = scan.finish(cx, fit, spills, &mut out)?;
    let mut staged = out.into_staged()?;
    let mut facts = if facts.is_object() { facts } else { json!({}) };
    if let Some(sites) = cx.selection.counts().filter(|_| cx.used_sites.load(Ordering::Relaxed)) {
        facts["sites_used"] = json!(sites.used);
        facts["sites_removed"] = json!(sites.removed);
    }
    if let Some(reason) = &withheld {
        facts["withheld"] = json!(reason);
    }
    staged.outcome.withheld = withheld;
    staged.close(facts);
    staged.outcome.description = (info.selects != Selects::Nothing).then(|| info.describe(&staged.outcome.provenance));
    Ok(staged)
}
