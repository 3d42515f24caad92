//! Charts in Git repositories, over HTTP and HTTPS.
//!
//! A commit is downloaded once, without history, and serves every chart and value file in it.

mod dependencies;
mod pack;
mod remote;
mod tree;
mod wire;

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use gix_hash::ObjectId;
use hrr_render::File;
use url::Url;

use crate::cache::{Loaded, Weigh};
use crate::charts::{Digest, Parsed};
use crate::context::Context;
use crate::net::{self, shown};
use crate::{Error, ErrorKind, Fetched, limits, oci, repository};
use dependencies::Dependency;
use remote::Remote;
use tree::Tree;
use wire::Target;

/// How many of one chart's dependencies are downloaded at once.
const PARALLEL_DEPENDENCIES: usize = 4;

pub(crate) fn parse_url(text: &str) -> Result<Url, Error> {
    if text.trim_start().starts_with("ssh://") || (text.contains('@') && !text.contains("://")) {
        return Err(ErrorKind::Invalid
            .because("Git over SSH is not supported; use the repository's https:// URL"));
    }
    net::parse_url(text)
}

pub(crate) async fn fetch(
    cx: &Context,
    url: &Url,
    revision: Option<&str>,
    folder: Option<&str>,
    value_files: &[String],
) -> Result<Fetched, Error> {
    cx.shared.prefixes.check(url)?;
    let (revision, folder) = (revision.unwrap_or("HEAD"), folder.unwrap_or("."));
    if revision.len() > 1024 || revision.contains(char::is_control) {
        return Err(
            ErrorKind::Invalid.because("the revision is too long or holds a control character")
        );
    }
    let target = match ObjectId::from_hex(revision.as_bytes()).ok() {
        Some(commit) => Target { object: commit, commit },
        None => Remote::list(cx, url, revision)
            .await?
            .resolve(cx, revision)
            .await
            .map_err(|error| error.within(shown(url)))?,
    };
    let commit = Commit { url: url.clone(), target };
    let within = |error: Error| {
        error.within(format_args!("{} at {}", shown(url), target.commit.to_hex_with_len(12)))
    };

    let parsed = cx
        .cached(&commit.key(folder), |cx, _| commit.clone().build(cx, folder.to_owned()))
        .await
        .map_err(within)?;
    let mut contents = Vec::new();
    for name in value_files {
        // As in Argo CD, a leading slash starts at the root of the repository.
        let path = if name.starts_with('/') { name.clone() } else { format!("{folder}/{name}") };
        let file = cx
            .cached(&commit.key(&path), |cx, _| commit.clone().value_file(cx, path.clone()))
            .await;
        contents.push(file.map_err(|error| within(error.within("value file")))?.0.clone());
        crate::check_value_files(&contents)?;
    }
    let digest = match parsed.floating {
        true => format!("{}+{}", target.commit, parsed.digest.short()),
        false => target.commit.to_string(),
    };
    Ok(Fetched {
        chart: parsed.chart.clone(),
        digest,
        content: parsed.digest.to_string(),
        value_files: contents,
    })
}

struct ValueFile(Vec<u8>);

impl Weigh for ValueFile {
    fn weight(&self) -> usize {
        self.0.len()
    }
}

#[derive(Clone)]
struct Commit {
    url: Url,
    target: Target,
}

impl Commit {
    fn key(&self, path: &str) -> String {
        format!("{} {} {path}", self.url, self.target.commit)
    }

    async fn read<T: Send + 'static>(
        &self,
        cx: &Context,
        read: impl FnOnce(&mut Tree) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let download = |cx: Context, _| {
            let Commit { url, target } = self.clone();
            async move {
                Remote::list(&cx, &url, "HEAD")
                    .await?
                    .download(&cx, target.object)
                    .await
                    .map(Loaded::immutable)
            }
        };
        let pack = cx.cached_in(&cx.shared.disk, &self.key(""), download).await?;
        let commit = self.target.commit;
        cx.compute(move |overdue| read(&mut Tree::open(&pack, commit, overdue)?)).await
    }

    async fn value_file(self, cx: Context, path: String) -> Result<Loaded<ValueFile>, Error> {
        self.read(&cx, move |tree| tree.file(&path))
            .await
            .map(|data| Loaded::immutable(ValueFile(data)))
    }

    async fn build(self, cx: Context, folder: String) -> Result<Loaded<Parsed>, Error> {
        let (mut files, remote) =
            self.read(&cx, move |tree| with_local_dependencies(tree, &folder)).await?;
        let floating = remote.iter().any(Dependency::floats);
        let mut bytes = files.iter().map(|file| file.data.len() as u64).sum::<u64>();
        let downloads = stream::iter(remote).map(|dependency| download(cx.clone(), dependency));
        let mut downloads = downloads.buffered(PARALLEL_DEPENDENCIES);
        let mut archives: Vec<(String, Arc<Vec<u8>>)> = Vec::new();
        while let Some((name, archive)) = downloads.try_next().await? {
            bytes += archive.len() as u64;
            limits::CHART.check(bytes)?;
            archives.push((name, archive));
        }
        let shared = cx.shared.clone();
        let job = cx.compute(move |_| {
            for (name, archive) in archives {
                // Two ranges may have led to the same archive.
                if !files
                    .iter()
                    .any(|file| file.name.starts_with("charts/") && file.data == *archive)
                {
                    let name = format!("charts/{name}-{}.tgz", Digest::of(&archive).short());
                    files.push(File { name, data: archive.to_vec() });
                }
            }
            shared.charts.of_files(files, floating)
        });
        Ok(Loaded { value: job.await?, expires: floating })
    }
}

/// The chart's files with the dependencies that the repository itself holds, and those that are left to download.
fn with_local_dependencies(
    tree: &mut Tree,
    folder: &str,
) -> Result<(Vec<File>, Vec<Dependency>), Error> {
    let mut files = tree.chart(folder)?;
    let wanted = dependencies::wanted(&files)?;
    files.retain(|file| dependencies::is_kept(&file.name, &wanted));
    let mut remote = Vec::new();
    for dependency in wanted {
        if let Some(path) = dependency.repository.strip_prefix("file://") {
            add_local(tree, folder, path, &dependency, &mut files)
                .map_err(|error| dependency.blame(error))?;
        } else if dependency.repository.is_empty() {
            if let Some(chart_yaml) =
                dependencies::find(&files, &format!("charts/{}/Chart.yaml", dependency.name))
            {
                dependency.accepts(chart_yaml).map_err(|error| dependency.blame(error))?;
            }
        } else if dependencies::find(&files, &dependency.archive_name()).is_none() {
            remote.push(dependency);
        }
    }
    Ok((files, remote))
}

/// Like Helm, takes the other chart as it is committed, without building its own dependencies.
fn add_local(
    tree: &mut Tree,
    folder: &str,
    path: &str,
    dependency: &Dependency,
    files: &mut Vec<File>,
) -> Result<(), Error> {
    if path.starts_with('/') {
        return Err(
            ErrorKind::Invalid.because("an absolute file:// path leads outside the Git repository")
        );
    }
    let chart = tree.chart(&format!("{folder}/{path}"))?;
    let version =
        dependency.accepts(dependencies::find(&chart, "Chart.yaml").unwrap_or_default())?;
    let prefix = format!("charts/{}-{}/", dependency.name, version.replace('/', "-"));
    if !files.iter().any(|file| file.name.starts_with(&prefix)) {
        files.extend(
            chart
                .into_iter()
                .map(|file| File { name: format!("{prefix}{}", file.name), data: file.data }),
        );
    }
    Ok(())
}

async fn download(cx: Context, dependency: Dependency) -> Result<(String, Arc<Vec<u8>>), Error> {
    let Dependency { name, version, repository } = &dependency;
    let version = Some(version.as_str()).filter(|version| !version.is_empty());
    let archive = async {
        let artifact = if repository.starts_with("oci://") {
            let url = format!("{}/{name}", repository.trim_end_matches('/'));
            let reference = oci::Reference::parse(&url, version, None, false)?;
            cx.shared.prefixes.check(reference.repository.url())?;
            oci::resolve(&cx, &reference).await?
        } else {
            repository::resolve(&cx, &net::parse_url(repository)?, name, version).await?
        };
        artifact.archive(&cx).await
    };
    Ok((name.clone(), archive.await.map_err(|error| dependency.blame(error))?))
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use super::pack::Pack;
    use super::*;
    use crate::charts::Charts;
    use crate::context::Overdue;

    const GOLDEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../tests/golden/format-1");

    /// Commits the golden chart to a new repository. Returns the commit, and a pack that holds it.
    fn golden_commit() -> (ObjectId, Vec<u8>) {
        let repository = tempfile::tempdir().unwrap();
        let git = |words: &str| {
            let output = Command::new("git")
                .args(["-c", "user.name=test", "-c", "user.email=test@example.com"])
                .args(words.split(' '))
                .current_dir(GOLDEN)
                .env_clear()
                .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
                .env("GIT_DIR", repository.path())
                .env("GIT_WORK_TREE", GOLDEN)
                .env("GIT_CONFIG_NOSYSTEM", "1")
                .stdin(Stdio::null())
                .output()
                .unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            output.stdout
        };
        git("init");
        git("add chart");
        git("commit -m golden");
        let commit = ObjectId::from_hex(git("rev-parse HEAD").trim_ascii()).unwrap();
        (commit, git("pack-objects --all --stdout"))
    }

    /// This digest is part of a release's inputs. If it changed, every release of a Git chart would be upgraded.
    #[test]
    #[ignore = "needs git"]
    fn a_chart_has_the_content_digest_that_the_released_operator_stored() {
        let (commit, pack) = golden_commit();
        let overdue = Overdue::default();
        let pack = Pack::index(pack.as_slice(), &overdue).unwrap();
        let mut tree = Tree::open(&pack, commit, &overdue).unwrap();
        let (files, _) = with_local_dependencies(&mut tree, "chart").unwrap();
        let digest = Charts::default().of_files(files, false).unwrap().digest;
        let stored = std::fs::read_to_string(format!("{GOLDEN}/content.txt")).unwrap();
        assert_eq!(digest.to_string(), stored.trim());
    }
}
