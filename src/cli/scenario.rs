//! The options that describe simulations and statistics, which several commands share.

use std::path::PathBuf;

use crate::error::require;
use crate::import::demes::read_deme;
use crate::method::trendsetter::{Geometry, StatisticSet};
use crate::simulate::Demography;
use crate::simulate::scenario::{Range, Scenario};
use crate::{Error, Result};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Scenario (the defaults are the Trendsetter paper's)")]
pub struct ScenarioArgs {
    /// Haplotypes in a sample [default: 100]
    #[arg(long, value_name = "N")]
    haplotypes: Option<usize>,
    /// A constant size, in diploids
    #[arg(long, default_value_t = 10_000.0, value_name = "N")]
    size: f64,
    /// A Demes file of size changes; with several, replicates take them in turn
    #[arg(long, value_name = "FILE", conflicts_with = "size")]
    demography: Vec<PathBuf>,
    /// The sampled deme, if a file has several; with several, replicates take them in turn
    #[arg(long, value_name = "NAME", requires = "demography")]
    deme: Vec<String>,
    /// Per base and generation
    #[arg(long, default_value = "1.25e-8", value_name = "RATE")]
    mutation_rate: f64,
    /// Per base and generation
    #[arg(long, default_value = "1e-8", value_name = "RATE")]
    recombination_rate: f64,
    /// Draw each replicate's rate from an exponential with that mean, truncated at three times it
    #[arg(long)]
    vary_recombination: bool,
    /// Multiply each replicate's rate by a log-uniform factor; `classify` trains on 0.1,6
    #[arg(long, value_name = "LOW,HIGH")]
    recombination_factor: Option<Range>,
    /// Also vary the rate between blocks of this many bases, from nearly evenly to as in human hotspots
    #[arg(long, value_name = "BASES", num_args = 0..=1, default_missing_value = "10000")]
    hotspots: Option<f64>,
    /// The advantage of one copy; a range is log-uniform
    #[arg(long, default_value_t = Scenario::default().selection, value_name = "S|LOW,HIGH")]
    selection: Range,
    /// Generations since the allele fixed, or reached its final frequency
    #[arg(long, default_value_t = Scenario::default().fixation_time, value_name = "T|LOW,HIGH")]
    fixation_time: Range,
    /// The frequency from which a soft sweep starts
    #[arg(long, default_value_t = Scenario::default().start_frequency, value_name = "F|LOW,HIGH")]
    start_frequency: Range,
    /// The frequency at which a partial sweep stops
    #[arg(long, default_value = "0.75", value_name = "F|LOW,HIGH")]
    end_frequency: Range,
    /// Lose this share of each replicate's SNPs, in ten runs
    #[arg(long, default_value_t = 0.0, value_name = "SHARE")]
    missing_snps: f64,
    /// Lose this share of the singletons
    #[arg(long, default_value = "0", value_name = "SHARE|LOW,HIGH")]
    lost_singletons: Range,
    /// The chance that an individual's phase switches at a heterozygous SNP
    #[arg(long, default_value = "0", value_name = "P|LOW,HIGH")]
    phase_switches: Range,
}

impl ScenarioArgs {
    /// `haplotypes` is the sample size unless one was given.
    pub fn scenario(&self, haplotypes: usize) -> Result<Scenario> {
        let demes: Vec<Option<&str>> =
            if self.deme.is_empty() { vec![None] } else { self.deme.iter().map(|name| Some(name.as_str())).collect() };
        let each = self.demography.iter().flat_map(|path| demes.iter().map(|&deme| read_deme(path, deme)));
        let (mut histories, effective): (Vec<Demography>, Vec<f64>) = each.collect::<Result<_>>()?;
        require!(effective.is_sorted_by(|a, b| a == b), "the demes differ in selfing_rate; simulate each by itself");
        if histories.is_empty() {
            histories.push(
                Demography::new([(0.0, self.size)])
                    .ok_or_else(|| Error::Invalid("--size must be at least 1".into()))?,
            );
        }
        let scenario = Scenario {
            haplotypes: self.haplotypes.unwrap_or(haplotypes),
            histories,
            mutation_rate: self.mutation_rate,
            recombination_rate: self.recombination_rate * effective.first().unwrap_or(&1.0),
            vary_recombination: self.vary_recombination,
            hotspot_block: self.hotspots,
            selection: self.selection,
            fixation_time: self.fixation_time,
            start_frequency: self.start_frequency,
            end_frequency: self.end_frequency,
            missing_snps: self.missing_snps,
            recombination_factor: self.recombination_factor,
            lost_singletons: self.lost_singletons,
            phase_switches: self.phase_switches,
            ..Scenario::default()
        };
        scenario.validate()?;
        Ok(scenario)
    }
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Statistics")]
pub struct StatisticArgs {
    /// default, sturdy, paper, unphased, nine, wide, shic, diploshic, or a list such as pi,r2,haplotypes:51
    #[arg(long, value_name = "SET")]
    stats: Option<String>,
    /// Points on each curve [default: 201; 110 for physical windows]
    #[arg(long, value_name = "N")]
    points: Option<usize>,
    /// SNPs between points
    #[arg(long, default_value_t = Geometry::default().stride, value_name = "SNPS")]
    stride: usize,
    /// SNPs in a window; odd
    #[arg(long, default_value_t = Geometry::default().window, value_name = "SNPS")]
    window: usize,
    /// Bases in a physical window
    #[arg(long, default_value_t = Geometry::default().window_bp, value_name = "BASES")]
    window_bp: f64,
}

impl StatisticArgs {
    /// `usual` is the set unless one was given.
    pub fn statistics(&self, usual: &str) -> Result<StatisticSet> {
        let mut set = StatisticSet::named(self.stats.as_deref().unwrap_or(usual))?;
        set.geometry = Geometry {
            points: self.points.unwrap_or(set.geometry.points),
            stride: self.stride,
            window: self.window,
            window_bp: self.window_bp,
            ..set.geometry
        };
        set.validate()?;
        Ok(set)
    }
}

/// Parses `NAME=FILE`.
pub fn labelled_file(text: &str) -> Result<(String, PathBuf), &'static str> {
    text.split_once('=')
        .filter(|(name, _)| !name.is_empty())
        .map(|(name, path)| (name.into(), path.into()))
        .ok_or("expected NAME=FILE")
}
