//! Groups rows by segment without hashing them.
//!
//! A lake's rows are in order of position, so a segment's are together. DataFusion's first step of a `GROUP BY` is
//! replaced with one that sums up each such run. Its second step merges whatever that leaves apart, so the order of the
//! rows decides only the speed.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt64Array};
use arrow::compute::{partition, take_arrays};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::EmitTo;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, evaluate_many};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::StreamExt;

use crate::flow::Plan;
use crate::table::is_constant;

#[derive(Debug)]
pub(super) struct GroupBySegment;

impl PhysicalOptimizerRule for GroupBySegment {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let replace = |node: Plan| match node.downcast_ref::<AggregateExec>().filter(|step| suits(step)) {
            Some(step) => Ok(Transformed::yes(Arc::new(SegmentRunsExec(step.clone())) as Plan)),
            None => Ok(Transformed::no(node)),
        };
        Ok(plan.transform_up(replace)?.data)
    }

    fn name(&self) -> &str {
        "group_by_segment"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Whether it is a first step that groups by segment, with plain aggregates and no order to keep.
fn suits(step: &AggregateExec) -> bool {
    let keys = step.group_expr().input_exprs();
    let names = || keys.iter().map(|key| key.downcast_ref::<Column>().map_or("", Column::name));
    *step.mode() == AggregateMode::Partial
        && step.group_expr().is_single()
        && names().any(|name| name == "bin")
        && names().all(|name| ["population", "chrom", "bin"].contains(&name))
        && step.properties().output_ordering().is_none()
        && step.filter_expr().iter().all(Option::is_none)
        && step.aggr_expr().iter().all(|each| each.groups_accumulator_supported() && each.order_bys().is_empty())
}

#[derive(Debug)]
struct SegmentRunsExec(AggregateExec);

impl SegmentRunsExec {
    /// A row for each run of equal keys, with the aggregates' states.
    fn sum_up(step: &AggregateExec, batch: &RecordBatch) -> Result<RecordBatch> {
        let evaluate =
            |expressions| Ok::<_, datafusion::error::DataFusionError>(evaluate_many(&[expressions], batch)?.concat());
        let keys: Vec<ArrayRef> = evaluate(step.group_expr().input_exprs())?;
        let varying: Vec<ArrayRef> =
            keys.iter().filter(|key| !key.as_string_opt().is_some_and(is_constant)).cloned().collect();
        let (runs, mut groups) = (
            partition(if varying.is_empty() { &keys } else { &varying })?.ranges(),
            Vec::with_capacity(batch.num_rows()),
        );
        runs.iter().enumerate().for_each(|(group, run)| groups.resize(run.end, group));
        let firsts = UInt64Array::from_iter_values(runs.iter().map(|run| run.start as u64));
        let mut columns = take_arrays(&keys, &firsts, None)?;
        for aggregate in step.aggr_expr() {
            let mut accumulator = aggregate.create_groups_accumulator()?;
            accumulator.update_batch(&evaluate(aggregate.expressions())?, &groups, None, runs.len())?;
            columns.extend(accumulator.state(EmitTo::All)?);
        }
        Ok(RecordBatch::try_new(step.schema(), columns)?)
    }
}

impl DisplayAs for SegmentRunsExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "SegmentRunsExec for ")?;
        self.0.fmt_as(format, f)
    }
}

impl ExecutionPlan for SegmentRunsExec {
    fn name(&self) -> &str {
        "SegmentRunsExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.0.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.0.children()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.0.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let step = &self.0;
        let (keys, aggregates, filters) =
            (step.group_expr().clone(), step.aggr_expr().into(), step.filter_expr().to_vec());
        let step =
            AggregateExec::try_new(*step.mode(), keys, aggregates, filters, children[0].clone(), step.input_schema())?;
        Ok(Arc::new(Self(step)))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (step, input) = (self.0.clone(), self.0.input().execute(partition, context)?);
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), input.map(move |batch| Self::sum_up(&step, &batch?)))))
    }
}
