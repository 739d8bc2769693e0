//! The envelope of each stratum, and each site's rank, from the spilled estimates. Ranks are sorted on disk, so memory
//! holds only the bins.

use std::collections::BTreeMap;
use std::iter::repeat_n;
use std::path::Path;

use arrow::array::{ArrayRef, RecordBatch};

use super::FstOptions;
use crate::Result;
use crate::flow::{Ranker, Ranks, Spill, in_order};
use crate::method::fst::{Axis, Bin, Binning, Envelope, Strata, TIE};
use crate::table::{Columns, Table, floats, integers};

/// A site at which FST is defined.
#[derive(Clone, Copy, Debug)]
pub(super) struct Estimate {
    /// On the chosen axis.
    pub het: f64,
    pub fst: f64,
    pub copies: i64,
}

/// Each row's estimate, if it has one.
pub(super) fn estimates(batch: &RecordBatch, axis: Axis) -> Result<impl Iterator<Item = Option<Estimate>>> {
    let het = batch.floats(axis.choose("het", "denominator"))?.values();
    // Where it is null it is not finite, which is quicker to test.
    let rows = batch.floats("fst")?.values().iter().zip(het.iter()).zip(batch.integers("copies")?);
    Ok(rows.map(|((&fst, &het), &copies)| fst.is_finite().then_some(Estimate { het, fst, copies })))
}

/// Maps a few batches at a time on the pool, and consumes the results in order.
fn each_batch<T: Send>(
    spill: &Spill,
    map: impl Fn(&RecordBatch) -> Result<T> + Sync,
    mut consume: impl FnMut(T) -> Result<()> + Send,
) -> Result<()> {
    let mut batches = spill.read();
    loop {
        let some: Vec<RecordBatch> = batches.by_ref().take(32).collect::<Result<_>>()?;
        if some.is_empty() {
            return Ok(());
        }
        in_order(&some, 8, &map, &mut consume)?;
    }
}

/// What must be known of all sites before any can be put in a bin.
#[derive(Debug, Default)]
pub(super) struct Extent {
    pub max_het: f64,
    sites_by_copies: BTreeMap<i64, u64>,
}

impl Extent {
    pub fn of(batch: &RecordBatch, axis: Axis) -> Result<Self> {
        let (mut extent, mut run) = (Self::default(), (0, 0));
        let mut count = |(copies, sites)| *extent.sites_by_copies.entry(copies).or_default() += sites;
        for site in estimates(batch, axis)?.flatten() {
            if site.het > extent.max_het {
                extent.max_het = site.het;
            }
            if site.copies != run.0 {
                count(std::mem::replace(&mut run, (site.copies, 0)));
            }
            run.1 += 1;
        }
        count(run);
        extent.sites_by_copies.retain(|_, sites| *sites > 0);
        Ok(extent)
    }

    pub fn add(&mut self, other: Self) {
        self.max_het = self.max_het.max(other.max_het);
        other
            .sites_by_copies
            .into_iter()
            .for_each(|(copies, sites)| *self.sites_by_copies.entry(copies).or_default() += sites);
    }
}

/// The bins of every stratum.
#[derive(Debug)]
pub(super) struct Envelopes {
    pub binning: Binning,
    pub strata: Strata,
    bins: Vec<Vec<Bin>>,
}

/// A bin whose upper limit ties with the value above it, so that it would flag less than its share.
struct Tie {
    stratum: usize,
    bin: usize,
}

impl Envelopes {
    pub fn fit(spill: &Spill, extent: &Extent, options: &FstOptions, scratch: &Path) -> Result<(Self, Ranks)> {
        let binning = Binning { max_het: extent.max_het, bins: options.bins };
        // With fewer sites than this, one in a tail is more than α/2.
        let one_a_tail = (2.0 / options.alpha).ceil() as u64;
        let enough = options.min_per_bin.max(one_a_tail);
        let strata = Strata::new(&extent.sites_by_copies, enough);
        let min_per_bin = if strata.ranges().len() > 1 { enough } else { options.min_per_bin };

        let cells = binning.cells();
        let mut ranker = Ranker::new(scratch, strata.ranges().len() * cells)?;
        let in_cells = |batch: &RecordBatch| {
            let mut found = Vec::with_capacity(batch.num_rows());
            for site in estimates(batch, options.het_axis)?.flatten() {
                found.push((site.fst, strata.of(site.copies) * cells + binning.cell(site.het)));
            }
            Ok(found)
        };
        each_batch(spill, in_cells, |found| found.into_iter().try_for_each(|(fst, cell)| ranker.push(fst, cell)))?;
        let sizes: Vec<u64> = ranker.counts().chunks(cells).map(|counts| counts.iter().sum()).collect();
        let mut bins: Vec<Vec<Bin>> =
            ranker.counts().chunks(cells).map(|counts| binning.open_bins(counts, min_per_bin)).collect();

        let places: Vec<(usize, usize)> =
            (0..bins.len()).flat_map(|stratum| (0..bins[stratum].len()).map(move |bin| (stratum, bin))).collect();
        let sets: Vec<Vec<usize>> = places
            .iter()
            .map(|&(stratum, bin)| bins[stratum][bin].cells.clone().map(|cell| stratum * cells + cell).collect())
            .collect();
        let wanted: Vec<[u64; 2]> =
            places.iter().map(|&(stratum, bin)| Bin::limit_ranks(bins[stratum][bin].loci, options.alpha)).collect();
        let mut ties = Vec::new();
        let ranks = ranker.finish(&sets, |set, index, fst| {
            let (stratum, bin) = places[set];
            let [lower, upper] = wanted[set];
            if index == lower {
                bins[stratum][bin].lower = fst;
            }
            if index == upper {
                bins[stratum][bin].upper = fst;
            }
            if index == upper + 1 && fst <= bins[stratum][bin].upper + TIE {
                ties.push(Tie { stratum, bin });
            }
        })?;
        let mut envelopes = Self { binning, strata, bins };
        envelopes.settle(ties, &sizes, spill, options)?;
        Ok((envelopes, ranks))
    }

    /// Sites that tie at an upper limit are flagged if they are in the top α/2 of their whole stratum. So fixed
    /// differences are, unless they are common, and the many singletons that share one small FST are not.
    fn settle(&mut self, ties: Vec<Tie>, sizes: &[u64], spill: &Spill, options: &FstOptions) -> Result<()> {
        if ties.is_empty() {
            return Ok(());
        }
        // The ties came in rising order, so a site passes a leading run of those in its stratum.
        let mut by_stratum: Vec<Vec<(usize, f64)>> = vec![Vec::new(); self.bins.len()];
        for (index, &Tie { stratum, bin }) in ties.iter().enumerate() {
            by_stratum[stratum].push((index, self.bins[stratum][bin].upper - TIE));
        }
        // For each tie, the sites of the whole stratum with an FST as high as its limit.
        let count = |batch: &RecordBatch| {
            let mut as_high = vec![0; ties.len()];
            for site in estimates(batch, options.het_axis)?.flatten() {
                let passed = by_stratum[self.strata.of(site.copies)].iter().take_while(|(_, limit)| site.fst >= *limit);
                passed.for_each(|&(index, _)| as_high[index] += 1);
            }
            Ok(as_high)
        };
        let mut as_high = vec![0; ties.len()];
        each_batch(spill, count, |part: Vec<u64>| {
            as_high.iter_mut().zip(part).for_each(|(all, part)| *all += part);
            Ok(())
        })?;
        for (tie, as_high) in ties.into_iter().zip(as_high) {
            if as_high <= Bin::limit_ranks(sizes[tie.stratum], options.alpha)[0] {
                self.bins[tie.stratum][tie.bin].flag_upper_ties();
            }
        }
        Ok(())
    }

    /// The envelope of each stratum.
    pub fn limits(&self) -> Vec<Envelope> {
        self.bins.iter().map(|bins| Envelope::new(self.binning, bins)).collect()
    }

    /// The table `fst_envelope`.
    pub fn table(&self) -> Result<RecordBatch> {
        let strata = self.strata.ranges().iter().zip(&self.bins);
        let copies = strata.flat_map(|(copies, bins)| repeat_n(copies, bins.len()));
        let mut columns = bin_columns(self.binning, &self.bins.concat());
        columns.push(integers(copies.clone().map(|copies| *copies.start())));
        columns.push(integers(copies.map(|copies| *copies.end())));
        Table::FstEnvelope.batch(columns)
    }
}

/// The columns that `fst_envelope` and `fst_fdist` share.
pub(super) fn bin_columns(binning: Binning, bins: &[Bin]) -> Vec<ArrayRef> {
    let edge = |cell: usize| cell as f64 * binning.max_het / binning.cells() as f64;
    vec![
        floats(bins.iter().map(|bin| edge(*bin.cells.start()))),
        floats(bins.iter().map(|bin| edge(bin.cells.end() + 1))),
        integers(bins.iter().map(|bin| bin.loci as i64)),
        floats(bins.iter().map(|bin| bin.lower)),
        floats(bins.iter().map(|bin| bin.upper)),
    ]
}
