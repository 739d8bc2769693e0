//! The experiments of the TSel paper: the largest F1 with which the features of one locus tell selection from neutrality.
//!
//! The fit sees 1,000 neutral loci, without the trim. 100 selected loci are tested against each of five fresh sets of
//! 100 neutral ones, so chance is 0.67. The argument names the case in `tsel.py` whose tables to print.

mod tsel_admixture;

use ndarray::Array2;
use rayon::prelude::*;
use sweeplake_core::Haplotypes;
use sweeplake_core::kernel::random::stream;
use sweeplake_core::kernel::smc::LANES;
use sweeplake_core::method::diversity::Diversity;
use sweeplake_core::method::tsel::{Chunk, FEATURES, Fit, FitOptions, Hmm, Observations, Pair, locus_features};
use sweeplake_core::simulate::scenario::{Class, Range, Scenario};
use sweeplake_core::simulate::{Demography, Genealogy};
use tsel_admixture::{History, Sweep};

const REFERENCE: usize = 1000;
const TESTED: usize = 100;
const NEUTRAL: usize = REFERENCE + 5 * TESTED;
/// The default score is tested on this many selected loci, and as many neutral ones.
const MANY: usize = 1000;
const MUTATION_RATE: f64 = 1.1e-8;

type Locus = Vec<f64>;
/// A name, the bases to simulate, and the features of their centre.
type Source = (&'static str, f64, fn(&Genealogy, f64) -> Locus);

const TRUE_TIMES: Source = ("true times of all pairs", 2.0, |genealogy, centre| {
    let pairs: Vec<(usize, usize)> = (0..100).flat_map(|a| (0..a).map(move |b| (a, b))).collect();
    features(genealogy.pair_times(centre, &pairs))
});
const INFERRED: Source =
    ("inferred times of 50 pairs", 1e6, |genealogy, centre| features(infer(&genealogy.haplotypes(), centre, false)));
const WEIGHED: Source = ("inferred", 4e5, |genealogy, centre| features(infer(&genealogy.haplotypes(), centre, true)));
const DIVERSITY: Source = ("diversity in 10 kb", 1e4, |genealogy, _| {
    let (snps, mut window) = (genealogy.haplotypes(), Diversity::default());
    (0..snps.snps()).map(|snp| snps.allele_count(snp) as u32).for_each(|derived| window.add(&[derived, 100 - derived]));
    vec![window.pi, window.theta_w, window.tajima_d().unwrap_or(0.0)]
});

fn features(mut times: Vec<f64>) -> Locus {
    let pairs = times.len();
    locus_features(&mut times, pairs).expect("a locus has at least four times").into()
}

/// The HMM's time for each individual at the centre, with no learning.
fn infer(snps: &Haplotypes, centre: f64, frequencies: bool) -> Vec<f64> {
    let hmm =
        Hmm { bin_bp: if frequencies { 1000 } else { 500 }, ..Hmm::new(4e4 * MUTATION_RATE, MUTATION_RATE, 1e-8) };
    let tables = hmm.tables(&[hmm.bin_morgans()]);
    let bin = centre as usize / usize::from(hmm.bin_bp);
    let pairs: Vec<Pair> = (0..50).map(|individual| (2 * individual, 2 * individual + 1)).collect();
    let mut chunk = Chunk::of_haplotypes(snps, hmm.bin_bp, 2 * bin);
    if frequencies {
        chunk.weigh(&hmm, &pairs);
    }
    let mut seen = Observations::default();
    let group = |pairs: &[Pair]| {
        chunk.observe(pairs, &|_| false, &mut seen);
        seen.log_times(&tables)[bin].0
    };
    pairs.chunks(LANES).flat_map(group).take(pairs.len()).map(|log| f64::from(log).exp()).collect()
}

fn loci(scenario: &Scenario, class: Class, count: usize, (_, length, describe): Source) -> Vec<Locus> {
    let locus =
        |index| describe(&scenario.draw(class, 1, index).genealogy(length).expect("a small region"), length / 2.0);
    (0..count as u64).into_par_iter().map(locus).collect()
}

fn matrix(loci: &[Locus]) -> Array2<f64> {
    Array2::from_shape_fn((loci.len(), loci[0].len()), |(row, column)| loci[row][column])
}

/// The scores of `selected`, and of the neutral loci beyond the reference. `mixed_in` takes the place of some of that.
fn scores(neutral: &[Locus], selected: &[Locus], mixed_in: &[Locus], options: &FitOptions) -> [Vec<f64>; 2] {
    let reference = matrix(&[&neutral[mixed_in.len()..REFERENCE], mixed_in].concat());
    let names = FEATURES.map(String::from);
    let fit = Fit::new(reference.view(), &names[..reference.ncols()], &[0, 2], options).expect("the features vary");
    [selected, &neutral[REFERENCE..]].map(|loci| fit.scores(matrix(loci).view()).iter().map(|s| s.distance).collect())
}

fn count_from(scores: &[f64], threshold: f64) -> f64 {
    scores.iter().filter(|&&score| score >= threshold).count() as f64
}

fn best_f1(positives: &[f64], negatives: &[f64]) -> f64 {
    let f1 = |&threshold: &f64| {
        let found = count_from(positives, threshold);
        2.0 * found / (found + count_from(negatives, threshold) + positives.len() as f64)
    };
    positives.iter().map(f1).fold(0.0, f64::max)
}

/// By the paper's score.
fn max_f1(neutral: &[Locus], selected: &[Locus], mixed_in: &[Locus], trim: f64) -> f64 {
    let [positives, negatives] = scores(neutral, selected, mixed_in, &FitOptions { trim, ..FitOptions::paper() });
    negatives.chunks(TESTED).map(|negatives| best_f1(&positives, negatives)).sum::<f64>() / 5.0
}

fn admixed(history: History, strength: Option<f64>, count: usize) -> Vec<Locus> {
    let sweep = strength.map(Sweep::ending_now);
    let name = if sweep.is_some() { "swept" } else { "neutral" };
    (0..count as u64)
        .into_par_iter()
        .map(|index| features(history.pair_times(sweep, &mut stream(1, name, index))))
        .collect()
}

/// The paper gives a sweep's strength as the homozygote's advantage.
fn scenario(history: &Demography, class: Class, strength: f64, age: f64, start: f64) -> Scenario {
    let s = if class == Class::Overdominance { strength } else { strength / 2.0 };
    let (selection, fixation_time, start_frequency) = (Range(s, s), Range(age, age), Range(start, start));
    Scenario {
        histories: vec![history.clone()],
        mutation_rate: MUTATION_RATE,
        selection,
        fixation_time,
        start_frequency,
        ..Scenario::default()
    }
}

fn main() {
    match std::env::args().nth(1).as_deref() {
        Some("admixture") => admixture(),
        Some("default_score") => default_score(),
        _ => power(),
    }
}

const RECENT_ADMIXTURE: History = History { split: 400, merge: 10 };

fn admixture() {
    println!("| history | strength | F1 | paper |\n|---|---|---|---|");
    for (history, paper) in [(RECENT_ADMIXTURE, ["0.95", "0.99"]), (History { split: 6000, merge: 100 }, ["", ""])] {
        let neutral = admixed(history, None, NEUTRAL);
        for (strength, paper) in [0.1, 0.01].into_iter().zip(paper) {
            let f1 = max_f1(&neutral, &admixed(history, Some(strength), TESTED), &[], 0.0);
            let History { split, merge } = history;
            println!("| split {split} generations ago, merged {merge} | {strength} | {f1:.2} | {paper} |");
        }
    }
}

/// Each cell has the F1, and the share of selected loci that score above 99% of neutral ones.
fn default_score() {
    println!("| selection | times | paper's procedure | default | paper | aim |\n|---|---|---|---|---|---|");
    let cell = |neutral: &[Locus], selected: &[Locus], options: FitOptions| {
        let [positives, mut negatives] = scores(neutral, selected, &[], &options);
        negatives.sort_by(f64::total_cmp);
        let power = count_from(&positives, negatives[MANY * 99 / 100]) / MANY as f64;
        format!("{:.3} ({:.0}%)", best_f1(&positives, &negatives), 100.0 * power)
    };
    let both = |neutral: &[Locus], selected: &[Locus]| {
        [FitOptions::paper(), FitOptions::default()].map(|options| cell(neutral, selected, options)).join(" | ")
    };
    let constant = Demography::constant(10_000.0);
    let simulated = |class, strength, age, count, source| {
        loci(&scenario(&constant, class, strength, age, 0.0), class, count, source)
    };
    let neutral = simulated(Class::Neutral, 1.0, 0.0, REFERENCE + MANY, TRUE_TIMES);
    for (name, class, strength, age, marks) in [
        ("partial sweep of 0.001", Class::Partial, 0.001, 0.0, "0.78 | 0.85"),
        ("overdominance of 0.1, for 400 generations", Class::Overdominance, 0.1, 400.0, "0.92 | 0.95"),
        ("overdominance of 0.01, for 40,000", Class::Overdominance, 0.01, 40_000.0, " | "),
        ("hard sweep of 0.001", Class::Hard, 0.001, 0.0, " | "),
    ] {
        println!(
            "| {name} | true | {} | {marks} |",
            both(&neutral, &simulated(class, strength, age, MANY, TRUE_TIMES))
        );
    }
    let neutral = admixed(RECENT_ADMIXTURE, None, REFERENCE + MANY);
    let cells = both(&neutral, &admixed(RECENT_ADMIXTURE, Some(0.1), MANY));
    println!("| hard sweep of 0.1, recent admixture | true | {cells} | 0.95 | 0.98 |");

    let sources = [(("", WEIGHED.1, INFERRED.2), FitOptions::paper()), (WEIGHED, FitOptions::default())];
    let neutrals = sources.each_ref().map(|&(source, _)| simulated(Class::Neutral, 1.0, 0.0, REFERENCE + MANY, source));
    for (name, class, strength, age, paper) in [
        ("hard sweep of 0.01", Class::Hard, 0.01, 0.0, "0.95"),
        ("partial sweep of 0.01", Class::Partial, 0.01, 0.0, ""),
        ("overdominance of 0.1, for 400 generations", Class::Overdominance, 0.1, 400.0, ""),
    ] {
        let cells = [0, 1].map(|at| {
            let (source, options) = sources[at].clone();
            cell(&neutrals[at], &simulated(class, strength, age, MANY, source), options)
        });
        println!("| {name} | {} | {} | {paper} |  |", WEIGHED.0, cells.join(" | "));
    }
}

fn power() {
    // The paper gives no rate of growth; this is tenfold over the last 100 generations.
    let growth = (0..10).map(|step| (f64::from(10 * step), 50_000.0 * 0.1f64.powf((f64::from(step) + 0.5) / 10.0)));
    let bottleneck = Demography::new(growth.chain([(100.0, 5000.0), (5000.0, 10_000.0)])).expect("epochs in order");
    let histories = [Demography::constant(10_000.0), bottleneck];
    let neutral =
        |history, source| loci(&scenario(history, Class::Neutral, 1.0, 0.0, 0.0), Class::Neutral, NEUTRAL, source);
    let backgrounds = histories.each_ref().map(|history| neutral(history, TRUE_TIMES));

    println!(
        "| selection | strength | constant size, by age | bottleneck and growth, by age | paper, at best |\n|---|---|---|---|---|"
    );
    let kinds = [
        ("hard", Class::Hard, 0.0, ["about 1", "about 1", "weak"]),
        ("partial", Class::Partial, 0.0, ["about 1", "", "0.78"]),
        ("soft from 0.001", Class::Soft, 0.001, ["1.00 over all strengths", "", ""]),
        ("soft from 0.01", Class::Soft, 0.01, ["0.93 over all strengths", "", ""]),
        ("soft from 0.1", Class::Soft, 0.1, ["chance", "", ""]),
        ("overdominance", Class::Overdominance, 0.0, ["0.92 over all strengths", "", ""]),
    ];
    for (name, class, start, paper) in kinds {
        let ages = if class == Class::Overdominance { [400.0, 4000.0, 40_000.0] } else { [0.0, 40.0, 400.0] };
        for (strength, paper) in [0.1, 0.01, 0.001].into_iter().zip(paper) {
            let selected = |history: usize, age| {
                loci(&scenario(&histories[history], class, strength, age, start), class, TESTED, TRUE_TIMES)
            };
            let by_age = |history: usize| {
                ages.map(|age| format!("{:.2}", max_f1(&backgrounds[history], &selected(history, age), &[], 0.0)))
                    .join(", ")
            };
            println!("| {name} | {strength} | {} | {} | {paper} |", by_age(0), by_age(1));
        }
    }

    let hard = |strength, count, source| {
        loci(&scenario(&histories[0], Class::Hard, strength, 0.0, 0.0), Class::Hard, count, source)
    };
    println!("\n| features of a new hard sweep of 0.01 | F1 | paper |\n|---|---|---|");
    for (source, paper) in [(TRUE_TIMES, "about 1"), (INFERRED, "0.95"), (DIVERSITY, "0.91")] {
        println!(
            "| {} | {:.3} | {paper} |",
            source.0,
            max_f1(&neutral(&histories[0], source), &hard(0.01, TESTED, source), &[], 0.0)
        );
    }
    println!("\n| strong sweeps in the reference | untrimmed | trimmed | paper |\n|---|---|---|---|");
    let swept = hard(0.1, TESTED + 100, TRUE_TIMES);
    for (percent, paper) in [(1, ""), (5, "0.89"), (10, "")] {
        let f1 = |trim| max_f1(&backgrounds[0], &swept[..TESTED], &swept[TESTED..][..10 * percent], trim);
        println!("| {percent}% | {:.2} | {:.2} | {paper} |", f1(0.0), f1(FitOptions::default().trim));
    }
}
