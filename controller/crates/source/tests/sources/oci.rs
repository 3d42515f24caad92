//! OCI registries: a real one, and scripted ones for what it will not do on request.

use std::time::Duration;

use hrr_source::{ErrorKind, Location, Request};
use hrr_testbed::{Answer, Chart, Registry, RegistryAuth, Repository, Site};
use serde_json::json;

use crate::support::*;

fn logged_in(request: Request, password: &str) -> Request {
    with_secret(request, &[("username", Registry::USERNAME), ("password", password)])
}

fn pinned(url: &str, version: Option<&str>, digest: &str) -> Request {
    let (version, digest) = (version.map(String::from), Some(digest.to_owned()));
    request(Location::Oci { url: url.into(), version, digest, plain_http: true })
}

#[tokio::test]
#[ignore = "needs docker-registry"]
async fn picks_what_helm_pull_picks() {
    let registry = Registry::start(RegistryAuth::Open).unwrap();
    for version in "1.2.9 1.2.10 1.4.0+b7 v1.5.0 1.6 2.0.0-rc.1".split(' ') {
        registry.push(&Chart::new("app", version)).unwrap();
    }
    let (url, sources, folder) = (registry.url("app"), sources(), tempfile::tempdir().unwrap());
    assert_eq!(version(sources.fetch(&oci(&url, "1.x")).await), "1.4.0+b7");
    for wanted in
        ",1.x,~1.2,1.2,1.2.9,1.4.0,1.4.0+b7,=1.4.0,v1.5.0,1.5.0,1.6,>=2.0.0-0,3.x".split(',')
    {
        let printed =
            helm(folder.path(), &["show", "chart", "--plain-http", &url, "--version", wanted]);
        let theirs = printed
            .ok()
            .map(|text| text.rsplit("\nversion: ").next().unwrap().trim().replace('"', ""));
        let ours = sources
            .fetch(&oci(&url, wanted))
            .await
            .ok()
            .map(|fetched| fetched.chart.metadata().version.clone());
        assert_eq!(ours, theirs, "{wanted:?}");
    }
    let available = "available: 2.0.0-rc.1, 1.4.0+b7, 1.2.10, 1.2.9";
    fails(sources.fetch(&oci(&url, "7.0.0")).await, ErrorKind::NotFound, available);
    fails(
        sources.fetch(&oci(&registry.url("web"), "1.x")).await,
        ErrorKind::NotFound,
        "charts/web/tags/list: 404",
    );
}

#[tokio::test]
#[ignore = "needs docker-registry"]
async fn a_digest_holds_while_its_tag_moves() {
    let registry = Registry::start(RegistryAuth::Open).unwrap();
    let (url, sources) = (registry.url("app"), sources());
    let by_tag = uncached(oci(&url, "1.0.0"));
    let first = registry.push(&Chart::new("app", "1.0.0").values("a: 1")).unwrap();
    for _ in 0..3 {
        let fetched = sources.fetch(&by_tag).await.unwrap();
        assert_eq!(fetched.digest, first);
    }
    assert_eq!(registry.log().matches("\"GET /v2/charts/app/manifests/1.0.0").count(), 1);

    let second = registry.push(&Chart::new("app", "1.0.0").values("a: 2")).unwrap();
    assert_eq!(sources.fetch(&by_tag).await.unwrap().digest, second);
    let fetched = sources.fetch(&pinned(&url, Some("1.0.0"), &first)).await.unwrap();
    assert_eq!(fetched.chart.file("values.yaml"), Some(&b"a: 1"[..]));
    fails(
        sources.fetch(&pinned(&url, Some("2.0.0"), &first)).await,
        ErrorKind::Invalid,
        "is version 1.0.0 of the chart",
    );
    drop(registry);
    assert_eq!(sources.fetch(&uncached(pinned(&url, None, &first))).await.unwrap().digest, first);
}

#[tokio::test]
#[ignore = "needs docker-registry"]
async fn tokens_expire_and_the_password_rotates_without_a_restart() {
    let registry = Registry::start(RegistryAuth::Token).unwrap();
    let digest = registry.push(&Chart::new("app", "1.4.0+b7")).unwrap();
    let (url, sources) = (registry.url("app"), sources());
    let asking = |wanted, password| uncached(logged_in(oci(&url, wanted), password));

    let granted = registry.tokens().requests().len();
    for wanted in ["1.4.0+b7", "1.x"] {
        assert_eq!(version(sources.fetch(&asking(wanted, Registry::PASSWORD)).await), "1.4.0+b7");
    }
    assert_eq!(registry.tokens().requests().len(), granted + 1);
    fails(
        sources.fetch(&pinned(&url, None, &digest)).await,
        ErrorKind::Unauthorized,
        "no credentials",
    );

    registry.rotate_password("second");
    registry.expire_tokens_after(3);
    sources.fetch(&asking("1.x", "second")).await.unwrap();
    let granted = registry.tokens().requests().len();
    while registry.tokens().requests().len() == granted {
        tokio::time::sleep(Duration::from_millis(250)).await;
        sources.fetch(&asking("1.x", "second")).await.unwrap();
    }
    fails(
        sources.fetch(&asking("1.x", "guess")).await,
        ErrorKind::Unauthorized,
        "the credentials were not accepted",
    );
}

#[tokio::test]
#[ignore = "needs docker-registry"]
async fn an_image_pull_secret_opens_a_registry_and_an_index_that_links_to_it() {
    let registry = Registry::start(RegistryAuth::Basic).unwrap();
    registry.push(&Chart::new("app", "1.0.0")).unwrap();
    let authority = Authority::new();
    let host =
        authority.serve(&format!("http://{}", registry.host())).await.replace("https://", "");
    let config =
        json!({"auths": {&host: {"username": Registry::USERNAME, "password": Registry::PASSWORD}}})
            .to_string();
    let secret = [(".dockerconfigjson", config.as_str()), ("ca.crt", &authority.pem())];
    let url = format!("oci://{host}/charts/app");
    let direct =
        request(Location::Oci { url: url.clone(), version: None, digest: None, plain_http: false });
    let sources = sources();
    assert_eq!(version(sources.fetch(&with_secret(direct.clone(), &secret)).await), "1.0.0");
    fails(
        sources.fetch(&with_secret(direct, &secret[1..])).await,
        ErrorKind::Unauthorized,
        "no credentials",
    );

    let linking = Repository::start().unwrap();
    linking.put("index.yaml", index(&format!("{url}:1.0.0")));
    assert_eq!(
        version(sources.fetch(&with_secret(repository(&linking.url(), ""), &secret)).await),
        "1.0.0"
    );
}

fn manifest(layer: &[u8]) -> String {
    json!({"layers": [{"mediaType": "application/vnd.cncf.helm.chart.content.v1.tar+gzip", "digest": sha256(layer)}]})
        .to_string()
}

/// Answers as a registry in which every tag is version 1.0.0.
fn serve_registry(request: &hrr_testbed::Request) -> Answer {
    if request.target.contains("/blobs/") {
        Answer::ok(archive("1.0.0"))
    } else {
        Answer::ok(manifest(&archive("1.0.0")))
    }
}

fn url_of(site: &Site) -> String {
    format!("{}/app", site.url().replace("http:", "oci:"))
}

#[tokio::test]
async fn content_that_is_not_what_its_digest_says_is_refused() {
    let site = Site::start(|request| {
        Ok(match request.target.rsplit('/').next() {
            Some("wrong-layer") => Answer::ok(manifest(b"another archive")),
            Some("wrong-header") => {
                serve_registry(request).header("docker-content-digest", &sha256(b""))
            }
            Some("image") => Answer::ok(r#"{"layers": []}"#),
            _ => serve_registry(request),
        })
    });
    let (site, sources) = (site.unwrap(), sources());
    let url = url_of(&site);
    assert_eq!(version(sources.fetch(&oci(&url, "latest")).await), "1.0.0");
    for request in
        [oci(&url, "wrong-layer"), oci(&url, "wrong-header"), pinned(&url, None, &sha256(b""))]
    {
        fails(sources.fetch(&request).await, ErrorKind::DigestMismatch, "but should be sha256:");
    }
    fails(sources.fetch(&oci(&url, "image")).await, ErrorKind::Malformed, "not a Helm chart");
}

#[tokio::test]
async fn tags_may_come_in_pages_and_a_chart_inside_an_image_index() {
    let site = Site::start(|request| {
        Ok(match request.target.as_str() {
            "/v2/app/tags/list" => Answer::ok(r#"{"tags": ["0.9.0"]}"#)
                .header("link", "</v2/app/tags/list?last=a>; rel=\"next\""),
            "/v2/app/tags/list?last=a" => Answer::ok(r#"{"tags": ["1.0.0", "latest"]}"#),
            "/v2/app/manifests/1.0.0" => {
                let digest = sha256(manifest(&archive("1.0.0")).as_bytes());
                let member = json!({"mediaType": "application/vnd.oci.image.manifest.v1+json", "digest": digest});
                Answer::ok(json!({"manifests": [member]}).to_string())
            }
            target if target.contains("sha256:") => serve_registry(request),
            _ => Answer::status(404),
        })
    });
    let site = site.unwrap();
    assert_eq!(version(sources().fetch(&oci(&url_of(&site), "")).await), "1.0.0");
}

#[tokio::test]
async fn a_token_stays_with_the_registry_when_a_blob_is_stored_elsewhere() {
    let storage = Site::start(|request| Ok(serve_registry(request))).unwrap();
    let tokens = Site::start(|request| {
        let known = String::from_utf8_lossy(&request.body).contains("refresh_token=identity");
        Ok(if known { Answer::ok(r#"{"access_token": "granted"}"#) } else { Answer::status(401) })
    });
    let tokens = tokens.unwrap();
    let (challenge, blobs) = (format!("Bearer realm=\"{}\"", tokens.url()), storage.url());
    let site = Site::start(move |request| {
        Ok(match request.header("authorization") {
            Some("Bearer granted") if request.target.contains("/blobs/") => {
                Answer::redirect(&format!("{blobs}/blobs/1"))
            }
            Some("Bearer granted") => serve_registry(request),
            _ => Answer::status(401).header("www-authenticate", &challenge),
        })
    });
    let site = site.unwrap();
    let config = json!({"auths": {site.url(): {"identitytoken": "identity"}}}).to_string();
    for secret in [(".dockerconfigjson", config.as_str()), ("bearerToken", "granted")] {
        assert_eq!(
            version(sources().fetch(&with_secret(oci(&url_of(&site), "1.0.0"), &[secret])).await),
            "1.0.0"
        );
    }
    assert_eq!(
        storage
            .requests()
            .iter()
            .map(|request| request.header("authorization"))
            .collect::<Vec<_>>(),
        [None, None]
    );
}

#[tokio::test]
async fn a_password_goes_to_no_token_service_that_is_insecure_or_named_by_a_third_party() {
    let tokens = Site::start(|_| Ok(Answer::ok(r#"{"token": "granted"}"#))).unwrap();
    let challenge = Answer::status(401)
        .header("www-authenticate", &format!("Bearer realm=\"{}\"", tokens.url()));
    let challenging = Site::start(move |_| Ok(challenge.clone())).unwrap();
    let onward = Answer::redirect(&challenging.url());
    let redirecting = Site::start(move |_| Ok(onward.clone())).unwrap();
    fails(
        sources().fetch(&logged_in(oci(&url_of(&redirecting), "1.0.0"), "pw")).await,
        ErrorKind::Unauthorized,
        "redirected",
    );

    let authority = Authority::new();
    let url = format!(
        "{}/app:1.0.0",
        authority.serve(&challenging.url()).await.replace("https:", "oci:")
    );
    let secure = request(Location::Oci { url, version: None, digest: None, plain_http: false });
    let secret = [("username", "ann"), ("password", "pw"), ("ca.crt", &authority.pem())];
    fails(sources().fetch(&with_secret(secure, &secret)).await, ErrorKind::Refused, "without TLS");
    assert_eq!(tokens.requests().len(), 0);
}
