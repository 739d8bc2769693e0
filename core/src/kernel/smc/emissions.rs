//! The Poisson probabilities of a bin's differences, for each state and lane.

use std::hint::black_box;

use super::{Bin, LANES, MAX_DIFFERENCES, Message, STATES};
use crate::kernel::dispatch::Level;
use crate::kernel::lanes::Lanes;
use crate::kernel::{Isa, multiversion};

/// `π_k (τ_k / τ_last)^y exp(−2 μ c τ_k)` for `y` differences in `c` bases.
#[derive(Clone, Debug)]
pub struct Emissions {
    /// For each state, lane `y` has the factors but for the last.
    counted: Message,
    /// The same with the last factor, for a bin that is all callable.
    whole: Message,
    /// `−2 μ τ_k`
    log_decay: [f32; STATES],
    pub bin_bp: u16,
}

impl Emissions {
    pub fn new(prior: &[f64; STATES], times: &[f64; STATES], mutation_rate: f64, bin_bp: u16) -> Self {
        let counted = std::array::from_fn(|k| {
            let power = |y: usize| (times[k] / times[STATES - 1]).powi(y.min(MAX_DIFFERENCES.into()) as i32);
            Lanes(std::array::from_fn(|y| (prior[k] * power(y)) as f32))
        });
        let log_decay = times.map(|time| (-2.0 * mutation_rate * time) as f32);
        let mut whole = counted;
        decay(&log_decay, &[bin_bp; LANES], &mut whole);
        Self { counted, whole, log_decay, bin_bp }
    }

    #[inline]
    pub(super) fn of(&self, bin: &Bin, out: &mut Message) {
        if bin.callable == [self.bin_bp; LANES] {
            look_up(&self.whole, &bin.differences, out);
        } else {
            look_up(&self.counted, &bin.differences, out);
            decay(&self.log_decay, &bin.callable, out);
        }
    }
}

multiversion! {
    /// Multiplies by the chance that none of each lane's bases differs.
    fn decay(log_decay: &[f32; STATES], callable: &[u16; LANES], emissions: &mut Message) {
        let bases = Lanes(callable.map(f32::from));
        for (emission, &log_decay) in emissions.iter_mut().zip(log_decay) {
            // Opaque, or the compiler makes vectors of the states, and scatters them.
            *emission = *emission * (bases * black_box(log_decay)).exp();
        }
    }
}

/// Gives each lane the lane of `table` that its differences name.
#[allow(unsafe_code)]
#[inline]
fn look_up(table: &Message, differences: &[u8; LANES], out: &mut Message) {
    match Isa::current().level() {
        Level::Portable => {
            for (row, out) in table.iter().zip(out) {
                out.0.iter_mut().zip(differences).for_each(|(out, &y)| *out = row.0[usize::from(y) % LANES]);
            }
        }
        // SAFETY: an `Isa` exists only for features that were detected.
        #[cfg(target_arch = "x86_64")]
        Level::Avx2 => unsafe { x86::avx2(table, differences, out) },
        // SAFETY: as above.
        #[cfg(target_arch = "x86_64")]
        Level::Avx512 => unsafe { x86::avx512(table, differences, out) },
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    use super::{LANES, MAX_DIFFERENCES, Message};

    #[target_feature(enable = "avx2")]
    pub fn avx2(table: &Message, differences: &[u8; LANES], out: &mut Message) {
        // A permutation reaches eight lanes, and the cap is the only count beyond them.
        const { assert!(MAX_DIFFERENCES == 8) };
        let counts: __m128i = cast(*differences);
        let counts = [_mm256_cvtepu8_epi32(counts), _mm256_cvtepu8_epi32(_mm_srli_si128::<8>(counts))];
        for (row, out) in table.iter().zip(out) {
            let [few, _]: [__m256; 2] = cast(row.0);
            let half = |counts| {
                let capped = _mm256_castsi256_ps(_mm256_slli_epi32::<28>(counts));
                _mm256_blendv_ps(_mm256_permutevar8x32_ps(few, counts), _mm256_set1_ps(row.0[8]), capped)
            };
            out.0 = cast([half(counts[0]), half(counts[1])]);
        }
    }

    #[target_feature(enable = "avx512f")]
    pub fn avx512(table: &Message, differences: &[u8; LANES], out: &mut Message) {
        let counts = _mm512_cvtepu8_epi32(cast(*differences));
        for (row, out) in table.iter().zip(out) {
            out.0 = cast(_mm512_permutexvar_ps(counts, cast(row.0)));
        }
    }
}
