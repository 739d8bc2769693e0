//! The whole method in memory, on a simulated species. The weights are fitted, and checked, through this.

use super::{
    Candidate, Findings, Genome, Layout, Locus, Measurer, Measures, Model, Observed, Placing, Rows, Standards, Track,
    Tracts, Walker, find,
};
use crate::Result;
use crate::kernel::bits;
use crate::method::snps::Counts;
use crate::simulate::species::{Snp, Species};

/// What a [`Walker`] makes of a contig.
#[derive(Clone, Debug, Default)]
pub struct Walked {
    pub segments: Rows,
    pub rulers: Rows,
    pub haplotypes: Rows<u64>,
    /// The haplotypes of a population.
    pub copies: usize,
}

/// The haplotypes of a population. A selfer gives one an individual.
pub fn copies(species: &Species) -> usize {
    species.populations[0].len() / if species.faults.selfing { 2 } else { 1 }
}

/// All of the chromosome between its first and last SNP is callable.
pub fn walk(species: &Species, snps: &[Snp]) -> Walked {
    let copies = copies(species);
    let step = species.populations[0].len() / copies;
    let sizes = vec![copies; species.populations.len()];
    let first = snps.first().map_or(0, |snp| snp.pos);
    let last = snps.last().map_or(0, |snp| snp.pos);
    let callable = |from: i64, to: i64| (to.min(last) - from.max(first) + 1).max(0);
    let mut walker = Walker::new(&sizes, callable);
    let mut site = vec![Observed::default(); sizes.len()];
    for snp in snps {
        for ((own, population), &size) in site.iter_mut().zip(&species.populations).zip(&sizes) {
            own.alt.clear();
            own.missing.clear();
            let mut heterozygotes = 0;
            for word in 0..bits::words(size) {
                let pick = |set: &[u64]| {
                    let at = |word: usize| shifted(set, population.start + 64 * word);
                    bits::full_word(size, word) & if step == 1 { at(word) } else { bits::even_members(at, word) }
                };
                let missing = pick(&snp.missing);
                let alt = pick(&snp.derived) & !missing;
                heterozygotes += ((alt ^ alt >> 1) & 0x5555_5555_5555_5555).count_ones();
                own.alt.push(alt);
                own.missing.push(missing);
            }
            own.counts = Counts { alt: bits::size(&own.alt) as u32, called: (size - bits::size(&own.missing)) as u32 };
            own.diploids = if step == 1 { own.counts.called / 2 } else { 0 };
            own.heterozygotes = heterozygotes;
        }
        walker.push(snp.pos, &site);
    }
    Walked { segments: walker.finish(), rulers: walker.take_rulers(), haplotypes: walker.take_haplotypes(), copies }
}

/// The 64 bits of a set from `start` on.
fn shifted(set: &[u64], start: usize) -> u64 {
    let word = |index: usize| u128::from(set.get(index).copied().unwrap_or(0));
    ((word(start / 64) | word(start / 64 + 1) << 64) >> (start % 64)) as u64
}

#[derive(Clone, Debug)]
pub struct Measured {
    pub genome: Genome,
    /// Each population's.
    pub measures: Vec<Measures>,
    /// For each population and segment, the position of the allele that stands out, or else the middle.
    tops: Vec<Vec<i64>>,
    /// What [`Tracts`] needs, with each contig's rows.
    spacing: f64,
    copies: usize,
    haplotypes: Vec<Rows<u64>>,
}

impl Measured {
    /// The first `controls` contigs set the standards.
    pub fn new(contigs: &[Walked], controls: usize) -> Result<Self> {
        let mut layout = Layout::default();
        contigs.iter().enumerate().for_each(|(contig, walked)| layout.add(contig, &walked.segments));
        let genome = layout.finish(controls)?;
        let mut standards = Standards::new(&genome);
        contigs.iter().enumerate().for_each(|(contig, walked)| standards.add(contig, &walked.rulers));
        let mut leads = standards.leads();
        contigs.iter().enumerate().for_each(|(contig, walked)| leads.add(contig, &walked.rulers));
        let measurer = Measurer::new(&leads);
        let measures = (0..genome.populations()).map(|population| measurer.measures(population)).collect();
        let tops = (0..genome.populations())
            .map(|population| (0..genome.segments()).map(|segment| leads.peak(population, segment)).collect())
            .collect();
        let spacing = leads.spacing();
        let haplotypes = contigs.iter().map(|walked| walked.haplotypes.clone()).collect();
        Ok(Self { genome, measures, tops, spacing, copies: contigs[0].copies, haplotypes })
    }

    pub fn tracks(&self, model: &Model) -> Vec<Track> {
        self.measures.iter().map(|measures| model.track(&self.genome, measures)).collect()
    }

    pub fn find(&self, model: &Model) -> Findings {
        find(&self.genome, model, &self.tracks(model))
    }

    /// The candidates of the loci that tracts place. Only one population has any.
    pub fn candidates(&self, loci: &[Locus]) -> Vec<(usize, Vec<Candidate>)> {
        let mut found = Vec::new();
        let keep = |locus, candidates| found.push((locus, candidates));
        let mut tracts = Tracts::new(&self.genome, self.copies, self.spacing, &Placing::sought(loci), keep);
        self.haplotypes.iter().enumerate().for_each(|(contig, rows)| tracts.add(contig, rows));
        tracts.finish();
        found
    }

    pub fn place(&self, placing: Placing, loci: &mut [Locus]) {
        self.candidates(loci).iter().for_each(|(locus, candidates)| placing.apply(&mut loci[*locus], candidates));
    }

    /// The position of a locus's peak.
    pub fn peak(&self, locus: &Locus) -> i64 {
        locus.site.map_or(self.tops[locus.populations[0]][locus.peak], |site| site.pos)
    }
}
