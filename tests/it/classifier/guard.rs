//! The guard against calling most of a genome a sweep, at any length.

use proptest::prelude::*;
use rand::RngExt;
use sweeplake::method::trendsetter::Bulk;
use sweeplake_core::kernel::random::stream;

use crate::support::{Bench, assert_close, edit_vcf, seeded};

const SWEPT: &str = "SELECT avg(CAST(class <> 'neutral' AS INT)) FROM sweeps";
const CLASSIFY: &str = "classify --replicates 100";
/// Whole curves are not trained on errors of phase.
const FRAGILE: &str = "classify --stats paper --replicates 200";

/// Imports a simulated chromosome of 15 diploids, whose phase switches at this share of the heterozygous calls. If any
/// does, it has lost its singletons too.
fn import(bench: &Bench, chrom: &str, scenario: &str, switches: f64) {
    bench.sh(&format!("simulate sweeps {scenario} --haplotypes 30 -o {chrom}.vcf"));
    let mut rng = stream(1, "switches", 0);
    let mut switched = [false; 15];
    let edited = edit_vcf(&bench.read(&format!("{chrom}.vcf")).replace("replicate1", chrom), |_, calls| {
        for (call, switched) in calls.iter_mut().zip(&mut switched).filter(|(call, _)| call[..1] != call[2..]) {
            *switched ^= rng.random_bool(switches);
            if *switched {
                *call = call.chars().rev().collect();
            }
        }
        switches == 0.0 || (2..=28).contains(&calls.concat().matches('1').count())
    });
    bench.write(&format!("{chrom}.vcf"), edited);
    bench.sh(&format!("import {chrom}.vcf"));
}

fn genome(scenario: &str, switches: f64) -> Bench {
    let bench = Bench::new();
    import(&bench, "one", scenario, switches);
    bench
}

fn shift(bench: &Bench) -> f64 {
    bench.summary("classify")["neutral_shift"].as_f64().unwrap()
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn the_shift_brings_the_median_down_to_the_cap(mut values in prop::collection::vec(-30.0..30.0f64, 1..50), prior in 0.01..0.99f64) {
        let mut bulk = Bulk::default();
        let from_usual_prior = (19.0 * (1.0 - prior) / prior).ln();
        values.iter().for_each(|value| bulk.add(value + from_usual_prior, prior));
        values.sort_by(f64::total_cmp);
        let excess = (values[(values.len() - 1) / 2] + 4.0).max(0.0);
        prop_assert!((excess - 1e-9..excess + 0.01 + 1e-9).contains(&bulk.shift()));
    }
}

#[test]
fn an_untidy_genome_is_neutral_but_for_its_sweep() {
    let bench = genome("--class neutral --length 10e6", 0.05);
    import(&bench, "two", "--class hard --selection 0.03 --fixation-time 50 --length 3e6", 0.05);
    bench.sh("classify");
    assert!(bench.number(&format!("{SWEPT} WHERE chrom = 'one'")) < 0.03);
    assert!(bench.sh(FRAGILE).1.contains("the neutral score is raised"));
    assert!(shift(&bench) > 0.0);
    assert_close(bench.number("SELECT median(log_odds) FROM sweeps"), -4.0, 0.02);
    assert!(bench.number(&format!("{SWEPT} WHERE chrom = 'one'")) < 0.03);
    assert!(bench.number("SELECT max(p_sweep) FROM sweeps WHERE chrom = 'two' AND abs(pos - 1.5e6) < 2e5") > 0.5);
    assert_close(bench.number("SELECT max(abs(p_neutral + p_hard + p_soft - 1)) FROM sweeps"), 0.0, 1e-12);
    assert_close(bench.number(SWEPT), bench.summary("classify")["sweep_share"].as_f64().unwrap(), 1e-12);
}

#[test]
fn a_short_input_that_would_be_miscalled_is_not() {
    let bench = genome("--class neutral --length 2.5e6", 0.3);
    let notices = bench.attempt(&FRAGILE.split(' ').collect::<Vec<_>>()).stderr;
    assert!(String::from_utf8_lossy(&notices).contains("so short an input"));
    assert!(shift(&bench) > 3.0);
    assert!(bench.summary("classify")["sweep_share"].as_f64().unwrap() < 0.2);
}

#[test]
fn a_short_input_that_is_mostly_a_sweep_is_never_passed_off_as_neutral() {
    let bench = genome("--class hard --selection 0.05 --fixation-time 50 --length 2.5e6", 0.0);
    bench.sh(CLASSIFY);
    assert!(bench.number("SELECT max(p_sweep) FROM sweeps WHERE abs(pos - 1.25e6) < 2e5") > 0.5);

    // Nothing but the sweep is left to compare it with, and only a model from elsewhere can settle it.
    let bench = genome("--class hard --selection 0.3 --fixation-time 50 --length 2e6", 0.0);
    let notices = bench.attempt(&["classify", "--replicates", "100"]).stderr;
    assert!(String::from_utf8_lossy(&notices).contains("none stands out"));
    assert_eq!(bench.number("SELECT count(*) FROM sweeps"), 0.0);
    bench.sh("train --haplotypes 30 --stats paper --replicates 100 --lambda 0.001,0.05 -o model.json");
    assert!(bench.sh("classify --model model.json").1.contains("so short an input"));
    assert!(shift(&bench) == 0.0 && bench.number(SWEPT) > 0.9);
}
