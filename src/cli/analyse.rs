//! `fst`, `env`, `power`, `tmrca`, `tsel` and `classify`.

use std::path::Path;

use sweeplake::analysis::env::PowerOptions;
use sweeplake::analysis::{Reuse, SelectionOptions, Status, Step, Study};
use sweeplake::export::RowFormat;
use sweeplake::{Error, Lake, Result, Session};

use super::workers::{WAITING, Workers};

#[derive(Debug, clap::Args)]
pub struct Args<Options: clap::Args> {
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    selection: SelectionOptions,
}

impl<Options: clap::Args> Args<Options> {
    /// Fails if the analysis could be done for no population.
    pub fn run(
        &self,
        (session, root, workers): (&Session, &Path, &Workers),
        analyse: impl FnOnce(&mut Study, &Options, Reuse) -> Result<Vec<Step>>,
    ) -> Result<()> {
        let mut lake = Lake::open(root)?;
        let mut study = Study::new(session, &mut lake, &self.selection)?;
        workers.make_units(session)?;
        let steps = analyse(&mut study, &self.options, Reuse::Identical)?;
        let lines = describe(&steps);
        if session.shard.is_some() {
            return lines.iter().try_for_each(super::say);
        }
        if steps.iter().all(|step| matches!(step.status, Status::Skipped(_))) {
            return Err(Error::Unsupported(lines.join("\n")));
        }
        lines.iter().filter(|_| !session.quiet).for_each(|line| eprintln!("{line}"));
        Ok(())
    }
}

#[derive(Debug, clap::Args)]
pub struct PowerArgs {
    #[arg(long, value_enum, default_value_t)]
    format: RowFormat,
    #[command(flatten)]
    options: PowerOptions,
    #[command(flatten)]
    selection: SelectionOptions,
}

pub fn power(session: &Session, root: &Path, args: &PowerArgs) -> Result<()> {
    super::show(args.format, Study::new(session, &mut Lake::open(root)?, &args.selection)?.power(&args.options)?)
}

/// A line for each analysis and outcome, naming the populations unless it holds for all.
pub fn describe(steps: &[Step]) -> Vec<String> {
    let mut groups: Vec<(&Step, Vec<&str>)> = Vec::new();
    for step in steps {
        let known =
            groups.iter().position(|(first, _)| (first.analysis, &first.status) == (step.analysis, &step.status));
        let at = known.unwrap_or_else(|| {
            groups.push((step, Vec::new()));
            groups.len() - 1
        });
        groups[at].1.extend(step.population.as_deref());
    }
    let line = |(step, populations): &(&Step, Vec<&str>)| {
        let alone = groups.iter().filter(|(other, _)| other.analysis == step.analysis).count() == 1;
        let who = if alone { String::new() } else { format!(" for {}", populations.join(", ")) };
        match &step.status {
            Status::Done => format!("{}: done{who}", step.analysis),
            Status::Current => format!("{}: already in the lake{who}", step.analysis),
            Status::Deferred { fitted: true } => format!("{}: this shard's part is done{who}", step.analysis),
            Status::Deferred { fitted: false } => {
                format!(
                    "{}{WAITING}{who} on another shard's fit; run this shard again when all have ended",
                    step.analysis
                )
            }
            Status::Skipped(reason) => format!("{}: skipped{who}: {reason}", step.analysis),
        }
    };
    groups.iter().map(line).collect()
}
