//! Allele frequencies against environment (Coop, Witonsky, Di Rienzo & Pritchard 2010), with XtX (Günther & Coop 2013).
//!
//! Population `k` shows `y_k` copies of an allele among `n_k`. With `v = ε (1 − ε)`:
//!
//! ```text
//! y_k ~ Binomial(n_k, clip(θ_k))     θ ~ N(ε 1 + β Y, v Ω)     ε ~ Beta     β ~ U(−b, b), or 0 under the null
//! ```
//!
//! θ is integrated out by expectation propagation and ε by quadrature, so results are deterministic. `batch` does that
//! for sixteen SNPs at a time. `snp` takes one, in double precision, where there are many populations or Ω is nearly
//! singular. The paper's Markov chain is kept as a reference.

mod batch;
mod effect;
mod ep;
mod gaussian;
mod mcmc;
mod model;
mod omega;
pub mod power;
mod snp;
mod walk;

pub use mcmc::{Diagnostics, sample_omega};
pub use model::{Association, Assumptions, Integration, Model, Scores, copies_per_read};
pub use omega::{OmegaFit, fit_omega};

/// One SNP: `(y, n)` for each population.
pub type Counts = [(u32, u32)];

/// Whether both the allele and another were seen. Other SNPs carry no information and get no score.
pub fn is_polymorphic(counts: &Counts) -> bool {
    counts.iter().any(|&(y, _)| y > 0) && counts.iter().any(|&(y, n)| y < n)
}

/// The unweighted mean frequency over the populations with data, folded to at most one half.
pub fn minor_frequency(counts: &Counts) -> f64 {
    let add = |(sum, seen), &(y, n): &(u32, u32)| (sum + f64::from(y) / f64::from(n), seen + 1.0);
    let (sum, seen) = counts.iter().filter(|&&(_, n)| n > 0).fold((0.0, 0.0), add);
    let mean: f64 = sum / seen;
    mean.min(1.0 - mean)
}
