//! Data and results for other tools.

use crate::support::{Bench, data, read_text, vcf};

#[test]
fn a_vcf_comes_back_with_its_calls() {
    for name in ["fst/small.vcf.gz", "inputs/polyploids/in.vcf", "inputs/sex_chromosomes/in.vcf"] {
        let bench = Bench::new();
        bench.run(&["import", &data(name)]);
        bench.sh("export --format vcf -o out.vcf.gz");
        let kept = |text: String| -> Vec<String> {
            let line = |line: &str| {
                line.split('\t')
                    .enumerate()
                    .filter(|(column, _)| ![5, 7].contains(column))
                    .map(|(_, field)| field)
                    .collect::<Vec<_>>()
                    .join(" ")
            };
            text.lines().filter(|line| !line.starts_with("##")).map(line).collect()
        };
        assert!(kept(bench.read("out.vcf.gz")) == kept(read_text(name)), "{name}");
    }
}

#[test]
fn genepop_and_baypass_keep_the_counts() {
    let bench = Bench::small();
    let theta = |condition: &str| {
        bench.sh("fst --estimator theta");
        bench.cells(&format!("SELECT round(fst, 9) FROM fst WHERE fst IS NOT NULL AND {condition} ORDER BY site"))
    };
    let (all, biallelic) = (
        theta("true"),
        theta("site IN (SELECT site FROM allele_counts GROUP BY site HAVING count(DISTINCT allele) = 2)"),
    );
    bench.sh("export --format genepop -o out.gen");
    assert!(bench.sh("export --format baypass -o out.geno").1.contains("with more than two alleles"));
    assert_eq!(bench.read("out.geno.sites.tsv").lines().count(), bench.read("out.geno").lines().count() + 1);
    for (file, expected) in [("out.gen", all), ("out.geno", biallelic)] {
        bench.clear();
        bench.run(&["import", file]);
        assert!(theta("true") == expected, "{file}");
    }
    bench.refuses("export --format vcf -o out.gen", "only counts");
    bench.clear();
    bench.run(&["import", &data("inputs/polyploids/in.vcf")]);
    bench.refuses("export --format genepop -o out.gen", "ploidy 1 or 2");
}

#[test]
fn browser_tracks_start_from_zero() {
    let bench = Bench::new();
    bench.write(
        "in.vcf",
        vcf("a b c d", &["1 1 first A T . . . GT 0/0 0/0 1/1 1/1", "1 10001 . A T . . . GT 0/0 0/0 0/0 0/0"]),
    );
    bench.write("map", "a,far north\nb,far north\nc,y\nd,y");
    bench.sh("scan in.vcf --popmap map --only fst");
    assert_eq!(bench.sh("export --format bed --table fst").0, "1\t0\t1\tfirst\n1\t10000\t10001\t.\n");
    assert_eq!(bench.sh("export --format bedgraph --table fst").0, "1\t0\t1\t1.0\n");
    let query = "SELECT * FROM evidence WHERE population = 'far north' AND bin = 1";
    assert_eq!(bench.run(&["export", "--format", "bed", "--query", query]).0, "1\t10000\t20000\tfar_north\n");
    assert_eq!(
        bench.sh("export --format bedgraph --table evidence --column max_fst --populations y").0,
        "1\t0\t10000\t1.0\n"
    );
    bench.refuses("export --format bedgraph --table evidence --column max_fst", "more than one population");
    bench.refuses("export --format bed --table samples", "need `chrom`");
}

#[test]
fn csv_text_never_runs_as_a_formula() {
    let bench = Bench::small();
    let query = "SELECT '=1+1' AS \"@a\", -2.5 AS b, ' +c' AS c, 'x,\"y' AS d, NULL AS e";
    assert_eq!(bench.run(&["sql", query, "--format", "csv"]).0, "'@a,b,c,d,e\n'=1+1,-2.5,' +c,\"x,\"\"y\",\n");
    bench.run(&["sql", query, "-o", "rows.json"]);
    assert_eq!(bench.read("rows.json"), "[{\"@a\":\"=1+1\",\"b\":-2.5,\"c\":\" +c\",\"d\":\"x,\\\"y\",\"e\":null}]\n");
    bench.run(&["sql", "SELECT * FROM variants", "-o", "rows.parquet"]);
    assert_eq!(sweeplake::lake::StoredFile::open(&bench.path("rows.parquet")).unwrap().rows(), 2000);
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let bench = Bench::small();
    for args in [
        ["export", "--format", "vcf"],
        ["sql", "--format=tsv", "SELECT * FROM allele_counts"],
        ["sql", "--format=json", "SELECT * FROM allele_counts"],
    ] {
        let mut child = bench
            .command(&args)
            .arg("-q")
            .stdout(std::process::Stdio::piped())
            .stderr(std::process::Stdio::piped())
            .spawn()
            .unwrap();
        drop(child.stdout.take());
        let done = child.wait_with_output().unwrap();
        assert!(done.status.success() && done.stderr.is_empty(), "{args:?}: {done:?}");
    }
}
