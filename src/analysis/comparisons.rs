//! Which pairs or triples of populations a scan compares, and how their rows are taken apart again.

use std::collections::{BTreeMap, HashMap};

use arrow::array::{Float64Array, RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use serde::Serialize;

use crate::Result;
use crate::engine::{Context, Coverage, Output, Reading, Signal, Snps, Study};
use crate::error::require;
use crate::flow::{JoiningFile, Spill};
use crate::method::divergence::differences;
use crate::method::snps::Counts;
use crate::table::{Columns, segment};

/// Up to this many populations, every pair is compared.
const ALL_PAIRS_UP_TO: usize = 6;
/// Each comparison has a file open while its rows are sorted out.
const MOST_COMPARISONS: usize = 500;
/// The nearest populations are found from about this many sites, or as few as a tenth if the pairs are many.
const SITES_FOR_FST: u64 = 50_000;
const PAIR_SITES: u64 = 25_000_000;

#[derive(Clone, Debug, Default, Serialize, clap::Args)]
#[command(next_help_heading = "Pairs")]
pub struct PairOptions {
    /// Compare these two; may be repeated [default: all pairs of up to 6 populations, or else each with its two nearest]
    #[arg(long, value_name = "A,B")]
    pub pair: Vec<String>,
    /// Compare every pair, however many populations there are
    #[arg(long, conflicts_with = "pair")]
    pub all_pairs: bool,
}

/// The populations of each list, in the order given.
pub fn parse<const N: usize>(study: &Study, option: &str, lists: &[String]) -> Result<Vec<[usize; N]>> {
    let mut found = Vec::new();
    for list in lists {
        let named = study.selection.cohort.parse_list(list)?;
        let distinct = (1..named.len()).all(|at| !named[..at].contains(&named[at]));
        require!(
            named.len() == N && distinct,
            "--{option} needs {N} different populations between commas, not {list:?}"
        );
        let chosen = named.iter().all(|population| study.selection.populations.contains(population));
        require!(chosen, "--{option} {list} names a population that --populations leaves out");
        let named = std::array::from_fn(|at| named[at]);
        if !found.contains(&named) {
            found.push(named);
        }
    }
    Ok(found)
}

/// The pairs among `populations` that are compared if none is named.
pub fn usual_pairs(cx: &Context, populations: &[usize], all: bool) -> Result<Vec<[usize; 2]>> {
    let mut pairs: Vec<[usize; 2]> = if all || populations.len() <= ALL_PAIRS_UP_TO {
        populations.iter().flat_map(|&a| populations.iter().filter(move |&&b| a < b).map(move |&b| [a, b])).collect()
    } else {
        let ordered = |a: usize, b: usize| [a.min(b), a.max(b)];
        with_nearest(cx, populations)?.into_iter().flat_map(|[a, b, c]| [ordered(a, b), ordered(a, c)]).collect()
    };
    pairs.sort_unstable();
    pairs.dedup();
    Ok(pairs)
}

/// Refuses too many comparisons before any is made.
pub fn check_count(comparisons: usize) -> Result<()> {
    if comparisons <= MOST_COMPARISONS {
        return Ok(());
    }
    Err(crate::Error::Unsupported(format!(
        "it makes at most {MOST_COMPARISONS} comparisons at once, not {comparisons}; choose some with --populations"
    )))
}

/// Each of three or more populations, followed by the two nearest to it by Hudson's FST.
pub fn with_nearest(cx: &Context, populations: &[usize]) -> Result<Vec<[usize; 3]>> {
    check_count(populations.len())?;
    let count = populations.len();
    // For each pair, the sums of the differences within the two and between them.
    let mut sums = vec![(0.0, 0.0); count * count];
    if count > 3 {
        let sites = (PAIR_SITES / (count * (count - 1) / 2) as u64).clamp(SITES_FOR_FST / 10, SITES_FOR_FST);
        let every = cx.selection.rows().div_ceil(sites).max(1);
        let thinned = |batch: RecordBatch| {
            let snps = Snps::new(cx, &batch)?;
            let counts = |snp| populations.iter().map(|&population| snps.counts(&snp, population)).collect();
            Ok(snps.iter().filter(|snp| snp.site.id.is_multiple_of(every)).map(counts).collect::<Vec<Vec<Counts>>>())
        };
        let within = |of: Counts| of.share(of.alt) * f64::from(of.called - of.alt) / f64::from(of.called - 1);
        let progress = cx.progress("Finding the nearest populations", cx.selection.rows());
        cx.read(&Snps::columns(), &progress, thinned, |sites| {
            for site in sites {
                let usable = || site.iter().enumerate().filter(|(_, counts)| counts.called >= 2);
                for (a, &first) in usable() {
                    for (b, &second) in usable().skip_while(|&(b, _)| b <= a) {
                        let sum = &mut sums[a * count + b];
                        sum.0 += within(first) + within(second);
                        sum.1 += differences(first, second).unwrap_or_default();
                    }
                }
            }
            Ok(())
        })?;
    }
    let fst = |a: usize, b: usize| match sums[a.min(b) * count + a.max(b)] {
        (within, between) if between > 0.0 => 1.0 - within / between,
        _ => f64::INFINITY,
    };
    let nearest = |a: usize| {
        let mut others: Vec<usize> = (0..count).filter(|&b| b != a).collect();
        others.sort_by(|&b, &c| fst(a, b).total_cmp(&fst(a, c)));
        [a, others[0], others[1]].map(|at| populations[at])
    };
    Ok((0..count).map(nearest).collect())
}

/// The names of each comparison's populations, for a summary.
pub fn names<const N: usize>(cx: &Context, comparisons: &[[usize; N]]) -> Vec<String> {
    let names = &cx.selection.cohort.populations;
    comparisons.iter().map(|members| members.map(|member| names[member].as_str()).join(",")).collect()
}

/// The rows of each of `count` comparisons, by the column `comparison`. Mappers write them all to one spill, since
/// each of theirs is an open file.
pub fn separate(cx: &Context, rows: &Spill, count: usize) -> Result<Vec<Spill>> {
    if count == 1 {
        return Ok(vec![rows.clone()]);
    }
    let mut files: Vec<Option<JoiningFile>> = (0..count).map(|_| None).collect();
    for batch in rows.read() {
        let batch = batch?;
        let comparisons = batch.integers("comparison")?;
        let mut order: Vec<u32> = (0..batch.num_rows() as u32).collect();
        order.sort_by_key(|&row| comparisons[row as usize]);
        for own in order.chunk_by(|&a, &b| comparisons[a as usize] == comparisons[b as usize]) {
            let comparison = comparisons[own[0] as usize] as usize;
            let create = || JoiningFile::create(cx.scratch().join(format!("comparison-{comparison}")), &batch.schema());
            let file = files[comparison].take().map_or_else(create, Ok)?;
            let own = match own.len() == batch.num_rows() {
                true => batch.clone(),
                false => take_record_batch(&batch, &UInt32Array::from(own.to_vec()))?,
            };
            files[comparison].insert(file).write(own)?;
        }
    }
    files.into_iter().map(|file| file.map_or(Ok(Spill::of(Vec::new())), |file| file.flushed()?.finish())).collect()
}

/// The highest value of each segment over several comparisons, with its position and the comparison's label.
pub struct Highest<'a> {
    contigs: &'a [String],
    places: HashMap<&'a str, usize>,
    segments: BTreeMap<(usize, i64), (f64, i64, &'a str)>,
}

impl<'a> Highest<'a> {
    pub fn new(cx: &Context<'a>) -> Result<Self> {
        let contigs = &cx.survey(Coverage::Any)?.order;
        Ok(Self { contigs, places: contigs.iter().map(String::as_str).zip(0..).collect(), segments: BTreeMap::new() })
    }

    /// Adds rows that have `pos`, or a window, which counts in each of its segments.
    pub fn add(
        &mut self,
        rows: &Spill,
        label: &'a str,
        values: impl Fn(&RecordBatch) -> Result<Float64Array>,
    ) -> Result<()> {
        for batch in rows.read() {
            let batch = batch?;
            let (chroms, values) = (batch.texts("chrom")?, values(&batch)?);
            let starts = batch.integers("pos").or_else(|_| batch.integers("start_pos"))?;
            let ends = batch.integers("pos").or_else(|_| batch.integers("end_pos"))?;
            for (chrom, rows) in crate::table::contig_runs(chroms) {
                let Some(&place) = self.places.get(chrom) else { continue };
                for (row, value) in rows.filter_map(|row| Some((row, crate::table::value(&values, row)?))) {
                    for bin in segment(chrom, starts[row])..=segment(chrom, ends[row]) {
                        let (first, last) = crate::table::segment_bounds(chrom, bin);
                        let new = (value, first.max(starts[row]).midpoint(last.min(ends[row])), label);
                        let best = self.segments.entry((place, bin)).or_insert(new);
                        *best = if value > best.0 { new } else { *best };
                    }
                }
            }
        }
        Ok(())
    }

    /// Stores the signal, and starts afresh.
    pub fn store(&mut self, out: &mut Output, signal: &Signal, population: Option<&str>) -> Result<()> {
        let mut track = out.track(signal, population)?;
        for ((place, _), (value, pos, label)) in std::mem::take(&mut self.segments) {
            let reading = Reading { label: Some(label), eligible: value > 0.0, ..Reading::of(Some(value)) };
            track.push(&self.contigs[place], pos, reading)?;
        }
        out.signal(track)
    }
}
