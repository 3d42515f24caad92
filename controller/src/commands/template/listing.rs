//! Printing a render as `helm template` does.

use anyhow::ensure;
use hrr_render::{Document, Rendered, path_matches, split_documents};

use super::Args;
use crate::commands::print_parts;

pub(super) fn print(rendered: &Rendered, args: &Args) -> anyhow::Result<()> {
    let parts = parts(rendered, args);
    if args.show_only.is_empty() {
        return print_parts(parts);
    }
    // Helm splits its finished listing again, so the later documents of a CRD file lose their source.
    let listing = parts.concat();
    let mut shown = Vec::new();
    for pattern in &args.show_only {
        let wanted =
            |document: &&str| source(document).is_some_and(|path| path_matches(pattern, path));
        let before = shown.len();
        shown.extend(
            split_documents(&listing).filter(wanted).flat_map(|document| ["---\n", document, "\n"]),
        );
        ensure!(shown.len() > before, "--show-only: nothing was rendered from {pattern}");
    }
    print_parts(shown)
}

/// The listing in pieces, which may add up to many megabytes.
fn parts<'a>(rendered: &'a Rendered, args: &Args) -> Vec<&'a str> {
    let with_source = |path: &'a str, text: &'a str| ["---\n# Source: ", path, "\n", text, "\n"];
    let pieces = |document: &'a Document| with_source(&document.path, &document.text);
    let crds = rendered.crds.iter().filter(|_| args.include_crds);
    let mut parts: Vec<_> = crds.flat_map(|file| with_source(&file.path, file.text())).collect();
    parts.extend(rendered.manifests.iter().flat_map(pieces));
    // What precedes the hooks ends in exactly one line feed.
    while parts.pop_if(|part| part.trim_end().is_empty()).is_some() {}
    if let Some(last) = parts.last_mut() {
        *last = last.trim_end();
    }
    parts.push("\n");

    let skipped = |events: &[String]| {
        args.no_hooks || (args.skip_tests && events.iter().any(|e| e == "test"))
    };
    let hooks = rendered.hooks.iter().filter(|hook| !skipped(&hook.events));
    parts.extend(hooks.flat_map(|hook| pieces(&hook.document)));
    parts
}

/// The path in a document's `# Source:` comment, from inside the root chart.
fn source(document: &str) -> Option<&str> {
    let (_chart, rest) = document.split_once("# Source: ")?.1.split_once('/')?;
    rest.split('\n').next()
}
