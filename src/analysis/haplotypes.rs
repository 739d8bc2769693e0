//! What the scans of haplotype length share: the mapper that gathers a contig, and the writing of z-scores.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, RecordBatch};
use rayon::prelude::*;

use crate::Result;
use crate::engine::{
    Context, ContigHaplotypes, Cut, Map, Mapper, Output, Rates, Sampled, Snp, Snps, SpillWriter, Study,
};
use crate::flow::Spill;
use crate::import::typed::GeneticMap;
use crate::lake::TableWriter;
use crate::method::snps::Site;
use crate::sites::{Calls, Genotypes};
use crate::table::{Columns, UNPLACED, floats, integers, repeated, segment};

/// The family of the signals that read long or frequent haplotypes.
pub const FAMILY: &str = "haplotypes";
/// With fewer SNPs, handing populations or pairs to other threads costs more than the work does.
pub const FEWEST_SNPS_TO_SHARE: usize = 256;

/// The map that is given, or else the study's.
pub fn genetic_map(study: &Study, given: Option<&PathBuf>) -> Result<Option<GeneticMap>> {
    Ok(Rates { genetic_map: given.cloned(), ..Rates::default() }.of_study(study)?.map)
}

/// A scan of whole contigs.
pub trait ContigScan: Sync {
    /// A population has no haplotypes where too few are called.
    fn scan(
        &self,
        cx: &Context,
        chrom: &str,
        contigs: &[Option<ContigHaplotypes>],
        out: &mut SpillWriter,
    ) -> Result<()>;
}

/// Gives `scan` each contig's SNPs that segregate in these populations pooled.
pub fn map_contigs<'a>(
    cx: &'a Context,
    step: &str,
    populations: Vec<Sampled>,
    map: Option<&'a GeneticMap>,
    scan: impl ContigScan + Clone + Send + 'a,
) -> Map<'a> {
    Map::new(step, Snps::columns_with_calls(), Cut::Chromosomes, move || Gatherer {
        cx,
        map: map.map(|map| (map, map.mean_rate())),
        contigs: populations.iter().map(|sampled| ContigHaplotypes::new(cx, sampled)).collect(),
        scan: scan.clone(),
    })
}

struct Gatherer<'a, S> {
    cx: &'a Context<'a>,
    /// With its mean rate, which holds where it does not reach.
    map: Option<(&'a GeneticMap, f64)>,
    contigs: Vec<ContigHaplotypes<'a>>,
    scan: S,
}

impl<S: ContigScan + Send> Mapper for Gatherer<'_, S> {
    fn push(&mut self, sites: &RecordBatch, _: &mut SpillWriter) -> Result<()> {
        let chrom = sites.texts("chrom")?.value(0);
        let snps = Snps::new(self.cx, sites)?;
        let genotypes = Genotypes::new(sites, self.cx.selection.cohort.samples.len())?;
        let segregates = |snp: &Snp| {
            let counts = self.contigs.iter().map(|contig| snps.counts(snp, contig.population()));
            counts.reduce(|all, part| all + part).is_some_and(|pooled| pooled.segregates())
        };
        let mut kept: Vec<Snp> = snps.iter().filter(|snp| chrom != UNPLACED && segregates(snp)).collect();
        for Snp { site, .. } in &mut kept {
            site.cm = self.map.map(|(map, outside)| 100.0 * map.distance(chrom, 0, site.pos, outside));
        }
        // Each share of the populations loads the calls anew, so there are no more shares than keep the threads busy.
        let shares = if kept.len() < FEWEST_SNPS_TO_SHARE { 1 } else { 2 * rayon::current_num_threads() - 1 };
        let share = self.contigs.len().div_ceil(shares);
        self.contigs.par_chunks_mut(share).try_for_each(|contigs| {
            let mut calls = Calls::default();
            kept.iter().try_for_each(|snp| {
                genotypes.load(snp.row, &mut calls);
                contigs.iter_mut().try_for_each(|contig| contig.push(&snps, snp, &calls))
            })
        })
    }

    fn end_contig(&mut self, chrom: &str, out: &mut SpillWriter) -> Result<()> {
        let contigs: Vec<_> = self.contigs.iter_mut().map(ContigHaplotypes::close).collect();
        self.scan.scan(self.cx, chrom, &contigs, out)
    }
}

/// The columns `site`, `chrom`, `pos` and `bin`.
pub fn site_columns(chrom: &str, sites: impl ExactSizeIterator<Item = Site> + Clone) -> Vec<(&'static str, ArrayRef)> {
    vec![
        ("site", integers(sites.clone().map(|site| site.id as i64))),
        ("chrom", repeated(chrom, sites.len())),
        ("pos", integers(sites.clone().map(|site| site.pos))),
        ("bin", integers(sites.map(|site| segment(chrom, site.pos)))),
    ]
}

/// Writes rows with two columns of z-scores, and the rank of the first by its size. `visit` sees each batch's,
/// and returns any of the table's other columns that the rows lack.
pub fn write_standardised(
    out: &Output,
    writer: &mut TableWriter,
    rows: &Spill,
    names: [&'static str; 2],
    z_scores: impl Fn(&RecordBatch, usize) -> Result<Float64Array>,
    mut visit: impl FnMut(&RecordBatch, &[Float64Array; 2]) -> Result<Vec<(&'static str, ArrayRef)>>,
) -> Result<()> {
    let size = |z: &Float64Array| -> Float64Array { z.unary(f64::abs) };
    let mut ranks = out.ranks_by(rows.read(), |batch| Ok(size(&z_scores(batch, 0)?)))?;
    for batch in rows.read() {
        let batch = batch?;
        let z = [z_scores(&batch, 0)?, z_scores(&batch, 1)?];
        let mut columns = visit(&batch, &z)?;
        let p_ranks = floats(ranks.of(&size(&z[0]))?);
        columns.push(("p_rank", p_ranks));
        columns.extend(names.into_iter().zip(z.map(|z| Arc::new(z) as ArrayRef)));
        writer.write_with(&batch, &columns)?;
    }
    Ok(())
}
