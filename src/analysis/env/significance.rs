//! The sites' p-values.

use serde::{Deserialize, Serialize};

use super::Design;
use super::covariance::Covariance;
use super::sample::Site;
use crate::engine::Context;
use crate::method::cline::{self, Hits, Null};

/// What gives one panel's sites their p-values.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Tests {
    pub null: Null,
    /// The `site` of those that it was fitted to, sorted.
    fitted: Vec<i64>,
}

impl Tests {
    pub fn fit(sample: &[Site], design: &Design) -> Option<(Self, Hits)> {
        let sites: Vec<_> = sample.iter().map(|site| (site.place, site.counts.as_slice())).collect();
        let covariates: Vec<_> = design.covariates.iter().map(|(_, values)| values.as_slice()).collect();
        let fit = cline::fit(&sites, &covariates, &design.assumptions)?;
        let kept = sample.iter().zip(fit.fitted).filter(|(_, fitted)| *fitted);
        let mut fitted: Vec<i64> = kept.map(|(site, _)| site.id).collect();
        fitted.sort_unstable();
        Some((Self { null: fit.null, fitted }, fit.hits))
    }

    pub fn was_fitted_to(&self, site: i64) -> bool {
        self.fitted.binary_search(&site).is_ok()
    }
}

/// Says where p-values are lacking, or doubtful.
pub(super) fn note_limits(cx: &Context, design: &Design, fits: &[Covariance]) {
    let names = cx.selection.names();
    for fit in fits.iter().filter(|fit| fit.tests.is_none()) {
        let which = match design.panel_names()[fit.panel] {
            Some(panel) => format!("the sites of the panel {panel:?}"),
            None if design.panels.is_some() => "the sites outside the panels".into(),
            None => "the sites".into(),
        };
        cx.notice(format!(
            "{which} get no p-values, which need {} {} with a minor frequency of 0.05 that vary among the populations",
            cline::least_sites(names.len()),
            if design.controls.is_some() { "controls" } else { "sites" },
        ));
    }
    if names.len() < 3 || fits.iter().all(|fit| fit.tests.is_none()) {
        return;
    }
    for (covariate, values) in &design.covariates {
        if let Some(population) = odd_one_out(values) {
            cx.notice(format!(
                "{covariate:?} sets {} alone against the rest, so any fault of that one sample passes for selection",
                names[population]
            ));
        }
    }
}

/// Of three or more values, the one that differs if all the others are equal.
fn odd_one_out(values: &[f64]) -> Option<usize> {
    let usual = if values[0] == values[1] { values[0] } else { values[2] };
    let mut others = (0..values.len()).filter(|&index| values[index] != usual);
    others.next().filter(|_| others.next().is_none())
}
