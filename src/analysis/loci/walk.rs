//! The pass over the sites, which spills each contig's segments, ruler sites and haplotypes.

use std::sync::Arc;

use arrow::array::{AsArray, BinaryArray, RecordBatch};
use bytemuck::Pod;

use crate::engine::{Context, Coverage, Haplotype, Mapper, Picker, SpillWriter, Spills, Survey};
use crate::method::loci::{Data, MOST_HAPLOTYPES, Observed, Rows, Walker};
use crate::method::snps::Counts;
use crate::sites::{AlleleCounts, Alleles, Calls, Genotypes};
use crate::table::{Columns, integers};
use crate::{Error, Result};
use sweeplake_core::kernel::{bits, summary::thin};

pub(super) const SEGMENTS: &str = "segments";
pub(super) const RULERS: &str = "rulers";
pub(super) const HAPLOTYPES: &str = "haplotypes";
/// With fewer gene copies, a population's frequencies are too coarse for the weights.
const FEWEST_COPIES: usize = 12;
/// A sample gives haplotypes if it is called at over this share of the sites.
const LEAST_CALLED: f64 = 0.5;

/// Which populations are measured, and how.
#[derive(Clone)]
pub(super) struct Design<'a> {
    pub survey: &'a Survey,
    /// Their places in the lake.
    pub populations: Vec<usize>,
    /// Each one's haplotypes; none without phase.
    pickers: Vec<Picker>,
}

impl<'a> Design<'a> {
    /// Unsupported unless most of the sites are as dense as a whole genome's.
    pub fn of(cx: &Context<'a>) -> Result<Self> {
        let sparse =
            || Error::Unsupported("the sites are too few or too sparse to measure in segments of 10 kb".into());
        let survey = super::unless_unsupported(cx.survey(Coverage::Dense))?.map_err(|_| sparse())?;
        let dense = cx.selection.extents().filter(|(contig, _)| survey.contigs.contains_key(&contig.name));
        if 2 * dense.map(|(contig, _)| contig.sites() as u64).sum::<u64>() < cx.selection.rows() {
            return Err(sparse());
        }
        let cohort = &cx.selection.cohort;
        let members = cohort.members();
        let mut design = Self { survey, populations: Vec::new(), pickers: Vec::new() };
        let mut is_phased = true;
        let mut too_small = Vec::new();
        for &population in &cx.selection.populations {
            if cohort.basis.is_uncertain() {
                is_phased = false;
                match survey.mean_copies(population) >= FEWEST_COPIES as f64 {
                    true => design.populations.push(population),
                    false => too_small.push(cohort.populations[population].as_str()),
                }
                continue;
            }
            let panel = cx.panel(survey, population, LEAST_CALLED);
            let paired = panel.diploids.iter().flat_map(|&sample| Haplotype::pair_of(sample));
            let all: Vec<Haplotype> = paired.chain(panel.lone.iter().map(|&sample| Haplotype::lone(sample))).collect();
            let is_polyploid = |&&sample: &&usize| 4 * survey.profiles[sample].polyploid > survey.records;
            if all.len() + 4 * members[population].iter().filter(is_polyploid).count() < FEWEST_COPIES {
                too_small.push(cohort.populations[population].as_str());
                continue;
            }
            is_phased &= panel.phased && all.len() >= FEWEST_COPIES;
            let kept: Vec<Haplotype> =
                thin(all.len() as u64, MOST_HAPLOTYPES as u64).map(|at| all[at as usize]).collect();
            design.populations.push(population);
            design.pickers.push(Picker::new(&kept, cohort.samples.len()));
        }
        if design.populations.is_empty() {
            return Err(Error::Unsupported(format!(
                "no population has the {FEWEST_COPIES} gene copies that segments need"
            )));
        }
        if !too_small.is_empty() {
            cx.notice(format!(
                "loci: no segments are scored in {}, with under {FEWEST_COPIES} gene copies",
                too_small.join(", ")
            ));
        }
        design.pickers.retain(|_| is_phased);
        Ok(design)
    }

    pub fn data(&self) -> Data {
        Data::new(!self.pickers.is_empty(), self.populations.len())
    }

    /// The number of haplotypes, if they are of one population.
    pub fn lone_haplotypes(&self) -> Option<usize> {
        (self.data() == Data::PhasedOne).then(|| self.pickers[0].count)
    }

    pub fn columns(&self) -> Vec<&'static str> {
        [Alleles::COLUMNS, AlleleCounts::COLUMNS, if self.pickers.is_empty() { &[] } else { Genotypes::COLUMNS }]
            .concat()
    }
}

/// Whether a record is a SNP between REF and the first ALT, and no chosen sample has another allele.
pub(super) fn is_biallelic(alleles: &Alleles, counts: &AlleleCounts, row: usize, populations: &[usize]) -> bool {
    let has_third = |&population: &usize| counts.of(row, population)[2..].iter().any(|&copies| copies > 0);
    counts.alleles(row) >= 2 && alleles.is_single_base(row) && !populations.iter().any(has_third)
}

/// Fills in each population's counts at a biallelic SNP.
pub(super) fn observe(cx: &Context, counts: &AlleleCounts, row: usize, populations: &[usize], site: &mut [Observed]) {
    for (own, &population) in site.iter_mut().zip(populations) {
        let tally = counts.tally(row, population);
        own.counts = Counts { alt: tally.counts[1], called: tally.counts[0] + tally.counts[1] };
        let are_diploid = cx.selection.cohort.basis.is_uncertain() || own.counts.called == 2 * tally.individuals;
        own.diploids = if are_diploid { tally.individuals } else { 0 };
        own.heterozygotes = tally.heterozygotes as u32;
    }
}

type CallableBases<'a> = Box<dyn Fn(i64, i64) -> i64 + Send + 'a>;

/// Holds one contig's [`Walker`].
pub(super) struct Walk<'a> {
    cx: &'a Context<'a>,
    design: Design<'a>,
    walker: Option<Walker<CallableBases<'a>>>,
}

impl<'a> Walk<'a> {
    pub fn new(cx: &'a Context, design: Design<'a>) -> Self {
        Self { cx, design, walker: None }
    }
}

impl Mapper for Walk<'_> {
    fn push(&mut self, sites: &RecordBatch, out: &mut SpillWriter) -> Result<()> {
        let Design { survey, populations, pickers } = &self.design;
        let chrom = sites.texts("chrom")?.value(0);
        let Some(callable) = survey.contigs.get(chrom) else { return Ok(()) };
        let walker = self.walker.get_or_insert_with(|| {
            let haplotypes = (0..populations.len()).map(|at| pickers.get(at).map_or(0, |picker| picker.count));
            let bases: CallableBases = Box::new(|from, to| callable.intervals.overlap(from, to));
            Walker::new(&haplotypes.collect::<Vec<_>>(), bases)
        });
        let cohort = &self.cx.selection.cohort;
        let positions = sites.integers("pos")?;
        let alleles = Alleles::new(sites)?;
        let counts = AlleleCounts::new(sites, cohort.populations.len())?;
        let genotypes = (!pickers.is_empty()).then(|| Genotypes::new(sites, cohort.samples.len())).transpose()?;
        let mut calls = Calls::default();
        let mut site = vec![Observed::default(); populations.len()];
        for row in (0..sites.num_rows()).filter(|&row| is_biallelic(&alleles, &counts, row, populations)) {
            observe(self.cx, &counts, row, populations, &mut site);
            if let Some(genotypes) = genotypes.as_ref().filter(|_| Observed::is_ruler(&site)) {
                genotypes.load(row, &mut calls);
                for (own, picker) in site.iter_mut().zip(pickers) {
                    for set in [&mut own.alt, &mut own.missing] {
                        set.resize(bits::words(picker.count), 0);
                    }
                    picker.pick(&calls, 1, &mut own.alt, &mut own.missing);
                }
            }
            walker.push(positions[row], &site);
        }
        write_sites(self.cx, chrom, walker, out)
    }

    fn end_contig(&mut self, chrom: &str, out: &mut SpillWriter) -> Result<()> {
        let Some(mut walker) = self.walker.take() else { return Ok(()) };
        write(self.cx, SEGMENTS, chrom, &walker.finish(), out)?;
        write_sites(self.cx, chrom, &mut walker, out)
    }
}

fn write_sites(cx: &Context, chrom: &str, walker: &mut Walker<CallableBases>, out: &mut SpillWriter) -> Result<()> {
    write(cx, RULERS, chrom, &walker.take_rulers(), out)?;
    write(cx, HAPLOTYPES, chrom, &walker.take_haplotypes(), out)
}

fn write<T: Pod>(cx: &Context, name: &str, chrom: &str, rows: &Rows<T>, out: &mut SpillWriter) -> Result<()> {
    let contig = cx.selection.contigs.place(chrom).unwrap_or_default() as i64;
    let values = BinaryArray::from_iter_values(rows.iter().map(|(_, values)| bytemuck::cast_slice::<T, u8>(values)));
    let columns = [
        ("contig", integers(rows.places.iter().map(|_| contig))),
        ("place", integers(rows.places.iter().copied())),
        ("values", Arc::new(values)),
    ];
    out.write(name, RecordBatch::try_from_iter(columns)?)
}

/// Visits what [`Walk`] spilled under a name, with each contig's place in the lake.
pub(super) fn read<T: Pod>(
    cx: &Context,
    mapped: &Spills,
    name: &str,
    mut visit: impl FnMut(usize, &Rows<T>),
) -> Result<()> {
    for batch in mapped.get(name).read() {
        cx.session.check_cancelled()?;
        let batch = batch?;
        let values = batch.named("values")?.as_binary::<i32>();
        let mut start = 0;
        for run in batch.integers("contig")?.chunk_by(|a, b| a == b) {
            let rows = start..start + run.len();
            start = rows.end;
            let bytes = rows.clone().flat_map(|row| values.value(row).chunks_exact(size_of::<T>()));
            let values = bytes.map(bytemuck::pod_read_unaligned).collect();
            visit(run[0] as usize, &Rows { places: batch.integers("place")?[rows].to_vec(), values });
        }
    }
    Ok(())
}
