//! Random species, on which the weights of [`crate::method::loci`] are fitted and its q-values checked.
//!
//! Each has a history, a genetic map and a set of faults of its own, so that nothing fitted suits one species alone.

mod faults;
mod history;
mod shared;
mod structured;

use std::ops::Range;

use rand::RngExt;
use rand_distr::{Exp1, Poisson, StandardNormal};

use super::{Landscape, Region};
use crate::kernel::random::{Stream, stream};
pub use faults::{Faults, Snp};
use history::{ANCESTRAL_SIZE, History, Regime};
pub use shared::{Spread, Swept};
use structured::Allele;

/// Rates vary from one block of this many bases to the next.
const BLOCK: f64 = 1000.0;
/// Mutations are laid at this multiple of the mean rate, and then thinned to the local one.
const MUTATION_HEADROOM: f64 = 1.3;

/// A kind of selection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Selection {
    /// A new mutation that has reached 90% or more.
    Hard,
    /// The same, from standing variation.
    Soft,
    /// A new mutation now at 35 to 90%.
    Incomplete,
    /// Favoured in one population, and harmful in the others.
    Local,
    /// Held at a middle frequency in all populations, for 8 to 40 N generations.
    Balanced,
    /// An inversion of half the chromosome, common in the first population and rare in the others.
    Inversion,
}

/// The selected site of a chromosome.
#[derive(Clone, Debug)]
pub struct Planted {
    pub selection: Selection,
    pub pos: i64,
    /// Those in which the allele is over 35%.
    pub populations: Vec<usize>,
}

#[derive(Clone, Debug)]
pub struct Chromosome {
    /// In order of position. Haplotypes `2i` and `2i + 1` form an individual.
    pub snps: Vec<Snp>,
    pub planted: Option<Planted>,
}

#[derive(Clone, Debug)]
pub struct Species {
    /// The haplotypes of each population.
    pub populations: Vec<Range<usize>>,
    pub faults: Faults,
    pub mutation_rate: f64,
    pub recombination_rate: f64,
    seed: u64,
    history: History,
    /// The haplotypes drawn from each deme. A deme that nobody knows of comes first, and is taken for the next.
    samples: Vec<usize>,
}

fn log_uniform(low: f64, high: f64, rng: &mut Stream) -> f64 {
    rng.random_range(low.ln()..high.ln()).exp()
}

fn poisson(mean: f64, rng: &mut Stream) -> usize {
    Poisson::new(mean).map_or(0, |poisson| rng.sample::<f64, _>(poisson) as usize)
}

/// For each block, a factor that wanders about 1 over so many blocks.
fn wander(blocks: usize, over: usize, spread: f64, rng: &mut Stream) -> Vec<f64> {
    let knots: Vec<f64> = (0..blocks / over + 2).map(|_| rng.sample(StandardNormal)).collect();
    let factor = |block: usize| {
        let along = (block % over) as f64 / over as f64;
        let level = knots[block / over] * (1.0 - along) + knots[block / over + 1] * along;
        (spread * level - spread * spread / 3.0).exp()
    };
    (0..blocks).map(factor).collect()
}

impl Species {
    /// So many populations of 12 to 50 diploids each, with N near 10,000.
    pub fn draw(seed: u64, populations: usize) -> Self {
        let rng = &mut stream(seed, "species", 0);
        let faults = Faults::draw(rng);
        let has_structure = rng.random_bool(0.15);
        let is_admixed = rng.random_bool(0.25);
        let hidden = usize::from(has_structure || (is_admixed && populations == 1));
        let each = 2 * rng.random_range(12..=(120 / populations).clamp(12, 50));
        let mut samples = [vec![0; hidden], vec![each; populations]].concat();
        if has_structure {
            samples[0] = 2 * (each as f64 * rng.random_range(0.1..0.25)) as usize;
            samples[1] -= samples[0];
        }
        let demes = samples.len();
        let mut history = History::draw(demes, rng.random_bool(0.2), rng);
        if is_admixed {
            let deme = rng.random_range(hidden..demes);
            history.admix(deme, (deme + rng.random_range(1..demes)) % demes, rng);
        }
        let mutation_rate = log_uniform(0.8e-8, 2.2e-8, rng);
        let outcrossing = if faults.selfing { 0.15 } else { 1.0 };
        Self {
            populations: (0..populations).map(|population| population * each..(population + 1) * each).collect(),
            faults,
            mutation_rate,
            recombination_rate: (mutation_rate * log_uniform(0.4, 1.5, rng)).min(2e-8) * outcrossing,
            seed,
            history,
            samples,
        }
    }

    pub fn haplotypes(&self) -> usize {
        self.samples.iter().sum()
    }

    /// A chromosome of so many bases. It is neutral also if no allele of that kind could be established.
    pub fn chromosome(&self, index: u64, length: f64, selection: Option<Selection>) -> Chromosome {
        let rng = &mut stream(self.seed, "species chromosome", index);
        let position = (length * rng.random_range(0.4..0.6)).floor();
        let allele = selection.and_then(|selection| self.selected(selection, position, length, rng));
        let hidden = self.samples.len() - self.populations.len();
        let planted = selection.zip(allele.as_ref()).map(|(selection, allele)| Planted {
            selection,
            pos: position as i64 + 1,
            populations: (0..self.populations.len()).filter(|at| allele.path[0][hidden + at] > 0.35).collect(),
        });
        Chromosome { snps: self.snps(length, position, allele, rng), planted }
    }

    /// A chromosome's SNPs around a selected allele, which is among them. Without one, a neutral inversion may lie
    /// at `position`.
    fn snps(&self, length: f64, position: f64, mut allele: Option<Allele>, rng: &mut Stream) -> Vec<Snp> {
        let blocks = (length / BLOCK).ceil() as usize;
        let is_neutral = allele.is_none();
        let mut crossovers = wander(blocks, 400, 0.55, rng);
        if self.faults.hotspots {
            for rate in &mut crossovers {
                *rate *= 0.3 + if rng.random_bool(0.02) { 35.0 * rng.sample::<f64, _>(Exp1) } else { 0.0 };
            }
        }
        if self.faults.cold_spots && if is_neutral { rng.random_bool(0.3) } else { self.faults.beside_sweeps } {
            let middle = blocks as f64 * rng.random_range(if is_neutral { 0.2..0.8 } else { 0.3..0.7 });
            let reach = log_uniform(5e4, 5e5, rng) / BLOCK;
            let factor = log_uniform(0.003, 0.1, rng);
            let cold = (middle - reach) as usize..((middle + reach) as usize).min(blocks);
            crossovers[cold].iter_mut().for_each(|rate| *rate *= factor);
        } else if is_neutral && self.faults.inversions && rng.random_bool(0.2) {
            let mean = rng.random_range(0.2..0.6);
            let near = |_| (mean + 0.1 * rng.sample::<f64, _>(StandardNormal)).clamp(0.05, 0.95);
            let frequencies = (0..self.samples.len()).map(near).collect();
            let reach = log_uniform(1e5, 5e5, rng).min(0.4 * length);
            allele = Some(old_allele(position, frequencies, log_uniform(1.5, 10.0, rng), reach));
        }
        // Background selection acts as a smaller population: fewer mutations and fewer crossovers.
        let mut mutations = wander(blocks, 50, 0.15, rng);
        let mut scale = 1.0;
        if self.faults.background_selection {
            scale = if is_neutral && rng.random_bool(0.4) { rng.random_range(0.4..1.0) } else { 1.0 };
            for _ in 0..poisson(length / 1.5e6, rng) {
                let middle = rng.random_range(0.0..length);
                let reach = log_uniform(3e4, 3e5, rng);
                let depth = rng.random_range(0.2..0.75);
                for block in 0..blocks {
                    let factor = 1.0 - depth * (-((block as f64 * BLOCK - middle) / reach).powi(2)).exp();
                    mutations[block] *= factor;
                    crossovers[block] *= factor;
                }
            }
        }
        let region = Region {
            landscape: Landscape::from_rates(length, &crossovers),
            mutation_rate: self.mutation_rate * MUTATION_HEADROOM,
            recombination_rate: self.recombination_rate * crate::kernel::summary::mean(&crossovers),
        };
        let (haplotypes, carriers) =
            structured::simulate(&region, &self.history, scale, &self.samples, allele.as_ref(), rng);
        let mut snps: Vec<Snp> = (haplotypes.positions().iter().enumerate())
            .filter(|&(_, at)| {
                rng.random::<f64>() * MUTATION_HEADROOM < mutations[((at / BLOCK) as usize).min(blocks - 1)]
            })
            .map(|(snp, &at)| Snp::new(at as i64 + 1, haplotypes.row(snp).to_vec()))
            .collect();
        if !is_neutral {
            let pos = position as i64 + 1;
            snps.insert(snps.partition_point(|snp| snp.pos < pos), Snp::new(pos, carriers));
        }
        self.faults.spoil(&mut snps, &self.populations, length, is_neutral, rng);
        snps
    }

    fn selected(&self, selection: Selection, position: f64, length: f64, rng: &mut Stream) -> Option<Allele> {
        let demes = self.samples.len();
        let hidden = demes - self.populations.len();
        if selection == Selection::Balanced {
            return Some(old_allele(
                position,
                vec![rng.random_range(0.25..0.5); demes],
                log_uniform(8.0, 40.0, rng),
                0.0,
            ));
        }
        if selection == Selection::Inversion {
            let frequencies = (0..demes).map(|deme| if deme <= hidden { 0.95 } else { 0.05 }).collect();
            return Some(old_allele(position, frequencies, 4.0, length / 4.0));
        }
        for _ in 0..60 {
            let origin = rng.random_range(hidden..demes);
            let is_local = selection == Selection::Local;
            let s = if is_local { log_uniform(0.004, 0.03, rng) } else { log_uniform(0.006, 0.05, rng) };
            let is_shared = rng.random_bool(0.25);
            let strength = |deme: usize| match deme {
                _ if deme.max(hidden) == origin => s,
                _ if is_local => -s,
                _ if is_shared && rng.random_bool(0.7) => s,
                _ => 0.0,
            };
            let strengths = (0..demes).map(strength).collect();
            let standing = if selection == Selection::Soft { log_uniform(0.01, 0.1, rng) } else { 0.0 };
            // The time to rise, times s, is the change in the allele's log odds.
            let rise = if standing > 0.0 { -standing.ln() } else { (4.0 * ANCESTRAL_SIZE * s).ln() };
            let (start, wanted) = match selection {
                Selection::Incomplete => {
                    let f: f64 = rng.random_range(0.4..0.85);
                    ((rise + (f / (1.0 - f)).ln() + 1.5 * f) / s, 0.35..=0.9)
                }
                Selection::Local => (2.0 * rise / s + rng.random_range(0.0..2500.0), 0.7..=1.0),
                _ => ((rise + 5.0) / s + 1200.0 * rng.random::<f64>().powi(2), 0.9..=1.0),
            };
            let regime = Regime { start: start as usize, origin, standing, strengths };
            let path = (0..3000).filter_map(|_| self.history.path(&regime, rng)).find(|path| path[0][origin] >= 0.02);
            if let Some(path) = path.filter(|path| wanted.contains(&path[0][origin])) {
                let held = 4.0 * ANCESTRAL_SIZE * standing * rng.random_range(0.5..3.0);
                let has_one_origin = standing == 0.0 || rng.random_bool(0.6);
                return Some(Allele { position, path, held, has_one_origin, inverted: 0.0..0.0 });
            }
        }
        None
    }
}

/// An allele that has kept its frequencies for `age` times N generations, and inverts `reach` bases to each side.
fn old_allele(position: f64, frequencies: Vec<f64>, age: f64, reach: f64) -> Allele {
    let inverted = position - reach..position + reach;
    Allele { position, path: vec![frequencies], held: age * ANCESTRAL_SIZE, has_one_origin: true, inverted }
}
