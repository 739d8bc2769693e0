//! Genome-wide FST straight from a VCF, with no lake: a reader's batches flow through one operator.
//!
//! `cargo run --release --example streaming_fst -- cohort.vcf.gz populations.tsv` gives the weighted estimate of
//! `vcftools --weir-fst-pop`, except that sites at which a whole population is uncalled still count.

use std::path::PathBuf;
use std::sync::Arc;

use futures::TryStreamExt;
use sweeplake::analysis::fst::FstOperator;
use sweeplake::flow::apply;
use sweeplake::import::{ImportOptions, stream};
use sweeplake::method::fst::Estimator;
use sweeplake::table::Columns;
use sweeplake::{Error, Result, Session};

fn main() -> Result<()> {
    let arguments: Vec<PathBuf> = std::env::args_os().skip(1).map(Into::into).collect();
    let [genotypes, popmap] = arguments.as_slice() else {
        return Err(Error::Invalid("give a VCF and a population map".into()));
    };
    let session = Session::new()?;
    let (cohort, sites) = stream(&session, genotypes, Some(popmap), ImportOptions::default())?;
    let all_populations = cohort.populations.len();
    let operator = FstOperator {
        estimator: Estimator::WeirCockerham,
        populations: (0..all_populations).collect(),
        all_populations,
    };

    session.block_on(async {
        let (mut estimates, mut numerator, mut denominator) = (apply(Arc::new(operator), sites), 0.0, 0.0);
        while let Some(batch) = estimates.try_next().await? {
            numerator += batch.floats("numerator")?.iter().flatten().sum::<f64>();
            denominator += batch.floats("denominator")?.iter().flatten().sum::<f64>();
        }
        println!("FST over {all_populations} populations: {:.6}", numerator / denominator);
        Ok(())
    })
}
