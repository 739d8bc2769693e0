//! The fifteen features of a locus's pairwise coalescence times.

use crate::kernel::lanes::{F32x16, F64x8};
use crate::kernel::multiversion;
use crate::kernel::network::{Network, sort_sixteen};
use crate::kernel::smc::LANES;
use crate::kernel::summary::mean;

pub const FEATURES: [&str; 15] = [
    "mean",
    "max",
    "median",
    "variance",
    "skewness",
    "kurtosis",
    "bimodality",
    "frac_max",
    "q25",
    "q75",
    "norm_mean",
    "norm_median",
    "norm_variance",
    "norm_q25",
    "norm_q75",
];

pub type Features = [f64; FEATURES.len()];

/// The features, in the order of [`FEATURES`], of the positive `times` that are present out of `pairs`. It sorts them.
///
/// Kurtosis is not excess, bimodality is `(skewness² + 1) / kurtosis`, and the `norm_` features are those of
/// `time / max`. `None` with under four times, or under half of the pairs.
pub fn locus_features(times: &mut [f64], pairs: usize) -> Option<Features> {
    times.sort_unstable_by(f64::total_cmp);
    let mean = mean(times);
    let moments = [2, 3, 4].map(|k| times.iter().map(|time| (time - mean).powi(k)).sum::<f64>() / times.len() as f64);
    summarise(|rank| times[rank], times.len(), pairs, mean, moments)
}

/// [`locus_features`] of these `loci`, sixteen at a time. `log_times` has each sixteen pairs' ln TMRCA at every locus,
/// which is NaN where there is none.
pub fn features_of_loci(log_times: &[&[F32x16]], pairs: usize, loci: &[usize]) -> Vec<Option<Features>> {
    let network = Network::of_length(pairs);
    let mut logs = vec![F32x16::splat(0.0); log_times.len() * LANES];
    let mut times = [(); 2].map(|()| vec![F64x8::splat(0.0); pairs]);
    let mut found = Vec::with_capacity(loci.len());
    for loci in loci.chunks(LANES) {
        for (logs, group) in logs.as_chunks_mut::<LANES>().0.iter_mut().zip(log_times) {
            for (lane, &locus) in loci.iter().enumerate() {
                // A missing time sorts last.
                let row = group[locus].min(F32x16::splat(f32::INFINITY));
                logs.iter_mut().zip(row.0).for_each(|(logs, log)| logs.0[lane] = log);
            }
        }
        sort_sixteen(&network, &mut logs[..pairs]);
        for (half, (loci, times)) in loci.chunks(8).zip(&mut times).enumerate() {
            let [count, mean, moments @ ..] = times_and_moments(&logs, half, times);
            found.extend((0..loci.len()).map(|lane| {
                let moments = moments.map(|moment| moment.0[lane]);
                summarise(|rank| times[rank].0[lane], count.0[lane] as usize, pairs, mean.0[lane], moments)
            }));
        }
    }
    found
}

multiversion! {
    /// Fills `times` from one half of the lanes of `logs`, with 0 for those that are infinite. Returns the count of the
    /// rest, their mean, and their second to fourth central moments.
    fn times_and_moments(logs: &[F32x16], half: usize, times: &mut [F64x8]) -> [F64x8; 5] {
        let [mut count, mut total, mut m2, mut m3, mut m4] = [F64x8::splat(0.0); 5];
        for (time, logs) in times.iter_mut().zip(logs) {
            let logs = logs.halves()[half];
            let present = logs.map(|log| if log < f64::INFINITY { 1.0 } else { 0.0 });
            *time = logs.exp() * present;
            (count, total) = (count + present, total + *time);
        }
        let mean = total / count;
        for time in times {
            let d = time.zip(mean, |time, mean| if time > 0.0 { time - mean } else { 0.0 });
            let square = d * d;
            (m2, m3, m4) = (m2 + square, m3 + square * d, m4 + square * square);
        }
        [count, mean, m2 / count, m3 / count, m4 / count]
    }
}

/// From the `count` times by rank, their mean, and their central moments.
fn summarise(
    time: impl Fn(usize) -> f64,
    count: usize,
    pairs: usize,
    mean: f64,
    moments: [f64; 3],
) -> Option<Features> {
    if count < 4 || 2 * count < pairs {
        return None;
    }
    let n = count as f64;
    let max = time(count - 1);
    let [m2, m3, m4] = moments;
    let (variance, skewness, kurtosis) = if m2 <= (1e-9 * mean).powi(2) {
        (0.0, 0.0, 1.0)
    } else {
        (m2 * n / (n - 1.0), m3 / (m2 * m2.sqrt()), m4 / (m2 * m2))
    };
    // A lone maximum counts as none, or the feature would only track missingness.
    let at_max = (0..count).rev().take_while(|&rank| time(rank) >= max * (1.0 - 1e-9)).count();
    let frac_max = if at_max > 1 { at_max as f64 / n } else { 0.0 };
    let [q25, median, q75] = [1, 2, 3].map(|quarters| {
        let (below, beyond) = (quarters * (count - 1) / 4, quarters * (count - 1) % 4);
        time(below) + beyond as f64 / 4.0 * (time(below + 1) - time(below))
    });
    let bimodality = (skewness * skewness + 1.0) / kurtosis;
    Some([
        mean,
        max,
        median,
        variance,
        skewness,
        kurtosis,
        bimodality,
        frac_max,
        q25,
        q75,
        mean / max,
        median / max,
        variance / (max * max),
        q25 / max,
        q75 / max,
    ])
}
