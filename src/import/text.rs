//! The content of a plain, gzip, BGZF or Zstandard file: as blocks that can be inflated in parallel, as bytes, or as lines.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use flate2::bufread::MultiGzDecoder;

use super::input::Input;
use super::limits;
use crate::{Error, Result};

pub(super) const GZIP: [u8; 2] = [0x1f, 0x8b];
pub(super) const ZSTANDARD: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
/// The empty block that ends every BGZF file (SAM specification, section 4.1.2). Its first 16 bytes, but for 4..10,
/// start every block.
const END_MARKER: &[u8; 28] = b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0\x1b\0\x03\0\0\0\0\0\0\0\0\0";
/// Inflated bytes in a block. It fits in a core's cache, so the text is parsed before it reaches memory.
const BLOCK_BYTES: usize = 768 << 10;
/// Blocks that are parsed as one. A wave is whole runs, so batches do not depend on the number of threads.
pub(super) const RUN_BLOCKS: usize = 4;
const FRAME_BYTES: usize = 1 << 16;

pub(super) enum Block {
    Text(Vec<u8>),
    /// BGZF frames, and their inflated size.
    Frames(Vec<u8>, usize),
}

impl Block {
    /// The text, which is inflated into `buffer` if need be.
    pub fn text<'a>(&'a self, buffer: &'a mut Vec<u8>) -> io::Result<&'a [u8]> {
        match self {
            Self::Text(text) => Ok(text),
            Self::Frames(frames, size) => {
                // With room for a whole frame, the reader inflates in place.
                buffer.resize(buffer.len().max(size + FRAME_BYTES), 0);
                let (mut reader, mut filled) = (noodles_bgzf::io::Reader::new(frames.as_slice()), 0);
                while filled < *size {
                    filled += Some(reader.read(&mut buffer[filled..])?)
                        .filter(|&read| read > 0)
                        .ok_or(io::ErrorKind::InvalidData)?;
                }
                Ok(&buffer[..filled])
            }
        }
    }
}

/// A file's content, read once from its start.
pub(super) struct Text {
    pub name: String,
    source: Box<dyn Read + Send>,
    /// Whether `source` gives BGZF frames, and not text.
    pub bgzf: bool,
    ahead: Vec<u8>,
    taken: usize,
    /// The number of the last line read.
    pub line: u64,
}

fn starts_frame(bytes: &[u8]) -> bool {
    bytes.len() >= 18 && bytes[..4] == END_MARKER[..4] && bytes[10..16] == END_MARKER[10..16]
}

impl Text {
    pub fn open(input: &Input) -> Result<Self> {
        let failed = |error| read_error(&input.name, error);
        let (mut bytes, mut start) = (input.open()?, Vec::new());
        bytes.by_ref().take(18).read_to_end(&mut start).map_err(failed)?;
        let bgzf = starts_frame(&start);
        if bgzf {
            let mut end = [0; END_MARKER.len()];
            let whole =
                bytes.seek(SeekFrom::End(-28)).and_then(|_| bytes.read_exact(&mut end)).is_ok() && end == *END_MARKER;
            if !whole {
                return Err(failed(io::ErrorKind::UnexpectedEof.into()));
            }
        }
        bytes.rewind().map_err(failed)?;
        let bytes = BufReader::with_capacity(FRAME_BYTES, bytes);
        let source: Box<dyn Read + Send> = if !bgzf && start.starts_with(&GZIP) {
            Box::new(MultiGzDecoder::new(bytes))
        } else if start.starts_with(&ZSTANDARD) {
            Box::new(zstd::Decoder::with_buffer(bytes).map_err(failed)?)
        } else {
            Box::new(bytes)
        };
        Ok(Self { bgzf, ..Self::plain(&input.name, source) })
    }

    pub fn plain(name: &str, source: Box<dyn Read + Send>) -> Self {
        Self { name: name.into(), source, bgzf: false, ahead: Vec::new(), taken: 0, line: 0 }
    }

    /// The same content as UTF-8, if it starts with the byte order mark of another encoding.
    pub fn decoded(self) -> Self {
        let name = self.name.clone();
        let decoder = encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(self);
        Self::plain(&name, Box::new(decoder))
    }

    pub fn next_block(&mut self) -> io::Result<Option<Block>> {
        if self.taken < self.ahead.len() {
            let rest = self.ahead.split_off(self.taken);
            return Ok(Some(Block::Text(rest)));
        }
        let mut bytes = Vec::new();
        if !self.bgzf {
            bytes.reserve(BLOCK_BYTES);
            self.source.by_ref().take(BLOCK_BYTES as u64).read_to_end(&mut bytes)?;
            return Ok((!bytes.is_empty()).then_some(Block::Text(bytes)));
        }
        let mut size = 0;
        while size < BLOCK_BYTES && bytes.len() < BLOCK_BYTES {
            let start = bytes.len();
            if self.source.by_ref().take(18).read_to_end(&mut bytes)? == 0 {
                break;
            }
            let header =
                Some(&bytes[start..]).filter(|header| starts_frame(header)).ok_or(io::ErrorKind::InvalidData)?;
            let length = (usize::from(u16::from_le_bytes([header[16], header[17]])) + 1).max(26);
            bytes.resize(start + length, 0);
            self.source.read_exact(&mut bytes[start + 18..])?;
            size += bytes.last_chunk().map_or(0, |&last| u32::from_le_bytes(last) as usize).min(FRAME_BYTES);
        }
        Ok((!bytes.is_empty()).then_some(Block::Frames(bytes, size)))
    }

    /// The next blocks: this many runs for each thread, or what is left.
    pub fn next_wave(&mut self, runs: usize) -> io::Result<Vec<Block>> {
        let blocks = runs * RUN_BLOCKS * rayon::current_num_threads().min(16);
        std::iter::from_fn(|| self.next_block().transpose()).take(blocks).collect()
    }

    /// Passes over lines that start with `prefix`, as far as they are at hand, and returns their number.
    pub fn skip_lines(&mut self, prefix: &[u8]) -> u64 {
        let (ahead, before) = (&self.ahead[self.taken..], self.line);
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', b'\r', ahead) {
            if ahead[end] == b'\r'
                || end - start < prefix.len()
                || !prefix.iter().zip(&ahead[start..]).all(|(a, b)| a == b)
            {
                break;
            }
            (start, self.line) = (end + 1, self.line + 1);
        }
        self.taken += start;
        self.line - before
    }

    /// Passes over the next line, which is at hand and has this length before its LF.
    #[inline]
    pub fn pass_line(&mut self, length: usize) {
        self.taken += length + 1;
        self.line += 1;
    }

    /// The line that [`Self::pass_line`] has just passed.
    #[inline]
    pub fn passed_line(&self, length: usize) -> &[u8] {
        &self.ahead[self.taken - 1 - length..][..length]
    }

    /// Replaces `line` with the next one, without its line end, which is LF, CRLF or CR. False at the end of the file.
    pub fn read_line(&mut self, line: &mut Vec<u8>) -> Result<bool> {
        line.clear();
        loop {
            let ahead = self.peek()?;
            let end = memchr::memchr2(b'\n', b'\r', ahead);
            let (ending, taken) = (end.map(|end| ahead[end]), end.unwrap_or(ahead.len()));
            line.extend_from_slice(&ahead[..taken]);
            self.taken += taken + usize::from(ending.is_some());
            if line.len() > limits::LINE_BYTES {
                return Err(Error::at_line(&self.name, self.line + 1, LONG_LINE.0, LONG_LINE.1));
            }
            if ending == Some(b'\r') && self.peek()?.first() == Some(&b'\n') {
                self.taken += 1;
            }
            if ending.is_some() || taken == 0 {
                let found = ending.is_some() || !line.is_empty();
                self.line += u64::from(found);
                return Ok(found);
            }
        }
    }

    /// The next line as text.
    pub fn next_line(&mut self) -> Result<Option<String>> {
        let mut line = Vec::new();
        if !self.read_line(&mut line)? {
            return Ok(None);
        }
        String::from_utf8(line)
            .map(Some)
            .map_err(|_| self.fault("the line is not UTF-8 text", "save the file as plain text in UTF-8"))
    }

    /// The next bytes, which stay unread. Empty only at the end of the file.
    #[inline]
    pub fn peek(&mut self) -> Result<&[u8]> {
        if self.taken == self.ahead.len()
            && let Err(error) = self.fill_buf()
        {
            return Err(read_error(&self.name, error));
        }
        Ok(&self.ahead[self.taken..])
    }

    /// An error on the last line read.
    pub fn fault(&self, problem: impl Into<String>, help: impl Into<String>) -> Error {
        Error::at_line(&self.name, self.line.max(1), problem, help)
    }
}

pub(super) const LONG_LINE: (&str, &str) = (
    "the line is longer than the limit of 256 MiB",
    "check that this is the right file, or drop the fields that are not needed",
);

pub(super) fn read_error(name: &str, error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => Error::in_file(name, "the file is truncated", "download or write it again"),
        io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput => {
            Error::in_file(name, format!("the file is damaged ({error})"), "download or write it again")
        }
        _ => Error::File { path: name.into(), source: error },
    }
}

impl BufRead for Text {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.taken == self.ahead.len() {
            let Some(block) = self.next_block()? else { break };
            self.taken = 0;
            match block {
                Block::Text(text) => self.ahead = text,
                frames => {
                    let size = frames.text(&mut self.ahead).map(<[u8]>::len);
                    self.ahead.truncate(*size.as_ref().unwrap_or(&0));
                    size?;
                }
            }
        }
        Ok(&self.ahead[self.taken..])
    }

    fn consume(&mut self, amount: usize) {
        self.taken += amount;
    }
}

impl Read for Text {
    #[inline]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.taken == self.ahead.len() {
            self.fill_buf()?;
        }
        let read = (&self.ahead[self.taken..]).read(buffer)?;
        self.taken += read;
        Ok(read)
    }
}
