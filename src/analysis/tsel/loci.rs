//! The loci that TSel scores, from a stored table or from a query.

use arrow::array::RecordBatch;
use arrow::compute::filter_record_batch;
use ndarray::{Array2, ShapeBuilder};

use crate::Result;
use crate::flow::Spill;
use crate::lake::{Batches, StoredFile};
use crate::method::tsel::FEATURES;
use crate::table::{Columns, SEGMENT_BP};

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
    /// A query's rows, and the population to keep if they have that column.
    Query(Spill, String),
}

/// The name under which a query's feature is kept, which no other column has.
pub(super) fn slot(index: usize) -> String {
    format!("feature_{index}")
}

impl Loci {
    pub fn of_times(file: StoredFile) -> Self {
        Self { names: FEATURES.map(String::from).into(), trim_keys: vec![0, 2], origin: Origin::Tmrca(file) }
    }

    pub fn of_diversity(file: StoredFile) -> Self {
        let names = ["pi", "theta_w", "tajima_d"].map(String::from).into();
        Self { names, trim_keys: vec![0, 1], origin: Origin::Diversity(file) }
    }

    pub fn of_query(rows: Spill, population: &str, names: Vec<String>, trim_keys: Vec<usize>) -> Self {
        Self { names, trim_keys, origin: Origin::Query(rows, population.into()) }
    }

    pub fn read(&self) -> Result<Batches<'_>> {
        let names = ["chrom", "start_pos", "bin"].into_iter().chain(self.names.iter().map(String::as_str));
        match &self.origin {
            Origin::Tmrca(file) => file.read(&names.collect::<Vec<_>>(), 0..file.rows()),
            Origin::Diversity(file) => file.read(&names.chain(["callable"]).collect::<Vec<_>>(), 0..file.rows()),
            Origin::Query(stored, population) => Ok(Box::new(stored.read().map(move |batch| {
                let batch = batch?;
                let Ok(populations) = batch.texts("population") else { return Ok(batch) };
                Ok(filter_record_batch(
                    &batch,
                    &populations.iter().map(|name| Some(name == Some(population))).collect(),
                )?)
            }))),
        }
    }

    /// The same rows, with at least the columns that [`Self::present`] needs.
    pub fn read_presence(&self) -> Result<Batches<'_>> {
        match &self.origin {
            Origin::Tmrca(file) => file.read(&["chrom", "start_pos", FEATURES[0]], 0..file.rows()),
            _ => self.read(),
        }
    }

    /// Whether each locus has all of its features.
    pub fn present(&self, batch: &RecordBatch) -> Result<Vec<bool>> {
        let is_number = |value: Option<f64>| value.is_some_and(f64::is_finite);
        Ok(match &self.origin {
            // These are null together.
            Origin::Tmrca(_) => batch.floats(FEATURES[0])?.iter().map(is_number).collect(),
            // As with times, a window that is mostly masked is too noisy to score.
            Origin::Diversity(_) => batch.integers("callable")?.iter().map(|bases| 2 * bases >= SEGMENT_BP).collect(),
            Origin::Query(..) => {
                let mut present = vec![true; batch.num_rows()];
                for index in 0..self.names.len() {
                    let values = batch.floats(&slot(index))?;
                    present.iter_mut().zip(values).for_each(|(present, value)| *present &= is_number(value));
                }
                present
            }
        })
    }

    /// A batch's features, a row a locus. Only the rows of those that are present mean anything.
    pub fn matrix(&self, batch: &RecordBatch) -> Result<Array2<f64>> {
        let mut values = Vec::with_capacity(batch.num_rows() * self.names.len());
        for (index, name) in self.names.iter().enumerate() {
            match &self.origin {
                Origin::Query(..) => values.extend_from_slice(batch.floats(&slot(index))?.values()),
                // A window with no SNP has no D, but it is just what the scan is for.
                Origin::Diversity(_) => values.extend(batch.floats(name)?.iter().map(|value| value.unwrap_or(0.0))),
                Origin::Tmrca(_) => values.extend_from_slice(batch.floats(name)?.values()),
            }
        }
        Ok(Array2::from_shape_vec((batch.num_rows(), self.names.len()).f(), values).expect("a value for each cell"))
    }
}
