//! Figures as SVG, and from that as PDF or PNG.

pub mod between;
pub mod calibration;
mod formats;
mod heatmap;
mod lead;
mod panel;
pub mod population;
pub mod samples;
pub mod scene;
pub mod sharing;
mod svg;
mod tracks;

use serde::Serialize;

pub use formats::{Format, Paper};

/// A drawing, with a caption that says what it shows.
#[derive(Clone, Debug, Serialize)]
pub struct Figure {
    /// Names its file, so it holds no text of the user's.
    pub name: String,
    pub caption: String,
    pub svg: String,
    /// In the units of the SVG.
    width: u32,
    height: u32,
}
