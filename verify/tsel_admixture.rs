//! The genealogy of one site in two populations that split and then merged, with or without a hard sweep there.
//!
//! As in the TSel paper, selection begins with one copy at the mean time that a sweep needs, runs to the present, and is
//! conditioned only on the allele's presence. So a sweep that begins after the split is in one population until they merge.

use rand::RngExt;
use rand_distr::{Binomial, Exp1};
use sweeplake_core::kernel::random::{Stream, stream};

/// Gene copies in each population, before, during and after the split.
const COPIES: u64 = 20_000;
pub const HAPLOTYPES: usize = 100;

/// Generations ago.
#[derive(Clone, Copy)]
pub struct History {
    pub split: usize,
    pub merge: usize,
}

/// The heterozygote's advantage, and the generations ago at which the allele arose.
#[derive(Clone, Copy)]
pub struct Sweep {
    advantage: f64,
    start: usize,
}

/// Copies of the allele in the next generation, with additive fitness.
fn offspring(frequency: f64, advantage: f64, rng: &mut Stream) -> u64 {
    let selected = frequency * (1.0 + advantage * (1.0 + frequency)) / (1.0 + 2.0 * advantage * frequency);
    rng.sample(Binomial::new(COPIES, selected.min(1.0)).expect("a frequency"))
}

impl Sweep {
    /// One that would end today in a single population, on average.
    pub fn ending_now(homozygote_advantage: f64) -> Self {
        let advantage = homozygote_advantage / 2.0;
        let rng = &mut stream(1, "duration", 0);
        let attempt = || {
            let mut copies = 1;
            let mut generations = 0;
            while (1..COPIES).contains(&copies) {
                copies = offspring(copies as f64 / COPIES as f64, advantage, rng);
                generations += 1;
            }
            (copies > 0).then_some(generations)
        };
        Self { advantage, start: std::iter::repeat_with(attempt).flatten().take(200).sum::<usize>() / 200 }
    }
}

impl History {
    fn is_apart(self, generation: usize) -> bool {
        (self.merge..self.split).contains(&generation)
    }

    /// The allele's copies in each population, by generations ago. A single population is the first.
    fn trajectory(self, sweep: Sweep, rng: &mut Stream) -> Vec<[u64; 2]> {
        loop {
            let mut path = vec![[1, 0]];
            while let (Some(generation), Some(&parents)) = (sweep.start.checked_sub(path.len()), path.last())
                && parents != [0, 0]
            {
                let parents = if self.is_apart(generation + 1) { parents } else { [parents[0]; 2] };
                let frequencies = parents.map(|copies| copies as f64 / COPIES as f64);
                path.push(match self.is_apart(generation) {
                    true => frequencies.map(|frequency| offspring(frequency, sweep.advantage, rng)),
                    false => [offspring((frequencies[0] + frequencies[1]) / 2.0, sweep.advantage, rng), 0],
                });
            }
            if path.last() != Some(&[0, 0]) {
                path.reverse();
                return path;
            }
        }
    }

    /// The coalescence time of every pair, by the structured coalescent on the allele's trajectory.
    pub fn pair_times(self, sweep: Option<Sweep>, rng: &mut Stream) -> Vec<f64> {
        let path = sweep.map_or(Vec::new(), |sweep| self.trajectory(sweep, rng));
        // A class is twice the population, plus 1 for carriers.
        let copies = |generation: usize, class: usize| {
            let carriers = path.get(generation).map_or(0, |copies| copies[class / 2]);
            (if class % 2 == 1 { carriers } else { COPIES - carriers }) as f64
        };
        // Each lineage's count of sampled descendants.
        let mut classes: [Vec<usize>; 4] = Default::default();
        (0..HAPLOTYPES).for_each(|_| classes[usize::from(rng.random_bool(copies(0, 1) / COPIES as f64))].push(1));
        let mut times = Vec::new();
        let mut generation = 0;
        loop {
            let changes = [self.merge, self.split].into_iter().find(|&change| change > generation);
            let next = if generation < path.len() { Some(generation + 1) } else { changes };
            for (class, lineages) in classes.iter_mut().enumerate() {
                let is_origin = class == 1 && generation + 1 == path.len();
                let mut time = generation as f64;
                while lineages.len() > 1 {
                    let pairs = (lineages.len() * (lineages.len() - 1) / 2) as f64;
                    time +=
                        if is_origin { 1e-6 } else { rng.sample::<f64, _>(Exp1) * copies(generation, class) / pairs };
                    if next.is_some_and(|next| time >= next as f64) {
                        break;
                    }
                    let first = lineages.swap_remove(rng.random_range(0..lineages.len()));
                    let second = rng.random_range(0..lineages.len());
                    times.extend(std::iter::repeat_n(time, first * lineages[second]));
                    lineages[second] += first;
                }
            }
            let Some(next) = next else { return times };
            generation = next;
            let was_apart = self.is_apart(generation - 1);
            for (class, lineages) in std::mem::take(&mut classes).into_iter().enumerate() {
                let allele = if generation < path.len() { class % 2 } else { 0 };
                let in_second =
                    copies(generation, 2 + allele) / (copies(generation, allele) + copies(generation, 2 + allele));
                for lineage in lineages {
                    let population = match self.is_apart(generation) {
                        true if was_apart => class / 2,
                        true => usize::from(rng.random_bool(in_second)),
                        false => 0,
                    };
                    classes[2 * population + allele].push(lineage);
                }
            }
        }
    }
}
