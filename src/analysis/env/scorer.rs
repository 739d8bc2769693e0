//! The mapper that scores each site.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::HashMap;
use rayon::prelude::*;

use super::Design;
use super::known::{Known, Pattern};
use super::significance::Tests;
use crate::Result;
use crate::engine::{Mapper, Selection, SpillWriter};
use crate::import::typed::SiteList;
use crate::method::bayenv::{Association, Counts, Model, Scores, is_polymorphic, minor_frequency};
use crate::method::cline::PValues;
use crate::sites::{AlleleCounts, Alleles};
use crate::table::{Columns, Table, UNPLACED, assemble, booleans, floats, integers, texts, value};
use sweeplake_core::kernel::summary::argmax;

/// The name of its spill.
pub(super) const SCORES: &str = "scores";

/// The columns of `bayes_factors` that the mapper gives once for each covariate.
pub(super) const PER_COVARIATE: [&str; 6] = ["log10_bf", "beta", "beta_sd", "mc_error", "converged", "p_value"];

pub(super) fn column(field: &str, covariate: usize) -> String {
    format!("{field}_{covariate}")
}

/// Reduces each site to one allele against all others.
#[derive(Clone, Debug)]
pub(super) struct Frequencies {
    pub populations: Vec<usize>,
    pub all_populations: usize,
    /// Model the first allele, as BayPass and Bayenv do, and not the commonest of the others.
    first_allele: bool,
    /// As in the design's assumptions.
    parts_per_copy: Option<u32>,
    controls: Option<Arc<SiteList>>,
    panels: Option<Arc<SiteList>>,
}

/// A site's panel, as an index of [`Design::panel_names`], and whether it is a control.
#[derive(Clone, Copy, Debug)]
pub(super) struct Role {
    pub panel: usize,
    pub control: bool,
}

#[derive(Debug)]
pub(super) struct PanelModel {
    pub name: Option<String>,
    /// `None` if it has no polymorphic site.
    pub model: Option<Model>,
    /// Whether the fit of its Ω did.
    pub converged: bool,
    pub tests: Option<Tests>,
    pub known: Known,
}

impl PanelModel {
    /// The results for distinct polymorphic counts.
    fn patterns(&self, counts: &[&Counts]) -> Vec<Arc<Pattern>> {
        let Some(model) = &self.model else { return Vec::new() };
        self.known.get(counts, |counts| {
            let pattern = |(counts, scores): (&&Counts, Scores)| Pattern {
                minor_frequency: minor_frequency(counts),
                scores,
                p_values: self.p_values(counts, false),
            };
            counts.par_iter().zip(model.scores(counts)).map(pattern).collect()
        })
    }

    fn p_values(&self, counts: &Counts, fitted: bool) -> Option<PValues> {
        self.tests.as_ref()?.null.test(counts, &self.model.as_ref()?.assumptions, fitted)
    }
}

impl Frequencies {
    pub fn new(selection: &Selection, design: &Design) -> Self {
        Self {
            populations: selection.populations.clone(),
            all_populations: selection.cohort.populations.len(),
            first_allele: selection.cohort.has_only_counts() && selection.contigs.place(UNPLACED).is_some(),
            parts_per_copy: design.assumptions.parts_per_copy,
            controls: design.controls.clone(),
            panels: design.panels.clone(),
        }
    }

    /// Those that [`Self::roles`] and [`Self::read`] need.
    pub fn columns(&self) -> Vec<&'static str> {
        let counts = if self.parts_per_copy.is_some() { AlleleCounts::COLUMNS } else { &["counts"] };
        counts.iter().copied().chain(self.has_lists().then_some("id")).collect()
    }

    fn has_lists(&self) -> bool {
        self.controls.is_some() || self.panels.is_some()
    }

    pub fn roles(&self, batch: &RecordBatch) -> Result<Vec<Role>> {
        if !self.has_lists() {
            return Ok(vec![Role { panel: 0, control: true }; batch.num_rows()]);
        }
        let (ids, chroms, positions) = (batch.texts("id")?, batch.texts("chrom")?, batch.integers("pos")?);
        let role = |row: usize| {
            let find = |list: &Arc<SiteList>| list.find(value(ids, row), chroms.value(row), positions[row]);
            Role {
                panel: self.panels.as_ref().and_then(find).map_or(0, |label| label + 1),
                control: self.controls.as_ref().is_none_or(|controls| find(controls).is_some()),
            }
        };
        Ok((0..batch.num_rows()).map(role).collect())
    }

    /// Every site's counts, end to end, and its allele's index.
    #[allow(clippy::type_complexity)]
    pub fn read(&self, batch: &RecordBatch) -> Result<(Vec<(u32, u32)>, Vec<usize>)> {
        let copies = AlleleCounts::only_copies(batch, self.all_populations)?;
        let estimated = self.parts_per_copy.map(|_| AlleleCounts::new(batch, self.all_populations)).transpose()?;
        let mut sites = Vec::with_capacity(batch.num_rows() * self.populations.len());
        let mut alleles = Vec::with_capacity(batch.num_rows());
        for row in 0..batch.num_rows() {
            let total = |allele| self.populations.iter().map(|&own| u64::from(copies(row, own)[allele])).sum::<u64>();
            let allele = match copies(row, 0).len() {
                count if self.first_allele || count < 2 => 0,
                2 => 1,
                count => 1 + argmax(&(1..count).map(total).collect::<Vec<_>>()),
            };
            let site = estimated.as_ref().map(|counts| counts.site(row));
            sites.extend(self.populations.iter().map(|&population| {
                let (own, scale) = match site.and_then(|site| site.effective(population)) {
                    Some(parts) => (parts, 1),
                    None => (copies(row, population), self.parts_per_copy.unwrap_or(1)),
                };
                let total = own.iter().fold(0u32, |total, &count| total.saturating_add(count));
                (own[allele].saturating_mul(scale), total.saturating_mul(scale))
            }));
            alleles.push(allele);
        }
        Ok((sites, alleles))
    }
}

/// XtX at each site, with a set of columns for each covariate. It holds one batch.
#[derive(Clone, Debug)]
pub(super) struct Scorer {
    pub(super) frequencies: Frequencies,
    pub(super) panels: Arc<[PanelModel]>,
    pub(super) covariates: usize,
}

impl Scorer {
    pub fn columns(&self) -> Vec<&'static str> {
        [&["site", "bin", "id"], Alleles::COLUMNS, &self.frequencies.columns()].concat()
    }

    fn output(&self) -> SchemaRef {
        let factors = Table::BayesFactors.schema();
        let named =
            |name: &str| factors.fields().iter().find(|field| field.name() == name).map(|field| Field::clone(field));
        let each = (0..self.covariates)
            .flat_map(|index| PER_COVARIATE.map(|name| named(name).map(|field| field.with_name(column(name, index)))));
        let shared = Table::Xtx.without(&["p_rank", "compared", "run", "q_value"]);
        let role = [Field::new("panel_index", DataType::Int64, false), Field::new("control", DataType::Boolean, false)];
        let fields = shared
            .fields()
            .iter()
            .map(|field| Field::clone(field))
            .chain(named("allele"))
            .chain(each.flatten())
            .chain(role);
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    }

    /// The p-values of the few sites that their null was fitted to, which the pattern's do not serve.
    fn fitted_p_values(&self, ids: &[i64], counts: &Counts, roles: &[Role]) -> Vec<Option<Box<PValues>>> {
        let test = |(row, site): (usize, &Counts)| {
            let panel = &self.panels[roles[row].panel];
            panel.tests.as_ref()?.was_fitted_to(ids[row]).then(|| panel.p_values(site, true))?.map(Box::new)
        };
        counts.par_chunks_exact(self.frequencies.populations.len()).enumerate().map(test).collect()
    }

    fn score(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let (counts, chosen) = self.frequencies.read(batch)?;
        let roles = self.frequencies.roles(batch)?;
        // Rare variants, and neighbours in linkage, repeat the same counts.
        let mut seen = HashMap::new();
        let mut distinct = vec![Vec::<&Counts>::new(); self.panels.len()];
        let place = |(site, role): (_, &Role)| {
            *seen.entry((role.panel, site)).or_insert_with(|| {
                let own = &mut distinct[role.panel];
                is_polymorphic(site).then(|| {
                    own.push(site);
                    own.len() - 1
                })
            })
        };
        let sites = counts.chunks_exact(self.frequencies.populations.len());
        let places: Vec<Option<usize>> = sites.zip(&roles).map(place).collect();
        let distinct: Vec<_> = self.panels.iter().zip(&distinct).map(|(panel, own)| panel.patterns(own)).collect();
        let pattern = |(place, role): (Option<usize>, &Role)| distinct[role.panel].get(place?).map(Arc::as_ref);
        let patterns: Vec<Option<&Pattern>> = places.into_iter().zip(&roles).map(pattern).collect();
        let scores = || patterns.iter().map(|pattern| pattern.map(|pattern| &pattern.scores));

        let fitted = self.fitted_p_values(batch.integers("site")?, &counts, &roles);
        let p_values = fitted.iter().zip(&patterns);
        let p_values: Vec<Option<&PValues>> =
            p_values.map(|(fitted, &pattern)| fitted.as_deref().or_else(|| pattern?.p_values.as_ref())).collect();

        let (alleles, panels) = (Alleles::new(batch)?, || roles.iter().map(|role| &self.panels[role.panel]));
        let converged = |own: &dyn Fn(&Scores) -> bool| {
            booleans(scores().zip(panels()).map(|(scores, panel)| scores.map(|scores| own(scores) && panel.converged)))
        };
        let mut columns = vec![
            ("allele".to_owned(), texts(chosen.iter().enumerate().map(|(row, &allele)| alleles.of(row).nth(allele)))),
            ("maf".into(), floats(patterns.iter().map(|pattern| pattern.map(|pattern| pattern.minor_frequency)))),
            ("xtx".into(), floats(scores().map(|scores| scores.map(|scores| scores.xtx)))),
            ("converged".into(), converged(&|scores| scores.converged)),
            ("r_hat".into(), floats(scores().map(|scores| Some(scores?.diagnostics?.r_hat)))),
            ("mc_error".into(), floats(scores().map(|scores| Some(scores?.diagnostics?.error)))),
            ("p_value".into(), floats(p_values.iter().map(|site| site.map(|site| site.differentiation)))),
            ("panel".into(), texts(panels().map(|panel| panel.name.as_deref()))),
            ("panel_index".into(), integers(roles.iter().map(|role| role.panel as i64))),
            ("control".into(), booleans(roles.iter().map(|role| Some(role.control)))),
        ];
        for index in 0..self.covariates {
            let numbers = |field: fn(Association) -> Option<f64>| {
                floats(scores().map(|scores| field(scores?.associations[index])))
            };
            let values = [
                numbers(|a| Some(a.log10_bf)),
                numbers(|a| Some(a.beta)),
                numbers(|a| Some(a.beta_sd)),
                numbers(|a| Some(a.diagnostics?.error)),
                converged(&|scores| scores.associations[index].converged),
                floats(p_values.iter().map(|&site| site?.covariates[index])),
            ];
            columns.extend(PER_COVARIATE.map(|field| column(field, index)).into_iter().zip(values));
        }
        assemble(
            self.output(),
            batch,
            &columns.iter().map(|(name, values)| (name.as_str(), values.clone())).collect::<Vec<_>>(),
        )
    }
}

impl Mapper for Scorer {
    fn push(&mut self, sites: &RecordBatch, out: &mut SpillWriter) -> Result<()> {
        // With many covariates a whole batch's scores would be large.
        let rows = ((1 << 19) / self.covariates.max(1)).max(1);
        let mut pieces = (0..sites.num_rows()).step_by(rows).map(|at| sites.slice(at, rows.min(sites.num_rows() - at)));
        pieces.try_for_each(|piece| out.write(SCORES, self.score(&piece)?))
    }
}
