//! Templates from text to output, through the crate's public interface.

mod bounds;
mod properties;
mod support;

use gotemplate::{Budget, Meter, strconv};
use support::{parse, run_on_full_stack, run_within};

#[test]
fn recorded_cases_give_what_go_gave() {
    let cases = include_str!("cases.tsv").lines().filter_map(|line| line.rsplit_once('\t'));
    assert!(cases.clone().count() > 100);
    for (template, expected) in cases {
        let mut found = Vec::new();
        match run_within(Budget::default(), template.as_bytes()) {
            Ok(output) => strconv::quote(&mut found, &output),
            Err(_) if parse(template.as_bytes(), &Meter::default()).is_err() => {
                found.extend(b"syntax error")
            }
            Err(_) => found.extend(b"error"),
        }
        assert_eq!(String::from_utf8_lossy(&found), expected, "{template}");
    }
}

fn run(text: &str) -> Result<String, String> {
    run_on_full_stack(Budget::default(), text.into())
}

#[test]
fn line_ends_are_white_space_in_actions_and_kept_outside() {
    assert_eq!(run("a\r\n{{ print\r\n  `x\r\ny` \r\n-}}\r\nb\r\n").unwrap(), "a\r\nx\nyb\r\n");
}

#[test]
fn an_error_names_the_line_the_expression_and_the_callers() {
    let text = "{{define `a`}}\n{{print 1 .gone.x}}{{end}}\n{{define `b`}}{{include `a` .}}{{end}}\n{{template `b` .}}";
    assert_eq!(
        run(text).unwrap_err(),
        "main:2: at <.gone.x>: nil pointer evaluating .x (from main:3, from main:4)"
    );
    assert_eq!(
        run("\n{{ .f | wantint }}").unwrap_err(),
        "main:2: at <wantint>: argument 1 of wantint must be int, not float64"
    );
}

#[test]
fn a_syntax_error_names_the_line_and_the_culprit() {
    assert_eq!(run("\n\n{{ env `HOME` }}").unwrap_err(), "main:3: undefined function \"env\"");
    assert_eq!(run("\n{{ if 1 }}\n\n").unwrap_err(), "main:2: this block has no {{end}}");
}

#[test]
fn call_sites_differ_by_place_and_caller_but_not_by_what_else_ran() {
    let sites = |flag: &str| {
        let text = format!(
            "{{{{define `t`}}}}{{{{site}}}}{{{{end}}}}{{{{if {flag}}}}}{{{{$_ := include `t` .}}}}{{{{end}}}}"
        );
        run(&(text + "{{site}} {{site}} {{include `t` .}} {{include `t` .}} {{template `t`}}"))
            .unwrap()
    };
    assert_eq!(sites("0"), sites("1"));
    assert_eq!(sites("0").split(' ').collect::<std::collections::BTreeSet<_>>().len(), 5);
}
