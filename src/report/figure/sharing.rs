//! Who shares each locus and on which haplotype, and each pair's sharing beside what its relatedness predicts.

use std::collections::HashMap;

use plotters::style::{RGBColor, WHITE};
use serde::Deserialize;

use super::panel::{Axis, GREYS, INK, Mark, Panel, Point, SERIES, Shape, Symbol, Ticks};
use super::svg::sides;
use super::{Figure, Paper};
use crate::method::loci::LEVEL;
use crate::method::sharing::Status;
use crate::report::data::rows::records;
use crate::{Query, Result};

/// The best so many loci are drawn.
const MOST_LOCI: usize = 60;
const ROW: u32 = 15;
/// The most room that a population takes, and the least in which it is named or has a number.
const WIDEST_COLUMN: u32 = 44;
const NAMED_COLUMN: f64 = 11.0;
const NOT_SWEPT: RGBColor = RGBColor(238, 240, 243);
/// The colours of haplotypes 1 to 4. Later ones have the last, and their numbers tell them apart.
const HAPLOTYPES: [RGBColor; 4] = [SERIES[0], SERIES[1], SERIES[2], SERIES[3]];
/// With more significant pairs than this, their names would hide the points.
const MOST_NAMED_PAIRS: usize = 6;
const PAIRS_WIDTH: u32 = 380;

#[derive(Deserialize)]
struct Cell {
    locus: i64,
    q_value: f64,
    chrom: String,
    peak_pos: i64,
    nearest_gene: Option<String>,
    population: String,
    status: String,
    haplotype: Option<usize>,
}

#[derive(Deserialize)]
struct Pair {
    population_a: String,
    population_b: String,
    fst: f64,
    either: f64,
    shared: f64,
    expected: f64,
    q_value: f64,
}

/// How a cell is drawn. The order is the legend's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Look {
    /// A place in [`HAPLOTYPES`].
    Haplotype(usize),
    Unplaced,
    Unclear,
    NotSwept,
}

impl Look {
    fn of(cell: &Cell) -> Self {
        match cell.haplotype {
            Some(number) => Self::Haplotype(number.clamp(1, HAPLOTYPES.len()) - 1),
            None if cell.status == Status::Swept.name() => Self::Unplaced,
            None if cell.status == Status::NotSwept.name() => Self::NotSwept,
            None => Self::Unclear,
        }
    }

    fn key(self) -> (String, RGBColor) {
        match self {
            Self::Haplotype(at) if at + 1 == HAPLOTYPES.len() => ("further ones".into(), HAPLOTYPES[at]),
            Self::Haplotype(at) => (format!("haplotype {}", at + 1), HAPLOTYPES[at]),
            Self::Unplaced => ("haplotype unclear".into(), INK),
            Self::Unclear => ("unclear".into(), GREYS[1]),
            Self::NotSwept => ("not swept".into(), NOT_SWEPT),
        }
    }
}

fn label(cell: &Cell) -> String {
    let place = cell.nearest_gene.clone().unwrap_or(format!("{}:{:.2}", cell.chrom, cell.peak_pos as f64 / 1e6));
    if cell.q_value <= LEVEL { format!("{}  {place}", cell.locus) } else { format!("({}  {place})", cell.locus) }
}

/// A row for each locus and a column for each population, in at most this width.
fn loci(query: &Query, populations: &[String], width: u32) -> Result<Option<Figure>> {
    let sql = format!(
        "SELECT s.locus, s.q_value, s.chrom, s.peak_pos, l.nearest_gene, population, status, haplotype \
         FROM sharing_populations AS s JOIN loci AS l ON l.rank = s.locus \
         WHERE s.locus IN (SELECT locus FROM sharing ORDER BY locus LIMIT {MOST_LOCI}) ORDER BY s.locus, population"
    );
    let mut cells: Vec<Cell> = records(&query.collect(&sql)?)?;
    let names: Vec<&String> =
        populations.iter().filter(|&name| cells.iter().any(|cell| cell.population == *name)).collect();
    let columns: HashMap<&String, usize> = names.iter().copied().zip(0..).collect();
    cells.retain(|cell| columns.contains_key(&cell.population));
    let rows: Vec<&[Cell]> = cells.chunk_by(|a, b| a.locus == b.locus).collect();
    if rows.is_empty() {
        return Ok(None);
    }
    let height = rows.len() as f64;
    let y = Axis::of_names(
        "",
        height,
        (0..).zip(&rows).map(|(at, row)| (height - f64::from(at) - 0.5, label(&row[0]))).collect(),
    );
    let mut panel = Panel::new(Axis::of_names("", 1.0, Vec::new()), y, ROW * rows.len() as u32, Vec::new());
    let width = width.saturating_sub(sides(std::slice::from_ref(&panel)).iter().sum()).max(40);
    let column = (f64::from(width) / names.len() as f64).min(WIDEST_COLUMN.into());

    let mut painted: std::collections::BTreeMap<Look, Vec<[Point; 2]>> = Default::default();
    let gap = if column >= NAMED_COLUMN { 0.7 / column } else { 0.0 };
    for (at, row) in rows.iter().enumerate() {
        for cell in *row {
            let (x, y) = (columns[&cell.population] as f64, height - at as f64);
            painted.entry(Look::of(cell)).or_default().push([(x + gap, y - 0.05), (x + 1.0 - gap, y - 0.95)]);
            let number = cell.haplotype.filter(|_| column >= NAMED_COLUMN);
            panel.marks.extend(number.map(|number| Mark::Label((x + 0.5, y - 0.5), number.to_string(), WHITE)));
        }
    }
    for (look, cells) in painted {
        let (name, colour) = look.key();
        panel.legend.push((name, Symbol { colour, shape: Shape::Square }));
        panel.marks.push(Mark::Cells(cells, colour));
    }
    let named = names.iter().enumerate().step_by((NAMED_COLUMN / column).ceil() as usize);
    let ticks = Ticks::Turned(named.map(|(at, &name)| (at as f64 + 0.5, name.clone())).collect());
    panel.x = Axis { label: "Population".into(), range: 0.0..names.len() as f64, ticks };
    let caption = "The populations that are swept at each locus. In a row, those with one number carry one haplotype, and \
                   two numbers mean two origins or two forms of an old block. A locus has its rank, and its nearest gene or \
                   its place in Mb; one in brackets is not significant.";
    // The legend needs room, even over two columns.
    let width = ((column * names.len() as f64) as u32).max(width.min(150));
    Figure::new("sharing-loci", caption, width, &[panel]).map(Some)
}

/// `None` unless some pair has a significant sweep.
fn pairs(query: &Query, populations: &[String], width: u32) -> Result<Option<Figure>> {
    let sql = "SELECT population_a, population_b, fst, swept_a + swept_b - shared AS either, shared, expected, q_value \
               FROM sharing_pairs WHERE q_value IS NOT NULL ORDER BY fst, population_a, population_b";
    let mut pairs: Vec<Pair> = records(&query.collect(sql)?)?;
    pairs.retain(|pair| populations.contains(&pair.population_a) && populations.contains(&pair.population_b));
    if pairs.is_empty() {
        return Ok(None);
    }
    let name = |pair: &Pair| format!("{} and {}", pair.population_a, pair.population_b);
    let point = |pair: &Pair| (pair.fst, pair.shared / pair.either);
    let (more, usual): (Vec<&Pair>, Vec<&Pair>) = pairs.iter().partition(|pair| pair.q_value <= LEVEL);
    let expected = pairs.iter().map(|pair| (pair.fst, pair.expected / pair.either));
    let dash = Symbol { colour: INK, shape: Shape::Dash };
    let mut drawn = std::collections::HashSet::new();
    // Of 20,000 pairs, most lie on others.
    let mut is_new = |kind: u8, (x, y): Point| drawn.insert((kind, (x * 1000.0) as i64, (y * 200.0) as i64));
    let mut marks =
        vec![Mark::Symbols(expected.filter(|&at| is_new(0, at)).map(|at| (at, String::new())).collect(), dash)];
    let mut legend = vec![("expected".to_string(), dash)];
    for (pairs, key, symbol) in [(&usual, "found", GREYS[0].into()), (&more, "more than expected", Symbol::nth(1))] {
        let told = |pair: &&Pair| (point(pair), format!("{}: {} of {}", name(pair), pair.shared, pair.either));
        let kind = legend.len() as u8;
        marks.push(Mark::Symbols(pairs.iter().filter(|pair| is_new(kind, point(pair))).map(told).collect(), symbol));
        legend.extend((!pairs.is_empty()).then(|| (key.into(), symbol)));
    }
    let named = more.iter().filter(|_| more.len() <= MOST_NAMED_PAIRS);
    marks.extend(named.map(|pair| Mark::Label((pair.fst, point(pair).1 + 0.06), name(pair), INK)));
    let x = Axis::over("FST of the pair", pairs.iter().map(|pair| pair.fst * 1.1).chain([0.0, 0.01]));
    let panel = Panel { legend, ..Panel::new(x, Axis::over("Share of loci swept in both", [0.0, 1.05]), 190, marks) };
    let caption = "For each pair of populations, the share of the significant loci swept in either that are swept in both, \
                   beside what chance and their relatedness predict. A pair shares more at a q-value of 0.05.";
    let width = width.saturating_sub(sides(std::slice::from_ref(&panel)).iter().sum()).min(PAIRS_WIDTH);
    Figure::new("sharing-pairs", caption, width, &[panel]).map(Some)
}

/// Of these populations. There is none without a result of `sharing`.
pub fn figures(query: &Query, populations: &[String], paper: Paper) -> Result<Vec<Figure>> {
    if query.lake().manifest().shown().all(|outcome| outcome.file(crate::table::Table::Sharing).is_none()) {
        return Ok(Vec::new());
    }
    let width = paper.units();
    Ok([loci(query, populations, width)?, pairs(query, populations, width)?].into_iter().flatten().collect())
}

/// Both as one, side by side if they fit.
pub fn joined(query: &Query, populations: &[String], paper: Paper) -> Result<Option<Figure>> {
    let parts = figures(query, populations, paper)?;
    let caption = parts.iter().map(|part| part.caption.as_str()).collect::<Vec<_>>().join(" ");
    let fit = parts.iter().map(|part| part.width).sum::<u32>() <= paper.units();
    let rows = if fit { vec![parts] } else { parts.into_iter().map(|part| vec![part]).collect() };
    Ok((!caption.is_empty()).then(|| Figure::joined("sharing".into(), caption, &rows, paper.units())))
}
