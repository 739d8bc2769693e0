//! From the traces of a locus to who shares it.

use rayon::prelude::*;

use super::block::Block;
use super::region::{Frame, Region};
use super::sweep::Trace;
use super::{Comparison, Likeness, Locus, Pair, Share, Shared, Status};

/// Where `loci` names nobody, a sweep's run of lost diversity has this score, and twice that of any far from it.
const LEAST_LOSS: f32 = 15.0;
/// A population is swept from these log odds up, and not swept from those down.
const SWEPT: f32 = 1.5;
const NOT_SWEPT: f32 = -2.0;
/// Nor is one called not swept if it has this much of the leader's haplotype.
const COMMON: f32 = 0.35;

/// Who has a locus's sweep, and on which haplotypes.
pub fn judge(region: &Region, locus: &Locus) -> Shared {
    let frame = Frame::new(region, locus);
    let traces: Vec<Option<Trace>> = region.populations.par_iter().map(|sample| Trace::new(&frame, sample)).collect();
    let known = |at: usize| Some((at, traces[at].as_ref()?));
    let named = locus.named.iter().filter(|_| locus.is_sweep).find_map(|&at| known(at));
    let stands_out =
        |(_, trace): &(usize, &Trace)| trace.loss.score >= LEAST_LOSS.max(2.0 * trace.loss_elsewhere(&frame));
    let best = || {
        (0..traces.len()).filter_map(known).filter(stands_out).max_by(|a, b| a.1.loss.score.total_cmp(&b.1.loss.score))
    };
    let unclear = || Shared { shares: vec![Share::default(); traces.len()], ..Shared::default() };
    let shared = match named.or_else(best) {
        Some(leader) => of_sweep(&frame, locus, &traces, leader),
        None => of_block(region, &frame, locus, &traces).unwrap_or_else(unclear),
    };
    Shared { measured: traces.iter().flatten().count(), ..shared }
}

/// The log odds that a population is swept where the leader is. The weights are a logistic regression on simulations,
/// rounded. Most terms are ratios to the leader's, which do not depend on the species' diversity.
fn log_odds(own: &Trace, leader: &Trace, frame: &Frame, is_named: Option<bool>) -> f32 {
    let of_leaders = |score: f32| score.ln_1p() - leader.core.score.ln_1p();
    let prior = match is_named {
        Some(true) => 3.4,
        Some(false) => 0.9,
        None => 1.8,
    };
    prior
        + 1.2 * of_leaders(own.core.score)
        + 0.45 * of_leaders(own.nearness(frame, leader))
        + 3.8 * own.lost(&leader.core.snps).clamp(-0.3, 1.0)
        - 1.8 * (own.usual / leader.usual).ln()
}

fn of_sweep(frame: &Frame, locus: &Locus, traces: &[Option<Trace>], (first, leader): (usize, &Trace)) -> Shared {
    let share = |(at, trace): (usize, &Option<Trace>)| {
        let Some(trace) = trace else { return Share::default() };
        let is_named = (locus.is_sweep && !locus.named.is_empty()).then(|| locus.named.contains(&at));
        let status = match log_odds(trace, leader, frame, is_named) {
            _ if at == first => Status::Swept,
            SWEPT.. => Status::Swept,
            ..=NOT_SWEPT if leader.frequency_in(&trace.whole).is_none_or(|own| own < COMMON) => Status::NotSwept,
            _ => Status::Unclear,
        };
        Share { status, lost: Some(trace.lost(&leader.core.snps)), ..Share::default() }
    };
    let mut shares: Vec<Share> = traces.par_iter().enumerate().map(share).collect();
    let is_swept = |at: &usize| shares[*at].status == Status::Swept;
    let mut swept: Vec<(usize, &Trace)> =
        (0..traces.len()).filter(is_swept).filter_map(|at| Some((at, traces[at].as_ref()?))).collect();
    let pairs = each_pair(&swept, |a, b| a.compare(b, frame));

    swept.sort_by(|a, b| (b.0 == first).cmp(&(a.0 == first)).then(b.1.core.score.total_cmp(&a.1.core.score)));
    let order: Vec<usize> = swept.iter().map(|&(at, _)| at).collect();
    let groups = group(&order, &pairs, traces.len());
    for (at, trace) in (0..traces.len()).filter_map(|at| Some((at, traces[at].as_ref()?))) {
        let haplotype = groups.iter().position(|group| group.contains(&at));
        // A swept population speaks for itself, since a recombinant of the haplotype may have risen there.
        let model = if shares[at].status == Status::Swept { trace } else { leader };
        shares[at] = Share { haplotype, frequency: model.frequency_in(&trace.whole), ..shares[at] };
    }
    Shared { core: leader.core.snps.clone(), shares, pairs, ..Shared::default() }
}

/// `None` if there is no block. It is sought between the two populations that `loci` names, or else between those that
/// differ most at the peak.
fn of_block(region: &Region, frame: &Frame, locus: &Locus, traces: &[Option<Trace>]) -> Option<Shared> {
    let known: Vec<(usize, &Trace)> = (0..traces.len()).filter_map(|at| Some((at, traces[at].as_ref()?))).collect();
    let peak = region.positions.partition_point(|&pos| pos < locus.peak).min(frame.snps.checked_sub(1)?);
    let mut by_frequency: Vec<&Trace> =
        known.iter().map(|own| own.1).filter(|own| !own.whole.frequency[peak].is_nan()).collect();
    by_frequency.sort_by(|a, b| b.whole.frequency[peak].total_cmp(&a.whole.frequency[peak]));
    let block = match locus.named[..] {
        [a, b] => Block::between(frame, &traces[a].as_ref()?.whole, &traces[b].as_ref()?.whole)?,
        _ => Block::between(frame, &by_frequency.first()?.whole, &by_frequency.last()?.whole)?,
    };
    let share = |trace: &Trace| {
        let haplotype = block.form_of(&trace.whole);
        Share {
            status: haplotype.map_or(Status::Unclear, |_| Status::Divergent),
            haplotype,
            frequency: block.frequency_in(haplotype.unwrap_or(0), &trace.whole),
            lost: Some(trace.lost(&block.snps)),
        }
    };
    let shares: Vec<Share> = traces.iter().map(|trace| trace.as_ref().map(share).unwrap_or_default()).collect();
    let with_form: Vec<(usize, &Trace)> = known.into_iter().filter(|&(at, _)| shares[at].haplotype.is_some()).collect();
    let mut pairs = each_pair(&with_form, |a, b| {
        let usual = frame.usual(|snp| a.whole.divergence(&b.whole, snp));
        Comparison::of(&a.whole, &b.whole, block.snps.clone(), usual)
    });
    for Pair { populations: [a, b], comparison } in &mut pairs {
        let is_same = shares[*a].haplotype == shares[*b].haplotype;
        comparison.likeness = if is_same { Likeness::Same } else { Likeness::Different };
    }
    Some(Shared { core: block.snps, shares, pairs, ..Shared::default() })
}

fn each_pair(among: &[(usize, &Trace)], compare: impl Fn(&Trace, &Trace) -> Comparison + Sync) -> Vec<Pair> {
    let places: Vec<[usize; 2]> = (0..among.len()).flat_map(|a| (a + 1..among.len()).map(move |b| [a, b])).collect();
    let pair = |&[a, b]: &[usize; 2]| Pair {
        populations: [among[a].0, among[b].0],
        comparison: compare(among[a].1, among[b].1),
    };
    places.par_iter().map(pair).collect()
}

/// The populations of each haplotype. In order, a population joins the one group in which more have the same
/// haplotype than another, or starts a group if more have another in every group.
fn group(order: &[usize], pairs: &[Pair], populations: usize) -> Vec<Vec<usize>> {
    let mut votes = vec![vec![0; populations]; populations];
    for Pair { populations: [a, b], comparison } in pairs {
        votes[*a][*b] = match comparison.likeness {
            Likeness::Same => 1,
            Likeness::Different => -1,
            Likeness::Unclear => 0,
        };
        votes[*b][*a] = votes[*a][*b];
    }
    let mut groups: Vec<Vec<usize>> = Vec::new();
    let mut left = order.to_vec();
    // One that was unclear may match a population that came after it.
    for _ in 0..2 {
        left.retain(|&at| {
            let sums: Vec<i32> = groups.iter().map(|group| group.iter().map(|&other| votes[at][other]).sum()).collect();
            match (0..sums.len()).filter(|&group| sums[group] > 0).collect::<Vec<_>>()[..] {
                [only] => groups[only].push(at),
                [] if sums.iter().all(|&sum| sum < 0) => groups.push(vec![at]),
                _ => return true,
            }
            false
        });
    }
    groups
}
