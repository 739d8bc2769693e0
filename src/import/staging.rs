//! The parts that an import writes, sorts and merges before the lake changes.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use serde_json::json;

use super::call_filter::Removed;
use super::reader::{Context, GenotypeFile};
use super::{limits, sort};
use crate::Result;
use crate::Session;
use crate::error::require;
use crate::flow::Emit;
use crate::lake::{
    ContigIndex, Lake, Manifest, Part, Provenance, Source, StoredFile, TableWriter, Units, WorkDir, fingerprint,
};
use crate::session::{compute, plural};
use crate::table::{Columns, Table, UNPLACED, assemble, integers};

/// The next manifest, and the files that it needs.
pub(super) struct Staging<'a> {
    session: &'a Session,
    lake: &'a Lake,
    work: &'a WorkDir,
    pub next: Manifest,
    written: usize,
    /// Where each new file is, by its name in the lake.
    staged: HashMap<String, PathBuf>,
}

impl<'a> Staging<'a> {
    pub fn new(session: &'a Session, lake: &'a Lake, work: &'a WorkDir, next: Manifest) -> Self {
        Self { session, lake, work, next, written: 0, staged: HashMap::new() }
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
        self.write(&mut |emit| {
            sorted.try_for_each(|batch| {
                let batch = batch?;
                check.observe(&batch)?;
                emit(batch)
            })
        })
    }

    /// Rewrites the stored parts for the new samples and populations.
    pub fn regroup(&mut self, before: &Manifest) -> Result<()> {
        let layout = self.next.cohort.layout(before.cohort.samples.iter().map(|sample| &sample.name));
        for (index, part) in before.parts.iter().enumerate() {
            let progress = self.session.progress("Regrouping the stored genotypes", part.sites);
            let mut batches = self.open(part.sites_file())?.read_all()?;
            self.next.parts[index] = self.write(&mut |emit| {
                batches.try_for_each(|batch| {
                    let batch = batch?;
                    progress.inc(batch.num_rows() as u64);
                    emit(compute(|| layout.regroup(&batch, before.cohort.samples.len()))?)
                })
            })?;
        }
        Ok(())
    }

    /// The number of the next file's first site.
    pub fn next_site(&self) -> u64 {
        self.next.sources.last().map_or(0, |source| source.first_site + source.sites)
    }

    /// Adds a file that has been read. A shard cannot know where its file's site numbers start, so they may shift.
    pub fn add(&mut self, mut source: Source, mut part: Part) -> Result<()> {
        let shift = self.next_site() as i64 - source.first_site as i64;
        if shift != 0 {
            let mut batches = self.open(part.sites_file())?.read_all()?;
            let mut renumber = |emit: Emit| {
                batches.try_for_each(|batch| {
                    let batch = batch?;
                    let sites = integers(batch.integers("site")?.iter().map(|site| site + shift));
                    emit(assemble(Table::Sites.schema(), &batch, &[("site", sites)])?)
                })
            };
            part = self.write(&mut renumber)?;
        }
        source.first_site = self.next_site();
        self.next.sources.push(source);
        self.next.parts.extend((part.sites > 0).then_some(part));
        Ok(())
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

    /// Reads a file into a part.
    pub fn read(&mut self, file: &GenotypeFile, digest: String, context: Context) -> Result<(Source, Part)> {
        let (session, name, started, first_site) =
            (self.session, &file.input.name, chrono::Utc::now(), self.next_site());
        let (progress, mut removed) = (session.progress(format!("Importing {name}"), 0), Removed::default());
        let part = self.write(&mut |emit| {
            compute(|| {
                file.read(context, first_site as i64, &mut removed, &mut |batch| {
                    progress.inc(batch.num_rows() as u64);
                    emit(batch)
                })
            })
        })?;
        drop(progress);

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
        ];
        notices.into_iter().flatten().for_each(|notice: String| session.notice(format!("{name}: {notice}")));

        let sites = part.sites;
        let summary = json!({ "format": file.format, "sites": sites, "samples": file.header.samples.len(), "calls_removed": removed });
        let provenance = Provenance::since(started, json!(context.options), session.seed, summary);
        Ok((Source { name: name.clone(), fingerprint: digest, first_site, sites, provenance }, part))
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
