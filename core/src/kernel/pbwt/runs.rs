//! One site's alleles in the transform's order: their runs, and a running count of each.

use super::{GROUP_BIT, Rows};
use crate::kernel::bits;
use crate::kernel::dispatch::{Isa, Level};

#[derive(Clone, Debug)]
pub struct Runs {
    rows: usize,
    /// The others, and the carriers. Each has a word that holds the place after the last row.
    alleles: [Vec<RankedWord>; 2],
    /// For each word in which runs start: its first place, and those starts.
    changes: Vec<(u32, u64)>,
    edges: Vec<u32>,
    count: usize,
}

#[derive(Clone, Copy, Debug, Default)]
struct RankedWord {
    members: u64,
    in_group: u64,
    before: Rows,
}

/// The rows of one allele.
#[derive(Clone, Copy, Debug)]
pub struct Ranked<'a>(&'a [RankedWord]);

impl Ranked<'_> {
    /// Those before a place.
    #[inline(always)]
    pub fn before<const GROUPED: bool>(self, place: usize) -> Rows {
        let word = &self.0[place / 64];
        let earlier = (1 << (place % 64)) - 1;
        let in_group = if GROUPED { (word.in_group & earlier).count_ones() } else { 0 };
        word.before + Rows::new((word.members & earlier).count_ones(), in_group)
    }
}

impl Runs {
    pub fn new(rows: usize) -> Self {
        let words = vec![RankedWord::default(); rows / 64 + 1];
        let changes = vec![(0, 0); words.len() + 1];
        Self { rows, alleles: [words.clone(), words], changes, edges: vec![0; rows + 1], count: 0 }
    }

    /// Where each run starts, and then the number of rows.
    #[inline(always)]
    pub fn edges(&self) -> &[u32] {
        &self.edges[..=self.count]
    }

    #[inline(always)]
    pub fn first_carries(&self) -> bool {
        self.alleles[1][0].members & 1 == 1
    }

    #[inline(always)]
    pub fn of(&self, carriers: bool) -> Ranked<'_> {
        Ranked(&self.alleles[usize::from(carriers)])
    }

    /// Takes one bit of each row's word.
    #[allow(unsafe_code)]
    #[inline]
    pub fn read<const GROUPED: bool>(&mut self, order: &[u32], bit: u32) {
        match Isa::current().level() {
            Level::Portable => self
                .read_by::<GROUPED>(order, bit, |rows, bit| bits::of_bytes(&rows.map(|word| (word >> bit) as u8), 0)),
            // SAFETY: an `Isa` exists only for features that were detected.
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => unsafe { self.read_avx2::<GROUPED>(order, bit) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => unsafe { self.read_avx512::<GROUPED>(order, bit) },
        }
    }

    /// The compiler does not find the instructions that gather a bit of each lane.
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
    fn read_avx2<const GROUPED: bool>(&mut self, order: &[u32], bit: u32) {
        use std::arch::x86_64::{
            __m256i, _mm256_castsi256_ps, _mm256_movemask_ps, _mm256_set1_epi32, _mm256_sllv_epi32,
        };
        self.read_by::<GROUPED>(order, bit, |rows, bit| {
            let to_sign = _mm256_set1_epi32(31 - bit as i32);
            let mut set = 0;
            for (index, rows) in bytemuck::cast::<_, [__m256i; 8]>(*rows).into_iter().enumerate() {
                let signs = _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_sllv_epi32(rows, to_sign)));
                set |= u64::from(signs as u8) << (8 * index);
            }
            set
        });
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx512f,avx512bw,bmi1,bmi2,popcnt")]
    fn read_avx512<const GROUPED: bool>(&mut self, order: &[u32], bit: u32) {
        use std::arch::x86_64::{__m512i, _mm512_set1_epi32, _mm512_test_epi32_mask};
        self.read_by::<GROUPED>(order, bit, |rows, bit| {
            let wanted = _mm512_set1_epi32(1 << bit);
            let mut set = 0;
            for (index, rows) in bytemuck::cast::<_, [__m512i; 4]>(*rows).into_iter().enumerate() {
                set |= u64::from(_mm512_test_epi32_mask(rows, wanted)) << (16 * index);
            }
            set
        });
    }

    /// No branch depends on the alleles, but for the end of the last loop.
    #[inline(always)]
    fn read_by<const GROUPED: bool>(&mut self, order: &[u32], bit: u32, set: impl Fn(&[u32; 64], u32) -> u64) {
        let [others, carriers] = &mut self.alleles;
        let changes = &mut self.changes[..];
        let mut before = [Rows::default(); 2];
        let mut previous = u64::from(!order[0] >> bit & 1);
        let mut changed_words = 0;
        let mut count = 0;
        for (index, ((other, carrier), rows)) in others.iter_mut().zip(carriers).zip(order.as_chunks().0).enumerate() {
            let all = bits::full_word(self.rows, index);
            let carrying = set(rows, bit) & all;
            let group = if GROUPED { set(rows, GROUP_BIT) } else { 0 };
            let rank = |members: u64, before: &mut Rows| {
                let word = RankedWord { members, in_group: members & group, before: *before };
                *before = *before + Rows::new(members.count_ones(), word.in_group.count_ones());
                word
            };
            *other = rank(carrying ^ all, &mut before[0]);
            *carrier = rank(carrying, &mut before[1]);
            let starts = (carrying ^ (carrying << 1 | previous)) & all;
            previous = carrying >> 63;
            changes[changed_words] = (64 * index as u32, starts);
            changed_words += usize::from(starts != 0);
            count += starts.count_ones() as usize;
        }
        let mut word = 0;
        for edge in &mut self.edges[..count] {
            let (first, starts) = &mut changes[word];
            *edge = *first + starts.trailing_zeros();
            *starts &= starts.wrapping_sub(1);
            word += usize::from(*starts == 0);
        }
        self.edges[count] = self.rows as u32;
        self.count = count;
    }
}
