//! FST outliers: estimates for each site and pair of populations, the envelope over all sites, then flags and ranks.

mod envelope;
mod fdist;
mod operator;
mod pairs;
mod sites;
mod windows;

use serde::Serialize;
use serde_json::{Value, json};

use envelope::{Envelopes, Extent, bin_columns};
pub use fdist::FdistOptions;
pub use operator::FstOperator;
use pairs::Pairs;
use sites::Limits;
use windows::Windows;

use super::registry::Builtin;
use super::{comparisons, pools, shown};
use crate::engine::{Context, Info, Output, Scan, Scope, Spills, Study, Summary};
use crate::error::require;
use crate::flow::{Spill, SpillFile};
use crate::method::fst::{Axis, Envelope, Estimator};
use crate::session::{compute, plural};
use crate::sites::{AlleleCounts, Basis};
use crate::table::{SEGMENT_BP, Table, UNPLACED};
use crate::{Error, Result};

/// The estimates are read three times, so this much of them stays in memory.
const HELD_BYTES: usize = 24 << 20;
/// Pairs cost the square of this.
const MAX_PAIRED_POPULATIONS: usize = 500;
/// Unasked, `fst_windows` has every pair of at most this many populations.
const ALL_WINDOWS_UP_TO: usize = 32;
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

/// The scan for FST outliers. It has no `map`, since reading the counts again is quicker than a spill of the pairs' sums.
pub struct Fst {
    options: FstOptions,
    /// Why another estimator stands in for Weir & Cockerham's, if one does.
    substitution: Option<&'static str>,
    basis: Basis,
    /// Of the chosen populations.
    pool_sizes: Option<Vec<f64>>,
}

impl Builtin for Fst {
    type Options = FstOptions;
    const INFO: Info = Info {
        revision: 2,
        study_parameters: &["/pool_sizes"],
        method,
        references: &[
            "Flanagan SP, Jones AG (2017). Constraints on the FST–heterozygosity outlier approach. Journal of Heredity 108:561–573.",
            "Weir BS, Cockerham CC (1984). Estimating F-statistics for the analysis of population structure. Evolution 38:1358–1370.",
        ],
        ..Info::new("fst", "FST outliers", Scope::AllPopulations)
    };
    const ABOUT: &str = "Flag sites whose FST is extreme for their heterozygosity";
    const EXAMPLE: &str = "--estimator betahat --alpha 0.01";

    fn new(study: &Study, options: &FstOptions) -> Result<Self> {
        require!(options.alpha > 0.0 && options.alpha < 1.0, "--alpha must be between 0 and 1");
        require!(
            (1..=10_000).contains(&options.bins) && options.min_per_bin >= 1,
            "--bins must be from 1 to 10000, and --min-per-bin at least 1"
        );
        options.fdist.validate(options.estimator, study.selection.populations.len())?;
        let cohort = &study.selection.cohort;
        let pool_sizes = if study.selection.populations.len() < 2 { None } else { pools::sizes(study)? };
        let (estimator, substitution) = match options.estimator {
            Estimator::WeirCockerham if pool_sizes.is_some() || cohort.basis.is_uncertain() => {
                (Estimator::Betahat, Some("no heterozygotes are observed, so FST is estimated by betahat"))
            }
            Estimator::WeirCockerham if cohort.has_only_counts() => {
                (Estimator::Theta, Some("counts say nothing of individuals, so FST is estimated by theta"))
            }
            chosen => (chosen, None),
        };
        let options = FstOptions { estimator, ..options.clone() };
        Ok(Self { options, substitution, basis: cohort.basis, pool_sizes })
    }
}

fn method(parameters: &Value, _: &Value) -> String {
    let estimator = match shown(&parameters["estimator"]).as_str() {
        "weir-cockerham" => "Weir & Cockerham's (1984) estimator".into(),
        other => format!("the {other} estimator"),
    };
    let from = match parameters["basis"].as_str() {
        _ if !parameters["pool_sizes"].is_null() => ", allowing for the pools' sizes",
        Some("likelihoods") => {
            ", from maximum-likelihood frequencies (Kim et al. 2011) and the gene copies that the reads are worth"
        }
        Some("dosages") => ", from mean dosages",
        _ => "",
    };
    format!(
        "FST was found at each site by {estimator}{from}, and sites outside its empirical quantiles (α = {}) in up to {} overlapping bins of \
         heterozygosity were flagged (Flanagan & Jones 2017).",
        parameters["alpha"], parameters["bins"]
    )
}

impl Scan for Fst {
    fn info(&self) -> Info {
        Self::INFO
    }

    fn parameters(&self) -> Value {
        let mut parameters = json!(self.options);
        if self.basis.is_uncertain() {
            parameters["basis"] = json!(self.basis);
        }
        self.pool_sizes.iter().for_each(|sizes| parameters["pool_sizes"] = json!(sizes));
        parameters
    }

    fn finish(&self, cx: &Context, _: &Value, _: &Spills, out: &mut Output) -> Result<Summary> {
        cx.require_populations(2)?;
        self.substitution.into_iter().for_each(|notice| cx.notice(notice));
        self.options.write_fst(cx, self.pool_sizes.as_deref(), out).map(Summary::from)
    }
}

impl FstOptions {
    /// `None` where there are no positions, or too many windows to write unasked.
    fn windows(&self, cx: &Context, output: &mut Output) -> Result<Option<Windows>> {
        let size = self.window.map_or(SEGMENT_BP, i64::from);
        let step = self.step.map_or(size, i64::from);
        require!(
            step > 0 && size % step == 0 && size / step <= 1000,
            "--step must divide --window, into at most 1000 parts"
        );
        let placed = cx.selection.extents().filter(|(contig, _)| contig.name != UNPLACED);
        let windows: i64 =
            placed.map(|(contig, bases)| ((bases + size) / step).min(contig.sites() as i64 * (size / step))).sum();
        let populations = &cx.selection.populations;
        let is_asked = self.window.or(self.step).is_some();
        let rows_of = |pairs: usize| windows.saturating_mul(pairs as i64);
        let all = comparisons::usual_pairs(cx, populations, true)?;
        let has_all = is_asked || (populations.len() <= ALL_WINDOWS_UP_TO && rows_of(all.len()) <= USUAL_WINDOW_ROWS);
        if windows == 0 {
            return Ok(None);
        }
        let pairs = if has_all { all.clone() } else { comparisons::usual_pairs(cx, populations, false)? };
        let rows = rows_of(pairs.len());
        if !is_asked && rows > USUAL_WINDOW_ROWS {
            cx.notice(format!(
                "fst_windows is left empty, since it would have about {}; `sweeplake fst --window BASES` writes it",
                plural(rows, "row")
            ));
            return Ok(None);
        }
        if pairs.len() < all.len() {
            cx.notice(
                "fst_windows pairs each population with the two nearest to it; `sweeplake fst --window 10000` writes every pair",
            );
        }
        require!(
            rows <= MAX_WINDOW_ROWS,
            "fst_windows would have about {}\n  help: use a larger --step, or fewer --populations",
            plural(rows, "row")
        );
        let names = &cx.selection.cohort.populations;
        let chosen = all.iter().enumerate().filter(|(_, pair)| pairs.binary_search(pair).is_ok());
        let pairs = chosen.map(|(place, pair)| (place, pair.map(|population| names[population].clone()))).collect();
        Ok(Some(Windows::new(output.writer(Table::FstWindows)?, pairs, size, step)))
    }

    /// Spills each site's estimate, writes the tables of pairs, and finds what the bins must cover.
    fn estimate_sites(&self, cx: &Context, pool_sizes: Option<&[f64]>, output: &mut Output) -> Result<(Spill, Extent)> {
        let (selection, names) = (cx.selection, cx.selection.names());
        let progress = cx.progress("FST outliers", selection.rows());
        let (populations, all_populations) = (selection.populations.clone(), selection.cohort.populations.len());
        let operator = FstOperator { estimator: self.estimator, populations, all_populations };
        let mut pairs = None;
        if names.len() <= MAX_PAIRED_POPULATIONS {
            pairs = Some(Pairs::new(&operator, &names, self.windows(cx, output)?));
        } else {
            cx.notice(format!("pairs are compared only among at most {MAX_PAIRED_POPULATIONS} populations; choose some with --populations"));
        }
        let held_bytes = cx.session.memory_limit.map_or(HELD_BYTES, |limit| HELD_BYTES.min(limit / 8));
        let mut file = SpillFile::create(output.work.file("sites"), &FstOperator::estimated())?.holding(held_bytes);
        let mut extent = Extent::default();
        let pairing = pairs.as_ref().map(|pairs| pairs.pairing);
        let estimate = |batch| {
            let batch = pools::weigh(batch, selection, pool_sizes)?;
            let (sites, part) = match pairing {
                Some(pairing) => pairing.estimate(batch).map(|(estimates, part)| (estimates, Some(part)))?,
                None => (operator.estimate(&batch)?, None),
            };
            Ok((Extent::of(&sites, self.het_axis)?, sites, part))
        };
        cx.read(AlleleCounts::COLUMNS, &progress, estimate, |(own, sites, part)| {
            extent.add(own);
            file.write(&sites)?;
            pairs.iter_mut().zip(part).try_for_each(|(pairs, part)| pairs.add(part))
        })?;
        if extent.max_het == 0.0 {
            return Err(Error::Unsupported(
                "FST is undefined at every site: none has two alleles and two populations with enough calls".into(),
            ));
        }
        pairs.into_iter().try_for_each(|pairs| output.table(Table::FstPairs, &pairs.finish()?))?;
        Ok((file.finish()?, extent))
    }

    fn write_fst(&self, cx: &Context, pool_sizes: Option<&[f64]>, output: &mut Output) -> Result<Value> {
        let (spill, extent) = self.estimate_sites(cx, pool_sizes, output)?;
        let (envelopes, ranks) = compute(|| Envelopes::fit(&spill, &extent, self, cx.scratch()))?;
        output.table(Table::FstEnvelope, &envelopes.table()?)?;
        let binning = envelopes.binning;
        let fdist = self.fdist.fdist.then(|| self.simulate_fdist(&spill, binning, pool_sizes, cx)).transpose()?;
        let null = fdist.as_ref().map(|(bins, _)| Envelope::new(binning, bins));
        let limits = Limits { axis: self.het_axis, envelopes: &envelopes, null };
        let totals = limits.write_sites(cx, &spill, ranks, output)?;

        if cx.selection.populations.len() < 10 {
            cx.notice("with fewer than 10 populations, FST is widely spread at neutral sites too, and outliers are weak evidence");
        }
        if totals.sites < 500 {
            cx.notice(format!("the FST envelope rests on only {}", plural(totals.sites, "site")));
        }
        let percent = |count: u64| 100.0 * count as f64 / totals.sites as f64;
        if percent(totals.unflagged_fixed_differences) > 100.0 * self.alpha / 2.0 {
            cx.notice(format!(
                "fixed differences are too common to be outliers: {:.1}% of the sites have an FST of 1 and no flag; compare regions in fst_windows",
                percent(totals.unflagged_fixed_differences)
            ));
        }
        let mut summary = json!({
            "sites": totals.sites,
            "fst": totals.numerator / totals.denominator,
            "high": totals.flagged.high,
            "low": totals.flagged.low,
            "strata": envelopes.strata.ranges().len(),
        });
        if let Some((bins, mut null)) = fdist {
            output.table(Table::FstFdist, &Table::FstFdist.batch(bin_columns(binning, &bins))?)?;
            cx.notice(format!(
                "the envelope flags {:.1}% of the sites high and {:.1}% low; the FDIST2 null flags {:.1}% and {:.1}%",
                percent(totals.flagged.high),
                percent(totals.flagged.low),
                percent(totals.flagged_by_fdist.high),
                percent(totals.flagged_by_fdist.low)
            ));
            null["high"] = json!(totals.flagged_by_fdist.high);
            null["low"] = json!(totals.flagged_by_fdist.low);
            summary["fdist"] = null;
        }
        Ok(summary)
    }
}
