//! A loaded chart: immutable, and shared by every render.

mod archive;
pub(crate) mod coalesce;
mod ignore;
mod instance;
mod load;
mod metadata;
mod record;
mod template;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::OnceLock;

use gotemplate::Str;

pub use self::ignore::{Ignore, path_matches};
pub(crate) use self::instance::{Instance, in_range};
use self::load::Quota;
pub use self::metadata::{Dependency, Lock, Maintainer, Metadata};
pub(crate) use self::template::{Template, is_partial};
use crate::schema::Schema;
use crate::{Error, Values};

/// The largest file that a chart may hold, as in Helm.
pub const MAX_FILE_BYTES: usize = 5 << 20;
/// The most bytes that a chart may unpack to, with its subcharts.
pub const MAX_CHART_BYTES: usize = 100 << 20;
/// The most files that a chart may hold, with its subcharts.
pub const MAX_FILES: usize = 50_000;
const MAX_CHARTS: usize = 1000;

/// A file of a chart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct File {
    /// The path from the chart's folder, with `/` between its parts.
    pub name: String,
    /// The contents.
    pub data: Vec<u8>,
}

/// A chart with its subcharts. Its values are parsed when it is loaded, and each template and schema on first use.
pub struct Chart {
    metadata: Metadata,
    /// Helm applies the conditions of subcharts' own dependencies only below a chart that has a list of them.
    lists_dependencies: bool,
    /// About the bytes that a copy of the metadata takes.
    metadata_bytes: usize,
    lock: Option<Lock>,
    values: Values,
    pub(crate) schema: Option<Schema>,
    pub(crate) templates: Vec<Template>,
    /// What `.Files` holds.
    pub(crate) files: Vec<(Str, Str)>,
    /// The APIs that its own `crds/` define, read on first use.
    pub(crate) crd_apis: OnceLock<BTreeSet<String>>,
    all_files: Vec<(Str, Str)>,
    subcharts: Vec<Chart>,
    /// Of the whole tree, without templates. Zero in a subchart.
    loaded_bytes: usize,
}

impl Chart {
    /// Loads a packaged chart.
    pub fn from_archive(archive: &[u8]) -> Result<Chart, Error> {
        let mut quota = Quota::default();
        Chart::root(archive::unpack(archive, &mut quota)?, quota)
    }

    /// Loads a chart from the files of its folder, which the caller has filtered with [`Ignore`].
    pub fn from_files(files: Vec<File>) -> Result<Chart, Error> {
        let mut quota = Quota::default();
        let admit = |file: File| {
            quota.take_bytes(file.name.len() + file.data.len())?;
            quota.admit(file.name.into(), file.data.into())
        };
        Chart::root(files.into_iter().map(admit).collect::<Result<_, _>>()?, quota)
    }

    /// The contents of `Chart.yaml`.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// The file at this path from the chart's folder.
    pub fn file(&self, path: &str) -> Option<&[u8]> {
        self.all_files.iter().rfind(|(name, _)| *name == path).map(|(_, data)| data.as_bytes())
    }

    /// About the bytes that it holds in memory, once it has been rendered.
    pub fn weight(&self) -> usize {
        self.loaded_bytes
            + self.templates.iter().map(Template::weight).sum::<usize>()
            + self.schema.as_ref().map_or(0, Schema::weight)
            + self.subcharts.iter().map(Chart::weight).sum::<usize>()
    }

    /// Fails for a chart that loads, but that Helm would not install.
    pub(crate) fn check_installable(&self) -> Result<(), Error> {
        if self.metadata.chart_type == "library" {
            return Err(Error::Chart("a library chart cannot be installed".into()));
        }
        let listed = self.metadata.dependencies.iter().map(|dependency| dependency.name.as_str());
        let missing: Vec<_> = listed
            .filter(|name| !self.subcharts.iter().any(|c| c.metadata.name == *name))
            .collect();
        if missing.is_empty() {
            return Ok(());
        }
        let missing = missing.join(", ");
        Err(Error::Chart(format!(
            "dependencies are missing from charts/ (run `helm dependency build`): {missing}"
        )))
    }

    fn root(files: Vec<(Str, Str)>, mut quota: Quota) -> Result<Chart, Error> {
        let mut chart = load::assemble(files, 0, &mut quota)?;
        load::share_partials(&mut chart, &mut <_>::default());
        match chart.metadata.api_version.as_str() {
            "v1" | "v2" => Ok(Chart { loaded_bytes: quota.weight(), ..chart }),
            other => Err(Error::Chart(format!(
                "Chart.yaml: apiVersion {other:?} is not supported; use v1 or v2"
            ))),
        }
    }

    fn empty(metadata: Metadata, lists_dependencies: bool, metadata_bytes: usize) -> Chart {
        Chart {
            metadata,
            lists_dependencies,
            metadata_bytes,
            lock: None,
            values: Values::default(),
            schema: None,
            templates: Vec::new(),
            files: Vec::new(),
            crd_apis: OnceLock::new(),
            all_files: Vec::new(),
            subcharts: Vec::new(),
            loaded_bytes: 0,
        }
    }
}

impl fmt::Debug for Chart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Chart({} {})", self.metadata.name, self.metadata.version)
    }
}
