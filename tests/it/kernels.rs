//! Each fast kernel against its plain twin, on every instruction set that the machine has.

use nalgebra::{DMatrix, DVector};
use proptest::prelude::*;
use rand::RngExt;
use sweeplake::method::fst::block::{Tallies, Terms, add_pairs, all_populations};
use sweeplake::method::fst::{Estimator, Tally, site_fst};
use sweeplake::method::tsel::Hmm;
use sweeplake_core::kernel::lanes::{F32x16, F64x8, Lanes};
use sweeplake_core::kernel::network::{self, Network};
use sweeplake_core::kernel::random::stream;
use sweeplake_core::kernel::smc::{self, Bin, LANES};
use sweeplake_core::kernel::symmetric::{self, Symmetric};
use sweeplake_core::kernel::{Isa, bits, calls, codes, dense, reference, tilted};

use crate::support::{assert_close, seeded};

/// The result on every path, which must be the same to the bit.
fn on_every_path<T: PartialEq + std::fmt::Debug>(work: impl Fn() -> T) -> T {
    let mut results: Vec<T> = Isa::available().into_iter().map(|isa| isa.scope(&work)).collect();
    assert!(results.windows(2).all(|pair| pair[0] == pair[1]), "the paths differ: {results:?}");
    results.swap_remove(0)
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn exp_and_ln_match_the_standard_library(x in -690.0..690.0f64) {
        assert_close(F64x8::splat(x).exp().0[3] / x.exp(), 1.0, 2e-13);
        assert_close(F64x8::splat(x.exp()).ln().0[5], x, 2e-13);
        let (short, near_zero) = (x as f32 / 14.0, (x as f32 / 200.0).powi(3).exp_m1().max(-0.999));
        assert_close((F32x16::splat(short).exp().0[9] / short.exp()).into(), 1.0, 8e-6);
        assert_close((F32x16::splat(short).exp2().0[9] / short.exp2()).into(), 1.0, 4e-6);
        assert_close((F32x16::splat(short.exp()).ln().0[4] - short).into(), 0.0, 1e-5);
        assert_close(f64::from(F32x16::splat(near_zero).log2_1p().0[2]) / f64::from(near_zero).ln_1p(), std::f64::consts::LOG2_E, 8e-7);
    }

    #[test]
    fn block_fst_matches_the_one_site_estimator(calls in prop::collection::vec([0u32..4, 0u32..3, 0u32..3], 3 * 8), choice in 0..5usize) {
        let estimator = <Estimator as clap::ValueEnum>::value_variants()[choice];
        let counts: Vec<[u32; 2]> = calls.iter().map(|[first, mixed, second]| [2 * first + mixed, mixed + 2 * second]).collect();
        let tally = |lane: usize, population: usize| {
            let (at, individuals) = (3 * lane + population, calls[3 * lane + population].iter().sum::<u32>());
            Tally { counts: &counts[at], unit: 1.0, individuals, ploidy_squares: 4.0 * f64::from(individuals), heterozygotes: calls[at][1].into() }
        };
        let (numerators, first_pair) = on_every_path(|| {
            let (mut tallies, mut terms, mut sums) = ([Tallies::EMPTY; 3], [Terms::EMPTY; 3], [[F64x8::splat(0.0); 3]; 3]);
            (0..24).for_each(|at| tallies[at % 3].set(at / 3, tally(at / 3, at % 3)));
            let all = all_populations(estimator, &tallies, &mut terms);
            add_pairs(estimator, &terms, &mut sums);
            (all.numerator.0.map(|x| x.is_finite().then_some(x)), sums[0][1].0)
        });
        for lane in 0..8 {
            let numerator = |populations: usize| {
                let tallies: Vec<Tally> = (0..populations).map(|population| tally(lane, population)).collect();
                site_fst(estimator, &tallies, &mut Vec::new()).and_then(|site| site.ratio).map(|ratio| ratio.0)
            };
            prop_assert_eq!((numerators[lane], first_pair[lane]), (numerator(3), numerator(2).unwrap_or(0.0)));
        }
    }

    #[test]
    fn the_network_sorts_and_counts_runs_as_plain_loops_do(values in prop::collection::vec(prop::array::uniform8(0u8..9), 1..140)) {
        let (sorted, runs) = on_every_path(|| {
            let mut lanes: Vec<F64x8> = values.iter().map(|row| Lanes(row.map(f64::from))).collect();
            network::sort(&Network::of_length(lanes.len()), &mut lanes);
            (lanes.clone(), network::runs(&lanes))
        });
        for lane in 0..8 {
            let mut plain: Vec<f64> = values.iter().map(|row| row[lane].into()).collect();
            plain.sort_by(f64::total_cmp);
            prop_assert_eq!(sorted.iter().map(|row| row.0[lane]).collect::<Vec<_>>(), plain.clone());
            let mut lengths: Vec<f64> = plain.chunk_by(|a, b| a == b).map(|run| run.len() as f64).collect();
            let totals = [lengths.len() as f64, lengths.iter().map(|length| length * length).sum()];
            lengths.extend([0.0; 2]);
            lengths.sort_by(|a, b| b.total_cmp(a));
            prop_assert_eq!(runs.map(|figure| figure.0[lane]).to_vec(), [&totals[..], &lengths[..3]].concat());
        }
    }

    #[test]
    fn softmax_matches_its_formula(rows in prop::collection::vec(([-30.0..30.0f64, -5.0..5.0, -5.0..5.0], 0..3usize), 1..20)) {
        let ((eta, labels), weights): ((Vec<[f64; 3]>, Vec<usize>), _) = (rows.iter().copied().unzip(), [0.5, 0.2, 0.3]);
        let (loss, slopes) = on_every_path(|| {
            let mut slopes = vec![0.0; 3 * rows.len()];
            (dense::softmax_loss(eta.as_flattened(), &labels, &weights, &mut slopes), slopes)
        });
        let share = |eta: &[f64; 3], class: usize| eta[class].exp() / eta.iter().map(|eta| eta.exp()).sum::<f64>();
        assert_close(loss, rows.iter().map(|(eta, label)| -weights[*label] * share(eta, *label).ln()).sum(), 1e-10);
        for (at, slope) in slopes.into_iter().enumerate() {
            let (eta, label) = &rows[at / 3];
            assert_close(slope, weights[*label] * (share(eta, at % 3) - f64::from(at % 3 == *label)), 1e-12);
        }
    }

    #[test]
    fn keys_add_to_the_members_of_each_row(rows in prop::collection::vec(any::<([u64; 2], u64)>(), 0..6)) {
        let (words, keys): (Vec<[u64; 2]>, Vec<u64>) = rows.iter().copied().unzip();
        let sums = on_every_path(|| {
            let mut sums = vec![7; 128];
            bits::add_keys(words.as_flattened(), &keys, &mut sums);
            sums
        });
        for (bit, sum) in sums.into_iter().enumerate() {
            prop_assert_eq!(sum, rows.iter().filter(|row| bits::get(&row.0, bit)).fold(7u64, |sum, row| sum.wrapping_add(row.1)));
        }
    }

    #[test]
    fn call_scanner_matches_its_twin(text in "((\t[01.][|/][01.]){1,20}|(\t[01]\\|[01]){1,70}|(\t[01]/[01]){1,70}){1,6}", flaw in prop::option::of((any::<prop::sample::Index>(), "[2:|\t0a]"))) {
        let mut text = text;
        if let Some((at, byte)) = flaw {
            let at = at.index(text.len());
            text.replace_range(at..=at, &byte);
        }
        let found = on_every_path(|| {
            let mut words = Vec::new();
            calls::scan_diploid(text.as_bytes(), &mut words).then_some(words)
        });
        prop_assert_eq!(&found, &reference::scan_diploid(&text));
        if let Some(words) = found {
            let written = on_every_path(|| {
                let mut written = b"GT".to_vec();
                calls::write_diploid(&words, text.len() / 4, &mut written);
                written
            });
            prop_assert_eq!(String::from_utf8(written).unwrap(), format!("GT{text}"));
        }
    }

    #[test]
    fn codes_are_split_and_dealt_bit_by_bit(bytes in prop::collection::vec(any::<u8>(), 1..150), spare in 0usize..4) {
        let bit = |at: usize| bytes[at / 8] >> (at % 8) & 1 == 1;
        let count = 4 * bytes.len() - spare;
        let planes = on_every_path(|| {
            let mut planes = vec![[7; 2]];
            codes::split(&bytes, count, &mut planes);
            [0, 1].map(|plane| planes.iter().map(|pair| pair[plane]).collect::<Vec<u64>>())
        });
        let members = |plane: usize| (0..count).filter(move |code| bit(2 * code + plane));
        prop_assert_eq!(&planes, &[0, 1].map(|plane| bits::from_members(count, members(plane))));
        let whole = bytes.as_chunks().0;
        let of_bed = on_every_path(|| {
            let mut bitmaps = [(); 3].map(|()| vec![7; whole.len()]);
            let have_members = codes::split_bed(whole, bitmaps.each_mut().map(Vec::as_mut_slice));
            assert_eq!(have_members, [1, 2].map(|at| bits::size(&bitmaps[at]) > 0));
            bitmaps
        });
        let having = |codes: &[u8]| {
            let samples = 64 * whole.len();
            bits::from_members(samples, (0..samples).filter(|at| codes.contains(&(bytes[at / 4] >> (at % 4 * 2) & 3))))
        };
        prop_assert_eq!(of_bed, [having(&[0b00]), having(&[0b00, 0b10]), having(&[0b01])]);
        let dealt = on_every_path(|| {
            let mut set = planes[0].clone();
            codes::deal(&bytes, spare, &mut set);
            set
        });
        let kept = members(0).zip(spare..).filter(|&(_, at)| bit(at)).map(|(member, _)| member);
        prop_assert_eq!(dealt, bits::from_members(count, kept));
        let first = &bytes[..bytes.len().min(64)];
        prop_assert_eq!(bits::of_bytes(first, spare), bits::from_members(64, (0..first.len()).filter(|at| bit(8 * at + spare)))[0]);
    }

    #[test]
    fn shared_counts_count_common_members(width in 1usize..7, words in prop::collection::vec(any::<u64>(), 42)) {
        let (mask, rows) = (&words[..width], &words[width..6 * width]);
        let found = on_every_path(|| {
            let mut out = [0; 5];
            bits::shared_counts(rows, mask, &mut out);
            out
        });
        for (row, found) in rows.chunks(width).zip(found) {
            prop_assert_eq!(found as usize, (0..64 * width).filter(|&bit| bits::get(row, bit) && bits::get(mask, bit)).count());
        }
    }

    #[test]
    fn symmetric_matrices_match_nalgebra(blocks in 1usize..6, log_ridge in -12.0..0.0f64, seed: u64) {
        let (mut rng, size) = (stream(seed, "matrix", 0), 8 * blocks);
        let factor = DMatrix::from_fn(size, size - 3, |_, _| rng.random::<f64>() - 0.5);
        let [ridge, x] = [log_ridge.exp(), 1.0].map(|scale| DVector::from_fn(size, |_, _| scale * rng.random_range(0.5..1.0)));
        let matrix = &factor * factor.transpose();
        let (log_determinant, moment, [diagonal, product, squared]) = on_every_path(|| {
            let (given, mut inverse) = (Symmetric::from_fn(size, |i, j| matrix[(i, j)]), Symmetric::default());
            let log_determinant = symmetric::invert(&given, 3.0, ridge.as_slice(), &mut inverse, &mut Default::default());
            let (mut moment, mut out) = (given.clone(), [(); 3].map(|()| x.clone()));
            symmetric::add_moment(&mut moment, 0.5, Some(&inverse), x.as_slice());
            inverse.diagonal(out[0].as_mut_slice());
            symmetric::product(&given, x.as_slice(), out[1].as_mut_slice());
            symmetric::squared_product(&given, x.as_slice(), out[2].as_mut_slice());
            (log_determinant, DMatrix::from_fn(size, size, |i, j| moment.get(i, j)), out)
        });
        let root = (&matrix * 3.0 + DMatrix::from_diagonal(&ridge)).cholesky().unwrap();
        let inverse = root.inverse();
        assert_close(log_determinant, root.ln_determinant(), 1e-8);
        assert_close((diagonal - inverse.diagonal()).amax(), 0.0, 1e-8 * inverse.amax());
        assert_close((moment - &matrix - (&inverse + &x * x.transpose()) * 0.5).amax(), 0.0, 1e-8 * inverse.amax());
        assert_close((product - &matrix * &x).amax(), 0.0, 1e-12);
        assert_close((squared - matrix.component_mul(&matrix) * &x).amax(), 0.0, 1e-11);
    }

    #[test]
    fn rescaled_moments_match_nalgebra(blocks in 1usize..6, seed: u64) {
        let (mut rng, size) = (stream(seed, "matrix", 0), 8 * blocks);
        let factor = DMatrix::from_fn(size, size, |_, _| rng.random::<f64>() - 0.5);
        let [sides, x] = [(); 2].map(|()| DVector::from_fn(size, |_, _| rng.random::<f64>()));
        let matrix = &factor + factor.transpose();
        let found = on_every_path(|| {
            let given = Symmetric::from_fn(size, |i, j| matrix[(i, j)]);
            let mut sum = given.clone();
            symmetric::add_rescaled_moment(&mut sum, 0.5, &given, sides.as_slice(), x.as_slice());
            (0..size).for_each(|k| sum.add_to_diagonal(k, x[k]));
            DMatrix::from_fn(size, size, |i, j| sum.get(i, j))
        });
        let moment = matrix.component_mul(&(&sides * sides.transpose())) + &x * x.transpose();
        assert_close((found - matrix - moment * 0.5 - DMatrix::from_diagonal(&x)).amax(), 0.0, 1e-12);
    }

    #[test]
    fn products_match_plain_sums(length in 1usize..40, rows in 4usize..11, seed: u64) {
        let mut rng = stream(seed, "products", 0);
        let x: Vec<f32> = (0..rows * length).map(|_| rng.random()).collect();
        let (x, weights): (Vec<&[f32]>, Vec<f64>) = (x.chunks(length).collect(), (0..2 * length).map(|_| rng.random()).collect());
        let scales = [[1.0, -2.0, 0.5, 3.0]];
        let (eta, sums) = on_every_path(|| {
            let (mut eta, mut sums) = (vec![0.0; 2 * rows], vec![0.0; length]);
            dense::project(&x, &weights, &mut eta);
            dense::accumulate(&[x[0], x[1], x[2], x[3]], &scales, &mut sums);
            (eta, sums)
        });
        for (at, eta) in eta.into_iter().enumerate() {
            assert_close(eta, (0..length).map(|j| f64::from(x[at / 2][j]) * weights[at % 2 * length + j]).sum(), 1e-12);
        }
        for (j, sum) in sums.into_iter().enumerate() {
            assert_close(sum, (0..4).map(|i| scales[0][i] * f64::from(x[i][j])).sum(), 1e-12);
        }
    }

    #[test]
    fn tilted_moments_match_brute_force(mean in -0.3..1.3f64, log_variance in -7.0..-1.0f64, log_n in 0.0..12.0f64, share in -0.3..1.3f64) {
        let (variance, n) = (log_variance.exp(), log_n.exp().round());
        // The twin's grid cannot resolve a fixed sample of thousands.
        let (share, n) = if (0.02..0.98).contains(&share) { (share, n) } else { (share.clamp(0.0, 1.0), n.min(300.0)) };
        let y = (share * n).round();
        let expected = reference::tilted_moments(mean, variance, y, n);
        // The kernel measures from a guess at the mean, and from the likelihood's peak.
        let centre = expected[1] + expected[2].sqrt();
        let peak: f64 = [y, n - y].iter().filter(|&&copies| copies > 0.0).map(|copies| copies * (copies / n).ln()).sum();
        let normal = -((centre - mean).powi(2) / variance + (std::f64::consts::TAU * variance).ln()) / 2.0;
        let found = on_every_path(|| {
            let mut sample = tilted::Binomial::EMPTY;
            sample.set(2, y, n);
            let [offset, slope, precision] = [centre - y / n, (mean - centre) / variance, 1.0 / variance].map(|value| F32x16::splat(value as f32));
            let mut out = Vec::new();
            tilted::moments(&[tilted::Tilted { sample, centre: offset, slope, precision }], &mut Default::default(), &mut out);
            let [height, mass, shift, variance] = [out[0].height, out[0].mass, out[0].mean, out[0].variance].map(|lanes| f64::from(lanes.0[2]));
            [peak + normal + height + mass.ln(), centre + shift, variance]
        });
        assert_close(found[0], expected[0], 2e-3);
        assert_close(found[1], expected[1], 3e-3 * expected[2].sqrt());
        assert_close(found[2] / expected[2], 1.0, 1e-2);
    }
}

/// Each lane's ln TMRCA, decoded in pieces of `chunk` bins from checkpoints.
pub fn decode(hmm: &Hmm, bins: &[Bin], chunk: usize) -> Vec<F32x16> {
    let tables = hmm.tables(&[hmm.bin_morgans()]);
    let (mut message, mut checkpoints) = (smc::FLAT, Vec::new());
    for bins in bins.chunks(chunk).rev() {
        checkpoints.push(message);
        smc::backward(&tables, bins, &[], &mut message, &mut []);
    }
    let (mut forward, mut out) = (smc::FLAT, vec![F32x16::splat(0.0); bins.len()]);
    for (bins, out) in bins.chunks(chunk).zip(out.chunks_mut(chunk)) {
        let mut kept = vec![forward; bins.len()];
        smc::backward(&tables, bins, &[], &mut checkpoints.pop().unwrap(), &mut kept);
        smc::forward(&tables, bins, &[], &mut forward, &kept, out);
    }
    out
}

#[test]
fn hmm_matches_the_dense_recursions_in_any_lane_and_chunk() {
    let (mut hmm, mut rng) = (Hmm::new(5e-4, 1.25e-8, 1e-8), stream(1, "bins", 0));
    hmm.sizes[4..9].fill(2000.0);
    hmm.bin_bp = 500;
    let bin = |index: usize| {
        let callable =
            std::array::from_fn(|_| if index.is_multiple_of(3) { rng.random_range(0..3) * 250 } else { 500 });
        let differences =
            callable.map(|bases| if bases > 0 && rng.random_bool(0.2) { rng.random_range(1..=8) } else { 0 });
        Bin { differences, callable, steps: [0; 2] }
    };
    let bins: Vec<Bin> = (0..300).map(bin).collect();
    let found = on_every_path(|| decode(&hmm, &bins, 300));
    assert_eq!(found, decode(&hmm, &bins, 37));

    let model = hmm.coalescent();
    let transition = model.dense_transition(hmm.bin_morgans());
    transition.row_iter().for_each(|row| assert_close(row.sum(), 1.0, 1e-12));
    for lane in 0..LANES {
        let pair: Vec<(u8, u16)> = bins.iter().map(|bin| (bin.differences[lane], bin.callable[lane])).collect();
        let expected = reference::posterior_log_times(
            &model.prior,
            &transition,
            &model.times,
            hmm.mutation_rate,
            &pair,
            |_, _| 0.0,
        );
        found.iter().zip(expected).for_each(|(found, expected)| assert_close(found.0[lane].into(), expected, 1e-4));
        let alone: Vec<Bin> =
            pair.iter().map(|&(y, c)| Bin { differences: [y; LANES], callable: [c; LANES], steps: [0; 2] }).collect();
        assert!(decode(&hmm, &alone, 300).iter().zip(&found).all(|(alone, found)| alone.0[0] == found.0[lane]));
    }
}
