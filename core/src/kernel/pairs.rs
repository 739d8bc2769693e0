//! Counts over the sites of two diploids, whose genotypes are rows of bits.
//!
//! A genotype takes a bit in each of two planes: the first is set for a heterozygote, the second for an ALT
//! homozygote, and both for no call.

use super::multiversion;

/// One sample's genotypes at 64 sites.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GenotypeWord {
    pub first: u64,
    pub second: u64,
}

impl GenotypeWord {
    pub const UNCALLED: Self = Self { first: u64::MAX, second: u64::MAX };

    #[inline(always)]
    pub fn heterozygous(self) -> u64 {
        self.first & !self.second
    }

    #[inline(always)]
    pub fn alternate(self) -> u64 {
        self.second & !self.first
    }

    #[inline(always)]
    pub fn missing(self) -> u64 {
        self.first & self.second
    }
}

/// Over the sites that are called in both samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PairCounts {
    pub sites: u32,
    pub opposite_homozygotes: u32,
    pub both_heterozygous: u32,
    /// Each sample's heterozygous sites.
    pub heterozygous: [u32; 2],
}

impl std::ops::Add for PairCounts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            sites: self.sites + other.sites,
            opposite_homozygotes: self.opposite_homozygotes + other.opposite_homozygotes,
            both_heterozygous: self.both_heterozygous + other.both_heterozygous,
            heterozygous: [0, 1].map(|sample| self.heterozygous[sample] + other.heterozygous[sample]),
        }
    }
}

#[allow(unsafe_code)]
pub fn count_pair(a: &[GenotypeWord], b: &[GenotypeWord]) -> PairCounts {
    multiversion! {
        fn by_level(a: &[GenotypeWord], b: &[GenotypeWord]) -> PairCounts {
            sum_counts(a, b)
        }
    }

    // Most processors with AVX-512 can count the bits of eight words at once, which is half of the work here.
    #[cfg(target_arch = "x86_64")]
    if super::Isa::current().level() == super::dispatch::Level::Avx512 && is_x86_feature_detected!("avx512vpopcntdq") {
        #[target_feature(enable = "avx512f,avx512vl,avx512vpopcntdq,popcnt")]
        fn with_wide_counts(a: &[GenotypeWord], b: &[GenotypeWord]) -> PairCounts {
            sum_counts(a, b)
        }
        // SAFETY: the features were detected.
        return unsafe { with_wide_counts(a, b) };
    }
    by_level(a, b)
}

#[inline(always)]
fn sum_counts(a: &[GenotypeWord], b: &[GenotypeWord]) -> PairCounts {
    let mut sums = [0u64; 5];
    for (a, b) in a.iter().zip(b) {
        let called = !(a.missing() | b.missing());
        sums[0] += u64::from(called.count_ones());
        sums[1] += u64::from(((a.second ^ b.second) & !(a.first | b.first)).count_ones());
        sums[2] += u64::from((a.first & b.first & called).count_ones());
        sums[3] += u64::from((a.first & called).count_ones());
        sums[4] += u64::from((b.first & called).count_ones());
    }
    PairCounts {
        sites: sums[0] as u32,
        opposite_homozygotes: sums[1] as u32,
        both_heterozygous: sums[2] as u32,
        heterozygous: [sums[3] as u32, sums[4] as u32],
    }
}

/// Afterwards bit `j` of word `i` is what bit `i` of word `j` was. It swaps ever smaller off-diagonal blocks.
#[inline]
pub fn transpose(block: &mut [u64; 64]) {
    let mut size = 32;
    let mut low = u64::from(u32::MAX);
    while size > 0 {
        for rows in block.chunks_exact_mut(2 * size) {
            let (upper, lower) = rows.split_at_mut(size);
            for (upper, lower) in upper.iter_mut().zip(lower) {
                let swapped = (*upper >> size ^ *lower) & low;
                *upper ^= swapped << size;
                *lower ^= swapped;
            }
        }
        size /= 2;
        low ^= low << size;
    }
}
