//! A user's own table of pairwise coalescence times.

use std::collections::HashMap;
use std::path::Path;

use super::intervals::Names;
use super::numbers::{Style, whole_number};
use super::sheet::{Row, Sheet};
use crate::lake::{Cohort, ContigIndex};
use crate::session::closest;
use crate::{Error, Result};

const TIME: &[&str] = &["tmrca", "time"];
const HELP: &str =
    "add a header with chrom, start_pos and end_pos (or pos), sample_a and sample_b (or sample), and tmrca";

/// One row of the table.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PairTime {
    pub line: u64,
    /// Its place among the lake's contigs.
    pub contig: usize,
    pub start: i64,
    /// `None` for a time at one position.
    pub end: Option<i64>,
    /// Each haplotype's sample and copy, the lesser first.
    pub pair: [(usize, usize); 2],
    pub time: f64,
}

/// Visits the rows on the lake's chromosomes. Those whose time is empty or `NA` are passed over.
///
/// Without `copy_a` and `copy_b`, a row is of one individual's two haplotypes, or of the first of two individuals'.
pub fn each_pair_time(
    path: &Path,
    cohort: &Cohort,
    contigs: &ContigIndex,
    mut visit: impl FnMut(PairTime) -> Result<()>,
) -> Result<()> {
    let is_header =
        |cells: &[String]| cells.len() >= 4 && Row { line: 0, cells: cells.to_vec() }.heading(TIME).is_some();
    let mut sheet = Sheet::open(path, 100, |cells| usize::from(is_header(cells)))?;
    let header =
        sheet.by_ref().take(100).find(|row| row.as_ref().map_or(true, |row| is_header(&row.cells))).transpose()?;
    let header = header.ok_or_else(|| Error::in_file(sheet.name(), "no header names a column `tmrca`", HELP))?;
    let column = |words: &[&str]| {
        header.heading(words).ok_or_else(|| sheet.fault(&header, format!("there is no column {}", words[0]), HELP))
    };
    let (chrom, start, time) =
        (column(&["chrom", "chr", "chromosome"])?, column(&["pos", "startpos", "start", "position"])?, column(TIME)?);
    let (end, copies) = (
        header.heading(&["endpos", "end"]),
        [["copya", "copy1"], ["copyb", "copy2"]].map(|words| header.heading(&words)),
    );
    let sides = [column(&["sample", "samplea", "sample1"])?, column(&["sampleb", "sample2", "sample"])?];

    let samples: HashMap<&str, usize> = cohort.samples.iter().map(|sample| sample.name.as_str()).zip(0..).collect();
    let (mut names, mut style) = (Names::new(contigs), Style::default());
    while let Some(row) = sheet.next().transpose()? {
        // R's write.table gives its row names no heading.
        let cell = |column: usize| {
            row.cell(column + usize::from(sheet.separator != b',' && row.cells.len() == header.cells.len() + 1))
        };
        if sheet.separator == b',' && row.cells.len() > header.cells.len() {
            return Err(sheet.fault(
                &row,
                "the row has more cells than the header",
                "quote numbers that have a decimal comma",
            ));
        }
        if row.is_comment() || ["", "NA"].contains(&cell(time)) || !names.has(cell(chrom)) {
            continue;
        }
        style.observe(cell(time));
        let generations = style.read(cell(time)).map_err(|(problem, help)| sheet.fault(&row, problem, help))?;
        let span = whole_number(cell(start)).zip(end.map_or(Some(None), |end| whole_number(cell(end)).map(Some)));
        let Some((start, end)) =
            span.filter(|&(start, end)| end.is_none_or(|end| start <= end) && (1e-12..1e30).contains(&generations))
        else {
            return Err(sheet.fault(
                &row,
                "the row needs a start, an end no smaller, and a positive time",
                "correct it",
            ));
        };
        let haplotype = |side: usize| {
            let name = cell(sides[side]);
            let unknown = || {
                sheet.fault(
                    &row,
                    format!("the sample {name:?} is not in the lake"),
                    format!(
                        "the closest name there is {:?}",
                        closest(name, cohort.samples.iter().map(|sample| sample.name.as_str())).unwrap_or_default()
                    ),
                )
            };
            let copy = copies[side].map_or(Some(side * usize::from(name == cell(sides[0]))), |column| {
                ["0", "1"].iter().position(|&copy| copy == cell(column))
            });
            Ok::<_, Error>((
                *samples.get(name).ok_or_else(unknown)?,
                copy.ok_or_else(|| {
                    sheet.fault(&row, "a copy is not 0 or 1", "number each sample's haplotypes from 0")
                })?,
            ))
        };
        let (a, b) = (haplotype(0)?, haplotype(1)?);
        if a == b {
            return Err(sheet.fault(&row, "a haplotype is paired with itself", "remove the row"));
        }
        visit(PairTime {
            line: row.line,
            contig: contigs.place(cell(chrom)).unwrap_or(0),
            start,
            end,
            pair: [a.min(b), a.max(b)],
            time: generations,
        })?;
    }
    names.finish(sheet.name())
}
