//! Trendsetter (Mughal & DeGiorgio 2019, Mol. Biol. Evol. 36:252): a focal SNP is called neutral, a hard sweep or a
//! soft sweep by multinomial regression on curves of statistics around it, with trend-filtered coefficients.

mod bulk;
mod evaluation;
mod history;
mod linkage;
mod model;
mod physical;
mod prox;
mod ridge;
mod solver;
mod statistic;
mod training;
mod windows;

pub use bulk::Bulk;
pub use evaluation::Evaluation;
pub use history::{FittedHistory, fit_history, folded_spectrum};
pub use linkage::{LAGS, LinkageDecay, fit_recombination};
pub use model::{Classifier, Curve, MODEL_FORMAT, Model, Penalty, Trend};
pub use prox::trend_filter;
pub use solver::{Coefficients, Problem};
pub use statistic::{Curves, Focals, Geometry, Needs, Statistic, StatisticSet};
pub use training::{Examples, Settings, Validation, train, train_and_check};
