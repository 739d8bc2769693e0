//! Regions of a genome. Coordinates are 1-based and inclusive; other conventions convert at the file's edge.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::Serialize;

/// The largest position accepted. It is exact as an f64 and leaves room for arithmetic.
pub const MAX_POSITION: i64 = 1 << 50;

/// `chrom`, `chrom:from-to` or `chrom:from-`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Region {
    pub chrom: String,
    pub start: i64,
    pub end: i64,
}

impl FromStr for Region {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number =
            |text: &str| text.replace([',', '_'], "").trim().parse::<i64>().ok().filter(|&n| n <= MAX_POSITION);
        let span = text.rsplit_once(':').and_then(|(chrom, span)| {
            let (start, end) = span.split_once('-')?;
            Some((chrom, number(start)?, if end.is_empty() { MAX_POSITION } else { number(end)? }))
        });
        let (chrom, start, end) = span.unwrap_or((text, 0, MAX_POSITION));
        if start > end {
            return Err("the region ends before it starts".into());
        }
        Ok(Self { chrom: chrom.into(), start, end })
    }
}

impl Region {
    pub fn contains(&self, chrom: &str, pos: i64) -> bool {
        (self.start..=self.end).contains(&pos) && self.chrom == chrom
    }
}

/// Sorted, disjoint intervals on one chromosome.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Intervals(Vec<(i64, i64)>);

impl FromIterator<(i64, i64)> for Intervals {
    fn from_iter<I: IntoIterator<Item = (i64, i64)>>(intervals: I) -> Self {
        let mut intervals: Vec<(i64, i64)> = intervals.into_iter().filter(|(start, end)| start <= end).collect();
        intervals.sort_unstable();
        intervals.dedup_by(|next, kept| {
            let joined = next.0 <= kept.1 + 1;
            kept.1 = if joined { kept.1.max(next.1) } else { kept.1 };
            joined
        });
        Self(intervals)
    }
}

impl Intervals {
    pub fn iter(&self) -> impl Iterator<Item = (i64, i64)> {
        self.0.iter().copied()
    }

    /// The parts that lie within `start..=end`.
    pub fn within(&self, start: i64, end: i64) -> impl Iterator<Item = (i64, i64)> {
        let rest = &self.0[self.0.partition_point(|interval| interval.1 < start)..];
        rest.iter().take_while(move |interval| interval.0 <= end).map(move |&(from, to)| (from.max(start), to.min(end)))
    }

    pub fn contains(&self, pos: i64) -> bool {
        self.within(pos, pos).next().is_some()
    }

    /// The bases covered within `start..=end`.
    pub fn overlap(&self, start: i64, end: i64) -> i64 {
        self.within(start, end).map(|(from, to)| to - from + 1).sum()
    }

    /// What is left of `start..=end` without these intervals.
    pub fn gaps(&self, start: i64, end: i64) -> Self {
        let starts = std::iter::once(start).chain(self.within(start, end).map(|(_, to)| to + 1));
        starts.zip(self.within(start, end).map(|(from, _)| from - 1).chain([end])).collect()
    }

    /// The index of each window of `width` bases, counted from the chromosome's start, that the intervals touch.
    pub fn windows(&self, width: i64) -> impl Iterator<Item = i64> {
        let mut next = 0;
        self.iter().flat_map(move |(start, end)| {
            let first = ((start - 1) / width).max(next);
            next = (end - 1) / width + 1;
            first..next
        })
    }
}

/// Intervals by chromosome.
pub type Mask = BTreeMap<String, Intervals>;
