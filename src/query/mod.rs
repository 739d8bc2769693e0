//! SQL over lakes: their tables and views in a DataFusion session.

mod best;
mod catalog;
pub mod cookbook;
mod order;
mod segments;
mod signals;
mod tables;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::{MemorySchemaProvider, SchemaProvider};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::DataFusionError;
use datafusion::execution::context::SQLOptions;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{FunctionRegistry, SessionStateBuilder};
use datafusion::logical_expr::{LogicalPlan, SubqueryAlias, TableScan};
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};

pub(crate) use catalog::Views;
use catalog::add_lake;
pub(crate) use catalog::{CANDIDATES_OF_LOCI, has_loci};
pub use catalog::{VIEWS, register};
pub use order::chrom_order;
pub use signals::kinds as signal_kinds;
pub(crate) use tables::Inline;
use tables::files;

use crate::error::{WithPath, require};
use crate::flow::{blocking, until_cancelled};
use crate::import::typed::read_table;
use crate::lake::{Batches, Lake};
use crate::{Error, Result, Session};

/// A DataFusion session that holds a lake's tables and views as they were at one moment, and cannot change anything.
#[derive(Clone)]
pub struct Query {
    session: Session,
    context: SessionContext,
    inline: Inline,
    /// The main lake, and then those attached.
    lakes: Vec<Lake>,
}

impl Query {
    pub fn new(session: &Session, lake: &Lake) -> Result<Self> {
        Self::local(session, lake, Views::Stored)
    }

    /// With `evidence` and `candidates` computed from the results under them, even if they are stored.
    pub fn live(session: &Session, lake: &Lake) -> Result<Self> {
        Self::local(session, lake, Views::Live)
    }

    /// The same lake with only the results that the views show, in every table.
    pub(crate) fn of_shown(&self) -> Result<Cow<'_, Self>> {
        let manifest = self.lake().manifest();
        if manifest.shown().count() == manifest.results.len() {
            return Ok(Cow::Borrowed(self));
        }
        Self::local(&self.session, self.lake(), Views::Only).map(Cow::Owned)
    }

    fn local(session: &Session, lake: &Lake, views: Views) -> Result<Self> {
        let mut config =
            SessionConfig::new().with_target_partitions(rayon::current_num_threads()).with_information_schema(true);
        let mut runtime = RuntimeEnvBuilder::new();
        if let Some(bytes) = session.memory_limit {
            runtime = runtime.with_memory_pool(Arc::new(FairSpillPool::new(bytes)));
            // A hash join cannot spill, and each sort sets memory aside for its merge.
            config.options_mut().optimizer.prefer_hash_join = false;
            config = config.with_sort_spill_reservation_bytes((bytes / 256).min(10 << 20));
        }
        let state = SessionStateBuilder::new_with_default_features()
            .with_config(config)
            .with_runtime_env(runtime.build_arc()?)
            .with_physical_optimizer_rule(Arc::new(segments::GroupBySegment));
        Self::in_context(session, lake, state.build().into(), Inline::Memory, views)
    }

    pub(crate) fn in_context(
        session: &Session,
        lake: &Lake,
        context: SessionContext,
        inline: Inline,
        views: Views,
    ) -> Result<Self> {
        let lakes = vec![session.block_on(add_lake(&context, lake, inline, views))?];
        Ok(Self { session: session.clone(), context, inline, lakes })
    }

    /// The lake as the queries see it.
    pub fn lake(&self) -> &Lake {
        &self.lakes[0]
    }

    /// Adds another lake, whose tables are then `name.fst`, `name.evidence` and so on.
    pub fn attach(&mut self, name: &str, lake: &Lake) -> Result<()> {
        let (name, catalog) = (identifier(name)?, self.context.catalog("datafusion").expect("it is the default"));
        require!(catalog.schema(&name).is_none() && name != "information_schema", "the name {name:?} is taken");
        // Its views are planned apart, so that they read its own tables.
        let apart = SessionContext::new_with_config_rt(self.context.copied_config(), self.context.runtime_env());
        self.lakes.push(self.session.block_on(add_lake(&apart, lake, self.inline, Views::Stored))?);
        let own = apart.catalog("datafusion").and_then(|catalog| catalog.schema("public"));
        catalog.register_schema(
            &name,
            own.unwrap_or_else(|| Arc::new(MemorySchemaProvider::new()) as Arc<dyn SchemaProvider>),
        )?;
        Ok(())
    }

    /// Adds a Parquet file, or a text table with a header, under a name.
    pub fn add_table(&mut self, name: &str, path: &Path) -> Result<()> {
        let name = identifier(name)?;
        require!(
            !self.context.table_exist(name.as_str())?,
            "there is already a table {name:?}\n  help: give yours another name"
        );
        let provider = if path
            .extension()
            .is_some_and(|end| end.eq_ignore_ascii_case("parquet") || end.eq_ignore_ascii_case("pq"))
        {
            let url = url::Url::from_file_path(path.canonicalize().at(path)?).ok().filter(|_| path.is_file());
            let unreadable =
                |problem: String| Error::in_file(&path.to_string_lossy(), problem, "give one whole Parquet file");
            let url = url.ok_or_else(|| unreadable("this is not a file".into()))?;
            let stored = crate::lake::StoredFile::open(path).map_err(|_| unreadable("this is not Parquet".into()))?;
            files(&[url.into()], stored.schema().clone())?
        } else {
            self.inline.provider(read_table(path)?)?
        };
        self.context.register_table(name.as_str(), provider)?;
        Ok(())
    }

    fn plan(&self, sql: &str) -> Result<DataFrame> {
        let read_only = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false);
        Ok(self.session.block_on(self.context.sql_with_options(sql, read_only))?)
    }

    /// The tables and views that a statement reads, itself or through views.
    pub fn tables_in(&self, sql: &str) -> Result<BTreeSet<String>> {
        let mut names = BTreeSet::new();
        self.plan(sql)?.logical_plan().apply_with_subqueries(|node| {
            // A view, and a table with no rows, is in the plan under its name as an alias.
            if let LogicalPlan::TableScan(TableScan { table_name: name, .. })
            | LogicalPlan::SubqueryAlias(SubqueryAlias { alias: name, .. }) = node
            {
                names.insert(name.table().to_owned());
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        names.retain(|name| self.context.table_exist(name.as_str()).unwrap_or(false));
        Ok(names)
    }

    /// Plans one statement, and returns the schema and the stream of its rows.
    pub fn run(&self, sql: &str) -> Result<(SchemaRef, Batches<'static>)> {
        let (state, plan) = self.plan(sql)?.into_parts();
        let stream = self.session.block_on(DataFrame::new(state, self.inline.adapt(plan)?).execute_stream())?;
        let schema = stream.schema();
        let stream = until_cancelled(&self.session, stream);
        let mut batches =
            blocking(self.session.handle().clone(), stream).map(|batch| batch.map_err(with_remedy)).peekable();
        if self.inline == Inline::Plan {
            // Executors hold no file to a version. They have read everything before the first row comes.
            batches.peek();
            for lake in &self.lakes {
                let same = Lake::open(lake.root())?.manifest() == lake.manifest();
                require!(same, "{} changed while the query ran\n  help: run it again", lake.root().display());
            }
        }
        Ok((schema, Box::new(batches)))
    }

    /// All rows of a statement with a small result, as one batch.
    pub fn collect(&self, sql: &str) -> Result<RecordBatch> {
        let (schema, batches) = self.run(sql)?;
        Ok(arrow::compute::concat_batches(&schema, &batches.collect::<Result<Vec<_>>>()?)?)
    }
}

/// Adds `chrom_order` and `best`.
pub(crate) fn add_functions(registry: &mut dyn FunctionRegistry) -> Result<(), DataFusionError> {
    registry.register_udf(Arc::new(order::chrom_order_function()))?;
    registry.register_udaf(Arc::new(best::best_function())).map(drop)
}

fn with_remedy(error: Error) -> Error {
    let Error::Query(inner) = &error else { return error };
    match inner.find_root() {
        DataFusionError::ResourcesExhausted(_) => {
            Error::Invalid(format!("{error}\n  help: raise --memory-limit, or lower --threads"))
        }
        DataFusionError::ParquetError(_) => {
            Error::Lake(format!("{error}\n  help: `sweeplake check` names the damaged file"))
        }
        _ => error,
    }
}

/// A name that SQL can use without quotes.
fn identifier(name: &str) -> Result<String> {
    let plain = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    require!(plain, "{name:?} cannot be a name in SQL\n  help: use a letter, and then letters, digits and _");
    Ok(name.to_lowercase())
}

/// Text as a literal of DataFusion's SQL, in which only the quote is special.
pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
