//! The common alleles of the ruler sites, each compared with those of like frequency, and summed by segment.

use super::lengths::Lengths;
use super::walker::{Rows, read_ruler};
use super::{Genome, LEAST_SPREAD};
use crate::method::standardise::Moments;

/// Fifteen bands of frequency from 0.25, and one for fixed alleles.
const BANDS: usize = 16;

/// An allele at 25% or more in a population.
struct Allele {
    is_alt: bool,
    band: usize,
    /// `ln(B + 500)`, for its carriers' shared length in bases.
    length: f64,
    /// The log ratio of that length in sites to the other allele's, if it is at 50 to 95%.
    ratio: Option<f64>,
}

/// One population at a ruler site.
struct Seen {
    frequency: f64,
    lengths: Lengths,
    /// `asin √f` for ALT, less the other populations' mean.
    shift: f64,
}

impl Seen {
    fn all(values: &[f32], seen: &mut Vec<Self>) {
        seen.clear();
        seen.extend(read_ruler(values).map(|(frequency, lengths)| Self {
            frequency,
            lengths,
            shift: frequency.sqrt().asin(),
        }));
        let total: f64 = seen.iter().map(|own| own.shift).sum();
        let others = (seen.len() - 1) as f64;
        for own in seen {
            own.shift = if others > 0.0 { own.shift - (total - own.shift) / others } else { 0.0 };
        }
    }

    fn alleles(&self) -> impl Iterator<Item = Allele> {
        let Lengths { sites, bases } = self.lengths;
        // Frequencies are stored in single precision, so the limits have some slack.
        let common = [1.0 - self.frequency, self.frequency].into_iter().enumerate().filter(|&(_, f)| f > 0.249_999);
        common.map(move |(allele, f)| Allele {
            is_alt: allele == 1,
            band: if f == 1.0 { BANDS - 1 } else { (((f - 0.25) * 20.0 + 1e-4) as usize).min(BANDS - 2) },
            length: f64::from(bases[allele] + 500.0).ln(),
            ratio: (0.499_999..0.950_001)
                .contains(&f)
                .then(|| f64::from((sites[allele] + 1.0) / (sites[1 - allele] + 1.0)).ln()),
        })
    }

    /// The log of the sites for which two haplotypes match here, on average.
    fn sharing(&self) -> f64 {
        let [of_ref, of_alt] = self.lengths.sites.map(f64::from);
        (of_ref * (1.0 - self.frequency).powi(2) + of_alt * self.frequency.powi(2)).ln_1p()
    }
}

#[derive(Clone, Debug, Default)]
struct Standard {
    lengths: [Moments; BANDS],
    ratios: [Moments; BANDS],
    /// At sites whose mean frequency is from 0.1 to 0.9.
    squared_shifts: f64,
    shifts: f64,
    sharing: f64,
    sites: f64,
    /// The summed squares of its differences in frequency from each population.
    distances: Vec<f64>,
}

/// The first pass over the ruler sites: what is usual in each population.
#[derive(Clone, Debug)]
pub struct Standards<'a> {
    genome: &'a Genome,
    populations: Vec<Standard>,
    sites: usize,
}

impl<'a> Standards<'a> {
    pub fn new(genome: &'a Genome) -> Self {
        Self { genome, populations: vec![Standard::default(); genome.populations()], sites: 0 }
    }

    pub fn add(&mut self, contig: usize, rulers: &Rows) {
        let mut seen = Vec::new();
        for (pos, values) in rulers.iter() {
            if !self.genome.segment(contig, pos).is_some_and(|segment| self.genome.is_control[segment]) {
                continue;
            }
            Seen::all(values, &mut seen);
            let is_common = (seen.iter().map(|own| own.frequency).sum::<f64>() / seen.len() as f64 - 0.5).abs() < 0.4;
            // Among K populations one site in K is enough, and keeps the cost in proportion to K.
            let compares = self.sites.is_multiple_of(seen.len());
            self.sites += 1;
            for (standard, own) in self.populations.iter_mut().zip(&seen) {
                standard.distances.resize(seen.len(), 0.0);
                for (distance, other) in standard.distances.iter_mut().zip(&seen).take_while(|_| compares) {
                    *distance += (own.frequency - other.frequency).powi(2);
                }
                standard.squared_shifts += f64::from(is_common) * own.shift * own.shift;
                standard.shifts += f64::from(is_common);
                standard.sharing += own.sharing();
                standard.sites += 1.0;
                for allele in own.alleles() {
                    standard.lengths[allele.band].add(allele.length);
                    allele.ratio.into_iter().for_each(|ratio| standard.ratios[allele.band].add(ratio));
                }
            }
        }
    }

    /// Starts the second pass.
    pub fn leads(self) -> Leads<'a> {
        let scale = |moments: Moments| {
            moments.scale().map_or(Scale::default(), |scale| Scale {
                mean: scale.mean,
                per_sd: scale.sd.max(LEAST_SPREAD).recip(),
            })
        };
        let scales = self.populations.iter().enumerate().map(|(population, standard)| Scales {
            nearest: (0..standard.distances.len())
                .filter(|&other| other != population)
                .min_by(|&a, &b| standard.distances[a].total_cmp(&standard.distances[b]))
                .unwrap_or(population),
            lengths: standard.lengths.map(scale),
            ratios: standard.ratios.map(scale),
            shift: (standard.squared_shifts / standard.shifts.max(1.0)).sqrt().max(LEAST_SPREAD),
            sharing: standard.sharing / standard.sites.max(1.0),
        });
        let segments = self.genome.segments();
        Leads {
            genome: self.genome,
            scales: scales.collect(),
            rulers: vec![0.0; segments],
            summaries: vec![vec![Summary::default(); segments]; self.populations.len()],
        }
    }
}

/// The default, for a band with too few alleles, makes every z-score 0.
#[derive(Clone, Copy, Debug, Default)]
struct Scale {
    mean: f64,
    per_sd: f64,
}

impl Scale {
    fn z(self, value: f64) -> f32 {
        ((value - self.mean) * self.per_sd) as f32
    }
}

#[derive(Clone, Debug)]
struct Scales {
    /// The most closely related population.
    nearest: usize,
    lengths: [Scale; BANDS],
    ratios: [Scale; BANDS],
    shift: f64,
    sharing: f64,
}

/// An allele that stands out in its segment.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Lead {
    /// From the segment's first position.
    pub offset: u16,
    pub is_alt: bool,
    /// The z-scores of its haplotypes' length, of that over the other allele's, and of its frequency among the populations.
    pub(super) length: f32,
    pub(super) ratio: f32,
    pub(super) difference: f32,
}

/// A population's ruler sites in one segment.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Summary {
    pub sharing: f32,
    pub squared_ratios: f32,
    pub ratios: f32,
    /// The numerator and denominator of Hudson's FST with the most closely related population.
    pub apart: f32,
    pub between: f32,
    /// The allele with the largest sum of length and difference.
    pub longest: Option<Lead>,
    /// The allele with the largest difference. With one population, the largest sum of length and ratio.
    pub top: Option<Lead>,
}

/// The second pass over the ruler sites.
#[derive(Clone, Debug)]
pub struct Leads<'a> {
    pub(super) genome: &'a Genome,
    scales: Vec<Scales>,
    pub(super) rulers: Vec<f32>,
    pub(super) summaries: Vec<Vec<Summary>>,
}

impl Leads<'_> {
    pub fn add(&mut self, contig: usize, rulers: &Rows) {
        let mut seen = Vec::new();
        let compares = self.scales.len() > 1;
        let standing = |lead: &Lead| if compares { lead.difference } else { lead.length + lead.ratio };
        for (pos, values) in rulers.iter() {
            let Some(segment) = self.genome.segment(contig, pos) else { continue };
            Seen::all(values, &mut seen);
            self.rulers[segment] += 1.0;
            for ((summaries, scales), own) in self.summaries.iter_mut().zip(&self.scales).zip(&seen) {
                let summary = &mut summaries[segment];
                summary.sharing += (own.sharing() - scales.sharing) as f32;
                let other = seen[scales.nearest].frequency;
                summary.apart += (own.frequency - other).powi(2) as f32;
                summary.between += (own.frequency + other - 2.0 * own.frequency * other) as f32;
                for allele in own.alleles() {
                    let lead = Lead {
                        offset: (pos - 1).rem_euclid(super::SEGMENT) as u16,
                        is_alt: allele.is_alt,
                        length: scales.lengths[allele.band].z(allele.length),
                        ratio: allele.ratio.map_or(0.0, |ratio| scales.ratios[allele.band].z(ratio)),
                        difference: (if allele.is_alt { own.shift } else { -own.shift } / scales.shift) as f32,
                    };
                    summary.squared_ratios += lead.ratio * lead.ratio;
                    summary.ratios += f32::from(allele.ratio.is_some());
                    if summary.longest.is_none_or(|best| lead.length + lead.difference > best.length + best.difference)
                    {
                        summary.longest = Some(lead);
                    }
                    if summary.top.is_none_or(|best| standing(&lead) > standing(&best)) {
                        summary.top = Some(lead);
                    }
                }
            }
        }
    }

    /// The genome's callable bases for each ruler site.
    pub fn spacing(&self) -> f64 {
        let total = |value: &dyn Fn(usize) -> f32| self.genome.controls().map(|at| f64::from(value(at))).sum::<f64>();
        total(&|at| self.genome.tallies[at].callable) / total(&|at| self.rulers[at]).max(1.0)
    }

    /// The allele of a segment that is likeliest to be the selected one in a population.
    pub fn top(&self, population: usize, segment: usize) -> Option<Lead> {
        self.summaries[population][segment].top
    }

    /// The position of [`Self::top`], or else the segment's middle.
    pub fn peak(&self, population: usize, segment: usize) -> i64 {
        self.genome.start(segment) + self.top(population, segment).map_or(super::SEGMENT / 2, |top| top.offset.into())
    }
}
