//! Statistics as curves around a focal SNP, and the named sets of them.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::physical::Physical;
use super::windows::Windowed;
use crate::require;
use crate::{Error, Haplotypes, Result};

/// Where a curve's points lie. Around focal SNP `f`, point `j` is centred on SNP `f + stride (j − points / 2)`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Geometry {
    pub points: usize,
    /// SNPs between points, and between the focal SNPs of a scan.
    pub stride: usize,
    /// SNPs in a window; odd.
    pub window: usize,
    /// Bases in a window, for the statistics of physical windows.
    pub window_bp: f64,
    /// A curve's features are its means over the [`Self::bands`], with both sides together. A sweep is as likely to
    /// look one way as its mirror image, and changes ever more slowly with distance, so this loses nothing, and leaves a
    /// twenty-fifth of the coefficients to estimate.
    #[serde(default)]
    pub folded: bool,
}

impl Default for Geometry {
    fn default() -> Self {
        Self { points: 201, stride: 5, window: 11, window_bp: 10_000.0, folded: false }
    }
}

impl Geometry {
    /// SNPs from the focal one to the first point's centre.
    pub fn span(&self) -> usize {
        self.points / 2 * self.stride
    }

    /// Distances from the middle in points: 0, 1, 2 to 3, and so on by doubling.
    pub fn bands(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let end = self.points.div_ceil(2);
        std::iter::successors(Some(0..1), move |last| (last.end < end).then(|| last.end..end.min(2 * last.end)))
    }

    /// The features of one curve.
    pub fn columns(&self) -> usize {
        if self.folded { self.bands().count() } else { self.points }
    }
}

/// `count` focal SNPs, a stride apart.
#[derive(Clone, Copy, Debug)]
pub struct Focals {
    pub first: usize,
    pub count: usize,
}

impl Focals {
    pub fn snps(self, geometry: &Geometry) -> impl Iterator<Item = usize> + use<> {
        (self.first..).step_by(geometry.stride).take(self.count)
    }

    /// The centre of every point of every focal SNP, once each: neighbouring focal SNPs share all but one.
    pub fn centres(self, geometry: &Geometry) -> impl Iterator<Item = usize> + use<> {
        (self.first - geometry.span()..).step_by(geometry.stride).take(geometry.points + self.count - 1)
    }
}

/// A statistic's values, one vector a curve.
#[derive(Clone, Debug)]
pub enum Curves {
    /// A value for each of [`Focals::centres`].
    Shared(Vec<Vec<f64>>),
    /// [`Geometry::points`] values for each focal SNP in turn.
    PerFocal(Vec<Vec<f64>>),
}

/// What a statistic asks of the data.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Needs {
    /// SNPs on each side of the focal one.
    pub snps: usize,
    /// Bases on each side of the focal SNP.
    pub bases: f64,
    pub phase: bool,
    pub diploids: bool,
    /// Allele 1 must be the derived one.
    pub ancestral: bool,
}

/// One or more curves that are computed together. Implement it to give the classifier statistics of your own.
pub trait Statistic: Debug + Send + Sync {
    /// The name by which a model file refers to it.
    fn name(&self) -> String;

    /// A name for each curve.
    fn curves(&self) -> Vec<String>;

    fn needs(&self, geometry: &Geometry) -> Needs;

    /// The curves around each focal SNP. Every SNP is polymorphic, and the needed ones are there on both sides.
    fn compute(&self, haplotypes: &Haplotypes, geometry: &Geometry, focals: Focals) -> Curves;
}

/// The statistics of a model, in order.
#[derive(Clone, Debug)]
pub struct StatisticSet {
    pub statistics: Vec<Arc<dyn Statistic>>,
    pub geometry: Geometry,
}

/// In a list of statistics, it sets [`Geometry::folded`].
const FOLDED: &str = "folded";
const SETS: [(&str, &str); 7] = [
    ("paper", "pi,r2,haplotypes"),
    ("unphased", "pi,hr2,genotypes"),
    ("nine", "pi,hr2,genotypes,distances"),
    ("wide", "pi,r2,haplotypes,haplotypes:51,haplotypes:201"),
    ("default", "pi,haplotypes,haplotypes:51,haplotypes:201,common,common:51,common:201,log_spacing,folded"),
    ("sturdy", "pi,haplotypes,haplotypes:51,folded"),
    ("sturdy-unphased", "pi,genotypes,genotypes:51,folded"),
];

impl StatisticSet {
    /// Parses a comma-separated list of built-in sets and statistics, in the paper's geometry.
    pub fn named(list: &str) -> Result<Self> {
        Self::resolve(&list.split(',').map(str::trim).collect::<Vec<_>>(), &[])
    }

    /// Looks names up among `own` statistics, then among the built-in ones.
    pub fn resolve(names: &[impl AsRef<str>], own: &[Arc<dyn Statistic>]) -> Result<Self> {
        let mut set = Self { statistics: Vec::new(), geometry: Geometry::default() };
        for name in names.iter().map(AsRef::as_ref) {
            for name in SETS.iter().find(|set| set.0 == name).map_or(name, |set| set.1).split(',') {
                if name == FOLDED {
                    set.geometry.folded = true;
                    continue;
                }
                let statistic: Arc<dyn Statistic> = if let Some(own) = own.iter().find(|own| own.name() == name) {
                    own.clone()
                } else if let Some(windowed) = Windowed::named(name) {
                    Arc::new(windowed)
                } else if let Some(physical) = Physical::named(name) {
                    set.geometry.points = 110;
                    Arc::new(physical)
                } else {
                    let sets = SETS.iter().map(|set| set.0).chain(Physical::NAMES).collect::<Vec<_>>().join(", ");
                    let singles = Windowed::NAMES.map(|(name, _)| name).join(", ");
                    return Err(Error::Invalid(format!(
                        "unknown statistic {name:?}\n  help: the sets are {sets}; the statistics are {singles}, each with an optional odd window such as pi:51"
                    )));
                };
                if set.statistics.iter().all(|known| known.name() != name) {
                    set.statistics.push(statistic);
                }
            }
        }
        Ok(set)
    }

    pub fn validate(&self) -> Result<()> {
        let Geometry { points, stride, window, window_bp, .. } = self.geometry;
        require!(!self.statistics.is_empty(), "a model needs at least one statistic");
        require!(
            (3..=2001).contains(&points) && (1..=1000).contains(&stride),
            "--points must be from 3 to 2001, and --stride from 1 to 1000"
        );
        require!(window % 2 == 1 && window <= 2001, "--window must be an odd number of SNPs, at most 2001");
        require!((1.0..=1e6).contains(&window_bp), "--window-bp must be from 1 to 1000000");
        Ok(())
    }

    pub fn curves(&self) -> Vec<String> {
        self.statistics.iter().flat_map(|statistic| statistic.curves()).collect()
    }

    pub fn needs(&self) -> Needs {
        self.statistics.iter().map(|statistic| statistic.needs(&self.geometry)).fold(Needs::default(), |all, one| {
            Needs {
                snps: all.snps.max(one.snps),
                bases: all.bases.max(one.bases),
                phase: all.phase || one.phase,
                diploids: all.diploids || one.diploids,
                ancestral: all.ancestral || one.ancestral,
            }
        })
    }

    /// The features of a focal SNP.
    pub fn features(&self) -> usize {
        self.curves().len() * self.geometry.columns()
    }

    /// Calls `visit` with each focal SNP's features: those of every curve, end to end.
    pub fn each_row(&self, haplotypes: &Haplotypes, focals: Focals, mut visit: impl FnMut(&[f64])) {
        let Geometry { points, folded, .. } = self.geometry;
        let steps = |curves| match curves {
            Curves::Shared(curves) => curves.into_iter().zip(std::iter::repeat(1)),
            Curves::PerFocal(curves) => curves.into_iter().zip(std::iter::repeat(points)),
        };
        // Each with the step from one focal SNP's first point to the next one's.
        let mut curves: Vec<(Vec<f64>, usize)> =
            self.statistics.iter().flat_map(|it| steps(it.compute(haplotypes, &self.geometry, focals))).collect();
        for (curve, _) in curves.iter_mut().filter(|_| folded) {
            // Each becomes the sum of those before it.
            let total = curve.iter_mut().fold(0.0, |sum, value| sum + std::mem::replace(value, sum));
            curve.push(total);
        }
        let (left, right) = ((points - 1) / 2 + 1, points / 2);
        let bands: Vec<_> = self.geometry.bands().map(|band| (0.5 / band.len() as f64, band)).collect();
        let mut row = Vec::new();
        for focal in 0..focals.count {
            row.clear();
            for (curve, step) in &curves {
                let curve = &curve[focal * step..];
                let mean = |(share, Range { start, end }): &(f64, Range<usize>)| {
                    share * (curve[left - start] - curve[left - end] + (curve[right + end] - curve[right + start]))
                };
                if folded { row.extend(bands.iter().map(mean)) } else { row.extend_from_slice(&curve[..points]) }
            }
            visit(&row);
        }
    }

    /// The features of one focal SNP.
    pub fn row(&self, haplotypes: &Haplotypes, focal: usize) -> Vec<f64> {
        let mut features = Vec::new();
        self.each_row(haplotypes, Focals { first: focal, count: 1 }, |row| features = row.to_vec());
        features
    }
}
