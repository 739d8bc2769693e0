//! The built-in statistics over windows of a fixed number of SNPs.

use std::ops::Range;

use super::statistic::{Curves, Focals, Geometry, Needs, Statistic};
use crate::Haplotypes;
use crate::haplotypes::FIRST_COPY;
use crate::kernel::lanes::F64x8;
use crate::kernel::network::{self, Network};
use crate::kernel::{bits, random};

/// The least minor allele frequency of a common SNP.
const COMMON: f64 = 0.035;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// Mean of `2k(n − k) / (n(n − 1))`, for `k` copies of an allele among `n`.
    Pi,
    /// Mean squared correlation with the focal SNP.
    R2,
    /// The same for being heterozygous (Sabatti & Risch 2002).
    Hr2,
    /// The same for dosages.
    Gr2,
    /// Distinct haplotypes, and Garud's H1, H12 and H2/H1.
    Haplotypes,
    /// Distinct multilocus genotypes, and G1, G123 and G2/G1.
    Genotypes,
    /// Variance, skewness and excess kurtosis, over pairs of individuals, of the SNPs at which they differ.
    Distances,
    /// The share of SNPs whose rarer allele has one copy.
    Singletons,
    /// `ln` of the window's length. It gains accuracy, but makes missing data look like a sweep.
    LogSpan,
    /// [`Self::Haplotypes`] of the common SNPs alone. Rare ones arose since a sweep, and split its haplotypes at random.
    Common,
    /// `ln` of the mean distance between neighbours, without the longest, which may be a stretch that was not read.
    LogSpacing,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Windowed {
    kind: Kind,
    /// SNPs in a window, if not the geometry's.
    window: Option<usize>,
}

impl Windowed {
    pub const NAMES: [(&str, Kind); 11] = [
        ("pi", Kind::Pi),
        ("r2", Kind::R2),
        ("hr2", Kind::Hr2),
        ("gr2", Kind::Gr2),
        ("haplotypes", Kind::Haplotypes),
        ("genotypes", Kind::Genotypes),
        ("distances", Kind::Distances),
        ("singletons", Kind::Singletons),
        ("log_span", Kind::LogSpan),
        ("common", Kind::Common),
        ("log_spacing", Kind::LogSpacing),
    ];

    pub fn named(name: &str) -> Option<Self> {
        let (name, window) = match name.split_once(':') {
            Some((name, window)) => (name, Some(window.parse().ok().filter(|w: &usize| w % 2 == 1 && *w <= 2001)?)),
            None => (name, None),
        };
        Some(Self { kind: Self::NAMES.iter().find(|known| known.0 == name)?.1, window })
    }

    fn base_name(&self) -> &'static str {
        Self::NAMES[self.kind as usize].0
    }

    /// A name with this statistic's own window, if it has one, after a `mark`.
    fn decorated(&self, name: &str, mark: &str) -> String {
        self.window.map_or(name.into(), |window| format!("{name}{mark}{window}"))
    }

    fn half(&self, geometry: &Geometry) -> usize {
        self.window.unwrap_or(geometry.window) / 2
    }
}

impl Statistic for Windowed {
    fn name(&self) -> String {
        self.decorated(self.base_name(), ":")
    }

    fn curves(&self) -> Vec<String> {
        let names = match self.kind {
            Kind::Haplotypes => vec!["nhaps", "h1", "h12", "h2h1"],
            Kind::Common => vec!["common_nhaps", "common_h1", "common_h12", "common_h2h1"],
            Kind::Genotypes => vec!["ngeno", "g1", "g123", "g2g1"],
            Kind::Distances => vec!["dist_var", "dist_skew", "dist_kurt"],
            _ => vec![self.base_name()],
        };
        names.iter().map(|name| self.decorated(name, "_w")).collect()
    }

    fn needs(&self, geometry: &Geometry) -> Needs {
        Needs {
            snps: geometry.span() + self.half(geometry),
            phase: matches!(self.kind, Kind::R2 | Kind::Haplotypes | Kind::Common),
            diploids: matches!(self.kind, Kind::Hr2 | Kind::Gr2 | Kind::Genotypes | Kind::Distances),
            ..Needs::default()
        }
    }

    fn compute(&self, haplotypes: &Haplotypes, geometry: &Geometry, focals: Focals) -> Curves {
        let (half, n) = (self.half(geometry), haplotypes.count() as f64);
        let windows: Vec<Range<usize>> =
            focals.centres(geometry).map(|centre| centre - half..centre + half + 1).collect();
        let all = windows[0].start..windows[windows.len() - 1].end;
        let mean_of = |value: &dyn Fn(f64) -> f64| {
            let counts = bits::row_counts(haplotypes.rows(all.clone()), haplotypes.width());
            let values: Vec<f64> = counts.into_iter().map(|count| value(count.into())).collect();
            let mut means = Vec::new();
            window_means(&values, 2 * half + 1, geometry.stride, &mut means);
            vec![means]
        };
        Curves::Shared(match self.kind {
            Kind::Pi => mean_of(&|k| 2.0 * k * (n - k) / (n * (n - 1.0))),
            Kind::Singletons => mean_of(&|k| f64::from(k == 1.0 || k == n - 1.0)),
            Kind::R2 | Kind::Hr2 | Kind::Gr2 => {
                let columns = Columns::new(haplotypes, all.clone(), self.kind);
                let (mut squares, mut means) = (Vec::new(), Vec::new());
                for (i, focal) in focals.snps(geometry).enumerate() {
                    let snps = windows[i].start - all.start..windows[i + geometry.points - 1].end - all.start;
                    columns.squared_correlations(focal - all.start, snps, &mut squares);
                    window_means(&squares, 2 * half + 1, geometry.stride, &mut means);
                }
                return Curves::PerFocal(vec![means]);
            }
            Kind::Haplotypes | Kind::Genotypes => {
                let ploidy = if self.kind == Kind::Genotypes { 2 } else { 1 };
                transposed(row_spectra(haplotypes, &windows, ploidy).iter().map(|rows| rows.summaries(ploidy + 1)))
            }
            Kind::Common => {
                let mut common = haplotypes.clone();
                common.retain(|_, row| {
                    let copies = bits::size(row) as f64;
                    if copies.min(n - copies) < (COMMON * n).max(2.0) {
                        row.fill(0);
                    }
                    true
                });
                transposed(row_spectra(&common, &windows, 1).iter().map(|rows| rows.summaries(2)))
            }
            Kind::Distances => transposed(windows.iter().map(|window| distance_moments(haplotypes, window.clone()))),
            Kind::LogSpan => {
                let span = |window: &Range<usize>| {
                    haplotypes.positions()[window.end - 1] - haplotypes.positions()[window.start]
                };
                vec![windows.iter().map(|window| (span(window) / 1.1e6 + 1e-6).ln()).collect()]
            }
            Kind::LogSpacing => {
                let spacing = |window: &Range<usize>| {
                    let own = &haplotypes.positions()[window.clone()];
                    let longest = own.windows(2).map(|pair| pair[1] - pair[0]).fold(0.0, f64::max);
                    (own[own.len() - 1] - own[0] - longest) / (own.len().max(3) - 2) as f64
                };
                vec![windows.iter().map(|window| (spacing(window) + 0.1).ln()).collect()]
            }
        })
    }
}

pub(super) fn transposed<const N: usize>(points: impl Iterator<Item = [f64; N]>) -> Vec<Vec<f64>> {
    let mut curves: Vec<_> = (0..N).map(|_| Vec::with_capacity(points.size_hint().0)).collect();
    for point in points {
        curves.iter_mut().zip(point).for_each(|(curve, value)| curve.push(value));
    }
    curves
}

fn window_means(values: &[f64], window: usize, stride: usize, out: &mut Vec<f64>) {
    out.extend(values.windows(window).step_by(stride).map(|values| values.iter().sum::<f64>() / window as f64));
}

/// SNPs coded so that the product of two columns is a popcount.
pub(super) struct Columns {
    /// Bitsets whose intersection with another SNP's `duals` counts `Σ x y` over the samples.
    rows: Vec<u64>,
    duals: Vec<u64>,
    width: usize,
    samples: f64,
    sums: Vec<f64>,
    /// `1 / (n Σx² − (Σx)²)`, or 0 for a constant column.
    weights: Vec<f64>,
}

impl Columns {
    pub fn new(haplotypes: &Haplotypes, snps: Range<usize>, kind: Kind) -> Self {
        let (words, width) = (haplotypes.rows(snps.clone()), haplotypes.width());
        let (rows, duals, width): (Vec<u64>, Vec<u64>, usize) = match kind {
            Kind::Hr2 => {
                let heterozygous: Vec<u64> = words.iter().map(|word| (word ^ word >> 1) & FIRST_COPY).collect();
                (heterozygous.clone(), heterozygous, width)
            }
            // (a + b)(c + d) = ac + bd + ad + bc: the row twice, against the row and the row with its copies swapped.
            Kind::Gr2 => {
                let swapped = |word: u64| (word & FIRST_COPY) << 1 | (word >> 1 & FIRST_COPY);
                let twice = words.iter().flat_map(|&word| [word, word]).collect();
                (twice, words.iter().flat_map(|&word| [word, swapped(word)]).collect(), 2 * width)
            }
            _ => (words.to_vec(), words.to_vec(), width),
        };
        let samples = (haplotypes.count() / if kind == Kind::R2 { 1 } else { 2 }) as f64;
        let scale = if kind == Kind::Gr2 { 0.5 } else { 1.0 };
        let sums: Vec<f64> = bits::row_counts(&rows, width).into_iter().map(|sum| f64::from(sum) * scale).collect();
        // A column of 0 and 1 is its own square.
        let squares = match kind {
            Kind::Gr2 => {
                let squares: Vec<u64> = rows.iter().zip(&duals).map(|(a, b)| a & b).collect();
                bits::row_counts(&squares, width).into_iter().map(f64::from).collect()
            }
            _ => sums.clone(),
        };
        let weight = |(squares, sum): (f64, &f64)| {
            let spread = samples * squares - sum * sum;
            if spread > 0.0 { 1.0 / spread } else { 0.0 }
        };
        let weights = squares.into_iter().zip(&sums).map(weight).collect();
        Self { rows, duals, width, samples, sums, weights }
    }

    pub fn squared_correlation(&self, a: usize, b: usize) -> f64 {
        let words = self.rows[a * self.width..].iter().zip(&self.duals[b * self.width..][..self.width]);
        let covariance = self.samples * f64::from(bits::count(words.map(|(a, b)| a & b))) - self.sums[a] * self.sums[b];
        covariance * covariance * self.weights[a] * self.weights[b]
    }

    /// Replaces `out` with the squared correlation of each of `snps` with `focal`.
    pub fn squared_correlations(&self, focal: usize, snps: Range<usize>, out: &mut Vec<f64>) {
        let mut products = vec![0; snps.len()];
        let rows = &self.rows[snps.start * self.width..snps.end * self.width];
        bits::shared_counts(rows, &self.duals[focal * self.width..][..self.width], &mut products);
        let (focal_sum, focal_weight) = (self.sums[focal], self.weights[focal]);
        out.clear();
        out.extend(products.iter().zip(&self.sums[snps.clone()]).zip(&self.weights[snps]).map(
            |((&product, sum), weight)| {
                let covariance = self.samples * f64::from(product) - focal_sum * sum;
                covariance * covariance * focal_weight * weight
            },
        ));
    }
}

/// How the rows of a window fall into classes of identical ones.
#[derive(Clone, Copy, Debug)]
pub(super) struct RowSpectrum {
    rows: u32,
    distinct: u32,
    squares: u64,
    largest: [u32; 3],
}

impl RowSpectrum {
    /// Distinct rows; `H1 = Σ q²`; the same with the `pooled` commonest counted as one; and `(H1 − q₁²) / H1`.
    pub fn summaries(&self, pooled: usize) -> [f64; 4] {
        let (squares, scale) = (self.squares as f64, f64::from(self.rows).powi(2));
        let top = self.largest[..pooled].iter().map(|&count| f64::from(count));
        let joined = top.clone().sum::<f64>().powi(2) - top.map(|count| count * count).sum::<f64>();
        [
            self.distinct.into(),
            squares / scale,
            (squares + joined) / scale,
            1.0 - f64::from(self.largest[0]).powi(2) / squares,
        ]
    }
}

/// The spectrum of haplotypes (`ploidy` 1) or genotypes (2) in each window. Windows never move left.
///
/// Each SNP has a random key, and a row is known by the sum of the keys of its alleles, so sliding a window of any
/// width costs only the SNPs that enter and leave it.
pub(super) fn row_spectra(haplotypes: &Haplotypes, windows: &[Range<usize>], ploidy: usize) -> Vec<RowSpectrum> {
    let (rows, mut sums, mut keys) =
        (haplotypes.count() / ploidy, vec![0u64; haplotypes.count().next_multiple_of(32)], Vec::new());
    let (network, mut lanes) = (Network::of_length(rows), vec![F64x8::splat(0.0); rows]);
    let mut held = windows.first().map_or(0..0, |window| window.start..window.start);
    let mut spectra = Vec::with_capacity(windows.len());
    for windows in windows.chunks(8) {
        for (lane, window) in windows.iter().enumerate() {
            for (snps, sign) in
                [(held.start..held.end.min(window.start), u64::MAX), (held.end.max(window.start)..window.end, 1)]
            {
                keys.clear();
                keys.extend(snps.clone().map(|snp| random::key(snp as u64).wrapping_mul(sign)));
                bits::add_keys(haplotypes.rows(snps), &keys, &mut sums);
            }
            held = window.clone();
            // 61 bits of the sum, as a finite float, since every instruction set can compare those.
            let set = |(lanes, sum): (&mut F64x8, u64)| lanes.0[lane] = f64::from_bits(sum >> 3 | 1 << 61);
            match ploidy {
                1 => lanes.iter_mut().zip(sums.iter().copied()).for_each(set),
                _ => lanes.iter_mut().zip(sums.chunks_exact(2).map(|pair| pair[0].wrapping_add(pair[1]))).for_each(set),
            }
        }
        network::sort(&network, &mut lanes);
        let [distinct, squares, largest @ ..] = network::runs(&lanes);
        spectra.extend((0..windows.len()).map(|lane| RowSpectrum {
            rows: rows as u32,
            distinct: distinct.0[lane] as u32,
            squares: squares.0[lane] as u64,
            largest: largest.map(|counts| counts.0[lane] as u32),
        }));
    }
    spectra
}

/// Variance (divisor pairs − 1), skewness and excess kurtosis of the SNPs at which two individuals' genotypes differ.
pub(super) fn distance_moments(haplotypes: &Haplotypes, window: Range<usize>) -> [f64; 3] {
    let (individuals, width) = (haplotypes.count() / 2, bits::words(window.len()).max(1));
    // For each individual and word of SNPs: where it has at least one copy, and where two.
    let mut genotypes = vec![[0u64; 2]; individuals * width];
    for (offset, snp) in window.clone().enumerate() {
        bits::each(haplotypes.row(snp), |haplotype| {
            if let Some([one, two]) = genotypes.get_mut(haplotype / 2 * width + offset / 64) {
                *two |= *one & 1 << (offset % 64);
                *one |= 1 << (offset % 64);
            }
        });
    }
    let mut histogram = vec![0u32; window.len() + 1];
    for (i, a) in genotypes.chunks_exact(width).enumerate() {
        for b in genotypes.chunks_exact(width).take(i) {
            histogram[bits::count(a.iter().zip(b).map(|(a, b)| (a[0] ^ b[0]) | (a[1] ^ b[1]))) as usize] += 1;
        }
    }
    let pairs = (individuals * individuals.saturating_sub(1) / 2) as f64;
    let moment = |centre: f64, power: i32| {
        histogram.iter().enumerate().map(|(d, &count)| f64::from(count) * (d as f64 - centre).powi(power)).sum::<f64>()
            / pairs
    };
    let [m2, m3, m4] = [2, 3, 4].map(|power| moment(moment(0.0, 1), power));
    if m2 > 1e-12 { [m2 * pairs / (pairs - 1.0), m3 / m2.powf(1.5), m4 / (m2 * m2) - 3.0] } else { [0.0; 3] }
}
