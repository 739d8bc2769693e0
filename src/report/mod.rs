//! The report, and figures for papers. Both show the results labelled `default`, and get them from `data`.
//!
//! The report is one HTML page that needs no other file and no network. Its text, tables and fixed figures are written
//! here, and its script draws the genome and the loci from data that the page holds.

mod data;
mod figure;
mod methods;
mod pack;
mod plot;

use std::collections::BTreeSet;
use std::path::PathBuf;

use minijinja::value::Serde;
use rayon::prelude::*;
use serde::Serialize;

pub(crate) use data::short;
use data::{Atlas, Loci, Scene, View};
use figure::population::{self, Population};
use figure::samples::{self, Samples};
use figure::scene::Style;
pub use figure::{Figure, Format, Paper};
use figure::{between, calibration, sharing};
use methods::{Methods, Status};
pub use plot::Plot;

use crate::method::loci::LEVEL;
use crate::session::plural;
use crate::table::SEGMENT_BP;
use crate::{Error, Lake, Query, Result};

/// The table has the significant loci up to `MOST_LISTED`, and others up to the rank `LISTED`.
const LISTED: usize = 500;
const MOST_LISTED: usize = 5000;
/// Likewise for the loci that have a close-up. The others open with the genome's own tracks.
const CLOSE_UPS: usize = 20;
const MOST_CLOSE_UPS: usize = 100;
/// The close-ups share about this many segments.
const CLOSE_SEGMENTS: f64 = 2e6;
/// The last close-ups are dropped until the page's data take no more bytes than this.
const MOST_PACKED: usize = 11_000_000;
/// A page with more points than this gives each population's segments without the position of their best site.
const EXACT_POINTS: usize = 1_000_000;
/// The loci that [`Report::figures`] draws.
const DRAWN: usize = 10;
const FILE: &str = "report.html";
/// Shows that a file is a report, and so may be replaced.
const MARK: &[u8] = b"<meta name=\"generator\" content=\"sweeplake";
/// The page's modules, each after those that it imports.
const SCRIPTS: [&str; 11] = [
    include_str!("page/data.js"),
    include_str!("page/dom.js"),
    include_str!("page/painter.js"),
    include_str!("page/strips.js"),
    include_str!("page/search.js"),
    include_str!("page/command.js"),
    include_str!("page/viewer.js"),
    include_str!("page/lead.js"),
    include_str!("page/table.js"),
    include_str!("page/locus.js"),
    include_str!("page/main.js"),
];

/// A lake's findings and figures.
#[derive(Debug, Serialize)]
pub struct Report {
    /// A sentence on how many loci are significant. It is empty in a lake without `loci`.
    pub verdict: String,
    version: &'static str,
    contents: String,
    names: Vec<String>,
    loci: Loci,
    kinds: BTreeSet<String>,
    has_genes: bool,
    has_tracks: bool,
    /// Whether there are more loci, and more fitted populations, than are shown.
    more_loci: bool,
    more_populations: bool,
    /// What the script reads, each by the identifier of its element.
    packed: Vec<(String, String)>,
    samples: Option<Samples>,
    calibration: Vec<Figure>,
    statuses: Vec<Status>,
    sharing: Vec<Figure>,
    structure: Vec<Figure>,
    clines: Vec<Figure>,
    populations: Vec<Population>,
    methods: Methods,
}

fn atlas(query: &Query) -> Result<Atlas<'_>> {
    Atlas::new(query, &format!("rank <= {LISTED} OR q_value <= {LEVEL}"), MOST_LISTED)
}

/// The genome, and then the best loci while the page has room for them.
fn views<'a>(atlas: &'a Atlas) -> Vec<View<'a>> {
    let mut segments = 0.0;
    let close = atlas.loci.list.iter().take(MOST_CLOSE_UPS).take_while(|locus| {
        let has_room = segments < CLOSE_SEGMENTS;
        segments +=
            atlas.series() as f64 * ((locus.window.to - locus.window.from) / SEGMENT_BP as f64).clamp(80.0, 1000.0);
        has_room && (locus.significant || locus.rank <= CLOSE_UPS)
    });
    [View::Genome].into_iter().chain(close.map(View::Locus)).collect()
}

fn packed(atlas: &Atlas, scenes: &[Scene]) -> Result<Vec<(String, String)>> {
    #[derive(Serialize)]
    struct Study<'a> {
        populations: &'a [String],
        genome: &'a data::Genome,
        genes: &'a [data::Gene],
        loci: &'a Loci,
    }
    let series = scenes.iter().flat_map(|scene| &scene.tracks).flat_map(|track| &track.series);
    let is_placed = atlas.genome.chromosomes.iter().all(|chromosome| chromosome.is_placed());
    let is_coarse = is_placed && series.map(|series| series.points.len()).sum::<usize>() > EXACT_POINTS;
    let pack_scene = |scene: &Scene| {
        let name = scene.locus.map_or("data-genome".into(), |rank| format!("data-locus-{rank}"));
        Ok((name, pack::scene(scene, is_coarse)?))
    };
    let mut packed = scenes.par_iter().map(pack_scene).collect::<Result<Vec<_>>>()?;
    let study =
        Study { populations: &atlas.populations, genome: &atlas.genome, genes: &atlas.genes, loci: &atlas.loci };
    packed.insert(0, ("data-study".into(), pack::value(&study)?));
    // The study, the genome and the best locus always stay.
    while packed.len() > 3 && packed.iter().map(|(_, text)| text.len()).sum::<usize>() > MOST_PACKED {
        packed.pop();
    }
    Ok(packed)
}

/// The modules as one script, since those within a page cannot import each other.
fn script() -> String {
    let mut is_import = false;
    let mut script = String::new();
    for line in SCRIPTS.iter().flat_map(|module| module.split_inclusive('\n')) {
        is_import |= line.starts_with("import ");
        if !is_import {
            script += line.strip_prefix("export ").unwrap_or(line);
        }
        is_import &= !line.contains(';');
    }
    script
}

impl Report {
    pub fn new(query: &Query) -> Result<Self> {
        let query = &*query.of_shown()?;
        let manifest = query.lake().manifest();
        let atlas = atlas(query)?;
        let scenes = atlas.scenes(&views(&atlas), None)?;
        let has_tracks = !scenes[0].tracks.is_empty();
        let packed = packed(&atlas, &scenes)?;
        drop(scenes);
        let populations = population::populations(query)?;
        let counts = [
            (manifest.parts.iter().map(|part| part.sites).sum(), "site"),
            (manifest.cohort.samples.len() as u64, "sample"),
            (manifest.cohort.populations.len() as u64, "population"),
        ];
        let counts = counts.iter().filter(|(count, _)| *count > 0).map(|&(count, noun)| plural(count, noun));
        Ok(Self {
            verdict: atlas.loci.verdict(query, &atlas.genome)?,
            version: crate::VERSION,
            contents: counts.collect::<Vec<_>>().join(", "),
            kinds: atlas.loci.list.iter().map(|locus| locus.kind.clone()).filter(|kind| !kind.is_empty()).collect(),
            has_genes: !atlas.genes.is_empty(),
            has_tracks,
            more_loci: atlas.loci.list.len() >= LISTED,
            more_populations: populations.len() == population::MAX_POPULATIONS,
            packed,
            samples: samples::check(query)?,
            calibration: calibration::figures(query)?,
            statuses: methods::statuses(manifest),
            sharing: [
                sharing::figures(query, &manifest.cohort.populations, Paper::default())?,
                between::sharing(query)?,
            ]
            .concat(),
            structure: between::structure(query)?,
            clines: if atlas.loci.have_q_values { Vec::new() } else { between::clines(query)? },
            methods: Methods::of(manifest),
            populations,
            names: atlas.populations,
            loci: atlas.loci,
        })
    }

    /// The page's fixed figures, after the genome and the first ten loci as `plot` draws them.
    pub fn figures(&self, query: &Query) -> Result<Vec<Figure>> {
        let query = &*query.of_shown()?;
        let atlas = atlas(query)?;
        let mut figures = Vec::new();
        for scene in atlas.scenes(&views(&atlas).into_iter().take(1 + DRAWN).collect::<Vec<_>>(), None)? {
            let name = scene.locus.map_or("genome".into(), |rank| format!("candidate-{rank}"));
            figures.extend(figure::scene::draw(&atlas, &scene, &name, Style::default())?);
        }
        let of_samples = self.samples.iter().flat_map(|samples| &samples.figures);
        let compared = [&self.calibration, &self.sharing, &self.structure, &self.clines].into_iter().flatten();
        let own = self.populations.iter().flat_map(|population| &population.figures);
        figures.extend(of_samples.chain(compared).chain(own).cloned());
        Ok(figures)
    }

    /// The template escapes everything but the figures, whose text is escaped as they are drawn, and the packed data.
    pub fn html(&self) -> Result<String> {
        let mut templates = minijinja::Environment::new();
        templates.add_global("style", include_str!("page/page.css"));
        templates.add_global("script", script());
        templates.add_filter("whole", |number: f64| indicatif::HumanCount(number as u64).to_string());
        templates.add_filter("hundredths", |number: f64| format!("{number:.2}"));
        templates.add_filter("short", short);
        let page = templates.render_named_str("page.html", include_str!("page/page.html"), Serde(self));
        page.map_err(|error| Error::Invalid(format!("the report could not be made: {error}")))
    }

    /// Writes `report.html` in the lake. Returns `None` if that would replace a file that is not a report.
    pub fn store(&self, lake: &Lake) -> Result<Option<PathBuf>> {
        let foreign = lake.read(FILE)?.is_some_and(|page| memchr::memmem::find(&page, MARK).is_none());
        (!foreign).then(|| lake.write(FILE, self.html()?.as_bytes())).transpose()
    }
}
