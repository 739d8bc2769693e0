//! All tests are one binary, since each binary links DataFusion again.

mod bayenv;
mod bookkeeping;
mod classifier;
mod command;
#[cfg(target_os = "linux")]
mod crashes;
mod engine;
mod environment;
mod export;
mod filters;
mod flow;
mod format_1;
mod formats;
mod fst;
mod genes;
mod genomes;
mod given_times;
mod individuals;
mod islands;
mod kernels;
mod lake;
mod loci;
mod low_coverage;
#[cfg(target_os = "linux")]
mod nodes;
mod options;
mod pages;
mod pinned;
mod pools;
mod qc;
mod remote;
mod report;
mod robustness;
mod rooms;
mod scans;
mod sharing;
mod simulator;
mod sql;
mod support;
mod tsel;
mod typed;
mod workers;
