//! Rows of cells, whatever separates them.

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::path::Path;

use crate::error::WithPath;
use crate::import::input::Input;
use crate::import::limits;
use crate::import::text::Text;
use crate::{Error, Result};

/// In order of preference. A space stands for any run of blanks.
const SEPARATORS: [u8; 5] = [b'\t', b';', b',', b'|', b' '];
/// A quoted cell may run over this many lines.
const WRAPPED_LINES: usize = 10;
const MAX_CELLS: usize = 100_000;

/// A line that is not blank or a comment, without its trailing empty cells.
#[derive(Clone, Debug)]
pub(in crate::import) struct Row {
    pub line: u64,
    pub cells: Vec<String>,
}

impl Row {
    /// A cell, or nothing beyond the row's end.
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    /// The first column whose heading is one of `words`, trying them in order. Case and punctuation do not count.
    pub fn heading(&self, words: &[&str]) -> Option<usize> {
        let plain: Vec<String> = self
            .cells
            .iter()
            .map(|cell| cell.chars().filter(|c| c.is_alphanumeric()).collect::<String>().to_lowercase())
            .collect();
        words.iter().find_map(|word| plain.iter().position(|cell| cell == word))
    }

    /// A line that starts with `#`. It may still be a header, or name a sample.
    pub fn is_comment(&self) -> bool {
        self.cell(0).starts_with('#')
    }
}

/// Streams a file's rows.
pub(in crate::import) struct Sheet {
    text: Text,
    pub separator: u8,
    ahead: VecDeque<(u64, String)>,
}

pub(super) fn open(path: &Path) -> Result<Text> {
    let mut text = if path.is_file() {
        Text::open(&Input::file(path))?
    } else {
        Text::plain(&path.to_string_lossy(), Box::new(File::open(path).at(path)?))
    };
    if text.peek()?.starts_with(b"PK\x03\x04") || text.peek()?.starts_with(b"\xd0\xcf\x11\xe0") {
        return Err(Error::in_file(
            &text.name,
            "this is a spreadsheet's own format",
            "save it as CSV or tab-separated text",
        ));
    }
    Ok(text.decoded())
}

impl Sheet {
    /// Chooses the separator under which the first `lines` lines have the largest total `score`.
    pub fn open(path: &Path, lines: usize, score: impl Fn(&[String]) -> usize) -> Result<Self> {
        let (mut sheet, mut bytes) = (Self { text: open(path)?, separator: b' ', ahead: VecDeque::new() }, 0);
        while sheet.ahead.len() < lines
            && let Some(line) = sheet.next_line()?
        {
            bytes += line.1.len() + 32;
            if bytes > limits::TABLE_BYTES {
                return Err(super::too_large(sheet.name()));
            }
            sheet.ahead.push_back(line);
        }
        let total = |&separator: &u8| sheet.ahead.iter().map(|(_, line)| score(&split(line, separator))).sum::<usize>();
        // Of equal maxima the last is taken.
        sheet.separator = SEPARATORS.into_iter().rev().max_by_key(total).unwrap_or(b' ');
        Ok(sheet)
    }

    /// Every row of a table that is small enough to hold.
    pub fn rows(path: &Path, score: impl Fn(&[String]) -> usize) -> Result<(Self, Vec<Row>)> {
        let mut sheet = Self::open(path, usize::MAX, score)?;
        let rows = sheet.by_ref().collect::<Result<_>>()?;
        Ok((sheet, rows))
    }

    /// Every row, under the separator that gives the most lines one width of two cells or more.
    pub fn rows_of_even_width(path: &Path) -> Result<(Self, Vec<Row>)> {
        let mut sheet = Self::open(path, usize::MAX, |_| 0)?;
        let even = |&separator: &u8| {
            let mut lines: HashMap<usize, usize> = HashMap::new();
            // Empty cells count here, so that missing values do not make rows uneven.
            let width =
                |line: &str| split(&format!("{line}{}-", char::from(separator)), separator).len().saturating_sub(1);
            sheet
                .ahead()
                .take(1000)
                .map(width)
                .filter(|&width| width >= 2)
                .for_each(|width| *lines.entry(width).or_default() += 1);
            // One column of phrases is not a table.
            lines
                .into_values()
                .max()
                .filter(|&lines| 2 * lines >= sheet.ahead().take(1000).filter(|line| !line.trim().is_empty()).count())
        };
        sheet.separator = SEPARATORS.into_iter().rev().max_by_key(even).unwrap_or(b'\t');
        let rows = sheet.by_ref().collect::<Result<_>>()?;
        Ok((sheet, rows))
    }

    /// The lines by which the separator was chosen, if they are still unread.
    pub fn ahead(&self) -> impl Iterator<Item = &str> {
        self.ahead.iter().map(|(_, line)| line.as_str())
    }

    /// The next line as it stands, with its number.
    pub fn next_raw(&mut self) -> Result<Option<(u64, String)>> {
        match self.ahead.pop_front() {
            Some(line) => Ok(Some(line)),
            None => Ok(self.text.next_line()?.map(|line| (self.text.line, line))),
        }
    }

    pub fn name(&self) -> &str {
        &self.text.name
    }

    pub fn fault(&self, row: &Row, problem: impl Into<String>, help: impl Into<String>) -> Error {
        Error::at_line(self.name(), row.line, problem, help)
    }

    /// A line, with those that continue a quoted cell.
    fn next_line(&mut self) -> Result<Option<(u64, String)>> {
        let Some(mut line) = self.text.next_line()? else { return Ok(None) };
        let number = self.text.line;
        let unclosed = |line: &str| {
            let opens = |before: &str| before.bytes().last().is_none_or(|byte| SEPARATORS.contains(&byte));
            !line.starts_with('#')
                && line.matches('"').count() % 2 == 1
                && line.rsplit_once('"').is_some_and(|(before, _)| opens(before))
        };
        while unclosed(&line) {
            let more = self.text.next_line()?.filter(|_| self.text.line - number < WRAPPED_LINES as u64);
            line += " ";
            line += &more.ok_or_else(|| {
                Error::at_line(self.name(), number, "a quotation mark is never closed", "close it or remove it")
            })?;
        }
        Ok(Some((number, line)))
    }
}

impl Iterator for Sheet {
    type Item = Result<Row>;

    fn next(&mut self) -> Option<Result<Row>> {
        loop {
            let (line, text) = match self.ahead.pop_front().map(Ok).or_else(|| self.next_line().transpose())? {
                Ok(line) => line,
                Err(error) => return Some(Err(error)),
            };
            let row = Row { line, cells: split(&text, self.separator) };
            if row.cells.len() > MAX_CELLS {
                return Some(Err(self.fault(
                    &row,
                    format!("the line has more than {MAX_CELLS} cells"),
                    "check that this is the right file",
                )));
            }
            // Excel takes a first line such as `sep=;` as an instruction, and text copied from Markdown keeps its fences.
            if !(row.cells.is_empty() || line == 1 && text.starts_with("sep=") || text.starts_with("```")) {
                return Some(Ok(row));
            }
        }
    }
}

/// A cell without the quotes that a spreadsheet puts around one that holds quotes.
pub(in crate::import) fn unquoted(cell: &str) -> String {
    cell.strip_prefix('"')
        .and_then(|cell| cell.strip_suffix('"'))
        .map_or(cell.into(), |inner| inner.replace("\"\"", "\""))
}

fn split(line: &str, separator: u8) -> Vec<String> {
    let blanks = separator == b' ';
    let line = if blanks { line.replace(['\t', '\u{a0}'], " ") } else { line.into() };
    let clean = |cell: &str| {
        let cell = cell.trim();
        // Quotes that follow a padded separator, and Python's single quotes.
        let inner = ['"', '\''].into_iter().find_map(|quote| cell.strip_prefix(quote)?.strip_suffix(quote));
        inner.unwrap_or(cell).to_owned()
    };
    let mut cells: Vec<String> = if line.contains('"') {
        let padded = format!("{} \"", char::from(separator));
        let line = line.trim_start_matches(' ').replace(&padded, &format!("{}\"", char::from(separator)));
        let mut reader = csv::ReaderBuilder::new().has_headers(false).delimiter(separator).from_reader(line.as_bytes());
        reader
            .records()
            .flatten()
            .next()
            .map_or_else(Vec::new, |record| record.iter().take(MAX_CELLS + 1).map(clean).collect())
    } else {
        line.split(char::from(separator))
            .filter(|cell| !blanks || !cell.is_empty())
            .take(MAX_CELLS + 1)
            .map(clean)
            .collect()
    };
    if blanks {
        cells.retain(|cell| !cell.is_empty());
    }
    cells.truncate(cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1));
    cells
}
