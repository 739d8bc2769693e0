//! Simulated haplotypes as ms output or as VCF.

use std::fmt::Write;

use rand::RngExt;
use rayon::prelude::*;

use super::Out;
use crate::simulate::islands::{Drift, Islands};
use crate::{Haplotypes, Result, Session};
use sweeplake_core::kernel::bits;
use sweeplake_core::kernel::random::stream;

fn digit(haplotypes: &Haplotypes, snp: usize, haplotype: usize) -> char {
    if bits::get(haplotypes.row(snp), haplotype) { '1' } else { '0' }
}

/// One replicate of a region of `length` bases, from its `//`.
pub fn ms_replicate(haplotypes: &Haplotypes, length: f64) -> String {
    let snps = haplotypes.snps();
    let mut text = String::with_capacity(64 + (12 + haplotypes.count()) * (snps + 1));
    writeln!(text, "\n//\nsegsites: {snps}").unwrap_or_default();
    if snps == 0 {
        return text;
    }
    let mut text = (text + "positions:").into_bytes();
    for position in haplotypes.positions() {
        // Formatting a float to nine places takes several times as long.
        let mut billionths = (position / length * 1e9 + 0.5) as u32;
        let mut word = *b" 0.000000000";
        for place in [11, 10, 9, 8, 7, 6, 5, 4, 3, 1] {
            word[place] += (billionths % 10) as u8;
            billionths /= 10;
        }
        text.extend(word);
    }
    // A byte of each SNP gives the lines of eight haplotypes.
    let rows = haplotypes.rows(0..snps).chunks_exact(haplotypes.width());
    for first in (0..haplotypes.count()).step_by(8) {
        let bytes: Vec<u8> = rows.clone().map(|row| (row[first / 64] >> (first % 64)) as u8).collect();
        for bit in (0..(haplotypes.count() - first).min(8)).map(|bit| 1u8 << bit) {
            text.push(b'\n');
            text.extend(bytes.iter().map(|byte| b'0' + u8::from(byte & bit != 0)));
        }
    }
    text.push(b'\n');
    String::from_utf8(text).expect("it is ASCII")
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

/// Runs the island model, and writes its samples as GENEPOP. The loci are `neutral1`, … and then `selected1`, …
pub fn write_islands(session: &Session, model: &Islands, out: Out) -> Result<()> {
    let (loci, samples) = (model.all_loci() as usize, model.samples as usize);
    session.require_memory("the simulation", loci * (samples * size_of::<f32>() + 5))?;
    let (progress, drift) = (session.progress("Simulating the islands", loci as u64), Drift::new(2 * model.size));
    let mut frequencies = vec![0f32; loci * samples];
    frequencies.par_chunks_mut(samples).zip(0..loci).for_each(|(frequencies, locus)| {
        frequencies.iter_mut().zip(model.locus(&drift, session.seed, locus as u64)).for_each(|(to, p)| *to = p as f32);
        progress.inc(1);
    });
    writeln!(out, "sweeplake island model, seed {}: {}", session.seed, serde_json::to_string(model)?)?;
    for (kind, count) in [("neutral", model.loci), ("selected", model.selected)] {
        (1..=count).try_for_each(|number| writeln!(out, "{kind}{number}"))?;
    }
    for sample in 0..samples {
        writeln!(out, "Pop")?;
        let rng = &mut stream(session.seed, "island samples", sample as u64);
        for individual in 1..=model.individuals {
            let mut line = format!("pop{}_{individual} ,", sample + 1).into_bytes();
            for &p in frequencies[sample..].iter().step_by(samples) {
                let [first, second] = [(); 2].map(|()| if rng.random::<f32>() < p { b'1' } else { b'2' });
                line.extend([b' ', b'0', first, b'0', second]);
            }
            line.push(b'\n');
            out.write_all(&line)?;
        }
    }
    Ok(())
}
