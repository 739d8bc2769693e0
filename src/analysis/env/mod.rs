//! Bayenv: Ω from a sample of the sites, XtX and Bayes factors at each, then ranks among sites of like frequency.

mod covariance;
mod design;
mod operator;
mod power;
mod ranks;

use serde_json::{Value, json};

pub use design::{Design, EnvMethod, EnvOptions};
pub use operator::EnvOperator;
use operator::{Frequencies, Panel};
pub use power::PowerOptions;

use super::selection::Cut;
use super::{Reuse, Step, Study};
use crate::lake::{Output, Units};
use crate::session::{compute, plural};
use crate::table::Table;
use crate::{Error, Result};

/// A fit costs the cube of this.
const MAX_POPULATIONS: usize = 500;

impl Study<'_> {
    pub fn env(&mut self, design: &Design, reuse: Reuse) -> Result<Step> {
        self.perform_in_units(self.job("env", None, design.describe()), reuse, |study, output, units| {
            study.require_comparable()?;
            study.write_env(design, output, units)
        })
    }

    fn require_comparable(&self) -> Result<()> {
        if self.selection.populations.len() > MAX_POPULATIONS {
            return Err(Error::Unsupported(format!(
                "it takes at most {MAX_POPULATIONS} populations; choose some with --populations"
            )));
        }
        self.require_several_populations()
    }

    fn write_env(&self, design: &Design, output: &mut Output, units: &Units) -> Result<Value> {
        let covariances = units.fit(&output.work, || self.fit_covariances(design))?;
        let names = design.panel_names();
        let mut panels: Vec<Panel> =
            names.iter().map(|name| Panel { name: name.map(String::from), model: None, converged: true }).collect();
        for fit in &covariances {
            (panels[fit.panel].model, panels[fit.panel].converged) =
                (Some(design.model(&fit.matrix(), &design.covariates)?), fit.converged);
        }
        let covariates = design.covariates.len();
        let step = if covariates > 0 {
            format!("XtX, and Bayes factors for {}", plural(covariates, "covariate"))
        } else {
            "XtX".into()
        };
        let progress = self.session.progress(step, self.selection.rows());
        let operator =
            EnvOperator { frequencies: Frequencies::new(&self.selection, design), panels: panels.into(), covariates };
        let scores = self.map_units((output, units), "scores", Cut::Slices, &progress, |_| operator.clone())?;
        let (spill, _) = scores.ok_or(Error::Deferred { fitted: true })?;
        drop(progress);

        output.table(Table::Omega, &self.omega_table(design, &covariances)?)?;
        let mut summary = compute(|| ranks::write_ranked(&spill, design, output))?;
        if let Some(unconverged) = summary["unconverged"].as_u64().filter(|&count| count > 0) {
            self.session
                .notice(format!("{} did not converge; their rows have converged = false", plural(unconverged, "fit")));
        }
        summary["omega"] = json!({
            "fitted": design.omega.is_none(),
            "passes": covariances.iter().map(|fit| fit.passes).sum::<usize>(),
            "converged": covariances.iter().all(|fit| fit.converged),
            "r_hat": covariances.iter().filter_map(|fit| fit.r_hat).reduce(f64::max),
        });
        Ok(summary)
    }
}
