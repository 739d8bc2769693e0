//! `features`.

use std::path::PathBuf;

use crate::export::write_file;
use crate::import::replicates::each_features;
use crate::{Result, Session};

use super::scenario::StatisticArgs;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Replicates in ms format
    file: PathBuf,
    #[command(flatten)]
    statistics: StatisticArgs,
}

pub fn run(session: &Session, args: &Args) -> Result<()> {
    let statistics = args.statistics.statistics("wide")?;
    let (names, mut header) = (statistics.curves(), Some("replicate\tstat\tpoint\tvalue\n"));
    write_file(None, |out| {
        each_features(session, &args.file, &statistics, |replicate, _, row| {
            out.write_all(header.take().unwrap_or_default().as_bytes())?;
            for (name, curve) in names.iter().zip(row.chunks_exact(statistics.geometry.columns())) {
                curve
                    .iter()
                    .enumerate()
                    .try_for_each(|(point, value)| writeln!(out, "{replicate}\t{name}\t{point}\t{value}"))?;
            }
            Ok(())
        })
    })
}
