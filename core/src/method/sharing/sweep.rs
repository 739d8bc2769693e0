//! What a sweep has left in each population, and whether two sweeps raised one haplotype.

use std::ops::Range;

use super::carriers::Carriers;
use super::region::{Frame, Profile, Run, Sample, average, best_run};
use super::{Comparison, Likeness};

/// Haplotypes are sought in windows where two would usually differ at so many SNPs.
const WINDOW: f32 = 60.0;
const MOST_WINDOWS: usize = 24;
/// With fewer gene copies, a population often lacks diversity by chance.
const FEWEST_COPIES: f32 = 8.0;
/// A run of lost diversity has under this share of the usual.
const LOST: f32 = 0.5;
/// Two sets of haplotypes are compared where they have under this share of it, on average.
const BOTH_LOST: f32 = 0.35;
/// A run of identity has a net divergence under this share of the usual divergence.
const IDENTICAL: f32 = 0.2;

/// One population at a locus. Its runs are scored in differences between two haplotypes.
#[derive(Clone, Debug)]
pub(super) struct Trace {
    pub whole: Profile,
    /// The mean diversity of a SNP in the flanks.
    pub usual: f32,
    /// Where the whole population has lost the most.
    pub loss: Run,
    /// The carriers of its commonest haplotype, if they show more of a sweep than the whole does.
    carriers: Option<Profile>,
    /// Where they, or else the whole, have lost the most. Its score is of the whole: theirs times their share squared.
    pub core: Run,
    /// Where the haplotype is read.
    window: Range<usize>,
}

fn loss(profile: &Profile, usual: f32, within: Range<usize>, anchor: &Range<usize>) -> Run {
    best_run(within, anchor, |snp| LOST * usual - profile.diversity[snp])
}

impl Trace {
    /// `None` if the population has too few calls or SNPs to judge.
    pub fn new(frame: &Frame, sample: &Sample) -> Option<Self> {
        let whole = Profile::new(sample.counts.iter().copied());
        let usual = frame.usual(|snp| whole.diversity[snp]);
        let copies = average(frame.search.clone().map(|snp| sample.counts[snp].called as f32)).0;
        let width = (WINDOW / usual) as usize;
        if !(copies >= FEWEST_COPIES && usual > 0.0 && 2 * width <= frame.snps) {
            return None;
        }
        let windows = frame.search.clone().step_by((width / 3).max(frame.search.len() / MOST_WINDOWS).max(1));
        let windows = windows.map(|middle| middle.saturating_sub(width / 2).min(frame.snps - width));
        let windows = windows.map(|start| start..start + width);
        let loss = loss(&whole, usual, 0..frame.snps, &frame.search);
        let diversity = |window: &Range<usize>| average(window.clone().map(|snp| whole.diversity[snp])).0;
        let window = windows.clone().min_by(|a, b| diversity(a).total_cmp(&diversity(b)))?;
        let mut trace = Self { whole, usual, core: loss.clone(), loss, carriers: None, window };

        let windows = windows.filter(|_| !sample.calls.is_empty());
        let found = windows.filter_map(|window| Some((Carriers::within(sample, window.clone(), WINDOW)?, window)));
        if let Some((carriers, window)) = found.max_by(|a, b| a.0.share.total_cmp(&b.0.share)) {
            let profile = carriers.profile(sample);
            let mut core = self::loss(&profile, usual, 0..frame.snps, &window);
            core.score *= carriers.frequency(sample).powi(2);
            if core.score > trace.core.score {
                trace = Self { carriers: Some(profile), core, window, ..trace };
            }
        }
        Some(trace)
    }

    fn swept(&self) -> &Profile {
        self.carriers.as_ref().unwrap_or(&self.whole)
    }

    /// The score of the best run of lost diversity that is further from the locus's than that is long.
    pub fn loss_elsewhere(&self, frame: &Frame) -> f32 {
        let Range { start, end } = self.loss.snps;
        let flanks = [0..start.saturating_sub(end - start), (2 * end - start).min(frame.snps)..frame.snps];
        let of = |flank: &Range<usize>| loss(&self.whole, self.usual, flank.clone(), flank).score;
        flanks.iter().map(of).fold(0.0, f32::max)
    }

    /// The share of its usual diversity that the population lacks at these SNPs; NaN if it has no calls at most.
    pub fn lost(&self, snps: &Range<usize>) -> f32 {
        let (diversity, known) = average(snps.clone().map(|snp| self.whole.diversity[snp]));
        if 2 * known > snps.len() { 1.0 - diversity / self.usual } else { f32::NAN }
    }

    /// The best run in the leader's core at which this population is near the leader's haplotype.
    pub fn nearness(&self, frame: &Frame, leader: &Self) -> f32 {
        let usual = frame.usual(|snp| self.whole.divergence(&leader.whole, snp));
        let core = &leader.core.snps;
        best_run(core.clone(), core, |snp| LOST * usual - self.whole.divergence(leader.swept(), snp)).score
    }

    /// The frequency of this population's haplotype in another. It cannot exceed that of any of its alleles, so this is
    /// the third lowest of theirs, which forgives two wrong or recent ones.
    pub fn frequency_in(&self, other: &Profile) -> Option<f32> {
        let of_allele = |snp: usize| match self.swept().frequency[snp] {
            0.5.. => other.frequency[snp],
            ..0.5 => 1.0 - other.frequency[snp],
            _ => f32::NAN,
        };
        let mut frequencies: Vec<f32> = self.window.clone().map(of_allele).filter(|own| !own.is_nan()).collect();
        (2 * frequencies.len() > self.window.len().max(6))
            .then(|| *frequencies.select_nth_unstable_by(2, f32::total_cmp).1)
    }

    /// The whole populations decide if they can, since one haplotype's carriers may be a recombinant among several.
    pub fn compare(&self, other: &Self, frame: &Frame) -> Comparison {
        let usual = frame.usual(|snp| self.whole.divergence(&other.whole, snp));
        let of = |a: &Profile, b: &Profile| {
            let kept = |snp: usize| (a.diversity[snp] / self.usual + b.diversity[snp] / other.usual) / 2.0;
            let stretch = best_run(0..frame.snps, &frame.search, |snp| BOTH_LOST - kept(snp)).snps;
            let identical = best_run(stretch.clone(), &stretch, |snp| IDENTICAL * usual - a.net_divergence(b, snp));
            let mut found = Comparison::of(a, b, stretch, usual);
            found.likeness = likeness(&found, identical.score / IDENTICAL);
            found
        };
        let of_whole = of(&self.whole, &other.whole);
        if of_whole.likeness != Likeness::Unclear || (self.carriers.is_none() && other.carriers.is_none()) {
            return of_whole;
        }
        let mut found = of(self.swept(), other.swept());
        let holds = |trace: &Self| found.snps.contains(&trace.window.start.midpoint(trace.window.end));
        let is_at_both_sweeps = holds(self) && holds(other);
        // What the whole populations hint at must not be the opposite.
        let is_hinted_same = of_whole.identity >= 0.85 && of_whole.expected >= 5.0;
        if found.likeness == Likeness::Different && (!is_at_both_sweeps || is_hinted_same) {
            found.likeness = Likeness::Unclear;
        }
        found
    }
}

/// `identical` is the longest run of identity in the stretch, in the differences that it would usually have. A long
/// one shows one origin even where a recombinant has risen beside it.
fn likeness(found: &Comparison, identical: f32) -> Likeness {
    if (found.identity >= 0.85 && identical >= 15.0) || identical >= (0.4 * found.expected).max(60.0) {
        Likeness::Same
    } else if found.identity <= 0.5 && found.expected >= 15.0 && identical < 0.3 * found.expected {
        Likeness::Different
    } else {
        Likeness::Unclear
    }
}
