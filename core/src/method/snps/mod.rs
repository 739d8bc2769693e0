//! One population's biallelic SNPs on one contig, as the classic scans read them.
//!
//! Push each SNP to a [`Block`], in order of position, whether it segregates or not: each scan chooses its own. A
//! short contig can be scanned there. For a long one, append [`Block::bytes`] to a file and [`Block::clear`] the block
//! now and then, and give the scan a [`Source`] that reads the file into [`Block::bytes_to_fill`].
//!
//! Haplotypes may come from individuals of any ploidy. Leave out those that the contig lacks, such as a male's second
//! X: a scan would fill them in as copies of others.

mod fill;

use std::ops::Range;

pub(super) use fill::Filler;

use crate::kernel::{bits, multiversion};

/// Which allele is the ancestral one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ancestral {
    #[default]
    Unknown,
    Ref,
    Alt,
}

/// Where a SNP is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Site {
    /// The caller's number for it, which comes back with its scores.
    pub id: u64,
    /// In bases. Positions may tie.
    pub pos: i64,
    /// Its place on the genetic map. All of a contig's SNPs have one, and they never fall; or else the rate is 1 cM/Mb.
    pub cm: Option<f64>,
    pub ancestral: Ancestral,
}

/// A population's alleles at a biallelic site.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Copies of ALT, at most `called`.
    pub alt: u32,
    pub called: u32,
}

impl Counts {
    /// Copies of the rarer allele.
    pub fn minor(self) -> u32 {
        self.alt.min(self.called - self.alt)
    }

    pub fn segregates(self) -> bool {
        self.minor() > 0
    }

    /// Copies of the derived allele, if it is known.
    pub fn derived(self, ancestral: Ancestral) -> Option<u32> {
        match ancestral {
            Ancestral::Unknown => None,
            Ancestral::Ref => Some(self.alt),
            Ancestral::Alt => Some(self.called - self.alt),
        }
    }

    /// The share of the called alleles that so many copies are.
    pub fn share(self, copies: u32) -> f64 {
        f64::from(copies) / f64::from(self.called)
    }
}

impl std::ops::Add for Counts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { alt: self.alt + other.alt, called: self.called + other.called }
    }
}

/// A SNP of a [`Block`].
#[derive(Clone, Copy, Debug)]
pub struct Snp<'a> {
    pub site: Site,
    pub counts: Counts,
    /// The haplotypes that are called and carry ALT.
    pub alt: &'a [u64],
    pub missing: &'a [u64],
}

/// A contig's SNPs in order of position, wherever they are stored. A scan passes over them at most twice.
pub trait Source {
    type Error;

    /// At least one.
    fn haplotypes(&self) -> usize;

    fn snps(&self) -> usize;

    /// Whether any call is missing.
    fn has_missing(&self) -> bool;

    /// Replaces the SNPs of `block` by these.
    fn read(&self, snps: Range<usize>, block: &mut Block) -> Result<(), Self::Error>;
}

/// SNPs in memory, as records of one size.
#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    haplotypes: usize,
    /// For each SNP: id, position, cM or NaN, ancestral allele, ALT count and called count; then the two bitsets.
    words: Vec<u64>,
}

const HEADER_WORDS: usize = 6;

impl Block {
    /// No SNPs yet, of at least one haplotype.
    pub fn new(haplotypes: usize) -> Self {
        Self { haplotypes: haplotypes.max(1), words: Vec::new() }
    }

    /// Appends a SNP. Both bitsets have a bit for each haplotype, but `missing` may be empty if no call is.
    pub fn push(&mut self, site: Site, alt: &[u64], missing: &[u64]) {
        let start = self.words.len();
        self.words.resize(start + self.record_words(), 0);
        let (header, sets) = self.words[start..].split_at_mut(HEADER_WORDS);
        let counts = copy_and_count(self.haplotypes, alt, missing, sets);
        let cm = site.cm.unwrap_or(f64::NAN).to_bits();
        let pos = site.pos.cast_unsigned();
        header.copy_from_slice(&[site.id, pos, cm, site.ancestral as u64, counts.alt.into(), counts.called.into()]);
    }

    #[inline]
    pub fn get(&self, snp: usize) -> Snp<'_> {
        let (header, sets) = self.words[snp * self.record_words()..][..self.record_words()].split_at(HEADER_WORDS);
        let (alt, missing) = sets.split_at(sets.len() / 2);
        let site = Site {
            id: header[0],
            pos: header[1].cast_signed(),
            cm: Some(f64::from_bits(header[2])).filter(|cm| !cm.is_nan()),
            ancestral: const { &[Ancestral::Unknown, Ancestral::Ref, Ancestral::Alt] }[header[3] as usize],
        };
        Snp { site, counts: Counts { alt: header[4] as u32, called: header[5] as u32 }, alt, missing }
    }

    pub fn clear(&mut self) {
        self.words.clear();
    }

    /// The bytes that one SNP takes.
    pub fn record_bytes(&self) -> usize {
        8 * self.record_words()
    }

    /// The records, to store.
    pub fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.words)
    }

    /// Makes the block `snps` long, and returns its records to be overwritten by stored ones.
    pub fn bytes_to_fill(&mut self, snps: usize) -> &mut [u8] {
        self.words.resize(snps * self.record_words(), 0);
        bytemuck::cast_slice_mut(&mut self.words)
    }

    fn record_words(&self) -> usize {
        HEADER_WORDS + 2 * bits::words(self.haplotypes)
    }
}

multiversion! {
    /// Copies both bitsets to `sets`, without stray bits, and counts them.
    fn copy_and_count(haplotypes: usize, alt: &[u64], missing: &[u64], sets: &mut [u64]) -> Counts {
        let (alt_copy, missing_copy) = sets.split_at_mut(sets.len() / 2);
        let mut counts = Counts::default();
        for (index, (alt_copy, missing_copy)) in alt_copy.iter_mut().zip(missing_copy).enumerate() {
            let all = bits::full_word(haplotypes, index);
            let called = all & !missing.get(index).unwrap_or(&0);
            *alt_copy = alt[index] & called;
            *missing_copy = all ^ called;
            counts = counts + Counts { alt: alt_copy.count_ones(), called: called.count_ones() };
        }
        counts
    }
}

impl Source for Block {
    type Error = crate::Error;

    fn haplotypes(&self) -> usize {
        self.haplotypes
    }

    fn snps(&self) -> usize {
        self.words.len() / self.record_words()
    }

    fn has_missing(&self) -> bool {
        (0..self.snps()).any(|snp| (self.get(snp).counts.called as usize) < self.haplotypes)
    }

    fn read(&self, snps: Range<usize>, block: &mut Block) -> crate::Result<()> {
        let records = &self.bytes()[snps.start * self.record_bytes()..snps.end * self.record_bytes()];
        block.bytes_to_fill(snps.len()).copy_from_slice(records);
        Ok(())
    }
}

/// Reads a source from its first SNP to its last.
pub(super) struct Reader<'a, S> {
    source: &'a S,
    block: Block,
    held: Range<usize>,
    next: usize,
}

impl<'a, S: Source> Reader<'a, S> {
    const BLOCK_BYTES: usize = 1 << 17;

    pub fn new(source: &'a S) -> Self {
        Self { source, block: Block::new(source.haplotypes()), held: 0..0, next: 0 }
    }

    #[inline(always)]
    pub fn next(&mut self) -> Result<Option<Snp<'_>>, S::Error> {
        if self.next == self.held.end {
            let end = self.source.snps().min(self.next + Self::BLOCK_BYTES.div_ceil(self.block.record_bytes()));
            if end == self.next {
                return Ok(None);
            }
            self.held = self.next..end;
            self.source.read(self.held.clone(), &mut self.block)?;
        }
        self.next += 1;
        Ok(Some(self.block.get(self.next - 1 - self.held.start)))
    }
}
