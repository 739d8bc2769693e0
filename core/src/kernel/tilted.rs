//! Moments of a Gaussian times a clipped binomial likelihood, for sixteen densities at a time.
//!
//! Places are measured from the sample's frequency, and heights from a point near the mass. No large terms then cancel,
//! so single precision holds the results better than the quadrature does.

use std::f32::consts::{LN_2, LOG2_E};
use std::hint::black_box;

use super::lanes::F32x16;
use super::multiversion;

/// Nodes and weights of 12-point Gauss-Legendre quadrature on (−1, 1). Each node also stands for its negative.
pub const GAUSS_LEGENDRE: [(f32, f32); 6] = [
    (0.125_233_41, 0.249_147_04),
    (0.367_831_5, 0.233_492_54),
    (0.587_317_94, 0.203_167_42),
    (0.769_902_65, 0.160_078_33),
    (0.904_117_2, 0.106_939_32),
    (0.981_560_65, 0.047_175_337),
];

/// The interval ends where the log integrand is this far below its peak. Here the errors of the rule and of the lost
/// tails cancel, and a normal's variance is right to 1e-5.
const DROP: f32 = 10.0;
/// An exponential's tail holds more, so a peak at an end of (0, 1) gets up to this much more of a drop.
const EDGE_DROP: f32 = 3.0;
const ROOT_2PI: f32 = 2.506_628_3;
const ZERO: F32x16 = F32x16::splat(0.0);
const ONE: F32x16 = F32x16::splat(1.0);

/// Likelihoods `t^a (1 − t)^b` with `t` clipped to [0, 1], over their largest values. They are reflected where `sign` is −1,
/// so that a ≤ b: then only t < 0 can hold mass outside (0, 1).
#[derive(Clone, Copy, Debug)]
pub struct Binomial {
    sign: F32x16,
    a: F32x16,
    b: F32x16,
    /// `a / (a + b)`.
    share: F32x16,
}

impl Binomial {
    pub const EMPTY: Self = Self { sign: ONE, a: ZERO, b: ZERO, share: ZERO };

    /// Gives a lane `y` copies of the allele among `n`.
    #[inline(always)]
    pub fn set(&mut self, lane: usize, y: f64, n: f64) {
        let fewer = y.min(n - y);
        self.sign.0[lane] = if y + y > n { -1.0 } else { 1.0 };
        self.a.0[lane] = fewer as f32;
        self.b.0[lane] = (n - fewer) as f32;
        self.share.0[lane] = if n > 0.0 { (fewer / n) as f32 } else { 0.0 };
    }

    /// Positive in the lanes that have data.
    #[inline(always)]
    pub fn observed(&self) -> F32x16 {
        self.b
    }

    /// Positive in the lanes that have both alleles.
    #[inline(always)]
    pub fn mixed(&self) -> F32x16 {
        self.a
    }

    /// The sample's frequency less `p`, given also `q = 1 − p`, so that it is as exact near 1 as near 0.
    #[inline(always)]
    pub fn frequency_less(&self, p: F32x16, q: F32x16) -> F32x16 {
        self.sign.pick(self.share - p, q - self.share)
    }
}

/// Densities `exp(slope x − precision x²/2) L(f + centre + x)`, for a likelihood `L` of samples of frequency `f`.
/// The centre should be a guess at the mean.
#[derive(Clone, Copy, Debug)]
pub struct Tilted {
    pub sample: Binomial,
    pub centre: F32x16,
    pub slope: F32x16,
    pub precision: F32x16,
}

/// Their integrals, which are `e^height mass`, and the mean and variance of x. Lanes without data hold numbers that
/// mean nothing.
#[derive(Clone, Copy, Debug)]
pub struct Moments {
    pub height: F32x16,
    pub mass: F32x16,
    pub mean: F32x16,
    pub variance: F32x16,
}

/// Scratch space for [`moments`].
#[derive(Clone, Debug, Default)]
pub struct Stages {
    modes: Vec<F32x16>,
    shapes: Vec<Shape>,
    intervals: Vec<[F32x16; 2]>,
    integrals: Vec<[F32x16; 3]>,
}

multiversion! {
    /// Each step is a long chain of dependent operations, so it is taken for all the densities before the next.
    pub fn moments(densities: &[Tilted], stages: &mut Stages, out: &mut Vec<Moments>) {
        let Stages { modes, shapes, intervals, integrals } = stages;
        modes.clear();
        shapes.clear();
        intervals.clear();
        integrals.clear();
        out.clear();
        for density in densities {
            modes.push(density.mode());
        }
        for (density, mode) in densities.iter().zip(modes.iter()) {
            shapes.push(Shape::around(density, *mode));
        }
        for shape in shapes.iter() {
            intervals.push([shape.extent(-1.0, shape.alpha), shape.extent(1.0, shape.beta)]);
        }
        for (shape, interval) in shapes.iter().zip(intervals.iter()) {
            integrals.push(shape.integrals(interval));
        }
        for (((density, mode), shape), integrals) in densities.iter().zip(modes.iter()).zip(shapes.iter()).zip(integrals.iter()) {
            out.push(density.moments(*mode, shape.reach, integrals));
        }
    }
}

/// The log₂ of the density at `t = mode + reach x`, less that at the mode: `a log₂(1 + αx) + b log₂(1 − βx) + x (g − h x)`.
#[derive(Clone, Copy, Debug)]
struct Shape {
    /// How far from the mode a quadratic falls by [`DROP`].
    reach: F32x16,
    /// How far the log₂ falls within the interval.
    drop: F32x16,
    a: F32x16,
    b: F32x16,
    alpha: F32x16,
    beta: F32x16,
    g: F32x16,
    h: F32x16,
}

// These are methods, not closures: when two closures take the same array by value, rustc 1.95's GVN pass lets the
// first overwrite the second's argument.
impl Shape {
    #[inline(always)]
    fn around(density: &Tilted, mode: F32x16) -> Self {
        let Binomial { sign, a, b, .. } = density.sample;
        let near = ONE / mode;
        let far = ONE / (ONE - mode);
        let slope = sign * density.slope - density.precision * density.past_centre(mode);
        let gradient = (slope + a * near - b * far).abs();
        let curvature = density.precision + a * near * near + b * far * far;
        let reach = ONE * (2.0 * DROP) / (gradient + (gradient * gradient + curvature * (2.0 * DROP)).sqrt());
        let drop = (gradient * reach * (EDGE_DROP / DROP) + DROP) * LOG2_E;
        let g = slope * reach * LOG2_E;
        let h = density.precision * reach * reach * (0.5 * LOG2_E);
        Self { reach, drop, a, b, alpha: reach * near, beta: reach * far, g, h }
    }

    /// Without the term in `a`.
    #[inline(always)]
    fn far_log(&self, x: F32x16) -> F32x16 {
        self.b * ((ZERO - self.beta) * x).log2_1p() + x * (self.g - self.h * x)
    }

    #[inline(always)]
    fn near_log(&self, x: F32x16) -> F32x16 {
        self.a * (self.alpha * x).log2_1p()
    }

    /// How far the mass goes to one `side`, where (0, 1) ends at `1 / closeness`. By concavity one Newton step from any
    /// point lands at or beyond the drop.
    #[inline(always)]
    fn extent(&self, side: f32, closeness: F32x16) -> F32x16 {
        let edge = ONE / closeness;
        let from = ONE.min(edge * 0.9);
        let x = from * side;
        let near = self.alpha * x + 1.0;
        let far = ONE - self.beta * x;
        let slope =
            (self.a * self.alpha * far - self.b * self.beta * near) * LOG2_E / (near * far) + self.g - self.h * x * 2.0;
        (from + (self.near_log(x) + self.far_log(x) + self.drop) / (slope * -side).max(ONE * 1e-20)).min(edge)
    }

    /// The integrals of 1, x and x².
    #[inline(always)]
    fn integrals(&self, [left, right]: &[F32x16; 2]) -> [F32x16; 3] {
        let middle = (*right - *left) * 0.5;
        let half = (*right + *left) * 0.5;
        let mut logs = [[ZERO; 2]; GAUSS_LEGENDRE.len()];
        for (logs, &(node, _)) in logs.iter_mut().zip(&GAUSS_LEGENDRE) {
            *black_box(logs) = [self.far_log(middle - half * node), self.far_log(middle + half * node)];
        }
        // Most samples lack a rare allele.
        if self.a.any_positive() {
            for (logs, &(node, _)) in logs.iter_mut().zip(&GAUSS_LEGENDRE) {
                let logs = black_box(logs);
                *logs = [logs[0] + self.near_log(middle - half * node), logs[1] + self.near_log(middle + half * node)];
            }
        }
        let [mut mass, mut first, mut second] = [ZERO; 3];
        for (logs, &(node, weight)) in logs.iter().zip(&GAUSS_LEGENDRE) {
            let logs = black_box(logs);
            let below = logs[0].exp2();
            let above = logs[1].exp2();
            mass = mass + (above + below) * weight;
            first = first + (above - below) * (weight * node);
            second = second + (above + below) * (weight * node * node);
        }
        let scale = ONE / mass;
        let mean = first * scale;
        [mass * half, middle + half * mean, half * half * (second * scale - mean * mean).max(ONE * 1e-6)]
    }
}

impl Tilted {
    /// A reflected `t` less the centre.
    #[inline(always)]
    fn past_centre(&self, t: F32x16) -> F32x16 {
        (t - self.sample.share) - self.sample.sign * self.centre
    }

    /// The reflected `t` of the peak on (0, 1). The term of the nearer end is exact and the other is made linear, which
    /// leaves a quadratic.
    #[inline(always)]
    fn mode(&self) -> F32x16 {
        let Binomial { sign, a, b, share } = self.sample;
        let centre = share + sign * self.centre;
        let at_zero = sign * self.slope + self.precision * centre;
        let upper = at_zero - self.precision * 0.5 + (a - b) * 2.0;
        let near = upper.pick(b, a);
        let far = upper.pick(a, b);
        let at_end = upper.pick(self.precision - at_zero, at_zero);
        let mut t = upper.pick(ONE - centre, centre).clamp(0.0, 0.5);
        for _ in 0..2 {
            let over_rest = ONE / (ONE - t);
            let curvature = far * over_rest * over_rest;
            let square = self.precision + curvature;
            let linear = (at_end - far * over_rest + curvature * t) / square;
            let constant = near / square;
            let larger = (linear.abs() + (linear * linear + constant * 4.0).sqrt()) * 0.5;
            t = linear.pick(larger, constant / larger).clamp(1e-12, 0.5);
        }
        upper.pick(ONE - t.max(ONE * 1e-6), t)
    }

    /// From the mass, mean and variance of the [`Shape`].
    #[inline(always)]
    fn moments(&self, mode: F32x16, reach: F32x16, [mass, mean, variance]: &[F32x16; 3]) -> Moments {
        let Binomial { sign, a, b, share } = self.sample;
        let x = self.past_centre(mode);
        let near = ((mode - share) / a.pick(share, ONE)).max(ONE * (f32::EPSILON - 1.0));
        let likelihood = (a * near.log2_1p() + b * ((share - mode) / (ONE - share)).log2_1p()) * LN_2;
        let mut moments = Moments {
            height: likelihood + x * (sign * self.slope - self.precision * x * 0.5),
            mass: *mass * reach,
            mean: x + reach * *mean,
            variance: reach * reach * *variance,
        };
        if a.pick(ZERO, b).any_positive() {
            self.add_negative_side(&mut moments);
        }
        Moments { mean: moments.mean * sign, ..moments }
    }

    /// Where `a = 0` the likelihood is 1 for t < 0, which adds a truncated normal.
    #[inline(always)]
    fn add_negative_side(&self, inside: &mut Moments) {
        let Binomial { sign, a, .. } = self.sample;
        let slope = sign * self.slope;
        let centre = sign * self.centre;
        let sd = ONE / self.precision.sqrt();
        let peak = slope * sd * sd;
        let z = (slope + self.precision * centre) * sd;
        let x = z.abs();
        let tail = mills_tail(x);
        let excess = ONE / (x + tail);
        let mills = ONE / (x + excess);
        // Below 0 the normal keeps its far tail if z > 0, and otherwise all but that. Then the mode on (0, 1) is at 0,
        // and the masses are taken against the normal's peak.
        let at_zero = ZERO - centre * (slope + self.precision * centre * 0.5);
        let density = z.pick(at_zero - inside.height, z * z * -0.5).exp();
        let outer = z.pick(density * mills, ONE * ROOT_2PI - density * mills);
        let ratio = density / outer;
        let mean = z.pick(ZERO - centre - sd * excess, peak - sd * ratio);
        let variance = sd * sd * z.pick(excess * (tail - excess), ONE - ratio * (x + ratio));

        let inner = inside.mass * z.pick(ONE, density);
        let total = outer * sd + inner;
        let scale = ONE / total;
        let share = outer * sd * scale;
        let rest = inner * scale;
        let gap = mean - inside.mean;
        *inside = Moments {
            height: a.pick(inside.height, z.pick(inside.height, slope * peak * 0.5)),
            mass: a.pick(inside.mass, total),
            mean: a.pick(inside.mean, share * mean + rest * inside.mean),
            variance: a.pick(inside.variance, rest * inside.variance + share * (variance + rest * gap * gap)),
        };
    }
}

/// The tail `G` of Laplace's fraction for the Mills ratio, `(1 − Φ(x)) / φ(x) = 1/(x + 1/(x + G))`, for x ≥ 0.
/// `(x + 4) G` is interpolated at 12 Chebyshev points of `(x − 4)/(x + 4)`, to a relative 6e-7.
#[inline(always)]
fn mills_tail(x: F32x16) -> F32x16 {
    const SERIES: [[f32; 2]; 6] = [
        [3.459_871, -1.853_591_8],
        [0.149_415_64, 0.445_716_3],
        [-0.157_647_82, -0.129_685_7],
        [0.077_732_62, 0.040_469_59],
        [-0.028_204_167, -0.011_510_958],
        [0.005_461_691_5, 0.001_974_576_4],
    ];
    let scale = ONE / (x + 4.0);
    let s = (x - 4.0) * scale;
    let mut total = ZERO;
    for &[even, odd] in SERIES.iter().rev() {
        total = total * (s * s) + (s * odd + even);
    }
    total * scale
}
