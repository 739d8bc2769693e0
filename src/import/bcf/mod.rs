//! BCF 2 (VCF specification, section 6). Blocks are inflated in parallel, cut where records end, and parsed in parallel.

mod header;
mod record;
mod values;

use std::borrow::Cow;
use std::io::ErrorKind;

use arrow::array::RecordBatch;
use rayon::prelude::*;

use header::read_meta;
use record::Parser;
use values::Cursor;

use super::fields::Fault;
use super::input::Input;
use super::probe::Probe;
use super::reader::{Context, Header, Observed, Sink};
use super::text::{RUN_BLOCKS, Text, read_error};
use super::{index, limits};
use crate::{Error, Result};

const DAMAGED: &str = "write the file again, as with `bcftools view -Ob`";
const TOO_LONG: &str = "a record or the header is longer than the limit of 256 MiB";
/// A record starts with two lengths: of what its samples share, and of what each has.
const LENGTHS: usize = 8;

pub(super) fn header(input: &Input) -> Result<Header> {
    Ok(Header::ungrouped(read_meta(&mut Text::open(input)?)?.samples))
}

/// Gives `probe` the first records. A fault ends that, and is reported when the file is read.
pub(super) fn probe(input: &Input, context: Context, probe: Probe) -> Result<Probe> {
    let mut text = Text::open(input)?;
    let meta = read_meta(&mut text)?;
    let mut parser = Parser::new(context, &meta, 0);
    parser.gatherer.probe = Some(probe);
    let (mut unended, mut buffer) = (Vec::new(), Vec::new());
    'blocks: while let Ok(Some(block)) = text.next_block()
        && let Ok(bytes) = block.text(&mut buffer)
        && unended.len() <= limits::LINE_BYTES
    {
        for (bytes, shared) in cut(&mut unended, bytes).iter().flat_map(|piece| records(piece)) {
            if parser.gatherer.is_done() || parser.record(bytes, shared).is_err() {
                break 'blocks;
            }
        }
    }
    Ok(parser.gatherer.probe.unwrap_or_default())
}

pub(super) fn read(input: &Input, sink: &mut Sink, observed: &mut Observed) -> Result<()> {
    let (context, mut text) = (sink.context, Text::open(input)?);
    let meta = read_meta(&mut text)?;
    if let Some(region) = context.options.region.as_ref().filter(|_| text.bgzf) {
        let Some(&contig) = meta.contigs.numbers.get(&region.chrom) else { return Ok(()) };
        text = index::records(input, region, Some(contig as usize))?.unwrap_or(text);
    }
    let failed = |error| read_error(&input.name, error);
    let measured = observed.removed.depths.len();
    let (mut unended, mut buffers, mut number) = (Vec::new(), Vec::new(), 0);
    loop {
        let wave = text.next_wave(2).map_err(failed)?;
        if wave.is_empty() {
            return if unended.is_empty() { Ok(()) } else { Err(failed(ErrorKind::UnexpectedEof.into())) };
        }
        buffers.resize(wave.len(), Vec::new());
        let inflated = wave.par_iter().zip(&mut buffers).with_max_len(1).map(|(block, buffer)| block.text(buffer));
        let inflated: Vec<&[u8]> = inflated.collect::<Result<_, _>>().map_err(failed)?;
        let pieces: Vec<_> = inflated.into_iter().map(|bytes| cut(&mut unended, bytes)).collect();
        let parse = |run: &[[Cow<[u8]>; 2]]| Run::parse(Parser::new(context, &meta, measured), run.as_flattened());
        for run in pieces.par_chunks(RUN_BLOCKS).with_max_len(1).map(parse).collect::<Result<Vec<_>>>()? {
            number += run.records;
            if let Some((problem, help)) = run.fault {
                return Err(Error::in_file(&input.name, format!("record {number}: {problem}"), help));
            }
            observed.append(&run.observed);
            run.batches.into_iter().try_for_each(|batch| sink.batch(batch))?;
        }
        if lengths(&unended).is_some_and(|(_, whole)| whole > limits::LINE_BYTES) {
            return Err(Error::in_file(&input.name, TOO_LONG, DAMAGED));
        }
    }
}

/// What consecutive records give.
#[derive(Default)]
struct Run {
    batches: Vec<RecordBatch>,
    observed: Observed,
    /// They end at the fault, if there is one.
    records: u64,
    fault: Option<Fault>,
}

impl Run {
    fn parse(mut parser: Parser, pieces: &[Cow<[u8]>]) -> Result<Self> {
        let mut run = Self::default();
        for (bytes, shared) in pieces.iter().flat_map(|piece| records(piece)) {
            run.records += 1;
            run.fault = parser.record(bytes, shared).err();
            if run.fault.is_some() {
                break;
            }
            if parser.builder.is_full() {
                run.batches.push(parser.builder.finish()?);
            }
        }
        run.batches.push(parser.builder.finish()?);
        Ok(Self { observed: parser.observed, ..run })
    }
}

/// Of the shared part of the record that starts here, and of all of it.
fn lengths(bytes: &[u8]) -> Option<(usize, usize)> {
    let mut cursor = Cursor(bytes);
    let (shared, individual) = (cursor.word()? as usize, cursor.word()? as usize);
    Some((shared, LENGTHS + shared + individual))
}

/// The whole records at the start: what follows each one's lengths, and how much of that is shared.
fn records(mut bytes: &[u8]) -> impl Iterator<Item = (&[u8], usize)> {
    std::iter::from_fn(move || {
        let (shared, whole) = lengths(bytes)?;
        Some((&bytes.split_off(..whole)?[LENGTHS..], shared))
    })
}

/// The `unended` record, if the next `bytes` end it, and the whole records after it. What is left becomes `unended`.
fn cut<'a>(unended: &mut Vec<u8>, mut bytes: &'a [u8]) -> [Cow<'a, [u8]>; 2] {
    while !unended.is_empty() && records(unended).next().is_none() {
        if bytes.is_empty() {
            return Default::default();
        }
        let lacking = lengths(unended).map_or(LENGTHS, |(_, whole)| whole) - unended.len();
        unended.extend(bytes.split_off(..lacking.min(bytes.len())).unwrap_or_default());
    }
    let (whole, rest) = bytes.split_at(records(bytes).map(|(record, _)| LENGTHS + record.len()).sum());
    [std::mem::replace(unended, rest.to_vec()).into(), whole.into()]
}
