//! Where a scan writes its result: tables, a model, and signals.

use std::ops::{Deref, DerefMut};

use arrow::array::{AsArray, Float64Array, RecordBatch};

use super::{Window, Windows};
use crate::Result;
use crate::error::require;
use crate::flow::{Ranker, Ranks, Spill, SpillFile};
use crate::lake::{self, Batches, Signal, TableWriter};
use crate::table::{Columns, Table, booleans, contig_runs, floats, integers, is_plain_name, repeated, segment, texts};

/// Where a signal has too few segments or too many ties for its top share, its best are flagged up to this rank.
const LOOSEST_RANK: f64 = 0.25;
/// A wider window, such as 200 SNPs of an array, points at no segment, and so flags none.
const WIDEST_FLAG_BP: i64 = 1_000_000;

/// A result on its way into the lake. Its tables and model are written with the methods of [`lake::Output`].
pub struct Output {
    staged: lake::Output,
    signals: Option<TableWriter>,
    tracks: usize,
}

impl Deref for Output {
    type Target = lake::Output;

    fn deref(&self) -> &lake::Output {
        &self.staged
    }
}

impl DerefMut for Output {
    fn deref_mut(&mut self) -> &mut lake::Output {
        &mut self.staged
    }
}

/// What a signal says at one position.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading<'a> {
    /// The statistic.
    pub value: Option<f64>,
    /// What ranks it: the higher, the more like selection.
    pub score: Option<f64>,
    /// Whether it may flag its segment, if that ranks high enough.
    pub eligible: bool,
    pub label: Option<&'a str>,
}

impl Reading<'_> {
    /// A value that is its own score, and may flag.
    pub fn of(value: Option<f64>) -> Self {
        Self { value, score: value, eligible: true, label: None }
    }
}

/// The best reading of a segment.
#[derive(Debug, Default)]
struct Best {
    pos: Option<i64>,
    value: Option<f64>,
    score: Option<f64>,
    label: Option<String>,
    /// The score and position of the best eligible reading.
    eligible: Option<(f64, i64)>,
}

/// One signal along the genome, for one population or none. It keeps each segment's best reading on disk.
pub struct Track {
    signal: Signal,
    population: Option<String>,
    segments: Windows<Best>,
    pushed: usize,
    file: SpillFile,
    ranker: Ranker,
    /// The highest score, and the segments that have it.
    top: (f64, u64),
}

impl Track {
    /// Readings come in the order of the genome. Of equal scores in a segment, the first stands.
    #[inline]
    pub fn push(&mut self, chrom: &str, pos: i64, reading: Reading) -> Result<()> {
        let best = self.segments.at(chrom, segment(chrom, pos));
        let score = reading.score.filter(|score| score.is_finite());
        if best.pos.is_none() || score > best.score {
            best.pos = Some(pos);
            best.value = reading.value;
            best.score = score;
            if best.label.as_deref() != reading.label {
                best.label = reading.label.map(String::from);
            }
        }
        if reading.eligible && score > best.eligible.map(|(score, _)| score) {
            best.eligible = score.map(|score| (score, pos));
        }
        self.pushed += 1;
        if !self.pushed.is_multiple_of(8192) {
            return Ok(());
        }
        let closed = self.segments.take_closed();
        self.keep(&closed)
    }

    /// A reading for each row of a batch that has `chrom`, and either `pos` or a window, whose middle then counts.
    pub fn push_rows<'a>(&mut self, batch: &RecordBatch, reading: impl Fn(usize) -> Reading<'a>) -> Result<()> {
        let starts = batch.integers("pos").or_else(|_| batch.integers("start_pos"))?;
        let ends = batch.integers("pos").or_else(|_| batch.integers("end_pos"))?;
        for (chrom, mut rows) in contig_runs(batch.texts("chrom")?) {
            rows.try_for_each(|row| {
                let reading = reading(row);
                let eligible = reading.eligible && ends[row] - starts[row] < WIDEST_FLAG_BP;
                self.push(chrom, starts[row].midpoint(ends[row]), Reading { eligible, ..reading })
            })?;
        }
        Ok(())
    }

    fn keep(&mut self, segments: &[Window<Best>]) -> Result<()> {
        for score in segments.iter().filter_map(|segment| segment.sums.score) {
            self.ranker.push(score, 0)?;
            self.top =
                if score > self.top.0 { (score, 1) } else { (self.top.0, self.top.1 + u64::from(score == self.top.0)) };
        }
        let best = || segments.iter().map(|segment| &segment.sums);
        let columns = vec![
            repeated(self.signal.name, segments.len()),
            texts(segments.iter().map(|_| self.population.as_deref())),
            texts(segments.iter().map(|segment| &*segment.chrom)),
            integers(segments.iter().map(|segment| segment.index)),
            integers(best().map(|best| best.eligible.map(|(_, pos)| pos).or(best.pos).unwrap_or_default())),
            floats(best().map(|best| best.value)),
            floats(best().map(|best| best.score)),
            texts(best().map(|best| best.label.as_deref())),
            // Until the ranks are known, whether it may be.
            booleans(best().map(|best| Some(best.eligible.is_some()))),
        ];
        self.file.write(&RecordBatch::try_new(unranked(), columns)?)
    }
}

fn unranked() -> arrow::datatypes::SchemaRef {
    Table::Signals.without(&["p_rank", "run"])
}

impl Output {
    pub(super) fn new(staged: lake::Output) -> Self {
        Self { staged, signals: None, tracks: 0 }
    }

    /// Starts a signal for a population, or for none if it compares them. [`Self::signal`] stores it.
    pub fn track(&mut self, signal: &Signal, population: Option<&str>) -> Result<Track> {
        let name = signal.name;
        require!(is_plain_name(name), "the signal {name:?} needs a name of lower-case letters, digits and _");
        require!(
            signal.compares == population.is_none(),
            "the signal {name:?} must either compare populations or be of one"
        );
        self.tracks += 1;
        Ok(Track {
            signal: *signal,
            population: population.map(String::from),
            segments: Windows::default(),
            pushed: 0,
            file: SpillFile::create(self.work.file(format!("track-{}", self.tracks)), &unranked())?,
            ranker: Ranker::new(self.work.path(), 1)?,
            top: (f64::NEG_INFINITY, 0),
        })
    }

    /// Ranks a track's segments, flags the eligible among the top share, and adds them to the table `signals`.
    pub fn signal(&mut self, mut track: Track) -> Result<()> {
        let last = track.segments.take_all();
        track.keep(&last)?;
        let best_rank = track.top.1 as f64 / track.ranker.counts()[0].max(1) as f64;
        let cutoff = if track.signal.top > 0.0 { track.signal.top.max(best_rank.min(LOOSEST_RANK)) } else { 0.0 };
        let mut ranks = track.ranker.finish(&[vec![0]], |_, _, _| {})?;
        let mut writer = self.signals.take().map_or_else(|| self.staged.writer(Table::Signals), Ok)?;
        for batch in track.file.finish()?.read() {
            let batch = batch?;
            let p_ranks = ranks.of(batch.floats("score")?)?;
            let eligible = batch.named("flagged")?.as_boolean().values();
            let flags = p_ranks
                .iter()
                .zip(eligible)
                .map(|(rank, eligible)| Some(eligible && rank.is_some_and(|rank| rank <= cutoff)));
            writer.write_with(&batch, &[("flagged", booleans(flags)), ("p_rank", floats(p_ranks))])?;
        }
        self.signals = Some(writer);
        let signal = track.signal.owned();
        if !self.outcome.signals.contains(&signal) {
            self.outcome.signals.push(signal);
        }
        Ok(())
    }

    /// For each row of a spill, in order: the share of its values in `column` that are at least as high.
    pub fn ranks(&self, rows: &Spill, column: &str) -> Result<Ranks> {
        self.ranks_by(rows.read_columns(&[column])?, |batch| batch.floats(column).cloned())
    }

    /// As [`Self::ranks`], for values that are made from the rows.
    pub fn ranks_by(&self, rows: Batches, values: impl Fn(&RecordBatch) -> Result<Float64Array>) -> Result<Ranks> {
        let mut ranker = Ranker::new(self.work.path(), 1)?;
        for batch in rows {
            values(&batch?)?.iter().flatten().try_for_each(|value| ranker.push(value, 0))?;
        }
        ranker.finish(&[vec![0]], |_, _, _| {})
    }

    /// Stores one population's rows in a table, with their `p_rank` by the signal's column, and that column as the
    /// signal. Returns how many have a value.
    pub fn ranked_table(&mut self, table: Table, signal: &Signal, population: &str, rows: &Spill) -> Result<u64> {
        let mut ranks = self.ranks(rows, signal.column)?;
        let mut track = self.track(signal, Some(population))?;
        let mut writer = self.writer(table)?;
        let mut scored = 0;
        for batch in rows.read() {
            let batch = batch?;
            let values = batch.floats(signal.column)?;
            scored += values.iter().flatten().count() as u64;
            track.push_rows(&batch, |row| Reading::of(crate::table::value(values, row)))?;
            writer.write_with(&batch, &[("p_rank", ranks.column(values)?)])?;
        }
        writer.finish()?;
        self.signal(track).map(|()| scored)
    }

    pub(super) fn into_staged(self) -> Result<lake::Output> {
        self.signals.map_or(Ok(()), TableWriter::finish).map(|()| self.staged)
    }
}
