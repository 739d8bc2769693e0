//! z-scores over a whole genome, from sums that give the same bits however the scores are divided or ordered.
//!
//! Raw iHS and nSL fall as the derived allele gets commoner, so they are compared [`ByFrequency`]. XP-EHH and XP-nSL
//! need only one [`Moments`] for each pair of populations.

/// Scores are summed as whole multiples of this, since sums of integers do not depend on their order.
const UNIT: f64 = 1.0 / (1u64 << 36) as f64;
/// A mean and a standard deviation need this many scores.
const FEWEST_SCORES: u64 = 20;
const BINS: usize = 101;

/// The sums of some scores. They have room for 2³² scores of up to ±1,000.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Moments {
    count: u64,
    sum: i128,
    squares: i128,
}

impl Moments {
    #[inline]
    pub fn add(&mut self, score: f64) {
        let units = i128::from((score / UNIT).round() as i64);
        self.merge(&Self { count: 1, sum: units, squares: units * units });
    }

    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.sum += other.sum;
        self.squares += other.squares;
    }

    /// `None` with under 20 scores, or if they are all equal.
    pub fn scale(&self) -> Option<Scale> {
        let count = i128::from(self.count);
        let mean = self.sum.checked_div(count)?;
        let deviations = self.squares - mean * (2 * self.sum - count * mean);
        (self.count >= FEWEST_SCORES && deviations > 0)
            .then(|| Scale { mean: mean as f64 * UNIT, sd: (deviations as f64 / (count - 1) as f64).sqrt() * UNIT })
    }
}

/// A mean, and a standard deviation with divisor n − 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scale {
    pub mean: f64,
    pub sd: f64,
}

impl Scale {
    #[inline]
    pub fn z(self, score: f64) -> f64 {
        (score - self.mean) / self.sd
    }
}

/// The frequency by which a SNP's score is standardised, among the called alleles.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Frequency {
    Derived(f64),
    /// The SNP is unpolarised, and is compared only with others that are.
    Minor(f64),
}

impl Frequency {
    pub fn derived(self) -> Option<f64> {
        match self {
            Self::Derived(frequency) => Some(frequency),
            Self::Minor(_) => None,
        }
    }

    /// Bins are 1% wide. Those of minor frequencies follow those of derived ones.
    #[inline]
    fn bin(self) -> usize {
        let percent = |frequency: f64| ((100.0 * frequency + 1e-9) as usize).min(BINS - 1);
        match self {
            Self::Derived(frequency) => percent(frequency),
            Self::Minor(frequency) => BINS + percent(frequency),
        }
    }
}

/// The moments of one statistic in one population, in bins of frequency.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ByFrequency(Vec<Moments>);

impl Default for ByFrequency {
    fn default() -> Self {
        Self(vec![Moments::default(); 2 * BINS])
    }
}

impl ByFrequency {
    #[inline]
    pub fn add(&mut self, frequency: Frequency, score: f64) {
        self.0[frequency.bin()].add(score);
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(own, other)| own.merge(other));
    }

    /// A bin with under 20 scores takes in its neighbours, equally far on both sides, until it has 20.
    pub fn scales(&self) -> Scales {
        let widened = |bins: &[Moments], bin: usize| {
            let mut moments = bins[bin];
            for reach in 1..BINS {
                if moments.count >= FEWEST_SCORES {
                    break;
                }
                let neighbours = [bin.checked_sub(reach), Some(bin + reach)];
                neighbours.into_iter().filter_map(|at| bins.get(at?)).for_each(|other| moments.merge(other));
            }
            moments.scale()
        };
        Scales(self.0.chunks(BINS).flat_map(|bins| (0..BINS).map(move |bin| widened(bins, bin))).collect())
    }
}

/// The [`Scale`] of each bin of frequency.
#[derive(Clone, Debug, PartialEq)]
pub struct Scales(Vec<Option<Scale>>);

impl Scales {
    /// `None` if under 20 SNPs of its kind, polarised or not, have a score.
    #[inline]
    pub fn z(&self, frequency: Frequency, score: f64) -> Option<f64> {
        Some(self.0[frequency.bin()]?.z(score))
    }
}
