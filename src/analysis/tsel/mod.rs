//! TSel: a null model fitted to a sample of the loci, a score for each 10-kb window, then ranks.

mod loci;
mod queried;
mod windows;

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use ndarray::Array2;
use serde::Serialize;
use serde_json::{Value, json};
use sweeplake_core::kernel::summary::thin;

use loci::Loci;
use queried::Queried;

use super::diversity::{Diversity, DiversityOptions};
use super::registry::Builtin;
use super::tmrca::{Tmrca, TmrcaOptions};
use crate::engine::{Context, Info, Need, Output, Reading, Reuse, Scan, Scope, Selects, Spills, Study, Summary};
use crate::error::require;
use crate::flow::Ranker;
use crate::import::typed::read_bed;
use crate::lake::fingerprint;
use crate::lake::format_1::TSEL;
use crate::method::tsel::{Fit, FitOptions};
use crate::region::Mask;
use crate::session::compute;
use crate::table::{Columns, Table, floats, value};
use crate::{Error, Result};

/// The fit sees at most this many loci, evenly spaced.
const REFERENCE_LOCI: u64 = 25_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Features {
    /// Fifteen summaries of the pairwise coalescence times
    #[default]
    Tmrca,
    /// π, Watterson's θ and Tajima's D
    Diversity,
}

#[derive(Clone, Debug, Serialize, clap::Args)]
#[command(next_help_heading = "TSel")]
pub struct TselOptions {
    #[arg(long, value_enum, default_value_t)]
    pub features: Features,
    /// Score the numeric columns of this query, which also gives chrom, and pos, start_pos or bin, and perhaps population
    #[arg(long, value_name = "QUERY", conflicts_with = "features")]
    pub features_sql: Option<String>,
    /// The query's positive columns whose logs the trim judges
    #[arg(long, value_name = "COLUMN", value_delimiter = ',', requires = "features_sql")]
    pub trim_by: Vec<String>,
    /// Fit the null to the loci in these neutral regions only
    #[arg(long, value_name = "BED")]
    pub reference: Option<PathBuf>,
    /// The share of the windows to flag
    #[arg(long, default_value_t = Self::default().top, value_name = "SHARE")]
    pub top: f64,
    #[command(flatten)]
    pub fit: FitOptions,
    #[command(flatten)]
    #[serde(skip)]
    pub times: TmrcaOptions,
}

impl Default for TselOptions {
    fn default() -> Self {
        let (features, fit, times) = Default::default();
        Self { features, features_sql: None, trim_by: Vec::new(), reference: None, top: 0.01, fit, times }
    }
}

/// The scan that scores each population's windows.
pub struct Tsel {
    options: TselOptions,
    source: Source,
    reference: Option<Mask>,
}

/// Where the features come from.
enum Source {
    Tmrca(Box<Tmrca>, Reuse),
    Diversity(Diversity),
    Query(Queried),
}

impl Builtin for Tsel {
    type Options = TselOptions;
    const INFO: Info = Info {
        revision: 2,
        method,
        references: &[
            "Hunter-Zinck H, Clark AG (2015). Aberrant time to most recent common ancestor as a signature of natural selection. Molecular Biology and Evolution 32:2784–2797.",
        ],
        ..Info::new("tsel", "TSel", Scope::EachPopulation)
    };
    const ABOUT: &str = "Score 10-kb windows by how unusual their genealogy is";
    const EXAMPLE: &str = "--reference neutral.bed";

    fn new(study: &Study, options: &TselOptions) -> Result<Self> {
        options.fit.validate()?;
        require!(options.top > 0.0 && options.top < 1.0, "--top must be between 0 and 1");
        let source = match (&options.features_sql, options.features) {
            (Some(sql), _) => Source::Query(Queried::new(study, sql, &options.trim_by)?),
            (None, Features::Diversity) => Source::Diversity(Diversity::new(
                study,
                &DiversityOptions { allow_sparse: options.times.allow_sparse },
            )?),
            (None, Features::Tmrca) => {
                // Options that were left at their defaults do not displace times that the user once chose.
                let chosen = json!(options.times) != json!(TmrcaOptions::default());
                let reuse = if chosen { Reuse::Identical } else { Reuse::SameSites };
                Source::Tmrca(Box::new(Tmrca::new(study, &options.times)?), reuse)
            }
        };
        let reference = options.reference.as_ref().map(|path| read_bed(path, &study.selection.contigs)).transpose()?;
        Ok(Self { options: options.clone(), source, reference })
    }
}

fn method(parameters: &Value, _: &Value) -> String {
    let features = match parameters["features"].as_str() {
        _ if !parameters["features_sql"].is_null() => "features of our own",
        Some("diversity") => "π, Watterson's θ and Tajima's D",
        _ if parameters["fit"]["one_sided"].as_f64().is_some_and(|weight| weight > 0.0) => {
            "summaries of the pairwise coalescence times, with one-sided terms for their lower quartile, median and mean"
        }
        _ => "summaries of the pairwise coalescence times",
    };
    let percent = (parameters["top"].as_f64().unwrap_or_default() * 1e8).round() / 1e6;
    format!(
        "Windows of 10 kb were scored by the Mahalanobis distance of {features} (TSel; Hunter-Zinck & Clark 2015), and the top {percent}% flagged."
    )
}

impl Scan for Tsel {
    fn info(&self) -> Info {
        Info {
            selects: if matches!(self.source, Source::Query(_)) { Selects::Places } else { Selects::Sites },
            ..Self::INFO
        }
    }

    fn parameters(&self) -> Value {
        let mut parameters = json!(self.options);
        parameters["reference"] = json!(self.reference.as_ref().map(fingerprint));
        parameters
    }

    fn needs(&self) -> Vec<Need<'_>> {
        match &self.source {
            Source::Tmrca(times, reuse) => vec![Need::Scan(&**times, *reuse)],
            Source::Diversity(diversity) => vec![Need::Scan(diversity, Reuse::Identical)],
            Source::Query(queried) => queried.tables.iter().cloned().map(Need::Table).collect(),
        }
    }

    fn finish(&self, cx: &Context, _: &Value, _: &Spills, out: &mut Output) -> Result<Summary> {
        let loci = match &self.source {
            Source::Tmrca(..) => Loci::of_times(cx.stored(Table::TmrcaFeatures)?),
            Source::Diversity(_) => Loci::of_diversity(cx.stored(Table::Diversity)?),
            Source::Query(queried) => queried.loci(cx)?,
        };
        let _progress = cx.progress("TSel scores", 0);
        let sample = reference_sample(&loci, self.reference.as_ref())?;
        let fit = compute(|| Fit::new(sample.view(), &loci.names, &loci.trim_keys, &self.options.fit))?;
        drop(sample);
        out.model(&fit)?;
        let scores = compute(|| windows::score(cx, &loci, &fit))?;

        let mut ranker = Ranker::new(cx.scratch(), 1)?;
        for batch in scores.read_columns(&["score"])? {
            batch?.floats("score")?.iter().flatten().try_for_each(|score| ranker.push(score, 0))?;
        }
        let windows = ranker.counts()[0];
        if windows == 0 {
            return Err(Error::Unsupported("no window has half of its loci".into()));
        }
        // Of the windows that tie at the least flagged score, the earliest are flagged.
        let flagged = (self.options.top * windows as f64 - 1e-9).ceil().max(1.0) as u64;
        let mut least_flagged_score = f64::NAN;
        let mut ties_to_flag = 0;
        let mut ranks = ranker.finish(&[vec![0]], |_, index, score| {
            least_flagged_score = if index == windows - flagged { score } else { least_flagged_score };
            ties_to_flag += i64::from(score == least_flagged_score);
        })?;
        let mut flag = |score: f64| {
            ties_to_flag -= i64::from(score == least_flagged_score);
            score > least_flagged_score || (score == least_flagged_score && ties_to_flag >= 0)
        };
        let mut writer = out.writer(Table::Tsel)?;
        let mut track = out.track(&TSEL, Some(cx.name()))?;
        for batch in scores.read() {
            let batch = batch?;
            let scores = batch.floats("score")?;
            let directions = batch.texts("direction")?;
            let flags: BooleanArray = scores.iter().map(|score| score.map(&mut flag)).collect();
            track.push_rows(&batch, |row| Reading {
                eligible: value(&flags, row) == Some(true),
                label: value(directions, row),
                ..Reading::of(value(scores, row))
            })?;
            writer.write_with(&batch, &[("p_rank", floats(ranks.of(scores)?)), ("outlier", Arc::new(flags))])?;
        }
        writer.finish()?;
        out.signal(track)?;
        let kept: Vec<&String> = fit.kept.iter().map(|feature| &feature.name).collect();
        Ok(json!({ "windows": windows, "reference_loci": fit.loci, "features": kept, "dropped": fit.dropped }).into())
    }
}

/// Evenly spaced loci among those that are present and, if there are neutral regions, in one.
fn reference_sample(loci: &Loci, regions: Option<&Mask>) -> Result<Array2<f64>> {
    let neutral = |batch: &RecordBatch| {
        let (chroms, starts) = (batch.texts("chrom")?, batch.integers("start_pos")?);
        let inside = |row: usize| {
            regions
                .is_none_or(|regions| regions.get(chroms.value(row)).is_some_and(|inside| inside.contains(starts[row])))
        };
        let present = loci.present(batch)?.into_iter().enumerate();
        Ok::<Vec<usize>, Error>(present.filter(|&(row, present)| present && inside(row)).map(|(row, _)| row).collect())
    };
    let mut total = 0;
    for batch in loci.read_presence()? {
        total += neutral(&batch?)?.len() as u64;
    }
    let mut sample = Array2::zeros((total.min(REFERENCE_LOCI) as usize, loci.names.len()));
    let mut wanted = thin(total, REFERENCE_LOCI).enumerate().peekable();
    let mut seen = 0;
    for batch in loci.read()? {
        let batch = batch?;
        let (rows, matrix) = (neutral(&batch)?, loci.matrix(&batch)?);
        while let Some((place, index)) = wanted.next_if(|&(_, index)| index < seen + rows.len() as u64) {
            sample.row_mut(place).assign(&matrix.row(rows[(index - seen) as usize]));
        }
        seen += rows.len() as u64;
    }
    Ok(sample)
}
