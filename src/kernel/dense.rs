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

/// Rows are taken this many at a time, so that each weight or sum is loaded once for all of them.
pub const ROWS: usize = 4;

multiversion! {
    /// `out[i][k] = weights[k] · rows[i]`, summed in f64. `weights` holds one row for each `k`.
    pub fn project(rows: &[&[f32]], weights: &[f64], out: &mut [f64]) {
        #[inline(always)]
        fn block<const N: usize>(rows: &[&[f32]; N], weights: &[f64], out: &mut [f64]) {
            let (length, classes) = (rows[0].len(), out.len() / N);
            for (class, weights) in weights.chunks_exact(length).enumerate() {
                let mut sums = [F64x8::splat(0.0); N];
                for (at, weights) in weights.chunks_exact(8).enumerate() {
                    for (sum, row) in sums.iter_mut().zip(rows) {
                        *sum = *sum + widen(&row[8 * at..]) * F64x8::load(weights);
                    }
                }
                for (i, (sum, row)) in sums.into_iter().zip(rows).enumerate() {
                    let rest = (length / 8 * 8..length).map(|at| f64::from(row[at]) * weights[at]);
                    out[i * classes + class] = rest.fold(sum.sum(), |sum, term| sum + term);
                }
            }
        }
        let (classes, (blocks, rest)) = (out.len() / rows.len(), rows.as_chunks::<ROWS>());
        let (whole, last) = out.split_at_mut(blocks.len() * ROWS * classes);
        for (rows, out) in blocks.iter().zip(whole.chunks_exact_mut(ROWS * classes)) {
            block(rows, weights, out);
        }
        for (row, out) in rest.iter().zip(last.chunks_exact_mut(classes)) {
            block(&[*row], weights, out);
        }
    }
}

multiversion! {
    /// `sums[k] += Σ_i scales[k][i] rows[i]`. `sums` holds one row for each `k`.
    pub fn accumulate(rows: &[&[f32]; ROWS], scales: &[[f64; ROWS]], sums: &mut [f64]) {
        let [a, b, c, d] = *rows;
        for (sums, scales) in sums.chunks_exact_mut(a.len()).zip(scales) {
            for ((((sum, &a), &b), &c), &d) in sums.iter_mut().zip(a).zip(b).zip(c).zip(d) {
                *sum += (scales[0] * f64::from(a) + scales[1] * f64::from(b)) + (scales[2] * f64::from(c) + scales[3] * f64::from(d));
            }
        }
    }
}
