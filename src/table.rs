//! The tables, whose Arrow schemas are read from the files in `schemas/`, and helpers to fill and read their columns.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{
    Array, ArrayRef, AsArray, Float64Array, GenericByteArray, Int64Array, PrimitiveArray, RecordBatch, StringArray,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{ByteArrayType, DataType, Field, Float64Type, Int64Type, Schema, SchemaRef};

use crate::error::require;
use crate::{Error, Result};

/// Bases in a segment, the unit on which all evidence is joined.
pub const SEGMENT_BP: i64 = 10_000;
/// The chromosome of loci that have no position.
pub const UNPLACED: &str = "unplaced";

/// The segment of a position. Unplaced loci are not known to be linked, so each is its own.
#[inline]
pub fn segment(chrom: &str, pos: i64) -> i64 {
    if chrom == UNPLACED { pos - 1 } else { (pos - 1) / SEGMENT_BP }
}

/// The first and last base of a segment.
pub fn segment_bounds(chrom: &str, bin: i64) -> (i64, i64) {
    if chrom == UNPLACED { (bin + 1, bin + 1) } else { (bin * SEGMENT_BP + 1, (bin + 1) * SEGMENT_BP) }
}

/// A table or view that SQL can name. The built-in ones are constants, and [`Table::new`] makes others.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Table {
    name: &'static str,
    description: &'static str,
}

impl std::fmt::Debug for Table {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(self.name)
    }
}

macro_rules! tables {
    ($($table:ident $name:literal),* $(,)?) => {
        #[allow(non_upper_case_globals)]
        impl Table {
            $(pub const $table: Self = Self::new($name, include_str!(concat!("../schemas/", $name, ".tsv")));)*

            /// Every built-in table and view.
            pub const ALL: &[Self] = &[$(Self::$table),*];
        }
    };
}

tables! {
    Samples "samples", Populations "populations", Contigs "contigs", Sites "sites", Runs "runs",
    SampleQc "sample_qc", Kinship "kinship", Pca "pca", SexLinked "sex_linked",
    Fst "fst", FstEnvelope "fst_envelope", FstFdist "fst_fdist", FstWindows "fst_windows", FstPairs "fst_pairs",
    Omega "omega", Xtx "xtx", BayesFactors "bayes_factors",
    StructureOutliers "structure_outliers", Associations "associations",
    Diversity "diversity", Tmrca "tmrca", TmrcaFeatures "tmrca_features", Tsel "tsel", Histories "histories",
    Sweeps "sweeps", ClassProbabilities "class_probabilities", SweepFit "sweep_fit",
    ClassifierChecks "classifier_checks", Genes "genes", Signals "signals",
    Ihs "ihs", Xpehh "xpehh", H12 "h12", Pbs "pbs", Divergence "divergence", Clr "clr", Beta "beta", FineMap "fine_map",
    Variants "variants", Genotypes "genotypes", AlleleCounts "allele_counts", AlleleFrequencies "allele_frequencies",
    Loci "loci", LocusSnps "locus_snps",
    Sharing "sharing", SharingPopulations "sharing_populations", SharingHaplotypes "sharing_haplotypes",
    SharingPairs "sharing_pairs",
    Evidence "evidence", Candidates "candidates", SweepSegments "sweep_segments", SweepSharing "sweep_sharing",
}

impl Table {
    /// `description` is laid out like the files in `schemas/`: a line on what a row is, a header, and a line for each
    /// column with its name, its type, `yes` or `no` for nullable, and its meaning, between tabs.
    ///
    /// ```
    /// use sweeplake::table::Table;
    ///
    /// const DEPTH: Table = Table::new("depth", "# A row is a site.\ncolumn\ttype\tnullable\tmeaning\npos\tint64\tno\tFrom 1.");
    /// assert_eq!(DEPTH.schema().field(0).name(), "pos");
    /// ```
    pub const fn new(name: &'static str, description: &'static str) -> Self {
        Self { name, description }
    }

    /// The built-in table of this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|table| table.name == name)
    }

    pub const fn name(self) -> &'static str {
        self.name
    }

    pub fn description(self) -> &'static str {
        self.description
    }

    fn fields(self) -> impl Iterator<Item = Option<Field>> {
        self.description.lines().skip(2).map(|line| {
            let mut cells = line.split('\t');
            Some(Field::new(cells.next()?, data_type(cells.next()?)?, cells.next()? == "yes"))
        })
    }

    /// Fails unless a lake can store it: its name becomes a folder, and must not hide a built-in table.
    pub(crate) fn validate(self) -> Result<()> {
        let name = self.name;
        require!(is_plain_name(name), "the table {name:?} needs a name of lower-case letters, digits and _");
        require!(Self::named(name).is_none_or(|known| known == self), "there is already a table {name:?}");
        require!(
            self.fields().count() > 0 && self.fields().all(|field| field.is_some()),
            "each column of the table {name:?} needs a name, a type such as int64, float64 or text, and yes or no"
        );
        Ok(())
    }

    pub fn schema(self) -> SchemaRef {
        static PARSED: Mutex<BTreeMap<(&str, &str), SchemaRef>> = Mutex::new(BTreeMap::new());
        let parse = || Arc::new(Schema::new(self.fields().flatten().collect::<Vec<_>>()));
        let mut parsed = PARSED.lock().unwrap_or_else(PoisonError::into_inner);
        parsed.entry((self.name, self.description)).or_insert_with(parse).clone()
    }

    /// What a row is.
    pub fn summary(self) -> &'static str {
        self.description.lines().next().unwrap_or_default().trim_start_matches("# ")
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

/// Whether it can be a folder's name, and a name in SQL.
pub(crate) fn is_plain_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_')
}

fn data_type(name: &str) -> Option<DataType> {
    Some(match name {
        "text" => DataType::Utf8,
        "boolean" => DataType::Boolean,
        "int32" => DataType::Int32,
        "int64" => DataType::Int64,
        "uint64" => DataType::UInt64,
        "float64" => DataType::Float64,
        "binary" => DataType::Binary,
        list => DataType::new_list(data_type(list.strip_suffix("[]")?).filter(|item| !item.is_nested())?, false),
    })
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
#[inline]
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
pub(crate) fn is_constant<T: ByteArrayType<Offset = i32>>(texts: &GenericByteArray<T>) -> bool {
    let offsets @ [first, second, ..] = texts.value_offsets() else { return texts.null_count() == 0 };
    let bytes = &texts.value_data()[*first as usize..offsets[texts.len()] as usize];
    texts.null_count() == 0
        && offsets.iter().zip(&offsets[1..]).fold(true, |even, (start, end)| even & (end - start == second - first))
        && bytes.starts_with(&bytes[(second - first) as usize..])
}
