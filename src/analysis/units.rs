//! Runs an operator over the sites in units, each of which is kept until the result is published.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use indicatif::ProgressBar;
use serde::{Deserialize, Serialize};

use super::Study;
use super::selection::Cut;
use crate::flow::{Operator, OperatorExec, Spill, SpillFile, partition, side_by_side};
use crate::lake::{Output, Units};
use crate::{Error, Result};

/// What was counted while a unit was made.
#[derive(Serialize, Deserialize)]
struct Note {
    removed: BTreeMap<String, u64>,
    counted: u64,
}

impl Study<'_> {
    /// Makes the units of a `stage` that are missing, and returns all of them in order. Each unit has an operator of
    /// its own, with a counter whose total is also returned. A shard makes its share, and gets `None`.
    pub(super) fn map_units<O: Operator>(
        &self,
        (output, units): (&Output, &Units),
        stage: &str,
        cut: Cut,
        progress: &ProgressBar,
        operator: impl Fn(Arc<AtomicU64>) -> O + Sync,
    ) -> Result<Option<(Spill, u64)>> {
        let (selection, pieces) = (&self.selection, self.selection.cut(cut));
        let plan_of = |index: usize| {
            let counter = Arc::<AtomicU64>::default();
            let operator = operator(counter.clone());
            let (sites, filter) = selection.plan_of(vec![pieces[index].clone()], &operator.columns(), progress)?;
            Ok::<_, Error>((OperatorExec::plan(Arc::new(operator), sites), filter, counter))
        };
        let files = side_by_side(self.session, pieces.len(), |index| {
            let name = format!("{stage}-{index}");
            if units.has(&name) || !units.is_mine(index) {
                progress.inc(pieces[index].iter().map(|(_, rows)| rows.len() as u64).sum());
                return self.session.shard.is_none().then(|| units.fetch(&name, &output.work)).transpose();
            }
            let (plan, filter, counter) = plan_of(index)?;
            let mut file = SpillFile::create(output.work.file(&name), &plan.schema())?;
            partition(self.session, &plan, 0)?.try_for_each(|batch| file.write(&batch?))?;
            let note = Note { removed: filter.removed(), counted: counter.load(Ordering::Relaxed) };
            units.keep(&name, &file.finish(Some(serde_json::to_string(&note)?))?).map(Some)
        })?;
        if self.session.shard.is_some() {
            return Ok(None);
        }
        let spill = Spill::of(plan_of(0)?.0.schema(), files.into_iter().flatten().collect());
        let (filter, mut counted) = (selection.restart_counts(), 0);
        for note in spill.notes() {
            let note: Note = serde_json::from_str(&note?)?;
            filter.count(note.removed);
            counted += note.counted;
        }
        Ok(Some((spill, counted)))
    }
}
