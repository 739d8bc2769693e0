//! A lake's tables and views as DataFusion's providers.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::{ListingOptions, ListingTable, ListingTableConfig, ListingTableUrl};
use datafusion::datasource::{MemTable, ViewTable};
use datafusion::logical_expr::{EmptyRelation, LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::{SessionContext, col, lit};
use serde_json::json;

use super::add_functions;
use crate::lake::{Contig, Lake, Manifest, Snapshot};
use crate::table::{Table, floats, integers, texts};
use crate::{Error, Result};

macro_rules! views {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../sql/", $name, ".sql")))),*] };
}

/// Each view's name and query. A view may use those before it.
pub const VIEWS: &[(&str, &str)] = views![
    "variants",
    "genotypes",
    "allele_counts",
    "within_segments",
    "between_segments",
    "evidence",
    "regions",
    "candidates",
    "sweep_segments",
    "sweep_sharing"
];

/// Adds a lake's tables and views, and the functions that they use, to a session of your own.
pub async fn register(context: &SessionContext, lake: &Lake) -> Result<()> {
    add_lake(context, lake, Inline::Memory).await.map(drop)
}

/// Returns the lake as the session sees it.
pub(super) async fn add_lake(context: &SessionContext, lake: &Lake, inline: Inline) -> Result<Lake> {
    let mut lake = lake.clone();
    let snapshot = Arc::new(Snapshot::take(&mut lake).await?);
    context.register_object_store(&snapshot.url(), snapshot.clone());
    add_functions(&mut context.clone())?;
    let manifest = lake.manifest();
    for &table in Table::ALL.iter().filter(|table| VIEWS.iter().all(|view| view.0 != table.name())) {
        let urls: Vec<String> = lake.names(table).iter().map(|name| snapshot.file_url(name)).collect();
        let provider = match table {
            Table::Samples => inline.provider(samples(manifest)?)?,
            Table::Populations => inline.provider(populations(manifest)?)?,
            Table::Contigs => inline.provider(Contig::table(&lake.contigs()?.contigs)?)?,
            Table::Runs => inline.provider(runs(manifest)?)?,
            _ if urls.is_empty() => inline.provider(RecordBatch::new_empty(table.schema()))?,
            _ => files(&urls, table.schema())?,
        };
        context.register_table(table.name(), provider)?;
    }
    for (name, sql) in VIEWS {
        context.register_table(*name, context.sql(sql).await?.into_view())?;
    }
    Ok(lake)
}

/// How a small table is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Inline {
    Memory,
    /// As literals in the plan, which can be sent to a cluster.
    #[cfg_attr(not(feature = "cluster"), allow(dead_code))]
    Plan,
}

impl Inline {
    /// Ballista never ends a union with a `SELECT` that has no `FROM`, so each such is given a row of literals to read.
    pub fn adapt(self, plan: LogicalPlan) -> Result<LogicalPlan> {
        if self == Self::Memory {
            return Ok(plan);
        }
        let with_row = |node| match node {
            LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: true, .. }) => {
                LogicalPlanBuilder::values(vec![vec![lit(true)]])?.build().map(Transformed::yes)
            }
            other => Ok(Transformed::no(other)),
        };
        Ok(plan.transform_up_with_subqueries(with_row)?.data)
    }

    pub fn provider(self, batch: RecordBatch) -> Result<Arc<dyn TableProvider>> {
        let schema = Arc::new(DFSchema::try_from(batch.schema())?);
        let plan = match (self, batch.num_rows()) {
            // The optimiser drops what reads an empty relation.
            (Self::Memory, 0) => LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: false, schema }),
            (Self::Memory, _) => return Ok(Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?)),
            // An empty relation loses its columns when it is sent, so it goes as a row of nulls that is filtered out.
            (Self::Plan, rows) => {
                let cell = |row: usize, column: &arrow::array::ArrayRef| match row < rows {
                    true => ScalarValue::try_from_array(column, row).map(lit),
                    false => ScalarValue::try_from(column.data_type()).map(lit),
                };
                let row = |row: usize| {
                    batch.columns().iter().map(|column| cell(row, column)).chain([Ok(lit(row < rows))]).collect()
                };
                let names = schema
                    .fields()
                    .iter()
                    .zip(1..)
                    .map(|(field, number)| col(format!("column{number}")).alias(field.name()));
                let values = LogicalPlanBuilder::values((0..rows.max(1)).map(row).collect::<Result<_, _>>()?)?;
                values.filter(col(format!("column{}", batch.num_columns() + 1)))?.project(names)?.build()?
            }
        };
        Ok(Arc::new(ViewTable::new(plan, None)))
    }
}

/// Parquet files by their URLs, in which `*` or `[` is no glob.
pub(super) fn files(urls: &[String], schema: SchemaRef) -> Result<Arc<dyn TableProvider>> {
    let listed = |url: &String| {
        let url = url::Url::parse(url).map_err(|error| Error::Invalid(format!("{url}: {error}")))?;
        Ok(ListingTableUrl::try_new(url, None)?)
    };
    let config = ListingTableConfig::new_with_multi_paths(urls.iter().map(listed).collect::<Result<_>>()?)
        .with_listing_options(ListingOptions::new(Arc::new(ParquetFormat::default())).with_file_extension(""))
        .with_schema(schema);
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
