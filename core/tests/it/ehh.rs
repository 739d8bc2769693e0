use std::cell::Cell;
use std::ops::Range;

use sweeplake_core::kernel::bits;
use sweeplake_core::kernel::reference::ehh::{self as twin, Column, Scores};
use sweeplake_core::kernel::summary::mean_sd;
use sweeplake_core::method::ehh::{self, IhsScore, Phase};
use sweeplake_core::method::snps::{Ancestral, Block, Site, Source};
use sweeplake_core::method::standardise::{ByFrequency, Frequency, Moments};
use sweeplake_core::{Error, Result};

use crate::support::{Contig, assert_close, ihs, on_every_isa, ones, xpehh};

/// The SNPs whose minor allele has at least this share, with 1 for the derived allele, summed over `ploidy` rows.
fn kept(contig: &Contig, least_share: f64, ploidy: usize) -> Vec<Column> {
    let column = |(site, alleles): (&Site, &Vec<u8>)| {
        let alt = ones(alleles);
        let minor = alt.min(alleles.len() - alt);
        let flip = site.ancestral == Ancestral::Alt || (site.ancestral == Ancestral::Unknown && alt > minor);
        let dosage = |copies: &[u8]| copies.iter().map(|allele| allele ^ u8::from(flip)).sum();
        let letters = alleles.chunks(ploidy).map(dosage).collect();
        let cm = site.cm.unwrap_or(site.pos as f64 / 1e6);
        (minor > 0 && minor as f64 / alleles.len() as f64 >= least_share).then_some(Column {
            pos: site.pos,
            cm,
            letters,
        })
    };
    contig.sites.iter().zip(&contig.columns).filter_map(column).collect()
}

/// Returns the number of scores.
#[track_caller]
fn assert_same(got: impl Iterator<Item = Scores>, want: &[Scores]) -> usize {
    let got: Vec<Scores> = got.collect();
    let shape = |scores: &[Scores]| scores.iter().map(|(pos, x)| (*pos, x.map(|x| x.is_some()))).collect::<Vec<_>>();
    assert!(shape(&got) == shape(want), "other sites have scores");
    let values = |scores: &[Scores]| scores.iter().flat_map(|score| score.1).flatten().collect::<Vec<f64>>();
    values(&got).into_iter().zip(values(want)).for_each(|(got, want)| assert_close(got, want, 1e-7));
    values(want).len()
}

/// Compares all three forms with their twins, and returns how many scores each has.
fn compare(contig: &Contig, haplotypes: usize) -> [usize; 3] {
    let block = contig.block(0..haplotypes);
    let plain = |score: IhsScore| (score.site.pos, [score.ihs, score.nsl]);
    let phased = on_every_isa(|| ihs(&block, Phase::Phased));
    let phased = assert_same(phased.into_iter().map(plain), &twin::ihs(&kept(contig, 0.05, 1)));

    let mut unphased = 0;
    if haplotypes.is_multiple_of(2) {
        // Where both alleles score alike, rounding decides the sign.
        let want = twin::unphased_ihs(&kept(contig, 0.05, 2));
        let got = on_every_isa(|| ihs(&block, Phase::Unphased));
        let size = |(pos, scores): Scores| (pos, scores.map(|score| score.map(f64::abs)));
        unphased =
            assert_same(got.iter().copied().map(plain).map(size), &want.iter().copied().map(size).collect::<Vec<_>>());
        let is_flipped =
            |(got, want): &(&IhsScore, &Scores)| got.nsl.zip(want.1[1]).is_some_and(|(a, b)| a * b < -1e-9);
        assert!(haplotypes < 20 || got.iter().zip(&want).filter(is_flipped).count() <= want.len() / 50);
    }

    let in_a = haplotypes * 2 / 5;
    let between = on_every_isa(|| xpehh(&contig.block(0..in_a), &contig.block(in_a..haplotypes)));
    let between = between.into_iter().map(|score| (score.site.pos, [score.xpehh, score.xpnsl]));
    [phased, unphased, assert_same(between, &twin::xpehh(&kept(contig, 0.0, 1), in_a))]
}

#[test]
fn every_form_equals_its_twin() {
    let mut scores = [0; 3];
    for seed in 0..45 {
        let haplotypes = [3, 4, 7, 12, 20, 33, 40, 64, 66][seed as usize / 5];
        let mut contig =
            Contig::simulate(seed, haplotypes, 260, [300, 4_000, 9_000, 15_000, 90_000][seed as usize % 5]);
        if seed % 4 == 0 {
            contig.sites.iter_mut().for_each(|site| site.cm = None);
        }
        scores.iter_mut().zip(compare(&contig, haplotypes)).for_each(|(total, found)| *total += found);
    }
    assert!(scores.iter().all(|&scores| scores > 2_000), "{scores:?}");
}

#[test]
fn rows_may_fill_several_words() {
    assert!(compare(&Contig::simulate(2, 170, 150, 20_000), 170).iter().all(|&scores| scores > 20));
    assert!(compare(&Contig::simulate(2, 530, 16, 200_000), 530).iter().all(|&scores| scores > 0));
}

/// A never varies and each SNP singles out another haplotype of B, so nearly all pairs match as far as the limits.
#[test]
fn the_largest_areas_of_a_large_sample_are_exact() {
    const ROWS: usize = 70_000;
    let mut blocks = [Block::new(ROWS), Block::new(ROWS)];
    for snp in 0..=200 {
        let site = Site { id: snp as u64, pos: 10_000 * snp as i64, cm: Some(1.7 * snp as f64), ..Site::default() };
        blocks[0].push(site, &bits::from_members(ROWS, []), &[]);
        blocks[1].push(site, &bits::from_members(ROWS, [snp * 300]), &[]);
    }
    let ehh = |steps: usize| ((ROWS - steps - 1) * (ROWS - steps - 2)) as f64 / (ROWS * (ROWS - 1)) as f64;
    let area: f64 = (0..100).map(|step| (ehh(step) + ehh(step + 1)) / 2.0).sum();
    let [score] = xpehh(&blocks[0], &blocks[1])[..] else { panic!("only the middle SNP reaches both limits") };
    assert_close(score.xpehh.unwrap(), (100.0 / area).log10(), 1e-12);
    assert_close(score.xpnsl.unwrap(), (100.0 / area).log10(), 1e-12);
}

#[test]
fn pieces_of_a_long_stretch_join_exactly() {
    for (seed, spacing) in [(1, 7_000), (2, 12_000)] {
        let mut contig = Contig::simulate(seed, 8, 40_000, spacing);
        contig.sites.iter_mut().for_each(|site| site.pos = site.id as i64 * spacing + site.pos % spacing);
        assert!(compare(&contig, 8).iter().all(|&scores| scores > 40_000));
    }
}

#[test]
fn tiny_contigs_have_no_scores() {
    for snps in 0..3 {
        assert_eq!(compare(&Contig::simulate(1, 10, snps, 100), 10), [0; 3]);
    }
}

#[test]
fn missing_calls_barely_change_the_scores() {
    let contig = Contig::simulate(1, 200, 3_000, 1_000);
    let nsl = |rate: f64, phase: Phase| -> Vec<(u64, Option<f64>)> {
        let block = contig.block_with_missing(0..200, rate);
        let scores = on_every_isa(|| ihs(&block, phase));
        scores
            .iter()
            .filter(|score| score.frequency.derived().is_some())
            .map(|score| (score.site.id, score.nsl))
            .collect()
    };
    let xpnsl = |rate: f64| -> Vec<(u64, Option<f64>)> {
        let scores = xpehh(&contig.block_with_missing(0..90, rate), &contig.block_with_missing(90..200, rate));
        scores.iter().map(|score| (score.site.id, score.xpnsl)).collect()
    };
    let forms: [&dyn Fn(f64) -> _; 3] = [&|rate| nsl(rate, Phase::Phased), &|rate| nsl(rate, Phase::Unphased), &xpnsl];
    for (form, least) in forms.into_iter().zip([0.98, 0.9, 0.98]) {
        let filled: std::collections::HashMap<_, _> = form(0.02).into_iter().collect();
        let (a, b): (Vec<f64>, Vec<f64>) =
            form(0.0).iter().filter_map(|(id, score)| score.zip(*filled.get(id)?)).unzip();
        let ((mean_a, sd_a), (mean_b, sd_b)) = (mean_sd(&a), mean_sd(&b));
        let products: f64 = a.iter().zip(&b).map(|(a, b)| (a - mean_a) * (b - mean_b)).sum();
        let r = products / (a.len() - 1) as f64 / sd_a / sd_b;
        assert!(a.len() > 500 && r > least, "r = {r} over {} SNPs", a.len());
    }
}

#[test]
fn scores_are_finite_however_much_is_missing() {
    let contig = Contig::simulate(2, 24, 600, 1_000);
    for rate in [0.5, 0.9, 1.0] {
        let block = contig.block_with_missing(0..24, rate);
        let within = [Phase::Phased, Phase::Unphased].map(|phase| ihs(&block, phase)).concat();
        let between = xpehh(&block, &contig.block(0..24));
        assert_eq!(between.is_empty(), rate == 1.0);
        let within = within.iter().flat_map(|score| [score.ihs, score.nsl]);
        assert!(
            within.chain(between.iter().flat_map(|score| [score.xpehh, score.xpnsl])).flatten().all(f64::is_finite)
        );
    }
}

/// Stored records, as a file would hold them.
struct Stored {
    haplotypes: usize,
    bytes: Vec<u8>,
    read_to: Cell<usize>,
}

impl Source for Stored {
    type Error = Error;

    fn haplotypes(&self) -> usize {
        self.haplotypes
    }

    fn snps(&self) -> usize {
        self.bytes.len() / Block::new(self.haplotypes).record_bytes()
    }

    fn has_missing(&self) -> bool {
        true
    }

    fn read(&self, snps: Range<usize>, block: &mut Block) -> Result<()> {
        let stored = &self.bytes[snps.start * block.record_bytes()..snps.end * block.record_bytes()];
        block.bytes_to_fill(snps.len()).copy_from_slice(stored);
        self.read_to.set(snps.end);
        Ok(())
    }
}

#[test]
fn a_stored_contig_is_scored_as_it_is_read() {
    let mut contig = Contig::simulate(1, 10, 100_000, 1_000);
    // A gap would start a second reading, for the median spacing.
    contig.sites.iter_mut().for_each(|site| site.pos = 1_000 * site.id as i64);
    let block = contig.block(0..10);
    let stored = Stored { haplotypes: 10, bytes: block.bytes().to_vec(), read_to: Cell::new(0) };
    assert_eq!(ihs(&stored, Phase::Phased), ihs(&block, Phase::Phased));

    let mut furthest_ahead = 0;
    let note_lag = |score: IhsScore| {
        furthest_ahead = furthest_ahead.max(stored.read_to.get() - score.site.id as usize);
        Ok::<_, Error>(())
    };
    ehh::ihs(&stored, Phase::Phased, note_lag).unwrap();
    assert!((1..25_000).contains(&furthest_ahead), "{furthest_ahead}");
}

#[test]
fn z_scores_do_not_depend_on_the_order_of_contigs() {
    let contigs: Vec<Vec<IhsScore>> =
        (0..4).map(|seed| ihs(&Contig::simulate(seed, 40, 2_000, 1_000).block(0..40), Phase::Phased)).collect();
    let merged = |order: [usize; 4]| {
        let mut all = ByFrequency::default();
        for contig in order {
            let mut part = ByFrequency::default();
            contigs[contig]
                .iter()
                .filter(|score| score.nsl.is_some())
                .for_each(|x| part.add(x.frequency, x.nsl.unwrap()));
            all.merge(&part);
        }
        all.scales()
    };
    assert_eq!(merged([0, 1, 2, 3]), merged([3, 1, 0, 2]));
    for frequency in [Frequency::Derived(0.1), Frequency::Minor(0.1)] {
        let scores = contigs.iter().flatten().filter(|score| score.frequency == frequency);
        let (mean, sd) = mean_sd(&scores.filter_map(|score| score.nsl).collect::<Vec<f64>>());
        assert_close(merged([0, 1, 2, 3]).z(frequency, 1.0).unwrap(), (1.0 - mean) / sd, 1e-9);
    }
}

#[test]
fn a_thin_bin_takes_in_its_neighbours() {
    let mut moments = ByFrequency::default();
    for (frequency, score, copies) in [(0.29, 0.0, 1), (0.27, -1.0, 10), (0.31, 1.0, 10), (0.32, 50.0, 30)] {
        (0..copies).for_each(|_| moments.add(Frequency::Derived(frequency), score));
    }
    assert_eq!(moments.scales().z(Frequency::Derived(0.29), 2.0), Some(2.0));
    assert_eq!(moments.scales().z(Frequency::Derived(0.32), 50.0), None);
    assert_eq!(moments.scales().z(Frequency::Minor(0.29), 2.0), None);
    assert_eq!(Moments::default().scale(), None);
}
