//! Sorts a plan's rows in bounded memory, with DataFusion's external sort.

use std::path::Path;
use std::sync::Arc;

use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::expressions::col;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::prelude::SessionConfig;

use super::{Plan, blocking};
use crate::lake::Batches;
use crate::{Result, Session};

const MEMORY: usize = 256 << 20;
const LEAST_MEMORY: usize = 64 << 20;

/// The rows of a plan with one partition, by three columns, in batches of `batch_rows`. It spills into `scratch`.
pub fn sort(
    session: &Session,
    input: Plan,
    keys: [&str; 3],
    batch_rows: usize,
    scratch: &Path,
) -> Result<Batches<'static>> {
    let [first, second, third] = keys.map(|name| col(name, &input.schema()).map(PhysicalSortExpr::new_default));
    let sort = SortExec::new([first?, second?, third?].into(), input);
    let memory = session.memory_limit.map_or(MEMORY, |limit| (limit / 2).clamp(LEAST_MEMORY, MEMORY));
    let runtime =
        RuntimeEnvBuilder::new().with_memory_pool(Arc::new(FairSpillPool::new(memory))).with_temp_file_path(scratch);
    let context = TaskContext::default()
        .with_runtime(runtime.with_max_temp_directory_size(u64::MAX).build_arc()?)
        .with_session_config(SessionConfig::new().with_batch_size(batch_rows));
    Ok(blocking(session.handle().clone(), session.block_on(async { sort.execute(0, Arc::new(context)) })?))
}
