//! Haplotype homozygosity in windows of SNPs (Garud, Messer, Buzbas & Petrov 2015).
//!
//! Each SNP has a random key of 64 bits, and a haplotype is known by the sum of those of its ALT alleles in the window.
//! Two that differ have the same sum with a chance of 2⁻⁶⁴.

use std::num::NonZeroU32;

use super::snps::{Filler, Reader, Source};
use crate::kernel::{bits, random};

/// One window, whose distinct haplotypes have the shares `p₁ ≥ p₂ ≥ …`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    /// The position of its first SNP.
    pub start_pos: i64,
    /// The position of its last SNP.
    pub end_pos: i64,
    /// `Σ pᵢ²`.
    pub h1: f64,
    /// `h1 + 2 p₁ p₂`.
    pub h12: f64,
    /// `(h1 − p₁²) / h1`.
    pub h2_h1: f64,
}

/// Emits the windows of one contig, in order, for phased haplotypes. Each holds `window` of the SNPs that segregate,
/// and one starts at every `step`-th. Missing calls are filled from the haplotype that has matched for longest.
pub fn h12<S: Source, E: From<S::Error>>(
    source: &S,
    window: NonZeroU32,
    step: NonZeroU32,
    mut emit: impl FnMut(Window) -> Result<(), E>,
) -> Result<(), E> {
    if source.snps() < window.get() as usize {
        return Ok(());
    }
    let window = window.get() as usize;
    let step = step.get() as usize;
    let mut open = Open::new(source.haplotypes());
    let mut between_windows = 0;
    let mut filler = Filler::for_haplotypes(source);
    let mut reader = Reader::new(source);
    let mut snps = 0;
    while let Some(snp) = reader.next()? {
        if !snp.counts.segregates() {
            continue;
        }
        let alt = filler.alt(&snp);
        if between_windows > 0 {
            between_windows -= 1;
            continue;
        }
        snps += 1;
        open.positions.push(snp.site.pos);
        open.keys.push(random::key(snps));
        open.sets.extend(alt);
        if open.positions.len() == window {
            emit(open.measure())?;
            open.drop_first(step.min(window));
            between_windows = step.saturating_sub(window);
        }
    }
    Ok(())
}

/// The SNPs of the window that is filling.
struct Open {
    haplotypes: usize,
    positions: Vec<i64>,
    keys: Vec<u64>,
    sets: Vec<u64>,
    /// Each haplotype's keys, over the first `summed` SNPs.
    sums: Vec<u64>,
    summed: usize,
    /// A hash table of the sums, with the copies of each.
    classes: Vec<(u64, usize)>,
}

impl Open {
    fn new(haplotypes: usize) -> Self {
        Self {
            haplotypes,
            positions: Vec::new(),
            keys: Vec::new(),
            sets: Vec::new(),
            sums: vec![0; haplotypes.next_multiple_of(32)],
            summed: 0,
            classes: vec![(0, 0); (4 * haplotypes).next_power_of_two()],
        }
    }

    fn drop_first(&mut self, snps: usize) {
        let negated: Vec<u64> = self.keys.drain(..snps).map(u64::wrapping_neg).collect();
        bits::add_keys(&self.sets, &negated, &mut self.sums);
        self.positions.drain(..snps);
        self.sets.drain(..snps * bits::words(self.haplotypes));
        self.summed -= snps;
    }

    fn measure(&mut self) -> Window {
        let added = &self.sets[self.summed * bits::words(self.haplotypes)..];
        bits::add_keys(added, &self.keys[self.summed..], &mut self.sums);
        self.summed = self.keys.len();

        self.classes.fill((0, 0));
        let last_slot = self.classes.len() - 1;
        let mut squares = 0;
        let mut commonest = 0;
        let mut second = 0;
        for &sum in &self.sums[..self.haplotypes] {
            let mut slot = sum as usize & last_slot;
            while (self.classes[slot].0 != sum) & (self.classes[slot].1 > 0) {
                slot = (slot + 1) & last_slot;
            }
            let copies = self.classes[slot].1 + 1;
            self.classes[slot] = (sum, copies);
            squares += 2 * copies - 1;
            // A class that passes the record held it or shared it, so the runner-up stays.
            second = if copies > commonest { second } else { second.max(copies) };
            commonest = commonest.max(copies);
        }
        let all_pairs = (self.haplotypes as f64).powi(2);
        Window {
            start_pos: self.positions[0],
            end_pos: self.positions[self.summed - 1],
            h1: squares as f64 / all_pairs,
            h12: (squares + 2 * commonest * second) as f64 / all_pairs,
            h2_h1: (squares - commonest * commonest) as f64 / squares as f64,
        }
    }
}
