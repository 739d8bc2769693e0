//! Overlapping heterozygosity bins, and the quantiles of FST in each.

use std::ops::RangeInclusive;

use serde::Serialize;

/// Estimates this close to a limit tie with it, and are not beyond it.
pub const TIE: f64 = 1e-12;

/// The heterozygosity by which loci are binned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Axis {
    /// Nei's total heterozygosity
    #[default]
    Total,
    /// The estimator's own: for betahat, the paper's H_B
    Denominator,
}

impl Axis {
    pub fn choose<T>(self, total: T, denominator: T) -> T {
        if self == Self::Total { total } else { denominator }
    }
}

/// The heterozygosity axis, cut into `bins + 1` equal cells. With enough loci a bin is two neighbouring cells.
#[derive(Clone, Copy, Debug)]
pub struct Binning {
    pub max_het: f64,
    pub bins: usize,
}

impl Binning {
    #[inline]
    pub fn cells(&self) -> usize {
        self.bins + 1
    }

    #[inline]
    pub fn cell(&self, het: f64) -> usize {
        ((het / self.max_het * self.cells() as f64 + 1e-9) as u32 as usize).min(self.bins)
    }

    /// The cells of each bin, given the loci in each cell. A bin grows until it holds `min_loci`, and shares its last
    /// cell with the next.
    pub fn merge(&self, loci: &[u64], min_loci: u64) -> Vec<RangeInclusive<usize>> {
        let (mut bins, mut low) = (Vec::new(), 0);
        for high in 1..=self.bins {
            if loci[low..=high].iter().sum::<u64>() >= min_loci {
                bins.push(low..=high);
                low = high;
            }
        }
        let last = bins.pop().map_or(0, |bin| *bin.start());
        bins.push(last..=self.bins);
        bins
    }

    /// The bins of [`Self::merge`], with limits that flag nothing.
    pub fn open_bins(&self, loci: &[u64], min_loci: u64) -> Vec<Bin> {
        let open = |cells: RangeInclusive<usize>| Bin {
            loci: loci[cells.clone()].iter().sum(),
            cells,
            lower: f64::NEG_INFINITY,
            upper: f64::INFINITY,
        };
        self.merge(loci, min_loci).into_iter().map(open).collect()
    }
}

/// One bin's limits.
#[derive(Clone, Debug, Serialize)]
pub struct Bin {
    pub cells: RangeInclusive<usize>,
    pub loci: u64,
    pub lower: f64,
    pub upper: f64,
}

impl Bin {
    /// Where the lower and upper limits lie among a bin's `n ≥ 1` sorted estimates: α/2 a tail, not interpolated.
    pub fn limit_ranks(n: u64, alpha: f64) -> [u64; 2] {
        let k = ((n as f64 * alpha / 2.0 + 0.5 + 1e-9) as u64).min((n - 1) / 2);
        [k, n - 1 - k]
    }

    /// Lowers the upper limit just enough that the estimates which tie with it lie beyond it.
    pub fn flag_upper_ties(&mut self) {
        self.upper -= 10.0 * TIE;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outlier {
    /// More differentiated than its like: a candidate for divergent selection.
    High,
    /// Less differentiated: a candidate for balancing selection.
    Low,
}

/// The limits that FST must pass to be an outlier.
#[derive(Clone, Debug)]
pub struct Envelope {
    binning: Binning,
    /// For each cell, the tightest limits of the bins that hold it.
    limits: Vec<(f64, f64)>,
}

impl Envelope {
    pub fn new(binning: Binning, bins: &[Bin]) -> Self {
        let mut limits = vec![(f64::NEG_INFINITY, f64::INFINITY); binning.cells()];
        for bin in bins {
            for limit in &mut limits[bin.cells.clone()] {
                *limit = (limit.0.max(bin.lower), limit.1.min(bin.upper));
            }
        }
        Self { binning, limits }
    }

    /// The lower and upper limit at this heterozygosity.
    #[inline]
    pub fn limits(&self, het: f64) -> (f64, f64) {
        self.limits[self.binning.cell(het)]
    }

    /// A locus is flagged if it is beyond the limits of any bin that holds it.
    #[inline]
    pub fn flag(&self, het: f64, fst: f64) -> Option<Outlier> {
        let (lower, upper) = self.limits(het);
        if fst > upper + TIE { Some(Outlier::High) } else { (fst < lower - TIE).then_some(Outlier::Low) }
    }
}
