//! Which populations share each locus, on which haplotypes, and which pairs share more than is predicted.

mod gather;
mod tables;

use std::collections::HashMap;

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::fst::{Fst, FstOptions};
use super::loci::Loci;
use super::registry::Builtin;
use crate::engine::{Context, Info, Need, Output, Reuse, Scan, Scope, Spills, Study, Summary};
use crate::error::require;
use crate::method::loci::LEVEL;
use crate::method::sharing::{Locus, Region, Shared, Status, Tally, judge};
use crate::table::{Columns, Table, value};
use crate::{Error, Result};
use gather::Gatherer;
use tables::Tables;

const MOST_LOCI: u32 = 1000;
/// The kinds of locus whose populations are named for a sweep.
const SWEEPS: [&str; 3] = ["complete", "ongoing", "sweep"];

#[derive(Clone, Copy, Debug, Serialize, clap::Args)]
#[command(next_help_heading = "Sharing")]
pub struct SharingOptions {
    /// Examine at least this many of the best loci, significant or not. Only the significant ones count for the pairs
    #[arg(long, default_value_t = Self::default().loci, value_name = "N")]
    pub loci: u32,
}

impl Default for SharingOptions {
    fn default() -> Self {
        Self { loci: 1 }
    }
}

/// The scan that fills the table `sharing`, and the three whose names start so.
pub struct Sharing {
    options: SharingOptions,
    fst: Fst,
}

impl Builtin for Sharing {
    type Options = SharingOptions;
    const INFO: Info = Info { method: describe, ..Info::new("sharing", "Sweep sharing", Scope::AllPopulations) };
    const ABOUT: &str = "Say which populations share each locus's sweep, and whether on one haplotype";
    const EXAMPLE: &str = "--loci 20";

    fn new(study: &Study, options: &SharingOptions) -> Result<Self> {
        require!((1..=MOST_LOCI).contains(&options.loci), "--loci is from 1 to {MOST_LOCI}");
        Ok(Self { options: *options, fst: Fst::new(study, &FstOptions::default())? })
    }

    fn suits(study: &Study) -> bool {
        study.selection.populations.len() >= 2
    }
}

fn describe(_: &Value, _: &Value) -> String {
    "At each locus, a population was called swept from its loss of diversity beside that of the leading population, and two \
     swept populations were taken to carry one haplotype if, where both had lost diversity, they differed no more from each \
     other than within. The loci that each pair shared were tested against a binomial expectation from its FST."
        .into()
}

/// A row of `loci`.
struct Listed {
    rank: i64,
    chrom: String,
    q_value: f64,
    locus: Locus,
}

impl Listed {
    /// Calls cost more than counts, and bear only on a sweep. So they are read once one is known.
    fn examine(&self, gatherer: &Gatherer) -> Result<(Region, Shared)> {
        let examined = |with_calls: bool| {
            let region = gatherer.region(&self.chrom, self.locus.extent(), with_calls)?;
            let shared = judge(&region, &self.locus);
            Ok((region, shared))
        };
        if !self.locus.is_sweep {
            let (region, shared) = examined(false)?;
            if shared.count(Status::Swept) == 0 || !gatherer.has_calls() {
                return Ok((region, shared));
            }
        }
        examined(true)
    }
}

/// The places of the names in a list joined by commas. A name may hold commas too, so the longest that fits is taken.
fn named(mut list: &str, places: &HashMap<&str, usize>) -> Vec<usize> {
    let mut named = Vec::new();
    loop {
        let mut ends = std::iter::once(list.len()).chain(list.rmatch_indices(',').map(|(at, _)| at));
        let Some(end) = ends.find(|&end| places.contains_key(&list[..end])) else { return named };
        named.push(places[&list[..end]]);
        let Some(rest) = list.get(end + 1..) else { return named };
        list = rest;
    }
}

impl Sharing {
    /// Best first. Balancing selection raises no haplotype, so its loci are left out.
    fn listed(&self, cx: &Context, places: &HashMap<&str, usize>) -> Result<Vec<Listed>> {
        let mut listed = Vec::new();
        for batch in cx.stored(Table::Loci)?.read_all()? {
            let batch = batch?;
            for row in 0..batch.num_rows() {
                let integer = |name: &str| batch.integers(name).map(|column| column[row]);
                let kind = batch.texts("kind")?.value(row);
                let q_value = batch.floats("q_value")?.value(row);
                if kind == "balancing" || (q_value > LEVEL && listed.len() >= self.options.loci as usize) {
                    continue;
                }
                let is_sweep = q_value <= LEVEL && SWEEPS.contains(&kind);
                let names = value(batch.texts("populations")?, row).filter(|_| is_sweep || kind == "divergent");
                let locus = Locus {
                    interval: integer("start_pos")?..=integer("end_pos")?,
                    footprint: integer("region_start")?..=integer("region_end")?,
                    peak: integer("peak_pos")?,
                    named: named(names.unwrap_or_default(), places),
                    is_sweep,
                };
                listed.push(Listed {
                    rank: integer("rank")?,
                    chrom: batch.texts("chrom")?.value(row).into(),
                    q_value,
                    locus,
                });
            }
        }
        if listed.len() > MOST_LOCI as usize {
            cx.notice(format!("sharing: only the best {MOST_LOCI} of {} loci are examined", listed.len()));
            listed.truncate(MOST_LOCI as usize);
        }
        Ok(listed)
    }
}

/// By the places of two populations. It is empty if there were too many for `fst` to compare in pairs.
fn pairs_fst(cx: &Context, places: &HashMap<&str, usize>) -> Result<HashMap<[usize; 2], f64>> {
    let file = match cx.stored(Table::FstPairs) {
        Err(Error::Unsupported(_)) => return Ok(HashMap::new()),
        file => file?,
    };
    let mut found = HashMap::new();
    for batch in file.read_all()? {
        let batch = batch?;
        let names = [batch.texts("population_a")?, batch.texts("population_b")?];
        for (row, fst) in batch.floats("fst")?.iter().enumerate() {
            if let ([Some(&a), Some(&b)], Some(fst)) = (names.map(|names| places.get(names.value(row))), fst) {
                found.insert([a, b], fst);
            }
        }
    }
    Ok(found)
}

impl Scan for Sharing {
    fn info(&self) -> Info {
        Self::INFO
    }

    fn parameters(&self) -> Value {
        json!(self.options)
    }

    /// A new result of `fst` withdraws the loci, so it comes first.
    fn needs(&self) -> Vec<Need<'_>> {
        vec![Need::Scan(&self.fst, Reuse::SameSites), Need::Scan(&Loci, Reuse::SameSites)]
    }

    fn finish(&self, cx: &Context, _: &Value, _: &Spills, out: &mut Output) -> Result<Summary> {
        let names = cx.selection.names();
        let places: HashMap<&str, usize> = names.iter().copied().zip(0..).collect();
        let listed = self.listed(cx, &places)?;
        let progress = cx.progress("Comparing the populations at the loci", listed.len() as u64);
        let gatherer = Gatherer::new(cx);
        let mut tables = Tables::new(&names, out)?;
        let mut tally = Tally::new(names.len());
        let mut patterns = Map::new();
        let mut is_any_measured = false;
        for own in &listed {
            cx.session.check_cancelled()?;
            let (region, shared) = own.examine(&gatherer)?;
            is_any_measured |= shared.measured >= 2;
            if own.q_value <= LEVEL {
                tally.add(&own.locus, &shared);
            }
            let count = patterns.entry(shared.pattern().name()).or_insert(json!(0));
            *count = json!(count.as_u64().unwrap_or(0) + 1);
            tables.add(own, &region, &shared)?;
            progress.inc(1);
        }
        if !is_any_measured {
            return Err(Error::Unsupported(
                "no locus has the SNPs around it to compare haplotypes: it needs about 120 at which two gene copies differ, \
                 and 8 copies in each of two populations"
                    .into(),
            ));
        }
        tables.finish()?;
        let genome: i64 = cx.selection.extents().map(|(_, bases)| bases).sum();
        out.table(Table::SharingPairs, &tables::pairs(&names, &tally, &pairs_fst(cx, &places)?, genome as f64)?)?;
        Ok(json!({ "loci": listed.len(), "patterns": patterns }).into())
    }
}
