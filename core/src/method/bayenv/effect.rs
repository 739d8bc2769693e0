//! The integral over β. Given the sites, the evidence is Gaussian in it: `Z(β) = Z(0) exp(s β − h β²/2)`.

use crate::kernel::lanes::F32x16;
use crate::kernel::tilted::GAUSS_LEGENDRE;

/// The interval ends where the log integrand is this far below its peak.
const DROP: f32 = 12.0;
const ZERO: F32x16 = F32x16::splat(0.0);

/// What β adds to the log evidence, and its posterior mean and variance.
#[derive(Clone, Copy, Debug)]
pub struct Effect {
    pub log_ratio: F32x16,
    pub mean: F32x16,
    pub variance: F32x16,
}

impl Effect {
    pub const NONE: Self = Self { log_ratio: ZERO, mean: ZERO, variance: ZERO };

    /// One lane's log ratio, mean and variance.
    #[inline(always)]
    pub fn of(&self, lane: usize) -> (f64, f64, f64) {
        (self.log_ratio.0[lane].into(), self.mean.0[lane].into(), self.variance.0[lane].into())
    }

    /// For β uniform on (−b, b). Lanes with `b = 0` get no effect.
    #[inline(always)]
    pub fn integrate(s: F32x16, h: F32x16, b: F32x16) -> Self {
        let mode = (s / h.max(F32x16::splat(1e-20))).min(b).max(ZERO - b);
        let slope = s - h * mode;
        let reach = F32x16::splat(2.0 * DROP) / (slope.abs() + (slope * slope + h * (2.0 * DROP)).sqrt());
        let left = reach.min(b + mode);
        let right = reach.min(b - mode);
        let middle = (right - left) * 0.5;
        let half = (right + left) * 0.5;
        let [mut mass, mut first, mut second] = [ZERO; 3];
        for pair in &GAUSS_LEGENDRE {
            let (node, weight) = *std::hint::black_box(pair);
            let (low, high) = (middle - half * node, middle + half * node);
            let below = (low * (slope - h * low * 0.5)).exp();
            let above = (high * (slope - h * high * 0.5)).exp();
            mass = mass + (above + below) * weight;
            first = first + (above - below) * (weight * node);
            second = second + (above + below) * (weight * node * node);
        }
        let shift = first / mass;
        Self {
            log_ratio: b.pick(mode * (s - h * mode * 0.5) + (mass * half / (b * 2.0)).ln(), ZERO),
            mean: mode + middle + half * shift,
            variance: half * half * (second / mass - shift * shift).max(ZERO),
        }
    }
}
