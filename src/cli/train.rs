//! `train`.

use std::path::PathBuf;

use crate::export::RowFormat;
use crate::export::write_model;
use crate::import::replicates::read_examples;
use crate::method::trendsetter::{Examples, Penalty, Settings, Trend, train};
use crate::simulate::scenario::{Class, Draw, Scenario};
use crate::{Error, Result, Session, compute};

use super::scenario::{ScenarioArgs, StatisticArgs, labelled_file};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A class and its replicates in ms format; repeat it for each. With none, replicates are simulated
    #[arg(long, value_name = "NAME=FILE", value_parser = labelled_file, conflicts_with_all = ["ScenarioArgs", "classes", "five_classes", "replicates"])]
    class: Vec<(String, PathBuf)>,
    /// The classes to simulate
    #[arg(long, value_enum, value_delimiter = ',', default_value = "neutral,hard,soft")]
    classes: Vec<Class>,
    /// Simulate neutral, hard, soft, linked-hard and linked-soft
    #[arg(long, conflicts_with = "classes")]
    five_classes: bool,
    /// Replicates to simulate for each class [default: 10000 for folded curves, else 1000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(10..=100_000))]
    replicates: Option<u64>,
    /// The order of the differences that are penalised [default: 1]
    #[arg(long, value_enum)]
    trend: Option<Trend>,
    /// The penalties on coefficients and on their differences [default: chosen by cross-validation]
    #[arg(long, value_name = "L1,L2", value_parser = penalties)]
    lambda: Option<Penalty>,
    /// Calibrate the probabilities by Platt scaling
    #[arg(long)]
    calibrate: bool,
    /// The model file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    statistics: StatisticArgs,
    #[command(flatten)]
    scenario: ScenarioArgs,
}

fn penalties(text: &str) -> Result<Penalty, &'static str> {
    let pair = text
        .split_once(',')
        .and_then(|(first, second)| Some(Penalty(first.trim().parse().ok()?, second.trim().parse().ok()?)));
    pair.ok_or("expected two numbers, such as 0.001,0.05")
}

pub fn run(session: &Session, args: &Args) -> Result<()> {
    if let Some(folder) = args.output.parent().filter(|folder| !folder.as_os_str().is_empty()) {
        folder.metadata().map_err(|source| Error::File { path: folder.into(), source })?;
    }
    // The paper's penalties are for whole curves.
    let statistics =
        args.statistics.statistics(if args.lambda.is_some() || args.trend.is_some() { "wide" } else { "default" })?;
    let folded = statistics.geometry.folded;
    let examples = if args.class.is_empty() {
        let (scenario, mut classes) = (args.scenario.scenario(Scenario::default().haplotypes)?, args.classes.clone());
        classes.extend([Class::LinkedHard, Class::LinkedSoft].into_iter().filter(|_| args.five_classes));
        classes.sort_by_key(|&class| class as usize);
        classes.dedup();
        let replicates = args.replicates.unwrap_or(if folded { 10_000 } else { 1000 });
        let simulator = if folded && scenario.suits_outwards() { Draw::outwards } else { Draw::around_centre };
        let progress = session.progress("Simulating", replicates * classes.len() as u64);
        compute(|| {
            Examples::simulate_by(simulator, statistics, &scenario, &classes, replicates, session.seed, &|| {
                progress.inc(1)
            })
        })?
    } else {
        read_examples(session, &statistics, &args.class)?
    };
    let settings = Settings { trend: args.trend.unwrap_or_default(), penalty: args.lambda, calibrate: args.calibrate };
    let progress = session.progress(
        if args.lambda.is_some() { "Training" } else { "Cross-validating and training" },
        settings.validation_fits(&examples.statistics),
    );
    let model = compute(|| train(examples, settings, &|| progress.inc(1)))?;
    drop(progress);
    write_model(&args.output, &model)?;
    let Some(validation) = &model.validation else { return Ok(()) };
    super::say(format!("Held-out replicates, with lambda = {},{}:", model.lambda.0, model.lambda.1))?;
    super::show(RowFormat::Table, super::evaluate::percentages(&model.classes, &validation.confusion)?)
}
