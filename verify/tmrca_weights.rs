//! Fits the perceptron of `kernel::ages`, and prints `core/src/method/tsel/ages.tsv`.
//!
//! It minimises the squared error of the decoded ln TMRCA, through the HMM, over simulated studies of many sizes,
//! histories and rates, with sweeps and with the flaws of real calls. So it learns to discount sites that repeat each
//! other, which a likelihood of independent sites cannot.

use rand::RngExt;
use rand::seq::SliceRandom;
use rayon::prelude::*;
use sweeplake_core::kernel::ages::{self, Evidence, HIDDEN, INPUTS, OUTPUTS, Perceptron};
use sweeplake_core::kernel::bits;
use sweeplake_core::kernel::lanes::{F32x16, Lanes};
use sweeplake_core::kernel::random::{Stream, stream};
use sweeplake_core::kernel::smc::{self, LANES, RUN, RUNS, Tables};
use sweeplake_core::method::tsel::{Chunk, Hmm, Observations, Pair, Stretch, UNKNOWN, learn};
use sweeplake_core::simulate::Demography;
use sweeplake_core::simulate::scenario::{Class, Range, Scenario};

const STUDIES: u64 = 800;
const REGIONS: u64 = 8;
const BINS: usize = 384;
const EPOCHS: usize = 24;
const BATCH: usize = 8;
const LEARNING_RATE: f32 = 0.006;
/// The outputs are small, so their weights move slower.
const OUTPUT_PACE: f32 = 0.15;

const ZERO: F32x16 = F32x16::splat(0.0);

/// A simulated region.
struct Example {
    chunk: Chunk,
    evidence: Vec<Evidence>,
    tables: Tables,
    /// Sixteen pairs, and their true ln TMRCA at each bin.
    groups: Vec<(Vec<Pair>, Vec<F32x16>)>,
}

fn log_uniform(low: f64, high: f64, rng: &mut Stream) -> f64 {
    low * (high / low).powf(rng.random())
}

/// A study's sample, history, rates and filters.
fn design(rng: &mut Stream) -> Scenario {
    let history = match rng.random_bool(0.35) {
        true => Demography::constant(1e4),
        false => {
            let epochs =
                [(0.0, 0.3, 10.0), (400.0, 0.15, 3.0), (2500.0, 0.4, 2.5), (10_000.0, 0.5, 2.0), (40_000.0, 0.6, 1.6)];
            Demography::new(epochs.map(|(start, low, high)| (start, 1e4 * log_uniform(low, high, rng))))
                .expect("in order")
        }
    };
    let haplotypes = 2 * log_uniform(6.0, 200.0, rng) as usize;
    let heterozygosity = log_uniform(2.5e-4, 1.2e-3, rng);
    let mutation_rate = heterozygosity / (2.0 * history.first_coalescence(2, 0.0));
    Scenario {
        haplotypes,
        histories: vec![history],
        mutation_rate,
        recombination_rate: mutation_rate * log_uniform(0.25, 2.5, rng),
        hotspot_block: rng.random_bool(0.3).then_some(2000.0),
        selection: Range(0.003, 0.05),
        end_frequency: Range(0.4, 0.95),
        min_minor_count: match rng.random_range(0..8) {
            0 => 2,
            1 => (haplotypes / 20).max(2),
            _ => 1,
        },
        ..Scenario::default()
    }
}

fn study(index: u64) -> Vec<Example> {
    let rng = &mut stream(1, "tmrca weights", index);
    let scenario = design(rng);
    let individuals = scenario.haplotypes / 2;
    // Haploid samples, and a choice among all pairs, use each haplotype more than once.
    let pairs: Vec<Pair> = match rng.random_bool(0.2) {
        true => (0..2 * individuals).map(|i| (i, (i + 1) % (2 * individuals))).collect(),
        false => (0..individuals).map(|i| (2 * i, 2 * i + 1)).collect(),
    };
    let missing = if rng.random_bool(0.2) { 0.2 * rng.random::<f64>() } else { 0.0 };
    let wrong = if rng.random_bool(0.25) { log_uniform(3e-4, 5e-3, rng) } else { 0.0 };
    let mut regions = Vec::new();
    for region in index * REGIONS..(index + 1) * REGIONS {
        let classes = [Class::Hard, Class::Soft, Class::Partial];
        let class = classes.get(rng.random_range(0..20)).copied().unwrap_or(Class::Neutral);
        let mut draw = scenario.draw(class, 7, region);
        let genealogy = draw.genealogy(1000.0 * BINS as f64).expect("a small region");
        let snps = draw.observe(&genealogy);
        let mut chunk = Chunk::new(vec![1000; BINS], snps.count());
        for (snp, position) in snps.positions().iter().enumerate() {
            chunk.add((*position as usize / 1000).min(BINS - 1), 1, |site| {
                for haplotype in 0..snps.count() {
                    if missing > 0.0 && rng.random_bool(missing / 2.0) {
                        site.set(haplotype, UNKNOWN);
                    } else if bits::get(snps.row(snp), haplotype) != (wrong > 0.0 && rng.random_bool(wrong)) {
                        site.set(haplotype, 0);
                    }
                }
            });
        }
        let with_truth = |pairs: &[Pair]| {
            let at = |bin: usize| {
                let times = genealogy.pair_times(1000.0 * bin as f64 + 500.0, pairs);
                // The HMM cannot resolve younger times.
                Lanes(std::array::from_fn(|lane| times.get(lane).map_or(f32::NAN, |time| time.max(50.0).ln() as f32)))
            };
            (pairs.to_vec(), (0..BINS).map(at).collect())
        };
        let groups: Vec<_> = pairs.chunks(LANES).step_by(pairs.len().div_ceil(3 * LANES)).map(with_truth).collect();
        regions.push((chunk, groups));
    }

    let differences: f64 = regions.iter().flat_map(|region| region.0.differences(&pairs)).flatten().sum();
    let heterozygosity = differences / (pairs.len() * regions.len() * BINS * 1000) as f64;
    let start = Hmm { bin_bp: 1000, ..Hmm::new(heterozygosity, scenario.mutation_rate, scenario.recombination_rate) };
    let stretch = |(chunk, groups): &(Chunk, Vec<(Vec<Pair>, _)>)| {
        let mut seen = Observations::default();
        chunk.observe(&groups[0].0, &|_| false, &mut seen);
        Stretch { bins: seen.bins, lanes: groups[0].0.len() }
    };
    let hmm = learn(&start, &regions.iter().map(stretch).collect::<Vec<_>>(), rng.random()).hmm;
    let example = |(mut chunk, groups): (Chunk, _)| {
        let evidence;
        (chunk.varying, evidence) = chunk.evidence(&hmm, &pairs);
        Example { chunk, evidence, tables: hmm.tables(&[hmm.bin_morgans()]), groups }
    };
    regions.into_iter().map(example).collect()
}

/// For each run of states, each bin's posterior mean of the steps of that run below its state.
fn steps_climbed(seen: &Observations, tables: &Tables) -> [Vec<F32x16>; RUNS] {
    let mut kept = vec![smc::FLAT; BINS];
    smc::backward(tables, &seen.bins, &seen.tilts, &mut { smc::FLAT }, &mut kept);
    std::array::from_fn(|run| {
        let steps = std::array::from_fn(|k| RUN[..k].iter().filter(|&&other| other == run).count() as f32);
        let tables = Tables { log_time: steps, ..tables.clone() };
        let mut means = vec![ZERO; BINS];
        smc::forward(&tables, &seen.bins, &seen.tilts, &mut { smc::FLAT }, &kept, &mut means);
        means
    })
}

/// One group's mean squared error, and its gradient.
///
/// The derivative in a bin's slope is the posterior covariance of the steps climbed there with `Σ error × ln τ` over all
/// bins. That is how far those steps move when the emissions are tilted a little by `error × ln τ`.
fn gradient(perceptron: &Perceptron, example: &Example, epoch: usize) -> (f32, Perceptron) {
    const NUDGE: f32 = 0.01;
    let Example { evidence, tables, .. } = example;
    let chunk = Chunk { slopes: ages::slopes(perceptron, evidence), ..example.chunk.clone() };
    let (pairs, truth) = &example.groups[epoch % example.groups.len()];
    let mut seen = Observations::default();
    chunk.observe(pairs, &|_| false, &mut seen);
    let error = |(&found, &truth): (&F32x16, &F32x16)| (found - truth).map(|x| if x.is_nan() { 0.0 } else { x });
    let errors: Vec<F32x16> = seen.log_times(tables).iter().zip(truth).map(error).collect();
    let before = steps_climbed(&seen, tables);
    for run in 0..RUNS {
        let first = RUN.partition_point(|&other| other < run);
        let last = RUN.partition_point(|&other| other <= run);
        let log_step = (tables.log_time[last] - tables.log_time[first]) / (last - first) as f32;
        for (tilt, &error) in seen.tilts.iter_mut().zip(&errors) {
            tilt[run] = tilt[run] + error * (NUDGE * log_step);
        }
    }
    let after = steps_climbed(&seen, tables);

    let mut hidden = [[ZERO; INPUTS + 1]; HIDDEN];
    let mut output = [[ZERO; HIDDEN + 1]; OUTPUTS];
    for (sites, evidence) in chunk.varying.chunks(LANES).zip(evidence) {
        let mut pulls = [ZERO; OUTPUTS];
        for (at, &site) in sites.iter().enumerate() {
            let bin = chunk.sites[site as usize] as usize;
            let moved: [F32x16; RUNS] = std::array::from_fn(|run| after[run][bin] - before[run][bin]);
            for (genotype, members) in seen.genotypes[site as usize / 32].called.iter().enumerate() {
                let members =
                    bits::from_members(LANES, (0..LANES).filter(|&lane| members.0[lane] >> (site % 32) & 1 == 1));
                bits::each(&members, |lane| {
                    (0..RUNS).for_each(|run| pulls[genotype * RUNS + run].0[at] += moved[run].0[lane] / NUDGE);
                });
            }
        }
        for run in 0..RUNS {
            let (other, first) = (pulls[RUNS + run], pulls[2 * RUNS + run]);
            let swapped = (first - other) * evidence.first_is_rarer;
            pulls[RUNS + run] = (other + swapped) * evidence.varies;
            pulls[2 * RUNS + run] = (first - swapped) * evidence.varies;
        }
        let units = perceptron.activations(evidence);
        let add = |sums: &mut [F32x16], pull: F32x16, values: &[F32x16]| {
            let terms = values.iter().map(|&value| value * pull).chain([pull]);
            sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum = *sum + term);
        };
        output.iter_mut().zip(pulls).for_each(|(sums, pull)| add(sums, pull, &units));
        for (unit, sums) in hidden.iter_mut().enumerate() {
            let pull = pulls.iter().zip(&perceptron.output).fold(ZERO, |sum, (&pull, row)| sum + pull * row[unit]);
            add(sums, pull.zip(units[unit], |pull, active| if active > 0.0 { pull } else { 0.0 }), &evidence.inputs);
        }
    }
    let total = |sums: F32x16| sums.0.iter().sum::<f32>() / (BINS * pairs.len()) as f32;
    let loss = errors.iter().map(|&error| total(error * error)).sum();
    (loss, Perceptron { hidden: hidden.map(|row| row.map(total)), output: output.map(|row| row.map(total)) })
}

fn weights(perceptron: &mut Perceptron) -> impl Iterator<Item = &mut f32> {
    perceptron.hidden.as_flattened_mut().iter_mut().chain(perceptron.output.as_flattened_mut())
}

/// Adam (Kingma & Ba 2015), at a rate that falls to 0.
fn main() {
    let mut examples: Vec<Example> = (0..STUDIES).into_par_iter().flat_map_iter(study).collect();
    let rng = &mut stream(1, "tmrca training", 0);
    let mut perceptron = Perceptron {
        hidden: std::array::from_fn(|_| std::array::from_fn(|_| rng.random_range(-0.4..0.4))),
        output: [[0.0; HIDDEN + 1]; OUTPUTS],
    };
    let mut moments = vec![(0.0, 0.0); weights(&mut perceptron).count()];
    let steps = EPOCHS * examples.len() / BATCH;
    let mut step = 0;
    for epoch in 0..EPOCHS {
        examples.shuffle(rng);
        let mut loss = 0.0;
        for batch in examples.chunks(BATCH) {
            let mut sums = vec![0.0; moments.len()];
            for (own, mut pulls) in batch.par_iter().map(|one| gradient(&perceptron, one, epoch)).collect::<Vec<_>>() {
                loss += own;
                sums.iter_mut().zip(weights(&mut pulls)).for_each(|(sum, pull)| *sum += *pull);
            }
            step += 1;
            let rate = LEARNING_RATE * (1.0 - step as f32 / steps as f32) * (step as f32 / 100.0).min(1.0);
            for (at, ((weight, (mean, square)), pull)) in
                weights(&mut perceptron).zip(&mut moments).zip(sums).enumerate()
            {
                *mean += 0.1 * (pull - *mean);
                *square += 0.01 * (pull * pull - *square);
                let pace = if at < HIDDEN * (INPUTS + 1) { 1.0 } else { OUTPUT_PACE };
                *weight -= rate * pace * *mean / (f32::sqrt(*square) + 1e-9);
            }
        }
        eprintln!("epoch {epoch}: RMSE {:.4}", (loss / examples.len() as f32).sqrt());
    }
    let rows = perceptron.hidden.iter().map(|row| &row[..]).chain(perceptron.output.iter().map(|row| &row[..]));
    for row in rows {
        println!("{}", row.iter().map(|weight| format!("{weight:.4}")).collect::<Vec<_>>().join("\t"));
    }
}
