//! Where the real programs are: in the folder that `HRR_TEST_PROGRAMS` names, or in a per-user cache that fills itself.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::download::{self, Package};

const FOLDER_VARIABLE: &str = "HRR_TEST_PROGRAMS";

const HELM: Package = Package {
    file: "kubernetes-helm-4.2.0-h519d9b9_0.conda",
    sha256: "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
    programs: &["helm"],
};
const HELM3: Package = Package {
    file: "kubernetes-helm-3.19.0-h519d9b9_0.conda",
    sha256: "fe3c66055645592d83f85603ad03392cb1df5fa205786f6b3dd5e8548009a899",
    programs: &["helm"],
};
const CLIENT: Package = Package {
    file: "kubernetes-client-1.34.3-h6950dcc_0.conda",
    sha256: "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
    programs: &["kubectl"],
};
const SERVER: Package = Package {
    file: "kubernetes-server-1.34.3-h6950dcc_0.conda",
    sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
    programs: &["kube-apiserver", "kube-controller-manager"],
};
const ETCD: Package = Package {
    file: "etcd-3.4.16-ha8f183a_0.tar.bz2",
    sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
    programs: &["etcd"],
};

/// Absolute paths of the programs that tests run.
#[derive(Clone, Debug)]
pub struct Programs {
    /// Helm 4.2.0.
    pub helm: PathBuf,
    /// Helm 3.19.0.
    pub helm3: PathBuf,
    /// kubectl 1.34.3.
    pub kubectl: PathBuf,
    /// etcd 3.4.16.
    pub etcd: PathBuf,
    /// kube-apiserver 1.34.3.
    pub kube_apiserver: PathBuf,
    /// kube-controller-manager 1.34.3.
    pub kube_controller_manager: PathBuf,
}

impl Programs {
    /// Finds the programs, downloading those that are missing. Cheap once they are there, and safe to call from
    /// several threads and processes at once.
    pub fn get() -> Result<Self> {
        match env::var_os(FOLDER_VARIABLE).filter(|folder| !folder.is_empty()) {
            Some(folder) => Self::in_folder(Path::new(&folder)),
            None => Self::cached(&cache_folder()?),
        }
    }

    fn in_folder(folder: &Path) -> Result<Self> {
        let find = |name: &str| {
            let path = std::path::absolute(folder.join(name))?;
            ensure!(
                path.is_file(),
                "{FOLDER_VARIABLE} names {}, which holds no `{name}`",
                folder.display()
            );
            Ok(path)
        };
        Ok(Self {
            helm: find("helm")?,
            helm3: find("helm3")?,
            kubectl: find("kubectl")?,
            etcd: find("etcd")?,
            kube_apiserver: find("kube-apiserver")?,
            kube_controller_manager: find("kube-controller-manager")?,
        })
    }

    fn cached(cache: &Path) -> Result<Self> {
        ensure!(
            cfg!(all(target_os = "linux", target_arch = "x86_64")),
            "the pinned programs are for Linux on x86-64; set {FOLDER_VARIABLE} to a folder that holds helm, helm3, \
             kubectl, etcd, kube-apiserver and kube-controller-manager"
        );
        let folder = |package: &Package| {
            download::unpacked(package, cache).with_context(|| {
                format!(
                    "cannot get {}; {FOLDER_VARIABLE} can name a folder of programs instead",
                    package.file
                )
            })
        };
        let server = folder(&SERVER)?;
        Ok(Self {
            helm: folder(&HELM)?.join("helm"),
            helm3: folder(&HELM3)?.join("helm"),
            kubectl: folder(&CLIENT)?.join("kubectl"),
            etcd: folder(&ETCD)?.join("etcd"),
            kube_apiserver: server.join("kube-apiserver"),
            kube_controller_manager: server.join("kube-controller-manager"),
        })
    }
}

fn cache_folder() -> Result<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute())
        .or_else(|| env::home_dir().map(|home| home.join(".cache")))
        .context("no folder for the test programs: set HOME or XDG_CACHE_HOME")?;
    Ok(base.join("hrr-testbed"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_that_lacks_a_program_is_refused_by_name() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("helm"), "").unwrap();
        let error = Programs::in_folder(folder.path()).unwrap_err().to_string();
        assert!(error.contains("holds no `helm3`"), "{error}");
    }
}
