//! An HTTP chart repository on loopback, whose contents can change while it runs.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{Answer, Chart, Site, lock};

/// Serves until dropped.
pub struct Repository {
    site: Site,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// Index entries by chart name and version.
    entries: BTreeMap<String, BTreeMap<String, Value>>,
    files: HashMap<String, Answer>,
    down: bool,
}

impl Repository {
    /// Starts an empty repository.
    pub fn start() -> Result<Self> {
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        let site = Site::start(move |request| {
            let state = lock(&shared);
            ensure!(!state.down, "the repository is down");
            let file = state.files.get(request.target.trim_start_matches('/'));
            Ok(file.cloned().unwrap_or_else(|| Answer::status(404)))
        })?;
        lock(&state).write_index()?;
        Ok(Self { site, state })
    }

    /// The base URL, with no slash at the end.
    pub fn url(&self) -> String {
        self.site.url()
    }

    /// Publishes a chart, in place of any with the same name and version.
    pub fn add(&self, chart: &Chart) -> Result<()> {
        self.publish(chart, chart.archive()?)
    }

    /// Publishes a packaged chart, byte for byte.
    pub fn add_archive(&self, archive: Vec<u8>) -> Result<()> {
        self.publish(&Chart::from_archive(&archive)?, archive)
    }

    fn publish(&self, Chart { name, version, .. }: &Chart, archive: Vec<u8>) -> Result<()> {
        let file = format!("{name}-{version}.tgz");
        let digest = hex::encode(Sha256::digest(&archive));
        let entry = json!({"apiVersion": "v2", "name": name, "version": version, "digest": digest, "urls": [file]});
        let mut state = lock(&self.state);
        state.files.insert(file, Answer::ok(archive));
        state.entries.entry(name.clone()).or_default().insert(version.clone(), entry);
        state.write_index()
    }

    /// Serves any bytes at a path such as `index.yaml`.
    pub fn put(&self, path: &str, data: impl AsRef<[u8]>) {
        lock(&self.state).files.insert(path.to_owned(), Answer::ok(data));
    }

    /// From now on, closes every connection without an answer.
    pub fn take_down(&self) {
        lock(&self.state).down = true;
    }

    /// Answers again.
    pub fn bring_up(&self) {
        lock(&self.state).down = false;
    }

    /// The path of every request so far, such as `index.yaml` or `web-1.0.0.tgz`.
    pub fn requests(&self) -> Vec<String> {
        self.site
            .requests()
            .iter()
            .map(|request| request.target.trim_start_matches('/').into())
            .collect()
    }
}

impl State {
    fn write_index(&mut self) -> Result<()> {
        let entries: BTreeMap<_, Vec<_>> = self
            .entries
            .iter()
            .map(|(name, versions)| (name, versions.values().collect()))
            .collect();
        let index = serde_saphyr::to_string(&json!({"apiVersion": "v1", "entries": entries}))?;
        self.files.insert("index.yaml".to_owned(), Answer::ok(index));
        Ok(())
    }
}
