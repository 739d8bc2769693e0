//! A scan's fit and its map, as units that are kept until the result is published.

use std::sync::atomic::Ordering;

use arrow::array::RecordBatch;
use indicatif::ProgressBar;
use rayon::prelude::*;
use serde_json::Value;

use super::filter::SiteCounts;
use super::selection::Piece;
use super::spills::Unit;
use super::{Context, Cut, Map, Mapper, Scan, SpillWriter, Spills};
use crate::flow::on_threads;
use crate::lake::{Units, WorkDir};
use crate::session::compute;
use crate::table::{Columns, contig_runs};
use crate::{Error, Result};

const FIT: &str = "fit";
/// At work at once, over all units. Each keeps a few files open.
const MOST_MAPPERS: usize = 32;

/// The scan's fit. That the data cannot support one is kept too, so that no other shard waits for it.
pub(super) fn fit(scan: &dyn Scan, cx: &Context, units: &Units, work: &WorkDir) -> Result<Value> {
    if units.has(FIT) {
        return units.load::<Result<Value, String>>(FIT, work)?.map_err(Error::Unsupported);
    }
    cx.barred.store(!units.is_mine(0), Ordering::Relaxed);
    let fitted = match scan.fit(cx) {
        Err(Error::Unsupported(reason)) => Err(reason),
        other => Ok(other?),
    };
    cx.barred.store(false, Ordering::Relaxed);
    let worth_keeping = fitted.as_ref().map_or(cx.session.shard.is_some(), |fit| !fit.is_null());
    if worth_keeping && units.is_mine(0) {
        units.keep(FIT, &work.write(FIT, &serde_json::to_vec(&fitted)?)?)?;
    }
    fitted.map_err(Error::Unsupported)
}

/// One population's heavy stage.
pub(super) struct Member<'a> {
    pub map: Map<'a>,
    pub cx: &'a Context<'a>,
    pub units: &'a Units,
    pub work: &'a WorkDir,
}

/// Makes the units that are missing, and returns what each member's hold, or why it failed. A shard makes only its
/// share. The members are of one scan, and each batch is decoded once for all of them.
pub(super) fn map(members: &[Member]) -> Result<Vec<Result<Spills>>> {
    let Some(Member { cx, map, .. }) = members.first() else { return Ok(Vec::new()) };
    members.iter().try_for_each(|member| member.cx.begin_read())?;
    let pieces = cx.selection.cut(map.cut);
    let bars: Vec<_> = members.iter().map(|it| it.cx.progress(&it.map.step, cx.selection.rows())).collect();
    let threads = cx.session.width().min(MOST_MAPPERS / members.len());
    let made = on_threads(threads, pieces.iter().enumerate().collect(), |(index, pieces)| {
        map_unit(members, &bars, index, pieces)
    })?;

    let mut all: Vec<Result<Spills>> = members.iter().map(|_| Ok(Spills::default())).collect();
    let mut sites = vec![SiteCounts::default(); members.len()];
    for (member, unit) in made.into_iter().flatten() {
        match (unit, &mut all[member]) {
            (Ok(unit), Ok(spills)) => {
                sites[member].add(&unit.note.sites);
                spills.add(unit);
            }
            (Err(error), Ok(_)) => all[member] = Err(error),
            (_, Err(_)) => {}
        }
    }
    if let Some(whole) = all.iter().position(Result::is_ok).filter(|_| cx.session.shard.is_none()) {
        cx.selection.note_counts(sites.swap_remove(whole));
    }
    Ok(all)
}

/// The unit of each member that has or makes one. Only what its own data cannot support fails one member alone.
fn map_unit(
    members: &[Member],
    bars: &[ProgressBar],
    index: usize,
    pieces: &[Piece],
) -> Result<Vec<(usize, Result<Unit>)>> {
    let cx = members[0].cx;
    let (mut made, mut feeders, mut columns) = (Vec::new(), Vec::new(), Vec::new());
    for (member, Member { map, units, work, .. }) in members.iter().enumerate() {
        if units.has(&index.to_string()) || !units.is_mine(index) {
            bars[member].inc(pieces.iter().map(|piece| piece.rows.len() as u64).sum());
            made.extend(cx.session.shard.is_none().then(|| (member, Unit::fetch(units, index, work))));
        } else {
            let out = SpillWriter::new(work, index);
            feeders.push(Feeder { member, mapper: (map.start)(), cut: map.cut, chrom: None, out, unsupported: None });
            columns.extend(&map.columns);
        }
    }
    if feeders.is_empty() {
        return Ok(made);
    }
    let bars = feeders.iter().map(|feeder| bars[feeder.member].clone()).collect();
    let mut batches = cx.selection.batches(pieces.to_vec(), &columns, bars);
    let mut sites = SiteCounts::default();
    let mut next = batches.next();
    while let Some((batch, counts)) = next.transpose()? {
        cx.session.check_cancelled()?;
        sites.add(&counts);
        // The next batch is decoded while this one is mapped.
        let pushed;
        (pushed, next) = rayon::join(|| each_feeder(&mut feeders, |feeder| feeder.push(&batch)), || batches.next());
        pushed?;
    }
    compute(|| each_feeder(&mut feeders, Feeder::end_contig))?;
    for Feeder { member, out, unsupported, .. } in feeders {
        let Member { units, work, .. } = members[member];
        made.push((member, unsupported.map_or_else(|| out.keep(units, index, sites.clone(), work), Err)));
    }
    Ok(made)
}

fn each_feeder<'a>(feeders: &mut [Feeder<'a>], step: impl Fn(&mut Feeder<'a>) -> Result<()> + Sync) -> Result<()> {
    feeders.par_iter_mut().with_max_len(1).filter(|feeder| feeder.unsupported.is_none()).try_for_each(|feeder| {
        match step(feeder) {
            Err(error @ Error::Unsupported(_)) => feeder.unsupported = Some(error),
            other => other?,
        }
        Ok(())
    })
}

/// Gives a mapper its batches, cut where contigs end if it looks along them.
struct Feeder<'a> {
    member: usize,
    mapper: Box<dyn Mapper + 'a>,
    cut: Cut,
    chrom: Option<String>,
    out: SpillWriter,
    unsupported: Option<Error>,
}

impl Feeder<'_> {
    fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        if self.cut == Cut::Slices {
            return self.mapper.push(batch, &mut self.out);
        }
        for (chrom, rows) in contig_runs(batch.texts("chrom")?) {
            if self.chrom.as_deref() != Some(chrom) {
                self.end_contig()?;
                self.chrom = Some(chrom.into());
            }
            self.mapper.push(&batch.slice(rows.start, rows.len()), &mut self.out)?;
        }
        Ok(())
    }

    fn end_contig(&mut self) -> Result<()> {
        self.chrom.take().map_or(Ok(()), |chrom| self.mapper.end_contig(&chrom, &mut self.out))
    }
}
