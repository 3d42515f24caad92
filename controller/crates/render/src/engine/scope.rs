//! Builds the `.` that each chart's files start with.

use gotemplate::{List, Map, MapType, Meter, Result, Str, Value};

use super::capabilities::Cluster;
use super::{files, values};
use crate::chart::{Instance, Template, is_partial};
use crate::{Dependency, Maintainer, Metadata, Request, json};

/// A file to parse and perhaps run.
pub(super) struct Job<'a> {
    /// Such as `web/charts/db/templates/service.yaml`.
    pub path: String,
    /// The number of slashes in `path`.
    pub depth: usize,
    pub template: &'a Template,
    base_path: Str,
    /// Shared by all the files of a chart, each of which sees what earlier ones set in it.
    scope: Map,
}

impl Job<'_> {
    /// Points `.Template` at this file, and gives its `.`.
    pub fn enter(&self) -> Value {
        let template = Map::from_iter([
            ("BasePath", (&self.base_path).into()),
            ("Name", self.path.as_str().into()),
        ]);
        self.scope.insert("Template", template.with_type(&values::TYPE));
        self.scope.with_type(&values::TYPE).into()
    }
}

/// The files of every chart in the tree, subcharts before their parent.
pub(super) fn jobs<'a>(
    root: &Instance<'a>,
    values: &Map,
    request: &Request<'_>,
    cluster: &Cluster,
    meter: &Meter,
) -> Result<Vec<Job<'a>>> {
    let release = Map::from_iter([
        ("IsInstall", Value::Bool(!request.is_upgrade)),
        ("IsUpgrade", Value::Bool(request.is_upgrade)),
        ("Name", request.name.into()),
        ("Namespace", request.namespace.into()),
        ("Revision", Value::Int(request.revision.into())),
        ("Service", "Helm".into()),
    ]);
    let mut builder =
        Builder { release, capabilities: cluster.to_value(), meter, jobs: Vec::new() };
    builder.chart(root, &root.metadata.name, values, true)?;
    Ok(builder.jobs)
}

struct Builder<'a, 'm> {
    release: Map,
    capabilities: Value,
    meter: &'m Meter,
    jobs: Vec<Job<'a>>,
}

impl<'a> Builder<'a, '_> {
    fn chart(
        &mut self,
        node: &Instance<'a>,
        path: &str,
        values: &Map,
        is_root: bool,
    ) -> Result<Map> {
        self.meter
            .work(node.chart.files.len() + node.chart.templates.len() + node.children.len())?;
        let subcharts = Map::new();
        for child in &node.children {
            let name = child.metadata.name.as_str();
            let values = values::table(values, name.as_bytes()).unwrap_or_default();
            subcharts
                .insert(name, self.chart(child, &format!("{path}/charts/{name}"), &values, false)?);
        }
        let scope = Map::from_iter([
            ("Capabilities", self.capabilities.clone()),
            ("Chart", chart(&node.metadata, is_root)),
            ("Files", files::to_value(&node.chart.files)),
            ("Release", self.release.clone().into()),
            ("Subcharts", subcharts.into()),
            ("Values", values.with_type(&values::TYPE).into()),
        ]);

        let is_library = node.metadata.chart_type.eq_ignore_ascii_case("library");
        let base_path = Str::from(format!("{path}/templates"));
        for template in node
            .chart
            .templates
            .iter()
            .filter(|template| !is_library || is_partial(template.name()))
        {
            let path = [path, "/", template.name()].concat();
            self.meter.hold(size_of::<Job<'_>>() + path.len())?;
            let depth = path.bytes().filter(|byte| *byte == b'/').count();
            self.jobs.push(Job {
                path,
                depth,
                template,
                base_path: base_path.clone(),
                scope: scope.clone(),
            });
        }
        self.meter.reserve(0).map(|()| scope)
    }
}

/// `.Chart`: a map with every field of Helm's struct under its Go name, empty or not.
fn chart(metadata: &Metadata, is_root: bool) -> Value {
    let annotations = metadata.annotations.as_ref().map_or_else(Map::nil, |annotations| {
        annotations.iter().map(|(key, value)| (key.as_str(), text(value))).collect()
    });
    record([
        ("APIVersion", text(&metadata.api_version)),
        ("Annotations", annotations.with_type(MapType::STRINGS).into()),
        ("AppVersion", text(&metadata.app_version)),
        ("Condition", text(&metadata.condition)),
        ("Dependencies", list(&metadata.dependencies, dependency)),
        ("Deprecated", metadata.deprecated.into()),
        ("Description", text(&metadata.description)),
        ("Home", text(&metadata.home)),
        ("Icon", text(&metadata.icon)),
        ("IsRoot", is_root.into()),
        ("Keywords", list(&metadata.keywords, |keyword| text(keyword))),
        ("KubeVersion", text(&metadata.kube_version)),
        ("Maintainers", list(&metadata.maintainers, maintainer)),
        ("Name", text(&metadata.name)),
        ("Sources", list(&metadata.sources, |source| text(source))),
        ("Tags", text(&metadata.tags)),
        ("Type", text(&metadata.chart_type)),
        ("Version", text(&metadata.version)),
    ])
}

fn maintainer(maintainer: &Maintainer) -> Value {
    record([
        ("Email", text(&maintainer.email)),
        ("Name", text(&maintainer.name)),
        ("URL", text(&maintainer.url)),
    ])
}

fn dependency(dependency: &Dependency) -> Value {
    // By now each import has been rewritten as a map of strings.
    let import = |entry: &serde_json::Value| match json::serde_to_value(entry) {
        Value::Map(paths) => paths.with_type(MapType::STRINGS).into(),
        other => other,
    };
    record([
        ("Alias", text(&dependency.alias)),
        ("Condition", text(&dependency.condition)),
        ("Enabled", dependency.enabled.into()),
        ("ImportValues", list(&dependency.import_values, import)),
        ("Name", text(&dependency.name)),
        ("Repository", text(&dependency.repository)),
        ("Tags", list(&dependency.tags, |tag| text(tag))),
        ("Version", text(&dependency.version)),
    ])
}

fn record<const N: usize>(fields: [(&str, Value); N]) -> Value {
    Map::from_iter(fields).into()
}

fn list<T>(items: &[T], each: impl Fn(&T) -> Value) -> Value {
    items.iter().map(each).collect::<List>().into()
}

fn text(text: &str) -> Value {
    text.into()
}
