//! KING-robust kinship (Manichaikul et al. 2010), and its noise; and duplicates among samples of one gene copy.

use rand::RngExt;
use rayon::prelude::*;

use super::copies::LEAST_SNPS;
use super::snps::{Group, Inheritance, Snps, spaced};
use super::{GENOME_BLOCKS, in_order, spread_about};
use crate::kernel::pairs::{GenotypeWord, PairCounts, count_pair, transpose};
use crate::kernel::{bits, random, summary};

/// Halfway, on a log scale, from the 1/2 of duplicates to the 1/4 of first-degree relatives; and from those to 1/8.
pub const DUPLICATE: f64 = 0.354;
pub const FIRST_DEGREE: f64 = 0.177;
/// With more noise than this, unrelated samples can look like duplicates.
const MAX_NOISE: f64 = 0.1;
/// So they can in fewer blocks than this, whatever the halves say, and only duplicates are sought.
const LEAST_BLOCKS: usize = 5;
/// In this many blocks, noise comes from few SNPs and not from shared haplotypes, and cannot reach the second figure.
const MANY_BLOCKS: usize = 100;
const SURE_DUPLICATE: f64 = 0.4;
/// Pairs are listed from this kinship, or from one that leaves about [`MAX_LISTED`].
const LISTED: f64 = 0.04;
const MAX_LISTED: f64 = 2e6;
/// Pairs cost the square of this.
pub const MAX_SAMPLES: usize = 50_000;
/// In a large cohort, pairs are first counted at this many common SNPs.
const SCREEN_SITES: usize = 8192;
const SCREEN_FROM_SAMPLES: usize = 200;
/// Over three standard errors of kinship at that many SNPs.
const SCREEN_MARGIN: f64 = 0.03;
const NOISE_PAIRS: usize = 5000;
/// Samples of one copy are duplicates if they differ at under this share of what is usual within populations. Errors of
/// 0.5% in the calls of an array make 0.03, and lines of one cross differ by about half.
const DUPLICATE_DISTANCE: f64 = 0.05;
/// What is usual is a low quantile, since a panel with no map may hold subspecies, each of them far less diverse.
const USUAL_QUANTILE: f64 = 0.25;
/// Duplicates must both be called at sites where a usual pair would differ this many times.
const LEAST_DIFFERENCES: f64 = 50.0;

#[derive(Clone, Copy, Debug)]
pub struct Pair {
    /// The earlier first.
    pub samples: [usize; 2],
    pub counts: PairCounts,
    pub kinship: f64,
}

/// `1/2 − (4 O + H_i + H_j − 2 B) / (4 min(H_i, H_j))`, for `O` opposite homozygotes, `B` sites at which both are
/// heterozygous, and `H` at which each is. `None` if either has none.
pub fn king(counts: PairCounts) -> Option<f64> {
    let [first, second] = counts.heterozygous;
    let distance = 4 * counts.opposite_homozygotes + first + second - 2 * counts.both_heterozygous;
    (first.min(second) > 0).then(|| 0.5 - f64::from(distance) / f64::from(4 * first.min(second)))
}

/// Genotypes with a row for each sample.
struct BySample {
    width: usize,
    words: Vec<GenotypeWord>,
}

impl BySample {
    fn new(snps: &Snps, sites: &[usize]) -> Self {
        let width = bits::words(sites.len()).max(1);
        let mut words = vec![GenotypeWord::UNCALLED; snps.samples().next_multiple_of(64) * width];
        words.par_chunks_mut(64 * width).enumerate().for_each(|(word, rows)| {
            for (column, sites) in sites.chunks(64).enumerate() {
                let mut first = [u64::MAX; 64];
                let mut second = [u64::MAX; 64];
                for (bit, &site) in sites.iter().enumerate() {
                    let calls = snps.row(site).words[word];
                    first[bit] = calls.first;
                    second[bit] = calls.second;
                }
                transpose(&mut first);
                transpose(&mut second);
                for sample in 0..64 {
                    rows[sample * width + column] = GenotypeWord { first: first[sample], second: second[sample] };
                }
            }
        });
        Self { width, words }
    }

    fn count(&self, samples: [usize; 2]) -> PairCounts {
        let [a, b] = samples.map(|sample| &self.words[sample * self.width..][..self.width]);
        count_pair(a, b)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Kinship {
    /// Those with a kinship of at least `listed_from`, in order.
    pub pairs: Vec<Pair>,
    pub listed_from: f64,
    /// The standard error of a pair's kinship; `None` if the SNPs are too few or lie in one block.
    pub noise: Option<f64>,
    /// Pairs above it are relatives; `None` if the noise allows no such cut.
    pub cut: Option<f64>,
    /// The duplicates among samples of one gene copy, in order; `None` if they could not be sought.
    pub copies: Option<Vec<Pair>>,
}

/// The SNPs, dealt into two halves by alternate blocks.
pub(super) struct Halves<'a> {
    snps: &'a Snps,
    sites: &'a [usize],
    halves: [BySample; 2],
    pub blocks: usize,
    /// Distant kin can share most of one chromosome. Both halves then agree, so their difference does not show it.
    one_chromosome: bool,
}

impl<'a> Halves<'a> {
    pub fn new(snps: &'a Snps, sites: &'a [usize], contigs: &[Inheritance]) -> Self {
        let mut dealt = [Vec::new(), Vec::new()];
        let block = |&site: &usize| snps.row(site).place.block(contigs);
        let mut blocks = 0;
        for block in sites.chunk_by(|a, b| block(a) == block(b)) {
            dealt[blocks % 2].extend_from_slice(block);
            blocks += 1;
        }
        let contig = |&site: &usize| snps.row(site).place.contig;
        let one_chromosome = sites.first().map(contig).is_some_and(|first| {
            contigs[first] != Inheritance::Unplaced && sites.iter().all(|site| contig(site) == first)
        });
        Self { snps, sites, one_chromosome, halves: dealt.map(|sites| BySample::new(snps, &sites)), blocks }
    }

    /// From pairs within populations. Relatives and structure cancel in the difference between the halves.
    pub fn noise(&self, populations: &[Vec<usize>]) -> Option<f64> {
        let [first, second] = &self.halves;
        let difference = |&pair: &[usize; 2]| Some((king(first.count(pair))? - king(second.count(pair))?) / 2.0);
        let pairs = some_pairs(populations).unwrap_or_else(|| any_pairs(&populations.concat()));
        let differences: Vec<f64> = pairs.par_iter().filter_map(difference).collect();
        let is_measured = self.sites.len() >= LEAST_SNPS && 2 * differences.len() > pairs.len();
        is_measured.then(|| spread_about(0.0, &differences))
    }

    /// Four standard errors, within the usual cuts for first-degree relatives and for duplicates. Beyond 3,000 pairs
    /// the multiple grows, so that no more unrelated pairs pass by chance.
    pub fn cut(&self, noise: f64, samples: usize) -> Option<f64> {
        let multiple = (16.0 + 2.0 * (pairs_among(samples) / 3000.0).ln().max(0.0)).sqrt();
        let least = if self.blocks < LEAST_BLOCKS || self.one_chromosome { DUPLICATE } else { FIRST_DEGREE };
        let cut = (multiple * noise).clamp(least, DUPLICATE * multiple / 4.0);
        match self.blocks {
            MANY_BLOCKS.. if noise > MAX_NOISE || cut > SURE_DUPLICATE => Some(SURE_DUPLICATE),
            _ => (noise <= MAX_NOISE && cut < 0.48).then_some(cut),
        }
    }

    /// Among the samples of the `populations`. `max_kinship` replaces the cut that the noise would set.
    pub fn kinship(&self, populations: &[Vec<usize>], max_kinship: Option<f64>) -> Kinship {
        let samples = in_order(populations);
        if !(2..=MAX_SAMPLES).contains(&samples.len()) {
            return Kinship { listed_from: LISTED, ..Kinship::default() };
        }
        let noise = self.noise(populations);
        let cut = max_kinship.or_else(|| self.cut(noise?, samples.len()));

        let all_pairs = pairs_among(samples.len());
        let mut listed_from = LISTED;
        if all_pairs > MAX_LISTED {
            let mut some: Vec<f64> =
                any_pairs(&samples).par_iter().map(|&pair| king(self.whole(pair)).unwrap_or(0.0)).collect();
            some.sort_by(f64::total_cmp);
            listed_from = listed_from.max(summary::quantile(&some, 1.0 - MAX_LISTED / all_pairs).next_up());
        }
        listed_from = listed_from.min(cut.unwrap_or(f64::MAX));

        let screen = screen(self.snps, self.sites, &samples);
        let listed = |pair: [usize; 2]| {
            let screened = screen.as_ref().and_then(|screen| king(screen.count(pair)));
            if screened.is_some_and(|kinship| kinship < listed_from - SCREEN_MARGIN) {
                return None;
            }
            let counts = self.whole(pair);
            Some(Pair { samples: pair, counts, kinship: king(counts).filter(|&kinship| kinship >= listed_from)? })
        };
        Kinship { pairs: all_pairs_that(&samples, listed), listed_from, noise, cut, copies: None }
    }

    fn whole(&self, pair: [usize; 2]) -> PairCounts {
        self.halves[0].count(pair) + self.halves[1].count(pair)
    }

    /// The duplicates among haploids or inbred lines, which have no heterozygous calls to give a kinship. They get
    /// `(1 − D / D̄) / 2`, for the share `D` of sites at which they differ and its usual value `D̄` within populations.
    /// `None` in so little sequence that two lines may share all of it.
    pub fn copies(&self, populations: &[Vec<usize>]) -> Option<Vec<Pair>> {
        let samples = in_order(populations);
        if !(2..=MAX_SAMPLES).contains(&samples.len()) || self.blocks < GENOME_BLOCKS || self.one_chromosome {
            return None;
        }
        let distance = |counts: PairCounts| f64::from(counts.opposite_homozygotes) / f64::from(counts.sites);
        let some = some_pairs(populations).unwrap_or_else(|| any_pairs(&samples));
        let usual = |count: &(dyn Fn([usize; 2]) -> PairCounts + Sync)| {
            let distances = some.par_iter().map(|&pair| distance(count(pair)));
            let mut distances: Vec<f64> = distances.filter(|distance| distance.is_finite()).collect();
            distances.sort_by(f64::total_cmp);
            (!distances.is_empty()).then(|| summary::quantile(&distances, USUAL_QUANTILE))
        };
        let in_all =
            usual(&|pair| self.whole(pair)).filter(|usual| usual * self.sites.len() as f64 >= LEAST_DIFFERENCES)?;
        let screen = screen(self.snps, self.sites, &samples);
        let screen = screen.and_then(|screen| Some((usual(&|pair| screen.count(pair))?, screen)));
        let duplicate = |pair: [usize; 2]| {
            if screen
                .as_ref()
                .is_some_and(|(usual, screen)| distance(screen.count(pair)) > 4.0 * DUPLICATE_DISTANCE * usual)
            {
                return None;
            }
            let counts = self.whole(pair);
            let relative = distance(counts) / in_all;
            let is_duplicate = relative < DUPLICATE_DISTANCE && in_all * f64::from(counts.sites) >= LEAST_DIFFERENCES;
            is_duplicate.then_some(Pair { samples: pair, counts, kinship: (1.0 - relative) / 2.0 })
        };
        Some(all_pairs_that(&samples, duplicate))
    }
}

/// In order. A few rows stay in the cache while all later ones pass by.
fn all_pairs_that(samples: &[usize], listed: impl Fn([usize; 2]) -> Option<Pair> + Sync) -> Vec<Pair> {
    let tiles = samples.par_chunks(8).with_max_len(1).flat_map_iter(|tile| {
        let later = &samples[samples.partition_point(|&sample| sample <= tile[0])..];
        let pairs = later.iter().flat_map(|&b| tile.iter().filter(move |&&a| a < b).map(move |&a| [a, b]));
        let mut pairs: Vec<Pair> = pairs.filter_map(&listed).collect();
        pairs.sort_unstable_by_key(|pair| pair.samples);
        pairs
    });
    tiles.collect()
}

fn pairs_among(samples: usize) -> f64 {
    (samples * samples.saturating_sub(1) / 2) as f64
}

fn screen(snps: &Snps, sites: &[usize], samples: &[usize]) -> Option<BySample> {
    if samples.len() < SCREEN_FROM_SAMPLES || sites.len() < 2 * SCREEN_SITES {
        return None;
    }
    let all = Group::new(samples.iter().copied());
    let common: Vec<usize> = sites.par_iter().copied().filter(|&site| snps.row(site).count(&all).is_common()).collect();
    (common.len() >= SCREEN_SITES).then(|| BySample::new(snps, &spaced(&common, SCREEN_SITES)))
}

/// Pairs within groups, drawn in proportion to the groups' sizes; `None` if there are none. The stream is fixed, since
/// who is left out must not depend on a seed.
fn some_pairs(groups: &[Vec<usize>]) -> Option<Vec<[usize; 2]>> {
    let groups = groups.iter().filter(|group| group.len() > 1);
    let places: Vec<(&[usize], usize)> = groups.flat_map(|group| (0..group.len()).map(|at| (&group[..], at))).collect();
    let mut rng = random::stream(0, "pairs of samples", 0);
    let mut draw = |turn: usize| {
        let (group, at) = places[turn * places.len() / NOISE_PAIRS];
        [group[at], group[(at + rng.random_range(1..group.len())) % group.len()]]
    };
    (!places.is_empty()).then(|| (0..NOISE_PAIRS).map(&mut draw).collect())
}

fn any_pairs(samples: &[usize]) -> Vec<[usize; 2]> {
    some_pairs(&[samples.to_vec()]).unwrap_or_default()
}
