use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use sweeplake_core::kernel::carriers::{self, Member, SCORES, Transposed};
use sweeplake_core::kernel::lanes::{F64x8, Lanes};
use sweeplake_core::kernel::pbwt::Transform;
use sweeplake_core::kernel::reference::scans::last_difference;

use crate::support::{Contig, on_every_isa, ones, set_of};

#[test]
fn two_closures_see_the_same_vector() {
    let x: F64x8 = std::hint::black_box(Lanes([1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]));
    let double = std::hint::black_box(|x: F64x8| x * 2.0);
    let square = std::hint::black_box(|x: F64x8| x.map(|x| x * x));
    assert_eq!((double(x) + square(x)).0, [3.0, 8.0, 15.0, 24.0, 35.0, 48.0, 63.0, 80.0]);
}

#[test]
fn sums_of_large_scores_do_not_overflow() {
    let scores = vec![Lanes::splat(3_000_000_000); 70];
    let mut sums = [0; SCORES];
    carriers::add_scores(&set_of(&[1; 70]), &scores, 3_000_000_000, &mut sums);
    assert_eq!(sums, [210_000_000_000; SCORES]);
}

/// For each site, the pairs of these rows that last differ there.
fn parted(columns: &[Vec<u8>], rows: &[usize], sites: usize) -> Vec<f64> {
    let mut parted = vec![0.0; sites + 1];
    for (at, &a) in rows.iter().enumerate() {
        rows[..at].iter().for_each(|&b| parted[last_difference(columns, a, b)] += 1.0);
    }
    parted
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_transform_counts_where_pairs_last_differ(seed: u64, rows in 1..140usize) {
        let columns = Contig::simulate(seed, rows, 40, 100).columns;
        let all: Vec<usize> = (0..rows).collect();
        let mut transform = Transform::new(rows);
        let mut count = parted(&[], &all, 40);
        for (site, column) in (1..).zip(&columns) {
            transform.load(&[&set_of(column)]);
            let sides = transform.take(0, site, &mut count);
            prop_assert_eq!(&count, &parted(&columns[..site], &all, 40));

            let mut within = vec![0.0; 41];
            transform.pairs_within(sides.carriers).for_each(|(site, pairs)| within[site] += pairs as f64);
            let carriers: Vec<usize> = (0..rows).filter(|&row| column[row] == 1).collect();
            prop_assert_eq!(within, parted(&columns[..site], &carriers, 40));
        }
    }

    #[test]
    fn a_donor_has_the_longest_match(seed: u64, missing in prop::collection::vec(0..2u8, 1..26)) {
        let rows = missing.len();
        let columns = Contig::simulate(seed, rows, 30, 100).columns;
        let mut transform = Transform::new(rows);
        for (site, column) in (1..).zip(&columns) {
            transform.load(&[&set_of(column)]);
            transform.take(0, site, &mut []);
        }
        // Each row has a column of its own, which names it as a donor.
        let sets: Vec<Vec<u64>> = (0..rows).map(|row| vec![1 << row]).chain([set_of(&missing)]).collect();
        transform.load(&sets.iter().map(Vec::as_slice).collect::<Vec<_>>());
        let mut donors = Vec::new();
        transform.fill(rows, |row, bits| donors.push((row, bits.trailing_zeros() as usize)));
        prop_assert_eq!(donors.len(), ones(&missing) % rows);
        for (row, donor) in donors {
            let called = (0..rows).filter(|&other| missing[other] == 0);
            let longest = called.map(|other| last_difference(&columns, row, other)).min();
            prop_assert_eq!((missing[row], missing[donor]), (1, 0));
            prop_assert_eq!(Some(last_difference(&columns, row, donor)), longest);
        }
    }

    #[test]
    fn sums_over_carriers_equal_plain_loops(seed: u64, rows in 1..700usize, snps in 1..300usize, class_size in 1..4usize) {
        let columns = Contig::simulate(seed, rows, snps, 100).columns;
        let sets: Vec<Vec<u64>> = columns.iter().map(|column| set_of(column)).collect();
        let member = |row: usize| Member { haplotype: row as u32, ends_class: (row + 1).is_multiple_of(class_size) || row + 1 == rows };
        let members: Vec<Member> = (0..rows).map(member).collect();
        let weights: Vec<u32> = (0..rows as u32).map(|row| row.wrapping_mul(seed as u32)).collect();
        let (classes, sums) = on_every_isa(|| {
            let transposed = Transposed::new(rows, &sets.iter().map(Vec::as_slice).collect::<Vec<_>>());
            (carriers::count_classes(&transposed, &members), carriers::weighted_sizes(&sets.concat(), &weights))
        });
        for (snp, column) in columns.iter().enumerate() {
            prop_assert_eq!(classes[snp] as usize, column.chunks(class_size).filter(|class| class.contains(&1)).count());
            prop_assert_eq!(sums[snp], column.iter().zip(&weights).map(|(&x, &w)| u64::from(x) * u64::from(w)).sum::<u64>());
        }
    }
}
