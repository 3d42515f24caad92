//! Checks the combined values against the schemas of a chart and its enabled subcharts.

use gotemplate::{Map, Meter, Value};

use crate::chart::Instance;
use crate::schema::MAX_PROBLEMS;
use crate::{Error, Host};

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
            let file = |path: &str| instance.chart.file(path).map(<[u8]>::to_vec);
            let found =
                meter.reserve(weight).and_then(|()| schema.problems(file, &values, host, meter));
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
