//! Sweep sharing, from a VCF to its tables and its figure.

use std::fmt::Write;
use std::sync::LazyLock;

use sweeplake::simulate::species::{Faults, Snp, Species, Spread};
use sweeplake_core::kernel::bits;

use crate::support::{Bench, assert_close, number};

/// One name has a comma, as the lists of `loci` do.
const NAMES: [&str; 3] = ["A", "B, north", "C"];
const SPREADS: [Spread; 3] = [Spread::Descent, Spread::Convergence, Spread::Private];
const SEED: u64 = 44;

struct Study {
    vcf: String,
    popmap: String,
    /// For each of `SPREADS`, the populations in which the allele is common. Its chromosome has the spread's name.
    swept: Vec<String>,
}

/// The populations' samples take turns, so that none has a run of its own in the bit planes.
static STUDY: LazyLock<Study> = LazyLock::new(|| {
    let mut species = Species::related(SEED, NAMES.len(), 0.0);
    species.faults = Faults::default();
    species.recombination_rate = 1e-8;
    let count = species.haplotypes() / 2;
    let samples: Vec<String> = (0..count).map(|sample| format!("s{sample}")).collect();
    let mut vcf = crate::support::vcf(&samples.join(" "), &[]).trim_end().to_string() + "\n";
    let mut add = |chrom: String, snps: &[Snp]| {
        for snp in snps {
            write!(vcf, "{chrom}\t{}\t.\tA\tG\t.\t.\t.\tGT", snp.pos).unwrap();
            for first in (0..count).map(|sample| species.populations[sample % 3].start + sample / 3 * 2) {
                let [one, other] = [first, first + 1].map(|own| ['0', '1'][usize::from(bits::get(&snp.derived, own))]);
                vcf.extend(['\t', one, '|', other]);
            }
            vcf.push('\n');
        }
    };
    (0..6).for_each(|index| add(format!("c{index}"), &species.chromosome(index, 2e6, None).snps));
    let mut swept = Vec::new();
    for (index, spread) in (0..).zip(SPREADS) {
        let own = species.swept(index, 2e6, spread).unwrap();
        add(format!("{spread:?}"), &own.snps);
        let common = NAMES.iter().zip(&own.frequencies).filter(|(_, frequency)| **frequency > 0.1);
        swept.push(common.map(|(&name, _)| name).collect::<Vec<_>>().join(","));
    }
    let line = |(sample, name): (usize, &String)| format!("{name}\t{}\n", NAMES[sample % 3]);
    Study { vcf, popmap: samples.iter().enumerate().map(line).collect(), swept }
});

fn imported(vcf: &str) -> Bench {
    let bench = Bench::new();
    bench.write("in.vcf", vcf);
    bench.write("map.tsv", &STUDY.popmap);
    bench.sh("import in.vcf --popmap map.tsv");
    bench
}

#[track_caller]
fn assert_tells_the_histories(bench: &Bench) {
    for ((spread, swept), pattern) in SPREADS.iter().zip(&STUDY.swept).zip(["one origin", "convergent", "private"]) {
        let found = bench.cells(&format!("SELECT pattern, swept FROM sharing WHERE chrom = '{spread:?}'"));
        assert_eq!(found, format!("{pattern} {swept}"));
    }
}

#[test]
fn scan_tells_one_origin_from_two_and_counts_them_for_the_pairs() {
    let bench = imported(&STUDY.vcf);
    bench.sh("scan --only sharing");
    assert_tells_the_histories(&bench);

    let counted = "SELECT a.population AS x, b.population AS y, count(*) FILTER (WHERE a.status = 'swept') AS in_a, \
         count(*) FILTER (WHERE b.status = 'swept') AS in_b, count(*) FILTER (WHERE a.haplotype = b.haplotype) AS same, \
         count(*) FILTER (WHERE a.haplotype <> b.haplotype) AS different \
         FROM sharing_populations AS a JOIN sharing_populations AS b ON a.locus = b.locus AND a.population < b.population \
         WHERE a.status <> 'unclear' AND b.status <> 'unclear' GROUP BY 1, 2 ORDER BY 1, 2";
    let columns = "population_a, population_b, swept_a, swept_b, same_haplotype, different_haplotypes";
    assert_eq!(bench.cells(&format!("SELECT {columns} FROM sharing_pairs ORDER BY 1, 2")), bench.cells(counted));
    let fst = |table: &str| bench.cells(&format!("SELECT fst FROM {table} ORDER BY population_a, population_b"));
    assert_eq!(fst("sharing_pairs"), fst("fst_pairs"));

    // The differences of two whole populations are their dxy, over the sites that analyses use.
    let pair =
        &bench.sql("SELECT * FROM sharing_haplotypes WHERE chrom = 'Convergence' AND haplotypes = 'different'")[0];
    let alt = |side: &str| format!("avg(frequency) FILTER (WHERE population = '{}')", pair[side]);
    let dxy = format!(
        "SELECT sum(p + q - 2 * p * q) FROM (SELECT {} AS p, {} AS q FROM (SELECT site, population, \
         sum(CASE allele WHEN 'G' THEN 1.0 * \"count\" ELSE 0.0 END) / sum(\"count\") AS frequency FROM allele_counts \
         WHERE chrom = 'Convergence' AND pos BETWEEN {} AND {} AND site IN (SELECT site FROM fst) GROUP BY 1, 2) GROUP BY site)",
        alt("population_a"),
        alt("population_b"),
        pair["start_pos"],
        pair["end_pos"]
    );
    assert_close(number(pair, "differences"), bench.number(&dxy), 1e-3);

    let page = bench.read("lake/report.html");
    assert!(page.contains("id=\"sharing-loci\"") && page.contains("id=\"sharing-pairs\""));
    bench.sh("plot --sharing --populations A,C -o sharing.svg");
    let figure = bench.read("sharing.svg");
    assert!(figure.contains("Convergence:") && figure.contains(">C<") && !figure.contains("north"), "{figure}");

    // It goes with the loci that it was made from.
    bench.sh("pbs");
    assert_eq!(bench.cells("SELECT count(*) FROM sharing"), "0");
    bench.refuses("plot --sharing -o sharing.svg", "run `sweeplake sharing`");
}

#[test]
fn it_needs_no_phase() {
    let bench = imported(&STUDY.vcf.replace("1|0", "0|1").replace('|', "/"));
    bench.sh("sharing");
    assert_tells_the_histories(&bench);
}

#[test]
fn it_says_why_one_population_or_sparse_sites_will_not_do() {
    let kept = STUDY.vcf.split_inclusive('\n').enumerate().filter(|(at, line)| line.starts_with('#') || at % 40 == 0);
    let bench = imported(&kept.map(|(_, line)| line).collect::<String>());
    bench.sh("scan --only fst,env,loci");
    bench.refuses("sharing", "no locus has the SNPs around it");
    bench.refuses("sharing --populations A", "fewer than two");
    bench.refuses("sharing --loci 0", "--loci is from 1");
}
