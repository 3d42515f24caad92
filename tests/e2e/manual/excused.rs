//! The examples that no test can run, and what is checked of them instead.

use std::process::Command;

use super::page::Example;
use crate::support::*;

/// How an example starts, and a check of its words.
type Excuse = (&'static str, fn(&[&str]) -> bool);

const EXCUSES: [Excuse; 7] = [
    // They need a container engine and a registry. `real_node::optin` runs an equivalent image.
    ("docker build ", |words| after(words, "-f").is_some_and(exists) && names_the_image(words)),
    ("docker push ", names_the_image),
    // They build the project, or run the tests themselves or the benchmarks.
    ("cargo ", cargo),
    ("unshare ", cargo),
    ("HRR_TEST_", cargo),
    // It needs Argo CD. `argocd::optin` runs each action.
    ("argocd app actions run ", |words| {
        project_file("deploy/argocd/argocd-cm.yaml").contains(&format!("- name: {}\n", words[5]))
            && after(words, "--kind") == Some(hrr_crd::KIND)
    }),
    // A diagram.
    ("", |words| words.get(1) == Some(&"->")),
];

/// Fails unless each of these examples has an excuse and passes its check.
#[track_caller]
pub fn assert_all(page: &str, examples: &[Example]) {
    for Example { text, .. } in examples {
        let words: Vec<_> = text.split_whitespace().map(|word| word.trim_matches('\'')).collect();
        assert!(
            EXCUSES.iter().any(|(start, check)| text.starts_with(start) && check(&words)),
            "{page} has an example that no test runs, or that names what does not exist:\n{text}"
        );
    }
}

fn after<'a>(words: &[&'a str], flag: &str) -> Option<&'a str> {
    words.iter().skip_while(|word| **word != flag).nth(1).copied()
}

fn exists(path: &str) -> bool {
    project_path(path).exists()
}

/// The chart takes the tag from its own version.
fn names_the_image(words: &[&str]) -> bool {
    words.iter().any(|word| word.ends_with(concat!("/hrr:", env!("CARGO_PKG_VERSION"))))
}

/// Cargo knows its subcommand, package and test target, its path exists, and it selects some end-to-end test if it
/// names that target. What it passes on to any other program is not checked.
fn cargo(words: &[&str]) -> bool {
    let ask = |args: &str| {
        let mut cargo = Command::new(env!("CARGO"));
        Ran::of(cargo.args(args.split(' ')).current_dir(project_path("")))
    };
    let commands = ask("--list --color=never").ok();
    let mut commands = commands.lines().skip(1).filter_map(|line| line.split_whitespace().next());
    let workspace = ask("metadata --no-deps --offline --format-version=1").json();
    let packages = || items(&workspace["packages"]);
    let mut tests = packages()
        .flat_map(|package| items(&package["targets"]))
        .filter(|target| target["kind"][0] == "test");

    commands.any(|command| after(words, "cargo") == Some(command))
        && after(words, "-p").is_none_or(|name| packages().any(|package| package["name"] == name))
        && after(words, "--test").is_none_or(|name| tests.any(|target| target["name"] == name))
        && after(words, "--path").is_none_or(exists)
        && (after(words, "--test") != Some("e2e") || selects_tests(words))
}

/// This very binary takes the flags that follow `e2e`, and lists a test for each filter there. `NAME` is a placeholder.
fn selects_tests(words: &[&str]) -> bool {
    let passed_on = words.iter().skip_while(|word| **word != "e2e").skip(1);
    let (flags, mut filters): (Vec<&str>, Vec<&str>) =
        passed_on.filter(|word| **word != "--").partition(|word| word.starts_with("--"));
    filters.push("");
    filters.iter().all(|filter| {
        let mut tests = Command::new(std::env::current_exe().unwrap());
        let listed = Ran::of(tests.arg("--list").args(&flags).arg(filter.replace("NAME", "")));
        listed.stdout.lines().any(|line| line.ends_with(": test"))
    })
}

#[test]
fn a_cargo_command_that_names_what_does_not_exist_has_no_excuse() {
    let passes = |command: &str| cargo(&command.split(' ').collect::<Vec<_>>());
    for command in ["cargo demo --keep", "cargo test --test e2e -- --ignored optin::NAME"] {
        assert!(passes(command), "{command}");
    }
    for command in [
        "cargo demos",
        "cargo install --path operator",
        "cargo run -p absent",
        "cargo test --test absent",
        "cargo test --test e2e -- --absent",
        "cargo test --test e2e -- manual:: absent::test",
        "cargo test --test e2e -- --ignored manual::excused",
    ] {
        assert!(!passes(command), "{command}");
    }
}
