//! Batches on disk, to be read again in order.

use std::fs::File;
use std::io::BufWriter;
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::FileReader;
use arrow::ipc::writer::FileWriter;

use crate::Result;
use crate::error::WithPath;
use crate::lake::{Batches, Flusher};

/// Smaller batches are joined.
const LEAST_ROWS: usize = 1024;
const LEAST_CELLS: usize = 1 << 16;

/// A list of Arrow files with one schema, and the batches that come before them.
#[derive(Clone, Debug)]
pub struct Spill(Vec<PathBuf>, Vec<RecordBatch>);

/// One file of a [`Spill`], being written.
pub struct SpillFile {
    path: PathBuf,
    writer: FileWriter<BufWriter<File>>,
    /// The first batches, and how many more bytes of them may stay in memory.
    held: Vec<RecordBatch>,
    room: usize,
    /// If the file is to be kept.
    flusher: Option<Flusher>,
}

impl SpillFile {
    pub fn create(path: PathBuf, schema: &SchemaRef) -> Result<Self> {
        let writer = FileWriter::try_new_buffered(File::create(&path).at(&path)?, schema).at(&path)?;
        Ok(Self { writer, path, held: Vec::new(), room: 0, flusher: None })
    }

    /// One that keeps its first `bytes` in memory, for [`Self::finish`].
    pub fn holding(self, bytes: usize) -> Self {
        Self { room: bytes, ..self }
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        if self.room > 0 {
            self.room = self.room.saturating_sub(batch.get_array_memory_size());
            self.held.push(batch.clone());
            return Ok(());
        }
        self.writer.write(batch).at(&self.path)?;
        let file = self.writer.get_ref().get_ref();
        self.flusher.as_mut().map_or(Ok(()), |flusher| flusher.follow(file)).at(&self.path)
    }

    fn close(self) -> Result<(File, PathBuf)> {
        let file = self.writer.into_inner().at(&self.path)?.into_inner().map_err(|error| error.into_error());
        Ok((file.at(&self.path)?, self.path))
    }

    /// A spill of this one file.
    pub fn finish(mut self) -> Result<Spill> {
        let held = std::mem::take(&mut self.held);
        self.close().map(|(_, path)| Spill(vec![path], held))
    }

    /// For a file to keep: waits until it is on the disk.
    pub fn finish_durably(mut self) -> Result<PathBuf> {
        let flusher = self.flusher.take().unwrap_or_default();
        let (file, path) = self.close()?;
        flusher.finish(&file).at(&path).map(|()| path)
    }
}

/// A [`SpillFile`] that joins small batches, since a study may have 10^5 scaffolds of a few rows each.
pub(crate) struct JoiningFile {
    file: SpillFile,
    waiting: Vec<RecordBatch>,
    rows: usize,
}

impl JoiningFile {
    pub fn create(path: PathBuf, schema: &SchemaRef) -> Result<Self> {
        Ok(Self { file: SpillFile::create(path, schema)?, waiting: Vec::new(), rows: 0 })
    }

    /// One that goes to the disk as it grows, for [`SpillFile::finish_durably`].
    pub fn kept(mut self) -> Self {
        self.file.flusher = Some(Flusher::default());
        self
    }

    pub fn write(&mut self, batch: RecordBatch) -> Result<()> {
        self.rows += batch.num_rows();
        let enough = self.rows >= LEAST_ROWS || self.rows * batch.num_columns() >= LEAST_CELLS;
        self.waiting.push(batch);
        if enough { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        self.rows = 0;
        match std::mem::take(&mut self.waiting).as_slice() {
            [] => Ok(()),
            [only] => self.file.write(only),
            several => self.file.write(&concat_batches(&several[0].schema(), several)?),
        }
    }

    /// The file, with every batch in it.
    pub fn flushed(mut self) -> Result<SpillFile> {
        self.flush().map(|()| self.file)
    }
}

fn open(path: &Path, projection: Option<Vec<usize>>) -> Result<FileReader<File>> {
    FileReader::try_new(File::open(path).at(path)?, projection).at(path)
}

impl Spill {
    pub fn of(files: Vec<PathBuf>) -> Self {
        Self(files, Vec::new())
    }

    /// Every batch, in order.
    pub fn read(&self) -> Batches<'static> {
        self.read_projected(None)
    }

    /// These columns of every batch.
    pub fn read_columns(&self, columns: &[&str]) -> Result<Batches<'static>> {
        let Some(first) = self.0.first() else { return Ok(self.read()) };
        let schema = open(first, None)?.schema();
        Ok(self.read_projected(Some(columns.iter().map(|name| schema.index_of(name)).collect::<Result<_, _>>()?)))
    }

    fn read_projected(&self, projection: Option<Vec<usize>>) -> Batches<'static> {
        let project =
            |batch: &RecordBatch| projection.as_ref().map_or(Ok(batch.clone()), |columns| Ok(batch.project(columns)?));
        let held: Vec<Result<RecordBatch>> = self.1.iter().map(project).collect();
        Box::new(held.into_iter().chain(self.0.clone().into_iter().flat_map(move |path| -> Batches {
            match open(&path, projection.clone()) {
                Ok(reader) => Box::new(reader.map(|batch| Ok(batch?))),
                Err(error) => Box::new(std::iter::once(Err(error))),
            }
        })))
    }
}
