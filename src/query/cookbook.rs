//! The named queries of `sql/cookbook/`.
//!
//! A file's first line says what it answers. A line `-- $name = default: meaning` declares a parameter, which is a
//! number if its default is one, a list of the lake's populations if it is called `populations`, and otherwise text.

use std::collections::HashMap;

use super::quoted;
use crate::error::require;
use crate::lake::Cohort;
use crate::session::closest;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug)]
pub struct Recipe {
    pub name: &'static str,
    text: &'static str,
}

#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    pub name: &'static str,
    /// `None` if it must be set.
    pub default: Option<&'static str>,
    pub meaning: &'static str,
}

macro_rules! recipes {
    ($($name:literal),*) => { &[$(Recipe { name: $name, text: include_str!(concat!("../../sql/cookbook/", $name, ".sql")) }),*] };
}

pub const RECIPES: &[Recipe] = recipes![
    "agreement",
    "balancing",
    "candidate_genes",
    "convergent_loci",
    "covariate_sites",
    "excess_sharing",
    "fst_by_chromosome",
    "gene_evidence",
    "loci_shared_by",
    "private_sweeps",
    "shared_sweeps",
    "sharing_by_chance",
    "sharing_by_distance",
    "sweep_summary",
    "sweeps_by_covariate",
    "who_shares"
];

impl Recipe {
    pub fn named(name: &str) -> Result<Self> {
        RECIPES.iter().find(|recipe| recipe.name == name).copied().ok_or_else(|| {
            let near = closest(name, RECIPES.iter().map(|recipe| recipe.name)).unwrap_or_default();
            Error::Invalid(format!(
                "there is no query {name:?}\n  help: the closest is {near:?}; `sweeplake sql --list` shows all"
            ))
        })
    }

    /// What it answers.
    pub fn summary(&self) -> &'static str {
        self.text.lines().next().unwrap_or_default().trim_start_matches("-- ")
    }

    pub fn parameters(&self) -> impl Iterator<Item = Parameter> + use<> {
        self.text.lines().filter_map(|line| {
            let (declared, meaning) = line.strip_prefix("-- $")?.split_once(": ")?;
            let (name, default) =
                declared.split_once(" = ").map_or((declared, None), |(name, default)| (name, Some(default)));
            Some(Parameter { name, default, meaning })
        })
    }

    /// The statement, with each parameter as a literal.
    pub fn sql(&self, cohort: &Cohort, settings: &[(String, String)]) -> Result<String> {
        for (name, _) in settings {
            require!(
                self.parameters().any(|parameter| parameter.name == name),
                "{} has no parameter {name:?}",
                self.name
            );
        }
        let literal = |Parameter { name, default, meaning }| {
            let unset = || Error::Invalid(format!("{} needs --set {name}=VALUE: {meaning}", self.name));
            let value = settings
                .iter()
                .rfind(|setting| setting.0 == name)
                .map(|setting| setting.1.as_str())
                .or(default)
                .ok_or_else(unset)?;
            let number = |text: &str| text.trim().parse::<f64>().ok().filter(|number| number.is_finite());
            let literal = if name == "populations" {
                let names: Vec<String> =
                    cohort.parse_list(value)?.into_iter().map(|index| quoted(&cohort.populations[index])).collect();
                format!("[{}]", names.join(", "))
            } else if default.and_then(number).is_some() {
                format!("({})", number(value).ok_or_else(|| Error::Invalid(format!("{name} must be a number")))?)
            } else {
                quoted(value)
            };
            Ok((name, literal))
        };
        let literals: HashMap<&str, String> = self.parameters().map(literal).collect::<Result<_>>()?;
        let body: String = self.text.split_inclusive('\n').filter(|line| !line.starts_with("-- $")).collect();
        // One pass, so that a `$` in a value stays text.
        let mut pieces = body.split('$');
        let first = pieces.next().unwrap_or_default().to_owned();
        Ok(pieces.fold(first, |sql, piece| {
            let (name, rest) =
                piece.split_at(piece.find(|c: char| !c.is_ascii_lowercase() && c != '_').unwrap_or(piece.len()));
            sql + &literals[name] + rest
        }))
    }
}
