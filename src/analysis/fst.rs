//! FST outliers: estimates for each site, the envelope over all of them, then flags and ranks.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use rayon::prelude::*;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Reuse, Step, Study};
use crate::error::require;
use crate::flow::{Emit, Operator, Ranker, Ranks, Spill, map_batches};
use crate::lake::{Batches, Output};
use crate::method::fst::{Bin, Binning, Envelope, Estimator, Fst, Outlier, site_fst};
use crate::session::{compute, plural};
use crate::sites::AlleleCounts;
use crate::table::{Columns, Table, assemble, floats, integers, texts};
use crate::{Error, Result};

#[derive(Clone, Debug, Serialize, clap::Args)]
#[command(next_help_heading = "FST")]
pub struct FstOptions {
    #[arg(long, value_enum, default_value_t)]
    pub estimator: Estimator,
    /// The share of each heterozygosity bin to flag, half in each tail
    #[arg(long, default_value_t = Self::default().alpha)]
    pub alpha: f64,
    /// Overlapping bins of heterozygosity
    #[arg(long, default_value_t = Self::default().bins, value_name = "N")]
    pub bins: usize,
    /// A bin with fewer sites is merged with the next
    #[arg(long, default_value_t = Self::default().min_per_bin, value_name = "N")]
    pub min_per_bin: u64,
}

impl Default for FstOptions {
    fn default() -> Self {
        Self { estimator: Estimator::default(), alpha: 0.05, bins: 25, min_per_bin: 20 }
    }
}

/// Heterozygosity and FST at each site. It holds one batch.
#[derive(Clone, Debug)]
pub struct FstOperator {
    pub estimator: Estimator,
    /// The populations to compare, among the `all_populations` that the batches count.
    pub populations: Vec<usize>,
    pub all_populations: usize,
}

impl FstOperator {
    fn output() -> SchemaRef {
        Table::Fst.without(&["fst_lower", "fst_upper", "outlier", "p_rank", "run"])
    }

    fn estimate(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let counts = AlleleCounts::new(batch, self.all_populations)?;
        let site = |(tallies, scratch): &mut (Vec<_>, Vec<_>), row: usize| {
            tallies.clear();
            tallies.extend(self.populations.iter().map(|&population| counts.tally(row, population)));
            site_fst(self.estimator, tallies, scratch)
        };
        let sites: Vec<Option<Fst>> =
            (0..batch.num_rows()).into_par_iter().with_min_len(2048).map_init(Default::default, site).collect();
        let ratio =
            |part: fn((f64, f64)) -> f64| floats(sites.iter().map(|site| site.and_then(|site| site.ratio).map(part)));
        assemble(
            Self::output(),
            batch,
            &[
                ("het", floats(sites.iter().map(|site| site.map(|site| site.het)))),
                ("fst", ratio(|(numerator, denominator)| numerator / denominator)),
                ("numerator", ratio(|ratio| ratio.0)),
                ("denominator", ratio(|ratio| ratio.1)),
            ],
        )
    }
}

impl Operator for FstOperator {
    fn name(&self) -> &str {
        "fst"
    }

    fn columns(&self) -> Vec<&str> {
        [&["site", "chrom", "pos", "bin", "id"], AlleleCounts::COLUMNS].concat()
    }

    fn schema(&self, _: &SchemaRef) -> SchemaRef {
        Self::output()
    }

    fn run(&self, input: Batches, emit: Emit) -> Result<()> {
        map_batches(input, emit, |batch| self.estimate(batch))
    }
}

/// Each site's heterozygosity and FST, where FST is defined.
fn defined(batch: &RecordBatch) -> Result<impl Iterator<Item = Option<(f64, f64)>>> {
    Ok(batch.floats("het")?.iter().zip(batch.floats("fst")?).map(|(het, fst)| het.zip(fst)))
}

impl Study<'_> {
    pub fn fst(&mut self, options: &FstOptions, reuse: Reuse) -> Result<Step> {
        require!(options.alpha > 0.0 && options.alpha < 1.0, "--alpha must be between 0 and 1");
        require!(
            (1..=10_000).contains(&options.bins) && options.min_per_bin >= 1,
            "--bins must be from 1 to 10000, and --min-per-bin at least 1"
        );
        let mut options = options.clone();
        let needs_individuals =
            options.estimator == Estimator::WeirCockerham && self.selection.cohort.has_only_counts();
        if needs_individuals {
            options.estimator = Estimator::Theta;
        }
        self.perform(self.job("fst", None, json!(options)), reuse, |study, output| {
            study.require_several_populations()?;
            if needs_individuals {
                study.session.notice("counts say nothing of individuals, so FST is estimated by theta");
            }
            study.write_fst(&options, output)
        })
    }

    fn write_fst(&self, options: &FstOptions, output: &mut Output) -> Result<Value> {
        let selection = &self.selection;
        let progress = self.session.progress("FST outliers", selection.rows());
        let (populations, all_populations) = (selection.populations.clone(), selection.cohort.populations.len());
        let operator = FstOperator { estimator: options.estimator, populations, all_populations };
        let spill = Spill::write(self.session, &selection.through(operator, &progress)?, output.work.path())?;
        let (binning, bins, mut ranks) = compute(|| fit_envelope(&spill, options, output.work.path()))?;

        let (envelope, mut writer) = (Envelope::new(binning, &bins), output.writer(Table::Fst)?);
        let (mut sites, mut flagged, mut sums) = (0, [0, 0], [0.0; 2]);
        compute(|| {
            for batch in spill.read() {
                let batch = batch?;
                let estimates: Vec<Option<(f64, f64)>> = defined(&batch)?.collect();
                let limits: Vec<Option<(f64, f64)>> =
                    estimates.iter().map(|site| site.map(|(het, _)| envelope.limits(het))).collect();
                let flags: Vec<Option<Outlier>> =
                    estimates.iter().map(|site| site.and_then(|(het, fst)| envelope.flag(het, fst))).collect();
                sites += estimates.iter().flatten().count();
                flags.iter().flatten().for_each(|&flag| flagged[flag as usize] += 1);
                for (sum, name) in sums.iter_mut().zip(["numerator", "denominator"]) {
                    *sum += batch.floats(name)?.iter().flatten().sum::<f64>();
                }
                writer.write_with(
                    &batch,
                    &[
                        ("fst_lower", floats(limits.iter().map(|limits| limits.map(|limits| limits.0)))),
                        ("fst_upper", floats(limits.iter().map(|limits| limits.map(|limits| limits.1)))),
                        ("outlier", texts(flags.iter().map(|flag| flag.map(|flag| ["high", "low"][flag as usize])))),
                        ("p_rank", floats(ranks.of(batch.floats("fst")?)?)),
                    ],
                )?;
            }
            writer.finish()
        })?;
        let edge = |cell: usize| cell as f64 * binning.max_het / binning.cells() as f64;
        let envelope = Table::FstEnvelope.batch(vec![
            floats(bins.iter().map(|bin| edge(*bin.cells.start()))),
            floats(bins.iter().map(|bin| edge(bin.cells.end() + 1))),
            integers(bins.iter().map(|bin| bin.loci as i64)),
            floats(bins.iter().map(|bin| bin.lower)),
            floats(bins.iter().map(|bin| bin.upper)),
        ])?;
        output.table(Table::FstEnvelope, &envelope)?;
        drop(progress);
        if selection.populations.len() < 10 {
            self.session.notice("with fewer than 10 populations, FST is widely spread at neutral sites too, and outliers are weak evidence");
        }
        if sites < 500 {
            self.session.notice(format!("the FST envelope rests on only {}", plural(sites, "site")));
        }
        Ok(json!({ "sites": sites, "fst": sums[0] / sums[1], "high": flagged[0], "low": flagged[1] }))
    }
}

fn fit_envelope(spill: &Spill, options: &FstOptions, scratch: &std::path::Path) -> Result<(Binning, Vec<Bin>, Ranks)> {
    let mut binning = Binning { max_het: 0.0, bins: options.bins };
    for batch in spill.read_columns(&["het", "fst"])? {
        binning.max_het = defined(&batch?)?.flatten().fold(binning.max_het, |top, (het, _)| top.max(het));
    }
    if binning.max_het == 0.0 {
        return Err(Error::Unsupported(
            "FST is undefined at every site: none has two alleles and two populations with enough calls".into(),
        ));
    }
    let mut ranker = Ranker::new(scratch, binning.cells())?;
    for batch in spill.read_columns(&["het", "fst"])? {
        defined(&batch?)?.flatten().try_for_each(|(het, fst)| ranker.push(fst, binning.cell(het)))?;
    }
    let bin = |cells: std::ops::RangeInclusive<usize>| Bin {
        loci: ranker.counts()[cells.clone()].iter().sum(),
        cells,
        lower: 0.0,
        upper: 0.0,
    };
    let mut bins: Vec<Bin> = binning.merge(ranker.counts(), options.min_per_bin).into_iter().map(bin).collect();
    let sets: Vec<Vec<usize>> = bins.iter().map(|bin| bin.cells.clone().collect()).collect();
    let wanted: Vec<[u64; 2]> = bins.iter().map(|bin| Bin::limit_ranks(bin.loci, options.alpha)).collect();
    let ranks = ranker.finish(&sets, |bin, index, fst| {
        if index == wanted[bin][0] {
            bins[bin].lower = fst;
        }
        if index == wanted[bin][1] {
            bins[bin].upper = fst;
        }
    })?;
    Ok((binning, bins, ranks))
}
