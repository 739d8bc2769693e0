//! Tables as people type and save them.

use std::path::Path;

use sweeplake::import::typed::{read_bed, read_covariates, read_genetic_map, read_omega, read_popmap};
use sweeplake::{Lake, Result};

use crate::support::{Bench, assert_close};

/// Checks that each of the `same` texts, in several encodings, reads as `expected`, and that each of the `refused` fails
/// with its cause.
#[track_caller]
fn check<T: PartialEq + std::fmt::Debug>(
    read: impl Fn(&Path) -> Result<T>,
    expected: T,
    same: &[&str],
    refused: &[(&str, &str)],
) {
    let bench = Bench::new();
    for text in same {
        let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let windows = format!("\u{feff}{}\r\n\r\n", text.replace('\n', "\r\n"));
        for bytes in [text.as_bytes(), windows.as_bytes(), text.replace('\n', "\r").as_bytes(), &utf16] {
            assert_eq!(
                read(&bench.write("table", bytes)).unwrap_or_else(|error| panic!("{text:?}: {error}")),
                expected,
                "{text:?}"
            );
        }
    }
    for (text, cause) in refused {
        let message = read(&bench.write("table", text)).expect_err(text).to_string();
        assert!(message.contains(cause), "{text:?}: {message}");
    }
}

#[test]
fn population_maps() {
    let expected = [("a", "north"), ("b", "NA"), ("3", "01")]
        .map(|(sample, population)| (sample.into(), population.into()))
        .to_vec();
    let same = [
        "a\tnorth\nb\tNA\n3\t01",
        "a   north\n b\tNA\n3 01 ",
        "Field season 2024, final\n\nSample ID;Population;;\na;north;;\n;;;\nb;NA\n3;01",
        "sep=|\na|north\nb|NA\n3|01",
        "\"\",\"sample\",\"pop\"\n\"1\",\"a\",\"north\"\n\"2\",\"b\",NA\n\"3\",\"3\",\"01\"",
        "\"sample\" \"pop\"\n\"1\" \"a\" \"north\"\n\"2\" \"b\" NA\n\"3\" \"3\" \"01\"",
        "#IID\tsex\tPOP\na\tf\tnorth\n# a remark\nb\tm\tNA\n3\tf\t01\na\tf\tnorth",
        "north, a\nNA, b\n01, 3",
        "a a north\nb b NA\n3 3 01",
    ];
    let refused = [
        ("a,x\nb,y\na,z", "table:3: the sample \"a\" is in both"),
        ("a,x\nb,", "table:2: the sample \"b\" has no population"),
        ("a,x\nB,y", "is \"b\" in the genotypes"),
        ("a Ridge north\nb marsh", "separate the columns with tabs or commas"),
        ("a,x\n3,x\nb;y", "another separator"),
        ("one,x\ntwo,y", "no line gives a population to any sample"),
    ];
    check(|path| read_popmap(path, &["a", "b", "3"]), expected, &same, &refused);
}

#[test]
fn covariates() {
    let populations = ["x", "y", "z"].map(String::from);
    let expected = vec![("rain".to_owned(), vec![1200.5, 3.0, -0.25])];
    let same = [
        "population\train\nz\t-0.25\nx\t1200.5\nelsewhere\t\ny\t3",
        "Climate by site\n\nPop;rain\n;mm\nx;1.200,5\ny;3\nz;\u{2212}0,25\nTotal;1203,25",
        "site,rain,country\nx,\"1,200.5\",Peru\ny,3e0,Peru\nz,-.25,Chile",
        "\"\",\"population\",\"rain\"\n\"1\",\"x\",1200.5\n\"2\",\"y\",3\n\"3\",\"z\",-0.25",
        "rain\nx 1200,5\ny 3\nz -0,25",
        "\"\",\"rain\"\n\"x\",1200.5\n\"y\",3\n\"z\",-0.25",
        "variable,z,y,x\nrain,-0.25,3,1200.5",
    ];
    let refused = [
        ("population,rain\nx,1\ny,2\nzz,3", "\"z\" has no row\n  help: the closest name here is \"zz\""),
        ("population,rain\nx,1\ny,NA\nz,3", "table:3: \"rain\" of \"y\": \"NA\" is not a number"),
        ("population,rain,sun\nx,1,2\ny,,3\nz,3,4", "the value is missing"),
        ("population,rain\nx,1\ny,1\nz,1", "\"rain\" is constant"),
        ("population,rain\nx,1,5\ny,2\nz,3", "decimal comma"),
        ("population\train\nx\t1,200\ny\t900\nz\t3", "could be 1200 or 1.2"),
        ("population,rain\nx,1\ny,2\nz,3\nx,4", "also on line 2"),
        ("x,1\ny,2\nz,3", "no header"),
        ("1 2\n3 4", "2 numbers for 3 populations"),
    ];
    let read = |path: &Path| read_covariates(path, &populations, &[0, 1, 2]);
    check(|path| Ok(read(path)?.numeric), expected, &same, &refused);
    let bare = vec![("cov1".to_owned(), vec![1.0, 2.5, 3.0]), ("cov2".into(), vec![-4.0, 5.0, 6.0])];
    check(
        |path| read(path).map(|table| (table.by_order, table.numeric)),
        (true, bare),
        &["1 2.5 3\n-4 5 6", "1\t2,5\t3\t\n-4\t5\t6\t"],
        &[],
    );
}

#[test]
fn omega() {
    let populations = ["x", "y"].map(String::from);
    let same = [
        "    0.5    0.125\n    0.125    0.25",
        "0,5;0,125\n0,125;0,25",
        "\"\",\"y\",\"w\",\"x\"\n\"y\",0.25,0,0.125\n\"w\",0,1,0\n\"x\",0.125,0,0.5",
        "y\tx\n0.25\t0.125\n0.125\t0.5",
        "y 0.25 0.125\nx 0.125 0.5",
        "MCMC VER 0.71\nITERATIONS = 1000\nVAR-COVAR MATRIX: ITER = 500\n9\t0\t\n0\t9\t\n\nVAR-COVAR MATRIX: ITER = 1000\n5e-01\t1.25e-01\t\n1.25e-01\t2.5e-01\t",
    ];
    let refused = [
        ("1 0.5\n0 1", "not symmetric"),
        ("1 2\n2 1", "not positive definite"),
        ("1 0 0\n0 1 0\n0 0 1", "3 rows for 2"),
        ("a 1 0\nb 0 1", "labels"),
    ];
    check(
        |path| Ok(read_omega(path, &populations, &[0, 1])?.0),
        nalgebra::DMatrix::from_row_slice(2, 2, &[0.5, 0.125, 0.125, 0.25]),
        &same,
        &refused,
    );
}

#[test]
fn masks_and_genetic_maps() {
    let bench = Bench::small();
    let contigs = Lake::open(bench.path("lake")).unwrap().contigs().unwrap();
    let same = [
        "chr1\t0\t10\nchr1\t5\t100000\tname\t0\t+\nchrUn\t1\t2",
        "browser position chr1:1-5\ntrack name=\"my mask\"\nchr1 0 1e+05",
        "Repeats\nChrom;Start;End\nchr1;0;100.000",
        "\"\",\"chrom\",\"start\",\"end\"\n\"1\",\"chr1\",0,\"100,000\"",
    ];
    let refused = [
        ("chr1\t0\t5\nchr1\tfive\t9", "table:2:"),
        ("chr1\t9\t5", "table:1:"),
        ("# nothing", "no rows"),
        ("chr1\t0\t5\n2\t0\t5", "\"2\", which the genotypes call \"chr2\""),
    ];
    check(|path| Ok(read_bed(path, &contigs)?["chr1"].iter().collect::<Vec<_>>()), vec![(1, 100_000)], &same, &refused);

    let same = [
        "chr1 1000 0.5\nchr1 3000 0.75",
        "chr1\trs2\t0.75\t3000\nchr1\trs1\t0.5\t1000",
        "Chromosome\tPosition(bp)\tRate(cM/Mb)\tMap(cM)\nchr1\t1000\t125\t0.5\nchr1\t3000\t0\t0.75",
        "pos;chr;cM\n1000;chr1;0,5\n3000;chr1;0,75",
    ];
    let refused = [
        ("chr1 1000 0.5\nchr1 3000 0.25", "table:2: the genetic position falls"),
        ("1 1000 0.5\n1 3000 0.75", "call \"chr1\""),
    ];
    check(
        |path| Ok((read_genetic_map(path, &contigs)?.distance("chr1", 1500, 2500, 0.0) * 1e9).round()),
        1_250_000.0,
        &same,
        &refused,
    );
    assert_close(
        read_genetic_map(&bench.write("map", same[0]), &contigs).unwrap().distance("chr1", 0, 4000, 1e-8),
        0.0025 + 2e-5,
        1e-12,
    );
}
