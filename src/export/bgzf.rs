//! Writes BGZF, whose blocks are compressed on all threads.

use std::io::{self, Write};

use noodles_bgzf::io::writer::{Builder, CompressionLevel};
use rayon::prelude::*;

/// What `bgzip` puts in a block.
const BLOCK_BYTES: usize = 0xff00;
const WAVE_BYTES: usize = 128 * BLOCK_BYTES;
/// Over three times as fast as the usual 6, for a file that is a quarter larger.
const LEVEL: u8 = 3;

/// The library's own writer for several threads must own its output, and would not heed `--threads`.
pub(super) struct Bgzf<W> {
    out: W,
    waiting: Vec<u8>,
}

impl<W: Write> Bgzf<W> {
    pub fn new(out: W) -> Self {
        Self { out, waiting: Vec::new() }
    }

    /// Writes what is left, and the marker of the end.
    pub fn finish(mut self) -> io::Result<()> {
        self.flush()?;
        noodles_bgzf::io::Writer::new(self.out).finish().map(drop)
    }
}

fn compress(text: &[u8]) -> io::Result<Vec<u8>> {
    let level = CompressionLevel::try_from(LEVEL).map_err(io::Error::other)?;
    let mut writer = Builder::default().set_compression_level(level).build_from_writer(Vec::new());
    writer.write_all(text)?;
    writer.flush()?;
    Ok(writer.into_inner())
}

impl<W: Write> Write for Bgzf<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.waiting.len() == WAVE_BYTES {
            self.flush()?;
        }
        let taken = bytes.len().min(WAVE_BYTES - self.waiting.len());
        self.waiting.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        let blocks: Vec<Vec<u8>> = self.waiting.par_chunks(BLOCK_BYTES).map(compress).collect::<io::Result<_>>()?;
        self.waiting.clear();
        self.out.write_all(&blocks.concat())
    }
}
