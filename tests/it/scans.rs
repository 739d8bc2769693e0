//! The classic scans as commands, against the values of the programs that define them (`tests/data/README.md`).

use crate::support::{Bench, Row, assert_same_rows, data, edit_vcf, number, read_text, read_tsv};

fn imported(edit: impl FnMut(&mut i64, &mut [String]) -> bool) -> Bench {
    let bench = Bench::new();
    bench.write("in.vcf", edit_vcf(&read_text("scans/input.vcf.gz"), edit));
    bench.write("map.tsv", read_text("scans/map.tsv"));
    bench.run(&["import", "in.vcf", "--popmap", &data("scans/popmap.tsv")]);
    bench
}

/// Compares these columns of a query and a reference table, in any order of rows.
#[track_caller]
fn assert_matches(bench: &Bench, from: &str, reference: &str, columns: &str, tolerance: f64) {
    let tidy = |mut rows: Vec<Row>| {
        for row in &mut rows {
            // The sign means nothing where the ancestral allele is not known.
            let unsigned = row.get("derived_freq").is_some_and(String::is_empty);
            row.retain(|name, _| columns.split(' ').any(|column| column == name));
            row.values_mut().filter(|_| unsigned).for_each(|cell| *cell = cell.trim_start_matches('-').into());
        }
        let keys = ["population", "population_a", "population_b", "chrom", "pos", "start_pos"];
        rows.sort_by_cached_key(|row| keys.map(|key| row.get(key).cloned()));
        rows
    };
    let expected = tidy(read_tsv(&format!("scans/{reference}.tsv.gz")));
    assert_same_rows(&tidy(bench.sql(&format!("SELECT * FROM {from}"))), &expected, tolerance, reference);
}

#[test]
fn each_scan_equals_the_program_that_defines_it() {
    let bench = imported(|_, _| true);
    bench.sh("ihs --populations east --unphased");
    assert_matches(&bench, "ihs", "ihs_unphased", "chrom pos derived_freq ihs nsl", 1e-5);
    bench.sh("ihs --populations north --genetic-map map.tsv");
    assert_matches(&bench, "ihs WHERE population = 'north'", "ihs", "chrom pos derived_freq ihs nsl", 1e-5);
    bench.sh("xpehh --pair north,east");
    assert_matches(&bench, "xpehh", "xpehh", "population_a chrom pos xpehh xpnsl", 1e-5);
    bench.sh("h12");
    assert_matches(&bench, "h12", "h12", "population chrom start_pos end_pos h1 h12 h2_h1", 1e-6);
    bench.sh("pbs");
    assert_matches(&bench, "pbs", "pbs", "population chrom start_pos end_pos sites pbs pbsn1", 1e-6);
    bench.sh("divergence");
    assert_matches(&bench, "divergence", "dxy", "population_a population_b chrom start_pos callable differences", 1e-6);
    bench.sh("clr --populations east");
    assert_matches(&bench, "clr", "clr", "chrom pos clr", 0.1);
    bench.sh("beta --populations south");
    assert_matches(&bench, "beta", "beta", "chrom pos beta", 2e-6);
    bench.sh("finemap --populations north --region chr1:200001-1700000");
    assert_matches(&bench, "fine_map", "isafe", "chrom pos isafe", 1e-6);
}

#[test]
fn scan_finds_both_sweeps_with_the_same_bytes_on_any_threads() {
    let bench = imported(|_, _| true);
    bench.copy_lake(&bench.path("lake"), "other", false);
    let scan = "scan --only ihs,xpehh,h12,pbs,divergence,clr,beta,finemap";
    bench.sh(&format!("{scan} --threads 1"));
    bench.sh(&format!("{scan} --threads 3 --lake other"));
    assert!(bench.results("lake") == bench.results("other"));

    let best = "SELECT population, chrom FROM candidates WHERE rank <= 2 ORDER BY population";
    assert_eq!(bench.cells(best), "east chr2; north chr1");
    assert_eq!(bench.number("SELECT count(*) FROM signals WHERE flagged AND signal IN ('beta', 'dxy')"), 0.0);
    assert!(bench.number("SELECT count(*) FROM fine_map WHERE population = 'north' AND chrom = 'chr1'") > 0.0);
    // East is the second of its pair with north, so its signal has the other sign.
    let towards_east = "SELECT max(CASE WHEN population_a = 'east' THEN xpehh_z ELSE -xpehh_z END) FROM xpehh
        WHERE 'east' IN (population_a, population_b)";
    assert_eq!(
        bench.number("SELECT max(max_xpehh) FROM evidence WHERE population = 'east'"),
        bench.number(towards_east)
    );
    for row in
        bench.sql("SELECT avg(xpehh_z) AS mean, stddev(xpehh_z) AS sd FROM xpehh GROUP BY population_a, population_b")
    {
        assert!(number(&row, "mean").abs() < 1e-6 && (number(&row, "sd") - 1.0).abs() < 1e-6, "{row:?}");
    }
    // Random mating leaves no excess of heterozygotes.
    assert!(bench.number("SELECT avg(het_excess) FROM beta").abs() < 0.05);
}

#[test]
fn unphased_calls_get_only_the_scans_that_need_no_phase() {
    let bench = imported(|_, calls| {
        calls.iter_mut().for_each(|call| *call = call.replace("1|0", "0|1").replace('|', "/"));
        true
    });
    assert!(bench.sh("ihs --populations east").1.contains("unphased forms"));
    assert_matches(&bench, "ihs", "ihs_unphased", "chrom pos derived_freq ihs nsl", 1e-5);
    for command in ["xpehh", "h12", "finemap --region chr1:200001-1700000"] {
        bench.refuses(command, "needs phased genotypes");
    }
}

#[test]
fn a_haplotype_that_a_contig_lacks_is_left_out_of_it() {
    // Twenty of north's samples are haploid on the second contig, as males are on X.
    let (mut last, mut second) = (0, false);
    let haploid = |call: &mut String| call.truncate(1);
    let with_males = imported(|pos, calls| {
        second |= *pos < std::mem::replace(&mut last, *pos);
        calls[..20].iter_mut().filter(|_| second).for_each(haploid);
        true
    });
    let always = imported(|_, calls| {
        calls[..20].iter_mut().for_each(haploid);
        true
    });
    let rows = [with_males, always].map(|bench| {
        bench.sh("h12 --populations north");
        bench.sql("SELECT start_pos, h12 FROM h12 WHERE chrom = 'chr2' ORDER BY 1")
    });
    assert!(rows[0].len() > 50);
    assert_same_rows(&rows[0], &rows[1], 1e-12, "h12");
}

#[test]
fn many_populations_are_compared_with_their_nearest() {
    let bench = imported(|_, _| true);
    // Each population in three parts, which are each other's nearest.
    let thirds = read_text("scans/popmap.tsv");
    let thirds = thirds.lines().enumerate().map(|(sample, line)| format!("{line}{}\n", sample % 3));
    bench.write("thirds.tsv", thirds.collect::<String>());
    bench.clear();
    bench.sh("import in.vcf --popmap thirds.tsv");
    bench.sh("scan --only xpehh,pbs,divergence");
    for (table, first) in [("xpehh", "population_a"), ("divergence", "population_a"), ("pbs", "population")] {
        let pairs = format!("SELECT DISTINCT {first} AS a, population_b AS b FROM {table}");
        let found =
            bench.cells(&format!("SELECT count(*), count(*) FILTER (WHERE left(a, 4) = left(b, 4)) FROM ({pairs})"));
        assert_eq!(found, "9 9", "{table}");
    }
    bench.sh("divergence --all-pairs");
    assert_eq!(bench.number("SELECT count(DISTINCT population_a || population_b) FROM divergence"), 36.0);
    // Among many pairs, one has the rows that it has alone, and each segment's signal is the best of them all.
    let rows = "SELECT * FROM xpehh WHERE population_a = 'north0' AND population_b = 'east1' ORDER BY site";
    bench.sh("xpehh --pair north0,east1");
    let alone = bench.sql(rows);
    bench.sh("xpehh --all-pairs");
    assert!(alone.len() > 1_000 && bench.sql(rows) == alone);
    let best = "SELECT population, chrom, bin, max(z) AS value FROM (
            SELECT population_a AS population, chrom, bin, xpnsl_z AS z FROM xpehh
            UNION ALL SELECT population_b, chrom, bin, -xpnsl_z FROM xpehh)
        WHERE z IS NOT NULL GROUP BY 1, 2, 3 ORDER BY 1, 2, 3";
    let signal = "SELECT population, chrom, bin, value FROM signals WHERE signal = 'xpnsl' ORDER BY 1, 2, 3";
    assert!(bench.sql(signal) == bench.sql(best));
    bench.refuses("xpehh --pair north0,north0", "2 different populations");
    bench.refuses("pbs --triple north0,east0", "3 different populations");
}

#[test]
fn an_array_is_scanned_by_ihs_and_flagged_by_no_wide_window() {
    let mut site = 0;
    let bench = imported(|pos, _| {
        *pos *= 10;
        site += 1;
        site % 8 == 0
    });
    let notices = bench.sh("scan --populations north").1;
    assert!(notices.contains("h12: done") && notices.contains("clr: skipped"), "{notices}");
    assert_eq!(
        bench.cells("SELECT DISTINCT signal FROM signals WHERE flagged AND population = 'north' ORDER BY 1"),
        "ihs; nsl"
    );
}
