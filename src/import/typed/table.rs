//! A user's own table, for SQL.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};

use super::numbers::{Style, is_number};
use super::sheet::{Row, Sheet};
use crate::table::{floats, texts};
use crate::{Error, Result};

/// These are text in the lake, so they stay text here even if they look like numbers, and joins need no cast.
const TEXT_COLUMNS: [&str; 9] =
    ["chrom", "chr", "chromosome", "population", "population_a", "population_b", "pop", "sample", "id"];
const MISSING: [&str; 5] = ["", "NA", "N/A", "NaN", "#N/A"];

/// Reads a table with a header. Column names become lower case, and a column is of numbers if all its values are.
pub fn read_table(path: &Path) -> Result<RecordBatch> {
    // A space or a decimal comma can split cells too, but seldom into as many on every line.
    let (sheet, rows) = Sheet::rows_of_even_width(path)?;
    let mut widths: HashMap<usize, usize> = HashMap::new();
    rows.iter().for_each(|row| *widths.entry(row.cells.len()).or_default() += 1);
    let usual = widths.into_iter().max_by_key(|&(width, rows)| (rows, width)).map_or(0, |(width, _)| width);
    let is_header =
        |row: &Row| row.cells.len() >= usual && !row.cell(0).starts_with("##") && !row.cell(0).starts_with("# ");
    let header = rows
        .iter()
        .position(is_header)
        .ok_or_else(|| Error::in_file(sheet.name(), "it has no rows", "give a table with a header"))?;
    let (header, body) = (&rows[header], &rows[header + 1..]);
    if header.cells.iter().all(|cell| is_number(cell)) {
        return Err(sheet.fault(header, "the table has no header", "add a line that names the columns"));
    }
    if let Some(row) = body.iter().find(|row| row.cells.len() > header.cells.len()) {
        let problem = format!("the row has {} cells, and the header {}", row.cells.len(), header.cells.len());
        return Err(sheet.fault(row, problem, "name every column; quote text that holds the separator"));
    }
    let (mut columns, mut seen) = (Vec::new(), HashSet::new());
    for (index, heading) in header.cells.iter().enumerate() {
        let name = if heading.is_empty() {
            format!("column{}", index + 1)
        } else {
            heading.trim_start_matches('#').to_lowercase()
        };
        if !seen.insert(name.clone()) {
            return Err(sheet.fault(header, format!("two columns are named {name:?}"), "rename one"));
        }
        let values = column(&sheet, body, index, TEXT_COLUMNS.contains(&name.as_str()))?;
        columns.push((name, values, true));
    }
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}

fn column(sheet: &Sheet, rows: &[Row], index: usize, is_text: bool) -> Result<ArrayRef> {
    let cells = || rows.iter().map(|row| Some(row.cell(index)).filter(|cell| !MISSING.contains(cell)));
    // A leading zero marks a code, such as 007.
    let code = |cell: &str| cell.len() > 1 && cell.starts_with('0') && cell.bytes().all(|byte| byte.is_ascii_digit());
    if is_text || cells().flatten().any(|cell| !is_number(cell) || code(cell)) {
        return Ok(texts(rows.iter().map(|row| Some(row.cell(index)).filter(|cell| !cell.is_empty()))));
    }
    if let Ok(whole) = cells().map(|cell| cell.map(str::parse::<i64>).transpose()).collect::<Result<Int64Array, _>>() {
        return Ok(Arc::new(whole));
    }
    let style = Style::of(cells().flatten());
    let number = |(cell, row): (Option<&str>, &Row)| {
        cell.map(|cell| style.read(cell).map_err(|(problem, help)| sheet.fault(row, problem, help))).transpose()
    };
    Ok(floats(cells().zip(rows).map(number).collect::<Result<Vec<_>>>()?))
}
