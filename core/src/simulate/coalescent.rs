//! Hudson's coalescent with recombination, structured by a selected allele.
//!
//! While the allele has frequency `x`, two lineages that carry it coalesce at rate `1/(2N x)`, two that do not at
//! `1/(2N (1 − x))`, and a mixed pair never. Crossovers fall over the hull of a lineage's material and the selected
//! site; the part cut off from the site takes a background at random.

use rand::RngExt;
use rand_distr::Exp1;

use super::genealogy::{Genealogy, Segment};
use super::landscape::{GRID, Landscape};
use super::lineages::{Lineage, Pool};
use super::trajectory::{Step, hold};
use super::{Demography, SelectedAllele};
use crate::kernel::random::Stream;

/// Each step of the allele's path changes the rarer allele by about a tenth of itself through drift.
const PATH_STEP: f64 = 0.02;

/// A stretch of chromosome. Rates are per base and generation.
#[derive(Clone, Debug, PartialEq)]
pub struct Region {
    pub landscape: Landscape,
    pub mutation_rate: f64,
    /// The mean over the region.
    pub recombination_rate: f64,
}

/// A sampled population.
#[derive(Clone, Copy, Debug)]
pub struct Deme<'a> {
    pub haplotypes: usize,
    pub demography: &'a Demography,
    pub selection: Option<SelectedAllele>,
}

/// The population from which all demes split, `time` generations ago.
#[derive(Clone, Copy, Debug)]
pub struct Split<'a> {
    pub time: f64,
    pub demography: &'a Demography,
}

/// Simulates a sample of at least two haplotypes from one population.
pub fn simulate(region: &Region, deme: Deme, rng: &mut Stream) -> Genealogy {
    simulate_split(region, &[deme], Split { time: f64::INFINITY, demography: deme.demography }, rng)
}

/// Simulates isolated demes, whose haplotypes follow one another in the result. Selection stops at the split.
pub fn simulate_split(region: &Region, demes: &[Deme], split: Split, rng: &mut Stream) -> Genealogy {
    let haplotypes = demes.iter().map(|deme| deme.haplotypes).sum();
    let mut process = Process::new(region, haplotypes, 2, rng);
    let (mut nodes, mut ancestors) = (0.., Vec::new());
    for deme in demes {
        process.time = 0.0;
        nodes.by_ref().take(deme.haplotypes).for_each(|node| process.sample(node, 0));
        if let Some(selection) = deme.selection {
            let site = region.landscape.point(selection.position);
            process.run_selection(&selection, site, deme.demography, split.time);
        }
        process.run(&hold(deme.demography, 0.0, process.time, split.time));
        ancestors.extend(process.pools[0].drain());
    }
    ancestors.into_iter().for_each(|lineage| process.admit(lineage, 0));
    process.time = split.time;
    process.run(&hold(split.demography, 0.0, split.time, f64::INFINITY));
    process.genealogy.finish()
}

pub(super) struct Process<'a> {
    pub genealogy: Genealogy,
    /// Per grid point and generation.
    pub crossover_rate: f64,
    /// Lineages without the selected allele, and with it. Demes that exchange lineages have such a pair each.
    pub pools: Vec<Pool>,
    /// The selected site, while it segregates.
    pub site: Option<i64>,
    pub time: f64,
    spare: Vec<Lineage>,
    pub rng: &'a mut Stream,
}

impl<'a> Process<'a> {
    pub fn new(region: &Region, haplotypes: usize, pools: usize, rng: &'a mut Stream) -> Self {
        Self {
            genealogy: Genealogy::new(haplotypes, region.landscape.clone(), region.mutation_rate, rng),
            crossover_rate: region.recombination_rate * region.landscape.length() / f64::from(GRID),
            pools: std::iter::repeat_with(Pool::default).take(pools).collect(),
            site: None,
            time: 0.0,
            spare: Vec::new(),
            rng,
        }
    }

    /// Starts the lineage of a sampled haplotype.
    pub fn sample(&mut self, node: u32, pool: usize) {
        let mut lineage = self.fresh();
        lineage.push(Segment { left: 0, right: GRID, node });
        self.admit(lineage, pool);
    }

    fn run_selection(&mut self, selection: &SelectedAllele, site: i64, demography: &Demography, until: f64) {
        let (frequency, end) = (selection.present_frequency(), selection.end_time.min(until));
        let mut steps = Vec::new();
        if frequency < 1.0 {
            steps = hold(demography, frequency, 0.0, end);
        } else {
            self.run(&hold(demography, 0.0, 0.0, end));
        }
        steps.extend(
            selection.draw_path(demography, PATH_STEP, self.rng).into_iter().take_while(|step| step.until <= until),
        );
        self.relabel(Some(site), frequency);
        self.run(&steps);
        // The allele had one origin.
        while self.pools[1].len() > 1 {
            self.coalesce(1);
        }
        self.relabel(None, 0.0);
    }

    fn relabel(&mut self, site: Option<i64>, frequency: f64) {
        self.site = site;
        let lineages: Vec<Lineage> = self.pools.iter_mut().flat_map(Pool::drain).collect();
        for lineage in lineages {
            let carrier = self.rng.random::<f64>() < frequency;
            self.admit(lineage, usize::from(carrier));
        }
    }

    /// Draws event times from the hazard integrated over the steps, so that a short step costs no random number.
    fn run(&mut self, steps: &[Step]) {
        let mut hazard: f64 = self.rng.sample(Exp1);
        for step in steps {
            let x = step.frequency;
            let pair_rates = [1.0 - x, x].map(|share| if share > 0.0 { 0.25 / (step.size * share) } else { 0.0 });
            loop {
                let [without, with] = [0, 1].map(|i| {
                    let lineages = self.pools[i].len() as i64 as f64;
                    lineages * (lineages - 1.0) * pair_rates[i]
                });
                let span = self.pools[0].total_span() + self.pools[1].total_span();
                let total = without + with + span as i64 as f64 * self.crossover_rate;
                if total <= 0.0 || hazard >= total * (step.until - self.time) {
                    hazard -= if total > 0.0 { total * (step.until - self.time) } else { 0.0 };
                    self.time = step.until;
                    break;
                }
                self.time += hazard / total;
                hazard = self.rng.sample(Exp1);
                let pick = self.rng.random::<f64>() * total;
                if pick < without + with {
                    self.coalesce(usize::from(pick >= without));
                } else {
                    let offset = self.rng.random_range(0..span);
                    self.cross_over(offset, x);
                }
            }
        }
    }

    /// An empty lineage. A new one has room for as many segments as most will hold.
    #[inline(always)]
    fn fresh(&mut self) -> Lineage {
        let mut lineage = self.spare.pop().unwrap_or_else(|| Lineage::with_capacity(64));
        lineage.clear();
        lineage
    }

    pub fn coalesce(&mut self, class: usize) {
        let pool = &mut self.pools[class];
        let mut other = pool.take(self.rng.random_range(0..pool.len() as u32) as usize);
        let index = self.rng.random_range(0..pool.len() as u32) as usize;
        let lineage = pool.lineage(index);
        self.genealogy.merge(&mut other, lineage, self.time, self.rng);
        self.spare.push(other);
        self.settle(index, class);
    }

    fn cross_over(&mut self, offset: u64, frequency: f64) {
        let beyond = offset.checked_sub(self.pools[0].total_span());
        let class = usize::from(beyond.is_some());
        let (index, point) = self.locate(class, beyond.unwrap_or(offset));
        let loose = self.cut(class, index, point);
        let background = self.site.is_some() && self.rng.random::<f64>() < frequency;
        self.admit(loose, usize::from(background));
    }

    /// The lineage and the point of the grid that lie `offset` into a pool's spans.
    #[inline(always)]
    pub fn locate(&mut self, class: usize, offset: u64) -> (usize, i64) {
        let pool = &mut self.pools[class];
        let (index, offset) = pool.locate(offset);
        (index, hull(pool.lineage(index), self.site).0 + offset as i64)
    }

    /// Cuts a lineage at a point, and returns the part that comes loose.
    #[inline(always)]
    pub fn cut(&mut self, class: usize, index: usize, point: i64) -> Lineage {
        let mut right = self.fresh();
        let left = self.pools[class].lineage(index);
        let cut = left.partition_point(|segment| i64::from(segment.right) <= point);
        right.extend_from_slice(&left[cut..]);
        let straddles = right.first().is_some_and(|first| i64::from(first.left) < point);
        left.truncate(cut + usize::from(straddles));
        if straddles {
            (left[cut].right, right[0].left) = (point as u32, point as u32);
        }
        // The part that holds the selected site stays.
        if self.site.is_some_and(|site| site >= point) {
            std::mem::swap(left, &mut right);
        }
        self.settle(index, class);
        right
    }

    /// Brings a pool up to date with a lineage that has changed.
    #[inline(always)]
    fn settle(&mut self, index: usize, class: usize) {
        let pool = &mut self.pools[class];
        if pool.lineage(index).is_empty() {
            self.spare.push(pool.take(index));
        } else {
            let (left, right) = hull(pool.lineage(index), self.site);
            pool.set_span(index, (right - left) as u64);
        }
    }

    #[inline(always)]
    pub fn admit(&mut self, lineage: Lineage, class: usize) {
        if lineage.is_empty() {
            self.spare.push(lineage);
        } else {
            let (left, right) = hull(&lineage, self.site);
            self.pools[class].push(lineage, (right - left) as u64);
        }
    }
}

#[inline(always)]
fn hull(lineage: &Lineage, site: Option<i64>) -> (i64, i64) {
    let (left, right) = (i64::from(lineage[0].left), i64::from(lineage[lineage.len() - 1].right));
    site.map_or((left, right), |site| (left.min(site), right.max(site)))
}
