//! Operators and their sources as DataFusion plans.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result as PlanResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
};

use super::{Emit, Operator, apply, produce};
use crate::Result;

pub type Plan = Arc<dyn ExecutionPlan>;

/// Emits the batches of one partition, given its index.
pub type Producer = Arc<dyn Fn(usize, Emit) -> Result<()> + Send + Sync>;

/// A leaf with this many partitions.
pub fn source(schema: SchemaRef, partitions: usize, producer: Producer) -> Result<Plan> {
    let partition = |index| Arc::new(Partition { schema: schema.clone(), index, producer: producer.clone() }) as _;
    let partitions = (0..partitions).map(partition).collect();
    Ok(Arc::new(StreamingTableExec::try_new(schema, partitions, None, [], false, None)?))
}

struct Partition {
    schema: SchemaRef,
    index: usize,
    producer: Producer,
}

impl fmt::Debug for Partition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Partition({})", self.index)
    }
}

impl PartitionStream for Partition {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (index, producer) = (self.index, self.producer.clone());
        produce(self.schema.clone(), move |emit| producer(index, emit))
    }
}

/// Runs an [`Operator`] over each partition of its input, which must hold whole chromosomes in order of position.
#[derive(Debug)]
pub struct OperatorExec {
    operator: Arc<dyn Operator>,
    input: Plan,
    properties: Arc<PlanProperties>,
}

impl OperatorExec {
    pub fn plan(operator: Arc<dyn Operator>, input: Plan) -> Plan {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(operator.schema(&input.schema())),
            Partitioning::UnknownPartitioning(input.output_partitioning().partition_count()),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Arc::new(Self { operator, input, properties: Arc::new(properties) })
    }
}

impl DisplayAs for OperatorExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "OperatorExec: {}", self.operator.name())
    }
}

impl ExecutionPlan for OperatorExec {
    fn name(&self) -> &str {
        "OperatorExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    /// Repartitioning would deal one chromosome's batches among several partitions.
    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> PlanResult<TreeNodeRecursion>,
    ) -> PlanResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> PlanResult<Plan> {
        Ok(Self::plan(self.operator.clone(), children.swap_remove(0)))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> PlanResult<SendableRecordBatchStream> {
        Ok(apply(self.operator.clone(), self.input.execute(partition, context)?))
    }
}
