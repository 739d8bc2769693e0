//! Symmetric matrices, kept as the lower triangle of 8 × 8 tiles, and their inverse.

use super::lanes::F64x8;
use super::multiversion;

type Tile = [F64x8; 8];

const ZERO: Tile = [F64x8::splat(0.0); 8];
const IDENTITY: Tile = {
    let (mut tile, mut i) = (ZERO, 0);
    while i < 8 {
        tile[i].0[i] = 1.0;
        i += 1;
    }
    tile
};

/// A symmetric matrix whose size is a multiple of 8, as is the length of every vector used with it.
#[derive(Clone, Debug, Default)]
pub struct Symmetric {
    blocks: usize,
    tiles: Vec<Tile>,
}

/// Scratch space for [`invert`]: eight pivot rows, and the same over their pivots.
#[derive(Clone, Debug, Default)]
pub struct Pivots {
    rows: Vec<Tile>,
    scaled: Vec<Tile>,
}

/// Where a row of tiles starts.
#[inline(always)]
fn start(block: usize) -> usize {
    block * (block + 1) / 2
}

impl Symmetric {
    pub fn from_fn(size: usize, entry: impl Fn(usize, usize) -> f64) -> Self {
        let tile = |(block, column): (usize, usize)| {
            std::array::from_fn(|i| super::lanes::Lanes(std::array::from_fn(|j| entry(8 * block + i, 8 * column + j))))
        };
        let blocks = size.div_ceil(8);
        Self { blocks, tiles: (0..blocks).flat_map(|i| (0..=i).map(move |j| (i, j))).map(tile).collect() }
    }

    pub fn size(&self) -> usize {
        8 * self.blocks
    }

    #[inline(always)]
    pub fn get(&self, i: usize, j: usize) -> f64 {
        let (i, j) = (i.max(j), i.min(j));
        self.tiles[start(i / 8) + j / 8][i % 8].0[j % 8]
    }

    #[inline(always)]
    pub fn add_to_diagonal(&mut self, k: usize, value: f64) {
        self.tiles[start(k / 8) + k / 8][k % 8].0[k % 8] += value;
    }

    /// Adds to four entries from a column that is a multiple of 4, and not to their mirror images.
    #[inline(always)]
    pub fn add_to_row(&mut self, i: usize, j: usize, values: [f64; 4]) {
        let entries = &mut self.tiles[start(i / 8) + j / 8][i % 8].0[j % 8..][..4];
        entries.iter_mut().zip(values).for_each(|(entry, value)| *entry += value);
    }

    #[inline(always)]
    pub fn diagonal(&self, out: &mut [f64]) {
        for (block, out) in out.chunks_exact_mut(8).enumerate() {
            let mut total = F64x8::splat(0.0);
            for (row, unit) in self.tiles[start(block) + block].iter().zip(&IDENTITY) {
                total = total + *row * *unit;
            }
            total.store(out);
        }
    }
}

/// `out = M x`, with `entry` applied to the entries of `M`.
#[inline(always)]
fn mapped_product(matrix: &Symmetric, x: &[f64], out: &mut [f64], entry: impl Fn(F64x8) -> F64x8) {
    let (x, out) = (x.as_chunks::<8>().0, out.as_chunks_mut::<8>().0);
    for block in 0..matrix.blocks {
        // A tile below the diagonal also stands for its mirror image.
        let (tiles, mut along) = (&matrix.tiles[start(block)..][..=block], ZERO);
        for (column, tile) in tiles.iter().enumerate() {
            let mut down = F64x8::splat(0.0);
            for i in 0..8 {
                down = down + entry(tile[i]) * x[block][i];
            }
            if column == block {
                out[block] = (down + F64x8::sums(&along)).0;
            } else {
                out[column] = (down + F64x8::load(&out[column])).0;
                for i in 0..8 {
                    along[i] = along[i] + entry(tile[i]) * F64x8::load(&x[column]);
                }
            }
        }
    }
}

multiversion! {
    /// `out = M x`.
    pub fn product(matrix: &Symmetric, x: &[f64], out: &mut [f64]) {
        mapped_product(matrix, x, out, #[inline(always)] |row| row);
    }
}

multiversion! {
    /// `out_i = Σ_j M_ij² x_j`.
    pub fn squared_product(matrix: &Symmetric, x: &[f64], out: &mut [f64]) {
        mapped_product(matrix, x, out, #[inline(always)] |row| row * row);
    }
}

multiversion! {
    /// `sum += scale (M + x x')`, where a missing `M` is 0.
    pub fn add_moment(sum: &mut Symmetric, scale: f64, matrix: Option<&Symmetric>, x: &[f64]) {
        let x = x.as_chunks::<8>().0;
        for block in 0..sum.blocks {
            for (at, across) in (start(block)..).zip(&x[..=block]) {
                let (to, from) = (&mut sum.tiles[at], matrix.map_or(&ZERO, |matrix| &matrix.tiles[at]));
                for i in 0..8 {
                    to[i] = to[i] + (from[i] + F64x8::load(across) * x[block][i]) * scale;
                }
            }
        }
    }
}

multiversion! {
    /// `sum += scale (D M D + x x')`, with `sides` on the diagonal of `D`.
    pub fn add_rescaled_moment(sum: &mut Symmetric, scale: f64, matrix: &Symmetric, sides: &[f64], x: &[f64]) {
        let (x, sides) = (x.as_chunks::<8>().0, sides.as_chunks::<8>().0);
        for block in 0..sum.blocks {
            let (own_sides, own_x) = (F64x8::load(&sides[block]) * scale, F64x8::load(&x[block]) * scale);
            for (at, (across, side)) in (start(block)..).zip(x[..=block].iter().zip(sides)) {
                // As in `invert`, hiding the reference prevents gathers across tiles.
                let (to, from) = (&mut sum.tiles[at], std::hint::black_box(&matrix.tiles[at]));
                for i in 0..8 {
                    to[i] = to[i] + from[i] * (F64x8::load(side) * own_sides.0[i]) + F64x8::load(across) * own_x.0[i];
                }
            }
        }
    }
}

multiversion! {
    /// Sets `inverse` to that of the positive definite `scale M + diag(d)`, and returns `ln` of that sum's determinant.
    ///
    /// Sweeping on pivot `a_kk` (Goodnight 1979) takes row `k` as `u` with `u_k = −1`, clears row and column `k`, and
    /// subtracts `u u' / a_kk`. Sweeping `−A` on every pivot leaves `A⁻¹`. Eight subtractions are made in one pass.
    pub fn invert(matrix: &Symmetric, scale: f64, d: &[f64], inverse: &mut Symmetric, pivots: &mut Pivots) -> f64 {
        let blocks = matrix.blocks;
        inverse.blocks = blocks;
        inverse.tiles.resize(start(blocks), ZERO);
        pivots.rows.resize(blocks, ZERO);
        pivots.scaled.resize(blocks, ZERO);
        let tiles = &mut inverse.tiles[..];
        for (to, from) in tiles.iter_mut().zip(&matrix.tiles) {
            // Hiding the reference stops the compiler from vectorising across tiles, with slow gathers.
            let from = std::hint::black_box(from);
            for i in 0..8 {
                to[i] = from[i] * -scale;
            }
        }
        for (block, d) in d.chunks_exact(8).enumerate() {
            for (row, unit) in tiles[start(block) + block].iter_mut().zip(&IDENTITY) {
                *row = *row - *unit * F64x8::load(d);
            }
        }
        let (mut log_determinant, mut determinant) = (0.0, 1.0);
        for block in 0..blocks {
            determinant *= take_pivot_rows(tiles, block, pivots);
            if !(1e-100..1e100).contains(&determinant) {
                log_determinant += f64::ln(std::mem::replace(&mut determinant, 1.0));
            }
            for (i, rows) in pivots.rows.iter().enumerate() {
                for (tile, scaled) in tiles[start(i)..][..=i].iter_mut().zip(&pivots.scaled) {
                    let scaled = *scaled;
                    for (lane, row) in tile.iter_mut().enumerate() {
                        let mut total = *row;
                        for k in 0..8 {
                            total = total - scaled[k] * rows[k].0[lane];
                        }
                        *row = total;
                    }
                }
            }
        }
        log_determinant + determinant.ln()
    }
}

/// Clears a block's rows and columns, sets `pivots` to its rows as each would stand when its turn came, and returns
/// the product of the eight pivots.
#[inline(always)]
fn take_pivot_rows(tiles: &mut [Tile], block: usize, pivots: &mut Pivots) -> f64 {
    let mut own = std::mem::replace(&mut tiles[start(block) + block], ZERO);
    let (mut multipliers, mut reciprocals, mut product) = (ZERO, [0.0; 8], 1.0);
    let (mut swept, one) = (F64x8::splat(0.0), F64x8::splat(1.0));
    for k in 0..8 {
        let (pivot, unit) = (own[k].0[k], IDENTITY[k]);
        (reciprocals[k], product) = (1.0 / pivot, product * pivot);
        let row = own[k] * (one - unit) - unit;
        multipliers[k] = row * reciprocals[k];
        for (later, &entry) in own[k + 1..].iter_mut().zip(&row.0[k + 1..]) {
            *later = *later * (one - unit) - multipliers[k] * entry;
        }
        // Later pivots clear their columns, and with them this row's part in those.
        swept = swept + unit;
        (pivots.rows[block][k], pivots.scaled[block][k]) = (row * swept, multipliers[k] * swept);
    }
    for (column, (rows, scaled)) in pivots.rows.iter_mut().zip(&mut pivots.scaled).enumerate() {
        if column == block {
            continue;
        }
        let tile = &mut tiles[start(block.max(column)) + block.min(column)];
        let mut taken = ZERO;
        for k in 0..8 {
            taken[k] = if column < block { tile[k] } else { column_of(tile, k) };
        }
        *tile = ZERO;
        for k in 0..8 {
            for earlier in 0..k {
                taken[k] = taken[k] - taken[earlier] * multipliers[earlier].0[k];
            }
            (rows[k], scaled[k]) = (taken[k], taken[k] * reciprocals[k]);
        }
    }
    product
}

#[inline(always)]
fn column_of(tile: &Tile, k: usize) -> F64x8 {
    let [a, b, c, d, e, f, g, h] = tile;
    super::lanes::Lanes([a.0[k], b.0[k], c.0[k], d.0[k], e.0[k], f.0[k], g.0[k], h.0[k]])
}
