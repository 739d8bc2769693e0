//! What the haplotype methods must know first: which sequence is callable, and what kind of calls each sample has.

use std::collections::{BTreeMap, HashMap};
use std::sync::OnceLock;

use arrow::array::RecordBatch;
use indicatif::ProgressBar;

use super::{Context, Selection};
use crate::method::diversity::Diversity;
use crate::region::Intervals;
use crate::session::plural;
use crate::sites::{AlleleCounts, Calls, Extent, Extents, Genotypes};
use crate::table::{Columns, UNPLACED, contig_runs};
use crate::{Error, Result};
use sweeplake_core::kernel::bits::{self, Counters};

/// A stretch with no record is masked if it is longer than this, and than [`GAP_SPACINGS`] median spacings. Such
/// stretches are assembly gaps or lie outside a regional file, and they look exactly like sweeps.
const GAP_BP: i64 = 20_000;
const GAP_SPACINGS: i64 = 100;
/// A contig is scanned if it has this much callable sequence, and records in half of its callable 2-kb segments.
const MIN_CALLABLE_BP: i64 = 100_000;
const DENSITY_BP: i64 = 2000;

/// The contigs that a scan can use. None takes loci without positions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    /// Those with 100 kb of callable sequence, and a record in half of its 2-kb segments.
    Dense,
    /// Those with 100 kb, however sparse.
    Long,
    /// Any with records at two positions.
    Any,
}

impl Coverage {
    /// For a scan that assumes that every SNP was found.
    pub fn whole_genome(allow_sparse: bool) -> Self {
        if allow_sparse { Self::Long } else { Self::Dense }
    }
}

/// The sequence of a contig that the records speak for.
#[derive(Clone, Debug)]
pub struct Callable {
    pub intervals: Intervals,
    /// The file lists invariant sites or blocks, so within the intervals only the bases with a record are callable.
    pub all_sites: bool,
    pub bases: i64,
}

/// One sample's calls at single-base records. A reference block, or a record of joined SNPs, is one for each base.
#[derive(Clone, Copy, Debug, Default)]
pub struct Profile {
    /// Records at which the first copy, or a second that the call has, is missing.
    pub missing: u64,
    pub haploid: u64,
    pub polyploid: u64,
    pub heterozygous: u64,
    pub unphased: u64,
}

/// Over the contigs that are scanned.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    pub contigs: HashMap<String, Callable>,
    /// Their names, in the lake's order.
    pub order: Vec<String>,
    /// Single-base records.
    pub records: u64,
    pub profiles: Vec<Profile>,
    /// For each population: its summed π, and the records at which it has two called alleles.
    pub diversity: Vec<(f64, u64)>,
    /// For each population, its gene copies summed over the records.
    copies: Vec<u64>,
}

impl Survey {
    pub fn callable_bases(&self) -> f64 {
        self.contigs.values().map(|contig| contig.bases).sum::<i64>() as f64
    }

    /// A population's gene copies at a record.
    pub fn mean_copies(&self, population: usize) -> f64 {
        self.copies[population] as f64 / self.records.max(1) as f64
    }

    /// A population's π a callable base.
    pub fn heterozygosity(&self, population: usize) -> f64 {
        let (pi, records) = self.diversity[population];
        pi / records.max(1) as f64 * self.records as f64 / self.callable_bases()
    }

    fn tally(&self, batch: &RecordBatch, selection: &Selection) -> Result<Tally> {
        let mut tally = Tally::new(selection);
        let extents = Extents::new(batch)?;
        let genotypes = Genotypes::new(batch, tally.profiles.len())?;
        let counts = AlleleCounts::new(batch, tally.diversity.len())?;
        let mut calls = Calls::default();
        for (chrom, rows) in contig_runs(batch.texts("chrom")?) {
            let Some(contig) = self.contigs.get(chrom) else { continue };
            for row in rows {
                genotypes.load(row, &mut calls);
                let records = match extents.of(row) {
                    Extent::Base => 1,
                    Extent::Block { end } => contig.intervals.overlap(extents.positions[row], end) as u64,
                    Extent::Joined { .. } => {
                        for base in extents.split(row).filter(|base| base.varies || contig.all_sites) {
                            tally.add_calls(&calls.recoded(&base.alleles), 1);
                            for &population in &selection.populations {
                                tally.add_counts(population, &base.counts(counts.of(row, population)), 1);
                            }
                        }
                        continue;
                    }
                    Extent::Other => continue,
                };
                tally.add_calls(&calls, records);
                for &population in &selection.populations {
                    tally.add_counts(population, counts.of(row, population), records);
                }
            }
        }
        Ok(tally)
    }
}

/// π is summed in whole units of this inverse, so that the total does not depend on how the sites fall into batches.
const PI_SCALE: f64 = (1u64 << 60) as f64;

/// The sums of a [`Survey`] over some records.
struct Tally {
    records: u64,
    profiles: Vec<Profile>,
    /// These two are not yet in the profiles.
    heterozygous: Counters,
    unphased: Counters,
    diversity: Vec<(u128, u64)>,
    copies: Vec<u64>,
}

impl Tally {
    fn new(selection: &Selection) -> Self {
        let (samples, populations) = (selection.cohort.samples.len(), selection.cohort.populations.len());
        Self {
            records: 0,
            profiles: vec![Profile::default(); samples],
            heterozygous: Counters::new(samples),
            unphased: Counters::new(samples),
            diversity: vec![(0, 0); populations],
            copies: vec![0; populations],
        }
    }

    /// Adds calls that stand for this many single-base `records`. Only one of them can vary.
    #[inline]
    fn add_calls(&mut self, calls: &Calls, records: u64) {
        self.records += records;
        let profiles = &mut self.profiles;
        if let Some([alt, []]) = calls.biallelic_diploid() {
            let (firsts, seconds) = alt.split_at(calls.width());
            for (word, heterozygous) in firsts.iter().zip(seconds).map(|(first, second)| first ^ second).enumerate() {
                self.heterozygous.add(word, heterozygous);
                self.unphased.add(word, heterozygous & calls.unphased(1, word));
            }
            return;
        }
        for word in 0..calls.width() {
            let first = calls.called(0, word);
            let second = calls.present(1, word);
            let heterozygous = calls.heterozygous(word);
            let whole = first & (!second | calls.called(1, word));
            bits::each_in_word(word, calls.present(0, word) & !whole, |sample| profiles[sample].missing += records);
            bits::each_in_word(word, first & !second, |sample| profiles[sample].haploid += records);
            bits::each_in_word(word, whole & calls.present(2, word), |sample| profiles[sample].polyploid += records);
            self.heterozygous.add(word, heterozygous);
            self.unphased.add(word, heterozygous & calls.unphased(1, word));
        }
    }

    /// As [`Self::add_calls`], for a population's copies of each allele.
    #[inline]
    fn add_counts(&mut self, population: usize, counts: &[u32], records: u64) {
        let mut site = Diversity::default();
        site.add(counts);
        self.diversity[population].0 += u128::from((site.pi * PI_SCALE) as u64);
        let copies = counts.iter().sum::<u32>();
        self.diversity[population].1 += if copies >= 2 { records } else { 0 };
        self.copies[population] += u64::from(copies) * records;
    }

    fn add(&mut self, other: Self) {
        self.records += other.records;
        let counted = other.heterozygous.into_counts().into_iter().zip(other.unphased.into_counts());
        for ((total, part), (heterozygous, unphased)) in self.profiles.iter_mut().zip(other.profiles).zip(counted) {
            total.missing += part.missing;
            total.haploid += part.haploid;
            total.polyploid += part.polyploid;
            total.heterozygous += heterozygous;
            total.unphased += unphased;
        }
        for (total, part) in self.diversity.iter_mut().zip(other.diversity) {
            *total = (total.0 + part.0, total.1 + part.1);
        }
        self.copies.iter_mut().zip(other.copies).for_each(|(total, part)| *total += part);
    }
}

/// The records of one contig so far.
#[derive(Default)]
struct Spacing {
    chrom: String,
    /// What the region and the masks leave out.
    excluded: Intervals,
    first: i64,
    last: i64,
    records: u64,
    invariant: u64,
    /// Distinct bases that a record stands for, and the last of them.
    bases: i64,
    last_base: i64,
    occupied: u64,
    /// The count of each distance between neighbours, and the stretches that may be gaps.
    distances: BTreeMap<i64, u64>,
    gaps: Vec<(i64, i64)>,
}

impl Spacing {
    fn add(&mut self, extents: &Extents, row: usize) {
        let pos = extents.positions[row];
        match extents.of(row) {
            Extent::Block { end } => {
                for (first, last) in self.excluded.gaps(pos, end).iter() {
                    self.add_records(first, last, true);
                    self.add_bases(first, last);
                }
            }
            extent => {
                self.add_records(pos, pos, extents.alleles.is_invariant(row));
                match extent {
                    Extent::Base => self.add_bases(pos, pos),
                    Extent::Joined { bases } => self.add_bases(pos, pos + bases as i64 - 1),
                    _ => {}
                }
            }
        }
    }

    /// Adds a record at each position from `first` to `last`.
    fn add_records(&mut self, first: i64, last: i64, invariant: bool) {
        if self.records == 0 {
            self.first = first;
            self.last = first;
            self.occupied = 1;
        }
        let first_new = first.max(self.last + 1);
        if last >= first_new {
            let segment = |pos: i64| ((pos - 1) / DENSITY_BP) as u64;
            *self.distances.entry(first_new - self.last).or_default() += 1;
            if last > first_new {
                *self.distances.entry(1).or_default() += (last - first_new) as u64;
            }
            self.occupied += u64::from(segment(first_new) != segment(self.last)) + segment(last) - segment(first_new);
            self.gaps.extend((first_new - self.last - 1 > GAP_BP).then_some((self.last + 1, first_new - 1)));
            self.last = last;
        }
        let records = (last - first + 1) as u64;
        self.records += records;
        self.invariant += if invariant { records } else { 0 };
    }

    fn add_bases(&mut self, first: i64, last: i64) {
        self.bases += (last - self.last_base.max(first - 1)).max(0);
        self.last_base = self.last_base.max(last);
    }

    /// `None` if the contig does not have this coverage.
    fn callable(&self, coverage: Coverage) -> Option<Callable> {
        let least_bases = if coverage == Coverage::Any { 1 } else { MIN_CALLABLE_BP };
        if self.last - self.first < least_bases - 1 || self.chrom == UNPLACED {
            return None;
        }
        let (total, mut seen) = (self.distances.values().sum::<u64>(), 0);
        let (&median, _) = self.distances.iter().find(|&(_, count)| {
            seen += count;
            2 * seen >= total
        })?;
        let gaps = self.gaps.iter().copied().filter(|(start, end)| end - start + 1 > GAP_SPACINGS * median);
        let intervals = gaps.chain(self.excluded.iter()).collect::<Intervals>().gaps(self.first.max(1), self.last);
        let (all_sites, length) =
            (median == 1 && 2 * self.invariant > self.records, intervals.overlap(self.first, self.last));
        let dense = intervals.windows(DENSITY_BP).nth(2 * self.occupied as usize).is_none();
        (length >= least_bases && (dense || coverage != Coverage::Dense)).then_some(Callable {
            intervals,
            all_sites,
            bases: if all_sites { self.bases } else { length },
        })
    }
}

impl<'a> Context<'a> {
    /// The callable sequence and the samples' calls, on the contigs that have this coverage. A study finds them once.
    pub fn survey(&self, coverage: Coverage) -> Result<&'a Survey> {
        if self.selection.cohort.has_only_counts() {
            return Err(Error::Unsupported("it needs genotypes, and the lake has only counts".into()));
        }
        self.used_sites.store(true, std::sync::atomic::Ordering::Relaxed);
        let kept = &self.selection.surveys[coverage as usize];
        let survey = match kept.get() {
            Some(survey) => survey,
            None => {
                // A thread of the pool must not wait, since it may be helping with this very survey.
                let _turn = rayon::current_thread_index().is_none().then(|| self.selection.surveying.lock());
                kept.get().map_or_else(|| self.take_survey(coverage).map(|survey| kept.get_or_init(|| survey)), Ok)?
            }
        };
        match coverage {
            _ if !survey.contigs.is_empty() => Ok(survey),
            Coverage::Any => Err(Error::Unsupported("it needs several sites with positions on one chromosome".into())),
            Coverage::Dense | Coverage::Long => Err(Error::Unsupported(
                "it needs whole-genome data: 100 kb of a chromosome with a record in half of its 2-kb segments. These sites are \
                 as sparse as array or RAD data, or have no positions (--allow-sparse lifts the rule on density)"
                    .into(),
            )),
        }
    }

    fn take_survey(&self, coverage: Coverage) -> Result<Survey> {
        self.begin_read()?;
        let selection = self.selection;
        let progress = self.session.progress("Finding the callable sequence", selection.rows());
        let mut survey = Survey::default();
        let mut spacing = Spacing::default();
        let mut skipped = 0u64;
        let mut close = |spacing: Spacing| match spacing.callable(coverage) {
            Some(callable) => {
                survey.order.push(spacing.chrom.clone());
                survey.contigs.insert(spacing.chrom, callable);
            }
            None => skipped += u64::from(spacing.records > 0),
        };
        self.read(Extents::COLUMNS, &ProgressBar::hidden(), Ok, |batch| {
            let extents = Extents::new(&batch)?;
            for (chrom, rows) in contig_runs(batch.texts("chrom")?) {
                if chrom != spacing.chrom {
                    let next =
                        Spacing { chrom: chrom.into(), excluded: selection.excluded(chrom), ..Spacing::default() };
                    close(std::mem::replace(&mut spacing, next));
                }
                rows.for_each(|row| spacing.add(&extents, row));
            }
            Ok(())
        })?;
        close(spacing);
        if let Some(same) = selection.surveys.iter().filter_map(OnceLock::get).find(|other| other.order == survey.order)
        {
            survey = same.clone();
        } else if !survey.contigs.is_empty() {
            let columns = [Extents::COLUMNS, Genotypes::COLUMNS, AlleleCounts::COLUMNS].concat();
            let mut total = Tally::new(selection);
            self.read(
                &columns,
                &progress,
                |batch| survey.tally(&batch, selection),
                |part| {
                    total.add(part);
                    Ok(())
                },
            )?;
            (survey.records, survey.profiles) = (total.records, total.profiles);
            survey.copies = total.copies;
            survey.diversity =
                total.diversity.into_iter().map(|(pi, records)| (pi as f64 / PI_SCALE, records)).collect();
        }
        drop(progress);
        if skipped > 0 && coverage != Coverage::Any && !survey.contigs.is_empty() {
            self.notice(format!(
                "the scans that need whole-genome data leave out {} with too little or too sparse sequence",
                plural(skipped, "contig")
            ));
        }
        Ok(survey)
    }
}
