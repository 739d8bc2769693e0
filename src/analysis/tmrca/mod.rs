//! Pairwise coalescence times and their features.

mod chunk;
mod chunker;
mod decoder;
mod given;
mod homozygosity;
mod learning;
mod pairs;
mod roots;
mod times;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use chunk::BINS;
use chunker::Chunker;
use decoder::{Decoder, MASKED_CHUNKS};
pub use pairs::Pairs;
use times::Tabulator;

use super::registry::Builtin;
use crate::engine::{
    Context, Coverage, Cut, Haplotype, Info, Map, Output, Picker, Rates, ResolvedRates, Scan, Scope, Spills, Study,
    Summary,
};
use crate::method::tsel::{Hmm, learn};
use crate::session::{compute, plural};
use crate::table::{Table, floats, repeated};
use crate::{Error, Result};

/// With less callable sequence, bins are of at most 500 bases, so that TSel has enough loci to fit.
const SHORT_BP: f64 = 1e6;

/// The options that only the HMM reads.
const HMM_OPTIONS: [&str; 5] = ["no_learning", "no_frequencies", "mutation_rate", "recombination_rate", "genetic_map"];

#[derive(Clone, Debug, Default, Serialize, clap::Args)]
#[command(next_help_heading = "Coalescence times")]
pub struct TmrcaOptions {
    /// `within` each individual, `all` pairs, or a seeded choice of N; the last two need phase
    #[arg(long, default_value = "within", value_name = "within|all|N")]
    pub pairs: Pairs,
    /// Take the times from a tskit file; name its chromosome unless the lake has only one. May be repeated
    #[arg(long, value_name = "[CHROM=]FILE", conflicts_with_all = HMM_OPTIONS)]
    pub trees: Vec<String>,
    /// The names of that file's individuals, one a line [default: those in its metadata, or else the lake's in order]
    #[arg(long, value_name = "FILE", requires = "trees")]
    pub trees_samples: Option<PathBuf>,
    /// Take the times from a table of chrom, start_pos, end_pos, sample_a, sample_b and tmrca
    #[arg(long, value_name = "FILE", conflicts_with_all = HMM_OPTIONS, conflicts_with_all = ["trees", "pairs"])]
    pub times: Option<PathBuf>,
    /// Also store each pair's times, in the table `tmrca`
    #[arg(long)]
    pub keep_pairs: bool,
    /// Assume a constant size, and do not fit the history or the recombination rate
    #[arg(long)]
    pub no_learning: bool,
    /// Infer each pair's times from its own differences alone, as PSMC does in the TSel paper
    #[arg(long)]
    pub no_frequencies: bool,
    /// Scan contigs that are as sparse as array or RAD data, for which the model does not hold
    #[arg(long)]
    pub allow_sparse: bool,
    #[command(flatten)]
    pub rates: Rates,
}

impl TmrcaOptions {
    fn tables(&self) -> &'static [Table] {
        if self.keep_pairs { &[Table::TmrcaFeatures, Table::Tmrca] } else { &[Table::TmrcaFeatures] }
    }
}

/// The scan that infers coalescence times, or takes those that are given.
pub struct Tmrca {
    options: TmrcaOptions,
    coverage: Coverage,
    rates: ResolvedRates,
    /// Each `--trees` file, by its chromosome's place in the lake.
    trees: BTreeMap<usize, PathBuf>,
    /// Of the files of trees or times.
    digests: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Learnt {
    hmm: Hmm,
    rounds: usize,
}

impl Builtin for Tmrca {
    type Options = TmrcaOptions;
    const INFO: Info = Info {
        revision: 3,
        study_parameters: &["/rates"],
        method,
        ..Info::new("tmrca", "Coalescence times", Scope::EachPopulation)
    };
    const ABOUT: &str = "Infer pairwise coalescence times and their features";
    const EXAMPLE: &str = "--populations CEU --keep-pairs";
    const GROUP: &str = "tsel";
    const IN_SCAN: bool = false;

    fn new(study: &Study, options: &TmrcaOptions) -> Result<Self> {
        let rates = options.rates.of_study(study)?;
        let trees = given::tree_files(&study.selection.contigs, &options.trees)?;
        let files = trees.values().chain(&options.trees_samples).chain(&options.times);
        let digests = files.map(|path| crate::import::digest(path)).collect::<Result<_>>()?;
        Ok(Self { options: options.clone(), coverage: study.coverage(options.allow_sparse)?, rates, trees, digests })
    }
}

fn method(parameters: &Value, facts: &Value) -> String {
    if facts["em_rounds"].is_null() {
        return "Pairwise coalescence times were taken from genealogies inferred beforehand.".into();
    }
    let pairs = match (parameters["pairs"].as_str(), parameters["pairs"]["sample"].as_u64()) {
        (_, Some(count)) => format!("{} of haplotypes", plural(count, "random pair")),
        (Some("all"), _) => "all pairs of haplotypes".into(),
        _ => "the two haplotypes of each individual".into(),
    };
    let rates = &parameters["rates"];
    format!(
        "Coalescence times of {pairs} were inferred with a hidden Markov model{}, at a mutation rate of {}{}.",
        if parameters["no_frequencies"] == false { " informed by allele frequencies" } else { "" },
        rates["mutation_rate"],
        if rates["genetic_map"].is_null() { "" } else { " and with a genetic map" }
    )
}

impl Tmrca {
    fn is_given(&self) -> bool {
        !self.digests.is_empty()
    }

    fn tabulators(&self, cx: &Context, pairs: Vec<[Haplotype; 2]>) -> Vec<Tabulator> {
        let pairs = Arc::new(pairs);
        let cohort = &cx.selection.cohort;
        let of =
            |&table| Tabulator { table, population: cx.name().into(), cohort: cohort.clone(), pairs: pairs.clone() };
        self.options.tables().iter().map(of).collect()
    }

    /// With the HMM that was learnt, or else the one that learning starts from.
    fn decoder<'a>(&'a self, cx: &'a Context, learnt: Option<Hmm>) -> Result<Decoder<'a>> {
        cx.require_calls()?;
        let survey = cx.survey(self.coverage)?;
        let heterozygosity = survey.heterozygosity(cx.population());
        let pairs = self.options.pairs.choose(&cx.panel(survey, cx.population(), 0.0), cx.session.seed)?;
        if !(1e-7..0.2).contains(&heterozygosity) {
            return Err(Error::Unsupported(format!(
                "a heterozygosity of {heterozygosity:.2e} a base is outside what the model can use"
            )));
        }
        // Each pair's times for two chunks, in each unit at work.
        cx.session.require_memory("decoding these pairs", pairs.len() * BINS * 16 * cx.session.width())?;
        let map = self.rates.map.as_ref();
        if let Some(chrom) = survey.order.iter().find(|chrom| map.is_some_and(|map| !map.covers(chrom))) {
            cx.notice(format!("the genetic map lacks {chrom:?}, so its mean rate is used there"));
        }
        let haplotypes: Vec<Haplotype> = pairs.iter().flatten().copied().collect::<BTreeSet<_>>().into_iter().collect();
        let place = |haplotype: &Haplotype| haplotypes.partition_point(|other| other < haplotype);
        let start = || {
            let mut hmm = Hmm::new(heterozygosity, self.rates.mutation, self.rates.recombination);
            if self.options.no_frequencies || survey.callable_bases() < SHORT_BP {
                hmm.bin_bp = hmm.bin_bp.min(500);
            }
            hmm
        };
        Ok(Decoder {
            picker: Arc::new(Picker::new(&haplotypes, cx.selection.cohort.samples.len())),
            pairs: pairs.iter().map(|[a, b]| (place(a), place(b))).collect(),
            within: pairs.partition_point(|[a, b]| a.sample == b.sample),
            hmm: learnt.unwrap_or_else(start),
            weighs_sites: !self.options.no_frequencies,
            tabulators: self.tabulators(cx, pairs),
            cx,
            map,
            survey,
        })
    }
}

impl Scan for Tmrca {
    fn info(&self) -> Info {
        Self::INFO
    }

    fn parameters(&self) -> Value {
        let mut parameters = json!(self.options);
        parameters["allow_sparse"] = json!(self.coverage != Coverage::Dense);
        parameters["rates"] = self.rates.describe();
        parameters["files"] = json!(self.digests);
        parameters
    }

    fn fit(&self, cx: &Context) -> Result<Value> {
        if self.is_given() {
            return Ok(Value::Null);
        }
        let decoder = self.decoder(cx, None)?;
        if self.options.no_learning {
            return Ok(json!(Learnt { hmm: decoder.hmm, rounds: 0 }));
        }
        let _progress = cx.progress("learning the history for coalescence times", 0);
        let stretches = learning::sample(cx, &decoder)?;
        let learnt = compute(|| learn(&decoder.hmm, &stretches, !self.rates.recombination_given));
        Ok(json!(Learnt { hmm: learnt.hmm, rounds: learnt.log_likelihoods.len() - 1 }))
    }

    fn map<'a>(&'a self, cx: &'a Context, fit: &Value) -> Result<Option<Map<'a>>> {
        let Some(Learnt { hmm, .. }) = Option::deserialize(fit)? else { return Ok(None) };
        let decoder = Arc::new(self.decoder(cx, Some(hmm))?);
        let step = format!("coalescence times of {} pairs", decoder.pairs.len());
        Ok(Some(Map::new(step, Chunker::columns(), Cut::Chromosomes, move || decoder.start())))
    }

    fn finish(&self, cx: &Context, fit: &Value, mapped: &Spills, out: &mut Output) -> Result<Summary> {
        let Some(Learnt { hmm, rounds }) = Option::deserialize(fit)? else {
            return match &self.options.times {
                Some(path) => self.times_from_table(cx, path, out).map(Summary::from),
                None => self.times_from_trees(cx, out).map(Summary::from),
            };
        };
        for &table in self.options.tables() {
            compute(|| out.table_of(table, mapped.get(table.name()).read()))?;
        }
        let mut epochs: Vec<(f64, f64)> = hmm.grid.into_iter().zip(hmm.sizes).collect();
        epochs.dedup_by_key(|epoch| epoch.1);
        write_history(out, cx.name(), "tmrca", &epochs)?;
        out.model(&hmm)?;
        let homozygous_bp = mapped.total(MASKED_CHUNKS) * BINS as u64 * u64::from(hmm.bin_bp);
        if homozygous_bp > 0 {
            let megabases = homozygous_bp as f64 / 1e6;
            cx.notice(format!("{}: left out {megabases:.1} Mb of individuals' long runs of homozygosity", cx.name()));
        }
        let Decoder { survey, pairs, hmm, .. } = self.decoder(cx, Some(hmm))?;
        let facts = json!({
            "pairs": pairs.len(),
            "callable_bp": survey.callable_bases(),
            "heterozygosity": survey.heterozygosity(cx.population()),
            "bin_bp": hmm.bin_bp,
            "recombination_rate": hmm.recombination_rate,
            "em_rounds": rounds,
            "homozygous_run_bp": homozygous_bp,
        });
        Ok(facts.into())
    }
}

/// Adds `(start, size)` epochs to the table `histories`.
pub(super) fn write_history(output: &mut Output, population: &str, source: &str, epochs: &[(f64, f64)]) -> Result<()> {
    let [starts, sizes] = [floats(epochs.iter().map(|epoch| epoch.0)), floats(epochs.iter().map(|epoch| epoch.1))];
    output.table(
        Table::Histories,
        &Table::Histories.batch(vec![
            repeated(population, epochs.len()),
            repeated(source, epochs.len()),
            starts,
            sizes,
        ])?,
    )
}
