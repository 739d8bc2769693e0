//! The coalescent against theory. Tolerances are four standard errors.

use sweeplake::import::demes::{read_deme, read_demography};
use sweeplake::method::trendsetter::{Examples, StatisticSet};
use sweeplake::simulate::scenario::{Class, Draw, Range, Scenario};
use sweeplake::simulate::{Deme, Demography, Landscape, Region, simulate};
use sweeplake_core::kernel::random::stream;
use sweeplake_core::kernel::summary::mean_sd;

use crate::support::{Bench, assert_close};

#[track_caller]
fn assert_mean(values: impl Iterator<Item = f64>, expected: f64) {
    let values: Vec<f64> = values.collect();
    let (mean, sd) = mean_sd(&values);
    assert_close(mean, expected, 4.0 * sd / (values.len() as f64).sqrt());
}

#[test]
fn expected_branch_lengths_are_harmonic_at_constant_size() {
    for (descendants, length) in Demography::constant(100.0).branch_lengths(200).into_iter().enumerate().skip(1) {
        assert_close(length, 400.0 / descendants as f64, 1e-7);
    }
}

fn bottleneck_with_hotspots() -> Scenario {
    let history = Demography::new([(0.0, 50_000.0), (500.0, 2000.0), (3000.0, 10_000.0)]).unwrap();
    Scenario { haplotypes: 12, histories: vec![history], hotspot_block: Some(5000.0), ..Scenario::default() }
}

#[test]
fn spectrum_matches_theory_under_a_bottleneck_with_hotspots() {
    let scenario = bottleneck_with_hotspots();
    let replicates: Vec<_> =
        (0..2000).map(|index| scenario.draw(Class::Neutral, 1, index).genealogy(1e5).unwrap().haplotypes()).collect();
    for (copies, length) in scenario.histories[0].branch_lengths(12).into_iter().enumerate().skip(1) {
        let count = |snps: &sweeplake::Haplotypes| {
            (0..snps.snps()).filter(|&snp| snps.allele_count(snp) == copies).count() as f64
        };
        assert_mean(replicates.iter().map(count), 1.25e-8 * 1e5 * length);
    }
}

#[test]
fn times_at_two_loci_covary_as_griffiths_found() {
    // All recombination lies in the middle block, so the ends are ρ = 4 apart and each is rigid.
    let (demography, landscape) = (Demography::constant(0.5e4), Landscape::from_rates(3000.0, &[1e-9, 1.0, 1e-9]));
    let region = Region { landscape, mutation_rate: 1e-12, recombination_rate: 4.0 / 2e4 / 3000.0 };
    let product = |index| {
        let genealogy = simulate(
            &region,
            Deme { haplotypes: 2, demography: &demography, selection: None },
            &mut stream(1, "pair", index),
        );
        [500.0, 2500.0].map(|position| genealogy.pair_times(position, &[(0, 1)])[0] / 1e4 - 1.0).iter().product()
    };
    assert_mean((0..20_000).map(product), (4.0 + 18.0) / (16.0 + 13.0 * 4.0 + 18.0));
}

#[test]
fn selection_shapes_the_genealogy_at_its_site() {
    let scenario =
        Scenario { haplotypes: 2, selection: Range(0.05, 0.05), fixation_time: Range(0.0, 0.0), ..Scenario::default() };
    let times = |scenario: &Scenario, class| -> Vec<f64> {
        (0..600)
            .map(|index| scenario.draw(class, 1, index).genealogy(10.0).unwrap().pair_times(5.0, &[(0, 1)])[0])
            .collect()
    };
    // A sweep takes 2 (ln 4Ns + γ) / s = 327 generations, and a pair meets near its start.
    assert!((230.0..327.0).contains(&mean_sd(&times(&scenario, Class::Hard)).0));
    // Both haplotypes carry a partial sweep's allele with chance 0.75².
    assert_mean(times(&scenario, Class::Partial).iter().map(|&time| f64::from(time < 400.0)), 0.5625 + 0.005);
    // Half of all pairs hold different alleles of a balanced site, and cannot meet before it arose.
    let balanced = Scenario { fixation_time: Range(4e5, 4e5), recombination_rate: 0.0, ..scenario };
    assert_mean(times(&balanced, Class::Overdominance).iter().map(|&time| f64::from(time > 4e5)), 0.5);
}

#[test]
fn strong_sweeps_get_a_region_long_enough() {
    let scenario = Scenario { selection: Range(0.5, 0.5), vary_recombination: true, ..Scenario::default() };
    for index in 0..20 {
        let (snps, focal) = scenario.draw(Class::Hard, 1, index).around_centre(600, 0.0).unwrap();
        assert!(focal >= 600 && focal + 600 < snps.snps());
    }
}

#[test]
fn the_sequential_coalescent_gives_the_spectrum_of_theory() {
    let scenario = bottleneck_with_hotspots();
    // The central SNP lies where the tree is long, which hardly matters over so many bases.
    let copies_near_centre = |index| {
        let (snps, focal) = scenario.draw(Class::Neutral, 1, index).outwards(0, 2e5).unwrap();
        let near = (0..snps.snps()).filter(|&snp| (snps.positions()[snp] - snps.positions()[focal]).abs() <= 2e5);
        near.filter(|&snp| snp != focal).map(|snp| snps.allele_count(snp)).collect()
    };
    let replicates: Vec<Vec<usize>> = (0..1000).map(copies_near_centre).collect();
    for (copies, length) in scenario.histories[0].branch_lengths(12).into_iter().enumerate().skip(1) {
        let count = |counts: &Vec<usize>| counts.iter().filter(|&&count| count == copies).count() as f64;
        assert_mean(replicates.iter().map(count), 1.25e-8 * 4e5 * length);
    }
}

#[test]
fn the_sequential_coalescent_gives_the_curves_of_the_full_one() {
    let scenario = Scenario {
        haplotypes: 70,
        histories: vec![Demography::new([(0.0, 8000.0), (600.0, 2000.0), (1500.0, 5000.0)]).unwrap()],
        selection: Range(0.02, 0.2),
        linked_step: 20_000.0,
        missing_calls: 0.02,
        min_minor_count: 2,
        ..Scenario::default()
    };
    let mut statistics = StatisticSet::named("paper,log_span").unwrap();
    (statistics.geometry.points, statistics.geometry.stride) = (5, 20);
    for class in [Class::Neutral, Class::Hard, Class::Soft, Class::LinkedSoft, Class::Partial, Class::Overdominance] {
        // A region that proves too short is simulated again, which favours long trees, so these have SNPs to spare.
        let spacious = |draw: &mut Draw, snps: usize, bases: f64| draw.around_centre(4 * snps, bases);
        let full = Examples::simulate_by(spacious, statistics.clone(), &scenario, &[class], 400, 1, &|| {}).unwrap();
        let sequential =
            Examples::simulate_by(Draw::outwards, statistics.clone(), &scenario, &[class], 400, 2, &|| {}).unwrap();
        for (full, sequential) in full.features.columns().into_iter().zip(sequential.features.columns()) {
            assert_mean(full.iter().zip(sequential).map(|(a, b)| f64::from(a - b)), 0.0);
        }
    }
}

#[test]
fn the_sequential_coalescent_reaches_as_far_as_is_asked_or_refuses() {
    for (index, class) in (0..60).zip([Class::Hard, Class::LinkedHard, Class::Soft].into_iter().cycle()) {
        let scenario = Scenario {
            haplotypes: [2, 11, 64, 129, 256][index as usize % 5],
            recombination_rate: [0.0, 1e-8, 1e-7, 1e-9][index as usize % 4],
            hotspot_block: Some(10_000.0),
            ..Scenario::default()
        };
        let (snps, focal) = scenario.draw(class, 1, index).outwards(100, 1e5).unwrap();
        let positions = snps.positions();
        assert!(focal >= 100 && focal + 100 < snps.snps() && positions.is_sorted());
        assert!(positions[focal] - positions[0] >= 1e5 && positions[snps.snps() - 1] - positions[focal] >= 1e5);
        assert!((0..snps.snps()).all(|snp| (1..snps.count()).contains(&snps.allele_count(snp))));
    }
    let refusal = |scenario: Scenario| scenario.draw(Class::Neutral, 1, 0).outwards(100, 0.0).unwrap_err().to_string();
    assert!(refusal(Scenario { haplotypes: 257, ..Scenario::default() }).contains("at most 256"));
    assert!(refusal(Scenario { haplotypes: 2, recombination_rate: 0.009, ..Scenario::default() }).contains("cannot"));
}

#[test]
fn a_demes_file_gives_the_sizes_of_a_line_of_ancestors() {
    let bench = Bench::new();
    let model = "time_units: years\ngeneration_time: 25\ndemes:\n\
        - {name: old, epochs: [{start_size: 9000, end_time: 50000}]}\n\
        - {name: a, ancestors: [old], epochs: [{start_size: 1000, end_size: 16000}]}\n\
        - {name: b, ancestors: [old], epochs: [{start_size: 500}]}\n";
    let path = bench.write("model.yaml", model);
    let history = read_demography(&path, Some("a")).unwrap();
    for (time, size) in [(0.0, 16_000.0), (1000.0, 4000.0), (1999.0, 1000.0), (2001.0, 9000.0)] {
        assert_close(history.at(time).0 / size, 1.0, 0.03);
    }
    bench.refuses("simulate sweeps --class neutral --demography model.yaml", "--deme");
    bench.write("model.yaml", format!("{model}migrations: [{{source: b, dest: a, rate: 0.001}}]"));
    bench.refuses("simulate sweeps --class neutral --demography model.yaml --deme a", "receives migrants");
    bench.refuses("simulate sweeps --class neutral --length 1e12", "the limits are");
}

#[test]
fn selfing_scales_the_size_and_cloning_is_refused() {
    let bench = Bench::new();
    let model = |rate: &str| {
        let epochs = format!("[{{start_size: 1000, end_time: 100}}, {{start_size: 1000, {rate}}}]");
        bench.write("model.yaml", format!("time_units: generations\ndemes: [{{name: a, epochs: {epochs}}}]"))
    };
    // N / (1 + F), where F = s / (2 − s).
    let (history, effective) = read_deme(&model("selfing_rate: 0.8"), None).unwrap();
    assert!((effective - 1.0 / 3.0).abs() < 1e-12);
    assert_close(history.at(0.0).0, 1000.0 / (1.0 + 0.8 / 1.2), 1e-9);
    assert_close(history.at(101.0).0, 1000.0, 1e-9);
    model("cloning_rate: 0.5");
    bench.refuses("simulate sweeps --class neutral --demography model.yaml", "cloning_rate of 0.5");
}

#[test]
fn the_output_of_slim_and_msms_reads_as_that_of_ms() {
    let bench = Bench::new();
    let counts = |head: &str, haplotypes: &str| {
        bench.write("in.ms", format!("{head}\nsegsites: 2\npositions: 0.1 0.5\n{haplotypes}\n").repeat(2));
        bench.sh("import in.ms --length 100");
        let counts = bench.counts();
        bench.clear();
        counts
    };
    let expected = counts("//", "10\n11\n00\n10");
    assert!(expected.starts_with("replicate1 11 all A 1; replicate1 11 all T 3") && expected.contains("replicate2"));
    assert_eq!(
        counts("// Initial random seed:\n7\n\n// Starting run at tick <start>:\n1 \n\n//", "10\n11\n00\n10"),
        expected
    );
    assert_eq!(counts("// a remark", "10\n11\n00\n10"), expected);
    assert_eq!(counts("//\t0.5\t3", "a0\n21\n00\nb0"), expected);
    bench.write("in.ms", "//\nsegsites: 2\npositions: 0.1 0.5\n20\n12\n");
    bench.refuses("import in.ms --length 100", "in.ms:5: a haplotype must be");
}
