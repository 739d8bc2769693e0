//! A collapsed paralog differs between batches of samples, and so passes for local adaptation in a test of one site.

use std::collections::HashSet;

use arrow::array::RecordBatch;
use indicatif::ProgressBar;

use super::walk::{is_biallelic, observe};
use crate::Result;
use crate::engine::Context;
use crate::method::loci::Observed;
use crate::sites::{AlleleCounts, Alleles};
use crate::table::{Columns, contig_runs};

/// A contig's place in the lake, and a position on it.
type Place = (usize, i64);

/// Those of the places at which a SNP has an excess of heterozygotes.
pub(super) fn among(cx: &Context, places: &HashSet<Place>) -> Result<HashSet<Place>> {
    if places.is_empty() {
        return Ok(HashSet::new());
    }
    let populations = &cx.selection.populations;
    let of_batch = |batch: RecordBatch| {
        let positions = batch.integers("pos")?;
        let alleles = Alleles::new(&batch)?;
        let counts = AlleleCounts::new(&batch, cx.selection.cohort.populations.len())?;
        let mut site = vec![Observed::default(); populations.len()];
        let mut found = Vec::new();
        for (chrom, rows) in contig_runs(batch.texts("chrom")?) {
            let Some(contig) = cx.selection.contigs.place(chrom) else { continue };
            for row in rows.filter(|&row| places.contains(&(contig, positions[row]))) {
                if is_biallelic(&alleles, &counts, row, populations) {
                    observe(cx, &counts, row, populations, &mut site);
                    found.extend(Observed::has_excess_heterozygotes(&site).then_some((contig, positions[row])));
                }
            }
        }
        Ok(found)
    };
    let mut paralogs = HashSet::new();
    cx.read(&[Alleles::COLUMNS, AlleleCounts::COLUMNS].concat(), &ProgressBar::hidden(), of_batch, |found| {
        paralogs.extend(found);
        Ok(())
    })?;
    Ok(paralogs)
}
