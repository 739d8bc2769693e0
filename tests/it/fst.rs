//! FST, its envelope and its ranks.

mod envelope;

use crate::support::{Bench, assert_close, number, read_tsv, vcf};

const ESTIMATORS: [(&str, &str); 4] =
    [("wright", "wright"), ("betahat", "betahat"), ("theta", "theta"), ("weir-cockerham", "wc")];

#[test]
fn estimators_match_the_reference_at_every_site() {
    let (bench, expected) = (Bench::small(), read_tsv("fst/small.expected.tsv.gz"));
    for (estimator, column) in ESTIMATORS {
        bench.run(&["fst", "--estimator", estimator]);
        let found = bench.sql("SELECT het, fst FROM fst ORDER BY site");
        assert_eq!(found.len(), expected.len());
        for (found, expected) in found.iter().zip(&expected) {
            for (ours, theirs) in [("het", "ht"), ("fst", column)] {
                assert_eq!(found[ours].is_empty(), expected[theirs].is_empty());
                if !found[ours].is_empty() {
                    assert_close(number(found, ours), number(expected, theirs), 1e-9);
                }
            }
        }
    }
}

#[test]
fn mixed_ploidy_follows_the_nested_analysis_of_variance() {
    let bench = Bench::new();
    bench.write("in.vcf", vcf("a b c d e f", &["1 5 . A T . . . GT 0/0 0/1 0/0/0/1 1/1/1/1 0/1/1/1 1"]));
    bench.write("map", "a x\nb x\nc x\nd y\ne y\nf y");
    bench.sh("import in.vcf --popmap map");
    for ((estimator, _), expected) in ESTIMATORS.into_iter().zip([0.416208, 0.531429, 0.537772, 0.567291]) {
        bench.run(&["fst", "--estimator", estimator]);
        assert_close(bench.number("SELECT fst FROM fst"), expected, 1e-6);
    }
}

#[test]
fn one_population_is_refused_with_the_reason() {
    let bench = Bench::small();
    bench.refuses("fst --populations pop1", "fewer than two");
    bench.refuses("fst --populations pop1,pop22", "the closest is \"pop2\"");
}

#[test]
fn beta_takes_the_sampling_variance_out_of_the_variance_of_frequencies() {
    let bench = Bench::new();
    bench.write("in.geno", "2 8 12 8 3 1\n");
    bench.sh("import in.geno");
    bench.sh("fst --estimator beta");
    let (p, n) = ([0.2, 0.6, 0.75], [10.0, 20.0, 4.0]);
    let mean = |term: &dyn Fn(usize) -> f64| (0..3).map(term).sum::<f64>() / 3.0;
    let (centre, sampling) = (mean(&|j| p[j]), mean(&|j| p[j] * (1.0 - p[j]) / (n[j] - 1.0)));
    let expected =
        (mean(&|j| (p[j] - centre).powi(2)) - sampling * 2.0 / 3.0) / (centre * (1.0 - centre) + sampling / 3.0);
    assert_close(bench.number("SELECT fst FROM fst"), expected, 1e-12);

    // Samples of one deme differ by chance alone, which the uncorrected ratio puts at (5/6) / 10.
    bench.clear();
    bench.sh("simulate islands --demes 1 --samples 6 --individuals 5 --generations 0 --loci 5000");
    for (estimator, expected) in [("beta", 0.0), ("wright", 0.085)] {
        bench.run(&["fst", "--estimator", estimator]);
        assert_close(bench.number("SELECT sum(numerator) / sum(denominator) FROM fst"), expected, 0.003);
    }
}

#[test]
fn a_pair_s_windows_and_total_are_sums_of_its_own_sites() {
    let bench = Bench::small();
    bench.sh("fst --populations pop1,pop4 --run pair");
    for (size, step) in [(10_000, 10_000), (3000, 500), (7, 1)] {
        bench.sh(&format!("fst --window {size} --step {step}"));
        let expected = format!(
            "SELECT chrom, ((pos - 1) / {step} - value) * {step} + 1 AS start_pos, count(*) AS sites, sum(numerator) / sum(denominator) AS fst \
             FROM fst CROSS JOIN range({}) WHERE run = 'pair' AND fst IS NOT NULL AND (pos - 1) / {step} >= value GROUP BY 1, 2",
            size / step
        );
        let found =
            "SELECT * FROM fst_windows WHERE run = 'default' AND population_a = 'pop4' AND population_b = 'pop1'";
        let compared = bench.sql(&format!(
            "SELECT count(*) AS windows, count(*) FILTER (WHERE e.sites = f.sites AND abs(e.fst - f.fst) < 1e-12 AND end_pos = f.start_pos + {size} - 1) AS same \
             FROM ({expected}) AS e FULL JOIN ({found}) AS f ON e.chrom = f.chrom AND e.start_pos = f.start_pos"
        ));
        assert!(number(&compared[0], "windows") > 5.0 && compared[0]["windows"] == compared[0]["same"], "{compared:?}");
    }
    let totals = bench.sql("SELECT fst FROM fst_pairs WHERE population_a = 'pop4' AND population_b = 'pop1'");
    let sites = bench.number("SELECT sum(numerator) / sum(denominator) FROM fst WHERE run = 'pair'");
    assert!(totals.len() == 2 && totals.iter().all(|total| (number(total, "fst") - sites).abs() < 1e-12));
    assert_eq!(bench.number("SELECT count(*) FROM fst_pairs WHERE run = 'default'"), 6.0);
    bench.refuses("fst --window 1000 --step 300", "must divide");
}

#[test]
fn a_pair_s_windows_are_the_same_among_many_populations() {
    let bench = Bench::new();
    let names: Vec<String> = (0..80).map(|sample| format!("s{sample}")).collect();
    let calls =
        |site: usize| (0..80).map(move |sample| [" 0/0", " 0/1", " 1/1"][(site + sample * sample) * site % 7 % 3]);
    let records: Vec<String> =
        (1..400).map(|site| format!("1 {site} . A T . . . GT{}", calls(site).collect::<String>())).collect();
    bench.write("in.vcf", vcf(&names.join(" "), &records.iter().map(String::as_str).collect::<Vec<_>>()));
    bench.write("map", (0..80).map(|sample| format!("s{sample} p{}\n", sample / 2)).collect::<String>());
    bench.sh("import in.vcf --popmap map");
    // 780 pairs in 200 windows are too many sums for one task.
    bench.sh("fst --window 2");
    bench.sh("fst --window 2 --populations p3,p8 --run pair");
    let windows = |run: &str| {
        bench.sql(&format!(
            "SELECT start_pos, sites, fst FROM fst_windows WHERE run = '{run}' AND population_a = 'p3' AND population_b = 'p8' ORDER BY 1"
        ))
    };
    assert!(windows("pair").len() > 100);
    assert_eq!(windows("default"), windows("pair"));
}

#[test]
fn unasked_each_of_many_populations_has_windows_with_its_two_nearest() {
    let bench = Bench::new();
    let names: Vec<String> = (0..80).map(|sample| format!("s{sample}")).collect();
    // Each of the first 39 sites parts the populations before it from those after, and the rest are alike in all.
    let call = |site: usize, population: usize| match site {
        40.. => " 0/1 0/0",
        _ if population < site => " 0/0 0/0",
        _ => " 1/1 1/1",
    };
    let record = |site| format!("1 {site} . A T . . . GT{}", (0..40).map(|at| call(site, at)).collect::<String>());
    let records: Vec<String> = (1..100).map(record).collect();
    bench.write("in.vcf", vcf(&names.join(" "), &records.iter().map(String::as_str).collect::<Vec<_>>()));
    bench.write("map", (0..80).map(|sample| format!("s{sample} {}\n", sample / 2)).collect::<String>());
    bench.sh("import in.vcf --popmap map");
    assert!(bench.sh("fst").1.contains("the two nearest"));
    bench.sh("fst --window 10000 --run all");
    let apart = "SELECT run, CAST(population_b AS INT) - CAST(population_a AS INT) AS steps, count(*) FROM fst_windows";
    assert_eq!(
        bench.cells(&format!("{apart} WHERE run = 'default' GROUP BY 1, 2 ORDER BY 2")),
        "default 1 39; default 2 2"
    );
    assert_eq!(bench.number("SELECT count(*) FROM fst_windows WHERE run = 'all'"), 780.0);
    assert_eq!(
        bench.number("SELECT count(*) FROM (SELECT DISTINCT population_a, population_b, fst FROM fst_windows)"),
        780.0
    );
    assert_eq!(bench.number("SELECT count(*) FROM fst_pairs WHERE run = 'default'"), 780.0);
}

#[test]
fn the_other_axis_bins_by_the_denominator() {
    let bench = Bench::small();
    bench.sh("fst --estimator betahat --het-axis denominator");
    assert_close(
        bench.number("SELECT max(het_to) FROM fst_envelope"),
        bench.number("SELECT max(denominator) FROM fst"),
        1e-12,
    );
    let first = "SELECT sum(sites) FROM fst_envelope WHERE het_from = 0";
    let own = "SELECT count(*) FROM fst JOIN fst_envelope ON copies BETWEEN copies_from AND copies_to WHERE het_from = 0 AND denominator < het_to";
    assert_eq!(bench.number(first), bench.number(own));
}

#[test]
fn position_zero_counts_for_the_pair_and_is_in_no_window() {
    let bench = Bench::new();
    let records = ["1 0 . A T . . . GT 0/0 0/0 1/1 1/1", "1 3 . A T . . . GT 0/0 0/1 0/1 1/1"];
    bench.write("in.vcf", vcf("a b c d", &records));
    bench.write("map", "a x\nb x\nc y\nd y");
    bench.sh("import in.vcf --popmap map");
    for (step, windows) in [(1, "1 1; 2 1; 3 1"), (10, "1 1")] {
        bench.sh(&format!("fst --window 10 --step {step}"));
        assert_eq!(bench.cells("SELECT start_pos, sites FROM fst_windows ORDER BY 1"), windows);
        assert_eq!(bench.number("SELECT sites FROM fst_pairs"), 2.0);
    }
}
