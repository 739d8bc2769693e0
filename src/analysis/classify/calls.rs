//! Turns the scores of all of a population's focal SNPs into its calls. It holds one batch and a fixed histogram.
//!
//! The guard against a genome of false sweeps needs every score, so it acts here and not in the mapper.

use arrow::array::{ArrayRef, RecordBatch};
use serde_json::{Value, json};

use super::scanner::score_column;
use crate::engine::{Context, Output, Reading, Summary};
use crate::flow::Spill;
use crate::lake::format_1::SWEEPS;
use crate::method::trendsetter::{Bulk, Classifier};
use crate::table::{Columns, SEGMENT_BP, Table, assemble, floats, repeated, texts, value};
use crate::{Error, Result};
use sweeplake_core::kernel::summary::{argmax, log_sum_exp};

/// One sweep can fill most of an input with fewer bases than this, if it also has fewer SNPs than humans have in as many.
/// In a more diverse species a sweep is shorter, and covers as many SNPs.
const SHORT_BP: i64 = 5_000_000;
/// 4Nμ a base.
const HUMAN_THETA: f64 = 5e-4;

const CAUSES: &str = "filtered, imputed or badly phased calls, relatives, or structure within the population";

/// A population's scores, as [`Scanner`](super::scanner::Scanner) wrote them.
pub(super) struct Scores<'a> {
    pub population: &'a str,
    pub spill: &'a Spill,
    pub classifier: &'a Classifier,
    pub prior: f64,
    /// The model was trained for this population, and not given.
    pub own_model: bool,
    /// How many contigs were scanned.
    pub contigs: usize,
}

/// What the calls come to at one shift of the neutral score.
#[derive(Debug, Default)]
struct Census {
    focals: u64,
    sweeps: u64,
    segments: i64,
    contigs: usize,
    bulk: Bulk,
}

impl Census {
    fn share(&self) -> f64 {
        self.sweeps as f64 / self.focals as f64
    }

    fn crowded(&self) -> bool {
        3 * self.sweeps > self.focals
    }
}

/// The log probability of each class, at each focal SNP of a batch.
struct Calls<'a> {
    classifier: &'a Classifier,
    /// With `ongoing` counted in `hard`.
    logs: Vec<f64>,
    /// With each class apart.
    own_logs: Vec<f64>,
}

impl<'a> Calls<'a> {
    fn new(classifier: &'a Classifier, batch: &RecordBatch, neutral_shift: f64) -> Result<Self> {
        let classes = classifier.model.classes.len();
        let mut logs = vec![0.0; classes * batch.num_rows()];
        for class in 0..classes {
            let scores = batch.floats(&score_column(class))?.values();
            logs.chunks_mut(classes).zip(scores).for_each(|(row, &score)| row[class] = score);
        }
        if let Some(neutral) = classifier.class("neutral").filter(|_| neutral_shift != 0.0) {
            for row in logs.chunks_mut(classes) {
                row[neutral] += neutral_shift;
                let total = log_sum_exp(row.iter().copied());
                row.iter_mut().for_each(|log| *log -= total);
            }
        }
        let own_logs = logs.clone();
        for (class, reported) in (0..classes).map(|class| (class, classifier.reported(class))).filter(|(a, b)| a != b) {
            for row in logs.chunks_mut(classes) {
                row[reported] = log_sum_exp([row[reported], row[class]].into_iter());
                row[class] = f64::NEG_INFINITY;
            }
        }
        Ok(Self { classifier, logs, own_logs })
    }

    fn rows(&self) -> impl Iterator<Item = &[f64]> {
        self.logs.chunks(self.classifier.model.classes.len())
    }

    fn is_sweep(&self, class: usize) -> bool {
        ["hard", "soft"].contains(&self.classifier.model.classes[class].as_str())
    }

    /// The log probability of a sweep, or of anything else; `None` if the model has no such class.
    fn log_total(&self, row: &[f64], sweep: bool) -> Option<f64> {
        let among = (0..row.len()).filter(|&class| self.is_sweep(class) == sweep);
        among.clone().next().map(|_| log_sum_exp(among.map(|class| row[class])))
    }

    fn probability(&self, name: &str) -> ArrayRef {
        let class = self.classifier.class(name);
        floats(self.rows().map(|row| class.map(|class| row[class].exp())))
    }

    fn own_probability(&self, class: usize) -> ArrayRef {
        floats(self.own_logs.chunks(self.classifier.model.classes.len()).map(|row| row[class].exp()))
    }

    /// The columns of `sweeps` that depend on the scores.
    fn columns(&self) -> [(&'static str, ArrayRef); 6] {
        let classes = &self.classifier.model.classes;
        let log_odds = |row| Some(self.log_total(row, true)? - self.log_total(row, false)?);
        [
            ("class", texts(self.rows().map(|row| classes[argmax(row)].as_str()))),
            ("p_neutral", self.probability("neutral")),
            ("p_hard", self.probability("hard")),
            ("p_soft", self.probability("soft")),
            ("p_sweep", floats(self.rows().map(|row| self.log_total(row, true).map(|log| log.exp().min(1.0))))),
            ("log_odds", floats(self.rows().map(log_odds))),
        ]
    }
}

impl Scores<'_> {
    fn census(&self, neutral_shift: f64) -> Result<Census> {
        let neutral = self.classifier.class("neutral");
        let mut census = Census::default();
        let mut last_chrom = String::new();
        let mut last_bin = 0;
        for batch in self.spill.read() {
            let batch = batch?;
            let calls = Calls::new(self.classifier, &batch, neutral_shift)?;
            let places = batch.texts("chrom")?.iter().flatten().zip(batch.integers("bin")?);
            for (row, (chrom, &bin)) in calls.rows().zip(places) {
                census.focals += 1;
                census.sweeps += u64::from(calls.is_sweep(argmax(row)));
                census.segments += i64::from(chrom != last_chrom || bin != last_bin);
                last_bin = bin;
                if chrom != last_chrom {
                    census.contigs += 1;
                    last_chrom = chrom.into();
                }
                if let Some((sweep, neutral)) = calls.log_total(row, true).zip(neutral) {
                    census.bulk.add(sweep - row[neutral], self.prior);
                }
            }
        }
        Ok(census)
    }

    fn is_short(&self, census: &Census) -> bool {
        let snps = census.focals * self.classifier.statistics.geometry.stride as u64;
        // Watterson's expected number of SNPs.
        let harmonic: f64 = (1..self.classifier.model.haplotypes).map(|count| 1.0 / count as f64).sum();
        census.segments * SEGMENT_BP < SHORT_BP && (snps as f64) < HUMAN_THETA * SHORT_BP as f64 * harmonic
    }

    /// Writes `sweeps`, and `class_probabilities` if the model has classes of other names.
    fn write(&self, neutral_shift: f64, output: &mut Output) -> Result<()> {
        let classes = self.classifier.model.classes.iter().enumerate();
        let others: Vec<_> =
            classes.filter(|(_, class)| !["neutral", "hard", "soft"].contains(&class.as_str())).collect();
        let mut sweeps = output.writer(Table::Sweeps)?;
        let mut probabilities = (!others.is_empty()).then(|| output.writer(Table::ClassProbabilities)).transpose()?;
        let mut track = output.track(&SWEEPS, Some(self.population))?;
        for batch in self.spill.read() {
            let batch = batch?;
            let calls = Calls::new(self.classifier, &batch, neutral_shift)?;
            let rows = assemble(Table::Sweeps.without(&["run"]), &batch, &calls.columns())?;
            let classes = rows.texts("class")?;
            let p_sweep = rows.floats("p_sweep")?;
            let log_odds = rows.floats("log_odds")?;
            track.push_rows(&rows, |row| Reading {
                value: value(p_sweep, row),
                score: value(log_odds, row),
                eligible: ["hard", "soft"].contains(&classes.value(row)),
                label: Some(classes.value(row)),
            })?;
            sweeps.write(&rows)?;
            let Some(writer) = &mut probabilities else { continue };
            for &(class, name) in &others {
                let columns =
                    [("class", repeated(name, batch.num_rows())), ("probability", calls.own_probability(class))];
                writer.write_with(&batch, &columns)?;
            }
        }
        sweeps.finish()?;
        output.signal(track)?;
        probabilities.map_or(Ok(()), |writer| writer.finish())
    }

    /// Caps the genome's bulk, and writes the calls or withholds them. `facts` gains the figures.
    ///
    /// In a short input a high median can be a real sweep as well as a misfit, and the scores cannot tell which. So it
    /// is capped only if over a third of it would be a sweep, and is never passed off as neutral by the cap alone.
    pub(super) fn write_calls(&self, cx: &Context, mut facts: Value, output: &mut Output) -> Result<Summary> {
        let name = self.population;
        let raw = self.census(0.0)?;
        if raw.focals == 0 {
            return Err(Error::Unsupported("no SNP has enough sequence on both sides for the model's windows".into()));
        }
        if raw.contigs < self.contigs {
            let skipped = self.contigs - raw.contigs;
            cx.notice(format!("{name}: {skipped} of {} contigs have too few SNPs to classify", self.contigs));
        }
        let short = self.is_short(&raw);
        let shift = if self.own_model && (!short || raw.crowded()) { raw.bulk.shift() } else { 0.0 };
        let capped = (shift > 0.0).then(|| self.census(shift)).transpose()?;
        let called = capped.as_ref().unwrap_or(&raw);
        facts["focal_snps"] = json!(raw.focals);
        facts["sweep_share"] = json!(called.share());
        facts["neutral_shift"] = json!(shift);

        let before = 100.0 * raw.share();
        let after = 100.0 * called.share();
        let too_short = format!(
            "so short an input cannot show whether that is one wide sweep or comes from {CAUSES}; scan 5 Mb or more around it"
        );
        if !short && called.crowded() {
            let reason = format!(
                "its calls are withheld, since {after:.0}% of the genome would be a sweep: the model's neutral class does not \
                 describe these data. Look for {CAUSES}, and see the table sweep_fit"
            );
            return Ok(Summary { facts, withheld: Some(reason) });
        }
        if short && shift > 0.0 && called.sweeps == 0 {
            let reason = format!(
                "its calls are withheld, since {before:.0}% of the SNPs would be a sweep and none stands out: {too_short}, \
                 or give a --model that you trust"
            );
            return Ok(Summary { facts, withheld: Some(reason) });
        }
        let raised = format!("the neutral score is raised by {shift:.2}, which leaves {after:.1}%");
        if short && shift > 0.0 {
            cx.notice(format!("{name}: {before:.0}% of the SNPs would be a sweep, so {raised}; {too_short}"));
        } else if shift > 0.0 {
            cx.notice(format!(
                "{name}: the genome as a whole looks more swept than its neutral simulations, as with {CAUSES}; \
                 {before:.1}% of it would be a sweep, so {raised}"
            ));
        } else if short && called.sweeps > 0 && (called.crowded() || (self.own_model && raw.bulk.shift() > 0.0)) {
            cx.notice(format!("{name}: {after:.1}% of the SNPs are called a sweep; {too_short}"));
        }
        self.write(shift, output).map(|()| facts.into())
    }
}
