//! iHS and nSL, which compare the two alleles of a SNP within one population.

use super::gaps::Spacings;
use super::side::{CarrierPairs, END, Pass, Side, Step};
use super::stretch::{Areas, Form, Kept, Stretches};
use super::{RULERS, Ruler, cutoff, log_ratio, pairs};
use crate::kernel::bits;
use crate::kernel::walk::Parted;
use crate::method::snps::{Ancestral, Filler, Reader, Site, Snp, Source};
use crate::method::standardise::Frequency;

/// Which form of iHS and nSL to compute. They are different statistics.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// `log10(derived area / ancestral area)`, for haplotypes. Haploids need no other.
    Phased,
    /// For diploids, of whom haplotypes `2i` and `2i + 1` form individual `i`. Pairs of individuals match where their
    /// dosages do. With `s = log10(area of an allele's homozygotes / area of everyone else)`, the score is the derived
    /// allele's `s` if that is the larger, and otherwise minus the ancestral allele's.
    Unphased,
}

/// A SNP's raw scores, of which it has at least one. They are positive where the derived allele has the longer
/// haplotypes. At an unpolarised SNP the minor allele, or ALT on a tie, stands for the derived one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IhsScore {
    pub site: Site,
    pub frequency: Frequency,
    pub ihs: Option<f64>,
    pub nsl: Option<f64>,
}

/// iHS and nSL along one contig, in order. Only SNPs whose minor allele has at least 5% of the called alleles are
/// used, as cores and as flanks.
///
/// # Panics
/// If unphased haplotypes are odd in number.
pub fn ihs<S: Source, E: From<S::Error>>(
    source: &S,
    phase: Phase,
    emit: impl FnMut(IhsScore) -> Result<(), E>,
) -> Result<(), E> {
    let haplotypes = source.haplotypes();
    match phase {
        Phase::Phased => scan(source, Phased { haplotypes }, emit),
        Phase::Unphased => {
            assert!(haplotypes.is_multiple_of(2), "the unphased form needs diploids");
            scan(source, Unphased { individuals: haplotypes / 2 }, emit)
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct Note {
    frequency: Frequency,
    alt_is_derived: bool,
    minor_is_derived: bool,
}

impl Note {
    fn of(snp: &Snp) -> Self {
        let counts = snp.counts;
        let alt_is_minor = counts.alt == counts.minor();
        let (frequency, alt_is_derived) = match counts.derived(snp.site.ancestral) {
            Some(derived) => (Frequency::Derived(counts.share(derived)), snp.site.ancestral == Ancestral::Ref),
            None => (Frequency::Minor(counts.share(counts.minor())), alt_is_minor),
        };
        Self { frequency, alt_is_derived, minor_is_derived: alt_is_minor == alt_is_derived }
    }
}

fn is_common(snp: &Snp) -> bool {
    snp.counts.segregates() && 20 * u64::from(snp.counts.minor()) >= u64::from(snp.counts.called)
}

/// What the two forms do differently.
trait Within<const N: usize>: Form<N, Note = Note> + Copy {
    fn rows(self) -> usize;

    /// The bitsets that the form walks over, filled.
    fn sets<'a>(self, snp: &Snp<'a>, filler: &'a mut Filler, scratch: &'a mut Vec<u64>) -> &'a [u64];

    fn score(areas: [f64; N]) -> Option<f64>;
}

fn scan<S: Source, E: From<S::Error>, F: Within<N>, const N: usize>(
    source: &S,
    form: F,
    mut emit: impl FnMut(IhsScore) -> Result<(), E>,
) -> Result<(), E> {
    let spacings = || {
        let mut spacings = Spacings::default();
        let mut reader = Reader::new(source);
        while let Some(snp) = reader.next()? {
            if is_common(&snp) {
                spacings.add(snp.site.pos);
            }
        }
        Ok(spacings)
    };
    let mut emit = |core: &Kept<Note>, areas: Areas<N>| match areas.map(|areas| F::score(areas?)) {
        [None, None] => Ok(()),
        [ihs, nsl] => emit(IhsScore { site: core.site, frequency: core.note.frequency, ihs, nsl }),
    };
    let mut stretches = Stretches::new(form);
    let mut filler = Filler::new(form.rows(), source.has_missing());
    let mut scratch = Vec::new();
    let mut reader = Reader::new(source);
    while let Some(snp) = reader.next()? {
        if is_common(&snp) {
            stretches.push(
                snp.site,
                Note::of(&snp),
                form.sets(&snp, &mut filler, &mut scratch),
                spacings,
                &mut emit,
            )?;
        }
    }
    stretches.end_stretch(&mut emit)
}

/// The rows that have one allele, or one dosage, at the core.
#[derive(Clone, Copy)]
struct Group<'a> {
    rows: usize,
    parted: Parted<'a>,
}

impl Group<'_> {
    fn stop(&self, step: &Step<Note>) -> usize {
        step.stop(self.parted, pairs(self.rows) - cutoff(self.rows))
    }
}

#[derive(Clone, Copy)]
struct Phased {
    haplotypes: usize,
}

impl Within<2> for Phased {
    fn rows(self) -> usize {
        self.haplotypes
    }

    fn sets<'a>(self, snp: &Snp<'a>, filler: &'a mut Filler, _: &'a mut Vec<u64>) -> &'a [u64] {
        filler.alt(snp)
    }

    fn score([derived, ancestral]: [f64; 2]) -> Option<f64> {
        log_ratio(derived, ancestral)
    }
}

impl Form<2> for Phased {
    type Note = Note;

    fn walk(&self, side: &Side<Note>) -> Vec<Areas<2>> {
        let mut pass = Pass::new(side, self.haplotypes);
        let mut minor = CarrierPairs::new(side);
        let mut areas = Vec::with_capacity(side.cores());
        for step in side.steps() {
            let sides = pass.take(side, step.snp);
            if !step.is_core {
                continue;
            }
            let all = &pass.parted;
            let alt_is_minor = sides.carriers.len() <= sides.others.len();
            let minor_side = if alt_is_minor { sides.carriers } else { sides.others };
            let minor_rows = minor_side.len();
            minor.add(&pass.transform, minor_side);
            let mut groups = [
                Group { rows: minor_rows, parted: side.whole(&minor.parted) },
                Group { rows: self.haplotypes - minor_rows, parted: Parted { all, less: &minor.parted } },
            ];
            if step.note.alt_is_derived != alt_is_minor {
                groups.reverse();
            }
            let stops = groups.map(|group| group.stop(&step));
            areas.push(RULERS.map(|ruler| {
                let stops = stops.map(|stop| stop.max(step.limit(ruler)));
                let is_unfinished = all[0] > 0.0 && (ruler == Ruler::Snps || stops.contains(&END));
                if step.snp == END || minor_rows < 2 || (step.is_cut_short(ruler) && is_unfinished) {
                    return None;
                }
                Some(std::array::from_fn(|allele| {
                    let pairs = pairs(groups[allele].rows);
                    side.area(ruler, groups[allele].parted, pairs, stops[allele], step.snp) / pairs
                }))
            }));
            minor.clear();
        }
        areas
    }
}

#[derive(Clone, Copy)]
struct Unphased {
    individuals: usize,
}

/// The areas are those of the derived homozygotes and of everyone else, then the same for the ancestral allele.
impl Within<4> for Unphased {
    fn rows(self) -> usize {
        self.individuals
    }

    /// The heterozygotes, then the homozygotes of the minor allele. A half-called individual is missing.
    fn sets<'a>(self, snp: &Snp<'a>, filler: &'a mut Filler, scratch: &'a mut Vec<u64>) -> &'a [u64] {
        let width = bits::words(self.individuals);
        scratch.resize(3 * width, 0);
        let copy = |set: &[u64], copy: usize, index| bits::even_members(|at| set.get(at).unwrap_or(&0) >> copy, index);
        for index in 0..width {
            let missing = copy(snp.missing, 0, index) | copy(snp.missing, 1, index);
            let first = copy(snp.alt, 0, index);
            let second = copy(snp.alt, 1, index);
            let called = bits::full_word(self.individuals, index) & !missing;
            let homozygous = if snp.counts.alt == snp.counts.minor() { first & second } else { !(first | second) };
            scratch[index] = (first ^ second) & called;
            scratch[width + index] = homozygous & called;
            scratch[2 * width + index] = missing;
        }
        let (sets, missing) = scratch.split_at(2 * width);
        filler.fill(sets, missing)
    }

    fn score([derived, not_derived, ancestral, not_ancestral]: [f64; 4]) -> Option<f64> {
        let derived = log_ratio(derived, not_derived)?;
        let ancestral = log_ratio(ancestral, not_ancestral)?;
        Some(if derived > ancestral { derived } else { -ancestral })
    }
}

impl Form<4> for Unphased {
    type Note = Note;

    fn walk(&self, side: &Side<Note>) -> Vec<Areas<4>> {
        let mut pass = Pass::new(side, self.individuals);
        let mut minor = CarrierPairs::new(side);
        let mut not_major = CarrierPairs::new(side);
        let mut areas = Vec::with_capacity(side.cores());
        for step in side.steps() {
            let heterozygous = pass.take(side, step.snp).carriers;
            let heterozygotes = heterozygous.len();
            if step.is_core {
                not_major.add(&pass.transform, heterozygous);
            }
            let homozygous = pass.take(side, step.snp).carriers;
            if !step.is_core {
                continue;
            }
            let all = &pass.parted;
            let minor_rows = homozygous.len();
            not_major.add(&pass.transform, homozygous.clone());
            minor.add(&pass.transform, homozygous);
            let major_rows = self.individuals - heterozygotes - minor_rows;
            let mut alleles = [
                Homozygotes {
                    group: Group { rows: minor_rows, parted: side.whole(&minor.parted) },
                    others: Parted { all, less: &minor.parted },
                    others_matching: pairs(heterozygotes) + pairs(major_rows),
                },
                Homozygotes {
                    group: Group { rows: major_rows, parted: Parted { all, less: &not_major.parted } },
                    others: side.whole(&not_major.parted),
                    others_matching: pairs(heterozygotes) + pairs(minor_rows),
                },
            ];
            if !step.note.minor_is_derived {
                alleles.reverse();
            }
            let is_scored = step.snp != END && 20 * heterozygotes <= 19 * self.individuals;
            areas.push(RULERS.map(|ruler| is_scored.then(|| self.areas(side, &step, ruler, &alleles, all[0] > 0.0))?));
            minor.clear();
            not_major.clear();
        }
        areas
    }
}

/// The homozygotes of one allele, and everyone else.
struct Homozygotes<'a> {
    group: Group<'a>,
    others: Parted<'a>,
    /// The pairs of the others that match at the core.
    others_matching: f64,
}

impl Unphased {
    fn areas(
        &self,
        side: &Side<Note>,
        step: &Step<Note>,
        ruler: Ruler,
        alleles: &[Homozygotes; 2],
        any_match_to_end: bool,
    ) -> Option<[f64; 4]> {
        let groups = alleles.each_ref().map(|allele| allele.group);
        let has_cutoff = |group: &Group| ruler == Ruler::Map && group.rows >= 2;
        let has_decayed =
            |group: &Group| has_cutoff(group) && group.parted.all[0] - group.parted.less[0] <= cutoff(group.rows);
        if step.is_cut_short(ruler) && any_match_to_end && !groups.iter().all(has_decayed) {
            return None;
        }
        let limit = step.limit(ruler);
        let stops = groups.map(|group| if has_cutoff(&group) { group.stop(step).max(limit) } else { limit });
        // EHH is 1 at the core, even for pairs that differ there and for a group with no pair.
        let area = |rows: usize, parted: Parted, matching: f64, stop: usize| {
            let pairs = pairs(rows).max(1.0);
            let unmatched = (pairs - matching) * side.half_step(ruler, step.snp);
            (side.area(ruler, parted, matching, stop, step.snp) + unmatched) / pairs
        };
        let own = |at: usize| area(groups[at].rows, groups[at].parted, pairs(groups[at].rows), stops[at]);
        let others = |allele: &Homozygotes| {
            area(self.individuals - allele.group.rows, allele.others, allele.others_matching, stops[0].min(stops[1]))
        };
        Some([own(0), others(&alleles[0]), own(1), others(&alleles[1])])
    }
}
