//! The weights that turn measures into log odds. They are data: `verify/run loci_weights` makes `weights.tsv`.

use std::fmt;

use clap::ValueEnum;

use super::{Genome, Measure, Measures};
use crate::kernel::summary::argmax;

pub(super) const WEIGHTS: &str = include_str!("weights.tsv");

/// What a study offers. Each kind has a model of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Data {
    PhasedSeveral,
    PhasedOne,
    CountsSeveral,
    CountsOne,
    /// A few Mb of several populations, in which the usual model claims nothing: see [`super::search`].
    Short,
}

impl Data {
    pub fn new(is_phased: bool, populations: usize) -> Self {
        match (is_phased, populations > 1) {
            (true, true) => Self::PhasedSeveral,
            (true, false) => Self::PhasedOne,
            (false, true) => Self::CountsSeveral,
            (false, false) => Self::CountsOne,
        }
    }

    pub fn all() -> impl Iterator<Item = Self> {
        Self::value_variants().iter().copied()
    }

    pub fn has_several_populations(self) -> bool {
        !matches!(self, Self::PhasedOne | Self::CountsOne)
    }
}

impl fmt::Display for Data {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&name(self))
    }
}

/// A kind of selection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Kind {
    /// A sweep that has ended, or nearly.
    Complete,
    Ongoing,
    /// Either, where phase is lacking to tell.
    Sweep,
    Balancing,
    /// Two closely related populations differ, for selection in either.
    Divergent,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&name(self))
    }
}

fn name(value: &impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
}

/// The weights for one kind of selection.
#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    pub kind: Kind,
    /// The log odds that a segment holds such a site.
    pub intercept: f64,
    pub odds: Vec<(Measure, f64)>,
    /// The log odds that it is this segment, given that it is one of a locus.
    pub place_score: f64,
    pub place: Vec<(Measure, f64)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    pub data: Data,
    pub lines: Vec<Line>,
    /// Without selection, a Mb of one population has `rate exp(−s)` peaks above `s`.
    pub rate: f64,
    /// In most neutral genomes, the score's 90th percentile is no farther than this above its median.
    pub spread: f64,
}

/// One population's scores, for each segment.
#[derive(Clone, Debug)]
pub struct Track {
    /// The log of the mean odds in 50 kb; −∞ if the segment is unusable.
    pub scores: Vec<f32>,
    /// The line with the largest odds there.
    pub lines: Vec<u8>,
    /// For each line, the log odds that the site is in this segment of a locus, but for a constant.
    pub(super) places: Vec<Vec<f32>>,
}

fn weighted(terms: &[(Measure, f64)], measures: &Measures, segment: usize) -> f64 {
    terms.iter().map(|&(measure, weight)| weight * f64::from(measures.of(measure)[segment])).sum()
}

impl Model {
    /// The head of `weights.tsv`. A model displays as its rows.
    pub const HEADER: &str = "data\tkind\tpart\tterm\tvalue\n";

    /// The stored model for such data.
    pub fn of(data: Data) -> Self {
        Self::parse(WEIGHTS, data).expect("a test reads the stored weights")
    }

    /// The model for such data in a table of weights. `None` if it has none, or a row that is not understood.
    pub fn parse(table: &str, data: Data) -> Option<Self> {
        let mut model = Self { data, lines: Vec::new(), rate: 0.0, spread: 0.0 };
        let prefix = format!("{data}\t");
        table.lines().filter_map(|row| row.strip_prefix(&prefix)).try_for_each(|row| model.read(row))?;
        (!model.lines.is_empty()).then_some(model)
    }

    fn read(&mut self, row: &str) -> Option<()> {
        let [kind, part, term, value] = row.split('\t').collect::<Vec<_>>()[..] else { return None };
        let value: f64 = value.parse().ok()?;
        let weight = || Some((Measure::from_str(term, false).ok()?, value));
        match (part, term) {
            ("tail", "rate") => self.rate = value,
            ("tail", "spread") => self.spread = value,
            ("odds", "intercept") => self.lines.push(Line {
                kind: Kind::from_str(kind, false).ok()?,
                intercept: value,
                odds: Vec::new(),
                place_score: 0.0,
                place: Vec::new(),
            }),
            ("odds", _) => self.lines.last_mut()?.odds.push(weight()?),
            ("place", "score") => self.lines.last_mut()?.place_score = value,
            ("place", _) => self.lines.last_mut()?.place.push(weight()?),
            _ => return None,
        }
        Some(())
    }

    pub fn track(&self, genome: &Genome, measures: &Measures) -> Track {
        let segments = 0..genome.segments();
        let odds_of = |line: &Line| genome.window(2, |at| (line.intercept + weighted(&line.odds, measures, at)).exp());
        let odds: Vec<Vec<f64>> = self.lines.iter().map(odds_of).collect();
        let mut track = Track { scores: Vec::new(), lines: Vec::new(), places: vec![Vec::new(); odds.len()] };
        let mut own = Vec::new();
        for segment in segments {
            own.clear();
            own.extend(odds.iter().map(|odds| odds[segment]));
            let mean = if genome.usable[segment] { own.iter().sum::<f64>() / 5.0 } else { 0.0 };
            track.scores.push(mean.ln() as f32);
            track.lines.push(argmax(&own) as u8);
            for (line, places) in self.lines.iter().zip(&mut track.places) {
                places.push((line.place_score * mean.ln() + weighted(&line.place, measures, segment)) as f32);
            }
        }
        track
    }
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let data = self.data;
        for Line { kind, intercept, odds, place_score, place } in &self.lines {
            for (part, first, value, terms) in
                [("odds", "intercept", intercept, odds), ("place", "score", place_score, place)]
            {
                writeln!(f, "{data}\t{kind}\t{part}\t{first}\t{value:.2}")?;
                for (measure, weight) in terms {
                    writeln!(f, "{data}\t{kind}\t{part}\t{}\t{weight:.2}", name(measure))?;
                }
            }
        }
        writeln!(f, "{data}\tall\ttail\trate\t{:.4}", self.rate)?;
        writeln!(f, "{data}\tall\ttail\tspread\t{:.2}", self.spread)
    }
}

/// The number that ends the row of a table of weights whose other cells are `key`.
pub(super) fn stored_weight(table: &str, key: &str) -> Option<f64> {
    table.lines().find_map(|row| row.strip_prefix(key)?.strip_prefix('\t'))?.parse().ok()
}
