//! Batches of the `sites` table: the one form that every importer writes and every analysis reads.

mod builder;
mod calls;
mod columns;
mod extent;
mod marks;
mod ragged;
mod recount;
mod snps;
mod tally;
mod uncertain;
mod view;

pub use crate::method::qc::Sex;
pub(crate) use crate::method::qc::{INBRED, Inheritance, OneCopy};
pub(crate) use builder::without_phase;
pub use builder::{Layout, Record, SiteBuilder};
pub use calls::{Calls, MISSING, Slot};
pub use extent::{BlockPart, Blocks, Extent, Extents, JoinedBase};
pub use marks::Marks;
pub(crate) use recount::Recount;
pub(crate) use snps::CohortSnps;
pub use uncertain::{Basis, Dosage, PARTS_PER_COPY, Uncertain, UncertainGenotypes};
pub use view::{AlleleCounts, Alleles, Genotypes, SiteCounts};
