//! Printing a render as `helm template` does.

use anyhow::ensure;
use hrr_render::{Document, Rendered, path_matches, split_documents};

// Which documents to print.
#[derive(clap::Args)]
pub(super) struct Selection {
    /// Print the files in crds/ too
    #[arg(long)]
    include_crds: bool,
    /// Print only what these templates give, such as templates/service.yaml or 'templates/rbac/*'
    #[arg(short, long, value_name = "PATH")]
    show_only: Vec<String>,
    /// Leave out hooks, tests included
    #[arg(long)]
    no_hooks: bool,
    /// Leave out test hooks
    #[arg(long)]
    skip_tests: bool,
}

pub(super) fn print(
    rendered: &Rendered,
    selection: &Selection,
    print: fn(&[&str]) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let parts = parts(rendered, selection);
    if selection.show_only.is_empty() {
        return print(&parts);
    }
    // Helm splits its finished listing again, so the later documents of a CRD file lose their source.
    let listing = parts.concat();
    let mut shown = Vec::new();
    for pattern in &selection.show_only {
        let wanted =
            |document: &&str| source(document).is_some_and(|path| path_matches(pattern, path));
        let before = shown.len();
        shown.extend(
            split_documents(&listing).filter(wanted).flat_map(|document| ["---\n", document, "\n"]),
        );
        ensure!(shown.len() > before, "--show-only: nothing was rendered from {pattern}");
    }
    print(&shown)
}

/// The listing in pieces, which may add up to many megabytes.
fn parts<'a>(rendered: &'a Rendered, selection: &Selection) -> Vec<&'a str> {
    let with_source =
        |document: &'a Document| ["---\n# Source: ", &document.path, "\n", &document.text, "\n"];
    let crds = rendered.crds.iter().filter(|_| selection.include_crds);
    let mut parts: Vec<_> = crds.chain(&rendered.manifests).flat_map(with_source).collect();
    // What precedes the hooks ends in exactly one line feed.
    while parts.pop_if(|part| part.trim_end().is_empty()).is_some() {}
    if let Some(last) = parts.last_mut() {
        *last = last.trim_end();
    }
    parts.push("\n");

    let skipped = |events: &[String]| {
        selection.no_hooks || (selection.skip_tests && events.iter().any(|e| e == "test"))
    };
    let hooks = rendered.hooks.iter().filter(|hook| !skipped(&hook.events));
    parts.extend(hooks.flat_map(|hook| with_source(&hook.document)));
    parts
}

/// The path in a document's `# Source:` comment, from inside the root chart.
fn source(document: &str) -> Option<&str> {
    let (_chart, rest) = document.split_once("# Source: ")?.1.split_once('/')?;
    rest.split('\n').next()
}
