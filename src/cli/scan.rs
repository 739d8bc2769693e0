//! `scan`.

use std::path::Path;

use sweeplake::analysis::scan::ScanOptions;
use sweeplake::analysis::{SelectionOptions, Status, Step, Study};
use sweeplake::export::RowFormat;
use sweeplake::import::import_checked;
use sweeplake::{Error, Lake, Query, Result, Session};

use super::analyse::describe;
use super::import::Inputs;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    options: ScanOptions,
    #[command(flatten)]
    selection: SelectionOptions,
}

pub fn run(session: &Session, root: &Path, args: &Args) -> Result<()> {
    let (Inputs { files, popmap, options }, scan, selection) = (&args.inputs, &args.options, &args.selection);
    // A mistyped name should not wait for an import.
    let tables = [popmap, &scan.covariates, &scan.rates.genetic_map, &selection.mappability].into_iter().flatten();
    let mut rereadable = true;
    for path in tables.chain(&selection.mask) {
        rereadable &= path.metadata().map_err(|source| Error::File { path: path.clone(), source })?.is_file();
    }
    if !files.is_empty() || popmap.is_some() {
        // A pipe can be read only once, so its table is checked when the scan reads it.
        let check =
            |cohort: &_, contigs: Option<&_>| if rereadable { scan.check(selection, cohort, contigs) } else { Ok(()) };
        Lake::open_or_create(root, |lake| import_checked(session, lake, files, popmap.as_deref(), options, &check))?;
    }
    let mut lake = Lake::open(root)?;
    let steps = Study::new(session, &mut lake, selection)?.scan(scan)?;
    if selection.run.as_ref().is_some_and(|run| run != "default") {
        return summarise(session, &steps);
    }
    report(session, &lake, &steps)
}

/// Says what ran. Fails if nothing could.
fn summarise(session: &Session, steps: &[Step]) -> Result<()> {
    let lines = describe(steps).join("\n  ");
    if steps.iter().all(|step| matches!(step.status, Status::Skipped(_))) {
        return Err(Error::Unsupported(format!("the data support no analysis\n  {lines}")));
    }
    if !session.quiet {
        eprintln!("\nAnalyses\n  {lines}\n");
    }
    Ok(())
}

/// Says what ran, and prints the top candidates.
pub fn report(session: &Session, lake: &Lake, steps: &[Step]) -> Result<()> {
    summarise(session, steps)?;
    let top = "SELECT rank, population, chrom, start_pos, end_pos, peak_pos, methods, round(score, 2) AS score FROM candidates ORDER BY rank LIMIT 10";
    super::show(RowFormat::Table, Query::new(session, lake)?.collect(top)?)?;
    if !session.quiet {
        eprintln!(
            "A rank orders the regions of this genome and is not a p-value: tsel, fst, xtx and env flag about 1% of any genome,\n\
             selected or not. Regions on which several methods agree are the best leads. An empty population means that only\n\
             the comparisons of populations flag the region. See them all with: sweeplake sql \"SELECT * FROM candidates\""
        );
    }
    Ok(())
}
