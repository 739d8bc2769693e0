//! All tests are one binary, since each binary links DataFusion again.

mod bayenv;
mod classifier;
mod export;
mod filters;
mod flow;
mod formats;
mod fst;
mod genomes;
mod given_times;
mod kernels;
mod lake;
mod remote;
mod robustness;
mod simulator;
mod sql;
mod support;
mod tsel;
mod typed;
