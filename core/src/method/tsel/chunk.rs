//! A population's haplotypes over a run of bins, packed so that any pair's observations come from XOR.

use std::sync::LazyLock;

use super::Hmm;
use crate::Haplotypes;
use crate::kernel::ages::{self, Evidence, Genotypes, Perceptron, Slopes, U32x16, WITNESSES};
use crate::kernel::bits;
use crate::kernel::lanes::F32x16;
use crate::kernel::smc::{self, Bin, LANES, LEVEL, Tables, Tilt};
use crate::kernel::summary::thin;

/// A site's carriers are judged by their differences on each side of it, over the bases in which a pair has this many.
const REACHES: [f64; 2] = [0.7, 2.5];

/// As `verify/tmrca_weights.rs` fits and prints it: a line for each hidden unit, and then for each output.
pub static PERCEPTRON: LazyLock<Perceptron> = LazyLock::new(|| {
    let mut weights = include_str!("ages.tsv").split_whitespace().map(str::parse);
    let mut next = |_| weights.next().and_then(Result::ok).expect("the table has every weight");
    Perceptron {
        hidden: std::array::from_fn(|_| std::array::from_fn(&mut next)),
        output: std::array::from_fn(|_| std::array::from_fn(&mut next)),
    }
});

/// Two places in the list of haplotypes.
pub type Pair = (usize, usize);

/// What is set for a haplotype at a site. The first two are the bits of its allele.
pub const UNKNOWN: usize = 2;

#[derive(Clone, Debug, Default)]
pub struct Chunk {
    pub haplotypes: usize,
    /// The callable bases of each bin.
    pub bases: Vec<u16>,
    /// The records of each bin.
    pub records: Vec<u32>,
    /// The bin of each stored site.
    pub sites: Vec<u32>,
    /// The stored sites that are parts of reference blocks, each with the records that it stands for beyond one.
    pub block_sites: Vec<[u32; 2]>,
    /// For each 64 sites and each haplotype: the two bits of its allele, and whether that is unknown.
    pub words: Vec<[u64; 3]>,
    /// The stored sites that have two alleles, and their slopes. Both are empty until [`Self::weigh`].
    pub varying: Vec<u32>,
    pub slopes: Vec<Slopes>,
}

/// Up to sixteen pairs over a chunk. It can be filled again and again.
#[derive(Clone, Debug, Default)]
pub struct Observations {
    pub bins: Vec<Bin>,
    /// Empty if the chunk was not weighed.
    pub tilts: Vec<Tilt>,
    pub genotypes: Vec<Genotypes>,
    lost: Vec<F32x16>,
}

impl Chunk {
    /// A chunk with no record yet, whose bins have these callable bases.
    pub fn new(bases: Vec<u16>, haplotypes: usize) -> Self {
        Self { haplotypes, records: vec![0; bases.len()], bases, ..Self::default() }
    }

    /// The first `bins` of a simulation, all callable.
    pub fn of_haplotypes(snps: &Haplotypes, bin_bp: u16, bins: usize) -> Self {
        let mut chunk = Self::new(vec![bin_bp; bins], snps.count());
        let site_bins = snps.positions().iter().map(|&position| position as usize / usize::from(bin_bp));
        for (snp, bin) in site_bins.take_while(|&bin| bin < bins).enumerate() {
            chunk.add(bin, 1, |site| bits::each(snps.row(snp), |haplotype| site.set(haplotype, 0)));
        }
        chunk
    }

    /// Adds a site that stands for this many single-base `records`, of which only one can vary.
    #[inline]
    pub fn add(&mut self, bin: usize, records: u32, fill: impl FnOnce(&mut NewSite)) {
        self.records[bin] += records;
        let start = self.sites.len() / 64 * self.haplotypes;
        self.words.resize(start + self.haplotypes, [0; 3]);
        let mut site = NewSite { words: &mut self.words[start..], bit: 1 << (self.sites.len() % 64), stored: false };
        fill(&mut site);
        if site.stored {
            self.block_sites.extend((records > 1).then(|| [self.sites.len() as u32, records - 1]));
            self.sites.push(bin as u32);
        }
    }

    /// Those of `block_sites` at which either of the pair is unknown.
    fn unknown_blocks(&self, (a, b): Pair) -> impl Iterator<Item = [u32; 2]> {
        self.block_sites.iter().copied().filter(move |&[site, _]| {
            let words = &self.words[site as usize / 64 * self.haplotypes..];
            (words[a][UNKNOWN] | words[b][UNKNOWN]) >> (site % 64) & 1 == 1
        })
    }

    /// For each 64 sites: where the pair differs, shares another allele than the first, shares the first, and is unknown.
    fn compare(&self, (a, b): Pair) -> impl Iterator<Item = [u64; 4]> {
        self.words.chunks_exact(self.haplotypes).map(move |words| {
            let (a, b) = (words[a], words[b]);
            let unknown = a[UNKNOWN] | b[UNKNOWN];
            let differ = ((a[0] ^ b[0]) | (a[1] ^ b[1])) & !unknown;
            let same = !(differ | unknown);
            [differ, same & (a[0] | a[1]), same & !(a[0] | a[1]), unknown]
        })
    }

    /// Each pair's differences as if every record were called; `None` if under half are.
    pub fn differences(&self, pairs: &[Pair]) -> Vec<Option<f64>> {
        let records: u32 = self.records.iter().sum();
        let of_pair = |&pair: &Pair| {
            let differences = bits::count(self.compare(pair).map(|[differ, ..]| differ));
            let unknown = bits::count(self.compare(pair).map(|[.., unknown]| unknown))
                + self.unknown_blocks(pair).map(|[_, records]| records).sum::<u32>();
            (2 * unknown < records).then(|| f64::from(differences) * f64::from(records) / f64::from(records - unknown))
        };
        pairs.iter().map(of_pair).collect()
    }

    /// Observes up to sixteen pairs. A pair for which `masked` holds has nothing callable.
    ///
    /// A bin's bases are callable for a pair in the share of its records at which the pair is called. Taking only the
    /// missing records' own bases away would make an unread or haploid stretch look homozygous.
    pub fn observe(&self, pairs: &[Pair], masked: &dyn Fn(usize) -> bool, out: &mut Observations) {
        let Observations { bins, tilts, genotypes, lost } = out;
        let none = U32x16::splat(0);
        genotypes.clear();
        genotypes.resize(2 * self.words.len() / self.haplotypes, Genotypes { called: [none; 3], unknown: none });
        lost.clear();
        lost.resize(self.bases.len(), F32x16::splat(0.0));
        let mut callable = [1; LANES];
        for (lane, &pair) in pairs.iter().enumerate() {
            if masked(lane) {
                callable[lane] = 0;
                continue;
            }
            for (halves, [differ, other, first, unknown]) in genotypes.chunks_exact_mut(2).zip(self.compare(pair)) {
                for (half, shift) in halves.iter_mut().zip([0, 32]) {
                    half.called[0].0[lane] = (differ >> shift) as u32;
                    half.called[1].0[lane] = (other >> shift) as u32;
                    half.called[2].0[lane] = (first >> shift) as u32;
                    half.unknown.0[lane] = (unknown >> shift) as u32;
                }
            }
            for [site, records] in self.unknown_blocks(pair) {
                lost[self.sites[site as usize] as usize].0[lane] += records as f32;
            }
        }
        bins.clear();
        bins.extend(self.bases.iter().map(|bases| Bin { callable: callable.map(|on| on * bases), ..Bin::default() }));
        ages::count(genotypes, &self.sites, bins, lost);
        ages::discount(&self.records, lost, bins);
        tilts.resize(if self.varying.is_empty() { 0 } else { bins.len() }, LEVEL);
        ages::tilts(genotypes, &self.sites, &self.varying, &self.slopes, tilts);
    }

    /// The sites that have two alleles, and what evenly spaced `pairs` say of them.
    pub fn evidence(&self, hmm: &Hmm, pairs: &[Pair]) -> (Vec<u32>, Vec<Evidence>) {
        let mut varying = Vec::new();
        for (index, words) in self.words.chunks_exact(self.haplotypes).enumerate() {
            let varies = |plane: usize| {
                let any = |flip: u64| words.iter().fold(0, |any, word| any | ((word[plane] ^ flip) & !word[UNKNOWN]));
                any(0) & any(u64::MAX)
            };
            bits::each_in_word(index, varies(0) | varies(1), |site| varying.push(site as u32));
        }
        let bin_differences = hmm.heterozygosity() * f64::from(hmm.bin_bp);
        let reaches = REACHES.map(|differences| (differences / bin_differences).round() as usize);
        let witnesses: Vec<Pair> = thin(pairs.len() as u64, WITNESSES as u64).map(|at| pairs[at as usize]).collect();
        let mut sums = vec![[0; 3]; varying.len()];
        let mut seen = Observations::default();
        for group in witnesses.chunks(LANES) {
            self.observe(group, &|_| false, &mut seen);
            let levels = ages::levels(&seen.bins, hmm.heterozygosity() as f32, reaches);
            ages::tally(&seen.genotypes, &levels, &self.sites, &varying, &mut sums);
        }
        (varying, ages::evidence(&sums, bin_differences as f32))
    }

    /// Gives the sites their slopes, so that each pair's time also rests on the alleles of all `pairs`.
    pub fn weigh(&mut self, hmm: &Hmm, pairs: &[Pair]) {
        let (varying, evidence) = self.evidence(hmm, pairs);
        self.varying = varying;
        self.slopes = ages::slopes(&PERCEPTRON, &evidence);
    }
}

impl Observations {
    /// Each bin's ln TMRCA, if the chunk is a whole contig.
    pub fn log_times(&self, tables: &Tables) -> Vec<F32x16> {
        let mut kept = vec![smc::FLAT; self.bins.len()];
        let mut log_times = vec![F32x16::splat(0.0); self.bins.len()];
        smc::backward(tables, &self.bins, &self.tilts, &mut { smc::FLAT }, &mut kept);
        smc::forward(tables, &self.bins, &self.tilts, &mut { smc::FLAT }, &kept, &mut log_times);
        log_times
    }
}

/// A site at which every haplotype starts with the first allele.
pub struct NewSite<'a> {
    words: &'a mut [[u64; 3]],
    bit: u64,
    stored: bool,
}

impl NewSite<'_> {
    /// Sets a bit of a haplotype's allele, or [`UNKNOWN`].
    #[inline(always)]
    pub fn set(&mut self, haplotype: usize, plane: usize) {
        self.words[haplotype][plane] |= self.bit;
        self.stored = true;
    }
}
