//! How little is downloaded, and how soon a change is seen.

use std::fmt::Write;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::future::join_all;
use hrr_source::{ErrorKind, Request};
use hrr_testbed::{Answer, Chart, Repository, Site};

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn many_releases_share_one_download_and_one_parse() {
    let server = Repository::start().unwrap();
    server.add(&Chart::new("app", "1.0.0")).unwrap();
    let sources = sources();
    let tasks = (0..200).map(|number| {
        let request =
            Request { tenant: format!("team-{}", number % 7), ..repository(&server.url(), "1.x") };
        let sources = sources.clone();
        tokio::spawn(async move { sources.fetch(&request).await.unwrap().chart })
    });
    let charts = join_all(tasks).await;
    let again =
        sources.fetch(&repository(&format!("{}/", server.url()), "1.0.0")).await.unwrap().chart;
    assert!(charts.into_iter().all(|chart| Arc::ptr_eq(&chart.unwrap(), &again)));
    assert_eq!(server.requests(), ["index.yaml", "app-1.0.0.tgz"]);
}

#[tokio::test]
async fn an_old_index_is_checked_with_a_conditional_request() {
    let date = "Mon, 02 Mar 2026 10:00:00 GMT";
    for (given, asked, value) in
        [("etag", "if-none-match", "\"one\""), ("last-modified", "if-modified-since", date)]
    {
        let site = Site::start(move |request| match request.header(asked) {
            Some(_) => Ok(Answer::status(304)),
            None => Ok(serve_app(request).header(given, value)),
        });
        let (site, sources) = (site.unwrap(), sources());
        for _ in 0..2 {
            assert_eq!(
                version(sources.fetch(&uncached(repository(&site.url(), ""))).await),
                "1.0.0"
            );
        }
        let requests = site.requests();
        assert_eq!(
            requests.iter().map(|request| request.header(asked)).collect::<Vec<_>>(),
            [None, None, Some(value)]
        );
    }
}

#[tokio::test]
async fn a_range_moves_on_at_max_age_and_a_missing_version_is_looked_for_at_once() {
    let server = Repository::start().unwrap();
    let (url, sources) = (server.url(), sources());
    server.add(&Chart::new("app", "1.0.0")).unwrap();
    sources.fetch(&repository(&url, "1.x")).await.unwrap();
    server.add(&Chart::new("app", "1.1.0")).unwrap();
    assert_eq!(version(sources.fetch(&repository(&url, "1.x")).await), "1.0.0");
    assert_eq!(version(sources.fetch(&uncached(repository(&url, "1.x"))).await), "1.1.0");
    server.add(&Chart::new("app", "2.0.0")).unwrap();
    assert_eq!(version(eventually(&sources, &repository(&url, "2.0.0")).await), "2.0.0");

    let before = server.requests().len();
    let missing = repository(&url, "3.0.0");
    assert!(join_all((0..100).map(|_| sources.fetch(&missing))).await.iter().all(Result::is_err));
    assert!(server.requests().len() <= before + 2, "{:?}", server.requests());
}

#[tokio::test]
async fn a_version_published_again_is_fetched_again() {
    let server = Repository::start().unwrap();
    let (request, sources) = (uncached(repository(&server.url(), "1.0.0")), sources());
    for values in ["a: 1", "a: 2"] {
        server.add(&Chart::new("app", "1.0.0").values(values)).unwrap();
        assert_eq!(
            sources.fetch(&request).await.unwrap().chart.file("values.yaml"),
            Some(values.as_bytes())
        );
    }
}

#[tokio::test]
async fn an_outage_is_reported_once_the_cache_is_old_and_ends_by_itself() {
    let server = Repository::start().unwrap();
    server.add(&Chart::new("app", "1.0.0")).unwrap();
    let (request, sources) = (repository(&server.url(), ""), sources());
    sources.fetch(&request).await.unwrap();
    server.take_down();
    let error = fails(
        sources.fetch(&uncached(request.clone())).await,
        ErrorKind::Unavailable,
        "index.yaml",
    );
    assert_eq!(error.retry_after(), None);
    assert_eq!(version(sources.fetch(&request).await), "1.0.0");
    server.bring_up();
    assert_eq!(version(eventually(&sources, &uncached(request)).await), "1.0.0");
}

#[tokio::test]
async fn retry_after_is_obeyed_and_passed_on() {
    let site = Site::start(|_| Ok(Answer::status(429).header("retry-after", "900"))).unwrap();
    let sources = sources();
    for _ in 0..3 {
        let error = fails(
            sources.fetch(&uncached(repository(&site.url(), ""))).await,
            ErrorKind::Unavailable,
            "429",
        );
        assert!((600..=900).contains(&error.retry_after().unwrap().as_secs()));
    }
    assert_eq!(site.requests().len(), 1);
}

#[tokio::test]
async fn a_schema_is_downloaded_once() {
    let served = AtomicBool::new(false);
    let site =
        Site::start(move |_| Ok(Answer::ok(served.swap(true, Ordering::SeqCst).to_string())))
            .unwrap();
    let sources = sources();
    for fragment in ["", "#/definitions/a"] {
        assert_eq!(
            sources.schema(&format!("{}/schema.json{fragment}", site.url())).await.unwrap(),
            b"false"
        );
    }
    fails(
        sources.schema("file:///values.schema.json").await,
        ErrorKind::Invalid,
        "only https:// and http://",
    );
}

/// The fetching side runs as a second process, so that its peak memory is its own.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Linux and a minute of processor time"]
async fn a_100_megabyte_index_costs_under_64_mebibytes() {
    const URL: &str = "HRR_TEST_LARGE_INDEX";
    if let Ok(url) = std::env::var(URL) {
        let (before, sources) = (peak_memory(), sources());
        let request = repository(&url, "1.x");
        assert!(
            join_all((0..200).map(|_| sources.fetch(&request))).await.iter().all(Result::is_ok)
        );
        // The server gives no validator, so this builds a second index beside the first.
        sources.fetch(&uncached(request)).await.unwrap();
        let extra = peak_memory() - before;
        println!("peak memory grew by {} MiB", extra >> 20);
        return assert!(extra < 64 << 20);
    }
    // Short entries are the hard case: less of each can be thrown away.
    let mut text = index("app.tgz");
    for number in 0.. {
        let (name, version) =
            (format!("chart-{}", number / 2000), format!("1.{}.0", number % 2000));
        if number % 2000 == 0 {
            writeln!(text, "  {name}:").unwrap();
        }
        let fields =
            "apiVersion: v2\n    created: \"2026-03-02T10:00:00Z\"\n    description: A chart";
        let link = format!("https://charts.example/{name}-{version}.tgz");
        writeln!(text, "  - {fields}\n    digest: {number:064x}\n    name: {name}").unwrap();
        writeln!(text, "    urls:\n    - {link}\n    version: {version}").unwrap();
        if text.len() > 100_000_000 {
            break;
        }
    }
    let large = Answer::ok(text);
    let site = Site::start(move |request| {
        Ok(if request.target == "/index.yaml" { large.clone() } else { serve_app(request) })
    });
    let site = site.unwrap();
    let arguments = ["--ignored", "--nocapture", "a_100_megabyte_index"];
    assert!(
        Command::new(std::env::current_exe().unwrap())
            .args(arguments)
            .env(URL, site.url())
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(site.count("index.yaml"), 2);
}

fn peak_memory() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() << 10
}
