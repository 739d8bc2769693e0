//! The distinct values of a column in one row group, if they are few.

use std::ops::Range;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{Float64Type, Int32Type};
use xxhash_rust::xxh3::xxh3_64;

use super::hybrid::{little_endian, write_packed, write_repeated};

/// More entries than this pay only for floats, which Zstandard packs slowly and badly.
const FEW_ENTRIES: usize = 2048;
const MOST_FLOATS: usize = 1 << 15;
const MOST_TEXT_BYTES: usize = 64 << 10;
const EMPTY: u16 = u16::MAX;

pub(super) struct Dictionary {
    /// Entries by their keys' hashes. At most a quarter of the slots are in use.
    slots: Vec<u16>,
    most_entries: usize,
    /// Each entry's key.
    keys: Vec<u64>,
    /// The entries in the plain encoding, and where each one's value is in that if they are text or bytes.
    pub page: Vec<u8>,
    texts: Vec<Range<usize>>,
    /// The entry of each value so far.
    indices: Vec<u16>,
}

/// The first slot from a key's own on that is empty or holds an entry that `is_it`.
#[inline(always)]
fn probe(slots: &[u16], key: u64, is_it: impl Fn(usize) -> bool) -> usize {
    let mut slot = (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - slots.len().trailing_zeros())) as usize;
    while slots[slot] != EMPTY && !is_it(slots[slot].into()) {
        slot = (slot + 1) & (slots.len() - 1);
    }
    slot
}

impl Dictionary {
    pub fn new(values: usize, of_floats: bool) -> Self {
        let most_entries = values.clamp(1, if of_floats { MOST_FLOATS } else { FEW_ENTRIES });
        Self {
            slots: vec![EMPTY; 4 * most_entries.next_power_of_two()],
            most_entries,
            keys: Vec::new(),
            page: Vec::new(),
            texts: Vec::new(),
            indices: Vec::with_capacity(values),
        }
    }

    /// Of whole numbers under 256, as counts mostly are. Each is its own entry, so none is looked up. `None` if
    /// there is another number.
    pub fn of_counts(arrays: &[&ArrayRef]) -> Option<Self> {
        /// Added to a small whole number, it leaves that in the low bits.
        const SHIFT: f64 = (1u64 << 52) as f64;
        let mut counts = Self::new(0, false);
        counts.indices.reserve(arrays.iter().map(|array| array.len()).sum());
        let mut all_bits = 0;
        for array in arrays {
            let mut index = |bits: u64| {
                all_bits |= bits;
                bits as u16
            };
            if let Some(floats) = array.as_primitive_opt::<Float64Type>() {
                let lost = |x: f64| (x + SHIFT - SHIFT).to_bits() ^ x.to_bits();
                let bits = |x: f64| (x + SHIFT).to_bits() ^ SHIFT.to_bits() | lost(x) << 8 | lost(x) & !0xff;
                counts.indices.extend(floats.values().iter().map(|&x| index(bits(x))));
            } else {
                let integers = array.as_primitive_opt::<Int32Type>()?;
                counts.indices.extend(integers.values().iter().map(|&x| index(x.cast_unsigned().into())));
            }
            if all_bits > 0xff {
                return None;
            }
        }
        let are_floats = arrays.first()?.data_type().is_floating();
        for count in 0..=all_bits {
            counts.keys.push(count);
            match are_floats {
                true => counts.page.extend((count as f64).to_le_bytes()),
                false => counts.page.extend((count as i32).to_le_bytes()),
            }
        }
        Some(counts)
    }

    pub fn entries(&self) -> usize {
        self.keys.len()
    }

    /// Whether so many entries leave the indices too random to compress.
    pub fn is_large(&self) -> bool {
        self.entries() > FEW_ENTRIES
    }

    pub fn texts(&self) -> impl Iterator<Item = &[u8]> {
        self.texts.iter().map(|entry| &self.page[entry.clone()])
    }

    /// Takes the next numbers, of `SIZE` bytes each. `None` once there are too many, or most have been new.
    pub fn add_numbers<const SIZE: usize>(&mut self, numbers: &[u8]) -> Option<()> {
        let Self { slots, keys, page, indices, most_entries, .. } = self;
        let start = indices.len();
        indices.resize(start + numbers.len() / SIZE, 0);
        for (seen, (index, number)) in (start..).zip(indices[start..].iter_mut().zip(numbers.as_chunks::<SIZE>().0)) {
            let mut key = [0; 8];
            key[..SIZE].copy_from_slice(number);
            let key = u64::from_le_bytes(key);
            let slot = probe(slots, key, |entry| keys[entry] == key);
            if slots[slot] == EMPTY {
                if keys.len() == *most_entries || keys.len() > FEW_ENTRIES.max(seen / 4 * 3) {
                    return None;
                }
                slots[slot] = keys.len() as u16;
                keys.push(key);
                page.extend_from_slice(number);
            }
            *index = slots[slot];
        }
        Some(())
    }

    /// Takes the next text or bytes, which stand `count` times in a row.
    #[inline]
    pub fn add_bytes(&mut self, value: &[u8], count: usize) -> Option<()> {
        // A short value is its own key, and the top bit tells those from digests.
        let is_short = value.len() < 8;
        let key = if is_short { little_endian(value) | (value.len() as u64) << 56 } else { xxh3_64(value) | 1 << 63 };
        let is_it =
            |entry: usize| self.keys[entry] == key && (is_short || self.page[self.texts[entry].clone()] == *value);
        let slot = probe(&self.slots, key, is_it);
        if self.slots[slot] == EMPTY {
            if self.entries() == self.most_entries || self.page.len() + value.len() > MOST_TEXT_BYTES {
                return None;
            }
            self.slots[slot] = self.entries() as u16;
            self.keys.push(key);
            self.page.extend((value.len() as u32).to_le_bytes());
            self.page.extend_from_slice(value);
            self.texts.push(self.page.len() - value.len()..self.page.len());
        }
        self.indices.extend(std::iter::repeat_n(self.slots[slot], count));
        Some(())
    }

    /// Whether it stores the values in less space than they take.
    pub fn pays(&self) -> bool {
        2 * self.entries() < self.indices.len()
    }

    /// Appends the entries of some values. They take whole bytes, which Zstandard packs better than Parquet does.
    pub fn write_indices(&self, values: Range<usize>, out: &mut Vec<u8>) {
        let indices = &self.indices[values];
        let width = if self.entries() <= 256 { 8 } else { 16 };
        out.push(width as u8);
        match self.entries() {
            _ if indices.is_empty() => {}
            1 => write_repeated(0, indices.len(), out),
            ..=256 => write_packed(indices.len(), width, out, |out| out.extend(indices.iter().map(|&it| it as u8))),
            _ => write_packed(indices.len(), width, out, |out| out.extend(bytemuck::cast_slice::<_, u8>(indices))),
        }
    }
}
