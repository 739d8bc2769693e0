//! Each population's fitted history, and how far its classifier can be trusted.

use serde::Serialize;

use super::Figure;
use super::heatmap::Heatmap;
use super::panel::{Axis, GREYS, Mark, Panel, Point, Ticks};
use crate::lake::Outcome;
use crate::method::trendsetter::{Evaluation, Model};
use crate::report::data::rows::{Row, select};
use crate::{Query, Result};

/// Figures for more populations than this would swell the page.
pub const MAX_POPULATIONS: usize = 30;
const WIDTH: u32 = 260;
const HEIGHT: u32 = 180;

#[derive(Debug, Serialize)]
pub struct Population {
    pub name: String,
    pub figures: Vec<Figure>,
}

/// The populations that have a history or a classifier.
pub fn populations(query: &Query) -> Result<Vec<Population>> {
    let manifest = query.lake().manifest();
    let fitted = |name: &&String| {
        ["tmrca", "classify"]
            .iter()
            .any(|analysis| manifest.outcome(analysis, "default", Some(name)).is_some_and(Outcome::is_shown))
    };
    let names: Vec<&String> = manifest.cohort.populations.iter().filter(fitted).take(MAX_POPULATIONS).collect();
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let tables = [
        "SELECT population, source, start_time, size FROM histories ORDER BY source, start_time",
        "SELECT population, summary, x, observed, simulated FROM sweep_fit ORDER BY summary, x",
        "SELECT population, true_class, class, replicate, probability FROM classifier_checks ORDER BY replicate",
    ];
    let tables: Vec<Vec<Row>> = tables.iter().map(|sql| select(query, sql)).collect::<Result<_>>()?;
    let population = |(number, name): (usize, &String)| {
        let [epochs, fit, checks] =
            [0, 1, 2].map(|table| tables[table].iter().filter(|row| row.texts[0] == *name).collect::<Vec<_>>());
        let files = manifest.outcome("classify", "default", Some(name)).into_iter().flat_map(|outcome| &outcome.files);
        let json = files
            .filter(|file| file.starts_with("models/"))
            .find_map(|file| query.lake().read(file).transpose())
            .transpose()?;
        let mut figures: Vec<Figure> = history(&epochs)?.into_iter().collect();
        figures.extend(fit.chunk_by(|a, b| a.texts[1] == b.texts[1]).rev().map(goodness).collect::<Result<Vec<_>>>()?);
        if let Some(model) = json.map(|json| serde_json::from_slice::<Model>(&json)).transpose()? {
            figures.extend(accuracy(&model, &checks)?);
            figures.push(coefficients(&model)?);
        }
        figures.iter_mut().for_each(|figure| figure.name = format!("population-{number}-{}", figure.name));
        Ok(Population { name: name.clone(), figures })
    };
    (1..).zip(names).map(population).collect()
}

fn history(epochs: &[&Row]) -> Result<Option<Figure>> {
    let starts = epochs.iter().map(|epoch| epoch.numbers[0]).filter(|&start| start > 0.0);
    let (first, last) =
        starts.map(|start| (start, start)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or((300.0, 30_000.0));
    let steps = |epochs: &[&Row]| {
        let ends = epochs[1..].iter().map(|epoch| epoch.numbers[0]).chain([3.0 * last]);
        let corners = epochs.iter().zip(ends).flat_map(|(epoch, end)| {
            [epoch.numbers[0].max(first / 3.0), end].map(|time| (time.log10(), epoch.numbers[1].log10()))
        });
        (
            format!("from {}", if epochs[0].texts[1] == "tmrca" { "pair times" } else { "the spectrum" }),
            corners.collect(),
        )
    };
    let lines = epochs.chunk_by(|a, b| a.texts[1] == b.texts[1]).map(steps).collect();
    let mut panel = Panel::of_lines("Generations ago", "Effective size (diploids)", HEIGHT, lines);
    // Half a decade at least, so that there are ticks and a flat history looks flat.
    panel.y.range = panel.y.range.start - 0.25..panel.y.range.end + 0.25;
    (panel.x.ticks, panel.y.ticks) = (Ticks::Powers, Ticks::Powers);
    (!epochs.is_empty()).then(|| Figure::new("history", "The fitted size history.", WIDTH, &[panel])).transpose()
}

fn goodness(rows: &[&Row]) -> Result<Figure> {
    let line = |name: &str, column: usize| {
        (name.into(), rows.iter().map(|row| (row.numbers[0].log10(), row.numbers[column])).collect())
    };
    let (name, x, y, caption) = match rows[0].texts[1].as_str() {
        "ld" => (
            "linkage",
            "Distance (SNPs)",
            "Mean r²",
            "Linkage in the genome, and in the neutral simulations that trained the classifier.",
        ),
        _ => (
            "spectrum",
            "Minor allele count",
            "Share of SNPs",
            "The frequency spectrum in the genome, and under the fitted history.",
        ),
    };
    let mut panel = Panel::of_lines(x, y, HEIGHT, vec![line("observed", 1), line("fitted", 2)]);
    panel.x.ticks = Ticks::Powers;
    Figure::new(name, caption, WIDTH, &[panel])
}

/// On the fresh simulations of the table `classifier_checks`; or else the confusion in the model's cross-validation.
fn accuracy(model: &Model, checks: &[&Row]) -> Result<Vec<Figure>> {
    let classes = &model.classes;
    let replicate = |rows: &[&Row]| {
        let probability = |class: &String| rows.iter().find(|row| row.texts[2] == *class).map(|row| row.numbers[1]);
        classes.iter().position(|class| *class == rows[0].texts[1]).zip(classes.iter().map(probability).collect())
    };
    let replicates = checks.chunk_by(|a, b| a.numbers[0] == b.numbers[0]).filter_map(replicate).collect();
    let evaluation = Evaluation { classes: classes.len(), replicates };
    let (counts, source) = match &model.validation {
        _ if !checks.is_empty() => {
            (evaluation.confusion(), format!("{} fresh simulations", evaluation.replicates.len()))
        }
        Some(validation) => (validation.confusion.clone(), "its cross-validation".into()),
        None => return Ok(Vec::new()),
    };
    let values =
        counts.iter().flat_map(|row| row.iter().map(|&count| count as f64 / row.iter().sum::<u64>() as f64)).collect();
    let heatmap = Heatmap { names: classes, values, range: 0.0..=1.0, labels: ["True class", "Called", "Share"] };
    let mut figures =
        vec![heatmap.figure("confusion", format!("The classifier's calls on {source}, with equal priors."))?];
    let curves = |name: &str, [x, y, caption]: [&str; 3], points: &dyn Fn(usize) -> Vec<Point>| {
        let mut panel = Panel::of_lines(
            x,
            y,
            HEIGHT,
            classes.iter().enumerate().map(|(class, name)| (name.clone(), points(class))).collect(),
        );
        (panel.x, panel.y) = (Axis::over(x, [0.0, 1.0]), Axis::over(y, [0.0, 1.0]));
        panel.marks.insert(0, Mark::Line(vec![(0.0, 0.0), (1.0, 1.0)], GREYS[1]));
        Figure::new(name, caption, WIDTH, &[panel])
    };
    if !checks.is_empty() {
        let plotted = |points: Vec<[f64; 3]>| points.into_iter().map(|point| (point[1], point[2]));
        let roc = [
            "False positive rate",
            "True positive rate",
            "ROC of each class against the others, on those simulations.",
        ];
        figures.push(curves("roc", roc, &|class| {
            [(0.0, 0.0)].into_iter().chain(plotted(evaluation.roc(class))).collect()
        })?);
        let reliability = [
            "Predicted probability",
            "Share that is right",
            "Reliability, by tenths of probability with five simulations or more.",
        ];
        figures.push(curves("reliability", reliability, &|class| {
            plotted(evaluation.reliability(class).into_iter().filter(|tenth| tenth[0] >= 5.0).collect()).collect()
        })?);
    }
    Ok(figures)
}

/// The statistics' curves side by side, which takes one pair of axes.
fn coefficients(model: &Model) -> Result<Figure> {
    let along = |curve: usize, point: usize| {
        curve as f64 + 0.04 + 0.92 * point as f64 / (model.geometry.columns().max(2) - 1) as f64
    };
    let line = |class: usize, curve: usize| {
        model.curves[curve].coefficients[class]
            .iter()
            .enumerate()
            .map(|(point, &value)| (along(curve, point), value))
            .collect()
    };
    let lines = (0..model.classes.len()).map(|class| {
        (
            model.classes[class].clone(),
            (0..model.curves.len()).flat_map(|curve| -> Vec<Point> { line(class, curve) }).collect(),
        )
    });
    let mut panel = Panel::of_lines(
        match model.geometry.folded {
            true => "Bands from the focal SNP outwards, for each statistic",
            false => "Windows from left to right of the focal SNP, for each statistic",
        },
        "Coefficient",
        HEIGHT,
        lines.collect(),
    );
    let cut = |mark: &Mark| match mark {
        Mark::Line(points, colour) => {
            points.chunks(model.geometry.columns()).map(|curve| Mark::Line(curve.into(), *colour)).collect()
        }
        _ => Vec::new(),
    };
    let (low, high) = (panel.y.range.start, panel.y.range.end);
    let shaded =
        (0..model.curves.len()).step_by(2).map(|curve| [(curve as f64, low), (curve as f64 + 1.0, high)]).collect();
    let shading = Mark::Cells(shaded, plotters::style::RGBColor(243, 245, 247));
    panel.marks = [shading].into_iter().chain(panel.marks.iter().flat_map(cut)).collect();
    let names = model.curves.iter().enumerate().map(|(at, curve)| (at as f64 + 0.5, curve.name.clone())).collect();
    panel.x = Axis { range: 0.0..model.curves.len().max(1) as f64, ..panel.x }.with(Ticks::Turned(names));
    Figure::new("coefficients", "The classifier's coefficient curves, on standardised statistics.", 1000, &[panel])
}
