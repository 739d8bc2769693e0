//! What the lanes' SNPs add to the fit of Ω.

use std::hint::black_box;

use super::super::snp::Scatter;
use super::sweep::Scratch;
use super::{ONE, Step, ZERO};
use crate::kernel::cholesky::Tile;
use crate::kernel::lanes::F32x16;
use crate::kernel::{multiversion, symmetric};

/// Each lane's sums over the nodes of its present SNP, with `d = θ − ε 1`.
pub struct Moments<'a> {
    /// Of `E[d d'/v]`, as the lower triangle of tiles.
    second: Vec<Tile>,
    /// Of `E[d/√v]`.
    mean: Vec<F32x16>,
    copies: &'a [f64],
    sum: &'a mut Scatter,
}

impl<'a> Moments<'a> {
    pub fn new(populations: usize, copies: &'a [f64], sum: &'a mut Scatter) -> Self {
        let blocks = populations.div_ceil(4);
        Self { second: vec![[[ZERO; 4]; 4]; blocks * (blocks + 1) / 2], mean: vec![ZERO; populations], copies, sum }
    }

    /// `mass` is the sum of the nodes' weights.
    pub fn finish_snp(&mut self, lane: usize, snp: usize, log_likelihood: f64, mass: f64) {
        let copies = self.copies[snp];
        self.sum.log_likelihood += copies * log_likelihood;
        let mut mean: Vec<f64> = self.mean.iter().map(|mean| f64::from(mean.0[lane]) / mass).collect();
        mean.resize(mean.len().next_multiple_of(8), 0.0);
        symmetric::add_moment(&mut self.sum.outer, copies, None, &mean);
        let scale = copies / mass;
        let places = (0..).flat_map(|block| (0..=block).map(move |across| (4 * block, 4 * across)));
        for (tile, (i, j)) in self.second.iter().zip(places) {
            for row in 0..4 {
                let entries = tile.each_ref().map(|column| scale * f64::from(column[row].0[lane]));
                self.sum.second.add_to_row(i + row, j, entries);
            }
        }
    }
}

multiversion! {
    pub fn add_nodes(moments: &mut Moments, scratch: &Scratch, step: &Step) {
        let over_v = ONE / step.v;
        let scale = step.weight * over_v.sqrt();
        for (mean, gap) in moments.mean.iter_mut().zip(&scratch.gaps) {
            *mean = *mean * step.kept + *black_box(gap) * scale;
        }
        let gaps = scratch.gaps.as_chunks::<4>().0;
        let mut tiles = moments.second.iter_mut();
        for block in 0..gaps.len() {
            for (across, sum) in (0..=block).zip(&mut tiles) {
                let negated = scratch.factors.negated_inverse(block, across);
                for column in 0..4 {
                    let gap = gaps[across][column] * over_v;
                    for row in 0..4 {
                        let sum = black_box(&mut sum[column][row]);
                        let moment = gap * gaps[block][row] - negated[column][row];
                        *sum = *sum * step.kept + moment * step.weight;
                    }
                }
            }
        }
    }
}
