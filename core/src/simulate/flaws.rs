//! What sequencing, calling and phasing do to a replicate.

use rand::RngExt;
use rand_distr::Exp1;

use super::scenario::Scenario;
use crate::Haplotypes;
use crate::haplotypes::FIRST_COPY;
use crate::kernel::bits;
use crate::kernel::random::Stream;

/// One replicate's. [`Scenario`] describes them.
#[derive(Clone, Copy, Debug)]
pub(super) struct Flaws {
    haplotypes: usize,
    missing_calls: f64,
    min_minor_count: usize,
    lost_singletons: f64,
    phase_switches: f64,
}

/// The failures before the next success, if each trial succeeds by this chance.
fn gap(chance: f64, rng: &mut Stream) -> usize {
    (-1.0 / (-chance).ln_1p() * rng.sample::<f64, _>(Exp1)).min(1e15) as usize
}

impl Flaws {
    pub fn draw(scenario: &Scenario, rng: &mut Stream) -> Self {
        let &Scenario { haplotypes, missing_calls, min_minor_count, .. } = scenario;
        let [lost_singletons, phase_switches] =
            [scenario.lost_singletons, scenario.phase_switches].map(|it| it.uniform(rng));
        Self { haplotypes, missing_calls, min_minor_count, lost_singletons, phase_switches }
    }

    /// Loses and fills a SNP's missing calls, and tells whether the SNP is then kept.
    pub fn observe(&self, row: &mut [u64], rng: &mut Stream) -> bool {
        let n = self.haplotypes;
        if self.missing_calls > 0.0 {
            let mut gap = || gap(self.missing_calls, rng);
            let lost = std::iter::successors(Some(gap()), |i| Some(i + 1 + gap())).take_while(|i| 2 * i < n);
            let missing = bits::from_members(n, lost.flat_map(|i| 2 * i..(2 * i + 2).min(n)));
            fill_missing(row, &missing, n, rng);
        }
        let ones = bits::size(row);
        let minor = ones.min(n - ones);
        minor >= self.min_minor_count
            && !(minor == 1 && self.lost_singletons > 0.0 && rng.random_bool(self.lost_singletons))
    }

    pub fn switch_phase(&self, haplotypes: &mut Haplotypes, rng: &mut Stream) {
        if self.phase_switches == 0.0 {
            return;
        }
        // The individuals whose two haplotypes now stand swapped, and the heterozygotes to pass before the next switch.
        let mut swapped = vec![0u64; haplotypes.width()];
        let mut ahead = gap(self.phase_switches, rng);
        haplotypes.retain(|_, row| {
            for (index, (word, swapped)) in row.iter_mut().zip(&mut swapped).enumerate() {
                let heterozygous = (*word ^ *word >> 1) & FIRST_COPY & bits::full_word(self.haplotypes & !1, index);
                let mut left = heterozygous;
                while ahead < left.count_ones() as usize {
                    (0..ahead).for_each(|_| left &= left - 1);
                    *swapped ^= left & left.wrapping_neg();
                    left &= left - 1;
                    ahead = gap(self.phase_switches, rng);
                }
                ahead -= left.count_ones() as usize;
                *word ^= (heterozygous & *swapped) * 0b11;
            }
            true
        });
    }
}

/// Fills the `missing` haplotypes of a SNP at the frequency of the called ones. That keeps the spectrum, and errs
/// towards neutrality: the commoner allele would make unread samples look like one swept haplotype.
pub fn fill_missing(row: &mut [u64], missing: &[u64], haplotypes: usize, rng: &mut Stream) {
    row.iter_mut().zip(missing).for_each(|(word, missing)| *word &= !missing);
    let called = haplotypes as u32 - bits::count(missing.iter().copied());
    let ones = bits::count(row.iter().copied());
    bits::each(missing, |haplotype| {
        if ones > 0 && rng.random_range(0..called) < ones {
            bits::set(row, haplotype);
        }
    });
}
