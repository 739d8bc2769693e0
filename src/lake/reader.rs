//! Reads chosen columns and rows of a stored Parquet file.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::{DataType, SchemaRef};
use parquet::DecodeResult;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::push_decoder::ParquetPushDecoderBuilder;
use parquet::file::metadata::{ColumnChunkMetaData, PageIndexPolicy, ParquetMetaDataPushDecoder, RowGroupMetaData};
use parquet::file::statistics::Statistics;

use super::damaged;
use super::pages::decode_lists;
use super::storage::Storage;
use crate::Result;
use crate::error::WithPath;
use crate::region::Region;
use crate::session::compute;
use crate::table::{Table, repeated};

/// A blocking stream of batches.
pub type Batches<'a> = Box<dyn Iterator<Item = Result<RecordBatch>> + Send + 'a>;

/// A Parquet file whose footer has been read. It holds no open file.
#[derive(Clone, Debug)]
pub struct StoredFile {
    storage: Storage,
    name: String,
    size: u64,
    metadata: ArrowReaderMetadata,
    /// The file's columns, and then any that its table has gained since it was written, which read as null.
    schema: SchemaRef,
    batch_rows: usize,
}

impl StoredFile {
    /// A local file.
    pub fn open(path: &Path) -> Result<Self> {
        let (folder, name) = (path.parent().unwrap_or(path), path.file_name().unwrap_or_default().to_string_lossy());
        Self::in_storage(Storage::Folder(folder.into()), &name, path.metadata().at(path)?.len())
    }

    pub(super) fn in_storage(storage: Storage, name: &str, size: u64) -> Result<Self> {
        let failed = |error| damaged(&storage.path(name), error);
        let mut decoder =
            ParquetMetaDataPushDecoder::try_new(size).map_err(failed)?.with_page_index_policy(PageIndexPolicy::Skip);
        let footer = loop {
            match decoder.try_decode().map_err(failed)? {
                DecodeResult::NeedsData(ranges) => {
                    decoder.push_ranges(ranges.clone(), fetch(&storage, name, size, ranges)?).map_err(failed)?
                }
                DecodeResult::Data(footer) => break footer,
                DecodeResult::Finished => return Err(damaged(&storage.path(name), "it has no footer")),
            }
        };
        let metadata = ArrowReaderMetadata::try_new(Arc::new(footer), ArrowReaderOptions::new()).map_err(failed)?;
        let sites = Table::Sites.schema();
        let own = metadata.schema().fields();
        let is_of_sites = own.len() >= sites.index_of("end_pos")? && sites.fields().starts_with(own);
        let schema = if is_of_sites { sites } else { metadata.schema().clone() };
        // Lists count as decoded, which is far more than they store.
        let row_bytes = metadata.metadata().row_groups().iter().map(|group| {
            let decoded = |column: &ColumnChunkMetaData| {
                column
                    .uncompressed_size()
                    .max(8 * column.num_values())
                    .max(column.unencoded_byte_array_data_bytes().unwrap_or(0))
            };
            (group.columns().iter().map(decoded).sum::<i64>() / group.num_rows().max(1)) as usize
        });
        let batch_rows = ((4 << 20) / row_bytes.max().unwrap_or(1).max(1)).clamp(1, 8192);
        Ok(Self { storage, name: name.into(), size, metadata, schema, batch_rows })
    }

    fn path(&self) -> PathBuf {
        self.storage.path(&self.name)
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// `rows`, cut where row groups end.
    pub fn slices(&self, rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        self.groups()
            .map(move |(_, held)| held.start.max(rows.start)..held.end.min(rows.end))
            .filter(|rows| !rows.is_empty())
    }

    pub fn rows(&self) -> usize {
        self.metadata.metadata().file_metadata().num_rows() as usize
    }

    /// Each row group with its rows.
    fn groups(&self) -> impl Iterator<Item = (&RowGroupMetaData, Range<usize>)> {
        self.metadata.metadata().row_groups().iter().scan(0, |end, group| {
            *end += group.num_rows() as usize;
            Some((group, *end - group.num_rows() as usize..*end))
        })
    }

    /// Narrows sorted `rows` of one chromosome to the row groups that can hold positions in `start..=end`.
    pub fn narrow(&self, rows: Range<usize>, start: i64, end: i64) -> Result<Range<usize>> {
        let column = self.metadata.schema().index_of("pos")?;
        let wanted = self.groups().filter(|(group, held)| {
            let apart = matches!(group.column(column).statistics(), Some(Statistics::Int64(pos))
                if pos.max_opt().is_some_and(|&max| max < start) || pos.min_opt().is_some_and(|&min| min > end));
            held.start < rows.end && rows.start < held.end && !apart
        });
        let hull = wanted.map(|(_, held)| held).reduce(|first, last| first.start..last.end);
        Ok(hull.map_or(0..0, |hull| hull.start.max(rows.start)..hull.end.min(rows.end)))
    }

    /// The row groups that can hold a row in one of these regions. A row's first and last base are in these columns.
    pub fn touching(&self, regions: &[Region], [start, end]: [&str; 2]) -> Vec<Range<usize>> {
        let touches = |group: &RowGroupMetaData| {
            let statistics = |name: &str| group.column(self.metadata.schema().index_of(name).ok()?).statistics();
            let positions = |name: &str| match statistics(name)? {
                Statistics::Int64(pos) => Some(*pos.min_opt()?..=*pos.max_opt()?),
                _ => None,
            };
            let least = positions(start).map_or(i64::MIN, |starts| *starts.start());
            let most = positions(end).map_or(i64::MAX, |ends| *ends.end());
            let chroms = statistics("chrom").and_then(|chroms| Some(chroms.min_bytes_opt()?..=chroms.max_bytes_opt()?));
            regions.iter().any(|region| {
                let has_chrom = chroms.as_ref().is_none_or(|chroms| chroms.contains(&region.chrom.as_bytes()));
                has_chrom && least <= region.end && most >= region.start
            })
        };
        self.groups().filter(|(group, _)| touches(group)).map(|(_, rows)| rows).collect()
    }

    /// The rows that make a batch of at most about 4 MB.
    pub fn batch_rows(&self) -> usize {
        self.batch_rows
    }

    /// Every row and column, with every page decoded.
    pub fn read_all(&self) -> Result<Batches<'static>> {
        self.decode((0..self.schema().fields().len()).collect(), 0..self.rows(), false)
    }

    /// These columns, in the file's order, for these rows.
    pub fn read(&self, columns: &[&str], rows: Range<usize>) -> Result<Batches<'static>> {
        let indices = columns.iter().map(|name| self.schema().index_of(name)).collect::<Result<BTreeSet<_>, _>>()?;
        self.decode(indices.into_iter().collect(), rows, true)
    }

    fn decode(&self, indices: Vec<usize>, rows: Range<usize>, takes_shortcuts: bool) -> Result<Batches<'static>> {
        if rows.end > self.rows() {
            return Err(damaged(&self.path(), TOO_SHORT));
        }
        let schema = Arc::new(self.schema().project(&indices)?);
        let within = |held: Range<usize>| {
            rows.start.saturating_sub(held.start)..rows.end.min(held.end).saturating_sub(held.start)
        };
        let groups: Vec<_> =
            self.groups().map(|(_, held)| within(held)).enumerate().filter(|it| !it.1.is_empty()).collect();
        let file = self.clone();
        Ok(Box::new(groups.into_iter().flat_map(move |(group, rows)| {
            let batches = file.decode_group(group, &indices, schema.clone(), rows, takes_shortcuts);
            batches.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
        })))
    }

    /// A column for batches of this many rows, where the footer tells its one value or our decoder is the quicker.
    /// Every column of ours has one leaf.
    fn shortcut(&self, group: &RowGroupMetaData, index: usize, rows: usize) -> Result<Option<Shortcut>> {
        let (field, column) = (self.schema.field(index), group.column(index));
        let nulls = column.statistics().and_then(Statistics::null_count_opt);
        if nulls == Some(column.num_values() as u64) && field.is_nullable() {
            return Ok(Some(Shortcut::Constant(new_null_array(field.data_type(), rows))));
        }
        if let Some(Statistics::ByteArray(texts)) = column.statistics()
            && let Some(text) = texts.min_opt().filter(|_| nulls == Some(0) && texts.min_opt() == texts.max_opt())
            && let (DataType::Utf8, Ok(text)) = (field.data_type(), text.as_utf8())
        {
            return Ok(Some(Shortcut::Constant(repeated(text, rows))));
        }
        let Some(decode) = decode_lists(field) else { return Ok(None) };
        let start = column.dictionary_page_offset().unwrap_or(column.data_page_offset()) as u64;
        let range = start..start.saturating_add(column.compressed_size() as u64);
        let bytes = fetch(&self.storage, &self.name, self.size, vec![range])?.swap_remove(0);
        let lists = compute(|| decode(field, column, bytes, group.num_rows() as usize));
        Ok(Some(Shortcut::Whole(lists.map_err(|error| damaged(&self.path(), error))?)))
    }

    /// `rows` count from the group's first.
    fn decode_group(
        &self,
        group: usize,
        indices: &[usize],
        schema: SchemaRef,
        mut rows: Range<usize>,
        takes_shortcuts: bool,
    ) -> Result<Batches<'static>> {
        let size = self.batch_rows.min(rows.len());
        let stored = self.metadata.metadata().row_group(group);
        let shortcut = |&index: &usize| match index < self.metadata.schema().fields().len() {
            false => Ok(Some(Shortcut::Constant(new_null_array(self.schema.field(index).data_type(), size)))),
            true if takes_shortcuts => self.shortcut(stored, index, size),
            true => Ok(None),
        };
        let shortcuts: Vec<Option<Shortcut>> = indices.iter().map(shortcut).collect::<Result<_>>()?;
        let others = indices.iter().zip(&shortcuts).filter(|(_, shortcut)| shortcut.is_none()).map(|(&index, _)| index);
        let mut decoder = ParquetPushDecoderBuilder::new_with_metadata(self.metadata.clone())
            .with_projection(ProjectionMask::roots(self.metadata.parquet_schema(), others))
            .with_row_groups(vec![group])
            .with_offset(rows.start)
            .with_limit(rows.len())
            .with_batch_size(size)
            .build()?;
        let file = self.clone();
        let mut next = move || loop {
            match compute(|| decoder.try_decode()).map_err(|error| damaged(&file.path(), error))? {
                DecodeResult::NeedsData(ranges) => {
                    decoder.push_ranges(ranges.clone(), fetch(&file.storage, &file.name, file.size, ranges)?)?
                }
                DecodeResult::Data(batch) => {
                    let (count, mut decoded) = (batch.num_rows(), batch.columns().iter().cloned());
                    let column = |shortcut: &Option<Shortcut>| match shortcut {
                        Some(Shortcut::Constant(column)) => Some(column.slice(0, count)),
                        Some(Shortcut::Whole(column)) => Some(column.slice(rows.start, count)),
                        None => decoded.next(),
                    };
                    let columns = shortcuts.iter().filter_map(column).collect();
                    rows.start += count;
                    return Ok(Some(RecordBatch::try_new(schema.clone(), columns)?));
                }
                DecodeResult::Finished if rows.is_empty() => return Ok(None),
                DecodeResult::Finished => return Err(damaged(&file.path(), TOO_SHORT)),
            }
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }
}

const TOO_SHORT: &str = "it has fewer rows than the lake lists";

/// A column of a row group.
enum Shortcut {
    /// As long as a batch.
    Constant(ArrayRef),
    Whole(ArrayRef),
}

fn fetch(storage: &Storage, name: &str, size: u64, ranges: Vec<Range<u64>>) -> Result<Vec<bytes::Bytes>> {
    if ranges.iter().any(|range| range.start > range.end || range.end > size) {
        return Err(damaged(&storage.path(name), "its footer points beyond its end"));
    }
    storage.ranges(name, ranges)
}
