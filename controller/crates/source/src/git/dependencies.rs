//! Works out what `helm dependency build` would put in a chart's `charts/` folder. The caller does the fetching.

use hrr_render::{File, Lock, Metadata};

use crate::error::excerpt;
use crate::{Error, ErrorKind, limits, versions};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Dependency {
    pub name: String,
    /// A version or a range.
    pub version: String,
    pub repository: String,
}

impl Dependency {
    /// Whether the version is a range, so that a chart published later could be chosen.
    pub fn floats(&self) -> bool {
        !versions::is_strict(self.version.trim_start_matches('v'))
    }

    pub fn archive_name(&self) -> String {
        format!("charts/{}-{}.tgz", self.name, self.version)
    }

    /// The version in the `Chart.yaml` of a chart from the same Git repository. Fails if another was asked for.
    pub fn accepts(&self, chart_yaml: &[u8]) -> Result<String, Error> {
        let found = Metadata::parse(chart_yaml, None).map_err(Error::chart)?.version;
        if !self.version.is_empty() && !versions::satisfies(&found, &self.version)? {
            let message = format!(
                "its version is {}, which does not match {}",
                excerpt(&found),
                self.version
            );
            return Err(ErrorKind::Malformed.because(message));
        }
        Ok(found)
    }

    /// Puts the dependency's name in front of an error.
    pub fn blame(&self, error: Error) -> Error {
        error.within(format_args!("dependency {}", excerpt(&self.name)))
    }
}

pub(super) fn find<'a>(files: &'a [File], name: &str) -> Option<&'a [u8]> {
    files.iter().find(|file| file.name == name).map(|file| file.data.as_slice())
}

/// The chart's dependencies, at the versions in its lock file if it has one, each once.
pub(super) fn wanted(files: &[File]) -> Result<Vec<Dependency>, Error> {
    let Some(chart_yaml) = find(files, "Chart.yaml") else { return Ok(Vec::new()) };
    // The older `requirements` files win, as they do in Helm.
    let requirements = find(files, "requirements.yaml");
    let declared_in = if requirements.is_some() { "requirements.yaml" } else { "Chart.yaml" };
    let declared =
        list(&Metadata::parse(chart_yaml, requirements).map_err(Error::chart)?.dependencies)?;
    let lock_file = ["requirements.lock", "Chart.lock"]
        .into_iter()
        .find_map(|name| Some((name, find(files, name)?)));
    let dependencies = match lock_file {
        Some((locked_in, text)) if !declared.is_empty() => {
            let locked = list(&Lock::parse(locked_in, text).map_err(Error::chart)?.dependencies)?;
            let lock = |(position, dependency): (usize, &Dependency)| {
                // Helm writes the lock in the same order, which tells apart two aliases with overlapping ranges.
                let mut candidates = locked.get(position).into_iter().chain(&locked);
                candidates.find(|locked| locks(locked, dependency)).cloned().ok_or_else(|| {
                    let message = format!(
                        "{locked_in} is out of sync with {declared_in}; run helm dependency update"
                    );
                    dependency.blame(ErrorKind::Malformed.because(message))
                })
            };
            declared.iter().enumerate().map(lock).collect::<Result<_, _>>()?
        }
        _ => declared,
    };
    let mut unique = Vec::new();
    for dependency in dependencies {
        if is_alias(&dependency.repository) {
            let message = "its repository is a name from one machine's Helm settings; give the URL, or commit Chart.lock";
            return Err(dependency.blame(ErrorKind::Malformed.because(message)));
        }
        if !unique.contains(&dependency) {
            unique.push(dependency);
        }
    }
    Ok(unique)
}

/// Keeps what a download needs of each entry, and refuses entries that cannot be downloaded.
fn list(entries: &[hrr_render::Dependency]) -> Result<Vec<Dependency>, Error> {
    if entries.len() > limits::DEPENDENCIES {
        return Err(
            ErrorKind::TooLarge.because(format!("more than {} dependencies", limits::DEPENDENCIES))
        );
    }
    let read = |entry: &hrr_render::Dependency| {
        let (name, version, repository) = (&entry.name, &entry.version, entry.repository.trim());
        if name.is_empty()
            || name.contains('/')
            || name.len() + version.len() + repository.len() > 4096
        {
            return Err(ErrorKind::Malformed
                .because(format!("{:?} is not a valid dependency", excerpt(name))));
        }
        Ok(Dependency {
            name: name.into(),
            version: version.trim().into(),
            repository: repository.into(),
        })
    };
    entries.iter().map(read).collect()
}

fn is_alias(repository: &str) -> bool {
    repository.starts_with('@') || repository.starts_with("alias:")
}

/// Whether an entry of the lock file satisfies a declared dependency. Helm is stricter: it compares a hash of both
/// lists, so it also objects to edits that cannot change what is fetched.
fn locks(locked: &Dependency, declared: &Dependency) -> bool {
    let same_repository =
        locked.repository.trim_end_matches('/') == declared.repository.trim_end_matches('/');
    let in_range = || {
        declared.version.is_empty()
            || matches!(versions::satisfies(&locked.version, &declared.version), Ok(true))
    };
    locked.name == declared.name
        && (same_repository || is_alias(&declared.repository))
        && (locked.version == declared.version || in_range())
}

/// Whether a file survives the build. Helm deletes the archives in `charts/` that the dependencies do not account for.
pub(super) fn is_kept(name: &str, dependencies: &[Dependency]) -> bool {
    let archive = name.strip_prefix("charts/").and_then(|name| name.strip_suffix(".tgz"));
    let Some(stem) = archive.filter(|stem| !stem.contains('/')) else { return true };
    dependencies.is_empty()
        || dependencies.iter().any(|dependency| match dependency.repository.as_str() {
            "" => stem.strip_prefix(&dependency.name).is_some_and(|rest| {
                rest.is_empty()
                    || rest
                        .strip_prefix('-')
                        .is_some_and(|rest| hrr_render::semver::Version::parse(rest).is_ok())
            }),
            local if local.starts_with("file://") => false,
            // A committed copy of the very version wanted saves the download, and works without the network.
            _ => !dependency.floats() && name == dependency.archive_name(),
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn versions(declared: &str, locked: &str) -> Result<Vec<String>, Error> {
        let file = |name: &str, list| File {
            name: name.into(),
            data: format!("dependencies: [{list}]").into(),
        };
        let wanted = wanted(&[file("Chart.yaml", declared), file("Chart.lock", locked)])?;
        Ok(wanted.into_iter().map(|dependency| dependency.version).collect())
    }

    #[test]
    fn a_lock_must_satisfy_every_dependency() {
        let lock = "{name: a, version: 1.2.0, repository: 'https://r.example'}";
        assert_eq!(
            versions("{name: a, version: 1.x, repository: 'https://r.example/'}", lock).unwrap(),
            ["1.2.0"]
        );
        assert_eq!(
            versions("{name: a, version: 1.x, repository: '@stable'}", lock).unwrap(),
            ["1.2.0"]
        );
        for declared in [
            "{name: a, version: 2.x, repository: 'https://r.example'}",
            "{name: a, version: 1.x, repository: 'https://other.example'}",
            "{name: b, version: 1.x, repository: 'https://r.example'}",
        ] {
            assert!(
                versions(declared, lock)
                    .unwrap_err()
                    .to_string()
                    .contains("Chart.lock is out of sync")
            );
        }
    }

    #[test]
    fn an_unquoted_version_is_read_as_the_renderer_reads_it() {
        let entry = "{name: a, version: 1.10, repository: r}";
        assert_eq!(versions(entry, entry).unwrap(), ["1.1"]);
    }

    #[test]
    fn aliases_of_one_chart_keep_their_own_locked_versions() {
        let declared =
            "{name: a, version: ~1.1, repository: r}, {name: a, version: 1.x, repository: r}";
        let locked =
            "{name: a, version: 1.1.0, repository: r}, {name: a, version: 1.5.0, repository: r}";
        assert_eq!(versions(declared, locked).unwrap(), ["1.1.0", "1.5.0"]);
    }
}
