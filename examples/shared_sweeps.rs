//! Which sweeps do populations share? It scans a VCF into a lake, and asks in a DataFusion session of its own.
//!
//! `cargo run --release --example shared_sweeps -- cohort.vcf.gz populations.tsv lake`

use std::path::PathBuf;

use datafusion::prelude::SessionContext;
use sweeplake::analysis::classify::ClassifyOptions;
use sweeplake::analysis::{Reuse, SelectionOptions, Study};
use sweeplake::import::{ImportOptions, import};
use sweeplake::query::cookbook::Recipe;
use sweeplake::{Error, Lake, Result, Session};

fn main() -> Result<()> {
    let arguments: Vec<PathBuf> = std::env::args_os().skip(1).map(Into::into).collect();
    let [genotypes, popmap, root] = arguments.as_slice() else {
        return Err(Error::Invalid("give a VCF, a population map and a lake".into()));
    };
    let session = Session::new()?;
    Lake::open_or_create(root, |lake| {
        import(&session, lake, std::slice::from_ref(genotypes), Some(popmap), &ImportOptions::default())?;
        let options = ClassifyOptions { replicates: 200, ..ClassifyOptions::default() };
        Study::new(&session, lake, &SelectionOptions::default())?.classify(&options, Reuse::SameSites)?;

        let by_chance = Recipe::named("sharing_by_chance")?.sql(&lake.manifest().cohort, &[])?;
        session.block_on(async {
            let context = SessionContext::new();
            sweeplake::query::register(&context, lake).await?;
            context
                .sql("SELECT * FROM sweep_sharing WHERE segments > 0 ORDER BY class, population_a")
                .await?
                .show()
                .await?;
            Ok(context.sql(&by_chance).await?.show().await?)
        })
    })
}
