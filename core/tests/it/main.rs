//! The crate's tests, as one binary.

mod bayenv;
mod cline;
mod columns;
mod counts;
mod ehh;
mod factors;
mod folded;
mod kernels;
mod likelihoods;
mod loci;
mod peers;
mod qc;
mod sharing;
mod support;
mod times;
mod tracts;
mod windows;
