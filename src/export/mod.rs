//! Writers of data and results for other tools.

mod browser;
mod counts;
mod genepop;
mod rows;
pub mod simulated;
mod vcf;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

pub use browser::{write_bed, write_bedgraph};
pub use counts::write_baypass;
pub use genepop::write_genepop;
pub use rows::{RowFormat, write_rows};
pub use vcf::write_vcf;

use crate::Result;
use crate::error::WithPath;

pub type Out<'a> = &'a mut (dyn Write + Send);

/// Lets `write` fill a file, or standard output if there is no path or it is `-`. A name that ends in `.gz` is
/// compressed as BGZF. A file takes its name only once it is whole, so a failure leaves an older one as it was.
pub fn write_file(path: Option<&Path>, write: impl FnOnce(Out) -> Result<()>) -> Result<()> {
    fn fill(mut out: impl Write + Send, write: impl FnOnce(Out) -> Result<()>) -> Result<()> {
        write(&mut out)?;
        Ok(out.flush()?)
    }
    let Some(path) = path.filter(|path| path.as_os_str() != "-") else {
        return fill(BufWriter::new(io::stdout()), write);
    };
    // A device or a pipe cannot be replaced, and a link must not be.
    let target = path.canonicalize().unwrap_or(path.into());
    if path.metadata().is_ok_and(|kind| !kind.is_file()) {
        return fill(BufWriter::new(File::create(path).at(path)?), write);
    }
    let folder = target.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let draft =
        tempfile::Builder::new().prefix(".sweeplake-").make_in(folder, |path| File::create_new(path)).at(folder)?;
    if path.extension().is_some_and(|extension| extension == "gz") {
        let mut packer = noodles_bgzf::io::Writer::new(draft.as_file());
        write(&mut packer)?;
        packer.finish().at(path)?;
    } else {
        fill(BufWriter::new(draft.as_file()), write)?;
    }
    draft.persist(&target).map(drop).map_err(|error| error.error).at(path)
}

/// Text as one field of a format that has no quoting.
fn one_word(text: &str, also: &[char]) -> String {
    text.replace(|c: char| c.is_whitespace() || also.contains(&c), "_")
}
