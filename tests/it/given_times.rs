//! Times from tree sequences and from users' tables.

use crate::support::{Bench, assert_close, data, number, read_tsv, vcf};

/// Four diploids, with records from 1 to 120,000.
fn four_diploids() -> Bench {
    let (bench, records): (_, Vec<String>) =
        (Bench::new(), (0..=12).map(|i| format!("1 {} . A T . . . GT 0/1 0/0 0/0 0/1", (i * 10_000).max(1))).collect());
    bench.write("in.vcf", vcf("a b c d", &records.iter().map(String::as_str).collect::<Vec<_>>()));
    bench.sh("import in.vcf");
    bench
}

#[test]
fn times_from_trees_are_those_that_tskit_gives() {
    let bench = four_diploids();
    bench.write("names", "b\r\na\r\nd\r\nc\r\n");
    let (unnamed, named) = (data("tsel/unnamed.trees"), format!("1={}", data("tsel/named.trees")));
    for (options, order) in
        [(vec![&*unnamed], "abcd"), (vec![&*named], "dcba"), (vec![&*named, "--trees-samples", "names"], "badc")]
    {
        bench.run(&[&["tmrca", "--pairs", "all", "--keep-pairs", "--trees"], &options[..]].concat());
        let found = bench.sql("SELECT *, concat(sample_a, copy_a) AS a, concat(sample_b, copy_b) AS b FROM tmrca");
        for expected in read_tsv("tsel/trees.tsv") {
            let mut pair = ["node_a", "node_b"]
                .map(|node| number(&expected, node) as usize)
                .map(|node| format!("{}{}", &order[node / 2..][..1], node % 2));
            pair.sort();
            let covers = |row: &&crate::support::Row| {
                (number(row, "start_pos")..=number(row, "end_pos")).contains(&number(&expected, "pos"))
            };
            let row = found.iter().filter(covers).find(|row| [&row["a"], &row["b"]] == pair.each_ref()).unwrap();
            assert_close(number(row, "tmrca") / number(&expected, "tmrca"), 1.0, 1e-5);
        }
    }
    let whole = std::fs::read(&unnamed).unwrap();
    bench.write("cut.trees", &whole[..whole.len() / 2]);
    bench.refuses("tmrca --trees cut.trees", "not a tskit tree sequence");
    // The descriptor before this key gives the number of edges. A file may have more than the memory limit can hold.
    let key = whole.windows(10).position(|bytes| bytes == b"edges/left").unwrap() as u64;
    let descriptor = (64..).step_by(64).find(|&at| whole[at + 8..at + 16] == key.to_le_bytes()).unwrap();
    let mut large = whole.clone();
    large[descriptor + 32..descriptor + 40].copy_from_slice(&3_000_000u64.to_le_bytes());
    large.resize(3_000_000, 0);
    bench.write("large.trees", large);
    bench.refuses(
        "tmrca --trees large.trees --memory-limit 100M",
        "reading the trees of large.trees needs about 138 MB",
    );
    bench.write("whole.trees", whole);
    bench.write("names", "a\nb\nc");
    bench.refuses("tmrca --trees whole.trees --trees-samples names", "4 individuals for 3 names");
}

#[test]
fn a_table_of_times_in_any_order_gives_the_features_that_they_came_from() {
    let bench = Bench::new();
    bench.sh("simulate sweeps --class neutral --haplotypes 8 --length 600000 -o in.vcf --times truth.tsv --all-pairs");
    bench.sh("import in.vcf");
    bench.sh("tmrca --times truth.tsv --keep-pairs");
    assert_eq!(bench.summary("tmrca")["pairs"], 28);
    let features = || bench.cells("SELECT start_pos, round(ln(mean), 4), round(frac_max, 4) FROM tmrca_features");
    let first = features();
    assert_eq!(first.split(';').count(), 1200);
    bench.run(&["sql", "SELECT * FROM tmrca ORDER BY tmrca", "-o", "shuffled.csv"]);
    bench.sh("tmrca --times shuffled.csv");
    assert_eq!(features(), first);
}

#[test]
fn a_typed_table_of_times_is_read_or_its_fault_named() {
    let bench = four_diploids();
    bench.write(
        "times",
        "My times\n\nChr;Pos;Sample;TMRCA\n1;501;a;100,5\n1;600;b;200\n1;700;c;300\n1;1000;d;399,5\n1;1001;d;NA",
    );
    bench.sh("tmrca --times times");
    assert_eq!(bench.cells("SELECT start_pos, round(mean, 2) FROM tmrca_features WHERE mean IS NOT NULL"), "501 250.0");
    let rows =
        "chrom start_pos end_pos sample_a sample_b tmrca\n1 1 900 a a 5\n1 1 900 b b 5\n1 1 900 c c 5\n1 1 900 a b 5\n";
    for (row, cause) in [
        ("1 700 999 b a 6", "times:6: an earlier row"),
        ("1 1 900 e e 5", "times:6: the sample \"e\""),
        ("1 1 9 d d 0", "a positive time"),
    ] {
        bench.write("times", format!("{rows}{row}"));
        bench.refuses("tmrca --times times", cause);
    }
}

#[test]
fn trees_with_several_roots_are_refused_and_empty_flanks_are_missing_data() {
    let bench = Bench::new();
    let samples: Vec<String> = (0..16).map(|number| format!("s{number}")).collect();
    let records = [1, 15_000, 200_000].map(|pos| format!("1 {pos} . A T . . . GT{}", " 0/1".repeat(16)));
    bench.write("in.vcf", vcf(&samples.join(" "), &records.each_ref().map(String::as_str)));
    bench.sh("import in.vcf");
    let notices = bench.run(&["tmrca", "--keep-pairs", "--trees", &data("tsel/empty_flanks.trees")]).1;
    assert!(!notices.contains("ancestor"), "{notices}");
    assert_eq!(bench.cells("SELECT min(start_pos), max(end_pos) FROM tmrca"), "20001 180000");
    bench.write("in.trees", std::fs::read(data("tsel/several_roots.trees")).unwrap());
    bench.refuses("tmrca --trees in.trees", "several roots");
}
