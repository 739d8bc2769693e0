//! The trapezoid rule in `u = logit ε`: where its nodes go, and how well each is fitted.

use std::collections::VecDeque;

pub const MAX_SWEEPS: usize = 200;
/// XtX is first order in the residual, while the evidence is second order and can stop sooner.
pub const NULL_TOLERANCE: f64 = 0.005;
pub const EFFECT_TOLERANCE: f64 = 0.02;
/// A fit's error counts by its weight in the integral over ε, so a light one may stop sooner, though not above this.
pub const LIGHT_TOLERANCE: f64 = 0.2;

pub const MAX_LOGIT: f64 = 24.0;
/// Nodes that are this far below the maximum of the log integrand are negligible.
pub const DROP: f64 = 8.0;
/// The step, in posterior standard deviations. For a normal the rule's error is `2 exp(−2π²/step²)`.
const STEP: f64 = 1.4;
/// A larger second difference near the peak calls for a finer step.
const SHARPEST: f64 = 2.6;
const MAX_REFINEMENTS: usize = 3;

/// From the Fisher information for `u`.
pub fn first_step(information: f64) -> f64 {
    (STEP / information.sqrt()).clamp(1e-4, 1.0)
}

/// Whether a walk can end at the last of these three values: it is negligible, or it is small and the parabola through
/// them makes the next so. Missing values are NaN.
pub fn is_last([first, second, value]: [f64; 3], top: f64) -> bool {
    let next = first + 3.0 * (value - second);
    value < top - DROP || value < top - DROP / 2.0 && next < top - DROP
}

/// A value's second difference, if it is near the top and too sharp for the step.
pub fn excess_sharpness([left, value, right]: [f64; 3], top: f64) -> Option<f64> {
    Some(2.0 * value - left - right).filter(|&sharpness| value > top - 2.0 && sharpness > SHARPEST)
}

/// Where a walk goes after a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Move {
    Outwards,
    /// To the first node below the origin.
    Turn,
    /// To the origin, with a finer step. The nodes so far are void.
    Again,
    End,
}

/// A walk up from an origin until the integrand is negligible, and then down. It is told one node at a time.
#[derive(Clone, Debug, Default)]
pub struct Walk {
    pub origin: f64,
    pub step: f64,
    pub node: i32,
    values: VecDeque<f64>,
    top: f64,
    /// How far below and above the origin a coarser walk found mass, which this one must reach.
    reach: [f64; 2],
    refinements: usize,
}

impl Walk {
    /// Begins another integral, with the same origin and step.
    pub fn restart(&mut self) {
        self.node = 0;
        self.values.clear();
        self.top = f64::NEG_INFINITY;
        self.reach = [0.0; 2];
        self.refinements = 0;
    }

    pub fn logit(&self) -> f64 {
        self.origin + f64::from(self.node) * self.step
    }

    /// Takes the log integrand at the present node, and goes to the next.
    pub fn advance(&mut self, value: f64) -> Move {
        let upwards = self.node >= 0;
        let inwards = |steps: usize| if upwards { self.values.len().wrapping_sub(steps) } else { steps - 1 };
        let [first, second] = [2, 1].map(|steps| self.values.get(inwards(steps)).copied().unwrap_or(f64::NAN));
        if upwards {
            self.values.push_back(value)
        } else {
            self.values.push_front(value)
        }
        self.top = self.top.max(value);
        let reached = f64::from(self.node.abs()) * self.step >= self.reach[usize::from(upwards)];
        let outwards = if upwards { 1 } else { -1 };
        let at_limit = self.logit() * f64::from(outwards) + self.step >= MAX_LOGIT;
        if !(at_limit || value.is_nan() || reached && is_last([first, second, value], self.top)) {
            self.node += outwards;
            return Move::Outwards;
        }
        if upwards {
            self.node = -1;
            return Move::Turn;
        }
        self.refine()
    }

    fn refine(&mut self) -> Move {
        let (top, values) = (self.top, &*self.values.make_contiguous());
        let sharpness = values.array_windows().filter_map(|&three| excess_sharpness(three, top)).reduce(f64::max);
        let Some(sharpness) = sharpness.filter(|_| self.refinements < MAX_REFINEMENTS) else { return Move::End };
        let heavy = |value: &f64| *value >= top - DROP;
        let place = |index: Option<usize>| (f64::from(self.node) + index.unwrap_or(0) as f64) * self.step;
        let reach = [-place(values.iter().position(heavy)), place(values.iter().rposition(heavy))];
        let refinements = self.refinements + 1;
        self.restart();
        self.step *= (STEP / sharpness.sqrt()).clamp(0.4, 0.75);
        (self.reach, self.refinements) = (reach, refinements);
        Move::Again
    }
}
