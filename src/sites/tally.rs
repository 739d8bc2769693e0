//! Allele counts by population, with the sums over individuals that Weir & Cockerham's estimator needs.

use super::{Calls, Layout};
use sweeplake_core::kernel::{bits, multiversion};

/// A population as the words of the sample bitmap that hold its members: `(word, members)`.
pub(super) type Members = Vec<(usize, u64)>;

/// One site's sums, as `schemas/sites.tsv` defines them.
#[derive(Clone, Debug, Default)]
pub(super) struct Tallies {
    pub counts: Vec<i32>,
    pub heterozygotes: Vec<f64>,
    /// Empty, like `ploidy_squares`, if every call is diploid and whole.
    pub individuals: Vec<i32>,
    pub ploidy_squares: Vec<f64>,
    /// Empty at a site of calls.
    pub effective: Vec<i32>,
}

impl Tallies {
    /// To this many counts of 0, and nothing else.
    #[inline(always)]
    pub fn reset(&mut self, counts: usize) {
        self.counts.clear();
        self.counts.resize(counts, 0);
        self.heterozygotes.clear();
        self.individuals.clear();
        self.ploidy_squares.clear();
        self.effective.clear();
    }
}

multiversion! {
    /// Appends each population's counts and heterozygotes at the usual site, where every call is diploid and whole or
    /// missing. The bitmaps are those of [`Calls::biallelic_diploid`].
    pub(super) fn tally_biallelic(alt: &[u64], missing: &[u64], layout: &Layout, counts: &mut Vec<i32>, heterozygous: &mut Vec<f64>) {
        let Layout { populations, sizes, .. } = layout;
        let (firsts, seconds) = alt.split_at(alt.len() / 2);
        let seconds = &seconds[..firsts.len()];
        let (pairs, singles) = (counts.len(), heterozygous.len());
        counts.resize(pairs + 2 * populations.len(), 0);
        heterozygous.resize(singles + populations.len(), 0.0);
        let sums = counts[pairs..].as_chunks_mut().0.iter_mut().zip(&mut heterozygous[singles..]);
        for ((members, &size), (counts, heterozygous)) in populations.iter().zip(sizes).zip(sums) {
            let (mut individuals, mut heterozygotes, mut homozygotes) = (size, 0, 0);
            for &(word, members) in members {
                // Hiding the index stops the compiler from vectorising these few words, with slow gathers.
                let word = std::hint::black_box(word);
                heterozygotes += ((firsts[word] ^ seconds[word]) & members).count_ones() as i32;
                homozygotes += (firsts[word] & seconds[word] & members).count_ones() as i32;
                if let Some(missing) = missing.get(word) {
                    individuals -= (missing & members).count_ones() as i32;
                }
            }
            let copies = heterozygotes + 2 * homozygotes;
            *counts = [2 * individuals - copies, copies];
            *heterozygous = heterozygotes.into();
        }
    }
}

multiversion! {
    pub(super) fn tally(calls: &Calls, alleles: usize, populations: &[Members], out: &mut Tallies) {
        out.reset(alleles * populations.len());
        let whole = calls.ploidy == 2 && (0..calls.width()).all(|word| calls.called(0, word) == calls.called(1, word));
        for (members, counts) in populations.iter().zip(out.counts.chunks_exact_mut(alleles)) {
            let (individuals, squares, heterozygotes) = if calls.ploidy <= 2 {
                up_to_diploid(calls, members, counts)
            } else {
                polyploid(calls, members, counts)
            };
            out.heterozygotes.push(heterozygotes);
            if !whole {
                out.individuals.push(individuals as i32);
                out.ploidy_squares.push(squares);
            }
        }
    }
}

/// Fills `counts`, and returns the individuals, `Σ k²` and the heterozygotes.
#[inline(always)]
fn up_to_diploid(calls: &Calls, members: &Members, counts: &mut [i32]) -> (u32, f64, f64) {
    let [mut single, mut double, mut heterozygotes] = [0; 3];
    for &(word, members) in members {
        let (first, second) = (calls.called(0, word) & members, calls.called(1, word) & members);
        single += (first ^ second).count_ones();
        double += (first & second).count_ones();
        heterozygotes += (calls.heterozygous(word) & members).count_ones();
        for (allele, count) in counts.iter_mut().enumerate() {
            *count +=
                bits::count([calls.carriers(allele, 0, word) & members, calls.carriers(allele, 1, word) & members])
                    as i32;
        }
    }
    (single + double, (single + 4 * double).into(), heterozygotes.into())
}

/// As [`up_to_diploid`], for any ploidy.
#[inline(always)]
fn polyploid(calls: &Calls, members: &Members, counts: &mut [i32]) -> (u32, f64, f64) {
    let (mut individuals, mut squares, mut heterozygotes) = (0, 0.0, 0.0);
    for &(word, members) in members {
        let (mut ploidies, mut dosage_squares) = ([0u32; 64], [0u32; 64]);
        for (allele, count) in counts.iter_mut().enumerate() {
            let mut dosages = [0u32; 64];
            for copy in 0..calls.ploidy {
                bits::each_in_word(0, calls.carriers(allele, copy, word) & members, |sample| dosages[sample] += 1);
            }
            for (sample, dosage) in dosages.into_iter().enumerate() {
                *count += dosage as i32;
                ploidies[sample] += dosage;
                dosage_squares[sample] += dosage * dosage;
            }
        }
        for (k, alike) in ploidies.into_iter().zip(dosage_squares).filter(|&(k, _)| k > 0) {
            individuals += 1;
            squares += f64::from(k * k);
            heterozygotes += f64::from(k * k - alike) / f64::from(k);
        }
    }
    (individuals, squares, heterozygotes)
}
