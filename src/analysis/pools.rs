//! The sizes of a study's pools, and what their reads are worth.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{AsArray, Int32Array, ListArray, RecordBatch};
use arrow::buffer::OffsetBuffer;

use crate::Result;
use crate::engine::{Selection, Study};
use crate::error::require;
use crate::import::read_pool_sizes;
use crate::method::bayenv::copies_per_read;
use crate::sites::{AlleleCounts, PARTS_PER_COPY};
use crate::table::{Columns, assemble, wrong_type};

/// The study's `--pool-sizes`, once it has taken any that is `given`: a number, or a table's path.
pub(super) fn option(study: &Study, given: Option<&PathBuf>) -> Result<Option<PathBuf>> {
    let size = given.and_then(|sizes| sizes.to_str()?.parse::<f64>().ok());
    let table = if size.is_some() { None } else { study.options.file("pool-sizes", given)? };
    Ok(study.options.value("pool-sizes", size)?.map(|size| size.to_string().into()).or(table))
}

/// The gene copies in each chosen population's pool: by the study's option, or else as they were imported.
pub(super) fn sizes(study: &Study) -> Result<Option<Vec<f64>>> {
    let cohort = &study.selection.cohort;
    let chosen = &study.selection.populations;
    let sizes = match option(study, None)? {
        Some(given) => {
            require!(cohort.has_only_counts(), "--pool-sizes is for read counts, and the lake has genotypes");
            read_pool_sizes(study.session, &given, &cohort.populations, chosen)?
        }
        None if cohort.pool_sizes.is_empty() => return Ok(None),
        None => chosen.iter().map(|&population| cohort.pool_sizes[population]).collect(),
    };
    Ok(Some(sizes.into_iter().map(f64::from).collect()))
}

/// Fills the `effective_counts` of the chosen populations, if they are pools of these `sizes`.
pub(super) fn weigh(batch: RecordBatch, selection: &Selection, sizes: Option<&[f64]>) -> Result<RecordBatch> {
    let Some(sizes) = sizes else { return Ok(batch) };
    let counts = AlleleCounts::new(&batch, selection.cohort.populations.len())?;
    let lists = batch.named("counts")?.as_list_opt::<i32>().ok_or_else(|| wrong_type("counts"))?;
    let offsets = OffsetBuffer::<i32>::from_lengths(lists.offsets().lengths());
    let mut parts = vec![0; offsets[batch.num_rows()] as usize];
    for (row, &start) in offsets[..batch.num_rows()].iter().enumerate() {
        for (&population, &size) in selection.populations.iter().zip(sizes) {
            let reads = counts.of(row, population);
            let depth = reads.iter().map(|&reads| f64::from(reads)).sum();
            let weight = copies_per_read(depth, size) * f64::from(PARTS_PER_COPY);
            for (part, &reads) in parts[start as usize + population * reads.len()..].iter_mut().zip(reads) {
                *part = (f64::from(reads) * weight + 0.5) as i32;
            }
        }
    }
    let (field, ..) = lists.clone().into_parts();
    let effective = ListArray::try_new(field, offsets, Arc::new(Int32Array::from(parts)), None)?;
    assemble(batch.schema(), &batch, &[("effective_counts", Arc::new(effective))])
}
