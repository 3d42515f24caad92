//! Someone who follows a page: a home folder, a shell, and the examples that are still to be tried.

use std::fs;
use std::os::unix::fs::symlink;

use tempfile::TempDir;

use super::excused;
use super::page::{Example, examples};
use crate::support::*;

pub struct Reader<'a> {
    t: &'a Test,
    page: &'a str,
    left: Vec<Example>,
    /// What the page says, and what stands in for it here.
    meanings: Vec<(String, String)>,
    home: TempDir,
}

impl<'a> Reader<'a> {
    /// The home folder has the programs, and looks like the root of the project.
    pub fn new(t: &'a Test, page: &'a str) -> Self {
        let (home, programs) = (tempfile::tempdir().unwrap(), t.cluster().programs());
        let bin = home.path().join(".cargo/bin");
        fs::create_dir_all(&bin).unwrap();
        symlink(env!("CARGO_BIN_EXE_hrr"), bin.join("hrr")).unwrap();
        symlink(&programs.kubectl, bin.join("kubectl")).unwrap();
        symlink(&programs.helm, bin.join("helm")).unwrap();
        for folder in ["charts", "deploy"] {
            symlink(project_path(folder), home.path().join(folder)).unwrap();
        }
        fs::copy(t.cluster().kubeconfig(), home.path().join("kubeconfig")).unwrap();
        let left = examples(&project_file(page));
        let mut reader = Self { t, page, left, meanings: Vec::new(), home };
        reader.means("team-a", &t.ns);
        reader.means("https://charts.example.com", &t.repository.url());
        reader.means("hrr diff console", "hrr diff --allow-source-net 127.0.0.0/8 console");
        reader
    }

    /// From now on, puts `ours` wherever the page says `theirs`.
    pub fn means(&mut self, theirs: &str, ours: &str) {
        self.meanings.push((theirs.to_owned(), ours.to_owned()));
    }

    /// Writes a file in the home folder.
    pub fn write(&self, name: &str, data: impl AsRef<[u8]>) {
        fs::write(self.home.path().join(name), data).unwrap();
    }

    /// A text in the page's terms, put into the test's.
    #[track_caller]
    pub fn localize(&self, text: &str) -> String {
        let replace = |text: String, (theirs, ours): &(String, String)| text.replace(theirs, ours);
        let text = self.meanings.iter().fold(text.to_owned(), replace);
        let is_local = text.split("://").skip(1).all(|rest| rest.starts_with("127.0.0.1:"));
        assert!(is_local, "no server of the testbed stands in for one in:\n{text}");
        text
    }

    /// Runs a command, which need not be on the page.
    #[track_caller]
    pub fn shell(&self, command: &str) -> Ran {
        let home = self.home.path();
        let path = format!("{}/.cargo/bin:{}", home.display(), std::env::var("PATH").unwrap());
        // `kubectl delete` would wait for a week.
        let mut bash = self.t.cluster().command("timeout");
        bash.args(["10m", "bash"]);
        bash.env("HOME", home).env("PATH", path).env("KUBECONFIG", home.join("kubeconfig"));
        Ran::of(bash.current_dir(home).args(["-o", "pipefail", "-ec", &self.localize(command)]))
    }

    /// The next example that starts so, which now counts as tried.
    #[track_caller]
    pub fn take(&mut self, start: &str) -> Example {
        let index = self.left.iter().position(|example| example.text.starts_with(start));
        self.left.remove(index.with_context(|| format!("{} lacks `{start}`", self.page)).must())
    }

    /// Runs the next command that starts so, and compares its output with any that the page shows.
    #[track_caller]
    pub fn run(&mut self, start: &str) -> Ran {
        let Example { text, shown } = self.take(start);
        let ran = self.shell(&text);
        if let Some(shown) = shown {
            let (shown, real) = (self.localize(&shown), &ran.stdout);
            assert!(lasting(&shown) == lasting(real), "`{text}` printed:\n{real}{}", ran.stderr);
        }
        ran
    }

    /// Runs the next commands that start so, all of which must succeed.
    #[track_caller]
    pub fn follow(&mut self, starts: &[&str]) {
        for start in starts {
            self.run(start).ok();
        }
    }

    /// The next block of YAML that starts so.
    #[track_caller]
    pub fn yaml(&mut self, start: &str) -> Value {
        let text = self.take(start).text;
        serde_saphyr::from_str(&self.localize(&text)).unwrap()
    }

    /// Applies a resource with kubectl, which refuses unknown fields.
    #[track_caller]
    pub fn apply(&self, resource: &Value) {
        self.write("applied.json", resource.to_string());
        self.shell("kubectl apply -f applied.json").ok();
    }

    /// Fails unless every example has been tried or is excused.
    #[track_caller]
    pub fn finish(self) {
        excused::assert_all(self.page, &self.left);
    }
}

/// The words of each line, without the ages and digests that differ from run to run.
fn lasting(text: &str) -> Vec<Vec<&str>> {
    let is_age = |word: &str| {
        word.ends_with(['s', 'm'])
            && word.split(['s', 'm']).collect::<String>().parse::<u32>().is_ok()
    };
    let is_digest = |word: &str| word.len() >= 16 && word.chars().all(|c| c.is_ascii_hexdigit());
    let lasting = |word| {
        if is_age(word) {
            "AGE"
        } else if is_digest(word) {
            "DIGEST"
        } else {
            word
        }
    };
    text.trim_end().lines().map(|line| line.split_whitespace().map(lasting).collect()).collect()
}
