//! The final answer: loci under selection, each with its populations, its interval and a q-value.
//!
//! A few measures of each population's 10-kb segments are standardised against that population's own genome. Fixed
//! weights, fitted once to simulated species, turn them into the log odds of selection. Without selection the peaks
//! of that score have an exponential tail that hardly depends on the history, so a peak's height gives an expected
//! number of false loci. `docs/loci.md` has the formulas.
//!
//! | Step | Holds |
//! |---|---|
//! | a [`Walker`] takes each contig's SNPs, and gives rows for its segments and its ruler sites | a few thousand sites |
//! | a [`Layout`] takes the segments, and becomes a [`Genome`] | a few numbers for each segment and population |
//! | [`Standards`] and then [`Leads`] take the ruler sites | the same |
//! | [`Measurer`] gives each population's [`Measures`], and a [`Model`] their [`Track`] | the same |
//! | [`find`] makes the [`Locus`]es, and [`search`] does these last two steps | |
//! | in one population, [`Support`] adds the classifier and TSel | |
//! | in one with phase, [`Tracts`] takes the haplotypes, and [`Placing`] moves the peaks | the sites around one locus |
//!
//! Where the data are too sparse for that, [`by_site`] makes loci from the p-values of single sites, and
//! from the windows of iHS in [`arrays`].

mod alleles;
pub mod arrays;
pub mod by_site;
mod genome;
mod lengths;
mod measures;
mod model;
mod peaks;
mod placing;
mod search;
pub mod simulated;
mod support;
mod tracts;
mod walker;

pub use alleles::{Lead, Leads, Standards};
pub use genome::{Genome, Layout};
pub use measures::{Measure, Measurer, Measures};
pub use model::{Data, Kind, Line, Model, Track};
pub use peaks::{Findings, Locus, find, q_values};
pub use placing::Placing;
pub use search::{SHORT, Search, search};
pub use support::{Readings, Support};
pub use tracts::{Candidate, MOST_HAPLOTYPES, Tracts};
pub use walker::{Observed, Rows, Walker};

/// The bases in a segment.
pub const SEGMENT: i64 = 10_000;
/// A locus is claimed if its q-value is at most this.
pub const LEVEL: f64 = 0.05;
/// No standard deviation among alleles is taken to be less than this.
const LEAST_SPREAD: f64 = 0.03;

/// The segment of a position, which counts from 1.
fn bin(pos: i64) -> i64 {
    (pos - 1).div_euclid(SEGMENT)
}
