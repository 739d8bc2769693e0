//! Figures as SVG. plotters draws the axes, lines and text; points and cells go beneath them as one path for each
//! colour, which is a tenth of the size of an element for each.

use std::fmt::Write;
use std::ops::Range;

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use serde::Serialize;

use crate::{Error, Result};

/// Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
pub const SERIES: [RGBColor; 6] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
];
pub const GREYS: [RGBColor; 2] = [RGBColor(120, 130, 142), RGBColor(178, 186, 196)];
pub const INK: RGBColor = RGBColor(34, 40, 49);
pub const SHADE: RGBColor = RGBColor(253, 240, 213);
const FONT: i32 = 14;
/// The width of a character, which is an estimate: the reader's font is not known.
pub const CHARACTER: f64 = 6.6;
pub const LEFT: u32 = 66;
pub const RIGHT: u32 = 22;

#[derive(Clone, Debug, Serialize)]
pub struct Figure {
    /// Names its file, so it holds no text of the user's.
    pub name: String,
    pub caption: String,
    pub svg: String,
}

pub type Point = (f64, f64);

#[derive(Clone, Debug)]
pub enum Ticks {
    Even,
    /// The values are log10.
    Powers,
    Named(Vec<(f64, String)>),
    /// As `Named`, written upwards.
    Turned(Vec<(f64, String)>),
}

#[derive(Clone, Debug)]
pub struct Axis {
    pub label: String,
    pub range: Range<f64>,
    pub ticks: Ticks,
}

impl Axis {
    /// Covers the finite values, with a margin.
    pub fn over(label: impl Into<String>, values: impl IntoIterator<Item = f64>) -> Self {
        let ends = values.into_iter().filter(|value| value.is_finite()).map(|value| (value, value));
        let (low, high) = ends.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or((0.0, 1.0));
        let margin = if high - low > 1e-9 * high.abs().max(1e-9) { 0.04 * (high - low) } else { 0.5 };
        Self { label: label.into(), range: low - margin..high + margin, ticks: Ticks::Even }
    }

    pub fn with(self, ticks: Ticks) -> Self {
        Self { ticks, ..self }
    }

    fn named(&self) -> Vec<(f64, String)> {
        match &self.ticks {
            Ticks::Even => Vec::new(),
            Ticks::Named(names) | Ticks::Turned(names) => names.clone(),
            Ticks::Powers => {
                let steps: &[f64] = if self.range.end - self.range.start < 2.5 { &[1.0, 2.0, 5.0] } else { &[1.0] };
                let powers = self.range.start.floor() as i32..=self.range.end.ceil() as i32;
                let values = powers.flat_map(|power| steps.iter().map(move |step| step * 10f64.powi(power)));
                values
                    .filter(|value| self.range.contains(&value.log10()))
                    .map(|value| (value.log10(), number(value)))
                    .collect()
            }
        }
    }
}

#[derive(Clone, Debug)]
pub enum Mark {
    /// With their diameter.
    Points(Vec<Point>, RGBColor, u32),
    Line(Vec<Point>, RGBColor),
    /// Each by two opposite corners.
    Cells(Vec<[Point; 2]>, RGBColor),
    /// Centred on a point.
    Label(Point, String, RGBColor),
}

#[derive(Clone, Debug)]
pub struct Panel {
    pub x: Axis,
    pub y: Axis,
    /// Of the plotting area.
    pub height: u32,
    pub marks: Vec<Mark>,
    pub legend: Vec<(String, RGBColor)>,
}

impl Panel {
    pub fn new(x: Axis, y: Axis, height: u32, marks: Vec<Mark>) -> Self {
        Self { x, y, height, marks, legend: Vec::new() }
    }

    /// Named lines in the colours of [`SERIES`], on axes that cover them.
    pub fn of_lines(x: &str, y: &str, height: u32, lines: Vec<(String, Vec<Point>)>) -> Self {
        let points = || lines.iter().flat_map(|line| &line.1);
        let (x, y) = (Axis::over(x, points().map(|point| point.0)), Axis::over(y, points().map(|point| point.1)));
        let coloured = lines.into_iter().zip(SERIES.into_iter().cycle());
        let (legend, marks) = coloured.map(|((name, line), colour)| ((name, colour), Mark::Line(line, colour))).unzip();
        Self { x, y, height, marks, legend }
    }

    /// The room above and below the plotting area. Of stacked panels only the last has labels below.
    fn margins(&self, last: bool) -> (u32, u32) {
        let names = if let Ticks::Turned(names) = &self.x.ticks { room(names) } else { 18 };
        (if self.legend.is_empty() { 10 } else { 26 }, if last { names + 28 } else { 6 })
    }
}

/// A tick's value, without the digits that rounding leaves.
pub fn number(value: f64) -> String {
    match value.abs() {
        size if size >= 1e6 || (1e-12..1e-4).contains(&size) => format!("{:e}", value as f32),
        _ => (((value * 1e7).round() / 1e7) + 0.0).to_string(),
    }
}

/// Text that fits beside an axis, and that XML allows.
fn short(text: &str, most: usize) -> String {
    let shown = text.chars().map(|c| if c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') { ' ' } else { c });
    if text.chars().count() <= most { shown.collect() } else { shown.take(most - 1).chain(['…']).collect() }
}

fn room(names: &[(f64, String)]) -> u32 {
    (CHARACTER * names.iter().map(|name| name.1.chars().count().min(20)).max().unwrap_or(0) as f64) as u32 + 8
}

fn failed(error: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("a figure could not be drawn: {error}"))
}

impl Figure {
    /// Stacks panels that share their horizontal axis. `width` is that of their plotting areas.
    pub fn new(name: impl Into<String>, caption: impl Into<String>, width: u32, panels: &[Panel]) -> Result<Self> {
        let margins = |index: usize| panels[index].margins(index + 1 == panels.len());
        let height = (0..panels.len()).map(|index| margins(index).0 + panels[index].height + margins(index).1).sum();
        let left = panels.iter().map(|panel| room(&panel.y.named()) + 24).fold(LEFT, u32::max);
        let (mut svg, mut beneath) =
            (String::new(), String::from("<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>"));
        {
            let mut rest = SVGBackend::with_string(&mut svg, (left + width + RIGHT, height)).into_drawing_area();
            for (index, panel) in panels.iter().enumerate() {
                let (area, below) = rest.split_vertically(margins(index).0 + panel.height + margins(index).1);
                draw(&area, panel, left, margins(index), &mut beneath)?;
                rest = below;
            }
        }
        svg.insert_str(svg.find('>').map_or(0, |end| end + 1), &beneath);
        Ok(Self { name: name.into(), caption: caption.into(), svg })
    }
}

fn draw(
    area: &DrawingArea<SVGBackend, plotters::coord::Shift>,
    panel: &Panel,
    left: u32,
    (top, bottom): (u32, u32),
    beneath: &mut String,
) -> Result<()> {
    let (last, width) = (bottom > 6, area.dim_in_pixel().0 - left - RIGHT);
    let mut chart = ChartBuilder::on(area)
        .margin_top(top)
        .margin_right(RIGHT)
        .x_label_area_size(bottom)
        .y_label_area_size(left)
        .build_cartesian_2d(panel.x.range.clone(), panel.y.range.clone())
        .map_err(failed)?;
    let font = ("sans-serif", FONT).into_font().color(&INK);
    let ticks = |axis: &Axis, count: u32| if matches!(axis.ticks, Ticks::Even) { count as usize } else { 0 };
    chart
        .configure_mesh()
        .disable_mesh()
        .axis_style(INK)
        .label_style(font.clone())
        .x_labels(ticks(&panel.x, (width / 80).max(4)))
        .y_labels(ticks(&panel.y, (panel.height / 30).max(4)))
        .x_label_formatter(&|&value| if last { number(value) } else { String::new() })
        .y_label_formatter(&|&value| number(value))
        .draw()
        .map_err(failed)?;

    let (origin, pixel) = (area.get_base_pixel(), |point: &Point| chart.backend_coord(point));
    let write = |text: &str, (x, y): (i32, i32), colour: &RGBColor, anchor: HPos, turned: bool| {
        let font = ("sans-serif", FONT).into_font().transform(if turned {
            FontTransform::Rotate270
        } else {
            FontTransform::None
        });
        area.draw_text(text, &font.color(colour).pos(Pos::new(anchor, VPos::Center)), (x - origin.0, y - origin.1))
            .map_err(failed)
    };
    let (x0, y0) = pixel(&(panel.x.range.start, panel.y.range.start));
    write(&short(&panel.y.label, 60), (origin.0 + 10, y0 - panel.height as i32 / 2), &INK, HPos::Center, true)?;
    for (value, name) in panel.y.named() {
        write(&short(&name, 20), (x0 - 6, pixel(&(panel.x.range.start, value)).1), &INK, HPos::Right, false)?;
    }
    if last {
        write(
            &short(&panel.x.label, (f64::from(width) / CHARACTER) as usize + 8),
            (x0 + width as i32 / 2, y0 + bottom as i32 - 11),
            &INK,
            HPos::Center,
            false,
        )?;
        let turned = matches!(panel.x.ticks, Ticks::Turned(_));
        for (value, name) in panel.x.named() {
            let at = (pixel(&(value, panel.y.range.start)).0, y0 + if turned { 7 } else { 14 });
            write(&short(&name, 20), at, &INK, if turned { HPos::Right } else { HPos::Center }, turned)?;
        }
    }
    let mut x = x0 + 4;
    for (name, colour) in &panel.legend {
        let name = short(name, 24);
        write(if name.is_empty() { "" } else { "■" }, (x, origin.1 + 12), colour, HPos::Left, false)?;
        write(&name, (x + 13, origin.1 + 12), &INK, HPos::Left, false)?;
        x += 22 + (CHARACTER * name.chars().count() as f64) as i32;
    }

    for mark in &panel.marks {
        let hex = |colour: &RGBColor| format!("#{:02x}{:02x}{:02x}", colour.0, colour.1, colour.2);
        let finite = |point: &&Point| point.0.is_finite() && point.1.is_finite();
        match mark {
            Mark::Points(points, colour, size) => {
                let path: String =
                    points.iter().filter(finite).map(pixel).map(|(x, y)| format!("M{x} {y}h0")).collect();
                write!(
                    beneath,
                    "<path fill=\"none\" stroke=\"{}\" stroke-width=\"{size}\" stroke-linecap=\"round\" d=\"{path}\"/>",
                    hex(colour)
                )
                .map_err(failed)?;
            }
            Mark::Cells(cells, colour) => {
                let corners = cells.iter().map(|[from, to]| (pixel(from), pixel(to)));
                let path: String =
                    corners.map(|((x, y), (right, far))| format!("M{x} {y}H{}V{far}H{x}z", right.max(x + 1))).collect();
                write!(beneath, "<path fill=\"{}\" shape-rendering=\"crispEdges\" d=\"{path}\"/>", hex(colour))
                    .map_err(failed)?;
            }
            Mark::Line(points, colour) => {
                let pixels: Vec<(i32, i32)> =
                    points.iter().filter(finite).map(pixel).map(|(x, y)| (x - origin.0, y - origin.1)).collect();
                // Only the ends of a level or upright stretch are needed.
                let inner = |at: usize| {
                    at > 0
                        && pixels.get(at - 1..at + 2).is_some_and(|three| {
                            three.iter().all(|p| p.1 == three[0].1)
                                || (three.iter().all(|p| p.0 == three[0].0) && three.is_sorted_by(|a, b| a.1 >= b.1))
                        })
                };
                let path: Vec<_> = (0..pixels.len()).filter(|&at| !inner(at)).map(|at| pixels[at]).collect();
                area.draw(&PathElement::new(path, colour.stroke_width(2))).map_err(failed)?;
            }
            Mark::Label(point, text, colour) => write(&short(text, 24), pixel(point), colour, HPos::Center, false)?,
        }
    }
    Ok(())
}

/// Thins points to one in each small square of a panel: the highest, so that every peak stays where it is.
#[derive(Clone, Debug)]
pub struct Cloud {
    x: Range<f64>,
    y: Range<f64>,
    columns: usize,
    cells: Vec<Point>,
}

impl Cloud {
    /// In pixels; a point is drawn wider than this.
    const SQUARE: u32 = 2;

    pub fn new(x: &Axis, y: &Axis, width: u32, height: u32) -> Self {
        let [columns, rows] = [width, height].map(|pixels| (pixels / Self::SQUARE) as usize);
        Self { x: x.range.clone(), y: y.range.clone(), columns, cells: vec![(0.0, f64::NEG_INFINITY); columns * rows] }
    }

    pub fn add(&mut self, point: Point) {
        let place = |value: f64, range: &Range<f64>, cells: usize| {
            (((value - range.start) / (range.end - range.start) * cells as f64) as usize).min(cells - 1)
        };
        let at = place(point.1, &self.y, self.cells.len() / self.columns) * self.columns
            + place(point.0, &self.x, self.columns);
        if (point.1, point.0) > (self.cells[at].1, self.cells[at].0) {
            self.cells[at] = point;
        }
    }

    pub fn mark(&self, colour: RGBColor, size: u32) -> Mark {
        Mark::Points(self.cells.iter().copied().filter(|point| point.1.is_finite()).collect(), colour, size)
    }
}
