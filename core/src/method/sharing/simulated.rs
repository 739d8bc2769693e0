//! The method's input from a simulated species, on which its error rates are measured.

use std::ops::{Range, RangeInclusive};

use super::{Copies, Region, Sample};
use crate::kernel::bits;
use crate::method::snps::Counts;
use crate::simulate::species::{Snp, Species};

/// These bases of a chromosome, with phased calls. A species has no more than 64 individuals in a population.
pub fn region(species: &Species, snps: &[Snp], bases: &RangeInclusive<i64>) -> Region {
    let inside = || snps.iter().filter(|snp| bases.contains(&snp.pos));
    let sample = |haplotypes: &Range<usize>| {
        let copies = |snp: &Snp| {
            let mut copies = Copies::default();
            for (place, haplotype) in haplotypes.clone().enumerate().filter(|own| !bits::get(&snp.missing, own.1)) {
                copies.called[place % 2] |= 1 << (place / 2);
                copies.alt[place % 2] |= u64::from(bits::get(&snp.derived, haplotype)) << (place / 2);
            }
            copies
        };
        let calls: Vec<Copies> = inside().map(copies).collect();
        let counts = calls.iter().map(|own| Counts { alt: bits::count(own.alt), called: bits::count(own.called) });
        Sample { counts: counts.collect(), calls, is_phased: true }
    };
    Region {
        positions: inside().map(|snp| snp.pos).collect(),
        populations: species.populations.iter().map(sample).collect(),
    }
}
