//! FST-heterozygosity outliers (Flanagan & Jones 2017, J. Hered., doi:10.1093/jhered/esx048).
//!
//! Loci in the tails of FST among loci of like heterozygosity are flagged. There is no null model, so about α of any
//! data are flagged: the result is a ranking, not a test.

mod envelope;
mod estimator;

pub use envelope::{Bin, Binning, Envelope, Outlier};
pub use estimator::{Estimator, Fst, Tally, site_fst};
