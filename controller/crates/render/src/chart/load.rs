//! Sorting a list of files into a chart and its subcharts, within one quota for them all.

use std::collections::{BTreeMap, HashMap};

use gotemplate::Str;

use super::metadata::Lock;
use super::template::{Template, is_partial};
use super::{Chart, MAX_CHART_BYTES, MAX_CHARTS, MAX_FILE_BYTES, MAX_FILES, Metadata, archive};
use crate::yaml::{self, Document, Fields};
use crate::{Error, Values, values};

/// How deep subcharts may nest.
const MAX_NESTING: usize = 20;
const MAX_PATH_BYTES: usize = 1024;

/// What a chart and all of its subcharts have used so far.
#[derive(Default)]
pub(super) struct Quota {
    bytes: usize,
    files: usize,
    charts: usize,
    parsed_bytes: usize,
}

impl Quota {
    pub(super) fn bytes_left(&self) -> usize {
        MAX_CHART_BYTES.saturating_sub(self.bytes)
    }

    pub(super) fn take_bytes(&mut self, bytes: usize) -> Result<(), Error> {
        take(&mut self.bytes, bytes, MAX_CHART_BYTES, || {
            format!("{} MiB unpacked", MAX_CHART_BYTES >> 20)
        })
    }

    /// Counts a file, and cuts its byte order mark.
    pub(super) fn admit(&mut self, name: Str, data: Str) -> Result<(Str, Str), Error> {
        take(&mut self.files, 1, MAX_FILES, || format!("{MAX_FILES} files"))?;
        if name.len() > MAX_PATH_BYTES {
            return Err(Error::Chart(format!(
                "a file's path is longer than {MAX_PATH_BYTES} bytes"
            )));
        }
        if data.len() > MAX_FILE_BYTES {
            return Err(Error::Chart(format!(
                "{name} is larger than {} MiB",
                MAX_FILE_BYTES >> 20
            )));
        }
        Ok((name, if data.starts_with("\u{feff}".as_bytes()) { data.slice(3..) } else { data }))
    }

    fn take_parsed(&mut self, bytes: usize) -> Result<(), Error> {
        let limit = || format!("{} MiB of parsed values and metadata", values::MAX_BYTES >> 20);
        take(&mut self.parsed_bytes, bytes, values::MAX_BYTES, limit)
    }

    /// About the bytes that what was counted holds in memory.
    pub(super) fn weight(&self) -> usize {
        self.bytes + self.parsed_bytes + 128 * self.files
    }
}

fn take(
    used: &mut usize,
    more: usize,
    most: usize,
    limit: impl Fn() -> String,
) -> Result<(), Error> {
    *used = used.saturating_add(more);
    if *used > most {
        Err(Error::Chart(format!("the chart with its subcharts exceeds {}", limit())))
    } else {
        Ok(())
    }
}

/// Builds the chart whose files these are. `depth` counts the charts around it.
pub(super) fn assemble(
    all: Vec<(Str, Str)>,
    depth: usize,
    quota: &mut Quota,
) -> Result<Chart, Error> {
    take(&mut quota.charts, 1, MAX_CHARTS, || format!("{MAX_CHARTS} charts"))?;
    if depth > MAX_NESTING {
        return Err(Error::Chart(format!("subcharts are nested more than {MAX_NESTING} deep")));
    }
    let mut chart = describe(&all, quota)?;
    let is_v1 = chart.metadata.api_version == "v1";
    let mut subcharts = BTreeMap::<Str, Vec<(Str, Str)>>::new();
    for (name, data) in &all {
        match name.as_bytes() {
            b"Chart.yaml" => {}
            b"requirements.yaml" if !is_v1 => {}
            b"Chart.lock" | b"requirements.lock" => {
                chart.lock = Some(read_fields(&name.to_text(), data, quota, Lock::read)?);
                chart
                    .files
                    .extend((is_v1 && *name != "Chart.lock").then(|| (name.clone(), data.clone())));
            }
            b"values.yaml" => {
                chart.values = Values::default();
                chart
                    .values
                    .merge_yaml(data)
                    .map_err(|error| Error::within("values.yaml", error))?;
                quota.take_parsed(chart.values.weight())?;
            }
            b"values.schema.json" => chart.schema = Some(crate::schema::Schema::new(data.clone())),
            path if path.starts_with(b"templates/") => {
                chart.templates.push(Template::new(name.to_string(), data.clone()))
            }
            path => match path.strip_prefix(b"charts/").filter(|_| !path.ends_with(b".prov")) {
                None => chart.files.push((name.clone(), data.clone())),
                Some([b'_' | b'.', ..]) => {}
                Some(path) => {
                    let (entry, inner) =
                        path.split_at(memchr::memchr(b'/', path).unwrap_or(path.len()));
                    let inner = name.share(inner.get(1..).unwrap_or_default());
                    subcharts.entry(name.share(entry)).or_default().push((inner, data.clone()));
                }
            },
        }
    }
    for (entry, files) in subcharts {
        let files = match (entry.ends_with(b".tgz"), files.as_slice()) {
            (true, [(inner, data), ..]) if inner.is_empty() => archive::unpack(data, quota),
            (true, _) => Err(Error::Chart("a folder cannot be named like an archive".into())),
            (false, _) => Ok(files),
        };
        let subchart = files.and_then(|files| assemble(files, depth + 1, quota));
        chart
            .subcharts
            .push(subchart.map_err(|error| Error::within(format!("charts/{entry}"), error))?);
    }
    chart.all_files = all;
    Ok(chart)
}

/// Lets identical partials share one parsed form. Subcharts often each bring a copy of the same library chart.
pub(super) fn share_partials(chart: &mut Chart, seen: &mut HashMap<String, Template>) {
    for template in chart.templates.iter_mut().filter(|template| is_partial(template.name())) {
        match seen.get(template.name()) {
            Some(earlier) if earlier.text() == template.text() => *template = earlier.clone(),
            _ => _ = seen.insert(template.name().into(), template.clone()),
        }
    }
    chart.subcharts.iter_mut().for_each(|subchart| share_partials(subchart, seen));
}

/// A chart with only its metadata.
fn describe(files: &[(Str, Str)], quota: &mut Quota) -> Result<Chart, Error> {
    let parsed_before = quota.parsed_bytes;
    let find = |wanted: &str| files.iter().rfind(|(name, _)| *name == wanted);
    let chart_yaml =
        find("Chart.yaml").ok_or_else(|| Error::Chart("Chart.yaml is missing".into()))?;
    let requirements = find("requirements.yaml").map(|(_, data)| data.as_bytes());
    let (metadata, lists_dependencies) = read_metadata(&chart_yaml.1, requirements, quota)?;
    metadata.validate().map_err(|problem| Error::within("Chart.yaml", Error::Chart(problem)))?;
    Ok(Chart::empty(metadata, lists_dependencies, quota.parsed_bytes - parsed_before))
}

impl Metadata {
    /// Reads `Chart.yaml` as loading the chart would, for a caller that has yet to fetch the dependencies. A list of
    /// them in `requirements.yaml` replaces that of `Chart.yaml`. Names and versions are checked only by loading.
    pub fn parse(chart_yaml: &[u8], requirements_yaml: Option<&[u8]>) -> Result<Metadata, Error> {
        read_metadata(chart_yaml, requirements_yaml, &mut Quota::default())
            .map(|(metadata, _)| metadata)
    }
}

impl Lock {
    /// Reads a lock file as loading the chart would. An error starts with `name`.
    pub fn parse(name: &str, text: &[u8]) -> Result<Lock, Error> {
        read_fields(name, text, &mut Quota::default(), Lock::read)
    }
}

/// The metadata, and whether either file holds a list of dependencies, even an empty one.
fn read_metadata(
    chart_yaml: &[u8],
    requirements_yaml: Option<&[u8]>,
    quota: &mut Quota,
) -> Result<(Metadata, bool), Error> {
    let (mut metadata, mut lists) = read_fields("Chart.yaml", chart_yaml, quota, |fields| {
        let mut metadata = Metadata::read(fields)?;
        let lists = metadata.read_dependencies(fields)?;
        Ok((metadata, lists))
    })?;
    if let Some(text) = requirements_yaml {
        let read = |fields: &Fields<'_>| metadata.read_dependencies(fields);
        lists = read_fields("requirements.yaml", text, quota, read)?.or(lists);
    }
    Ok((metadata, lists == Some(true)))
}

fn read_fields<T>(
    name: &str,
    data: &[u8],
    quota: &mut Quota,
    read: impl FnOnce(&Fields<'_>) -> Result<T, yaml::Error>,
) -> Result<T, Error> {
    let in_file = |error| Error::within(name, error);
    let document = Document::parse(data).map_err(in_file)?;
    quota.take_parsed(document.weight())?;
    document.check().and_then(|()| read(&document.root().fields("the file")?)).map_err(in_file)
}
