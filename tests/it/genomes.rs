//! The haplotype scans, and the whole job, on simulated chromosomes.

mod blocks;

use std::sync::LazyLock;

use crate::support::{Bench, assert_close, edit_vcf, number, parse_tsv};

/// 25 diploids over 6 Mb with a hard sweep at 3 Mb, and their true times.
static SWEPT: LazyLock<(String, String)> = LazyLock::new(|| {
    let bench = Bench::new();
    bench.sh("simulate sweeps --class hard --selection 0.03 --fixation-time 50 --haplotypes 50 --length 6e6 -o in.vcf --times times.tsv");
    (bench.read("in.vcf"), bench.read("times.tsv"))
});

fn imported(edit: impl FnMut(&mut i64, &mut [String]) -> bool) -> Bench {
    let bench = Bench::new();
    bench.write("in.vcf", edit_vcf(&SWEPT.0, edit));
    bench.sh("import in.vcf");
    bench
}

#[track_caller]
fn assert_tsel_finds_the_sweep(bench: &Bench) {
    let near = bench.number(
        "SELECT count(*) FROM tsel WHERE outlier AND abs(start_pos - 3000000) < 400000 AND direction = 'shallow'",
    );
    assert!(near >= 5.0, "{}", bench.cells("SELECT start_pos, score FROM tsel WHERE outlier"));
}

#[track_caller]
fn assert_classifier_finds_the_sweep(bench: &Bench) {
    assert!(bench.number("SELECT max(p_sweep) FROM sweeps WHERE abs(pos - 3000000) < 100000") > 0.9);
    assert!(
        bench.number("SELECT avg(CAST(class <> 'neutral' AS INT)) FROM sweeps WHERE abs(pos - 3000000) > 1000000")
            < 0.03
    );
}

#[test]
fn inferred_times_follow_the_true_genealogy() {
    let bench = imported(|_, _| true);
    bench.sh("tmrca --keep-pairs");
    let found = bench.sql("SELECT start_pos, end_pos, tmrca FROM tmrca WHERE sample_a = 'ind1' ORDER BY start_pos");
    let truth: Vec<_> = parse_tsv(&SWEPT.1).into_iter().filter(|row| row["sample_a"] == "ind1").collect();
    let error = |row: &crate::support::Row| {
        let at = truth.partition_point(|stretch| number(stretch, "end_pos") < number(row, "start_pos"));
        (number(row, "tmrca") / number(&truth[at], "tmrca")).ln().powi(2)
    };
    assert!(found.len() > 5500);
    assert!((found.iter().map(error).sum::<f64>() / found.len() as f64).sqrt() < 0.68);
    assert_close(bench.summary("tmrca")["recombination_rate"].as_f64().unwrap(), 1e-8, 0.2e-8);
    assert_close(bench.number("SELECT median(size) FROM histories"), 10_000.0, 2000.0);
}

#[test]
fn a_gap_is_masked_and_never_taken_for_a_sweep() {
    let bench = imported(|pos, _| !(1_000_000..1_300_000).contains(pos));
    for features in ["tmrca", "diversity"] {
        bench.sh(&format!("tsel --features {features}"));
        assert_tsel_finds_the_sweep(&bench);
        assert_eq!(bench.number("SELECT count(*) FROM tsel WHERE start_pos BETWEEN 1010000 AND 1280000"), 0.0);
        assert_eq!(bench.number("SELECT count(*) FROM tsel WHERE outlier"), 6.0);
    }
    let by_name = bench.cells("SELECT bin, score FROM tsel WHERE score IS NOT NULL ORDER BY bin");
    let query =
        "SELECT chrom, start_pos, pi, theta_w, coalesce(tajima_d, 0) AS d FROM diversity WHERE callable >= 5000";
    bench.run(&["tsel", "--features-sql", query, "--trim-by", "pi,theta_w"]);
    assert_eq!(bench.cells("SELECT bin, score FROM tsel ORDER BY bin"), by_name);
}

#[test]
fn unread_and_homozygous_stretches_of_some_samples_are_no_sweep() {
    let bench = imported(|pos, calls| {
        for (sample, call) in calls.iter_mut().enumerate() {
            match sample {
                0..5 if *pos < 2_000_000 => *call = format!("{0}|{0}", &call[..1]),
                5..10 if (4_500_000..5_000_000).contains(pos) => *call = "./.".into(),
                10..15 if *pos > 5_500_000 => call.truncate(1),
                _ => {}
            }
        }
        true
    });
    assert!(bench.sh("tsel").1.contains("runs of homozygosity"));
    assert_tsel_finds_the_sweep(&bench);
}

#[test]
fn haploid_and_inbred_samples_pair_across_individuals() {
    for inbred in [false, true] {
        let bench = imported(|_, calls| {
            calls
                .iter_mut()
                .for_each(|call| *call = if inbred { format!("{0}/{0}", &call[..1]) } else { call[..1].into() });
            true
        });
        bench.sh("tsel");
        assert_tsel_finds_the_sweep(&bench);
        bench.sh("classify --replicates 150");
        assert_eq!(bench.summary("classify")["haplotypes"], 25);
        assert_classifier_finds_the_sweep(&bench);
    }
}

#[test]
fn unphased_calls_with_holes_get_unphased_statistics() {
    let bench = imported(|pos, calls| {
        for (sample, call) in calls.iter_mut().enumerate() {
            let lost = sweeplake_core::kernel::random::key(*pos as u64 * 100 + sample as u64).is_multiple_of(10);
            *call = if lost { "./.".into() } else { call.replace("1|0", "0|1").replace('|', "/") };
        }
        true
    });
    bench.sh("classify --replicates 150");
    assert!(bench.summary("classify")["statistics"].to_string().contains("genotypes"));
    assert_classifier_finds_the_sweep(&bench);
    bench.refuses("tmrca --pairs all", "need phased calls");
    bench.sh("train --haplotypes 20 --replicates 10 --lambda 0.01,0.1 -o phased.json");
    bench.refuses("classify --model phased.json", "need phased calls");
}

#[test]
fn a_model_is_subsampled_to_refused_or_withheld_but_never_misapplied() {
    let bench = imported(|_, _| true);
    bench.sh("train --haplotypes 60 --replicates 10 --lambda 0.01,0.1 -o larger.json");
    bench.refuses("classify --model larger.json", "trained on 60 haplotypes");
    bench.sh("train --haplotypes 40 --five-classes --replicates 40 --lambda 0.01,0.1 -o five.json");
    assert!(bench.sh("classify --model five.json").1.contains("subsample of 40 of the 50"));
    let total = "SELECT p_neutral + p_sweep + sum(probability) AS total FROM sweeps JOIN class_probabilities USING (site) GROUP BY site, p_neutral, p_sweep";
    assert_close(bench.number(&format!("SELECT max(abs(total - 1)) FROM ({total})")), 0.0, 1e-9);

    // Trained with six times the recombination, a model takes ordinary linkage for sweeps.
    bench.sh("train --haplotypes 50 --recombination-rate 6e-8 --selection 0.005 --replicates 40 --lambda 0.01,0.1 -o wrong.json");
    let done = bench.attempt(&["classify", "--model", "wrong.json", "--prior", "0.05"]);
    assert!(String::from_utf8_lossy(&done.stderr).contains("withheld"));
    assert_eq!(bench.number("SELECT count(*) FROM sweeps"), 0.0);
}

#[test]
fn an_all_sites_file_states_its_own_callable_bases() {
    // Every other kilobase is unread, and one base in 200 is heterozygous in one of two diploids.
    let record = |pos: i64| {
        format!("1 {pos} . A {} . . . GT 0/0 0/{}", if pos % 200 == 0 { "T" } else { "." }, u8::from(pos % 200 == 0))
    };
    let records: Vec<String> = (1..=1_500_000).filter(|pos| (pos - 1) % 2000 < 1200).map(record).collect();
    let bench = Bench::new();
    bench.write("in.vcf", crate::support::vcf("a b", &records.iter().map(String::as_str).collect::<Vec<_>>()));
    bench.sh("import in.vcf");
    bench.attempt(&["tsel", "--features", "diversity"]);
    assert_eq!(bench.cells("SELECT DISTINCT callable, sites, round(pi, 9) FROM diversity"), "6000 30 0.0025");
}

#[test]
fn scan_does_only_what_is_missing_on_any_number_of_threads() {
    let bench = imported(|_, _| true);
    bench.write("map", (1..=25).map(|number| format!("ind{number} {}\n", ["a", "b"][number % 2])).collect::<String>());
    bench.write("climate", "population rain\na 3\nb 5");
    let scan = "scan --popmap map --covariates climate --only fst,env,tsel";
    let evidence = || bench.cells("SELECT * FROM evidence ORDER BY population, bin");
    bench.sh(&format!("{scan} --threads 1"));
    let (first, files) = (evidence(), bench.files());
    assert_eq!(bench.sh("scan in.vcf --only fst,env,tsel").1.matches("already in the lake").count(), 3);
    assert!(files == bench.files());
    bench.clear();
    bench.sh(&format!("{scan} --threads 3 in.vcf"));
    assert_eq!(evidence(), first);
}

#[test]
fn scan_says_what_it_skips_and_why() {
    let notices = Bench::small().sh("scan").1;
    assert!(notices.contains("fst: done") && notices.contains("env: done"));
    let sparse = imported(|pos, _| *pos % 20 == 0);
    assert!(sparse.sh("scan").1.contains("tsel: skipped"));
    sparse.refuses("scan --only tsel,sweeps", "as sparse as array or RAD data");
}

#[test]
fn demo_finds_what_it_planted() {
    let bench = Bench::new();
    bench.sh("demo --lake lake");
    let top = bench.sql("SELECT * FROM candidates WHERE q_value <= 0.05");
    assert_eq!(top.len(), 3, "{top:?}");
    for planted in sweeplake::simulate::study::PLANTED {
        let covers = |row: &&crate::support::Row| {
            (row["chrom"].as_str(), row["population"].as_str()) == (planted.chrom, planted.population.unwrap_or(""))
                && (number(row, "start_pos") - 1e4..=number(row, "end_pos") + 1e4).contains(&f64::from(planted.pos))
        };
        assert!(top.iter().any(|row| covers(&row)), "{planted:?} is not among {top:?}");
    }
    Bench::small().refuses("demo --lake lake", "holds other data");
}
