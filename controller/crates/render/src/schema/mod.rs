//! `values.schema.json`: JSON Schema, from draft 4 to 2020-12.
//!
//! A schema comes from a chart, so it is as little trusted as a template. A few lines of `$ref` can ask for
//! exponential work, which is why checking is done here, under the render's meter, and with Go's regular expressions.

mod check;
mod compile;
mod form;
mod format;
mod keywords;
mod rule;
#[cfg(test)]
mod tests;

use std::sync::OnceLock;

use gotemplate::{Map, Meter, Str, Value};

use self::rule::Program;
use crate::Host;

/// The most faults that one error lists.
pub(crate) const MAX_PROBLEMS: usize = 20;

pub(crate) struct Schema {
    text: Str,
    /// The compiled schema. It is kept only if it needed no remote document, since another release's host may answer
    /// differently.
    compiled: OnceLock<Program>,
}

impl Schema {
    pub(crate) fn new(text: Str) -> Self {
        Self { text, compiled: OnceLock::new() }
    }

    pub(crate) fn text(&self) -> &[u8] {
        &self.text
    }

    /// About the bytes that it takes once compiled.
    pub(crate) fn weight(&self) -> usize {
        2 * self.text.len()
    }

    /// The ways in which `values` break the schema. `file` reads a file of the chart that the schema belongs to.
    pub(crate) fn problems(
        &self,
        file: impl Fn(&str) -> Option<Vec<u8>>,
        values: &Map,
        host: &dyn Host,
        meter: &Meter,
    ) -> gotemplate::Result<Vec<String>> {
        let values = Value::Map(values.clone());
        if let Some(program) = self.compiled.get() {
            return check::problems(program, &values, meter);
        }
        let mut is_local = true;
        let program = compile::compile(&self.text, meter, &mut |url| match url.scheme() {
            "http" | "https" => {
                is_local = false;
                meter.off_the_clock(|| host.schema(url.as_str()))
            }
            "file" => {
                let path = compile::percent_decoded(url.path().trim_start_matches('/'));
                file(&path).ok_or_else(|| "the chart has no such file".into())
            }
            // Helm lets any value pass a URN that it does not know.
            "urn" => Ok(b"true".into()),
            _ => Err("only http, https and files of the chart can be referred to".into()),
        })?;
        let problems = check::problems(&program, &values, meter);
        if is_local {
            _ = self.compiled.set(program);
        }
        problems
    }
}
