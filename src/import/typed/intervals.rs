//! BED masks and bedGraph mappability. Their 0-based, half-open intervals become 1-based and inclusive here.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use super::numbers::{Style, is_number, whole_number};
use super::sheet::{Row, Sheet};
use crate::lake::ContigIndex;
use crate::region::Mask;
use crate::session::some_of;
use crate::{Error, Result};

/// The Trendsetter paper drops tiles of this many bases whose mean mappability is below [`MIN_MAPPABILITY`].
const TILE_BP: i64 = 100_000;
const MIN_MAPPABILITY: f64 = 0.9;

/// Checks a file's chromosome names against the lake's, so that a mismatch never reads as an empty file.
pub(in crate::import) struct Names<'a> {
    contigs: &'a ContigIndex,
    /// The lake's names, by their form without case or `chr`.
    loose: HashMap<String, &'a str>,
    seen: HashSet<String>,
}

fn loose(name: &str) -> String {
    let name = name.to_lowercase();
    let bare = name.trim_start_matches("chr").trim_start_matches('0');
    if bare == "m" { "mt".into() } else { bare.into() }
}

impl<'a> Names<'a> {
    pub fn new(contigs: &'a ContigIndex) -> Self {
        Self {
            contigs,
            loose: contigs.contigs.iter().map(|contig| (loose(&contig.name), contig.name.as_str())).collect(),
            seen: HashSet::new(),
        }
    }

    /// Whether the lake has the chromosome.
    pub fn has(&mut self, name: &str) -> bool {
        if !self.seen.contains(name) {
            self.seen.insert(name.into());
        }
        self.contigs.place(name).is_some()
    }

    /// The lake's name that differs from this one only by case or `chr`.
    pub fn alike(&self, name: &str) -> Option<&'a str> {
        self.loose.get(&loose(name)).copied()
    }

    pub fn finish(self, file: &str) -> Result<()> {
        let mut names: Vec<&String> = self.seen.iter().collect();
        names.sort();
        let renamed = |name: &&String| {
            self.loose
                .get(&loose(name))
                .filter(|&&ours| !self.seen.contains(ours) && self.contigs.place(name).is_none())
        };
        let problem = if let Some((theirs, ours)) = names.iter().find_map(|name| Some((name, renamed(name)?))) {
            format!("it names the chromosome {theirs:?}, which the genotypes call {ours:?}")
        } else if names.is_empty() {
            return Err(Error::in_file(
                file,
                "it has no rows of a chromosome and positions",
                "check that this is the right file",
            ));
        } else if names.iter().all(|name| self.contigs.place(name).is_none()) {
            let ours: Vec<&String> = self.contigs.contigs.iter().map(|contig| &contig.name).collect();
            format!("its chromosomes are {}, and those of the genotypes are {}", some_of(&names), some_of(&ours))
        } else {
            return Ok(());
        };
        Err(Error::in_file(file, problem, "use the same names in both"))
    }
}

/// Calls `visit(sheet, row, first column, start, end)` for each interval on one of the lake's chromosomes.
fn each_interval(
    path: &Path,
    contigs: &ContigIndex,
    mut visit: impl FnMut(&Sheet, &Row, usize, i64, i64) -> Result<()>,
) -> Result<()> {
    let spans = |cells: &[String]| {
        cells.len() >= 3
            && cells[1..].windows(2).take(2).any(|pair| pair.iter().all(|cell| whole_number(cell).is_some()))
    };
    let mut sheet =
        Sheet::open(
            path,
            1000,
            |cells| {
                if spans(cells) { 1 + usize::from(contigs.place(&cells[0]).is_some()) } else { 0 }
            },
        )?;
    let (mut names, mut first_column, mut started) = (Names::new(contigs), 0, false);
    while let Some(row) = sheet.next().transpose()? {
        if row.is_comment() || ["track", "browser"].contains(&row.cell(0).split(' ').next().unwrap_or_default()) {
            continue;
        }
        // Row numbers may come first.
        if let Some(column) = row
            .heading(&["chrom", "chr", "chromosome", "contig", "scaffold", "seqnames"])
            .filter(|_| !spans(&row.cells))
        {
            first_column = column;
            continue;
        }
        if !started
            && contigs.place(row.cell(0)).is_none()
            && contigs.place(row.cell(1)).is_some()
            && !is_number(row.cell(1))
        {
            first_column = 1;
        }
        let [start, end] = [1, 2].map(|offset| whole_number(row.cell(first_column + offset)));
        let chrom = row.cell(first_column);
        match start.zip(end) {
            Some((start, end)) if start <= end => {
                started = true;
                if names.has(chrom) {
                    visit(&sheet, &row, first_column, start + 1, end)?;
                }
            }
            // A title or a header.
            None if !started && start.or(end).is_none() && contigs.place(chrom).is_none() => {}
            _ => {
                return Err(sheet.fault(
                    &row,
                    "the line is not a chromosome, a start and an end no smaller",
                    "correct it; BED starts count from 0",
                ));
            }
        }
    }
    names.finish(sheet.name())
}

/// The intervals of a BED file on the lake's chromosomes.
pub fn read_bed(path: &Path, contigs: &ContigIndex) -> Result<Mask> {
    let mut intervals: BTreeMap<String, Vec<(i64, i64)>> = BTreeMap::new();
    each_interval(path, contigs, |_, row, column, start, end| {
        intervals.entry(row.cell(column).into()).or_default().push((start, end));
        Ok(())
    })?;
    Ok(intervals.into_iter().map(|(chrom, intervals)| (chrom, intervals.into_iter().collect())).collect())
}

/// The 100-kb tiles whose mean score in a bedGraph is under 0.9. A base with no score counts as 0, and a chromosome's
/// last tile ends at its last score or record.
pub fn read_unmappable(path: &Path, contigs: &ContigIndex) -> Result<Mask> {
    let last_tile = |place: usize| contigs.contigs[place].spans.last().map_or(0, |span| (span.last_pos - 1) / TILE_BP);
    // For each chromosome: each tile's summed score, and the last base scored.
    let mut scores = vec![(BTreeMap::<i64, f64>::new(), 0); contigs.contigs.len()];
    let mut style = Style::default();
    each_interval(path, contigs, |sheet, row, column, start, end| {
        style.observe(row.cell(column + 3));
        let score = style
            .read(row.cell(column + 3))
            .map_err(|(problem, help)| sheet.fault(row, format!("the score: {problem}"), help))?;
        if !(0.0..=1.0).contains(&score) {
            return Err(sheet.fault(
                row,
                format!("the score {score} is not between 0 and 1"),
                "give mappability as a fraction",
            ));
        }
        let place = contigs.place(row.cell(column)).unwrap_or(0);
        let (tiles, last) = &mut scores[place];
        *last = end.max(*last);
        for tile in (start - 1) / TILE_BP..=((end - 1) / TILE_BP).min(last_tile(place)) {
            *tiles.entry(tile).or_default() +=
                score * (end.min((tile + 1) * TILE_BP) - (start - 1).max(tile * TILE_BP)) as f64;
        }
        Ok(())
    })?;
    let poor = |(contig, (tiles, last)): (&crate::lake::Contig, (BTreeMap<i64, f64>, i64))| {
        let end = contig.spans.last().map_or(0, |span| span.last_pos).max(last);
        let good = tiles
            .into_iter()
            .filter(|&(tile, sum)| sum >= MIN_MAPPABILITY * (end - tile * TILE_BP).min(TILE_BP) as f64 - 1e-6);
        let good: crate::region::Intervals = good.map(|(tile, _)| (tile * TILE_BP + 1, (tile + 1) * TILE_BP)).collect();
        (contig.name.clone(), good.gaps(1, end))
    };
    Ok(contigs.contigs.iter().zip(scores).map(poor).collect())
}
