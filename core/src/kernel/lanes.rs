//! Fixed-width vectors as plain arrays, which the compiler maps to whatever registers the target has.

use std::ops::{Add, Div, Mul, Sub};
use std::sync::atomic::{Ordering, compiler_fence};

/// `N` numbers operated on together.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C, align(64))]
pub struct Lanes<T, const N: usize>(pub [T; N]);

pub type F32x16 = Lanes<f32, 16>;
pub type F64x8 = Lanes<f64, 8>;

impl<T: Copy, const N: usize> Lanes<T, N> {
    #[inline(always)]
    pub const fn splat(value: T) -> Self {
        Self([value; N])
    }

    #[inline(always)]
    pub fn map(self, f: impl Fn(T) -> T) -> Self {
        self.zip(
            self,
            #[inline(always)]
            |a, _| f(a),
        )
    }

    /// The result is a new array. rustc 1.95 can let two calls share an argument that is passed by value, so that
    /// the second sees what the first wrote to it (rust-lang/rust#155241).
    #[inline(always)]
    pub fn zip(self, other: Self, f: impl Fn(T, T) -> T) -> Self {
        let mut zipped = Self::splat(self.0[0]);
        for lane in 0..N {
            zipped.0[lane] = f(self.0[lane], other.0[lane]);
        }
        zipped
    }
}

impl<T: Copy + PartialOrd, const N: usize> Lanes<T, N> {
    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        self.zip(other, |a, b| if a > b { a } else { b })
    }

    #[inline(always)]
    pub fn min(self, other: Self) -> Self {
        self.zip(other, |a, b| if a < b { a } else { b })
    }

    #[inline(always)]
    pub fn clamp(self, low: T, high: T) -> Self {
        self.max(Self::splat(low)).min(Self::splat(high))
    }
}

macro_rules! elementwise {
    ($($op:ident $method:ident),*) => {$(
        impl<T: Copy + $op<Output = T>, const N: usize> $op for Lanes<T, N> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                self.zip(other, T::$method)
            }
        }
        impl<T: Copy + $op<Output = T>, const N: usize> $op<T> for Lanes<T, N> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: T) -> Self {
                self.zip(Self::splat(other), T::$method)
            }
        }
    )*};
}
elementwise!(Add add, Sub sub, Mul mul, Div div);

impl F64x8 {
    /// The sum of the lanes, in a fixed order.
    #[inline(always)]
    pub fn sum(self) -> f64 {
        let x = self.0;
        ((x[0] + x[4]) + (x[2] + x[6])) + ((x[1] + x[5]) + (x[3] + x[7]))
    }

    #[inline(always)]
    pub fn load(values: &[f64]) -> Self {
        let mut lanes = Self::splat(0.0);
        lanes.0.copy_from_slice(&values[..8]);
        lanes
    }

    #[inline(always)]
    pub fn store(self, values: &mut [f64]) {
        values[..8].copy_from_slice(&self.0);
    }

    /// The even lanes of both vectors, and the odd.
    #[inline(always)]
    fn unzip(self, other: Self) -> (Self, Self) {
        let (a, b) = (self.0, other.0);
        (Self([a[0], a[2], a[4], a[6], b[0], b[2], b[4], b[6]]), Self([a[1], a[3], a[5], a[7], b[1], b[3], b[5], b[7]]))
    }

    /// The sum of each of eight vectors.
    #[inline(always)]
    pub fn sums(x: &[Self; 8]) -> Self {
        #[inline(always)]
        fn fold(a: F64x8, b: F64x8) -> F64x8 {
            let (even, odd) = a.unzip(b);
            even + odd
        }
        fold(fold(fold(x[0], x[1]), fold(x[2], x[3])), fold(fold(x[4], x[5]), fold(x[6], x[7])))
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        self.map(f64::sqrt)
    }

    /// e^x to about 1e-13, saturating outside ±700. With x = k ln 2 + r, it is 2^k times a Taylor series in r.
    #[inline(always)]
    pub fn exp(self) -> Self {
        // Adding 1.5 × 2^52 rounds to an integer and leaves it in the low bits.
        const ROUND: f64 = 6_755_399_441_055_744.0;
        let x = self.clamp(-700.0, 700.0);
        let shifted = x * std::f64::consts::LOG2_E + ROUND;
        let r = x - (shifted - ROUND) * std::f64::consts::LN_2;
        let (r2, term) = (
            r * r,
            #[inline(always)]
            |even: f64, odd: f64| r * (1.0 / odd) + 1.0 / even,
        );
        let r4 = r2 * r2;
        let low = term(1.0, 1.0) + r2 * term(2.0, 6.0);
        let middle = term(24.0, 120.0) + r2 * term(720.0, 5040.0);
        let high = term(40_320.0, 362_880.0) + r2 * term(3_628_800.0, 39_916_800.0);
        (low + r4 * (middle + r4 * high)) * shifted.map(|k| f64::from_bits(k.to_bits().wrapping_add(1023) << 52))
    }

    /// ln x for positive normal x, to about 1e-14. With x = 2^k m and m near 1, it is k ln 2 + 2 atanh((m−1)/(m+1)).
    #[inline(always)]
    pub fn ln(self) -> Self {
        const ROOT_HALF: u64 = std::f64::consts::FRAC_1_SQRT_2.to_bits();
        const TWO_52: f64 = 4_503_599_627_370_496.0;
        let moved = self.map(|x| f64::from_bits(x.to_bits().wrapping_add(1f64.to_bits() - ROOT_HALF)));
        let k = moved.map(|x| f64::from_bits(x.to_bits() >> 52 | TWO_52.to_bits())) - (TWO_52 + 1023.0);
        let m = moved.map(|x| f64::from_bits((x.to_bits() & ((1 << 52) - 1)) + ROOT_HALF));
        let s = (m - 1.0) / (m + 1.0);
        let s2 = s * s;
        let (s4, term) = (
            s2 * s2,
            #[inline(always)]
            |n: f64| s2 * (2.0 / (n + 2.0)) + 2.0 / n,
        );
        let series = (term(1.0) + s4 * term(5.0)) + s4 * s4 * (term(9.0) + s4 * term(13.0));
        k * std::f64::consts::LN_2 + s * series
    }
}

impl F32x16 {
    /// Two vectors side by side, rounded.
    #[inline(always)]
    pub fn pair(low: F64x8, high: F64x8) -> Self {
        let mut lanes = Self::splat(0.0);
        for lane in 0..8 {
            (lanes.0[lane], lanes.0[lane + 8]) = (low.0[lane] as f32, high.0[lane] as f32);
        }
        lanes
    }

    #[inline(always)]
    pub fn halves(self) -> [F64x8; 2] {
        let mut halves = [F64x8::splat(0.0); 2];
        for lane in 0..8 {
            (halves[0].0[lane], halves[1].0[lane]) = (self.0[lane].into(), self.0[lane + 8].into());
        }
        halves
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        self.map(f32::sqrt)
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        self.map(f32::abs)
    }

    /// `positive` in the lanes where this is, and `other` in the rest.
    #[inline(always)]
    pub fn pick(self, positive: Self, other: Self) -> Self {
        let mut picked = Self::splat(0.0);
        for lane in 0..16 {
            picked.0[lane] = std::hint::select_unpredictable(self.0[lane] > 0.0, positive.0[lane], other.0[lane]);
        }
        picked
    }

    #[inline(always)]
    pub fn any_positive(self) -> bool {
        self.0.iter().fold(false, |any, &x| any | (x > 0.0))
    }

    /// ln x for positive normal x.
    #[inline(always)]
    pub fn ln(self) -> Self {
        let exponent = self.map(|x| ((x.to_bits() >> 23).cast_signed() - 127) as f32);
        let mantissa = self.map(|x| f32::from_bits(x.to_bits() & ((1 << 23) - 1) | 1f32.to_bits()));
        (exponent + (mantissa - 1.0).log2_1p()) * std::f32::consts::LN_2
    }

    /// e^x to about 5e-6, saturating outside ±50, by the method of [`F64x8::exp`].
    #[inline(always)]
    pub fn exp(self) -> Self {
        const ROUND: f32 = 12_582_912.0;
        let x = self.clamp(-50.0, 50.0);
        let shifted = x * std::f32::consts::LOG2_E + ROUND;
        let r = x - (shifted - ROUND) * std::f32::consts::LN_2;
        let r2 = r * r;
        let series = (r + 1.0) + r2 * ((r * (1.0 / 6.0) + 0.5) + r2 * (r * (1.0 / 120.0) + 1.0 / 24.0));
        series * shifted.map(|k| f32::from_bits(k.to_bits().wrapping_add(127) << 23))
    }

    /// 2^x to about 3e-6, for x up to 127. It saturates below −72.
    #[inline(always)]
    pub fn exp2(self) -> Self {
        const ROUND: f32 = 12_582_912.0;
        let x = self.max(Self::splat(-72.0));
        let shifted = x + ROUND;
        let r = x - (shifted - ROUND);
        let r2 = r * r;
        let series = (r * 0.693_121_8 + 0.999_999_3) + r2 * ((r * 0.055_917_92 + 0.240_247_45) + r2 * 0.009_570_12);
        series.zip(shifted, |series, k| f32::from_bits(series.to_bits().wrapping_add(k.to_bits() << 23)))
    }

    /// log₂(1 + x) to a relative 3e-7, for x > −1, by the method of [`F64x8::ln`].
    #[inline(always)]
    pub fn log2_1p(self) -> Self {
        const ROOT_HALF: u32 = std::f32::consts::FRAC_1_SQRT_2.to_bits();
        let y = self + 1.0;
        let exponent = y.map(|y| f32::from_bits(y.to_bits().wrapping_sub(ROOT_HALF) & !((1 << 23) - 1)));
        let power = exponent.map(|k| f32::from_bits(k.to_bits().wrapping_add(1f32.to_bits())));
        // This numerator keeps the digits of a small x.
        let s = (self - (power - 1.0)) / (y + power);
        let s2 = s * s;
        let k = exponent.map(|k| (k.to_bits().cast_signed() >> 23) as f32);
        k + s * ((s2 * 0.595_788_5 + 0.961_588_16) * s2 + 2.885_390_4)
    }
}

/// Goes between loading lanes and storing a choice among them in the same place. Otherwise AVX2 gets a masked store of
/// the lanes that change, which is several times slower on AMD processors. It emits no instruction.
#[inline(always)]
pub fn store_whole() {
    compiler_fence(Ordering::SeqCst);
}
