//! The command line, read by the rules of Helm's flag library.
//!
//! They differ from clap's, and setting clap up takes a few percent of a small render's time.

use std::ffi::OsString;

use anyhow::{Context, bail, ensure};

use crate::flags::{FLAGS, Slot};

/// The command's flags and arguments.
#[derive(Default)]
pub(crate) struct Args {
    pub positional: Vec<String>,
    pub namespace: Vec<String>,
    pub values: Vec<String>,
    pub set: Vec<String>,
    pub set_string: Vec<String>,
    pub set_json: Vec<String>,
    pub set_file: Vec<String>,
    pub set_literal: Vec<String>,
    pub kube_version: Vec<String>,
    pub api_versions: Vec<String>,
    pub show_only: Vec<String>,
    pub skip_schema_validation: bool,
    pub is_upgrade: bool,
    pub include_crds: bool,
    pub no_hooks: bool,
    pub skip_tests: bool,
    pub help: bool,
}

impl Args {
    /// Reads the words after `template`.
    pub(crate) fn parse(words: &[OsString]) -> anyhow::Result<Self> {
        let words = words.iter().map(|word| word.to_str().context("an argument is not UTF-8"));
        let mut words = words.collect::<anyhow::Result<Vec<_>>>()?.into_iter();
        let mut args = Self::default();
        while let Some(word) = words.next() {
            match split_flag(word) {
                _ if word == "--" => args.positional.extend(words.by_ref().map(String::from)),
                None => args.positional.push(word.into()),
                Some((flag, value)) => {
                    args.set_flag(flag, value, &mut words).with_context(|| flag.to_owned())?
                }
            }
        }
        Ok(args)
    }

    /// A switch takes only a value after `=`. Any other flag takes the next word, whatever it starts with.
    fn set_flag<'a>(
        &mut self,
        name: &str,
        joined: Option<&'a str>,
        later: &mut impl Iterator<Item = &'a str>,
    ) -> anyhow::Result<()> {
        let flag = FLAGS.iter().find(|flag| flag.names.contains(&name));
        let mut value = || joined.or_else(|| later.next()).context("it needs a value");
        match flag.context("there is no such flag; see `hrr template --help`")?.slot {
            // The one short switch is -h, after which nothing matters.
            Slot::Switch(field) if !name.starts_with("--") => *field(self) = true,
            Slot::Switch(field) => *field(self) = joined.map_or(Ok(true), go_bool)?,
            Slot::Text(_, field) => field(self).push(value()?.into()),
            Slot::List(_, field) => field(self).extend(go_list(value()?)?),
        }
        Ok(())
    }
}

/// A flag's name with its dashes, and the value that is joined to it. `None` if the word is not a flag.
fn split_flag(word: &str) -> Option<(&str, Option<&str>)> {
    let letter = word.strip_prefix('-')?.chars().next()?;
    if letter == '-' {
        return Some(
            word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value))),
        );
    }
    let (name, rest) = word.split_at(1 + letter.len_utf8());
    Some((
        name,
        [rest.strip_prefix('='), Some(rest)].into_iter().flatten().find(|value| !value.is_empty()),
    ))
}

fn go_bool(text: &str) -> anyhow::Result<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
        _ => bail!("expected true or false"),
    }
}

/// Helm reads a list as one line of CSV, so an item in double quotes may hold commas.
fn go_list(text: &str) -> anyhow::Result<Vec<String>> {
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
    Ok(items)
}
