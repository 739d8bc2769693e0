//! The science: pure functions of numbers, with no I/O and no knowledge of the engine.
//!
//! The classic scans take one contig at a time, and their memory does not grow with it.
//!
//! | Scan | Takes | Start at |
//! |---|---|---|
//! | iHS and nSL | a [`snps::Source`] | [`ehh::ihs`], then [`standardise::ByFrequency`] |
//! | XP-EHH and XP-nSL | two sources | [`ehh::xpehh`], then [`standardise::Moments`] |
//! | H12 | a source | [`h12::h12`] |
//! | iSAFE | a source of one region | [`isafe::isafe`] |
//! | PBS, dxy | [`snps::Counts`] | [`divergence::Pbs`], [`divergence::differences`] |
//! | CLR | counts | [`clr`] |
//! | Beta | counts | [`beta::Beta`] |

pub mod bayenv;
pub mod beta;
pub mod cline;
pub mod clr;
pub mod divergence;
pub mod diversity;
pub mod ehh;
pub mod factors;
pub mod fst;
pub mod h12;
pub mod isafe;
pub mod likelihoods;
pub mod loci;
mod paralogs;
pub mod qc;
mod quantiles;
pub mod sharing;
pub mod snps;
pub mod standardise;
pub mod trendsetter;
pub mod tsel;
