//! FST outliers: estimates for each site and pair of populations, the envelope over all sites, then flags and ranks.

mod fdist;
mod operator;
mod pairs;
mod windows;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::DataType;
use serde::Serialize;
use serde_json::{Value, json};

pub use fdist::FdistOptions;
pub use operator::FstOperator;
use pairs::Pairs;
use windows::Windows;

use super::{Reuse, Step, Study};
use crate::error::require;
use crate::flow::{Operator, Ranker, Ranks, Spill, SpillFile};
use crate::lake::Output;
use crate::method::fst::{Axis, Bin, Binning, Envelope, Estimator};
use crate::session::{compute, plural};
use crate::table::{Columns, SEGMENT_BP, Table, UNPLACED, floats, integers, texts};
use crate::{Error, Result};

/// Pairs cost the square of this.
const MAX_PAIRED_POPULATIONS: usize = 500;
/// The rows of `fst_windows` that are written unasked, which covers 26 human populations; and that are at all.
const USUAL_WINDOW_ROWS: i64 = 100_000_000;
const MAX_WINDOW_ROWS: i64 = 5_000_000_000;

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
    /// The heterozygosity by which sites are binned
    #[arg(long, value_enum, default_value_t, value_name = "AXIS")]
    pub het_axis: Axis,
    /// The size of the windows in `fst_windows` [default: 10000]
    #[arg(long, value_name = "BASES", value_parser = clap::value_parser!(u32).range(1..))]
    pub window: Option<u32>,
    /// The distance between their starts, which divides their size [default: their size]
    #[arg(long, value_name = "BASES", value_parser = clap::value_parser!(u32).range(1..))]
    pub step: Option<u32>,
    #[command(flatten)]
    pub fdist: FdistOptions,
}

impl Default for FstOptions {
    fn default() -> Self {
        let (estimator, het_axis, fdist) = Default::default();
        Self { estimator, alpha: 0.05, bins: 25, min_per_bin: 20, het_axis, window: None, step: None, fdist }
    }
}

/// Each site's heterozygosity on the axis and its FST, where FST is defined.
fn defined(batch: &RecordBatch, axis: Axis) -> Result<impl Iterator<Item = Option<(f64, f64)>>> {
    let het = batch.floats(axis.choose("het", "denominator"))?.values();
    Ok(batch.floats("fst")?.iter().zip(het).map(|(fst, &het)| fst.map(|fst| (het, fst))))
}

impl Study<'_> {
    pub fn fst(&mut self, options: &FstOptions, reuse: Reuse) -> Result<Step> {
        require!(options.alpha > 0.0 && options.alpha < 1.0, "--alpha must be between 0 and 1");
        require!(
            (1..=10_000).contains(&options.bins) && options.min_per_bin >= 1,
            "--bins must be from 1 to 10000, and --min-per-bin at least 1"
        );
        options.fdist.validate(options.estimator, self.selection.populations.len())?;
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

    /// `None` where there are no positions, or too many windows to write unasked.
    fn windows(&self, options: &FstOptions, output: &mut Output) -> Result<Option<Windows>> {
        let size = options.window.map_or(SEGMENT_BP, i64::from);
        let step = options.step.map_or(size, i64::from);
        require!(
            step > 0 && size % step == 0 && size / step <= 1000,
            "--step must divide --window, into at most 1000 parts"
        );
        let placed = self.selection.extents().filter(|(contig, _)| contig.name != UNPLACED);
        let windows: i64 =
            placed.map(|(contig, bases)| ((bases + size) / step).min(contig.sites() as i64 * (size / step))).sum();
        let populations = self.selection.populations.len() as i64;
        let rows = windows.saturating_mul(populations * (populations - 1) / 2);
        if options.window.or(options.step).is_none() && rows > USUAL_WINDOW_ROWS {
            self.session.notice(format!(
                "fst_windows is left empty, since it would have about {}; `sweeplake fst --window BASES` writes it",
                plural(rows, "row")
            ));
            return Ok(None);
        }
        require!(
            rows <= MAX_WINDOW_ROWS,
            "fst_windows would have about {}\n  help: use a larger --step, or fewer --populations",
            plural(rows, "row")
        );
        (rows > 0).then(|| Ok(Windows::new(output.writer(Table::FstWindows)?, size, step))).transpose()
    }

    /// Spills each site's estimate, writes the tables of pairs, and finds the range of the heterozygosity.
    fn estimate_sites(&self, options: &FstOptions, output: &mut Output) -> Result<(Spill, Binning)> {
        let (selection, names) = (&self.selection, self.selection.names());
        let progress = self.session.progress("FST outliers", selection.rows());
        let (populations, all_populations) = (selection.populations.clone(), selection.cohort.populations.len());
        let operator = FstOperator { estimator: options.estimator, populations, all_populations };
        let mut pairs = None;
        if names.len() <= MAX_PAIRED_POPULATIONS {
            pairs = Some(Pairs::new(&operator, &names, self.windows(options, output)?));
        } else {
            self.session.notice(format!("pairs are compared only among at most {MAX_PAIRED_POPULATIONS} populations; choose some with --populations"));
        }
        let mut file = SpillFile::create(output.work.file("sites"), &FstOperator::output())?;
        let mut binning = Binning { max_het: 0.0, bins: options.bins };
        let pairing = pairs.as_ref().map(|pairs| pairs.pairing);
        let estimate = |batch| match pairing {
            Some(pairing) => pairing.estimate(batch).map(|(estimates, part)| (estimates, Some(part))),
            None => Ok((operator.estimate(&batch)?, None)),
        };
        selection.map_batches(self.session, &operator.columns(), &progress, estimate, |(estimates, part)| {
            binning.max_het =
                defined(&estimates, options.het_axis)?.flatten().fold(binning.max_het, |top, (het, _)| top.max(het));
            file.write(&estimates)?;
            pairs.iter_mut().zip(part).try_for_each(|(pairs, part)| pairs.add(part))
        })?;
        if binning.max_het == 0.0 {
            return Err(Error::Unsupported(
                "FST is undefined at every site: none has two alleles and two populations with enough calls".into(),
            ));
        }
        pairs.into_iter().try_for_each(|pairs| output.table(Table::FstPairs, &pairs.finish()?))?;
        Ok((Spill::of(FstOperator::output(), vec![file.finish(None)?]), binning))
    }

    fn write_fst(&self, options: &FstOptions, output: &mut Output) -> Result<Value> {
        let (spill, binning) = self.estimate_sites(options, output)?;
        let (bins, mut ranks) = compute(|| fit_envelope(&spill, binning, options, output.work.path()))?;
        output.table(Table::FstEnvelope, &bin_table(Table::FstEnvelope, binning, &bins)?)?;
        let fdist = options.fdist.fdist.then(|| self.fdist(&spill, binning, options)).transpose()?;
        let null_bins = fdist.as_ref().map_or(&[][..], |(bins, _)| bins);
        let (envelope, null) = (Envelope::new(binning, &bins), Envelope::new(binning, null_bins));

        let mut writer = output.writer(Table::Fst)?;
        let (mut sites, mut flagged, mut sums) = (0, [[0u64; 2]; 2], [0.0; 2]);
        compute(|| {
            for batch in spill.read() {
                let batch = batch?;
                let estimates: Vec<Option<(f64, f64)>> = defined(&batch, options.het_axis)?.collect();
                let limits =
                    estimates.iter().map(|site| site.map_or((f64::NAN, f64::NAN), |(het, _)| envelope.limits(het)));
                let (lower, upper): (Vec<f64>, Vec<f64>) = limits.unzip();
                let flags = |envelope: &Envelope, flagged: &mut [u64; 2]| -> ArrayRef {
                    let flags = estimates.iter().map(|site| site.and_then(|(het, fst)| envelope.flag(het, fst)));
                    texts(flags.map(|flag| {
                        flag.inspect(|&flag| flagged[flag as usize] += 1).map(|flag| ["high", "low"][flag as usize])
                    }))
                };
                sites += estimates.iter().flatten().count();
                for (sum, name) in sums.iter_mut().zip(["numerator", "denominator"]) {
                    *sum += batch.floats(name)?.iter().flatten().sum::<f64>();
                }
                writer.write_with(
                    &batch,
                    &[
                        ("fst_lower", floats(lower)),
                        ("fst_upper", floats(upper)),
                        ("outlier", flags(&envelope, &mut flagged[0])),
                        ("p_rank", floats(ranks.of(batch.floats("fst")?)?)),
                        (
                            "fdist_outlier",
                            if null_bins.is_empty() {
                                new_null_array(&DataType::Utf8, batch.num_rows())
                            } else {
                                flags(&null, &mut flagged[1])
                            },
                        ),
                    ],
                )?;
            }
            writer.finish()
        })?;
        if self.selection.populations.len() < 10 {
            self.session.notice("with fewer than 10 populations, FST is widely spread at neutral sites too, and outliers are weak evidence");
        }
        if sites < 500 {
            self.session.notice(format!("the FST envelope rests on only {}", plural(sites, "site")));
        }
        let mut summary =
            json!({ "sites": sites, "fst": sums[0] / sums[1], "high": flagged[0][0], "low": flagged[0][1] });
        if let Some((bins, mut null)) = fdist {
            output.table(Table::FstFdist, &bin_table(Table::FstFdist, binning, &bins)?)?;
            let [[high, low], [null_high, null_low]] =
                flagged.map(|tails| tails.map(|count| 100.0 * count as f64 / sites as f64));
            self.session.notice(format!(
                "the envelope flags {high:.1}% of the sites high and {low:.1}% low; the FDIST2 null flags {null_high:.1}% and {null_low:.1}%"
            ));
            (null["high"], null["low"]) = (json!(flagged[1][0]), json!(flagged[1][1]));
            summary["fdist"] = null;
        }
        Ok(summary)
    }
}

fn bin_table(table: Table, binning: Binning, bins: &[Bin]) -> Result<RecordBatch> {
    let edge = |cell: usize| cell as f64 * binning.max_het / binning.cells() as f64;
    table.batch(vec![
        floats(bins.iter().map(|bin| edge(*bin.cells.start()))),
        floats(bins.iter().map(|bin| edge(bin.cells.end() + 1))),
        integers(bins.iter().map(|bin| bin.loci as i64)),
        floats(bins.iter().map(|bin| bin.lower)),
        floats(bins.iter().map(|bin| bin.upper)),
    ])
}

fn fit_envelope(
    spill: &Spill,
    binning: Binning,
    options: &FstOptions,
    scratch: &std::path::Path,
) -> Result<(Vec<Bin>, Ranks)> {
    let mut ranker = Ranker::new(scratch, binning.cells())?;
    for batch in spill.read_columns(&["het", "fst", "denominator"])? {
        defined(&batch?, options.het_axis)?.flatten().try_for_each(|(het, fst)| ranker.push(fst, binning.cell(het)))?;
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
    Ok((bins, ranks))
}
