//! The releases that every contender deploys, and the cluster made ready for them.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use hrr_testbed::{Chart, Repository, items};
use serde_json::{Value, json};

use super::{Args, clutter};
use crate::parallel::{WRITERS, in_parallel};
use crate::stage::{Stage, output};
use crate::watch::{Progress, Step};

/// The annotation that holds the revision.
pub const ANNOTATION: &str = "bench-revision";

pub struct Fleet {
    pub stage: Stage,
    pub repository: Repository,
    pub chart: Chart,
    pub releases: usize,
    pub namespaces: usize,
    archive: PathBuf,
    values: Value,
    /// Where the values hold the annotations.
    annotations: String,
}

impl Fleet {
    pub fn prepare(args: &Args, releases: usize) -> Result<Self> {
        let stage = Stage::start()?;
        let chart = match &args.chart {
            Some(path) => Chart::from_archive(&fs::read(path)?)?,
            None => stage.starter_chart()?,
        };
        let mut values = json!(args.values);
        let map = args.annotations.split('.').try_fold(&mut values, |value, key| {
            value.as_object_mut().map(|map| map.entry(key).or_insert(json!({})))
        });
        ensure!(
            map.is_some_and(|map| map.is_object()),
            "{} is no map in the values",
            args.annotations
        );
        let fleet = Self {
            repository: Repository::start()?,
            archive: stage.cluster.sandbox().write("chart.tgz", chart.archive()?)?,
            stage,
            chart,
            releases,
            // An empty namespace would cost Flux a source, and the others nothing.
            namespaces: args.namespaces.get().min(releases),
            values,
            annotations: args.annotations.clone(),
        };
        ensure!(
            fleet.helm(&["template"], "name", "namespace", 1)?.contains(ANNOTATION),
            "the chart does not read {}, so the upgrade would change nothing: set --annotations",
            args.annotations
        );
        fleet.repository.add(&fleet.chart)?;
        in_parallel(fleet.namespaces, WRITERS, |index| {
            fleet.stage.add_namespace(&fleet.namespace(index))
        })?;
        if args.clutter {
            clutter::add(&fleet)?;
        }
        Ok(fleet)
    }

    pub fn name(&self, index: usize) -> String {
        format!("r{index}")
    }

    pub fn namespace(&self, index: usize) -> String {
        format!("team-{}", index % self.namespaces)
    }

    pub fn values(&self, revision: u32) -> Value {
        let mut values = self.values.clone();
        let annotations =
            self.annotations.split('.').fold(&mut values, |value, key| &mut value[key]);
        annotations[ANNOTATION] = json!(revision.to_string());
        values
    }

    /// Runs `helm VERB NAME CHART` with a revision's values, and returns its output.
    pub fn helm(
        &self,
        verb: &[&str],
        name: &str,
        namespace: &str,
        revision: u32,
    ) -> Result<String> {
        let mut command = self.stage.helm();
        command.args(verb).arg(name).arg(&self.archive).args(["-n", namespace, "--set-json"]);
        output(command.arg(self.values(revision).to_string()))
    }

    /// Applies a resource for each release, and waits until each has been seen `Ready` for what was applied.
    pub fn converge(
        &self,
        progress: &Progress,
        revision: u32,
        resource: impl Fn(usize) -> Value + Sync,
    ) -> Result<()> {
        in_parallel(self.releases, WRITERS, |index| {
            self.stage.apply(&self.namespace(index), &resource(index))
        })?;
        progress.wait(self.releases, Step::Ready(revision.into()))
    }

    /// Fails unless every release has this revision deployed, whatever the contender said.
    pub fn check_deployed(&self, revision: u32) -> Result<()> {
        let path = format!(
            "/api/v1/secrets?labelSelector=owner%3Dhelm,status%3Ddeployed,version%3D{revision}"
        );
        let accept = ("accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1");
        let records = self.stage.api().request("GET", &path, &[accept], None)?.success()?;
        let count = items(&records["items"]).count();
        ensure!(count == self.releases, "{count} releases are at revision {revision}");
        Ok(())
    }
}
