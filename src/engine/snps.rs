//! Biallelic SNPs, as the classic scans read them: as counts, or as haplotypes gathered by contig.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray};
use sweeplake_core::kernel::bits;

use super::{Context, Haplotype, Picker};
use crate::error::WithPath;
use crate::method::snps::{Ancestral, Block, Counts, Site, Source};
use crate::sites::{AlleleCounts, Alleles, Calls, Genotypes};
use crate::table::{Columns, value};
use crate::{Error, Result};

/// A contig's haplotypes move to a file in blocks of this size, so that memory does not grow with its length.
const BLOCK_BYTES: usize = 4 << 20;

/// The biallelic SNPs of a batch.
pub struct Snps<'a> {
    alleles: Alleles<'a>,
    pub counts: AlleleCounts<'a>,
    sites: &'a [i64],
    positions: &'a [i64],
    ancestral: &'a StringArray,
}

#[derive(Clone, Copy, Debug)]
pub struct Snp {
    pub row: usize,
    /// Its id is the column `site`.
    pub site: Site,
    /// The index of its second allele. The record's others are placeholders, and calls of them count as missing.
    alt: usize,
}

impl<'a> Snps<'a> {
    pub fn columns() -> Vec<&'static str> {
        [&["site", "ancestral"], Alleles::COLUMNS, AlleleCounts::COLUMNS].concat()
    }

    /// With those that [`ContigHaplotypes`] needs.
    pub fn columns_with_calls() -> Vec<&'static str> {
        [&Self::columns(), Genotypes::COLUMNS].concat()
    }

    pub fn new(cx: &Context, batch: &'a RecordBatch) -> Result<Self> {
        Ok(Self {
            alleles: Alleles::new(batch)?,
            counts: AlleleCounts::new(batch, cx.selection.cohort.populations.len())?,
            sites: batch.integers("site")?,
            positions: batch.integers("pos")?,
            ancestral: batch.texts("ancestral")?,
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = Snp> {
        self.among(0..self.sites.len())
    }

    pub fn among(&self, rows: Range<usize>) -> impl Iterator<Item = Snp> {
        rows.filter_map(|row| {
            let (reference, alt, other) = self.alleles.pair(row)?;
            let ancestral = match value(self.ancestral, row) {
                Some(text) if text == reference => Ancestral::Ref,
                Some(text) if text == other => Ancestral::Alt,
                _ => Ancestral::Unknown,
            };
            let site = Site { id: self.sites[row] as u64, pos: self.positions[row], cm: None, ancestral };
            (reference.len() == 1 && other.len() == 1).then_some(Snp { row, site, alt })
        })
    }

    #[inline]
    pub fn counts(&self, snp: &Snp, population: usize) -> Counts {
        let copies = self.counts.of(snp.row, population);
        let [reference, alt] = [0, snp.alt].map(|allele| copies.get(allele).copied().unwrap_or(0));
        Counts { alt, called: reference + alt }
    }
}

/// The haplotypes of one population that a scan follows.
#[derive(Clone, Debug)]
pub struct Sampled {
    pub population: usize,
    /// If not, they are diploids' two copies side by side, in an order that means nothing.
    pub phased: bool,
    picker: Arc<Picker>,
    /// The samples that they come from.
    samples: usize,
}

impl Sampled {
    /// With fewer, haplotype homozygosity and the frequency spectrum are mostly noise.
    pub const LEAST: usize = 10;

    /// From the samples that are called at over half of the records. `unphased` ignores any phase.
    pub fn new(cx: &Context, population: usize, unphased: bool) -> Result<Self> {
        cx.require_calls()?;
        let panel = cx.panel(cx.survey(super::Coverage::Any)?, population, 0.5);
        // Haploids and inbred lines need no phase, so where they are the most, they stand without the unphased.
        let has_phase = panel.phased && !unphased;
        let phased = has_phase || panel.lone.len() > 2 * panel.diploids.len();
        let diploids = if has_phase || !phased { &panel.diploids[..] } else { &[] };
        let lone = if phased { &panel.lone[..] } else { &[] };
        let pairs = diploids.iter().flat_map(|&sample| Haplotype::pair_of(sample));
        let haplotypes: Vec<_> = pairs.chain(lone.iter().map(|&sample| Haplotype::lone(sample))).collect();
        if haplotypes.len() < Self::LEAST {
            return Err(Error::Unsupported(format!("it needs {} haplotypes of a population", Self::LEAST)));
        }
        let picker = Arc::new(Picker::new(&haplotypes, cx.selection.cohort.samples.len()));
        Ok(Self { population, phased, picker, samples: diploids.len() + lone.len() })
    }

    /// For a scan that has no unphased form.
    pub fn phased(cx: &Context, population: usize) -> Result<Self> {
        let unphased = || Error::Unsupported("it needs phased genotypes, which Beagle or SHAPEIT can make".into());
        Some(Self::new(cx, population, false)?).filter(|sampled| sampled.phased).ok_or_else(unphased)
    }

    pub fn count(&self) -> usize {
        self.picker.count
    }
}

/// Gathers a population's haplotypes along a contig, and then gives them to a scan.
pub struct ContigHaplotypes<'a> {
    sampled: Sampled,
    scratch: &'a Path,
    /// The SNPs after those in the file.
    block: Block,
    file: Option<File>,
    in_file: usize,
    /// The SNPs that have calls, and how many of those each haplotype lacks.
    called: u64,
    gaps: Vec<u64>,
    has_missing: bool,
    /// Set by [`Self::close`], if it leaves any haplotype out.
    kept: Option<Vec<usize>>,
    alt: Vec<u64>,
    missing: Vec<u64>,
}

impl<'a> ContigHaplotypes<'a> {
    pub fn new(cx: &'a Context, sampled: &Sampled) -> Self {
        Self::empty(sampled.clone(), cx.scratch())
    }

    fn empty(sampled: Sampled, scratch: &'a Path) -> Self {
        let words = vec![0; bits::words(sampled.count())];
        Self {
            scratch,
            block: Block::new(sampled.count()),
            file: None,
            in_file: 0,
            called: 0,
            gaps: vec![0; sampled.count()],
            has_missing: false,
            kept: None,
            alt: words.clone(),
            missing: words,
            sampled,
        }
    }

    pub fn population(&self) -> usize {
        self.sampled.population
    }

    /// Where most samples have no call, none counts: filled in, the SNP would lengthen every haplotype.
    pub fn push(&mut self, snps: &Snps, snp: &Snp, calls: &Calls) -> Result<()> {
        let Sampled { picker, population, samples, .. } = &self.sampled;
        let (alt, missing) = (&mut self.alt, &mut self.missing);
        if 2 * (snps.counts.tally(snp.row, *population).individuals as usize) < *samples {
            alt.fill(0);
            missing.fill(u64::MAX);
        } else {
            picker.pick(calls, snp.alt, alt, missing);
            if snps.counts.alleles(snp.row) > 2 {
                let others = |copy, word| !calls.carriers(0, copy, word) & !calls.carriers(snp.alt, copy, word);
                picker.each_among(calls, others, |place| bits::set(missing, place));
            }
            bits::each(missing, |place| self.gaps[place] += 1);
            self.called += 1;
        }
        self.has_missing |= missing.iter().any(|&word| word != 0);
        self.block.push(snp.site, alt, missing);
        if self.block.bytes().len() >= BLOCK_BYTES {
            let file = self.file.take().map_or_else(|| tempfile::tempfile_in(self.scratch), Ok).at(self.scratch)?;
            self.file.insert(file).write_all(self.block.bytes()).at(self.scratch)?;
            self.in_file += self.block.snps();
            self.block.clear();
        }
        Ok(())
    }

    /// Takes the contig, and starts the next. It leaves out the haplotypes that lack most of its SNPs, such as a
    /// male's second X, and is `None` if too few are left.
    pub fn close(&mut self) -> Option<Self> {
        let mut contig = std::mem::replace(self, Self::empty(self.sampled.clone(), self.scratch));
        let is_called = |place: usize| 2 * contig.gaps[place] < contig.called;
        let stays = |&place: &usize| is_called(place) && (contig.sampled.phased || is_called(place ^ 1));
        let kept: Vec<usize> = (0..contig.gaps.len()).filter(stays).collect();
        let enough = kept.len() >= Sampled::LEAST;
        contig.kept = (kept.len() < contig.gaps.len()).then_some(kept);
        enough.then_some(contig)
    }

    fn read_all(&self, snps: Range<usize>, block: &mut Block) -> Result<()> {
        let size = self.block.record_bytes();
        let stored = self.in_file.clamp(snps.start, snps.end) - snps.start;
        let (early, late) = block.bytes_to_fill(snps.len()).split_at_mut(stored * size);
        if let Some(file) = &self.file {
            file.read_exact_at(early, (snps.start * size) as u64).at(self.scratch)?;
        }
        late.copy_from_slice(&self.block.bytes()[snps.start.saturating_sub(self.in_file) * size..][..late.len()]);
        Ok(())
    }
}

impl Source for ContigHaplotypes<'_> {
    type Error = Error;

    fn haplotypes(&self) -> usize {
        self.kept.as_ref().map_or(self.gaps.len(), Vec::len)
    }

    fn snps(&self) -> usize {
        self.in_file + self.block.snps()
    }

    fn has_missing(&self) -> bool {
        self.has_missing
    }

    fn read(&self, snps: Range<usize>, block: &mut Block) -> Result<()> {
        let Some(kept) = &self.kept else { return self.read_all(snps, block) };
        let mut all = Block::new(self.gaps.len());
        self.read_all(snps, &mut all)?;
        let narrowed = |set| bits::from_members(kept.len(), (0..kept.len()).filter(|&at| bits::get(set, kept[at])));
        block.clear();
        for snp in (0..all.snps()).map(|snp| all.get(snp)) {
            block.push(snp.site, &narrowed(snp.alt), &narrowed(snp.missing));
        }
        Ok(())
    }
}
