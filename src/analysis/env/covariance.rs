//! What is fitted to each ascertainment panel: the null of its p-values, and then Ω without the hits.

use arrow::array::RecordBatch;
use indicatif::ProgressBar;
use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

use super::Design;
use super::sample::{FITTED_SITES, Sample};
use super::significance::Tests;
use crate::Result;
use crate::engine::Context;
use crate::method::bayenv::{Counts, Integration, OmegaFit, fit_omega, sample_omega};
use crate::session::{compute, plural};
use crate::table::{Table, floats, texts};

/// One panel's Ω, and how it was found.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Covariance {
    pub panel: usize,
    pub entries: Vec<f64>,
    pub sites: usize,
    /// The sites of the sample that were left out.
    pub sites_near_hits: usize,
    pub passes: usize,
    pub converged: bool,
    pub r_hat: Option<f64>,
    /// `None` if the panel cannot support p-values.
    pub tests: Option<Tests>,
}

impl Covariance {
    pub fn matrix(&self) -> DMatrix<f64> {
        DMatrix::from_column_slice(self.entries.len().isqrt(), self.entries.len().isqrt(), &self.entries)
    }
}

impl Design {
    pub(super) fn fit_covariances(&self, cx: &Context) -> Result<Vec<Covariance>> {
        let k = cx.selection.populations.len();
        // For a site: two samples of each panel, the chains' state or the last pass's sites, and its tests. Two matrices for each of 64 blocks.
        let site_bytes = k * (16 * self.panel_names().len() + 48) + 16 * self.covariates.len();
        let blocks = if self.omega.is_none() { 64 } else { 16 };
        let bytes = FITTED_SITES as usize * site_bytes + blocks * 16 * k * k;
        cx.session.require_memory("the fit of the covariance", bytes)?;
        let samples = self.sample_sites(cx, if self.omega.is_none() { FITTED_SITES } else { 0 })?;
        let progress = cx.progress("Fitting the covariance of the populations", 0);
        let panels = samples.iter().enumerate().filter_map(|(panel, sample)| Some((panel, sample.as_ref()?)));
        panels.map(|(panel, sample)| compute(|| self.fit_panel(panel, sample, &progress))).collect()
    }

    fn fit_panel(&self, panel: usize, sample: &Sample, progress: &ProgressBar) -> Result<Covariance> {
        let (tests, hits) = Tests::fit(&sample.common, self).unzip();
        let places: Vec<_> = sample.polymorphic.iter().map(|site| site.place).collect();
        let clear = hits.unwrap_or_default().clear(&places);
        let kept = sample.polymorphic.iter().zip(clear).filter(|(_, clear)| *clear);
        let sites: Vec<&Counts> = kept.map(|(site, _)| site.counts.as_slice()).collect();
        let tick = || progress.inc(1);
        let fit = match (&self.omega, self.integration) {
            (Some(omega), _) => OmegaFit { omega: omega.clone(), passes: 0, converged: true, r_hat: None },
            (None, Integration::Mcmc { iterations, seed }) => {
                sample_omega(&sites, &self.assumptions, iterations, seed, &tick)?
            }
            (None, _) => fit_omega(&sites, &self.assumptions, &tick)?,
        };
        Ok(Covariance {
            panel,
            entries: fit.omega.as_slice().into(),
            sites: sites.len(),
            sites_near_hits: places.len() - sites.len(),
            passes: fit.passes,
            converged: fit.converged,
            r_hat: fit.r_hat,
            tests,
        })
    }

    /// The table `omega`. It also says what is doubtful about each fit.
    pub(super) fn omega_table(&self, cx: &Context, covariances: &[Covariance]) -> Result<RecordBatch> {
        let (names, panels) = (cx.selection.names(), self.panel_names());
        for fit in covariances.iter().filter(|_| self.omega.is_none()) {
            let what = panels[fit.panel]
                .map_or("the covariance".into(), |panel| format!("the covariance of the panel {panel:?}"));
            if fit.sites < 1000 {
                cx.notice(format!("{what} rests on only {}", plural(fit.sites, "polymorphic site")));
            }
            if !fit.converged {
                let r_hat =
                    fit.r_hat.map_or(String::new(), |r_hat| format!(" (r_hat is {r_hat:.2}; raise --iterations)"));
                cx.notice(format!(
                    "{what} did not converge in {} passes{r_hat}; its rows have converged = false",
                    fit.passes
                ));
            }
        }
        let k = names.len();
        let rows = || covariances.iter().flat_map(|fit| (0..k * k).map(move |at| (fit, at / k, at % k)));
        let entry = |fit: &Covariance, a: usize, b: usize| fit.entries[a * k + b];
        Table::Omega.batch(vec![
            texts(rows().map(|(_, a, _)| names[a])),
            texts(rows().map(|(_, _, b)| names[b])),
            floats(rows().map(|(fit, a, b)| entry(fit, a, b))),
            floats(rows().map(|(fit, a, b)| entry(fit, a, b) / (entry(fit, a, a) * entry(fit, b, b)).sqrt())),
            texts(rows().map(|(fit, ..)| panels[fit.panel])),
            crate::table::booleans(rows().map(|(fit, ..)| Some(fit.converged))),
        ])
    }
}
