//! All tests are one binary, since each binary links DataFusion again.

mod bayenv;
mod classifier;
mod command;
#[cfg(target_os = "linux")]
mod crashes;
mod environment;
mod export;
mod filters;
mod flow;
mod formats;
mod fst;
mod genes;
mod genomes;
mod given_times;
mod islands;
mod kernels;
mod lake;
mod remote;
mod report;
mod robustness;
mod simulator;
mod sql;
mod support;
mod tsel;
mod typed;
mod workers;
