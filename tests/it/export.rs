//! Data and results for other tools.

use sweeplake::Error;
use sweeplake::export::{Out, write_file};
use sweeplake::lake::TableWriter;
use sweeplake::table::Table;

use crate::support::{Bench, assert_close, data, read_text, vcf};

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

#[test]
fn a_bedgraph_of_windows_is_of_one_pair() {
    let bench = Bench::small();
    bench.sh("fst");
    bench.refuses("export --format bedgraph --table fst_windows", "more than one population_a");
    let track = bench.sh("export --format bedgraph --table fst_windows --populations pop1,pop3").0;
    let sum: f64 = track.lines().map(|line| line.rsplit('\t').next().unwrap().parse::<f64>().unwrap()).sum();
    let pair =
        "SELECT sum(fst) FROM fst_windows WHERE population_a IN ('pop1', 'pop3') AND population_b IN ('pop1', 'pop3')";
    assert_close(sum, bench.number(pair), 1e-9);
    assert!(bench.sh("export --format bed --table fst_windows").0.contains("\tpop3:pop1\n"));
}

#[test]
fn a_vcf_of_populations_has_no_other_sample() {
    let bench = Bench::new();
    bench.write("in.vcf", vcf("a withdrawn c", &["1 1 . A T . . . GT 0/0 0/1 1/1"]));
    bench.write("map", "a x\nc y");
    bench.sh("import in.vcf --popmap map");
    assert!(
        bench
            .sh("export --format vcf --populations x,y")
            .0
            .ends_with("FORMAT\ta\tc\n1\t1\t.\tA\tT\t.\t.\t.\tGT\t0/0\t1/1\n")
    );
    assert!(bench.sh("export --format vcf").1.contains("includes 1 sample of no population"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_has_no_name_until_it_is_whole_and_keeps_its_mode() {
    use std::os::unix::fs::PermissionsExt;
    let bench = Bench::new();
    let path = bench.write("out", "old");
    for mode in [0o600, 0o664] {
        std::fs::set_permissions(&path, PermissionsExt::from_mode(mode)).unwrap();
        let before = bench.files();
        let write = |out: Out, fails: bool| {
            out.write_all(&[b'x'; 1 << 20])?;
            // All that a kill could leave.
            assert!(bench.files() == before);
            if fails { Err(Error::Invalid("stopped".into())) } else { Ok(()) }
        };
        assert!(write_file(Some(&path), |out| write(out, true)).is_err() && bench.files() == before);
        write_file(Some(&path), |out| write(out, false)).unwrap();
        assert_eq!((bench.files().len(), bench.read("out").len()), (1, 1 << 20));
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, mode);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_failed_write_names_its_path() {
    let bench = Bench::small();
    bench.refuses("export --format vcf -o /dev/full", "/dev/full: No space left");
    bench.refuses("export --format vcf -o absent/out.vcf", "absent/out.vcf: No such file");
    bench.write("query", "SELECT * FROM allele_counts");
    for format in ["csv", "json", "parquet"] {
        bench.refuses(&format!("sql -f query --format {format} -o /dev/full"), "/dev/full: No space left");
    }
    let writer = TableWriter::create("/dev/full".as_ref(), Table::Contigs.schema(), None, "").unwrap();
    assert!(writer.finish().unwrap_err().to_string().starts_with("/dev/full: No space left"));
}

#[test]
fn a_symbolic_allele_keeps_its_end() {
    let bench = Bench::new();
    let records =
        ["1 5 . A <DEL> . . END=900 GT 0/1", "1 7 . A <DUP> . . AA=A;END=80 GT 0/1", "1 9 . A T . . . GT 0/1"];
    bench.write("in.vcf", vcf("a", &records));
    bench.sh("import in.vcf");
    let written = bench.sh("export --format vcf").0.replace('\t', " ");
    assert!(written.contains("##INFO=<ID=END,") && written.ends_with(&(records.join("\n") + "\n")), "{written}");
}

#[test]
fn a_large_compressed_file_is_whole_and_has_one_end_marker() {
    let bench = Bench::new();
    let text: String = (0..1_500_000).map(|line| format!("{line}\n")).collect();
    let path = bench.path("large.txt.gz");
    write_file(Some(&path), |out| Ok(out.write_all(text.as_bytes())?)).unwrap();
    assert!(text.len() > 10_000_000 && bench.read("large.txt.gz") == text);
    let (bytes, marker) = (std::fs::read(&path).unwrap(), noodles_bgzf::io::Writer::new(Vec::new()).finish().unwrap());
    assert_eq!(memchr::memmem::find(&bytes, &marker), Some(bytes.len() - marker.len()));
}
