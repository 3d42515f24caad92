//! A page of the manual, and the examples on it.

use crate::support::*;

/// A block of YAML or text, or one command.
#[derive(Debug, PartialEq)]
pub struct Example {
    pub text: String,
    /// The output that a `console` block shows below the command.
    pub shown: Option<String>,
}

/// README.md and every page in docs/.
pub fn pages() -> Vec<String> {
    let docs = std::fs::read_dir(project_path("docs")).unwrap();
    let names = docs.map(|file| format!("docs/{}", file.unwrap().file_name().display()));
    names.filter(|name| name.ends_with(".md")).chain(["README.md".into()]).collect()
}

/// What is outside the fenced blocks.
pub fn prose(page: &str) -> String {
    page.split("```").step_by(2).collect()
}

/// What is between backticks in the prose.
pub fn spans(page: &str) -> Vec<String> {
    prose(page).split('`').skip(1).step_by(2).map(|span| span.replace('\n', " ")).collect()
}

/// The fenced blocks in order, then the indented ones, then the whole kubectl and Cargo commands in the prose.
pub fn examples(page: &str) -> Vec<Example> {
    let plain = |text: &str| Example { text: text.to_owned(), shown: None };
    let mut found = Vec::new();
    for block in page.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", script) => found.extend(commands(script.lines()).iter().map(|it| plain(it))),
            ("console", session) => {
                found.extend(format!("\n{session}").split("\n$ ").skip(1).map(|turn| {
                    let (command, shown) = turn.split_once('\n').unwrap_or((turn, ""));
                    Example { shown: Some(shown.to_owned()), ..plain(command) }
                }));
            }
            (_, text) => found.push(plain(text)),
        }
    }
    let prose = prose(page);
    let indented = prose.split("\n\n").filter(|paragraph| paragraph.starts_with("    "));
    found.extend(commands(indented.flat_map(str::lines)).iter().map(|it| plain(it)));
    let is_whole = |span: &&String| {
        span.starts_with("cargo ") || span.starts_with("kubectl ") && span.split(' ').count() > 2
    };
    found.extend(spans(page).iter().filter(is_whole).map(|it| plain(it)));
    found
}

/// Joins the lines of each command, and drops comments.
fn commands<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut commands: Vec<String> = Vec::new();
    let code = lines.filter(|line| !line.starts_with('#')).filter_map(|it| it.split(" # ").next());
    for line in code.map(str::trim).filter(|line| !line.is_empty()) {
        match commands.last_mut().filter(|last| last.ends_with(['|', '&', '\\'])) {
            Some(last) => *last = format!("{} {line}", last.trim_end_matches('\\')),
            None => commands.push(line.to_owned()),
        }
    }
    commands
}

#[test]
fn every_form_of_example_is_found() {
    let page = "Not `kubectl apply`, but `kubectl get\npods`.\n\n    cargo demo\n\n\
        ```sh\n# Why.\na |    # more\n  b\n\nc\n```\n\n```console\n$ d\nout\n$ e\n```\n\n```yaml\nf: g\n```\n";
    let found = examples(page);
    let texts: Vec<_> = found.iter().map(|example| example.text.as_str()).collect();
    assert_eq!(texts, ["a | b", "c", "d", "e", "f: g\n", "cargo demo", "kubectl get pods"]);
    assert_eq!(found[2].shown.as_deref(), Some("out"));
}
