//! Genetic maps: HapMap's, PLINK's, SHAPEIT's and Eagle's, or any table whose header names a position and centimorgans.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;

use super::intervals::Names;
use super::numbers::{Style, is_number, whole_number};
use super::sheet::{Row, Sheet};
use crate::lake::ContigIndex;
use crate::{Error, Result};

const CHROM: &[&str] = &["chrom", "chr", "chromosome", "contig", "scaffold"];
const POSITION: &[&str] = &["pos", "position", "positionbp", "posbp", "bp", "pposition", "physicalposition"];
const CENTIMORGANS: &[&str] =
    &["cm", "mapcm", "geneticmapcm", "poscm", "positioncm", "gposition", "geneticposition", "map"];

/// For each chromosome, rising positions and their distances in Morgans.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct GeneticMap(BTreeMap<String, Vec<(i64, f64)>>);

impl GeneticMap {
    /// Morgans a base over all that is mapped.
    pub fn mean_rate(&self) -> f64 {
        let ends = || self.0.values().map(|points| (points[0], points[points.len() - 1]));
        ends().map(|(first, last)| last.1 - first.1).sum::<f64>()
            / ends().map(|(first, last)| (last.0 - first.0) as f64).sum::<f64>()
    }

    pub fn covers(&self, chrom: &str) -> bool {
        self.0.contains_key(chrom)
    }

    /// The Morgans between two positions, by linear interpolation; `outside` is the rate where the map does not reach.
    pub fn distance(&self, chrom: &str, from: i64, to: i64, outside: f64) -> f64 {
        let at = |pos: i64| {
            let Some(points) = self.0.get(chrom) else { return pos as f64 * outside };
            let next = points.partition_point(|point| point.0 <= pos);
            let near = points[next.saturating_sub(1)];
            let rate =
                points.get(next).filter(|_| next > 0).map_or(outside, |far| (far.1 - near.1) / (far.0 - near.0) as f64);
            near.1 + (pos - near.0) as f64 * rate
        };
        at(to) - at(from)
    }
}

/// Without a header, three columns are chromosome, position and cM, and four are PLINK's chromosome, name, cM and
/// position. A map with no chromosome column serves a lake with one chromosome.
pub fn read_genetic_map(path: &Path, contigs: &ContigIndex) -> Result<GeneticMap> {
    let numeric = |cells: &[String]| cells.iter().filter(|cell| is_number(cell)).count() >= 2;
    let mut sheet = Sheet::open(path, 1000, |cells| {
        usize::from(numeric(cells)) * (1 + usize::from(cells.iter().all(|cell| !cell.contains([';', '\t']))))
    })?;
    let (mut names, mut style, mut columns) = (Names::new(contigs), Style::default(), None);
    let mut cells: BTreeMap<String, Vec<(i64, Row)>> = BTreeMap::new();
    let (mut heading_width, mut started) = (0, false);
    while let Some(row) = sheet.next().transpose()? {
        if let Some((pos, cm)) = row.heading(POSITION).zip(row.heading(CENTIMORGANS)) {
            (columns, heading_width) = (Some((row.heading(CHROM), pos, cm)), row.cells.len());
            continue;
        }
        if row.is_comment() || (!started && !numeric(&row.cells)) {
            continue;
        }
        started = true;
        let guess = match row.cells.len() {
            3 => Some((Some(0), 1, 2)),
            4 => Some((Some(0), 3, 2)),
            _ => None,
        };
        columns = columns.or(guess);
        let help = "add a header that names the columns chrom, pos and cM";
        let (chrom, pos, cm) = columns.ok_or_else(|| sheet.fault(&row, "the columns cannot be told apart", help))?;
        // R's write.table gives its row names no heading.
        let shift = usize::from(row.cells.len() == heading_width + 1);
        let chrom = match (chrom, contigs.contigs.as_slice()) {
            (Some(column), _) => row.cell(column + shift),
            (None, [only]) => &only.name,
            _ => return Err(sheet.fault(&row, "the map names no chromosome, and the lake has several", help)),
        };
        let position = whole_number(row.cell(pos + shift))
            .ok_or_else(|| sheet.fault(&row, format!("{:?} is not a position", row.cell(pos + shift)), help))?;
        style.observe(row.cell(cm + shift));
        if names.has(chrom) {
            cells
                .entry(chrom.into())
                .or_default()
                .push((position, Row { line: row.line, cells: vec![row.cell(cm + shift).into()] }));
        }
    }
    names.finish(sheet.name())?;

    let mut map = GeneticMap::default();
    for (chrom, mut rows) in cells {
        rows.sort_by_key(|row| row.0);
        rows.dedup_by_key(|row| row.0);
        let mut points: Vec<(i64, f64)> = Vec::new();
        for (pos, row) in rows {
            let morgans = style.read(row.cell(0)).map_err(|(problem, help)| sheet.fault(&row, problem, help))? / 100.0;
            if points.last().is_some_and(|last| morgans < last.1) {
                return Err(sheet.fault(
                    &row,
                    "the genetic position falls as the physical one rises",
                    "give cumulative centimorgans, not rates, in one genome build",
                ));
            }
            points.push((pos, morgans));
        }
        map.0.insert(chrom, points);
    }
    if !(1e-13..1e-3).contains(&map.mean_rate()) {
        return Err(Error::in_file(
            sheet.name(),
            "the map has no genetic length, or an impossible one",
            "give cumulative centimorgans at two or more positions",
        ));
    }
    Ok(map)
}
