//! An import: files are read into staged parts, and the lake changes only once all of them are good.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use serde_json::json;

use super::call_filter::Removed;
use super::input::Input;
use super::reader::{Context, GenotypeFile, ImportOptions};
use super::{Format, cohort, index, limits, plink, sort};
use crate::error::require;
use crate::flow::Emit;
use crate::lake::{
    Cohort, ContigIndex, Lake, Manifest, Part, Provenance, Source, StoredFile, TableWriter, WorkDir, fingerprint,
};
use crate::session::{compute, plural};
use crate::table::{Table, UNPLACED};
use crate::{Error, Result, Session};

/// Adds genotype files to a lake, and regroups its samples if there is a population map. A file that the lake already
/// has is passed over. On any error the lake stays as it was.
pub fn import(
    session: &Session,
    lake: &mut Lake,
    paths: &[PathBuf],
    popmap: Option<&Path>,
    options: &ImportOptions,
) -> Result<()> {
    import_checked(session, lake, paths, popmap, options, &|_, _| Ok(()))
}

/// As [`import`], but only if `check` accepts the cohort that the lake would have: once before the long read, and
/// again, with the chromosomes, after it.
pub fn import_checked(
    session: &Session,
    lake: &mut Lake,
    paths: &[PathBuf],
    popmap: Option<&Path>,
    options: &ImportOptions,
    check: &dyn Fn(&Cohort, Option<&ContigIndex>) -> Result<()>,
) -> Result<()> {
    options.calls.validate()?;
    let (before, work) = (lake.manifest().clone(), lake.work_dir()?);
    let (files, digests) = open_new(session, &before, paths, options, work.path())?;
    require!(!files.is_empty() || !before.sources.is_empty(), "the lake has no genotypes yet; name a file to import");
    let cohort = cohort::extend(session, &before.cohort, &files, popmap)?;
    if files.is_empty() && cohort == before.cohort {
        return Ok(());
    }

    check(&cohort, None)?;
    let mut staging = Staging {
        session,
        lake,
        work: &work,
        next: Manifest { cohort, ..before.clone() },
        written: 0,
        staged: HashMap::new(),
    };
    if staging.next.cohort.members() != before.cohort.members()
        || staging.next.cohort.samples.len() != before.cohort.samples.len()
    {
        staging.regroup(&before)?;
    }
    let mean_depths = mean_depths(session, &files, options)?;
    let mut unplaced_before = 0;
    for (file, digest) in files.iter().zip(digests) {
        let means: Vec<f64> = file.header.names().filter_map(|name| mean_depths.get(name).copied()).collect();
        let layout = staging.next.cohort.layout(file.header.names());
        let sites =
            staging.add(file, digest, Context { layout: &layout, options, mean_depths: &means, unplaced_before })?;
        unplaced_before +=
            if [Format::Genepop, Format::Baypass, Format::Bayenv].contains(&file.format) { sites as i64 } else { 0 };
    }
    if let Some(region) = options.region.as_ref().filter(|_| !files.is_empty()) {
        let found = staging.next.sources[before.sources.len()..].iter().any(|source| source.sites > 0);
        require!(
            found,
            "no record lies in --region; check that the files name the chromosome {:?}, with or without \"chr\"",
            region.chrom
        );
    }
    let contigs = staging.merge_overlaps()?;
    check(&staging.next.cohort, Some(&contigs))?;

    let Staging { next, staged, .. } = staging;
    let names = next.parts.iter().flat_map(|part| [part.sites_file(), part.contigs_file()]);
    let moves: Vec<(PathBuf, String)> = names.filter_map(|name| Some((staged.get(&name)?.clone(), name))).collect();
    let stale = lake.commit(&moves, |manifest| {
        if (&manifest.cohort, &manifest.parts) != (&before.cohort, &before.parts) {
            return Err(Error::Lake(
                "another import changed the lake while this one ran\n  help: run this one again".into(),
            ));
        }
        *manifest = Manifest { results: std::mem::take(&mut manifest.results), ..next };
        Ok(())
    })?;
    if !stale.is_empty() {
        session.notice(format!(
            "removed {} made from the earlier data; `sweeplake scan` makes them again",
            plural(stale.len(), "result")
        ));
    }
    Ok(())
}

/// The files that the lake does not have yet, with their digests.
fn open_new(
    session: &Session,
    before: &Manifest,
    paths: &[PathBuf],
    options: &ImportOptions,
    scratch: &Path,
) -> Result<(Vec<GenotypeFile>, Vec<String>)> {
    let (mut files, mut digests) = (Vec::new(), Vec::new());
    for path in paths {
        let file = GenotypeFile::open(Input::locate(session, path, scratch)?, options)?;
        let digest = match (file.format, options.region.as_ref().and_then(|_| index::find(&file.input))) {
            (Format::Plink, _) => plink::digest(&file.input)?,
            // The point of an index is not to read the whole file.
            (_, Some(index)) => fingerprint(&(index.digest()?, file.header.names().collect::<Vec<_>>())),
            _ => file.input.digest()?,
        };
        let wanted = json!(options);
        let same = |source: &&Source| {
            source.fingerprint == digest && source.provenance.parameters["region"] == wanted["region"]
        };
        match before.sources.iter().find(same) {
            // With no filter named, the file is wanted as the lake has it.
            Some(source)
                if options.calls != Default::default() && source.provenance.parameters["calls"] != wanted["calls"] =>
            {
                return Err(Error::in_file(
                    &file.input.name,
                    "it is already in the lake, with other filters on its calls",
                    "import it into a new lake with --lake",
                ));
            }
            None if !digests.contains(&digest) => {
                files.push(file);
                digests.push(digest);
            }
            _ => session.notice(format!("{} is already imported", file.input.name)),
        }
    }
    Ok((files, digests))
}

/// Each sample's mean depth over all the files, if a filter needs it.
fn mean_depths<'a>(
    session: &Session,
    files: &'a [GenotypeFile],
    options: &ImportOptions,
) -> Result<HashMap<&'a String, f64>> {
    let mut sums: HashMap<&String, [f64; 2]> = HashMap::new();
    for file in files.iter().filter(|_| options.calls.relative_depth.is_some()) {
        let _progress = session.progress(format!("Measuring depth in {}", file.input.name), 0);
        for (name, [depth, calls]) in file.header.names().zip(compute(|| file.depths(options))?) {
            let sum = sums.entry(name).or_default();
            *sum = [sum[0] + depth, sum[1] + calls];
        }
    }
    Ok(sums.into_iter().map(|(name, [depth, calls])| (name, depth / calls)).collect())
}

/// The next manifest, and the files that it needs.
struct Staging<'a> {
    session: &'a Session,
    lake: &'a Lake,
    work: &'a WorkDir,
    next: Manifest,
    written: usize,
    /// Where each new file is, by its name in the lake.
    staged: HashMap<String, PathBuf>,
}

impl Staging<'_> {
    fn path(&self, name: String) -> PathBuf {
        self.staged.get(&name).cloned().unwrap_or_else(|| self.lake.root().join(name))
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
            return self.write_sorted(&[sites], index);
        }
        index.write(&contigs, &part.id)?;
        self.staged.extend([(part.sites_file(), sites), (part.contigs_file(), contigs)]);
        Ok(part)
    }

    fn write_sorted(&mut self, files: &[PathBuf], order: ContigIndex) -> Result<Part> {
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
    fn regroup(&mut self, before: &Manifest) -> Result<()> {
        let layout = self.next.cohort.layout(before.cohort.samples.iter().map(|sample| &sample.name));
        for (index, part) in before.parts.iter().enumerate() {
            let progress = self.session.progress("Regrouping the stored genotypes", part.sites);
            let mut batches = StoredFile::open(&self.path(part.sites_file()))?.read_all()?;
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

    /// Reads a file into a part, and returns its number of sites.
    fn add(&mut self, file: &GenotypeFile, digest: String, context: Context) -> Result<u64> {
        let (session, name, started) = (self.session, &file.input.name, chrono::Utc::now());
        let first_site = self.next.sources.last().map_or(0, |source| source.first_site + source.sites);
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
        self.next.sources.push(Source { name: name.clone(), fingerprint: digest, first_site, sites, provenance });
        self.next.parts.extend((sites > 0).then_some(part));
        Ok(sites)
    }

    /// Sorts together the parts whose positions interleave on a chromosome.
    fn merge_overlaps(&mut self) -> Result<ContigIndex> {
        loop {
            let index = ContigIndex::read(self.next.parts.iter().map(|part| self.path(part.contigs_file())))?;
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
            let files: Vec<PathBuf> =
                tangled.iter().map(|&part| self.path(self.next.parts[part].sites_file())).collect();
            let merged = self.write_sorted(&files, index)?;
            tangled.iter().rev().for_each(|&part| drop(self.next.parts.remove(part)));
            self.next.parts.insert(first, merged);
        }
    }
}
