//! Bitsets as `u64` slices: bit `i` is bit `i % 64` of word `i / 64`.

use super::lanes::Lanes;
use super::multiversion;

/// Words needed for `bits` bits.
#[inline(always)]
pub const fn words(bits: usize) -> usize {
    bits.div_ceil(64)
}

#[inline(always)]
pub fn get(set: &[u64], bit: usize) -> bool {
    set[bit / 64] >> (bit % 64) & 1 == 1
}

#[inline(always)]
pub fn set(set: &mut [u64], bit: usize) {
    set[bit / 64] |= 1 << (bit % 64);
}

/// The bitset of `len` bits with these members.
pub fn from_members(len: usize, members: impl IntoIterator<Item = usize>) -> Vec<u64> {
    let mut bits = vec![0; words(len)];
    members.into_iter().for_each(|member| set(&mut bits, member));
    bits
}

/// Word `index` of the set that holds all of `0..len`.
#[inline(always)]
pub fn full_word(len: usize, index: usize) -> u64 {
    match len.saturating_sub(64 * index) {
        64.. => u64::MAX,
        left => (1 << left) - 1,
    }
}

#[inline(always)]
pub fn count(words: impl IntoIterator<Item = u64>) -> u32 {
    let mut total = 0;
    for word in words {
        total += word.count_ones();
    }
    total
}

/// Calls `visit` with each set bit of a set's word `index`, in increasing order.
#[inline(always)]
pub fn each_in_word(index: usize, mut word: u64, mut visit: impl FnMut(usize)) {
    while word != 0 {
        visit(64 * index + word.trailing_zeros() as usize);
        word &= word - 1;
    }
}

/// Calls `visit` with each member, in increasing order.
#[inline(always)]
pub fn each(set: &[u64], mut visit: impl FnMut(usize)) {
    for (index, &word) in set.iter().enumerate() {
        each_in_word(index, word, &mut visit);
    }
}

multiversion! {
    /// `|row ∩ mask|` for each row of `rows`, which are as long as `mask` and laid end to end.
    pub fn shared_counts(rows: &[u64], mask: &[u64], out: &mut [u32]) {
        #[inline(always)]
        fn run(rows: &[u64], mask: &[u64], out: &mut [u32]) {
            for (row, shared) in rows.chunks_exact(mask.len()).zip(out) {
                *shared = 0;
                for (a, b) in row.iter().zip(mask) {
                    *shared += (a & b).count_ones();
                }
            }
        }
        // A constant length lets the short rows of ordinary samples unroll.
        match mask.len() {
            0 => out.fill(0),
            1 => run(rows, &mask[..1], out),
            2 => run(rows, &mask[..2], out),
            3 => run(rows, &mask[..3], out),
            4 => run(rows, &mask[..4], out),
            _ => run(rows, mask, out),
        }
    }
}

multiversion! {
    /// The number of members, by the processor's own popcount.
    pub fn size(set: &[u64]) -> usize {
        count(set.iter().copied()) as usize
    }
}

/// The words of the set that holds the rest of `0..len`.
pub fn complement(set: &[u64], len: usize) -> impl Iterator<Item = u64> {
    set.iter().enumerate().map(move |(index, word)| !word & full_word(len, index))
}

/// Adds the members of `other` to a set, each raised by `offset`.
pub fn insert_shifted(set: &mut [u64], other: &[u64], offset: usize) {
    let set = &mut set[offset / 64..];
    for (index, &word) in other.iter().enumerate() {
        let shifted = u128::from(word) << (offset % 64);
        set[index] |= shifted as u64;
        if let Some(next) = set.get_mut(index + 1) {
            *next |= (shifted >> 64) as u64;
        }
    }
}

/// The set of those among at most 64 bytes that have this bit.
#[inline(always)]
pub fn of_bytes(bytes: &[u8], bit: usize) -> u64 {
    let mut padded = [0; 64];
    padded[..bytes.len()].copy_from_slice(bytes);
    // The product gathers the low bits of eight bytes in its top byte.
    let gather = |eight: [u8; 8]| {
        ((u64::from_le_bytes(eight) >> bit & 0x0101_0101_0101_0101).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8
    };
    u64::from_le_bytes(bytemuck::cast::<[u8; 64], [[u8; 8]; 8]>(padded).map(gather))
}

/// Word `index` of the set that holds `i` wherever `set` holds `2i`.
#[inline(always)]
pub fn even_members(set: impl Fn(usize) -> u64, index: usize) -> u64 {
    const KEPT: [u64; 5] =
        [0x3333_3333_3333_3333, 0x0f0f_0f0f_0f0f_0f0f, 0x00ff_00ff_00ff_00ff, 0x0000_ffff_0000_ffff, 0xffff_ffff];
    let squeeze = |word: u64| (0..5).fold(word & 0x5555_5555_5555_5555, |word, i| (word | word >> (1 << i)) & KEPT[i]);
    squeeze(set(2 * index)) | squeeze(set(2 * index + 1)) << 32
}

/// The size of each row of `width` words. Unlike [`count`] in portable code, this uses the processor's own popcount.
pub fn row_counts(rows: &[u64], width: usize) -> Vec<u32> {
    let mut counts = vec![0; rows.len() / width.max(1)];
    shared_counts(rows, &vec![u64::MAX; width], &mut counts);
    counts
}

/// Each bit of a byte as a word of ones or of zeros.
static SPREAD: [Lanes<u64, 8>; 256] = {
    let (mut masks, mut at) = ([Lanes([0; 8]); 256], 0);
    while at < 256 * 8 {
        masks[at / 8].0[at % 8] = ((at as u64 / 8) >> (at % 8) & 1).wrapping_neg();
        at += 1;
    }
    masks
};

multiversion! {
    /// Adds each row's key to the sums of its members, wrapping. `sums` covers a multiple of 32 of a row's bits.
    pub fn add_keys(rows: &[u64], keys: &[u64], sums: &mut [u64]) {
        let (halves, width): (&[[u8; 4]], _) = (bytemuck::cast_slice(rows), 2 * words(sums.len()));
        for (column, sums) in sums.as_chunks_mut::<8>().0.as_chunks_mut::<4>().0.iter_mut().enumerate() {
            let mut held = [Lanes(sums[0]), Lanes(sums[1]), Lanes(sums[2]), Lanes(sums[3])];
            for (row, &key) in keys.iter().enumerate() {
                // Hiding the reference stops the compiler from vectorising across rows, with slow gathers.
                let bytes = std::hint::black_box(&halves[row * width + column]);
                for (held, &byte) in held.iter_mut().zip(bytes) {
                    *held = held.zip(SPREAD[usize::from(byte)], |sum, mask| sum.wrapping_add(key & mask));
                }
            }
            *sums = [held[0].0, held[1].0, held[2].0, held[3].0];
        }
    }
}

/// For each bit, how many of the sets so far have it. A word is added in a few steps, however many bits it has.
#[derive(Clone, Debug)]
pub struct Counters {
    /// For each word: the low bits of its counts, as planes, and how many words those have taken.
    planes: Vec<([u64; Self::PLANES], u32)>,
    counts: Vec<u64>,
}

impl Counters {
    const PLANES: usize = 7;

    pub fn new(bits: usize) -> Self {
        Self { planes: vec![([0; Self::PLANES], 0); words(bits)], counts: vec![0; bits] }
    }

    /// Adds a set's word `index`.
    #[inline]
    pub fn add(&mut self, index: usize, mut word: u64) {
        let (planes, taken) = &mut self.planes[index];
        *taken += u32::from(word != 0);
        for plane in planes {
            (*plane, word) = (*plane ^ word, *plane & word);
        }
        if *taken == (1 << Self::PLANES) - 1 {
            self.flush(index);
        }
    }

    fn flush(&mut self, index: usize) {
        for (bit, plane) in std::mem::take(&mut self.planes[index]).0.into_iter().enumerate() {
            each_in_word(index, plane, |member| self.counts[member] += 1 << bit);
        }
    }

    pub fn into_counts(mut self) -> Vec<u64> {
        (0..self.planes.len()).for_each(|index| self.flush(index));
        self.counts
    }
}
