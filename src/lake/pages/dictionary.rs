//! The distinct values of a column in one row group, if they are few.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

use super::hybrid::{little_endian, write_packed, write_repeated};

const MOST_ENTRIES: usize = 2048;
const MOST_BYTES: usize = 64 << 10;
/// At most half of the table's slots are in use.
const SLOT_BITS: u32 = 12;
const EMPTY: u16 = u16::MAX;

pub(super) struct Dictionary {
    /// A key and its entry, by the key's hash.
    slots: Box<[(u64, u16); 1 << SLOT_BITS]>,
    /// The entries in the plain encoding, and where each one's value is in that.
    pub page: Vec<u8>,
    entries: Vec<Range<usize>>,
    /// The entry of each value so far.
    indices: Vec<u16>,
}

impl Dictionary {
    pub fn new(values: usize) -> Self {
        let slots = vec![(0, EMPTY); 1 << SLOT_BITS].try_into().expect("it has that length");
        Self { slots, page: Vec::new(), entries: Vec::new(), indices: Vec::with_capacity(values) }
    }

    pub fn entries(&self) -> impl ExactSizeIterator<Item = &[u8]> + Clone {
        self.entries.iter().map(|entry| &self.page[entry.clone()])
    }

    fn first_slot(key: u64) -> usize {
        (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOT_BITS)) as usize
    }

    /// The entry of a value, which is added after `prefix` if it is new. `None` once there are too many.
    fn find(&mut self, key: u64, prefix: &[u8], value: &[u8]) -> Option<u16> {
        let mut slot = Self::first_slot(key);
        while let (known, entry) = self.slots[slot]
            && entry != EMPTY
        {
            if known == key && self.page[self.entries[usize::from(entry)].clone()] == *value {
                return Some(entry);
            }
            slot = (slot + 1) % self.slots.len();
        }
        if self.entries.len() == MOST_ENTRIES || self.page.len() + value.len() > MOST_BYTES {
            return None;
        }
        self.slots[slot] = (key, self.entries.len() as u16);
        self.page.extend_from_slice(prefix);
        self.page.extend_from_slice(value);
        self.entries.push(self.page.len() - value.len()..self.page.len());
        Some(self.slots[slot].1)
    }

    /// The entry of a value that its key stands for alone, if it is known.
    #[inline(always)]
    fn known(slots: &[(u64, u16); 1 << SLOT_BITS], key: u64) -> Option<u16> {
        let mut slot = Self::first_slot(key);
        while let (known, entry) = slots[slot]
            && entry != EMPTY
        {
            if known == key {
                return Some(entry);
            }
            slot = (slot + 1) % slots.len();
        }
        None
    }

    /// Takes the next numbers, of `SIZE` bytes each.
    pub fn add_numbers<const SIZE: usize>(&mut self, numbers: &[u8]) -> Option<()> {
        let mut indices = std::mem::take(&mut self.indices);
        let start = indices.len();
        indices.resize(start + numbers.len() / SIZE, 0);
        for (index, number) in indices[start..].iter_mut().zip(numbers.as_chunks::<SIZE>().0) {
            let mut key = [0; 8];
            key[..SIZE].copy_from_slice(number);
            let key = u64::from_le_bytes(key);
            *index = Self::known(&self.slots, key).or_else(|| self.find(key, &[], number))?;
        }
        self.indices = indices;
        Some(())
    }

    /// Takes the next text or bytes, which stand `count` times in a row.
    #[inline]
    pub fn add_bytes(&mut self, value: &[u8], count: usize) -> Option<()> {
        // A short value is its own key, and the top bit tells those from digests.
        let short = (value.len() < 8).then(|| little_endian(value) | (value.len() as u64) << 56);
        let entry = short.and_then(|key| Self::known(&self.slots, key)).or_else(|| {
            self.find(short.unwrap_or_else(|| xxh3_64(value) | 1 << 63), &(value.len() as u32).to_le_bytes(), value)
        })?;
        self.indices.extend(std::iter::repeat_n(entry, count));
        Some(())
    }

    /// Whether it stores the values in less space than they take.
    pub fn pays(&self) -> bool {
        2 * self.entries.len() < self.indices.len()
    }

    /// Appends the entries of some values. They take whole bytes, which Zstandard packs better than Parquet does.
    pub fn write_indices(&self, values: Range<usize>, out: &mut Vec<u8>) {
        let indices = &self.indices[values];
        let width = if self.entries.len() <= 256 { 8 } else { 16 };
        out.push(width as u8);
        match self.entries.len() {
            _ if indices.is_empty() => {}
            1 => write_repeated(0, indices.len(), out),
            ..=256 => write_packed(indices.len(), width, out, |out| out.extend(indices.iter().map(|&it| it as u8))),
            _ => write_packed(indices.len(), width, out, |out| out.extend(bytemuck::cast_slice::<_, u8>(indices))),
        }
    }
}
