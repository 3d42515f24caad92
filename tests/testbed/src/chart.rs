//! Charts for tests, made from inline files, a folder or an archive.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::Deserialize;

/// A chart's files.
#[derive(Clone, Debug)]
pub struct Chart {
    /// The name in its Chart.yaml.
    pub name: String,
    /// The version in its Chart.yaml.
    pub version: String,
    files: BTreeMap<String, Vec<u8>>,
}

#[derive(Deserialize)]
struct Identity {
    name: String,
    version: String,
}

impl Chart {
    /// A chart with nothing but a minimal Chart.yaml.
    pub fn new(name: &str, version: &str) -> Self {
        let chart =
            Self { name: name.to_owned(), version: version.to_owned(), files: BTreeMap::new() };
        chart.metadata("")
    }

    /// Reads every file below a folder.
    pub fn from_folder(folder: &Path) -> Result<Self> {
        let (mut files, mut pending) = (BTreeMap::new(), vec![folder.to_owned()]);
        while let Some(path) = pending.pop() {
            if path.is_dir() {
                for entry in fs::read_dir(&path)? {
                    pending.push(entry?.path());
                }
            } else {
                let data =
                    fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
                files.insert(path.strip_prefix(folder)?.to_string_lossy().into_owned(), data);
            }
        }
        Self::from_files(files)
    }

    /// Unpacks a `.tgz`.
    pub fn from_archive(archive: &[u8]) -> Result<Self> {
        let mut files = BTreeMap::new();
        for entry in tar::Archive::new(GzDecoder::new(archive)).entries()? {
            let mut entry = entry?;
            let path = entry.path()?.to_string_lossy().into_owned();
            if let Some((_, name)) =
                path.split_once('/').filter(|_| entry.header().entry_type().is_file())
            {
                entry.read_to_end(files.entry(name.to_owned()).or_default())?;
            }
        }
        Self::from_files(files)
    }

    fn from_files(files: BTreeMap<String, Vec<u8>>) -> Result<Self> {
        let text = str::from_utf8(files.get("Chart.yaml").context("the chart has no Chart.yaml")?)?;
        let Identity { name, version } = serde_saphyr::from_str(text)?;
        Ok(Self { name, version, files })
    }

    /// Replaces Chart.yaml with the name, the version and these further lines.
    pub fn metadata(self, lines: &str) -> Self {
        let text =
            format!("apiVersion: v2\nname: {}\nversion: \"{}\"\n{lines}", self.name, self.version);
        self.file("Chart.yaml", text)
    }

    /// Adds or replaces a file.
    pub fn file(mut self, path: &str, data: impl AsRef<[u8]>) -> Self {
        self.files.insert(path.to_owned(), data.as_ref().to_vec());
        self
    }

    /// Adds or replaces a file in `templates/`.
    pub fn template(self, name: &str, text: impl AsRef<[u8]>) -> Self {
        self.file(&format!("templates/{name}"), text)
    }

    /// Sets values.yaml.
    pub fn values(self, text: &str) -> Self {
        self.file("values.yaml", text)
    }

    /// Packs the chart as `helm package` would. The same files always give the same bytes.
    pub fn archive(&self) -> Result<Vec<u8>> {
        let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        for (path, data) in &self.files {
            let mut header = tar::Header::new_gnu();
            header.set_mode(0o644);
            header.set_size(data.len() as u64);
            tar.append_data(&mut header, format!("{}/{path}", self.name), data.as_slice())?;
        }
        Ok(tar.into_inner()?.finish()?)
    }
}
