//! Shards, commands that run at once, readers during a write, and `check`.

use std::process::Stdio;

use sweeplake::{Lake, Query, Session};

use crate::support::Bench;

/// Starts all of these, and returns what each printed once all have succeeded.
fn at_once(bench: &Bench, lines: impl Iterator<Item = String>) -> Vec<String> {
    let start = |line: String| {
        bench
            .command(&line.split(' ').collect::<Vec<_>>())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    };
    let finish = |child: std::process::Child| {
        let done = child.wait_with_output().unwrap();
        let printed = String::from_utf8([done.stdout, done.stderr].concat()).unwrap();
        assert!(done.status.success(), "{printed}");
        printed
    };
    lines.map(start).collect::<Vec<_>>().into_iter().map(finish).collect()
}

#[test]
fn shards_side_by_side_give_the_bytes_of_one_process() {
    let bench = Bench::genome(900_000);
    let steps = [
        "import one.vcf two.vcf --popmap map",
        "scan --only fst,env,tsel --min-maf 0.05",
        "classify --replicates 10 --stats paper --recombination-rate 1e-8",
    ];
    for step in steps {
        bench.sh(&format!("{step} --lake whole --threads 3"));
        let round = || at_once(&bench, (1..=3).map(|index| format!("{step} --shard {index}/3 --threads 1"))).concat();
        let published = bench.results("lake");
        round();
        assert!(!round().contains("waiting") && bench.results("lake") == published);
        let notices = bench.sh(step).1;
        assert!(
            ["Importing", "Fitting the covariance", "simulating"].iter().all(|work| !notices.contains(work)),
            "{notices}"
        );
    }
    assert!(bench.results("lake") == bench.results("whole") && bench.number("SELECT count(*) FROM sweeps") > 0.0);
    let differences =
        "SELECT count(*) FROM (SELECT analysis, summary FROM runs EXCEPT SELECT analysis, summary FROM whole.runs)";
    assert!(bench.run(&["sql", "--attach", "whole=whole", "--format", "tsv", differences]).0.ends_with("\n0\n"));
    assert_eq!(std::fs::read_dir(bench.path("lake/work")).unwrap().count(), 0);
    assert_eq!(bench.attempt(&["sql", "--shard", "1/2"]).status.code(), Some(2));
    assert_eq!(bench.attempt(&["fst", "--shard", "0/2"]).status.code(), Some(2));
}

#[test]
fn of_several_commands_for_one_result_one_makes_it() {
    let bench = Bench::genome(110_000);
    let printed = at_once(&bench, (0..4).map(|_| "scan one.vcf two.vcf --popmap map --only fst,env".into()));
    for work in ["Importing one.vcf", "fst: done", "env: done"] {
        assert_eq!(printed.iter().filter(|printed| printed.contains(work)).count(), 1, "{work} in {printed:?}");
    }
    assert!(bench.sh("check").0.contains("are whole"));
}

#[test]
fn a_reader_sees_one_result_whole_or_is_told_that_it_changed() {
    let (bench, session) = (Bench::small(), Session::new().unwrap());
    let totals = ["wright", "theta"].map(|estimator| {
        bench.run(&["fst", "--estimator", estimator]);
        bench.cells("SELECT round(sum(numerator), 6), (SELECT round(sum(numerator), 6) FROM fst_pairs) FROM fst")
    });
    let query = Query::new(&session, &Lake::open(bench.path("lake")).unwrap()).unwrap();
    bench.sh("fst");
    assert!(
        query
            .collect("SELECT sum(fst) FROM fst")
            .unwrap_err()
            .to_string()
            .contains("replaced or removed while the query ran")
    );

    bench.sh("fst --estimator theta");
    std::thread::scope(|scope| {
        let writer = scope
            .spawn(|| (0..20).for_each(|turn| drop(bench.run(&["fst", "--estimator", ["wright", "theta"][turn % 2]]))));
        while !writer.is_finished() {
            let sql = "SELECT round(sum(numerator), 6), (SELECT round(sum(numerator), 6) FROM fst_pairs) FROM fst";
            let done = bench.attempt(&["sql", sql, "--format", "tsv"]);
            let seen = String::from_utf8(done.stdout).unwrap().lines().nth(1).unwrap_or_default().replace('\t', " ");
            let message = String::from_utf8(done.stderr).unwrap();
            assert!(
                if done.status.success() {
                    totals.contains(&seen) || seen == " "
                } else {
                    message.contains("run it again")
                },
                "{seen} {message}"
            );
        }
    });
}

#[test]
fn check_names_each_kind_of_damage_and_repair_lets_a_scan_remake_it() {
    let bench = Bench::small();
    bench.sh("scan --only fst,env");
    let clean = bench.results("lake");
    let name = |table: &str| {
        format!("lake/{}", clean.keys().find(|name| name.starts_with(&format!("results/{table}/"))).unwrap())
    };
    let mut flipped = std::fs::read(bench.path(&name("xtx"))).unwrap();
    flipped[2000] ^= 1;
    bench.write(&name("xtx"), flipped);
    bench.refuses("check", "1 of");
    std::fs::remove_file(bench.path(&name("fst"))).unwrap();
    bench.refuses("sql SELECT(1)", &format!("{} is missing", name("fst")));
    let named = String::from_utf8(bench.attempt(&["check"]).stdout).unwrap();
    assert!(named.contains(&format!("{} is damaged: its checksum", name("xtx"))) && named.contains(&name("fst")));

    bench.write("lake/results/fst/notes.txt", "mine");
    assert!(bench.sh("check --repair").0.contains("withdrew env"));
    assert_eq!(bench.read("lake/results/fst/notes.txt"), "mine");
    std::fs::remove_file(bench.path("lake/results/fst/notes.txt")).unwrap();
    bench.sh("scan --only fst,env");
    assert!(bench.results("lake") == clean);

    let sites = std::fs::read_dir(bench.path("lake/sites")).unwrap().next().unwrap().unwrap().path();
    std::fs::write(&sites, &std::fs::read(&sites).unwrap()[..5000]).unwrap();
    bench.refuses("fst --alpha 0.1", sites.file_name().unwrap().to_str().unwrap());
    bench.refuses("check --repair", "the genotypes are damaged");
}

#[test]
fn what_cannot_spill_is_refused_under_a_memory_limit() {
    let bench = Bench::genome(900_000);
    bench.sh("import one.vcf --popmap map");
    bench.refuses("classify --stats paper --memory-limit 8M", "raise --memory-limit");
}
