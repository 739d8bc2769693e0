//! The loci that TSel scores, from a stored table or from a query.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::compute::{cast, filter_record_batch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use ndarray::Array2;

use crate::error::require;
use crate::flow::{Emit, Spill, source};
use crate::lake::{Batches, Lake, StoredFile, WorkDir};
use crate::method::tsel::FEATURES;
use crate::query::Query;
use crate::table::{Columns, SEGMENT_BP, Table, UNPLACED, floats};
use crate::{Error, Result, Session};

/// Columns of a query that place a row and are not features.
const KEYS: [&str; 8] = ["population", "chrom", "bin", "pos", "start_pos", "end_pos", "site", "run"];

/// Rows of `chrom`, `bin`, `start_pos` and the features, sorted by position, that can be read many times.
#[derive(Clone, Debug)]
pub(super) struct Loci {
    pub names: Vec<String>,
    /// The features whose logs the trim judges.
    pub trim_keys: Vec<usize>,
    origin: Origin,
}

#[derive(Clone, Debug)]
enum Origin {
    Tmrca(StoredFile),
    Diversity(StoredFile),
    /// A query's rows, the folder that holds them, and the population to keep if they have that column.
    Query(Arc<(Spill, WorkDir)>, String),
}

/// The name under which a query's feature is kept, which no other column has.
fn slot(index: usize) -> String {
    format!("feature_{index}")
}

impl Loci {
    pub fn stored(table: Table, file: StoredFile) -> Self {
        match table {
            Table::Diversity => Self {
                names: ["pi", "theta_w", "tajima_d"].map(String::from).into(),
                trim_keys: vec![0, 1],
                origin: Origin::Diversity(file),
            },
            _ => Self { names: FEATURES.map(String::from).into(), trim_keys: vec![0, 2], origin: Origin::Tmrca(file) },
        }
    }

    /// Runs a query that gives `chrom`, one of `start_pos`, `pos` and `bin`, numeric features, and perhaps `population`.
    pub fn query(session: &Session, lake: &Lake, sql: &str, trim_by: &[String]) -> Result<Self> {
        let (query, sql) = (Query::new(session, lake)?, sql.trim().trim_end_matches(';'));
        let (schema, _) = query.run(&format!("SELECT * FROM ({sql}\n) LIMIT 0"))?;
        let has = |name: &str| schema.column_with_name(name).is_some();
        let position =
            ["start_pos", "pos"].into_iter().find(|name| has(name)).map(|name| format!("CAST({name} AS BIGINT)"));
        let position = position.or(has("bin")
            .then(|| format!("CAST(bin AS BIGINT) * CASE WHEN chrom = '{UNPLACED}' THEN 1 ELSE {SEGMENT_BP} END + 1")));
        let position = position.filter(|_| has("chrom")).ok_or_else(|| {
            Error::Invalid("--features-sql must give `chrom`, and `pos`, `start_pos` or `bin`".into())
        })?;
        let features = schema
            .fields()
            .iter()
            .filter(|field| field.data_type().is_numeric() && !KEYS.contains(&field.name().as_str()));
        let names: Vec<String> = features.map(|field| field.name().clone()).collect();
        require!(
            (1..=500).contains(&names.len()),
            "--features-sql must give from 1 to 500 numeric columns besides the position"
        );
        let key = |name: &String| {
            names
                .iter()
                .position(|known| known == name)
                .ok_or_else(|| Error::Invalid(format!("--trim-by {name:?} is not a feature of the query")))
        };
        let trim_keys = trim_by.iter().map(key).collect::<Result<_>>()?;

        let mut columns: Vec<String> = ["chrom", "population"]
            .into_iter()
            .filter(|name| has(name))
            .map(|name| format!("CAST({name} AS VARCHAR) AS {name}"))
            .collect();
        columns.push(format!("{position} AS start_pos"));
        columns.extend(
            names
                .iter()
                .enumerate()
                .map(|(index, name)| format!("CAST(\"{}\" AS DOUBLE) AS {}", name.replace('"', "\"\""), slot(index))),
        );
        // Sorting on every column makes the order, and so the fit, the same on any number of threads.
        let (schema, batches) = query.run(&format!(
            "SELECT *, (start_pos - 1) / CASE WHEN chrom = '{UNPLACED}' THEN 1 ELSE {SEGMENT_BP} END AS bin FROM (SELECT {} FROM ({sql}\n)) \
             WHERE chrom IS NOT NULL AND start_pos IS NOT NULL ORDER BY chrom, start_pos, {}",
            columns.join(", "),
            (0..names.len()).map(slot).collect::<Vec<_>>().join(", "),
        ))?;
        let plain = |field: &Arc<Field>| {
            Field::new(
                field.name(),
                if field.data_type().is_numeric() { field.data_type().clone() } else { DataType::Utf8 },
                true,
            )
        };
        let schema: SchemaRef = Arc::new(Schema::new(schema.fields().iter().map(plain).collect::<Vec<_>>()));
        let (target, batches) = (schema.clone(), std::sync::Mutex::new(batches));
        let copy = move |_, emit: Emit| {
            for batch in batches.lock().iter_mut().flat_map(|batches| &mut **batches) {
                let batch = batch?;
                let columns =
                    batch.columns().iter().zip(target.fields()).map(|(column, field)| cast(column, field.data_type()));
                emit(RecordBatch::try_new(target.clone(), columns.collect::<Result<_, _>>()?)?)?;
            }
            Ok(())
        };
        let work = lake.work_dir()?;
        let spill = Spill::write(session, &source(schema, 1, Arc::new(copy))?, work.path())?;
        Ok(Self { names, trim_keys, origin: Origin::Query(Arc::new((spill, work)), String::new()) })
    }

    /// A query's loci for one population.
    pub fn of(&self, population: &str) -> Self {
        let mut loci = self.clone();
        if let Origin::Query(_, name) = &mut loci.origin {
            population.clone_into(name);
        }
        loci
    }

    pub fn read(&self) -> Result<Batches<'_>> {
        let names = ["chrom", "start_pos", "bin"].into_iter().chain(self.names.iter().map(String::as_str));
        match &self.origin {
            Origin::Tmrca(file) => file.read(&names.collect::<Vec<_>>(), 0..file.rows()),
            Origin::Diversity(file) => file.read(&names.chain(["callable"]).collect::<Vec<_>>(), 0..file.rows()),
            Origin::Query(stored, population) => Ok(Box::new(stored.0.read().map(move |batch| {
                let batch = batch?;
                let Ok(populations) = batch.texts("population") else { return Ok(batch) };
                Ok(filter_record_batch(
                    &batch,
                    &populations.iter().map(|name| Some(name == Some(population))).collect(),
                )?)
            }))),
        }
    }

    /// A batch's features, a row a locus. A locus with any missing value has NaN first.
    pub fn matrix(&self, batch: &RecordBatch) -> Result<Array2<f64>> {
        let mut matrix = Array2::zeros((batch.num_rows(), self.names.len()));
        for (index, name) in self.names.iter().enumerate() {
            let column = match &self.origin {
                Origin::Query(..) => batch.named(&slot(index))?.clone(),
                // A window with no SNP has no D, but it is just what the scan is for.
                Origin::Diversity(_) => floats(batch.floats(name)?.iter().map(|value| value.unwrap_or(0.0))),
                Origin::Tmrca(_) => batch.named(name)?.clone(),
            };
            let column = arrow::array::AsArray::as_primitive::<arrow::datatypes::Float64Type>(&column);
            for (row, &value) in column.values().iter().enumerate() {
                let usable = column.is_valid(row) && value.is_finite();
                matrix[(row, if usable { index } else { 0 })] += if usable { value } else { f64::NAN };
            }
        }
        if matches!(self.origin, Origin::Diversity(_)) {
            // As with times, a window that is mostly masked is too noisy to score.
            let callable = batch.integers("callable")?.iter().zip(matrix.column_mut(0));
            callable.filter(|(bases, _)| 2 * **bases < SEGMENT_BP).for_each(|(_, first)| *first = f64::NAN);
        }
        Ok(matrix)
    }
}
