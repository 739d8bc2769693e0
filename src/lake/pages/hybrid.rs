//! Parquet's hybrid of repeated and bit-packed runs, in which levels and a dictionary's indices are stored.

/// Values of `width` bits.
#[derive(Clone, Copy, Debug)]
pub(super) enum Run<'a> {
    Repeated(u32),
    /// From the low end of each byte.
    Packed(&'a [u8]),
}

pub(super) fn write_varint(mut number: usize, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// For a width of at most eight bits.
pub(super) fn write_repeated(value: u8, count: usize, out: &mut Vec<u8>) {
    write_varint(count << 1, out);
    out.push(value);
}

/// `pack` appends the values, which are then padded to a multiple of eight.
pub(super) fn write_packed(count: usize, width: usize, out: &mut Vec<u8>, pack: impl FnOnce(&mut Vec<u8>)) {
    let groups = count.div_ceil(8);
    write_varint(groups << 1 | 1, out);
    let end = out.len() + groups * width;
    pack(out);
    out.resize(end, 0);
}

/// Visits the runs that hold the first `count` values, each with its number of them. `None` if they are damaged.
pub(super) fn each_run(
    mut bytes: &[u8],
    width: usize,
    mut count: usize,
    mut visit: impl FnMut(Run, usize) -> Option<()>,
) -> Option<()> {
    while count > 0 {
        let length = 1 + bytes.iter().take(5).position(|&byte| byte < 0x80)?;
        let header = bytes.split_off(..length)?.iter().rev().fold(0, |all, byte| all << 7 | usize::from(byte & 0x7f));
        let held = count.min(if header & 1 == 1 { header / 2 * 8 } else { header / 2 });
        let run = match header & 1 {
            1 => Run::Packed(bytes.split_off(..(held * width).div_ceil(8))?),
            _ => Run::Repeated(little_endian(bytes.split_off(..width.div_ceil(8))?) as u32),
        };
        visit(run, held)?;
        count -= held;
    }
    Some(())
}

/// Of the first eight bytes, or of all if there are fewer.
#[inline]
pub(super) fn little_endian(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(&eight) => u64::from_le_bytes(eight),
        None => bytes.iter().rev().fold(0, |all, &byte| all << 8 | u64::from(byte)),
    }
}

/// The values of a packed run.
pub(super) fn unpack(bytes: &[u8], width: usize, count: usize) -> impl Iterator<Item = usize> {
    (0..count)
        .map(move |at| (little_endian(&bytes[at * width / 8..]) >> (at * width % 8)) as usize & ((1 << width) - 1))
}
