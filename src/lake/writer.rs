//! Writes Parquet. A row group's columns and pages are encoded in parallel, while the caller makes the next.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::Duration;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::types::ColumnDescPtr;
use rayon::prelude::*;

use super::pages::{Chunk, encode};
use crate::error::WithPath;
use crate::table::{assemble, repeated};
use crate::{Error, Result};

const GROUP_ROWS: usize = 65_536;
const GROUP_BYTES: usize = 8 << 20;

/// Holds at most two row groups in memory.
pub struct TableWriter {
    path: PathBuf,
    schema: SchemaRef,
    run: Option<String>,
    file: SerializedFileWriter<File>,
    /// The last row group, until it is in the file.
    encoding: Option<Receiver<Result<Vec<Chunk>, ParquetError>>>,
    /// The open one.
    pending: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
}

impl TableWriter {
    /// The settings of every Parquet file that we write. nanoparquet misreads booleans that take more than one page of
    /// a row group, so pages end only at a size that they do not reach.
    pub(crate) fn properties() -> WriterPropertiesBuilder {
        WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_max_row_group_row_count(Some(GROUP_ROWS))
            .set_data_page_row_count_limit(usize::MAX)
    }

    /// `schema` is a table's. `run` fills the column of that name, and `fingerprint` goes in the footer.
    pub fn create(path: &Path, schema: SchemaRef, run: Option<&str>, fingerprint: &str) -> Result<Self> {
        let footer = [("format_version", super::FORMAT_VERSION.to_string()), ("fingerprint", fingerprint.into())];
        let properties = Self::properties().set_key_value_metadata(Some(
            footer.map(|(key, value)| KeyValue::new(format!("sweeplake.{key}"), value)).into(),
        ));
        let writer = ArrowWriter::try_new(File::create(path).at(path)?, schema.clone(), Some(properties.build()))?;
        Ok(Self {
            path: path.into(),
            schema,
            run: run.map(String::from),
            file: writer.into_serialized_writer()?.0,
            encoding: None,
            pending: Vec::new(),
            rows: 0,
            bytes: 0,
        })
    }

    /// Appends rows, taking each column by name from `extra` or else from `batch`.
    pub fn write_with(&mut self, batch: &RecordBatch, extra: &[(&str, ArrayRef)]) -> Result<()> {
        let run = self.run.as_ref().map(|run| ("run", repeated(run, batch.num_rows())));
        let batch = assemble(self.schema.clone(), batch, &extra.iter().cloned().chain(run).collect::<Vec<_>>())?;
        self.rows += batch.num_rows();
        // Unlike the buffers' capacity, this depends on the rows alone, and so then do the row groups.
        self.bytes +=
            batch.columns().iter().map(|column| column.to_data().get_slice_memory_size()).sum::<Result<usize, _>>()?;
        self.pending.extend(Some(batch).filter(|batch| batch.num_rows() > 0));
        if self.rows >= GROUP_ROWS || self.bytes >= GROUP_BYTES { self.close_group() } else { Ok(()) }
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.write_with(batch, &[])
    }

    fn close_group(&mut self) -> Result<()> {
        self.append_group()?;
        let (batches, schema) = (std::mem::take(&mut self.pending), self.schema.clone());
        (self.rows, self.bytes) = (0, 0);
        if batches.is_empty() {
            return Ok(());
        }
        // Every column of ours has one leaf.
        let leaves = self.file.schema_descr().columns().to_vec();
        let (sender, encoded) = sync_channel(1);
        self.encoding = Some(encoded);
        rayon::spawn(move || {
            let column = |(index, leaf): (usize, ColumnDescPtr)| {
                encode(schema.field(index), leaf, &batches.iter().map(|batch| batch.column(index)).collect::<Vec<_>>())
            };
            drop(sender.send(leaves.into_par_iter().with_max_len(1).enumerate().map(column).collect()));
        });
        Ok(())
    }

    /// Waits until the last row group is encoded, and writes it. A thread of rayon's pool helps, since it may be the
    /// only one.
    fn append_group(&mut self) -> Result<()> {
        let Some(encoded) = self.encoding.take() else { return Ok(()) };
        let mut patience = Duration::ZERO;
        let chunks = loop {
            match encoded.recv_timeout(patience) {
                Ok(chunks) => break chunks,
                Err(RecvTimeoutError::Disconnected) => break Err(ParquetError::General("its encoder stopped".into())),
                Err(RecvTimeoutError::Timeout) => {}
            }
            patience = match rayon::yield_now() {
                Some(rayon::Yield::Executed) => Duration::ZERO,
                Some(rayon::Yield::Idle) => Duration::from_micros(50),
                None => Duration::from_secs(1),
            };
        };
        let append = |mut group: SerializedRowGroupWriter<File>| {
            chunks?.into_iter().try_for_each(|Chunk { bytes, closed }| group.append_column(&bytes, closed))?;
            group.close().map(drop)
        };
        self.file.next_row_group().and_then(append).map_err(|error| failed(&self.path, error))
    }

    /// Writes the footer, and waits until the file is on the disk.
    pub fn finish(mut self) -> Result<()> {
        self.close_group()?;
        self.append_group()?;
        self.file.finish().map_err(|error| failed(&self.path, error))?;
        self.file.inner().sync_all().at(&self.path)
    }
}

/// Names the file, and keeps the system's own error, such as a full disk.
fn failed(path: &Path, error: ParquetError) -> Error {
    let source = match error {
        ParquetError::External(inner) => inner.downcast().map_or_else(io::Error::other, |error| *error),
        other => io::Error::other(other),
    };
    Error::File { path: path.into(), source }
}
