//! XP-EHH and XP-nSL: which of two populations has the longer haplotypes.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{Float64Array, RecordBatch};
use rayon::prelude::*;
use serde::Serialize;
use serde_json::{Value, json};

use super::comparisons::{self, Highest, PairOptions};
use super::haplotypes::{
    ContigScan, FAMILY, FEWEST_SNPS_TO_SHARE, genetic_map, map_contigs, site_columns, write_standardised,
};
use super::registry::Builtin;
use crate::engine::{
    Context, ContigHaplotypes, Info, Map, Output, Sampled, Scan, Scope, Signal, SpillWriter, Spills, Study, Summary,
};
use crate::flow::{Spill, SpillFile};
use crate::import::typed::GeneticMap;
use crate::lake::fingerprint;
use crate::method::ehh::{XpScore, xpehh};
use crate::method::snps::Source;
use crate::method::standardise::{Moments, Scale};
use crate::table::{Columns, Table, contig_runs, floats, integers, repeated, texts, value};
use crate::{Error, Result};

const STATISTICS: [&str; 2] = ["xpehh", "xpnsl"];
/// For each statistic, a segment's highest z-score towards the first population of a pair, and towards the second.
const PEAKS: [[&str; 2]; 2] = [["xpehh_a", "xpehh_b"], ["xpnsl_a", "xpnsl_b"]];
/// Pairs are scored side by side, each into a spill of its own. A spill is an open file, so further pairs share them.
const SPILLS: usize = 16;
const BATCH_ROWS: usize = 8192;
const SIGNALS: [Signal; 2] = [
    Signal {
        evidence: "max_xpehh",
        family: FAMILY,
        place: 40,
        ..Signal::new("xpehh", "XP-EHH", Table::Xpehh, "xpehh_z")
    },
    Signal {
        evidence: "max_xpnsl",
        family: FAMILY,
        place: 41,
        ..Signal::new("xpnsl", "XP-nSL", Table::Xpehh, "xpnsl_z")
    },
];

#[derive(Clone, Debug, Default, Serialize, clap::Args)]
#[command(next_help_heading = "XP-EHH and XP-nSL")]
pub struct XpehhOptions {
    /// Positions and centimorgans, as HapMap, PLINK, SHAPEIT or Eagle write them [default: an even rate]
    #[arg(long, value_name = "FILE")]
    pub genetic_map: Option<PathBuf>,
    #[command(flatten)]
    pub pairs: PairOptions,
}

/// The scan that fills the table `xpehh`.
pub struct Xpehh {
    map: Option<GeneticMap>,
    options: PairOptions,
    named: Vec<[usize; 2]>,
}

impl Builtin for Xpehh {
    type Options = XpehhOptions;
    const INFO: Info = Info {
        revision: 2,
        study_parameters: &["/genetic_map"],
        method: |parameters, _| {
            format!(
                "XP-EHH (Sabeti et al. 2007) and XP-nSL (Szpiech et al. 2021) were computed {} a genetic map, and \
                 standardised over the genome for each pair of populations.",
                if parameters["genetic_map"].is_null() { "without" } else { "with" },
            )
        },
        references: &[
            "Sabeti PC, Varilly P, Fry B, et al. (2007). Genome-wide detection and characterization of positive selection in human populations. Nature 449:913–918.",
            "Szpiech ZA, Novak TE, Bailey NP, Stevison LS (2021). Application of a novel haplotype-based scan for local adaptation to study high-altitude adaptation in rhesus macaques. Evolution Letters 5:408–421.",
        ],
        ..Info::new("xpehh", "XP-EHH and XP-nSL", Scope::AllPopulations)
    };
    const ABOUT: &str = "Find sweeps in one population of a pair from the length of haplotypes (XP-EHH and XP-nSL)";
    const EXAMPLE: &str = "--pair CEU,YRI";

    fn new(study: &Study, options: &XpehhOptions) -> Result<Self> {
        let named = comparisons::parse(study, "pair", &options.pairs.pair)?;
        Ok(Self { map: genetic_map(study, options.genetic_map.as_ref())?, options: options.pairs.clone(), named })
    }
}

impl Scan for Xpehh {
    fn info(&self) -> Info {
        Self::INFO
    }

    fn parameters(&self) -> Value {
        json!({ "genetic_map": self.map.as_ref().map(fingerprint), "pairs": self.options })
    }

    fn fit(&self, cx: &Context) -> Result<Value> {
        cx.require_populations(2)?;
        cx.require_calls()?;
        if !self.named.is_empty() {
            return Ok(json!(self.named));
        }
        let (mut usable, mut unfit) = (Vec::new(), Vec::new());
        for &population in &cx.selection.populations {
            match Sampled::phased(cx, population) {
                Err(Error::Unsupported(reason)) => unfit.push((&cx.selection.cohort.populations[population], reason)),
                sampled => usable.push(sampled?.population),
            }
        }
        if let Some((_, reason)) = unfit.first() {
            if usable.len() < 2 {
                return Err(Error::Unsupported(reason.clone()));
            }
            let names: Vec<&String> = unfit.iter().map(|&(name, _)| name).collect();
            cx.notice(format!("XP-EHH leaves out {}: {reason}", crate::session::some_of(&names)));
        }
        Ok(json!(comparisons::usual_pairs(cx, &usable, self.options.all_pairs)?))
    }

    fn map<'a>(&'a self, cx: &'a Context, fit: &Value) -> Result<Option<Map<'a>>> {
        let pairs: Vec<[usize; 2]> = serde_json::from_value(fit.clone())?;
        comparisons::check_count(pairs.len())?;
        let compared = members(&pairs);
        let sampled = compared.iter().map(|&population| Sampled::phased(cx, population)).collect::<Result<_>>()?;
        let places = pairs.iter().map(|pair| pair.map(|member| compared.partition_point(|&other| other < member)));
        Ok(Some(map_contigs(cx, "XP-EHH and XP-nSL", sampled, self.map.as_ref(), Pairs(places.collect()))))
    }

    fn finish(&self, cx: &Context, fit: &Value, mapped: &Spills, out: &mut Output) -> Result<Summary> {
        let pairs: Vec<[usize; 2]> = serde_json::from_value(fit.clone())?;
        let names = &cx.selection.cohort.populations;
        let mut peaks = Vec::new();
        let mut scored = 0;
        let mut writer = out.writer(Table::Xpehh)?;
        for (rows, [a, b]) in rows_of_pairs(cx, mapped, pairs.len())?.iter().zip(&pairs) {
            let mut moments = [Moments::default(), Moments::default()];
            for batch in rows.read_columns(&STATISTICS)? {
                let batch = batch?;
                scored += batch.num_rows();
                for (moments, name) in moments.iter_mut().zip(STATISTICS) {
                    batch.floats(name)?.iter().flatten().for_each(|score| moments.add(score));
                }
            }
            let scales = moments.map(|moments| moments.scale());
            let z = |batch: &RecordBatch, statistic: usize| z_scores(batch, statistic, scales[statistic]);
            let mut file = None;
            write_standardised(out, &mut writer, rows, SIGNALS.map(|signal| signal.column), z, |batch, z| {
                let found = segment_peaks(batch, z)?;
                let create = || SpillFile::create(cx.scratch().join(format!("peaks-{}", peaks.len())), &found.schema());
                let open = file.take().map_or_else(create, Ok)?;
                file.insert(open).write(&found)?;
                let name = |population: &usize| repeated(&names[*population], batch.num_rows());
                Ok(vec![("population_a", name(a)), ("population_b", name(b))])
            })?;
            peaks.push(file.map_or(Ok(Spill::of(Vec::new())), SpillFile::finish)?);
        }
        writer.finish()?;
        if scored == 0 {
            return Err(Error::Unsupported(
                "no SNP has a score, since the contigs end before the haplotypes do".into(),
            ));
        }
        // A population's signal is its highest score against any other, with the sign turned towards it.
        let mut highest = Highest::new(cx)?;
        for population in members(&pairs) {
            for (signal, columns) in SIGNALS.iter().zip(PEAKS) {
                for (pair, peaks) in pairs.iter().zip(&peaks) {
                    if let Some(side) = pair.iter().position(|&member| member == population) {
                        highest.add(peaks, &names[pair[1 - side]], |batch| batch.floats(columns[side]).cloned())?;
                    }
                }
                highest.store(out, signal, Some(&names[population]))?;
            }
        }
        Ok(json!({ "pairs": comparisons::names(cx, &pairs), "scores": scored }).into())
    }
}

/// The populations in any pair, in the lake's order.
fn members(pairs: &[[usize; 2]]) -> Vec<usize> {
    let mut members = pairs.concat();
    members.sort_unstable();
    members.dedup();
    members
}

fn spill_name(pair: usize) -> String {
    format!("scores-{}", pair % SPILLS)
}

fn rows_of_pairs(cx: &Context, mapped: &Spills, pairs: usize) -> Result<Vec<Spill>> {
    let mut rows: Vec<Spill> = (0..pairs).map(|pair| mapped.get(&spill_name(pair))).collect();
    for first in (0..SPILLS).filter(|first| first + SPILLS < pairs) {
        let separated = comparisons::separate(cx, &rows[first], pairs)?;
        (first..pairs).step_by(SPILLS).for_each(|pair| rows[pair] = separated[pair].clone());
    }
    Ok(rows)
}

fn z_scores(batch: &RecordBatch, statistic: usize, scale: Option<Scale>) -> Result<Float64Array> {
    let scores = batch.floats(STATISTICS[statistic])?;
    Ok(scale.map_or_else(|| Float64Array::new_null(scores.len()), |scale| scores.unary(|score| scale.z(score))))
}

/// A row for each of a segment's [`PEAKS`], with its position and only that column. Of equal scores the first stands.
fn segment_peaks(batch: &RecordBatch, z: &[Float64Array; 2]) -> Result<RecordBatch> {
    struct Peak<'a> {
        chrom: &'a str,
        row: usize,
        column: &'static str,
        z: f64,
    }
    let mut peaks = Vec::new();
    for (chrom, rows) in contig_runs(batch.texts("chrom")?) {
        let mut start = rows.start;
        for segment in batch.integers("bin")?[rows].chunk_by(|a, b| a == b) {
            for (z, columns) in z.iter().zip(PEAKS) {
                let mut scores = (start..start + segment.len()).filter_map(|row| Some((row, value(z, row)?)));
                let Some(first) = scores.next() else { continue };
                let (highest, lowest) = scores.fold((first, first), |(highest, lowest), score| {
                    (if score.1 > highest.1 { score } else { highest }, if score.1 < lowest.1 { score } else { lowest })
                });
                peaks.push(Peak { chrom, row: highest.0, column: columns[0], z: highest.1 });
                peaks.push(Peak { chrom, row: lowest.0, column: columns[1], z: -lowest.1 });
            }
            start += segment.len();
        }
    }
    let positions = batch.integers("pos")?;
    let places = [
        ("chrom", texts(peaks.iter().map(|peak| peak.chrom))),
        ("pos", integers(peaks.iter().map(|peak| positions[peak.row]))),
    ];
    let scores = |&column| (column, floats(peaks.iter().map(|peak| (peak.column == column).then_some(peak.z))));
    let columns = places.into_iter().chain(PEAKS.as_flattened().iter().map(scores));
    Ok(RecordBatch::try_from_iter_with_nullable(columns.map(|(name, values)| (name, values, true)))?)
}

/// Each pair, as places among the populations that are gathered.
#[derive(Clone)]
struct Pairs(Arc<[[usize; 2]]>);

impl ContigScan for Pairs {
    fn scan(
        &self,
        _: &Context,
        chrom: &str,
        contigs: &[Option<ContigHaplotypes>],
        out: &mut SpillWriter,
    ) -> Result<()> {
        let out = Mutex::new(out);
        let score_pair = |pair: usize| {
            let [Some(a), Some(b)] = self.0[pair].map(|population| contigs[population].as_ref()) else { return Ok(()) };
            let write = |scores: &mut Vec<XpScore>| {
                let mut columns = site_columns(chrom, scores.iter().map(|score| score.site));
                columns.push(("xpehh", floats(scores.iter().map(|score| score.xpehh))));
                columns.push(("xpnsl", floats(scores.iter().map(|score| score.xpnsl))));
                if self.0.len() > SPILLS {
                    columns.push(("comparison", integers(scores.iter().map(|_| pair as i64))));
                }
                scores.clear();
                out.lock().unwrap_or_else(PoisonError::into_inner).write_columns(&spill_name(pair), columns)
            };
            let mut scores = Vec::new();
            xpehh(a, b, |score| {
                scores.push(score);
                if scores.len() < BATCH_ROWS { Ok(()) } else { write(&mut scores) }
            })?;
            if scores.is_empty() { Ok(()) } else { write(&mut scores) }
        };
        // One thread fills a spill, so its batches do not depend on the threads.
        let is_short = contigs.iter().flatten().all(|contig| contig.snps() < FEWEST_SNPS_TO_SHARE);
        let at_once = if is_short { SPILLS } else { 1 };
        let spills = (0..SPILLS.min(self.0.len())).into_par_iter().with_min_len(at_once).with_max_len(at_once);
        spills.try_for_each(|first| (first..self.0.len()).step_by(SPILLS).try_for_each(score_pair))
    }
}
