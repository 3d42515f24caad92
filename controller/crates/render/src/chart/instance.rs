//! A chart as one release uses it: subcharts under their aliases, the disabled ones gone, values imported.

use std::borrow::Cow;
use std::cell::Cell;

use gotemplate::{Map, Meter, Result, Value};
use serde_json::Value as Json;

use super::coalesce::{self, Nulls};
use super::{Chart, Dependency, Metadata};
use crate::Values;
use crate::data::MAX_DEPTH;
use crate::semver::{Range, Version};

/// What one use of a chart, and each of its files, is taken to cost in a render.
const INSTANCE_BYTES: usize = 8192;
const FILE_BYTES: usize = 256;

pub(crate) struct Instance<'c> {
    pub chart: &'c Chart,
    /// The name is the alias, and only enabled dependencies are listed, under their aliases.
    pub metadata: Cow<'c, Metadata>,
    pub children: Vec<Instance<'c>>,
    /// Replaces the chart's own defaults once the subcharts' have been gathered into them.
    gathered: Option<Map>,
}

/// Counts the memory that resolving a tree of charts uses. Aliases multiply subcharts, so the loader's limit is not
/// enough.
struct Allowance<'a> {
    meter: &'a Meter,
    bytes: Cell<usize>,
}

impl<'c> Instance<'c> {
    pub(crate) fn resolve(chart: &'c Chart, values: &Values, meter: &Meter) -> Result<Self> {
        let allowance = Allowance { meter, bytes: Cell::new(0) };
        let mut root = Instance::as_loaded(chart, &allowance)?;
        if chart.lists_dependencies {
            root.choose_children(&values.to_map(meter)?, "", &allowance)?;
        }
        root.gather_defaults(meter)?;
        Ok(root)
    }

    /// A fresh copy of the default values.
    pub(crate) fn defaults(&self, meter: &Meter) -> Result<Map> {
        match &self.gathered {
            Some(gathered) => coalesce::copy(gathered, meter),
            None => self.chart.values.to_map(meter),
        }
    }

    pub(crate) fn has_child(&self, name: &[u8]) -> bool {
        self.children.iter().any(|child| child.metadata.name.as_bytes() == name)
    }

    fn as_loaded(chart: &'c Chart, allowance: &Allowance<'_>) -> Result<Self> {
        allowance.bytes.update(|bytes| {
            bytes + INSTANCE_BYTES + chart.metadata_bytes + FILE_BYTES * chart.all_files.len()
        });
        allowance.meter.reserve(allowance.bytes.get())?;
        let children = chart.subcharts.iter().map(|chart| Instance::as_loaded(chart, allowance));
        let children = children.collect::<Result<_>>()?;
        Ok(Instance { chart, metadata: Cow::Borrowed(&chart.metadata), children, gathered: None })
    }

    /// Applies aliases, tags and conditions. `outer` holds the root's values, and `prefix` leads to this chart's.
    fn choose_children(
        &mut self,
        outer: &Map,
        prefix: &str,
        allowance: &Allowance<'_>,
    ) -> Result<()> {
        let (chart, meter) = (self.chart, allowance.meter);
        let listed = &chart.metadata.dependencies;
        let mut is_listed = vec![false; chart.subcharts.len()];
        let mut chosen = Vec::new();
        for dependency in listed {
            meter.work(
                16 * chart.subcharts.len() + dependency.condition.len() * (1 + prefix.len()),
            )?;
            let accepted = chart
                .subcharts
                .iter()
                .enumerate()
                .filter(|(_, subchart)| dependency.accepts(subchart));
            let accepted: Vec<_> =
                accepted.inspect(|(index, _)| is_listed[*index] = true).collect();
            if let Some((_, subchart)) = accepted.first() {
                let mut child = Instance::as_loaded(subchart, allowance)?;
                if !dependency.alias.is_empty() {
                    child.metadata.to_mut().name.clone_from(&dependency.alias);
                }
                chosen.push(child);
            }
        }
        let mut is_listed = is_listed.into_iter();
        self.children.retain(|_| is_listed.next() == Some(false));
        self.children.extend(chosen);

        // Even for a subchart, Helm lays the defaults under the root's values. That is how its own `tags` count.
        let values = coalesce::copy(outer, meter)?;
        coalesce::add_defaults(&values, self, Nulls::Delete, meter)?;
        let (enabled, disabled): (Vec<_>, Vec<_>) =
            listed.iter().partition(|dependency| dependency.is_enabled(&values, prefix));
        self.children.retain(|child| {
            !disabled.iter().any(|dependency| dependency.key() == child.metadata.name)
        });
        self.metadata.to_mut().dependencies = enabled
            .into_iter()
            .map(|dependency| Dependency {
                name: dependency.key().into(),
                enabled: true,
                ..dependency.clone()
            })
            .collect();

        self.children.iter_mut().filter(|child| child.chart.lists_dependencies).try_for_each(
            |child| {
                child.choose_children(
                    &values,
                    &format!("{prefix}{}.", child.metadata.name),
                    allowance,
                )
            },
        )
    }

    /// Makes each chart's defaults include its subcharts' and what it imports from them, deepest chart first.
    fn gather_defaults(&mut self, meter: &Meter) -> Result<()> {
        self.children.iter_mut().try_for_each(|child| child.gather_defaults(meter))?;
        if self.metadata.dependencies.is_empty() {
            return Ok(());
        }
        let mut defaults = Map::new();
        coalesce::add_defaults(&defaults, self, Nulls::Keep, meter)?;
        let imported = Map::new();
        for dependency in &mut self.metadata.to_mut().dependencies {
            let imports: Vec<_> =
                dependency.import_values.iter().filter_map(import_paths).collect();
            for (child, parent) in &imports {
                meter.work(16 + (child.len() + parent.len()) / 16)?;
                if let Some(Value::Map(map)) =
                    coalesce::at_path(&defaults, &format!("{}.{child}", dependency.name))
                {
                    // Helm takes a map by reference, so that later imports can change it, unless it is empty.
                    let map = if map.is_empty() { Map::new() } else { map };
                    coalesce::fill(&imported, &nest(map, parent)?, Nulls::Keep, meter, 0)?;
                }
            }
            let normal_form =
                |(child, parent)| Json::from_iter([("child", child), ("parent", parent)]);
            dependency.import_values = imports.into_iter().map(normal_form).collect();
        }
        if !imported.is_empty() {
            defaults = coalesce::copy(&defaults, meter)?;
            coalesce::fill(&defaults, &imported, Nulls::Keep, meter, 0)?;
        }
        self.gathered = Some(defaults);
        Ok(())
    }
}

impl Dependency {
    /// The name under which the subchart is known.
    pub(super) fn key(&self) -> &str {
        if self.alias.is_empty() { &self.name } else { &self.alias }
    }

    fn accepts(&self, chart: &Chart) -> bool {
        self.name == chart.metadata.name && in_range(&chart.metadata.version, &self.version)
    }

    /// The first condition that leads to a boolean decides. Failing that, one true tag enables and a false one
    /// disables.
    fn is_enabled(&self, values: &Map, prefix: &str) -> bool {
        let flag = |value: Option<Value>| {
            if let Some(Value::Bool(flag)) = value { Some(flag) } else { None }
        };
        let mut conditions = self.condition.trim().split(',').filter(|path| !path.is_empty());
        let by_condition =
            conditions.find_map(|path| flag(coalesce::at_path(values, &format!("{prefix}{path}"))));
        let by_tags = || {
            self.tags.iter().filter_map(|tag| flag(values.get("tags")?.as_map()?.get(tag))).max()
        };
        by_condition.or_else(by_tags).unwrap_or(true)
    }
}

pub(crate) fn in_range(version: &str, range: &str) -> bool {
    matches!((Version::parse(version), Range::parse(range)), (Ok(version), Ok(range)) if range.matches(&version))
}

/// Where an entry of `import-values` takes from in the subchart, and where it puts it in the parent.
fn import_paths(entry: &Json) -> Option<(String, String)> {
    let text = |name| match &entry[name] {
        Json::String(text) => text.clone(),
        Json::Null => "<nil>".into(),
        other => other.to_string(),
    };
    match entry {
        Json::String(export) => Some((format!("exports.{export}"), ".".into())),
        Json::Object(_) => Some((text("child"), text("parent"))),
        _ => None,
    }
}

/// A map that holds `map` at a dotted path.
fn nest(map: Map, path: &str) -> Result<Map> {
    match path {
        "." => Ok(map),
        _ if path.split('.').count() > MAX_DEPTH => {
            Err("a parent path in import-values is too deep".into())
        }
        _ => Ok(path.rsplit('.').fold(map, |inner, key| Map::from_iter([(key, inner.into())]))),
    }
}
