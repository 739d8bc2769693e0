//! Trains a population's own classifier: a model from the wrong history calls most of a genome a sweep.

use indicatif::ProgressBar;
use serde_json::{Value, json};

use super::ClassifyOptions;
use super::snps::{SnpReader, Snps, Tally};
use crate::analysis::Study;
use crate::analysis::rates::ResolvedRates;
use crate::analysis::tmrca::write_history;
use crate::flow::each_batch;
use crate::lake::Output;
use crate::method::trendsetter::{
    Examples, FittedHistory, LAGS, LinkageDecay, Model, Penalty, Settings, StatisticSet, fit_history,
    fit_recombination, train,
};
use crate::session::compute;
use crate::simulate::scenario::{Class, Range, Scenario};
use crate::table::{Table, floats, integers, repeated, texts};
use crate::{Error, Result};

/// Linkage is measured within blocks of this many SNPs.
const BLOCK_SNPS: usize = 8192;
/// Simulated recombination varies between blocks of this many bases, at human diversity.
const HOTSPOT_BLOCK: f64 = 10_000.0;

/// What a population's SNPs look like as a whole.
#[derive(Clone, Debug)]
pub(super) struct Observed {
    /// SNPs by minor allele count.
    spectrum: Vec<u64>,
    linkage: LinkageDecay,
    pub tally: Tally,
    /// The most SNPs on one contig.
    pub longest: u64,
}

impl Study<'_> {
    pub(super) fn observe(&self, reader: &SnpReader, phased: bool) -> Result<Observed> {
        let n = reader.picker.count;
        let mut observed = Observed {
            spectrum: vec![0; n / 2 + 1],
            linkage: LinkageDecay::default(),
            tally: Tally::default(),
            longest: 0,
        };
        let (mut snps, mut contig, mut contig_start) = (Snps::new(n), "", 0);
        let mut absorb = |snps: &mut Snps, count: usize| {
            let mut block = snps.haplotypes.clone();
            block.retain(|snp, _| snp < count);
            (0..count)
                .map(|snp| block.allele_count(snp))
                .for_each(|copies| observed.spectrum[copies.min(n - copies)] += 1);
            observed.linkage.add(&block, phased);
            snps.discard_first(count);
        };
        each_batch(self.session, &self.selection.plan(&SnpReader::columns(), &ProgressBar::hidden())?, |batch| {
            for (chrom, rows) in reader.runs(batch)? {
                if chrom != contig {
                    let held = snps.sites.len();
                    absorb(&mut snps, held);
                    (contig, contig_start) = (chrom, snps.tally.kept);
                }
                reader.read(batch, rows, &mut snps)?;
                observed.longest = observed.longest.max(snps.tally.kept - contig_start);
                while snps.sites.len() >= BLOCK_SNPS {
                    absorb(&mut snps, BLOCK_SNPS);
                }
            }
            Ok(())
        })?;
        let held = snps.sites.len();
        absorb(&mut snps, held);
        Ok(Observed { tally: snps.tally, ..observed })
    }

    /// Fits the history and the recombination rate, simulates every class under them, and trains on that. The reader
    /// takes on any frequency filter that the data show.
    #[allow(clippy::too_many_arguments)]
    pub(super) fn train_for(
        &self,
        name: &str,
        reader: &mut SnpReader,
        mut observed: Observed,
        statistics: StatisticSet,
        options: &ClassifyOptions,
        rates: &ResolvedRates,
        output: &mut Output,
    ) -> Result<(Model, Value)> {
        let (n, tally, seed, phased) =
            (reader.picker.count, observed.tally, self.session.seed, !statistics.needs().diploids);
        let fitting = self.session.progress(format!("{name}: fitting the history"), 0);
        let callable = reader.survey.callable_bases() * tally.kept as f64
            / (tally.kept + tally.too_missing + tally.unpolarised) as f64;
        let history = compute(|| fit_history(&observed.spectrum, n, callable, rates.mutation))?;
        if history.min_minor_count > 1 {
            self.session.notice(format!(
                "{name}: rare alleles are lacking, as after a filter; training and the scan use minor counts from {}",
                history.min_minor_count
            ));
            reader.min_minor_count = history.min_minor_count;
            observed = self.observe(reader, phased)?;
        }
        let (usual, scale) = (Scenario::default(), history.time_scale);
        // Bases that hold as many SNPs as one does in humans.
        let stretch = usual.mutation_rate / rates.mutation / scale;
        let mut scenario = Scenario {
            haplotypes: n,
            histories: vec![history.demography.clone()],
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
            ..usual
        };
        // What cannot be simulated is a fact about these data, not a fault in the request.
        let unsupported = |error| if let Error::Invalid(reason) = error { Error::Unsupported(reason) } else { error };
        let linkage = compute(|| match rates.recombination_given {
            true => LinkageDecay::simulated(&scenario, phased, seed),
            false => fit_recombination(&mut scenario, &observed.linkage, phased, seed),
        });
        let linkage = linkage.map_err(unsupported)?;
        drop(fitting);

        let mut classes = Class::THREE.to_vec();
        classes.extend([Class::LinkedHard, Class::LinkedSoft].into_iter().filter(|_| options.linked));
        let progress = self
            .session
            .progress(format!("{name}: simulating and training"), options.replicates * classes.len() as u64);
        let model = compute(|| {
            let examples =
                Examples::simulate(statistics, &scenario, &classes, options.replicates, seed, &|| progress.inc(1))
                    .map_err(unsupported)?;
            train(examples, Settings { penalty: Some(Penalty::default()), ..Settings::default() }, &|| {})
        })?;

        let epochs: Vec<(f64, f64)> =
            history.demography.epochs().iter().map(|epoch| (epoch.start, epoch.size)).collect();
        write_history(output, name, "spectrum", &epochs)?;
        let mut summary = write_fit(output, name, &history, &observed.linkage, &linkage)?;
        summary["recombination_rate"] = json!(scenario.recombination_rate);
        summary["min_minor_count"] = json!(history.min_minor_count);
        Ok((model, summary))
    }
}

/// Writes the table `sweep_fit`, and returns how far apart its two columns are.
fn write_fit(
    output: &mut Output,
    name: &str,
    history: &FittedHistory,
    observed: &LinkageDecay,
    simulated: &LinkageDecay,
) -> Result<Value> {
    let counts = history.min_minor_count..history.observed.len();
    let totals = (
        history.observed[counts.clone()].iter().sum::<u64>() as f64,
        history.expected[counts.clone()].iter().sum::<f64>(),
    );
    let spectrum = counts.map(|count| {
        ("spectrum", count, history.observed[count] as f64 / totals.0, history.expected[count] / totals.1)
    });
    let linkage = (0..LAGS.len()).map(|lag| ("ld", LAGS[lag], observed.means()[lag], simulated.means()[lag]));
    let rows: Vec<_> = spectrum.clone().chain(linkage.clone()).collect();
    let batch = Table::SweepFit.batch(vec![
        repeated(name, rows.len()),
        texts(rows.iter().map(|row| row.0)),
        integers(rows.iter().map(|row| row.1 as i64)),
        floats(rows.iter().map(|row| row.2)),
        floats(rows.iter().map(|row| row.3)),
    ])?;
    output.table(Table::SweepFit, &batch)?;
    Ok(json!({
        "spectrum_distance": spectrum.map(|row| (row.2 - row.3).abs() / 2.0).sum::<f64>(),
        "ld_ratio": linkage.clone().map(|row| row.2).sum::<f64>() / linkage.map(|row| row.3).sum::<f64>(),
    }))
}
