//! The final answer, from a VCF to `loci`, `candidates`, the screen and the report.

use std::fmt::Write;
use std::sync::LazyLock;

use sweeplake::simulate::species::{Chromosome, Faults, Planted, Selection, Species};
use sweeplake_core::kernel::bits;

use crate::support::{Bench, Row, assert_close, edit_vcf, number};

const NAMES: [&str; 3] = ["A", "B", "C"];

struct Study {
    vcf: String,
    popmap: String,
    /// On chromosome `c6`.
    planted: Planted,
}

/// Three populations with six neutral chromosomes of 1.5 Mb, and one with a sweep. REF is ancestral.
static STUDY: LazyLock<Study> = LazyLock::new(|| {
    let mut species = Species::draw(SEED, NAMES.len());
    species.faults = Faults::default();
    species.recombination_rate = 1e-8;
    let samples: Vec<String> = (0..species.haplotypes() / 2).map(|sample| format!("s{sample}")).collect();
    let mut vcf = crate::support::vcf(&samples.join(" "), &[]).trim_end().to_string() + "\n";
    let mut planted = None;
    for index in 0..7 {
        let Chromosome { snps, planted: own } =
            species.chromosome(index, 1.5e6, (index == 6).then_some(Selection::Hard));
        planted = own;
        for snp in snps {
            write!(vcf, "c{index}\t{0}\tsnp{0}\tA\tG\t.\t.\tAA=A\tGT", snp.pos).unwrap();
            for haplotype in 0..species.haplotypes() {
                vcf.extend([['\t', '|'][haplotype % 2], ['0', '1'][usize::from(bits::get(&snp.derived, haplotype))]]);
            }
            vcf.push('\n');
        }
    }
    let line = |(sample, name): (usize, &String)| format!("{name} {}\n", NAMES[sample * NAMES.len() / samples.len()]);
    Study { vcf, popmap: samples.iter().enumerate().map(line).collect(), planted: planted.unwrap() }
});
const SEED: u64 = 2;

fn imported(vcf: &str) -> Bench {
    let bench = Bench::new();
    bench.write("in.vcf", vcf);
    bench.write("map", &STUDY.popmap);
    bench.sh("import in.vcf --popmap map");
    bench
}

fn on_lines(keep: impl Fn(&str) -> bool) -> String {
    STUDY.vcf.split_inclusive('\n').filter(|line| line.starts_with('#') || keep(line)).collect()
}

fn loci_of_run(bench: &Bench, run: &str) -> String {
    bench.cells(&format!("SELECT * EXCLUDE (run) FROM loci WHERE run = '{run}' ORDER BY rank"))
}

#[track_caller]
fn assert_is_the_sweep(locus: &Row) {
    let pos = STUDY.planted.pos as f64;
    assert_eq!(locus["chrom"], "c6", "{locus:?}");
    assert!((number(locus, "region_start")..=number(locus, "region_end")).contains(&pos), "{locus:?} lacks {pos}");
}

#[test]
fn scan_claims_the_sweep_with_its_population_lead_snp_gene_and_support() {
    let bench = imported(&STUDY.vcf);
    let pos = STUDY.planted.pos;
    bench.write("genes.bed", format!("c6\t{}\t{}\ttarget\nc6\t10\t20\tfar\n", pos - 100_000, pos + 100_000));
    let printed = bench.sh("scan --genes genes.bed --only fst,loci,finemap").0;
    assert!(printed.contains("1 locus is significant") && printed.contains("target"), "{printed}");
    let locus = &bench.sql("SELECT * FROM loci WHERE q_value <= 0.05")[0];
    assert_is_the_sweep(locus);
    assert!((number(locus, "start_pos")..=number(locus, "end_pos")).contains(&(pos as f64)));
    let population = NAMES[STUDY.planted.populations[0]];
    assert_eq!([&locus["populations"], &locus["nearest_gene"], &locus["methods"]], [population, "target", "fst"]);
    assert_eq!(locus["lead_id"], format!("snp{}", locus["peak_pos"]));

    let frequency = format!(
        "SELECT sum(CASE WHEN allele = '{}' THEN 1.0 * \"count\" END) / sum(\"count\") FROM allele_counts \
         WHERE site = {} AND population = '{population}'",
        locus["lead_allele"], locus["lead_site"]
    );
    assert_close(number(locus, "lead_frequency"), bench.number(&frequency), 1e-6);
    assert!(number(locus, "lead_frequency") > number(locus, "lead_frequency_elsewhere") + 0.5);
    let inside = format!("chrom = 'c6' AND pos BETWEEN {} AND {}", locus["start_pos"], locus["end_pos"]);
    assert_eq!(number(locus, "max_fst"), bench.number(&format!("SELECT max(fst) FROM fst WHERE {inside}")));
    assert_eq!(
        bench.cells("SELECT max(isafe) FROM locus_snps WHERE locus = 1 AND isafe_rank = 1"),
        bench.cells(&format!("SELECT max(isafe) FROM fine_map WHERE population = '{population}' AND {inside}"))
    );

    let columns = "chrom, start_pos, end_pos, peak_pos, score, q_value, genes";
    assert_eq!(
        bench.cells(&format!("SELECT population, {columns} FROM candidates WHERE rank = 1")),
        bench.cells(&format!("SELECT populations, {columns} FROM loci WHERE rank = 1"))
    );
    assert!(bench.read("lake/report.html").contains(&format!("favoured in {population}")));

    // New evidence withdraws the loci, and until they are made again nothing is claimed.
    bench.sh("env");
    assert_eq!(bench.cells("SELECT count(*) > 0, count(q_value) FROM candidates"), "true 0");

    bench.sh("env --contrast first=A --contrast second=B");
    bench.sh("loci");
    assert_eq!(
        bench.cells("SELECT covariate, max_log10_bf FROM loci WHERE rank = 1"),
        bench.cells(&format!("SELECT covariate, log10_bf FROM bayes_factors WHERE {inside} ORDER BY 2 DESC LIMIT 1"))
    );
}

#[test]
fn a_neutral_genome_has_no_claim_and_scan_says_so() {
    let bench = imported(&on_lines(|line| !line.starts_with("c6")));
    assert!(bench.sh("scan --only loci").0.contains("No locus is significant"));
    assert!(bench.read("lake/report.html").contains("No locus is significant"));
    assert_eq!(bench.cells("SELECT count(*) > 0, min(q_value) > 0.05 FROM candidates"), "true true");
}

#[test]
fn threads_and_shards_change_no_value() {
    let bench = imported(&STUDY.vcf);
    bench.sh("loci --threads 1 --run one");
    ["1/2", "2/2"].into_iter().for_each(|shard| drop(bench.sh(&format!("loci --shard {shard} --run many"))));
    bench.sh("loci --threads 3 --run many");
    assert!(loci_of_run(&bench, "one").contains("c6"));
    assert_eq!(loci_of_run(&bench, "one"), loci_of_run(&bench, "many"));
}

#[test]
fn tracts_place_the_sweep_of_one_population_whatever_the_threads_and_shards() {
    let bench = imported(&STUDY.vcf);
    let loci = format!("loci --populations {}", NAMES[STUDY.planted.populations[0]]);
    bench.sh(&format!("{loci} --threads 1"));
    assert_eq!(bench.summary("loci")["placed_by_tracts"], bench.number("SELECT least(count(*), 20) FROM loci") as u64);
    let locus = &bench.sql("SELECT * FROM loci WHERE chrom = 'c6' ORDER BY rank")[0];
    assert!((number(locus, "start_pos")..=number(locus, "end_pos")).contains(&(STUDY.planted.pos as f64)), "{locus:?}");

    ["1/2", "2/2"].into_iter().for_each(|shard| drop(bench.sh(&format!("{loci} --shard {shard} --run many"))));
    bench.sh(&format!("{loci} --threads 3 --run many"));
    assert_eq!(loci_of_run(&bench, "default"), loci_of_run(&bench, "many"));
}

#[test]
fn unphased_inbred_and_tetraploid_calls_find_the_sweep() {
    type Edit = fn(&str) -> String;
    let cases: [(Edit, &str); 3] = [
        (|call| call.replace('|', "/"), "counts-several"),
        (|call| format!("{0}/{0}", &call[..1]), "phased-several"),
        (|call| format!("{call}/{call}").replace('|', "/"), "counts-several"),
    ];
    for (edit, model) in cases {
        let bench = imported(&edit_vcf(&STUDY.vcf, |_, calls| {
            calls.iter_mut().for_each(|call| *call = edit(call));
            true
        }));
        bench.sh("loci");
        assert_eq!(bench.summary("loci")["model"], model);
        assert_is_the_sweep(&bench.sql("SELECT * FROM loci WHERE rank = 1")[0]);
    }
}

#[test]
fn a_short_input_still_ranks_the_sweep_first() {
    let bench = imported(&on_lines(|line| line.starts_with("c6")));
    assert!(bench.sh("loci").1.contains("its own control"));
    assert_is_the_sweep(&bench.sql("SELECT * FROM loci WHERE rank = 1")[0]);
}

#[test]
fn sparse_data_get_their_loci_from_single_sites() {
    let mut last = 0;
    let bench = imported(&edit_vcf(&STUDY.vcf, |pos, calls| {
        let is_common = calls.iter().filter(|call| call.contains('1')).count() * 5 > calls.len();
        is_common && std::mem::replace(&mut last, *pos / 6000) != last
    }));
    bench.refuses("loci", "nor has any single site a p-value");
    bench.sh("scan --only env,loci");
    let best =
        &bench.sql("SELECT chrom, pos, p_value FROM xtx WHERE p_value IS NOT NULL ORDER BY p_value, site LIMIT 1")[0];
    let locus = &bench.sql("SELECT * FROM loci WHERE rank = 1")[0];
    assert_eq!([&locus["chrom"], &locus["peak_pos"], &locus["kind"]], [&best["chrom"], &best["pos"], "xtx"]);
    let expected = number(best, "p_value") * bench.number("SELECT count(p_value) FROM xtx");
    assert_close(number(locus, "score"), -expected.log10(), 1e-9);

    bench.sh("scan --only env,ihs,loci");
    assert_eq!(bench.summary("loci")["site_tests"], serde_json::json!(["xtx", "ihs"]));
    let beside_ihs = bench.number("SELECT max(score) FROM loci WHERE kind = 'xtx'");
    assert_close(beside_ihs, -(2.0 * expected).log10(), 1e-9);
    assert_eq!(
        bench.cells("SELECT count(*) > 0, count(*) = count(populations) FROM loci WHERE kind = 'ongoing'"),
        "true true"
    );
}

#[test]
fn a_paralog_that_collapsed_in_one_batch_is_no_locus() {
    let mut last = 0;
    let sparse = edit_vcf(&STUDY.vcf, |pos, _| std::mem::replace(&mut last, *pos / 6000) != last);
    let each = STUDY.popmap.lines().count() / NAMES.len();
    let with_site = |calls_of_first: [&str; 2]| {
        let calls = (0..each * NAMES.len()).map(|at| if at < each { calls_of_first[at % 2] } else { "0|0" });
        let record = format!("c7\t1\t.\tA\tG\t.\t.\t.\tGT\t{}\n", calls.collect::<Vec<_>>().join("\t"));
        let bench = imported(&(sparse.clone() + &record));
        bench.sh("scan --only env,loci");
        bench.number("SELECT count(*) FROM loci WHERE chrom = 'c7'")
    };
    // The same frequencies, so the same XtX.
    assert_eq!([with_site(["0|0", "1|1"]), with_site(["0|1", "0|1"])], [1.0, 0.0]);
}
