//! `lake.json`: what the lake holds, and how each piece was made. `schemas/lake.md` describes the file.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::outcome::{DEFAULT_RUN, Outcome};
use super::storage::Storage;
use crate::error::WithPath;
use crate::session::{closest, some_of};
use crate::sites::{Basis, Layout, Marks, Sex};
use crate::{Error, Result};

/// The version of the lake's format that this release writes.
pub const FORMAT_VERSION: u32 = 2;

/// A 128-bit digest of a value's JSON, in hexadecimal. It names files, so users' text never becomes a path.
pub fn fingerprint(value: &impl Serialize) -> String {
    let json = serde_json::to_vec(value).expect("fingerprinted values have text keys");
    format!("{:032x}", xxhash_rust::xxh3::xxh3_128(&json))
}

pub(super) fn is_fingerprint(text: &str) -> bool {
    text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub name: String,
    /// The population that its file gave it, which holds until there is a population map.
    pub file_population: String,
    pub population: Option<String>,
    /// As its file records it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sex: Option<Sex>,
}

/// The samples and their populations. Data that has only counts has populations and no samples.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cohort {
    pub samples: Vec<Sample>,
    pub populations: Vec<String>,
    /// The last population map given, as `(sample, population)`; it also groups samples that are imported later.
    pub popmap: Option<Vec<(String, String)>>,
    #[serde(default, skip_serializing_if = "Basis::is_calls")]
    pub basis: Basis,
    /// The gene copies in each population's pool; empty unless the basis is reads.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pool_sizes: Vec<u32>,
}

impl Cohort {
    pub fn has_only_counts(&self) -> bool {
        self.samples.is_empty() && !self.populations.is_empty()
    }

    /// The samples of each population.
    pub fn members(&self) -> Vec<Vec<usize>> {
        let index: HashMap<&String, usize> = self.populations.iter().zip(0..).collect();
        let mut members = vec![Vec::new(); self.populations.len()];
        for (sample, entry) in self.samples.iter().enumerate() {
            if let Some(&population) = entry.population.as_ref().and_then(|name| index.get(name)) {
                members[population].push(sample);
            }
        }
        members
    }

    /// The index of a population.
    pub fn population(&self, name: &str) -> Result<usize> {
        self.populations.iter().position(|known| known == name).ok_or_else(|| {
            let near = closest(name, self.populations.iter().map(String::as_str)).unwrap_or_default();
            Error::Invalid(format!(
                "there is no population {name:?}\n  help: the closest is {near:?}, among {}",
                some_of(&self.populations)
            ))
        })
    }

    /// The populations in a list such as `A,B`. A name that holds a comma works if it stands alone.
    pub fn parse_list(&self, list: &str) -> Result<Vec<usize>> {
        self.population(list)
            .map(|only| vec![only])
            .or_else(|_| list.split(',').map(|name| self.population(name.trim())).collect())
    }

    /// The layout of a file with these samples or pools, all of which the cohort has.
    pub fn layout<'a>(&self, samples: impl IntoIterator<Item = &'a String>) -> Layout {
        let pools = self.populations.iter().filter(|_| self.has_only_counts());
        let index: HashMap<&String, usize> =
            self.samples.iter().map(|sample| &sample.name).chain(pools).zip(0..).collect();
        let places = samples.into_iter().map(|name| index[name]).collect();
        match self.has_only_counts() {
            true => Layout::of_counts(self.populations.len(), places).with_basis(self.basis),
            false => Layout::new(self.samples.len(), &self.members(), places).with_basis(self.basis),
        }
    }
}

/// How something was made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Provenance {
    pub version: String,
    pub parameters: Value,
    pub seed: u64,
    pub started: String,
    pub seconds: f64,
    pub summary: Value,
}

impl Provenance {
    /// For work that began at `started` and ends now.
    pub fn since(started: chrono::DateTime<chrono::Utc>, parameters: Value, seed: u64, summary: Value) -> Self {
        let seconds = (chrono::Utc::now() - started).as_seconds_f64();
        let started = started.to_rfc3339_opts(chrono::SecondsFormat::Secs, true);
        Self { version: crate::VERSION.into(), parameters, seed, started, seconds, summary }
    }
}

/// An imported file. Its records are the sites numbered from `first_site`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub name: String,
    /// Of its content.
    pub fingerprint: String,
    pub first_site: u64,
    pub sites: u64,
    #[serde(flatten)]
    pub provenance: Provenance,
}

/// A sorted file of sites. Parts never overlap on a chromosome.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub id: String,
    pub sites: u64,
}

impl Part {
    pub fn sites_file(&self) -> String {
        format!("sites/{}.parquet", self.id)
    }

    pub fn contigs_file(&self) -> String {
        format!("contigs/{}.parquet", self.id)
    }
}

/// The lake's copy of a file that an option of the study names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OptionFile {
    /// As the user gave it.
    pub name: String,
    /// Its name in the lake. With neither this nor `content`, results were made with a file that the lake lacks.
    pub copy: Option<String>,
    /// A table that was recovered from a result of format 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<String>,
}

/// An analysis that the last scan found the data cannot support.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skipped {
    pub analysis: String,
    pub population: Option<String>,
    pub reason: String,
}

/// A file's size and its 128-bit XXH3 checksum.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seal {
    pub bytes: u64,
    pub xxh3: String,
}

impl Seal {
    /// `read` is asked for `block` bytes at a time.
    pub(super) fn of(bytes: u64, block: u64, read: impl Fn(Range<u64>) -> Result<bytes::Bytes>) -> Result<Self> {
        let mut hasher = xxhash_rust::xxh3::Xxh3::new();
        for start in (0..bytes).step_by(block as usize) {
            hasher.update(&read(start..bytes.min(start + block))?);
        }
        Ok(Self { bytes, xxh3: format!("{:032x}", hasher.digest128()) })
    }

    pub(super) fn of_file(path: &Path) -> Result<Self> {
        let (folder, name) =
            (Storage::Folder(path.parent().unwrap_or(path).into()), path.file_name().unwrap_or_default());
        // Blocks of this size stay in the cache.
        Self::of(path.metadata().at(path)?.len(), 256 << 10, |range| {
            Ok(folder.ranges(&name.to_string_lossy(), vec![range])?.swap_remove(0))
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub format_version: u32,
    #[serde(flatten)]
    pub cohort: Cohort,
    pub sources: Vec<Source>,
    pub parts: Vec<Part>,
    pub results: Vec<Outcome>,
    /// The study's options, by name. Later commands use them until the user changes or clears them.
    #[serde(default)]
    pub options: BTreeMap<String, Value>,
    /// Likewise those that name files.
    #[serde(default)]
    pub option_files: BTreeMap<String, Vec<OptionFile>>,
    /// What the last sample check asks of analyses. They outlast its tables, until the next check.
    #[serde(default)]
    pub marks: Marks,
    #[serde(default)]
    pub skipped: Vec<Skipped>,
    /// By the file's name in the lake.
    #[serde(default)]
    pub seals: BTreeMap<String, Seal>,
    /// How often the lake's lock was taken from a silent holder. Each epoch names its new files differently.
    #[serde(default)]
    pub epoch: u64,
}

impl Default for Manifest {
    fn default() -> Self {
        Self {
            format_version: FORMAT_VERSION,
            cohort: Cohort::default(),
            sources: Vec::new(),
            parts: Vec::new(),
            results: Vec::new(),
            options: BTreeMap::new(),
            option_files: BTreeMap::new(),
            marks: Marks::default(),
            skipped: Vec::new(),
            seals: BTreeMap::new(),
            epoch: 0,
        }
    }
}

impl Manifest {
    pub(super) fn parse(json: &[u8], path: &Path) -> Result<Self> {
        let damaged = |error: serde_json::Error| Error::Lake(format!("{} is damaged: {error}", path.display()));
        let json: Value = serde_json::from_slice(json).map_err(damaged)?;
        if let Some(version) = json["format_version"].as_u64().filter(|&version| version > FORMAT_VERSION.into()) {
            return Err(Error::Lake(format!(
                "{} has format version {version}, and this release reads up to {FORMAT_VERSION}\n  help: upgrade sweeplake",
                path.display()
            )));
        }
        let mut manifest: Self = serde_json::from_value(json).map_err(damaged)?;
        if manifest.format_version == 1 {
            super::format_1::complete(&mut manifest);
        }
        Ok(manifest)
    }

    /// Every current file.
    pub fn files(&self) -> BTreeSet<String> {
        let parts = self.parts.iter().flat_map(|part| [part.sites_file(), part.contigs_file()]);
        let copies = self.option_files.values().flatten().filter_map(|file| file.copy.clone());
        parts.chain(copies).chain(self.results.iter().flat_map(|outcome| outcome.files.clone())).collect()
    }

    fn samples_of<'a>(&'a self, population: Option<&'a str>) -> impl Iterator<Item = &'a Sample> + Clone {
        self.cohort
            .samples
            .iter()
            .filter(move |sample| population.is_none() || sample.population.as_deref() == population)
    }

    /// Changes when the genotypes do, or the members of this population, or with `None` those of any.
    pub fn stored_fingerprint(&self, population: Option<&str>) -> String {
        let sources: Vec<_> =
            self.sources.iter().map(|source| (&source.fingerprint, &source.provenance.parameters)).collect();
        let members: Vec<_> = self.samples_of(population).map(|sample| (&sample.name, &sample.population)).collect();
        let stored = fingerprint(&(sources, members, population.is_none().then_some(&self.cohort.populations)));
        if self.cohort.basis.is_calls() {
            stored
        } else {
            fingerprint(&(stored, self.cohort.basis, &self.cohort.pool_sizes))
        }
    }

    /// As [`Self::stored_fingerprint`], but it also changes with the marks that bear on those samples.
    pub fn data_fingerprint(&self, population: Option<&str>) -> String {
        let stored = self.stored_fingerprint(population);
        match self.marks.bearing_on(self.samples_of(population).map(|sample| &sample.name)) {
            Some(marks) => fingerprint(&(stored, marks)),
            None => stored,
        }
    }

    /// What analyses do for these marks, and whether the lake has changed since they were made.
    pub fn notices_of(&self, marks: &Marks) -> Vec<String> {
        let mut notices = marks.notices();
        if !notices.is_empty() && marks.checked != self.stored_fingerprint(None) {
            notices
                .push("the lake has changed since its samples were checked; `sweeplake qc` checks them again".into());
        }
        notices
    }

    pub fn outcome(&self, analysis: &str, run: &str, population: Option<&str>) -> Option<&Outcome> {
        self.results
            .iter()
            .find(|known| (&*known.analysis, &*known.run, known.population.as_deref()) == (analysis, run, population))
    }

    /// The results that the views and the report show.
    pub fn shown(&self) -> impl Iterator<Item = &Outcome> + Clone {
        self.results.iter().filter(|outcome| outcome.is_shown())
    }

    /// The results of other analyses than `reader` that have rows in one of these tables.
    pub fn providers<'a>(&'a self, reader: &'a str, tables: &'a [String]) -> impl Iterator<Item = &'a Outcome> {
        let provides = move |outcome: &&Outcome| tables.iter().any(|table| outcome.provides(table));
        self.results.iter().filter(move |outcome| outcome.analysis != reader).filter(provides)
    }

    /// Removes and returns the results made from other data, or from other results than the lake now has.
    pub(super) fn drop_stale(&mut self) -> Vec<Outcome> {
        let mut data = HashMap::new();
        for outcome in &self.results {
            let population = outcome.depends_on().map(String::from);
            data.entry(population).or_insert_with(|| self.data_fingerprint(outcome.depends_on()));
        }
        let mut stale = Vec::new();
        loop {
            let present: HashSet<&String> = self.results.iter().map(|outcome| &outcome.fingerprint).collect();
            let is_current = |outcome: &Outcome| {
                let same_data =
                    outcome.data.is_empty() || outcome.data == data[&outcome.depends_on().map(String::from)];
                let unchanged = |other: &Outcome| match outcome.needs.contains(&other.fingerprint) {
                    true => other.set_aside.is_none(),
                    false => other.set_aside.is_some() || (other.run != DEFAULT_RUN && other.run != outcome.run),
                };
                same_data
                    && outcome.needs.iter().all(|need| present.contains(need))
                    && (outcome.reads.is_empty() || self.providers(&outcome.analysis, &outcome.reads).all(unchanged))
            };
            let mut current = self.results.iter().map(is_current).collect::<Vec<_>>().into_iter();
            let before = stale.len();
            stale.extend(self.results.extract_if(.., |_| current.next() == Some(false)));
            if stale.len() == before {
                return stale;
            }
        }
    }
}
