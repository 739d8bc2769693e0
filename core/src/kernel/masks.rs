//! Operations on bit masks that have an instruction of their own, which the compiler does not find by itself.

/// One instruction set's way to do them. [`with_masks!`] gives a kernel the fastest.
pub(super) trait Masks: Copy {
    /// A bit for each of the bytes that is `byte`.
    fn equal(self, bytes: &[u8; 64], byte: u8) -> u64;

    /// The bits of `word` at the set bits of `places`, moved together at the low end.
    fn extract(self, word: u64, places: u64) -> u64;

    /// The low bits of `source`, at the set bits of `places`.
    fn deposit(self, source: u64, places: u64) -> u64;
}

/// Every other bit, from the lowest.
pub(super) const EVEN: u64 = 0x5555_5555_5555_5555;

#[derive(Clone, Copy)]
pub(super) struct Portable;

impl Masks for Portable {
    #[inline(always)]
    fn equal(self, bytes: &[u8; 64], byte: u8) -> u64 {
        super::bits::of_bytes(&bytes.map(|other| u8::from(other == byte)), 0)
    }

    #[inline(always)]
    fn extract(self, word: u64, places: u64) -> u64 {
        if places == EVEN {
            return super::bits::even_members(|index| if index == 0 { word } else { 0 }, 0);
        }
        let mut moved = 0;
        super::bits::each_in_word(0, word & places, |place| moved |= 1 << (places & ((1 << place) - 1)).count_ones());
        moved
    }

    #[inline(always)]
    fn deposit(self, mut source: u64, mut places: u64) -> u64 {
        let mut placed = 0;
        while source != 0 && places != 0 {
            placed |= (source & 1) << places.trailing_zeros();
            source >>= 1;
            places &= places - 1;
        }
        placed
    }
}

/// AVX2 and BMI2, and with `WIDE` also AVX-512.
#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy)]
pub(super) struct X86<const WIDE: bool>(());

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod x86 {
    use std::arch::x86_64::*;

    use super::{Masks, X86};

    impl<const WIDE: bool> X86<WIDE> {
        /// # Safety
        /// The processor must have those features.
        #[inline(always)]
        pub unsafe fn new() -> Self {
            Self(())
        }
    }

    // SAFETY, for each block: `self` exists only where the processor has the features.
    impl<const WIDE: bool> Masks for X86<WIDE> {
        #[inline(always)]
        fn equal(self, bytes: &[u8; 64], byte: u8) -> u64 {
            if WIDE {
                return unsafe {
                    _mm512_cmpeq_epi8_mask(_mm512_loadu_si512(bytes.as_ptr().cast()), _mm512_set1_epi8(byte as i8))
                };
            }
            let [low, high]: [__m256i; 2] = bytemuck::cast(*bytes);
            unsafe {
                let wanted = _mm256_set1_epi8(byte as i8);
                let low = _mm256_movemask_epi8(_mm256_cmpeq_epi8(low, wanted)) as u32;
                let high = _mm256_movemask_epi8(_mm256_cmpeq_epi8(high, wanted)) as u32;
                u64::from(low) | u64::from(high) << 32
            }
        }

        #[inline(always)]
        fn extract(self, word: u64, places: u64) -> u64 {
            unsafe { _pext_u64(word, places) }
        }

        #[inline(always)]
        fn deposit(self, source: u64, places: u64) -> u64 {
            unsafe { _pdep_u64(source, places) }
        }
    }
}

/// As [`multiversion!`](crate::multiversion), for a function whose body names its [`Masks`] in angle brackets.
macro_rules! with_masks {
    ($(#[$doc:meta])* $vis:vis fn $name:ident<$masks:ident>($($arg:ident: $kind:ty),* $(,)?) $(-> $out:ty)? $body:block) => {
        $(#[$doc])*
        #[allow(unsafe_code)]
        $vis fn $name($($arg: $kind),*) $(-> $out)? {
            use $crate::kernel::dispatch::Level;
            use $crate::kernel::masks;

            #[inline(always)]
            fn any($masks: impl masks::Masks, $($arg: $kind),*) $(-> $out)? $body

            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
            fn avx2($($arg: $kind),*) $(-> $out)? {
                // SAFETY: this function has the features.
                any(unsafe { masks::X86::<false>::new() }, $($arg),*)
            }

            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,bmi1,bmi2,popcnt")]
            fn avx512($($arg: $kind),*) $(-> $out)? {
                // SAFETY: as above.
                any(unsafe { masks::X86::<true>::new() }, $($arg),*)
            }

            match $crate::kernel::Isa::current().level() {
                Level::Portable => any(masks::Portable, $($arg),*),
                // SAFETY: an `Isa` exists only for features that were detected.
                #[cfg(target_arch = "x86_64")]
                Level::Avx2 => unsafe { avx2($($arg),*) },
                // SAFETY: as above.
                #[cfg(target_arch = "x86_64")]
                Level::Avx512 => unsafe { avx512($($arg),*) },
            }
        }
    };
}
pub(super) use with_masks;

/// The bytes after the last whole block of 64, with `filler` after them.
#[inline(always)]
pub(super) fn padded(rest: &[u8], filler: u8) -> [u8; 64] {
    let mut block = [filler; 64];
    block[..rest.len()].copy_from_slice(rest);
    block
}
