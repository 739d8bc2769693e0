//! The kernels that find columns and move bits, against plain code and on every instruction set.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use sweeplake_core::kernel::columns::{SampleColumns, ascii, scan_binary_calls, word_edges};
use sweeplake_core::kernel::{bits, codes, reference};

use crate::support::on_every_isa;

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn words_are_those_between_blanks(line in "[ab \t]{0,200}", after in "([\r\n][ab \n]{0,90})?", most in 1usize..40) {
        let found = on_every_isa(|| {
            let mut edges = vec![0; 2 * most];
            let (words, length) = word_edges(format!("{line}{after}").as_bytes(), &mut edges);
            assert_eq!(length, line.len());
            edges.chunks(2).take(words).map(|edges| &line[edges[0]..edges[1]]).collect::<Vec<_>>()
        });
        prop_assert_eq!(found, line.split_whitespace().take(most).collect::<Vec<_>>());
    }

    #[test]
    fn text_is_ascii_unless_any_byte_is_not(text in "[ -~]{0,30}", at: prop::sample::Index, byte in 128u8..) {
        prop_assert_eq!(ascii(text.as_bytes()), Some(text.as_str()));
        let mut bytes = text.into_bytes();
        bytes.insert(at.index(bytes.len() + 1), byte);
        prop_assert_eq!(ascii(&bytes), None);
    }

    #[test]
    fn a_callers_columns_give_their_calls_and_zeros(
        text in "(\t[01.][|/][01.](:[0-9.]{1,2}(,0)?){0,4}){1,150}",
        flaw in prop::option::of((any::<prop::sample::Index>(), "[2:|\t0]")),
    ) {
        let (mut text, samples) = (text.clone(), text.matches('\t').count());
        if let Some((at, byte)) = flaw {
            text.insert_str(1 + at.index(text.len()), &byte);
        }
        let found = on_every_isa(|| {
            let mut scanned = SampleColumns::default();
            scanned.scan(text.as_bytes(), samples).then(|| ((0..samples).map(|at| scanned.start(at)).collect::<Vec<_>>(), scanned.calls, scanned.zeros))
        });
        let columns: Vec<&str> = text[1..].split('\t').collect();
        let calls: String = columns.iter().flat_map(|column| ["\t", column.split(':').next().unwrap()]).collect();
        let has_zero = |at: &usize| columns[*at].split(':').skip(1).any(|field| field.starts_with('0') && !field.starts_with("0,"));
        let expected = reference::scan_diploid(&calls).filter(|_| columns.len() == samples).map(|calls| {
            let starts: Vec<usize> = text.match_indices('\t').map(|(at, _)| at + 1).collect();
            (starts, calls, bits::from_members(samples, (0..samples).filter(has_zero)))
        });
        prop_assert_eq!(found, expected);
    }

    #[test]
    fn binary_calls_are_those_of_the_text(calls in prop::collection::vec([0u8..6, 0u8..6], 1..200), flaw in prop::option::of(6u8..)) {
        let mut bytes = calls.concat();
        bytes[calls.len()] = flaw.unwrap_or(bytes[calls.len()]);
        let found = on_every_isa(|| {
            let mut words = Vec::new();
            scan_binary_calls(&bytes, &mut words).then_some(words)
        });
        let allele = |code: u8| ['.', '0', '1'][usize::from(code / 2)];
        let text = calls.iter().map(|&[a, b]| format!("\t{}{}{}", allele(a), ['/', '|'][usize::from(b % 2)], allele(b)));
        prop_assert_eq!(found, reference::scan_diploid(&text.collect::<String>()).filter(|_| flaw.is_none()));
    }

    #[test]
    fn chosen_samples_have_their_copies_side_by_side(words in prop::collection::vec([any::<u64>(); 3], 1..5), is_whole: bool) {
        let [firsts, seconds, chosen] = [0, 1, 2].map(|at| words.iter().map(|word| word[at]).collect::<Vec<_>>());
        let chosen = if is_whole { vec![u64::MAX; words.len()] } else { chosen };
        let samples: Vec<usize> = (0..64 * words.len()).filter(|&sample| bits::get(&chosen, sample)).collect();
        let found = on_every_isa(|| {
            let mut out = vec![7; bits::words(2 * samples.len())];
            codes::interleave(&[&firsts[..], &seconds].concat(), &Vec::from_iter(chosen.iter().copied().enumerate()), &mut out);
            out
        });
        let has = |place: &usize| bits::get([&firsts, &seconds][place % 2], samples[place / 2]);
        prop_assert_eq!(found, bits::from_members(2 * samples.len(), (0..2 * samples.len()).filter(has)));
    }

    #[test]
    fn counters_count_each_bit(sets in prop::collection::vec([any::<u64>(); 2], 0..400)) {
        let mut counters = bits::Counters::new(128);
        // The lowest bit is in every set, and so fills its planes.
        let sets: Vec<[u64; 2]> = sets.into_iter().map(|[low, high]| [low | 1, high]).collect();
        sets.iter().for_each(|set| (0..2).for_each(|word| counters.add(word, set[word])));
        let expected = (0..128).map(|bit| sets.iter().filter(|set| bits::get(*set, bit)).count() as u64);
        prop_assert_eq!(counters.into_counts(), expected.collect::<Vec<_>>());
    }
}
