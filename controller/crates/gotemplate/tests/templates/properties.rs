//! Seeded properties of the parser, the printer and maps.

use std::collections::BTreeMap;
use std::time::Duration;

use gotemplate::{Budget, Map, Str, Value, strconv};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::support::run_within;

const BUDGET: Budget = Budget { depth: 20, steps: 100_000, time: Duration::MAX, bytes: 4 << 20 };

const PIECES: &str = "{{ {{ {{ }} }} }} {{- -}} /* */ ( ) | , := = $ $x . .m .l .gone .k if else end range with define \
    template block break continue \"t\" \" ` ' \\ 0 1 - 1e 0x i nil and len index printf % [1] * # include set é \n";

fn soup() -> impl Strategy<Value = Vec<u8>> {
    let piece = prop_oneof![
        20 => select(PIECES.split(' ').collect::<Vec<_>>()).prop_map(|piece| piece.as_bytes().to_vec()),
        10 => Just(b" ".to_vec()),
        1 => vec(any::<u8>(), 1),
    ];
    vec(piece, 0..24).prop_map(|pieces| pieces.concat())
}

fn action(inside: &[u8]) -> Vec<u8> {
    [b"{{", inside, b"}}"].concat()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_gives_output_or_an_error_with_its_place(text in soup()) {
        if let Err(error) = run_within(BUDGET, &action(&text)) {
            prop_assert!(error.to_string().starts_with("main:"), "{error}");
        }
    }

    #[test]
    fn text_without_actions_is_copied(text in vec(any::<u8>(), 0..64)) {
        prop_assume!(!text.windows(2).any(|pair| pair == b"{{"));
        prop_assert_eq!(run_within(BUDGET, &text).unwrap(), text);
    }

    #[test]
    fn a_quoted_string_reads_back(text in prop_oneof![vec(any::<u8>(), 0..40), any::<String>().prop_map(Vec::from)]) {
        let mut literal = Vec::new();
        strconv::quote(&mut literal, &text);
        prop_assert_eq!(run_within(BUDGET, &action(&literal)).unwrap(), text);
    }

    #[test]
    fn a_printed_float_reads_back(bits in any::<u64>(), verb in select(&b"eEfgGxX"[..])) {
        prop_assume!(f64::from_bits(bits).is_finite());
        let mut text = Vec::new();
        strconv::format_float(&mut text, f64::from_bits(bits), verb, None);
        prop_assert_eq!(strconv::parse_float(&text).map(f64::to_bits), Some(bits));
    }

    #[test]
    fn a_slice_of_a_slice_holds_the_same_bytes(text in vec(any::<u8>(), 0..80), from in 0..90usize, to in 0..90usize) {
        let expected: Vec<u8> = text.iter().copied().skip(from).take(to).collect();
        prop_assert_eq!(Str::from(text).slice(from..).slice(..to).to_vec(), expected);
    }
}

#[test]
fn a_map_agrees_with_a_sorted_model_as_it_grows_and_shrinks() {
    let (map, mut model) = (Map::new(), BTreeMap::new());
    for step in 0..6000i64 {
        let key = (step * 7919 % 1511).to_string();
        let (found, expected) = if step % 5 == 0 {
            (map.remove(&key), model.remove(&key))
        } else {
            (map.insert(key.as_str(), Value::Int(step)), model.insert(key, i128::from(step)))
        };
        assert_eq!(found.and_then(|value| value.as_integer()), expected);
    }
    let entries = map
        .entries()
        .into_iter()
        .map(|(key, value)| (key.to_string(), value.as_integer().unwrap()));
    assert!(entries.eq(model));
}
