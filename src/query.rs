//! SQL over a lake: its tables and views in a DataFusion session.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use datafusion::catalog::TableProvider;
use datafusion::datasource::MemTable;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::{ListingOptions, ListingTable, ListingTableConfig, ListingTableUrl};
use datafusion::execution::context::SQLOptions;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use serde_json::json;

use crate::error::WithPath;
use crate::flow::blocking;
use crate::lake::{Batches, Contig, Lake, Manifest};
use crate::table::{Table, floats, integers, texts};
use crate::{Error, Result, Session};

macro_rules! views {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../sql/", $name, ".sql")))),*] };
}

/// Each view's name and query. A view may use those before it.
pub const VIEWS: &[(&str, &str)] = views![
    "variants",
    "genotypes",
    "allele_counts",
    "within_segments",
    "between_segments",
    "evidence",
    "candidates",
    "sweep_sharing"
];

/// A DataFusion session that holds a lake's tables and views, and cannot change anything.
pub struct Query<'a> {
    session: &'a Session,
    context: SessionContext,
}

impl<'a> Query<'a> {
    pub fn new(session: &'a Session, lake: &Lake) -> Result<Self> {
        let config =
            SessionConfig::new().with_target_partitions(rayon::current_num_threads()).with_information_schema(true);
        let mut runtime = RuntimeEnvBuilder::new();
        if let Some(bytes) = session.memory_limit {
            runtime = runtime.with_memory_pool(Arc::new(FairSpillPool::new(bytes)));
        }
        let context = SessionContext::new_with_config_rt(config, runtime.build_arc()?);
        session.block_on(register(&context, lake))?;
        Ok(Self { session, context })
    }

    /// Plans one statement, and returns the schema and the stream of its rows.
    pub fn run(&self, sql: &str) -> Result<(arrow::datatypes::SchemaRef, Batches<'static>)> {
        let read_only = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false);
        let stream = self
            .session
            .block_on(async { self.context.sql_with_options(sql, read_only).await?.execute_stream().await })?;
        Ok((stream.schema(), blocking(self.session.handle().clone(), stream)))
    }

    /// All rows of a statement with a small result, as one batch.
    pub fn collect(&self, sql: &str) -> Result<RecordBatch> {
        let (schema, batches) = self.run(sql)?;
        Ok(arrow::compute::concat_batches(&schema, &batches.collect::<Result<Vec<_>>>()?)?)
    }
}

/// Adds a lake's tables and views to a session of your own.
pub async fn register(context: &SessionContext, lake: &Lake) -> Result<()> {
    let manifest = lake.manifest();
    for &table in Table::ALL.iter().filter(|table| VIEWS.iter().all(|view| view.0 != table.name())) {
        let provider = match table {
            Table::Samples => in_memory(samples(manifest)?)?,
            Table::Populations => in_memory(populations(manifest)?)?,
            Table::Contigs => in_memory(Contig::table(&lake.contigs()?.contigs)?)?,
            Table::Runs => in_memory(runs(manifest)?)?,
            _ => stored(table, &lake.files(table))?,
        };
        context.register_table(table.name(), provider)?;
    }
    for (name, sql) in VIEWS {
        context.register_table(*name, context.sql(sql).await?.into_view())?;
    }
    Ok(())
}

fn in_memory(batch: RecordBatch) -> Result<Arc<dyn TableProvider>> {
    Ok(Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?))
}

fn stored(table: Table, files: &[PathBuf]) -> Result<Arc<dyn TableProvider>> {
    if files.is_empty() {
        return in_memory(RecordBatch::new_empty(table.schema()));
    }
    // A URL keeps `*` or `[` in the lake's path from being read as a glob. A missing or empty file would be read as
    // no rows, so it is an error here.
    let url = |path: &PathBuf| {
        let damaged = || Error::Lake(format!("{} is damaged", path.display()));
        let full = path.canonicalize().at(path)?;
        let url = url::Url::from_file_path(&full).ok().filter(|_| full.metadata().is_ok_and(|file| file.len() > 0));
        Ok(ListingTableUrl::try_new(url.ok_or_else(damaged)?, None)?)
    };
    let config = ListingTableConfig::new_with_multi_paths(files.iter().map(url).collect::<Result<_>>()?)
        .with_listing_options(ListingOptions::new(Arc::new(ParquetFormat::default())))
        .with_schema(table.schema());
    Ok(Arc::new(ListingTable::try_new(config)?))
}

fn samples(manifest: &Manifest) -> Result<RecordBatch> {
    let samples = &manifest.cohort.samples;
    Table::Samples.batch(vec![
        texts(samples.iter().map(|sample| sample.name.as_str())),
        texts(samples.iter().map(|sample| sample.population.as_deref())),
        integers(0..samples.len() as i64),
    ])
}

fn populations(manifest: &Manifest) -> Result<RecordBatch> {
    let names = &manifest.cohort.populations;
    Table::Populations.batch(vec![
        texts(names.iter().map(String::as_str)),
        integers(0..names.len() as i64),
        integers(manifest.cohort.members().iter().map(|members| members.len() as i64)),
    ])
}

fn runs(manifest: &Manifest) -> Result<RecordBatch> {
    let all_files = json!(manifest.sources.iter().map(|source| &source.name).collect::<Vec<_>>());
    let imports =
        manifest.sources.iter().map(|source| ("default", "import", None, json!([source.name]), &source.provenance));
    let results = manifest
        .results
        .iter()
        .map(|r| (&*r.run, &*r.analysis, r.population.as_deref(), all_files.clone(), &r.provenance));
    let rows: Vec<_> = imports.chain(results).collect();
    let as_text = |values: Vec<&serde_json::Value>| {
        texts(values.iter().map(ToString::to_string).collect::<Vec<_>>().iter().map(String::as_str))
    };
    Ok(RecordBatch::try_new(
        Table::Runs.schema(),
        vec![
            texts(rows.iter().map(|row| row.0)),
            texts(rows.iter().map(|row| row.1)),
            texts(rows.iter().map(|row| row.2)),
            texts(rows.iter().map(|row| row.4.version.as_str())),
            as_text(rows.iter().map(|row| &row.4.parameters).collect()),
            as_text(rows.iter().map(|row| &row.3).collect()),
            Arc::new(UInt64Array::from_iter_values(rows.iter().map(|row| row.4.seed))),
            texts(rows.iter().map(|row| row.4.started.as_str())),
            floats(rows.iter().map(|row| row.4.seconds)),
            as_text(rows.iter().map(|row| &row.4.summary).collect()),
        ],
    )?)
}
