//! Simulators. They do no I/O, and each replicate draws from a seeded stream of its own.

mod coalescent;
mod demography;
mod flaws;
mod genealogy;
pub mod islands;
mod landscape;
mod lineages;
pub mod scenario;
mod sequential;
pub mod species;
pub mod study;
mod trajectory;

pub use coalescent::{Deme, Region, Split, simulate, simulate_split};
pub use demography::{Demography, Epoch};
pub use genealogy::Genealogy;
pub use landscape::Landscape;
pub use trajectory::{Mode, SelectedAllele};
