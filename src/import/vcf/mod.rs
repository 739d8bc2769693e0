//! VCF text. Only the `#CHROM` line of the header is used, so a sloppy header never stops an import.
//!
//! Runs of blocks are inflated and parsed in parallel. The line that straddles two runs is parsed afterwards.

mod columns;
mod lines;
mod record;

use std::cell::RefCell;

use rayon::prelude::*;

use lines::Lines;
pub(super) use record::check_size;

use super::fields::Fault;
use super::index;
use super::input::Input;
use super::limits;
use super::probe::Probe;
use super::reader::{Context, Header, Observed, Sink};
use super::text::{Block, LONG_LINE, RUN_BLOCKS, Text, read_error};
use crate::{Error, Result};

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

/// Gives `probe` the first records. A fault ends that, and is reported when the file is read.
pub(super) fn probe(input: &Input, context: Context, probe: Probe) -> Result<Probe> {
    let mut text = Text::open(input)?;
    let samples = samples(&mut text)?;
    let mut parser = record::Parser::new(context, &samples, 0);
    parser.gatherer.probe = Some(probe);
    let mut line = Vec::new();
    while !parser.gatherer.is_done()
        && matches!(text.read_line(&mut line), Ok(true))
        && (line.starts_with(b"#") || line.trim_ascii().is_empty() || parser.record(&line).is_ok())
    {}
    Ok(parser.gatherer.probe.unwrap_or_default())
}

pub(super) fn read(input: &Input, sink: &mut Sink, observed: &mut Observed) -> Result<()> {
    let (context, mut text) = (sink.context, Text::open(input)?);
    let samples = samples(&mut text)?;
    let mut line = Some(text.line);
    if let Some(region) = context.options.region.as_ref().filter(|_| text.bgzf)
        && let Some(records) = index::records(input, region, None)?
    {
        (text, line) = (records, None);
    }
    let measured = observed.removed.depths.len();
    let start = || Lines::new(context, &samples, measured);
    let fail =
        |line, (problem, help): Fault| Error::Input { file: input.name.clone(), line, problem, help: help.into() };
    let mut next_wave = || text.next_wave(4);

    let (mut wave, mut open) = (next_wave().map_err(|error| read_error(&input.name, error))?, start());
    loop {
        let last = wave.is_empty();
        let runs = wave.par_chunks(RUN_BLOCKS).with_max_len(1);
        let (next, runs) = rayon::join(&mut next_wave, || {
            runs.map(|run| parse_run(run, &input.name, start)).collect::<Result<Vec<_>>>()
        });
        let mut ended = Vec::new();
        for (head, rest) in runs? {
            open.unended.extend(head);
            ended.extend(rest.map(|rest| std::mem::replace(&mut open, rest)));
        }
        ended.extend(last.then(|| std::mem::replace(&mut open, start())));
        ended.par_iter_mut().try_for_each(Lines::finish)?;
        for lines in ended {
            line = line.map(|line| line + lines.count);
            if let Some(fault) = lines.fault {
                return Err(fail(line, fault));
            }
            observed.append(&lines.parser.observed);
            lines.batches.into_iter().try_for_each(|batch| sink.batch(batch))?;
        }
        if open.fault.is_none() && open.unended.len() > limits::LINE_BYTES {
            (open.count, open.fault) = (open.count + 1, Some((LONG_LINE.0.into(), LONG_LINE.1)));
        }
        if let Some(fault) = open.fault {
            return Err(fail(line.map(|line| line + open.count), fault));
        }
        if last {
            return Ok(());
        }
        wave = next.map_err(|error| read_error(&input.name, error))?;
    }
}

/// The text through the first line end, and the lines after it if there is one.
fn parse_run<'a>(blocks: &[Block], name: &str, start: impl Fn() -> Lines<'a>) -> Result<(Vec<u8>, Option<Lines<'a>>)> {
    thread_local!(static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
    let (mut head, mut rest) = (Vec::new(), None);
    BUFFER.with_borrow_mut(|buffer| {
        for block in blocks {
            let mut text = block.text(buffer).map_err(|error| read_error(name, error))?;
            if rest.is_none() {
                let end = memchr::memchr(b'\n', text);
                let (first, after) = text.split_at(end.map_or(text.len(), |end| end + 1));
                head.extend_from_slice(first);
                (rest, text) = (end.map(|_| start()), after);
            }
            rest.iter_mut().try_for_each(|lines| lines.push(text))?;
        }
        Ok((head, rest))
    })
}
