//! Damaged files and files past the limits: an error, never a panic.

use std::path::Path;

use proptest::prelude::*;
use proptest::sample::Index;
use sweeplake::flow::blocking;
use sweeplake::import::typed::{read_bed, read_covariates, read_genetic_map, read_omega, read_popmap, read_unmappable};
use sweeplake::import::{Format, ImportOptions, stream};
use sweeplake::{Error, Lake, Session};

use crate::support::{Bench, data, seeded, vcf};

fn unpacked(name: &str) -> Vec<u8> {
    let (bytes, mut out) = (std::fs::read(data(name)).unwrap(), Vec::new());
    std::io::Read::read_to_end(&mut flate2::read::MultiGzDecoder::new(bytes.as_slice()), &mut out)
        .map_or(bytes.clone(), |_| out)
}

/// Edits that delete, overwrite or insert bytes that matter to the formats.
fn edits() -> impl Strategy<Value = Vec<(Index, usize, Vec<u8>)>> {
    let byte = prop_oneof![any::<u8>(), prop::sample::select(b"\t\n\r ,;:/|.\"#-0129e".as_slice())];
    prop::collection::vec((any::<Index>(), 0usize..3, prop::collection::vec(byte, 0..3)), 1..4)
}

fn edited(bytes: &[u8], edits: &[(Index, usize, Vec<u8>)]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for (at, removed, inserted) in edits {
        let at = at.index(bytes.len());
        bytes.splice(at..(at + removed).min(bytes.len()), inserted.iter().copied());
    }
    bytes
}

#[test]
fn a_damaged_genotype_file_is_read_or_refused_by_name() {
    let (bench, mut session) = (Bench::new(), Session::new().unwrap());
    session.quiet = true;
    let originals = [
        (Format::Vcf, unpacked("inputs/missing_genotypes/in.vcf")),
        (Format::Bcf, unpacked("inputs/bcf_mixed_ploidy/in.bcf")),
        (Format::Genepop, unpacked("inputs/genepop_wrapped_haploid/in.gen")),
        (Format::Baypass, unpacked("inputs/baypass_counts/in.geno")),
        (Format::Bayenv, b"1 2 3\n4 5 6\n0 0 1\n2 2 2\n".to_vec()),
        (Format::Ms, b"ms 2 1 -r 1 100\n\n//\nsegsites: 2\npositions: 0.1 0.5\n01\n10\n".to_vec()),
        (Format::Plink, unpacked("inputs/plink_allele_order/in.bim")),
    ];
    bench.write("in.fam", unpacked("inputs/plink_allele_order/in.fam"));
    let bed = bench.write("in.bed", unpacked("inputs/plink_allele_order/in.bed"));
    proptest!(seeded(400), |(edits in edits())| {
        for (format, bytes) in &originals {
            let damaged = bench.write("in.bim", edited(bytes, &edits));
            let options = ImportOptions { format: Some(*format), ..ImportOptions::default() };
            let read = stream(&session, if *format == Format::Plink { &bed } else { &damaged }, None, options)
                .and_then(|(_, sites)| blocking(session.handle().clone(), sites).try_for_each(|batch| batch.map(drop)));
            prop_assert!(matches!(read, Ok(()) | Err(Error::Input { .. })), "{format:?}: {read:?}");
        }
    });
}

#[test]
fn a_damaged_table_is_read_or_refused_by_name() {
    let bench = Bench::small();
    let (contigs, populations) =
        (Lake::open(bench.path("lake")).unwrap().contigs().unwrap(), ["a", "b"].map(String::from));
    type Reader<'a> = &'a dyn Fn(&Path) -> Result<(), Error>;
    let cohort = Lake::open(bench.path("lake")).unwrap().manifest().cohort.clone();
    let times = format!("chrom pos sample tmrca\nchr1 5 {} 10\n", cohort.samples[0].name);
    let readers: [(&str, Reader); 7] = [
        (&times, &|path| sweeplake::import::typed::each_pair_time(path, &cohort, &contigs, |_| Ok(()))),
        ("sample,pop\n\"a\",x\nb,y\n", &|path| read_popmap(path, &["a", "b"]).map(drop)),
        ("population;t;u\na;1,5;2\nb;3;4\n", &|path| read_covariates(path, &populations, &[0, 1]).map(drop)),
        ("\ta\tb\na\t1\t0.5\nb\t0.5\t1\n", &|path| read_omega(path, &populations, &[0, 1]).map(drop)),
        ("chr1\t0\t100\nchr2\t5\t9\n", &|path| read_bed(path, &contigs).map(drop)),
        ("chr1\t0\t100000\t0.95\n", &|path| read_unmappable(path, &contigs).map(drop)),
        ("chr1 1 0\nchr1 100000 0.1\n", &|path| read_genetic_map(path, &contigs).map(drop)),
    ];
    proptest!(seeded(1500), |(edits in edits())| {
        for (text, reader) in readers {
            let read = reader(&bench.write("table", edited(text.as_bytes(), &edits)));
            prop_assert!(matches!(read, Ok(()) | Err(Error::Input { .. })), "{text}: {read:?}");
        }
    });
}

#[test]
fn a_file_past_a_limit_is_refused() {
    let bench = Bench::new();
    let cases = [
        (format!("1 1 . A {} . . . GT 0/1", ["T"; 10_000].join(",")), "more than 10000 alleles"),
        (format!("1 1 . A T . . . GT {}", ["0"; 1001].join("/")), "more than 1000 alleles in one call"),
        ("1 9999999999999999 . A T . . . GT 0/1".into(), "from 0 to 2^50"),
    ];
    for (record, cause) in cases {
        bench.write("in.vcf", vcf("a", &[&record]));
        bench.refuses("import in.vcf", cause);
    }
    bench.write("in.vcf", vcf(&(0..2_000_001).map(|i| i.to_string()).collect::<Vec<_>>().join(" "), &[]));
    bench.refuses("import in.vcf", "more than 2000000 samples");

    // Gzip members laid end to end make one endless line from a small file.
    let member = |text: &[u8]| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        std::io::Write::write_all(&mut encoder, text).and_then(|()| encoder.finish()).unwrap()
    };
    bench.write("long.vcf.gz", [member(vcf("a", &[]).as_bytes()), member(&[b'A'; 1 << 20]).repeat(400)].concat());
    bench.refuses("import long.vcf.gz", "long.vcf.gz:4: the line is longer than the limit");
}

#[cfg(unix)]
#[test]
fn a_hundred_thousand_scaffolds_need_few_open_files() {
    let record = |i: usize| format!("s{i} 9 . A T . . . GT 0/{} 0/1 {}/1 1/{}", i % 2, i / 2 % 2, i / 4 % 2);
    let (bench, records): (_, Vec<String>) = (Bench::new(), (0..100_000).map(record).collect());
    bench.write("in.vcf", vcf("a b c d", &records.iter().map(String::as_str).collect::<Vec<_>>()));
    bench.write("map", "a x\nb x\nc y\nd y");
    let mut limited = std::process::Command::new("sh");
    limited.current_dir(bench.path("")).args([
        "-c",
        "ulimit -n 64 && \"$0\" -q scan in.vcf --popmap map",
        env!("CARGO_BIN_EXE_sweeplake"),
    ]);
    assert!(limited.output().unwrap().status.success());
    assert_eq!(bench.cells("SELECT count(*), count(DISTINCT chrom) FROM evidence"), "200000 100000");
}
