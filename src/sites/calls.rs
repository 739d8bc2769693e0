//! The genotypes of one site, as bit planes.

use sweeplake_core::kernel::bits;
use sweeplake_core::kernel::calls::CallWords;

/// The allele index of a slot that was not called.
pub const MISSING: u16 = u16::MAX;

/// One allele of one sample's call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    pub sample: u32,
    /// Its place in the call, from 0.
    pub copy: u16,
    pub allele: u16,
    /// A `/` comes before it. Ignored for the first copy.
    pub unphased: bool,
}

/// Bitmaps over the samples, laid out as `schemas/genotypes.tsv` describes. An empty vector has no bit set.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Calls {
    pub(super) samples: usize,
    pub(super) ploidy: usize,
    pub(super) planes: Vec<u64>,
    pub(super) missing: Vec<u64>,
    pub(super) absent: Vec<u64>,
    pub(super) unphased: Vec<u64>,
}

impl Calls {
    /// The largest ploidy at the site.
    pub fn ploidy(&self) -> usize {
        self.ploidy
    }

    /// Words in a bitmap.
    #[inline(always)]
    pub fn width(&self) -> usize {
        bits::words(self.samples)
    }

    /// Bits in an allele index.
    #[inline(always)]
    pub fn depth(&self) -> usize {
        self.planes.len().checked_div(self.ploidy * self.width()).unwrap_or(0)
    }

    #[inline(always)]
    fn word(&self, bitmaps: &[u64], bitmap: usize, word: usize) -> u64 {
        bitmaps.get(bitmap * self.width() + word).copied().unwrap_or(0)
    }

    /// One word of the samples whose `copy` has `bit` set in its allele index.
    #[inline(always)]
    pub fn plane(&self, bit: usize, copy: usize, word: usize) -> u64 {
        if copy < self.ploidy { self.word(&self.planes, bit * self.ploidy + copy, word) } else { 0 }
    }

    /// One word of the samples that have this copy, called or not.
    #[inline(always)]
    pub fn present(&self, copy: usize, word: usize) -> u64 {
        if copy < self.ploidy { bits::full_word(self.samples, word) & !self.word(&self.absent, copy, word) } else { 0 }
    }

    /// One word of the samples whose `copy` is called.
    #[inline(always)]
    pub fn called(&self, copy: usize, word: usize) -> u64 {
        self.present(copy, word) & !self.word(&self.missing, copy, word)
    }

    /// One word of the samples whose `copy` is this allele.
    #[inline(always)]
    pub fn carriers(&self, allele: usize, copy: usize, word: usize) -> u64 {
        let depth = self.depth();
        let mut carriers = if allele >> depth == 0 { self.called(copy, word) } else { 0 };
        for bit in 0..depth {
            carriers &= self.plane(bit, copy, word) ^ if allele >> bit & 1 == 1 { 0 } else { u64::MAX };
        }
        carriers
    }

    /// One word of the samples whose first two copies are called and differ.
    #[inline(always)]
    pub fn heterozygous(&self, word: usize) -> u64 {
        let mut differ = 0;
        for bit in 0..self.depth() {
            differ |= self.plane(bit, 0, word) ^ self.plane(bit, 1, word);
        }
        differ & self.called(0, word) & self.called(1, word)
    }

    /// One word of the samples with a `/` before `copy`, which is at least 1.
    #[inline(always)]
    pub fn unphased(&self, copy: usize, word: usize) -> u64 {
        self.word(&self.unphased, copy - 1, word)
    }

    /// The bitmaps of allele 1 and of the missing, copy after copy, if all calls are diploid and that is the only other
    /// allele. The second is empty if none is missing.
    #[inline(always)]
    pub fn biallelic_diploid(&self) -> Option<[&[u64]; 2]> {
        let is_plain = self.ploidy == 2 && self.absent.is_empty() && self.planes.len() == 2 * self.width();
        is_plain.then_some([&self.planes, &self.missing])
    }

    /// One sample's call.
    pub fn slots(&self, sample: usize) -> impl Iterator<Item = Slot> {
        let (word, depth) = (sample / 64, self.depth());
        let has = move |bits: u64| bits >> (sample % 64) & 1 == 1;
        (0..self.ploidy).filter(move |&copy| has(self.present(copy, word))).map(move |copy| {
            let index = (0..depth).map(|bit| u16::from(has(self.plane(bit, copy, word))) << bit).sum();
            Slot {
                sample: sample as u32,
                copy: copy as u16,
                allele: if has(self.called(copy, word)) { index } else { MISSING },
                unphased: copy > 0 && has(self.unphased(copy, word)),
            }
        })
    }

    fn reset(&mut self, samples: usize, ploidy: usize, depth: usize) {
        (self.samples, self.ploidy) = (samples, ploidy);
        let width = self.width();
        let sizes = [depth * ploidy, ploidy, ploidy, ploidy.saturating_sub(1)];
        for (bitmaps, count) in
            [&mut self.planes, &mut self.missing, &mut self.absent, &mut self.unphased].into_iter().zip(sizes)
        {
            bitmaps.clear();
            bitmaps.resize(count * width, 0);
        }
    }

    fn drop_empty(&mut self) {
        for bitmaps in [&mut self.planes, &mut self.missing, &mut self.absent, &mut self.unphased] {
            if bitmaps.iter().fold(0, |any, word| any | word) == 0 {
                bitmaps.clear();
            }
        }
    }

    /// Packs calls of any ploidy. Every sample needs at least its first slot.
    pub fn pack(&mut self, samples: usize, slots: &[Slot]) {
        let (mut last_copy, mut indices) = (0, 0u16);
        for slot in slots {
            last_copy = last_copy.max(slot.copy);
            indices |= if slot.allele == MISSING { 0 } else { slot.allele };
        }
        let (ploidy, depth) = (usize::from(last_copy) + 1, (u16::BITS - indices.leading_zeros()) as usize);
        self.reset(samples, ploidy, depth);
        let width = self.width();
        for slot in slots {
            let (at, shift) = (usize::from(slot.copy) * width + slot.sample as usize / 64, slot.sample % 64);
            let allele = if slot.allele == MISSING { 0 } else { slot.allele };
            self.missing[at] |= u64::from(slot.allele == MISSING) << shift;
            // Until the loop below, `absent` holds its complement.
            self.absent[at] |= 1 << shift;
            for bit in 0..depth {
                self.planes[bit * ploidy * width + at] |= u64::from(allele >> bit & 1) << shift;
            }
            if slot.copy > 0 {
                self.unphased[at - width] |= u64::from(slot.unphased) << shift;
            }
        }
        for (at, word) in self.absent.iter_mut().enumerate() {
            *word ^= bits::full_word(samples, at % width);
        }
        self.drop_empty();
    }

    /// Packs biallelic diploid calls.
    pub fn pack_diploid(&mut self, samples: usize, words: &[CallWords]) {
        (self.samples, self.ploidy) = (samples, 2);
        let [mut alt, mut missing, mut unphased] = [0; 3];
        for word in words {
            alt |= word.alt[0] | word.alt[1];
            missing |= word.missing[0] | word.missing[1];
            unphased |= word.unphased;
        }
        // Most sites are like the last, so the lengths stay.
        let fill = |bitmaps: &mut Vec<u64>, any: u64, count: usize, bits: fn(&CallWords, usize) -> u64| {
            bitmaps.resize(if any == 0 { 0 } else { count * words.len() }, 0);
            for copy in (0..count).filter(|_| any != 0) {
                bitmaps[copy * words.len()..].iter_mut().zip(words).for_each(|(out, word)| *out = bits(word, copy));
            }
        };
        fill(&mut self.planes, alt, 2, |word, copy| word.alt[copy]);
        fill(&mut self.missing, missing, 2, |word, copy| word.missing[copy]);
        fill(&mut self.unphased, unphased, 1, |word, _| word.unphased);
        self.absent.clear();
    }

    /// Packs biallelic diploid calls with no phase. `fill` writes the bitmaps of the samples with two copies of allele 1,
    /// with any, and with no call, and says whether the last two have a member.
    #[inline]
    pub fn pack_unphased(&mut self, samples: usize, fill: impl FnOnce([&mut [u64]; 3]) -> [bool; 2]) {
        (self.samples, self.ploidy) = (samples, 2);
        let width = self.width();
        self.planes.resize(2 * width, 0);
        self.unphased.resize(width, 0);
        let (two, any) = self.planes.split_at_mut(width);
        // Most sites have no missing call, so that bitmap borrows the place of one that is always needed.
        let [has_carriers, has_missing] = fill([two, any, &mut self.unphased]);
        if !has_carriers {
            self.planes.clear();
        }
        self.missing.clear();
        if has_missing {
            (0..2).for_each(|_| self.missing.extend(&self.unphased));
        }
        self.unphased.fill(u64::MAX);
        self.unphased.last_mut().into_iter().for_each(|last| *last = bits::full_word(samples, width - 1));
        self.absent.clear();
    }

    /// The same calls with each allele `a` as `alleles[a]`.
    pub fn recoded(&self, alleles: &[usize]) -> Self {
        let width = self.width();
        let depth = (usize::BITS - alleles.iter().max().unwrap_or(&0).leading_zeros()) as usize;
        let mut recoded = Self { planes: vec![0; depth * self.ploidy * width], ..self.clone() };
        for (at, word) in recoded.planes.iter_mut().enumerate() {
            let bit = at / width / self.ploidy;
            let copy = at / width % self.ploidy;
            for old in (0..alleles.len()).filter(|&old| alleles[old] >> bit & 1 == 1) {
                *word |= self.carriers(old, copy, at % width);
            }
        }
        recoded.drop_empty();
        recoded
    }

    /// Makes the diploid calls of a bitmap's samples haploid. A heterozygote becomes missing.
    pub(super) fn keep_one_copy(&mut self, samples: &[u64]) {
        if samples.is_empty() || self.ploidy < 2 {
            return;
        }
        let width = self.width();
        self.missing.resize(self.ploidy * width, 0);
        self.absent.resize(self.ploidy * width, 0);
        for (word, samples) in samples.iter().enumerate() {
            let halved = samples & self.present(1, word) & !self.present(2, word);
            let unknown = halved & self.heterozygous(word);
            self.missing[word] |= unknown;
            self.missing[width + word] &= !halved;
            self.absent[width + word] |= halved;
            self.unphased.get_mut(word).into_iter().for_each(|unphased| *unphased &= !halved);
            for copies in self.planes.chunks_exact_mut(self.ploidy * width) {
                copies[word] &= !unknown;
                copies[width + word] &= !halved;
            }
        }
        self.drop_empty();
    }

    /// Becomes `source` with its sample `i` at `places[i]`. The `others` of the `samples` are missing.
    pub(super) fn place(&mut self, source: &Self, places: &[usize], others: &[u64], samples: usize) {
        self.reset(samples, source.ploidy.max(1), source.depth());
        let (width, source_width) = (self.width().max(1), source.width().max(1));
        let targets = [&mut self.planes, &mut self.missing, &mut self.absent, &mut self.unphased];
        for (target, source) in
            targets.into_iter().zip([&source.planes, &source.missing, &source.absent, &source.unphased])
        {
            for (target, source) in target.chunks_exact_mut(width).zip(source.chunks_exact(source_width)) {
                bits::each(source, |sample| bits::set(target, places[sample]));
            }
        }
        for bitmap in self.missing.chunks_exact_mut(width).chain(self.unphased.chunks_exact_mut(width)) {
            bitmap.iter_mut().zip(others).for_each(|(word, others)| *word |= others);
        }
        self.drop_empty();
    }
}
