//! From the text of a file to a resource and its notes.

mod argo;
mod flux;

use super::*;

fn import(text: &str) -> Vec<Result<(Value, String)>> {
    let finish = |import: Import| {
        let (resource, notes) = import.finish(None);
        (resource, notes.join("\n"))
    };
    convert(&hrr_objects::parse(text).unwrap(), "")
        .into_iter()
        .map(|import| import.map(finish))
        .collect()
}

/// Each member of `fields` is exactly that in the spec, approval is Manual only if they say so, and a note has `note`.
#[track_caller]
fn check(input: &str, fields: &str, note: &str) {
    let (resource, notes) = import(input).remove(0).unwrap();
    let expected = hrr_objects::parse(&format!("{{{fields}}}")).unwrap().remove(0);
    for field in expected.as_object().unwrap().keys().map(String::as_str).chain(["approval"]) {
        assert_eq!(resource["spec"][field], expected[field], "{field} of {input}\n{notes}");
    }
    assert!(notes.contains(note), "no {note:?} for {input} in\n{notes}");
}

#[track_caller]
fn refused(input: &str, cause: &str) {
    let error = format!("{:#}", import(input).remove(0).unwrap_err());
    assert!(error.contains(cause), "{error}");
}
