//! What the first variants of a VCF show: whether it is of low coverage, of dosages, or of pools.

use super::fields::{Decoder, Field, Present, SampleFields};
use crate::sites::{Alleles, MISSING, Record, Slot};

/// A sample is shallow if its mean depth, where it has reads, is under this.
pub(super) const LOW_DEPTH: f64 = 8.0;
/// Fewer variants than this say too little of the depth to overrule a file's calls.
const LEAST_VARIANTS: u64 = 1000;
/// The probe ends at this many variants, or calls, or records of any kind.
const MOST_VARIANTS: u64 = 10_000;
const MOST_CALLS: u64 = 100_000;
const MOST_RECORDS: u64 = 1_000_000;
/// With several times this many samples it reads those of only every few variants, and at least of every fifth.
const MANY_SAMPLES: u64 = 100;
const LONGEST_STRIDE: u64 = 5;
/// It ends sooner if this many variants have GT and nothing else of use.
const PLAIN_VARIANTS: u64 = 20;
/// A call of more copies than any polyploid has is a pool's.
const POOL_PLOIDY: usize = 16;

#[derive(Clone, Copy, Debug, Default)]
struct Depth {
    reads: f64,
    calls: f64,
}

/// Counts over biallelic variants.
#[derive(Clone, Debug, Default)]
pub(super) struct Probe {
    records: u64,
    variants: u64,
    /// The variants that have GT, likelihoods or reads, dosages, and RD.
    with_calls: u64,
    with_likelihoods: u64,
    with_dosages: u64,
    with_rd: u64,
    /// Whether the current variant passed its caller's filters.
    is_sound: bool,
    /// The variants whose samples were wanted, and their calls.
    read: u64,
    seen: u64,
    depths: Vec<Depth>,
    called: u64,
    diploid: u64,
    of_pool_ploidy: u64,
    heterozygous: u64,
    phased: u64,
    dosages: u64,
    /// The dosages that are over 0.1 from a whole number.
    fractional: u64,
    /// The deep calls, those with reads of both alleles, and those too uneven for a heterozygote.
    deep: u64,
    mixed: u64,
    uneven: u64,
}

impl Probe {
    pub fn is_done(&self) -> bool {
        self.records >= MOST_RECORDS
            || self.variants >= MOST_VARIANTS
            || (self.variants >= LEAST_VARIANTS && self.seen >= MOST_CALLS)
            || (self.variants >= PLAIN_VARIANTS && self.with_likelihoods + self.with_dosages == 0)
    }

    /// Takes a record, and says whether its samples are wanted.
    pub fn start(&mut self, record: &Record, present: Present, is_biallelic: bool) -> bool {
        self.records += 1;
        if !is_biallelic || record.alternates.is_none_or(Alleles::is_placeholder) {
            return false;
        }
        let has_likelihoods = present.has_any(&Field::OF_LIKELIHOODS);
        let has_dosages = present.has_any(&Field::OF_DOSAGES);
        self.variants += 1;
        self.with_calls += u64::from(present.has(Field::Gt));
        self.with_likelihoods += u64::from(has_likelihoods);
        self.with_dosages += u64::from(has_dosages);
        self.with_rd += u64::from(present.has(Field::Rd));
        self.is_sound = record.filter.is_none_or(|filter| filter == "PASS") && record.qual.is_none_or(|q| q >= 20.0);
        let stride = (self.seen / self.read.max(1) / MANY_SAMPLES).clamp(1, LONGEST_STRIDE);
        let is_wanted = (has_likelihoods || has_dosages) && self.variants.is_multiple_of(stride);
        self.read += u64::from(is_wanted);
        is_wanted
    }

    pub fn add(&mut self, decoder: &mut Decoder, sample: &impl SampleFields, alleles: usize, call: &[Slot]) {
        self.seen += 1;
        if call.iter().all(|slot| slot.allele != MISSING) {
            self.called += 1;
            self.diploid += u64::from(call.len() == 2);
            if let [first, second] = call.iter().take(3).collect::<Vec<_>>()[..] {
                self.heterozygous += u64::from(first.allele != second.allele);
                self.phased += u64::from(first.allele != second.allele && !second.unphased);
            }
        }
        if let Some(found) = decoder.likelihoods(sample, alleles, call).filter(|found| found.is_informative()) {
            let index = call[0].sample as usize;
            self.depths.resize(self.depths.len().max(index + 1), Depth::default());
            self.depths[index].reads += f64::from(found.depth);
            self.depths[index].calls += 1.0;
        }
        if let Some(dosage) = decoder.dosage(sample) {
            self.dosages += 1;
            self.fractional += u64::from((dosage - dosage.round()).abs() > 0.1);
        }
        if let &[reference, alt, ..] = decoder.reads(sample, alleles) {
            self.of_pool_ploidy += u64::from(call.len() >= POOL_PLOIDY);
            let depth = reference + alt;
            let fewer = reference.min(alt);
            let is_deep = self.is_sound && call.len() <= 2 && depth >= 20.0;
            self.deep += u64::from(is_deep);
            if is_deep && fewer >= (0.07 * depth).max(3.0) {
                self.mixed += 1;
                self.uneven += u64::from(fewer < 0.3 * depth && (reference - alt).abs() > 2.5 * depth.sqrt());
            }
        }
    }

    pub fn has_calls(&self) -> bool {
        2 * self.with_calls >= self.variants
    }

    pub fn has_likelihoods(&self) -> bool {
        self.with_likelihoods > 0 && 2 * self.with_likelihoods >= self.variants
    }

    pub fn has_dosages(&self) -> bool {
        self.with_dosages > 0 && 2 * self.with_dosages >= self.variants
    }

    /// Whether rounding the dosages would lose much.
    pub fn has_fractional_dosages(&self) -> bool {
        100 * self.fractional > self.dosages
    }

    /// The samples under [`LOW_DEPTH`], and all that have reads.
    pub fn shallow_samples(&self) -> [usize; 2] {
        let shallow = self.depths.iter().filter(|own| own.reads < LOW_DEPTH * own.calls);
        [shallow.count(), self.depths.iter().filter(|own| own.calls > 0.0).count()]
    }

    /// Whether a tenth of the samples are shallow, and any calls are a diploid caller's own. Phased ones were imputed.
    pub fn is_low_coverage(&self) -> bool {
        let [shallow, all] = self.shallow_samples();
        let are_raw =
            self.variants >= LEAST_VARIANTS && 2 * self.diploid >= self.called && 2 * self.phased <= self.heterozygous;
        self.has_likelihoods() && shallow > 0 && 10 * shallow >= all && (are_raw || !self.has_calls())
    }

    /// Why the columns are plainly pools, if they are. A heterozygote's reads are about half of each allele, and a
    /// pool's are in any proportion. Less will do where more calls are mixed than random mating allows, or with RD,
    /// whose callers are mostly used for pools.
    pub fn sign_of_pools(&self) -> Option<String> {
        let least_share = if 10 * self.mixed > 6 * self.deep || 2 * self.with_rd > self.variants { 0.25 } else { 0.5 };
        if 2 * self.of_pool_ploidy > self.seen {
            Some(format!("its calls have {POOL_PLOIDY} alleles or more"))
        } else {
            self.unevenness().filter(|_| self.uneven >= 6 && self.uneven as f64 >= least_share * self.mixed as f64)
        }
    }

    /// As [`Self::sign_of_pools`], for a weaker sign that paralogs or PCR duplicates can also give.
    pub fn hint_of_pools(&self) -> Option<String> {
        self.unevenness().filter(|_| self.uneven >= 30 && 10 * self.uneven >= 3 * self.mixed)
    }

    /// `None` if under one call in twenty is deep: at low coverage those are of repeats, whose reads are uneven too.
    fn unevenness(&self) -> Option<String> {
        if 20 * self.deep < self.seen {
            return None;
        }
        let percent = (100 * self.uneven).checked_div(self.mixed)?;
        Some(format!("in {percent}% of the calls with reads of both alleles, those are too uneven for a heterozygote"))
    }
}
