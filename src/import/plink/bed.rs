//! PLINK 1's `.bed`, with `.bim` and `.fam` beside it.

use std::io::{BufRead, Read};

use sweeplake_core::kernel::{bits, codes};

use super::{Genotypes, Kind, MISMATCH, Marker, Set, companion, samples};
use crate::import::input::Input;
use crate::import::reader::{Header, Observed, Sink};
use crate::import::text::{Text, read_error};
use crate::sites::Calls;
use crate::{Error, Result};

/// The files of variants and of samples. PLINK 2 may also write its own beside a `.bed`.
pub(in crate::import) fn companions(bed: &Input) -> Result<Vec<Input>> {
    Ok(vec![companion(bed, &["bim", "pvar"])?, companion(bed, &["fam", "psam"])?])
}

pub(in crate::import) fn header(bed: &Input) -> Result<Header> {
    Ok(samples::header(samples::read(&companions(bed)?[1])?))
}

pub(in crate::import) fn read(bed: &Input, sink: &mut Sink, observed: &mut Observed) -> Result<()> {
    let set = Set::of_files(&companions(bed)?)?;
    set.read(Bed::open(bed, set.sexes.len())?, sink, observed)
}

impl Set {
    pub(super) fn of_files(companions: &[Input]) -> Result<Self> {
        let sexes = samples::read(&companions[1])?.iter().map(|individual| individual.sex).collect();
        Ok(Self { markers: companions[0].clone(), kind: Kind::Bim, sexes })
    }
}

struct Bed {
    input: Input,
    text: Text,
    samples: usize,
    /// The number read.
    variants: u64,
    /// Of the last variant, and then homozygotes for the reference up to a whole word.
    codes: Vec<[u8; 16]>,
}

impl Bed {
    fn open(input: &Input, samples: usize) -> Result<Self> {
        let mut text = Text::open(input)?;
        if !text.peek()?.starts_with(&[0x6c, 0x1b, 1]) {
            return Err(Error::in_file(
                &input.name,
                "this is not a variant-major PLINK .bed file",
                "convert it with `plink --make-bed`",
            ));
        }
        text.consume(3);
        Ok(Self { input: input.clone(), text, samples, variants: 0, codes: vec![[u8::MAX; 16]; bits::words(samples)] })
    }
}

impl Genotypes for Bed {
    #[inline]
    fn advance(&mut self) -> Result<()> {
        self.variants += 1;
        let bytes = &mut self.codes.as_flattened_mut()[..self.samples.div_ceil(4)];
        self.text.read_exact(bytes).map_err(|error| match error.kind() {
            std::io::ErrorKind::UnexpectedEof => {
                Error::in_file(&self.text.name, format!("the file is truncated at variant {}", self.variants), MISMATCH)
            }
            _ => read_error(&self.text.name, error),
        })?;
        if let Some(last) = bytes.get_mut(self.samples / 4) {
            *last |= u8::MAX << (self.samples % 4 * 2);
        }
        Ok(())
    }

    #[inline]
    fn load(&mut self, _: &mut Marker, calls: &mut Calls) -> Result<()> {
        calls.pack_unphased(self.samples, |bitmaps| codes::split_bed(&self.codes, bitmaps));
        Ok(())
    }

    fn rewind(&mut self) -> Result<()> {
        *self = Self::open(&self.input, self.samples)?;
        Ok(())
    }

    fn finish(&mut self) -> Result<Vec<String>> {
        if self.text.peek()?.is_empty() {
            return Ok(Vec::new());
        }
        Err(Error::in_file(&self.input.name, "it holds more genotypes than its .bim and .fam describe", MISMATCH))
    }
}
