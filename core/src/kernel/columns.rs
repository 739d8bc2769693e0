//! Finds the columns of a line, and the calls of a caller's VCF and of BCF, 64 bytes at a time.

use super::bits;
use super::calls::{CallWords, scan_diploid};
use super::masks::{EVEN, padded, with_masks};

with_masks! {
    /// Fills `edges` with the start and the end of each word between spaces and tabs, in the first line of `text`.
    /// Returns how many words fit, and the length of that line, which ends before a CR or LF.
    pub fn word_edges<masks>(text: &[u8], edges: &mut [usize]) -> (usize, usize) {
        let (mut found, mut in_word, mut start) = (0, 0, 0);
        loop {
            let last;
            let block = match text[start..].first_chunk() {
                Some(block) => block,
                None => {
                    last = padded(&text[start..], b'\n');
                    &last
                }
            };
            let ends = masks.equal(block, b'\n') | masks.equal(block, b'\r');
            let letters = !(masks.equal(block, b' ') | masks.equal(block, b'\t')) & !ends & ends.wrapping_sub(1);
            let mut changes = letters ^ (letters << 1 | in_word);
            in_word = letters >> 63;
            while changes != 0 && found < edges.len() {
                edges[found] = start + changes.trailing_zeros() as usize;
                changes &= changes - 1;
                found += 1;
            }
            if ends != 0 {
                return (found / 2, start + ends.trailing_zeros() as usize);
            }
            start += 64;
        }
    }
}

/// The bytes as text, if they are ASCII. For a short name that is several times as quick as checking UTF-8.
#[inline(always)]
#[allow(unsafe_code)]
pub fn ascii(bytes: &[u8]) -> Option<&str> {
    let all = match bytes.last_chunk() {
        Some(&last) => {
            bytes.as_chunks().0.iter().fold(u64::from_le_bytes(last), |all, &eight| all | u64::from_le_bytes(eight))
        }
        None => bytes.iter().fold(0, |all, &byte| all | u64::from(byte)),
    };
    // SAFETY: no byte has its top bit set, and ASCII is UTF-8.
    (all & 0x8080_8080_8080_8080 == 0).then(|| unsafe { str::from_utf8_unchecked(bytes) })
}

/// A record's sample columns, each of which follows a tab and starts with a call.
#[derive(Clone, Debug, Default)]
pub struct SampleColumns {
    pub calls: Vec<CallWords>,
    /// The columns in which a later field starts with a `0` that no comma follows, as a depth of 0 does.
    pub zeros: Vec<u64>,
    /// Where each column's tab is, and then scratch space.
    tabs: Vec<u32>,
    leading: Vec<[u8; 4]>,
}

impl SampleColumns {
    /// False unless there are just this many columns, whose calls are as [`scan_diploid`] reads them.
    pub fn scan(&mut self, text: &[u8], samples: usize) -> bool {
        self.zeros.clear();
        self.zeros.resize(bits::words(samples), 0);
        self.tabs.resize(samples + 64, 0);
        self.leading.resize(samples, [0; 4]);
        if !text.starts_with(b"\t") || find_tabs(text, samples, &mut self.tabs, &mut self.zeros) != samples {
            return false;
        }
        let mut all_end = true;
        for (call, &tab) in self.leading.iter_mut().zip(&self.tabs) {
            let Some((first, after)) = text[tab as usize..].split_first_chunk() else { return false };
            *call = *first;
            all_end &= after.first().is_none_or(|&byte| (byte == b':') | (byte == b'\t'));
        }
        all_end && scan_diploid(self.leading.as_flattened(), &mut self.calls)
    }

    /// Where a sample's column starts, after its tab.
    pub fn start(&self, sample: usize) -> usize {
        self.tabs[sample] as usize + 1
    }
}

with_masks! {
    /// Returns the number of tabs, or stops once they are more than `most`.
    fn find_tabs<masks>(text: &[u8], most: usize, tabs: &mut [u32], zeros: &mut [u64]) -> usize {
        let (whole, rest) = text.as_chunks::<64>();
        let last = padded(rest, 0);
        let (mut found, mut after_colon, mut after_zero) = (0, 0, 0);
        for index in 0..=whole.len() {
            let block = whole.get(index).unwrap_or(&last);
            let mut here = masks.equal(block, b'\t');
            let count = here.count_ones() as usize;
            if found + count > most {
                return found + count;
            }
            let colons = masks.equal(block, b':');
            let leading_zeros = masks.equal(block, b'0') & (colons << 1 | after_colon);
            let ends = (leading_zeros << 1 | after_zero) & !masks.equal(block, b',');
            (after_colon, after_zero) = (colons >> 63, leading_zeros >> 63);
            bits::each_in_word(0, ends, |end| bits::set(zeros, found + (here & ((1 << end) - 1)).count_ones() as usize - 1));
            // Four at a time, since their number cannot be predicted. Any beyond it are overwritten.
            for four in tabs[found..][..64].as_chunks_mut::<4>().0 {
                for tab in four {
                    *tab = 64 * index as u32 + here.trailing_zeros();
                    here &= here.wrapping_sub(1);
                }
                if here == 0 {
                    break;
                }
            }
            found += count;
        }
        found
    }
}

with_masks! {
    /// Reads BCF's diploid calls of a byte an allele, `(index + 1) << 1 | phased`. False if one is padding or beyond the
    /// first ALT.
    pub fn scan_binary_calls<masks>(bytes: &[u8], out: &mut Vec<CallWords>) -> bool {
        const PHASED_REFERENCE: u8 = 3;
        let (whole, rest) = bytes.as_chunks::<64>();
        let last = padded(rest, PHASED_REFERENCE);
        out.clear();
        out.resize(bytes.len().div_ceil(128), CallWords::default());
        let mut known = u64::MAX;
        for index in 0..bytes.len().div_ceil(64) {
            let block = whole.get(index).unwrap_or(&last);
            let mut codes = [0; 6];
            for (code, mask) in (0..).zip(&mut codes) {
                *mask = masks.equal(block, code);
            }
            let (missing, alt) = (codes[0] | codes[1], codes[4] | codes[5]);
            known &= missing | codes[2] | codes[3] | alt;
            let (words, shift) = (&mut out[index / 2], index % 2 * 32);
            for copy in 0..2 {
                words.alt[copy] |= masks.extract(alt >> copy, EVEN) << shift;
                words.missing[copy] |= masks.extract(missing >> copy, EVEN) << shift;
            }
            words.unphased |= masks.extract((codes[0] | codes[2] | codes[4]) >> 1, EVEN) << shift;
        }
        known == u64::MAX
    }
}
