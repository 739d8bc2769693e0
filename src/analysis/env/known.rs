//! The results of patterns of counts that were met lately. Rare alleles repeat a few patterns all along a genome.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use datafusion::common::HashMap;

use crate::method::bayenv::{Association, Counts, Scores};
use crate::method::cline::PValues;

/// For all the panels together.
const MEMORY: usize = 16 << 20;

/// All that a site's counts decide.
#[derive(Debug)]
pub(super) struct Pattern {
    pub minor_frequency: f64,
    pub scores: Scores,
    /// For a site that their null was not fitted to.
    pub p_values: Option<PValues>,
}

/// One panel's patterns. A result is the same whether it is remembered or not, so threads may share them in any order.
#[derive(Debug)]
pub(super) struct Known {
    /// When the first is full it replaces the second, from which a pattern that is met again returns.
    generations: Mutex<Generations>,
    capacity: usize,
}

type Generations = [HashMap<Box<Counts>, Arc<Pattern>>; 2];

impl Known {
    pub fn new(populations: usize, covariates: usize, panels: usize) -> Self {
        // With the table's slot, the allocator's headers and a p-value for each covariate.
        let bytes = size_of::<Pattern>() + 128 + 8 * populations + (size_of::<Association>() + 16) * covariates;
        Self { generations: Mutex::default(), capacity: MEMORY / (2 * panels * bytes) }
    }

    /// The results for distinct counts. `compute` is given those that are not known.
    pub fn get(&self, counts: &[&Counts], compute: impl FnOnce(&[&Counts]) -> Vec<Pattern>) -> Vec<Arc<Pattern>> {
        let found: Vec<Option<Arc<Pattern>>> = {
            let mut generations = self.lock();
            counts.iter().map(|counts| self.recall(&mut generations, counts)).collect()
        };
        let missing = counts.iter().zip(&found).filter(|(_, found)| found.is_none());
        let missing: Vec<&Counts> = missing.map(|(counts, _)| *counts).collect();
        let computed = compute(&missing);
        let mut generations = self.lock();
        let mut new = missing.into_iter().zip(computed).map(|(counts, pattern)| {
            let pattern = Arc::new(pattern);
            self.keep(&mut generations, counts.into(), pattern.clone());
            pattern
        });
        found.into_iter().filter_map(|found| found.or_else(|| new.next())).collect()
    }

    fn lock(&self) -> MutexGuard<'_, Generations> {
        self.generations.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn recall(&self, generations: &mut Generations, counts: &Counts) -> Option<Arc<Pattern>> {
        generations[0].get(counts).cloned().or_else(|| {
            let (counts, pattern) = generations[1].remove_entry(counts)?;
            self.keep(generations, counts, pattern.clone());
            Some(pattern)
        })
    }

    fn keep(&self, generations: &mut Generations, counts: Box<Counts>, pattern: Arc<Pattern>) {
        if generations[0].len() >= self.capacity {
            generations.swap(0, 1);
            generations[0].clear();
        }
        generations[0].insert(counts, pattern);
    }
}
