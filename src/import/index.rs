//! Reads only the part of a BGZF file that its tabix or CSI index gives for a region.

use std::io::{self, BufReader, Read};

use noodles_bgzf::VirtualPosition;
use noodles_core::Position;
use noodles_csi::BinningIndex;

use super::input::{Bytes, Input};
use super::text::Text;
use crate::region::Region;
use crate::{Error, Result};

/// The file's index. One that is older than the file may describe other content, and is not used.
pub(super) fn find(input: &Input) -> Option<Input> {
    [".csi", ".tbi"]
        .into_iter()
        .filter_map(|end| input.sibling(0, end))
        .find(|index| index.modified() >= input.modified())
}

/// Records that include all of the region's, or `None` with no index. `contig` is a BCF header's number for the
/// chromosome; the index of a text file has its own names.
pub(super) fn records(input: &Input, region: &Region, contig: Option<usize>) -> Result<Option<Text>> {
    let Some(file) = find(input) else { return Ok(None) };
    let unusable = |error: io::Error| {
        Error::in_file(&file.name, format!("the index cannot be used: {error}"), "make it again, or delete it")
    };
    let index: Box<dyn BinningIndex> = if file.name.ends_with(".csi") {
        Box::new(noodles_csi::io::Reader::new(file.open()?).read_index().map_err(unusable)?)
    } else {
        Box::new(noodles_tabix::io::Reader::new(file.open()?).read_index().map_err(unusable)?)
    };
    let named = || index.header()?.reference_sequence_names().get_index_of(region.chrom.as_bytes());
    let contig = contig.or_else(named).filter(|&contig| contig < index.reference_sequences().count());
    let largest = (1i64 << (u32::from(index.min_shift()) + 3 * u32::from(index.depth())).clamp(1, 50)) - 1;
    let [start, end] =
        [region.start, region.end].map(|pos| Position::new(pos.clamp(1, largest) as usize).unwrap_or(Position::MIN));
    let chunks = contig.map_or(Ok(Vec::new()), |contig| index.query(contig, (start..=end).into())).map_err(unusable)?;

    let mut reader = noodles_bgzf::io::Reader::new(BufReader::new(input.open()?));
    if let Some(start) = chunks.iter().map(|chunk| chunk.start()).min() {
        reader.seek(start).map_err(unusable)?;
    }
    let end = chunks.iter().map(|chunk| chunk.end()).max().unwrap_or_default();
    Ok(Some(Text::plain(&input.name, Box::new(Until { reader, end }))))
}

struct Until {
    reader: noodles_bgzf::io::Reader<BufReader<Box<dyn Bytes>>>,
    end: VirtualPosition,
}

impl Read for Until {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let now = self.reader.virtual_position();
        if now >= self.end {
            return Ok(0);
        }
        let last_block = now.compressed() == self.end.compressed();
        let room = if last_block { usize::from(self.end.uncompressed() - now.uncompressed()) } else { usize::MAX };
        let wanted = room.min(buffer.len());
        self.reader.read(&mut buffer[..wanted])
    }
}
