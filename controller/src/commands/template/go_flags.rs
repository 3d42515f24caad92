//! The three places where Helm reads a flag's value differently from clap: booleans, lists and a lone `=`.

use std::ffi::{OsStr, OsString};

use anyhow::{bail, ensure};
use clap::{Arg, Command};

/// The items in one value of a flag that takes a list.
#[derive(Clone)]
pub(super) struct List(pub Vec<String>);

/// Rewrites `-f=` as `-f==` wherever it is a flag of `command`. Helm takes that `=` for the value, and clap would take
/// the value to be empty.
pub(super) fn keep_lone_equals(command: &Command, words: &mut [OsString]) {
    let is_named = |arg: &Arg, word: &OsStr| {
        let short = arg.get_short().map(|letter| format!("-{letter}"));
        let long = arg.get_long().map(|name| format!("--{name}"));
        short.into_iter().chain(long).any(|name| word == &*name)
    };
    let mut words = words.iter_mut();
    while let Some(word) = words.next().filter(|word| **word != "--") {
        if let [b'-', b'a'..=b'z', b'='] = word.as_encoded_bytes() {
            word.push("=");
        } else if command
            .get_arguments()
            .any(|arg| arg.is_allow_hyphen_values_set() && is_named(arg, word))
        {
            // The next word is this flag's value, whatever it looks like.
            words.next();
        }
    }
}

/// Reads a boolean in any of the spellings that Helm accepts.
pub(super) fn go_bool(text: &str) -> anyhow::Result<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
        _ => bail!("expected true or false"),
    }
}

/// Helm reads a list as one line of CSV, so an item in double quotes may hold commas.
pub(super) fn go_list(text: &str) -> anyhow::Result<List> {
    let lines = text.strip_suffix('\r').unwrap_or(text).replace("\r\n", "\n");
    let mut rest = Some(lines.trim_start_matches('\n')).filter(|text| !text.is_empty());
    ensure!(rest.is_some() || text.is_empty(), "it holds only line breaks");
    let mut items = Vec::new();
    while let Some(text) = rest {
        let mut in_quotes = false;
        let end = text.find(|c| {
            in_quotes ^= c == '"';
            matches!(c, ',' | '\n') && !in_quotes
        });
        let item = &text[..end.unwrap_or(text.len())];
        items.push(match item.strip_prefix('"').and_then(|item| item.strip_suffix('"')) {
            Some(inside) if !inside.replace("\"\"", "").contains('"') => {
                inside.replace("\"\"", "\"")
            }
            _ if item.contains('"') => {
                bail!("as in CSV, put an item that holds a \" in quotes, and double that \"")
            }
            _ => item.to_owned(),
        });
        rest = text[item.len()..].strip_prefix(',');
    }
    Ok(List(items))
}
