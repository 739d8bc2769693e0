//! The haplotypes that a population offers, and how to read them from a site's bit planes.

use super::{Context, Survey};
use crate::session::plural;
use crate::sites::{Calls, INBRED};
use sweeplake_core::kernel::{bits, codes};

/// With fewer differences than this between two haplotypes, one sweep could make half of a population look inbred.
const GENOME_DIFFERENCES: f64 = 2000.0;
/// Data are phased if at most this share of the heterozygous calls is not.
const UNPHASED: f64 = 0.01;

/// One copy of a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Haplotype {
    pub sample: usize,
    pub copy: usize,
    /// The sample stands for one haplotype, so its heterozygous calls are missing.
    pub lone: bool,
}

impl Haplotype {
    pub fn pair_of(sample: usize) -> [Self; 2] {
        [0, 1].map(|copy| Self { sample, copy, lone: false })
    }

    pub fn lone(sample: usize) -> Self {
        Self { sample, copy: 0, lone: true }
    }
}

/// A population's samples, by the kind of their calls.
#[derive(Clone, Debug, Default)]
pub struct Panel {
    pub diploids: Vec<usize>,
    /// Haploid and inbred samples.
    pub lone: Vec<usize>,
    pub phased: bool,
}

impl Context<'_> {
    /// Sorts the samples of a population that are called at more than `least_called` of the records.
    pub fn panel(&self, survey: &Survey, population: usize, least_called: f64) -> Panel {
        let (pi, records) = survey.diversity[population];
        let (mut panel, mut heterozygous, mut unphased) = (Panel::default(), 0, 0);
        let (mut uncalled, mut polyploid, mut inbred) = (0, 0, Vec::new());
        for sample in self.selection.cohort.members().swap_remove(population) {
            let profile = survey.profiles[sample];
            let called = survey.records - profile.missing;
            if called as f64 <= least_called * survey.records as f64 {
                uncalled += 1;
            } else if 2 * profile.polyploid > called {
                polyploid += 1;
            } else if 2 * profile.haploid > called {
                panel.lone.push(sample);
            } else {
                let expected = pi / records as f64 * (called - profile.haploid) as f64;
                inbred.extend(((profile.heterozygous as f64) < INBRED * expected).then_some(sample));
                panel.diploids.push(sample);
                (heterozygous, unphased) = (heterozygous + profile.heterozygous, unphased + profile.unphased);
            }
        }
        // Where selfing is the rule an inbred sample is one haplotype. A few in an outbred population stay diploids.
        let least_share = if pi >= GENOME_DIFFERENCES { 0.5 } else { 0.9 };
        if (inbred.len() as f64) < least_share * panel.diploids.len() as f64 {
            inbred.clear();
        }
        panel.diploids.retain(|sample| inbred.binary_search(sample).is_err());
        panel.lone.extend(&inbred);
        panel.phased = unphased as f64 <= UNPHASED * heterozygous as f64;
        let notices = [
            (uncalled, "left out, for too few calls"),
            (polyploid, "left out, since polyploid calls give no haplotypes"),
            (inbred.len(), "counted as one haplotype each, being inbred"),
        ];
        for (count, what) in notices.into_iter().filter(|notice| notice.0 > 0) {
            self.notice(format!(
                "{}: {} {what}",
                self.selection.cohort.populations[population],
                plural(count, "sample")
            ));
        }
        panel
    }
}

/// Picks a list of haplotypes out of sites.
#[derive(Clone, Debug)]
pub struct Picker {
    /// For each word of samples and copy that has any: those haplotypes, and the lone ones among them.
    words: Vec<(usize, usize, u64, u64)>,
    /// The place in the list of each sample's two copies.
    places: Vec<[u32; 2]>,
    /// The samples as `(word, set)`, if the list is whole diploids in the lake's order.
    diploids: Option<Vec<(usize, u64)>>,
    pub count: usize,
}

impl Picker {
    pub fn new(haplotypes: &[Haplotype], samples: usize) -> Self {
        let mut places = vec![[0; 2]; samples];
        (0..).zip(haplotypes).for_each(|(place, haplotype)| places[haplotype.sample][haplotype.copy] = place);
        let set = |keep: &dyn Fn(&Haplotype) -> bool| {
            bits::from_members(samples, haplotypes.iter().filter(|h| keep(h)).map(|h| h.sample))
        };
        let (copies, lone) = ([0, 1].map(|copy| set(&|h| h.copy == copy)), set(&|h| h.lone));
        let words = (0..lone.len()).flat_map(|word| [0, 1].map(|copy| (word, copy, copies[copy][word], lone[word])));
        let are_pairs =
            haplotypes.is_sorted() && haplotypes.chunks(2).all(|two| two == Haplotype::pair_of(two[0].sample));
        let diploids = are_pairs.then(|| copies[0].iter().copied().enumerate().filter(|entry| entry.1 != 0).collect());
        Self { words: words.filter(|entry| entry.2 != 0).collect(), places, diploids, count: haplotypes.len() }
    }

    /// Makes `carriers` the haplotypes that are known to have an allele, and `missing` those whose allele is not known.
    #[inline]
    pub fn pick(&self, calls: &Calls, allele: usize, carriers: &mut [u64], missing: &mut [u64]) {
        missing.fill(0);
        if let Some((diploids, [alt, uncalled])) =
            self.diploids.as_ref().zip(calls.biallelic_diploid()).filter(|_| allele == 1)
        {
            codes::interleave(alt, diploids, carriers);
            if !uncalled.is_empty() {
                codes::interleave(uncalled, diploids, missing);
            }
            return;
        }
        carriers.fill(0);
        self.each_among(calls, |copy, word| calls.carriers(allele, copy, word), |place| bits::set(carriers, place));
        self.each_missing(calls, |place| bits::set(missing, place));
    }

    /// Each word's `(word, copy, haplotypes that are known, haplotypes that are not)`.
    #[inline]
    fn known<'a>(&'a self, calls: &'a Calls) -> impl Iterator<Item = (usize, usize, u64, u64)> + 'a {
        self.words.iter().map(|&(word, copy, members, lone)| {
            let mixed = if lone == 0 { 0 } else { lone & calls.heterozygous(word) };
            let known = members & calls.called(copy, word) & !mixed & !calls.present(2, word);
            (word, copy, known, members & !known)
        })
    }

    /// Visits the places of the haplotypes whose allele is not known.
    #[inline]
    pub fn each_missing(&self, calls: &Calls, mut visit: impl FnMut(usize)) {
        for (word, copy, _, missing) in self.known(calls) {
            bits::each_in_word(word, missing, |sample| visit(self.places[sample][copy] as usize));
        }
    }

    /// Visits the places of the known haplotypes among `select(copy, word)`.
    #[inline]
    pub fn each_among(&self, calls: &Calls, select: impl Fn(usize, usize) -> u64, mut visit: impl FnMut(usize)) {
        for (word, copy, known, _) in self.known(calls) {
            bits::each_in_word(word, known & select(copy, word), |sample| visit(self.places[sample][copy] as usize));
        }
    }

    /// The known copies of an allele.
    #[inline]
    pub fn copies(&self, calls: &Calls, allele: usize) -> u32 {
        bits::count(self.known(calls).map(|(word, copy, known, _)| known & calls.carriers(allele, copy, word)))
    }
}
