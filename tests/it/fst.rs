//! FST, its envelope and its ranks.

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
fn flags_and_ranks_follow_from_sorting_each_bin() {
    let bench = Bench::small();
    bench.sh("fst --alpha 0.1");
    let sites = bench.sql("SELECT het, fst, outlier, p_rank FROM fst WHERE fst IS NOT NULL");
    let top = bench.number("SELECT max(het) FROM fst");
    let cell = |het: f64| ((het / top * 26.0 + 1e-9) as usize).min(25);
    let (mut flags, mut ranks) = (vec![""; sites.len()], vec![1f64; sites.len()]);
    for bin in bench.sql("SELECT * FROM fst_envelope") {
        let cells = cell(number(&bin, "het_from"))..=cell(number(&bin, "het_to") - 1e-6);
        let members: Vec<usize> =
            (0..sites.len()).filter(|&site| cells.contains(&cell(number(&sites[site], "het")))).collect();
        let mut values: Vec<f64> = members.iter().map(|&site| number(&sites[site], "fst")).collect();
        values.sort_by(f64::total_cmp);
        let (n, k) = (values.len(), (values.len() as f64 * 0.05 + 0.5 + 1e-9) as usize);
        assert!(n >= 20);
        assert_eq!([number(&bin, "fst_lower"), number(&bin, "fst_upper")], [values[k], values[n - 1 - k]]);
        for site in members {
            let fst = number(&sites[site], "fst");
            ranks[site] = ranks[site].min(values.iter().filter(|&&other| other >= fst).count() as f64 / n as f64);
            if fst > values[n - 1 - k] + 1e-12 || fst < values[k] - 1e-12 {
                flags[site] = if fst > values[n / 2] { "high" } else { "low" };
            }
        }
    }
    assert!(flags.contains(&"high") && flags.contains(&"low"));
    assert_eq!(sites.iter().map(|site| site["outlier"].as_str()).collect::<Vec<_>>(), flags);
    assert_eq!(sites.iter().map(|site| number(site, "p_rank")).collect::<Vec<_>>(), ranks);
}

#[test]
fn one_population_is_refused_with_the_reason() {
    let bench = Bench::small();
    bench.refuses("fst --populations pop1", "fewer than two");
    bench.refuses("fst --populations pop1,pop22", "the closest is \"pop2\"");
}
