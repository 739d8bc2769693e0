//! Dense products and the small symmetric inverse.

use super::lanes::F64x8;
use super::multiversion;

/// `a · b` for slices padded to a multiple of 8.
#[inline(always)]
pub fn dot_padded(a: &[f64], b: &[f64]) -> f64 {
    let mut total = F64x8::splat(0.0);
    for (a, b) in a.chunks_exact(8).zip(b.chunks_exact(8)) {
        total = total + F64x8::load(a) * F64x8::load(b);
    }
    total.sum()
}

/// `y += scale x` for slices padded to a multiple of 8.
#[inline(always)]
pub fn add_scaled_padded(y: &mut [f64], scale: f64, x: &[f64]) {
    for (y, x) in y.chunks_exact_mut(8).zip(x.chunks_exact(8)) {
        (F64x8::load(y) + F64x8::load(x) * scale).store(y);
    }
}

multiversion! {
    /// `out = M x` for a symmetric `M` whose rows, like `out`, are padded to a multiple of 8.
    pub fn symmetric_product(matrix: &[f64], x: &[f64], out: &mut [f64]) {
        let stride = out.len();
        for (block, out) in out.chunks_exact_mut(8).enumerate() {
            let mut total = F64x8::splat(0.0);
            for (row, &x) in matrix.chunks_exact(stride).zip(x) {
                total = total + F64x8::load(&row[8 * block..]) * x;
            }
            total.store(out);
        }
    }
}

multiversion! {
    /// Inverts a positive definite matrix in place by Gauss-Jordan elimination, and returns `ln` of its determinant.
    /// Rows are padded to the length of `pivot_row`, which is scratch space and a multiple of 8.
    pub fn invert_positive_definite(matrix: &mut [f64], pivot_row: &mut [f64]) -> f64 {
        let stride = pivot_row.len();
        let (mut log_determinant, mut product) = (0.0, 1.0);
        for k in 0..matrix.len() / stride {
            let pivot = matrix[k * stride + k];
            product *= pivot;
            if !(1e-100..1e100).contains(&product) {
                log_determinant += f64::ln(std::mem::replace(&mut product, 1.0));
            }
            let reciprocal = 1.0 / pivot;
            for (to, from) in pivot_row.chunks_exact_mut(8).zip(matrix[k * stride..].chunks_exact(8)) {
                (F64x8::load(from) * reciprocal).store(to);
            }
            for row in matrix.chunks_exact_mut(stride) {
                let factor = row[k];
                add_scaled_padded(row, -factor, pivot_row);
                row[k] = -factor * reciprocal;
            }
            matrix[k * stride..][..stride].copy_from_slice(pivot_row);
            matrix[k * stride + k] = reciprocal;
        }
        log_determinant + product.ln()
    }
}

#[inline(always)]
fn widen(values: &[f32]) -> F64x8 {
    let mut lanes = F64x8::splat(0.0);
    for (lane, &value) in lanes.0.iter_mut().zip(&values[..8]) {
        *lane = f64::from(value);
    }
    lanes
}

multiversion! {
    /// `out[k] = weights[k] · x`, summed in f64. `weights` holds one row as long as `x` for each `k`.
    pub fn project(x: &[f32], weights: &[f64], out: &mut [f64]) {
        let whole = x.len() / 16 * 16;
        for (weights, out) in weights.chunks_exact(x.len()).zip(out) {
            let (mut even, mut odd) = (F64x8::splat(0.0), F64x8::splat(0.0));
            for (x, w) in x.chunks_exact(16).zip(weights.chunks_exact(16)) {
                even = even + widen(x) * F64x8::load(w);
                odd = odd + widen(&x[8..]) * F64x8::load(&w[8..]);
            }
            *out = (even + odd).sum();
            for (&x, w) in x[whole..].iter().zip(&weights[whole..]) {
                *out += f64::from(x) * w;
            }
        }
    }
}

multiversion! {
    /// `sums[k] += scales[k] x`. `sums` holds one row as long as `x` for each `k`.
    pub fn accumulate(x: &[f32], scales: &[f64], sums: &mut [f64]) {
        for (sums, &scale) in sums.chunks_exact_mut(x.len()).zip(scales) {
            for (sum, &x) in sums.iter_mut().zip(x) {
                *sum += scale * f64::from(x);
            }
        }
    }
}
