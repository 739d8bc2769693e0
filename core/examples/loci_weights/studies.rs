//! The simulated studies.

use std::io::Result;
use std::ops::Range;
use std::path::Path;

use rayon::prelude::*;
use sweeplake_core::method::loci::simulated::{Measured, Walked, copies, walk};
use sweeplake_core::method::loci::{Model, Rows};
use sweeplake_core::simulate::species::{Planted, Selection, Species};

/// Each study starts with so many neutral chromosomes.
pub const NEUTRAL: usize = 8;
pub const LENGTH: f64 = 2e6;

pub struct Study {
    /// Its neutral chromosomes alone.
    pub neutral: Measured,
    /// With the selected ones, which do not set the standards: a real genome is far more neutral than this one.
    pub whole: Measured,
    /// Each selected site, and its chromosome.
    pub planted: Vec<(usize, Planted)>,
    /// Short inputs: the first neutral chromosome alone, and each selected one. Only a check makes them.
    pub alone: Vec<Measured>,
}

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    Even,
    WithShort,
    Long,
}

impl Study {
    pub fn suits(&self, model: &Model) -> bool {
        (self.whole.genome.populations() > 1) == model.data.has_several_populations()
    }
}

/// One to four populations, and the kinds of selection on six chromosomes.
pub fn draw(seed: u64) -> (Species, [Selection; 6]) {
    use Selection::{Balanced, Hard, Incomplete, Local, Soft};
    let populations = [1, 2, 3, 1, 3, 4][seed as usize % 6];
    let extra = [Soft, Hard, Incomplete, if populations > 1 { Local } else { Hard }][seed as usize / 6 % 4];
    (Species::draw(seed, populations), [Hard, Soft, Incomplete, Incomplete, extra, Balanced])
}

/// What acts on each of a study's chromosomes.
pub fn after_neutral(selections: &[Selection]) -> impl Iterator<Item = Option<Selection>> {
    std::iter::repeat_n(None, NEUTRAL).chain(selections.iter().copied().map(Some))
}

pub fn usual(seeds: Range<u64>, with_short: bool, cache: Option<&Path>) -> Result<Vec<Study>> {
    let study = |seed: u64| {
        let (species, selections) = draw(seed);
        let layout = if with_short { Layout::WithShort } else { Layout::Even };
        simulate(&species, LENGTH, &selections, layout, cache.map(|cache| cache.join(seed.to_string())))
    };
    seeds.into_par_iter().map(study).collect()
}

/// The selected chromosomes are twice as long, so that their ends do not tell where the site is. They have cold spots
/// and holes too, and a third of the sites are left out, as an indel or a filtered SNP would be.
pub fn long(seeds: impl Iterator<Item = u64>, cache: Option<&Path>) -> Result<Vec<Study>> {
    let study = |seed: u64| {
        let (mut species, selections) = draw(seed);
        species.faults.beside_sweeps = true;
        simulate(&species, LENGTH, &selections, Layout::Long, cache.map(|cache| cache.join(format!("long-{seed}"))))
    };
    seeds.collect::<Vec<_>>().into_par_iter().map(study).collect()
}

/// Neutral, with ten times the mutations and five times the crossovers, in chromosomes a quarter as long.
pub fn diverse(seeds: Range<u64>, cache: Option<&Path>) -> Result<Vec<Study>> {
    let study = |seed: u64| {
        let mut species = Species::draw(seed, [1, 2, 3][seed as usize % 3]);
        species.mutation_rate *= 10.0;
        species.recombination_rate *= 5.0;
        simulate(&species, LENGTH / 4.0, &[], Layout::Even, cache.map(|cache| cache.join(format!("diverse-{seed}"))))
    };
    seeds.into_par_iter().map(study).collect()
}

/// Neutral, with 20 or 30 populations, in chromosomes half as long.
pub fn crowded(seeds: Range<u64>, cache: Option<&Path>) -> Result<Vec<Study>> {
    let study = |seed: u64| {
        let species = Species::draw(seed, [20, 30][seed as usize % 2]);
        simulate(&species, LENGTH / 2.0, &[], Layout::Even, cache.map(|cache| cache.join(format!("crowded-{seed}"))))
    };
    seeds.into_par_iter().map(study).collect()
}

fn simulate(
    species: &Species,
    length: f64,
    selections: &[Selection],
    layout: Layout,
    cache: Option<impl AsRef<Path>>,
) -> Result<Study> {
    let mut contigs = Vec::new();
    let mut planted = Vec::new();
    for (contig, selection) in after_neutral(selections).enumerate() {
        let file = cache.as_ref().map(|cache| cache.as_ref().with_extension(contig.to_string()));
        let (walked, site) = match &file {
            Some(file) if file.exists() => load(file, selection, copies(species))?,
            _ => {
                let is_long = layout == Layout::Long && selection.is_some();
                let mut chromosome =
                    species.chromosome(contig as u64, if is_long { 2.0 * length } else { length }, selection);
                if let Some(unseen) = chromosome.planted.as_ref().filter(|site| is_long && site.pos % 3 == 0) {
                    chromosome.snps.retain(|snp| snp.pos != unseen.pos);
                }
                let walked = walk(species, &chromosome.snps);
                file.iter().try_for_each(|file| store(file, &walked, chromosome.planted.as_ref()))?;
                (walked, chromosome.planted)
            }
        };
        contigs.push(walked);
        planted.extend(site.map(|site| (contig, site)));
    }
    let measure = |contigs| Measured::new(contigs, NEUTRAL).map_err(std::io::Error::other);
    let short =
        std::iter::once(0).chain(planted.iter().map(|&(contig, _)| contig)).filter(|_| layout == Layout::WithShort);
    let alone = short.map(|contig| measure(&contigs[contig..=contig])).collect::<Result<_>>()?;
    Ok(Study { alone, neutral: measure(&contigs[..NEUTRAL])?, whole: measure(&contigs)?, planted })
}

/// Seven arrays, each after its length in bytes.
fn store(file: &Path, Walked { segments, rulers, haplotypes, .. }: &Walked, planted: Option<&Planted>) -> Result<()> {
    let numbers = |site: &Planted| [vec![site.pos], site.populations.iter().map(|&at| at as i64).collect()].concat();
    let site = planted.map(numbers).unwrap_or_default();
    let mut arrays: Vec<&[u8]> = vec![bytemuck::cast_slice(&site)];
    for rows in [segments, rulers] {
        arrays.extend([bytemuck::cast_slice::<_, u8>(&rows.places), bytemuck::cast_slice(&rows.values)]);
    }
    arrays.extend([bytemuck::cast_slice::<_, u8>(&haplotypes.places), bytemuck::cast_slice(&haplotypes.values)]);
    let framed: Vec<Vec<u8>> = arrays.iter().map(|array| [&array.len().to_le_bytes(), *array].concat()).collect();
    std::fs::write(file, framed.concat())
}

fn load(file: &Path, selection: Option<Selection>, copies: usize) -> Result<(Walked, Option<Planted>)> {
    fn array<T: bytemuck::Pod>(bytes: &mut &[u8]) -> Vec<T> {
        let (length, rest) = bytes.split_at(size_of::<usize>());
        let (own, rest) = rest.split_at(bytemuck::pod_read_unaligned(length));
        *bytes = rest;
        own.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect()
    }
    fn rows<T: bytemuck::Pod>(bytes: &mut &[u8]) -> Rows<T> {
        Rows { places: array(bytes), values: array(bytes) }
    }
    let bytes = &mut &std::fs::read(file)?[..];
    let site: Vec<i64> = array(bytes);
    let planted = selection.zip(site.split_first()).map(|(selection, (&pos, populations))| Planted {
        selection,
        pos,
        populations: populations.iter().map(|&at| at as usize).collect(),
    });
    Ok((Walked { segments: rows(bytes), rulers: rows(bytes), haplotypes: rows(bytes), copies }, planted))
}
