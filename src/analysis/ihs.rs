//! iHS and nSL: which allele of a SNP has the longer haplotypes.

use std::path::PathBuf;

use arrow::array::{Float64Array, RecordBatch};
use serde::Serialize;
use serde_json::{Value, json};

use super::haplotypes::{ContigScan, FAMILY, genetic_map, map_contigs, site_columns, write_standardised};
use super::registry::Builtin;
use crate::engine::{
    Context, ContigHaplotypes, Info, Map, Output, Reading, Sampled, Scan, Scope, Signal, SpillWriter, Spills, Study,
    Summary,
};
use crate::import::typed::GeneticMap;
use crate::lake::fingerprint;
use crate::method::ehh::{IhsScore, Phase, ihs};
use crate::method::standardise::{ByFrequency, Frequency};
use crate::table::{Columns, Table, floats, repeated, value};
use crate::{Error, Result};

const STATISTICS: [&str; 2] = ["ihs", "nsl"];
const SIGNALS: [Signal; 2] = [
    Signal { evidence: "max_ihs", family: FAMILY, place: 30, ..Signal::new("ihs", "|iHS|", Table::Ihs, "ihs_z") },
    Signal { evidence: "max_nsl", family: FAMILY, place: 31, ..Signal::new("nsl", "|nSL|", Table::Ihs, "nsl_z") },
];

#[derive(Clone, Debug, Default, Serialize, clap::Args)]
#[command(next_help_heading = "iHS and nSL")]
pub struct IhsOptions {
    /// Positions and centimorgans, as HapMap, PLINK, SHAPEIT or Eagle write them [default: an even rate]
    #[arg(long, value_name = "FILE")]
    pub genetic_map: Option<PathBuf>,
    /// Use the forms for unphased genotypes, even if these are phased
    #[arg(long)]
    pub unphased: bool,
}

/// The scan that fills the table `ihs`.
pub struct Ihs {
    map: Option<GeneticMap>,
    unphased: bool,
}

impl Builtin for Ihs {
    type Options = IhsOptions;
    const INFO: Info = Info {
        revision: 2,
        study_parameters: &["/genetic_map"],
        method: |parameters, summary| {
            format!(
                "iHS (Voight et al. 2006) and nSL (Ferrer-Admetlla et al. 2014) were computed{} at SNPs with a minor allele \
                 frequency of at least 5%, {} a genetic map, and standardised over the genome in bins of frequency.",
                if summary["phased"] == false { " in their unphased forms (Szpiech 2024)" } else { "" },
                if parameters["genetic_map"].is_null() { "without" } else { "with" },
            )
        },
        references: &[
            "Voight BF, Kudaravalli S, Wen X, Pritchard JK (2006). A map of recent positive selection in the human genome. PLoS Biology 4:e72.",
            "Ferrer-Admetlla A, Liang M, Korneliussen T, Nielsen R (2014). On detecting incomplete soft or hard selective sweeps using haplotype structure. Molecular Biology and Evolution 31:1275–1291.",
            "Szpiech ZA (2024). selscan 2.0: scanning for sweeps in unphased data. Bioinformatics 40:btae006.",
        ],
        ..Info::new("ihs", "iHS and nSL", Scope::EachPopulation)
    };
    const ABOUT: &str = "Find sweeps under way from the length of haplotypes (iHS and nSL)";
    const EXAMPLE: &str = "--populations CEU --genetic-map map.tsv";

    fn new(study: &Study, options: &IhsOptions) -> Result<Self> {
        Ok(Self { map: genetic_map(study, options.genetic_map.as_ref())?, unphased: options.unphased })
    }
}

impl Scan for Ihs {
    fn info(&self) -> Info {
        Self::INFO
    }

    fn parameters(&self) -> Value {
        json!({ "genetic_map": self.map.as_ref().map(fingerprint), "unphased": self.unphased })
    }

    fn map<'a>(&'a self, cx: &'a Context, _: &Value) -> Result<Option<Map<'a>>> {
        let sampled = Sampled::new(cx, cx.population(), self.unphased)?;
        if !sampled.phased && !self.unphased {
            cx.notice(
                "the genotypes are not phased, so iHS and nSL take their unphased forms, which are other statistics",
            );
        }
        let phase = if sampled.phased { Phase::Phased } else { Phase::Unphased };
        Ok(Some(map_contigs(cx, "iHS and nSL", vec![sampled], self.map.as_ref(), phase)))
    }

    fn finish(&self, cx: &Context, _: &Value, mapped: &Spills, out: &mut Output) -> Result<Summary> {
        let rows = mapped.get("scores");
        let (mut bins, mut scored) = (STATISTICS.map(|_| ByFrequency::default()), [0u64; 2]);
        for batch in rows.read() {
            let batch = batch?;
            for (statistic, name) in STATISTICS.iter().enumerate() {
                for (frequency, score) in with_frequencies(&batch, name)?.flatten() {
                    bins[statistic].add(frequency, score);
                    scored[statistic] += 1;
                }
            }
        }
        if scored == [0, 0] {
            return Err(Error::Unsupported(
                "no SNP has a score, since the contigs end before the haplotypes do".into(),
            ));
        }
        let scales = bins.map(|bins| bins.scales());
        let z_scores = |batch: &RecordBatch, statistic: usize| -> Result<Float64Array> {
            let z = |(frequency, score)| scales[statistic].z(frequency, score);
            Ok(with_frequencies(batch, STATISTICS[statistic])?.map(|score| score.and_then(z)).collect())
        };
        let mut tracks = [out.track(&SIGNALS[0], Some(cx.name()))?, out.track(&SIGNALS[1], Some(cx.name()))?];
        let mut writer = out.writer(Table::Ihs)?;
        write_standardised(out, &mut writer, &rows, SIGNALS.map(|signal| signal.column), z_scores, |batch, z| {
            for (track, z) in tracks.iter_mut().zip(z) {
                track.push_rows(batch, |row| Reading::of(value(z, row).map(f64::abs)))?;
            }
            Ok(vec![("population", repeated(cx.name(), batch.num_rows()))])
        })?;
        writer.finish()?;
        tracks.into_iter().try_for_each(|track| out.signal(track))?;
        let sampled = Sampled::new(cx, cx.population(), self.unphased)?;
        Ok(json!({ "haplotypes": sampled.count(), "phased": sampled.phased, "ihs": scored[0], "nsl": scored[1] })
            .into())
    }
}

/// Each row's score, with the frequency by which it is standardised.
fn with_frequencies<'a>(
    batch: &'a RecordBatch,
    name: &str,
) -> Result<impl Iterator<Item = Option<(Frequency, f64)>> + use<'a>> {
    let frequencies = batch.floats("derived_freq")?.iter().zip(batch.floats("minor_freq")?);
    let frequencies =
        frequencies.map(|(derived, minor)| derived.map(Frequency::Derived).or(minor.map(Frequency::Minor)));
    Ok(frequencies.zip(batch.floats(name)?).map(|(frequency, score)| frequency.zip(score)))
}

impl ContigScan for Phase {
    fn scan(
        &self,
        _: &Context,
        chrom: &str,
        contigs: &[Option<ContigHaplotypes>],
        out: &mut SpillWriter,
    ) -> Result<()> {
        let Some(contig) = &contigs[0] else { return Ok(()) };
        let minor = |score: &IhsScore| if let Frequency::Minor(minor) = score.frequency { Some(minor) } else { None };
        let columns = |scores: &[IhsScore]| {
            let own = vec![
                ("derived_freq", floats(scores.iter().map(|score| score.frequency.derived()))),
                ("minor_freq", floats(scores.iter().map(minor))),
                ("ihs", floats(scores.iter().map(|score| score.ihs))),
                ("nsl", floats(scores.iter().map(|score| score.nsl))),
            ];
            [own, site_columns(chrom, scores.iter().map(|score| score.site))].concat()
        };
        out.write_rows("scores", columns, |emit| ihs(contig, *self, emit))
    }
}
