//! Sets of files in PLINK's manner: one of samples, one of variants, and one that stores every call as a diploid's.
//!
//! [`Set`] applies the rules on ploidy and on unknown places. Each kind of genotype file supplies only its calls.

pub(super) mod bed;
mod inheritance;
mod markers;
pub(super) mod ped;
pub(super) mod pgen;
mod places;
mod samples;

pub(super) use inheritance::{Inheritance, Sex};
pub(super) use markers::{Kind, Marker};
pub(super) use places::Places;

use inheritance::Chromosomes;
use markers::Markers;

use super::input::Input;
use super::reader::{Observed, Sink};
use crate::sites::{Calls, MISSING, Record, Slot};
use crate::{Error, Result};

pub(super) const MISMATCH: &str = "keep together the files that were written together, under one name";

/// The file beside this one that has the first of these extensions that any has.
pub(super) fn companion(input: &Input, extensions: &[&str]) -> Result<Input> {
    let absent = || Error::in_file(&input.name, format!("there is no .{} file beside it", extensions[0]), MISMATCH);
    extensions.iter().find_map(|extension| input.companion(extension)).ok_or_else(absent)
}

/// A set's calls, variant after variant.
pub(super) trait Genotypes {
    /// Moves to the next variant.
    fn advance(&mut self) -> Result<()>;

    /// Packs that variant's calls as diploids. A file that spells its alleles out also names them in the marker.
    fn load<'a>(&'a mut self, marker: &mut Marker<'a>, calls: &mut Calls) -> Result<()>;

    /// Goes back to before the first variant.
    fn rewind(&mut self) -> Result<()>;

    /// Fails if variants are left. Returns notes for the user.
    fn finish(&mut self) -> Result<Vec<String>>;
}

pub(super) struct Set {
    pub markers: Input,
    pub kind: Kind,
    pub sexes: Vec<Sex>,
}

impl Set {
    fn open_markers(&self) -> Result<Markers> {
        Markers::open(&self.markers, self.kind)
    }

    pub fn count_markers(markers: &Input, kind: Kind) -> Result<usize> {
        let mut markers = Markers::open(markers, kind)?;
        let mut count = 0;
        while markers.next()?.is_some() {
            count += 1;
        }
        Ok(count)
    }

    pub fn read(&self, mut genotypes: impl Genotypes, sink: &mut Sink, observed: &mut Observed) -> Result<()> {
        let mut markers = self.open_markers()?;
        let is_haploid = markers.is_haploid;
        let chromosomes = if is_haploid { Chromosomes::default() } else { Chromosomes::examine(self, &mut genotypes)? };
        let mut places = Places::default();
        let mut calls = Calls::default();
        let mut slots = Vec::new();
        let (mut last_chrom, mut inheritance) = (String::new(), Inheritance::Haploid);
        while let Some(mut marker) = markers.next()? {
            genotypes.advance()?;
            let Some((chrom, pos)) = places.of(marker.chrom, marker.pos) else { continue };
            if !sink.context.wants(chrom, pos) {
                continue;
            }
            genotypes.load(&mut marker, &mut calls)?;
            if !is_haploid && last_chrom != marker.chrom {
                inheritance = chromosomes.inheritance(marker.chrom);
                marker.chrom.clone_into(&mut last_chrom);
            }
            let is_named = marker.reference.is_some() && (marker.alternates.is_some() || calls.depth() == 0);
            if !is_named || inheritance != Inheritance::Autosomal {
                self.restate(
                    &calls,
                    [marker.reference.is_some(), marker.alternates.is_some()],
                    inheritance,
                    &mut slots,
                );
                calls.pack(self.sexes.len(), &slots);
            }
            let (reference, alternates) = match (marker.reference, marker.alternates) {
                (Some(reference), alternates) => (reference, alternates),
                (None, Some(list)) => list.split_once(',').map_or((list, None), |(first, rest)| (first, Some(rest))),
                (None, None) => ("N", None),
            };
            let Marker { id, qual, filter, ancestral, end, .. } = marker;
            sink.calls(&Record { chrom, pos, id, reference, alternates, qual, filter, ancestral, end }, &calls)?;
        }
        observed.notes.extend(genotypes.finish()?);
        observed.notes.extend(chromosomes.notes());
        places.report(observed);
        Ok(())
    }

    /// The calls with each sample's own number of copies, and without the alleles that the marker does not name.
    fn restate(&self, calls: &Calls, are_named: [bool; 2], inheritance: Inheritance, slots: &mut Vec<Slot>) {
        let [has_reference, has_alternates] = are_named;
        let index = |allele: u16| match allele {
            0 if has_reference => 0,
            MISSING => MISSING,
            1.. if has_alternates => allele - u16::from(!has_reference),
            _ => MISSING,
        };
        slots.clear();
        for (sample, &sex) in self.sexes.iter().enumerate() {
            let mut stored = calls.slots(sample).map(|slot| Slot { allele: index(slot.allele), ..slot });
            if let (Some(first), Some(second)) = (stored.next(), stored.next()) {
                inheritance.push(sex, [first, second], slots);
            }
        }
    }
}
