//! HTTP repositories: the same indexes and the same choices as `helm pull`.

use std::io::Write;

use hrr_source::{ErrorKind, Location, Request};
use hrr_testbed::{Answer, Chart, Repository, Site};

use crate::support::*;

/// The version that Helm takes, if any.
fn helm_pull(url: &str, wanted: &str) -> Option<String> {
    let folder = tempfile::tempdir().unwrap();
    helm(folder.path(), &["pull", "app", "--repo", url, "--version", wanted, "--destination", "."])
        .ok()?;
    let mut files = std::fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
    let archive =
        files.find(|path| path.extension().is_some_and(|extension| extension == "tgz")).unwrap();
    Some(Chart::from_archive(&std::fs::read(archive).unwrap()).unwrap().version)
}

#[tokio::test]
async fn picks_what_helm_pull_picks_from_an_index_that_helm_wrote() {
    let folder = tempfile::tempdir().unwrap();
    let server = Repository::start().unwrap();
    for version in
        "0.9.0 1.2.0 1.2.10 1.2.9 1.4.0+b7 1.4.0+b8 v1.3.0 2.0.0-rc.1 2.0.0-rc.10 2.0.0-rc.2"
            .split(' ')
    {
        std::fs::write(folder.path().join(format!("app-{version}.tgz")), archive(version)).unwrap();
        server.put(&format!("app-{version}.tgz"), archive(version));
    }
    for format in ["--json=false", "--json"] {
        helm(folder.path(), &["repo", "index", ".", format]).unwrap();
        server.put("index.yaml", std::fs::read(folder.path().join("index.yaml")).unwrap());
        let sources = sources();
        assert_eq!(version(sources.fetch(&repository(&server.url(), "~1.2")).await), "1.2.10");
        for wanted in ",*,1.2,1.2.9,v1.2.9,1.3.0,1.4.0,1.4.0+b7,1.4.0+b8,<1.4,^0.9 || 1.2.0,>=2.0.0-0,2.x,latest".split(',') {
            let ours = sources.fetch(&repository(&server.url(), wanted)).await;
            let ours = ours.ok().map(|fetched| fetched.chart.metadata().version.clone());
            assert_eq!(ours, helm_pull(&server.url(), wanted), "{wanted:?} with {format}");
        }
    }
}

#[tokio::test]
async fn accepts_the_indexes_that_helm_accepts() {
    let server = Repository::start().unwrap();
    server.put("good.tgz", archive("1.1.0"));
    server.put("bad.tgz", archive("9.0.0"));
    let good = "{name: app, version: 1.1.0, urls: [good.tgz]}";
    let list = |entries: &str| format!("apiVersion: v1\nentries:\n  app: [{entries}]\n");
    let after = |bad: &str| list(&format!("{{urls: [bad.tgz], {bad}}}, {good}")).into_bytes();
    let json = |extra: &str| {
        let entry = format!(r#"{{{extra}"name":"app","version":"1.1.0","urls":["good.tgz"]}}"#);
        format!("{{\n\t\"entries\":{{\"app\":[{entry}],\"none\":null}},\n\t\"apiVersion\":\"v1\"}}")
            .into_bytes()
    };
    let indexes = [
        format!("\u{feff}{}", list(good)).replace('\n', "\r\n").into_bytes(),
        format!("\u{feff}{}", list(good)).encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("# note\n---\n{}---\nsecond: document\n", list(good)).into_bytes(),
        list(&format!("null, {{}}, {good}")).into_bytes(),
        list("{Name: app, VERSION: 1.1.0, URLs: [good.tgz, bad.tgz], digest: unknown}").into_bytes(),
        list(&format!("{good}, {{name: app, version: 1.1.0, urls: [bad.tgz]}}")).into_bytes(),
        list("{name: app, version: 1.1.0, urls: [good.tgz], dependencies: [{name: a}, {name: a}]}").into_bytes(),
        list("&a {name: app, version: 1.0.0, urls: &u [good.tgz]}, {name: app, version: 1.1.0, urls: *u}").into_bytes(),
        list("&a {name: app, urls: [good.tgz]}, {<<: *a, version: 1.1.0}").into_bytes(),
        format!("apiVersion: v1\nentries:\n  other: &all [{good}]\n  app: *all\n").into_bytes(),
        b"apiVersion: v1\nentries:\n  app:\n  - description: |\n      a\n      \tb\n    name: app\n    urls:\n    - good.tgz\n    \
          annotations:\n      a: 'one\n\n        two'\n    version: \"1.1.0\""
            .to_vec(),
        after("version: 9.0.0"),
        after("name: a/b, version: 9.0.0"),
        after("name: app, version: nightly"),
        after("name: app, version: 9.0.0, type: plugin"),
        after("name: app, version: 9.0.0, maintainers: [null]"),
        after("name: app, version: 9.0.0, dependencies: [{name: a, alias: a.b}]"),
        json(""),
        json(r#""description":"\ud83d\ude00 \/ \u0000","unknown":[1e3,true,{}],"#),
        json(r#""description":"cut in half \ud83d","home":"\ude00\\ud83d","#),
        json("\"description\":\"\u{7f}\u{85}\u{9f}\u{2028}\u{feff}\","),
        json(&format!("\"annotations\":{{\"{}\":\"\"}},", "long key ".repeat(200))),
        json("\"description\"\n:\n\"\"\n,"),
        json("\"description\":\"caf?\",").into_iter().map(|byte| if byte == b'?' { 0xe9 } else { byte }).collect(),
    ];
    let mut wrong = Vec::new();
    for index in indexes {
        server.put("index.yaml", &index);
        let ours = sources().fetch(&repository(&server.url(), "")).await;
        let both = (
            ours.map(|fetched| fetched.chart.metadata().version.clone()),
            helm_pull(&server.url(), ""),
        );
        if !matches!(&both, (Ok(ours), Some(helm)) if ours == "1.1.0" && helm == "1.1.0") {
            wrong.push(format!("{both:?} from {:.300}", String::from_utf8_lossy(&index)));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[tokio::test]
async fn each_version_of_a_long_list_keeps_its_own_link_and_digest() {
    let server = Repository::start().unwrap();
    let mut index = "apiVersion: v1\nentries:\n  app:\n".to_owned();
    for minor in 0..600 {
        let (version, link) =
            (format!("1.{minor}.0"), format!("{}/app-1.{minor}.0.tgz", minor / 7));
        let (digest, urls) = (sha256(&archive(&version)), if minor == 300 { "" } else { &link });
        index +=
            &format!("  - {{name: app, version: {version}, digest: '{digest}', urls: [{urls}]}}\n");
        server.put(&link, archive(&version));
    }
    server.put("index.yaml", index);
    let sources = sources();
    for minor in [0, 6, 7, 299, 301, 599] {
        let fetched = sources.fetch(&repository(&server.url(), &format!("~1.{minor}"))).await;
        assert_eq!(version(fetched), format!("1.{minor}.0"));
    }
    let unlinked = sources.fetch(&repository(&server.url(), "1.300.0")).await;
    fails(unlinked, ErrorKind::NotFound, "1.300.0 has no link");
}

#[tokio::test]
async fn an_index_may_be_compressed_in_transit() {
    let site = Site::start(|request| {
        if request.header("accept-encoding") != Some("gzip") {
            // Some servers label archives like this. They are not to be unpacked twice.
            return Ok(Answer::ok(archive("1.0.0")).header("content-encoding", "gzip"));
        }
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(index("app.tgz").as_bytes())?;
        Ok(Answer::ok(encoder.finish()?).header("content-encoding", "gzip"))
    });
    let site = site.unwrap();
    assert_eq!(
        sources().fetch(&repository(&site.url(), "")).await.unwrap().digest,
        sha256(&archive("1.0.0"))
    );
}

#[tokio::test]
async fn errors_name_what_is_wrong() {
    let server = Repository::start().unwrap();
    server.add(&Chart::new("app", "1.0.0")).unwrap();
    let (url, sources) = (server.url(), sources());
    let other =
        request(Location::Repository { url: url.clone(), chart: "web".into(), version: None });
    fails(
        sources.fetch(&other).await,
        ErrorKind::NotFound,
        "chart \"web\" is not in the index; available: app",
    );
    fails(sources.fetch(&repository(&url, "2.x")).await, ErrorKind::NotFound, "available: 1.0.0");
    fails(
        sources.fetch(&repository(&url, "newest")).await,
        ErrorKind::Invalid,
        "neither a version nor a range",
    );
    fails(
        sources.fetch(&repository(&format!("{url}/x"), "")).await,
        ErrorKind::NotFound,
        "/x/index.yaml: 404",
    );
    fails(
        sources.fetch(&repository("charts.example", "")).await,
        ErrorKind::Invalid,
        "not an https:// or http://",
    );
    server.put("page/index.yaml", "<html>Sign in</html>");
    fails(
        sources.fetch(&repository(&format!("{url}/page"), "")).await,
        ErrorKind::Malformed,
        "not a chart repository",
    );
    server.put("app-1.0.0.tgz", archive("6.6.6"));
    fails(
        sources.fetch(&repository(&url, "")).await,
        ErrorKind::DigestMismatch,
        &sha256(&archive("6.6.6")),
    );

    let closed = hrr_testbed::Port::reserve().unwrap();
    let unreachable = repository(&format!("http://ann:hunter2@{closed}/?key=hunter2"), "");
    let error = fails(
        sources.fetch(&unreachable).await,
        ErrorKind::Unavailable,
        &format!("{closed}/index.yaml: cannot connect"),
    );
    assert!(!format!("{error:?}").contains("hunter2"));
}

#[tokio::test]
async fn value_files_come_from_inside_the_chart() {
    let server = Repository::start().unwrap();
    server.add(&Chart::new("app", "1.0.0").values("a: 1").file("ci/prod.yaml", "a: 2")).unwrap();
    let sources = sources();
    let with = |names: &[&str]| Request {
        value_files: names.iter().map(|name| name.to_string()).collect(),
        ..repository(&server.url(), "")
    };
    assert_eq!(
        sources.fetch(&with(&["./ci/prod.yaml", "values.yaml"])).await.unwrap().value_files,
        [b"a: 2", b"a: 1"]
    );
    fails(sources.fetch(&with(&["../values.yaml"])).await, ErrorKind::Invalid, "outside the chart");
    fails(
        sources.fetch(&with(&["ci/test.yaml"])).await,
        ErrorKind::NotFound,
        "no value file \"ci/test.yaml\"",
    );
}
