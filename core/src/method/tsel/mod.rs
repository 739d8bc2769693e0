//! TSel (Hunter-Zinck & Clark 2015, Mol. Biol. Evol. 32:2784): loci ranked by how unusual the distribution of their
//! pairwise coalescence times is. The times come from an SMC′ hidden Markov model (Marjoram & Wall 2006).

mod chunk;
mod features;
mod fit;
mod history;
mod hmm;

pub use chunk::{Chunk, NewSite, Observations, PERCEPTRON, Pair, UNKNOWN};
pub use features::{FEATURES, Features, features_of_loci, locus_features};
pub use fit::{Feature, Fit, FitOptions, Score, Side, Tail};
pub use history::{Learnt, Stretch, learn};
pub use hmm::{Coalescent, Hmm};
