//! π, Watterson's θ and Tajima's D in 10-kb windows, over callable bases.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use serde_json::json;

use super::survey::Survey;
use super::{Reuse, Step, Study};
use crate::Result;
use crate::flow::{Emit, Operator, Spill, map_batches};
use crate::lake::Batches;
use crate::method::diversity::Diversity;
use crate::region::Intervals;
use crate::sites::{AlleleCounts, Alleles};
use crate::table::{Columns, SEGMENT_BP, Table, contig_runs, floats, integers, repeated, texts};

/// Holds one open window, and those that one batch closes.
#[derive(Debug)]
struct DiversityOperator {
    survey: Arc<Survey>,
    name: String,
    population: usize,
}

#[derive(Clone, Copy, Default)]
struct Window<'a> {
    chrom: &'a str,
    bin: i64,
    sums: Diversity,
    /// Single-base records, and those with two called alleles.
    records: i64,
    called: i64,
}

impl DiversityOperator {
    /// Bases are callable in the share of the window's records at which the population has a pair to compare.
    fn callable(&self, window: &Window) -> i64 {
        let contig = &self.survey.contigs[window.chrom];
        let bases = if contig.all_sites {
            window.records
        } else {
            contig.intervals.overlap(window.bin * SEGMENT_BP + 1, (window.bin + 1) * SEGMENT_BP)
        };
        if window.records == 0 { bases } else { bases * window.called / window.records }
    }

    fn batch(&self, windows: &[Window]) -> Result<RecordBatch> {
        let windows: Vec<(&Window, i64)> =
            windows.iter().map(|window| (window, self.callable(window))).filter(|entry| entry.1 > 0).collect();
        Table::Diversity.batch(vec![
            repeated(&self.name, windows.len()),
            texts(windows.iter().map(|(window, _)| window.chrom)),
            integers(windows.iter().map(|(window, _)| window.bin * SEGMENT_BP + 1)),
            integers(windows.iter().map(|(window, _)| (window.bin + 1) * SEGMENT_BP)),
            integers(windows.iter().map(|(window, _)| window.bin)),
            integers(windows.iter().map(|(window, _)| window.sums.sites.into())),
            integers(windows.iter().map(|(_, bases)| *bases)),
            floats(windows.iter().map(|(window, bases)| window.sums.pi / *bases as f64)),
            floats(windows.iter().map(|(window, bases)| window.sums.theta_w / *bases as f64)),
            floats(windows.iter().map(|(window, _)| window.sums.tajima_d())),
        ])
    }
}

impl Operator for DiversityOperator {
    fn name(&self) -> &str {
        "diversity"
    }

    fn columns(&self) -> Vec<&str> {
        [&["chrom", "bin"], Alleles::COLUMNS, AlleleCounts::COLUMNS].concat()
    }

    fn schema(&self, _: &SchemaRef) -> SchemaRef {
        Table::Diversity.without(&["run"])
    }

    fn run(&self, input: Batches, emit: Emit) -> Result<()> {
        let mut open: Option<Window> = None;
        map_batches(input, emit, |batch| {
            let (alleles, counts, bins) =
                (Alleles::new(batch)?, AlleleCounts::new(batch, self.survey.diversity.len())?, batch.integers("bin")?);
            let mut closed = Vec::new();
            for (chrom, rows) in contig_runs(batch.texts("chrom")?) {
                let Some((chrom, contig)) = self.survey.contigs.get_key_value(chrom) else { continue };
                for row in rows {
                    if let Some(last) = open.take_if(|last| (last.chrom, last.bin) != (chrom, bins[row])) {
                        // Windows with no record have no diversity, which is what a sweep leaves.
                        let end = if last.chrom == chrom { bins[row] * SEGMENT_BP } else { 0 };
                        let between: Intervals =
                            contig.intervals.within((last.bin + 1) * SEGMENT_BP + 1, end).collect();
                        closed.push(last);
                        closed.extend(between.windows(SEGMENT_BP).map(|bin| Window {
                            chrom,
                            bin,
                            ..Window::default()
                        }));
                    }
                    let window = open.get_or_insert(Window { chrom, bin: bins[row], ..Window::default() });
                    if alleles.is_single_base(row) {
                        let counts = counts.of(row, self.population);
                        window.sums.add(counts);
                        window.records += 1;
                        window.called += i64::from(counts.iter().sum::<u32>() >= 2);
                    }
                }
            }
            self.batch(&closed)
        })?;
        emit(self.batch(open.as_slice())?)
    }
}

impl Study<'_> {
    pub(super) fn diversity_of(&mut self, population: usize, allow_sparse: bool) -> Result<Step> {
        let job = self.job("diversity", Some(population), json!({ "allow_sparse": allow_sparse }));
        self.perform(job, Reuse::Identical, |study, output| {
            let (survey, name) = (study.survey(allow_sparse)?, study.selection.cohort.populations[population].clone());
            let progress = study.session.progress(format!("{name}: diversity"), study.selection.rows());
            let summary = json!({ "pi": survey.heterozygosity(population), "callable_bp": survey.callable_bases() });
            let plan = study.selection.through(DiversityOperator { survey, name, population }, &progress)?;
            let spill = Spill::write(study.session, &plan, output.work.path())?;
            output.table_of(Table::Diversity, spill.read())?;
            Ok(summary)
        })
    }
}
