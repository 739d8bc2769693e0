//! Consumes streams and plans from blocking code.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlanProperties;
use futures::StreamExt;
use tokio::runtime::Handle;

use super::Plan;
use crate::lake::Batches;
use crate::session::compute;
use crate::{Result, Session};

/// A stream as an iterator, for a thread that is not one of the runtime's workers.
pub fn blocking(handle: Handle, mut stream: SendableRecordBatchStream) -> Batches<'static> {
    Box::new(std::iter::from_fn(move || handle.block_on(stream.next()).map(|batch| Ok(batch?))))
}

/// Shows `visit` every batch of a plan in order, partition after partition, on rayon's pool.
pub fn each_batch(
    session: &Session,
    plan: &Plan,
    mut visit: impl FnMut(&RecordBatch) -> Result<()> + Send,
) -> Result<()> {
    let context = Arc::new(TaskContext::default());
    for partition in 0..plan.output_partitioning().partition_count() {
        let stream = session.block_on(async { plan.execute(partition, context.clone()) })?;
        for batch in blocking(session.handle().clone(), stream) {
            let batch = batch?;
            compute(|| visit(&batch))?;
        }
    }
    Ok(())
}
