//! The operator that scores each site.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::datatypes::{Field, Schema, SchemaRef};
use rayon::prelude::*;

use crate::Result;
use crate::flow::{Emit, Operator, map_batches};
use crate::kernel::summary::argmax;
use crate::lake::Batches;
use crate::method::bayenv::{Association, Counts, Model, Scores, Workspace, is_polymorphic, minor_frequency};
use crate::sites::{AlleleCounts, Alleles};
use crate::table::{Table, assemble, floats, texts};

/// The columns of `bayes_factors` that the operator gives once for each covariate.
pub(super) const PER_COVARIATE: [&str; 4] = ["log10_bf", "beta", "beta_sd", "converged"];

pub(super) fn column(field: &str, covariate: usize) -> String {
    format!("{field}_{covariate}")
}

/// Reduces each site to one allele against all others.
#[derive(Clone, Debug)]
pub(super) struct Frequencies {
    pub populations: Vec<usize>,
    pub all_populations: usize,
    /// Model the first allele, as BayPass and Bayenv do, and not the commonest of the others.
    pub first_allele: bool,
}

impl Frequencies {
    /// Every site's counts, end to end, and its allele's index.
    #[allow(clippy::type_complexity)]
    pub fn read(&self, batch: &RecordBatch) -> Result<(Vec<(u32, u32)>, Vec<usize>)> {
        let counts = AlleleCounts::new(batch, self.all_populations)?;
        let (mut sites, mut alleles, mut totals) = (Vec::new(), Vec::new(), Vec::new());
        for row in 0..batch.num_rows() {
            counts.totals(row, &self.populations, &mut totals);
            let allele = if self.first_allele || totals.len() < 2 { 0 } else { 1 + argmax(&totals[1..]) };
            sites.extend(
                self.populations
                    .iter()
                    .map(|&population| counts.of(row, population))
                    .map(|counts| (counts[allele], counts.iter().sum())),
            );
            alleles.push(allele);
        }
        Ok((sites, alleles))
    }
}

/// XtX at each site, with a set of columns for each covariate. It holds one batch.
#[derive(Clone, Debug)]
pub struct EnvOperator {
    pub(super) frequencies: Frequencies,
    pub(super) model: Arc<Model>,
    pub(super) covariates: usize,
}

impl EnvOperator {
    /// Scores all the populations of a cohort, in its order.
    pub fn new(model: Model, cohort: &crate::lake::Cohort) -> Self {
        let all_populations = cohort.populations.len();
        let frequencies = Frequencies {
            populations: (0..all_populations).collect(),
            all_populations,
            first_allele: cohort.has_only_counts(),
        };
        Self { frequencies, covariates: model.covariates(), model: Arc::new(model) }
    }

    fn output(&self) -> SchemaRef {
        let factors = Table::BayesFactors.schema();
        let named =
            |name: &str| factors.fields().iter().find(|field| field.name() == name).map(|field| Field::clone(field));
        let each = (0..self.covariates)
            .flat_map(|index| PER_COVARIATE.map(|name| named(name).map(|field| field.with_name(column(name, index)))));
        let shared = Table::Xtx.without(&["p_rank", "run"]);
        let fields =
            shared.fields().iter().map(|field| Field::clone(field)).chain(named("allele")).chain(each.flatten());
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    }

    fn score(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let (counts, chosen) = self.frequencies.read(batch)?;
        let sites = || counts.chunks_exact(self.frequencies.populations.len());
        // Rare variants, and neighbours in linkage, repeat the same counts.
        let (mut places, mut distinct): (HashMap<&Counts, usize>, Vec<&Counts>) = Default::default();
        let mut place = |site| {
            *places.entry(site).or_insert_with(|| {
                distinct.push(site);
                distinct.len() - 1
            })
        };
        let places: Vec<Option<usize>> = sites().map(|site| is_polymorphic(site).then(|| place(site))).collect();
        let scores: Vec<Scores> =
            distinct.par_iter().map_init(Workspace::default, |work, site| self.model.score(site, work)).collect();
        let scores = || places.iter().map(|place| place.map(|place| &scores[place]));

        let alleles = Alleles::new(batch)?;
        let flags =
            |flags: &mut dyn Iterator<Item = Option<bool>>| Arc::new(flags.collect::<BooleanArray>()) as ArrayRef;
        let mut columns = vec![
            ("allele".to_owned(), texts(chosen.iter().enumerate().map(|(row, &allele)| alleles.of(row).nth(allele)))),
            ("maf".into(), floats(sites().zip(&places).map(|(site, place)| place.map(|_| minor_frequency(site))))),
            ("xtx".into(), floats(scores().map(|scores| scores.map(|scores| scores.xtx)))),
            ("converged".into(), flags(&mut scores().map(|scores| scores.map(|scores| scores.converged)))),
        ];
        for index in 0..self.covariates {
            let associations = || scores().map(move |scores| scores.map(|scores| scores.associations[index]));
            let numbers =
                |field: fn(Association) -> f64| floats(associations().map(|association| association.map(field)));
            let converged =
                flags(&mut associations().map(|association| association.map(|association| association.converged)));
            let values = [numbers(|a| a.log10_bf), numbers(|a| a.beta), numbers(|a| a.beta_sd), converged];
            columns.extend(PER_COVARIATE.map(|field| column(field, index)).into_iter().zip(values));
        }
        assemble(
            self.output(),
            batch,
            &columns.iter().map(|(name, values)| (name.as_str(), values.clone())).collect::<Vec<_>>(),
        )
    }
}

impl Operator for EnvOperator {
    fn name(&self) -> &str {
        "bayenv"
    }

    fn columns(&self) -> Vec<&str> {
        [&["site", "chrom", "pos", "bin", "id"], Alleles::COLUMNS, AlleleCounts::COLUMNS].concat()
    }

    fn schema(&self, _: &SchemaRef) -> SchemaRef {
        self.output()
    }

    fn run(&self, input: Batches, emit: Emit) -> Result<()> {
        map_batches(input, emit, |batch| self.score(batch))
    }
}
