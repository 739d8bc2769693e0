//! Heterozygosity and FST at one site.

use serde::Serialize;

/// How FST is estimated. Each is a ratio, so sums of numerators and denominators give a window's value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Estimator {
    /// Weir & Cockerham's (1984) nested analysis of variance, for any ploidy
    #[default]
    WeirCockerham,
    /// (H_T − H_S) / H_T with unweighted means; biased upward in small samples
    Wright,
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
    /// Individuals with a called allele.
    pub individuals: u32,
    /// `Σ_i k_i²`.
    pub ploidy_squares: f64,
    /// `Σ_i (k_i − Σ_a x_ia² / k_i)`: for diploids, the number of heterozygotes.
    pub heterozygotes: f64,
}

/// The estimate at one site.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fst {
    /// Nei's total heterozygosity, `1 − Σ_a (mean_j p_ja)²`.
    pub het: f64,
    /// Numerator and denominator; `None` where the site has one allele or the estimator is undefined.
    pub ratio: Option<(f64, f64)>,
}

/// FST over the populations that have at least two called alleles here; `None` if fewer than two do.
/// Negative estimates are kept. `scratch` saves an allocation a site.
pub fn site_fst(estimator: Estimator, populations: &[Tally], scratch: &mut Vec<[f64; 2]>) -> Option<Fst> {
    // For each allele: the summed count and the summed frequency.
    scratch.clear();
    scratch.resize(populations.first()?.counts.len(), [0.0; 2]);
    let [mut r, mut total, mut size_squares, mut homozygosity, mut identity, mut between] = [0.0; 6];
    let [mut individuals, mut ploidy_squares, mut mean_ploidies, mut heterozygotes] = [0.0; 4];
    for population in populations {
        let n: f64 = population.counts.iter().map(|&count| f64::from(count)).sum();
        if n < 2.0 {
            continue;
        }
        let (mut squares, per_copy) = (0.0, 1.0 / n);
        for (sums, &count) in scratch.iter_mut().zip(population.counts) {
            let count = f64::from(count);
            *sums = [sums[0] + count, sums[1] + count * per_copy];
            squares += count * count;
        }
        r += 1.0;
        total += n;
        size_squares += n * n;
        homozygosity += squares * per_copy * per_copy;
        identity += (squares - n) * per_copy / (n - 1.0);
        between += squares / n;
        individuals += f64::from(population.individuals);
        ploidy_squares += population.ploidy_squares;
        mean_ploidies += population.ploidy_squares * per_copy;
        heterozygotes += population.heterozygotes;
    }
    if r < 2.0 {
        return None;
    }
    if scratch.iter().filter(|sums| sums[0] > 0.0).count() < 2 {
        return Some(Fst { het: 0.0, ratio: None });
    }
    let sum_of_squares = |which: usize| scratch.iter().map(|sums| sums[which] * sums[which]).sum::<f64>();
    let het = 1.0 - sum_of_squares(1) / (r * r);
    let effective_size = (total - size_squares / total) / (r - 1.0);
    let among = (between - sum_of_squares(0) / total) / (r - 1.0);
    let (numerator, denominator) = match estimator {
        Estimator::Wright => (het - (1.0 - homozygosity / r), het),
        Estimator::Betahat => {
            let across = (sum_of_squares(1) - homozygosity) / (r * (r - 1.0));
            (identity / r - across, 1.0 - across)
        }
        Estimator::Theta => {
            let within = (total - between) / (total - r);
            let a = (among - within) / effective_size;
            (a, a + within)
        }
        Estimator::WeirCockerham if individuals == r => return Some(Fst { het, ratio: None }),
        Estimator::WeirCockerham => {
            let k1 = (total - mean_ploidies) / (individuals - r);
            let k2 = (mean_ploidies - ploidy_squares / total) / (r - 1.0);
            let c = if total > individuals { heterozygotes / (total - individuals) } else { 0.0 };
            let b = ((total - heterozygotes - between) / (individuals - r) - c) / k1;
            let a = (among - c - k2 * b) / effective_size;
            (a, a + b + c)
        }
    };
    Some(Fst { het, ratio: (numerator / denominator).is_finite().then_some((numerator, denominator)) })
}
