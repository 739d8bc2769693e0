//! Trains a population's own classifier: a model from the wrong history calls most of a genome a sweep.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::ClassifyOptions;
use super::snps::{SnpCounts, SnpReader, Snps};
use crate::analysis::tmrca::write_history;
use crate::engine::ResolvedRates;
use crate::engine::{Context, Output};
use crate::method::trendsetter::{
    Classifier, Evaluation, Examples, LAGS, LinkageDecay, Model, Needs, Penalty, Settings, StatisticSet, fit_history,
    fit_recombination, train_and_check,
};
use crate::session::compute;
use crate::simulate::scenario::{Class, Draw, Range, Scenario};
use crate::table::{Table, floats, integers, repeated, texts};
use crate::{Error, Result};

/// Linkage is measured within blocks of this many SNPs.
const BLOCK_SNPS: usize = 8192;
/// Simulated recombination varies between blocks of this many bases, at human diversity.
const HOTSPOT_BLOCK: f64 = 10_000.0;
/// A region's recombination rate, over the genome's.
const LOCAL_RATES: Range = Range(0.1, 6.0);
/// Statistical phasing errs at up to about this share of the heterozygous SNPs.
const PHASE_SWITCHES: Range = Range(0.0, 0.02);
/// The share of lost singletons is known to within about this.
const LOSS_ERROR: f64 = 0.15;
/// The spectrum and linkage of a longer genome are measured on about this many sites.
const OBSERVED_SITES: u64 = 250_000;

/// What a population's SNPs look like, in all of the genome or in an even sample of it.
#[derive(Clone, Debug)]
pub(super) struct Observed {
    /// SNPs by minor allele count.
    spectrum: Vec<u64>,
    linkage: LinkageDecay,
    tally: SnpCounts,
    /// The share of the scanned sites that were read.
    share: f64,
    /// The most SNPs on one contig.
    longest: u64,
}

impl Observed {
    pub fn require_enough(&self, needs: Needs) -> Result<()> {
        if self.tally.unpolarised * 9 > self.tally.kept {
            return Err(Error::Unsupported(
                "these statistics need the ancestral allele, and over a tenth of the SNPs lack INFO/AA".into(),
            ));
        }
        if self.share == 1.0 && self.longest <= 2 * needs.snps as u64 {
            let needed = 2 * needs.snps + 1;
            return Err(Error::Unsupported(format!(
                "it needs {needed} usable SNPs on one chromosome, and the most is {}",
                self.longest
            )));
        }
        Ok(())
    }
}

/// A population's own model, and what shows how far it can be trusted.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Trained {
    pub model: Model,
    /// Any frequency filter that the data show.
    pub min_minor_count: usize,
    lost_singletons: f64,
    recombination_rate: f64,
    epochs: Vec<(f64, f64)>,
    /// The minor allele count or distance, and the observed and simulated value there.
    spectrum: Vec<(usize, f64, f64)>,
    linkage: Vec<(usize, Option<f64>, Option<f64>)>,
    checks: Evaluation,
}

pub(super) fn observe(cx: &Context, reader: &SnpReader, phased: bool) -> Result<Observed> {
    let n = reader.picker.count;
    let mut observed = Observed {
        spectrum: vec![0; n / 2 + 1],
        linkage: LinkageDecay::default(),
        tally: SnpCounts::default(),
        share: 1.0,
        longest: 0,
    };
    let (mut snps, mut contig, mut contig_start) = (Snps::new(n), "", 0);
    let mut absorb = |snps: &mut Snps, count: usize| {
        let mut block = snps.haplotypes.clone();
        block.retain(|snp, _| snp < count);
        (0..count).map(|snp| block.allele_count(snp)).for_each(|copies| observed.spectrum[copies.min(n - copies)] += 1);
        observed.linkage.add(&block, phased);
        snps.discard_first(count);
    };
    let read = |batch| {
        let run = |(chrom, rows)| {
            let mut run = Snps::new(n);
            reader.read(&batch, rows, &mut run).map(|()| (chrom, run))
        };
        reader.runs(&batch)?.into_iter().map(run).collect::<Result<Vec<_>>>()
    };
    let share = cx.read_some(OBSERVED_SITES, &SnpReader::columns(), read, |runs| {
        for (chrom, run) in runs {
            if chrom != contig {
                let held = snps.sites.len();
                absorb(&mut snps, held);
                (contig, contig_start) = (chrom, snps.tally.kept);
            }
            snps.append(run);
            observed.longest = observed.longest.max(snps.tally.kept - contig_start);
            while snps.sites.len() >= BLOCK_SNPS {
                absorb(&mut snps, BLOCK_SNPS);
            }
        }
        Ok(())
    })?;
    let held = snps.sites.len();
    absorb(&mut snps, held);
    Ok(Observed { tally: snps.tally, share, ..observed })
}

/// Fits the history and the recombination rate, simulates every class under them, and trains on that.
pub(super) fn train_for(
    cx: &Context,
    mut reader: SnpReader,
    mut observed: Observed,
    statistics: StatisticSet,
    options: &ClassifyOptions,
    rates: &ResolvedRates,
) -> Result<Trained> {
    let mut classes = Class::THREE.to_vec();
    let folded = statistics.geometry.folded;
    let replicates = options.replicates;
    classes.extend(folded.then_some(Class::Ongoing));
    classes.extend([Class::LinkedHard, Class::LinkedSoft].into_iter().filter(|_| options.linked));
    // The matrix of features can be twice its size while it grows.
    let features = replicates as usize * classes.len() * statistics.features();
    cx.session.require_memory("training the classifier", 2 * features * size_of::<f32>())?;
    let (n, tally, seed, phased) = (reader.picker.count, observed.tally, cx.session.seed, !statistics.needs().diploids);
    let fitting = cx.progress("fitting the history", 0);
    let callable = observed.share * reader.survey.callable_bases() * tally.kept as f64
        / (tally.kept + tally.too_missing + tally.unpolarised) as f64;
    let history = compute(|| fit_history(&observed.spectrum, n, callable, rates.mutation))?;
    if history.min_minor_count > 1 {
        cx.notice(format!(
            "{}: rare alleles are lacking, as after a filter; training and the scan use minor counts from {}",
            cx.name(),
            history.min_minor_count
        ));
        reader.min_minor_count = history.min_minor_count;
        observed = observe(cx, &reader, phased)?;
    }
    let (usual, scale) = (Scenario::default(), history.time_scale);
    // Bases that hold as many SNPs as one does in humans.
    let stretch = usual.mutation_rate / rates.mutation / scale;
    let mut scenario = Scenario {
        haplotypes: n,
        histories: history.histories(),
        mutation_rate: rates.mutation,
        recombination_rate: rates.recombination,
        vary_recombination: true,
        hotspot_block: Some(HOTSPOT_BLOCK * stretch),
        // Scaled so, a sweep covers as many SNPs as in humans.
        selection: Range((usual.selection.0 / scale).min(1.0), (usual.selection.1 / scale).min(5.0)),
        fixation_time: Range(0.0, usual.fixation_time.1 * scale),
        linked_step: usual.linked_step * stretch,
        missing_calls: tally.filled as f64 / (tally.kept * n as u64) as f64,
        min_minor_count: history.min_minor_count,
        lost_singletons: Range(
            (history.lost_singletons - LOSS_ERROR).max(0.0),
            (history.lost_singletons + LOSS_ERROR).min(1.0),
        ),
        ..usual
    };
    // What cannot be simulated is a fact about these data, not a fault in the request.
    let unsupported = |error: sweeplake_core::Error| Error::Unsupported(error.to_string());
    let linkage = compute(|| match rates.recombination_given {
        true => LinkageDecay::simulated(&scenario, phased, seed),
        false => fit_recombination(&mut scenario, &observed.linkage, phased, seed),
    });
    let linkage = linkage.map_err(unsupported)?;
    drop(fitting);

    if folded {
        scenario = Scenario {
            vary_recombination: false,
            recombination_factor: Some(LOCAL_RATES),
            phase_switches: PHASE_SWITCHES,
            ..scenario
        };
    }
    let progress = cx.progress("simulating and training", replicates * classes.len() as u64);
    let simulate = |replicates, seed| {
        let tick = || progress.inc(1);
        compute(|| {
            Examples::simulate_by(Draw::outwards, statistics.clone(), &scenario, &classes, replicates, seed, &tick)
        })
        .map_err(unsupported)
    };
    let examples = simulate(replicates, seed)?;
    let settings = Settings { penalty: (!folded).then(Penalty::default), ..Settings::default() };
    let (model, checks) = compute(|| train_and_check(examples, settings, &|| {}))?;
    let checks = match checks {
        Some(held_out) => held_out,
        // The seed's complement gives other replicates.
        None => Evaluation::new(&Classifier::new(model.clone(), &[])?, &simulate(replicates.div_ceil(10), !seed)?)?,
    };

    let counts = history.min_minor_count..history.observed.len();
    let totals = (
        history.observed[counts.clone()].iter().sum::<u64>() as f64,
        history.expected[counts.clone()].iter().sum::<f64>(),
    );
    let finite = |mean: f64| mean.is_finite().then_some(mean);
    Ok(Trained {
        checks,
        model,
        lost_singletons: history.lost_singletons,
        min_minor_count: history.min_minor_count,
        recombination_rate: scenario.recombination_rate,
        epochs: history.demography.epochs().iter().map(|epoch| (epoch.start, epoch.size)).collect(),
        spectrum: counts
            .map(|count| (count, history.observed[count] as f64 / totals.0, history.expected[count] / totals.1))
            .collect(),
        linkage: (0..LAGS.len())
            .map(|lag| (LAGS[lag], finite(observed.linkage.means()[lag]), finite(linkage.means()[lag])))
            .collect(),
    })
}

impl Trained {
    /// Writes the tables `histories`, `sweep_fit` and `classifier_checks`, and returns a summary of them.
    pub fn write(&self, name: &str, output: &mut Output) -> Result<Value> {
        write_history(output, name, "spectrum", &self.epochs)?;
        let spectrum =
            self.spectrum.iter().map(|&(count, observed, simulated)| ("spectrum", count, observed, simulated));
        let linkage =
            self.linkage.iter().filter_map(|&(lag, observed, simulated)| Some(("ld", lag, observed?, simulated?)));
        let rows: Vec<_> = spectrum.clone().chain(linkage.clone()).collect();
        let fit = Table::SweepFit.batch(vec![
            repeated(name, rows.len()),
            texts(rows.iter().map(|row| row.0)),
            integers(rows.iter().map(|row| row.1 as i64)),
            floats(rows.iter().map(|row| row.2)),
            floats(rows.iter().map(|row| row.3)),
        ])?;
        output.table(Table::SweepFit, &fit)?;

        let (classes, replicates) = (&self.model.classes, &self.checks.replicates);
        let rows =
            || (0..replicates.len()).flat_map(|replicate| (0..classes.len()).map(move |class| (replicate, class)));
        let checks = Table::ClassifierChecks.batch(vec![
            repeated(name, replicates.len() * classes.len()),
            integers(rows().map(|(replicate, _)| replicate as i64)),
            texts(rows().map(|(replicate, _)| classes[replicates[replicate].0].as_str())),
            texts(rows().map(|(_, class)| classes[class].as_str())),
            floats(rows().map(|(replicate, class)| replicates[replicate].1[class])),
        ])?;
        output.table(Table::ClassifierChecks, &checks)?;
        Ok(json!({
            "spectrum_distance": spectrum.map(|row| (row.2 - row.3).abs() / 2.0).sum::<f64>(),
            "ld_ratio": linkage.clone().map(|row| row.2).sum::<f64>() / linkage.map(|row| row.3).sum::<f64>(),
            "recombination_rate": self.recombination_rate,
            "min_minor_count": self.min_minor_count,
            "lost_singletons": self.lost_singletons,
        }))
    }
}
