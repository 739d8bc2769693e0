//! The dataflow: one operator shape, run as a stream of record batches or as a DataFusion plan.
//!
//! A partition holds whole chromosomes in order of position. Stages are joined by short queues, so a slow consumer
//! slows its producer, and what must be read twice goes to a [`Spill`] on disk.

mod drive;
mod exec;
mod operator;
mod parallel;
mod q_values;
mod rank;
mod sort;
mod spill;

pub(crate) use drive::until_cancelled;
pub use drive::{blocking, partition};
pub use exec::{OperatorExec, Plan, Producer, source};
pub use operator::{Emit, Operator, apply, map_batches, produce};
pub(crate) use parallel::on_threads;
pub use parallel::{in_order, side_by_side};
pub(crate) use q_values::QValues;
pub use rank::{Ranker, Ranks};
pub use sort::sort;
pub(crate) use spill::JoiningFile;
pub use spill::{Spill, SpillFile};
