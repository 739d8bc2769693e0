//! The mapper that scores focal SNPs. It holds the SNPs of one batch, with the flanks that their windows need.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use rayon::prelude::*;

use super::snps::{SnpReader, Snps};
use crate::Result;
use crate::engine::{Mapper, SpillWriter};
use crate::method::trendsetter::{Classifier, Focals};
use crate::table::{Table, floats, integers, repeated, segment};

/// Focal SNPs in one parallel task. Each task recomputes the windows of its flanks.
const TASK_FOCALS: usize = 4096;

/// The mapper's column for the log probability of the model's class `index`.
pub(super) fn score_column(index: usize) -> String {
    format!("score_{index}")
}

/// The name of its spill.
pub(super) const SCORES: &str = "scores";

pub(super) struct Scanner<'a> {
    population: &'a str,
    reader: SnpReader<'a>,
    classifier: Arc<Classifier>,
    contig: Option<Contig<'a>>,
}

struct Contig<'a> {
    chrom: &'a str,
    snps: Snps,
    /// The next focal SNP among those held.
    next: usize,
    first_pos: Option<f64>,
}

impl Mapper for Scanner<'_> {
    fn push(&mut self, sites: &RecordBatch, out: &mut SpillWriter) -> Result<()> {
        let Some((chrom, rows)) = self.reader.runs(sites)?.pop() else { return Ok(()) };
        let statistics = &self.classifier.statistics;
        let flank = statistics.needs().snps;
        let start = || Contig { chrom, snps: Snps::new(self.reader.picker.count), next: flank, first_pos: None };
        let mut contig = self.contig.take().unwrap_or_else(start);
        self.reader.read(sites, rows, &mut contig.snps)?;
        if contig.snps.sites.len() >= 2 * flank + 2 * TASK_FOCALS * statistics.geometry.stride {
            out.write(SCORES, self.classify(&mut contig)?)?;
        }
        self.contig = Some(contig);
        Ok(())
    }

    fn end_contig(&mut self, _: &str, out: &mut SpillWriter) -> Result<()> {
        let Some(mut contig) = self.contig.take() else { return Ok(()) };
        contig.snps.tally.count(out);
        out.write(SCORES, self.classify(&mut contig)?)
    }
}

impl<'a> Scanner<'a> {
    pub fn new(population: &'a str, reader: SnpReader<'a>, classifier: Arc<Classifier>) -> Self {
        Self { population, reader, classifier, contig: None }
    }

    fn output(&self) -> SchemaRef {
        let place = Table::Sweeps.without(&["class", "p_neutral", "p_hard", "p_soft", "p_sweep", "log_odds", "run"]);
        let scores = (0..self.classifier.model.classes.len())
            .map(|index| Arc::new(Field::new(score_column(index), DataType::Float64, false)));
        Arc::new(Schema::new(place.fields().iter().cloned().chain(scores).collect::<Vec<_>>()))
    }

    /// Classifies every focal SNP whose flanks are held, and drops the SNPs that no later one needs.
    fn classify(&self, contig: &mut Contig) -> Result<RecordBatch> {
        let (statistics, haplotypes) = (&self.classifier.statistics, &contig.snps.haplotypes);
        let (needs, stride, positions) = (statistics.needs(), statistics.geometry.stride, haplotypes.positions());
        let Some((&first_held, &last_pos)) = positions.first().zip(positions.last()) else {
            return Ok(RecordBatch::new_empty(self.output()));
        };
        let first_pos = *contig.first_pos.get_or_insert(first_held);
        let ready = (contig.next..positions.len().saturating_sub(needs.snps))
            .step_by(stride)
            .take_while(|&focal| positions[focal] + needs.bases <= last_pos);
        contig.next += ready.clone().count() * stride;
        let focals: Vec<usize> = ready.filter(|&focal| positions[focal] - needs.bases >= first_pos).collect();

        let task = |focals: &[usize]| {
            let (mut logs, mut narrow) = (Vec::with_capacity(focals.len()), Vec::new());
            statistics.each_row(haplotypes, Focals { first: focals[0], count: focals.len() }, |row| {
                narrow.clear();
                narrow.extend(row.iter().map(|&value| value as f32));
                logs.push(self.classifier.log_probabilities(&narrow));
            });
            logs
        };
        let logs: Vec<Vec<f64>> = focals.par_chunks(TASK_FOCALS).flat_map_iter(task).collect();
        let batch = self.batch(contig, &focals, &logs)?;

        let reach = positions.get(contig.next).unwrap_or(&last_pos) - needs.bases;
        let unneeded = (contig.next - needs.snps).min(positions.partition_point(|&pos| pos < reach));
        contig.snps.discard_first(unneeded);
        contig.next -= unneeded;
        Ok(batch)
    }

    fn batch(&self, contig: &Contig, focals: &[usize], logs: &[Vec<f64>]) -> Result<RecordBatch> {
        let positions = || focals.iter().map(|&focal| contig.snps.haplotypes.positions()[focal] as i64);
        let mut columns = vec![
            repeated(self.population, focals.len()),
            integers(focals.iter().map(|&focal| contig.snps.sites[focal])),
            repeated(contig.chrom, focals.len()),
            integers(positions()),
            integers(positions().map(|pos| segment(contig.chrom, pos))),
        ];
        let classes = 0..self.classifier.model.classes.len();
        columns.extend(classes.map(|class| floats(logs.iter().map(|logs| logs[class]))));
        Ok(RecordBatch::try_new(self.output(), columns)?)
    }
}
