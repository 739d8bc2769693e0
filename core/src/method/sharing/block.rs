//! An old block, such as an inversion, that has two forms and no sweep left to see.

use std::ops::Range;

use super::region::{Frame, Profile, average, best_run};

/// In a block, the net divergence exceeds the usual by this share of the usual divergence.
const EXCESS: f32 = 0.75;
/// It has at least so many differences beyond that.
const FEWEST_DIFFERENCES: f32 = 20.0;
/// A population has a form if its net divergence from it is under this share of that between the forms.
const NEAR: f32 = 0.2;

pub(super) struct Block<'a> {
    pub snps: Range<usize>,
    /// A population that has each form.
    forms: [&'a Profile; 2],
}

impl<'a> Block<'a> {
    /// `None` unless the two differ far more at the locus than in its flanks, and more than they vary within.
    pub fn between(frame: &Frame, a: &'a Profile, b: &'a Profile) -> Option<Self> {
        let least = frame.usual(|snp| a.net_divergence(b, snp) + EXCESS * a.divergence(b, snp));
        let run = best_run(0..frame.snps, &frame.search, |snp| a.net_divergence(b, snp) - least);
        let block = Self { snps: run.snps, forms: [a, b] };
        let divergence = average(block.snps.clone().map(|snp| a.divergence(b, snp))).0;
        (run.score >= FEWEST_DIFFERENCES && 2.0 * block.apart(a, b) >= divergence).then_some(block)
    }

    fn apart(&self, a: &Profile, b: &Profile) -> f32 {
        average(self.snps.clone().map(|snp| a.net_divergence(b, snp))).0
    }

    /// 0 or 1; `None` for a population that has a mixture, or a third form.
    pub fn form_of(&self, own: &Profile) -> Option<usize> {
        let between = self.apart(self.forms[0], self.forms[1]);
        self.forms.iter().position(|form| self.apart(own, form) <= NEAR * between)
    }

    /// The mean frequency of a form's alleles, at the SNPs that tell the forms apart best.
    pub fn frequency_in(&self, form: usize, own: &Profile) -> Option<f32> {
        let contrast = |snp: usize| self.forms[form].frequency[snp] - self.forms[1 - form].frequency[snp];
        let least = 0.8 * self.snps.clone().map(|snp| contrast(snp).abs()).fold(0.0, f32::max);
        let telling = self.snps.clone().filter(|&snp| contrast(snp).abs() >= least);
        let of_allele = |snp: usize| if contrast(snp) > 0.0 { own.frequency[snp] } else { 1.0 - own.frequency[snp] };
        Some(average(telling.map(of_allele)).0).filter(|frequency| !frequency.is_nan())
    }
}
