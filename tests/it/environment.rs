//! The options of `env`: the Markov chain, priors, pools, controls and panels; and `power`.

mod significance;

use nalgebra::{DMatrix, DVector};
use rand::RngExt;
use rand_distr::{Binomial, StandardNormal};
use sweeplake::method::bayenv::{Assumptions, Counts, fit_omega, is_polymorphic, sample_omega};
use sweeplake_core::kernel::random::stream;
use sweeplake_core::kernel::summary::median;

use crate::support::{Bench, assert_close, data, number, read_tsv};

pub fn stepping_stones(populations: usize) -> DMatrix<f64> {
    DMatrix::from_fn(populations, populations, |i, j| 0.08 * 0.6f64.powi(i.abs_diff(j) as i32))
}

/// Polymorphic SNPs from the null model: `reads` of a pool of `copies`, or with no reads the copies themselves.
pub fn draw(omega: &DMatrix<f64>, snps: usize, copies: u32, reads: Option<u32>) -> Vec<Vec<(u32, u32)>> {
    let (factor, mut rng) = (omega.clone().cholesky().unwrap().l(), stream(1, "counts", 0));
    let snp = |_| -> Vec<(u32, u32)> {
        let eps: f64 = rng.random();
        let drift = &factor
            * DVector::from_fn(omega.nrows(), |_, _| rng.sample::<f64, _>(StandardNormal))
            * (eps * (1.0 - eps)).sqrt();
        let mut sample = |n: u32, p: f64| (rng.sample(Binomial::new(n.into(), p.clamp(0.0, 1.0)).unwrap()) as u32, n);
        let counts = drift.iter().map(|d| {
            let pool = sample(copies, eps + d);
            reads.map_or(pool, |reads| sample(reads, f64::from(pool.0) / f64::from(copies)))
        });
        counts.collect()
    };
    (0..snps).map(snp).filter(|snp| is_polymorphic(snp)).collect()
}

/// A lake of these counts, with the covariate `place` in `places.tsv`.
fn lake_of(snps: &[Vec<(u32, u32)>]) -> Bench {
    let bench = Bench::new();
    let line = |snp: &Vec<(u32, u32)>| snp.iter().map(|(y, n)| format!("{y} {} ", n - y)).collect::<String>() + "\n";
    bench.write("in.geno", snps.iter().map(line).collect::<String>());
    bench.write(
        "places.tsv",
        "population\tplace\n".to_owned()
            + &(1..=snps[0].len()).map(|k| format!("pop{k}\t{}\n", k * 7 % 5)).collect::<String>(),
    );
    bench.sh("import in.geno");
    bench
}

fn reference_lake(runs: &[(&str, &str)]) -> Bench {
    let bench = Bench::new();
    bench.run(&["import", &data("env/counts.geno")]);
    for (run, options) in runs {
        let fixed = ["env", "--covariates", &data("env/env.tsv"), "--omega", &data("env/omega.tsv"), "--run", run];
        bench.run(&fixed.into_iter().chain(options.split_whitespace()).collect::<Vec<_>>());
    }
    bench
}

/// A statistic of `d`, the absolute difference in a column between two runs.
fn gap(bench: &Bench, table: &str, column: &str, [a, b]: [&str; 2], statistic: &str) -> f64 {
    let same = if table == "xtx" { "" } else { "AND a.covariate = b.covariate" };
    bench.number(&format!(
        "SELECT {statistic} FROM (SELECT abs(a.{column} - b.{column}) AS d FROM {table} AS a JOIN {table} AS b ON a.site = b.site {same} WHERE a.run = '{a}' AND b.run = '{b}')"
    ))
}

#[test]
fn the_chain_agrees_with_importance_sampling_on_any_number_of_threads() {
    let bench = reference_lake(&[
        ("one", "--method mcmc --beta-max 0.1 --threads 1"),
        ("three", "--method mcmc --beta-max 0.1 --threads 3"),
        ("short", "--method mcmc --iterations 1000"),
    ]);
    assert_eq!(gap(&bench, "bayes_factors", "log10_bf", ["one", "three"], "max(d)"), 0.0);
    let factors = bench.sql("SELECT * FROM bayes_factors WHERE run = 'one'");
    let (mut errors, mut scaled) = (Vec::new(), Vec::new());
    for expected in read_tsv("env/bf.tsv").iter().filter(|row| number(row, "log10_bf") < 1.0) {
        let found = factors
            .iter()
            .find(|row| (&row["pos"], &row["covariate"]) == (&expected["snp"], &expected["covariate"]))
            .unwrap();
        errors.push((number(found, "log10_bf") - number(expected, "log10_bf")).abs());
        scaled.push(errors[errors.len() - 1] / number(found, "mc_error"));
    }
    assert!(median(&mut errors) < 0.02, "{}", median(&mut errors));
    // The median of a standard normal's size is 0.67.
    assert_close(median(&mut scaled), 0.8, 0.4);
    let converged =
        |run: &str| bench.number(&format!("SELECT avg(CAST(converged AS INT)) FROM xtx WHERE run = '{run}'"));
    assert!(converged("one") > 0.8 && converged("short") < 0.2, "{} {}", converged("one"), converged("short"));
}

#[test]
fn both_methods_follow_the_priors_and_agree_on_the_effect() {
    let priors = "--eps-prior 6,2 --beta-max 0.2";
    let bench = reference_lake(&[
        ("flat", "--beta-max 0.2"),
        ("ep", priors),
        ("chain", &format!("{priors} --method mcmc --iterations 200000")),
    ]);
    for (table, column, tolerance) in [
        ("xtx", "xtx", 0.3),
        ("bayes_factors", "log10_bf", 0.025),
        ("bayes_factors", "beta", 0.005),
        ("bayes_factors", "beta_sd", 0.004),
    ] {
        assert_close(gap(&bench, table, column, ["ep", "chain"], "median(d)"), 0.0, tolerance);
    }
    assert!(
        gap(&bench, "xtx", "xtx", ["ep", "flat"], "avg(d)")
            > 1.5 * gap(&bench, "xtx", "xtx", ["ep", "chain"], "avg(d)")
    );
}

#[test]
fn a_sampled_omega_is_the_fitted_one_and_a_heavy_prior_holds_both() {
    let snps = draw(&stepping_stones(5), 1500, 80, None);
    let snps: Vec<&Counts> = snps.iter().map(Vec::as_slice).collect();
    let both = |assumptions: &Assumptions| {
        [fit_omega(&snps, assumptions, &|| {}), sample_omega(&snps, assumptions, 20_000, 1, &|| {})]
            .map(|fit| fit.unwrap().omega)
    };
    let ([fitted, sampled], centring) =
        (both(&Assumptions::default()), DMatrix::identity(5, 5) - DMatrix::repeat(5, 5, 0.2));
    assert_close((&centring * (fitted - sampled) * &centring).amax(), 0.0, 0.002);
    for omega in both(&Assumptions { omega_df: 1e6, omega_correlation: 0.9, ..Assumptions::default() }) {
        assert_close((omega - DMatrix::from_fn(5, 5, |i, j| if i == j { 1.0 } else { 0.9 })).amax(), 0.0, 0.01);
    }
}

#[test]
fn deep_reads_of_small_pools_are_calibrated_only_with_the_pool_sizes() {
    let omega = stepping_stones(8) / 2.0;
    let bench = lake_of(&draw(&omega, 1500, 20, Some(200)));
    bench.write(
        "omega",
        omega.row_iter().map(|row| row.iter().map(|x| format!("{x} ")).collect::<String>() + "\n").collect::<String>(),
    );
    bench.write("sizes.csv", "pop,copies\n".to_owned() + &(1..=8).map(|k| format!("pop{k},20\n")).collect::<String>());
    let means = ["", " --pool-sizes 20", " --pool-sizes sizes.csv"].map(|pools| {
        bench.sh(&format!("env --omega omega{pools}"));
        number(&bench.sql("SELECT avg(xtx) AS mean FROM xtx")[0], "mean")
    });
    assert!(means[0] > 14.0, "{means:?}");
    assert_close(means[1], 8.0, 0.3);
    assert_close(means[2], means[1], 1e-9);
    bench.refuses("env --pool-sizes 2.5", "whole number of gene copies");
}

#[test]
fn each_panel_has_its_own_omega_and_ranks_against_its_own_controls() {
    let (low, high) = (draw(&stepping_stones(5), 330, 60, None), draw(&(stepping_stones(5) * 4.0), 330, 60, None));
    let bench = lake_of(&[&low[..250], &high[..250]].concat());
    bench.write(
        "panels.csv",
        "My panels\n\nPanel;SNP\n".to_owned()
            + &(1..=500).map(|snp| format!("{};{snp}\n", if snp <= 250 { "low" } else { "high" })).collect::<String>(),
    );
    bench.write(
        "controls",
        (1..=500).filter(|snp| snp % 3 > 0).map(|snp| format!("unplaced {snp}\n")).collect::<String>(),
    );
    bench.sh("env --covariates places.tsv --panels panels.csv --controls controls");
    let rank = "SELECT a.p_rank, a.compared, count(*) AS controls, (count(*) FILTER (WHERE b.log10_bf >= a.log10_bf) + CAST(a.pos % 3 = 0 AS INT)) \
                / CAST(count(*) + CAST(a.pos % 3 = 0 AS INT) AS DOUBLE) AS expected \
                FROM bayes_factors AS a JOIN bayes_factors AS b ON a.panel = b.panel AND b.pos % 3 > 0 GROUP BY a.pos, a.p_rank, a.compared";
    assert_eq!(
        bench.number(&format!(
            "SELECT count(*) FROM ({rank}) WHERE abs(p_rank - expected) < 1e-12 AND compared = controls"
        )),
        500.0
    );

    // The panel's Ω is that of a lake of its controls alone.
    let omega = |bench: &Bench, panel: &str| {
        bench.cells(&format!("SELECT covariance FROM omega WHERE panel {panel} ORDER BY population_a, population_b"))
    };
    let alone = lake_of(&(1..=250).filter(|snp| snp % 3 > 0).map(|snp| low[snp - 1].clone()).collect::<Vec<_>>());
    alone.sh("env");
    assert_eq!(omega(&bench, "= 'low'"), omega(&alone, "IS NULL"));
    bench.write("unknown", "rs1\nrs2\n");
    bench.refuses("env --controls unknown", "names none of the polymorphic sites");
    bench.write("cases", "1 low\n2 Low\n");
    bench.refuses("env --panels cases", "cases:2");
    bench.write("twice", "1 a\n2 a\n1 b\n");
    bench.refuses("env --panels twice", "in both the panels");
}

#[test]
fn power_is_alpha_with_no_effect_and_grows_with_it() {
    let bench = lake_of(&draw(&stepping_stones(10), 600, 60, None));
    let before = bench.files();
    let rows = crate::support::parse_tsv(
        &bench.sh("power --covariates places.tsv --contrast side=pop1,pop2,pop3 --effects 0,0.1 --format tsv").0,
    );
    let power = |covariate: &str, effect: &str, statistic: &str| {
        rows.iter()
            .find(|row| [&row["covariate"], &row["effect"], &row["statistic"]] == [covariate, effect, statistic])
            .map(|row| number(row, "power"))
    };
    rows.iter().filter(|row| row["effect"] == "0.0").for_each(|row| assert_close(number(row, "power"), 0.05, 1e-9));
    assert!(
        power("place", "0.1", "bayes_factor") > power("place", "0.1", "spearman")
            && power("place", "0.1", "spearman") > Some(0.2)
    );
    assert!(
        power("side", "0.1", "fst") > Some(0.1) && power("place", "0.1", "fst").is_none() && before == bench.files()
    );
}

#[test]
fn two_hundred_populations_converge_and_a_probe_stays_close() {
    let omega = stepping_stones(200);
    let bench = lake_of(&draw(&omega, 12, 20, None));
    bench.write(
        "omega",
        omega
            .row_iter()
            .map(|row| row.iter().map(|x| format!("{x:e} ")).collect::<String>() + "\n")
            .collect::<String>(),
    );
    bench.sh("env --omega omega --covariates places.tsv --probe --run probe");
    bench.sh("env --omega omega --covariates places.tsv");
    let largest = gap(&bench, "bayes_factors", "log10_bf", ["default", "probe"], "max(d)");
    assert!(largest > 0.0 && largest < 0.03, "{largest}");
    assert_close(bench.number("SELECT avg(xtx) FROM xtx WHERE converged"), 200.0, 12.0);
    assert_eq!(bench.number("SELECT count(*) FROM bayes_factors WHERE NOT converged"), 0.0);
}
