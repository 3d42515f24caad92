//! The floor: the same objects and records, each written once by server-side apply, with nothing read or checked and
//! no hook run.

use std::io::Write;

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::write::GzEncoder;
use hrr_testbed::wait;
use serde_json::{Value, json};

use super::Contender;
use super::fleet::Fleet;
use crate::parallel::{WRITERS, in_parallel};
use crate::process;
use crate::stage::PATIENCE;

/// These stand for a release's name and namespace in the objects.
const NAME: &str = "sample-release";
const NAMESPACE: &str = "sample-namespace";

pub struct Bare<'a> {
    fleet: &'a Fleet,
    /// For each revision, its objects as JSON.
    objects: [String; 2],
    /// A record's data, for its size.
    record: Value,
    cpu_seconds: f64,
}

impl<'a> Bare<'a> {
    /// Leaves the cluster as it is, so that the install finds none of the chart's CRDs.
    pub fn new(fleet: &'a Fleet) -> Result<Self> {
        let rendered = |crds, revision| {
            let manifest =
                fleet.helm(&["template", "--no-hooks", crds], NAME, NAMESPACE, revision)?;
            anyhow::Ok(json!(hrr_render::parse_objects(&manifest)?).to_string())
        };
        let objects = [rendered("--include-crds", 1)?, rendered("--skip-crds", 2)?];
        let release =
            fleet.helm(&["install", "--dry-run=client", "--output=json"], NAME, NAMESPACE, 1)?;
        let mut packed = GzEncoder::new(Vec::new(), Compression::best());
        packed.write_all(release.as_bytes())?;
        let record = json!({"release": STANDARD.encode(STANDARD.encode(packed.finish()?))});
        Ok(Self { fleet, objects, record, cpu_seconds: 0.0 })
    }

    fn write(&self, index: usize, revision: u32) -> Result<()> {
        let (stage, name, namespace) =
            (&self.fleet.stage, self.fleet.name(index), self.fleet.namespace(index));
        let text =
            self.objects[revision as usize - 1].replace(NAME, &name).replace(NAMESPACE, &namespace);
        let mut objects: Vec<Value> = serde_json::from_str(&text)?;
        objects.extend((1..=revision).map(|number| {
            let status = if number == revision { "deployed" } else { "superseded" };
            let labels = json!({"owner": "helm", "name": name, "status": status, "version": number.to_string()});
            let metadata = json!({"name": format!("sh.helm.release.v1.{name}.v{number}"), "labels": labels});
            json!({"apiVersion": "v1", "kind": "Secret", "type": "helm.sh/release.v1", "metadata": metadata, "data": self.record})
        }));
        objects.iter().try_for_each(|object| {
            // Asks the server only about a kind that was just defined.
            let kind = ["apiVersion", "kind"].map(|key| object[key].as_str().unwrap_or_default());
            wait::until(PATIENCE, || stage.api().collection(&kind.join("/"), ""))?;
            stage.apply(&namespace, object)
        })
    }
}

impl Contender for Bare<'_> {
    fn deploy(&mut self, revision: u32) -> Result<()> {
        let before = process::cpu_seconds(std::process::id())?;
        in_parallel(self.fleet.releases, WRITERS, |index| self.write(index, revision))?;
        self.cpu_seconds += process::cpu_seconds(std::process::id())? - before;
        Ok(())
    }

    fn cost(&mut self) -> Result<(f64, Option<f64>)> {
        Ok((self.cpu_seconds, None))
    }
}
