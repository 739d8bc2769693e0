//! Heterozygosity and FST at one site.

use std::ops::{Add, Div, Mul, Sub};

use serde::Serialize;

use crate::kernel::lanes::F64x8;

/// How FST is estimated. Each is a ratio, so sums of numerators and denominators give a window's value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Estimator {
    /// Weir & Cockerham's (1984) nested analysis of variance, for any ploidy
    #[default]
    WeirCockerham,
    /// (H_T − H_S) / H_T with unweighted means; biased upward in small samples
    Wright,
    /// The variance of the allele frequencies over p (1 − p), each without its sampling error
    Beta,
    /// Cockerham & Weir's (1993) β̂; Hudson's estimator for two populations
    Betahat,
    /// Weir's θ, which assumes random mating within populations
    Theta,
}

/// One population at one site. Individual `i` has `k_i` called alleles, `x_ia` of them allele `a`.
#[derive(Clone, Copy, Debug)]
pub struct Tally<'a> {
    /// `Σ_i x_ia` for each allele.
    pub counts: &'a [u32],
    /// The gene copies that one count stands for: 1 for calls.
    pub unit: f64,
    /// Individuals with a called allele.
    pub individuals: u32,
    /// `Σ_i k_i²`.
    pub ploidy_squares: f64,
    /// `Σ_i (k_i − Σ_a x_ia² / k_i)`: for diploids, the number of heterozygotes.
    pub heterozygotes: f64,
}

impl<'a> Tally<'a> {
    /// Of whole diploid calls.
    #[inline(always)]
    pub fn of_diploids(counts: &'a [u32], heterozygotes: f64) -> Self {
        let copies = counts.iter().fold(0u32, |total, &count| total.saturating_add(count));
        Self { counts, unit: 1.0, individuals: copies / 2, ploidy_squares: 2.0 * f64::from(copies), heterozygotes }
    }
}

/// The estimate at one site.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fst {
    /// Nei's total heterozygosity, `1 − Σ_a (mean_j p_ja)²`.
    pub het: f64,
    /// Numerator and denominator; `None` where the site has one allele or the estimator is undefined.
    pub ratio: Option<(f64, f64)>,
    /// The effective sample size: `r − 1` times a typical population's called copies, for `r` populations.
    pub copies: f64,
}

/// One site's number, or those of eight sites.
pub(super) trait Number:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    const ONE: Self;
    fn at_least_one(self) -> Self;
}

impl Number for f64 {
    const ONE: Self = 1.0;

    #[inline(always)]
    fn at_least_one(self) -> Self {
        self.max(1.0)
    }
}

impl Number for F64x8 {
    const ONE: Self = Self::splat(1.0);

    #[inline(always)]
    fn at_least_one(self) -> Self {
        self.max(Self::ONE)
    }
}

/// The terms that add over populations, in the order of [`terms`].
pub(super) type Sums<T> = [T; 11];

/// A population's terms, given its `n` copies, `Σ_a c_a²`, and the individuals, `Σ k²` and heterozygotes of its tally.
#[inline(always)]
pub(super) fn terms<T: Number>(n: T, squares: T, individuals: T, ploidy_squares: T, heterozygotes: T) -> Sums<T> {
    let per_copy = T::ONE / n;
    [
        T::ONE,
        n,
        n * n,
        squares * per_copy * per_copy,
        (squares - n) * per_copy / (n - T::ONE),
        squares / n,
        individuals,
        ploidy_squares,
        ploidy_squares * per_copy,
        heterozygotes,
        per_copy,
    ]
}

/// [`Fst::copies`]. The typical size is the one that sets the estimator's sampling error: Weir & Cockerham's `n_c`
/// where populations are weighted by their sizes, and otherwise the harmonic mean. For two populations these are equal.
#[inline(always)]
pub(super) fn effective_copies<T: Number>(estimator: Estimator, sums: &Sums<T>) -> T {
    let [r, total, size_squares, .., reciprocals] = *sums;
    match estimator {
        Estimator::Theta | Estimator::WeirCockerham => total - size_squares / total,
        Estimator::Wright | Estimator::Beta | Estimator::Betahat => (r - T::ONE) * r / reciprocals,
    }
}

/// Heterozygosity, numerator and denominator, given also `Σ_a (Σ_j c_ja)²` and `Σ_a (Σ_j p_ja)²`.
#[inline(always)]
pub(super) fn estimate<T: Number>(estimator: Estimator, sums: &Sums<T>, count_squares: T, share_squares: T) -> [T; 3] {
    let [
        r,
        total,
        size_squares,
        homozygosity,
        identity,
        between,
        individuals,
        ploidy_squares,
        mean_ploidies,
        heterozygotes,
        _,
    ] = *sums;
    let one = T::ONE;
    let het = one - share_squares / (r * r);
    match estimator {
        Estimator::Wright => [het, het - (one - homozygosity / r), het],
        Estimator::Beta => {
            // The mean over populations of Σ_a p (1 − p) / (n − 1), which is unbiased for the sampling variance.
            let sampling = (homozygosity - identity) / r;
            let variance = homozygosity / r - share_squares / (r * r);
            [het, variance - sampling * (r - one) / r, het + sampling / r]
        }
        Estimator::Betahat => {
            let across = (share_squares - homozygosity) / (r * (r - one));
            [het, identity / r - across, one - across]
        }
        Estimator::Theta | Estimator::WeirCockerham => {
            let effective_size = (total - size_squares / total) / (r - one);
            let among = (between - count_squares / total) / (r - one);
            if estimator == Estimator::Theta {
                let within = (total - between) / (total - r);
                let a = (among - within) / effective_size;
                return [het, a, a + within];
            }
            // With one individual in each population b is NaN, and the estimate is undefined.
            let k1 = (total - mean_ploidies) / (individuals - r);
            let k2 = (mean_ploidies - ploidy_squares / total) / (r - one);
            let c = heterozygotes / (total - individuals).at_least_one();
            let b = ((total - heterozygotes - between) / (individuals - r) - c) / k1;
            let a = (among - c - k2 * b) / effective_size;
            [het, a, a + b + c]
        }
    }
}

/// FST over the populations that have at least two called alleles here; `None` if fewer than two do.
/// Negative estimates are kept. `scratch` saves an allocation a site.
pub fn site_fst(estimator: Estimator, populations: &[Tally], scratch: &mut Vec<[f64; 2]>) -> Option<Fst> {
    // For each allele: the summed count and the summed frequency.
    scratch.clear();
    scratch.resize(populations.first()?.counts.len(), [0.0; 2]);
    let mut sums: Sums<f64> = Default::default();
    for population in populations {
        let n: f64 = population.counts.iter().map(|&count| f64::from(count)).sum::<f64>() * population.unit;
        if n < 2.0 {
            continue;
        }
        let (mut squares, per_copy) = (0.0, 1.0 / n);
        for (sums, &count) in scratch.iter_mut().zip(population.counts) {
            let count = f64::from(count) * population.unit;
            *sums = [sums[0] + count, sums[1] + count * per_copy];
            squares += count * count;
        }
        let own = terms(n, squares, population.individuals.into(), population.ploidy_squares, population.heterozygotes);
        sums.iter_mut().zip(own).for_each(|(sum, term)| *sum += term);
    }
    if sums[0] < 2.0 {
        return None;
    }
    let copies = effective_copies(estimator, &sums);
    if scratch.iter().filter(|sums| sums[0] > 0.0).count() < 2 {
        return Some(Fst { het: 0.0, ratio: None, copies });
    }
    let sum_of_squares = |which: usize| scratch.iter().map(|sums| sums[which] * sums[which]).sum::<f64>();
    let [het, numerator, denominator] = estimate(estimator, &sums, sum_of_squares(0), sum_of_squares(1));
    Some(Fst { het, ratio: (numerator / denominator).is_finite().then_some((numerator, denominator)), copies })
}
