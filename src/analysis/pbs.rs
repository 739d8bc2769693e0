//! The population branch statistic, in windows.

use std::num::NonZeroU32;

use arrow::array::RecordBatch;
use serde::Serialize;
use serde_json::{Value, json};

use super::comparisons::{self, Highest};
use super::registry::Builtin;
use crate::engine::{
    Context, Coverage, Cut, Info, Map, Mapper, Output, Scan, Scope, Signal, Snps, SpillWriter, Spills, Study, Summary,
    Window, Windows,
};
use crate::lake::format_1::COUNTS_FAMILY;
use crate::method::divergence::{self, Branch};
use crate::table::{Columns, Table, UNPLACED, floats, integers, repeated, segment, texts};
use crate::{Error, Result};

const SIGNAL: Signal = Signal {
    evidence: "max_pbs",
    family: COUNTS_FAMILY,
    place: 70,
    ..Signal::new("pbs", "PBSn1", Table::Pbs, "pbsn1")
};

#[derive(Clone, Debug, Serialize, clap::Args)]
#[command(next_help_heading = "PBS")]
pub struct PbsOptions {
    /// Measure A's branch against B and C; may be repeated [default: each population against its two nearest]
    #[arg(long, value_name = "A,B,C")]
    pub triple: Vec<String>,
    /// Bases in a window
    #[arg(long, default_value_t = Self::default().window, value_name = "BASES")]
    pub window: NonZeroU32,
}

impl Default for PbsOptions {
    fn default() -> Self {
        Self { triple: Vec::new(), window: const { NonZeroU32::new(20_000).unwrap() } }
    }
}

/// The scan that fills the table `pbs`.
pub struct Pbs {
    options: PbsOptions,
    named: Vec<[usize; 3]>,
}

impl Builtin for Pbs {
    type Options = PbsOptions;
    const INFO: Info = Info {
        method: |parameters, _| {
            let against =
                if parameters["triple"] == json!([]) { ", for each population against its two nearest" } else { "" };
            format!(
                "The population branch statistic (Yi et al. 2010) was computed from Hudson's FST in windows of {} bases{against}, \
                 and ranked in its normalised form.",
                parameters["window"]
            )
        },
        references: &[
            "Yi X, Liang Y, Huerta-Sanchez E, et al. (2010). Sequencing of 50 human exomes reveals adaptation to high altitude. Science 329:75–78.",
        ],
        ..Info::new("pbs", "PBS", Scope::AllPopulations)
    };
    const ABOUT: &str = "Find changes of frequency in one population of three (PBS)";
    const EXAMPLE: &str = "--triple CEU,CHB,YRI";

    fn new(study: &Study, options: &PbsOptions) -> Result<Self> {
        Ok(Self { named: comparisons::parse(study, "triple", &options.triple)?, options: options.clone() })
    }
}

impl Scan for Pbs {
    fn info(&self) -> Info {
        Self::INFO
    }

    fn parameters(&self) -> Value {
        json!(self.options)
    }

    fn fit(&self, cx: &Context) -> Result<Value> {
        cx.require_populations(3)?;
        cx.survey(Coverage::Any)?;
        comparisons::check_count(self.named.len())?;
        let usual = || comparisons::with_nearest(cx, &cx.selection.populations);
        Ok(json!(if self.named.is_empty() { usual()? } else { self.named.clone() }))
    }

    fn map<'a>(&'a self, cx: &'a Context, fit: &Value) -> Result<Option<Map<'a>>> {
        let triples: Vec<[usize; 3]> = serde_json::from_value(fit.clone())?;
        Ok(Some(Map::new("PBS", Snps::columns(), Cut::Chromosomes, move || Summer {
            cx,
            width: self.options.window.get().into(),
            triples: triples.iter().map(|&triple| (triple, Windows::default())).collect(),
        })))
    }

    fn finish(&self, cx: &Context, fit: &Value, mapped: &Spills, out: &mut Output) -> Result<Summary> {
        let triples: Vec<[usize; 3]> = serde_json::from_value(fit.clone())?;
        let rows = comparisons::separate(cx, &mapped.get("windows"), triples.len())?;
        let (mut writer, mut windows) = (out.writer(Table::Pbs)?, 0);
        for rows in &rows {
            let mut ranks = out.ranks(rows, SIGNAL.column)?;
            for batch in rows.read() {
                let batch = batch?;
                windows += batch.num_rows();
                writer.write_with(&batch, &[("p_rank", floats(ranks.of(batch.floats(SIGNAL.column)?)?))])?;
            }
        }
        writer.finish()?;
        if windows == 0 {
            return Err(Error::Unsupported("no SNP has two called alleles in each of three populations".into()));
        }
        let (labels, mut highest) = (comparisons::names(cx, &triples), Highest::new(cx)?);
        for &population in cx.selection.populations.iter().filter(|&&own| triples.iter().any(|triple| triple[0] == own))
        {
            for at in (0..triples.len()).filter(|&at| triples[at][0] == population) {
                highest.add(&rows[at], &labels[at], |batch| batch.floats(SIGNAL.column).cloned())?;
            }
            highest.store(out, &SIGNAL, Some(&cx.selection.cohort.populations[population]))?;
        }
        Ok(json!({ "triples": labels, "windows": windows }).into())
    }
}

struct Summer<'a> {
    cx: &'a Context<'a>,
    width: i64,
    triples: Vec<([usize; 3], Windows<divergence::Pbs>)>,
}

type Take = fn(&mut Windows<divergence::Pbs>) -> Vec<Window<divergence::Pbs>>;

impl Summer<'_> {
    fn write(&mut self, chrom: &str, take: Take, out: &mut SpillWriter) -> Result<()> {
        let (names, width) = (&self.cx.selection.cohort.populations, self.width);
        let mut rows: Vec<(i64, [usize; 3], i64, u32, Branch)> = Vec::new();
        for (comparison, (triple, windows)) in (0..).zip(&mut self.triples) {
            let row = |Window { index, sums, .. }: Window<divergence::Pbs>| {
                Some((comparison, *triple, index * width + 1, sums.sites, sums.branch()?))
            };
            rows.extend(take(windows).into_iter().filter_map(row));
        }
        if rows.is_empty() {
            return Ok(());
        }
        let member = |at: usize| texts(rows.iter().map(|(_, triple, ..)| names[triple[at]].as_str()));
        let starts = || rows.iter().map(|&(_, _, start, ..)| start);
        let columns = vec![
            ("comparison", integers(rows.iter().map(|&(comparison, ..)| comparison))),
            ("population", member(0)),
            ("population_b", member(1)),
            ("population_c", member(2)),
            ("chrom", repeated(chrom, rows.len())),
            ("start_pos", integers(starts())),
            ("end_pos", integers(starts().map(|start| start + width - 1))),
            ("bin", integers(starts().map(|start| segment(chrom, start)))),
            ("sites", integers(rows.iter().map(|&(.., sites, _)| sites.into()))),
            ("pbs", floats(rows.iter().map(|(.., branch)| branch.pbs))),
            ("pbsn1", floats(rows.iter().map(|(.., branch)| branch.pbsn1))),
        ];
        out.write_columns("windows", columns)
    }
}

impl Mapper for Summer<'_> {
    fn push(&mut self, sites: &RecordBatch, out: &mut SpillWriter) -> Result<()> {
        let (chrom, snps) = (sites.texts("chrom")?.value(0), Snps::new(self.cx, sites)?);
        for snp in snps.iter().filter(|snp| chrom != UNPLACED && snp.site.pos > 0) {
            for (triple, windows) in &mut self.triples {
                windows.at(chrom, (snp.site.pos - 1) / self.width).add(triple.map(|member| snps.counts(&snp, member)));
            }
        }
        self.write(chrom, Windows::take_closed, out)
    }

    fn end_contig(&mut self, chrom: &str, out: &mut SpillWriter) -> Result<()> {
        self.write(chrom, Windows::take_all, out)
    }
}
