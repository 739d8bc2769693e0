//! VCF text. Only the `#CHROM` line of the header is used, so a sloppy header never stops an import.
//!
//! Blocks are inflated and parsed in parallel. The line that straddles two blocks is parsed afterwards.

mod record;

use std::cell::RefCell;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use rayon::prelude::*;

use record::Parser;
pub(super) use record::{Fault, ancestral_allele, check_size};

use super::call_filter::Removed;
use super::index;
use super::input::Input;
use super::limits;
use super::reader::{Context, Header, Sink};
use super::text::{Block, LONG_LINE, Text, read_error};
use crate::{Error, Result};

/// Blocks whose batches are joined. It divides a wave, so batches do not depend on the number of threads.
const MERGED_BLOCKS: usize = 8;

pub(super) fn header(input: &Input) -> Result<Header> {
    Ok(Header::ungrouped(samples(&mut Text::open(input)?)?))
}

/// Reads through the `#CHROM` line, and returns its samples.
fn samples(text: &mut Text) -> Result<Vec<String>> {
    let mut line = Vec::new();
    while text.read_line(&mut line)? {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        if is_column_line(line) {
            return sample_names(line).map_err(|(problem, help)| text.fault(problem, help));
        }
        if !line.starts_with(b"#") && !line.trim_ascii().is_empty() {
            break;
        }
    }
    Err(text.fault(
        "there is no #CHROM line before the records",
        "keep the header when cutting a VCF, and save it as plain UTF-8 text",
    ))
}

fn is_column_line(line: &[u8]) -> bool {
    line.get(..6).is_some_and(|start| start.eq_ignore_ascii_case(b"#CHROM"))
}

pub(super) fn sample_names(line: &[u8]) -> Result<Vec<String>, Fault> {
    let line = str::from_utf8(line.trim_ascii_end())
        .map_err(|_| ("a sample's name is not UTF-8 text".into(), "rename the sample"))?;
    let mut columns = line.split('\t');
    let fixed: Vec<&str> = columns.by_ref().take(9).collect();
    if fixed.len() < 8 || fixed.get(8).is_some_and(|name| !name.eq_ignore_ascii_case("FORMAT")) {
        return Err((
            "the #CHROM line does not have VCF's columns".into(),
            "separate #CHROM, POS, …, INFO, FORMAT and the samples with tabs",
        ));
    }
    let names: Vec<String> = columns.take(limits::SAMPLES + 1).map(|name| name.trim().into()).collect();
    if names.iter().any(String::is_empty) {
        return Err(("a sample has no name".into(), "remove the doubled tab, or name the sample"));
    }
    Ok(names)
}

/// The outcome of some whole lines.
#[derive(Default)]
struct Parsed {
    batches: Vec<RecordBatch>,
    removed: Removed,
    /// The lines read, which end at the fault if there is one.
    lines: u64,
    fault: Option<Fault>,
}

impl Parsed {
    /// Takes the lines that follow, unless these ended at a fault.
    fn append(&mut self, next: Self) {
        if self.fault.is_none() {
            self.batches.extend(next.batches);
            self.removed.add(&next.removed);
            (self.lines, self.fault) = (self.lines + next.lines, next.fault);
        }
    }
}

/// Joins small batches, since each costs every later step as much as a hundred rows do.
fn coalesce(batches: Vec<RecordBatch>) -> Result<Vec<RecordBatch>> {
    let bytes: usize = batches.iter().map(RecordBatch::get_array_memory_size).sum();
    if batches.len() < 2 || bytes > 4 << 20 {
        return Ok(batches);
    }
    Ok(vec![concat_batches(&batches[0].schema(), &batches)?])
}

/// A block: the text before its first line end, its whole lines, and the text after its last.
struct Piece {
    head: Vec<u8>,
    rest: Option<(Parsed, Vec<u8>)>,
}

pub(super) fn read(input: &Input, sink: &mut Sink, removed: &mut Removed) -> Result<()> {
    let (context, mut text) = (sink.context, Text::open(input)?);
    let samples = samples(&mut text)?;
    let mut line = Some(text.line);
    if let Some(region) = context.options.region.as_ref().filter(|_| text.bgzf)
        && let Some(records) = index::records(input, region, None)?
    {
        (text, line) = (records, None);
    }
    let measured = removed.depths.len();
    let parse = |lines: &[u8]| parse_lines(lines, context, &samples, measured);
    let fail =
        |line, (problem, help): Fault| Error::Input { file: input.name.clone(), line, problem, help: help.into() };
    let wave_size = 2 * MERGED_BLOCKS * rayon::current_num_threads().min(16);
    let mut next_wave = || {
        std::iter::from_fn(|| text.next_block().transpose()).take(wave_size).collect::<std::io::Result<Vec<Block>>>()
    };

    let (mut wave, mut carry) = (next_wave().map_err(|error| read_error(&input.name, error))?, Vec::new());
    loop {
        let last = wave.is_empty();
        let split = || {
            wave.par_iter()
                .with_max_len(1)
                .map(|block| split_block(block, &input.name, parse))
                .collect::<Result<Vec<Piece>>>()
        };
        let (next, pieces) = rayon::join(&mut next_wave, split);
        let mut joined = Vec::new();
        for Piece { head, rest } in pieces? {
            carry.extend(head);
            let ended = rest.map(|(inner, tail)| (std::mem::replace(&mut carry, tail), inner));
            joined.push(ended.unwrap_or_default());
        }
        if last {
            joined.push((std::mem::take(&mut carry), Parsed::default()));
        }
        let merge = |blocks: Vec<(Vec<u8>, Parsed)>| {
            let mut merged = Parsed::default();
            for (straddler, inner) in blocks {
                merged.append(parse(&straddler)?);
                merged.append(inner);
            }
            Ok(Parsed { batches: coalesce(merged.batches)?, ..merged })
        };
        for parsed in joined.into_par_iter().chunks(MERGED_BLOCKS).map(merge).collect::<Result<Vec<Parsed>>>()? {
            line = line.map(|line| line + parsed.lines);
            if let Some(fault) = parsed.fault {
                return Err(fail(line, fault));
            }
            removed.add(&parsed.removed);
            parsed.batches.into_iter().try_for_each(|batch| sink.batch(batch))?;
        }
        if carry.len() > limits::LINE_BYTES {
            return Err(fail(line.map(|line| line + 1), (LONG_LINE.0.into(), LONG_LINE.1)));
        }
        if last {
            return Ok(());
        }
        wave = next.map_err(|error| read_error(&input.name, error))?;
    }
}

fn split_block(block: &Block, name: &str, parse: impl Fn(&[u8]) -> Result<Parsed>) -> Result<Piece> {
    thread_local!(static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
    BUFFER.with_borrow_mut(|buffer| {
        let text = block.text(buffer).map_err(|error| read_error(name, error))?;
        let Some((first, last)) = memchr::memchr(b'\n', text).zip(memchr::memrchr(b'\n', text)) else {
            return Ok(Piece { head: text.to_vec(), rest: None });
        };
        Ok(Piece {
            head: text[..=first].to_vec(),
            rest: Some((parse(&text[first + 1..=last])?, text[last + 1..].to_vec())),
        })
    })
}

fn parse_lines(mut text: &[u8], context: Context, samples: &[String], measured: usize) -> Result<Parsed> {
    let (mut parser, mut parsed) = (Parser::new(context, samples, measured), Parsed::default());
    while !text.is_empty() && parsed.fault.is_none() {
        let end = memchr::memchr(b'\n', text).unwrap_or(text.len());
        let line = text[..end].strip_suffix(b"\r").unwrap_or(&text[..end]);
        text = text.get(end + 1..).unwrap_or_default();
        parsed.lines += 1;
        if is_column_line(line) {
            // Files joined with `cat` repeat their header.
            let same = sample_names(line).is_ok_and(|names| names == samples);
            parsed.fault = (!same).then(|| {
                ("a second header has other samples".into(), "import the files one beside the other, not joined")
            });
        } else if !line.starts_with(b"#") && !line.trim_ascii_start().is_empty() {
            let old_mac =
                || ("lines end with a carriage return alone".into(), "convert the line ends, as with `mac2unix`");
            parsed.fault = parser
                .record(line)
                .err()
                .map(|fault| if line.trim_ascii().contains(&b'\r') { old_mac() } else { fault });
        }
        if parser.builder.is_full() || text.is_empty() {
            parsed.batches.push(parser.builder.finish()?);
        }
    }
    Ok(Parsed { removed: parser.removed, ..parsed })
}
