//! Folded curves, their regression, and the flaws that the classifier is trained on.

use sweeplake_core::Haplotypes;
use sweeplake_core::kernel::bits;
use sweeplake_core::method::trendsetter::{
    Classifier, Examples, Focals, Penalty, Settings, StatisticSet, fit_history, folded_spectrum, train_and_check,
};
use sweeplake_core::simulate::Demography;
use sweeplake_core::simulate::scenario::{Class, Draw, Range, Scenario};

use crate::support::assert_close;

fn replicate(scenario: &Scenario, class: Class) -> (Haplotypes, usize) {
    scenario.draw(class, 1, 0).outwards(700, 0.0).unwrap()
}

#[test]
fn a_folded_curve_is_its_means_in_bands_on_both_sides() {
    let (snps, first) = replicate(&Scenario::default(), Class::Soft);
    for points in [201, 10] {
        let rows = |names| {
            let mut set = StatisticSet::named(names).unwrap();
            set.geometry.points = points;
            let mut rows = Vec::new();
            set.each_row(&snps, Focals { first, count: 3 }, |row| rows.push(row.to_vec()));
            rows.concat()
        };
        let edges: &[usize] = if points == 201 { &[0, 1, 2, 4, 8, 16, 32, 64, 101] } else { &[0, 1, 2, 4, 5] };
        let folded = rows("pi,r2,haplotypes:51,folded");
        let whole = rows("pi,r2,haplotypes:51");
        assert_eq!(folded.len() * points, whole.len() * (edges.len() - 1));
        for (means, curve) in folded.chunks(edges.len() - 1).zip(whole.chunks(points)) {
            for (&mean, band) in means.iter().zip(edges.windows(2)) {
                let both = (band[0]..band[1]).map(|away| curve[(points - 1) / 2 - away] + curve[points / 2 + away]);
                assert_close(mean, both.sum::<f64>() / (2 * (band[1] - band[0])) as f64, 1e-9);
            }
        }
    }
}

#[test]
fn common_haplotypes_are_those_without_the_rare_snps() {
    let (snps, focal) = replicate(&Scenario::default(), Class::Neutral);
    let common: Vec<usize> =
        (focal - 25..=focal + 25).filter(|&snp| (4..=96).contains(&snps.allele_count(snp))).collect();
    let of = |haplotype| common.iter().map(|&snp| bits::get(snps.row(snp), haplotype)).collect::<Vec<_>>();
    let distinct = (0..100).map(of).collect::<std::collections::BTreeSet<_>>().len();
    assert_eq!(StatisticSet::named("common:51").unwrap().row(&snps, focal)[100], distinct as f64);
}

#[test]
fn the_regression_is_at_its_optimum_and_foretells_a_fit_without_each_replicate() {
    let scenario = Scenario { haplotypes: 30, ..Scenario::default() };
    let statistics = StatisticSet::named("sturdy").unwrap();
    let examples =
        Examples::simulate_by(Draw::outwards, statistics.clone(), &scenario, &Class::THREE, 60, 1, &|| {}).unwrap();
    let Penalty(level, roughness) = Penalty(0.02, 0.05);
    let fit = |examples: &Examples| {
        let settings = Settings { penalty: Some(Penalty(level, roughness)), ..Settings::default() };
        let (model, checks) = train_and_check(examples.clone(), settings, &|| {}).unwrap();
        (Classifier::new(model, &[]).unwrap(), checks.unwrap())
    };
    let (classifier, checks) = fit(&examples);
    let residuals: Vec<Vec<f64>> = (examples.rows())
        .map(|(row, label)| {
            classifier
                .log_probabilities(row)
                .iter()
                .enumerate()
                .map(|(class, log)| log.exp() - f64::from(class == label))
                .collect()
        })
        .collect();
    for (index, curve) in classifier.model.curves.iter().enumerate() {
        for (class, slopes) in curve.coefficients.iter().enumerate() {
            for band in 0..8 {
                let standard = |row: &[f32]| (f64::from(row[8 * index + band]) - curve.mean[band]) / curve.sd[band];
                let of_loss: f64 =
                    examples.rows().zip(&residuals).map(|((row, _), own)| standard(row) * own[class] / 180.0).sum();
                let bend = 2.0 * slopes[band] - slopes[band.saturating_sub(1)] - slopes[(band + 1).min(7)];
                assert!((of_loss + level * slopes[band] + roughness * bend).abs() < 5e-3);
            }
        }
    }

    // Leaving a replicate out lowers the chance of its own class, and by as much as was foretold.
    let (mut fitted, mut foretold, mut refitted) = (0.0, 0.0, 0.0);
    for (left_out, (row, label)) in examples.rows().enumerate().step_by(5) {
        let mut others = Examples::new(statistics.clone(), 30);
        for (_, (row, label)) in examples.rows().enumerate().filter(|(index, _)| *index != left_out) {
            others.push(&examples.classes[label], &row.iter().map(|&x| f64::from(x)).collect::<Vec<_>>());
        }
        fitted += classifier.log_probabilities(row)[label];
        foretold += checks.replicates[left_out].1[label].ln();
        refitted += fit(&others).0.log_probabilities(row)[label];
    }
    assert!((foretold - refitted).abs() < 0.25 * (fitted - refitted), "{fitted} {foretold} {refitted}");
}

#[test]
fn switches_of_phase_keep_the_genotypes_and_come_at_their_rate() {
    let (tidy, _) = replicate(&Scenario::default(), Class::Neutral);
    let (untidy, _) = replicate(&Scenario { phase_switches: Range(0.1, 0.1), ..Scenario::default() }, Class::Neutral);
    let (mut heterozygous, mut switches) = (0.0, 0.0);
    for individual in 0..50 {
        let mut was_swapped = false;
        for snp in 0..tidy.snps() {
            let [before, after] =
                [&tidy, &untidy].map(|snps| [0, 1].map(|copy| bits::get(snps.row(snp), 2 * individual + copy)));
            assert!(after == before || after == [before[1], before[0]]);
            if before[0] != before[1] {
                heterozygous += 1.0;
                switches += f64::from(std::mem::replace(&mut was_swapped, after != before) != (after != before));
            }
        }
    }
    assert!((switches / heterozygous - 0.1f64).abs() < 4.0 * (0.09f64 / heterozygous).sqrt());
}

#[test]
fn lost_singletons_are_measured_and_are_no_collapse() {
    let spectrum = folded_spectrum(&Demography::constant(15_000.0), 40, 1.25e-8);
    let mut observed: Vec<u64> = spectrum.iter().map(|rate| (rate * 1e8) as u64).collect();
    observed[1] = observed[1] * 6 / 10;
    let fit = fit_history(&observed, 40, 1e8, 1.25e-8).unwrap();
    assert!((fit.lost_singletons - 0.4).abs() < 0.01 && fit.min_minor_count == 1);
    assert!(fit.demography.epochs().iter().all(|epoch| (epoch.size / 15_000.0 - 1.0).abs() < 0.05));

    let scenario = Scenario { haplotypes: 40, lost_singletons: Range(0.4, 0.4), ..Scenario::default() };
    let mut counts = [0.0; 21];
    for index in 0..30 {
        let (snps, _) = scenario.draw(Class::Neutral, 1, index).outwards(700, 0.0).unwrap();
        (0..snps.snps()).map(|snp| snps.allele_count(snp)).for_each(|copies| counts[copies.min(40 - copies)] += 1.0);
    }
    assert!((counts[1] / counts[2] * spectrum[2] / spectrum[1] - 0.6f64).abs() < 0.05);
}
