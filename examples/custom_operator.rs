//! An operator of your own, between a reader and your own DataFusion session: each population's private alleles.
//!
//! `cargo run --release --example custom_operator -- cohort.vcf.gz populations.tsv`

use std::path::PathBuf;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::record_batch::RecordBatch;
use datafusion::prelude::SessionContext;
use futures::TryStreamExt;
use sweeplake::flow::{Emit, Operator, apply, map_batches};
use sweeplake::import::{ImportOptions, stream};
use sweeplake::lake::Batches;
use sweeplake::sites::AlleleCounts;
use sweeplake::table::{Columns, integers, texts};
use sweeplake::{Error, Result, Session};

/// Gives a row for each allele that only one population has. It holds one batch.
#[derive(Debug)]
struct PrivateAlleles {
    populations: Vec<String>,
}

impl Operator for PrivateAlleles {
    fn name(&self) -> &str {
        "private alleles"
    }

    fn columns(&self) -> Vec<&str> {
        [&["site"], AlleleCounts::COLUMNS].concat()
    }

    fn schema(&self, _: &SchemaRef) -> SchemaRef {
        Arc::new(Schema::new(vec![
            Field::new("site", DataType::Int64, false),
            Field::new("population", DataType::Utf8, false),
        ]))
    }

    fn run(&self, input: Batches, emit: Emit) -> Result<()> {
        map_batches(input, emit, |batch| {
            let (counts, mut found) = (AlleleCounts::new(batch, self.populations.len())?, Vec::new());
            for (row, &site) in batch.integers("site")?.iter().enumerate() {
                for allele in 0..counts.alleles(row) {
                    let mut carriers =
                        (0..self.populations.len()).filter(|&population| counts.of(row, population)[allele] > 0);
                    if let (Some(only), None) = (carriers.next(), carriers.next()) {
                        found.push((site, self.populations[only].as_str()));
                    }
                }
            }
            let columns = vec![integers(found.iter().map(|row| row.0)), texts(found.iter().map(|row| row.1))];
            Ok(RecordBatch::try_new(self.schema(&batch.schema()), columns)?)
        })
    }
}

fn main() -> Result<()> {
    let arguments: Vec<PathBuf> = std::env::args_os().skip(1).map(Into::into).collect();
    let [genotypes, popmap] = arguments.as_slice() else {
        return Err(Error::Invalid("give a VCF and a population map".into()));
    };
    let session = Session::new()?;
    let (cohort, sites) = stream(&session, genotypes, Some(popmap), ImportOptions::default())?;
    session.block_on(async {
        let private = apply(Arc::new(PrivateAlleles { populations: cohort.populations }), sites);
        let schema = private.schema();
        let context = SessionContext::new();
        context.register_batch(
            "private",
            arrow::compute::concat_batches(&schema, &private.try_collect::<Vec<_>>().await?)?,
        )?;
        Ok(context
            .sql("SELECT population, count(*) AS alleles FROM private GROUP BY 1 ORDER BY 1")
            .await?
            .show()
            .await?)
    })
}
