//! The parts that an import writes, sorts and merges before the lake changes.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use arrow::array::RecordBatch;
use serde_json::json;

use super::census::{Census, RecordCounts};
use super::dispatch::GenotypeFile;
use super::reader::{Context, Observed};
use super::repeats::{DUPLICATE, Repeats};
use super::{limits, sort};
use crate::error::require;
use crate::flow::Emit;
use crate::lake::{
    ContigIndex, Lake, Manifest, Part, Provenance, Source, StoredFile, TableWriter, Units, WorkDir, fingerprint,
};
use crate::session::{compute, plural};
use crate::sites::without_phase;
use crate::table::{Columns, Table, UNPLACED, assemble, integers, segment};
use crate::{Error, Result, Session};

/// The next manifest, and the files that it needs.
pub(super) struct Staging<'a> {
    session: &'a Session,
    lake: &'a Lake,
    work: &'a WorkDir,
    pub next: Manifest,
    /// Of the files that were added or regrouped.
    pub records: RecordCounts,
    /// The number of files that the lake had before.
    earlier_sources: usize,
    /// Records marked as repeats since the start of the last file.
    repeats: u64,
    written: usize,
    /// Where each new file is, by its name in the lake.
    staged: HashMap<String, PathBuf>,
}

impl<'a> Staging<'a> {
    pub fn new(session: &'a Session, lake: &'a Lake, work: &'a WorkDir, next: Manifest) -> Self {
        let earlier_sources = next.sources.len();
        Self {
            session,
            lake,
            work,
            next,
            records: RecordCounts::default(),
            earlier_sources,
            repeats: 0,
            written: 0,
            staged: HashMap::new(),
        }
    }

    /// The next manifest, and each new file with its name in the lake.
    pub fn finish(self) -> (Manifest, Vec<(PathBuf, String)>) {
        let moves =
            self.next.files().into_iter().filter_map(|name| Some((self.staged.get(&name)?.clone(), name))).collect();
        (self.next, moves)
    }

    fn open(&self, name: String) -> Result<StoredFile> {
        self.staged.get(&name).map_or_else(|| self.lake.stored(&name), |path| StoredFile::open(path))
    }

    /// Writes what `fill` emits as a part, sorting it afterwards if it must.
    fn write(&mut self, fill: &mut dyn FnMut(Emit) -> Result<()>) -> Result<Part> {
        self.written += 1;
        let id = fingerprint(&(self.work.path().to_string_lossy(), self.written));
        let [sites, contigs] = ["sites", "contigs"].map(|kind| self.work.file(format!("{kind}-{id}")));
        let (mut writer, mut index) =
            (TableWriter::create(&sites, Table::Sites.schema(), None, &id)?, ContigIndex::default());
        let mut part = Part { id, sites: 0 };
        fill(&mut |batch| {
            index.observe(&batch)?;
            require!(
                index.contigs.len() <= limits::CONTIGS,
                "there are more than {} chromosomes or scaffolds",
                limits::CONTIGS
            );
            part.sites += batch.num_rows() as u64;
            writer.write(&batch)
        })?;
        writer.finish()?;
        if index.unsorted {
            return self.write_sorted(vec![StoredFile::open(&sites)?], index);
        }
        index.write(&contigs, &part.id)?;
        self.staged.extend([(part.sites_file(), sites), (part.contigs_file(), contigs)]);
        Ok(part)
    }

    fn write_sorted(&mut self, files: Vec<StoredFile>, order: ContigIndex) -> Result<Part> {
        let (session, _progress) = (self.session, self.session.progress("Sorting the records", 0));
        let mut sorted = sort::sorted(session, files, order, self.work.path())?;
        let mut check = sort::DuplicateCheck::new(self.next.sources.clone());
        let mut repeats = Repeats::default();
        let part = self.write(&mut |emit| {
            sorted.try_for_each(|batch| {
                let batch = batch?;
                check.observe(&batch)?;
                emit(repeats.mark(batch)?)
            })
        })?;
        self.repeats += repeats.marked;
        Ok(part)
    }

    /// Writes a part again, with each batch changed.
    fn rewrite(&mut self, part: &Part, mut change: impl FnMut(RecordBatch) -> Result<RecordBatch>) -> Result<Part> {
        let mut batches = self.open(part.sites_file())?.read_all()?;
        self.write(&mut |emit| batches.try_for_each(|batch| emit(change(batch?)?)))
    }

    /// Rewrites the stored parts for the new samples and populations.
    pub fn regroup(&mut self, before: &Manifest) -> Result<()> {
        let layout = self.next.cohort.layout(before.cohort.samples.iter().map(|sample| &sample.name));
        let mut census = Census::new(&self.next.cohort, 0);
        for (index, part) in before.parts.iter().enumerate() {
            let progress = self.session.progress("Regrouping the stored genotypes", part.sites);
            self.next.parts[index] = self.rewrite(part, |batch| {
                progress.inc(batch.num_rows() as u64);
                let batch = compute(|| layout.regroup(&batch, before.cohort.samples.len()))?;
                census.observe(&batch)?;
                Ok(batch)
            })?;
        }
        self.records.add(census.records);
        Ok(())
    }

    /// The number of the next file's first site.
    pub fn next_site(&self) -> u64 {
        self.next.sources.last().map_or(0, |source| source.first_site + source.sites)
    }

    /// Adds a file that has been read. A shard cannot know where the numbers of its file's sites and unplaced loci
    /// start, so they may shift.
    pub fn add(&mut self, mut source: Source, mut part: Part) -> Result<()> {
        let site_shift = self.next_site() as i64 - source.first_site as i64;
        let unplaced_shift = self.unplaced_before(&source);
        if site_shift != 0 || unplaced_shift != 0 {
            part = self.rewrite(&part, |batch| renumber(&batch, site_shift, unplaced_shift))?;
        }
        self.records.add(RecordCounts::of(&source));
        source.first_site = self.next_site();
        self.next.sources.push(source);
        self.next.parts.extend((part.sites > 0).then_some(part));
        Ok(())
    }

    /// The number from which a PLINK set's unplaced loci go on. A set that has no others may be a changed copy of one
    /// in the lake, which nothing else would show; it starts afresh, and so is refused for overlapping that one.
    fn unplaced_before(&self, source: &Source) -> i64 {
        let unplaced = |source: &Source| source.provenance.summary["unplaced"].as_i64().unwrap_or(0);
        let before = match unplaced(source) {
            0 => &[],
            count if count as u64 == source.sites => &self.next.sources[self.earlier_sources..],
            _ => &self.next.sources[..],
        };
        before.iter().map(unplaced).sum()
    }

    /// Keeps a file that has been read as a unit. Its record goes last, and so shows that the unit is whole.
    pub fn keep(&mut self, units: &Units, unit: &str, read: &(Source, Part)) -> Result<()> {
        for (kind, name) in [("sites", read.1.sites_file()), ("contigs", read.1.contigs_file())] {
            let kept = units.keep(&format!("{}-{kind}", read.1.id), &self.staged[&name])?;
            self.staged.insert(name, kept);
        }
        units.keep(unit, &self.work.write("record", &serde_json::to_vec(read)?)?).map(drop)
    }

    /// A kept unit, unless an interrupted commit has moved its files.
    pub fn resume(&mut self, units: &Units, unit: &str) -> Result<Option<(Source, Part)>> {
        let Some((source, part)) =
            units.has(unit).then(|| units.load::<(Source, Part)>(unit, self.work)).transpose()?
        else {
            return Ok(None);
        };
        for (kind, name) in [("sites", part.sites_file()), ("contigs", part.contigs_file())] {
            let unit = format!("{}-{kind}", part.id);
            if !units.has(&unit) {
                return Ok(None);
            }
            self.staged.insert(name, units.fetch(&unit, self.work)?);
        }
        Ok(Some((source, part)))
    }

    /// Reads a file into a part, and meanwhile takes its digest if that is not known.
    pub fn read(
        &mut self,
        file: &GenotypeFile,
        mut digest: Option<String>,
        context: Context,
    ) -> Result<(Source, Part)> {
        let (session, name, started, first_site) =
            (self.session, &file.input.name, chrono::Utc::now(), self.next_site());
        let progress = session.progress(format!("Importing {name}"), 0);
        let samples = file.header.samples.len();
        let mut observed = Observed::default();
        let mut census = Census::new(
            &self.next.cohort,
            if file.format.is_vcf() && context.layout.basis.is_calls() { samples } else { 0 },
        );
        let mut repeats = Repeats::default();
        self.repeats = 0;
        let mut part = self.write(&mut |emit| {
            let read = || {
                file.read(context, first_site as i64, &mut observed, &mut |batch| {
                    progress.inc(batch.num_rows() as u64);
                    census.observe(&batch)?;
                    emit(if file.format.marks_repeats() { repeats.mark(batch)? } else { batch })
                })
            };
            let (read, taken) = compute(|| rayon::join(read, || digest.take().map_or_else(|| file.digest(), Ok)));
            read?;
            taken.map(|taken| digest = Some(taken))
        })?;
        drop(progress);
        let repeats = self.repeats + repeats.marked;
        let Observed { removed, phase_sets, unplaced, notes } = observed;

        if samples > 1
            && context.options.calls.missing_as.is_none()
            && census.calls.lacks_reference_calls(removed.total())
        {
            return Err(Error::in_file(
                name,
                "many calls are missing and hardly any is 0/0, as when samples that were called one by one are merged; \
                 every frequency would be wrong",
                "call the samples jointly, or take ./. as 0/0 with --missing-as reference; --missing-as unknown takes the \
                 file as it is",
            ));
        }
        // GATK phases a few neighbours and writes the rest with `/`, which already keeps them from being haplotypes.
        let short_blocks = phase_sets.short_blocks().filter(|_| census.calls.is_mostly_phased());
        if short_blocks.is_some() {
            let lake_samples = self.next.cohort.samples.len();
            part = self.rewrite(&part, |batch| without_phase(&batch, lake_samples))?;
        }

        let filter = &context.options.calls;
        let set_missing =
            |count: u64, why: &str| (count > 0).then(|| format!("set {} to missing: {why}", plural(count, "call")));
        let notices = [
            (part.sites == 0).then(|| "it has no records".into()),
            (file.header.samples.is_empty() && file.header.pools == 0).then(|| "it has no samples".into()),
            set_missing(removed.zero_depth, "0/0 with no reads (--keep-zero-depth keeps them)"),
            set_missing(removed.unknown_allele, "an allele index beyond the ALT list"),
            set_missing(removed.low_gq, "low GQ"),
            set_missing(removed.depth + removed.relative_depth, "depth out of range"),
            (filter.reads_depth() && !removed.seen[0])
                .then(|| "no call has a DP, so the depth filter did nothing".into()),
            (filter.min_gq.is_some() && !removed.seen[1]).then(|| "no call has a GQ, so --min-gq did nothing".into()),
            (repeats > 0).then(|| {
                let records = plural(repeats, "record");
                format!("gave the FILTER {DUPLICATE:?} to {records} with the position and alleles of an earlier one, so that each variant counts once")
            }),
            short_blocks.map(|calls| {
                let calls = plural(calls, "heterozygous call");
                format!("stored the calls as unphased, since their phase holds only within blocks (PS) of about {calls}")
            }),
        ];
        notices
            .into_iter()
            .flatten()
            .chain(notes)
            .for_each(|notice: String| session.notice(format!("{name}: {notice}")));

        let sites = part.sites;
        let summary = json!({
            "format": file.format,
            "sites": sites,
            "samples": samples,
            "calls_removed": removed,
            "records": census.records,
            "duplicates": repeats,
            "unplaced": unplaced,
        });
        let provenance = Provenance::since(started, json!(context.options), session.seed, summary);
        Ok((
            Source { name: name.clone(), fingerprint: digest.unwrap_or_default(), first_site, sites, provenance },
            part,
        ))
    }

    /// Sorts together the parts whose positions interleave on a chromosome.
    pub fn merge_overlaps(&mut self) -> Result<ContigIndex> {
        loop {
            let index = ContigIndex::read(self.next.parts.iter().map(|part| self.open(part.contigs_file())))?;
            let mut tangled = BTreeSet::new();
            for contig in &index.contigs {
                for pair in contig.spans.windows(2).filter(|pair| pair[1].first_pos <= pair[0].last_pos) {
                    require!(
                        contig.name != UNPLACED,
                        "the lake already has loci without positions; import such files together, in one command, or into a new lake with --lake"
                    );
                    tangled.extend([pair[0].part, pair[1].part]);
                }
            }
            let Some(&first) = tangled.first() else { return Ok(index) };
            let files =
                tangled.iter().map(|&part| self.open(self.next.parts[part].sites_file())).collect::<Result<_>>()?;
            let merged = self.write_sorted(files, index)?;
            tangled.iter().rev().for_each(|&part| drop(self.next.parts.remove(part)));
            self.next.parts.insert(first, merged);
        }
    }
}

fn renumber(batch: &RecordBatch, site_shift: i64, unplaced_shift: i64) -> Result<RecordBatch> {
    let chroms = batch.texts("chrom")?;
    let shifted = |(row, pos): (usize, &i64)| pos + if chroms.value(row) == UNPLACED { unplaced_shift } else { 0 };
    let positions: Vec<i64> = batch.integers("pos")?.iter().enumerate().map(shifted).collect();
    let columns = [
        ("site", integers(batch.integers("site")?.iter().map(|site| site + site_shift))),
        ("bin", integers(positions.iter().enumerate().map(|(row, &pos)| segment(chroms.value(row), pos)))),
        ("pos", integers(positions)),
    ];
    assemble(Table::Sites.schema(), batch, &columns)
}
