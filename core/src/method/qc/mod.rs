//! The sample check: calls, heterozygosity, sex, relatives, labels and principal components. Start at [`check`].

mod copies;
mod kinship;
mod labels;
mod linked;
mod paralogs;
mod pca;
mod relatives;
mod sex;
mod snps;
mod standardise;

pub use copies::{INBRED, OneCopy};
pub use kinship::{DUPLICATE, FIRST_DEGREE, Kinship, MAX_SAMPLES, Pair, king};
pub use linked::{ContigFacts, Linkage, Linked, Stretch, sex_linked_sequence};
pub use pca::Component;
pub use sex::{Sex, Sexes};
pub use snps::{Inheritance, Place, Row, Snps, WHOLE};
pub(crate) use {pca::Axes, pca::Relationships, pca::most_sites, snps::spaced, standardise::Standardiser};

use crate::kernel::summary::median;
use copies::{Heterozygosity, groups};
use kinship::Halves;
use relatives::Relatives;
use sex::{Sexing, is_hemizygous};

/// A population with fewer samples has no median to compare them with, and none to spare.
const LEAST_POPULATION: usize = 5;
/// In fewer blocks of 1 Mb, one haplotype can make a sample look mixed or mislabelled.
pub(crate) const GENOME_BLOCKS: usize = 8;

/// What is checked.
#[derive(Clone, Copy, Debug)]
pub struct Cohort<'a> {
    pub snps: &'a Snps,
    pub contigs: &'a [Inheritance],
    /// The samples of each population, in increasing order. Others are described, but judged by no rule.
    pub members: &'a [Vec<usize>],
    /// Each sample's gene copies on the autosomes: 1 for inbred lines and pseudo-haploid calls.
    pub ploidies: &'a [usize],
    /// For each sample, whether its calls on a named X or Z are haploid.
    pub haploid_on_sex_chromosome: &'a [bool],
    /// Each sample's sex, where its file gives one.
    pub recorded_sexes: &'a [Option<Sex>],
}

/// The user's say.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// Only `exclude` goes.
    pub keep_all: bool,
    pub keep: Vec<usize>,
    pub exclude: Vec<usize>,
    pub max_kinship: Option<f64>,
    /// The calls are only the likeliest, and their heterozygosity and kinship follow depth. Only `exclude` goes.
    pub are_uncertain: bool,
}

/// What is amiss with a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Requested,
    /// Over half of its calls are missing, and a quarter more than is usual in its population.
    Missing,
    /// Of this sample.
    Duplicate(usize),
    Relative(usize),
    /// F is under −0.2, and five spreads under its population's median: a mixture, or a hybrid.
    Heterozygous,
    /// This population: a wrong label, or a migrant.
    Resembles(usize),
    /// Its file gives it this sex, and its calls the other: a wrong record, or a swap of samples.
    RecordedAs(Sex),
}

#[derive(Clone, Debug, Default)]
pub struct SampleCheck {
    /// Its share of the autosomal SNPs with no call.
    pub missing: Option<f64>,
    /// Its share of heterozygous calls.
    pub heterozygosity: Option<f64>,
    /// `1 − observed / expected` heterozygotes.
    pub inbreeding: Option<f64>,
    pub excluded: bool,
    /// If it is excluded, the first is why.
    pub reasons: Vec<Reason>,
}

#[derive(Clone, Debug)]
pub struct Findings {
    pub samples: Vec<SampleCheck>,
    /// The autosomal SNPs that were used.
    pub sites: usize,
    pub sexes: Sexes,
    /// The contigs of which the heterogametic sex has one copy.
    pub hemizygous: Vec<usize>,
    /// Among the kept samples, if both sexes are known.
    pub linkage: Option<Linkage>,
    pub kinship: Kinship,
    /// The populations that keep their relatives, since too few samples would be left: families or clones.
    pub families: Vec<usize>,
    pub components: Vec<Component>,
}

/// Samples go first at the user's word, then for missing calls, and then as relatives. Nobody goes for anything else.
pub fn check(cohort: Cohort, rules: &Rules) -> Findings {
    let Cohort { snps, contigs, members, ploidies, .. } = cohort;
    let diploids = only(members, |sample| ploidies[sample] == 2 && !rules.are_uncertain);
    let all_diploids = in_order(&diploids);
    let mapped = in_order(members);
    let unmapped = (0..snps.samples()).filter(|sample| mapped.binary_search(sample).is_err()).collect();
    let everyone = groups(&[members, &[unmapped]].concat());
    let mut sites = snps.on(contigs, Inheritance::is_autosomal);
    let mut heterozygosity = Heterozygosity::of(snps, &sites, &everyone);

    let sexing = Sexing {
        snps,
        contigs,
        autosomal: &sites,
        populations: &diploids,
        samples: &all_diploids,
        heterozygosity: &heterozygosity,
        haploid_there: cohort.haploid_on_sex_chromosome,
        recorded: cohort.recorded_sexes,
    };
    let sexes = sexing.infer().named_by(cohort.recorded_sexes);
    let hemizygous = hemizygous_contigs(cohort, &sexes, &sites, &all_diploids);
    if let Some(linkage) = Linkage::new(&sexes, members) {
        sites.retain(|&site| {
            let row = snps.row(site);
            hemizygous.binary_search(&row.place.contig).is_err() && linkage.judge(row) != Some(Linked::Follows)
        });
        heterozygosity = Heterozygosity::of(snps, &sites, &everyone);
    }

    let finite = |value: f64| value.is_finite().then_some(value);
    let describe = |(sample, found): (usize, &Heterozygosity)| SampleCheck {
        missing: finite(1.0 - f64::from(found.called) / sites.len() as f64),
        heterozygosity: finite(found.rate()).filter(|_| !rules.are_uncertain),
        inbreeding: finite(1.0 - found.of_expected())
            .filter(|_| !rules.are_uncertain && ploidies[sample] <= 2 && mapped.binary_search(&sample).is_ok()),
        ..SampleCheck::default()
    };
    let mut samples: Vec<SampleCheck> = heterozygosity.iter().enumerate().map(describe).collect();
    let mut protected = vec![rules.keep_all; samples.len()];
    rules.keep.iter().for_each(|&sample| protected[sample] = true);
    for &sample in &rules.exclude {
        samples[sample].excluded = true;
        samples[sample].reasons = vec![Reason::Requested];
    }
    if sites.len() >= copies::LEAST_SNPS && !rules.are_uncertain {
        members.iter().for_each(|members| exclude_poorly_called(members, &protected, &mut samples));
    }
    let haploids = only(members, |sample| ploidies[sample] == 1 && !rules.are_uncertain);
    let relatives = Relatives {
        members,
        diploids: &diploids,
        haploids: &haploids,
        protected: &protected,
        max_kinship: rules.max_kinship,
    };
    let single_copy = paralogs::without_paralogs(snps, &sites, &diploids);
    let halves = Halves::new(snps, &single_copy, contigs);
    let (kinship, families) = relatives.exclude(&halves, &mut samples);
    let is_genome_wide = halves.blocks >= GENOME_BLOCKS;
    drop(halves);

    let kept = only(members, |sample| !samples[sample].excluded);
    let all_kept = in_order(&kept);
    let matrix = Relationships::new(snps, &sites, &all_kept, ploidies);
    if sites.len() >= copies::LEAST_SNPS && is_genome_wide {
        diploids.iter().for_each(|members| name_heterozygous(members, &mut samples));
        let resembled = matrix.iter().flat_map(|matrix| labels::resemblances(matrix, &all_kept, &kept));
        samples
            .iter_mut()
            .zip(resembled)
            .for_each(|(sample, other)| sample.reasons.extend(other.map(Reason::Resembles)));
    }
    for (sample, &recorded) in cohort.recorded_sexes.iter().enumerate() {
        let contradicted = recorded.filter(|&recorded| sexes.of(sample).is_some_and(|found| found != recorded));
        samples[sample].reasons.extend(contradicted.map(Reason::RecordedAs));
    }
    Findings {
        samples,
        sites: sites.len(),
        linkage: Linkage::new(&sexes, &kept),
        sexes,
        hemizygous,
        kinship,
        families,
        components: matrix.map(|matrix| matrix.components()).unwrap_or_default(),
    }
}

fn only(members: &[Vec<usize>], wanted: impl Fn(usize) -> bool) -> Vec<Vec<usize>> {
    members.iter().map(|members| members.iter().copied().filter(|&sample| wanted(sample)).collect()).collect()
}

fn in_order(members: &[Vec<usize>]) -> Vec<usize> {
    let mut all = members.concat();
    all.sort_unstable();
    all
}

/// A named X or Z, and the contigs that behave like one; in increasing order.
fn hemizygous_contigs(cohort: Cohort, sexes: &Sexes, autosomal: &[usize], diploids: &[usize]) -> Vec<usize> {
    let split = sexes.split(diploids);
    if split[0].size == 0 {
        return Vec::new();
    }
    let named = sexes.heterogametic_sex.map(|sex| if sex == Sex::Male { Inheritance::X } else { Inheritance::Z });
    let unnamed = cohort.snps.by_contig(autosomal).filter(|sites| is_hemizygous(cohort.snps, sites, &split));
    let mut contigs: Vec<usize> = unnamed.map(|sites| cohort.snps.row(sites[0]).place.contig).collect();
    contigs.extend((0..cohort.contigs.len()).filter(|&contig| Some(cohort.contigs[contig]) == named));
    contigs.sort_unstable();
    contigs
}

fn exclude_poorly_called(members: &[usize], protected: &[bool], samples: &mut [SampleCheck]) {
    let (usual, _) = median_and_spread(members.iter().filter_map(|&sample| samples[sample].missing));
    for &member in members {
        let sample = &mut samples[member];
        if sample.missing.is_some_and(|missing| missing > 0.5 && missing > usual + 0.25) {
            sample.excluded |= !protected[member];
            sample.reasons.push(Reason::Missing);
        }
    }
}

fn name_heterozygous(members: &[usize], samples: &mut [SampleCheck]) {
    let (usual, spread) = median_and_spread(members.iter().filter_map(|&sample| samples[sample].inbreeding));
    for &member in members.iter().filter(|_| members.len() >= LEAST_POPULATION) {
        if samples[member].inbreeding.is_some_and(|f| f < -0.2 && f < usual - 5.0 * spread) {
            samples[member].reasons.push(Reason::Heterozygous);
        }
    }
}

/// 1.4826 times the median distance from a centre, which estimates a normal distribution's standard deviation.
fn spread_about(centre: f64, values: &[f64]) -> f64 {
    1.4826 * median(&mut values.iter().map(|value| (value - centre).abs()).collect::<Vec<_>>())
}

/// Both are NaN without values.
fn median_and_spread(values: impl Iterator<Item = f64>) -> (f64, f64) {
    let mut values: Vec<f64> = values.collect();
    if values.is_empty() {
        return (f64::NAN, f64::NAN);
    }
    let centre = median(&mut values);
    (centre, spread_about(centre, &values))
}
