//! Batches on disk, to be read again in order.

use std::fs::File;
use std::io::BufWriter;
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::FileReader;
use arrow::ipc::writer::FileWriter;
use datafusion::physical_plan::ExecutionPlanProperties;
use tempfile::TempDir;

use super::{Plan, partition, side_by_side};
use crate::error::WithPath;
use crate::lake::Batches;
use crate::{Result, Session};

const NOTE: &str = "sweeplake.note";

/// A list of Arrow files with one schema.
#[derive(Debug)]
pub struct Spill {
    schema: SchemaRef,
    files: Vec<PathBuf>,
    _folder: Option<TempDir>,
}

/// One file of a [`Spill`], being written.
pub struct SpillFile {
    path: PathBuf,
    writer: FileWriter<BufWriter<File>>,
}

impl SpillFile {
    pub fn create(path: PathBuf, schema: &SchemaRef) -> Result<Self> {
        Ok(Self { writer: FileWriter::try_new_buffered(File::create(&path).at(&path)?, schema)?, path })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        Ok(self.writer.write(batch)?)
    }

    /// With a `note` for its footer, the file is one to keep, and this waits until it is on the disk.
    pub fn finish(mut self, note: Option<String>) -> Result<PathBuf> {
        note.iter().for_each(|note| self.writer.write_metadata(NOTE, note));
        let file = self.writer.into_inner()?.into_inner().map_err(|error| error.into_error()).at(&self.path)?;
        note.map_or(Ok(()), |_| file.sync_all()).at(&self.path)?;
        Ok(self.path)
    }
}

fn open(path: &Path, projection: Option<Vec<usize>>) -> Result<FileReader<File>> {
    Ok(FileReader::try_new(File::open(path).at(path)?, projection)?)
}

impl Spill {
    pub fn of(schema: SchemaRef, files: Vec<PathBuf>) -> Self {
        Self { schema, files, _folder: None }
    }

    /// Runs the plan's partitions side by side, into a new folder under `parent`.
    pub fn write(session: &Session, plan: &Plan, parent: &Path) -> Result<Self> {
        let folder = tempfile::tempdir_in(parent).at(parent)?;
        let files = side_by_side(session, plan.output_partitioning().partition_count(), |index| {
            let mut file = SpillFile::create(folder.path().join(index.to_string()), &plan.schema())?;
            partition(session, plan, index)?.try_for_each(|batch| file.write(&batch?))?;
            file.finish(None)
        })?;
        Ok(Self { schema: plan.schema(), files, _folder: Some(folder) })
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The note of each file.
    pub fn notes(&self) -> impl Iterator<Item = Result<String>> {
        self.files.iter().map(|path| Ok(open(path, None)?.custom_metadata().get(NOTE).cloned().unwrap_or_default()))
    }

    /// Every batch, in order.
    pub fn read(&self) -> Batches<'_> {
        self.read_projected(None)
    }

    /// These columns of every batch.
    pub fn read_columns(&self, columns: &[&str]) -> Result<Batches<'_>> {
        Ok(self.read_projected(Some(columns.iter().map(|name| self.schema.index_of(name)).collect::<Result<_, _>>()?)))
    }

    fn read_projected(&self, projection: Option<Vec<usize>>) -> Batches<'_> {
        Box::new(self.files.iter().flat_map(move |path| -> Batches {
            match open(path, projection.clone()) {
                Ok(reader) => Box::new(reader.map(|batch| Ok(batch?))),
                Err(error) => Box::new(std::iter::once(Err(error))),
            }
        }))
    }
}
