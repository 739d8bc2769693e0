//! The classifier and TSel as further measures. They help where there is no other population to compare with.
//!
//! Their weights are data: `verify/run loci_measures` makes `support.tsv`.

use super::measures::CLIP;
use super::model::stored_weight;
use super::{Data, Genome, Model, Search, Track, find};

const WEIGHTS: &str = include_str!("support.tsv");
const LEAST_SPREAD: f64 = 0.5;

/// The weights of a sum that has the tail of the model's own score.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Support {
    intercept: f64,
    score: f64,
    sweeps: f64,
    tsel: f64,
    /// As [`Model::spread`].
    spread: f64,
    /// For the place of the site: of the model's own score, the classifier and TSel.
    place: [f64; 3],
}

/// What the two scans say of each segment of a [`Genome`], or NaN.
#[derive(Clone, Debug)]
pub struct Readings {
    /// The classifier's log odds of a sweep.
    pub sweeps: Vec<f64>,
    /// `ln(1 + score)` where TSel's genealogies are shallow, and 0 where they are deep.
    pub tsel: Vec<f64>,
}

impl Support {
    /// `None` for several populations.
    pub fn of(data: Data) -> Option<Self> {
        let value = |term: &str| stored_weight(WEIGHTS, &format!("{data}\t{term}"));
        Some(Self {
            intercept: value("intercept")?,
            score: value("score")?,
            sweeps: value("sweeps")?,
            tsel: value("tsel")?,
            spread: value("spread")?,
            place: [value("place_score")?, value("place_sweeps")?, value("place_tsel")?],
        })
    }

    /// The search again, with the readings in its scores.
    pub fn add(&self, genome: &Genome, search: Search, readings: &Readings) -> Search {
        let [sweeps, tsel] = [&readings.sweeps, &readings.tsel].map(|readings| standardised(genome, readings));
        let add = |mut track: Track| {
            let place = |(at, &score): (usize, &f32)| {
                (self.place[0] * f64::from(score) + self.place[1] * sweeps[at] + self.place[2] * tsel[at]) as f32
            };
            let places: Vec<f32> = track.scores.iter().enumerate().map(place).collect();
            track.places.fill(places);
            for (at, score) in track.scores.iter_mut().enumerate().filter(|&(at, _)| genome.usable[at]) {
                let further = self.sweeps * sweeps[at] + self.tsel * tsel[at];
                *score = (self.intercept + self.score * f64::from(*score) + further) as f32;
            }
            track
        };
        let tracks: Vec<Track> = search.tracks.into_iter().map(add).collect();
        let model = Model { spread: self.spread, ..Model::of(search.data) };
        Search { findings: find(genome, &model, &tracks), tracks, data: search.data }
    }
}

/// The mean of the readings in 50 kb, as a z-score. A segment with none is taken to be usual.
fn standardised(genome: &Genome, readings: &[f64]) -> Vec<f64> {
    let mean = |segment: usize| {
        let known = readings[genome.around(segment, 2)].iter().filter(|reading| !reading.is_nan());
        known.clone().sum::<f64>() / known.count() as f64
    };
    let clipped = |z: f64| if z.is_nan() { 0.0 } else { z.clamp(-CLIP, CLIP) };
    genome.z(LEAST_SPREAD, mean).into_iter().map(clipped).collect()
}
