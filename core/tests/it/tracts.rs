//! The place of a sweep in one population: tracts against a plain computation, and the peaks of simulated sweeps.

use rand::RngExt;
use sweeplake_core::kernel::bits;
use sweeplake_core::kernel::random::stream;
use sweeplake_core::kernel::summary::mean;
use sweeplake_core::method::loci::simulated::{Measured, walk};
use sweeplake_core::method::loci::{Candidate, Data, Layout, Locus, Model, Placing, Rows, SEGMENT, Tracts};
use sweeplake_core::simulate::species::{Selection, Snp};

use crate::loci::{faultless, genome_with};

/// The log harmonic means of the tracts to the first mismatch and to the third, a haplotype and a site at a time.
fn plain_lengths(sites: &[(i64, Vec<bool>)], pos: i64, is_snp: bool, carriers: &[usize], spacing: f64) -> [f64; 2] {
    let mut lengths = vec![[3.0; 2]; carriers.len()];
    let after = sites.partition_point(|site| site.0 < pos);
    let origin = sites[after.min(sites.len() - 1)].0;
    let sides: [Vec<_>; 2] =
        [sites[..after].iter().rev().collect(), sites[after + usize::from(is_snp)..].iter().collect()];
    for side in sides {
        let mut mismatches = vec![0; carriers.len()];
        let mut ends = vec![[origin; 2]; carriers.len()];
        for (at, alts) in side.into_iter().take(4000) {
            let voters: Vec<usize> = (0..carriers.len()).filter(|&own| mismatches[own] < 3).collect();
            if voters.len() < 2 || 5 * voters.len() < carriers.len() {
                break;
            }
            let with_alt = voters.iter().filter(|&&own| alts[carriers[own]]).count();
            // A tie goes to the last voter of the first word.
            let umpire = voters.iter().map(|&own| carriers[own]).max_by_key(|own| (usize::MAX - own / 64, *own));
            let shared = if 2 * with_alt == voters.len() { alts[umpire.unwrap()] } else { 2 * with_alt > voters.len() };
            for own in voters {
                ends[own] = [if mismatches[own] == 0 { *at } else { ends[own][0] }, *at];
                mismatches[own] += usize::from(alts[carriers[own]] != shared);
            }
        }
        for (lengths, ends) in lengths.iter_mut().zip(ends) {
            lengths.iter_mut().zip(ends).for_each(|(length, end)| *length += (end - origin).abs() as f64 / spacing);
        }
    }
    [0, 1].map(|kind| -mean(&lengths.iter().map(|own| own[kind].recip()).collect::<Vec<_>>()).ln())
}

/// In rows of any length, across the walker's chunks, on a second contig, and with tracts that reach the limit.
#[test]
fn candidates_are_those_of_a_plain_computation() {
    let species = (0..).map(|seed| faultless(seed, 1)).find(|species| species.haplotypes() > 70).unwrap();
    let haplotypes = species.haplotypes();
    let rng = &mut stream(1, "tracts", 0);
    let mut snps = species.chromosome(0, 6e5, None).snps;
    // Then the first half of the haplotypes are alike for 9,000 sites.
    snps.extend((0..9000).map(|at| {
        let derived = bits::from_members(
            haplotypes,
            (haplotypes / 2..haplotypes).filter(|_| at % 900 == 0 || rng.random_bool(0.4)),
        );
        Snp { pos: 600_001 + 200 * at, missing: vec![0; derived.len()], derived }
    }));
    let walked = walk(&species, &snps);
    let mut layout = Layout::default();
    (0..2).for_each(|contig| layout.add(contig, &walked.segments));
    let genome = layout.finish(usize::MAX).unwrap();
    let alts = |row: &[u64]| (0..haplotypes).map(|at| bits::get(&row[1..], at)).collect();
    let sites: Vec<(i64, Vec<bool>)> = walked.haplotypes.iter().map(|(pos, row)| (pos, alts(row))).collect();
    let sought = [(1, 1_500_001), (0, 300_001), (1, 20_001), (1, 2_380_001)].map(|(contig, pos)| {
        let segment = genome.segment(contig, pos).unwrap();
        segment..segment + 1
    });
    let in_rows_of = |length: usize| {
        let mut found = vec![Vec::new(); sought.len()];
        let mut tracts = Tracts::new(&genome, haplotypes, 500.0, &sought, |at, own| found[at] = own);
        let Rows { places, values } = &walked.haplotypes;
        for contig in 0..2 {
            for (places, values) in places.chunks(length).zip(values.chunks(length * values.len() / places.len())) {
                tracts.add(contig, &Rows { places: places.to_vec(), values: values.to_vec() });
            }
        }
        tracts.finish();
        found
    };
    let found = in_rows_of(97);
    assert_eq!(found, in_rows_of(sites.len()));
    for (candidates, segments) in found.iter().zip(&sought) {
        let start = genome.start(segments.start);
        let carriers = |alts: &[bool], is_alt| (0..haplotypes).filter(|&at| alts[at] == is_alt).collect::<Vec<_>>();
        let inside = sites.iter().filter(|site| (start..start + SEGMENT).contains(&site.0));
        let alleles = inside.flat_map(|site| [false, true].map(|is_alt| carriers(&site.1, is_alt).len()));
        assert_eq!(candidates.len(), 1 + alleles.filter(|&count| 4 * count >= haplotypes).count());
        for &Candidate { pos, is_alt, frequency, exact, loose, proxies, .. } in candidates {
            let site = sites.partition_point(|site| site.0 < pos);
            let own = is_alt.map_or((0..haplotypes).collect(), |is_alt| carriers(&sites[site].1, is_alt));
            assert_eq!(frequency, own.len() as f64 / haplotypes as f64);
            let expected = plain_lengths(&sites, pos, is_alt.is_some(), &own, 500.0);
            assert!(
                (exact - expected[0]).abs() + (loose - expected[1]).abs() < 1e-9,
                "{pos}: {exact} {loose} {expected:?}"
            );
            let others = (site.saturating_sub(300)..sites.len().min(site + 301)).filter(|&at| at != site);
            let is_proxy = |at: &usize| [false, true].iter().any(|&is_alt| carriers(&sites[*at].1, is_alt) == own);
            assert_eq!(proxies, others.filter(is_proxy).count());
        }
    }
}

/// The best locus of the last contig, placed by segments and then by tracts.
fn placed(measured: &Measured) -> [Locus; 2] {
    let mut loci = measured.find(&Model::of(Data::PhasedOne)).loci;
    loci.retain(|locus| measured.genome.contig(locus.summit) == 6);
    let before = loci[0].clone();
    measured.place(Placing::stored(), &mut loci[..1]);
    [before, loci.swap_remove(0)]
}

#[test]
fn tracts_narrow_the_interval_and_lead_with_an_allele_like_the_selected_one() {
    let [mut widths, mut unlike] = [[0; 2]; 2];
    let mut held = 0;
    for seed in 0..12 {
        let species = faultless(seed, 1);
        let swept = species.chromosome(6, 4e6, Some(Selection::Incomplete));
        let measured = genome_with(&species, &swept);
        let site = swept.planted.unwrap().pos;
        let loci = placed(&measured);
        held += usize::from(loci[1].interval.contains(&measured.genome.segment(6, site).unwrap()));
        let derived = |pos: i64| swept.snps.iter().find(|snp| snp.pos == pos).map(|snp| &snp.derived);
        for (at, locus) in loci.iter().enumerate() {
            widths[at] += locus.interval.len();
            let differing = derived(measured.peak(locus)).map_or(species.haplotypes() / 2, |lead| {
                bits::count(lead.iter().zip(derived(site).unwrap()).map(|(a, b)| a ^ b)) as usize
            });
            unlike[at] += differing.min(species.haplotypes() - differing);
        }
    }
    assert!(held >= 10 && widths[1] < widths[0] && unlike[1] < unlike[0], "{held} {widths:?} {unlike:?}");
}

#[test]
fn the_interval_of_a_sweep_with_few_crossovers_can_span_its_plateau() {
    let [mut sought, mut held] = [0; 2];
    for seed in 0..8 {
        let mut species = faultless(seed, 1);
        let neutral = species.clone();
        species.recombination_rate = 5e-10;
        let swept = species.chromosome(6, 4e6, Some(Selection::Incomplete));
        let measured = genome_with(&neutral, &swept);
        let own = measured.genome.segment(6, swept.planted.unwrap().pos).unwrap();
        let [_, locus] = placed(&measured);
        sought += usize::from(locus.searched.contains(&own));
        held += usize::from(locus.interval.contains(&own));
    }
    assert!(sought >= 7 && held >= 6, "{sought} and {held} of 8");
}

#[test]
fn the_place_does_not_depend_on_which_allele_is_ref() {
    let species = faultless(3, 1);
    let mut swept = species.chromosome(6, 2e6, Some(Selection::Incomplete));
    let [_, before] = placed(&genome_with(&species, &swept));
    for snp in &mut swept.snps {
        snp.derived = bits::complement(&snp.derived, species.haplotypes()).collect();
    }
    let [_, after] = placed(&genome_with(&species, &swept));
    let swapped = before.site.map(|site| Candidate { is_alt: Some(!site.is_alt.unwrap()), ..site });
    assert_eq!((after.site, after.interval), (swapped, before.interval));
}
