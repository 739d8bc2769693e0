//! Writes Parquet. Each row group's columns are encoded in parallel, while the caller makes the next.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::Duration;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnPath;
use rayon::prelude::*;

use crate::error::WithPath;
use crate::table::{assemble, repeated};
use crate::{Error, Result};

const GROUP_ROWS: usize = 65_536;
const GROUP_BYTES: usize = 16 << 20;

/// Holds two row groups in memory.
pub struct TableWriter {
    path: PathBuf,
    schema: SchemaRef,
    run: Option<String>,
    file: SerializedFileWriter<File>,
    factory: ArrowRowGroupWriterFactory,
    encoding: Option<Receiver<Result<Vec<ArrowColumnChunk>, ParquetError>>>,
    pending: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
}

impl TableWriter {
    /// `run` fills the column of that name. `fingerprint` goes in the footer.
    pub fn create(path: &Path, schema: SchemaRef, run: Option<&str>, fingerprint: &str) -> Result<Self> {
        let footer = [("format_version", super::FORMAT_VERSION.to_string()), ("fingerprint", fingerprint.into())];
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::try_new(1)?))
            .set_key_value_metadata(Some(
                footer.map(|(key, value)| KeyValue::new(format!("sweeplake.{key}"), value)).into(),
            ));
        for field in schema.fields() {
            let path = ColumnPath::from(field.name().as_str());
            let repeats = ["fst_lower", "fst_upper"].contains(&field.name().as_str());
            properties = match field.data_type() {
                DataType::Int64 => properties
                    .set_column_dictionary_enabled(path.clone(), false)
                    .set_column_encoding(path, Encoding::DELTA_BINARY_PACKED),
                DataType::Binary => properties
                    .set_column_dictionary_enabled(path.clone(), false)
                    .set_column_statistics_enabled(path, EnabledStatistics::None),
                // These are usually all null, which their statistics tell the reader.
                DataType::List(_) if ["individuals", "ploidy_squares"].contains(&field.name().as_str()) => properties,
                DataType::List(item) => {
                    let path = ColumnPath::from([field.name(), "list", item.name()].map(String::from).to_vec());
                    properties.set_column_statistics_enabled(path, EnabledStatistics::None)
                }
                DataType::Float64 if !repeats => properties.set_column_dictionary_enabled(path, false),
                DataType::Utf8 if field.name() == "id" => properties.set_column_dictionary_enabled(path, false),
                _ => properties,
            };
        }
        let writer = ArrowWriter::try_new(File::create(path).at(path)?, schema.clone(), Some(properties.build()))?;
        let (file, factory) = writer.into_serialized_writer()?;
        Ok(Self {
            path: path.into(),
            schema,
            run: run.map(String::from),
            file,
            factory,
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
        self.pending.push(batch);
        if self.rows >= GROUP_ROWS || self.bytes >= GROUP_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.write_with(batch, &[])
    }

    fn flush(&mut self) -> Result<()> {
        self.append_encoded()?;
        let (batches, schema) = (std::mem::take(&mut self.pending), self.schema.clone());
        self.bytes = 0;
        if std::mem::take(&mut self.rows) == 0 {
            return Ok(());
        }
        // Every column of ours has one leaf.
        let writers = self.factory.create_column_writers(self.file.flushed_row_groups().len())?;
        let encode = move |(column, mut writer): (usize, ArrowColumnWriter)| {
            for batch in batches.iter().filter(|batch| batch.num_rows() > 0) {
                compute_leaves(schema.field(column), batch.column(column))?
                    .iter()
                    .try_for_each(|leaf| writer.write(leaf))?;
            }
            writer.close()
        };
        let (sender, receiver) = sync_channel(1);
        // The last columns are the largest, so they start first.
        rayon::spawn(move || {
            drop(sender.send(writers.into_par_iter().with_max_len(1).enumerate().rev().map(encode).collect()))
        });
        self.encoding = Some(receiver);
        Ok(())
    }

    /// Waits for the row group that is being encoded. A thread of rayon's pool helps, since it may be the only one.
    fn append_encoded(&mut self) -> Result<()> {
        let Some(encoding) = self.encoding.take() else { return Ok(()) };
        let mut patience = Duration::ZERO;
        let chunks = loop {
            match encoding.recv_timeout(patience) {
                Ok(chunks) => break chunks?,
                Err(RecvTimeoutError::Disconnected) => return Err(Error::Closed),
                Err(RecvTimeoutError::Timeout) => {}
            }
            patience = match rayon::yield_now() {
                Some(rayon::Yield::Executed) => Duration::ZERO,
                Some(rayon::Yield::Idle) => Duration::from_micros(100),
                None => Duration::from_secs(1),
            };
        };
        let mut group = self.file.next_row_group()?;
        chunks.into_iter().rev().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
        group.close()?;
        Ok(())
    }

    /// Writes the footer, and waits until the file is on the disk.
    pub fn finish(mut self) -> Result<()> {
        self.flush()?;
        self.append_encoded()?;
        self.file.into_inner()?.sync_all().at(&self.path)
    }
}
