//! The releases that every contender deploys, and the cluster made ready for them.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Result, bail, ensure};
use hrr_testbed::{Api, Chart, Cluster, Repository};
use serde_json::{Value, json};

use super::Args;

/// How many requests the benchmark itself makes at a time.
pub const WRITERS: usize = 8;
const PATIENCE: Duration = Duration::from_secs(3600);

pub struct Fleet {
    pub cluster: Arc<Cluster>,
    pub repository: Repository,
    pub chart: Chart,
    pub archive: PathBuf,
    pub releases: usize,
    pub namespaces: usize,
    values: Value,
}

impl Fleet {
    pub fn prepare(cluster: &Arc<Cluster>, args: &Args) -> Result<Self> {
        let chart = match &args.chart {
            Some(path) => Chart::from_archive(&fs::read(path)?)?,
            None => {
                let folder = cluster.sandbox().path().join("web");
                let made = cluster
                    .command(&cluster.programs().helm)
                    .arg("create")
                    .arg(&folder)
                    .output()?;
                ensure!(made.status.success(), "helm create failed");
                Chart::from_folder(&folder)?
            }
        };
        let fleet = Self {
            cluster: cluster.clone(),
            repository: Repository::start()?,
            archive: cluster.sandbox().write("chart.tgz", chart.archive()?)?,
            chart,
            releases: args.releases,
            namespaces: args.namespaces,
            values: serde_json::from_str(&args.values)?,
        };
        fleet.repository.add(&fleet.chart)?;
        in_parallel(fleet.namespaces, WRITERS, |index| {
            fleet.add_namespace(&fleet.namespace(index))
        })?;
        if args.clutter {
            fleet.add_clutter()?;
        }
        Ok(fleet)
    }

    pub fn api(&self) -> &Api {
        self.cluster.api()
    }

    pub fn name(&self, index: usize) -> String {
        format!("r{index}")
    }

    pub fn namespace(&self, index: usize) -> String {
        format!("team-{}", index % self.namespaces)
    }

    /// Each revision changes the pod template.
    pub fn values(&self, revision: u32) -> Value {
        let mut values = self.values.clone();
        values["podAnnotations"] = json!({"revision": revision.to_string()});
        values
    }

    pub fn apply(&self, namespace: &str, object: &Value) -> Result<()> {
        self.api().apply("bench", namespace, object).map(drop)
    }

    pub fn add_namespace(&self, name: &str) -> Result<()> {
        self.apply(
            "",
            &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}),
        )
    }

    fn add_clutter(&self) -> Result<()> {
        in_parallel(500, WRITERS, |index| {
            let group = format!("g{index}.example.com");
            let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
            let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": "Thing", "plural": "things"}, "versions": [version]});
            let metadata = json!({"name": format!("things.{group}")});
            self.apply("", &json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec}))
        })?;
        in_parallel(20_000, WRITERS, |index| {
            let secret = json!({"metadata": {"name": format!("other-{index}")}, "stringData": {"key": "x".repeat(1000)}});
            self.api()
                .post(&self.api().collection("Secret", &self.namespace(index))?, &secret)?
                .success()
                .map(drop)
        })
    }

    /// Applies a resource for each release, and waits until each has been seen `Ready` for what was applied.
    pub fn converge(
        &self,
        kind: &str,
        revision: u32,
        resource: impl Fn(usize) -> Value + Sync,
    ) -> Result<()> {
        let (collection, started) = (self.api().collection(kind, "")?, Instant::now());
        thread::scope(|scope| {
            let writing = scope.spawn(|| {
                in_parallel(self.releases, WRITERS, |index| {
                    self.apply(&self.namespace(index), &resource(index))
                })
            });
            let mut ready = HashSet::new();
            // The server closes a watch that falls behind.
            while started.elapsed() < PATIENCE {
                for event in self.api().watch(&collection, PATIENCE)? {
                    let object = &event?["object"];
                    if is_ready(object, revision) {
                        ready.insert(object["metadata"]["name"].to_string());
                    }
                    if ready.len() == self.releases {
                        return joined(writing);
                    }
                }
            }
            joined(writing)?;
            bail!("only {} releases became ready", ready.len())
        })
    }

    /// Fails unless every release has this revision deployed, whatever the contender said.
    pub fn check_deployed(&self, revision: u32) -> Result<()> {
        let path = format!(
            "/api/v1/secrets?labelSelector=owner%3Dhelm,status%3Ddeployed,version%3D{revision}"
        );
        let accept = ("accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1");
        let records = self.api().request("GET", &path, &[accept], None)?.success()?;
        let count = records["items"].as_array().map_or(0, Vec::len);
        ensure!(count == self.releases, "{count} releases are at revision {revision}");
        Ok(())
    }
}

/// Whether a resource is `Ready` at this generation.
pub fn is_ready(resource: &Value, generation: u32) -> bool {
    let mut conditions = resource["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| {
        condition["type"] == "Ready"
            && condition["status"] == "True"
            && condition["observedGeneration"] == generation
    })
}

/// Does `work` for each index below `count`, on so many threads.
pub fn in_parallel(
    count: usize,
    threads: usize,
    work: impl Fn(usize) -> Result<()> + Sync,
) -> Result<()> {
    let next = AtomicUsize::new(0);
    let worker = || {
        std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .take_while(|index| *index < count)
            .try_for_each(&work)
    };
    thread::scope(|scope| {
        (0..threads)
            .map(|_| scope.spawn(worker))
            .collect::<Vec<_>>()
            .into_iter()
            .try_for_each(joined)
    })
}

pub fn joined<T>(thread: thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
