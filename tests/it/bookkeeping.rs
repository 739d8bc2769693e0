//! What the runner keeps, withdraws and says of results.

use crate::support::{Bench, files_under};

const QUERY: [&str; 3] = ["tsel", "--features-sql", "SELECT chrom, pos, het, fst FROM fst"];

#[test]
fn a_refusal_or_a_skip_keeps_the_shards_units() {
    let bench = Bench::study();
    bench.write("one", bench.read("map").replace(['B', 'C'], "A"));
    bench.sh("import --popmap one");
    bench.sh("tmrca --pairs 400 --no-learning --shard 1/1");
    let units = files_under(bench.path("lake/work"));
    bench.refuses("tmrca --pairs 400 --no-learning --memory-limit 1M", "raise --memory-limit");
    bench.refuses("tmrca --region 1:1-5000", "whole-genome data");
    assert!(!units.is_empty() && files_under(bench.path("lake/work")) == units);
}

#[test]
fn a_pooled_threshold_depends_on_every_population() {
    let bench = Bench::study();
    bench.write("fewer", bench.read("map").replace("s8 B\ns9 B\ns10 B\n", ""));
    let of_a = || bench.number("SELECT count(*) FROM diversity WHERE population = 'A'");
    bench.sh("diversity");
    bench.sh("import --popmap fewer");
    assert_eq!(of_a(), 60.0);
    bench.sh("diversity --min-maf 0.25");
    bench.sh("import --popmap map");
    assert_eq!(of_a(), 0.0);
}

#[test]
fn a_population_that_was_not_compared_gets_no_credit() {
    let bench = Bench::study();
    bench.sh("fst --populations A,B");
    bench.sh("tsel --features diversity --top 0.99 --populations A,C");
    let credited = "SELECT population, count(max_fst), count(tsel_score) FROM evidence GROUP BY 1 ORDER BY 1";
    assert_eq!(bench.cells(credited), "A 60 60; B 60 0; C 0 60");
    assert_eq!(bench.cells("SELECT population, methods FROM candidates ORDER BY 1"), "A tsel,fst; C tsel");
}

#[test]
fn each_comparison_gives_its_values_to_its_own_populations() {
    let bench = Bench::study();
    bench.sh("fst --populations A,B");
    bench.sh("env --populations B,C");
    let credited =
        "SELECT population, count(*) AS n, count(max_fst), count(max_xtx) FROM evidence GROUP BY 1 ORDER BY 1";
    assert_eq!(bench.cells(credited), "A 60 60 0; B 60 60 60; C 60 0 60");
    for (table, column) in [("fst", "max_fst"), ("xtx", "max_xtx")] {
        let plain = format!("SELECT bin, max({table}) FROM {table} GROUP BY bin ORDER BY bin");
        let shown = format!("SELECT bin, {column} FROM evidence WHERE population = 'B' ORDER BY bin");
        assert_eq!(bench.cells(&shown), bench.cells(&plain));
    }
}

#[test]
fn a_query_of_features_takes_the_region_and_the_mask_and_follows_its_tables() {
    let bench = Bench::study();
    bench.sh("fst");
    bench.run(&[&QUERY[..], &["--region", "1:100001-600000", "--mask", "mask.bed", "--run", "part"]].concat());
    assert_eq!(bench.cells("SELECT min(bin), count(score) FROM tsel WHERE population = 'A'"), "10 30");
    assert_eq!(bench.attempt(&[&QUERY[..], &["--min-maf", "0.1"]].concat()).status.code(), Some(1));

    let kept = || bench.cells("SELECT DISTINCT run FROM tsel ORDER BY 1");
    bench.run(&[
        "tsel",
        "--features-sql",
        "SELECT chrom, bin, max_fst, max_fst_rank FROM evidence WHERE population = 'A'",
    ]);
    bench.sh("diversity");
    assert_eq!(kept(), "default; part");
    // Evidence gains XtX, which the table `fst` does not.
    assert!(bench.sh("env").1.contains("removed a tsel result"));
    assert_eq!(kept(), "part");
    bench.sh("fst --alpha 0.2");
    assert_eq!(kept(), "");
}

#[test]
fn a_query_with_a_new_mask_outlives_the_table_that_the_mask_sets_aside() {
    let bench = Bench::study();
    bench.sh("fst");
    bench.run(&[&QUERY[..], &["--mask", "mask.bed"]].concat());
    let scored = || bench.cells("SELECT population, count(score) FROM tsel GROUP BY 1 ORDER BY 1");
    assert_eq!(scored(), "A 40; B 40; C 40");
    bench.sh("fst");
    assert_eq!(scored(), "");
}

#[test]
fn an_unplaced_locus_is_a_region_of_its_own() {
    let bench = Bench::study();
    bench.sh("export --format genepop -o loci.gen");
    bench.clear();
    bench.sh("import loci.gen");
    bench.sh("fst");
    bench.run(&QUERY);
    let regions = "SELECT count(*) FILTER (WHERE methods LIKE '%tsel%'), bool_and(start_pos = peak_pos AND peak_pos = end_pos) FROM candidates";
    assert_eq!(bench.cells(regions), "45 true");
}

#[test]
fn scan_keeps_a_results_own_options_and_makes_nothing_that_it_does_not_use() {
    let bench = Bench::study();
    bench.sh("tsel --features diversity --top 0.1 --populations A");
    bench.sh("fst --estimator betahat --alpha 0.2");
    assert_eq!(bench.sh("scan --only tsel --populations A").1.matches(": done").count(), 0);

    bench.sh("scan --only fst,tsel --mask mask.bed");
    let made =
        |analysis: &str| bench.cells(&format!("SELECT population FROM runs WHERE analysis = '{analysis}' ORDER BY 1"));
    assert_eq!(made("tmrca"), "B; C");
    assert_eq!(
        bench.cells("SELECT count(score), count(*) FILTER (WHERE outlier) FROM tsel WHERE population = 'A'"),
        "40 4"
    );
    assert!(bench.methods().contains("betahat estimator, and sites outside its empirical quantiles (α = 0.2)"));
}

#[test]
fn results_of_another_mask_feed_no_view_until_it_is_the_studys_again() {
    let bench = Bench::study();
    bench.sh("scan --only fst,tsel");
    let scores = || bench.cells("SELECT (SELECT count(score) FROM tsel) AS stored, count(tsel_score) FROM evidence");
    bench.write("most.bed", "1\t0\t550000\n");
    assert!(bench.sh("scan --only fst,tsel --mask most.bed").1.contains("with other masks"));
    assert_eq!(scores(), "180 0");
    assert!(!bench.methods().contains("TSel") && bench.read("lake/report.html").contains("set aside"));
    assert!(bench.sh("scan --only fst,tsel --forget mask").1.contains("tsel: already in the lake"));
    assert_eq!(scores(), "180 180");
}

#[test]
fn the_methods_count_what_was_analysed_and_own_up_to_mixed_sites() {
    let bench = Bench::study();
    bench.sh("scan --only fst --populations A,B --region 1:1-300000 --mask mask.bed");
    let methods = bench.methods();
    assert!(methods.contains("We scanned 500 sites of 1:1-300000 in 2 populations"), "{methods}");
    assert!(methods.contains("250 sites in masked sequence") && !methods.contains("comparable"), "{methods}");
    assert!(bench.sh("env").1.contains("results of fst were made from other sites"));
    let methods = bench.methods();
    assert!(
        methods.contains("1,000 sites in 3 populations") && methods.contains("not strictly comparable"),
        "{methods}"
    );
}

#[test]
fn the_stored_views_go_when_a_signal_or_the_genes_come_or_go() {
    let bench = Bench::study();
    let stored = || {
        bench.results("lake").keys().filter(|name| name.contains("/evidence/") || name.contains("/candidates/")).count()
    };
    bench.write("genes.bed", "1\t0\t600000\tlong\n");
    for (change, left) in
        [("env --run trial", 2), ("diversity", 2), ("env", 0), ("fst --alpha 0.2", 0), ("import --genes genes.bed", 0)]
    {
        bench.sh("scan --only fst");
        assert_eq!(stored(), 2);
        bench.sh(change);
        assert_eq!(stored(), left, "{change}");
    }
    assert_eq!(bench.cells("SELECT DISTINCT genes FROM candidates"), "long");
    assert_eq!(bench.number("SELECT count(max_xtx) FROM evidence"), 180.0);
}

#[test]
fn scan_makes_an_earlier_revision_again_or_says_how() {
    let bench = Bench::study();
    bench.write("controls.bed", "1\t0\t300000\n");
    bench.sh("fst --alpha 0.2");
    bench.sh("env --controls controls.bed --beta-max 0.3");
    let right = bench.results("lake");
    bench.edit_manifest(|manifest| {
        manifest["results"].as_array_mut().unwrap().iter_mut().for_each(|result| result["revision"] = 0.into())
    });

    let notices = bench.sh("scan --only fst,env").1;
    assert!(
        notices.contains("fst: done") && notices.contains("`sweeplake env --controls=FILE --beta-max=0.3`"),
        "{notices}"
    );
    assert!(right.iter().all(|(name, content)| bench.results("lake")[name] == *content));
    let seen = || bench.cells("SELECT (SELECT count(xtx) FROM xtx) AS stored, count(max_xtx) FROM evidence");
    assert_eq!(seen(), "1500 0");
    bench.sh("env --controls controls.bed --beta-max 0.3");
    assert_eq!(seen(), "1500 180");
}

#[test]
fn populations_published_in_groups_get_the_results_of_their_own_commands() {
    let bench = Bench::study();
    bench.write("each", (0..24).map(|index| format!("s{index} p{index}\n")).collect::<String>());
    bench.sh("import --popmap each");
    bench.sh("tsel --features diversity");
    let together = bench.results("lake");
    assert_eq!(bench.cells("SELECT count(DISTINCT population) FROM tsel"), "24");
    bench.sh("check");

    // Groups also replace results, and leave alone those that are current.
    bench.sh("tsel --features diversity --top 0.5");
    assert_ne!(bench.results("lake"), together);
    bench.sh("tsel --features diversity --populations p21");
    bench.sh("tsel --features diversity --populations p9");
    bench.sh("tsel --features diversity");
    assert_eq!(bench.results("lake"), together);
    assert!(files_under(bench.path("lake/work")).is_empty());
}
