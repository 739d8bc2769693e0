//! One figure for a paper: the genome, a region, a gene, a locus, or who shares the loci.

use super::data::{Atlas, Gene, Haplotypes, View, Window};
use super::figure::scene::{self, FREQUENCIES, GENES, Style};
use super::figure::{Figure, Paper, sharing};
use crate::error::require;
use crate::method::loci::LEVEL;
use crate::query::has_loci;
use crate::region::{MAX_POSITION, Region};
use crate::session::{closest, some_of};
use crate::{Error, Query, Result};

/// The bases drawn to each side of a gene.
const GENE_FLANK: i64 = 200_000;
/// The marked loci that a figure can show.
const MOST_LOCI: usize = 5000;
/// Asks for every track.
const ALL: &str = "all";

/// What a figure shows. By default it is the genome, at the width of two columns.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Plot {
    /// Draw this chromosome, or part of one [default: the genome]
    #[arg(long, value_name = "CHROM[:FROM-TO]", group = "subject")]
    pub region: Option<Region>,
    /// Draw this gene, by its name or identifier
    #[arg(long, value_name = "NAME", group = "subject")]
    pub gene: Option<String>,
    /// Draw the locus of this rank, with its lead SNP and haplotypes
    #[arg(long, value_name = "RANK", group = "subject")]
    pub locus: Option<usize>,
    /// Draw which populations share each locus, and each pair's sharing beside its FST
    #[arg(long, group = "subject", conflicts_with_all = ["flank", "tracks", "lanes"])]
    pub sharing: bool,
    /// Bases to each side of the gene, or of the locus's interval [default: 200000, or more for a wide locus]
    #[arg(long, value_name = "BASES", requires = "subject", conflicts_with = "region")]
    pub flank: Option<u32>,
    /// Draw only these populations
    #[arg(long, value_name = "A,B")]
    pub populations: Vec<String>,
    /// Draw these, in this order: signals such as ihs or fst; fst_windows, dxy, pi, tajima_d, isafe; genes, haplotypes,
    /// frequencies; or all [default: those that say most]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub tracks: Vec<String>,
    /// Give each population a lane of its own, as a figure of the genome always does
    #[arg(long)]
    pub lanes: bool,
    /// single (89 mm), double (183 mm), or millimetres
    #[arg(long, value_name = "WIDTH", default_value = "double")]
    pub width: Paper,
}

impl Plot {
    /// Draws the results labelled `default`. [`Figure::encode`] gives the file.
    pub fn draw(&self, query: &Query) -> Result<Figure> {
        let query = &*query.of_shown()?;
        let cohort = &query.lake().manifest().cohort;
        let lists: Vec<Vec<usize>> =
            self.populations.iter().map(|list| cohort.parse_list(list)).collect::<Result<_>>()?;
        if self.sharing {
            return self.draw_sharing(query, &lists.concat());
        }
        let condition = match self.locus {
            Some(rank) => format!("rank = {}", rank.min(i64::MAX as usize)),
            None if has_loci(query.lake()) => format!("q_value <= {LEVEL}"),
            None => "rank <= 10".into(),
        };
        let mut atlas = Atlas::new(query, &condition, MOST_LOCI)?;
        if !self.populations.is_empty() {
            atlas.keep_populations(&lists.concat());
        }
        let parts = self.parts(&atlas)?;
        if let Some((locus, flank)) = atlas.loci.list.first_mut().zip(self.flank).filter(|_| self.locus.is_some()) {
            let [start, end] = locus.interval;
            locus.window = atlas.genome.window(locus.chromosome, start - i64::from(flank), end + i64::from(flank));
        }
        let view = self.view(query, &atlas)?;
        let scene = atlas.scenes(&[view], parts.as_deref())?.swap_remove(0);
        let colours_all = !self.populations.is_empty();
        let style = Style { paper: self.width, parts: parts.as_deref(), lanes: self.lanes, colours_all };
        let figure = scene::draw(&atlas, &scene, "figure", style)?;
        figure.ok_or_else(|| {
            let help = match atlas.track_names().is_empty() {
                true => "run `sweeplake scan` first",
                false => "choose a wider region, or other --tracks or --populations",
            };
            Error::Invalid(format!("no track has a value there\n  help: {help}"))
        })
    }

    /// The `chosen` populations in that order, or all if there are none.
    fn draw_sharing(&self, query: &Query, chosen: &[usize]) -> Result<Figure> {
        let all = &query.lake().manifest().cohort.populations;
        let mut names = if chosen.is_empty() { all.clone() } else { Vec::new() };
        for name in chosen.iter().map(|&at| &all[at]) {
            if !names.contains(name) {
                names.push(name.clone());
            }
        }
        let missing = "the lake has no result of `sharing` for these populations\n  help: run `sweeplake sharing`";
        sharing::joined(query, &names, self.width)?.ok_or_else(|| Error::Invalid(missing.into()))
    }

    /// `None` for the usual ones.
    fn parts(&self, atlas: &Atlas) -> Result<Option<Vec<String>>> {
        let mut known = atlas.track_names();
        let is_genome = self.region.is_none() && self.gene.is_none() && self.locus.is_none();
        known.extend((!is_genome || atlas.genome.chromosomes.len() == 1).then(|| GENES.into()));
        known.extend((!is_genome).then(|| Haplotypes::NAME.into()));
        known.extend(self.locus.map(|_| FREQUENCIES.into()));
        let names: Vec<String> = self.tracks.iter().map(|name| name.trim().to_lowercase()).collect();
        if names.iter().any(|name| name == ALL) {
            return Ok(Some(known));
        }
        for name in &names {
            require!(
                known.contains(name),
                "this figure has no track {name:?}\n  help: choose among {}",
                known.join(", ")
            );
        }
        Ok((!names.is_empty()).then_some(names))
    }

    fn view<'a>(&self, query: &Query, atlas: &'a Atlas) -> Result<View<'a>> {
        if let Some(rank) = self.locus {
            let missing = || format!("there is no locus of rank {rank}\n  help: the report lists them, from 1");
            return atlas.loci.list.first().map(View::Locus).ok_or_else(|| Error::Invalid(missing()));
        }
        if let Some(name) = &self.gene {
            let flank = self.flank.map_or(GENE_FLANK, i64::from);
            let Region { chrom, start, end } = find_gene(atlas, name)?;
            return window(atlas, &Region { chrom, start: start - flank, end: end + flank }).map(View::Region);
        }
        let Some(region) = &self.region else { return Ok(View::Genome) };
        query.lake().contigs()?.check_region(region)?;
        window(atlas, region).map(View::Region)
    }
}

fn window(atlas: &Atlas, region: &Region) -> Result<Window> {
    let chrom = &region.chrom;
    let unscanned = || Error::Invalid(format!("the scans were given another --region, and left out {chrom}"));
    let chromosome = atlas.genome.place(chrom).ok_or_else(unscanned)?;
    let own = &atlas.genome.chromosomes[chromosome];
    require!(
        region.start <= own.last && region.end >= own.first,
        "the region holds no site that was scanned\n  help: those of {chrom} lie from {} to {}",
        own.first,
        own.last
    );
    Ok(atlas.genome.window(chromosome, region.start, region.end))
}

/// By its name as it is written, or else in any case. Its records may be several if they lie together.
fn find_gene(atlas: &Atlas, name: &str) -> Result<Region> {
    require!(
        !atlas.genes.is_empty(),
        "the lake has no genes where it has sites\n  help: add them with `sweeplake import --genes FILE`"
    );
    let matching = |is_same: fn(&str, &str) -> bool| -> Vec<&Gene> {
        atlas
            .genes
            .iter()
            .filter(|gene| is_same(&gene.name, name) || (!gene.id.is_empty() && is_same(&gene.id, name)))
            .collect()
    };
    let exact = matching(|a, b| a == b);
    let genes = if exact.is_empty() { matching(str::eq_ignore_ascii_case) } else { exact };
    let Some(first) = genes.first() else {
        let near = closest(name, atlas.genes.iter().map(|gene| gene.name.as_str())).unwrap_or_default();
        return Err(Error::Invalid(format!(
            "there is no gene {name:?} where the lake has sites\n  help: the closest name is {near:?}"
        )));
    };
    let chrom = |gene: &Gene| &atlas.genome.chromosomes[gene.chromosome].name;
    let is_apart = |gene: &&Gene| gene.chromosome != first.chromosome || gene.start > first.end + GENE_FLANK;
    require!(
        !genes.iter().any(is_apart),
        "the gene {name:?} is in several places\n  help: give one as --region: {}",
        some_of(&genes.iter().map(|gene| format!("{}:{}-{}", chrom(gene), gene.start, gene.end)).collect::<Vec<_>>())
    );
    let end = genes.iter().map(|gene| gene.end).max().unwrap_or(MAX_POSITION);
    Ok(Region { chrom: chrom(first).clone(), start: first.start, end })
}
