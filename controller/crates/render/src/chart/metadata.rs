//! `Chart.yaml`, `Chart.lock` and the `requirements` files that stand in for them in a v1 chart.

use std::collections::{BTreeMap, HashSet};
use std::ops::Not;

use serde::Serialize;

use crate::semver::Version;
use crate::yaml::{self, Fields, Node};

const MAX_NAME_BYTES: usize = 255;

/// The contents of `Chart.yaml`. Serializes as in a Helm release record.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    /// The chart's name.
    pub name: String,
    /// The project's home page.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub home: String,
    /// Where its source code is.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<String>,
    /// The chart's version.
    pub version: String,
    /// One sentence about it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// Words to find it by.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub keywords: Vec<String>,
    /// Who looks after it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub maintainers: Vec<Maintainer>,
    /// The address of an icon.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub icon: String,
    /// `v1` or `v2`.
    pub api_version: String,
    /// Unused by Helm, but visible to templates.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub condition: String,
    /// Unused by Helm, but visible to templates.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub tags: String,
    /// The version of the application inside.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub app_version: String,
    /// Whether its authors have given it up.
    #[serde(skip_serializing_if = "Not::not")]
    pub deprecated: bool,
    /// Free-form notes for other tools. Templates can tell an empty map from none.
    #[serde(skip_serializing_if = "has_no_entries")]
    pub annotations: Option<BTreeMap<String, String>>,
    /// The range of Kubernetes versions that it supports.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub kube_version: String,
    /// The subcharts that it lists.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dependencies: Vec<Dependency>,
    /// `application`, `library` or empty.
    #[serde(rename = "type", skip_serializing_if = "String::is_empty")]
    pub chart_type: String,
}

/// An entry of `maintainers`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Maintainer {
    /// A person or an organisation.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Their mail address.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub email: String,
    /// Their web address.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub url: String,
}

/// An entry of `dependencies`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Dependency {
    /// The subchart's name.
    pub name: String,
    /// The range that its version should be in.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub version: String,
    /// Where it was published.
    pub repository: String,
    /// Comma-separated paths of values that switch it on or off.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub condition: String,
    /// Keys under the value `tags` that switch it on or off.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// Set once conditions and tags have been applied.
    #[serde(skip_serializing_if = "Not::not")]
    pub enabled: bool,
    /// Names of exports, or maps with `child` and `parent`.
    #[serde(rename = "import-values", skip_serializing_if = "Vec::is_empty")]
    pub import_values: Vec<serde_json::Value>,
    /// Another name to use it under.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub alias: String,
}

/// The contents of `Chart.lock` or `requirements.lock`. Serializes as in a Helm release record.
#[derive(Serialize)]
pub struct Lock {
    generated: String,
    digest: String,
    /// The dependencies, each at the exact version that was chosen for it.
    pub dependencies: Vec<Dependency>,
}

impl Metadata {
    pub(super) fn read(fields: &Fields<'_>) -> Result<Self, yaml::Error> {
        let text = |name| fields.text(name).map(printable);
        let api_version = fields.text("apiVersion")?;
        Ok(Metadata {
            name: text("name")?,
            home: text("home")?,
            sources: texts(fields, "sources")?,
            version: fields.text("version")?,
            description: text("description")?,
            keywords: texts(fields, "keywords")?,
            maintainers: fields.list("maintainers", Maintainer::read)?,
            icon: text("icon")?,
            api_version: if api_version.is_empty() { "v1".into() } else { api_version },
            condition: text("condition")?,
            tags: text("tags")?,
            app_version: text("appVersion")?,
            deprecated: fields.flag("deprecated")?,
            annotations: fields.present("annotations").and(Some(fields.text_map("annotations")?)),
            kube_version: text("kubeVersion")?,
            dependencies: Vec::new(),
            chart_type: fields.text("type")?,
        })
    }

    /// Takes the dependencies from `Chart.yaml` or `requirements.yaml`. If the key is there, says whether it holds a
    /// list.
    pub(super) fn read_dependencies(
        &mut self,
        fields: &Fields<'_>,
    ) -> Result<Option<bool>, yaml::Error> {
        let Some(list) = fields.get("dependencies") else { return Ok(None) };
        self.dependencies = fields.list("dependencies", Dependency::read)?;
        Ok(Some(!list.is_null()))
    }

    pub(super) fn validate(&self) -> Result<(), String> {
        // Names are repeated in the path of every file.
        let names =
            self.dependencies.iter().flat_map(|dependency| [&dependency.name, &dependency.alias]);
        if names.chain([&self.name]).any(|name| name.len() > MAX_NAME_BYTES) {
            return Err(format!("a name or alias is longer than {MAX_NAME_BYTES} bytes"));
        }
        if self.dependencies.len() > super::MAX_CHARTS {
            return Err(format!("more than {} dependencies are listed", super::MAX_CHARTS));
        }
        if matches!(&*self.name, "" | "." | "..") || self.name.contains('/') {
            return Err(format!("{:?} is not a valid chart name", self.name));
        }
        if Version::parse(&self.version).is_err() {
            return Err(format!("version {:?} is not a semantic version", self.version));
        }
        if !matches!(&*self.chart_type, "" | "application" | "library") {
            return Err("type must be application or library".into());
        }
        let mut keys = HashSet::new();
        for dependency in &self.dependencies {
            if !dependency
                .alias
                .bytes()
                .all(|b| b.is_ascii_alphanumeric() || b == b'_' || b == b'-')
            {
                return Err(format!(
                    "the alias {:?} may hold only letters, digits, - and _",
                    dependency.alias
                ));
            }
            if !keys.insert(dependency.key()) {
                return Err(format!(
                    "two dependencies are both called {:?}; give one of them another alias",
                    dependency.key()
                ));
            }
        }
        Ok(())
    }
}

impl Maintainer {
    fn read(node: Node<'_>) -> Result<Self, yaml::Error> {
        let fields = entry(node, "a maintainer")?;
        let text = |name| fields.text(name).map(printable);
        Ok(Maintainer { name: text("name")?, email: text("email")?, url: text("url")? })
    }
}

impl Dependency {
    fn read(node: Node<'_>) -> Result<Self, yaml::Error> {
        let fields = entry(node, "a dependency")?;
        let text = |name| fields.text(name).map(printable);
        Ok(Dependency {
            name: text("name")?,
            version: text("version")?,
            repository: text("repository")?,
            condition: text("condition")?,
            tags: texts(&fields, "tags")?,
            enabled: fields.flag("enabled")?,
            import_values: fields.list("import-values", Node::to_json)?,
            alias: fields.text("alias")?,
        })
    }
}

impl Lock {
    pub(super) fn read(fields: &Fields<'_>) -> Result<Self, yaml::Error> {
        // Helm cannot read a record in which this is not a time.
        let generated = match fields.present("generated") {
            None => "0001-01-01T00:00:00Z".into(),
            Some(node) => match node.text("generated")? {
                time if yaml::is_rfc3339(&time) => time.into_owned(),
                _ => {
                    return Err(node.error("generated must be a time such as 2025-01-31T12:00:00Z"));
                }
            },
        };
        let unless_null =
            |node: Node<'_>| (!node.is_null()).then(|| Dependency::read(node)).transpose();
        let dependencies =
            fields.list("dependencies", unless_null)?.into_iter().flatten().collect();
        Ok(Lock { generated, digest: fields.text("digest")?, dependencies })
    }
}

fn has_no_entries(map: &Option<BTreeMap<String, String>>) -> bool {
    map.as_ref().is_none_or(BTreeMap::is_empty)
}

fn entry<'d>(node: Node<'d>, what: &str) -> Result<Fields<'d>, yaml::Error> {
    if node.is_null() {
        Err(node.error(format!("{what} must not be empty")))
    } else {
        node.fields(what)
    }
}

fn texts(fields: &Fields<'_>, name: &str) -> Result<Vec<String>, yaml::Error> {
    fields.list(name, |node| Ok(printable(node.text(name)?.into_owned())))
}

/// Helm turns each white space character into a space, and drops what cannot be printed.
fn printable(text: String) -> String {
    if text.bytes().all(|b| (b' '..=b'~').contains(&b)) {
        return text;
    }
    let spaced = text.chars().map(|c| if c.is_whitespace() { ' ' } else { c });
    spaced.filter(|&c| gotemplate::unicode::is_print(c)).collect()
}
