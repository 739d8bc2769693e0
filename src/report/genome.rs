//! Each method along the genome, and around each top candidate. One pass over a table fills all of its panels.

use std::collections::HashMap;

use arrow::array::AsArray;

use super::Candidate;
use super::plot::{Axis, CHARACTER, Cloud, Figure, GREYS, INK, Mark, Panel, SERIES, SHADE, Ticks};
use super::rows::select;
use crate::query::{chrom_order, quoted};
use crate::table::{Columns, Table, UNPLACED, contig_runs};
use crate::{Query, Result};

const WIDTH: u32 = 1000;
const HEIGHT: u32 = 120;
const CLOSE_HEIGHT: u32 = 84;
const FLANK_BP: f64 = 250_000.0;
const GENE_LANES: usize = 4;

struct Track {
    table: Table,
    label: &'static str,
    /// SQL for a row's position, value and population, and whether it is flagged.
    columns: [&'static str; 4],
}

const TRACKS: [Track; 5] = [
    Track {
        table: Table::Sweeps,
        label: "P(sweep)",
        columns: ["pos", "p_sweep", "population", "class IN ('hard', 'soft')"],
    },
    Track {
        table: Table::Tsel,
        label: "log10 TSel",
        columns: ["start_pos + 4999", "log10(greatest(score, 0.1)) + 0 * score", "population", "outlier"],
    },
    Track { table: Table::Fst, label: "FST", columns: ["pos", "fst", "''", "outlier = 'high' AND p_rank <= 0.001"] },
    Track { table: Table::Xtx, label: "XtX", columns: ["pos", "xtx", "''", "p_rank <= 0.001"] },
    Track {
        table: Table::BayesFactors,
        label: "log10 BF",
        columns: ["pos", "log10_bf", "''", "log10_bf >= 1 AND p_rank <= 0.001"],
    },
];

/// The chromosomes end to end, in megabases; or loci without positions, by their number.
struct Genome {
    axis: Axis,
    /// Each chromosome's place in the order, and what to add to a position.
    offsets: HashMap<String, (usize, f64)>,
    unit: f64,
}

impl Genome {
    fn new(query: &Query) -> Result<Self> {
        let mut contigs = query.lake().contigs()?.contigs;
        contigs.sort_by_cached_key(|contig| chrom_order(&contig.name));
        let ends = |contig: &crate::lake::Contig| {
            (contig.spans[0].first_pos as f64, contig.spans[contig.spans.len() - 1].last_pos as f64)
        };
        let total: f64 = contigs.iter().map(ends).map(|(first, last)| last - first + 1.0).sum();
        if let [only] = contigs.as_slice() {
            let (label, unit) = if only.name == UNPLACED {
                ("Locus".into(), 1.0)
            } else {
                (format!("Position on {} (Mb)", only.name), 1e6)
            };
            let axis = Axis::over(label, [ends(only).0 / unit, ends(only).1 / unit]);
            return Ok(Self { axis, offsets: [(only.name.clone(), (0, 0.0))].into(), unit });
        }
        let gap = total * 0.004f64.min(0.1 / contigs.len() as f64);
        let (length, mut end) = (total + gap * (contigs.len() + 1) as f64, gap);
        let (mut offsets, mut names, mut written) = (HashMap::new(), Vec::new(), f64::MIN);
        for (place, contig) in contigs.iter().enumerate() {
            let (first, last) = ends(contig);
            offsets.insert(contig.name.clone(), (place, end - first));
            let (middle, half) = (
                end + (last - first) / 2.0,
                (contig.name.chars().count().min(20) + 1) as f64 * CHARACTER / 2.0 * length / f64::from(WIDTH),
            );
            if middle - half > written {
                names.push((middle, contig.name.clone()));
                written = middle + half;
            }
            end += last - first + 1.0 + gap;
        }
        Ok(Self {
            axis: Axis { label: "Chromosome".into(), range: 0.0..length.max(1.0), ticks: Ticks::Named(names) },
            offsets,
            unit: 1.0,
        })
    }
}

/// The figure of the whole genome if any method ran, and a close-up of each candidate that has a position.
pub fn figures(query: &Query, candidates: &[Candidate]) -> Result<(Option<Figure>, Vec<Figure>)> {
    let genome = Genome::new(query)?;
    let around = |candidate: &Candidate| Axis {
        label: format!("Position on {} (Mb)", candidate.chrom),
        range: (candidate.start_pos - FLANK_BP).max(0.0) / 1e6..(candidate.end_pos + FLANK_BP) / 1e6,
        ticks: Ticks::Even,
    };
    let near: Vec<(&Candidate, Axis)> = candidates
        .iter()
        .filter(|candidate| candidate.chrom != UNPLACED)
        .map(|candidate| (candidate, around(candidate)))
        .collect();
    let (mut whole, mut close) = (Vec::new(), vec![Vec::new(); near.len()]);
    for track in TRACKS.iter().filter(|track| !query.lake().names(track.table).is_empty()) {
        let Some((panel, close_ups)) = track.panels(query, &genome, &near)? else { continue };
        whole.push(panel);
        close.iter_mut().zip(close_ups).for_each(|(panels, panel)| panels.push(panel));
    }
    let caption = "Every population and covariate together. Orange marks sweep calls, TSel's top 1%, and the top 0.1% of FST, XtX and \
                   Bayes factors among sites of like frequency. Where points overlap, the highest is drawn.";
    let close_up = |((candidate, x), mut panels): (&(&Candidate, Axis), Vec<Panel>)| {
        panels.extend(genes(query, &candidate.chrom, x)?);
        for panel in &mut panels {
            let (low, high) = (panel.y.range.start, panel.y.range.end);
            let region = Mark::Cells(vec![[(candidate.start_pos / 1e6, low), (candidate.end_pos / 1e6, high)]], SHADE);
            let peak =
                Mark::Cells(vec![[(candidate.peak_pos / 1e6, low), (candidate.peak_pos / 1e6, high)]], SERIES[4]);
            panel.marks.splice(0..0, [region, peak]);
        }
        let who = if candidate.population.is_empty() {
            "between populations".into()
        } else {
            format!("in {}", candidate.population)
        };
        let caption = format!(
            "Candidate {}, {who}, flagged by {}. The region is shaded, and a line marks its peak.",
            candidate.rank,
            candidate.methods.replace(',', ", ")
        );
        Figure::new(format!("candidate-{}", candidate.rank), caption, WIDTH, &panels)
    };
    Ok((
        (!whole.is_empty()).then(|| Figure::new("genome", caption, WIDTH, &whole)).transpose()?,
        near.iter().zip(close).map(close_up).collect::<Result<_>>()?,
    ))
}

impl Track {
    fn panels(
        &self,
        query: &Query,
        genome: &Genome,
        near: &[(&Candidate, Axis)],
    ) -> Result<Option<(Panel, Vec<Panel>)>> {
        let ([pos, value, population, flagged], from) =
            (self.columns, format!("FROM {} WHERE run = 'default'", self.table.name()));
        let mut ends = select(query, &format!("SELECT min({value}), max({value}) {from}"))?.swap_remove(0).numbers;
        if ends[0].is_nan() {
            return Ok(None);
        }
        ends.extend([0.0, 1.0].into_iter().filter(|_| self.table == Table::Sweeps));
        let y = Axis::over(self.label, ends);
        let mut whole = [(); 3].map(|()| Cloud::new(&genome.axis, &y, WIDTH, HEIGHT));
        let mut close: Vec<[Cloud; 2]> =
            near.iter().map(|(_, x)| [(); 2].map(|()| Cloud::new(x, &y, WIDTH, CLOSE_HEIGHT))).collect();
        let sql = format!(
            "SELECT chrom, {pos} AS x, {value} AS y, arrow_cast({population}, 'Utf8') AS who, ({flagged}) IS TRUE AS flagged {from} AND {value} IS NOT NULL"
        );
        for batch in query.run(&sql)?.1 {
            let batch = batch?;
            let (positions, values, populations) =
                (batch.integers("x")?, batch.floats("y")?.values(), batch.texts("who")?);
            let flags = batch.named("flagged")?.as_boolean();
            for (chrom, rows) in contig_runs(batch.texts("chrom")?) {
                let Some(&(place, offset)) = genome.offsets.get(chrom) else { continue };
                for row in rows.clone() {
                    let x = ((positions[row] as f64 + offset) / genome.unit)
                        .clamp(genome.axis.range.start, genome.axis.range.end);
                    whole[if flags.value(row) { 2 } else { place % 2 }].add((x, values[row]));
                }
                for ((candidate, x), clouds) in
                    near.iter().zip(&mut close).filter(|((candidate, _), _)| candidate.chrom == chrom)
                {
                    let own = |row: usize| {
                        ["", candidate.population.as_str()].contains(&populations.value(row))
                            || candidate.population.is_empty()
                    };
                    for row in rows.clone().filter(|&row| x.range.contains(&(positions[row] as f64 / 1e6)) && own(row))
                    {
                        clouds[usize::from(flags.value(row))].add((positions[row] as f64 / 1e6, values[row]));
                    }
                }
            }
        }
        let marks =
            whole.iter().zip([GREYS[0], GREYS[1], SERIES[1]]).map(|(cloud, colour)| cloud.mark(colour, 4)).collect();
        let close_up = |((_, x), [plain, flagged]): (&(_, Axis), &[Cloud; 2])| {
            Panel::new(x.clone(), y.clone(), CLOSE_HEIGHT, vec![plain.mark(GREYS[0], 4), flagged.mark(SERIES[1], 4)])
        };
        Ok(Some((
            Panel::new(genome.axis.clone(), y.clone(), HEIGHT, marks),
            near.iter().zip(&close).map(close_up).collect(),
        )))
    }
}

/// Genes in lanes. Those whose names find no room are drawn unnamed, in the last lane.
fn genes(query: &Query, chrom: &str, x: &Axis) -> Result<Option<Panel>> {
    if query.lake().names(Table::Genes).is_empty() {
        return Ok(None);
    }
    let (from, to) = (x.range.start, x.range.end);
    let sql = format!(
        "SELECT name, strand, start_pos, end_pos FROM genes WHERE chrom = {} AND end_pos >= {:.0} AND start_pos <= {:.0} ORDER BY start_pos, name LIMIT 2000",
        quoted(chrom),
        from * 1e6,
        to * 1e6
    );
    let (mut taken, mut bars, mut marks) = ([f64::MIN; GENE_LANES], Vec::new(), Vec::new());
    for gene in select(query, &sql)? {
        let (start, end) = ((gene.numbers[0] / 1e6).max(from), (gene.numbers[1] / 1e6).min(to));
        let name = match gene.texts[1].as_str() {
            "+" => format!("{} →", gene.texts[0]),
            "-" => format!("← {}", gene.texts[0]),
            _ => gene.texts[0].clone(),
        };
        let half = (name.chars().count().min(24) + 2) as f64 * CHARACTER * 0.55 * (to - from) / f64::from(WIDTH);
        let middle = ((start + end) / 2.0).clamp(from + half, to - half);
        let lane = taken.iter().position(|&until| until < start.min(middle - half));
        let level = lane.map_or(0.15, |lane| (GENE_LANES - lane) as f64 - 0.5);
        bars.push([(start, level), (end, level + 0.2)]);
        if let Some(lane) = lane {
            taken[lane] = end.max(middle + half);
            marks.push(Mark::Label((middle, level + 0.55), name, INK));
        }
    }
    marks.push(Mark::Cells(bars, SERIES[0]));
    let y = Axis { label: "Genes".into(), range: 0.0..GENE_LANES as f64 + 0.4, ticks: Ticks::Named(Vec::new()) };
    Ok(Some(Panel::new(x.clone(), y, 100, marks)))
}
