//! The final list: each step against a plain computation, and the whole on simulated species.

use rand::RngExt;
use sweeplake_core::kernel::bits;
use sweeplake_core::kernel::random::stream;
use sweeplake_core::method::loci::arrays::{Score, Tail, Windows};
use sweeplake_core::method::loci::by_site::{Hit, REACH, clusters};
use sweeplake_core::method::loci::simulated::{Measured, Walked, walk};
use sweeplake_core::method::loci::{
    Data, Kind, LEVEL, Locus, Model, Observed, Placing, Readings, Support, Walker, q_values, search,
};
use sweeplake_core::method::snps::Counts;
use sweeplake_core::simulate::species::{Chromosome, Faults, Selection, Snp, Species};

pub fn faultless(seed: u64, populations: usize) -> Species {
    let mut species = Species::draw(seed, populations);
    species.faults = Faults::default();
    species.recombination_rate = 1e-8;
    species
}

/// Six neutral chromosomes of 2 Mb, and then this one.
pub fn genome_with(species: &Species, last: &Chromosome) -> Measured {
    let mut contigs: Vec<Walked> =
        (0..6).map(|index| walk(species, &species.chromosome(index, 2e6, None).snps)).collect();
    contigs.push(walk(species, &last.snps));
    Measured::new(&contigs, usize::MAX).unwrap()
}

fn claims(measured: &Measured) -> Vec<Locus> {
    let model = Model::of(Data::new(true, measured.genome.populations()));
    measured.find(&model).loci.into_iter().filter(|locus| locus.q_value <= LEVEL).collect()
}

#[test]
fn the_stored_weights_are_read_whole() {
    let models: String = Data::all().map(|data| Model::of(data).to_string()).collect();
    let stored = include_str!("../../src/method/loci/weights.tsv");
    assert_eq!(format!("{}{models}{}{}", Model::HEADER, Tail::stored(), Placing::stored()), stored);
}

#[test]
fn q_values_are_benjamini_and_hochbergs() {
    // R: p.adjust(c(0.001, 0.03, 0.035, 0.8), "BH"), with each p times the four tests.
    let found = q_values(&[0.004, 0.12, 0.14, 3.2]);
    for (found, expected) in found.iter().zip([0.004, 0.046_666_67, 0.046_666_67, 0.8]) {
        assert!((found - expected).abs() < 1e-8, "{found} is not {expected}");
    }
    assert_eq!(q_values(&[7.0]), [1.0]);
}

/// Across the walker's chunks, and with matches that reach the limit of 400 sites.
#[test]
fn lengths_are_the_means_over_pairs_of_carriers() {
    const HAPLOTYPES: usize = 6;
    let rng = &mut stream(1, "lengths", 0);
    let mut walker = Walker::new(&[HAPLOTYPES], |from, to| to - from + 1);
    let mut sites: Vec<(i64, u64)> = Vec::new();
    while sites.len() < 17_000 {
        let mut alt = rng.random_range(0..1u64 << HAPLOTYPES);
        if !rng.random_bool(0.002) {
            alt = alt & !1 | alt >> 1 & 1;
        }
        if alt.count_ones() % HAPLOTYPES as u32 != 0 {
            let pos = sites.last().map_or(0, |site| site.0) + rng.random_range(1..300);
            let counts = Counts { alt: alt.count_ones(), called: HAPLOTYPES as u32 };
            walker.push(pos, &[Observed { counts, alt: vec![alt], missing: vec![0], ..Observed::default() }]);
            sites.push((pos, alt));
        }
    }
    walker.finish();
    let rulers = walker.take_rulers();
    assert_eq!(rulers.places, sites.iter().map(|site| site.0).collect::<Vec<_>>());
    for (core, (pos, values)) in rulers.iter().enumerate() {
        for allele in 0..2 {
            let carriers: Vec<usize> =
                (0..HAPLOTYPES).filter(|&at| (sites[core].1 >> at & 1) as usize == allele).collect();
            let pairs: Vec<_> =
                carriers.iter().flat_map(|&a| carriers.iter().filter(move |&&b| b > a).map(move |&b| (a, b))).collect();
            let mut in_sites = 0.0;
            let mut in_bases = 0.0;
            for &(a, b) in &pairs {
                let matches = |site: &&(i64, u64)| (site.1 >> a ^ site.1 >> b) & 1 == 0;
                let left = sites[..=core].iter().rev().take(400).take_while(matches).count();
                let right = sites[core..].iter().take(400).take_while(matches).count();
                in_sites += (left + right) as f32 / pairs.len() as f32;
                let span = sites[(core + right).min(sites.len() - 1)].0 - sites[core.saturating_sub(left)].0;
                in_bases += span as f32 / pairs.len() as f32;
            }
            for (found, expected) in [(values[1 + allele], in_sites), (values[3 + allele], in_bases)] {
                assert!((found - expected).abs() <= 1e-4 * expected, "at {pos}: {found} is not {expected}");
            }
        }
    }
}

#[test]
fn a_sweep_is_the_one_claim_and_its_interval_holds_the_site() {
    let mut found = 0;
    for seed in 0..8 {
        let species = faultless(seed, 3);
        let swept = species.chromosome(6, 2e6, Some(Selection::Hard));
        let measured = genome_with(&species, &swept);
        let site = swept.planted.unwrap();
        let own = measured.genome.segment(6, site.pos).unwrap();
        found += usize::from(matches!(&claims(&measured)[..], [only]
            if only.interval.contains(&own) && site.populations.contains(&only.populations[0])));
    }
    // The power for hard sweeps is about three in four.
    assert!(found >= 4, "{found} of 8");
}

#[test]
fn the_classifier_and_tsel_move_a_score_by_their_clipped_z_scores() {
    let species = faultless(0, 1);
    let Measured { genome, measures, .. } = genome_with(&species, &species.chromosome(6, 2e6, None));
    let alone = search(&genome, Data::PhasedOne, Model::of, |at| measures[at].clone());
    // Everywhere 0, so that the spread is its least of 0.5, but for a gap and two runs of five segments.
    let mut readings = Readings { sweeps: vec![0.0; genome.segments()], tsel: vec![0.0; genome.segments()] };
    readings.sweeps[20..25].fill(f64::NAN);
    readings.sweeps[50..55].fill(1.0);
    readings.tsel[80..85].fill(100.0);
    let added = Support::of(Data::PhasedOne).unwrap().add(&genome, alone.clone(), &readings);
    let stored = include_str!("../../src/method/loci/support.tsv").lines().filter(|row| row.starts_with("phased-one"));
    let weights: Vec<f32> = stored.map(|row| row.rsplit('\t').next().unwrap().parse().unwrap()).collect();
    for (segment, sweeps, tsel) in [(22, 0.0, 0.0), (52, 2.0, 0.0), (54, 1.2, 0.0), (82, 0.0, 8.0)] {
        let terms = [1.0, alone.tracks[0].scores[segment], sweeps, tsel];
        let expected: f32 = terms.iter().zip(&weights).map(|(term, weight)| term * weight).sum();
        assert!((added.tracks[0].scores[segment] - expected).abs() < 1e-4, "segment {segment}");
    }
    // A run of high readings beside a sweep moves the summit and the peak.
    let swept = species.chromosome(6, 2e6, Some(Selection::Hard));
    let Measured { genome, measures, .. } = genome_with(&species, &swept);
    let alone = search(&genome, Data::PhasedOne, Model::of, |at| measures[at].clone());
    let before = alone.findings.loci[0].clone();
    let mut high = vec![0.0; genome.segments()];
    high[before.summit + 5..before.summit + 12].fill(100.0);
    let readings = Readings { sweeps: high.clone(), tsel: high };
    let after = &Support::of(Data::PhasedOne).unwrap().add(&genome, alone, &readings).findings.loci[0];
    assert!(after.summit > before.summit, "{before:?} became {after:?}");
    assert!((before.summit + 5..before.summit + 12).contains(&after.peak), "the readings place the site: {after:?}");
    assert!(Data::all().all(|data| Support::of(data).is_none() == data.has_several_populations()));
}

#[test]
fn an_inversion_is_claimed_as_one_wide_locus_or_not_at_all() {
    let mut claimed = 0;
    for seed in 0..6 {
        let species = faultless(seed, 2 + seed as usize % 2);
        let measured = genome_with(&species, &species.chromosome(6, 3e6, Some(Selection::Inversion)));
        let mut own = claims(&measured);
        own.retain(|locus| measured.genome.contig(locus.summit) == 6);
        assert!(own.len() <= 1 && own.iter().all(|locus| locus.body.len() >= 140), "{own:?}");
        claimed += own.len();
    }
    assert!(claimed > 0);
}

#[test]
fn many_alleles_in_step_are_balancing_unless_nearly_everyone_is_heterozygous() {
    let species = faultless(4, 3);
    let haplotypes = species.haplotypes();
    let with_block = |carriers: Vec<usize>| {
        let mut chromosome = species.chromosome(6, 2e6, None);
        let derived = bits::from_members(haplotypes, carriers);
        let missing = vec![0; derived.len()];
        let block =
            (0..80).map(|at| Snp { pos: 1_004_000 + 25 * at, derived: derived.clone(), missing: missing.clone() });
        chromosome.snps.extend(block);
        chromosome.snps.sort_by_key(|snp| snp.pos);
        genome_with(&species, &chromosome)
    };
    // Two alleles in Hardy-Weinberg proportions.
    let balanced = with_block((0..haplotypes).filter(|at| matches!(at % 8, 0 | 1 | 2 | 4)).collect());
    let own = balanced.genome.segment(6, 1_005_000).unwrap();
    let found = claims(&balanced);
    assert!(
        matches!(&found[..], [only] if only.kind == Kind::Balancing && only.peak == own && only.populations.len() == 3),
        "{found:?}"
    );

    let collapsed = with_block((0..haplotypes).step_by(2).collect());
    assert!(!collapsed.genome.usable[own]);
    assert_eq!(claims(&collapsed), []);
}

#[test]
fn a_chain_of_strong_sites_is_one_locus_however_long() {
    let hit = |contig, pos: i64, expected| Hit { contig, pos, span: pos..=pos, expected };
    let mut hits: Vec<Hit> =
        (0..50).map(|step| hit(0, 1 + step * 200_000, if step == 7 { 1e-9 } else { 1e-3 })).collect();
    hits.extend([hit(0, 12_000_000, 0.01), hit(0, 12_900_000, 50.0), hit(0, 13_800_000, 60.0), hit(1, 5, 101.0)]);
    let found = clusters(&hits, |_| REACH);
    assert_eq!(found.iter().map(|cluster| cluster.hits[0]).collect::<Vec<_>>(), [7, 50, 52]);
    assert_eq!((found[0].interval.clone(), found[0].body.clone()), (1_400_001..=1_400_001, 1..=9_800_001));
    assert_eq!(clusters(&hits, |_| 0).len(), 53);

    // Two windows share their SNPs, though the most extreme of each are 1.5 Mb apart.
    let window = |pos, span, expected| Hit { contig: 0, pos, span, expected };
    let windows = [window(2_500_000, 1..=2_600_000, 0.01), window(4_000_000, 2_000_000..=4_100_000, 0.001)];
    assert_eq!(clusters(&windows, |_| REACH).len(), 1);

    // A window reaches over a better site, from beyond that site's own reach.
    let found = clusters(&[window(2_000_000, 1..=5_000_000, 0.1), hit(0, 4_500_000, 0.01)], |_| REACH);
    assert!(matches!(&found[..], [only] if only.hits == [1, 0] && only.body == (1..=5_000_000)), "{found:?}");
}

#[test]
fn a_run_of_extreme_ihs_outweighs_one_extreme_snp() {
    let z = |at: i64| match at {
        200 => 6.0,
        700 => -3.5,
        680..=720 => 3.0,
        _ => 1.0,
    };
    let scores: Vec<Score> = (0..1000).map(|at| Score { contig: 0, pos: 50_000 * at, z: z(at) }).collect();
    let tail = Tail { rate: 0.02, scale: 0.5, spread: 1.0 };
    let (best, lead) =
        Windows::new(&scores).hits(tail, 1000.0).min_by(|a, b| a.0.expected.total_cmp(&b.0.expected)).unwrap();
    assert_eq!((best.span, lead), (34_000_000..=36_000_000, scores[700]));
    let mean: f64 = (40.0 * 9.0 + 3.5 * 3.5) / 41.0;
    assert!((best.expected / (20.0 * (-2.0 * mean).exp()) - 1.0).abs() < 1e-4);
}
