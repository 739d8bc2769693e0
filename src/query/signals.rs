//! The signals of the results that are shown, as the views need them.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::RecordBatch;

use super::quoted;
use crate::Result;
use crate::lake::{Manifest, Outcome, Signal};
use crate::table::{SEGMENT_BP, Table, UNPLACED, booleans, integers, texts};

/// The columns of `evidence` that hold a signal's label, each with the column of that signal's value.
const LABELS: [(&str, &str); 1] = [("sweep_class", "p_sweep")];

/// Each signal once, in the order of lists and figures.
pub fn kinds(manifest: &Manifest) -> Vec<Signal<String>> {
    let mut seen = BTreeSet::new();
    let all = manifest.shown().flat_map(Outcome::all_signals);
    let mut kinds: Vec<_> = all.filter(|signal| seen.insert(signal.name.clone())).collect();
    kinds.sort_by(|a, b| (a.place, &a.name).cmp(&(b.place, &b.name)));
    kinds
}

/// The table `signal_kinds`.
pub(super) fn kinds_table(manifest: &Manifest) -> Result<RecordBatch> {
    let kinds = kinds(manifest);
    Ok(RecordBatch::try_from_iter([
        ("signal", texts(kinds.iter().map(|kind| kind.name.as_str()))),
        ("family", texts(kinds.iter().map(|kind| kind.family.as_str()))),
        ("place", integers(kinds.iter().map(|kind| kind.place.into()))),
    ])?)
}

/// Each signal with each population that it is about, and whether it compared them and so has rows of none.
fn subjects(manifest: &Manifest) -> BTreeSet<(String, &str, bool)> {
    let mut rows = BTreeSet::new();
    for outcome in manifest.shown() {
        let all = || manifest.cohort.populations.iter().map(String::as_str).collect();
        let populations = outcome.populations().unwrap_or_else(all);
        for signal in outcome.all_signals() {
            rows.extend(populations.iter().map(|&population| (signal.name.clone(), population, signal.compares)));
        }
    }
    rows
}

/// The table `signal_populations`.
pub(super) fn populations_table(manifest: &Manifest) -> Result<RecordBatch> {
    let rows = subjects(manifest);
    Ok(RecordBatch::try_from_iter([
        ("signal", texts(rows.iter().map(|(signal, ..)| signal.as_str()))),
        ("population", texts(rows.iter().map(|&(_, population, _)| population))),
        ("compared", booleans(rows.iter().map(|&(.., compared)| Some(compared)))),
    ])?)
}

/// A column of `evidence`, and the column of `signals` that it shows.
struct Column<'a> {
    name: &'a str,
    source: &'static str,
    data_type: &'static str,
    /// None if no scan of the lake gives it.
    signal: Option<&'a str>,
}

impl<'a> Column<'a> {
    fn new(name: &'a str, kinds: &'a [Signal<String>]) -> Self {
        let (source, of, data_type) = match LABELS.iter().find(|(label, _)| *label == name) {
            Some((_, of)) => ("label", *of, "Utf8"),
            None => name.strip_suffix("_rank").map_or(("value", name, "Float64"), |of| ("p_rank", of, "Float64")),
        };
        let signal = kinds.iter().find(|kind| kind.evidence == of).map(|kind| kind.name.as_str());
        Self { name, source, data_type, signal }
    }

    /// As an item of a SELECT list: `value` of its signal if that is among `signals`, and otherwise null.
    fn select(&self, signals: &BTreeSet<&str>, value: impl Fn(&str) -> String) -> String {
        let null = || format!("arrow_cast(NULL, '{}')", self.data_type);
        format!("{} AS {}", self.signal.filter(|signal| signals.contains(signal)).map_or_else(null, value), self.name)
    }

    fn case(&self, signal: &str) -> String {
        format!("CASE WHEN signal = {} THEN {} END", quoted(signal), self.source)
    }
}

/// The view `evidence`: a pivot of `signals` onto the columns of its schema.
///
/// Hashing rows is most of its cost. So the signals that compare the same populations are pivoted first, and only then
/// repeated for each population.
pub(super) fn evidence(manifest: &Manifest) -> String {
    let (kinds, subjects, schema) = (kinds(manifest), subjects(manifest), Table::Evidence.schema());
    let nullable = schema.fields().iter().filter(|field| field.is_nullable());
    let columns: Vec<Column> = nullable.map(|field| Column::new(field.name(), &kinds)).collect();
    let shown: BTreeSet<&str> = columns.iter().filter_map(|column| column.signal).collect();
    let mut by_compared: BTreeMap<Vec<&str>, BTreeSet<&str>> = BTreeMap::new();
    for &signal in &shown {
        let compared = subjects.iter().filter(|row| row.0 == signal && row.2).map(|row| row.1);
        by_compared.entry(compared.collect()).or_default().insert(signal);
    }
    let select = |item: &dyn Fn(&Column) -> String| columns.iter().map(item).collect::<Vec<_>>().join(", ");
    let list = |signals: &BTreeSet<&str>| signals.iter().fold(quoted(""), |list, signal| list + ", " + &quoted(signal));

    let own = by_compared.remove(&Vec::new()).unwrap_or_default();
    let mut rows = vec![format!(
        "SELECT population, chrom, bin, {} FROM signals WHERE population IS NOT NULL AND signal IN ({})",
        select(&|column| column.select(&own, |signal| column.case(signal))),
        list(&own)
    )];
    rows.extend(by_compared.values().map(|signals| {
        format!(
            "SELECT p.population, s.*
            FROM (SELECT DISTINCT population FROM signal_populations WHERE signal IN ({list})) AS p CROSS JOIN (
                SELECT chrom, bin, {} FROM signals WHERE population IS NULL AND signal IN ({list}) GROUP BY chrom, bin
            ) AS s",
            select(&|column| column.select(signals, |signal| format!("max({})", column.case(signal)))),
            list = list(signals)
        )
    }));
    format!(
        "SELECT population, chrom, bin,
            CASE WHEN chrom = '{UNPLACED}' THEN bin + 1 ELSE bin * {SEGMENT_BP} + 1 END AS start_pos,
            CASE WHEN chrom = '{UNPLACED}' THEN bin + 1 ELSE (bin + 1) * {SEGMENT_BP} END AS end_pos, {}
        FROM ({})
        GROUP BY population, chrom, bin",
        select(&|column| column.select(&shown, |_| format!("max({})", column.name))),
        rows.join(" UNION ALL ")
    )
}
