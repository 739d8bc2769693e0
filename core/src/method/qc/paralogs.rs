//! Collapsed paralogs are heterozygous in everyone, so a few in a hundred SNPs make strangers look like relatives.

use rayon::prelude::*;

use super::snps::{Group, Snps};
use crate::method::paralogs::Heterozygotes;
use crate::method::snps::Counts;

/// If more of the heterozygous calls than this are at such sites, the cause is the samples: clones, a family or hybrids.
const MOST_OF_HETEROZYGOTES: f64 = 0.6;

/// The sites that have no excess of heterozygotes within the populations of diploids.
pub(super) fn without_paralogs(snps: &Snps, sites: &[usize], diploids: &[Vec<usize>]) -> Vec<usize> {
    let groups: Vec<Group> = diploids.iter().map(|members| Group::new(members.iter().copied())).collect();
    let judge = |&site: &usize| {
        let mut heterozygotes = Heterozygotes::default();
        let mut calls = 0.0;
        for own in groups.iter().map(|group| snps.row(site).count(group)) {
            heterozygotes.add(Counts { alt: own.alt_copies(), called: 2 * own.called }, own.called, own.heterozygous);
            calls += f64::from(own.heterozygous);
        }
        (heterozygotes.are_in_excess(), calls)
    };
    let judged: Vec<(bool, f64)> = sites.par_iter().map(judge).collect();
    let in_excess: f64 = judged.iter().filter(|site| site.0).map(|site| site.1).sum();
    if in_excess > MOST_OF_HETEROZYGOTES * judged.iter().map(|site| site.1).sum::<f64>() {
        return sites.to_vec();
    }
    sites.iter().copied().zip(judged).filter(|(_, (is_excess, _))| !is_excess).map(|(site, _)| site).collect()
}
