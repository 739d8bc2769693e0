//! Tables that people type or save from a spreadsheet: population maps, covariates, Ω, masks and genetic maps.

mod covariates;
mod genetic_map;
mod intervals;
mod numbers;
mod omega;
mod popmap;
pub(super) mod sheet;
mod site_list;
mod table;
mod times;

use std::io::Read;
use std::path::Path;

pub use covariates::{Covariates, read_by_population, read_covariates};
pub use genetic_map::{GeneticMap, read_genetic_map};
pub(super) use intervals::Names;
pub use intervals::{read_bed, read_unmappable};
pub(super) use numbers::whole_number;
pub use omega::read_omega;
pub use popmap::read_popmap;
pub use site_list::{SiteList, read_site_list};
pub use table::read_table;
pub use times::{PairTime, each_pair_time};

use super::limits;
use crate::{Error, Result};

/// A small text file, plain or gzip.
pub fn read_whole(path: &Path) -> Result<String> {
    let (text, mut content) = (sheet::open(path)?, String::new());
    let name = text.name.clone();
    text.take(limits::TABLE_BYTES as u64 + 1)
        .read_to_string(&mut content)
        .map_err(|error| super::text::read_error(&name, error))?;
    if content.len() > limits::TABLE_BYTES { Err(too_large(&name)) } else { Ok(content) }
}

fn too_large(name: &str) -> Error {
    Error::in_file(name, "the file is larger than the limit of 256 MiB", "check that this is the right file")
}
