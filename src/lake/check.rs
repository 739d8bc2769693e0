//! Verifies every file that the manifest lists.

use std::collections::BTreeMap;

use indicatif::ProgressBar;
use rayon::prelude::*;

use super::{Lake, Outcome, Seal, damaged};
use crate::{Error, Result};

/// What a check found.
#[derive(Debug, Default)]
pub struct Findings {
    pub files: usize,
    /// Each missing or damaged file, with what is wrong.
    pub faults: BTreeMap<String, String>,
    /// Files that an interrupted command left, and that a glob would read.
    pub strays: Vec<String>,
}

impl Lake {
    /// Compares each file with its checksum, or decodes it if the manifest has none.
    pub fn check(&mut self, progress: &ProgressBar) -> Result<Findings> {
        let names: Vec<String> = self.manifest.files().into_iter().collect();
        let mut findings =
            Findings { files: names.len(), faults: self.faults(&names, progress)?, strays: self.strays()? };
        // What looks like a fault may be a commit in progress. A lake that cannot be locked is read-only, and has none.
        if !(findings.faults.is_empty() && findings.strays.is_empty())
            && let Ok(_lock) = self.lock()
        {
            self.refresh()?;
            let again: Vec<String> =
                self.manifest.files().into_iter().filter(|name| findings.faults.contains_key(name)).collect();
            (findings.faults, findings.strays) = (self.faults(&again, progress)?, self.strays()?);
        }
        Ok(findings)
    }

    /// Withdraws the results that have a faulty file, and those made from them, and deletes strays. Returns them.
    pub fn repair(&mut self, findings: &Findings) -> Result<Vec<Outcome>> {
        let faulty = |outcome: &Outcome| outcome.files.iter().any(|name| findings.faults.contains_key(name));
        let mut withdrawn: Vec<Outcome> =
            self.manifest.results.iter().filter(|outcome| faulty(outcome)).cloned().collect();
        let stale = self.commit(&[], |manifest| {
            manifest.results.retain(|outcome| !withdrawn.contains(outcome));
            for file in manifest.option_files.values_mut().flatten() {
                file.copy.take_if(|copy| findings.faults.contains_key(copy));
            }
            Ok(())
        })?;
        withdrawn.extend(stale);
        Ok(withdrawn)
    }

    /// A failure to read is an error, and not a fault of the file.
    fn faults(&self, names: &[String], progress: &ProgressBar) -> Result<BTreeMap<String, String>> {
        let fault = |name: &String| {
            progress.inc(1);
            match self.verify(name) {
                Ok(()) => None,
                Err(Error::Lake(message)) if message.ends_with(super::REMEDY) => {
                    Some(Ok((name.clone(), message.trim_end_matches(super::REMEDY).trim_end().to_owned())))
                }
                Err(error) => Some(Err(error)),
            }
        };
        names.par_iter().filter_map(fault).collect()
    }

    fn verify(&self, name: &str) -> Result<()> {
        let (size, path) = (self.checked_size(name)?, self.storage.path(name));
        if let Some(seal) = self.manifest.seals.get(name) {
            let found = Seal::of(size, 4 << 20, |range| Ok(self.storage.ranges(name, vec![range])?.swap_remove(0)))?;
            return if found == *seal {
                Ok(())
            } else {
                Err(damaged(&path, "its checksum is not the one that was written"))
            };
        }
        if name.ends_with(".json") {
            let json = serde_json::from_slice::<serde_json::Value>(&self.read(name)?.unwrap_or_default());
            return json.map(drop).map_err(|error| damaged(&path, error));
        }
        self.stored(name)?.read_all()?.try_for_each(|batch| batch.map(drop))
    }
}
