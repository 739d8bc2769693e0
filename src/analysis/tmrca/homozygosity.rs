//! Long runs of homozygosity. They come from related parents, not selection, yet look like a sweep in that individual.

use super::chunk::BINS;
use crate::method::tsel::{Chunk, Pair};
use sweeplake_core::kernel::bits;
use sweeplake_core::kernel::summary::quantile;

/// In a run, a pair has under this share of the differences of the population's upper quartile...
const LOW_SHARE: f64 = 0.05;
/// ...which must have at least this many. Where all pairs are alike, as in a sweep, nobody is in a run.
const LEAST_USUAL: f64 = 20.0;

/// The chunks in the shortest run: 1.5 Mb, which is longer than the haplotype of a human sweep usually is, and less in
/// species so diverse that their bins are under 500 bases.
pub(super) fn run_chunks(bin_bp: u16) -> usize {
    (1_536_000 / (BINS * usize::from(bin_bp))).min(6)
}

/// The pairs that are far more alike over a chunk than the others, as a bitset.
pub(super) fn alike(chunk: &Chunk, pairs: &[Pair]) -> Vec<u64> {
    let differences = chunk.differences(pairs);
    let mut sorted: Vec<f64> = differences.iter().flatten().copied().collect();
    sorted.sort_by(f64::total_cmp);
    let usual = if sorted.is_empty() { 0.0 } else { quantile(&sorted, 0.75) };
    let low = |&pair: &usize| usual >= LEAST_USUAL && differences[pair].is_some_and(|found| found < LOW_SHARE * usual);
    bits::from_members(pairs.len(), (0..pairs.len()).filter(low))
}

/// From [`alike`] for consecutive chunks, the pairs to mask in each: those in a run of `length`, or next to one,
/// since a run starts and ends within a chunk.
pub(super) fn runs(alike: &[Vec<u64>], length: usize) -> Vec<Vec<u64>> {
    let mut masked = vec![vec![0; alike.first().map_or(0, Vec::len)]; alike.len()];
    for (start, window) in alike.windows(length).enumerate() {
        for chunk in &mut masked[start.saturating_sub(1)..(start + length + 1).min(alike.len())] {
            chunk
                .iter_mut()
                .enumerate()
                .for_each(|(word, mask)| *mask |= window.iter().fold(u64::MAX, |all, chunk| all & chunk[word]));
        }
    }
    masked
}
