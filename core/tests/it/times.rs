//! Coalescence times from packed haplotypes, the history that is learnt from them, and their features.

use ndarray::Array2;
use rand::RngExt;
use sweeplake_core::Haplotypes;
use sweeplake_core::kernel::lanes::{F32x16, Lanes};
use sweeplake_core::kernel::random::stream;
use sweeplake_core::kernel::smc::{LANES, RUN};
use sweeplake_core::kernel::{Isa, bits, reference};
use sweeplake_core::method::tsel::{
    Chunk, FEATURES, Fit, FitOptions, Hmm, Observations, Pair, Stretch, UNKNOWN, features_of_loci, learn,
    locus_features,
};
use sweeplake_core::simulate::scenario::{Class, Range, Scenario};
use sweeplake_core::simulate::{Demography, Genealogy};

const BINS: usize = 1000;

fn hmm() -> Hmm {
    Hmm::new(5e-4, 1.25e-8, 1e-8)
}

fn individuals() -> Vec<Pair> {
    (0..32).map(|individual| (2 * individual, 2 * individual + 1)).collect()
}

fn simulated(history: Demography, index: u64) -> Genealogy {
    let scenario = Scenario { haplotypes: 64, histories: vec![history], ..Scenario::default() };
    scenario.draw(Class::Neutral, 99, index).genealogy(1000.0 * BINS as f64).unwrap()
}

fn observed(chunk: &Chunk) -> Observations {
    let mut seen = Observations::default();
    chunk.observe(&individuals()[..LANES], &|_| false, &mut seen);
    seen
}

fn decoded(snps: &Haplotypes, weighed: bool) -> Vec<F32x16> {
    let mut chunk = Chunk::of_haplotypes(snps, 1000, BINS);
    if weighed {
        chunk.weigh(&hmm(), &individuals());
    }
    observed(&chunk).log_times(&hmm().tables(&[hmm().bin_morgans()]))
}

#[test]
fn allele_frequencies_bring_times_nearer_the_truth_with_or_without_rare_alleles() {
    let genealogy = simulated(Demography::constant(1e4), 0);
    let truth: Vec<Vec<f64>> =
        (0..BINS).map(|bin| genealogy.pair_times(1000.0 * bin as f64 + 500.0, &individuals()[..LANES])).collect();
    for least_copies in [1, 2, 4] {
        let mut snps = genealogy.haplotypes();
        snps.retain_minor_count(least_copies);
        let [alone, weighed] = [false, true].map(|weighed| {
            let found = decoded(&snps, weighed);
            let errors = found.iter().zip(&truth).flat_map(|(found, truth)| found.0.into_iter().zip(truth));
            let squares: f64 = errors.map(|(found, truth)| (f64::from(found) - truth.ln()).powi(2)).sum();
            (squares / (BINS * LANES) as f64).sqrt()
        });
        assert!(weighed < alone - 0.03, "{least_copies} copies: {weighed} against {alone}");
    }
}

#[test]
fn times_do_not_depend_on_phase_the_first_allele_or_the_instruction_set() {
    let snps = simulated(Demography::constant(1e4), 1).haplotypes();
    let rng = &mut stream(1, "relabelled", 0);
    let mut relabelled = snps.clone();
    relabelled.retain(|_, row| {
        let differ = (row[0] ^ row[0] >> 1) & 0x5555_5555_5555_5555 & rng.random::<u64>();
        row[0] ^= (differ * 3) ^ if rng.random() { u64::MAX } else { 0 };
        true
    });
    let expected = decoded(&snps, true);
    for isa in Isa::available() {
        assert!(isa.scope(|| decoded(&relabelled, true)) == expected, "{isa:?}");
    }
}

#[test]
fn tilted_times_with_missing_calls_match_the_dense_recursions() {
    let snps = simulated(Demography::constant(1e4), 2).haplotypes();
    let rng = &mut stream(1, "missing", 0);
    let mut chunk = Chunk::new(vec![1000; BINS], 64);
    for (snp, &position) in snps.positions().iter().enumerate() {
        chunk.add(position as usize / 1000, 1, |site| {
            bits::each(snps.row(snp), |haplotype| site.set(haplotype, 0));
            site.set(rng.random_range(0..64), UNKNOWN);
        });
    }
    let hmm = hmm();
    chunk.weigh(&hmm, &individuals());
    let seen = observed(&chunk);
    let found = seen.log_times(&hmm.tables(&[hmm.bin_morgans()]));
    let model = hmm.coalescent();
    let transition = model.dense_transition(hmm.bin_morgans());
    for lane in [0, 7, 15] {
        let (a, b) = individuals()[lane];
        let mut slopes = vec![[0.0; 5]; BINS];
        for (at, site) in chunk.varying.iter().map(|&site| site as usize).enumerate() {
            let bit =
                |haplotype: usize, plane: usize| chunk.words[site / 64 * 64 + haplotype][plane] >> (site % 64) & 1;
            if bit(a, UNKNOWN) + bit(b, UNKNOWN) == 0 {
                let genotype = [2, 0, 1][(bit(a, 0) + bit(b, 0)) as usize];
                for (run, slope) in slopes[chunk.sites[site] as usize].iter_mut().enumerate() {
                    *slope += f64::from(chunk.slopes[at / LANES][5 * genotype + run][at % LANES]);
                }
            }
        }
        let tilt = |bin: usize, state: usize| RUN[..state].iter().map(|&run| slopes[bin][run].clamp(-1.0, 1.0)).sum();
        let pair: Vec<(u8, u16)> = seen.bins.iter().map(|bin| (bin.differences[lane], bin.callable[lane])).collect();
        assert!(pair.iter().any(|&(_, callable)| callable < 1000));
        let expected =
            reference::posterior_log_times(&model.prior, &transition, &model.times, hmm.mutation_rate, &pair, tilt);
        for (found, expected) in found.iter().zip(expected) {
            assert!((f64::from(found.0[lane]) - expected).abs() < 0.02, "{} and {expected}", found.0[lane]);
        }
    }
}

#[test]
fn learning_finds_a_bottleneck_and_the_rate_from_far_off() {
    let history = Demography::new([(0.0, 10_000.0), (1500.0, 2500.0), (6000.0, 10_000.0)]).unwrap();
    let stretch = |index| {
        let chunk = Chunk::of_haplotypes(&simulated(history.clone(), index).haplotypes(), 1000, BINS);
        Stretch { bins: observed(&chunk).bins, lanes: LANES }
    };
    let stretches: Vec<Stretch> = (0..12).map(stretch).collect();
    for start in [1e-9, 8e-8] {
        let learnt = learn(&Hmm::new(3e-4, 1.25e-8, start), &stretches, true);
        assert!(learnt.log_likelihoods.is_sorted());
        let Hmm { grid, sizes, recombination_rate, .. } = learnt.hmm;
        let size = |time: f64| sizes[grid.partition_point(|&start| start <= time) - 1];
        assert!((0.75e-8..1.2e-8).contains(&recombination_rate), "{recombination_rate}");
        assert!(size(3000.0) < 4000.0 && (7000.0..14_000.0).contains(&size(30_000.0)), "{sizes:?}");
    }
    assert_eq!(learn(&hmm(), &stretches, false).hmm.recombination_rate, 1e-8);
    assert_eq!(learn(&hmm(), &[], true).hmm.sizes, hmm().sizes);
}

#[test]
fn features_of_many_loci_match_those_of_one() {
    let rng = &mut stream(1, "features", 0);
    for pairs in [4, 16, 37] {
        // Some loci have ties, and the later ones have more times missing.
        let mut log = |locus: usize| match rng.random_range(0..60) < locus {
            true => f32::NAN,
            false if locus.is_multiple_of(3) => rng.random_range(5..9) as f32,
            false => rng.random_range(5.0..12.0),
        };
        let groups: Vec<Vec<F32x16>> =
            (0..3).map(|_| (0..45).map(|locus| Lanes(std::array::from_fn(|_| log(locus)))).collect()).collect();
        let loci: Vec<usize> = (0..45).filter(|locus| locus % 7 != 1).collect();
        let found = features_of_loci(&groups.iter().map(Vec::as_slice).collect::<Vec<_>>(), pairs, &loci);
        assert!(found.len() == loci.len() && found.contains(&None));
        for (found, locus) in found.into_iter().zip(loci) {
            let logs = groups.iter().flat_map(|group| group[locus].0).take(pairs).filter(|log| !log.is_nan());
            let expected = locus_features(&mut logs.map(|log| f64::from(log).exp()).collect::<Vec<_>>(), pairs);
            assert_eq!(found.is_some(), expected.is_some());
            for (found, expected) in found.into_iter().flatten().zip(expected.into_iter().flatten()) {
                assert!((found - expected).abs() <= 1e-9 * (1.0 + expected.abs()), "{found} and {expected}");
            }
        }
    }
}

#[test]
fn one_sided_terms_find_weak_partial_sweeps_and_keep_deep_loci() {
    let pairs: Vec<Pair> = (0..40).flat_map(|a| (0..a).map(move |b| (a, b))).collect();
    let scenario = Scenario {
        haplotypes: 40,
        selection: Range(0.001, 0.001),
        fixation_time: Range(0.0, 0.0),
        ..Scenario::default()
    };
    let loci = |class, count: u64, stretch: f64| {
        let locus = |index| {
            let times = scenario.draw(class, 99, index).genealogy(2.0).unwrap().pair_times(1.0, &pairs);
            locus_features(&mut times.iter().map(|time| time * stretch).collect::<Vec<_>>(), pairs.len()).unwrap()
        };
        Array2::from((0..count).map(locus).collect::<Vec<_>>())
    };
    let neutral = loci(Class::Neutral, 2000, 1.0);
    let power = |options: &FitOptions, selected: &Array2<f64>| {
        let fit = Fit::new(neutral.view(), &FEATURES.map(String::from), &[0, 2], options).unwrap();
        let mut null: Vec<f64> = fit.scores(neutral.view()).iter().map(|score| score.distance).collect();
        null.sort_by(f64::total_cmp);
        fit.scores(selected.view()).iter().filter(|score| score.distance > null[1980]).count() as f64 / 200.0
    };
    let [swept, deep] = [loci(Class::Partial, 200, 1.0), loci(Class::Neutral, 200, 5.0)];
    let [paper, default] = [FitOptions::paper(), FitOptions::default()];
    assert!(power(&default, &swept) > power(&paper, &swept) + 0.15, "{}", power(&default, &swept));
    assert!(power(&default, &deep) > power(&paper, &deep), "{} and {}", power(&default, &deep), power(&paper, &deep));
}
