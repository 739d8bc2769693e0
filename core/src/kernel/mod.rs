//! The inner loops: slices in, numbers out. All `unsafe` code lives here.
//!
//! Kernels are compiled once for each instruction set and chosen at run time. None fuses a multiply with an add or
//! reorders a sum, so every path gives the same bits. [`reference`] and the tests hold plain twins.

pub mod ages;
pub mod band;
pub mod bits;
pub mod calls;
pub mod carriers;
pub mod chains;
pub mod cholesky;
pub mod codes;
pub mod columns;
pub mod dense;
pub mod dispatch;
pub mod lanes;
pub mod lattice;
mod masks;
pub mod network;
pub mod optimise;
pub mod pairs;
pub mod pbwt;
pub mod product;
pub mod random;
pub mod reference;
pub mod scores;
pub mod smc;
pub mod summary;
pub mod symmetric;
pub mod tilted;
pub mod walk;

pub use dispatch::Isa;

pub use crate::multiversion;
