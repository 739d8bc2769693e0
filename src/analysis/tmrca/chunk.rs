//! Fills chunks of haplotypes from the lake's calls, and keeps them in a file.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};

use crate::Result;
use crate::engine::{Callable, Picker};
use crate::method::tsel::{Chunk, UNKNOWN};
use crate::sites::Calls;

/// Bins in a chunk. Their backward messages fit in a core's cache.
pub(super) const BINS: usize = 512;

/// A chunk, which starts at bin `index × BINS` of its contig.
pub(super) struct Placed<'a> {
    pub chrom: &'a str,
    pub index: i64,
    pub chunk: Chunk,
}

/// A chunk with no record yet.
pub(super) fn empty(index: i64, callable: &Callable, bin_bp: i64, haplotypes: usize) -> Chunk {
    let bases = |bin: i64| {
        if callable.all_sites { 0 } else { callable.intervals.overlap(bin * bin_bp + 1, (bin + 1) * bin_bp) as u16 }
    };
    Chunk::new((index * BINS as i64..).take(BINS).map(bases).collect(), haplotypes)
}

/// Adds calls that stand for this many single-base `records`.
pub(super) fn add(chunk: &mut Chunk, bin: usize, calls: &Calls, records: u32, picker: &Picker) {
    chunk.add(bin, records, |site| {
        // Four bases need two bits. With `*` among them a fifth index can occur, which is then mistaken for the first.
        for plane in 0..calls.depth().min(2) {
            let select = |copy, word| calls.plane(plane, copy, word);
            picker.each_among(calls, select, |haplotype| site.set(haplotype, plane));
        }
        picker.each_missing(calls, |haplotype| site.set(haplotype, UNKNOWN));
    });
}

/// Appends a chunk to a file, and returns where it starts.
pub(super) fn write(chunk: &Chunk, mut file: &File) -> Result<u64> {
    let start = file.seek(SeekFrom::End(0))?;
    let Chunk { haplotypes, bases, records, sites, block_sites, words, varying, slopes } = chunk;
    let head = [*haplotypes, sites.len(), block_sites.len(), words.len(), varying.len(), slopes.len()];
    let parts: [&[u8]; 8] = [
        bytemuck::cast_slice(&head),
        bytemuck::cast_slice(bases),
        bytemuck::cast_slice(records),
        bytemuck::cast_slice(sites),
        bytemuck::cast_slice(block_sites),
        bytemuck::cast_slice(words),
        bytemuck::cast_slice(varying),
        bytemuck::cast_slice(slopes),
    ];
    file.write_all(&parts.concat())?;
    Ok(start)
}

pub(super) fn read(mut file: &File, start: u64) -> Result<Chunk> {
    fn part<T: bytemuck::Pod>(mut file: &File, length: usize) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); length];
        file.read_exact(bytemuck::cast_slice_mut(&mut values))?;
        Ok(values)
    }
    let mut head = [0usize; 6];
    file.seek(SeekFrom::Start(start))?;
    file.read_exact(bytemuck::cast_slice_mut(&mut head))?;
    let [haplotypes, sites, block_sites, words, varying, slopes] = head;
    Ok(Chunk {
        haplotypes,
        bases: part(file, BINS)?,
        records: part(file, BINS)?,
        sites: part(file, sites)?,
        block_sites: part(file, block_sites)?,
        words: part(file, words)?,
        varying: part(file, varying)?,
        slopes: part(file, slopes)?,
    })
}
