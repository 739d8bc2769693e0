//! A stretch of biallelic SNPs in memory: what the simulator makes and the classifier reads.

use crate::kernel::bits;

/// In a word of a row, the first haplotype of each individual.
pub(crate) const FIRST_COPY: u64 = 0x5555_5555_5555_5555;

/// One bitset a SNP, with a bit for each haplotype. Haplotypes `2i` and `2i + 1` form individual `i`.
#[derive(Clone, Debug, PartialEq)]
pub struct Haplotypes {
    count: usize,
    positions: Vec<f64>,
    rows: Vec<u64>,
}

impl Haplotypes {
    /// `count` haplotypes, at least one, with no SNPs yet.
    pub fn new(count: usize) -> Self {
        Self { count: count.max(1), positions: Vec::new(), rows: Vec::new() }
    }

    /// The number of haplotypes.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The number of SNPs.
    pub fn snps(&self) -> usize {
        self.positions.len()
    }

    /// Words in a row.
    #[inline(always)]
    pub fn width(&self) -> usize {
        bits::words(self.count)
    }

    /// Positions in bases, in order. They may tie.
    pub fn positions(&self) -> &[f64] {
        &self.positions
    }

    /// The haplotypes that carry allele 1 at a SNP.
    #[inline(always)]
    pub fn row(&self, snp: usize) -> &[u64] {
        self.rows(snp..snp + 1)
    }

    /// The rows of several SNPs, end to end.
    #[inline(always)]
    pub fn rows(&self, snps: std::ops::Range<usize>) -> &[u64] {
        &self.rows[snps.start * self.width()..snps.end * self.width()]
    }

    /// Copies of allele 1 at a SNP.
    #[inline(always)]
    pub fn allele_count(&self, snp: usize) -> usize {
        bits::count(self.row(snp).iter().copied()) as usize
    }

    /// Appends a SNP and returns its row, all zero.
    pub fn push(&mut self, position: f64) -> &mut [u64] {
        let start = self.rows.len();
        self.positions.push(position);
        self.rows.resize(start + self.width(), 0);
        &mut self.rows[start..]
    }

    /// Keeps the SNPs for which `keep(index, row)` holds; it may also edit the row.
    pub fn retain(&mut self, mut keep: impl FnMut(usize, &mut [u64]) -> bool) {
        let (width, mut kept) = (self.width(), 0);
        for snp in 0..self.snps() {
            if keep(snp, &mut self.rows[snp * width..][..width]) {
                self.rows.copy_within(snp * width..(snp + 1) * width, kept * width);
                self.positions[kept] = self.positions[snp];
                kept += 1;
            }
        }
        self.positions.truncate(kept);
        self.rows.truncate(kept * width);
    }

    /// Keeps the SNPs whose rarer allele has at least `copies` copies.
    pub fn retain_minor_count(&mut self, copies: usize) {
        let count = self.count;
        self.retain(|_, row| {
            let ones = bits::count(row.iter().copied()) as usize;
            ones.min(count - ones) >= copies
        });
    }

    /// The SNP nearest a position, the first on a tie; `None` if there are no SNPs.
    pub fn nearest(&self, position: f64) -> Option<usize> {
        let distance = |snp: &usize| (self.positions[*snp] - position).abs();
        (0..self.snps()).min_by(|a, b| distance(a).total_cmp(&distance(b)))
    }
}
