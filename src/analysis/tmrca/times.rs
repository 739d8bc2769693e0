//! Pairwise times over a run of loci, from any source, and the two tables that they become.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, RecordBatch};
use rayon::prelude::*;

use super::chunk::BINS;
use crate::Result;
use crate::engine::Haplotype;
use crate::lake::Cohort;
use crate::method::tsel::{FEATURES, Features, features_of_loci};
use crate::region::Intervals;
use crate::table::{SEGMENT_BP, Table, floats, integers, repeated, texts};
use sweeplake_core::kernel::lanes::F32x16;
use sweeplake_core::kernel::smc::LANES;

/// Rows in a batch of the `tmrca` table.
const BATCH_ROWS: usize = 32_768;

pub(super) struct Times<'a> {
    chrom: &'a str,
    locus_bp: i64,
    /// The loci to report: each one's index on the chromosome, and in `log_times`.
    loci: Vec<(i64, usize)>,
    /// For each sixteen pairs and each locus, ln TMRCA; NaN where there is none.
    log_times: Vec<&'a [F32x16]>,
}

impl<'a> Times<'a> {
    /// The loci of a chunk that lie in a 10-kb window with `callable` sequence.
    pub fn of_chunk(
        chrom: &'a str,
        locus_bp: i64,
        index: i64,
        callable: &Intervals,
        log_times: Vec<&'a [F32x16]>,
    ) -> Self {
        let in_callable_window = |&(locus, _): &(i64, usize)| {
            let start = locus * locus_bp / SEGMENT_BP * SEGMENT_BP;
            callable.within(start + 1, start + SEGMENT_BP).next().is_some()
        };
        Self {
            chrom,
            locus_bp,
            loci: (index * BINS as i64..).zip(0..BINS).filter(in_callable_window).collect(),
            log_times,
        }
    }
}

/// Makes one table's rows for a population.
#[derive(Clone, Debug)]
pub(super) struct Tabulator {
    /// `TmrcaFeatures` or `Tmrca`.
    pub table: Table,
    pub population: String,
    pub cohort: Arc<Cohort>,
    pub pairs: Arc<Vec<[Haplotype; 2]>>,
}

impl Tabulator {
    pub fn batches(&self, times: &Times) -> Result<Vec<RecordBatch>> {
        if self.table == Table::Tmrca { self.stretches(times) } else { Ok(vec![self.features(times)?]) }
    }

    /// chrom, start_pos, end_pos and bin, for runs of loci from the first to the last.
    fn spans(times: &Times, runs: impl Iterator<Item = (i64, i64)> + Clone) -> [ArrayRef; 4] {
        [
            repeated(times.chrom, runs.clone().count()),
            integers(runs.clone().map(|(first, _)| first * times.locus_bp + 1)),
            integers(runs.clone().map(|(_, last)| (last + 1) * times.locus_bp)),
            integers(runs.map(|(first, _)| first * times.locus_bp / SEGMENT_BP)),
        ]
    }

    fn features(&self, times: &Times) -> Result<RecordBatch> {
        let places: Vec<usize> = times.loci.iter().map(|&(_, at)| at).collect();
        let loci: Vec<Option<Features>> = places
            .par_chunks(8 * LANES)
            .flat_map_iter(|places| features_of_loci(&times.log_times, self.pairs.len(), places))
            .collect();
        let mut columns = vec![repeated(&self.population, loci.len())];
        columns.extend(Self::spans(times, times.loci.iter().map(|&(locus, _)| (locus, locus))));
        columns.extend(
            (0..FEATURES.len())
                .map(|feature| floats(loci.iter().map(|locus| locus.as_ref().map(|locus| locus[feature])))),
        );
        Table::TmrcaFeatures.batch(columns)
    }

    /// Neighbouring loci with the same time make one row.
    fn stretches(&self, times: &Times) -> Result<Vec<RecordBatch>> {
        let mut rows: Vec<(usize, i64, i64, f32)> = Vec::new();
        for pair in 0..self.pairs.len() {
            for &(locus, at) in &times.loci {
                match (rows.last_mut(), times.log_times[pair / LANES][at].0[pair % LANES]) {
                    (_, log) if log.is_nan() => {}
                    (Some(last), log) if (last.0, last.2 + 1, last.3) == (pair, locus, log) => last.2 = locus,
                    (_, log) => rows.push((pair, locus, locus, log)),
                }
            }
        }
        let batch = |rows: &[(usize, i64, i64, f32)]| {
            let mut columns = vec![repeated(&self.population, rows.len())];
            for side in 0..2 {
                let haplotypes = || rows.iter().map(|row| self.pairs[row.0][side]);
                columns.push(texts(haplotypes().map(|haplotype| self.cohort.samples[haplotype.sample].name.as_str())));
                columns
                    .push(Arc::new(Int32Array::from_iter_values(haplotypes().map(|haplotype| haplotype.copy as i32))));
            }
            columns.extend(Self::spans(times, rows.iter().map(|row| (row.1, row.2))));
            columns.push(floats(rows.iter().map(|row| f64::from(row.3).exp())));
            Table::Tmrca.batch(columns)
        };
        rows.chunks(BATCH_ROWS).map(batch).collect()
    }
}
