//! A Git repository served on loopback by `git http-backend`. Needs the `git` program.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};

use crate::{Answer, Request, Sandbox, Site, basic_auth, lock};

const NAME: &str = "charts.git";

/// Serves until dropped. Its first branch is `main`.
pub struct GitServer {
    site: Site,
    settings: Arc<Mutex<Settings>>,
    sandbox: Sandbox,
}

#[derive(Clone, Default)]
struct Settings {
    authorization: Option<String>,
    old_protocol: bool,
}

impl GitServer {
    /// Starts a repository with no commits.
    pub fn start() -> Result<Self> {
        let sandbox = Sandbox::new()?;
        let settings = Arc::new(Mutex::new(Settings::default()));
        let (root, shared) = (sandbox.path().to_owned(), settings.clone());
        let site = Site::start(move |request| {
            let settings = lock(&shared).clone();
            serve(&root, &settings, request)
        })?;
        let server = Self { site, settings, sandbox };
        fs::create_dir(server.folder())?;
        server.git(&["init", "--quiet", "--initial-branch=main"])?;
        Ok(server)
    }

    /// The URL to clone.
    pub fn url(&self) -> String {
        format!("{}/{NAME}", self.site.url())
    }

    /// The web server, which remembers its requests.
    pub fn site(&self) -> &Site {
        &self.site
    }

    /// The working tree.
    pub fn folder(&self) -> PathBuf {
        self.sandbox.path().join(NAME)
    }

    /// From now on, wants this password.
    pub fn require_password(&self, username: &str, password: &str) {
        lock(&self.settings).authorization = Some(basic_auth(username, password));
    }

    /// From now on, speaks only version 0 of the protocol.
    pub fn use_old_protocol(&self) {
        lock(&self.settings).old_protocol = true;
    }

    /// Writes a file in the working tree.
    pub fn write(&self, path: &str, data: impl AsRef<[u8]>) -> Result<()> {
        let path = self.folder().join(path);
        fs::create_dir_all(path.parent().context("no folder")?)?;
        Ok(fs::write(path, data)?)
    }

    /// Commits the working tree, and returns the commit's id.
    pub fn commit(&self) -> Result<String> {
        self.git(&["add", "--all"])?;
        self.git(&["commit", "--quiet", "--allow-empty", "--message=Change"])?;
        self.git(&["rev-parse", "HEAD"])
    }

    /// Runs `git` in the working tree, and returns what it printed.
    pub fn git(&self, arguments: &[&str]) -> Result<String> {
        let output =
            git().current_dir(self.folder()).args(arguments).output().context("cannot run git")?;
        ensure!(
            output.status.success(),
            "git {arguments:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(String::from_utf8(output.stdout)?.trim().to_owned())
    }
}

/// Free of the user's settings, and of the variables that a Git hook would pass on.
fn git() -> Command {
    let mut command = Command::new("git");
    command
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .env("GIT_CONFIG_NOSYSTEM", "1");
    command.args(["-c", "user.name=testbed", "-c", "user.email=testbed@example.com"]);
    command
}

fn serve(root: &Path, settings: &Settings, request: &Request) -> Result<Answer> {
    if settings
        .authorization
        .as_deref()
        .is_some_and(|wanted| request.header("authorization") != Some(wanted))
    {
        return Ok(Answer::status(401).header("www-authenticate", "Basic realm=\"git\""));
    }
    let (path, query) = request.target.split_once('?').unwrap_or((&request.target, ""));
    let body = tempfile::NamedTempFile::new_in(root)?;
    fs::write(&body, &request.body)?;
    let output = git()
        .arg("http-backend")
        .env("GIT_PROJECT_ROOT", root)
        .env("GIT_HTTP_EXPORT_ALL", "1")
        .env(
            "GIT_PROTOCOL",
            request.header("git-protocol").filter(|_| !settings.old_protocol).unwrap_or_default(),
        )
        .env("REQUEST_METHOD", &request.method)
        .env("PATH_INFO", path)
        .env("QUERY_STRING", query)
        .env("CONTENT_TYPE", request.header("content-type").unwrap_or_default())
        .stdin(File::open(&body)?)
        .output()?
        .stdout;
    let end =
        output.windows(4).position(|bytes| bytes == b"\r\n\r\n").context("git sent no headers")?;
    let mut answer = Answer::ok(&output[end + 4..]);
    for (name, value) in
        str::from_utf8(&output[..end])?.lines().filter_map(|line| line.split_once(": "))
    {
        match name {
            "Status" => {
                return Ok(Answer::status(value.split(' ').next().unwrap_or_default().parse()?));
            }
            "Content-Type" => answer = answer.header(name, value),
            _ => {}
        }
    }
    Ok(answer)
}
