//! Simulated haplotypes as ms output or as VCF.

use std::fmt::Write;

use crate::Haplotypes;
use crate::kernel::bits;

fn digit(haplotypes: &Haplotypes, snp: usize, haplotype: usize) -> char {
    if bits::get(haplotypes.row(snp), haplotype) { '1' } else { '0' }
}

/// One replicate of a region of `length` bases, from its `//`.
pub fn ms_replicate(haplotypes: &Haplotypes, length: f64) -> String {
    let mut text = format!("\n//\nsegsites: {}\n", haplotypes.snps());
    if haplotypes.snps() > 0 {
        text += "positions:";
        haplotypes
            .positions()
            .iter()
            .for_each(|position| write!(text, " {:.9}", position / length).unwrap_or_default());
        for haplotype in 0..haplotypes.count() {
            text.push('\n');
            text.extend((0..haplotypes.snps()).map(|snp| digit(haplotypes, snp, haplotype)));
        }
        text.push('\n');
    }
    text
}

pub fn vcf_header(chromosomes: &[impl AsRef<str>], samples: &[String]) -> String {
    let contigs: String = chromosomes.iter().map(|name| format!("##contig=<ID={}>\n", name.as_ref())).collect();
    format!(
        "##fileformat=VCFv4.2\n##source=sweeplake {}\n{contigs}##INFO=<ID=AA,Number=1,Type=String,Description=\"Ancestral allele\">\n\
         ##FORMAT=<ID=GT,Number=1,Type=String,Description=\"Genotype\">\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t{}\n",
        crate::VERSION,
        samples.join("\t")
    )
}

/// Phased diploid records, with REF ancestral. Of two mutations at one base, only the first is written.
pub fn vcf_records(chrom: &str, haplotypes: &Haplotypes) -> String {
    let (mut text, mut last) = (String::new(), 0);
    for (snp, pos) in haplotypes.positions().iter().map(|position| *position as i64 + 1).enumerate() {
        if std::mem::replace(&mut last, pos) != pos {
            text += &format!("{chrom}\t{pos}\t.\tA\tT\t.\tPASS\tAA=A\tGT");
            text.extend(
                (0..haplotypes.count()).flat_map(|h| [if h % 2 == 0 { '\t' } else { '|' }, digit(haplotypes, snp, h)]),
            );
            text.push('\n');
        }
    }
    text
}
