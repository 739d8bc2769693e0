//! Bits that move between layouts: PLINK's codes of two bits, and the bits of some samples only.

use super::bits;
use super::masks::{EVEN, with_masks};

/// The first sixteen bytes, or all if there are fewer.
#[inline(always)]
fn sixteen(bytes: &[u8]) -> u128 {
    match bytes.first_chunk() {
        Some(&sixteen) => u128::from_le_bytes(sixteen),
        None => bytes.iter().rev().fold(0, |ahead, &byte| ahead << 8 | u128::from(byte)),
    }
}

/// [`sixteen`] from a byte on. Those at the end are read together with some before them, which is quicker.
#[inline(always)]
fn sixteen_from(bytes: &[u8], start: usize) -> u128 {
    match bytes.last_chunk().filter(|_| start < bytes.len() && start + 16 > bytes.len()) {
        Some(&last) => u128::from_le_bytes(last) >> (8 * (start + 16 - bytes.len())),
        None => sixteen(bytes.get(start..).unwrap_or_default()),
    }
}

with_masks! {
    /// Splits `count` codes of two bits, which start at the low end of each byte, into words of their low and their high
    /// bits.
    pub fn split<masks>(bytes: &[u8], count: usize, out: &mut Vec<[u64; 2]>) {
        out.resize(bits::words(count), [0; 2]);
        for (index, words) in out.iter_mut().enumerate() {
            let codes = sixteen_from(bytes, 16 * index);
            for (bit, word) in words.iter_mut().enumerate() {
                let first = masks.extract(codes as u64 >> bit, EVEN);
                let second = masks.extract((codes >> 64) as u64 >> bit, EVEN);
                *word = (first | second << 32) & bits::full_word(count, index);
            }
        }
    }
}

with_masks! {
    /// From a `.bed`'s codes, sixteen bytes a word: 00 is two copies of the alternate, 01 missing, 10 one of each, and
    /// 11 two of the reference. Fills the bitmaps of those with two copies, with any, and with no call, and says whether the
    /// last two have a member.
    pub fn split_bed<masks>(bytes: &[[u8; 16]], bitmaps: [&mut [u64]; 3]) -> [bool; 2] {
        let (mut carriers, mut uncalled) = (0, 0);
        let [two, any, missing] = bitmaps;
        for (((codes, two), any), missing) in bytes.iter().zip(two).zip(any).zip(missing) {
            let codes = u128::from_le_bytes(*codes);
            let (first, second) = (codes as u64, (codes >> 64) as u64);
            let low = masks.extract(first, EVEN) | masks.extract(second, EVEN) << 32;
            let high = masks.extract(first, !EVEN) | masks.extract(second, !EVEN) << 32;
            (*two, *any, *missing) = (!low & !high, !low, low & !high);
            carriers |= *any;
            uncalled |= *missing;
        }
        [carriers != 0, uncalled != 0]
    }
}

with_masks! {
    /// Deals a bit array, from its bit `start` on, to the members of a set. Those that get a clear bit leave the set.
    pub fn deal<masks>(array: &[u8], start: usize, set: &mut [u64]) {
        let mut at = start;
        for word in set.iter_mut().filter(|word| **word != 0) {
            let source = (sixteen_from(array, at / 8) >> (at % 8)) as u64;
            at += word.count_ones() as usize;
            *word = masks.deposit(source, *word);
        }
    }
}

with_masks! {
    /// Fills `out` with the two copies of some samples side by side. `members` has those samples as `(word, set)`, and
    /// `copies` the bitmap of all samples' first copies and then that of their second.
    pub fn interleave<masks>(copies: &[u64], members: &[(usize, u64)], out: &mut [u64]) {
        let (firsts, seconds) = copies.split_at(copies.len() / 2);
        let (mut held, mut count, mut filled) = (0u128, 0, 0);
        for &(word, set) in members {
            let first = masks.extract(firsts[word], set);
            let second = masks.extract(seconds[word], set);
            let mut left = set.count_ones();
            for shift in [0, 32] {
                let pairs = masks.deposit(first >> shift, EVEN) | masks.deposit(second >> shift, !EVEN);
                held |= u128::from(pairs) << count;
                count += 2 * left.min(32);
                left = left.saturating_sub(32);
                if count >= 64 {
                    out[filled] = held as u64;
                    (held, count, filled) = (held >> 64, count - 64, filled + 1);
                }
            }
        }
        if count > 0 {
            out[filled] = held as u64;
        }
    }
}
