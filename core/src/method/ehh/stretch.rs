//! Cuts a scan's SNPs into stretches at gaps, and a stretch into pieces that overlap by the limits of a walk.

use std::ops::Range;

use super::gaps::{Gaps, Spacings, widths};
use super::side::{Direction, Side};
use super::{LIMIT_BASES, LIMIT_SNPS};
use crate::method::snps::Site;

/// A piece has at least this many cores, and `CORES_PER_OVERLAP` times the SNPs that it shares with the next.
const FEWEST_CORES: usize = 1 << 14;
const CORES_PER_OVERLAP: usize = 4;

/// The areas of a core's `N` groups by each ruler, unless the stretch ends too soon.
pub type Areas<const N: usize> = [Option<[f64; N]>; 2];

/// A kind of scan, which compares `N` groups.
pub trait Form<const N: usize>: Sync {
    /// What it keeps of each SNP, beside the bitsets.
    type Note: Copy + Sync;

    /// The areas to one side of each of the side's cores, in its order.
    fn walk(&self, side: &Side<Self::Note>) -> Vec<Areas<N>>;
}

/// A SNP that the scan keeps.
#[derive(Clone, Copy, Debug)]
pub struct Kept<T> {
    pub site: Site,
    /// The distance from the stretch's first SNP, by each ruler.
    pub place: [f64; 2],
    pub note: T,
}

/// Holds the SNPs of the current piece, and scores its cores once both their limits are in it.
pub struct Stretches<F: Form<N>, const N: usize> {
    form: F,
    snps: Vec<Kept<F::Note>>,
    /// Each SNP's bitsets, end to end.
    sets: Vec<u64>,
    /// The SNPs before these have been scored. Those after them still lack a limit.
    ready: Range<usize>,
    gaps: Gaps,
}

impl<F: Form<N>, const N: usize> Stretches<F, N> {
    pub fn new(form: F) -> Self {
        Self { form, snps: Vec::new(), sets: Vec::new(), ready: 0..0, gaps: Gaps::default() }
    }

    /// Takes the next SNP, and may `emit` earlier ones.
    pub fn push<E>(
        &mut self,
        site: Site,
        note: F::Note,
        sets: &[u64],
        spacings: impl FnOnce() -> Result<Spacings, E>,
        emit: &mut impl FnMut(&Kept<F::Note>, Areas<N>) -> Result<(), E>,
    ) -> Result<(), E> {
        let spacing = self.snps.last().map_or(0, |last| site.pos - last.site.pos);
        if self.gaps.ends_stretch(spacing, spacings)? {
            self.end_stretch(emit)?;
        }
        let place = self.snps.last().map_or([0.0; 2], |last| {
            let widths = widths(&last.site, &site);
            [last.place[0] + widths[0], last.place[1] + widths[1]]
        });
        self.snps.push(Kept { site, place, note });
        self.sets.extend(sets);

        let newest = self.snps.len() - 1;
        while self.reaches_limits(self.ready.end, newest) {
            self.ready.end += 1;
        }
        if self.ready.len() >= FEWEST_CORES.max(CORES_PER_OVERLAP * (newest - self.ready.end)) {
            self.score(emit)?;
            let next_core = self.ready.end;
            let first_needed = (0..next_core).rfind(|&snp| self.reaches_limits(snp, next_core)).unwrap_or(0);
            self.snps.drain(..first_needed);
            self.sets.drain(..first_needed * sets.len());
            self.ready = next_core - first_needed..next_core - first_needed;
        }
        Ok(())
    }

    /// Scores the cores that are left.
    pub fn end_stretch<E>(
        &mut self,
        emit: &mut impl FnMut(&Kept<F::Note>, Areas<N>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.ready.end = self.snps.len();
        // The SNPs at both ends have no score.
        if self.snps.len() > 2 {
            self.score(emit)?;
        }
        self.snps.clear();
        self.sets.clear();
        self.ready = 0..0;
        Ok(())
    }

    fn reaches_limits(&self, from: usize, to: usize) -> bool {
        to - from >= LIMIT_SNPS && self.snps[to].site.pos - self.snps[from].site.pos >= LIMIT_BASES
    }

    fn score<E>(&self, emit: &mut impl FnMut(&Kept<F::Note>, Areas<N>) -> Result<(), E>) -> Result<(), E> {
        let walk = |direction| self.form.walk(&Side::new(&self.snps, &self.sets, self.ready.clone(), direction));
        // Handing work to another thread would cost a short scaffold more than the work does.
        let (left, right) = if self.ready.len() < 1024 {
            (walk(Direction::Forward), walk(Direction::Backward))
        } else {
            rayon::join(|| walk(Direction::Forward), || walk(Direction::Backward))
        };
        for ((core, left), right) in self.snps[self.ready.clone()].iter().zip(left).zip(right.into_iter().rev()) {
            let both_sides = |ruler: usize| {
                let (left, right) = left[ruler].zip(right[ruler])?;
                Some(std::array::from_fn(|group| left[group] + right[group]))
            };
            emit(core, std::array::from_fn(both_sides))?;
        }
        Ok(())
    }
}
