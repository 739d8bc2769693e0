//! The SMC′ model on a grid of times: its prior, transitions and emissions.

use nalgebra::DMatrix;
use serde::Serialize;

use crate::kernel::smc::{Emissions, STATES, Tables, Transition};

/// The lower bound of the second state, in units of N generations.
const YOUNGEST: f64 = 0.02;

/// The parameters. Times are in generations and sizes in diploids.
#[derive(Clone, Debug, Serialize, serde::Deserialize)]
pub struct Hmm {
    pub mutation_rate: f64,
    pub recombination_rate: f64,
    pub bin_bp: u16,
    /// The lower bound of each state.
    pub grid: [f64; STATES],
    pub sizes: [f64; STATES],
}

/// What a size history implies for one pair of lineages, by state.
#[derive(Clone, Debug)]
pub struct Coalescent {
    /// `S`, the chance of not having coalesced at the state's lower bound.
    survival: [f64; STATES],
    /// `π`, the chance of coalescing in the state.
    pub prior: [f64; STATES],
    /// `τ`, the mean time given the state.
    pub times: [f64; STATES],
    /// `C`, the eigenvalues of the transition rates per Morgan.
    rates: [f64; STATES],
}

impl Hmm {
    /// A constant size that gives this heterozygosity a base, on a grid from 0.02 N to 16 N generations.
    pub fn new(heterozygosity: f64, mutation_rate: f64, recombination_rate: f64) -> Self {
        let size = heterozygosity / (4.0 * mutation_rate);
        let grid = std::array::from_fn(|k| match k {
            0 => 0.0,
            _ => YOUNGEST * size * 800f64.powf((k - 1) as f64 / (STATES - 2) as f64),
        });
        // Diverse species get shorter bins, so that the cap on a bin's differences is seldom met. Each divides 10 kb.
        let bin_bp = [1000, 500, 250, 200, 100, 50, 25].into_iter().find(|&bp| f64::from(bp) * heterozygosity <= 1.2);
        Self { mutation_rate, recombination_rate, bin_bp: bin_bp.unwrap_or(10), grid, sizes: [size; STATES] }
    }

    /// The heterozygosity for which the grid was made.
    pub fn heterozygosity(&self) -> f64 {
        4.0 * self.mutation_rate * self.grid[1] / YOUNGEST
    }

    /// Morgans from one bin to the next, at the uniform rate.
    pub fn bin_morgans(&self) -> f64 {
        self.recombination_rate * f64::from(self.bin_bp)
    }

    pub fn coalescent(&self) -> Coalescent {
        let mut model =
            Coalescent { survival: [1.0; STATES], prior: [0.0; STATES], times: [0.0; STATES], rates: [0.0; STATES] };
        // `open` is G, the time below s at which a detached lineage can start and still be free at s.
        let (mut open, mut last_h, mut rate) = (0.0, 0.0, 0.0);
        for k in 0..STATES {
            let (scale, survival) = (2.0 * self.sizes[k], model.survival[k]);
            (model.prior[k], model.times[k]) = (survival, self.grid[k] + scale);
            if k + 1 < STATES {
                let width = self.grid[k + 1] - self.grid[k];
                let z = width / scale;
                model.survival[k + 1] = survival * (-z).exp();
                model.prior[k] *= -(-z).exp_m1();
                model.times[k] -= width / z.exp_m1();
                let growth = (open - scale / 2.0) * (-2.0 * z).exp_m1();
                let h = (width - growth) / model.prior[k];
                rate += survival * (h - last_h);
                (open, last_h) = (open + growth, h);
            }
            model.rates[k] = rate;
        }
        model
    }

    /// The kernel's constants, with a transition for each distance in Morgans.
    pub fn tables(&self, distances: &[f64]) -> Tables {
        let model = self.coalescent();
        let narrow = |values: [f64; STATES]| values.map(|x| x as f32);
        let transition = |&morgans: &f64| {
            let (jump, stay) = model.transition(morgans);
            Transition { jump: narrow(jump), stay: narrow(std::array::from_fn(|k| stay[k] / model.prior[k])) }
        };
        Tables {
            transitions: distances.iter().map(transition).collect(),
            log_time: narrow(model.times.map(f64::ln)),
            emissions: Emissions::new(&model.prior, &model.times, self.mutation_rate, self.bin_bp),
        }
    }
}

impl Coalescent {
    /// `(H, E)` over a genetic distance. The rate matrix is a sum of commuting projections, so its exponential is
    /// `A_ij = π_j H_min(i,j) + [i = j] E_i`.
    pub fn transition(&self, morgans: f64) -> ([f64; STATES], [f64; STATES]) {
        let stay = self.rates.map(|rate| (-morgans * rate).exp());
        let mut total = 0.0;
        let jump = std::array::from_fn(|k| {
            let (last_stay, last_rate) = if k == 0 { (1.0, 0.0) } else { (stay[k - 1], self.rates[k - 1]) };
            total -= last_stay * (-morgans * (self.rates[k] - last_rate)).exp_m1() / self.survival[k];
            total
        });
        (jump, stay)
    }

    /// The transition as a dense matrix, whose rows are the states left.
    pub fn dense_transition(&self, morgans: f64) -> DMatrix<f64> {
        let (jump, stay) = self.transition(morgans);
        DMatrix::from_fn(STATES, STATES, |i, j| self.prior[j] * jump[i.min(j)] + if i == j { stay[i] } else { 0.0 })
    }
}
