//! The classifier's statistics, solver, training and model file.

mod guard;

use ndarray::Array2;
use proptest::prelude::*;
use sweeplake::method::trendsetter::{
    Focals, Penalty, Problem, StatisticSet, Trend, fit_history, folded_spectrum, trend_filter,
};
use sweeplake::simulate::Demography;
use sweeplake::simulate::scenario::{Class, Scenario};
use sweeplake_core::kernel::{bits, reference};

use crate::support::{Bench, assert_close, data, number, parse_tsv, read_text, read_tsv, seeded};

/// `Σ|b|` and `Σ|D b|`.
fn penalties(curve: &[f64], trend: Trend) -> (f64, f64) {
    let differences = match trend {
        Trend::Constant => curve.windows(2).map(|b| (b[1] - b[0]).abs()).sum(),
        Trend::Linear => curve.windows(3).map(|b| (b[2] - 2.0 * b[1] + b[0]).abs()).sum(),
    };
    (curve.iter().map(|b| b.abs()).sum(), differences)
}

#[test]
fn statistics_match_numpy() {
    let stats = "wide,nine,gr2,singletons";
    let found = parse_tsv(&Bench::new().run(&["features", &data("sweeps/input.ms.gz"), "--stats", stats]).0);
    for expected in read_tsv("sweeps/features.tsv.gz") {
        let same = found.iter().find(|row| ["point", "stat", "replicate"].iter().all(|&key| row[key] == expected[key]));
        assert_close(number(same.unwrap(), "value"), number(&expected, "value"), 1e-9);
    }
}

#[test]
fn solver_reaches_the_optimum_that_cvxpy_found() {
    let text = read_text("sweeps/problem.tsv.gz");
    let rows: Vec<Vec<&str>> = text.lines().skip(1).map(|line| line.split('\t').collect()).collect();
    let labels: Vec<usize> =
        rows.iter().map(|row| Class::THREE.iter().position(|class| class.name() == row[0]).unwrap()).collect();
    let x = Array2::from_shape_fn((rows.len(), 63), |(row, column)| rows[row][column + 1].parse().unwrap());
    let problem = Problem::new(x.view(), &labels, 21, |_| true);
    for optimum in read_tsv("sweeps/optima.tsv") {
        let (trend, penalty) = (
            if optimum["d"] == "1" { Trend::Constant } else { Trend::Linear },
            Penalty(number(&optimum, "lambda1"), number(&optimum, "lambda2")),
        );
        let fit = problem.solve(problem.zeros(), penalty, trend, 1e-7);
        let cost: f64 = fit
            .slopes
            .chunks(21)
            .map(|curve| penalties(curve, trend))
            .map(|(a, b)| penalty.0 * a + penalty.1 * b)
            .sum();
        assert_close(problem.loss(&problem.predict(&fit)) + cost, number(&optimum, "objective"), 1e-7);
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn no_shift_of_a_stretch_improves_the_proximal_step(v in prop::collection::vec(-2.0..2.0f64, 3..25), t1 in 0.0..0.5f64, t2 in 0.0..2.0f64, linear: bool) {
        let trend = if linear { Trend::Linear } else { Trend::Constant };
        let objective = |b: &[f64]| {
            let (sparsity, roughness) = penalties(b, trend);
            b.iter().zip(&v).map(|(b, v)| (b - v).powi(2) / 2.0).sum::<f64>() + t1 * sparsity + t2 * roughness
        };
        let mut best = v.clone();
        trend_filter(&mut best, t1, t2, trend);
        for (start, end) in (0..v.len()).flat_map(|start| (start + 1..=v.len()).map(move |end| (start, end))) {
            for (shift, slope) in [(1e-3, 0.0), (-1e-3, 0.0), (0.0, 1e-3), (0.0, -1e-3)] {
                let mut other = best.clone();
                other[start..end].iter_mut().enumerate().for_each(|(i, b)| *b += shift + slope * i as f64);
                prop_assert!(objective(&best) <= objective(&other) + 1e-7);
            }
        }
    }

    #[test]
    fn a_scan_gives_each_focal_snp_the_plain_statistics(haplotypes in 4usize..140, window in 0usize..8, stride in 1usize..20, seed: u64) {
        let mut set = StatisticSet::named("r2,haplotypes").unwrap();
        (set.geometry.points, set.geometry.window, set.geometry.stride) = (5, 2 * window + 1, stride);
        let scenario = Scenario { haplotypes, ..Scenario::default() };
        let (snps, first) = scenario.draw(Class::Neutral, seed, 0).around_centre(100, 0.0).unwrap();
        let allele = |snp: usize, haplotype: usize| u8::from(bits::get(snps.row(snp), haplotype));
        let column = |snp: usize| (0..haplotypes).map(|haplotype| allele(snp, haplotype)).collect::<Vec<u8>>();
        let mut focal = first;
        set.each_row(&snps, Focals { first, count: 3 }, |row| {
            for point in 0..5 {
                let centre = focal + point * stride - 2 * stride;
                let span = centre - window..=centre + window;
                let r2: f64 = span.clone().map(|snp| reference::squared_correlation(&column(snp), &column(focal))).sum();
                let rows: Vec<Vec<u8>> = (0..haplotypes).map(|haplotype| span.clone().map(|snp| allele(snp, haplotype)).collect()).collect();
                let q = reference::row_frequencies(&rows.iter().map(Vec::as_slice).collect::<Vec<_>>());
                let h1: f64 = q.iter().map(|q| q * q).sum();
                let expected = [r2 / span.count() as f64, q.len() as f64, h1, h1 + 2.0 * q[0] * q[1], (h1 - q[0] * q[0]) / h1];
                (0..5).for_each(|curve| assert_close(row[5 * curve + point], expected[curve], 1e-12));
            }
            focal += stride;
        });
    }
}

#[test]
fn one_gap_does_not_change_the_spacing_of_a_window() {
    let mut set = StatisticSet::named("log_spacing").unwrap();
    (set.geometry.points, set.geometry.window, set.geometry.stride) = (3, 5, 1);
    let mut snps = sweeplake::Haplotypes::new(4);
    for position in [0.0, 100.0, 300.0, 90_300.0, 90_700.0, 91_000.0, 91_050.0] {
        snps.push(position)[0] = 0b0011;
    }
    for (found, sum) in set.row(&snps, 3).into_iter().zip([700.0, 900.0, 750.0]) {
        assert_close(found, f64::ln(sum / 3.0), 1e-3);
    }
}

#[test]
fn physical_windows_match_their_definitions() {
    let mut set = StatisticSet::named("shic").unwrap();
    set.geometry.points = 4;
    let (snps, focal) = Scenario::default().draw(Class::Neutral, 1, 0).around_centre(0, 30_000.0).unwrap();
    let (row, names) = (set.row(&snps, focal), set.curves());
    let value = |name: &str| row[4 * names.iter().position(|known| known == name).unwrap() + 2];
    let inside = (focal..snps.snps()).take_while(|&snp| snps.positions()[snp] < snps.positions()[focal] + 10_000.0);
    let columns: Vec<Vec<u8>> =
        inside.map(|snp| (0..100).map(|h| u8::from(bits::get(snps.row(snp), h))).collect()).collect();
    let derived = || columns.iter().map(|column| column.iter().map(|&allele| f64::from(allele)).sum::<f64>());
    assert_close(value("pi"), derived().map(|k| 2.0 * k * (100.0 - k) / 9900.0).sum(), 1e-9);
    assert_close(value("fay_wu_h"), derived().map(|k| 2.0 * k * (100.0 - 2.0 * k) / 9900.0).sum(), 1e-9);
    let mean_r2 = |keep: &dyn Fn(usize, usize) -> bool| {
        let pairs = (0..columns.len()).flat_map(|a| (0..a).map(move |b| (b, a))).filter(|&(a, b)| keep(a, b));
        pairs.clone().map(|(a, b)| reference::squared_correlation(&columns[a], &columns[b])).sum::<f64>()
            / pairs.count() as f64
    };
    assert_close(value("zns"), mean_r2(&|_, _| true), 1e-9);
    let ratios = (3..=columns.len() - 3)
        .map(|split| mean_r2(&|a, b| (a < split) == (b < split)) / mean_r2(&|a, b| a < split && split <= b));
    assert_close(value("omega"), ratios.fold(0.0, f64::max), 1e-9);

    let mut normalised = StatisticSet::named("diploshic-normalised").unwrap();
    normalised.geometry.points = 4;
    normalised.row(&snps, focal).chunks(4).for_each(|curve| assert_close(curve.iter().sum(), 1.0, 1e-12));
}

#[test]
fn history_fit_reproduces_a_spectrum_and_sees_a_frequency_filter() {
    let truth = Demography::new([(0.0, 80_000.0), (400.0, 5000.0), (4000.0, 18_000.0)]).unwrap();
    let mut observed: Vec<u64> = folded_spectrum(&truth, 100, 1.25e-8).iter().map(|rate| (rate * 1e8) as u64).collect();
    for rarest in [1, 5] {
        observed[..rarest].fill(0);
        let fit = fit_history(&observed, 100, 1e8, 1.25e-8).unwrap();
        assert_eq!(fit.min_minor_count, rarest);
        (rarest..=50).for_each(|count| assert_close(fit.expected[count] / observed[count] as f64, 1.0, 0.03));
    }
}

#[test]
fn a_model_trained_on_files_tells_their_classes_apart() {
    let bench = Bench::new();
    for (class, seed) in [("neutral", 1), ("neutral", 2), ("hard", 1), ("hard", 2)] {
        bench.sh(&format!("simulate sweeps --class {class} --replicates 40 --haplotypes 30 --selection 0.02 --length 600000 --seed {seed} -o {class}{seed}.ms.gz"));
    }
    let (table, _) = bench.sh("train --class calm=neutral1.ms.gz --class swept=hard1.ms.gz --stats paper --points 21 --stride 20 --calibrate -o model.json");
    assert!(table.contains("% swept"));
    let evaluate = |table: &str| {
        parse_tsv(&bench.sh(&format!("evaluate --model model.json --class swept=hard2.ms.gz --class calm=neutral2.ms.gz --table {table} --format tsv")).0)
    };
    let confusion = evaluate("confusion");
    let right: f64 = confusion
        .iter()
        .filter(|row| row["true_class"] == row["predicted_class"])
        .map(|row| number(row, "count"))
        .sum();
    assert!(right >= 74.0, "{confusion:?}");
    let last = evaluate("roc").pop().unwrap();
    assert_eq!([number(&last, "false_positive_rate"), number(&last, "true_positive_rate")], [1.0, 1.0]);
    assert_eq!(evaluate("reliability").iter().map(|row| number(row, "replicates")).sum::<f64>(), 160.0);
    assert_eq!(evaluate("coefficients").len(), 2 * (1 + 6 * 21));

    bench.sh("simulate sweeps --class neutral --haplotypes 20 -o other.ms");
    bench.refuses("evaluate --model model.json --class calm=other.ms", "trained on 30 haplotypes");
    bench.sh("simulate sweeps --class neutral --replicates 20 --length 380000 -o short.ms");
    assert!(bench.sh("features short.ms --stats paper").1.contains("of 20 replicates have under 505 SNPs"));
    bench.write("newer.json", bench.read("model.json").replace("\"format_version\":2", "\"format_version\":3"));
    bench.refuses("evaluate --model newer.json --table coefficients", "upgrade sweeplake");
}

#[test]
fn a_sweep_under_way_is_found_and_counts_as_hard() {
    let bench = Bench::new();
    bench.sh("simulate sweeps --class partial --end-frequency 0.7 --fixation-time 0 --selection 0.04 --haplotypes 60 --length 8e6 -o in.vcf");
    bench.sh("import in.vcf");
    bench.sh("classify");
    let near = "FROM sweeps AS s JOIN class_probabilities AS c USING (site) WHERE abs(s.pos - 4e6) < 5e4";
    assert!(
        bench.number(&format!("SELECT avg(probability) {near} AND c.class = 'ongoing' AND s.class = 'hard'")) > 0.7
    );
    assert!(bench.number(&format!("SELECT min(p_hard - probability) {near}")) >= -1e-12);
    assert!(
        bench.number("SELECT avg(CAST(class <> 'neutral' AS INT)) FROM sweeps WHERE abs(pos - 4e6) > 1.5e6") < 0.02
    );
}
