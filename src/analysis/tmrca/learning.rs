//! The sample of the genome from which the HMM learns a population's history.

use std::collections::HashSet;

use indicatif::ProgressBar;
use sweeplake_core::kernel::bits;
use sweeplake_core::kernel::smc::LANES;
use sweeplake_core::kernel::summary::thin;

use super::chunk::{BINS, Placed};
use super::chunker::Chunker;
use super::decoder::Decoder;
use super::homozygosity;
use crate::Result;
use crate::engine::Context;
use crate::method::tsel::{Observations, Stretch};

/// Learning sees at most this many stretches of sixteen pairs: about 500 Mb of pairs for humans.
const STRETCHES: usize = 32;

/// Evenly spaced stretches of the genome, each with its turn of the groups of pairs.
pub(super) fn sample(cx: &Context, decoder: &Decoder) -> Result<Vec<Stretch>> {
    let survey = decoder.survey;
    // Two thirds of a run of homozygosity, so that most stretches that lie in one are known as such.
    let length = (2 * homozygosity::run_chunks(decoder.hmm.bin_bp) / 3) as i64;
    let span = i64::from(decoder.hmm.bin_bp) * BINS as i64 * length;
    let all: Vec<(&str, i64)> = survey
        .order
        .iter()
        .flat_map(|chrom| survey.contigs[chrom].intervals.windows(span).map(move |at| (chrom.as_str(), at)))
        .collect();
    let wanted: HashSet<(&str, i64)> =
        thin(all.len() as u64, STRETCHES as u64).map(|index| all[index as usize]).collect();
    let groups = decoder.pairs.len().div_ceil(LANES);
    let mut turns = (0..groups).cycle();
    let mut stretches = Vec::new();
    let mut close = |chunks: &mut Vec<Placed>| {
        let alike: Vec<Vec<u64>> =
            chunks.iter().map(|placed| homozygosity::alike(&placed.chunk, &decoder.pairs[..decoder.within])).collect();
        let masked = homozygosity::runs(&alike, length as usize);
        for group in turns.by_ref().take(if chunks.is_empty() { 0 } else { groups.min(STRETCHES / wanted.len()) }) {
            let pairs = &decoder.pairs[group * LANES..decoder.pairs.len().min((group + 1) * LANES)];
            let mut bins = Vec::new();
            let mut seen = Observations::default();
            for (placed, masked) in chunks.iter().zip(&masked) {
                let in_run = |lane| group * LANES + lane < decoder.within && bits::get(masked, group * LANES + lane);
                placed.chunk.observe(pairs, &in_run, &mut seen);
                bins.append(&mut seen.bins);
            }
            stretches.push(Stretch { bins, lanes: pairs.len() });
        }
        chunks.clear();
    };
    let is_wanted = |chrom: &str, index: i64| wanted.contains(&(chrom, index / length));
    let mut chunker = Chunker::new(survey, decoder.picker.clone(), decoder.hmm.bin_bp, &is_wanted);
    let mut open = Vec::<Placed>::new();
    let mut take = |next| {
        let Placed { chrom, index, .. } = next;
        if open.last().is_some_and(|last| (last.chrom, last.index / length) != (chrom, index / length)) {
            close(&mut open);
        }
        open.push(next);
    };
    cx.read(&Chunker::columns(), &ProgressBar::hidden(), Ok, |batch| {
        chunker.push(&batch)?.into_iter().for_each(&mut take);
        Ok(())
    })?;
    chunker.finish().into_iter().for_each(take);
    close(&mut open);
    Ok(stretches)
}
