//! Parquet's `DELTA_LENGTH_BYTE_ARRAY`: the differences between the values' lengths, and then all of their bytes.

use arrow::array::{Array, BinaryArray};

use super::hybrid::write_varint;

const MINIBLOCK: usize = 32;
const MINIBLOCKS: usize = 4;

/// Appends the values that are not null.
pub(super) fn write_lengths_apart(arrays: &[BinaryArray], out: &mut Vec<u8>) {
    let mut lengths: Vec<i64> = Vec::with_capacity(arrays.iter().map(Array::len).sum());
    let mut runs: Vec<&[u8]> = Vec::new();
    for array in arrays {
        let offsets = array.value_offsets();
        let mut take = |(start, end): (usize, usize)| {
            lengths.extend(offsets[start..=end].windows(2).map(|pair| i64::from(pair[1] - pair[0])));
            runs.push(&array.value_data()[offsets[start] as usize..offsets[end] as usize]);
        };
        match array.nulls() {
            Some(nulls) => nulls.valid_slices().for_each(take),
            None => take((0, array.len())),
        }
    }
    write_deltas(&lengths, out);
    runs.into_iter().for_each(|run| out.extend_from_slice(run));
}

fn write_signed(number: i64, out: &mut Vec<u8>) {
    write_varint(((number << 1) ^ (number >> 63)) as usize, out);
}

/// `DELTA_BINARY_PACKED`, for numbers from 0 to 2³¹.
fn write_deltas(numbers: &[i64], out: &mut Vec<u8>) {
    [MINIBLOCK * MINIBLOCKS, MINIBLOCKS, numbers.len()].into_iter().for_each(|number| write_varint(number, out));
    write_signed(numbers.first().copied().unwrap_or(0), out);
    let deltas: Vec<i64> = numbers.windows(2).map(|pair| pair[1] - pair[0]).collect();
    for block in deltas.chunks(MINIBLOCK * MINIBLOCKS) {
        let least = block.iter().copied().min().unwrap_or(0);
        write_signed(least, out);
        let widths = out.len();
        out.extend([0; MINIBLOCKS]);
        for (index, miniblock) in block.chunks(MINIBLOCK).enumerate() {
            let width = i64::BITS - miniblock.iter().fold(0, |any, delta| any | (delta - least)).leading_zeros();
            out[widths + index] = width as u8;
            let (mut held, mut bits) = (0u64, 0);
            for at in (0..MINIBLOCK).filter(|_| width > 0) {
                held |= miniblock.get(at).map_or(0, |delta| (delta - least) as u64) << bits;
                bits += width;
                if bits >= 32 {
                    out.extend((held as u32).to_le_bytes());
                    (held, bits) = (held >> 32, bits - 32);
                }
            }
        }
    }
}
