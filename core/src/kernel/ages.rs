//! What a site says of a pair's coalescence time, beyond whether the pair differs there.
//!
//! A pair that differs is older than the mutation, and one that shares the derived allele is younger. The mutation's age,
//! and which allele is derived, show in its frequency and in how diverse its carriers are nearby. A small perceptron
//! turns those into a slope of the log emission over each run of states, for each of the three genotypes.

use super::lanes::{F32x16, Lanes};
use super::smc::{Bin, LANES, MAX_DIFFERENCES, RUNS, Tilt};
use super::{bits, multiversion};

/// At most this many pairs describe a site, so that their count and two sums of levels fit in one word.
pub const WITNESSES: usize = 128;
pub const INPUTS: usize = 16;
pub const HIDDEN: usize = 32;
/// The slopes of a pair that differs, of one that shares the rarer allele, and of one that shares the commoner.
pub const OUTPUTS: usize = 3 * RUNS;

/// A level is `USUAL_LEVEL √(differences / expected)` around a bin, up to `TOP_LEVEL`.
const USUAL_LEVEL: f32 = 8.0;
const TOP_LEVEL: f32 = 31.0;
/// Where the narrow and the wide level lie in a word of sums, above the count.
const SHIFTS: [u32; 2] = [8, 20];
/// A site is compared with this many on each side.
const NEIGHBOURS: usize = 6;

const ZERO: F32x16 = F32x16::splat(0.0);
const ONE: F32x16 = F32x16::splat(1.0);

pub type U32x16 = Lanes<u32, LANES>;

/// The slopes of sixteen sites, one in each lane, in the order of [`Genotypes::called`].
pub type Slopes = [[f32; LANES]; OUTPUTS];

/// Sixteen pairs at 32 sites, with a bit for each site.
#[derive(Clone, Copy, Debug)]
pub struct Genotypes {
    /// The pair differs, shares an allele other than the first, or shares the first.
    pub called: [U32x16; 3],
    pub unknown: U32x16,
}

/// What the perceptron sees of sixteen sites, one in each lane. Nothing in `inputs` depends on which allele is first.
#[derive(Clone, Debug)]
pub struct Evidence {
    pub inputs: [F32x16; INPUTS],
    /// 1 if the first allele is the rarer, 0 if it is the commoner, and a half if nothing tells them apart.
    pub first_is_rarer: F32x16,
    /// 0 where all witnesses share one allele. Sharing it then says nothing.
    pub varies: F32x16,
}

/// One hidden layer of rectified units. Each row ends with its bias.
#[derive(Clone, Debug)]
pub struct Perceptron {
    pub hidden: [[f32; INPUTS + 1]; HIDDEN],
    pub output: [[f32; HIDDEN + 1]; OUTPUTS],
}

#[inline(always)]
fn in_any_lane(members: &U32x16) -> u64 {
    members.0.iter().fold(0, |any, word| any | word).into()
}

multiversion! {
    /// Adds each pair's differences, and its unknown sites, to the bin of each site.
    pub fn count(genotypes: &[Genotypes], site_bins: &[u32], bins: &mut [Bin], lost: &mut [F32x16]) {
        for (genotypes, site_bins) in genotypes.iter().zip(site_bins.chunks(32)) {
            let Genotypes { called: [differ, ..], unknown } = *genotypes;
            for (site, &bin) in (0u32..).zip(site_bins) {
                let counts = &mut bins[bin as usize].differences;
                let mut next = *counts;
                for (count, word) in next.iter_mut().zip(&differ.0) {
                    *count = MAX_DIFFERENCES.min(*count + (word >> site & 1) as u8);
                }
                *counts = next;
            }
            bits::each_in_word(0, in_any_lane(&unknown), #[inline(always)] |site| {
                let lost = &mut lost[site_bins[site] as usize];
                let mut next = *lost;
                for lane in 0..LANES {
                    next.0[lane] += (unknown.0[lane] >> site & 1) as f32;
                }
                *lost = next;
            });
        }
    }
}

multiversion! {
    /// Scales each pair's callable bases by the share of the bin's `records` that it has not `lost`. A bin with no record
    /// takes the share before it, or else the first.
    pub fn discount(records: &[u32], lost: &[F32x16], bins: &mut [Bin]) {
        let Some(first) = records.iter().position(|&count| count > 0) else { return };
        let mut share = ONE - lost[first] / records[first] as f32;
        for ((bin, &lost), &records) in bins.iter_mut().zip(lost).zip(records) {
            if records > 0 {
                share = ONE - lost / records as f32;
            }
            for (callable, share) in bin.callable.iter_mut().zip(share.0) {
                *callable = rounded(f32::from(*callable) * share) as u16;
            }
        }
    }
}

/// The nearest integer to a number from 0 to 2²², which adding 2²³ leaves in the low bits.
#[inline(always)]
fn rounded(value: f32) -> u32 {
    (value + 8_388_608.0).to_bits() & 0x3f_ffff
}

multiversion! {
    /// Each pair's word at each bin: a count of 1, and its levels within each `reach` of bins.
    pub fn levels(bins: &[Bin], heterozygosity: f32, reaches: [usize; 2]) -> Vec<U32x16> {
        let mut sums = vec![[U32x16::splat(0); 2]; bins.len() + 1];
        for (at, bin) in bins.iter().enumerate() {
            let [mut differences, mut bases] = sums[at];
            for lane in 0..LANES {
                differences.0[lane] += u32::from(bin.differences[lane]);
                bases.0[lane] += u32::from(bin.callable[lane]);
            }
            sums[at + 1] = [differences, bases];
        }
        let mut words = vec![U32x16::splat(1); bins.len()];
        for (reach, shift) in reaches.into_iter().zip(SHIFTS) {
            for (at, word) in words.iter_mut().enumerate() {
                let (from, to) = (&sums[at.saturating_sub(reach)], &sums[bins.len().min(at + reach + 1)]);
                let (differences, bases) = (to[0] - from[0], to[1] - from[1]);
                let mut next = *word;
                for lane in 0..LANES {
                    let expected = bases.0[lane] as f32 * heterozygosity;
                    let level = USUAL_LEVEL * ((differences.0[lane] as f32 + 0.1) / (expected + 0.1)).sqrt();
                    next.0[lane] |= rounded(if level < TOP_LEVEL { level } else { TOP_LEVEL }) << shift;
                }
                *word = next;
            }
        }
        words
    }
}

multiversion! {
    /// Adds the [`levels`] of the pairs that have each genotype to the sums of each of `sites`.
    pub fn tally(genotypes: &[Genotypes], levels: &[U32x16], site_bins: &[u32], sites: &[u32], sums: &mut [[u32; 3]]) {
        for (&site, sums) in sites.iter().zip(sums) {
            let level = levels[site_bins[site as usize] as usize];
            for (sum, members) in sums.iter_mut().zip(&genotypes[site as usize / 32].called) {
                // Opaque, or the compiler tests and adds each lane apart.
                let present = std::hint::black_box(members.map(|word| (word >> (site % 32) & 1).wrapping_neg()));
                *sum += present.zip(level, |present, level| present & level).0.iter().sum::<u32>();
            }
        }
    }
}

/// The count and the two sums of levels in each lane's word.
#[inline(always)]
fn unpacked(words: U32x16) -> [F32x16; 3] {
    let mut parts = [ZERO; 3];
    for lane in 0..LANES {
        parts[0].0[lane] = (words.0[lane] & 0xff) as f32;
        parts[1].0[lane] = (words.0[lane] >> SHIFTS[0] & 0xfff) as f32;
        parts[2].0[lane] = (words.0[lane] >> SHIFTS[1]) as f32;
    }
    parts
}

multiversion! {
    /// The evidence of each sixteen sites, from their [`tally`]. `bin_differences` is what a pair is expected to have.
    pub fn evidence(sums: &[[u32; 3]], bin_differences: f32) -> Vec<Evidence> {
        // Mutations on one branch have the same counts, and after the first they add less.
        let mut patterns = vec![f32::NAN; sums.len().next_multiple_of(LANES) + 2 * NEIGHBOURS];
        for (pattern, [differ, other, first]) in patterns[NEIGHBOURS..].iter_mut().zip(sums) {
            *pattern = ((differ & 0xff) << 8 | (other & 0xff).min(first & 0xff)) as f32;
        }
        let mut all = Vec::with_capacity(sums.len().div_ceil(LANES));
        for (block, sums) in sums.chunks(LANES).enumerate() {
            let mut words = [U32x16::splat(0); 3];
            let mut first_is_rarer = ZERO;
            for (lane, &[differ, other, first]) in sums.iter().enumerate() {
                // By the count, and on a tie by the levels.
                let (other, first) = (other.rotate_right(8), first.rotate_right(8));
                first_is_rarer.0[lane] = f32::from(u8::from(first < other) + u8::from(first <= other)) / 2.0;
                words[0].0[lane] = differ;
                words[1].0[lane] = other.min(first).rotate_left(8);
                words[2].0[lane] = other.max(first).rotate_left(8);
            }
            let [differ, rarer, commoner] = [unpacked(words[0]), unpacked(words[1]), unpacked(words[2])];
            let known = (differ[0] + rarer[0] + commoner[0]).max(ONE);
            let copies = differ[0] + rarer[0] * 2.0;
            let frequency = copies / known;
            let mut inputs = [ZERO; INPUTS];
            inputs[0] = frequency * 2.0 - 1.0;
            inputs[1] = frequency.map(f32::sqrt) * 3.0 - 1.5;
            inputs[2] = differ[0] / known * 4.0 - 1.0;
            inputs[3] = ONE * 2.0 / (copies + 1.0) - 0.5;
            inputs[4] = ONE / (rarer[0] + 1.0) * 2.0 - 1.0;
            inputs[5] = ONE * 4.0 / known.map(f32::sqrt) - 1.0;
            // Held to the range that was fitted, which species of very low diversity fall below.
            inputs[6] = F32x16::splat(bin_differences.clamp(0.15, 1.4).sqrt() * 4.0 - 3.0);
            for (genotype, [count, narrow, wide]) in [differ, rarer, commoner].into_iter().enumerate() {
                let scale = ONE / (count + 0.25) * (3.0 / USUAL_LEVEL);
                inputs[7 + 2 * genotype] = (narrow - count * USUAL_LEVEL) * scale;
                inputs[8 + 2 * genotype] = (wide - count * USUAL_LEVEL) * scale;
            }
            let patterns = &patterns[block * LANES..][..LANES + 2 * NEIGHBOURS];
            let mut alike = [ZERO; 2];
            for offset in 0..=2 * NEIGHBOURS {
                let far = usize::from(offset.abs_diff(NEIGHBOURS) > 2);
                let mut same = ZERO;
                for lane in 0..LANES {
                    same.0[lane] = if patterns[lane + offset] == patterns[lane + NEIGHBOURS] { 1.0 } else { 0.0 };
                }
                alike[far] = alike[far] + same;
            }
            inputs[13] = ONE * 2.0 / alike[0].max(ONE) - 1.5;
            inputs[14] = ONE * 2.0 / (alike[1] + 1.0) - 1.5;
            let wide = (differ[2] + rarer[2] + commoner[2]) / known;
            inputs[15] = (wide - USUAL_LEVEL) * (4.0 / USUAL_LEVEL);
            all.push(Evidence { inputs, first_is_rarer, varies: copies.min(ONE) });
        }
        all
    }
}

/// The weighted sum of `values`, and the bias after the weights.
#[inline(always)]
fn weighed(weights: &[f32], values: &[F32x16]) -> F32x16 {
    let mut sum = F32x16::splat(weights[values.len()]);
    for (&value, &weight) in values.iter().zip(weights) {
        sum = sum + value * weight;
    }
    sum
}

impl Perceptron {
    #[inline(always)]
    pub fn activations(&self, evidence: &Evidence) -> [F32x16; HIDDEN] {
        let mut units = [ZERO; HIDDEN];
        for (unit, weights) in units.iter_mut().zip(&self.hidden) {
            *unit = weighed(weights, &evidence.inputs).max(ZERO);
        }
        units
    }
}

multiversion! {
    pub fn slopes(perceptron: &Perceptron, evidence: &[Evidence]) -> Vec<Slopes> {
        let mut all = vec![[[0.0; LANES]; OUTPUTS]; evidence.len()];
        for (evidence, slopes) in evidence.iter().zip(&mut all) {
            let units = perceptron.activations(evidence);
            let (swapped, kept) = (evidence.first_is_rarer, ONE - evidence.first_is_rarer);
            for run in 0..RUNS {
                let rarer = weighed(&perceptron.output[RUNS + run], &units) * evidence.varies;
                let commoner = weighed(&perceptron.output[2 * RUNS + run], &units) * evidence.varies;
                slopes[run] = weighed(&perceptron.output[run], &units).0;
                slopes[RUNS + run] = (rarer * kept + commoner * swapped).0;
                slopes[2 * RUNS + run] = (commoner * kept + rarer * swapped).0;
            }
        }
        all
    }
}

multiversion! {
    /// Each bin's tilt, from the sum over its `sites` of the slopes of each pair's genotype.
    pub fn tilts(genotypes: &[Genotypes], site_bins: &[u32], sites: &[u32], slopes: &[Slopes], out: &mut [Tilt]) {
        out.fill([ZERO; RUNS]);
        for (sites, slopes) in sites.chunks(LANES).zip(slopes) {
            for (&site, at) in sites.iter().zip(0..LANES) {
                let mut own = [0.0; OUTPUTS];
                for (own, slopes) in own.iter_mut().zip(slopes) {
                    *own = slopes[at];
                }
                add_slopes(&genotypes[site as usize / 32], 1 << (site % 32), &own, &mut out[site_bins[site as usize] as usize]);
            }
        }
    }
}

#[inline(always)]
fn add_slopes(genotypes: &Genotypes, site: u32, slopes: &[f32; OUTPUTS], tilt: &mut Tilt) {
    for lane in 0..LANES {
        for run in 0..RUNS {
            let mut slope = 0.0;
            for genotype in 0..3 {
                let own = slopes[genotype * RUNS + run];
                slope = if genotypes.called[genotype].0[lane] & site != 0 { own } else { slope };
            }
            tilt[run].0[lane] += slope;
        }
    }
}
