//! Cholesky factors of sixteen matrices that differ only on the diagonal, one in each lane.
//!
//! With `M + diag(d) = L L'`, the rows of `L`, the rows of `U = L⁻ᵀ` and the right sides all come from one step, a
//! substitution against `L`. It takes four rows at a time, so that each number loaded serves four products.

use std::hint::black_box;

use super::lanes::F32x16;
use super::multiversion;

/// Four rows' entries in one column.
pub type Four = [F32x16; 4];
/// Four columns of those.
pub type Tile = [Four; 4];

const ZERO: F32x16 = F32x16::splat(0.0);
const ONE: F32x16 = F32x16::splat(1.0);
const IDENTITY: Tile =
    [[ONE, ZERO, ZERO, ZERO], [ZERO, ONE, ZERO, ZERO], [ZERO, ZERO, ONE, ZERO], [ZERO, ZERO, ZERO, ONE]];

/// The symmetric `M`, padded with the identity to a multiple of 4.
#[derive(Clone, Debug)]
pub struct Shared {
    size: usize,
    /// For each four rows, their columns.
    columns: Vec<[f32; 4]>,
}

impl Shared {
    pub fn from_fn(size: usize, entry: impl Fn(usize, usize) -> f64) -> Self {
        let padded = size.next_multiple_of(4);
        let entry = |i: usize, j: usize| if i.max(j) < size { entry(i, j) as f32 } else { f32::from(i == j) };
        let column = |at: usize| std::array::from_fn(|row| entry(at / padded * 4 + row, at % padded));
        Self { size: padded, columns: (0..padded * padded / 4).map(column).collect() }
    }

    /// With the padding. Every vector used with it has this length.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Four rows of `M x`.
    #[inline(always)]
    pub fn product(&self, block: usize, x: &[F32x16]) -> Four {
        let mut sums = [ZERO; 4];
        for (column, x) in self.columns[block * self.size..].iter().zip(x) {
            let x = *black_box(x);
            let [a, b, c, d] = sums;
            sums = [a + x * column[0], b + x * column[1], c + x * column[2], d + x * column[3]];
        }
        sums
    }

    #[inline(always)]
    fn tile(&self, block: usize, across: usize) -> Tile {
        let columns = &self.columns[block * self.size + 4 * across..][..4];
        let mut tile = [[ZERO; 4]; 4];
        for column in 0..4 {
            for row in 0..4 {
                tile[column][row] = F32x16::splat(columns[column][row]);
            }
        }
        tile
    }
}

/// What the inverse `S` gives for one row `k`.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    /// Their product over the rows is the determinant.
    pub pivot: F32x16,
    /// `S_kk`.
    pub diagonal: F32x16,
    /// `1 − d_k S_kk`, which keeps its digits however large `d_k` is.
    pub remainder: F32x16,
    /// Of each right side.
    pub solutions: [F32x16; 3],
}

/// The factors, and the results of [`solve`].
#[derive(Clone, Debug, Default)]
pub struct Factors {
    pub rows: Vec<Row>,
    /// Each four rows of `L` as far as the diagonal, which holds its reciprocals.
    lower: Vec<Tile>,
    /// Each four rows of `U` from the diagonal; or, unless they are kept, the last four.
    upper: Vec<Tile>,
}

/// Where four rows of `L` start.
#[inline(always)]
fn start(block: usize) -> usize {
    block * (block + 1) / 2
}

/// `from − rows x`. Given a loop over the four, the compiler may vectorise across them, with slow gathers.
#[inline(always)]
fn less(from: &Four, rows: &Four, x: F32x16) -> Four {
    [from[0] - rows[0] * x, from[1] - rows[1] * x, from[2] - rows[2] * x, from[3] - rows[3] * x]
}

#[inline(always)]
fn scaled(rows: &Four, x: F32x16) -> Four {
    [rows[0] * x, rows[1] * x, rows[2] * x, rows[3] * x]
}

/// `tile −= rows others'`.
#[inline(always)]
fn subtract_products(tile: &mut Tile, rows: &[Tile], others: &[Tile]) {
    let [mut a, mut b, mut c, mut d] = *tile;
    for (rows, others) in rows.as_flattened().iter().zip(others.as_flattened()) {
        let rows = black_box(rows);
        a = less(&a, rows, others[0]);
        b = less(&b, rows, others[1]);
        c = less(&c, rows, others[2]);
        d = less(&d, rows, others[3]);
    }
    *tile = [a, b, c, d];
}

/// Solves for four rows' next tile, given their tiles before it and the rows of `L` that end in its diagonal.
#[inline(always)]
fn substitute(mut tile: Tile, before: &[Tile], lower: &[Tile]) -> Tile {
    let (diagonal, lower) = (&lower[lower.len() - 1], &lower[lower.len() - 1 - before.len()..]);
    subtract_products(&mut tile, before, lower);
    let a = scaled(&tile[0], diagonal[0][0]);
    let b = scaled(&less(&tile[1], &a, diagonal[0][1]), diagonal[1][1]);
    let c = scaled(&less(&less(&tile[2], &a, diagonal[0][2]), &b, diagonal[1][2]), diagonal[2][2]);
    let d = scaled(
        &less(&less(&less(&tile[3], &a, diagonal[0][3]), &b, diagonal[1][3]), &c, diagonal[2][3]),
        diagonal[3][3],
    );
    [a, b, c, d]
}

multiversion! {
    /// Factors `M + diag(d)`, and solves it for the first three of each row's `sides`, which it overwrites. With `keep`,
    /// [`Factors::negated_inverse`] can follow.
    pub fn solve(matrix: &Shared, d: &[F32x16], sides: &mut [Four], keep: bool, factors: &mut Factors) {
        let blocks = matrix.size / 4;
        let Factors { rows, lower, upper } = factors;
        rows.resize(matrix.size, Row { pivot: ZERO, diagonal: ZERO, remainder: ZERO, solutions: [ZERO; 3] });
        lower.resize(start(blocks), [[ZERO; 4]; 4]);
        upper.resize(if keep { start(blocks) } else { blocks }, [[ZERO; 4]; 4]);
        let sides = sides.as_chunks_mut::<4>().0;
        let rows = rows.as_chunks_mut::<4>().0;
        let d = d.as_chunks::<4>().0;
        for block in 0..blocks {
            let (above, own) = lower.split_at_mut(start(block));
            for across in 0..block {
                own[across] = substitute(matrix.tile(block, across), &own[..across], &above[..start(across + 1)]);
            }
            let mut tile = matrix.tile(block, block);
            subtract_products(&mut tile, &own[..block], &own[..block]);
            for column in 0..4 {
                let pivot = tile[column][column] + d[block][column];
                let scale = ONE / pivot.sqrt();
                rows[block][column].pivot = pivot;
                rows[block][column].remainder = tile[column][column] * scale * scale;
                tile[column][column] = scale;
                for row in column + 1..4 {
                    tile[column][row] = tile[column][row] * scale;
                    for later in column + 1..=row {
                        tile[later][row] = tile[later][row] - tile[column][row] * tile[column][later];
                    }
                }
            }
            own[block] = tile;
            sides[block] = substitute(sides[block], &sides[..block], &own[..=block]);
        }
        for block in 0..blocks {
            let own = &mut upper[if keep { start(blocks - block - 1) } else { 0 }..][..blocks - block];
            own[0] = substitute(IDENTITY, &[], &lower[..start(block + 1)]);
            for across in 1..own.len() {
                own[across] = substitute([[ZERO; 4]; 4], &own[..across], &lower[..start(block + across + 1)]);
            }
            let mut squares = [ZERO; 4];
            for (index, column) in own[0].iter().enumerate() {
                for row in 0..index {
                    squares[row] = squares[row] + column[row] * column[row];
                }
            }
            for column in own[1..].as_flattened() {
                let column = black_box(column);
                for row in 0..4 {
                    squares[row] = squares[row] + column[row] * column[row];
                }
            }
            let mut negated = [[ZERO; 4]; 4];
            subtract_products(&mut negated, own, &sides[block..]);
            for (row, out) in rows[block].iter_mut().enumerate() {
                out.diagonal = own[0][row][row] * own[0][row][row] + squares[row];
                out.remainder = out.remainder - d[block][row] * squares[row];
                out.solutions = [ZERO - negated[0][row], ZERO - negated[1][row], ZERO - negated[2][row]];
            }
        }
    }
}

impl Factors {
    /// Minus a tile of the inverse, on or below the diagonal.
    #[inline(always)]
    pub fn negated_inverse(&self, block: usize, across: usize) -> Tile {
        let blocks = self.rows.len() / 4;
        let rows = &self.upper[start(blocks - block - 1)..start(blocks - block)];
        let mut tile = [[ZERO; 4]; 4];
        subtract_products(&mut tile, rows, &self.upper[start(blocks - across - 1) + block - across..]);
        tile
    }
}
