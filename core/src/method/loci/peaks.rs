//! From scores to loci and their q-values.

use std::ops::Range;

use super::placing::place;
use super::{Candidate, Genome, Kind, LEVEL, Model, Track};
use crate::kernel::summary::quantile;

/// Segments above this score can belong to a locus.
const FLOOR: f64 = -3.0;
/// In segments: the longest step within a body, and what a locus takes beyond each of its ends.
const STEP: usize = 30;
/// The longest step within a block of high FST.
const BLOCK_STEP: usize = 5;
/// A population is named for its score within this many segments of the summit.
const NAMING_REACH: usize = 10;
/// The selected site is sought within this many. Where crossovers are few, a sweep's plateau is Mb wide.
const PLACE_REACH: usize = 150;
/// A genome of more diversity than this a base has more independent genealogies in a Mb.
const USUAL_DIVERSITY: f64 = 0.0006;

/// Places are segments of the [`Genome`].
#[derive(Clone, Debug, PartialEq)]
pub struct Locus {
    pub summit: usize,
    /// The summit's.
    pub score: f64,
    /// Best first.
    pub populations: Vec<usize>,
    pub kind: Kind,
    /// The chain of high scores around the summit.
    pub body: Range<usize>,
    /// The body and its flanks, in which no other locus has a summit.
    pub taken: Range<usize>,
    /// Where the selected site was sought, and where it is with a chance of 95%.
    pub searched: Range<usize>,
    pub interval: Range<usize>,
    pub peak: usize,
    /// The likeliest site of the peak, if tracts placed it.
    pub site: Option<Candidate>,
    /// How many loci this high a neutral genome would have.
    pub expected: f64,
    pub q_value: f64,
}

#[derive(Clone, Debug)]
pub struct Findings {
    /// Best first, significant or not.
    pub loci: Vec<Locus>,
    /// For each population, how much more widely its scores spread than the model allows; at least 1.
    pub inflation: Vec<f64>,
    /// The usable Mb of all populations, weighted by their diversity.
    pub size: f64,
}

/// For expected numbers of false loci in rising order: the least `E_j / j` from each on, and at most 1.
pub fn q_values(expected: &[f64]) -> Vec<f64> {
    let mut q_values = vec![1.0; expected.len()];
    let mut least = 1.0;
    for (index, expected) in expected.iter().enumerate().rev() {
        least = (expected / (index + 1) as f64).min(least);
        q_values[index] = least;
    }
    q_values
}

/// Finds the loci twice. The second time, scores are shrunk by their inflation outside what the first time claimed.
pub fn find(genome: &Genome, model: &Model, tracks: &[Track]) -> Findings {
    let usable = genome.usable.iter().filter(|&&usable| usable).count();
    let weights = (0..tracks.len()).map(|population| (genome.diversity(population) / USUAL_DIVERSITY).max(1.0));
    let size = weights.sum::<f64>() * usable as f64 / 100.0;
    let mut scores: Vec<Vec<f32>> = tracks.iter().map(|track| track.scores.clone()).collect();
    let mut is_background = genome.usable.clone();
    let mut left = usable;
    for locus in gather(genome, model, tracks, &scores, size).iter().take_while(|locus| locus.q_value <= LEVEL) {
        let taken = locus.taken.clone().filter(|&segment| is_background[segment]).count();
        if 4 * (left - taken) >= usable {
            is_background[locus.taken.clone()].fill(false);
            left -= taken;
        }
    }
    let mut inflation = Vec::new();
    for scores in &mut scores {
        let (middle, spread) = Track::spread(scores, &is_background);
        let factor = (spread / model.spread).max(1.0);
        scores.iter_mut().for_each(|score| *score = (middle + (f64::from(*score) - middle) / factor) as f32);
        inflation.push(factor);
    }
    Findings { loci: gather(genome, model, tracks, &scores, size), inflation, size }
}

impl Track {
    /// The median of the counted scores, and how far their 90th percentile is above it.
    pub fn spread(scores: &[f32], counts: &[bool]) -> (f64, f64) {
        let mut sorted: Vec<f64> =
            scores.iter().zip(counts).filter(|pair| *pair.1).map(|pair| f64::from(*pair.0)).collect();
        sorted.sort_unstable_by(f64::total_cmp);
        let middle = quantile(&sorted, 0.5);
        (middle, quantile(&sorted, 0.9) - middle)
    }
}

fn gather(genome: &Genome, model: &Model, tracks: &[Track], scores: &[Vec<f32>], size: f64) -> Vec<Locus> {
    let highest = |segment: usize| f64::from(scores.iter().map(|own| own[segment]).fold(f32::MIN, f32::max));
    let mut summits: Vec<(f64, usize)> = (0..genome.segments()).map(|segment| (highest(segment), segment)).collect();
    // However low the best place is, it is listed.
    let floor = FLOOR.min(summits.iter().map(|summit| summit.0).fold(f64::MIN, f64::max) - 1.0);
    summits.retain(|&(score, _)| score > floor);
    summits.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut is_free = vec![true; genome.segments()];
    let mut loci = Vec::new();
    for (score, summit) in summits {
        if !is_free[summit] {
            continue;
        }
        let first = scores.iter().position(|own| f64::from(own[summit]) == score).unwrap_or(0);
        let near: Vec<f32> = (scores.iter())
            .map(|own| own[genome.around(summit, NAMING_REACH)].iter().copied().fold(f32::MIN, f32::max))
            .collect();
        let line = usize::from(tracks[first].lines[summit]);
        let kind = model.lines[line].kind;
        let mut populations: Vec<usize> =
            (0..near.len()).filter(|&at| kind == Kind::Balancing || f64::from(near[at]) >= score.min(0.0)).collect();
        populations.sort_by(|&a, &b| (b == first).cmp(&(a == first)).then(near[b].total_cmp(&near[a])));

        let contig = genome.around(summit, usize::MAX);
        let is_high = |at: usize| is_free[at] && populations.iter().any(|&own| f64::from(scores[own][at]) > floor);
        let body = chain(summit, contig.clone(), STEP, is_high);
        let free_within = |reach: Range<usize>| {
            let before = (reach.start..summit).rev().take_while(|&at| is_free[at]).count();
            summit - before..summit + (summit..reach.end).take_while(|&at| is_free[at]).count()
        };
        let taken = free_within(body.start.saturating_sub(STEP).max(contig.start)..(body.end + STEP).min(contig.end));
        let mut searched = taken.start.max(summit.saturating_sub(PLACE_REACH))..taken.end.min(summit + PLACE_REACH + 1);
        if kind == Kind::Divergent {
            // Old divergence is a block and has no one site, so it is the peak's width at half of its height.
            let half = Track::spread(&scores[first], &genome.usable).0.midpoint(score);
            searched = chain(summit, taken.clone(), BLOCK_STEP, |at| f64::from(scores[first][at]) >= half);
        }
        is_free[taken.clone()].fill(false);

        let placing = |at: usize| if genome.usable[at] { tracks[first].places[line][at] } else { f32::NEG_INFINITY };
        let (peak, interval) = place(searched.clone(), |at| placing(at).into());
        let interval = if kind == Kind::Divergent { searched.clone() } else { interval };
        let expected = model.rate * size * (-score).exp();
        loci.push(Locus {
            summit,
            score,
            populations,
            kind,
            body,
            taken,
            searched,
            interval,
            peak,
            site: None,
            expected,
            q_value: 1.0,
        });
    }
    let expected: Vec<f64> = loci.iter().map(|locus| locus.expected).collect();
    loci.iter_mut().zip(q_values(&expected)).for_each(|(locus, q_value)| locus.q_value = q_value);
    loci
}

/// The high segments that can be reached from the summit in steps of at most `step`.
fn chain(summit: usize, within: Range<usize>, step: usize, is_high: impl Fn(usize) -> bool) -> Range<usize> {
    let last_of = |along: &mut dyn Iterator<Item = usize>| {
        let mut last = summit;
        for segment in along {
            if segment.abs_diff(last) > step {
                break;
            }
            last = if is_high(segment) { segment } else { last };
        }
        last
    };
    last_of(&mut (within.start..summit).rev())..last_of(&mut (summit + 1..within.end)) + 1
}
