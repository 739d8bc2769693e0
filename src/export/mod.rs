//! Writers of data and results for other tools.

mod bgzf;
mod browser;
mod counts;
mod file;
mod genepop;
mod rows;
pub mod simulated;
mod vcf;

use std::io::Write;

pub use browser::{names_population, write_bed, write_bedgraph};
pub use counts::write_baypass;
pub use file::write_file;
pub use genepop::write_genepop;
pub use rows::{RowFormat, write_rows};
pub use vcf::{Samples, write_vcf};

pub type Out<'a> = &'a mut (dyn Write + Send);

/// Text as one field of a format that has no quoting.
fn one_word(text: &str, also: &[char]) -> String {
    text.replace(|c: char| c.is_whitespace() || also.contains(&c), "_")
}

/// Writes a classifier's model file.
pub fn write_model(path: &std::path::Path, model: &crate::method::trendsetter::Model) -> crate::Result<()> {
    write_file(Some(path), |out| Ok(out.write_all(&serde_json::to_vec(model)?)?))
}
