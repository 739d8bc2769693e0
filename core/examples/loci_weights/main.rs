//! Fits the weights of `loci` to simulated species, and checks them on others. `verify/run loci` runs both.

mod arrays;
mod check;
mod fit;
mod places;
mod regression;
mod studies;
mod vcf;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use sweeplake_core::method::loci::arrays::Tail;
use sweeplake_core::method::loci::{Data, Model, Placing};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Task {
    /// Print `weights.tsv`, with the same terms and fresh values
    Fit,
    /// Print calibration and power on species that no weight was fitted to, and fail if a mark is missed
    Check,
    /// Print the species of --seed as a VCF
    Vcf,
}

#[derive(Parser)]
struct Options {
    task: Task,
    /// How many species; by default 480 to fit, and 120 to check
    #[arg(long)]
    species: Option<u64>,
    /// The first species' seed; by default 0 to fit, and 2000 to check
    #[arg(long)]
    seed: Option<u64>,
    /// Use this table of weights in place of the stored one
    #[arg(long)]
    weights: Option<PathBuf>,
    /// Keep the simulations in this folder, to try other terms quickly
    #[arg(long)]
    cache: Option<PathBuf>,
}

fn main() -> Result<ExitCode, Box<dyn std::error::Error>> {
    let options = Options::parse();
    let table = options.weights.map(std::fs::read_to_string).transpose()?;
    let tail = table.as_deref().and_then(Tail::parse).unwrap_or_else(Tail::stored);
    let placing = table.as_deref().and_then(Placing::parse).unwrap_or_else(Placing::stored);
    let models: Vec<Model> = match &table {
        Some(table) => Data::all().filter_map(|data| Model::parse(table, data)).collect(),
        None => Data::all().map(Model::of).collect(),
    };
    let seeds = |first: u64, count: u64| {
        let first = options.seed.unwrap_or(first);
        first..first + options.species.unwrap_or(count)
    };
    let cache = options.cache.as_deref();
    match options.task {
        Task::Fit => {
            let studies = studies::usual(seeds(0, 480), false, cache)?;
            print!("{}", Model::HEADER);
            let fitted: Vec<Model> = models.into_iter().map(|model| fit::fit(model, &studies)).collect();
            fitted.iter().for_each(|model| print!("{model}"));
            print!("{}", arrays::fit(seeds(0, 480)));
            // Every third seed gives one population.
            let long = studies::long(seeds(0, 480).map(|seed| 3 * seed), cache)?;
            let lone = fitted.iter().filter(|model| model.data == Data::PhasedOne);
            lone.for_each(|model| print!("{}", places::fit(model, &long)));
            Ok(ExitCode::SUCCESS)
        }
        Task::Vcf => {
            vcf::write(options.seed.unwrap_or(0), std::io::BufWriter::new(std::io::stdout().lock()))?;
            Ok(ExitCode::SUCCESS)
        }
        Task::Check => Ok(ExitCode::from(u8::from(!check::check(&models, tail, placing, seeds(2000, 120), cache)?))),
    }
}
