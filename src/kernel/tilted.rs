//! Moments of a Gaussian times a clipped binomial likelihood, for eight populations at a time.

use super::lanes::F64x8;
use super::multiversion;

/// Nodes and weights of 16-point Gauss-Legendre quadrature on (0, 1).
pub const GAUSS_LEGENDRE: [(f64, f64); 16] = [
    (0.005299532504175031, 0.013576229705877088),
    (0.0277124884633837, 0.031126761969323728),
    (0.06718439880608412, 0.0475792558412463),
    (0.1222977958224985, 0.062314485627767036),
    (0.19106187779867811, 0.07479799440828835),
    (0.2709916111713863, 0.08457825969750132),
    (0.35919822461037054, 0.09130170752246182),
    (0.4524937450811813, 0.09472530522753432),
    (0.5475062549188188, 0.09472530522753432),
    (0.6408017753896295, 0.09130170752246182),
    (0.7290083888286136, 0.08457825969750132),
    (0.8089381222013219, 0.07479799440828835),
    (0.8777022041775016, 0.062314485627767036),
    (0.9328156011939159, 0.0475792558412463),
    (0.9722875115366163, 0.031126761969323728),
    (0.994700467495825, 0.013576229705877088),
];

/// The integration interval ends where the log integrand is this far below its peak.
const DROP: f64 = 12.0;
const EDGE: f64 = 1e-12;
const HALF_LN_2PI: f64 = 0.918_938_533_204_672_7;

/// Log mass, mean and variance of eight densities.
#[derive(Clone, Copy, Debug)]
pub struct Moments {
    pub log_mass: F64x8,
    pub mean: F64x8,
    pub variance: F64x8,
}

/// `N(t; m, 1/precision) t^a (1 − t)^b` on (0, 1), up to a constant.
///
/// These are methods, not closures: when two closures take the same array by value, rustc 1.95's GVN pass lets the
/// first overwrite the second's argument.
struct Density {
    a: F64x8,
    b: F64x8,
    m: F64x8,
    precision: F64x8,
}

impl Density {
    #[inline(always)]
    fn log(&self, t: F64x8) -> F64x8 {
        let Self { a, b, m, precision } = *self;
        a * t.ln() + b * (F64x8::splat(1.0) - t).ln() - (t - m) * (t - m) * precision * 0.5
    }

    #[inline(always)]
    fn slope(&self, t: F64x8) -> F64x8 {
        (self.m - t) * self.precision + self.a / t - self.b / (F64x8::splat(1.0) - t)
    }
}

multiversion! {
    /// Moments of `N(t; mean, variance) g(t)^y (1 − g(t))^(n − y)`, where `g` clips to [0, 1]. Lanes with `n = 0`
    /// give numbers that mean nothing.
    pub fn moments(mean: &F64x8, variance: &F64x8, y: &F64x8, n: &F64x8) -> Moments {
        // Reflect so that a ≤ b: then only t < 0 can hold mass outside (0, 1).
        let (one, c, n) = (F64x8::splat(1.0), *variance, *n);
        let sign = y.zip(n, |y, n| if y + y > n { -1.0 } else { 1.0 });
        let origin = (one - sign) * 0.5;
        let m = origin + sign * *mean;
        let a = y.min(n - *y);
        let (b, precision) = (n - a, one / c);

        let density = Density { a, b, m, precision };
        let mode = middle_root((m + 1.0) * -1.0, m - n * c, a * c).clamp(EDGE, 1.0 - EDGE);
        let peak = density.log(mode);
        let gradient = density.slope(mode).map(f64::abs);
        let curvature = precision + a / (mode * mode) + b / ((one - mode) * (one - mode));
        let reach = one * (2.0 * DROP) / (gradient + (gradient * gradient + curvature * (2.0 * DROP)).sqrt());
        // By concavity one Newton step from any point lands at or beyond the level `peak − DROP`.
        let (left, right) = (mode - reach.min(mode * 0.9), mode + reach.min((one - mode) * 0.9));
        let tiny = F64x8::splat(1e-100);
        let low = (left - (density.log(left) - peak + DROP) / density.slope(left).max(tiny)).clamp(0.0, 1.0);
        let high = (right + (density.log(right) - peak + DROP) / (density.slope(right) * -1.0).max(tiny)).clamp(0.0, 1.0);
        let width = high - low;

        let [mut mass, mut first, mut second] = [F64x8::splat(0.0); 3];
        for (node, weight) in GAUSS_LEGENDRE {
            let t = (low + width * node).clamp(1e-200, 1.0 - 1e-16);
            let (value, offset) = ((density.log(t) - peak).exp() * weight, t - mode);
            mass = mass + value;
            first = first + value * offset;
            second = second + value * offset * offset;
        }
        let shift = first / mass;
        let mut result = Moments {
            log_mass: (mass * width / c.sqrt()).max(tiny).ln() + peak - HALF_LN_2PI,
            mean: mode + shift,
            variance: (second / mass - shift * shift).max(tiny),
        };
        if a.0.contains(&0.0) {
            mix_in_negative_part(&mut result, a, m, c);
        }
        result.mean = origin + sign * result.mean;
        result
    }
}

/// The middle root of `t³ + b t² + c t + d`, which has three real roots.
#[inline(always)]
fn middle_root(b: F64x8, c: F64x8, d: F64x8) -> F64x8 {
    // t = −b/3 + 2 r u turns it into 4u³ − 3u = x. The outer root is well conditioned and gives the middle one.
    let third = b * (1.0 / 3.0);
    let r = (third * third - c * (1.0 / 3.0)).max(F64x8::splat(1e-100)).sqrt();
    let x = ((third * c - d) * 0.5 - third * third * third) / (r * r * r);
    let size = x.map(f64::abs).clamp(0.0, 1.0);
    let mut u = (size * -0.0205 + 0.1545) * size + 0.866;
    for _ in 0..3 {
        u = (u * u * u * 8.0 + size) / (u * u * 12.0 - 3.0);
    }
    let middle = ((u * u * -0.75 + 0.75).clamp(0.0, 1.0).sqrt() - u * 0.5) * x.map(|x| 1f64.copysign(x));
    r * middle * 2.0 - third
}

/// Where `a = 0` the likelihood is 1 for t < 0, which adds a truncated normal.
#[inline(always)]
fn mix_in_negative_part(inside: &mut Moments, a: F64x8, m: F64x8, c: F64x8) {
    let (one, sd) = (F64x8::splat(1.0), c.sqrt());
    let z = m * -1.0 / sd;
    let log_density = z * z * -0.5 - HALF_LN_2PI;
    let mut probability = one;
    for lane in 0..8 {
        if a.0[lane] == 0.0 {
            probability.0[lane] = 0.5 * libm::erfc(-z.0[lane] * std::f64::consts::FRAC_1_SQRT_2);
        }
    }
    let mut log_mass = probability.max(F64x8::splat(1e-300)).ln();
    // The inverse Mills ratio φ(z) / Φ(z).
    let mut ratio = (log_density - log_mass).exp();
    for lane in 0..8 {
        let z = z.0[lane];
        if a.0[lane] == 0.0 && z < -20.0 {
            ratio.0[lane] = (1..=8).rev().fold(-z, |tail, k| f64::from(k) / tail - z);
            log_mass.0[lane] = log_density.0[lane] - ratio.0[lane].ln();
        }
    }
    let log_mass = log_mass.zip(a, |log_mass, a| if a == 0.0 { log_mass } else { -1e300 });
    let ratio = ratio.zip(a, |ratio, a| if a == 0.0 { ratio } else { 0.0 });
    let (mean, variance) = (m - sd * ratio, c * (one - ratio * (z + ratio)).clamp(0.0, 1.0));

    let top = log_mass.max(inside.log_mass);
    let (outer, inner) = (
        (log_mass - top).exp().map(|w| if w < 1e-100 { 0.0 } else { w }),
        (inside.log_mass - top).exp().max(F64x8::splat(1e-100)),
    );
    let share = outer / (outer + inner);
    let (rest, gap) = (inner / (outer + inner), mean - inside.mean);
    *inside = Moments {
        log_mass: top + (outer + inner).ln(),
        mean: inside.mean + share * gap,
        variance: rest * inside.variance + share * variance + share * rest * gap * gap,
    };
}
