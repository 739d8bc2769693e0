//! How many copies of a chromosome each sample has. A set stores every call as a diploid's.
//!
//! PLINK 1.9 numbers X, Y, XY and MT on from the last autosome: 23 to 26 in humans, 30 to 33 in cattle. No file names
//! the species, so the calls decide: one copy is never heterozygous.

use std::collections::BTreeMap;

use sweeplake_core::kernel::bits;

use super::{Genotypes, Kind, Set};
use crate::Result;
use crate::import::words;
use crate::sites::{Calls, MISSING, Slot};

/// Lower numbers are not examined, so a file of one such autosome is read only once. X is 19 in pigs and cats.
const LOWEST_X: u32 = 19;
const HUMAN_X: u32 = 23;
/// Codes after that of X.
const TO_Y: u32 = 1;
const TO_MT: u32 = 3;
/// EIGENSOFT's code for MT in every species. That of XY follows it.
const EIGENSOFT_MT: u32 = 90;
/// Evenly spaced variants that are examined, of each chromosome in question and of the autosomes together.
const EXAMINED: usize = 2000;
/// One copy shows under this share of the heterozygous calls of two, from errors and the pseudoautosomal regions.
const HAPLOID_SHARE: f64 = 0.25;
/// Their absence is evidence only if at least this many were expected.
const LEAST_EXPECTED: f64 = 20.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::import) enum Sex {
    Male,
    Female,
    Unknown,
}

impl Sex {
    pub fn parse(code: &[u8]) -> Self {
        match code {
            b"1" | b"M" | b"m" => Self::Male,
            b"2" | b"F" | b"f" => Self::Female,
            _ => Self::Unknown,
        }
    }

    pub fn known(self) -> Option<crate::sites::Sex> {
        match self {
            Self::Male => Some(crate::sites::Sex::Male),
            Self::Female => Some(crate::sites::Sex::Female),
            Self::Unknown => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::import) enum Inheritance {
    Autosomal,
    X,
    Y,
    /// Mitochondria, or any chromosome of a haploid species.
    Haploid,
}

impl Inheritance {
    /// That of a chromosome whose name tells.
    pub fn of_name(chrom: &str) -> Option<Self> {
        match bare_name(chrom) {
            "X" | "x" => Some(Self::X),
            "Y" | "y" => Some(Self::Y),
            "MT" | "Mt" | "mt" | "M" | "m" => Some(Self::Haploid),
            _ => None,
        }
    }

    /// Adds a call that is stored as a diploid's. One copy is stored as a homozygote, so a heterozygote is missing.
    #[inline]
    pub fn push(self, sex: Sex, [first, second]: [Slot; 2], slots: &mut Vec<Slot>) {
        let single = |is_called: bool| Slot { allele: if is_called { first.allele } else { MISSING }, ..first };
        match (self, sex) {
            (Self::Y, Sex::Female) => slots.push(single(false)),
            (Self::X, Sex::Male) | (Self::Y | Self::Haploid, _) => slots.push(single(first.allele == second.allele)),
            (Self::X | Self::Autosomal, _) => slots.extend([first, second]),
        }
    }
}

/// A chromosome's name without `chr`, in any case.
pub(super) fn bare_name(chrom: &str) -> &str {
    chrom.split_at_checked(3).filter(|(prefix, _)| prefix.eq_ignore_ascii_case("chr")).map_or(chrom, |(_, name)| name)
}

/// The numbered chromosomes of a set that are not autosomes.
#[derive(Debug, Default)]
pub(super) struct Chromosomes {
    numbered: BTreeMap<u32, Inheritance>,
    /// Human codes that the calls could not settle.
    doubtful: Vec<u32>,
    /// Whether the codes are EIGENSOFT's.
    is_eigensoft: bool,
}

impl Chromosomes {
    pub fn inheritance(&self, chrom: &str) -> Inheritance {
        let numbered = || match code_of(chrom.as_bytes())? {
            EIGENSOFT_MT if self.is_eigensoft => Some(Inheritance::Haploid),
            code => self.numbered.get(&code).copied(),
        };
        Inheritance::of_name(chrom).or_else(numbered).unwrap_or(Inheritance::Autosomal)
    }

    /// What was decided, for the user.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let decided = self.numbered.iter().map(|(code, inheritance)| {
            let meaning = match inheritance {
                Inheritance::X => "X, with one copy in males",
                Inheritance::Y => "Y, with one copy in males and none in females",
                _ => "MT, with one copy in each sample",
            };
            format!("chromosome {code} lacks the heterozygous calls of an autosome, and is read as {meaning}")
        });
        decided.chain(self.doubtful.iter().map(|code| {
            format!(
                "chromosome {code} is read as an autosome; if it is PLINK's code for X, Y or MT, write that name for \
                 it, and give the samples' sexes"
            )
        }))
    }

    /// Leaves the genotypes at their start.
    pub fn examine(set: &Set, genotypes: &mut impl Genotypes) -> Result<Self> {
        let mut found = Self { is_eigensoft: set.kind == Kind::Snp, ..Self::default() };
        let mut sizes = count_variants(set)?;
        sizes.retain(|&code, _| !found.is_eigensoft || code < EIGENSOFT_MT);
        let Some(&last) = sizes.keys().next_back().filter(|&&last| last >= LOWEST_X) else { return Ok(found) };
        let may_be_human = (HUMAN_X..=HUMAN_X + TO_MT).contains(&last);
        if !may_be_human && !set.sexes.contains(&Sex::Male) {
            return Ok(found);
        }
        let mut suspects = tally(set, genotypes, &sizes, LOWEST_X.max(last - TO_MT))?;
        let autosomes = suspects.remove(&None).unwrap_or_default();
        let suspects: BTreeMap<u32, BySex> =
            suspects.into_iter().filter_map(|(code, calls)| Some((code?, calls))).collect();

        // Inbred lines lack heterozygous calls everywhere, so males are compared with females and with their autosomes.
        let is_x = |calls: &BySex| {
            let diploid_rates = [calls.females.rate(), autosomes.males.rate()];
            let diploid_rate = diploid_rates.into_iter().flatten().reduce(f64::min);
            diploid_rate.is_some_and(|rate| calls.males.is_haploid(rate, LEAST_EXPECTED))
        };
        let x = suspects.iter().find(|(_, calls)| is_x(calls)).map(|(&code, _)| code);
        found.numbered.extend(x.map(|code| (code, Inheritance::X)));
        let Some(x_code) = x.or(may_be_human.then_some(HUMAN_X)) else { return Ok(found) };

        let highest_rate = || suspects.values().filter_map(|calls| calls.all().rate()).reduce(f64::max);
        let usual_rate = autosomes.all().rate().or_else(highest_rate).unwrap_or(0.0);
        // Once X is known, the numbering implies the others, unless their calls contradict it.
        let least_expected = if x.is_some() { 0.0 } else { LEAST_EXPECTED };
        for (code, inheritance) in [(x_code + TO_Y, Inheritance::Y), (x_code + TO_MT, Inheritance::Haploid)] {
            let Some(calls) = suspects.get(&code) else { continue };
            let carriers = if inheritance == Inheritance::Y { calls.males.plus(calls.unknown) } else { calls.all() };
            if carriers.is_haploid(usual_rate, least_expected) {
                found.numbered.insert(code, inheritance);
            } else if carriers.heterozygous == 0 {
                found.doubtful.push(code);
            }
        }
        if x.is_none() && suspects.get(&HUMAN_X).is_some_and(BySex::leaves_x_open) {
            found.doubtful.insert(0, HUMAN_X);
        }
        Ok(found)
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Heterozygosity {
    called: u64,
    heterozygous: u64,
}

impl Heterozygosity {
    fn plus(self, other: Self) -> Self {
        Self { called: self.called + other.called, heterozygous: self.heterozygous + other.heterozygous }
    }

    fn rate(self) -> Option<f64> {
        (self.called > 0).then(|| self.heterozygous as f64 / self.called as f64)
    }

    fn is_haploid(self, diploid_rate: f64, least_expected: f64) -> bool {
        let expected = diploid_rate * self.called as f64;
        expected >= least_expected && self.heterozygous as f64 <= HAPLOID_SHARE * expected
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct BySex {
    males: Heterozygosity,
    females: Heterozygosity,
    unknown: Heterozygosity,
}

impl BySex {
    fn all(&self) -> Heterozygosity {
        self.males.plus(self.females).plus(self.unknown)
    }

    /// Whether some samples may be males, and none shows two copies.
    fn leaves_x_open(&self) -> bool {
        self.males.heterozygous == 0 && self.males.called + self.unknown.called > 0
    }
}

/// A chromosome's number, if it has one.
#[inline]
fn code_of(chrom: &[u8]) -> Option<u32> {
    let digits = chrom
        .split_at_checked(3)
        .filter(|(prefix, _)| prefix.eq_ignore_ascii_case(b"chr"))
        .map_or(chrom, |(_, rest)| rest);
    let number = digits.iter().all(u8::is_ascii_digit).then(|| words::whole_number(digits))??;
    u32::try_from(number).ok().filter(|&code| code > 0)
}

/// The variants of each numbered chromosome.
fn count_variants(set: &Set) -> Result<BTreeMap<u32, usize>> {
    let mut markers = set.open_markers()?;
    let mut sizes = BTreeMap::new();
    while let Some((chrom, variants)) = markers.next_chrom()? {
        if let Some(code) = code_of(chrom) {
            *sizes.entry(code).or_insert(0) += variants;
        }
    }
    Ok(sizes)
}

/// The calls of each chromosome from `first_suspect` on, and under `None` those of the lower numbers.
fn tally(
    set: &Set,
    genotypes: &mut impl Genotypes,
    sizes: &BTreeMap<u32, usize>,
    first_suspect: u32,
) -> Result<BTreeMap<Option<u32>, BySex>> {
    let sexes = &set.sexes;
    let of_sex = |sex| bits::from_members(sexes.len(), (0..sexes.len()).filter(|&sample| sexes[sample] == sex));
    let samples_by_sex = [Sex::Male, Sex::Female, Sex::Unknown].map(of_sex);
    let autosomal: usize = sizes.range(..first_suspect).map(|(_, size)| size).sum();

    let mut markers = set.open_markers()?;
    let mut calls = Calls::default();
    let mut tallies: BTreeMap<Option<u32>, (usize, BySex)> = BTreeMap::new();
    while let Some(mut marker) = markers.next()? {
        genotypes.advance()?;
        let Some((&code, &size)) = code_of(marker.chrom.as_bytes()).and_then(|code| sizes.get_key_value(&code)) else {
            continue;
        };
        let group = (code >= first_suspect).then_some(code);
        let (seen, BySex { males, females, unknown }) = tallies.entry(group).or_default();
        *seen += 1;
        if !(*seen - 1).is_multiple_of(if group.is_some() { size } else { autosomal }.div_ceil(EXAMINED)) {
            continue;
        }
        genotypes.load(&mut marker, &mut calls)?;
        for (tally, samples) in [males, females, unknown].into_iter().zip(&samples_by_sex) {
            for (word, samples) in samples.iter().enumerate() {
                tally.called += u64::from((samples & calls.called(0, word)).count_ones());
                tally.heterozygous += u64::from((samples & calls.heterozygous(word)).count_ones());
            }
        }
    }
    genotypes.rewind()?;
    Ok(tallies.into_iter().map(|(group, (_, calls))| (group, calls)).collect())
}
