//! Bayenv: Ω from a sample of the sites, XtX and Bayes factors at each, then ranks among sites of like frequency.
//! P-values come from a separate test of the same counts.

mod covariance;
mod design;
mod known;
mod power;
mod ranks;
mod sample;
mod scorer;
mod significance;

use serde::Deserialize;
use serde_json::{Value, json};

use covariance::Covariance;
pub(super) use design::Questions;
pub use design::{Design, EnvMethod, EnvOptions};
use known::Known;
pub use power::PowerOptions;
use scorer::{Frequencies, PanelModel, SCORES, Scorer};

use super::registry::Builtin;
use crate::engine::{Context, Cut, Info, Map, Output, Scan, Scope, Spills, Study, Summary};
use crate::session::{compute, plural};
use crate::table::Table;
use crate::{Error, Result};

/// A fit costs the cube of this.
const MAX_POPULATIONS: usize = 500;

impl Builtin for Design {
    type Options = EnvOptions;
    const INFO: Info = Info {
        revision: 4,
        study_parameters: &["/covariates", "/assumptions/pool_sizes"],
        method,
        references: &[
            "Coop G, Witonsky D, Di Rienzo A, Pritchard JK (2010). Using environmental correlations to identify loci underlying local adaptation. Genetics 185:1411–1423.",
            "Günther T, Coop G (2013). Robust identification of local adaptation from allele frequencies. Genetics 195:205–220.",
        ],
        ..Info::new("env", "XtX and Bayes factors", Scope::AllPopulations)
    };
    const ABOUT: &str = "Fit the populations' covariance, and give XtX and Bayes factors for covariates";
    const EXAMPLE: &str = "--covariates climate.tsv --contrast north=FIN,GBR";

    fn new(study: &Study, options: &EnvOptions) -> Result<Self> {
        Self::read(study, options)
    }

    fn as_options(parameters: &Value) -> Value {
        let mut options = parameters.clone();
        options["eps_prior"] = parameters["assumptions"]["eps_shape"].clone();
        // Before there were p-values the default was the paper's bound, so such a result did not choose it.
        if parameters["significance"].is_null() && parameters["beta_max"] == 0.1 {
            options["beta_max"] = Value::Null;
        }
        options["probe"] = json!(parameters["integration"] == "probe");
        options["method"] =
            json!(if parameters["integration"]["mcmc"].is_null() { EnvMethod::Ep } else { EnvMethod::Mcmc });
        options
    }
}

fn method(parameters: &Value, summary: &Value) -> String {
    let covariates = parameters["covariates"].as_array().into_iter().flatten();
    let factors = match covariates.filter_map(|covariate| covariate[0].as_str()).collect::<Vec<_>>().as_slice() {
        [] => String::new(),
        names => {
            format!(" and Bayes factors for {} (effects uniform within ±{})", names.join(", "), parameters["beta_max"])
        }
    };
    let iterations = parameters["integration"]["mcmc"]["iterations"].as_u64();
    let by =
        iterations.map_or("expectation propagation".into(), |count| format!("{} of MCMC", plural(count, "iteration")));
    let covariance = if parameters["omega"].is_null() { "the fitted" } else { "a given" };
    let pools = match &parameters["assumptions"] {
        known if !known["pool_sizes"].is_null() => ", allowing for the pools' sizes",
        known if !known["parts_per_copy"].is_null() => ", from estimated frequencies and effective gene copies",
        _ => "",
    };
    let tests = summary["tested"].as_u64().filter(|&sites| sites > 0).map_or(String::new(), |sites| {
        format!(
            " P-values for {} came from a multivariate t distribution of arcsine-transformed frequencies, fitted to the genome without the surroundings of its outliers, and q-values from the procedure of Benjamini and Hochberg.",
            plural(sites, "common site")
        )
    });
    format!(
        "XtX (Günther & Coop 2013){factors} came from the model of Coop et al. (2010), with {covariance} covariance of the populations, by {by}{pools}.{tests}"
    )
}

fn require_comparable(cx: &Context) -> Result<()> {
    if cx.selection.populations.len() > MAX_POPULATIONS {
        return Err(Error::Unsupported(format!(
            "it takes at most {MAX_POPULATIONS} populations; choose some with --populations"
        )));
    }
    cx.require_populations(2)
}

impl Scan for Design {
    fn info(&self) -> Info {
        Self::INFO
    }

    fn parameters(&self) -> Value {
        self.describe()
    }

    fn fit(&self, cx: &Context) -> Result<Value> {
        require_comparable(cx)?;
        Ok(json!(self.fit_covariances(cx)?))
    }

    fn map<'a>(&'a self, cx: &'a Context, fit: &Value) -> Result<Option<Map<'a>>> {
        let names = self.panel_names();
        let covariates = self.covariates.len();
        let unfitted = |name: &Option<&str>| PanelModel {
            name: name.map(String::from),
            model: None,
            converged: true,
            tests: None,
            known: Known::new(cx.selection.populations.len(), covariates, names.len()),
        };
        let mut panels: Vec<PanelModel> = names.iter().map(unfitted).collect();
        for fit in Vec::<Covariance>::deserialize(fit)? {
            panels[fit.panel].model = Some(self.model(&fit.matrix(), &self.covariates)?);
            panels[fit.panel].converged = fit.converged;
            panels[fit.panel].tests = fit.tests;
        }
        let step = match covariates {
            0 => "XtX".into(),
            _ => format!("XtX, and Bayes factors for {}", plural(covariates, "covariate")),
        };
        let scorer = Scorer { frequencies: Frequencies::new(cx.selection, self), panels: panels.into(), covariates };
        Ok(Some(Map::new(step, scorer.columns(), Cut::Slices, move || scorer.clone())))
    }

    fn finish(&self, cx: &Context, fit: &Value, mapped: &Spills, out: &mut Output) -> Result<Summary> {
        let covariances = Vec::<Covariance>::deserialize(fit)?;
        out.table(Table::Omega, &self.omega_table(cx, &covariances)?)?;
        significance::note_limits(cx, self, &covariances);
        let mut facts = compute(|| ranks::write_ranked(&mapped.get(SCORES), self, out))?;
        if let Some(unconverged) = facts["unconverged"].as_u64().filter(|&count| count > 0) {
            cx.notice(format!("{} did not converge; their rows have converged = false", plural(unconverged, "fit")));
        }
        facts["omega"] = json!({
            "fitted": self.omega.is_none(),
            "sites_near_hits": covariances.iter().map(|fit| fit.sites_near_hits).sum::<usize>(),
            "passes": covariances.iter().map(|fit| fit.passes).sum::<usize>(),
            "converged": covariances.iter().all(|fit| fit.converged),
            "r_hat": covariances.iter().filter_map(|fit| fit.r_hat).reduce(f64::max),
        });
        let nulls = covariances.iter().filter_map(|fit| fit.tests.as_ref());
        facts["degrees_of_freedom"] = json!(nulls.map(|tests| tests.null.degrees_of_freedom()).reduce(f64::min));
        Ok(facts.into())
    }
}
