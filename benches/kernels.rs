//! Each kernel beside its plain twin, and the stages built on them. `cargo bench` runs them on one thread.

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use nalgebra::DMatrix;
use sweeplake::method::bayenv::{Counts, Model};
use sweeplake::method::trendsetter::StatisticSet;
use sweeplake::method::tsel::Hmm;
use sweeplake::simulate::scenario::{Class, Scenario};
use sweeplake_core::kernel::lanes::F32x16;
use sweeplake_core::kernel::smc::{self, Bin, LANES};
use sweeplake_core::kernel::{Isa, bits, calls, reference, tilted};
use sweeplake_core::method::ehh::{Phase, ihs};
use sweeplake_core::method::snps::{Ancestral, Block, Site};

/// Times `fast` on every instruction set that the machine has, and `plain` once.
fn beside_twin<A, B>(criterion: &mut Criterion, name: &str, mut fast: impl FnMut() -> A, mut plain: impl FnMut() -> B) {
    let mut group = criterion.benchmark_group(name);
    for isa in Isa::available() {
        group.bench_function(format!("{isa:?}"), |bencher| isa.scope(|| bencher.iter(&mut fast)));
    }
    group.sample_size(10).bench_function("twin", |bencher| bencher.iter(&mut plain));
    group.finish();
}

fn call_scanner(criterion: &mut Criterion) {
    let (text, mut words) = ("\t0|0\t0|1\t1|0\t0|0".repeat(626), Vec::new());
    let fast = || calls::scan_diploid(black_box(text.as_bytes()), &mut words);
    beside_twin(criterion, "calls of 2504 diploids", fast, || reference::scan_diploid(black_box(&text)));
}

fn hmm(criterion: &mut Criterion) {
    let hmm = Hmm { bin_bp: 500, ..Hmm::new(5e-4, 1.25e-8, 1e-8) };
    let pair: Vec<(u8, u16)> = (0..512u32).map(|bin| (u8::from(bin % 5 == 0), 500)).collect();
    let bins: Vec<Bin> =
        pair.iter().map(|&(y, c)| Bin { differences: [y; LANES], callable: [c; LANES], steps: [0; 2] }).collect();
    let (tables, model) = (hmm.tables(&[hmm.bin_morgans()]), hmm.coalescent());
    let (mut kept, mut out) = (vec![smc::FLAT; bins.len()], vec![F32x16::splat(0.0); bins.len()]);
    let fast = || {
        smc::backward(&tables, &bins, &[], &mut { smc::FLAT }, &mut kept);
        smc::forward(&tables, &bins, &[], &mut { smc::FLAT }, &kept, &mut out);
    };
    let transition = model.dense_transition(hmm.bin_morgans());
    let plain = || {
        [(); LANES].map(|()| {
            reference::posterior_log_times(&model.prior, &transition, &model.times, hmm.mutation_rate, &pair, |_, _| {
                0.0
            })
        })
    };
    beside_twin(criterion, "hmm of 16 pairs over 256 kb", fast, plain);
}

fn bayenv(criterion: &mut Criterion) {
    let mut sample = tilted::Binomial::EMPTY;
    (0..16).for_each(|lane| sample.set(lane, 9.0, 40.0));
    let [centre, slope, precision] = [0.0, 7.5, 100.0].map(F32x16::splat);
    let (mut stages, mut out) = (tilted::Stages::default(), Vec::new());
    let plain = || [(); 16].map(|()| reference::tilted_moments(black_box(0.3), 0.01, 9.0, 40.0));
    beside_twin(
        criterion,
        "tilted moments of 16 densities",
        || tilted::moments(black_box(&[tilted::Tilted { sample, centre, slope, precision }]), &mut stages, &mut out),
        plain,
    );

    let mut model = Model::new(&DMatrix::from_fn(20, 20, |i, j| 0.08 * 0.6f64.powi(i.abs_diff(j) as i32))).unwrap();
    for period in [3, 7, 20] {
        model.add_covariate("x", &(0..20).map(|k| f64::from(k % period)).collect::<Vec<_>>(), 0.1).unwrap();
    }
    let snps: Vec<Vec<(u32, u32)>> = (0..128).map(|snp| (0..20).map(|k| ((k * 7 + snp) % 19, 40)).collect()).collect();
    let snps: Vec<&Counts> = snps.iter().map(Vec::as_slice).collect();
    criterion.bench_function("128 SNPs, 20 populations, 3 covariates", |bencher| {
        bencher.iter(|| model.scores(black_box(&snps)))
    });
}

fn trendsetter(criterion: &mut Criterion) {
    let scenario = Scenario::default();
    let (snps, focal) = scenario.draw(Class::Neutral, 1, 0).around_centre(505, 0.0).unwrap();
    let columns: Vec<Vec<u8>> =
        (focal - 505..=focal + 505).map(|snp| (0..100).map(|h| bits::get(snps.row(snp), h).into()).collect()).collect();
    let rows: Vec<Vec<u8>> = (0..100).map(|h| columns.iter().map(|column| column[h]).collect()).collect();
    let plain = || {
        let r2: Vec<f64> = columns.iter().map(|column| reference::squared_correlation(column, &columns[505])).collect();
        let window = |point: usize| {
            reference::row_frequencies(&rows.iter().map(|row| &row[5 * point..][..11]).collect::<Vec<_>>())
        };
        (r2, (0..201).map(window).collect::<Vec<_>>())
    };
    let statistics = StatisticSet::named("paper").unwrap();
    beside_twin(criterion, "six statistics of a replicate", || statistics.row(&snps, focal), plain);

    for class in Class::THREE {
        let mut indices = 0..;
        let mut replicate = || scenario.draw(class, 1, indices.next().unwrap()).genealogy(1.1e6).unwrap().haplotypes();
        criterion
            .bench_function(&format!("{} replicate of 1.1 Mb", class.name()), |bencher| bencher.iter(&mut replicate));
    }
}

fn haplotype_integrals(criterion: &mut Criterion) {
    let (snps, _) = Scenario::default().draw(Class::Neutral, 1, 0).around_centre(505, 0.0).unwrap();
    let mut block = Block::new(snps.count());
    let mut columns = Vec::new();
    for (snp, &pos) in snps.positions().iter().enumerate() {
        block.push(Site { pos: pos as i64, ancestral: Ancestral::Ref, ..Site::default() }, snps.row(snp), &[]);
        if 20 * block.get(snp).counts.minor() as usize >= snps.count() {
            let letters = (0..snps.count()).map(|row| bits::get(snps.row(snp), row).into()).collect();
            columns.push(reference::ehh::Column { pos: pos as i64, cm: pos / 1e6, letters });
        }
    }
    let keep = |score| {
        black_box(score);
        Ok::<_, sweeplake_core::Error>(())
    };
    let fast = || ihs(&block, Phase::Phased, keep);
    beside_twin(criterion, "iHS and nSL of a replicate", fast, || reference::ehh::ihs(&columns));
}

criterion_group!(benches, call_scanner, hmm, bayenv, trendsetter, haplotype_integrals);
criterion_main!(benches);
