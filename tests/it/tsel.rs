//! The coalescent HMM, and TSel's features and fit, stage by stage.

use ndarray::{Array2, ArrayView1};
use serde_json::Value;
use sweeplake::method::diversity::Diversity;
use sweeplake::method::tsel::{FEATURES, Fit, FitOptions, Hmm, locus_features};
use sweeplake_core::kernel::smc::{self, Bin, LANES};

use crate::kernels::decode;
use crate::support::{assert_close, number, read_text, read_tsv};

fn numbers(list: &Value) -> Vec<f64> {
    serde_json::from_value(list.clone()).unwrap()
}

#[test]
fn hmm_matches_a_dense_forward_backward() {
    let fixture: Value = serde_json::from_str(&read_text("tsel/hmm.json")).unwrap();
    let (hmm, pairs) = (Hmm { bin_bp: 500, ..Hmm::new(5e-4, 1.25e-8, 1e-8) }, fixture["pairs"].as_array().unwrap());
    let transition = hmm.coalescent().dense_transition(hmm.bin_morgans());
    for (row, expected) in transition.row_iter().zip(fixture["model"]["A"].as_array().unwrap()) {
        row.iter().zip(numbers(expected)).for_each(|(found, expected)| assert_close(found / expected, 1.0, 1e-8));
    }
    let field = |lane: usize, name: &str, bin: usize| pairs[lane % pairs.len()][name][bin].as_f64().unwrap();
    let bin = |bin| Bin {
        differences: std::array::from_fn(|lane| field(lane, "differences", bin).min(8.0) as u8),
        callable: std::array::from_fn(|lane| field(lane, "callable", bin) as u16),
        steps: [0; 2],
    };
    let bins: Vec<Bin> = (0..200).map(bin).collect();
    for (bin, found) in decode(&hmm, &bins, 64).iter().enumerate() {
        (0..LANES).for_each(|lane| assert_close(found.0[lane].into(), field(lane, "mean_ln_t", bin), 1e-4));
    }

    let tables = hmm.tables(&[hmm.bin_morgans()]);
    let mut backward = vec![smc::FLAT; bins.len()];
    smc::backward(&tables, &bins, &[], &mut { smc::FLAT }, &mut backward);
    let sums = smc::expect(&tables, &bins, &backward);
    let expected = |name: &str| numbers(&fixture["em_statistics"][name]);
    let entries = expected("first").iter().zip(expected("into")).map(|(first, into)| first + into).collect();
    let found = [sums.entries, sums.stays, sums.lows, sums.differences, sums.bases]
        .map(|states| states.map(|lanes| f64::from(lanes.0[..pairs.len()].iter().sum::<f32>())));
    for (found, expected) in
        found.into_iter().zip([entries, expected("stay"), expected("low"), expected("differences"), expected("bases")])
    {
        found
            .into_iter()
            .zip(expected)
            .for_each(|(found, expected): (f64, f64)| assert_close(found, expected, 1e-4 * (1.0 + expected)));
    }
}

#[test]
fn features_fit_and_scores_match_scipy() {
    let (mut loci, mut reference) = (Vec::new(), Array2::zeros((0, FEATURES.len())));
    for (line, expected) in
        read_text("tsel/exact.times.tsv.gz").lines().skip(1).zip(read_tsv("tsel/exact.features.tsv.gz"))
    {
        let cells: Vec<&str> = line.split('\t').collect();
        let mut times: Vec<f64> = cells[3..].iter().map(|cell| cell.parse().unwrap()).collect();
        let features = locus_features(&mut times, cells.len() - 3).unwrap();
        for (found, name) in features.into_iter().zip(FEATURES) {
            assert_close(found, number(&expected, name), 1e-8 * (1.0 + found.abs()));
        }
        if cells[2] == "1" {
            reference.push_row(ArrayView1::from(&features)).unwrap();
        }
        loci.push(features);
    }
    let options = FitOptions { max_correlation: 0.9, ..FitOptions::paper() };
    let fit = Fit::new(reference.view(), &FEATURES.map(String::from), &[0, 2], &options).unwrap();
    let expected: Value = serde_json::from_str(&read_text("tsel/exact.fit.json")).unwrap();
    assert_eq!(
        serde_json::json!(fit.kept.iter().map(|feature| &feature.name).collect::<Vec<_>>()),
        expected["after_laplacian"]
    );
    for (feature, lambda) in fit.kept.iter().zip(numbers(&expected["boxcox_lambda"])) {
        assert_close(feature.lambda, lambda, 1e-5);
        assert_close(feature.laplacian_score, expected["laplacian_score"][&feature.name].as_f64().unwrap(), 1e-8);
    }
    for (locus, expected) in loci.iter().zip(read_tsv("tsel/exact.scores.tsv.gz")) {
        assert_close(
            fit.scores(ArrayView1::from(locus).insert_axis(ndarray::Axis(0)))[0].distance / number(&expected, "score"),
            1.0,
            1e-3,
        );
    }
    let few = Fit::new(reference.slice(ndarray::s![..100, ..]), &FEATURES.map(String::from), &[], &options);
    assert!(few.unwrap_err().to_string().contains("only 100 loci"));
}

#[test]
fn tajimas_d_matches_a_worked_example() {
    // Four haplotypes and three sites, with minor counts 1, 1 and 2: π = 10/6, a = 11/6, e1 = 2/363, e2 = 83/30855.
    let mut window = Diversity::default();
    [[3, 1], [1, 3], [2, 2], [4, 0]].iter().for_each(|counts| window.add(counts));
    assert_eq!(window.sites, 3);
    assert_close(window.pi, 10.0 / 6.0, 1e-12);
    assert_close(window.theta_w, 18.0 / 11.0, 1e-12);
    assert_close(window.tajima_d().unwrap(), (1.0 / 33.0) / (6.0 / 363.0 + 6.0 * 83.0 / 30855.0f64).sqrt(), 1e-12);
}
