//! The size history and recombination rate, by quasi-Newton steps on the likelihood.
//!
//! One forward-backward pass gives the exact gradient (Fisher's identity). The covariance of the pairs' own gradients
//! is the first curvature (Berndt et al. 1974), and BFGS refines it. That takes about five passes, where EM takes dozens.

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;
use serde::Serialize;

use super::Hmm;
use crate::kernel::smc::{self, Bin, STATES};

/// The epoch of each state. The ends are wider, since few pairs coalesce there.
const EPOCH: [usize; STATES] = [0, 0, 0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7, 7, 7];
/// The parameters are log ratios to the start: eight sizes, then the rate.
const PARAMETERS: usize = 9;
const RATE: usize = 8;
/// Those of the two oldest epochs keep π within f32's range.
const LOWEST: [f64; PARAMETERS] = [-3.0, -3.0, -3.0, -3.0, -3.0, -3.0, -1.5, -0.7, -5.0];
const HIGHEST: [f64; PARAMETERS] = [3.0, 3.0, 3.0, 3.0, 3.0, 3.0, 3.0, 3.0, 4.0];
/// Of a normal prior on each parameter, which holds those that a small sample leaves free.
const PRIOR_PRECISION: f64 = 0.5;
/// No parameter moves further in one step.
const LONGEST_STEP: f64 = 1.5;
const MAX_PASSES: usize = 30;
/// The search ends when it expects to gain less log-likelihood. Sampling error alone is worth half a unit a parameter.
const SMALL_GAIN: f64 = 2.5;

type Parameters = DVector<f64>;
type Curvature = DMatrix<f64>;

/// Consecutive bins of up to sixteen pairs, which fill the first `lanes` lanes.
#[derive(Clone, Debug)]
pub struct Stretch {
    pub bins: Vec<Bin>,
    pub lanes: usize,
}

#[derive(Clone, Debug, Serialize)]
pub struct Learnt {
    pub hmm: Hmm,
    /// The log-likelihood with the prior, at the start and after each step, up to a constant. It never falls.
    pub log_likelihoods: Vec<f64>,
}

/// The log-likelihood with the prior, at some parameters.
struct Point {
    parameters: Parameters,
    value: f64,
    gradient: Parameters,
    /// An estimate of minus the second derivatives.
    curvature: Curvature,
}

/// Refines the sizes of `start`, and its recombination rate if `learn_rate` is set. The grid stays fixed.
pub fn learn(start: &Hmm, stretches: &[Stretch], learn_rate: bool) -> Learnt {
    let mut now = evaluate(start, Parameters::zeros(PARAMETERS), stretches);
    let mut curvature = now.curvature.clone();
    let mut log_likelihoods = vec![now.value];
    let mut caution = 1.0;
    for _ in 1..MAX_PASSES {
        let step = newton_step(&now, curvature.clone(), learn_rate);
        let gain = caution * step.dot(&now.gradient) / 2.0;
        if gain.is_nan() || gain < SMALL_GAIN {
            break;
        }
        let moved = &now.parameters + &step * caution * (LONGEST_STEP / step.amax()).min(1.0);
        let next =
            evaluate(start, Parameters::from_fn(PARAMETERS, |i, _| moved[i].clamp(LOWEST[i], HIGHEST[i])), stretches);
        let taken = &next.parameters - &now.parameters;
        let change = &now.gradient - &next.gradient;
        let predicted = &curvature * &taken;
        if change.dot(&taken) > 0.0 {
            curvature += &change * change.transpose() / change.dot(&taken)
                - &predicted * predicted.transpose() / predicted.dot(&taken);
        }
        if next.value > now.value {
            now = next;
            log_likelihoods.push(now.value);
            caution = 1.0;
        } else {
            caution /= 2.0;
        }
    }
    Learnt { hmm: model(start, &now.parameters), log_likelihoods }
}

/// A parameter that is given, or that presses on its bound, does not move.
fn newton_step(point: &Point, mut curvature: Curvature, learn_rate: bool) -> Parameters {
    let mut gradient = point.gradient.clone();
    for i in 0..gradient.len() {
        let bound = if gradient[i] > 0.0 { HIGHEST[i] } else { LOWEST[i] };
        if point.parameters[i] == bound || (i == RATE && !learn_rate) {
            gradient[i] = 0.0;
            curvature.fill_row(i, 0.0);
            curvature.fill_column(i, 0.0);
            curvature[(i, i)] = 1.0;
        }
    }
    curvature.cholesky().map_or(Parameters::zeros(PARAMETERS), |factor| factor.solve(&gradient))
}

fn model(start: &Hmm, parameters: &Parameters) -> Hmm {
    Hmm {
        sizes: std::array::from_fn(|k| start.sizes[k] * parameters[EPOCH[k]].exp()),
        recombination_rate: start.recombination_rate * parameters[RATE].exp(),
        ..start.clone()
    }
}

/// What multiplies each state's entries, stays, lows, differences and bases in the log-likelihood of a path.
fn coefficients(hmm: &Hmm) -> DMatrix<f64> {
    let model = hmm.coalescent();
    let (jump, stay) = model.transition(hmm.bin_morgans());
    DMatrix::from_fn(STATES, 5, |k, statistic| match statistic {
        0 => model.prior[k].ln(),
        1 => (stay[k] + model.prior[k] * jump[k]).ln(),
        // No move has its lower end in the last state, and none at all happens without recombination.
        2 => jump[k].max(f64::MIN_POSITIVE).ln(),
        3 => model.times[k].ln(),
        _ => -2.0 * hmm.mutation_rate * model.times[k],
    })
}

fn evaluate(start: &Hmm, parameters: Parameters, stretches: &[Stretch]) -> Point {
    const NUDGE: f64 = 1e-4;
    let derivatives: [_; PARAMETERS] = std::array::from_fn(|i| {
        let at = |nudge: f64| {
            let mut nudged = parameters.clone();
            nudged[i] += nudge;
            coefficients(&model(start, &nudged))
        };
        (at(NUDGE) - at(-NUDGE)) / (2.0 * NUDGE)
    });
    let hmm = model(start, &parameters);
    let tables = hmm.tables(&[hmm.bin_morgans()]);
    let pairs: Vec<(f64, Parameters)> = stretches
        .par_iter()
        .map_init(Vec::new, |backward, stretch| {
            backward.resize(stretch.bins.len(), smc::FLAT);
            smc::backward(&tables, &stretch.bins, &[], &mut { smc::FLAT }, backward);
            let sums = smc::expect(&tables, &stretch.bins, backward);
            let statistics = [&sums.entries, &sums.stays, &sums.lows, &sums.differences, &sums.bases];
            let pair = |lane: usize| {
                let expected = DMatrix::from_fn(STATES, 5, |k, statistic| f64::from(statistics[statistic][k].0[lane]));
                (sums.log_likelihood[lane], Parameters::from_fn(PARAMETERS, |i, _| derivatives[i].dot(&expected)))
            };
            (0..stretch.lanes).map(pair).collect::<Vec<_>>()
        })
        .flatten_iter()
        .collect();
    let gradient = pairs.iter().fold(Parameters::zeros(PARAMETERS), |sum, pair| sum + &pair.1);
    let mut curvature = Curvature::identity(PARAMETERS, PARAMETERS) * PRIOR_PRECISION;
    for (_, own) in &pairs {
        let deviation = own - &gradient / pairs.len() as f64;
        curvature.ger(1.0, &deviation, &deviation, 1.0);
    }
    Point {
        value: pairs.iter().map(|pair| pair.0).sum::<f64>() - PRIOR_PRECISION * parameters.norm_squared() / 2.0,
        gradient: gradient - &parameters * PRIOR_PRECISION,
        parameters,
        curvature,
    }
}
