//! Reads chosen columns and rows of a stored Parquet file.

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::statistics::Statistics;

use crate::error::WithPath;
use crate::session::compute;
use crate::{Error, Result};

/// A blocking stream of batches.
pub type Batches<'a> = Box<dyn Iterator<Item = Result<RecordBatch>> + Send + 'a>;

/// A Parquet file whose footer has been read. It holds no open file.
#[derive(Clone, Debug)]
pub struct StoredFile {
    path: PathBuf,
    metadata: ArrowReaderMetadata,
}

fn damaged(path: &Path, error: impl std::fmt::Display) -> Error {
    Error::Lake(format!("{} is damaged: {error}", path.display()))
}

impl StoredFile {
    pub fn open(path: &Path) -> Result<Self> {
        let metadata = ArrowReaderMetadata::load(&File::open(path).at(path)?, ArrowReaderOptions::new());
        Ok(Self { path: path.into(), metadata: metadata.map_err(|error| damaged(path, error))? })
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

    /// The rows that make a batch of at most about 4 MB. Lists count as decoded, which is far more than they store.
    pub fn batch_rows(&self) -> usize {
        let row_bytes = self.groups().map(|(group, held)| {
            let bytes = group.columns().iter().map(|column| column.uncompressed_size().max(8 * column.num_values()));
            bytes.sum::<i64>() as usize / held.len().max(1)
        });
        ((4 << 20) / row_bytes.max().unwrap_or(1).max(1)).clamp(1, 8192)
    }

    /// Every row and column.
    pub fn read_all(&self) -> Result<Batches<'static>> {
        self.read(
            &self.metadata.schema().fields().iter().map(|field| field.name().as_str()).collect::<Vec<_>>(),
            0..self.rows(),
        )
    }

    /// These columns, in the file's order, for these rows.
    pub fn read(&self, columns: &[&str], rows: Range<usize>) -> Result<Batches<'static>> {
        let indices =
            columns.iter().map(|name| self.metadata.schema().index_of(name)).collect::<Result<Vec<_>, _>>()?;
        let groups: Vec<_> =
            self.groups().enumerate().filter(|(_, (_, held))| held.start < rows.end && rows.start < held.end).collect();
        let path = self.path.clone();
        let mut reader =
            ParquetRecordBatchReaderBuilder::new_with_metadata(File::open(&path).at(&path)?, self.metadata.clone())
                .with_projection(ProjectionMask::roots(self.metadata.parquet_schema(), indices))
                .with_offset(groups.first().map_or(0, |(_, (_, held))| rows.start - held.start))
                .with_limit(rows.len())
                .with_row_groups(groups.into_iter().map(|(index, _)| index).collect())
                .with_batch_size(self.batch_rows())
                .build()?;
        Ok(Box::new(std::iter::from_fn(move || {
            compute(|| reader.next()).map(|batch| batch.map_err(|error| damaged(&path, error)))
        })))
    }
}
