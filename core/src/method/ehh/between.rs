//! XP-EHH and XP-nSL, which compare two populations at a SNP.

use std::collections::VecDeque;

use super::gaps::{Gaps, Spacings, widths};
use super::{LIMIT_BASES, LIMIT_SNPS, cutoff, log_ratio, pairs};
use crate::kernel::band::Band;
use crate::kernel::bits;
use crate::method::snps::{Block, Filler, Reader, Site, Snp, Source};

/// A SNP's raw scores, of which it has at least one: `log10(area of A / area of B)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct XpScore {
    pub site: Site,
    pub xpehh: Option<f64>,
    pub xpnsl: Option<f64>,
}

/// XP-EHH and XP-nSL along one contig, in order, for phased haplotypes. It uses the SNPs that have a call in each
/// population and segregate in the two pooled. Both walks stop where the pool's EHH is at most 0.05.
///
/// # Panics
/// Unless both sources hold the same sites.
pub fn xpehh<S: Source, E: From<S::Error>>(
    a: &S,
    b: &S,
    mut emit: impl FnMut(XpScore) -> Result<(), E>,
) -> Result<(), E> {
    let sizes = [a.haplotypes(), b.haplotypes()];
    if sizes[0].min(sizes[1]) < 2 || a.snps() == 0 {
        return Ok(());
    }
    let spacings = || {
        let mut spacings = Spacings::default();
        each_shared::<S, E>(a, b, |snp, _| {
            spacings.add(snp.site.pos);
            Ok(())
        })?;
        Ok(spacings)
    };
    let units = units(sizes, map_length(a)?);
    let mut stretch = Stretch::new(sizes, units);
    let mut gaps = Gaps::default();
    let mut filler_a = Filler::for_haplotypes(a);
    let mut filler_b = Filler::for_haplotypes(b);
    each_shared::<S, E>(a, b, |snp_a, snp_b| {
        let spacing = stretch.waiting.back().map_or(0, |last| snp_a.site.pos - last.pos);
        if gaps.ends_stretch::<E>(spacing, spacings)? {
            std::mem::replace(&mut stretch, Stretch::new(sizes, units)).end(&mut emit)?;
        }
        stretch.push(snp_a.site, [filler_a.alt(snp_a), filler_b.alt(snp_b)], &mut emit)
    })?;
    stretch.end(&mut emit)
}

/// The centimorgans from the first SNP to the last, if there is a map.
fn map_length<S: Source>(source: &S) -> Result<Option<f64>, S::Error> {
    let mut block = Block::new(source.haplotypes());
    let mut cm = |snp: usize| source.read(snp..snp + 1, &mut block).map(|()| block.get(0).site.cm);
    Ok(cm(0)?.zip(cm(source.snps() - 1)?).map(|(first, last)| last - first))
}

/// Steps are measured in whole units, as fine as the largest area leaves room for. This is their number in each
/// ruler's own. For 5,000 haplotypes on a map of 300 cM, a unit is about 10⁻⁹ cM.
fn units(sizes: [usize; 2], map_length: Option<f64>) -> [f64; 2] {
    let most_pairs = pairs(sizes[0].max(sizes[1]));
    let longest_walks = [map_length.map_or(2.0 * LIMIT_BASES as f64, |cm| cm.max(1e-9)), LIMIT_SNPS as f64];
    longest_walks.map(|longest| 2f64.powi(62 - (most_pairs * longest).log2().ceil() as i32))
}

fn each_shared<S: Source, E: From<S::Error>>(
    a: &S,
    b: &S,
    mut visit: impl FnMut(&Snp, &Snp) -> Result<(), E>,
) -> Result<(), E> {
    assert_eq!(a.snps(), b.snps(), "both populations need the same sites");
    let mut reader_a = Reader::new(a);
    let mut reader_b = Reader::new(b);
    while let Some((a, b)) = reader_a.next()?.zip(reader_b.next()?) {
        assert_eq!(a.site.pos, b.site.pos, "both populations need the same sites");
        if a.counts.called > 0 && b.counts.called > 0 && (a.counts + b.counts).segregates() {
            visit(&a, &b)?;
        }
    }
    Ok(())
}

/// Scores one stretch as its SNPs come.
struct Stretch {
    sizes: [usize; 2],
    units: [f64; 2],
    band: Band,
    /// The SNPs after those that have been scored.
    waiting: VecDeque<Site>,
    scored: usize,
    /// The SNPs that the band has taken in, and the carriers of the others: those of A, then those of B.
    taken: usize,
    sets: Vec<u64>,
    /// The SNPs that are scored, or at least [`LIMIT_BASES`] before the last that was taken in.
    far: usize,
}

impl Stretch {
    fn new(sizes: [usize; 2], units: [f64; 2]) -> Self {
        let band = Band::new(sizes, cutoff(sizes[0] + sizes[1]) as u64);
        Self { sizes, units, band, waiting: VecDeque::new(), scored: 0, taken: 0, sets: Vec::new(), far: 0 }
    }

    fn width(&self) -> usize {
        bits::words(self.sizes[0] + self.sizes[1])
    }

    fn push<E>(
        &mut self,
        site: Site,
        [a, b]: [&[u64]; 2],
        emit: &mut impl FnMut(XpScore) -> Result<(), E>,
    ) -> Result<(), E> {
        self.waiting.push_back(site);
        let start = self.sets.len();
        self.sets.resize(start + self.width(), 0);
        self.sets[start..][..a.len()].copy_from_slice(a);
        bits::insert_shifted(&mut self.sets[start..], b, self.sizes[0]);
        if self.sets.len() < self.width() * self.band.transform().columns() { Ok(()) } else { self.take(emit) }
    }

    fn take<E>(&mut self, emit: &mut impl FnMut(XpScore) -> Result<(), E>) -> Result<(), E> {
        let sets: Vec<&[u64]> = self.sets.chunks(self.width()).collect();
        self.band.transform().load(&sets);
        for column in 0..sets.len() {
            let newest = self.taken - self.scored;
            let site = &self.waiting[newest];
            let widths = widths(&self.waiting[newest.saturating_sub(1)], site);
            // A step that has any width keeps some.
            let whole = |width: f64| ((width + 0.5) as i64).max(i64::from(width > 0.0)) as u64;
            self.far = self.far.max(self.scored);
            while site.pos - self.waiting[self.far - self.scored].pos >= LIMIT_BASES {
                self.far += 1;
            }
            self.taken += 1;
            let widths = std::array::from_fn(|ruler| whole(widths[ruler] * self.units[ruler]));
            self.band.take(column, widths, [self.far, self.taken.saturating_sub(LIMIT_SNPS)]);
            self.score(self.band.finished(), emit)?;
        }
        self.sets.clear();
        Ok(())
    }

    fn end<E>(mut self, emit: &mut impl FnMut(XpScore) -> Result<(), E>) -> Result<(), E> {
        self.take(emit)?;
        self.score(self.taken, emit)
    }

    /// Scores the SNPs before `end`.
    fn score<E>(&mut self, end: usize, emit: &mut impl FnMut(XpScore) -> Result<(), E>) -> Result<(), E> {
        let [pairs_a, pairs_b] = self.sizes.map(pairs);
        while let Some(site) = self.waiting.pop_front_if(|_| self.scored < end) {
            let score = |areas: Option<[f64; 2]>| areas.and_then(|[a, b]| log_ratio(a * pairs_b, b * pairs_a));
            let [by_map, by_snps] = self.band.areas(self.scored);
            let (xpehh, xpnsl) = (score(by_map), score(by_snps));
            self.scored += 1;
            if xpehh.or(xpnsl).is_some() {
                emit(XpScore { site, xpehh, xpnsl })?;
            }
        }
        Ok(())
    }
}
