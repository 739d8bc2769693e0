//! The samples that a selection counts, and for how many gene copies.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use arrow::array::RecordBatch;
use serde_json::{Value, json};

use super::{Piece, Reader, Selection};
use crate::engine::filter::SiteFilter;
use crate::engine::{Context, Thresholds};
use crate::lake::{Cohort, ContigIndex, Lake, StoredFile, fingerprint};
use crate::method::likelihoods::Inbreeding;
use crate::session::{plural, some_of};
use crate::sites::{Basis, CohortSnps, Inheritance, Marks, OneCopy, Recount, Uncertain, UncertainGenotypes};
use crate::{Result, Session};

/// The name of the filter that leaves out sex-linked sequence.
const SEX_LINKED: &str = "sex_linked";
/// The search for inbred samples reads windows of at most this many rows and calls, spread over the autosomes.
const PROBE_ROWS: usize = 2048;
const PROBE_CALLS: usize = 1 << 20;
/// It ends when all populations are plainly outbred, when it has this many windows and SNPs, or at [`MAX_PROBES`].
const ENOUGH_PROBES: usize = 16;
const ENOUGH_SNPS: usize = 10_000;
const MAX_PROBES: usize = 256;
/// PLINK's numbers for X: 19 in pigs and cats, and at most 96.
const LOWEST_X: u32 = 19;
const HIGHEST_X: u32 = 96;

#[derive(Debug)]
pub(super) struct Samples {
    /// As the lake has it, with the excluded samples in their populations.
    pub stored: Arc<Cohort>,
    /// The chosen populations, with any that the marks leave empty.
    chosen: Vec<usize>,
    marks: Marks,
    one_copy: Vec<usize>,
    /// Marks that a scan's fit has made, for the runner to apply.
    proposed: Mutex<Option<Marks>>,
}

impl Samples {
    pub fn new(stored: Arc<Cohort>, chosen: Vec<usize>) -> Self {
        Self { stored, chosen, marks: Marks::default(), one_copy: Vec::new(), proposed: Mutex::default() }
    }
}

/// By their names, and by PLINK's numbers: X follows the last autosome, Y follows X, and MT is two later. A number is
/// X if some samples have fewer copies of it than others, and that is not so of the first chromosome.
pub(super) fn inheritance(contigs: &ContigIndex, files: &[StoredFile]) -> Result<Vec<Inheritance>> {
    let mut kinds = Inheritance::of_names(contigs.contigs.iter().map(|contig| contig.name.as_str()));
    let numbered = |code: u32| contigs.place(&code.to_string());
    let has_mixed_ploidy = |contig: usize| -> Result<bool> {
        // The ends may be pseudoautosomal.
        let span = &contigs.contigs[contig].spans[0];
        let middle = span.rows.start.midpoint(span.rows.end);
        let row = files[span.part].read(&["absent"], middle..middle + 1)?.next().transpose()?;
        Ok(row.is_some_and(|row| row.column(0).null_count() == 0))
    };
    let last = contigs.contigs.iter().filter_map(|contig| contig.name.parse::<u32>().ok()).max().unwrap_or(0);
    let Some(first) = numbered(1).filter(|_| !kinds.contains(&Inheritance::X)) else { return Ok(kinds) };
    for code in LOWEST_X.max(last.saturating_sub(3))..=last.min(HIGHEST_X) {
        if numbered(code).map_or(Ok(false), has_mixed_ploidy)? && !has_mixed_ploidy(first)? {
            for (after, kind) in [(0, Inheritance::X), (1, Inheritance::Y), (3, Inheritance::Organelle)] {
                numbered(code + after).into_iter().for_each(|contig| kinds[contig] = kind);
            }
            break;
        }
    }
    Ok(kinds)
}

/// The inbred lines of a lake of likelihoods, from the same windows as those of calls.
fn inbred_by_likelihoods(
    session: &Session,
    reader: &Reader,
    probes: &[Piece],
    samples: usize,
    members: &[Vec<usize>],
) -> Result<Vec<usize>> {
    let mut inbreeding = Inbreeding::new(samples, members);
    let mut site = Uncertain::default();
    let mut snps = 0;
    for (count, probe) in (1usize..).zip(probes) {
        session.check_cancelled()?;
        for batch in reader.batches(vec![probe.clone()], UncertainGenotypes::COLUMNS, Vec::new()) {
            let (batch, _) = batch?;
            let stored = UncertainGenotypes::new(&batch)?;
            for row in 0..batch.num_rows() {
                stored.load(row, &mut site);
                if !site.likelihoods.is_empty() {
                    inbreeding.add(&site.likelihoods);
                    snps += 1;
                }
            }
        }
        if inbreeding.all_outbred() || (count >= ENOUGH_PROBES && snps >= ENOUGH_SNPS) {
            break;
        }
    }
    Ok(inbreeding.lines())
}

impl Selection {
    /// What the sample check asks of this selection.
    pub fn marks(&self) -> &Marks {
        &self.samples.marks
    }

    /// The inbred lines and pseudo-haploid samples. Counts have one copy of each, and genotypes are as written.
    pub fn one_copy(&self) -> &[usize] {
        &self.samples.one_copy
    }

    /// Of each contig.
    pub(crate) fn inheritance(&self) -> &[Inheritance] {
        &self.inheritance
    }

    /// The SNPs of a batch with [`CohortSnps::COLUMNS`], on contigs of some kinds.
    pub(crate) fn snps(&self, batch: &RecordBatch, wanted: impl Fn(Inheritance) -> bool) -> Result<CohortSnps> {
        CohortSnps::read(batch, self.cohort.samples.len(), |chrom| {
            let contig = self.contigs.place(chrom)?;
            Some((contig, self.inheritance()[contig])).filter(|&(_, kind)| wanted(kind))
        })
    }

    /// It looks at the whole lake, so that the answer does not depend on the selection. Outbred data take one window.
    pub(super) fn find_one_copy(&mut self, session: &Session) -> Result<()> {
        let cohort = &self.samples.stored;
        let samples = cohort.samples.len();
        if samples < 2 {
            return Ok(());
        }
        let filter = SiteFilter::new(cohort.clone(), Vec::new(), None, Thresholds::default());
        let reader = Reader { files: self.reader.files.clone(), filter, recount: None };
        let members = cohort.members();
        let probes = self.probes((PROBE_CALLS / samples).clamp(64, PROBE_ROWS));
        if cohort.basis == Basis::Likelihoods {
            self.samples.one_copy = inbred_by_likelihoods(session, &reader, &probes, samples, &members)?;
            return Ok(());
        }
        let mut seen = CohortSnps::new(samples);
        let mut found = OneCopy::default();
        for (count, probe) in (1usize..).zip(&probes) {
            session.check_cancelled()?;
            for batch in reader.batches(vec![probe.clone()], CohortSnps::COLUMNS, Vec::new()) {
                seen.extend(&self.snps(&batch?.0, Inheritance::is_autosomal)?, usize::MAX);
            }
            if count.is_power_of_two() || count == probes.len() {
                let is_diploid = |sample: &usize| seen.on_autosomes.of(*sample) == 2;
                let diploids: Vec<Vec<usize>> =
                    members.iter().map(|members| members.iter().copied().filter(is_diploid).collect()).collect();
                found = OneCopy::find(&seen.snps, &diploids);
                if found.all_outbred || (count >= ENOUGH_PROBES && seen.snps.len() >= ENOUGH_SNPS) {
                    break;
                }
            }
        }
        self.samples.one_copy = found.samples;
        Ok(())
    }

    /// Windows of autosomal rows, in an order that spreads any first few over the genome.
    fn probes(&self, rows: usize) -> Vec<Piece> {
        let autosomes = self.contigs.contigs.iter().zip(self.inheritance()).filter(|(_, kind)| kind.is_autosomal());
        let mut windows: Vec<Piece> = Vec::new();
        for span in autosomes.flat_map(|(contig, _)| &contig.spans) {
            for start in span.rows.clone().step_by(rows) {
                let end = span.rows.end.min(start + rows);
                match windows.last_mut() {
                    Some(last) if last.part == span.part && last.rows.end == start && last.rows.len() < rows / 2 => {
                        last.rows.end = end;
                    }
                    _ => windows.push(Piece { part: span.part, rows: start..end }),
                }
            }
        }
        let count = windows.len().min(MAX_PROBES);
        let mut turns: Vec<usize> = (0..count).collect();
        turns.sort_by_key(|turn| turn.reverse_bits());
        turns.into_iter().map(|turn| windows[turn * windows.len() / count].clone()).collect()
    }

    /// From now on it leaves out what these marks name. A population with no sample left is no longer chosen.
    pub(in crate::engine) fn apply(&mut self, marks: Marks) {
        let mut cohort = Cohort::clone(&self.samples.stored);
        let excluded = cohort.samples.iter_mut().filter(|sample| marks.excluded.contains_key(&sample.name));
        let excluded = excluded.filter_map(|sample| sample.population.take()).count();
        let members = cohort.members();
        let is_left = |&population: &usize| excluded == 0 || !members[population].is_empty();
        self.populations = self.samples.chosen.iter().copied().filter(is_left).collect();

        let samples = cohort.samples.len();
        let heterogametic: Vec<usize> =
            (0..samples).filter(|&sample| marks.heterogametic.contains(&cohort.samples[sample].name)).collect();
        let one_copy = &self.samples.one_copy;
        self.reader.recount = (excluded + one_copy.len() + heterogametic.len() > 0)
            .then(|| Arc::new(Recount::new(samples, &members, one_copy, &heterogametic, marks.hemizygous.clone())));

        self.cohort = Arc::new(cohort);
        let filter = &mut self.reader.filter;
        filter.choose(self.cohort.clone(), self.populations.clone());
        let masks = Arc::make_mut(&mut filter.masks);
        masks.retain(|(name, _)| *name != SEX_LINKED);
        if !marks.sex_linked.is_empty() {
            let by_chrom = marks.sex_linked.iter().map(|(chrom, held)| (chrom.clone(), held.iter().copied().collect()));
            masks.push((SEX_LINKED, by_chrom.collect()));
        }
        self.samples.marks = marks;
        self.counts = OnceLock::new();
        self.surveys = Default::default();
    }

    pub(in crate::engine) fn take_proposed(&self) -> Option<Marks> {
        self.samples.proposed.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    /// How the samples of one population, or of all the chosen, differ from the stored ones; `None` if they do not.
    pub(super) fn describe_samples(&self, population: Option<usize>) -> Option<Value> {
        let Samples { stored, chosen, marks, one_copy, .. } = &self.samples;
        if self.reader.recount.is_none() && marks.sex_linked.is_empty() {
            return None;
        }
        let members = stored.members();
        let populations = population.as_ref().map_or(&chosen[..], std::slice::from_ref);
        let own = || populations.iter().flat_map(|&population| &members[population]);
        let names = own().map(|&sample| &stored.samples[sample].name);
        let one_copy: Vec<_> = own().filter(|sample| one_copy.binary_search(sample).is_ok()).collect();
        let marked = marks.bearing_on(names.clone());
        (marked.is_some() || !one_copy.is_empty()).then(|| {
            json!({
                "excluded": names.filter(|&name| marks.excluded.contains_key(name)).count(),
                "one_copy": one_copy.len(),
                "digest": fingerprint(&(marked, one_copy)),
            })
        })
    }

    /// Says, once, who is left out and who counts for one copy.
    pub(crate) fn announce_samples(&self, session: &Session, lake: &Lake) {
        let mut notices = lake.manifest().notices_of(self.marks());
        let mut one_copy: BTreeMap<&String, usize> = BTreeMap::new();
        for population in self.one_copy().iter().filter_map(|&sample| self.cohort.samples[sample].population.as_ref()) {
            *one_copy.entry(population).or_default() += 1;
        }
        if !one_copy.is_empty() {
            notices.push(format!(
                "{} of {} have almost no heterozygous call, like inbred lines or pseudo-haploid data, so analyses count \
                 one gene copy for each",
                plural(one_copy.values().sum::<usize>(), "sample"),
                some_of(&Vec::from_iter(one_copy.into_keys()))
            ));
        }
        notices.into_iter().for_each(|notice| self.notice_once(session, notice));
    }
}

impl Context<'_> {
    /// In a scan's `fit`: replaces the study's marks, for the rest of this scan and for all later ones. With a result
    /// labelled `default` the lake keeps them, and withdraws the results that they change.
    pub fn mark(&self, marks: Marks) {
        *self.selection.samples.proposed.lock().unwrap_or_else(PoisonError::into_inner) = Some(marks);
    }
}
