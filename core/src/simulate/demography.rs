//! A population's size through time.

use serde::{Deserialize, Serialize};

/// A constant size, in diploids, from `start` generations ago back to the next epoch.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Epoch {
    pub start: f64,
    pub size: f64,
}

/// Epochs from the present backwards. The first starts at 0 and the last never ends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Demography(Vec<Epoch>);

impl Demography {
    pub fn constant(size: f64) -> Self {
        Self(vec![Epoch { start: 0.0, size }])
    }

    /// `None` unless the starts rise from 0 and every size is finite and at least 1.
    pub fn new(epochs: impl IntoIterator<Item = (f64, f64)>) -> Option<Self> {
        let epochs: Vec<Epoch> = epochs.into_iter().map(|(start, size)| Epoch { start, size }).collect();
        let valid = epochs.first()?.start == 0.0
            && epochs.is_sorted_by(|a, b| a.start < b.start)
            && epochs.iter().all(|epoch| epoch.size >= 1.0 && epoch.size.is_finite() && epoch.start.is_finite());
        valid.then_some(Self(epochs))
    }

    pub fn epochs(&self) -> &[Epoch] {
        &self.0
    }

    /// The size at a time, and the time at which that epoch ends.
    pub fn at(&self, time: f64) -> (f64, f64) {
        let next = self.0.partition_point(|epoch| epoch.start <= time).max(1);
        (self.0[next - 1].size, self.0.get(next).map_or(f64::INFINITY, |epoch| epoch.start))
    }

    /// The expected generations until the first coalescence among `lineages`, counted from `since` generations ago.
    pub fn first_coalescence(&self, lineages: usize, since: f64) -> f64 {
        let pairs = (lineages * (lineages - 1) / 2) as f64;
        let (mut time, mut survival, mut total) = (since, 1.0, 0.0);
        while time.is_finite() && survival > 1e-20 {
            let (size, end) = self.at(time);
            let rate = pairs / (2.0 * size);
            let coalesced = -(-rate * (end - time)).exp_m1();
            total += survival * coalesced / rate;
            (time, survival) = (end, survival * (1.0 - coalesced));
        }
        total
    }

    /// The expected length in generations of the branches with `1..n` descendants among `n` haplotypes; index 0 is
    /// unused. Polanski & Kimmel (2003), Genetics 165:427.
    pub fn branch_lengths(&self, n: usize) -> Vec<f64> {
        let waits: Vec<f64> = (2..=n).map(|lineages| self.first_coalescence(lineages, 0.0)).collect();
        let size = n as f64;
        let length = |descendants: usize| {
            let skew = size - 2.0 * descendants as f64;
            let (mut weight, mut next) = (6.0 / (size + 1.0), 30.0 * skew / ((size + 1.0) * (size + 2.0)));
            let mut total = 0.0;
            for (j, wait) in (2u32..).map(f64::from).zip(&waits) {
                total += weight * wait;
                let back = (1.0 + j) * (size - j) / (2.0 * j - 1.0) * weight;
                (weight, next) = (next, (3.0 + 2.0 * j) / (j * (size + j + 1.0)) * (skew * next - back));
            }
            total
        };
        std::iter::once(0.0).chain((1..n).map(length)).collect()
    }
}
