//! A plan's output on disk, a file for each partition, to be read again in order.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlanProperties;
use futures::{StreamExt, TryStreamExt};
use tempfile::TempDir;

use super::{Plan, blocking};
use crate::error::WithPath;
use crate::lake::Batches;
use crate::{Error, Result, Session};

/// Partitions in flight. Operators are parallel inside, so more would only cost memory and open files.
const MAX_CONCURRENT: usize = 8;

#[derive(Debug)]
pub struct Spill {
    folder: TempDir,
    schema: SchemaRef,
    partitions: usize,
}

impl Spill {
    /// Runs the plan's partitions side by side, into a new folder under `parent`.
    pub fn write(session: &Session, plan: &Plan, parent: &Path) -> Result<Self> {
        let folder = tempfile::tempdir_in(parent).at(parent)?;
        let (schema, partitions) = (plan.schema(), plan.output_partitioning().partition_count());
        let context = Arc::new(TaskContext::default());
        let write = async |partition: usize| {
            let (path, schema) = (folder.path().join(partition.to_string()), schema.clone());
            let batches = blocking(session.handle().clone(), plan.execute(partition, context.clone())?);
            let task = tokio::task::spawn_blocking(move || {
                let mut writer = StreamWriter::try_new_buffered(File::create(&path).at(&path)?, &schema)?;
                for batch in batches {
                    writer.write(&batch?)?;
                }
                Ok::<_, Error>(writer.finish()?)
            });
            task.await.map_err(std::io::Error::other)?
        };
        let concurrent = rayon::current_num_threads().min(MAX_CONCURRENT);
        session.block_on(
            futures::stream::iter(0..partitions).map(write).buffer_unordered(concurrent).try_collect::<()>(),
        )?;
        Ok(Self { folder, schema, partitions })
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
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
        Box::new((0..self.partitions).flat_map(move |partition| -> Batches {
            let path = self.folder.path().join(partition.to_string());
            match File::open(&path)
                .at(&path)
                .and_then(|file| Ok(StreamReader::try_new_buffered(file, projection.clone())?))
            {
                Ok(reader) => Box::new(reader.map(|batch| Ok(batch?))),
                Err(error) => Box::new(std::iter::once(Err(error))),
            }
        }))
    }
}
