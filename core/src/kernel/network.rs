//! Sorts eight lists at once, one in each lane, with a sorting network. It has no branch to mispredict.

use std::cell::Cell;
use std::rc::Rc;

use super::lanes::{F32x16, F64x8, Lanes, store_whole};
use super::multiversion;

/// The comparisons of Batcher's merge exchange (Knuth, The Art of Computer Programming, 5.2.2 M).
#[derive(Clone, Debug)]
pub struct Network(Vec<[u32; 2]>);

impl Network {
    /// Each thread keeps the last one, since building it costs as much as several sorts.
    pub fn of_length(length: usize) -> Rc<Self> {
        thread_local!(static LAST: Cell<Option<(usize, Rc<Network>)>> = const { Cell::new(None) });
        let network =
            LAST.take().filter(|last| last.0 == length).map_or_else(|| Rc::new(Self::new(length)), |last| last.1);
        LAST.set(Some((length, network.clone())));
        network
    }

    fn new(length: usize) -> Self {
        let (length, top, mut pairs) = (length as u32, length.next_power_of_two() as u32 / 2, Vec::new());
        for p in std::iter::successors(Some(top), |p| Some(p / 2)).take_while(|&p| p > 0) {
            let (mut q, mut r, mut d) = (top, 0, p);
            loop {
                for first in (r..length - d).step_by(2 * p as usize) {
                    pairs.extend((first..(first + p).min(length - d)).map(|i| [i, i + d]));
                }
                if q == p {
                    break;
                }
                (d, q, r) = (q - p, q / 2, p);
            }
        }
        Self(pairs)
    }
}

impl Network {
    #[inline(always)]
    fn apply<T: Copy + PartialOrd, const N: usize>(&self, values: &mut [Lanes<T, N>]) {
        for &[low, high] in &self.0 {
            let (a, b) = (values[low as usize], values[high as usize]);
            store_whole();
            (values[low as usize], values[high as usize]) = (a.min(b), a.max(b));
        }
    }
}

multiversion! {
    /// `values` has the network's length, and no NaN.
    pub fn sort(network: &Network, values: &mut [F64x8]) {
        network.apply(values);
    }
}

multiversion! {
    /// The same for sixteen lists.
    pub fn sort_sixteen(network: &Network, values: &mut [F32x16]) {
        network.apply(values);
    }
}

multiversion! {
    /// Of the runs of equal values in sorted lanes: their number, their summed squared lengths, and the three longest.
    pub fn runs(sorted: &[F64x8]) -> [F64x8; 5] {
        let [mut count, mut squares, mut first, mut second, mut third] = [F64x8::splat(0.0); 5];
        let mut length = F64x8::splat(1.0);
        for (at, value) in sorted.iter().enumerate() {
            let ends = value.zip(sorted.get(at + 1).copied().unwrap_or(F64x8::splat(f64::NAN)), |a, b| if a == b { 0.0 } else { 1.0 });
            let ended = length * ends;
            (count, squares, length) = (count + ends, squares + ended * ended, length - ended + 1.0);
            (first, second, third) = (first.max(ended), second.max(first.min(ended)), third.max(second.min(ended)));
        }
        [count, squares, first, second, third]
    }
}
