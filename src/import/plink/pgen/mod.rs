//! PLINK 2's `.pgen`, with `.pvar` and `.psam` beside it (the PLINK 2 file format specification).

mod cursor;
mod index;
mod record;

use std::io::{self, Read};

use index::Index;
use record::Decoder;

use super::{Genotypes, MISMATCH, Marker, Set, companion, samples};
use crate::import::input::Input;
use crate::import::reader::{Header, Observed, Sink};
use crate::import::text::{Text, read_error};
use crate::session::plural;
use crate::sites::Calls;
use crate::{Error, Result};

/// The files of variants and of samples, and the index if that stands apart.
pub(in crate::import) fn companions(pgen: &Input) -> Result<Vec<Input>> {
    let tables = [companion(pgen, &["pvar", "bim"])?, companion(pgen, &["psam", "fam"])?];
    Ok(tables.into_iter().chain(index::separate_file(pgen)?).collect())
}

pub(in crate::import) fn header(pgen: &Input) -> Result<Header> {
    Ok(samples::header(samples::read(&companions(pgen)?[1])?))
}

pub(in crate::import) fn read(pgen: &Input, sink: &mut Sink, observed: &mut Observed) -> Result<()> {
    let set = Set::of_files(&companions(pgen)?)?;
    set.read(Pgen::open(pgen, set.sexes.len())?, sink, observed)
}

struct Pgen {
    input: Input,
    index: Index,
    records: Text,
    /// The number read.
    variants: u64,
    /// Of the last variant.
    record: Vec<u8>,
    decoder: Decoder,
}

impl Pgen {
    fn open(input: &Input, samples: usize) -> Result<Self> {
        let index = Index::open(input)?;
        if index.samples != samples {
            let problem = format!("it has {}, and the file beside it names {samples}", plural(index.samples, "sample"));
            return Err(Error::in_file(&input.name, problem, MISMATCH));
        }
        let mut records = Text::open(input)?;
        io::copy(&mut records.by_ref().take(index.first_record), &mut io::sink())
            .map_err(|error| read_error(&input.name, error))?;
        Ok(Self {
            input: input.clone(),
            index,
            records,
            variants: 0,
            record: Vec::new(),
            decoder: Decoder::new(samples),
        })
    }

    fn damaged(&self) -> Error {
        let problem =
            format!("the record of variant {} is damaged, or has other alleles than the .pvar", self.variants);
        Error::in_file(&self.input.name, problem, "check the set with `plink2 --validate`, and write it again")
    }

    fn miscounted(&self, comparison: &str) -> Error {
        let variants = plural(self.index.variants, "variant");
        Error::in_file(
            &self.input.name,
            format!("it has {variants}, and the file beside it names {comparison}"),
            MISMATCH,
        )
    }
}

impl Genotypes for Pgen {
    fn advance(&mut self) -> Result<()> {
        let entry = self.index.next()?.ok_or_else(|| self.miscounted("more"))?;
        self.variants += 1;
        if entry.bytes > self.decoder.longest_record() {
            return Err(self.damaged());
        }
        self.record.resize(entry.bytes, 0);
        self.records.read_exact(&mut self.record).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => {
                let problem = format!("the file is truncated at variant {}", self.variants);
                Error::in_file(&self.input.name, problem, "download or write it again")
            }
            _ => read_error(&self.input.name, error),
        })?;
        // A later record may be stored as its differences from this one, so none can be passed over.
        self.decoder.read_main_track(entry.kind, &self.record).ok_or_else(|| self.damaged())
    }

    #[inline]
    fn load(&mut self, marker: &mut Marker, calls: &mut Calls) -> Result<()> {
        let commas = marker.alternates.map_or(0, |list| list.bytes().filter(|&byte| byte == b',').count());
        self.decoder.pack(&self.record, commas + 1, self.index.has_phase, calls).ok_or_else(|| self.damaged())
    }

    fn rewind(&mut self) -> Result<()> {
        *self = Self::open(&self.input, self.index.samples)?;
        Ok(())
    }

    fn finish(&mut self) -> Result<Vec<String>> {
        if self.variants < self.index.variants {
            return Err(self.miscounted(&self.variants.to_string()));
        }
        let note = |count| {
            format!(
                "took the nearest genotype for {} without a hard call; `plink2 --make-pgen erase-dosage` leaves them missing",
                plural(count, "dosage")
            )
        };
        Ok(Some(self.decoder.rounded).filter(|&count| count > 0).map(note).into_iter().collect())
    }
}
