//! P-values for differentiation and covariates, on fresh Wright-Fisher simulations; and Bayes factors of steep clines.

use nalgebra::DMatrix;
use rand::RngExt;
use rand_distr::{Binomial, StandardNormal};
use sweeplake_core::kernel::random::{Stream, stream};
use sweeplake_core::method::bayenv::{Assumptions, Counts, Model, is_polymorphic};
use sweeplake_core::method::cline::{Fit, PValues, Place, fit, is_common};

type Snp = Vec<(u32, u32)>;

fn binomial(rng: &mut Stream, n: u32, p: f64) -> u32 {
    rng.sample(Binomial::new(n.into(), p.clamp(0.0, 1.0)).unwrap()) as u32
}

/// Frequencies in a row of demes of unequal sizes, which exchange migrants with their neighbours.
fn stepping_stones(rng: &mut Stream, demes: usize) -> Vec<f64> {
    let mut frequencies = vec![rng.random_range(0.03..0.97); demes];
    for _ in 0..8 {
        let before = frequencies.clone();
        for (deme, frequency) in frequencies.iter_mut().enumerate() {
            let neighbours = before[deme.saturating_sub(1)] + before[(deme + 1).min(demes - 1)];
            let size = 50 + 20 * (deme as u32 % 3);
            *frequency = f64::from(binomial(rng, size, 0.8 * before[deme] + 0.1 * neighbours)) / f64::from(size);
        }
    }
    frequencies
}

/// Common neutral SNPs, with a sample of `copies(rng, deme)` from each deme.
fn neutral(seed: u64, demes: usize, snps: usize, copies: impl Fn(&mut Stream, usize) -> u32) -> Vec<Snp> {
    let rng = &mut stream(seed, "neutral", 0);
    let snp = || {
        let frequencies = stepping_stones(rng, demes);
        let sample = |(deme, frequency)| {
            let n = copies(rng, deme);
            (binomial(rng, n, frequency), n)
        };
        frequencies.into_iter().enumerate().map(sample).collect::<Snp>()
    };
    std::iter::repeat_with(snp).filter(|snp| is_common(snp)).take(snps).collect()
}

/// One that follows the structure, one that does not, and the first deme against the rest.
fn covariates(demes: usize) -> [Vec<f64>; 3] {
    let rng = &mut stream(1, "covariates", 0);
    [
        (0..demes).map(|deme| deme as f64).collect(),
        (0..demes).map(|_| rng.sample(StandardNormal)).collect(),
        (0..demes).map(|deme| f64::from(deme == 0)).collect(),
    ]
}

/// Sites 10 kb apart, on contigs of 1 Mb.
fn place(index: usize) -> Place {
    Place { contig: index as u64 / 100, pos: index as i64 % 100 * 10_000 }
}

fn fit_to(snps: &[Snp]) -> Option<Fit> {
    let sample: Vec<(Place, &Counts)> = snps.iter().enumerate().map(|(index, snp)| (place(index), &snp[..])).collect();
    fit(&sample, &covariates(snps[0].len()).each_ref().map(Vec::as_slice), &Assumptions::default())
}

/// The tests of all the SNPs, of which the fit had the first.
fn tests(fit: &Fit, snps: &[Snp]) -> Vec<Option<PValues>> {
    let fitted = fit.fitted.iter().copied().chain(std::iter::repeat(false));
    snps.iter().zip(fitted).map(|(snp, fitted)| fit.null.test(snp, &Assumptions::default(), fitted)).collect()
}

/// The p-values of differentiation, and then of each covariate.
fn columns(tests: &[Option<PValues>]) -> Vec<Vec<f64>> {
    let tested = || tests.iter().flatten();
    let covariates = (0..3).map(|covariate| tested().filter_map(|test| test.covariates[covariate]).collect());
    std::iter::once(tested().map(|test| test.differentiation).collect()).chain(covariates).collect()
}

fn share_below(p_values: &[f64], level: f64) -> f64 {
    p_values.iter().filter(|&&p| p <= level).count() as f64 / p_values.len() as f64
}

#[test]
fn neutral_p_values_are_uniform_or_cautious() {
    type Copies = fn(&mut Stream, usize) -> u32;
    let designs: [(&str, usize, Copies); 6] = [
        ("two demes", 2, |_, _| 40),
        ("three demes", 3, |_, _| 24),
        ("sixteen demes", 16, |_, _| 24),
        ("missing demes", 12, |rng, _| if rng.random_bool(0.25) { 0 } else { binomial(rng, 30, 0.8) }),
        ("uneven depth", 8, |rng, _| rng.random_range(5..80)),
        ("one diploid in the first deme", 6, |_, deme| if deme == 0 { 2 } else { 40 }),
    ];
    for (seed, (design, demes, copies)) in designs.into_iter().enumerate() {
        let snps = neutral(seed as u64, demes, 20_000, copies);
        let tests = tests(&fit_to(&snps[..10_000]).unwrap(), &snps);
        for (column, p_values) in columns(&tests).iter().enumerate() {
            assert!(p_values.len() > 14_000, "{design}, {column}: {}", p_values.len());
            let shares = [0.05, 0.01, 0.001].map(|level| share_below(p_values, level));
            println!("{design}, {column}: {shares:.4?}");
            // Of 20 sites expected below 0.001, 40 are four standard errors more.
            let holds = (0.02..0.06).contains(&shares[0]) && shares[1] < 0.014 && shares[2] < 0.002;
            assert!(holds, "{design}, {column}: {shares:?}");
        }
    }
}

/// Each of 20 contigs has 20 haplotype blocks of five like SNPs. To leave out a neutral genome's most extreme blocks
/// would shrink the null.
#[test]
fn linked_neutral_sites_are_not_left_out_of_their_own_null() {
    for demes in [2, 3, 8] {
        let mut all = vec![Vec::new(); 4];
        for seed in 0..12 {
            let blocks = neutral(100 + seed, demes, 400, |_, _| 40);
            let snps: Vec<Snp> = blocks.iter().flat_map(|snp| std::iter::repeat_n(snp.clone(), 5)).collect();
            let found = columns(&tests(&fit_to(&snps).unwrap(), &snps));
            all.iter_mut().zip(found).for_each(|(all, found)| all.extend(found));
        }
        for (column, p_values) in all.iter().enumerate() {
            // Of 48 blocks expected, 69 are three standard errors more.
            assert!(share_below(p_values, 0.01) < 0.0144, "{demes}, {column}: {}", share_below(p_values, 0.01));
        }
    }
}

#[test]
fn among_many_populations_fitted_sites_are_tested_like_the_others() {
    let snps = neutral(7, 200, 2400, |_, _| 20);
    assert!(fit_to(&snps[..999]).is_none());
    let tests = tests(&fit_to(&snps[..1200]).unwrap(), &snps);
    for p_values in tests.chunks(1200).flat_map(columns) {
        let share = share_below(&p_values, 0.1);
        assert!((0.06..0.14).contains(&share), "{share}");
    }
}

#[test]
fn clines_do_not_hide_one_another() {
    let mut snps = neutral(8, 12, 3000, |_, _| 40);
    let rng = &mut stream(8, "clines", 0);
    let planted = || (0..3000).filter(|index| index / 100 % 6 == 0 && (35..65).contains(&(index % 100)));
    for index in planted() {
        snps[index] = (0..12).map(|deme| (binomial(rng, 40, f64::from(deme) / 11.0), 40)).collect();
    }
    let fit = fit_to(&snps).unwrap();
    let clear = fit.hits.clear(&(0..3000).map(place).collect::<Vec<_>>());
    assert!(planted().all(|index| !clear[index] && !fit.fitted[index]));
    assert!(clear.iter().filter(|&&clear| clear).count() >= 1800);
    let tests = tests(&fit, &snps);
    let claimed = |covariate: usize| {
        planted().filter(|&index| tests[index].as_ref().unwrap().covariates[covariate].unwrap() < 0.0025).count()
    };
    // The second covariate resembles the first by chance, and so is claimed at a few.
    assert!(claimed(0) > 135 && claimed(1) < 30, "{} {}", claimed(0), claimed(1));
}

#[test]
fn a_site_with_nothing_to_compare_has_no_p_value() {
    let snps = neutral(9, 6, 1000, |_, _| 40);
    let null = fit_to(&snps).unwrap().null;
    let test = |counts: [(u32, u32); 6]| null.test(&counts, &Assumptions::default(), false);
    assert_eq!(test([(3, 40), (0, 40), (1, 40), (0, 40), (0, 40), (2, 40)]), None);
    assert_eq!(test([(30, 40), (10, 40), (0, 0), (0, 0), (5, 19), (0, 0)]), None);
    // A thin sample counts as none, and without the first deme its contrast has nothing to test.
    let lacking = test([(0, 0), (9, 40), (20, 40), (25, 40), (20, 40), (30, 40)]).unwrap();
    assert_eq!(test([(19, 19), (9, 40), (20, 40), (25, 40), (20, 40), (30, 40)]).unwrap(), lacking);
    assert_eq!(lacking.covariates.iter().map(Option::is_some).collect::<Vec<_>>(), [true, true, false]);

    assert!(fit_to(&snps[..299]).is_none());
    assert!(fit_to(&vec![vec![(10, 40); 6]; 1000]).is_none());
}

#[test]
fn an_empty_or_a_repeated_population_changes_little() {
    let snps = neutral(10, 6, 3000, |_, _| 40);
    let differentiation = |snps: &[Snp]| columns(&tests(&fit_to(snps).unwrap(), snps)).swap_remove(0);
    let with = |extra: fn(&Snp) -> (u32, u32)| -> Vec<Snp> {
        snps.iter().map(|snp| snp.iter().copied().chain([extra(snp)]).collect()).collect()
    };
    let plain = differentiation(&snps);
    let gaps = plain.iter().zip(differentiation(&with(|_| (0, 0)))).map(|(a, b)| (a - b).abs());
    assert!(gaps.sum::<f64>() / 3000.0 < 0.02);
    assert!(share_below(&differentiation(&with(|snp| snp[2])), 0.01) < 0.015);
}

#[test]
fn the_other_allele_has_the_same_p_values() {
    let snps = neutral(11, 7, 600, |rng, _| rng.random_range(0..60));
    let fit = fit_to(&snps).unwrap();
    let swapped: Vec<Snp> = snps.iter().map(|snp| snp.iter().map(|&(y, n)| (n - y, n)).collect()).collect();
    let [ours, theirs] = [&snps, &swapped].map(|snps| columns(&tests(&fit, snps)).concat());
    assert_eq!(ours.len(), theirs.len());
    assert!(ours.iter().zip(theirs).all(|(ours, theirs)| (ours - theirs).abs() < 1e-6));
}

/// The chance of the counts, up to a constant, for populations that drift apart by these variances: the midpoint rule
/// over logit ε, the effects, and each population's θ.
fn evidence(snp: &Counts, variances: &[f64], covariate: &[f64], effects: &[f64]) -> f64 {
    let normal: Vec<(f64, f64)> =
        (-45..=45).map(|step| f64::from(step) / 5.0).map(|z| (z, (-z * z / 2.0).exp())).collect();
    let mut total = 0.0;
    for eps in (-30..=30).map(|step| 1.0 / (1.0 + (f64::from(step) * 0.3).exp())) {
        let v = eps * (1.0 - eps);
        for beta in effects {
            let population = |k: usize| {
                let (y, n) = snp[k];
                let mean = eps + beta * covariate[k];
                let sd = (v * variances[k]).sqrt();
                let likelihood = |theta: f64| theta.powi(y as i32) * (1.0 - theta).powi((n - y) as i32);
                normal.iter().map(|(z, weight)| weight * likelihood((mean + sd * z).clamp(0.0, 1.0))).sum::<f64>()
            };
            total += v * (0..snp.len()).map(population).product::<f64>();
        }
    }
    total / effects.len() as f64
}

#[test]
fn bayes_factors_under_a_wide_prior_match_quadrature() {
    let variances = [0.05, 0.1, 0.2, 0.08, 0.15, 0.06, 0.12, 0.1];
    let covariate: Vec<f64> = (0..8).map(|k| (f64::from(k) - 3.5) / 6f64.sqrt()).collect();
    let mut model = Model::new(&DMatrix::from_diagonal(&variances.to_vec().into())).unwrap();
    model.add_covariate("x", &covariate, 0.5).unwrap();
    let effects: Vec<f64> = (0..100).map(|step| (f64::from(step) - 49.5) / 100.0).collect();
    let rng = &mut stream(12, "effects", 0);
    let mut largest = 0f64;
    for beta in [0.0, 0.1, -0.2, 0.3, -0.45] {
        for eps in [0.05, 0.3, 0.5] {
            let mut sample = |value: &f64| {
                let drift = rng.random_range(-0.1..0.1);
                (binomial(rng, 20, eps + beta * value + drift), 20)
            };
            let snp: Snp = covariate.iter().map(&mut sample).collect();
            assert!(is_polymorphic(&snp));
            let [with, without] = [&effects[..], &[0.0]].map(|effects| evidence(&snp, &variances, &covariate, effects));
            let expected = (with / without).log10();
            let found = model.scores(&[&snp])[0].associations[0].log10_bf;
            println!("{found:.4} {expected:.4}");
            assert!((found - expected).abs() < 0.03, "{snp:?}: {found}, not {expected}");
            largest = largest.max(found);
        }
    }
    assert!(largest > 5.0);
}
