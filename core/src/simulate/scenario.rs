//! Distributions of replicates: the classes and their priors.

use std::fmt;
use std::str::FromStr;

use std::cell::Cell;

use rand::RngExt;
use serde::{Deserialize, Serialize};

pub use super::flaws::fill_missing;

use super::flaws::Flaws;
use super::landscape::Hotspots;
use super::sequential::{self, Walk};
use super::{Deme, Demography, Genealogy, Landscape, Mode, Region, SelectedAllele, simulate};
use crate::kernel::random::{Stream, stream};
use crate::require;
use crate::{Error, Haplotypes, Result};

/// Above this `4 N r L` a replicate would take minutes, since time grows with its square.
const MAX_RHO: f64 = 2e5;
const MAX_THETA: f64 = 2e6;
const MAX_HAPLOTYPES: usize = 20_000;
/// The gamma shape of the rates in blocks; log-uniform between replicates.
const HOTSPOT_SHAPE: Range = Range(0.05, 1.0);
const ONGOING_FREQUENCY: Range = Range(0.5, 0.9);

/// What happened at the centre of a replicate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Class {
    Neutral,
    /// A sweep from a new mutation
    Hard,
    /// A sweep from standing variation
    Soft,
    /// A hard sweep 100 to 500 kb to one side
    LinkedHard,
    /// A soft sweep 100 to 500 kb to one side
    LinkedSoft,
    /// A hard sweep that stopped short of fixation
    Partial,
    /// Heterozygote advantage
    Overdominance,
    /// A hard sweep that is still under way, at a frequency of 0.5 to 0.9
    Ongoing,
}

impl Class {
    pub const THREE: [Self; 3] = [Self::Neutral, Self::Hard, Self::Soft];

    pub fn name(self) -> &'static str {
        ["neutral", "hard", "soft", "linked-hard", "linked-soft", "partial", "overdominance", "ongoing"][self as usize]
    }
}

/// A value, or a range to draw from. Written `0.05` or `0.005,0.5`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Range(pub f64, pub f64);

impl Range {
    pub(super) fn uniform(self, rng: &mut Stream) -> f64 {
        self.0 + (self.1 - self.0) * rng.random::<f64>()
    }

    fn log_uniform(self, rng: &mut Stream) -> f64 {
        self.0 * (self.1 / self.0).powf(rng.random())
    }

    /// Log-uniform over any run of indices, and far more evenly than random draws: the steps are of the golden ratio.
    pub(crate) fn spread(self, index: u64) -> f64 {
        self.0 * (self.1 / self.0).powf(((index % (1 << 20)) as f64 * 0.618_033_988_749_895).fract())
    }

    fn within(self, low: f64, high: f64) -> bool {
        low <= self.0 && self.0 <= self.1 && self.1 <= high
    }
}

impl FromStr for Range {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = |(low, high): (&str, &str)| Some(Self(low.trim().parse().ok()?, high.trim().parse().ok()?));
        // A hyphen may also be an exponent's sign, so each one is tried.
        let hyphens = text.match_indices('-').map(|(at, _)| (&text[..at], &text[at + 1..]));
        let splits =
            text.split_once([',', ':']).into_iter().chain(text.split_once("..")).chain([(text, text)]).chain(hyphens);
        splits.filter_map(parse).next().ok_or_else(|| "expected a number, or LOW,HIGH".into())
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{},{}", self.0, self.1)
    }
}

/// Everything that a replicate is drawn from. The default is the Trendsetter paper's constant-size setting.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scenario {
    pub haplotypes: usize,
    /// Replicates take these in turn.
    pub histories: Vec<Demography>,
    pub mutation_rate: f64,
    pub recombination_rate: f64,
    /// Draw each replicate's rate from an exponential with that mean, truncated at three times the mean.
    pub vary_recombination: bool,
    /// Multiply each replicate's rate by a factor in this range; log-uniform.
    #[serde(default)]
    pub recombination_factor: Option<Range>,
    /// Vary the rate within each replicate too, between blocks of this many bases, from nearly evenly to as in human hotspots.
    pub hotspot_block: Option<f64>,
    /// Log-uniform.
    pub selection: Range,
    /// Generations since the allele reached its present frequency; uniform.
    pub fixation_time: Range,
    /// Of soft sweeps; uniform.
    pub start_frequency: Range,
    /// Of partial sweeps; uniform.
    pub end_frequency: Range,
    /// Linked sweeps lie 1 to 5 times this many bases from the centre.
    pub linked_step: f64,
    /// The share of SNPs lost, in ten equal runs.
    pub missing_snps: f64,
    /// The share of calls that are missing, and filled as the classifier fills them.
    pub missing_calls: f64,
    /// SNPs whose rarer allele has fewer copies are lost.
    pub min_minor_count: usize,
    /// The share of the singletons that are lost, as in calling and imputation; uniform between replicates.
    #[serde(default)]
    pub lost_singletons: Range,
    /// The chance that an individual's phase switches at a heterozygous SNP; uniform between replicates.
    #[serde(default)]
    pub phase_switches: Range,
}

impl Default for Scenario {
    fn default() -> Self {
        Self {
            haplotypes: 100,
            histories: vec![Demography::constant(10_000.0)],
            mutation_rate: 1.25e-8,
            recombination_rate: 1e-8,
            vary_recombination: false,
            recombination_factor: None,
            hotspot_block: None,
            selection: Range(0.005, 0.5),
            fixation_time: Range(0.0, 1200.0),
            start_frequency: Range(0.01, 0.1),
            end_frequency: Range(0.75, 0.75),
            linked_step: 100_000.0,
            missing_snps: 0.0,
            missing_calls: 0.0,
            min_minor_count: 1,
            lost_singletons: Range::default(),
            phase_switches: Range::default(),
        }
    }
}

/// One replicate's parameters, and its random stream.
#[derive(Clone, Debug)]
pub struct Draw<'a> {
    scenario: &'a Scenario,
    history: &'a Demography,
    pub recombination_rate: f64,
    hotspot_shape: f64,
    flaws: Flaws,
    /// Its position counts from the region's centre.
    pub selection: Option<SelectedAllele>,
    rng: Stream,
}

impl Scenario {
    pub fn validate(&self) -> Result<()> {
        require!((2..=MAX_HAPLOTYPES).contains(&self.haplotypes), "--haplotypes must be from 2 to {MAX_HAPLOTYPES}");
        require!(!self.histories.is_empty(), "a scenario needs a size history");
        require!(
            self.mutation_rate > 0.0 && self.mutation_rate < 0.01,
            "--mutation-rate must be above 0 and under 0.01 a base and generation"
        );
        require!(
            (0.0..0.01).contains(&self.recombination_rate),
            "--recombination-rate must be from 0 to under 0.01 a base and generation"
        );
        require!(
            self.recombination_factor.is_none_or(|factor| factor.within(1e-3, 100.0)),
            "--recombination-factor must be from 0.001 to 100, the lower bound first"
        );
        require!(self.hotspot_block.is_none_or(|block| block >= 1.0), "--hotspots must be at least one base");
        require!(
            self.selection.within(1e-9, 10.0),
            "--selection must be above 0 and at most 10, the lower bound first"
        );
        require!(
            self.fixation_time.within(0.0, 1e9),
            "--fixation-time must be from 0 to 1e9 generations, the lower bound first"
        );
        require!(
            self.start_frequency.within(0.0, 0.99),
            "--start-frequency must be from 0 to 0.99, the lower bound first"
        );
        require!(self.end_frequency.within(0.01, 1.0), "--end-frequency must be from 0.01 to 1, the lower bound first");
        require!(
            (0.0..=0.9).contains(&self.missing_snps) && (0.0..=0.9).contains(&self.missing_calls),
            "a missing share must be from 0 to 0.9"
        );
        require!(
            self.lost_singletons.within(0.0, 1.0) && self.phase_switches.within(0.0, 0.5),
            "--lost-singletons must be from 0 to 1 and --phase-switches from 0 to 0.5, the lower bound first"
        );
        require!(2 * self.min_minor_count <= self.haplotypes, "the least minor count is over half of the haplotypes");
        Ok(())
    }

    /// Whether [`Draw::outwards`] can simulate it.
    pub fn suits_outwards(&self) -> bool {
        self.haplotypes <= sequential::MAX_HAPLOTYPES && self.missing_snps == 0.0
    }

    /// Draws the parameters of a class's replicate `index`.
    pub fn draw(&self, class: Class, seed: u64, index: u64) -> Draw<'_> {
        let mut rng = stream(seed, class.name(), index);
        let mut recombination_rate =
            self.recombination_rate * self.recombination_factor.map_or(1.0, |it| it.spread(index));
        if self.vary_recombination {
            recombination_rate *= -(rng.random::<f64>() * (-3f64).exp_m1()).ln_1p();
        }
        let sweep = |start_frequency, end_frequency| Some(Mode::Sweep { start_frequency, end_frequency });
        let mode = match class {
            Class::Neutral => None,
            Class::Hard | Class::LinkedHard => sweep(0.0, 1.0),
            Class::Soft | Class::LinkedSoft => sweep(self.start_frequency.uniform(&mut rng), 1.0),
            Class::Partial => sweep(0.0, self.end_frequency.uniform(&mut rng)),
            Class::Ongoing => sweep(0.0, ONGOING_FREQUENCY.uniform(&mut rng)),
            Class::Overdominance => Some(Mode::Overdominance),
        };
        let position = match class {
            Class::LinkedHard | Class::LinkedSoft => {
                f64::from(rng.random_range(1..=5)) * if rng.random() { self.linked_step } else { -self.linked_step }
            }
            _ => 0.0,
        };
        let (strength, end_time) = (self.selection.log_uniform(&mut rng), self.fixation_time.uniform(&mut rng));
        let end_time = if class == Class::Ongoing { 0.0 } else { end_time };
        let selection = mode.map(|mode| SelectedAllele { position, strength, end_time, mode });
        let history = &self.histories[(index % self.histories.len() as u64) as usize];
        Draw {
            scenario: self,
            history,
            recombination_rate,
            hotspot_shape: HOTSPOT_SHAPE.log_uniform(&mut rng),
            flaws: Flaws::draw(self, &mut stream(seed, "flaws", index)),
            selection,
            rng,
        }
    }
}

impl Draw<'_> {
    /// Simulates a region of `length` bases.
    pub fn genealogy(&mut self, length: f64) -> Result<Genealogy> {
        let (landscape, level) = match self.scenario.hotspot_block {
            Some(block) => Landscape::with_hotspots(length, block, self.hotspot_shape, &mut self.rng),
            None => (Landscape::uniform(length), 1.0),
        };
        let region = Region {
            landscape,
            mutation_rate: self.scenario.mutation_rate,
            recombination_rate: self.recombination_rate * level,
        };
        let scale = 2.0 * self.history.first_coalescence(2, 0.0) * length;
        let (theta, rho) = (scale * region.mutation_rate, scale * region.recombination_rate);
        require!(
            length >= 1.0 && theta <= MAX_THETA && rho <= MAX_RHO,
            "cannot simulate {length:.0} bases, with 4NμL = {theta:.0} and 4NrL = {rho:.0}: the limits are {MAX_THETA} and {MAX_RHO}"
        );
        let selection =
            self.selection.map(|selection| SelectedAllele { position: selection.position + length / 2.0, ..selection });
        let deme = Deme { haplotypes: self.scenario.haplotypes, demography: self.history, selection };
        Ok(simulate(&region, deme, &mut self.rng))
    }

    /// The haplotypes of a genealogy as the scenario would observe them.
    pub fn observe(&mut self, genealogy: &Genealogy) -> Haplotypes {
        let (scenario, rng) = (self.scenario, &mut self.rng);
        let mut haplotypes = genealogy.haplotypes();
        haplotypes.retain(|_, row| self.flaws.observe(row, rng));
        self.flaws.switch_phase(&mut haplotypes, rng);
        let run = (scenario.missing_snps * haplotypes.snps() as f64 / 10.0).round() as usize;
        if run > 0 {
            let slack = haplotypes.snps().saturating_sub(10 * run);
            let mut starts: [usize; 10] = std::array::from_fn(|_| rng.random_range(0..=slack as u64) as usize);
            starts.sort_unstable();
            haplotypes
                .retain(|snp, _| !(0..10).any(|i| (starts[i] + i * run..starts[i] + (i + 1) * run).contains(&snp)));
        }
        haplotypes
    }

    /// Simulates a region with at least `snps` SNPs and `bases` bases on each side of its central SNP, whose index is
    /// returned too. The length follows from the parameters, so strong sweeps are kept; the rare short replicate is
    /// simulated again, longer, with the same parameters.
    pub fn around_centre(&mut self, snps: usize, bases: f64) -> Result<(Haplotypes, usize)> {
        let mut length = 2.0 * self.side_length(snps).max(bases * 1.01 + 1.0);
        for _ in 0..20 {
            let genealogy = self.genealogy(length)?;
            let haplotypes = self.observe(&genealogy);
            if let Some(focal) = haplotypes.nearest(length / 2.0).filter(|&f| f >= snps && f + snps < haplotypes.snps())
            {
                return Ok((haplotypes, focal));
            }
            length *= 1.5;
        }
        Err(Error::Invalid(format!("the scenario gives too few SNPs: {snps} are needed on each side of the centre")))
    }

    /// What [`Self::around_centre`] gives, many times faster, by the sequentially Markov coalescent. That takes up to 256
    /// haplotypes, and loses no runs of SNPs.
    pub fn outwards(&mut self, snps: usize, bases: f64) -> Result<(Haplotypes, usize)> {
        let scenario = self.scenario;
        require!(
            scenario.suits_outwards(),
            "the sequential coalescent takes at most {} haplotypes, and no missing SNPs",
            sequential::MAX_HAPLOTYPES
        );
        let walk = Walk {
            mutation_rate: scenario.mutation_rate,
            recombination_rate: self.recombination_rate,
            hotspots: scenario.hotspot_block.and_then(|block| Hotspots::new(block, self.hotspot_shape)),
            snps,
            bases,
        };
        let deme = Deme { haplotypes: scenario.haplotypes, demography: self.history, selection: self.selection };
        let (mut haplotypes, focal) = walk.simulate(deme, |row, rng| self.flaws.observe(row, rng), &mut self.rng)?;
        self.flaws.switch_phase(&mut haplotypes, &mut self.rng);
        Ok((haplotypes, focal))
    }

    /// Bases that should hold `snps` SNPs, with a margin that is wider where recombination averages over few trees.
    fn side_length(&self, snps: usize) -> f64 {
        let (scenario, r) = (self.scenario, self.recombination_rate);
        // Beyond a few hundred haplotypes the total branch length hardly grows.
        let n = scenario.haplotypes.min(256);
        let rarest = (scenario.min_minor_count * n / scenario.haplotypes).max(1);
        let branches = visible_branches(self.history, n, rarest);
        let neutral = snps.max(1) as f64 / (scenario.mutation_rate * branches * (1.0 - scenario.missing_snps));
        let pair_time = self.history.first_coalescence(2, 0.0);
        let wanted = neutral * (1.2 + 0.8 / (1.0 + 0.2 * pair_time * r * neutral));
        let Some(SelectedAllele {
            strength,
            end_time,
            position,
            mode: Mode::Sweep { start_frequency, end_frequency: 1.0 },
        }) = self.selection
        else {
            return wanted;
        };
        // A lineage at distance d escapes the sweep with chance 1 − exp(−r d T), and k lineages hold SNPs in
        // proportion to ln k. What mutated since the sweep began is there at any distance.
        let rise = (pair_time * strength).max(2.0).ln() / strength;
        let escape_time = rise + if start_frequency > 0.0 { start_frequency * pair_time / 4.0 } else { 0.0 };
        let young = (n as f64 * (end_time + rise) / 2.0 / branches).min(0.3);
        let (mut side, mut held) = (0.0, 0.0);
        while held < wanted {
            let escaped = -(-r * (side - position.abs()).abs() * escape_time).exp_m1();
            let kept = (1.0 + (n as f64 - 1.0) * escaped).ln() / (n as f64).ln();
            let step = (wanted / 20.0).max(side / 20.0);
            held += step * (kept * (0.6 + 0.4 * escaped)).max(young).max(0.01);
            side += step;
        }
        side
    }
}

/// The expected length of the branches above `rarest` to `n − rarest` haplotypes. It takes time in `n²`, and is the same
/// for replicate after replicate, so each thread keeps its last answer.
fn visible_branches(history: &Demography, n: usize, rarest: usize) -> f64 {
    thread_local!(static LAST: Cell<Option<(Demography, [usize; 2], f64)>> = const { Cell::new(None) });
    let known = LAST.take().filter(|last| last.0 == *history && last.1 == [n, rarest]);
    let last = known
        .unwrap_or_else(|| (history.clone(), [n, rarest], history.branch_lengths(n)[rarest..=n - rarest].iter().sum()));
    let length = last.2;
    LAST.set(Some(last));
    length
}
