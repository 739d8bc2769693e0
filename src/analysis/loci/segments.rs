//! Loci from the scores of segments. It holds some tens of numbers for each segment and population.

use std::ops::{Range, RangeInclusive};

use serde_json::{Map, Value, json};

use super::Results;
use super::found::{Favoured, Found};
use super::walk::{Design, HAPLOTYPES, RULERS, SEGMENTS, read};
use crate::Result;
use crate::engine::{Context, Output, Reading, Signal, Spills};
use crate::method::loci::{
    Data, Genome, Kind, LEVEL, Layout, Locus, Measurer, Model, Placing, Readings, SEGMENT, SHORT, Search, Standards,
    Support, Track, Tracts, search,
};
use crate::query::quoted;
use crate::session::plural;
use crate::table::{Columns, Table, contig_runs};

/// Its flags mark the claimed loci, and are no evidence of their own.
pub(super) const SCORE: Signal = Signal { top: 1.0, place: 0, ..Signal::new("loci", "Log odds", Table::Loci, "score") };
/// Above this inflation of its scores, a genome is unlike those that the weights were fitted to.
const UNUSUAL_INFLATION: f64 = 1.5;

/// The loci, best first, and the facts for `runs`. It also stores the scores as a signal.
pub(super) fn find(
    cx: &Context,
    design: &Design,
    mapped: &Spills,
    results: &Results,
    out: &mut Output,
) -> Result<(Vec<Found>, Value)> {
    let mut layout = Layout::default();
    read(cx, mapped, SEGMENTS, |contig, rows| layout.add(contig, rows))?;
    let genome = layout.finish(usize::MAX)?;
    let mut standards = Standards::new(&genome);
    read(cx, mapped, RULERS, |contig, rows| standards.add(contig, rows))?;
    let mut leads = standards.leads();
    read(cx, mapped, RULERS, |contig, rows| leads.add(contig, rows))?;

    let measurer = Measurer::new(&leads);
    let mut search = search(&genome, design.data(), Model::of, |at| measurer.measures(at));
    let names: Vec<&str> = design.populations.iter().map(|&at| cx.selection.cohort.populations[at].as_str()).collect();
    let mut is_supported = false;
    if let Some(support) = Support::of(search.data)
        && let Some(readings) = readings(cx, results, &genome, names[0])?
    {
        search = support.add(&genome, search, &readings);
        is_supported = true;
    }
    let Search { data, tracks, mut findings } = search;
    if let Some(haplotypes) = design.lone_haplotypes() {
        let placing = Placing::stored();
        let sought = Placing::sought(&findings.loci);
        let place = |locus: usize, candidates: Vec<_>| placing.apply(&mut findings.loci[locus], &candidates);
        let mut tracts = Tracts::new(&genome, haplotypes, leads.spacing(), &sought, place);
        read(cx, mapped, HAPLOTYPES, |contig, rows| tracts.add(contig, rows))?;
        tracts.finish();
    }
    for (population, (name, track)) in names.iter().zip(&tracks).enumerate() {
        let claimed =
            findings.loci.iter().filter(|locus| locus.q_value <= LEVEL && locus.populations.contains(&population));
        store_scores(cx, &genome, name, track, claimed, out)?;
    }
    warn(cx, &genome, &names, &findings.inflation);

    let bases = |segments: &Range<usize>| -> RangeInclusive<i64> {
        genome.start(segments.start)..=genome.start(segments.end - 1) + SEGMENT - 1
    };
    let found = |locus: &Locus| {
        let first = locus.populations[0];
        let has_lead = locus.kind != Kind::Balancing && data != Data::CountsOne;
        let top = leads.top(first, locus.peak).filter(|_| has_lead);
        let of_segment = genome.start(locus.peak) + top.map_or(SEGMENT / 2, |top| top.offset.into());
        let (peak, is_alt) = locus.site.map_or((of_segment, top.map(|top| top.is_alt)), |site| (site.pos, site.is_alt));
        Found {
            contig: genome.contig(locus.summit),
            interval: bases(&locus.interval),
            body: bases(&locus.body),
            taken: bases(&locus.taken),
            peak,
            populations: locus.populations.iter().map(|&at| design.populations[at]).collect(),
            kind: locus.kind.to_string(),
            favoured: is_alt.map(|is_alt| Favoured::Allele { is_alt }),
            expected: locus.expected,
            q_value: locus.q_value,
        }
    };
    let inflation: Map<String, Value> =
        names.iter().zip(&findings.inflation).map(|(&name, by)| (name.into(), json!(by))).collect();
    let facts = json!({
        "model": data.to_string(),
        "with_classifier_and_tsel": is_supported,
        "placed_by_tracts": findings.loci.iter().filter(|locus| locus.site.is_some()).count(),
        "segments": genome.segments(),
        "usable_segments": genome.controls().count(),
        "inflation": inflation,
    });
    Ok((findings.loci.iter().map(found).collect(), facts))
}

/// A population's signals from the classifier and TSel; `None` unless both ran.
fn readings(cx: &Context, results: &Results, genome: &Genome, population: &str) -> Result<Option<Readings>> {
    let of = |signal: &str, value: &str| -> Result<Option<Vec<f64>>> {
        let rows = results.query.collect(&format!(
            "SELECT chrom, pos, {value} AS reading FROM signals \
             WHERE {} AND signal = '{signal}' AND population = {} AND score IS NOT NULL",
            results.own,
            quoted(population)
        ))?;
        let positions = rows.integers("pos")?;
        let values = rows.floats("reading")?;
        let mut readings = vec![f64::NAN; genome.segments()];
        for (chrom, rows) in contig_runs(rows.texts("chrom")?) {
            let Some(contig) = cx.selection.contigs.place(chrom) else { continue };
            for row in rows {
                if let Some(segment) = genome.segment(contig, positions[row]) {
                    readings[segment] = values.value(row);
                }
            }
        }
        Ok((!positions.is_empty()).then_some(readings))
    };
    let sweeps = of("sweeps", "score")?;
    let tsel = of("tsel", "CASE WHEN label = 'shallow' THEN ln(1 + score) ELSE 0 END")?;
    Ok(sweeps.zip(tsel).map(|(sweeps, tsel)| Readings { sweeps, tsel }))
}

fn chrom<'a>(cx: &Context<'a>, genome: &Genome, segment: usize) -> &'a str {
    &cx.selection.contigs.contigs[genome.contig(segment)].name
}

fn store_scores<'a>(
    cx: &Context,
    genome: &Genome,
    population: &str,
    track: &Track,
    claimed: impl Iterator<Item = &'a Locus>,
    out: &mut Output,
) -> Result<()> {
    let mut is_claimed = vec![false; genome.segments()];
    claimed.for_each(|locus| is_claimed[locus.body.clone()].fill(true));
    let mut signal = out.track(&SCORE, Some(population))?;
    for segment in genome.controls() {
        let reading = Reading { eligible: is_claimed[segment], ..Reading::of(Some(track.scores[segment].into())) };
        signal.push(chrom(cx, genome, segment), genome.start(segment) + SEGMENT / 2, reading)?;
    }
    out.signal(signal)
}

fn warn(cx: &Context, genome: &Genome, names: &[&str], inflation: &[f64]) {
    let usable = genome.controls().count();
    if usable < SHORT {
        cx.notice(format!(
            "loci: a genome is its own control, and this one has only {:.1} Mb; a sweep that fills much of it ranks \
             first but may not be significant",
            usable as f64 / 100.0
        ));
    }
    for (name, inflation) in names.iter().zip(inflation).filter(|(_, by)| **by > UNUSUAL_INFLATION && usable >= SHORT) {
        cx.notice(format!(
            "loci: the scores of {name} spread {inflation:.1} times as widely as in simulated genomes; they were shrunk to \
             match, but its q-values are less sure"
        ));
    }
    let segments: Vec<usize> = (0..genome.segments()).collect();
    let mostly_unusable =
        |own: &&[usize]| 2 * own.iter().filter(|&&segment| genome.usable[segment]).count() < own.len();
    let contigs = segments.chunk_by(|&a, &b| genome.contig(a) == genome.contig(b));
    let lost: Vec<&str> = contigs.filter(mostly_unusable).map(|own| chrom(cx, genome, own[0])).collect();
    if let Some(first) = lost.first() {
        cx.notice(format!(
            "loci: most of {} is not scored, such as {first}, for gaps, collapsed paralogs or fewer calls than elsewhere; \
             a sex chromosome can be scanned alone with --region",
            plural(lost.len() as u64, "contig")
        ));
    }
}
