//! Typed views of the columns of a `sites` batch.

use arrow::array::{AsArray, BinaryArray, RecordBatch, StringArray};
use arrow::datatypes::{ArrowNativeType, ArrowPrimitiveType, Float64Type, Int32Type};

use super::{Calls, PARTS_PER_COPY};
use crate::Result;
use crate::method::fst::Tally;
use crate::table::{Columns, value, wrong_type};

/// The text of each site's alleles.
#[derive(Clone, Copy, Debug)]
pub struct Alleles<'a> {
    reference: &'a StringArray,
    alternates: &'a StringArray,
}

impl<'a> Alleles<'a> {
    pub const COLUMNS: &'static [&'static str] = &["ref", "alt"];

    pub fn new(batch: &'a RecordBatch) -> Result<Self> {
        Ok(Self { reference: batch.texts("ref")?, alternates: batch.texts("alt")? })
    }

    /// A site's alleles, the reference first.
    pub fn of(&self, row: usize) -> impl Iterator<Item = &'a str> + use<'a> {
        let alternates = value(self.alternates, row).into_iter().flat_map(|list| list.split(','));
        std::iter::once(self.reference.value(row)).chain(alternates)
    }

    /// The one base of REF and of ALT, at the usual SNP.
    #[inline]
    pub fn bases(&self, row: usize) -> Option<[&'a str; 2]> {
        let bases = [self.reference.value(row), value(self.alternates, row)?];
        bases.iter().all(|base| matches!(base.as_bytes(), [b'A'..=b'Z'])).then_some(bases)
    }

    /// The reference, and the index and the text of the one other allele that is no placeholder.
    #[inline]
    pub fn pair(&self, row: usize) -> Option<(&'a str, usize, &'a str)> {
        if let Some([reference, other]) = self.bases(row) {
            return Some((reference, 1, other));
        }
        let mut alleles = self.of(row).enumerate().filter(|(_, text)| !Self::is_placeholder(text));
        match (alleles.next(), alleles.next(), alleles.next()) {
            (Some((0, reference)), Some((index, other)), None) => Some((reference, index, other)),
            _ => None,
        }
    }

    /// A site's alleles as one text that does not depend on their order.
    pub fn sorted(&self, row: usize) -> String {
        let mut alleles: Vec<&str> = self.of(row).collect();
        alleles.sort_unstable();
        alleles.join(",")
    }

    /// Whether an allele stands in for others, and names no sequence.
    pub(crate) fn is_placeholder(allele: &str) -> bool {
        ["*", "<*>", "<NON_REF>"].contains(&allele)
    }

    /// The alleles that are not placeholders.
    pub(super) fn sequences(&self, row: usize) -> impl Iterator<Item = &'a str> + use<'a> {
        self.of(row).filter(|allele| !Self::is_placeholder(allele))
    }

    /// Whether the record is of one base, and every allele replaces it with one base. Invariant records count.
    #[inline]
    pub fn is_single_base(&self, row: usize) -> bool {
        self.bases(row).is_some() || self.sequences(row).all(|allele| allele.len() == 1)
    }

    /// Whether the record names no other sequence than the reference.
    pub fn is_invariant(&self, row: usize) -> bool {
        self.bases(row).is_none() && self.sequences(row).nth(1).is_none()
    }

    /// Whether an allele inserts or deletes bases.
    pub fn is_indel(&self, row: usize) -> bool {
        let length = self.reference.value_length(row) as usize;
        self.sequences(row)
            .any(|allele| allele.len() != length && allele.bytes().all(|byte| byte.is_ascii_alphabetic()))
    }
}

/// Each site's genotypes.
#[derive(Clone, Debug)]
pub struct Genotypes<'a> {
    samples: usize,
    ploidies: &'a [i32],
    bitmaps: Vec<&'a BinaryArray>,
}

impl<'a> Genotypes<'a> {
    pub const COLUMNS: &'static [&'static str] = &["ploidy", "planes", "missing", "absent", "unphased"];

    /// `samples` is the number in the lake.
    pub fn new(batch: &'a RecordBatch, samples: usize) -> Result<Self> {
        let ploidies =
            batch.named("ploidy")?.as_primitive_opt::<Int32Type>().ok_or_else(|| wrong_type("ploidy"))?.values();
        let bitmap = |name: &&str| batch.named(name)?.as_binary_opt().ok_or_else(|| wrong_type(name));
        Ok(Self { samples, ploidies, bitmaps: Self::COLUMNS[1..].iter().map(bitmap).collect::<Result<_>>()? })
    }

    /// Copies a site into `calls`.
    pub fn load(&self, row: usize, calls: &mut Calls) {
        (calls.samples, calls.ploidy) = (self.samples, self.ploidies[row] as usize);
        for (words, column) in [&mut calls.planes, &mut calls.missing, &mut calls.absent, &mut calls.unphased]
            .into_iter()
            .zip(&self.bitmaps)
        {
            let bytes = value(*column, row).unwrap_or_default();
            words.resize(bytes.len() / 8, 0);
            if !words.is_empty() {
                bytemuck::cast_slice_mut(words).copy_from_slice(&bytes[..bytes.len() / 8 * 8]);
            }
        }
    }
}

/// A list column, in which a null is an empty list.
#[derive(Clone, Copy, Debug)]
struct Lists<'a, T> {
    offsets: &'a [i32],
    values: &'a [T],
}

impl<'a, T: ArrowNativeType> Lists<'a, T> {
    fn new<A: ArrowPrimitiveType<Native = T>>(batch: &'a RecordBatch, name: &str) -> Result<Self> {
        let lists = batch.named(name)?.as_list_opt::<i32>().ok_or_else(|| wrong_type(name))?;
        let values = lists.values().as_primitive_opt::<A>().ok_or_else(|| wrong_type(name))?;
        Ok(Self { offsets: lists.value_offsets(), values: values.values() })
    }

    #[inline]
    fn get(&self, row: usize) -> &'a [T] {
        &self.values[self.offsets[row] as usize..self.offsets[row + 1] as usize]
    }
}

/// Each site's allele counts by population.
#[derive(Clone, Debug)]
pub struct AlleleCounts<'a> {
    populations: usize,
    counts: Lists<'a, i32>,
    heterozygotes: Lists<'a, f64>,
    individuals: Lists<'a, i32>,
    ploidy_squares: Lists<'a, f64>,
    effective: Lists<'a, i32>,
}

impl<'a> AlleleCounts<'a> {
    pub const COLUMNS: &'static [&'static str] =
        &["counts", "heterozygotes", "individuals", "ploidy_squares", "effective_counts"];

    /// `populations` is the number in the lake.
    pub fn new(batch: &'a RecordBatch, populations: usize) -> Result<Self> {
        Ok(Self {
            populations: populations.max(1),
            counts: Lists::new::<Int32Type>(batch, "counts")?,
            heterozygotes: Lists::new::<Float64Type>(batch, "heterozygotes")?,
            individuals: Lists::new::<Int32Type>(batch, "individuals")?,
            ploidy_squares: Lists::new::<Float64Type>(batch, "ploidy_squares")?,
            effective: Lists::new::<Int32Type>(batch, "effective_counts")?,
        })
    }

    /// [`Self::of`] for a batch that has only the column `counts`, which is quicker to read.
    pub fn only_copies(batch: &'a RecordBatch, populations: usize) -> Result<impl Fn(usize, usize) -> &'a [u32]> {
        let counts = Lists::new::<Int32Type>(batch, "counts")?;
        Ok(move |row, population| copies_in(counts.get(row), population, populations))
    }

    /// Copies of each allele of a site in a population.
    #[inline]
    pub fn of(&self, row: usize, population: usize) -> &'a [u32] {
        copies_in(self.counts.get(row), population, self.populations)
    }

    /// Replaces `totals` with each allele's copies over these populations.
    pub fn totals(&self, row: usize, populations: &[usize], totals: &mut Vec<u64>) {
        totals.clear();
        totals.resize(self.of(row, 0).len(), 0);
        for &population in populations {
            totals.iter_mut().zip(self.of(row, population)).for_each(|(total, &count)| *total += u64::from(count));
        }
    }

    /// How many alleles a site has.
    #[inline]
    pub fn alleles(&self, row: usize) -> usize {
        self.of(row, 0).len()
    }

    /// Each population's copies and heterozygotes, at a biallelic site of whole diploid calls.
    #[inline(always)]
    pub fn of_diploids(&self, row: usize) -> Option<(&'a [[u32; 2]], &'a [f64])> {
        let (copies, heterozygotes) = (self.counts.get(row), self.heterozygotes.get(row));
        let is_plain = self.individuals.get(row).is_empty() && self.effective.get(row).is_empty();
        (is_plain && copies.len() == 2 * heterozygotes.len()).then(|| (bytemuck::cast_slice(copies), heterozygotes))
    }

    #[inline]
    pub fn site(&self, row: usize) -> SiteCounts<'a> {
        SiteCounts {
            alleles: self.alleles(row),
            counts: bytemuck::cast_slice(self.counts.get(row)),
            heterozygotes: self.heterozygotes.get(row),
            individuals: self.individuals.get(row),
            ploidy_squares: self.ploidy_squares.get(row),
            effective: bytemuck::cast_slice(self.effective.get(row)),
        }
    }

    #[inline]
    pub fn tally(&self, row: usize, population: usize) -> Tally<'a> {
        self.site(row).tally(population)
    }
}

#[inline]
fn copies_in(all: &[i32], population: usize, populations: usize) -> &[u32] {
    let alleles = if all.len() == 2 * populations { 2 } else { all.len() / populations };
    bytemuck::cast_slice(&all[population * alleles..][..alleles])
}

/// One site's row of [`AlleleCounts`].
#[derive(Clone, Copy, Debug)]
pub struct SiteCounts<'a> {
    alleles: usize,
    counts: &'a [u32],
    heterozygotes: &'a [f64],
    individuals: &'a [i32],
    ploidy_squares: &'a [f64],
    effective: &'a [u32],
}

impl<'a> SiteCounts<'a> {
    /// Each allele's effective copies, in [`PARTS_PER_COPY`]; `None` at a site of calls.
    #[inline(always)]
    pub fn effective(&self, population: usize) -> Option<&'a [u32]> {
        self.effective.get(population * self.alleles..(population + 1) * self.alleles)
    }

    /// As [`Self::tally`], but of the effective copies where the site has them. Each is then a haploid individual.
    #[inline(always)]
    pub fn effective_tally(&self, population: usize) -> Tally<'a> {
        let Some(counts) = self.effective(population) else { return self.tally(population) };
        let unit = 1.0 / f64::from(PARTS_PER_COPY);
        let copies = counts.iter().map(|&parts| f64::from(parts)).sum::<f64>() * unit;
        Tally { counts, unit, individuals: (copies + 0.5) as u32, ploidy_squares: copies, heterozygotes: 0.0 }
    }

    /// The counts with their sums over individuals. Where there are only counts, each copy is a haploid individual.
    #[inline(always)]
    pub fn tally(&self, population: usize) -> Tally<'a> {
        let counts = &self.counts[population * self.alleles..][..self.alleles];
        let copies = match *counts {
            [first, second] => first.saturating_add(second),
            _ => counts.iter().fold(0u32, |total, &count| total.saturating_add(count)),
        };
        let Some(&heterozygotes) = self.heterozygotes.get(population) else {
            return Tally { counts, unit: 1.0, individuals: copies, ploidy_squares: copies.into(), heterozygotes: 0.0 };
        };
        match self.individuals.get(population).zip(self.ploidy_squares.get(population)) {
            Some((&individuals, &ploidy_squares)) => {
                Tally { counts, unit: 1.0, individuals: individuals as u32, ploidy_squares, heterozygotes }
            }
            None => Tally::of_diploids(counts, heterozygotes),
        }
    }
}
