//! Sweep sharing, on regions built so that the answer is plain.

use rand::RngExt;
use sweeplake_core::kernel::bits;
use sweeplake_core::kernel::random::stream;
use sweeplake_core::method::sharing::{Copies, Likeness, Locus, Pattern, Region, Sample, Shared, Status, Tally, judge};
use sweeplake_core::method::snps::Counts;

const SNPS: usize = 4000;
const SPACING: i64 = 400;
const CORE: std::ops::Range<usize> = 1600..2400;
const HAPLOTYPES: usize = 64;

/// What a population has in the core.
#[derive(Clone, Copy)]
enum Core {
    Neutral,
    /// So many of its haplotypes are copies of this founder.
    Swept {
        founder: usize,
        copies: usize,
    },
    /// A third of the SNPs are fixed for this allele, and the rest are as diverse as the flanks are in all.
    Form(bool),
}

fn swept(founder: usize) -> Core {
    Core::Swept { founder, copies: HAPLOTYPES }
}

/// Unlinked SNPs, whose frequencies are the same in all populations.
fn region(seed: u64, cores: &[Core]) -> Region {
    let rng = &mut stream(seed, "test", 0);
    let mut populations = vec![Sample { is_phased: true, ..Sample::default() }; cores.len()];
    let is_block = matches!(cores[0], Core::Form(_));
    for snp in 0..SNPS {
        let frequency = rng.random_range(0.02..0.25) * if is_block && CORE.contains(&snp) { 1.6 } else { 1.0 };
        let founders = [(); 3].map(|()| rng.random_bool(frequency));
        for (sample, &core) in populations.iter_mut().zip(cores) {
            let mut calls = Copies { alt: [0; 2], called: [u64::MAX >> (64 - HAPLOTYPES / 2); 2] };
            for haplotype in 0..HAPLOTYPES {
                let is_alt = match core {
                    // 37 is prime to 64, so the carriers are scattered over the individuals.
                    Core::Swept { founder, copies } if CORE.contains(&snp) && haplotype * 37 % 64 < copies => {
                        founders[founder]
                    }
                    Core::Form(allele) if CORE.contains(&snp) && snp % 3 == 0 => allele,
                    _ => rng.random_bool(frequency),
                };
                calls.alt[haplotype / 32] |= u64::from(is_alt) << (haplotype % 32);
            }
            sample.counts.push(Counts { alt: bits::count(calls.alt), called: HAPLOTYPES as u32 });
            sample.calls.push(calls);
        }
    }
    Region { positions: (1..=SNPS as i64).map(|snp| snp * SPACING).collect(), populations }
}

fn locus(named: &[usize]) -> Locus {
    Locus {
        interval: 750_000..=850_000,
        footprint: 600_000..=1_000_000,
        peak: 800_000,
        named: named.into(),
        is_sweep: !named.is_empty(),
    }
}

fn haplotypes(shared: &Shared) -> Vec<Option<usize>> {
    shared.shares.iter().map(|share| share.haplotype).collect()
}

#[test]
fn populations_are_grouped_by_their_founder_with_calls_or_counts_and_with_or_without_names() {
    for seed in 0..4 {
        let mut region = region(seed, &[swept(0), swept(1), Core::Neutral, swept(0), swept(1)]);
        region.populations.iter_mut().filter(|_| seed % 2 == 1).for_each(|sample| sample.calls.clear());
        let shared = judge(&region, &locus(if seed < 2 { &[3] } else { &[] }));
        let found = haplotypes(&shared);
        assert!(found[0] == found[3] && found[1] == found[4] && found[0] != found[1], "{found:?}");
        assert_eq!((shared.pattern(), shared.shares[2].status), (Pattern::Convergent, Status::NotSwept));
        assert!(shared.shares[0].frequency == Some(1.0) && shared.shares[0].lost > Some(0.99));
        assert!(shared.core.start.abs_diff(CORE.start) < 20 && shared.core.end.abs_diff(CORE.end) < 20);
    }
    let pattern = |cores: &[Core]| judge(&region(9, cores), &locus(&[0])).pattern();
    assert_eq!(pattern(&[swept(0), swept(0), Core::Neutral]), Pattern::OneOrigin);
    assert_eq!(pattern(&[swept(0), Core::Neutral]), Pattern::Private);
}

#[test]
fn partial_sweeps_need_calls_and_are_unclear_from_counts() {
    let partial = |founder| Core::Swept { founder, copies: 40 };
    let mut region = region(1, &[partial(0), partial(0), partial(1)]);
    let likenesses = |region: &Region| -> Vec<Likeness> {
        judge(region, &locus(&[0, 1, 2])).pairs.iter().map(|pair| pair.comparison.likeness).collect()
    };
    for is_phased in [true, false] {
        region.populations.iter_mut().for_each(|sample| sample.is_phased = is_phased);
        assert_eq!(likenesses(&region), [Likeness::Same, Likeness::Different, Likeness::Different]);
    }
    region.populations.iter_mut().for_each(|sample| sample.calls.clear());
    assert_eq!(likenesses(&region), [Likeness::Unclear; 3]);
}

#[test]
fn an_old_block_has_two_forms_and_no_sweep() {
    let region = region(2, &[Core::Form(true), Core::Form(false), Core::Form(true), Core::Form(false)]);
    let shared = judge(&region, &Locus { is_sweep: false, ..locus(&[1, 2]) });
    assert_eq!((shared.pattern(), haplotypes(&shared)), (Pattern::TwoForms, [1, 0, 1, 0].map(Some).to_vec()));
}

#[test]
fn what_cannot_be_judged_is_unclear() {
    let mut region = region(3, &[swept(0), swept(0), swept(0)]);
    region.populations[1].counts[CORE].fill(Counts::default());
    region.populations[2].counts.iter_mut().for_each(|own| *own = Counts { alt: own.alt / 16, called: 4 });
    let shared = judge(&region, &locus(&[0, 1, 2]));
    assert_eq!((shared.count(Status::Unclear), shared.pattern()), (2, Pattern::Unclear));

    assert_eq!(judge(&self::region(4, &[Core::Neutral; 3]), &locus(&[])).count(Status::Unclear), 3);
    let empty = Region { positions: Vec::new(), populations: vec![Sample::default(); 2] };
    assert_eq!(judge(&empty, &locus(&[0])).count(Status::Unclear), 2);
}

#[test]
fn the_pair_test_is_the_binomial_tail_of_the_manual() {
    let mut tally = Tally::new(2);
    for cores in [[swept(0), swept(0)], [swept(0), swept(1)], [swept(0), Core::Neutral]] {
        tally.add(&locus(&[0]), &judge(&region(5, &cores), &locus(&[0])));
    }
    let found = tally.excess([0, 1], Some(0.2), 1.5e8);
    assert_eq!((found.swept, found.shared, found.same, found.different), ([3, 2], 2, 1, 1));
    // Each region has 1.5 Mb, and a population 2.5 loci.
    let chance = 1.0 - (-0.025f64).exp();
    let share = |z: f64| {
        let related = 1.0 - (1.0 - chance) * (1.0 - 0.8f64.powf(1.0 / (0.15 * z.exp())));
        1.0 - 0.97 * (1.0 - related / (2.0 - related))
    };
    let normal_mean = |value: &dyn Fn(f64) -> f64| {
        let points = (-600..=600).map(|step| f64::from(step) / 100.0);
        points.map(|z| value(share(z)) * (-z * z / 2.0).exp() / std::f64::consts::TAU.sqrt() / 100.0).sum::<f64>()
    };
    let convergent = 1.0 - 0.98 * (1.0 - chance / (2.0 - chance));
    let two_of_three = |p: f64| 3.0 * p * p * (1.0 - p) + p.powi(3);
    let expected = [3.0 * normal_mean(&|p| p), normal_mean(&two_of_three), 1.0 - (1.0 - convergent).powi(3)];
    for (found, expected) in [found.expected, found.p_value, found.p_convergence].into_iter().zip(expected) {
        assert!((found.unwrap() - expected).abs() < 1e-3, "{found:?} is not {expected}");
    }
    assert_eq!(Tally::new(2).excess([0, 1], Some(0.2), 1e8).p_value, None);
}
