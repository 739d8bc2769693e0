//! The built-in scans. Each gives a subcommand, a step of `scan`, and a row of the report.

use clap::{ArgMatches, Args, Command, FromArgMatches};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    beta, classify, clr, divergence, diversity, env, factors, finemap, fst, h12, ihs, loci, pbs, qc, sharing, tmrca,
    tsel, xpehh,
};
use crate::engine::{Info, Scan, Study};
use crate::lake::Outcome;
use crate::{Error, Result};

/// In the order in which `scan` runs them.
pub static SCANS: &[Entry] = &[
    Entry::of::<qc::Qc>(),
    Entry::of::<fst::Fst>(),
    Entry::of::<env::Design>(),
    Entry::of::<factors::Structure>(),
    Entry::of::<factors::Associate>(),
    Entry::of::<diversity::Diversity>(),
    Entry::of::<tmrca::Tmrca>(),
    Entry::of::<tsel::Tsel>(),
    Entry::of::<classify::Classify>(),
    Entry::of::<ihs::Ihs>(),
    Entry::of::<xpehh::Xpehh>(),
    Entry::of::<h12::H12>(),
    Entry::of::<clr::Clr>(),
    Entry::of::<pbs::Pbs>(),
    Entry::of::<divergence::Divergence>(),
    Entry::of::<beta::Beta>(),
    Entry::of::<loci::Loci>(),
    Entry::of::<sharing::Sharing>(),
    Entry::of::<finemap::Finemap>(),
];

/// These belong to the study, which supplies them when a result is made again.
const STUDY_OPTIONS: [&str; 6] =
    ["covariates", "contrast", "pool_sizes", "mutation_rate", "recombination_rate", "genetic_map"];

/// A scan with a command of its own.
pub trait Builtin: Scan + Sized + 'static {
    type Options: Args + Default + Serialize;
    const INFO: Info;
    /// The line in `--help`.
    const ABOUT: &str;
    /// Arguments for the example in `--help`.
    const EXAMPLE: &str;
    /// Its name in `scan --only`.
    const GROUP: &str = Self::INFO.name;
    /// Whether `scan` runs it for its own sake. If not, it only renews a result that the lake has.
    const IN_SCAN: bool = true;

    /// Reads and checks all that the options name, so that a fault shows before any long work.
    fn new(study: &Study, options: &Self::Options) -> Result<Self>;

    /// Whether the study is of the design that it is for. If not, `scan` runs it only where `--only` names it.
    fn suits(_: &Study) -> bool {
        true
    }

    /// A result's parameters under the names of its options, where those differ.
    fn as_options(parameters: &Value) -> Value {
        parameters.clone()
    }
}

pub struct Entry {
    pub info: Info,
    pub about: &'static str,
    pub example: &'static str,
    pub group: &'static str,
    pub in_scan: bool,
    pub suits: fn(&Study) -> bool,
    /// Adds its options to a command.
    pub add_options: fn(Command) -> Command,
    /// The scan that such a command asks for.
    pub build: fn(&Study, &ArgMatches) -> Result<Box<dyn Scan>>,
    /// A result's options and the default ones, as JSON.
    options: fn(&Value) -> [Value; 2],
}

/// The options that a result was made with, where they are not the defaults.
#[derive(Debug, Default)]
pub(super) struct OwnOptions {
    pub words: Vec<String>,
    /// One names a file, of which the lake has only a digest.
    pub names_file: bool,
}

impl Entry {
    const fn of<B: Builtin>() -> Self {
        Self {
            info: B::INFO,
            about: B::ABOUT,
            example: B::EXAMPLE,
            group: B::GROUP,
            in_scan: B::IN_SCAN,
            suits: B::suits,
            add_options: B::Options::augment_args,
            build: |study, matches| {
                let options = B::Options::from_arg_matches(matches).map_err(|error| Error::Usage(error.to_string()))?;
                Ok(Box::new(B::new(study, &options)?))
            },
            options: |parameters| [B::as_options(parameters), json!(B::Options::default())],
        }
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        SCANS.iter().find(|entry| entry.info.name == name)
    }

    fn command(&self) -> Command {
        (self.add_options)(Command::new(self.info.name).no_binary_name(true))
    }

    pub(super) fn with_options(&self, study: &Study, words: &[String]) -> Result<Box<dyn Scan>> {
        (self.build)(
            study,
            &self.command().try_get_matches_from(words).map_err(|error| Error::Usage(error.to_string()))?,
        )
    }

    pub(super) fn own_options(&self, stored: &Outcome) -> OwnOptions {
        let [theirs, usual] = (self.options)(&stored.provenance.parameters["method"]);
        let mut own = OwnOptions::default();
        for option in self.command().get_arguments().filter(|option| !STUDY_OPTIONS.contains(&option.get_id().as_str()))
        {
            let id = option.get_id().as_str();
            let chosen = find(&theirs, id).filter(|&value| !value.is_null() && Some(value) != find(&usual, id));
            let Some((value, long)) = chosen.zip(option.get_long()) else { continue };
            let is_file =
                option.get_value_names().into_iter().flatten().any(|name| name.ends_with("FILE") || name == "BED");
            for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                own.names_file |= is_file;
                own.words.push(match value {
                    _ if is_file => format!("--{long}=FILE"),
                    Value::Bool(_) => format!("--{long}"),
                    Value::String(text) => format!("--{long}={text}"),
                    other => format!("--{long}={other}"),
                });
            }
        }
        own
    }
}

/// An option's value at any depth, since options are flattened on the command line and nested in JSON.
fn find<'a>(options: &'a Value, id: &str) -> Option<&'a Value> {
    let fields = options.as_object()?;
    match fields.get(id) {
        // An enum's variant that holds a value.
        Some(Value::Object(variant)) if variant.len() == 1 => variant.values().next(),
        Some(value) if !value.is_object() => Some(value),
        _ => fields.values().find_map(|value| find(value, id)),
    }
}
