//! Feeds libFuzzer's inputs to every parser of the renderer. A panic, a hang or a wrong round trip is a finding.
//!
//! An input's first byte picks the parser. The rest is its text, or two texts with a zero byte between them.

#![no_main]

use std::time::Duration;

use hrr_render::{
    Budget, Capabilities, Chart, Error, File, Ignore, KubeVersion, Offline, Request, Values,
    parse_objects, render,
};

/// Small, so that a template which loops does not slow the search.
const BUDGET: Budget = Budget { depth: 50, steps: 20_000, time: Duration::MAX, bytes: 4 << 20 };

/// Expressions that parse the texts `$a` and `$b`.
const CALLS: [&str; 13] = [
    "fromYaml $a | toYaml",
    "fromYamlArray $a | toYamlPretty",
    "fromJson $a | toPrettyJson",
    "fromToml $a | toToml",
    "regexReplaceAll $a $b $b",
    "semverCompare $a $b",
    "printf $a $b 1 -2.5 nil (list 1 $b) (dict $b true)",
    "urlParse $a | urlJoin",
    "toDate $a $b | date $a",
    "toDate `2006` `2020` | dateModify $a | durationRound",
    ".Files.Glob $a",
    "list (float64 $a) (int64 $a) (addf $a $b) (toDecimal $a)",
    "list (snakecase $a) (camelcase $a) (wrapWith 5 $b $a) (abbrevboth 2 8 $a)",
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, text)) = input.split_first() else { return };
    let mut parts = text.splitn(2, |byte| *byte == 0);
    let [a, b] = [(); 2].map(|()| parts.next().unwrap_or_default());
    // Most inputs are rightly refused.
    _ = exercise(usize::from(choice) % (7 + CALLS.len()), a, b);
});

fn exercise(parser: usize, a: &[u8], b: &[u8]) -> Result<(), Error> {
    let (text, mut values) = (String::from_utf8_lossy(a), Values::default());
    match parser {
        0 => run(&[("templates/a.yaml", a), ("values.yaml", b)], &values),
        1 => run(&[("values.schema.json", a), ("values.yaml", b)], &values),
        2 => run(&[("Chart.yaml", a), ("charts/c/Chart.yaml", CHART), ("values.yaml", b)], &values),
        3 => values.set(&text),
        4 => values.set_json(&text),
        5 => Ignore::parse(a)?.ignores(&String::from_utf8_lossy(b), false).map(drop),
        6 => {
            values.merge_yaml(a)?;
            let (json, mut again) = (values.to_json(), Values::default());
            again.merge_json(&json)?;
            assert_eq!(again.to_json(), json, "values change on their way through JSON");
            parse_objects(&text).map(drop)
        }
        call => {
            values.set_text("a", a)?;
            values.set_text("b", b)?;
            let template =
                ["{{ $a := .Values.a }}{{ $b := .Values.b }}{{ ", CALLS[call - 7], " }}"];
            run(&[("templates/NOTES.txt", template.concat().as_bytes()), ("a/b.txt", b)], &values)
        }
    }
}

const CHART: &[u8] = b"{apiVersion: v2, name: c, version: 1.0.0}";

fn run(files: &[(&str, &[u8])], values: &Values) -> Result<(), Error> {
    let files = [("Chart.yaml", CHART)].into_iter().chain(files.iter().copied());
    let files = files.map(|(name, data)| File { name: name.into(), data: data.into() });
    let capabilities = Capabilities::new(KubeVersion::default(), Default::default());
    let request = Request { budget: BUDGET, ..Request::install("r", "ns", values, &capabilities) };
    render(&Chart::from_files(files.collect())?, &request, &Offline).map(drop)
}
