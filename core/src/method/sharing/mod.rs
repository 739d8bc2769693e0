//! Which populations share a locus's sweep, whether they carry one haplotype, and which pairs share more than their
//! relatedness predicts. `docs/sharing.md` has the formulas.
//!
//! [`judge`] takes the [`Region`] of one [`Locus`], whose flanks are its control. A [`Tally`] takes the answers.

mod block;
mod carriers;
mod excess;
mod judge;
mod region;
pub mod simulated;
mod sweep;

use std::ops::{Range, RangeInclusive};

pub use excess::{Excess, Tally};
pub use judge::judge;
pub use region::{Copies, Region, Sample};
use region::{Profile, average};

/// No population can be judged in a region of fewer SNPs, even if every one is as diverse as can be.
pub const FEWEST_SNPS: usize = 240;
/// Selection is taken to affect at least so many bases to each side of a peak.
const LEAST_AFFECTED: i64 = 250_000;
/// A region has this much more to each side.
const FLANK: i64 = 500_000;
/// It ends no further than this from the peak.
const REACH: i64 = 2_500_000;

/// What `loci` says of a locus. Places are in bases.
#[derive(Clone, Debug)]
pub struct Locus {
    pub interval: RangeInclusive<i64>,
    pub footprint: RangeInclusive<i64>,
    pub peak: i64,
    /// Best first, as places in [`Region::populations`].
    pub named: Vec<usize>,
    /// Whether they are named for a significant sweep. If not, a sweep must stand out within the region.
    pub is_sweep: bool,
}

impl Locus {
    /// The bases of its [`Region`].
    pub fn extent(&self) -> RangeInclusive<i64> {
        let affected = self.affected();
        (affected.start() - FLANK).max(self.peak - REACH)..=(affected.end() + FLANK).min(self.peak + REACH)
    }

    fn affected(&self) -> RangeInclusive<i64> {
        (self.peak - LEAST_AFFECTED).min(*self.footprint.start())
            ..=(self.peak + LEAST_AFFECTED).max(*self.footprint.end())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Status {
    Swept,
    NotSwept,
    /// It has one of the two forms of an old block. Which was favoured is not known.
    Divergent,
    #[default]
    Unclear,
}

/// Whether two populations carry one haplotype.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Likeness {
    Same,
    Different,
    Unclear,
}

/// A locus in a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    /// One population is swept, and no other.
    Private,
    /// Several are, and all on one haplotype.
    OneOrigin,
    /// Several are, on two haplotypes or more.
    Convergent,
    /// Several are, but not all could be compared.
    Shared,
    TwoForms,
    Unclear,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Swept => "swept",
            Self::NotSwept => "not swept",
            Self::Divergent => "divergent",
            Self::Unclear => "unclear",
        }
    }
}

impl Likeness {
    pub fn name(self) -> &'static str {
        match self {
            Self::Same => "same",
            Self::Different => "different",
            Self::Unclear => "unclear",
        }
    }
}

impl Pattern {
    pub fn name(self) -> &'static str {
        match self {
            Self::Private => "private",
            Self::OneOrigin => "one origin",
            Self::Convergent => "convergent",
            Self::Shared => "shared",
            Self::TwoForms => "two forms",
            Self::Unclear => "unclear",
        }
    }
}

/// One population at a locus.
#[derive(Clone, Copy, Debug, Default)]
pub struct Share {
    pub status: Status,
    /// Which of the locus's haplotypes it carries, from 0.
    pub haplotype: Option<usize>,
    /// Of its own haplotype if it is swept or divergent, and otherwise of the first.
    pub frequency: Option<f32>,
    /// The share of its usual diversity that it lacks in the core.
    pub lost: Option<f32>,
}

/// Two sets of haplotypes over a stretch.
#[derive(Clone, Debug)]
pub struct Comparison {
    pub likeness: Likeness,
    pub snps: Range<usize>,
    /// The SNPs there at which a haplotype of each differs, and at which two from the flanks would.
    pub differences: f32,
    pub expected: f32,
    /// `(expected − differences) / (expected − the differences within a set)`: 1 if the sets are as one, and 0 if they
    /// are as unlike as in the flanks. NaN if they are no less diverse than that.
    pub identity: f32,
}

impl Comparison {
    /// `usual` is the divergence of a SNP in the flanks.
    fn of(a: &Profile, b: &Profile, snps: Range<usize>, usual: f32) -> Self {
        let (divergence, known) = average(snps.clone().map(|snp| a.divergence(b, snp)));
        let within = divergence - average(snps.clone().map(|snp| a.net_divergence(b, snp))).0;
        Self {
            likeness: Likeness::Unclear,
            snps,
            differences: divergence * known as f32,
            expected: usual * known as f32,
            identity: if usual > within { (usual - divergence) / (usual - within) } else { f32::NAN },
        }
    }
}

#[derive(Clone, Debug)]
pub struct Pair {
    /// In rising order.
    pub populations: [usize; 2],
    pub comparison: Comparison,
}

/// The answer for a locus.
#[derive(Clone, Debug, Default)]
pub struct Shared {
    /// The SNPs of the leading population's sweep, or of the block.
    pub core: Range<usize>,
    /// How many populations had the calls and the SNPs to be judged.
    pub measured: usize,
    /// For each population.
    pub shares: Vec<Share>,
    /// For each two that are swept, or divergent.
    pub pairs: Vec<Pair>,
}

impl Shared {
    pub fn count(&self, status: Status) -> usize {
        self.shares.iter().filter(|share| share.status == status).count()
    }

    /// How many are told apart.
    pub fn haplotypes(&self) -> usize {
        self.shares.iter().filter_map(|share| share.haplotype).max().map_or(0, |last| last + 1)
    }

    pub fn pattern(&self) -> Pattern {
        let is_placed = |share: &Share| share.status != Status::Swept || share.haplotype.is_some();
        match self.count(Status::Swept) {
            0 if self.count(Status::Divergent) > 0 => Pattern::TwoForms,
            1 if self.count(Status::Unclear) == 0 => Pattern::Private,
            0 | 1 => Pattern::Unclear,
            _ if self.haplotypes() > 1 => Pattern::Convergent,
            _ if self.shares.iter().all(is_placed) => Pattern::OneOrigin,
            _ => Pattern::Shared,
        }
    }
}
