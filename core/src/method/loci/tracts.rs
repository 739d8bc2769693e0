//! Each common allele of a locus as the selected one: how far its carriers keep one haplotype around it.
//!
//! Every carrier of the selected allele has a tract of the haplotype on which it rose. A hitchhiker also has carriers
//! from before the sweep, or has lost some to crossovers, so its tracts are fewer or some of them are short.

use std::collections::VecDeque;
use std::ops::Range;

use rayon::prelude::*;

use super::{Genome, Rows, SEGMENT};
use crate::kernel::{bits, multiversion};

/// The most haplotypes that a row holds. Mean lengths gain nothing from more.
pub const MOST_HAPLOTYPES: usize = 256;
/// In ruler sites: how far a tract is followed to a side, and how far proxies are counted.
const REACH: usize = 4000;
const PROXY_REACH: usize = 300;
/// A loose tract ends at this mismatch, so that it survives a new mutation or a wrong call.
const MISMATCHES: usize = 3;
/// Added to each length, so that the shortest do not decide a harmonic mean alone.
const LEAST_LENGTH: f64 = 3.0;

type Set = [u64; bits::words(MOST_HAPLOTYPES)];

/// An allele at 25% or more, or the middle of a segment, where a finished sweep would have left no SNP.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Candidate {
    pub segment: usize,
    pub pos: i64,
    /// `None` if it is no SNP.
    pub is_alt: Option<bool>,
    pub frequency: f64,
    /// The log harmonic means of its carriers' tracts, to the first mismatch on each side and to the third.
    pub exact: f64,
    pub loose: f64,
    /// The other sites that divide the haplotypes in the same way.
    pub proxies: usize,
}

/// A stretch of one contig's ruler sites.
#[derive(Default)]
struct Sites {
    positions: Vec<i64>,
    /// The callable bases up to each, in units of the genome's mean distance between ruler sites.
    places: Vec<f64>,
    alts: Vec<Set>,
}

/// Takes a genome's haplotypes in order, and holds those around one locus at a time.
pub struct Tracts<'a, F> {
    genome: &'a Genome,
    everyone: Set,
    spacing: f64,
    /// The loci to come, each with its number and its segments.
    waiting: VecDeque<(usize, Range<usize>)>,
    contig: usize,
    sites: Sites,
    visit: F,
}

impl<'a, F: FnMut(usize, Vec<Candidate>)> Tracts<'a, F> {
    /// `visit` gets the place in `sought` of each range of segments, and its candidates in order of position.
    pub fn new(genome: &'a Genome, haplotypes: usize, spacing: f64, sought: &[Range<usize>], visit: F) -> Self {
        let mut waiting: Vec<_> = sought.iter().cloned().enumerate().collect();
        waiting.sort_by_key(|(_, segments)| segments.start);
        let everyone = std::array::from_fn(|word| bits::full_word(haplotypes, word));
        Self { genome, everyone, spacing, waiting: waiting.into(), contig: 0, sites: Sites::default(), visit }
    }

    /// Takes the next rows from [`super::Walker::take_haplotypes`].
    pub fn add(&mut self, contig: usize, rows: &Rows<u64>) {
        if contig != self.contig {
            self.measure_while(|_| true);
            self.sites = Sites::default();
            self.contig = contig;
        }
        for (pos, row) in rows.iter() {
            self.sites.positions.push(pos);
            self.sites.places.push(row[0] as f64 / self.spacing);
            self.sites.alts.push(std::array::from_fn(|word| row.get(1 + word).copied().unwrap_or(0)));
        }
        self.measure_while(|sites_beyond| sites_beyond > REACH);
        let next = self.waiting.front().filter(|(_, next)| self.genome.contig(next.start) == contig);
        let needed = next.map_or(usize::MAX, |(_, next)| self.sites.before(self.genome.start(next.start)));
        let spent = needed.saturating_sub(REACH + 1).min(self.sites.positions.len());
        self.sites.positions.drain(..spent);
        self.sites.places.drain(..spent);
        self.sites.alts.drain(..spent);
    }

    pub fn finish(mut self) {
        self.measure_while(|_| true);
    }

    fn measure_while(&mut self, is_ready: impl Fn(usize) -> bool) {
        let Self { genome, everyone, sites, .. } = self;
        while let Some((locus, segments)) = self.waiting.pop_front_if(|(_, next)| {
            let beyond = sites.positions.len() - sites.before(genome.start(next.end - 1) + SEGMENT);
            let contig = genome.contig(next.start);
            contig < self.contig || (contig == self.contig && is_ready(beyond))
        }) {
            // A contig with no ruler site gives no rows, and its locus has nothing to measure.
            if genome.contig(segments.start) == self.contig && !sites.positions.is_empty() {
                let usable = segments.into_par_iter().filter(|&segment| genome.usable[segment]);
                let candidates = usable.flat_map_iter(|at| sites.candidates(at, genome.start(at), everyone));
                (self.visit)(locus, candidates.collect());
            }
        }
    }
}

#[inline(always)]
fn combined(a: &Set, b: &Set, with: impl Fn(u64, u64) -> u64) -> Set {
    std::array::from_fn(|word| with(a[word], b[word]))
}

impl Sites {
    fn before(&self, pos: i64) -> usize {
        self.positions.partition_point(|&at| at < pos)
    }

    fn candidates(&self, segment: usize, start: i64, everyone: &Set) -> Vec<Candidate> {
        let haplotypes = bits::count(*everyone);
        let candidate = |pos, is_alt, core: Range<usize>, carriers: &Set, proxies| {
            let [exact, loose] = tract_lengths(&self.alts, &self.places, core, carriers);
            let frequency = f64::from(bits::count(*carriers)) / f64::from(haplotypes);
            Candidate { segment, pos, is_alt, frequency, exact, loose, proxies }
        };
        let middle = start + SEGMENT / 2;
        let mut candidates = vec![candidate(middle, None, self.before(middle)..self.before(middle), everyone, 0)];
        for site in self.before(start)..self.before(start + SEGMENT) {
            let alleles = [combined(everyone, &self.alts[site], |all, alt| all & !alt), self.alts[site]];
            let near = &self.alts[site.saturating_sub(PROXY_REACH)..(site + PROXY_REACH + 1).min(self.alts.len())];
            let proxies = near.iter().filter(|other| alleles.contains(other)).count() - 1;
            for (carriers, is_alt) in
                alleles.iter().zip([false, true]).filter(|own| 4 * bits::count(*own.0) >= haplotypes)
            {
                candidates.push(candidate(self.positions[site], Some(is_alt), site..site + 1, carriers, proxies));
            }
        }
        candidates.sort_by_key(|candidate| candidate.pos);
        candidates
    }
}

multiversion! {
    /// [`Candidate::exact`] and [`Candidate::loose`], around the sites of `core`.
    ///
    /// The shared haplotype is the majority of the carriers whose loose tracts go on, while a fifth of them do.
    fn tract_lengths(alts: &[Set], places: &[f64], core: Range<usize>, carriers: &Set) -> [f64; 2] {
        let fewest = bits::count(*carriers).div_ceil(5).max(2);
        let mut lengths = [[LEAST_LENGTH; MOST_HAPLOTYPES]; 2];
        let origin = places[core.start.min(places.len() - 1)];
        for (sign, sites) in [(-1.0, core.start), (1.0, alts.len() - core.end)] {
            // Entry k has the carriers with at most k mismatches so far.
            let mut going = [*carriers; MISMATCHES];
            let mut reached = 0.0;
            let mut end = |tracts: [Set; 2], reached: f64| {
                for (lengths, ended) in lengths.iter_mut().zip(tracts) {
                    bits::each(&ended, |haplotype| lengths[haplotype] += reached);
                }
            };
            let mut voters = bits::count(*carriers);
            for step in 0..sites.min(REACH) {
                if voters < fewest {
                    break;
                }
                let site = if sign < 0.0 { core.start - 1 - step } else { core.end + step };
                reached = sign * (places[site] - origin);
                let loose = going[MISMATCHES - 1];
                let with_alt = combined(&loose, &alts[site], |own, alt| own & alt);
                let count = bits::count(with_alt);
                if count == 0 || count == voters {
                    continue;
                }
                let with_ref = combined(&loose, &with_alt, |own, alt| own & !alt);
                // A tie is settled by which haplotypes they are, so that it does not matter which allele is REF.
                let differing = if (2 * count, with_alt) < (voters, with_ref) { with_alt } else { with_ref };
                let before = going;
                for (allowed, own) in going.iter_mut().enumerate() {
                    let spare = allowed.checked_sub(1).map_or(Set::default(), |fewer| before[fewer]);
                    *own = std::array::from_fn(|word| own[word] & (!differing[word] | spare[word]));
                }
                end([0, MISMATCHES - 1].map(|at| combined(&before[at], &going[at], |was, is| was & !is)), reached);
                voters = bits::count(going[MISMATCHES - 1]);
            }
            end([going[0], going[MISMATCHES - 1]], reached);
        }
        lengths.map(|lengths| {
            let mut sum = 0.0;
            bits::each(carriers, |haplotype| sum += lengths[haplotype].recip());
            (f64::from(bits::count(*carriers)) / sum).ln()
        })
    }
}
