//! A population's biallelic SNPs, read from sites into the form that the classifier takes.

use std::ops::Range;

use arrow::array::RecordBatch;

use crate::engine::{Picker, SpillWriter, Survey};
use crate::simulate::scenario::fill_missing;
use crate::sites::{Alleles, Calls, Genotypes};
use crate::table::{Columns, contig_runs, value};
use crate::{Haplotypes, Result};
use sweeplake_core::kernel::bits;
use sweeplake_core::kernel::random::stream;

/// A SNP with a larger share of its haplotypes missing is dropped; the others are filled.
const MAX_MISSING: f64 = 0.3;

#[derive(Clone, Debug)]
pub(super) struct SnpReader<'a> {
    pub survey: &'a Survey,
    pub picker: Picker,
    pub min_minor_count: usize,
    /// Make allele 1 the derived one, and drop the SNPs where that is not known.
    pub polarise: bool,
    pub seed: u64,
}

/// The SNPs read so far from one contig.
#[derive(Clone, Debug)]
pub(super) struct Snps {
    pub haplotypes: Haplotypes,
    pub sites: Vec<i64>,
    pub tally: SnpCounts,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct SnpCounts {
    pub kept: u64,
    pub too_missing: u64,
    pub unpolarised: u64,
    /// Alleles that were filled in the SNPs kept.
    pub filled: u64,
}

impl SnpCounts {
    /// As the result's summary has them.
    pub const NAMES: [&str; 4] = ["used", "too_missing", "unpolarised", "alleles_filled"];

    pub fn count(self, out: &mut SpillWriter) {
        let counts = [self.kept, self.too_missing, self.unpolarised, self.filled];
        Self::NAMES.into_iter().zip(counts).for_each(|(name, count)| out.count(name, count));
    }
}

impl Snps {
    pub fn new(haplotypes: usize) -> Self {
        Self { haplotypes: Haplotypes::new(haplotypes), sites: Vec::new(), tally: SnpCounts::default() }
    }

    pub fn append(&mut self, other: Self) {
        for (snp, &position) in other.haplotypes.positions().iter().enumerate() {
            self.haplotypes.push(position).copy_from_slice(other.haplotypes.row(snp));
        }
        self.sites.extend(other.sites);
        self.tally.kept += other.tally.kept;
        self.tally.too_missing += other.tally.too_missing;
        self.tally.unpolarised += other.tally.unpolarised;
        self.tally.filled += other.tally.filled;
    }

    pub fn discard_first(&mut self, count: usize) {
        self.haplotypes.retain(|snp, _| snp >= count);
        self.sites.drain(..count);
    }
}

impl<'a> SnpReader<'a> {
    pub fn columns() -> Vec<&'static str> {
        [&["site", "chrom", "pos", "ancestral"], Alleles::COLUMNS, Genotypes::COLUMNS].concat()
    }

    /// The stretches of a batch on the contigs that are scanned.
    pub fn runs(&self, batch: &RecordBatch) -> Result<Vec<(&'a str, Range<usize>)>> {
        let scanned = |(chrom, rows)| Some((self.survey.contigs.get_key_value::<str>(chrom)?.0.as_str(), rows));
        Ok(contig_runs(batch.texts("chrom")?).filter_map(scanned).collect())
    }

    /// Appends the rows at which the chosen haplotypes have just two alleles, each a single base.
    pub fn read(&self, batch: &RecordBatch, rows: Range<usize>, snps: &mut Snps) -> Result<()> {
        let (alleles, genotypes) = (Alleles::new(batch)?, Genotypes::new(batch, self.survey.profiles.len())?);
        let (sites, positions, ancestral) =
            (batch.integers("site")?, batch.integers("pos")?, batch.texts("ancestral")?);
        let (n, mut calls) = (self.picker.count, Calls::default());
        let (mut row_bits, mut missing) = (vec![0; bits::words(n)], vec![0; bits::words(n)]);
        for row in rows {
            genotypes.load(row, &mut calls);
            if calls.depth() == 0 || !alleles.is_single_base(row) {
                continue;
            }
            let (first, second) = match alleles.bases(row) {
                Some([reference, alt]) => ((0, reference), (1, alt)),
                None => {
                    let mut present =
                        alleles.of(row).enumerate().filter(|&(allele, _)| self.picker.copies(&calls, allele) > 0);
                    match (present.next(), present.next(), present.next()) {
                        (Some(first), Some(second), None)
                            if [first.1, second.1].iter().all(|text| text.len() == 1 && *text != "*") =>
                        {
                            (first, second)
                        }
                        _ => continue,
                    }
                }
            };
            self.picker.pick(&calls, second.0, &mut row_bits, &mut missing);
            let (carriers, unknown) = (bits::size(&row_bits), bits::size(&missing) as u32);
            if carriers == 0 || carriers + unknown as usize == n {
                continue;
            }
            if f64::from(unknown) > MAX_MISSING * n as f64 {
                snps.tally.too_missing += 1;
                continue;
            }
            match value(ancestral, row).filter(|_| self.polarise) {
                Some(ancestral) if ancestral == second.1 => {
                    self.picker.pick(&calls, first.0, &mut row_bits, &mut missing)
                }
                ancestral if self.polarise && ancestral != Some(first.1) => {
                    snps.tally.unpolarised += 1;
                    continue;
                }
                _ => {}
            }
            if unknown > 0 {
                fill_missing(&mut row_bits, &missing, n, &mut stream(self.seed, "fill", positions[row] as u64));
            }
            let copies = bits::size(&row_bits);
            if copies.min(n - copies) >= self.min_minor_count {
                snps.haplotypes.push(positions[row] as f64).copy_from_slice(&row_bits);
                snps.sites.push(sites[row]);
                snps.tally.kept += 1;
                snps.tally.filled += u64::from(unknown);
            }
        }
        Ok(())
    }
}
