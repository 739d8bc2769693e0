//! The carriers of a population's commonest haplotype. Among them a partial sweep is a complete one.

use std::ops::Range;

use super::region::{Profile, Sample};
use crate::kernel::bits;
use crate::method::snps::Counts;

/// Two haplotypes are one if they differ at no more than this share of the SNPs at which two usually do.
const ALIKE: f32 = 0.1;
/// Fewer haplotypes or homozygotes than this may be a family.
const FEWEST: u32 = 4;

#[derive(Clone, Copy, Debug)]
pub(super) struct Carriers {
    /// The samples whose first copy is the haplotype, and those whose second is. Without phase, the homozygotes.
    members: [u64; 2],
    /// Their share of the haplotypes or, without phase, of the individuals.
    pub share: f32,
}

/// A haplotype or, without phase, an individual: a bit for each SNP.
#[derive(Clone, Default)]
struct Unit {
    members: [u64; 2],
    /// Where all of its copies are ALT, where all are REF, and where they differ.
    alt: Vec<u64>,
    reference: Vec<u64>,
    mixed: Vec<u64>,
}

impl Unit {
    /// The expected number of SNPs at which a copy of each differs.
    fn distance(&self, other: &Self) -> f32 {
        let words = 0..self.alt.len();
        let opposed = words.clone().map(|at| self.alt[at] & other.reference[at] | self.reference[at] & other.alt[at]);
        let mixed = self.mixed.iter().zip(&other.mixed).map(|(own, other)| own | other);
        bits::count(opposed) as f32 + bits::count(mixed) as f32 / 2.0
    }
}

/// Those that are called at most of the SNPs. Only the SNPs that vary are kept.
fn units(sample: &Sample, snps: Range<usize>) -> Vec<Unit> {
    let varying: Vec<usize> = snps.filter(|&snp| sample.counts[snp].segregates()).collect();
    let none = vec![0; bits::words(varying.len())];
    let copies: &[[usize; 2]] = if sample.is_phased { &[[0, 0], [1, 1]] } else { &[[0, 1]] };
    let mut units = Vec::new();
    for &[first, second] in copies {
        let mixed = if first == second { Vec::new() } else { none.clone() };
        let mut own = vec![Unit { members: [0; 2], alt: none.clone(), reference: none.clone(), mixed }; 64];
        for (place, calls) in varying.iter().map(|&snp| &sample.calls[snp]).enumerate() {
            let called = calls.called[first] & calls.called[second];
            let (one, other) = (calls.alt[first], calls.alt[second]);
            bits::each_in_word(0, called & one & other, |at| bits::set(&mut own[at].alt, place));
            bits::each_in_word(0, called & !one & !other, |at| bits::set(&mut own[at].reference, place));
            bits::each_in_word(0, called & (one ^ other), |at| bits::set(&mut own[at].mixed, place));
        }
        for (at, mut unit) in own.into_iter().enumerate() {
            unit.members[first] = 1 << at;
            unit.members[second] = 1 << at;
            let called = bits::size(&unit.alt) + bits::size(&unit.reference) + bits::size(&unit.mixed);
            units.extend((2 * called > varying.len()).then_some(unit));
        }
    }
    units
}

/// F: the share of the expected heterozygotes that are lacking.
fn inbreeding(sample: &Sample) -> f32 {
    let mut observed = 0.0;
    let mut expected = f32::MIN_POSITIVE;
    for (calls, counts) in sample.calls.iter().zip(&sample.counts).filter(|(_, counts)| counts.segregates()) {
        let diploids = calls.called[0] & calls.called[1];
        let p = counts.share(counts.alt) as f32;
        observed += (diploids & (calls.alt[0] ^ calls.alt[1])).count_ones() as f32;
        expected += 2.0 * p * (1.0 - p) * diploids.count_ones() as f32;
    }
    (1.0 - observed / expected).max(0.0)
}

impl Carriers {
    /// In a window, where two haplotypes would usually differ at so many SNPs.
    pub fn within(sample: &Sample, snps: Range<usize>, differences: f32) -> Option<Self> {
        let units = units(sample, snps);
        let mut alike = vec![[0; 2]; units.len()];
        for (a, one) in units.iter().enumerate() {
            for (b, other) in units.iter().enumerate().skip(a) {
                if one.distance(other) <= ALIKE * differences {
                    alike[a] = [0, 1].map(|copy| alike[a][copy] | other.members[copy]);
                    alike[b] = [0, 1].map(|copy| alike[b][copy] | one.members[copy]);
                }
            }
        }
        let members = alike.into_iter().max_by_key(|&members| bits::count(members))?;
        let count = if sample.is_phased { bits::count(members) } else { members[0].count_ones() };
        (count >= FEWEST).then_some(Self { members, share: count as f32 / units.len() as f32 })
    }

    /// The haplotype's frequency x. Without phase, the share of homozygotes is x² + F x (1 − x).
    pub fn frequency(&self, sample: &Sample) -> f32 {
        if sample.is_phased {
            return self.share;
        }
        let f = inbreeding(sample);
        2.0 * self.share / (f + (f * f + 4.0 * (1.0 - f) * self.share).sqrt())
    }

    pub fn profile(&self, sample: &Sample) -> Profile {
        let count = |sets: [u64; 2]| bits::count([0, 1].map(|copy| sets[copy] & self.members[copy]));
        Profile::new(sample.calls.iter().map(|calls| Counts { alt: count(calls.alt), called: count(calls.called) }))
    }
}
