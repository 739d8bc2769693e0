//! Decodes rows of the stored sites, counts them again where the samples call for it, and filters them.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use indicatif::ProgressBar;

use crate::Result;
use crate::engine::filter::{SiteCounts, SiteFilter};
use crate::lake::StoredFile;
use crate::sites::{AlleleCounts, Genotypes, Recount, UncertainGenotypes};
use crate::table::Table;

/// Rows of a stored part.
#[derive(Clone, Debug)]
pub(in crate::engine) struct Piece {
    pub part: usize,
    pub rows: Range<usize>,
}

/// The sites that pass, each batch with what the filters made of the rows that it came from.
pub(super) type Filtered = Box<dyn Iterator<Item = Result<(RecordBatch, SiteCounts)>> + Send>;

#[derive(Clone, Debug)]
pub(super) struct Reader {
    pub files: Arc<Vec<StoredFile>>,
    pub filter: SiteFilter,
    /// `None` where the stored counts serve.
    pub recount: Option<Arc<Recount>>,
}

impl Reader {
    fn recount_for(&self, wanted: &[&str]) -> Option<Arc<Recount>> {
        self.recount.clone().filter(|recount| recount.changes(wanted) || recount.changes(&self.filter.columns()))
    }

    /// These columns, and those that the filter and the recount read, in the table's order.
    pub fn columns(&self, wanted: &[&str]) -> Vec<String> {
        let mut needed = [wanted, &self.filter.columns()].concat();
        if self.recount_for(wanted).is_some() {
            needed.extend(Genotypes::COLUMNS.iter().chain(AlleleCounts::COLUMNS).chain(UncertainGenotypes::COLUMNS));
        }
        let all = Table::Sites.schema();
        all.fields().iter().map(|field| field.name().clone()).filter(|name| needed.contains(&name.as_str())).collect()
    }

    /// Each of the `bars` advances by the rows that are read.
    pub fn batches(&self, pieces: Vec<Piece>, columns: &[&str], bars: Vec<ProgressBar>) -> Filtered {
        let recount = self.recount_for(columns);
        let columns = self.columns(columns);
        let Self { files, filter, .. } = self.clone();
        let stored = pieces.into_iter().flat_map(move |Piece { part, rows }| {
            let columns: Vec<&str> = columns.iter().map(String::as_str).collect();
            files[part].read(&columns, rows).unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
        });
        Box::new(stored.map(move |batch| {
            let batch = batch?;
            bars.iter().for_each(|bar| bar.inc(batch.num_rows() as u64));
            match &recount {
                Some(recount) => filter.apply(&recount.apply(&batch)?),
                None => filter.apply(&batch),
            }
        }))
    }
}
