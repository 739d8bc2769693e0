//! PLINK's text files: a `.ped` with a line for each sample, and a `.map` beside it.

use super::samples::{self, Individual};
use super::{Genotypes, Kind, Marker, Set, companion};
use crate::import::grid::{Grid, GridWriter, Order, Spelling};
use crate::import::input::Input;
use crate::import::reader::{Header, Observed, Sink};
use crate::import::text::Text;
use crate::import::{limits, words};
use crate::sites::Calls;
use crate::{Error, Result};

/// Family, individual, father, mother, sex and phenotype.
const PEDIGREE_COLUMNS: usize = 6;
const NO_CALL: [&str; 6] = ["0", ".", "N", "NA", "?", "-9"];

pub(in crate::import) fn companions(ped: &Input) -> Result<Vec<Input>> {
    Ok(vec![companion(ped, &["map"])?])
}

/// Gives each line's genotype columns to `visit`, and returns the samples.
fn each_sample(
    input: &Input,
    mut visit: impl FnMut(&mut dyn Iterator<Item = &[u8]>, &Text) -> Result<()>,
) -> Result<Vec<Individual>> {
    let mut text = Text::open(input)?.decoded();
    let mut line = Vec::new();
    let mut individuals = Vec::new();
    while individuals.len() <= limits::SAMPLES && words::next_row(&mut text, &mut line)? {
        let mut columns = words::split(&line);
        let pedigree: Vec<&[u8]> = columns.by_ref().take(PEDIGREE_COLUMNS).collect();
        if pedigree.len() < PEDIGREE_COLUMNS {
            return Err(text.fault(
                "the line lacks some of its first six columns: family, individual, father, mother, sex and phenotype",
                "separate the columns with spaces or tabs, and start a note with #",
            ));
        }
        individuals.push(Individual::of_pedigree(&pedigree, &text)?);
        visit(&mut columns, &text)?;
    }
    if individuals.is_empty() {
        return Err(Error::in_file(&input.name, "the file has no samples", "check the step that made it"));
    }
    Ok(individuals)
}

pub(in crate::import) fn header(input: &Input) -> Result<Header> {
    Ok(samples::header(each_sample(input, |_, _| Ok(()))?))
}

pub(in crate::import) fn read(input: &Input, sink: &mut Sink, observed: &mut Observed) -> Result<()> {
    let map = companions(input)?.remove(0);
    let loci = Set::count_markers(&map, Kind::Map)?;
    let mut grid = GridWriter::new(input, loci, 2)?;
    let mut codes = vec![0; 2 * loci];
    let individuals = each_sample(input, |columns, text| {
        let columns: Vec<&[u8]> = columns.take(2 * loci + 1).collect();
        // Both alleles may stand in one word, as in `AG`.
        let is_compound = columns.len() == loci && columns.iter().all(|call| call.len() == 2);
        if columns.len() != 2 * loci && !is_compound {
            let found = if columns.len() > 2 * loci { "more".into() } else { columns.len().to_string() };
            return Err(text.fault(
                format!("the {loci} variants of {} need {} alleles, and the line has {found}", map.name, 2 * loci),
                "give six columns and then two alleles for each variant, with 0 0 for no call; names cannot hold spaces",
            ));
        }
        for at in 0..2 * loci {
            let allele = if is_compound { &columns[at / 2][at % 2..][..1] } else { columns[at] };
            if allele.contains(&b',') {
                return Err(text.fault("an allele holds a comma", "separate the columns with spaces or tabs"));
            }
            codes[at % 2 * loci + at / 2] = grid.code(allele, text)?;
        }
        grid.push(&codes)
    })?;
    // Arrays write `- -` for no call. A deletion would also show in heterozygotes.
    let is_blank_dash = |allele: &Spelling| allele.text == "-" && allele.mixed == 0;
    if grid.spellings().iter().any(is_blank_dash) {
        observed.notes.push("took \"- -\" for no call, since \"-\" stands beside no other allele".into());
    }
    let grid = grid.finish(|allele| NO_CALL.contains(&allele.text.as_str()) || is_blank_dash(allele))?;
    let set =
        Set { markers: map, kind: Kind::Map, sexes: individuals.iter().map(|individual| individual.sex).collect() };
    set.read(Ped { grid, variants: 0, alleles: [None, None] }, sink, observed)
}

struct Ped {
    grid: Grid,
    /// The number read.
    variants: usize,
    /// The reference and the alternates of the last.
    alleles: [Option<String>; 2],
}

impl Genotypes for Ped {
    fn advance(&mut self) -> Result<()> {
        self.variants += 1;
        Ok(())
    }

    fn load<'a>(&'a mut self, marker: &mut Marker<'a>, calls: &mut Calls) -> Result<()> {
        self.alleles = self.grid.pack(self.variants - 1, Order::CommonestFirst, calls)?;
        [marker.reference, marker.alternates] = self.alleles.each_ref().map(Option::as_deref);
        Ok(())
    }

    fn rewind(&mut self) -> Result<()> {
        self.variants = 0;
        Ok(())
    }

    fn finish(&mut self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}
