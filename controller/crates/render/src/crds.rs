//! The files in `crds/`, which are not templates.

use std::collections::BTreeSet;

use gotemplate::{Meter, Str};

use crate::chart::Instance;
use crate::yaml::{self, Fields};
use crate::{Chart, Error, MAX_CHART_BYTES};

/// The most that the name of an API takes, with its copies.
const API_BYTES: usize = 1024;

/// A file in `crds/`. These are most of some charts, so it shares the chart's memory.
#[derive(Clone, Debug)]
pub struct CrdFile {
    /// The path as Helm gives it, such as `web/charts/db/crds/backup.yaml`.
    pub path: String,
    data: Str,
}

impl CrdFile {
    /// The YAML text.
    pub fn text(&self) -> &str {
        yaml::utf8(&self.data).expect("the render has checked it")
    }
}

/// The CRD files of a chart, then those of its enabled subcharts.
pub(crate) fn collect(root: &Instance<'_>) -> Result<Vec<CrdFile>, Error> {
    let (mut files, mut bytes) = (Vec::new(), 0);
    let mut pending = vec![(root, root.metadata.name.clone())];
    while let Some((instance, folder)) = pending.pop() {
        for (name, data) in instance.chart.files.iter().filter(|(name, _)| is_crd_file(name)) {
            let path = format!("{folder}/{name}");
            // Aliases can repeat a subchart's files.
            bytes += path.len() + data.len() + size_of::<CrdFile>();
            if bytes > MAX_CHART_BYTES {
                return Err(Error::Chart(format!(
                    "the files in crds/ exceed {} MiB",
                    MAX_CHART_BYTES >> 20
                )));
            }
            yaml::utf8(data).map_err(|error| Error::within(&path, error))?;
            files.push(CrdFile { path, data: data.clone() });
        }
        let children = instance.children.iter().rev();
        pending.extend(
            children.map(|child| (child, format!("{folder}/charts/{}", child.metadata.name))),
        );
    }
    Ok(files)
}

fn is_crd_file(name: &[u8]) -> bool {
    let extension = name.rsplit(|&b| b == b'.').next().unwrap_or_default();
    name.starts_with(b"crds/")
        && ["yaml", "yml", "json"]
            .iter()
            .any(|known| extension.eq_ignore_ascii_case(known.as_bytes()))
}

/// The `group/version` and `group/version/Kind` names that discovery lists once the enabled charts' CRDs are installed.
pub(crate) fn served_apis(
    instance: &Instance<'_>,
    meter: &Meter,
) -> Result<BTreeSet<String>, Error> {
    let chart = instance.chart;
    let mut apis = match chart.crd_apis.get() {
        Some(known) => known,
        None => read_apis(chart, meter).map(|read| chart.crd_apis.get_or_init(|| read))?,
    }
    .clone();
    meter
        .work(8 * apis.len())
        .and_then(|()| meter.hold(apis.len() * API_BYTES))
        .map_err(Error::template)?;
    for child in &instance.children {
        apis.extend(served_apis(child, meter).map_err(|error| match error {
            Error::OverBudget(..) => error,
            _ => Error::within(format!("charts/{}", child.metadata.name), error),
        })?);
    }
    Ok(apis)
}

fn read_apis(chart: &Chart, meter: &Meter) -> Result<BTreeSet<String>, Error> {
    let (mut apis, mut allowed) = (BTreeSet::new(), Ok(()));
    for (name, data) in chart.files.iter().filter(|(name, _)| is_crd_file(name)) {
        let read = yaml::documents(data, |document| {
            allowed = meter
                .work(document.weight() / 64)
                .and_then(|()| meter.reserve(apis.len() * API_BYTES));
            match allowed {
                Ok(()) => add_apis(&document.root().fields("an object")?, &mut apis),
                Err(_) => Err(document.root().error("over budget")),
            }
        });
        allowed.clone().map_err(Error::template)?;
        read.map_err(|error| Error::within(name.to_string(), error))?;
    }
    Ok(apis)
}

fn add_apis(object: &Fields<'_>, apis: &mut BTreeSet<String>) -> Result<(), yaml::Error> {
    match object.text("kind")?.as_str() {
        "CustomResourceDefinition" => {
            let spec = object.nested("spec")?;
            let (group, kind) = (spec.text("group")?, spec.nested("names")?.text("kind")?);
            for version in spec.list("versions", |version| version.fields("a version"))? {
                let name = version.text("name")?;
                // The API server refuses longer names, and repeating them for each version could fill memory.
                if version.flag("served")? && group.len() + name.len() + kind.len() <= 253 + 63 + 63
                {
                    apis.extend([format!("{group}/{name}"), format!("{group}/{name}/{kind}")]);
                }
            }
            Ok(())
        }
        kind if kind.ends_with("List") => object
            .list("items", |item| item.fields("an item"))?
            .iter()
            .try_for_each(|item| add_apis(item, apis)),
        _ => Ok(()),
    }
}
