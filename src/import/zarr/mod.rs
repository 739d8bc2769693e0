//! VCF Zarr, as bio2zarr and sgkit write it: the fields of a VCF, each as an array. It is read as that VCF would be.

mod calls;
mod codecs;
mod store;

use std::ops::Range;

use calls::CallFields;
use store::{Array, Store};

use super::alleles::{ancestral_allele, upper_case_bases};
use super::fields::{Fault, Field, Gatherer, Mode};
use super::input::Input;
use super::limits;
use super::probe::Probe;
use super::reader::{Context, Header, Observed, Sink};
use crate::region::MAX_POSITION;
use crate::sites::Record;
use crate::{Error, Result};

/// What is read besides the arrays of [`Field`]. A store's other fields may be far larger.
const ARRAYS: [&str; 14] = [
    "sample_id",
    "contig_id",
    "filter_id",
    "variant_contig",
    "variant_position",
    "variant_allele",
    "variant_id",
    "variant_quality",
    "variant_filter",
    "variant_AA",
    "variant_END",
    "call_genotype",
    "call_genotype_phased",
    ".zattrs",
];
/// Of the rows in memory. A row of chunks that has more is decoded once for each part of it.
const HELD_BYTES: usize = 128 << 20;
const HELD_ROWS: usize = 1 << 17;

/// Whether a folder is a Zarr store, of either version.
pub(super) fn is_store(folder: &std::path::Path) -> bool {
    [".zgroup", "zarr.json"].iter().any(|name| folder.join(name).is_file())
}

/// The files that are read of a store in a folder, in an order that depends only on their names.
pub(super) fn files(input: &Input) -> Result<Vec<Input>> {
    let fields = Field::KEYS.map(|key| format!("call_{key}"));
    input.files_under(&ARRAYS.into_iter().chain(fields.iter().map(String::as_str)).collect::<Vec<_>>())
}

pub(super) fn header(input: &Input) -> Result<Header> {
    let store = Store::open(input)?;
    store.needed("variant_position", &[1])?;
    Ok(Header::ungrouped(store.names("sample_id", "samples", limits::SAMPLES)?))
}

/// Gives `probe` the first records. A fault ends that, and is reported when the store is read.
pub(super) fn probe(input: &Input, context: Context, probe: Probe) -> Result<Probe> {
    let mut gatherer = Gatherer::default();
    gatherer.probe = Some(probe);
    drop(read_with(input, &mut Sink::new(context, &mut |_| Ok(())), &mut Observed::default(), &mut gatherer));
    Ok(gatherer.probe.unwrap_or_default())
}

pub(super) fn read(input: &Input, sink: &mut Sink, observed: &mut Observed) -> Result<()> {
    let mut gatherer = Gatherer::new(sink.context.layout.basis);
    read_with(input, sink, observed, &mut gatherer)
}

fn read_with(input: &Input, sink: &mut Sink, observed: &mut Observed, gatherer: &mut Gatherer) -> Result<()> {
    let store = Store::open(input)?;
    let variants = Variants::open(&store)?;
    let count = variants.positions.rows();
    let wants_calls = sink.context.layout.basis.is_calls() && gatherer.probe.is_none();
    let mut calls =
        CallFields::open(&store, count, store.names("sample_id", "samples", limits::SAMPLES)?, wants_calls)?;
    let chunk_rows = calls.chunk_rows().unwrap_or(variants.positions.chunk_rows);
    let row_bytes = calls.row_bytes() + 64 * variants.alleles.width() + variants.filter_names.len();
    let held_rows = (HELD_BYTES / row_bytes.max(1)).clamp(1, HELD_ROWS) as u64;
    let context = sink.context;
    let mut start = 0;
    while start < count && !gatherer.is_done() {
        let rows = start..count.min((start + held_rows).min((start / chunk_rows + 1).saturating_mul(chunk_rows)));
        let mut is_loaded = false;
        variants.each_record(&rows, context, |row, record| {
            if gatherer.is_done() {
                return Ok(());
            }
            if !std::mem::replace(&mut is_loaded, true) {
                calls.load(&rows)?;
            }
            let failed = |(problem, help): Fault| {
                Error::in_file(&input.name, format!("at {}:{}, {problem}", record.chrom, record.pos), help)
            };
            match (calls.read(row, record, context, gatherer, observed).map_err(failed)?, gatherer.mode) {
                (Some(calls), _) => sink.calls(record, calls),
                (_, Mode::Likelihoods | Mode::Dosages) => sink.uncertain(record, &gatherer.uncertain),
                (_, Mode::Reads) => {
                    sink.counts(record, gatherer.filtered_reads(&context.options.calls, &mut observed.removed))
                }
                _ => Ok(()),
            }
        })?;
        start = rows.end;
    }
    Ok(())
}

/// The fixed fields.
struct Variants {
    contig_names: Vec<String>,
    filter_names: Vec<String>,
    contigs: Array,
    positions: Array,
    alleles: Array,
    ids: Option<Array>,
    qualities: Option<Array>,
    filters: Option<Array>,
    ancestral: Option<Array>,
    ends: Option<Array>,
}

impl Variants {
    fn open(store: &Store) -> Result<Self> {
        let variants = Self {
            contig_names: store.names("contig_id", "contigs", limits::CONTIGS)?,
            filter_names: store.names("filter_id", "filters", limits::CONTIGS)?,
            contigs: store.needed("variant_contig", &[1])?,
            positions: store.needed("variant_position", &[1])?,
            alleles: store.needed("variant_allele", &[2])?,
            ids: store.array("variant_id", &[1])?,
            qualities: store.array("variant_quality", &[1])?,
            filters: store.array("variant_filter", &[2])?,
            // As in a VCF, no INFO field stops an import.
            ancestral: store.array("variant_AA", &[1, 2]).ok().flatten(),
            ends: store.array("variant_END", &[1, 2]).ok().flatten(),
        };
        let Self { contigs, positions, alleles, ids, qualities, filters, .. } = &variants;
        let arrays = [Some(contigs), Some(alleles), ids.as_ref(), qualities.as_ref(), filters.as_ref()];
        if let Some(array) = arrays.into_iter().flatten().find(|array| array.rows() != positions.rows()) {
            return Err(array.fault("has another number of variants than variant_position"));
        }
        if let Some(array) = filters.as_ref().filter(|array| array.width() != variants.filter_names.len()) {
            return Err(array.fault("has another number of filters than the store names"));
        }
        if !(1..=limits::ALLELES).contains(&alleles.width()) && alleles.rows() > 0 {
            return Err(alleles.fault(format!("does not have from 1 to {} alleles", limits::ALLELES)));
        }
        Ok(variants)
    }

    /// Visits the wanted records among these rows, each with its place among them.
    fn each_record(
        &self,
        rows: &Range<u64>,
        context: Context,
        mut visit: impl FnMut(usize, &Record) -> Result<()>,
    ) -> Result<()> {
        let number = |row: usize| rows.start + row as u64 + 1;
        let chrom = |(row, contig): (usize, i64)| {
            let name = usize::try_from(contig).ok().and_then(|contig| self.contig_names.get(contig));
            name.ok_or_else(|| self.contigs.fault(format!("names no known contig at variant {}", number(row))))
        };
        let chroms: Vec<&String> =
            self.contigs.integers(rows, |n| n)?.into_iter().enumerate().map(chrom).collect::<Result<_>>()?;
        let positions = self.positions.integers(rows, |pos| pos)?;
        if let Some(row) = positions.iter().position(|pos| !(0..=MAX_POSITION).contains(pos)) {
            return Err(self.positions.fault(format!("is not from 0 to 2^50 at variant {}", number(row))));
        }
        let wanted: Vec<usize> = (0..chroms.len()).filter(|&row| context.wants(chroms[row], positions[row])).collect();
        if wanted.is_empty() {
            return Ok(());
        }

        let alleles = self.alleles.texts(rows)?;
        let ids = self.ids.as_ref().map(|array| array.texts(rows)).transpose()?;
        let qualities = self.qualities.as_ref().map(|array| array.numbers(rows)).transpose()?;
        let filters = self.filters.as_ref().map(|array| array.values::<bool>(rows)).transpose()?.unwrap_or_default();
        let ancestral = self.ancestral.as_ref().and_then(|array| array.texts(rows).ok()).unwrap_or_default();
        let ends = self.ends.as_ref().and_then(|array| array.integers(rows, |end| end).ok()).unwrap_or_default();
        let first_of = |values: usize, row: usize| row * (values / chroms.len());
        let is_present = |text: &&String| !text.is_empty() && *text != ".";
        for row in wanted {
            let alleles = &alleles[row * self.alleles.width()..][..self.alleles.width()];
            if alleles.iter().any(|allele| allele.contains(',')) {
                return Err(self.alleles.fault(format!("has an allele with a comma at variant {}", number(row))));
            }
            let alternates: Vec<&str> = alleles[1..].iter().take_while(is_present).map(String::as_str).collect();
            let alternates = alternates.join(",");
            let alternates = upper_case_bases(alternates.as_bytes());
            let failed = self.filter_names.iter().zip(filters.iter().skip(first_of(filters.len(), row)));
            let filter =
                failed.filter(|(_, applies)| **applies).map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(";");
            let ancestral =
                ancestral.get(first_of(ancestral.len(), row)).and_then(|text| ancestral_allele(text.as_bytes()));
            let record = Record {
                chrom: chroms[row],
                pos: positions[row],
                id: ids.as_ref().map(|ids| &ids[row]).filter(is_present).map(String::as_str),
                reference: &upper_case_bases(alleles[0].as_bytes()),
                alternates: Some(alternates.as_ref()).filter(|list| !list.is_empty()),
                // The shortest decimal of the stored number is the one that the VCF had.
                qual: qualities
                    .as_ref()
                    .filter(|all| all[row].is_finite())
                    .and_then(|all| all[row].to_string().parse().ok()),
                filter: Some(filter.as_str()).filter(|list| !list.is_empty()),
                ancestral: ancestral.as_deref(),
                end: ends.get(first_of(ends.len(), row)).copied().filter(|end| (0..=MAX_POSITION).contains(end)),
            };
            visit(row, &record)?;
        }
        Ok(())
    }
}
