//! Puts a lake's tables and views in a DataFusion session.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::prelude::SessionContext;

use super::tables::{Inline, files, populations, runs, samples};
use super::{add_functions, signals};
use crate::Result;
use crate::lake::{Contig, Lake, Outcome, Snapshot};
use crate::table::Table;

macro_rules! views {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../sql/", $name, ".sql")))),*] };
}

/// Each view's name and query, but for `evidence`, which is written for the lake's signals. A view may use those
/// before it.
pub const VIEWS: &[(&str, &str)] = views![
    "variants",
    "genotypes",
    "allele_counts",
    "allele_frequencies",
    "regions",
    "candidates",
    "locus_snps",
    "sweep_segments",
    "sweep_sharing"
];

/// The view `candidates` where the lake has a result of `loci`.
pub(crate) const CANDIDATES_OF_LOCI: &str = include_str!("../../sql/candidates_of_loci.sql");

const FORMAT_1_SIGNALS: &str = include_str!("../../sql/format_1_signals.sql");

/// Where the rows of `evidence` and `candidates` come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Views {
    /// From the files that `scan` stored, if they are current.
    Stored,
    /// From the results under them.
    Live,
    /// As `Stored`, and the tables too hold only the results that the views show.
    Only,
}

/// Adds a lake's tables and views, and the functions that they use, to a session of your own. It turns off
/// `enable_join_dynamic_filter_pushdown` there, with which some joins lose rows.
pub async fn register(context: &SessionContext, lake: &Lake) -> Result<()> {
    add_lake(context, lake, Inline::Memory, Views::Stored).await.map(drop)
}

/// Returns the lake as the session sees it.
pub(super) async fn add_lake(context: &SessionContext, lake: &Lake, inline: Inline, views: Views) -> Result<Lake> {
    let mut lake = lake.clone();
    let snapshot = Arc::new(Snapshot::take(&mut lake).await?);
    context.register_object_store(&snapshot.url(), snapshot.clone());
    add_functions(&mut context.clone())?;
    // DataFusion takes a join's filter through a GROUP BY by the names of its keys, and so loses rows where two have one
    // name, as `a.population` and `b.population` do.
    context.state_ref().write().config_mut().options_mut().optimizer.enable_join_dynamic_filter_pushdown = false;
    let catalog = Catalog { context, lake: &lake, snapshot: &snapshot, inline };
    let manifest = lake.manifest();
    for (name, rows) in [
        (Table::Samples.name(), samples(manifest)?),
        (Table::Populations.name(), populations(manifest)?),
        (Table::Contigs.name(), Contig::table(&lake.contigs()?.contigs)?),
        (Table::Runs.name(), runs(manifest)?),
        ("signal_kinds", signals::kinds_table(manifest)?),
        ("signal_populations", signals::populations_table(manifest)?),
    ] {
        context.register_table(name, inline.provider(rows)?)?;
    }
    context.register_table(Table::Sites.name(), catalog.provider(lake.names(Table::Sites), Table::Sites.schema())?)?;
    let is_view = |name: &str| name == Table::Evidence.name() || VIEWS.iter().any(|view| view.0 == name);
    let own_tables = manifest.results.iter().flat_map(Outcome::tables).map(|(name, _)| name);
    let result_tables: BTreeSet<&str> = (Table::ALL.iter().map(|table| table.name()).chain(own_tables))
        .filter(|name| !is_view(name) && context.table_exist(*name).is_ok_and(|exists| !exists))
        .collect();

    // A view holds the files that its tables had when it was planned, so it sees only the results that are shown.
    let shown: Vec<&Outcome> = manifest.shown().collect();
    catalog.set_results(&result_tables, &shown).await?;
    let evidence = signals::evidence(manifest);
    for (name, sql) in VIEWS.iter().copied().chain([(Table::Evidence.name(), evidence.as_str())]) {
        let sql = if name == Table::Candidates.name() && has_loci(&lake) { CANDIDATES_OF_LOCI } else { sql };
        if views == Views::Live || shown.iter().all(|outcome| outcome.file_of(name).is_none()) {
            catalog.set_view(name, sql).await?;
            continue;
        }
        catalog.set_table(name, &shown)?;
        if name == Table::Candidates.name() {
            // Without a limit, the planner drops the order of a view.
            catalog.set_view(name, "SELECT * FROM candidates ORDER BY rank, population LIMIT 1000000000").await?;
        }
    }
    if shown.len() < manifest.results.len() && views != Views::Only {
        catalog.set_results(&result_tables, &manifest.results.iter().collect::<Vec<_>>()).await?;
    }
    Ok(lake)
}

/// Whether the views show a result of `loci`, so that candidates have q-values.
pub(crate) fn has_loci(lake: &Lake) -> bool {
    lake.manifest().shown().any(|outcome| outcome.file(Table::Loci).is_some())
}

struct Catalog<'a> {
    context: &'a SessionContext,
    lake: &'a Lake,
    snapshot: &'a Snapshot,
    inline: Inline,
}

impl Catalog<'_> {
    fn provider(&self, names: Vec<String>, schema: SchemaRef) -> Result<Arc<dyn TableProvider>> {
        if names.is_empty() {
            return self.inline.provider(RecordBatch::new_empty(schema));
        }
        files(&names.iter().map(|name| self.snapshot.file_url(name)).collect::<Vec<_>>(), schema)
    }

    fn set(&self, name: &str, provider: Arc<dyn TableProvider>) -> Result<()> {
        self.context.deregister_table(name)?;
        self.context.register_table(name, provider)?;
        Ok(())
    }

    async fn set_view(&self, name: &str, sql: &str) -> Result<()> {
        self.set(name, self.context.sql(sql).await?.into_view())
    }

    /// A table that is not built in has the columns of its newest file.
    fn set_table(&self, name: &str, results: &[&Outcome]) -> Result<()> {
        let names: Vec<String> = results.iter().filter_map(|outcome| outcome.file_of(name)).map(String::from).collect();
        let schema = match (Table::named(name), names.last()) {
            (Some(table), _) => table.schema(),
            (None, Some(newest)) => {
                Arc::new(arrow::datatypes::Schema::new(self.lake.stored(newest)?.schema().fields().clone()))
            }
            (None, None) => return Ok(()),
        };
        self.set(name, self.provider(names, schema)?)
    }

    /// Gives each table the rows of these results.
    async fn set_results(&self, tables: &BTreeSet<&str>, results: &[&Outcome]) -> Result<()> {
        let signals = Table::Signals.name();
        let others = || tables.iter().filter(|&&name| name != signals);
        let lacks_signals =
            |outcome: &&Outcome| outcome.file_of(signals).is_none() && !outcome.all_signals().is_empty();
        let derived: Vec<&Outcome> = results.iter().copied().filter(lacks_signals).collect();
        self.set_table(signals, results)?;
        if !derived.is_empty() {
            others().try_for_each(|name| self.set_table(name, &derived))?;
            self.set_view(signals, &format!("SELECT * FROM signals UNION ALL SELECT * FROM ({FORMAT_1_SIGNALS})"))
                .await?;
        }
        others().try_for_each(|name| self.set_table(name, results))
    }
}
