//! `import`.

use std::path::{Path, PathBuf};

use sweeplake::import::{ImportOptions, import};
use sweeplake::region::Region;
use sweeplake::{Lake, Result, Session};

/// What `import` and `scan` share.
#[derive(Debug, clap::Args)]
pub struct Inputs {
    /// VCF, BCF, PLINK .bed, GENEPOP, ms, or BayPass or Bayenv counts; plain or gzip; a path, a URL, or - for standard input
    pub files: Vec<PathBuf>,
    /// A table of samples and their populations. With no file, it regroups the stored samples
    #[arg(long, value_name = "FILE")]
    pub popmap: Option<PathBuf>,
    #[command(flatten)]
    pub options: ImportOptions,
}

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Import only this chromosome, or part of one; a tabix or CSI index is used if there is one
    #[arg(long, value_name = "CHROM[:FROM-TO]")]
    region: Option<Region>,
    #[command(flatten)]
    inputs: Inputs,
}

pub fn run(session: &Session, root: &Path, args: Args) -> Result<()> {
    let Inputs { files, popmap, options } = args.inputs;
    if files.is_empty() && popmap.is_none() {
        clap::Error::raw(
            clap::error::ErrorKind::MissingRequiredArgument,
            "name a file to import, or a map with --popmap\n",
        )
        .exit();
    }
    Lake::open_or_create(root, |lake| {
        import(session, lake, &files, popmap.as_deref(), &ImportOptions { region: args.region, ..options })?;
        if !session.quiet {
            eprintln!("{}", super::info::contents(lake));
        }
        Ok(())
    })
}
