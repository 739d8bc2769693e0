//! The scan that claims: loci with q-values, from its own measures of segments and from other scans' tests of sites.

mod found;
mod lead;
mod paralogs;
mod segments;
mod sites;
mod support;
mod walk;

use serde::Serialize;
use serde_json::{Value, json};

use super::registry::Builtin;
use crate::engine::{Context, Cut, Info, Map, Need, Output, Scan, Scope, Spills, Study, Summary};
use crate::method::loci::{Data, LEVEL, Model, Placing, Support, q_values};
use crate::query::quoted;
use crate::table::Table;
use crate::{Error, Query, Result};
use found::Found;
use sites::Tests;
use walk::Design;

/// Single sites make loci beside the segments' only if there are covariates and this many populations. Among fewer,
/// one batch's false alleles pass for adaptation.
const POPULATIONS_FOR_SITES: usize = 5;

#[derive(Clone, Debug, Default, Serialize, clap::Args)]
pub struct LociOptions {}

/// The scan that fills the table `loci`.
pub struct Loci;

impl Builtin for Loci {
    type Options = LociOptions;
    const INFO: Info = Info { method: describe, ..Info::new("loci", "Loci", Scope::AllPopulations) };
    const ABOUT: &str = "List the loci under selection, each with its populations, interval and q-value";
    const EXAMPLE: &str = "--populations CEU,CHB,YRI";

    fn new(_: &Study, _: &LociOptions) -> Result<Self> {
        Ok(Self)
    }
}

fn describe(_: &Value, summary: &Value) -> String {
    let further = if summary["with_classifier_and_tsel"] == true {
        ", with the classifier's log odds and TSel's score"
    } else {
        ""
    };
    let segments = summary["model"].as_str().map(|model| {
        format!(
            "measures of diversity, haplotype length and differentiation in 10-kb segments{further}, each standardised over its \
             population's genome and weighted into the log odds of selection (the model {model}, fitted to simulated species)"
        )
    });
    let tests: Vec<&str> = summary["site_tests"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
    let sites = (!tests.is_empty()).then(|| format!("the p-values of single sites ({})", tests.join(", ")));
    let placed = match summary["placed_by_tracts"].as_u64() {
        Some(1..) => {
            " The peaks and intervals of the best loci come from how far each allele's carriers share one haplotype."
        }
        _ => "",
    };
    format!(
        "Loci were called from {}. A locus's q-value is the number of false loci expected at its score, over its rank.{placed}",
        segments.into_iter().chain(sites).collect::<Vec<_>>().join(", and from ")
    )
}

impl Scan for Loci {
    fn info(&self) -> Info {
        Self::INFO
    }

    fn parameters(&self) -> Value {
        let weights: String = Data::all().map(|data| format!("{}{:?}", Model::of(data), Support::of(data))).collect();
        json!({ "weights": crate::lake::fingerprint(&format!("{weights}{}", Placing::stored())) })
    }

    fn needs(&self) -> Vec<Need<'_>> {
        vec![Need::table(Table::Signals), Need::table(Table::Genes)]
    }

    fn map<'a>(&'a self, cx: &'a Context, _: &Value) -> Result<Option<Map<'a>>> {
        let Ok(design) = unless_unsupported(Design::of(cx))? else { return Ok(None) };
        let step = "Measuring the segments";
        Ok(Some(Map::new(step, design.columns(), Cut::Chromosomes, move || walk::Walk::new(cx, design.clone()))))
    }

    fn finish(&self, cx: &Context, _: &Value, mapped: &Spills, out: &mut Output) -> Result<Summary> {
        let _progress = cx.progress("Finding the loci", 0);
        let results = Results::new(cx)?;
        let of_segments =
            unless_unsupported(Design::of(cx).and_then(|design| segments::find(cx, &design, mapped, &results, out)))?;
        let mut tests = Tests::of(cx, &results)?;
        let (mut loci, mut facts) = match of_segments {
            Ok(found) => {
                tests.keep_beside_segments(cx.selection.populations.len() >= POPULATIONS_FOR_SITES);
                found
            }
            Err(reason) if tests.names().is_empty() => {
                return Err(Error::Unsupported(format!(
                    "{reason}; nor has any single site a p-value, from `env`, `structure`, `associate` or `ihs`"
                )));
            }
            Err(reason) => (Vec::new(), json!({ "no_segments": reason })),
        };
        if !tests.names().is_empty() {
            loci = unite(loci, tests.loci(cx, &results)?);
        }
        let claimed = loci.iter().filter(|locus| locus.q_value <= LEVEL).count();
        facts["site_tests"] = json!(tests.names());
        facts["loci"] = json!(loci.len());
        facts["claimed"] = json!(claimed);
        let leads = lead::read(cx, &loci)?;
        let support = support::read(cx, &results, &loci)?;
        out.table(Table::Loci, &found::batch(cx, &loci, &leads, &support)?)?;
        Ok(facts.into())
    }
}

/// Sets apart the reason why the data cannot support something.
fn unless_unsupported<T>(result: Result<T>) -> Result<Result<T, String>> {
    match result {
        Err(Error::Unsupported(reason)) => Ok(Err(reason)),
        other => other.map(Ok),
    }
}

/// One list of both kinds of loci. Two searches expect twice the false loci, and a site's peak within what a segments'
/// locus took is that locus.
fn unite(mut loci: Vec<Found>, of_sites: Vec<Found>) -> Vec<Found> {
    let of_segments = loci.len();
    for site in of_sites {
        let holds = |locus: &&mut Found| locus.contig == site.contig && locus.taken.contains(&site.peak);
        match loci[..of_segments].iter_mut().find(holds) {
            // An insignificant peak of the segments must not hide a site that is far better.
            Some(locus) if locus.q_value > LEVEL && site.expected < locus.expected => *locus = site,
            Some(locus) => locus.expected = locus.expected.min(site.expected),
            None => loci.push(site),
        }
    }
    loci.sort_by(|a, b| a.expected.total_cmp(&b.expected));
    let searches = if of_segments > 0 { 2.0 } else { 1.0 };
    let expected: Vec<f64> = loci.iter().map(|locus| searches * locus.expected).collect();
    let ranked = loci.into_iter().zip(&expected).zip(q_values(&expected));
    ranked.map(|((locus, &expected), q_value)| Found { expected, q_value, ..locus }).collect()
}

/// The other scans' results that bear this one's label.
struct Results {
    query: Query,
    /// The SQL condition for them.
    own: String,
}

impl Results {
    fn new(cx: &Context) -> Result<Self> {
        let all = Query::live(cx.session, cx.lake)?;
        let is_default = cx.selection.run == crate::lake::DEFAULT_RUN;
        let query = if is_default { all.of_shown()?.into_owned() } else { all };
        Ok(Self { query, own: format!("run = {}", quoted(&cx.selection.run)) })
    }
}
