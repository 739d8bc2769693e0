//! Integrals of extended haplotype homozygosity: iHS (Voight et al. 2006), nSL (Ferrer-Admetlla et al. 2014), their
//! unphased forms (Szpiech 2024), XP-EHH (Sabeti et al. 2007) and XP-nSL (Szpiech et al. 2021).
//!
//! EHH(j) is the share of a group's pairs that are identical from the core SNP to SNP j. A *walk* sums the area under
//! it by the trapezoid rule, on each side, until EHH is at most 0.05 or the *limit* is reached:
//!
//! | | a step is as wide as | the limit is |
//! |---|---|---|
//! | iHS, XP-EHH | its distance in cM | the first SNP at least 1 Mb away |
//! | nSL, XP-nSL | 1 | the 100th SNP |
//!
//! A step of D bases, over 20 kb, is scaled by 20 kb / D. A gap of over 200 kb, and over 20 times the contig's median
//! spacing, ends a *stretch*. A core has no score if its stretch ends before its walk does, or if an area is 0.
//! Missing calls are filled from the haplotype that has matched for longest, but frequencies use the called alleles.
//!
//! For iHS and nSL, one pass of the [transform](crate::kernel::pbwt) from each end gives every core's walk to that side.
//! The passes run on pieces of a stretch, which overlap by the limits, so memory holds about 16,000 SNPs or 6 Mb,
//! whichever is more. The XP forms need only [one pass](crate::kernel::band), which holds the SNPs of the open walks.
//!
//! ```
//! use sweeplake_core::method::ehh::{Phase, ihs};
//! use sweeplake_core::method::snps::{Ancestral, Block, Site};
//!
//! // Haplotypes 0 and 1 carry the derived allele of the middle SNP, and match one SNP further than 2 and 3 do.
//! let mut snps = Block::new(4);
//! for (id, alt) in (0..).zip([0b0001, 0b0100, 0b0011, 0b0100, 0b0001]) {
//!     snps.push(Site { id, pos: 1000 * id as i64, cm: None, ancestral: Ancestral::Ref }, &[alt], &[]);
//! }
//! let mut scores = Vec::new();
//! ihs(&snps, Phase::Phased, |score| Ok::<_, sweeplake_core::Error>(scores.push(score)))?;
//! assert_eq!(scores[0].site.id, 2);
//! assert_eq!(scores[0].nsl, Some((1.5f64 / 0.5).log10()));
//! # Ok::<_, sweeplake_core::Error>(())
//! ```

mod between;
mod gaps;
mod side;
mod stretch;
mod within;

pub use between::{XpScore, xpehh};
pub use within::{IhsScore, Phase, ihs};

/// How a walk measures its steps. Arrays of two are in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Ruler {
    /// Centimorgans, for iHS and XP-EHH.
    Map,
    /// SNPs, for nSL and XP-nSL.
    Snps,
}

const RULERS: [Ruler; 2] = [Ruler::Map, Ruler::Snps];
const LIMIT_BASES: i64 = 1_000_000;
const LIMIT_SNPS: usize = 100;

/// The pairs among so many rows.
fn pairs(rows: usize) -> f64 {
    (rows * rows.saturating_sub(1) / 2) as f64
}

/// The most pairs that can still match where a group's walk stops: 5% of them.
fn cutoff(rows: usize) -> f64 {
    (pairs(rows) / 20.0).floor()
}

/// `log10(a / b)`, if both areas are positive.
fn log_ratio(a: f64, b: f64) -> Option<f64> {
    (a > 0.0 && b > 0.0).then(|| (a / b).log10())
}
