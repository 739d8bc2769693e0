//! Turns bitsets of rows into a word for each row.

use super::{GROUP_BIT, Transform};
use crate::kernel::multiversion;

/// Swaps the blocks of `SIZE` bits on the two sides of the diagonal, in 16 squares of 32 by 32 bits at once.
#[inline(always)]
fn swap_blocks<const SIZE: usize>(squares: &mut [[u32; 16]; 32]) {
    let low_blocks = u32::MAX / ((1 << SIZE) + 1);
    for lines in squares.chunks_exact_mut(2 * SIZE) {
        let (upper, lower) = lines.split_at_mut(SIZE);
        for (upper, lower) in upper.iter_mut().zip(lower) {
            // Hiding the reference stops the compiler from vectorising across lines, with slow gathers.
            let (upper, lower) = std::hint::black_box((upper, lower));
            let (a, b) = (*upper, *lower);
            let differing: [u32; 16] = std::array::from_fn(|lane| (a[lane] >> SIZE ^ b[lane]) & low_blocks);
            *upper = std::array::from_fn(|lane| a[lane] ^ differing[lane] << SIZE);
            *lower = std::array::from_fn(|lane| b[lane] ^ differing[lane]);
        }
    }
}

multiversion! {
    pub fn load(transform: &mut Transform, sets: &[&[u64]]) {
        let row_mask = transform.row_mask();
        for (index, squares) in transform.turned.iter_mut().enumerate() {
            *squares = [[0; 16]; 32];
            for (line, set) in squares[transform.row_bits as usize..].iter_mut().zip(sets) {
                let words = set.get(8 * index..).unwrap_or_default();
                let words: [u64; 8] = std::array::from_fn(|at| words.get(at).copied().unwrap_or(0));
                *line = bytemuck::cast(words);
            }
            swap_blocks::<16>(squares);
            swap_blocks::<8>(squares);
            swap_blocks::<4>(squares);
            swap_blocks::<2>(squares);
            swap_blocks::<1>(squares);
        }
        let turned = transform.turned.as_flattened().as_flattened();
        for word in &mut transform.order[..transform.rows] {
            let row = (*word & row_mask) as usize;
            *word = *word & (row_mask | 1 << GROUP_BIT) | turned[row & !511 | (row % 32) << 4 | (row / 32 % 16)];
        }
    }
}
