//! What ran and what did not, and a paragraph of methods with its references.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;

use crate::lake::{Manifest, Outcome};
use crate::session::plural;

const ANALYSES: [(&str, &str); 4] =
    [("classify", "Sweep classifier"), ("tsel", "TSel"), ("fst", "FST outliers"), ("env", "XtX and Bayes factors")];

#[derive(Debug, Serialize)]
pub struct Status {
    analysis: &'static str,
    /// `ran`, `skipped` or `not run`.
    state: &'static str,
    populations: Vec<String>,
    reason: String,
}

fn results<'a>(manifest: &'a Manifest, analysis: &'a str) -> impl Iterator<Item = &'a Outcome> + Clone {
    manifest.results.iter().filter(move |outcome| outcome.analysis == analysis && outcome.run == "default")
}

/// A row for each analysis and outcome.
pub fn statuses(manifest: &Manifest) -> Vec<Status> {
    let mut rows: Vec<Status> = Vec::new();
    for (analysis, title) in ANALYSES {
        let made = results(manifest, analysis)
            .map(|outcome| (&outcome.population, outcome.provenance.summary["withheld"].as_str()));
        let unmade = manifest.skipped.iter().filter(|skipped| {
            skipped.analysis == analysis
                && manifest.outcome(analysis, "default", skipped.population.as_deref()).is_none()
        });
        let first = rows.len();
        for (population, reason) in
            made.chain(unmade.map(|skipped| (&skipped.population, Some(skipped.reason.as_str()))))
        {
            let (state, reason) = reason.map_or(("ran", ""), |reason| ("skipped", reason));
            match rows[first..].iter_mut().find(|row| row.reason == reason) {
                Some(row) => row.populations.extend(population.clone()),
                None => rows.push(Status {
                    analysis: title,
                    state,
                    populations: population.iter().cloned().collect(),
                    reason: reason.into(),
                }),
            }
        }
        if rows.len() == first {
            rows.push(Status { analysis: title, state: "not run", populations: Vec::new(), reason: String::new() });
        }
    }
    rows
}

#[derive(Debug, Default, Serialize)]
pub struct Methods {
    sentences: Vec<String>,
    references: BTreeSet<&'static str>,
    /// Each distinct set of parameters, with the results that have it.
    parameters: Vec<(String, Vec<String>, String)>,
}

/// A parameter's distinct values among results.
fn setting<'a>(outcomes: impl Iterator<Item = &'a Outcome>, pointer: &str) -> String {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let values =
        outcomes.filter_map(|outcome| outcome.provenance.parameters.pointer(pointer)).filter(|value| !value.is_null());
    Vec::from_iter(values.map(text).collect::<BTreeSet<_>>()).join(" or ")
}

impl Methods {
    pub fn of(manifest: &Manifest) -> Self {
        let mut methods = Self::default();
        let all = || manifest.results.iter().filter(|outcome| outcome.run == "default" && outcome.analysis != "genes");
        let distinct =
            |value: fn(&Outcome) -> String| Vec::from_iter(all().map(value).collect::<BTreeSet<_>>()).join(" and ");
        if all().next().is_some() {
            methods.sentences.push(format!(
                "We scanned {} in {} with sweeplake {} (seed {}).",
                plural(manifest.parts.iter().map(|part| part.sites).sum::<u64>(), "site"),
                plural(manifest.cohort.populations.len(), "population"),
                distinct(|outcome| outcome.provenance.version.clone()),
                distinct(|outcome| outcome.provenance.seed.to_string()),
            ));
            methods.haplotype_scans(manifest);
            methods.comparisons(manifest);
            methods.sentences.push("Flagged 10-kb segments were merged into regions, and ranked by the methods' summed −log10 empirical ranks.".into());
        }
        let imports = manifest.sources.iter().map(|source| ("import", Some(&source.name), &source.provenance));
        for (analysis, subject, made) in imports
            .chain(all().map(|outcome| (outcome.analysis.as_str(), outcome.population.as_ref(), &outcome.provenance)))
        {
            let text = made.parameters.to_string();
            match methods.parameters.iter_mut().find(|known| known.0 == analysis && known.2 == text) {
                Some(known) => known.1.extend(subject.cloned()),
                None => methods.parameters.push((analysis.into(), subject.into_iter().cloned().collect(), text)),
            }
        }
        methods
    }

    fn say(&mut self, sentence: String, references: &[&'static str]) {
        self.sentences.push(sentence);
        self.references.extend(references);
    }

    fn haplotype_scans(&mut self, manifest: &Manifest) {
        let classify = results(manifest, "classify");
        if classify.clone().next().is_some() {
            let own = classify.clone().filter(|outcome| outcome.provenance.parameters["method"]["model"].is_null());
            let trained = match (own.clone().count(), classify.clone().count()) {
                (0, _) => "using a model trained beforehand".into(),
                (some, all) => format!(
                    "trained for {} on {} coalescent simulations of each class under its fitted size history",
                    if some == all { "each population".into() } else { plural(some, "population") },
                    setting(own, "/method/replicates")
                ),
            };
            self.say(
                format!(
                    "Every fifth SNP was classified as neutral, a hard sweep or a soft sweep by trend-filtered regression (Mughal & DeGiorgio 2019), \
                     {trained}, with a prior probability of neutrality of {}.",
                    setting(classify, "/method/prior")
                ),
                &["Mughal MR, DeGiorgio M (2019). Localizing and classifying adaptive targets with trend filtered regression. Molecular Biology and Evolution 36:252–270."],
            );
        }
        let tsel = results(manifest, "tsel");
        if tsel.clone().next().is_some() {
            let percent = |outcome: &Outcome| {
                Some(super::plot::number(100.0 * outcome.provenance.parameters["method"]["top"].as_f64()?))
            };
            let features = |outcome: &Outcome| {
                let method = &outcome.provenance.parameters["method"];
                let times = manifest.outcome("tmrca", "default", outcome.population.as_deref());
                match times.is_some_and(|times| times.provenance.summary["em_rounds"].is_null()) {
                    _ if !method["features_sql"].is_null() => "features of our own",
                    _ if method["features"] == "diversity" => "π, Watterson's θ and Tajima's D",
                    true => "summaries of given pairwise coalescence times",
                    false => "summaries of pairwise coalescence times from a hidden Markov model",
                }
            };
            self.say(
                format!(
                    "Windows of 10 kb were scored by the Mahalanobis distance of {} (TSel; Hunter-Zinck & Clark 2015), and the top {}% flagged.",
                    Vec::from_iter(tsel.clone().map(features).collect::<BTreeSet<_>>()).join(" or "),
                    Vec::from_iter(tsel.filter_map(percent).collect::<BTreeSet<_>>()).join(" or ")
                ),
                &["Hunter-Zinck H, Clark AG (2015). Aberrant time to most recent common ancestor as a signature of natural selection. Molecular Biology and Evolution 32:2784–2797."],
            );
        }
    }

    fn comparisons(&mut self, manifest: &Manifest) {
        if let Some(fst) = manifest.outcome("fst", "default", None) {
            let method = &fst.provenance.parameters["method"];
            let estimator = match method["estimator"].as_str().unwrap_or_default() {
                "weir-cockerham" => {
                    self.references.insert("Weir BS, Cockerham CC (1984). Estimating F-statistics for the analysis of population structure. Evolution 38:1358–1370.");
                    "Weir & Cockerham's (1984) estimator".into()
                }
                other => format!("the {other} estimator"),
            };
            self.say(
                format!(
                    "FST was found at each site by {estimator}, and sites outside its empirical quantiles (α = {}) in up to {} overlapping bins of \
                     heterozygosity were flagged (Flanagan & Jones 2017).",
                    method["alpha"], method["bins"]
                ),
                &["Flanagan SP, Jones AG (2017). Constraints on the FST–heterozygosity outlier approach. Journal of Heredity 108:561–573."],
            );
        }
        let Some(env) = manifest.outcome("env", "default", None) else { return };
        let method = &env.provenance.parameters["method"];
        let covariates: Vec<&str> = method["covariates"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|covariate| covariate[0].as_str())
            .collect();
        let factors = match covariates.as_slice() {
            [] => String::new(),
            names => {
                format!(" and Bayes factors for {} (effects uniform within ±{})", names.join(", "), method["beta_max"])
            }
        };
        let by = method["integration"]["mcmc"]["iterations"]
            .as_u64()
            .map_or("expectation propagation".into(), |count| format!("{} of MCMC", plural(count, "iteration")));
        let covariance = if method["omega"].is_null() { "the fitted" } else { "a given" };
        self.say(
            format!("XtX (Günther & Coop 2013){factors} came from the model of Coop et al. (2010), with {covariance} covariance of the populations, by {by}."),
            &[
                "Coop G, Witonsky D, Di Rienzo A, Pritchard JK (2010). Using environmental correlations to identify loci underlying local adaptation. Genetics 185:1411–1423.",
                "Günther T, Coop G (2013). Robust identification of local adaptation from allele frequencies. Genetics 195:205–220.",
            ],
        );
    }
}
