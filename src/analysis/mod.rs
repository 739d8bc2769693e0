//! The built-in scans, each on the [`crate::engine`], and the main job that runs them all.
//!
//! ```no_run
//! use sweeplake::analysis::{Reuse, SelectionOptions, Study, fst::FstOptions};
//!
//! # fn main() -> sweeplake::Result<()> {
//! let session = sweeplake::Session::new()?;
//! let mut lake = sweeplake::Lake::open("lake")?;
//! let mut study = Study::new(&session, &mut lake, &SelectionOptions::default())?;
//! study.fst(&FstOptions { alpha: 0.01, ..FstOptions::default() }, Reuse::Identical)?;
//! # Ok(())
//! # }
//! ```

pub mod beta;
mod candidates;
pub mod classify;
pub mod clr;
mod comparisons;
pub mod divergence;
pub mod diversity;
pub mod env;
pub mod factors;
pub mod finemap;
pub mod fst;
pub mod h12;
mod haplotypes;
pub mod ihs;
pub mod loci;
pub mod pbs;
mod per_base;
mod pools;
pub mod qc;
pub mod registry;
pub mod scan;
pub mod sharing;
pub mod tmrca;
pub mod tsel;
pub mod xpehh;

use classify::{Classify, ClassifyOptions};
pub use comparisons::PairOptions;
use env::{Design, EnvOptions};
pub use registry::Builtin;

use crate::Result;
use crate::engine::Coverage;
pub use crate::engine::{Rates, Reuse, Selection, SelectionOptions, Status, Step, Study, Thresholds};
use crate::method::trendsetter::Classifier;

impl Study<'_> {
    pub fn fst(&mut self, options: &fst::FstOptions, reuse: Reuse) -> Result<Step> {
        Ok(self.run(&fst::Fst::new(self, options)?, reuse)?.swap_remove(0))
    }

    /// Reads and checks what `env` needs.
    pub fn design(&self, options: &EnvOptions) -> Result<Design> {
        Design::read(self, options)
    }

    pub fn env(&mut self, design: &Design, reuse: Reuse) -> Result<Step> {
        Ok(self.run(design, reuse)?.swap_remove(0))
    }

    pub fn tmrca(&mut self, options: &tmrca::TmrcaOptions, reuse: Reuse) -> Result<Vec<Step>> {
        self.run(&tmrca::Tmrca::new(self, options)?, reuse)
    }

    /// Scores each population, first making its features if the lake lacks them.
    pub fn tsel(&mut self, options: &tsel::TselOptions, reuse: Reuse) -> Result<Vec<Step>> {
        self.run(&tsel::Tsel::new(self, options)?, reuse)
    }

    pub fn classify(&mut self, options: &ClassifyOptions, reuse: Reuse) -> Result<Vec<Step>> {
        self.run(&Classify::new(self, options)?, reuse)
    }

    /// As [`Self::classify`], with a classifier in place of `options.model`; it may use statistics of your own.
    pub fn classify_with(
        &mut self,
        given: Option<&Classifier>,
        options: &ClassifyOptions,
        reuse: Reuse,
    ) -> Result<Vec<Step>> {
        self.run(&Classify::with(self, given.cloned(), options)?, reuse)
    }

    /// What the scans that need whole-genome data ask of a contig.
    fn coverage(&self, allow_sparse: bool) -> Result<Coverage> {
        let allowed = allow_sparse || self.options.value("allow-sparse", None)?.unwrap_or(false);
        Ok(Coverage::whole_genome(allowed))
    }
}

/// A parameter as a sentence shows it.
fn shown(value: &serde_json::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}
