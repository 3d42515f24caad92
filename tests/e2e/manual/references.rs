//! What the manual refers to exists: files, headings, subcommands and flags.

use std::collections::BTreeSet;
use std::process::Command;

use super::page::{pages, prose, spans};
use crate::support::*;

/// The anchors that GitHub gives to a page's headings.
fn anchors(page: &str) -> Vec<String> {
    let anchor = |heading: &str| {
        let text = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        text.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    prose(page).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

#[test]
fn links_lead_to_files_and_headings() {
    for page in pages() {
        let (path, text) = (project_path(&page), prose(&project_file(&page)));
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_anchor =
                || anchors(&std::fs::read_to_string(&target).unwrap()).contains(&anchor.into());
            assert!(target.exists() && (anchor.is_empty() || has_anchor()), "{page}: {link}");
        }
        let is_listed = project_file("README.md").contains(&format!("]({page})"));
        assert!(is_listed || page == "README.md", "the README does not list {page}");
    }
}

fn flags(text: &str) -> BTreeSet<String> {
    let words = text.split(|c: char| !c.is_ascii_lowercase() && c != '-');
    words.filter(|word| word.starts_with("--") && word.len() > 2).map(String::from).collect()
}

/// The flags that a subcommand takes.
#[track_caller]
fn flags_of(subcommand: &str) -> BTreeSet<String> {
    let help = Ran::of(Command::new(env!("CARGO_BIN_EXE_hrr")).args([subcommand, "--help"])).ok();
    let options = help.lines().filter(|line| line.trim_start().starts_with('-'));
    options.filter_map(|line| flags(line.trim_start().split("  ").next()?).pop_first()).collect()
}

#[test]
fn commands_in_the_prose_exist_and_take_their_flags() {
    for page in pages() {
        for span in spans(&project_file(&page)) {
            if let Some(subcommand) = span.strip_prefix("hrr ").and_then(|it| it.split(' ').next())
            {
                assert!(flags(&span).is_subset(&flags_of(subcommand)), "{page}: {span}");
            }
        }
    }
}

#[test]
fn the_pages_on_commands_list_their_flags() {
    // Those that are kubectl's, or that the pages give by their short names.
    let usual = flags("--help --kubeconfig --context --namespace --filename --output");
    for (page, subcommands) in [
        ("docs/install.md", "run"),
        ("docs/template.md", "template"),
        ("docs/commands.md", "status reconcile approve suspend resume diff import"),
    ] {
        let text = project_file(page);
        let real: BTreeSet<_> = subcommands.split(' ').flat_map(flags_of).collect();
        let own = spans(&text).into_iter().filter(|span| span.starts_with("--"));
        let listed: BTreeSet<_> = own.flat_map(|span| flags(&span)).collect();
        assert_eq!(&listed - &usual, &real - &usual, "{page}");
    }
}
