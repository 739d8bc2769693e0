//! `plot`.

use std::path::{Path, PathBuf};

use crate::export::write_file;
use crate::report::{Format, Plot};
use crate::{Lake, Query, Result, Session};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The figure's file, which ends in .svg, .pdf or .png
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    plot: Plot,
    /// Pixels to an inch in a PNG
    #[arg(long, value_name = "N", default_value_t = 450, value_parser = clap::value_parser!(u32).range(30..=2400))]
    dpi: u32,
}

pub fn run(session: &Session, root: &Path, args: &Args) -> Result<()> {
    let format = Format::of(&args.output, args.dpi)?;
    let figure = args.plot.draw(&Query::new(session, &Lake::open(root)?)?)?;
    let content = figure.encode(format, args.plot.width)?;
    write_file(Some(&args.output), |out| Ok(out.write_all(&content)?))?;
    session.notice(&figure.caption);
    Ok(())
}
