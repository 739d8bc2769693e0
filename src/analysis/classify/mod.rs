//! The sweep classifier over a genome, with a given model or with one trained for each population.

mod calls;
mod scanner;
mod snps;
mod training;

use std::path::PathBuf;
use std::sync::Arc;

use clap::builder::ArgPredicate;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sweeplake_core::kernel::random::stream;

use calls::Scores;
use scanner::{SCORES, Scanner};
use snps::{SnpCounts, SnpReader};
use training::Trained;

use super::registry::Builtin;
use super::shown;
use crate::engine::{
    Context, Coverage, Cut, Haplotype, Info, Map, Output, Panel, Picker, Rates, ResolvedRates, Scan, Scope, Spills,
    Study, Summary,
};
use crate::error::require;
use crate::import::replicates::read_model;
use crate::lake::fingerprint;
use crate::method::trendsetter::{Classifier, Needs, StatisticSet};
use crate::{Error, Result};

/// Accuracy hardly rises beyond this many haplotypes, so a larger population is subsampled.
const MAX_HAPLOTYPES: usize = 200;
const MIN_HAPLOTYPES: usize = 10;

#[derive(Clone, Debug, Serialize, clap::Args)]
#[command(next_help_heading = "Classifier")]
pub struct ClassifyOptions {
    /// Use this model from `train`, and fit none
    #[arg(long, value_name = "FILE", conflicts_with_all = ["stats", "replicates", "linked", "mutation_rate", "recombination_rate", "genetic_map"])]
    pub model: Option<PathBuf>,
    /// The statistics to train on [default: `sturdy` for phased calls, else `sturdy-unphased`]
    #[arg(long, value_name = "SET")]
    pub stats: Option<String>,
    /// Replicates to simulate for each class; 1000 with --stats
    #[arg(long, default_value_t = Self::default().replicates, default_value_if("stats", ArgPredicate::IsPresent, "1000"), value_name = "N")]
    pub replicates: u64,
    /// Also train the classes linked-hard and linked-soft, which count as no sweep
    #[arg(long)]
    pub linked: bool,
    /// The prior probability that a focal SNP is neutral
    #[arg(long, default_value_t = Self::default().prior, value_name = "P")]
    pub prior: f64,
    /// Scan contigs that are as sparse as array or RAD data
    #[arg(long)]
    pub allow_sparse: bool,
    #[command(flatten)]
    pub rates: Rates,
}

impl Default for ClassifyOptions {
    fn default() -> Self {
        Self {
            model: None,
            stats: None,
            replicates: 150,
            linked: false,
            prior: 0.95,
            allow_sparse: false,
            rates: Rates::default(),
        }
    }
}

/// The scan that calls each focal SNP neutral or a sweep.
pub struct Classify {
    options: ClassifyOptions,
    given: Option<Classifier>,
    coverage: Coverage,
    rates: ResolvedRates,
}

#[derive(Serialize, Deserialize)]
struct Fitted {
    /// `None` if the model was given.
    trained: Option<Trained>,
}

impl Builtin for Classify {
    type Options = ClassifyOptions;
    const INFO: Info = Info {
        revision: 3,
        study_parameters: &["/rates"],
        method,
        references: &[
            "Mughal MR, DeGiorgio M (2019). Localizing and classifying adaptive targets with trend filtered regression. Molecular Biology and Evolution 36:252–270.",
        ],
        ..Info::new("classify", "Sweep classifier", Scope::EachPopulation)
    };
    const ABOUT: &str = "Call every fifth SNP neutral, a hard sweep or a soft sweep";
    const EXAMPLE: &str = "--populations CEU,YRI";
    const GROUP: &str = "sweeps";

    fn new(study: &Study, options: &ClassifyOptions) -> Result<Self> {
        Self::with(study, options.model.as_ref().map(|path| read_model(path, &[])).transpose()?, options)
    }
}

fn method(parameters: &Value, facts: &Value) -> String {
    let trained = match parameters["model"] {
        Value::Null => format!(
            "trained for each population on {} sequentially Markov coalescent simulations of each class under its fitted size history",
            parameters["replicates"]
        ),
        _ => "using a model trained beforehand".into(),
    };
    let capped = facts["neutral_shift"].as_f64().is_some_and(|shift| shift > 0.0);
    format!(
        "Every fifth SNP was classified as neutral, a hard sweep or a soft sweep by penalised regression on curves of statistics (Mughal & DeGiorgio 2019), \
         {trained}, with a prior probability of neutrality of {}{}.",
        shown(&parameters["prior"]),
        if capped {
            ", and the neutral score was raised so that the genome's median SNP was clearly neutral"
        } else {
            ""
        }
    )
}

impl Classify {
    pub(super) fn with(study: &Study, given: Option<Classifier>, options: &ClassifyOptions) -> Result<Self> {
        require!(options.prior > 0.0 && options.prior < 1.0, "--prior must be between 0 and 1");
        require!((10..=100_000).contains(&options.replicates), "--replicates must be from 10 to 100000");
        options.stats.as_deref().map(StatisticSet::named).transpose()?;
        let rates = options.rates.of_study(study)?;
        Ok(Self { options: options.clone(), given, coverage: study.coverage(options.allow_sparse)?, rates })
    }

    /// The statistics that the population's calls allow, and the reader of its SNPs.
    fn reader<'a>(&self, cx: &Context<'a>) -> Result<(StatisticSet, SnpReader<'a>)> {
        cx.require_calls()?;
        let survey = cx.survey(self.coverage)?;
        let seed = cx.session.seed;
        let panel = cx.panel(survey, cx.population(), 0.5);
        // A few unphased diploids do not stop a haploid panel from using its haplotypes.
        let phased = panel.phased || panel.lone.len() > 2 * panel.diploids.len();
        let statistics = match &self.given {
            Some(classifier) => classifier.statistics.clone(),
            None => StatisticSet::named(self.options.stats.as_deref().unwrap_or(if phased {
                "sturdy"
            } else {
                "sturdy-unphased"
            }))?,
        };
        let needs = statistics.needs();
        let model = self.given.as_ref().map(|classifier| &classifier.model);
        let (haplotypes, available) =
            choose_haplotypes(panel, phased, needs, model.map(|model| model.haplotypes), seed)?;
        if haplotypes.len() < available {
            let (name, used) = (cx.name(), haplotypes.len());
            cx.notice(format!(
                "{name}: the classifier uses a seeded subsample of {used} of the {available} haplotypes"
            ));
        }
        let min_minor_count =
            model.and_then(|model| model.scenario.as_ref()).map_or(1, |scenario| scenario.min_minor_count.max(1));
        let picker = Picker::new(&haplotypes, survey.profiles.len());
        Ok((statistics, SnpReader { survey, picker, min_minor_count, polarise: needs.ancestral, seed }))
    }

    /// With equal priors.
    fn classifier(&self, fitted: &Fitted) -> Result<Classifier> {
        match (&fitted.trained, &self.given) {
            (Some(trained), _) => Ok(Classifier::new(trained.model.clone(), &[])?),
            (None, given) => given.clone().ok_or_else(|| Error::Lake("a stored fit has no model".into())),
        }
    }
}

impl Scan for Classify {
    fn info(&self) -> Info {
        Self::INFO
    }

    fn parameters(&self) -> Value {
        let mut parameters = json!(self.options);
        parameters["allow_sparse"] = json!(self.coverage != Coverage::Dense);
        parameters["rates"] = self.rates.describe();
        parameters["model"] = json!(self.given.as_ref().map(|classifier| fingerprint(&classifier.model)));
        parameters
    }

    fn fit(&self, cx: &Context) -> Result<Value> {
        let (statistics, reader) = self.reader(cx)?;
        let needs = statistics.needs();
        let observed = training::observe(cx, &reader, !needs.diploids)?;
        observed.require_enough(needs)?;
        let train = || training::train_for(cx, reader, observed, statistics, &self.options, &self.rates);
        Ok(json!(Fitted { trained: self.given.is_none().then(train).transpose()? }))
    }

    fn map<'a>(&'a self, cx: &'a Context, fit: &Value) -> Result<Option<Map<'a>>> {
        let fitted = Fitted::deserialize(fit)?;
        let (_, mut reader) = self.reader(cx)?;
        reader.min_minor_count =
            fitted.trained.as_ref().map_or(reader.min_minor_count, |trained| trained.min_minor_count);
        let classifier = Arc::new(self.classifier(&fitted)?.with_neutral_prior(self.options.prior));
        let start = move || Scanner::new(cx.name(), reader.clone(), classifier.clone());
        Ok(Some(Map::new("classifying", SnpReader::columns(), Cut::Chromosomes, start)))
    }

    fn finish(&self, cx: &Context, fit: &Value, mapped: &Spills, out: &mut Output) -> Result<Summary> {
        let fitted = Fitted::deserialize(fit)?;
        let (_, reader) = self.reader(cx)?;
        let classifier = self.classifier(&fitted)?;
        let mut facts = fitted.trained.as_ref().map_or(Ok(json!({})), |trained| trained.write(cx.name(), out))?;
        out.model(&classifier.model)?;
        facts["haplotypes"] = json!(reader.picker.count);
        facts["statistics"] = json!(classifier.model.statistics);
        facts["snps"] = SnpCounts::NAMES.iter().map(|&name| (name, mapped.total(name))).collect();
        let scores = Scores {
            population: cx.name(),
            spill: &mapped.get(SCORES),
            classifier: &classifier.with_neutral_prior(self.options.prior),
            prior: self.options.prior,
            own_model: self.given.is_none(),
            contigs: reader.survey.contigs.len(),
        };
        scores.write_calls(cx, facts, out)
    }
}

/// The haplotypes to classify, individuals' two together, and how many there were to choose from. A model takes
/// `exactly` as many as it was trained on.
fn choose_haplotypes(
    panel: Panel,
    phased: bool,
    needs: Needs,
    exactly: Option<usize>,
    seed: u64,
) -> Result<(Vec<Haplotype>, usize)> {
    if needs.phase && !phased {
        return Err(Error::Unsupported(
            "the statistics need phased calls, and these are not; use unphased ones".into(),
        ));
    }
    let diploids = panel
        .diploids
        .iter()
        .filter(|_| panel.phased || !needs.phase)
        .map(|&sample| Haplotype::pair_of(sample).to_vec());
    let lone = panel.lone.iter().filter(|_| !needs.diploids).map(|&sample| vec![Haplotype::lone(sample)]);
    let mut samples: Vec<Vec<Haplotype>> = diploids.chain(lone).collect();
    let available: usize = samples.iter().map(Vec::len).sum();
    let (least, most) = exactly.map_or((MIN_HAPLOTYPES, MAX_HAPLOTYPES), |count| (count, count));
    if available < least {
        let kind = if needs.diploids { " from outbred diploids" } else { "" };
        let who = if exactly.is_some() { "the model was trained on" } else { "it needs at least" };
        return Err(Error::Unsupported(format!("{who} {least} haplotypes{kind}, and there are {available}")));
    }
    if available > most {
        samples.shuffle(&mut stream(seed, "subsample", 0));
    }
    let mut chosen: Vec<Haplotype> = samples.into_iter().flatten().take(most).collect();
    // In the lake's order they are quicker to read. An individual that lost its second copy goes last.
    let paired = chosen.len() - usize::from(chosen.last().is_some_and(|last| !last.lone && last.copy == 0));
    chosen[..paired].sort_by_key(|haplotype| (haplotype.lone, *haplotype));
    Ok((chosen, available))
}
