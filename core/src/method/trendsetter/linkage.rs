//! The decay of linkage disequilibrium, and the recombination rate at which simulations reproduce it.

use rayon::prelude::*;

use super::windows::{Columns, Kind};
use crate::simulate::scenario::{Class, Scenario};
use crate::{Haplotypes, Result};

/// The distances, in SNPs, at which r² is averaged.
pub const LAGS: [usize; 8] = [1, 2, 5, 10, 20, 50, 100, 200];
const REPLICATES: u64 = 100;
/// Bounds on r / μ. Simulation time grows with its square, and too low a rate only errs towards neutral calls.
const RATIOS: (f64, f64) = (0.005, 3.0);

/// The simulations may show this many times the genome's linkage. More than the genome has errs towards neutral calls,
/// and is expected where the genome has none of the simulations' hotspots.
const EXCESS: (f64, f64) = (0.95, 2.0);

/// Sums of r² by distance in SNPs.
#[derive(Clone, Copy, Debug, Default)]
pub struct LinkageDecay([[f64; 2]; LAGS.len()]);

impl LinkageDecay {
    /// Adds the pairs of SNPs within a stretch. Unphased data are correlated as dosages.
    pub fn add(&mut self, haplotypes: &Haplotypes, phased: bool) {
        let columns = Columns::new(haplotypes, 0..haplotypes.snps(), if phased { Kind::R2 } else { Kind::Gr2 });
        for ([sum, pairs], lag) in self.0.iter_mut().zip(LAGS) {
            *sum += (lag..haplotypes.snps()).map(|snp| columns.squared_correlation(snp - lag, snp)).sum::<f64>();
            *pairs += haplotypes.snps().saturating_sub(lag) as f64;
        }
    }

    /// The mean r² at each of [`LAGS`].
    pub fn means(&self) -> [f64; LAGS.len()] {
        self.0.map(|[sum, pairs]| sum / pairs.max(1.0))
    }

    /// In neutral replicates of a scenario, from the sequential coalescent.
    pub fn simulated(scenario: &Scenario, phased: bool, seed: u64) -> Result<Self> {
        let replicate = |index| {
            // These replicates are not those of training.
            let (mut haplotypes, focal) = scenario.draw(Class::Neutral, seed, u64::MAX - index).outwards(300, 0.0)?;
            haplotypes.retain(|snp, _| snp.abs_diff(focal) <= 300);
            Ok(haplotypes)
        };
        let mut decay = Self::default();
        (0..REPLICATES)
            .into_par_iter()
            .map(replicate)
            .collect::<Result<Vec<_>>>()?
            .iter()
            .for_each(|one| decay.add(one, phased));
        Ok(decay)
    }

    /// At 20 to 100 SNPs, where r² depends most on the rate.
    fn level(&self) -> f64 {
        self.means()[4..7].iter().sum()
    }
}

/// Moves the scenario's mean recombination rate until its neutral replicates show about the `observed` linkage, and returns theirs.
pub fn fit_recombination(
    scenario: &mut Scenario,
    observed: &LinkageDecay,
    phased: bool,
    seed: u64,
) -> Result<LinkageDecay> {
    let mut simulated = LinkageDecay::simulated(scenario, phased, seed)?;
    for _ in 0..5 {
        // Over the usual range, r² falls about as the cube root of the rate.
        let excess = simulated.level() / observed.level().max(1e-6);
        if (EXCESS.0..=EXCESS.1).contains(&excess) {
            break;
        }
        let target = if excess < 1.0 { 1.0 } else { 0.9 * EXCESS.1 };
        let rate = scenario.recombination_rate * (excess / target).powi(3).clamp(0.2, 5.0);
        let rate = rate.clamp(RATIOS.0 * scenario.mutation_rate, RATIOS.1 * scenario.mutation_rate);
        if rate == scenario.recombination_rate {
            break;
        }
        scenario.recombination_rate = rate;
        simulated = LinkageDecay::simulated(scenario, phased, seed)?;
    }
    Ok(simulated)
}
