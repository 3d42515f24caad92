//! The floor: the same objects and records, each written once by server-side apply, with nothing read or checked.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::fleet::{Fleet, WRITERS, in_parallel};
use super::{Contender, helm, process};

/// Stands for the release's name and namespace in the objects.
const SAMPLE: &str = "sample-release";

pub struct Bare<'a> {
    fleet: &'a Fleet,
    /// For each revision, its objects as JSON.
    objects: Vec<String>,
    /// A record's data, for its size.
    record: Value,
}

impl<'a> Bare<'a> {
    pub fn new(fleet: &'a Fleet) -> Result<Self> {
        let rendered = |revision| {
            let manifest = helm::run(fleet, &["template", "--no-hooks"], SAMPLE, SAMPLE, revision)?;
            anyhow::Ok(json!(hrr_render::parse_objects(&manifest)?).to_string())
        };
        fleet.add_namespace(SAMPLE)?;
        helm::run(fleet, &["install"], SAMPLE, SAMPLE, 1)?;
        let record = fleet
            .api()
            .list("Secret", SAMPLE, "owner=helm")?
            .pop()
            .context("Helm wrote no record")?["data"]
            .take();
        let mut uninstall = fleet.cluster.command(&fleet.cluster.programs().helm);
        uninstall.args(["uninstall", SAMPLE, "-n", SAMPLE]).output()?;
        Ok(Self { fleet, objects: vec![rendered(1)?, rendered(2)?], record })
    }
}

impl Contender for Bare<'_> {
    fn deploy(&mut self, revision: u32) -> Result<()> {
        let fleet = self.fleet;
        in_parallel(fleet.releases, WRITERS, |index| {
            let (name, namespace) = (fleet.name(index), fleet.namespace(index));
            let mut objects: Vec<Value> =
                serde_json::from_str(&self.objects[revision as usize - 1].replace(SAMPLE, &name))?;
            objects.extend((1..=revision).map(|number| {
                let status = if number == revision { "deployed" } else { "superseded" };
                let labels = json!({"owner": "helm", "name": name, "status": status, "version": number.to_string()});
                let metadata = json!({"name": format!("sh.helm.release.v1.{name}.v{number}"), "labels": labels});
                json!({"apiVersion": "v1", "kind": "Secret", "type": "helm.sh/release.v1", "metadata": metadata, "data": self.record})
            }));
            objects.iter_mut().try_for_each(|object| {
                object["metadata"]["namespace"] = json!(namespace);
                fleet.apply(&namespace, object)
            })
        })
    }

    fn cost(&mut self) -> Result<(f64, Option<f64>)> {
        Ok((process::cpu_seconds(std::process::id())?, None))
    }
}
