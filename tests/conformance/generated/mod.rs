//! Compares our engine with Helm on generated values and templates.
//!
//! `HRR_TEST_SEEDS=100..200` chooses other seeds than the usual few.

#![cfg(test)]

mod charts;
mod engines;
mod grammar;
mod keys;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use grammar::Generator;
use hrr_testbed::Programs;

const CASES_PER_SEED: usize = 1500;
/// Each failing case takes Helm a run of its own, so only so many are put to it.
const FAILURES_PER_SEED: usize = 40;

fn seeds() -> Range<u64> {
    let chosen = std::env::var("HRR_TEST_SEEDS").unwrap_or_else(|_| "0..4".to_owned());
    let (first, end) = chosen.split_once("..").expect("HRR_TEST_SEEDS is a range such as 100..200");
    first.parse().unwrap()..end.parse().unwrap()
}

fn differences(helm: &Path, seed: u64) -> Vec<String> {
    let mut generator = Generator::new(seed);
    let values = generator.generate("values");
    let templates: Vec<_> = (0..CASES_PER_SEED).map(|_| generator.generate("case")).collect();
    let ours: Vec<_> = templates.iter().map(|template| engines::ours(&values, template)).collect();

    let (rendered, refused): (BTreeMap<_, _>, BTreeMap<_, _>) = templates
        .iter()
        .map(String::as_str)
        .enumerate()
        .partition(|&(number, _)| ours[number].is_ok());
    assert!(
        rendered.len() > refused.len(),
        "seed {seed}: most cases fail, such as with {:?}",
        ours[0]
    );
    let refused: BTreeMap<_, _> = refused.into_iter().take(FAILURES_PER_SEED).collect();
    let asked = rendered.len() + refused.len();
    let mut theirs = engines::helm(helm, &values, rendered);
    theirs.extend(engines::helm(helm, &values, refused));
    assert_eq!(theirs.len(), asked);

    let differing = theirs
        .into_iter()
        .filter(|(number, theirs)| theirs.as_ref().ok() != ours[*number].as_ref().ok());
    differing
        .map(|(number, theirs)| {
            format!(
                "seed {seed}: {}\n  Helm: {theirs:?}\n  hrr:  {:?}",
                templates[number], ours[number]
            )
        })
        .collect()
}

#[test]
#[ignore = "needs Helm"]
fn generated_templates_render_as_in_helm() {
    let helm = Programs::get().unwrap().helm;
    let differences: Vec<_> = seeds().flat_map(|seed| differences(&helm, seed)).collect();
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
