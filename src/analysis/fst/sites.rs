//! The table `fst`: each site's estimate, with its limits, flags and rank.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType;
use indicatif::ProgressBar;

use super::envelope::{Envelopes, estimates};
use super::operator::FstOperator;
use crate::engine::{Context, Output, Reading};
use crate::flow::{Ranks, Spill};
use crate::lake::format_1::FST;
use crate::method::fst::{Axis, Envelope, Outlier, TIE};
use crate::table::{Columns, Table, floats, value};
use crate::{Error, Result};

/// Sites flagged in each tail.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Flagged {
    pub high: u64,
    pub low: u64,
}

impl Flagged {
    /// Counts the flags, and returns them as a column.
    fn column(&mut self, flags: &[Option<Outlier>]) -> ArrayRef {
        let name = |flag: Outlier| if flag == Outlier::High { "high" } else { "low" };
        let mut names = String::new();
        for &flag in flags.iter().flatten() {
            *if flag == Outlier::High { &mut self.high } else { &mut self.low } += 1;
            names += name(flag);
        }
        let offsets = OffsetBuffer::from_lengths(flags.iter().map(|flag| flag.map_or(0, |flag| name(flag).len())));
        let valid = BooleanBuffer::collect_bool(flags.len(), |row| flags[row].is_some());
        Arc::new(StringArray::new(offsets, names.into_bytes().into(), Some(NullBuffer::new(valid))))
    }
}

/// Sums over the sites at which FST is defined.
#[derive(Debug, Default)]
pub(super) struct Totals {
    pub sites: usize,
    pub numerator: f64,
    pub denominator: f64,
    pub flagged: Flagged,
    pub flagged_by_fdist: Flagged,
    pub unflagged_fixed_differences: u64,
}

pub(super) struct Limits<'a> {
    pub axis: Axis,
    pub envelopes: &'a Envelopes,
    /// FDIST2's envelope.
    pub null: Option<Envelope>,
}

impl Limits<'_> {
    /// The spill has only the estimates. Their places are read again, in the same batches, which is quicker.
    pub fn write_sites(&self, cx: &Context, spill: &Spill, mut ranks: Ranks, output: &mut Output) -> Result<Totals> {
        let mut writer = output.writer(Table::Fst)?;
        let mut track = output.track(&FST, None)?;
        let by_stratum = self.envelopes.limits();
        let (mut totals, mut spilled) = (Totals::default(), spill.read());
        cx.read(FstOperator::PLACE, &ProgressBar::hidden(), Ok, |places: RecordBatch| {
            let batch =
                spilled.next().ok_or_else(|| Error::Lake("the sites changed while they were read".into()))??;
            let rows = batch.num_rows();
            let (numerators, denominators) =
                (batch.floats("numerator")?.values(), batch.floats("denominator")?.values());
            let (mut lower, mut upper, mut flags) = (vec![f64::NAN; rows], vec![f64::NAN; rows], vec![None; rows]);
            for (row, site) in estimates(&batch, self.axis)?.enumerate() {
                let Some(site) = site else { continue };
                let own = &by_stratum[self.envelopes.strata.of(site.copies)];
                (lower[row], upper[row]) = own.limits(site.het);
                flags[row] = own.flag(site.het, site.fst);
                totals.sites += 1;
                totals.numerator += numerators[row];
                totals.denominator += denominators[row];
                totals.unflagged_fixed_differences += u64::from(site.fst >= 1.0 - TIE && flags[row].is_none());
            }
            let fdist_outlier = match &self.null {
                Some(null) => {
                    let flags = estimates(&batch, self.axis)?.map(|site| null.flag(site?.het, site?.fst));
                    totals.flagged_by_fdist.column(&flags.collect::<Vec<_>>())
                }
                None => new_null_array(&DataType::Utf8, rows),
            };
            let values = batch.floats("fst")?;
            track.push_rows(&places, |row| Reading {
                eligible: flags[row] == Some(Outlier::High),
                ..Reading::of(value(values, row))
            })?;
            let mut columns = vec![
                ("fst_lower", floats(lower)),
                ("fst_upper", floats(upper)),
                ("outlier", totals.flagged.column(&flags)),
                ("p_rank", ranks.column(values)?),
                ("fdist_outlier", fdist_outlier),
            ];
            columns
                .extend(batch.schema_ref().fields().iter().map(|it| it.name().as_str()).zip(batch.columns().to_vec()));
            writer.write_with(&places, &columns)
        })?;
        writer.finish()?;
        output.signal(track).map(|()| totals)
    }
}
