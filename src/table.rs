//! The tables, whose Arrow schemas are read from the files in `schemas/`, and helpers to fill and read their columns.

use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int64Array, PrimitiveArray, RecordBatch, StringArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{DataType, Field, Float64Type, Int64Type, Schema, SchemaRef};

use crate::{Error, Result};

/// Bases in a segment, the unit on which all evidence is joined.
pub const SEGMENT_BP: i64 = 10_000;
/// The chromosome of loci that have no position.
pub const UNPLACED: &str = "unplaced";

/// The segment of a position. Unplaced loci are not known to be linked, so each is its own.
pub fn segment(chrom: &str, pos: i64) -> i64 {
    if chrom == UNPLACED { pos - 1 } else { (pos - 1) / SEGMENT_BP }
}

macro_rules! tables {
    ($($table:ident $name:literal),* $(,)?) => {
        /// A table or view that SQL can name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Table { $($table),* }

        impl Table {
            pub const ALL: &[Self] = &[$(Self::$table),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$table => $name),* }
            }

            /// The table's file in `schemas/`.
            pub fn description(self) -> &'static str {
                match self { $(Self::$table => include_str!(concat!("../schemas/", $name, ".tsv"))),* }
            }
        }
    };
}

tables! {
    Samples "samples", Populations "populations", Contigs "contigs", Sites "sites", Runs "runs",
    Fst "fst", FstEnvelope "fst_envelope", FstFdist "fst_fdist", FstWindows "fst_windows", FstPairs "fst_pairs",
    Omega "omega", Xtx "xtx", BayesFactors "bayes_factors",
    Diversity "diversity", Tmrca "tmrca", TmrcaFeatures "tmrca_features", Tsel "tsel", Histories "histories",
    Sweeps "sweeps", ClassProbabilities "class_probabilities", SweepFit "sweep_fit",
    ClassifierChecks "classifier_checks", Genes "genes",
    Variants "variants", Genotypes "genotypes", AlleleCounts "allele_counts",
    Evidence "evidence", Candidates "candidates", SweepSegments "sweep_segments", SweepSharing "sweep_sharing",
}

impl Table {
    pub fn schema(self) -> SchemaRef {
        static SCHEMAS: [OnceLock<SchemaRef>; Table::ALL.len()] = [const { OnceLock::new() }; Table::ALL.len()];
        let field = |line: &str| {
            let cells: Vec<&str> = line.split('\t').collect();
            Field::new(cells[0], data_type(cells[1]), cells[2] == "yes")
        };
        let parse = || Arc::new(Schema::new(self.description().lines().skip(2).map(field).collect::<Vec<_>>()));
        SCHEMAS[self as usize].get_or_init(parse).clone()
    }

    /// What a row is.
    pub fn summary(self) -> &'static str {
        self.description().lines().next().unwrap_or_default().trim_start_matches("# ")
    }

    /// The schema without some columns, which a later stage fills.
    pub fn without(self, names: &[&str]) -> SchemaRef {
        let fields = self
            .schema()
            .fields()
            .iter()
            .filter(|field| !names.contains(&field.name().as_str()))
            .cloned()
            .collect::<Vec<_>>();
        Arc::new(Schema::new(fields))
    }

    /// A batch of every column but `run`, which the lake adds.
    pub fn batch(self, columns: Vec<ArrayRef>) -> Result<RecordBatch> {
        Ok(RecordBatch::try_new(self.without(&["run"]), columns)?)
    }
}

fn data_type(name: &str) -> DataType {
    match name {
        "text" => DataType::Utf8,
        "boolean" => DataType::Boolean,
        "int32" => DataType::Int32,
        "int64" => DataType::Int64,
        "uint64" => DataType::UInt64,
        "float64" => DataType::Float64,
        "binary" => DataType::Binary,
        list => DataType::new_list(data_type(list.strip_suffix("[]").expect("schemas use known types")), false),
    }
}

/// A batch of `schema`, whose columns are taken by name from `extra`, or else from `base`.
pub fn assemble(schema: SchemaRef, base: &RecordBatch, extra: &[(&str, ArrayRef)]) -> Result<RecordBatch> {
    let pick = |field: &Arc<Field>| match extra.iter().find(|(name, _)| name == field.name()) {
        Some((_, column)) => Ok(column.clone()),
        None => base.named(field.name()).cloned(),
    };
    let columns = schema.fields().iter().map(pick).collect::<Result<_>>()?;
    Ok(RecordBatch::try_new(schema, columns)?)
}

/// A column in which what is not finite is null.
pub fn floats<T: Into<Option<f64>>>(values: impl IntoIterator<Item = T>) -> ArrayRef {
    let values: Vec<f64> = values.into_iter().map(|x| x.into().unwrap_or(f64::NAN)).collect();
    let nulls = NullBuffer::new(BooleanBuffer::collect_bool(values.len(), |row| values[row].is_finite()));
    Arc::new(Float64Array::new(values.into(), Some(nulls).filter(|nulls| nulls.null_count() > 0)))
}

pub fn integers(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

pub fn texts<'a, T: Into<Option<&'a str>>>(values: impl IntoIterator<Item = T>) -> ArrayRef {
    Arc::new(values.into_iter().map(Into::into).collect::<StringArray>())
}

pub fn booleans(values: impl IntoIterator<Item = Option<bool>>) -> ArrayRef {
    Arc::new(values.into_iter().collect::<arrow::array::BooleanArray>())
}

pub fn repeated(text: &str, rows: usize) -> ArrayRef {
    Arc::new(StringArray::new_repeated(text, rows))
}

/// Typed columns by name.
pub trait Columns {
    fn named(&self, name: &str) -> Result<&ArrayRef>;

    fn texts(&self, name: &str) -> Result<&StringArray> {
        self.named(name)?.as_string_opt().ok_or_else(|| wrong_type(name))
    }

    fn integers(&self, name: &str) -> Result<&[i64]> {
        Ok(self.named(name)?.as_primitive_opt::<Int64Type>().ok_or_else(|| wrong_type(name))?.values())
    }

    fn floats(&self, name: &str) -> Result<&PrimitiveArray<Float64Type>> {
        self.named(name)?.as_primitive_opt().ok_or_else(|| wrong_type(name))
    }
}

impl Columns for RecordBatch {
    fn named(&self, name: &str) -> Result<&ArrayRef> {
        self.column_by_name(name).ok_or_else(|| Error::Invalid(format!("the batch has no column {name:?}")))
    }
}

pub(crate) fn wrong_type(name: &str) -> Error {
    Error::Invalid(format!("column {name:?} does not have the type that its schema gives"))
}

/// A nullable value.
pub fn value<A: arrow::array::ArrayAccessor>(column: A, row: usize) -> Option<A::Item> {
    column.is_valid(row).then(|| column.value(row))
}

/// The stretches of a batch that lie on one chromosome each.
pub fn contig_runs(chroms: &StringArray) -> impl Iterator<Item = (&str, std::ops::Range<usize>)> {
    let (mut start, constant) = (0, is_constant(chroms));
    std::iter::from_fn(move || {
        let chrom = (start < chroms.len()).then(|| chroms.value(start))?;
        let mut later = start + 1..if constant { 0 } else { chroms.len() };
        let end = later.find(|&row| chroms.value(row) != chrom).unwrap_or(chroms.len());
        Some((chrom, std::mem::replace(&mut start, end)..end))
    })
}

/// Whether all rows hold one text. Most batches are of one chromosome, which shows without comparing row with row.
pub(crate) fn is_constant(texts: &StringArray) -> bool {
    let offsets @ [first, second, ..] = texts.value_offsets() else { return true };
    let bytes = &texts.value_data()[*first as usize..offsets[texts.len()] as usize];
    texts.null_count() == 0
        && offsets.iter().zip(&offsets[1..]).fold(true, |even, (start, end)| even & (end - start == second - first))
        && bytes.starts_with(&bytes[(second - first) as usize..])
}
