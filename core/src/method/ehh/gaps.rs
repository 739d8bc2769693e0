//! The width of a step between neighbouring SNPs, and the gaps that end a stretch.

use crate::method::snps::Site;

/// Longer steps count as this long.
const LONGEST_STEP: f64 = 20_000.0;
/// A gap ends a stretch if it is over this, and over `GAP_SPACINGS` times the median spacing.
const SHORTEST_GAP: i64 = 200_000;
const GAP_SPACINGS: i64 = 20;

/// By each ruler. The map's unit cancels in a score, so with no map it is the base, in which areas are exact and tie.
pub fn widths(from: &Site, to: &Site) -> [f64; 2] {
    let spacing = (to.pos - from.pos) as f64;
    let scale = if spacing > LONGEST_STEP { LONGEST_STEP / spacing } else { 1.0 };
    let cm = to.cm.zip(from.cm).map(|(to, from)| (to - from).max(0.0));
    [cm.map_or(spacing.min(LONGEST_STEP), |cm| scale * cm), scale]
}

/// The spacings of a contig's kept SNPs. Only long ones can raise the gap, so the others are just counted.
#[derive(Debug, Default)]
pub struct Spacings {
    last_pos: Option<i64>,
    short: usize,
    longest_short: i64,
    long: Vec<i64>,
}

impl Spacings {
    pub fn add(&mut self, pos: i64) {
        match self.last_pos.replace(pos).map(|last| pos - last) {
            Some(spacing) if spacing > SHORTEST_GAP / GAP_SPACINGS => self.long.push(spacing),
            Some(spacing) => {
                self.short += 1;
                self.longest_short = self.longest_short.max(spacing);
            }
            None => {}
        }
    }

    /// The longest spacing within a stretch.
    fn longest_allowed(mut self) -> i64 {
        self.long.sort_unstable();
        let count = self.short + self.long.len();
        let ranked = |rank: usize| rank.checked_sub(self.short).map_or(self.longest_short, |rank| self.long[rank]);
        SHORTEST_GAP.max((ranked((count - 1) / 2) + ranked(count / 2)) * (GAP_SPACINGS / 2))
    }
}

/// Finds the ends of one contig's stretches.
#[derive(Debug, Default)]
pub struct Gaps {
    longest_spacing: Option<i64>,
}

impl Gaps {
    /// `spacings` reads the whole contig, so it is called only if a gap could end a stretch, and then once.
    pub fn ends_stretch<E>(&mut self, spacing: i64, spacings: impl FnOnce() -> Result<Spacings, E>) -> Result<bool, E> {
        if spacing > SHORTEST_GAP && self.longest_spacing.is_none() {
            self.longest_spacing = Some(spacings()?.longest_allowed());
        }
        Ok(self.longest_spacing.is_some_and(|longest| spacing > longest))
    }
}
