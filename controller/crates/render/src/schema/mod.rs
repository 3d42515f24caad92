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
use crate::chart::Instance;
use crate::{Chart, Error, Host};

/// The most faults that one error lists.
const MAX_PROBLEMS: usize = 20;

pub(crate) struct Schema {
    text: Str,
    /// Kept only if it needed no remote document, since another release's host may answer differently.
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

    fn problems(
        &self,
        chart: &Chart,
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
                chart
                    .file(&path)
                    .map(<[u8]>::to_vec)
                    .ok_or_else(|| "the chart has no such file".into())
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

/// Checks each enabled chart's share of the combined values against its schema.
pub(crate) fn validate(
    root: &Instance<'_>,
    values: &Map,
    host: &dyn Host,
    meter: &Meter,
) -> Result<(), Error> {
    let (mut problems, mut weight) = (Vec::new(), 0);
    let mut pending = vec![(root, values.clone(), String::new())];
    while let Some((instance, values, prefix)) = pending.pop() {
        if let Some(schema) = &instance.chart.schema {
            weight += 4 * schema.weight();
            let found = meter
                .reserve(weight)
                .and_then(|()| schema.problems(instance.chart, &values, host, meter));
            let faulty = |error: gotemplate::Error| {
                let place = format_args!("values.schema.json of {}: ", instance.metadata.name);
                Error::metered(&error.after(place), Error::Schema)
            };
            problems.extend(
                found.map_err(faulty)?.into_iter().map(|problem| format!("{prefix}{problem}")),
            );
        }
        for child in instance.children.iter().rev() {
            if let Some(Value::Map(section)) = values.get(&child.metadata.name) {
                pending.push((child, section, format!("{prefix}.{}", child.metadata.name)));
            }
        }
    }
    if problems.is_empty() {
        return Ok(());
    }
    let listed: String =
        problems.iter().take(MAX_PROBLEMS).map(|problem| format!("\n  .Values{problem}")).collect();
    let more = if problems.len() > MAX_PROBLEMS { "\n  and more" } else { "" };
    Err(Error::Schema(format!("the values do not meet values.schema.json:{listed}{more}")))
}
