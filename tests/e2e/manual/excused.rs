//! The examples that no test can run, and what is checked of them instead.

use std::path::Path;

use super::page::Example;
use crate::support::*;

/// How an example starts, and a check of its words.
type Excuse = (&'static str, fn(&[&str]) -> bool);

const EXCUSES: [Excuse; 6] = [
    // They need a container engine and a registry. `real_node::optin` runs an equivalent image.
    ("docker build ", |words| after(words, "-f").is_some_and(exists) && names_the_image(words)),
    ("docker push ", names_the_image),
    // They build the project, or run the tests themselves or the benchmarks.
    ("cargo ", cargo),
    ("unshare ", cargo),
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

/// Its subcommand, target, package and path exist, and so do the flags and tests that it passes on.
fn cargo(words: &[&str]) -> bool {
    let command = after(words, "cargo").unwrap_or_default();
    let is_alias = project_file(".cargo/config.toml").contains(&format!("\n{command} = "));
    let folder = match (command, after(words, "-p"), after(words, "--test")) {
        ("run", Some("hrr-bench"), _) => "tests/bench",
        ("run", ..) => return false,
        ("demo", ..) => "tests/demo",
        ("test", _, Some("sources")) => "controller/crates/source/tests/sources",
        ("test", _, Some(target)) => &format!("tests/{target}"),
        _ => "tests",
    };
    let code = sources(&project_path(folder));
    let passed_on = words.iter().skip_while(|word| !["--", "demo"].contains(word)).skip(1);
    let is_known = |word: &&str| match (command, word.strip_prefix("--")) {
        ("test", Some(flag)) => ["ignored", "nocapture", "skip"].contains(&flag),
        ("test", None) => word.split("::").all(|name| name == "NAME" || code.contains(name)),
        (_, Some(flag)) => {
            let flag = flag.split('=').next().unwrap_or_default();
            code.contains(&format!(" {}: ", flag.replace('-', "_")))
        }
        (_, None) => true,
    };
    let is_benchmark =
        |name: &str| code.to_lowercase().contains(&format!("  {}(", name.replace('-', "")));
    (is_alias || ["build", "install", "run", "test"].contains(&command))
        && !code.is_empty()
        && (command != "run" || after(words, "--").is_some_and(is_benchmark))
        && after(words, "--path").is_none_or(exists)
        && passed_on.copied().all(|word| is_known(&word))
}

/// All the Rust at or below a path.
fn sources(path: &Path) -> String {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) if path.extension() == Some("rs".as_ref()) => std::fs::read_to_string(path).unwrap(),
        Err(_) => String::new(),
    }
}

#[test]
fn a_cargo_command_that_names_what_does_not_exist_has_no_excuse() {
    let passes = |command: &str| cargo(&command.split(' ').collect::<Vec<_>>());
    assert!(passes("cargo demo --keep"));
    for command in [
        "cargo demos",
        "cargo demo --stay",
        "cargo install --path operator",
        "cargo test --test absent",
        "cargo test --test sources -- absent::test",
        "cargo run -p hrr-bench -- absent",
        "cargo run -p hrr-bench -- deploy --absent",
    ] {
        assert!(!passes(command), "{command}");
    }
}
