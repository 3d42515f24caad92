//! Git repositories served by `git http-backend`.

use std::os::unix::fs::symlink;
use std::sync::Arc;

use hrr_source::{ErrorKind, Location, Options, Request, Sources};
use hrr_testbed::{Answer, Chart, GitServer, Registry, RegistryAuth, Repository, Site};

use crate::support::*;

fn chart_yaml(name: &str, version: &str, dependencies: &str) -> String {
    format!("apiVersion: v2\nname: {name}\nversion: {version}\ndependencies: [{dependencies}]\n")
}

fn commit_app(server: &GitServer, version: &str, dependencies: &str) -> String {
    server.write("charts/app/Chart.yaml", chart_yaml("app", version, dependencies)).unwrap();
    server.commit().unwrap()
}

/// A template that prints which chart it is in, and which files that chart has.
const REPORT: &str = "chart: {{ .Chart.Name }}-{{ .Chart.Version }}\nfiles: {{ range $name, $_ := .Files }}{{ $name }};{{ end }}\n";

/// The lines that the chart's `REPORT`s print.
fn reports(chart: &hrr_render::Chart) -> Vec<String> {
    let kube_version = hrr_render::KubeVersion::parse("1.34.0").unwrap();
    let capabilities = hrr_render::Capabilities::new(kube_version, Arc::default());
    let values = Default::default();
    let request = hrr_render::Request::install("release", "default", &values, &capabilities);
    let manifests = hrr_render::render(chart, &request, &hrr_render::Offline).unwrap().manifests;
    report_lines(
        &manifests.iter().map(|document| format!("{}\n", document.text)).collect::<String>(),
    )
}

fn report_lines(text: &str) -> Vec<String> {
    text.lines()
        .filter(|line| line.starts_with("chart:") || line.starts_with("files:"))
        .map(|line| line.trim().into())
        .collect()
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_revision_is_a_branch_tag_commit_or_range_in_either_protocol() {
    let server = GitServer::start().unwrap();
    let untagged = commit_app(&server, "0.1.0", "");
    commit_app(&server, "1.9.0", "");
    server.git(&["tag", "v1.9.0"]).unwrap();
    server.git(&["branch", "release/old"]).unwrap();
    server.git(&["branch", "both"]).unwrap();
    let annotated = commit_app(&server, "1.10.0", "");
    server.git(&["tag", "--annotate", "--message=Release", "v1.10.0"]).unwrap();
    server.git(&["tag", "both"]).unwrap();
    server.git(&["update-ref", "refs/pull/7/head", "HEAD"]).unwrap();
    commit_app(&server, "2.0.0", "");
    let url = server.url();
    for _ in 0..2 {
        for (revision, expected) in [
            ("", "2.0.0"),
            ("HEAD", "2.0.0"),
            ("main", "2.0.0"),
            ("release/old", "1.9.0"),
            ("refs/heads/both", "1.9.0"),
            ("refs/pull/7/head", "1.10.0"),
            ("v1.9.0", "1.9.0"),
            ("v1.10.0", "1.10.0"),
            ("1.x", "1.10.0"),
            (&untagged, "0.1.0"),
        ] {
            assert_eq!(
                version(sources().fetch(&git(&url, revision)).await),
                expected,
                "{revision}"
            );
        }
        let sources = sources();
        let (by_tag, by_commit) =
            (sources.fetch(&git(&url, "1.x")).await, sources.fetch(&git(&url, &annotated)).await);
        let digests = [by_tag.unwrap(), by_commit.unwrap()].map(|fetched| fetched.digest);
        assert_eq!(digests, [annotated.as_str(); 2]);
        fails(
            sources.fetch(&git(&url, "both")).await,
            ErrorKind::Invalid,
            "both a branch and a tag",
        );
        let known = "branches: both, main, release/old; version tags: v1.10.0, v1.9.0";
        fails(sources.fetch(&git(&url, "develop")).await, ErrorKind::NotFound, known);
        fails(
            sources.fetch(&git(&url, &untagged[..12])).await,
            ErrorKind::NotFound,
            "all 40 digits",
        );
        fails(sources.fetch(&git(&url, &"1".repeat(40))).await, ErrorKind::NotFound, "not our ref");
        server.use_old_protocol();
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_commit_is_downloaded_once_and_a_branch_is_followed() {
    let (server, sources) = (GitServer::start().unwrap(), sources());
    server.write("Chart.yaml", chart_yaml("root", "3.0.0", "")).unwrap();
    // Alike enough for Git to send most of them as deltas.
    let similar = |number| format!("{}last: {number}\n", "key: value\n".repeat(500));
    for number in 0..20 {
        server.write(&format!("charts/app/{number}.txt"), similar(number)).unwrap();
    }
    commit_app(&server, "1.0.0", "");
    let main = git(&server.url(), "main");
    let first = sources.fetch(&main).await.unwrap();
    for number in 0..20 {
        assert_eq!(first.chart.file(&format!("{number}.txt")), Some(similar(number).as_bytes()));
    }
    let requests = server.site().requests().len();
    let root = request(Location::Git { url: server.url(), revision: None, path: None });
    assert_eq!(version(sources.fetch(&root).await), "3.0.0");
    assert_eq!(server.site().requests().len(), requests);

    server.write("README.md", "unrelated").unwrap();
    let commit = server.commit().unwrap();
    assert_eq!(sources.fetch(&main).await.unwrap().digest, first.digest);
    let second = sources.fetch(&uncached(main)).await.unwrap();
    assert!(second.digest == commit && Arc::ptr_eq(&first.chart, &second.chart));
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_private_repository_works_over_tls_and_behind_a_redirect() {
    let (server, authority, sources) = (GitServer::start().unwrap(), Authority::new(), sources());
    let commit = commit_app(&server, "1.0.0", "");
    let base = server.site().url();
    let moved =
        Site::start(move |request| Ok(Answer::redirect(&format!("{base}{}", request.target))))
            .unwrap();
    let login = [("username", "ann"), ("password", "hunter2"), ("ca.crt", &authority.pem())];
    let redirected = with_secret(git(&format!("{}/charts.git/", moved.url()), "main"), &login);
    assert_eq!(version(sources.fetch(&redirected).await), "1.0.0");
    assert!(
        server.site().requests().iter().all(|request| request.header("authorization").is_none())
    );

    server.require_password("ann", "hunter2");
    let request = git(&authority.serve(&server.url()).await, &commit);
    assert_eq!(version(sources.fetch(&with_secret(request.clone(), &login)).await), "1.0.0");
    fails(
        sources.fetch(&with_secret(request, &login[2..])).await,
        ErrorKind::Unauthorized,
        "no credentials",
    );
}

#[tokio::test]
#[ignore = "needs git"]
async fn links_and_value_files_stay_inside_the_repository() {
    let (server, sources) = (GitServer::start().unwrap(), sources());
    let link = |target: &str, path: &str| symlink(target, server.folder().join(path)).unwrap();
    server.write("env/prod.yaml", "a: 1").unwrap();
    server.write("charts/app/ci/test.yaml", "a: 2").unwrap();
    server.write("charts/app/.helmignore", "ci/\r\n*.bak\r\n").unwrap();
    server.write("charts/app/notes.bak", "").unwrap();
    server.write("charts/app/templates/.hidden.yaml", "{{ broken").unwrap();
    server.write("shared/report.yaml", REPORT).unwrap();
    link("../../env", "charts/app/env");
    link("../../../shared/report.yaml", "charts/app/templates/report.yaml");
    link("../../outside.yaml", "env/escape.bak");
    commit_app(&server, "1.0.0", "");
    server.write("../outside.yaml", "a: 3").unwrap();
    let with = |names: &[&str]| Request {
        value_files: names.iter().map(|name| name.to_string()).collect(),
        ..uncached(git(&server.url(), "main"))
    };
    let fetched = sources
        .fetch(&with(&["../../env/prod.yaml", "ci/test.yaml", "/env/prod.yaml"]))
        .await
        .unwrap();
    assert_eq!(fetched.value_files, [b"a: 1", b"a: 2", b"a: 1"]);
    assert_eq!(reports(&fetched.chart), ["chart: app-1.0.0", "files: .helmignore;env/prod.yaml;"]);
    assert_eq!(
        reports(&fetched.chart),
        report_lines(&helm(&server.folder(), &["template", "charts/app"]).unwrap())
    );
    for name in ["../../../outside.yaml", "env/escape.bak"] {
        fails(
            sources.fetch(&with(&[name])).await,
            ErrorKind::Invalid,
            "leads outside the Git repository",
        );
    }
    fails(
        sources.fetch(&with(&["missing.yaml"])).await,
        ErrorKind::NotFound,
        "no file \"charts/app/missing.yaml\"",
    );

    let outside = server.folder().join("../outside.yaml");
    for (target, kind, text) in [
        (outside.to_str().unwrap(), ErrorKind::Invalid, "bad: it leads outside the Git repository"),
        ("bad", ErrorKind::Malformed, "form a loop"),
        (".", ErrorKind::TooLarge, "nest more than 64 deep"),
        ("nothing", ErrorKind::Malformed, "bad is a broken link"),
    ] {
        link(target, "charts/app/bad");
        server.commit().unwrap();
        fails(sources.fetch(&with(&[])).await, kind, text);
        std::fs::remove_file(server.folder().join("charts/app/bad")).unwrap();
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn links_that_multiply_a_folder_are_refused() {
    let server = GitServer::start().unwrap();
    for level in 0..30 {
        server.write(&format!("charts/app/{level}/file"), "").unwrap();
        for name in ["a", "b"].iter().filter(|_| level > 0) {
            symlink(
                format!("../{}", level - 1),
                server.folder().join(format!("charts/app/{level}/{name}")),
            )
            .unwrap();
        }
    }
    commit_app(&server, "1.0.0", "");
    fails(
        sources().fetch(&git(&server.url(), "main")).await,
        ErrorKind::TooLarge,
        "files and folders",
    );
}

#[tokio::test]
#[ignore = "needs git and docker-registry"]
async fn dependencies_are_those_of_helm_dependency_build() {
    let (server, charts, authority) =
        (GitServer::start().unwrap(), Repository::start().unwrap(), Authority::new());
    let registry = Registry::start(RegistryAuth::Open).unwrap();
    let host =
        authority.serve(&format!("http://{}", registry.host())).await.replace("https://", "");
    let publish = |version| {
        charts.add(&Chart::new("web", version).template("report.yaml", REPORT)).unwrap();
        registry.push(&Chart::new("db", version).template("report.yaml", REPORT)).unwrap();
    };
    publish("1.0.0");
    server.write("charts/app/templates/report.yaml", REPORT).unwrap();
    for (name, folder) in [("common", "common"), ("inline", "charts/app/charts/inline")] {
        server.write(&format!("{folder}/Chart.yaml"), chart_yaml(name, "0.3.0", "")).unwrap();
        server.write(&format!("{folder}/templates/report.yaml"), REPORT).unwrap();
        server.write(&format!("{folder}/.helmignore"), "*.md").unwrap();
        server.write(&format!("{folder}/notes.md"), "").unwrap();
    }
    let stale = Chart::new("stale", "1.0.0").template("report.yaml", REPORT);
    server.write("charts/app/charts/stale-1.0.0.tgz", stale.archive().unwrap()).unwrap();
    server
        .write(".gitignore", "/.cache\n/.config\n/ca.crt\nweb-*.tgz\ndb-*.tgz\ncommon-*.tgz\n")
        .unwrap();
    server.write("ca.crt", authority.pem()).unwrap();
    let dependencies = format!(
        "{{name: web, version: 1.x, repository: '{0}'}}, {{name: web, alias: admin, version: ^1, repository: '{0}'}}, \
         {{name: db, version: 1.x, repository: 'oci://{host}/charts'}}, \
         {{name: common, version: 0.x, repository: 'file://../../common'}}, {{name: inline, version: 0.3.0}}",
        charts.url()
    );
    let commit = commit_app(&server, "1.0.0", &dependencies);
    let request =
        with_secret(uncached(git(&server.url(), "main")), &[("ca.crt", &authority.pem())]);
    let sources = sources();
    let (folder, url) = (server.folder(), charts.url());
    // On its own thread, because this one serves the registry's TLS.
    let built_by_helm = tokio::task::spawn_blocking(move || {
        helm(&folder, &["repo", "add", "test", &url]).unwrap();
        helm(&folder, &["dependency", "build", "charts/app", "--ca-file", "ca.crt"]).unwrap();
        report_lines(&helm(&folder, &["template", "charts/app"]).unwrap())
    });
    let built_by_helm = built_by_helm.await.unwrap();
    assert_eq!(built_by_helm.len(), 2 * 6);

    let unlocked = sources.fetch(&request).await.unwrap();
    assert_eq!(reports(&unlocked.chart), built_by_helm);
    publish("1.1.0");
    let moved = sources.fetch(&request).await.unwrap();
    assert!(moved.digest.starts_with(&format!("{commit}+")) && moved.digest != unlocked.digest);
    assert_eq!(
        reports(&moved.chart),
        built_by_helm.iter().map(newer_dependency).collect::<Vec<_>>()
    );

    let commit = server.commit().unwrap();
    let locked = sources.fetch(&request).await.unwrap();
    assert_eq!((reports(&locked.chart), locked.digest), (built_by_helm, commit));

    let only_git =
        Sources::new(Options { allowed_prefixes: vec![server.url()], ..options() }).unwrap();
    fails(only_git.fetch(&request).await, ErrorKind::Refused, "dependency web");

    commit_app(&server, "1.0.0", &dependencies.replace("^1", "1.1.0"));
    fails(sources.fetch(&request).await, ErrorKind::Malformed, "Chart.lock is out of sync");
}

fn newer_dependency(line: impl AsRef<str>) -> String {
    let line = line.as_ref();
    if line.contains("app-") { line.to_owned() } else { line.replace("1.0.0", "1.1.0") }
}

#[tokio::test]
#[ignore = "needs git"]
async fn dependencies_get_no_password_and_no_file_that_is_not_theirs() {
    let (server, sources) = (GitServer::start().unwrap(), sources());
    let charts = Site::start(|request| Ok(serve_app(request))).unwrap();
    server.require_password("ann", "hunter2");
    let request = with_secret(
        uncached(git(&server.url(), "main")),
        &[("username", "ann"), ("password", "hunter2")],
    );
    let depend_on = |repository: &str| {
        commit_app(
            &server,
            "2.0.0",
            &format!("{{name: app, version: 1.0.0, repository: '{repository}'}}"),
        )
    };

    depend_on(&charts.url());
    sources.fetch(&request).await.unwrap();
    assert_eq!(
        charts.requests().iter().map(|request| request.header("authorization")).collect::<Vec<_>>(),
        [None, None]
    );

    server.write("charts/app/charts/app-1.0.0.tgz", archive("1.0.0")).unwrap();
    depend_on(&charts.url());
    sources.fetch(&request).await.unwrap();
    assert_eq!(charts.requests().len(), 2, "the committed archive should have been used");

    server.write("../outside/Chart.yaml", chart_yaml("app", "1.0.0", "")).unwrap();
    for path in
        ["../../../outside".into(), server.folder().join("../outside").display().to_string()]
    {
        depend_on(&format!("file://{path}"));
        fails(sources.fetch(&request).await, ErrorKind::Invalid, "outside the Git repository");
    }
}

#[tokio::test]
async fn what_is_not_a_git_server_is_named_as_such() {
    let site = Site::start(|_| Ok(Answer::ok("<html>Sign in</html>"))).unwrap();
    fails(
        sources().fetch(&git(&site.url(), "main")).await,
        ErrorKind::Malformed,
        "not that of a Git server",
    );
    fails(
        sources().fetch(&git("git@git.example:team/app.git", "main")).await,
        ErrorKind::Invalid,
        "SSH is not supported",
    );
}
