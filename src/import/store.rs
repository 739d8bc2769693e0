//! An import: files are read into staged parts, and the lake changes only once all of them are good.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::dispatch::GenotypeFile;
use super::input::Input;
use super::reader::{Context, ImportOptions};
use super::staging::Staging;
use super::units::ImportUnits;
use super::{CallFilter, cohort, index, remembered};
use crate::error::require;
use crate::lake::{Cohort, ContigIndex, Lake, Manifest, Source, WorkDir, fingerprint};
use crate::session::{compute, plural};
use crate::{Error, Result, Session};

/// Decides whether the lake may have this cohort, and these chromosomes once they are known.
type Check<'a> = &'a dyn Fn(&Cohort, Option<&ContigIndex>) -> Result<()>;

/// Adds genotype files to a lake, and regroups its samples if there is a population map. A file that the lake already
/// has is passed over. On any error the lake stays as it was. A shard only reads its share of the files, as units.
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
    check: Check,
) -> Result<()> {
    let work = lake.work_dir()?;
    let inputs = paths.iter().map(|path| Input::locate(session, path, work.path())).collect::<Result<_>>()?;
    Import { session, work, popmap, options, check }.run(lake, inputs)
}

/// Imports what `write` puts in a file, and records it under `name`.
pub fn import_generated(
    session: &Session,
    lake: &mut Lake,
    name: &str,
    write: impl FnOnce(&Path) -> Result<()>,
) -> Result<()> {
    let work = lake.work_dir()?;
    let (path, options) = (work.file("generated"), &ImportOptions::default());
    write(&path)?;
    let mut input = Input::file(&path);
    input.name = name.into();
    Import { session, work, popmap: None, options, check: &|_, _| Ok(()) }.run(lake, vec![input])
}

struct Import<'a> {
    session: &'a Session,
    work: WorkDir,
    popmap: Option<&'a Path>,
    options: &'a ImportOptions,
    check: Check<'a>,
}

impl Import<'_> {
    fn run(&self, lake: &mut Lake, inputs: Vec<Input>) -> Result<()> {
        let session = self.session;
        let _claim = session
            .shard
            .is_none()
            .then(|| lake.claim("import", || session.notice("waiting for another import")))
            .transpose()?;
        let options = self.options.with_remembered(lake.manifest())?;
        let units = ImportUnits::open(lake, &options, session.shard)?;
        let result = self.stage_and_commit(lake, inputs, &options, &units);
        units.close(result.as_ref());
        result
    }

    /// `options` are those that were given, with the filters that the lake remembers.
    fn stage_and_commit(
        &self,
        lake: &mut Lake,
        inputs: Vec<Input>,
        options: &ImportOptions,
        units: &ImportUnits,
    ) -> Result<()> {
        let &Self { session, popmap, check, .. } = self;
        let before = lake.manifest().clone();
        let (files, digests) = open_new(session, &before, inputs, self.options, units)?;
        require!(
            !files.is_empty() || !before.sources.is_empty(),
            "the lake has no genotypes yet; name a file to import"
        );
        let cohort = cohort::extend(session, &before.cohort, &files, popmap, options)?;
        let is_overruled = |name| before.options.contains_key(name) || before.option_files.contains_key(name);
        if files.is_empty() && cohort == before.cohort && !(options.pool_sizes.is_some() && is_overruled("pool-sizes"))
        {
            // An import that was killed after its commit may have left stale files.
            return session.shard.map_or_else(|| lake.commit(&[], |_| Ok(())).map(drop), |_| Ok(()));
        }

        check(&cohort, None)?;
        if files.iter().any(|file| file.format.is_vcf()) {
            remembered::note_filters(session, &before, &self.options.calls, &options.calls);
        }
        let regrouped =
            cohort.members() != before.cohort.members() || cohort.samples.len() != before.cohort.samples.len();
        let mut staging = Staging::new(session, lake, &self.work, Manifest { cohort, ..before.clone() });
        if regrouped && session.shard.is_none() {
            staging.regroup(&before)?;
        }
        let mean_depths = mean_depths(session, &files, options)?;
        let mut unplaced_before = 0;
        for (index, (file, digest)) in files.iter().zip(digests).enumerate() {
            let means: Vec<f64> = file.header.names().filter_map(|name| mean_depths.get(name).copied()).collect();
            let unit =
                fingerprint(&(&digest, &file.input.name, file.format, &staging.next.cohort, &means, unplaced_before));
            // Loci without positions are numbered on from the files before, which a shard has not read.
            let unplaced = file.format.has_no_positions();
            if session.shard.is_some() && (unplaced || units.holding(&unit).next().is_some() || !units.is_mine(index)) {
                continue;
            }
            let read =
                match units.holding(&unit).find_map(|units| staging.resume(units, &unit).transpose()).transpose()? {
                    Some(read) => read,
                    None => {
                        let layout = staging.next.cohort.layout(file.header.names());
                        let read = staging.read(
                            file,
                            digest,
                            Context { layout: &layout, options, mean_depths: &means, unplaced_before },
                        )?;
                        if files.len() > 1 || session.shard.is_some() {
                            staging.keep(units.for_adding(), &unit, &read)?;
                        }
                        read
                    }
                };
            unplaced_before += if unplaced { read.0.sites as i64 } else { 0 };
            staging.add(read.0, read.1)?;
        }
        if session.shard.is_some() {
            return Err(Error::Deferred { fitted: true });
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

        staging.records.note_uncalled(session);
        let (next, moves) = staging.finish();
        let stale = lake.commit(&moves, |manifest| {
            if (&manifest.cohort, &manifest.parts) != (&before.cohort, &before.parts) {
                return Err(Error::Lake(
                    "another import changed the lake while this one ran\n  help: run this one again".into(),
                ));
            }
            (manifest.cohort, manifest.sources, manifest.parts) = (next.cohort, next.sources, next.parts);
            manifest.skipped.clear();
            if options.pool_sizes.is_some() {
                manifest.options.remove("pool-sizes");
                manifest.option_files.remove("pool-sizes");
            }
            if !files.is_empty() {
                options.calls.remember(manifest);
            }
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
}

/// The files that the lake does not have yet, with the digests that are needed beforehand.
fn open_new(
    session: &Session,
    before: &Manifest,
    inputs: Vec<Input>,
    options: &ImportOptions,
    units: &ImportUnits,
) -> Result<(Vec<GenotypeFile>, Vec<Option<String>>)> {
    let (mut files, mut digests) = (Vec::new(), Vec::new());
    // With nothing to compare it with, a digest waits until the file is read, so that the disk is read once.
    let is_first = inputs.len() == 1 && before.sources.is_empty() && options.region.is_none() && units.are_unused();
    for input in inputs {
        // A digest reads the whole file, so a shard takes none that it can do without. The publisher takes all.
        if session.shard.is_some() && before.sources.iter().any(|source| source.name == input.name) {
            continue;
        }
        let file = GenotypeFile::open(input, options)?;
        if is_first || !units.is_mine(files.len()) {
            files.push(file);
            digests.push(None);
            continue;
        }
        let digest = match options
            .region
            .as_ref()
            .filter(|_| file.format.is_vcf())
            .and_then(|_| index::announce(session, &file.input))
        {
            // The point of an index is not to read the whole file.
            Some(index) => fingerprint(&(index.digest()?, file.header.names().collect::<Vec<_>>())),
            None => file.digest()?,
        };
        let wanted = json!(options);
        let same = |source: &&Source| {
            source.fingerprint == digest && source.provenance.parameters["region"] == wanted["region"]
        };
        match before.sources.iter().find(same) {
            // With no filter named, the file is wanted as the lake has it.
            Some(source) if options.calls_over(&CallFilter::of(source))? != CallFilter::of(source) => {
                return Err(Error::in_file(
                    &file.input.name,
                    "it is already in the lake, with other filters on its calls",
                    "import it into a new lake with --lake",
                ));
            }
            None if !digests.iter().flatten().any(|other| *other == digest) => {
                files.push(file);
                digests.push(Some(digest));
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
