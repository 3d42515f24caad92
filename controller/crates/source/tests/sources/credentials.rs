//! Who gets to see credentials, and who gets to see what they fetched.

use std::sync::Arc;

use hrr_source::ErrorKind;
use hrr_testbed::{Answer, Site, basic_auth};

use crate::support::*;

const LOGIN: &[(&str, &str)] = &[("username", "ann"), ("password", "hunter2")];

fn private_site() -> Site {
    let accepted = [basic_auth("ann", "hunter2"), "Bearer opaque".to_owned()];
    let site = Site::start(move |request| {
        let known = accepted.iter().any(|header| request.header("authorization") == Some(header));
        Ok(if known { serve_app(request) } else { Answer::status(401) })
    });
    site.unwrap()
}

#[tokio::test]
async fn a_cached_private_chart_is_served_only_to_holders_of_credentials() {
    let (site, sources) = (private_site(), sources());
    let request = repository(&site.url(), "1.0.0");
    let first = sources.fetch(&with_secret(request.clone(), LOGIN)).await.unwrap();

    fails(sources.fetch(&request).await, ErrorKind::Unauthorized, "secretRef gives no credentials");
    let wrong = with_secret(request.clone(), &[("username", "ann"), ("password", "guess")]);
    fails(
        sources.fetch(&wrong).await,
        ErrorKind::Unauthorized,
        "the credentials were not accepted",
    );

    // Nor does it help to publish an index with the private chart's link and digest.
    let link = format!("{}/app.tgz", site.url());
    let copy = Site::start(move |_| Ok(Answer::ok(index(&link)))).unwrap();
    fails(
        sources.fetch(&repository(&copy.url(), "")).await,
        ErrorKind::Unauthorized,
        "app.tgz: 401",
    );

    let by_token =
        sources.fetch(&with_secret(request, &[("bearerToken", "opaque\n")])).await.unwrap();
    assert!(Arc::ptr_eq(&first.chart, &by_token.chart));
}

#[tokio::test]
async fn a_password_in_the_url_works_and_is_as_private() {
    let (site, sources) = (private_site(), sources());
    let as_user = |user: &str| repository(&site.url().replace("://", &format!("://{user}@")), "");
    assert_eq!(version(sources.fetch(&as_user("ann:hunter2")).await), "1.0.0");
    fails(sources.fetch(&repository(&site.url(), "")).await, ErrorKind::Unauthorized, "401");
    assert_eq!(version(sources.fetch(&with_secret(as_user("organization"), LOGIN)).await), "1.0.0");
}

#[tokio::test]
async fn credentials_follow_links_and_redirects_only_on_their_own_server() {
    let other = Site::start(|request| Ok(serve_app(request))).unwrap();
    let elsewhere = format!("{}/app.tgz", other.url());
    let home = Site::start(move |request| {
        Ok(match request.target.as_str() {
            "/moved/index.yaml" => Answer::redirect(&format!(
                "http://{}/redirect/index.yaml",
                request.header("host").unwrap()
            )),
            "/link/index.yaml" => Answer::ok(index(&elsewhere)),
            "/redirect/index.yaml" => Answer::ok(index("app.tgz")),
            _ => Answer::redirect(&elsewhere),
        })
    });
    let home = home.unwrap();
    for path in ["moved", "link", "redirect"] {
        sources()
            .fetch(&with_secret(repository(&format!("{}/{path}", home.url()), ""), LOGIN))
            .await
            .unwrap();
        let in_url = format!("{}/{path}", home.url().replace("://", "://ann:hunter2@"));
        sources().fetch(&repository(&in_url, "")).await.unwrap();
    }
    assert!(home.requests().iter().all(|request| request.header("authorization").is_some()));
    assert_eq!(other.requests().len(), 6);
    assert!(
        other
            .requests()
            .iter()
            .all(|request| request.header("authorization").or(request.header("referer")).is_none())
    );
}

#[tokio::test]
async fn a_private_authority_is_trusted_only_by_those_who_name_it() {
    let (site, authority, sources) = (private_site(), Authority::new(), sources());
    let request = repository(&authority.serve(&site.url()).await, "");
    for key in ["ca.crt", "caFile"] {
        let trusting =
            with_secret(request.clone(), &[(key, &authority.pem()), ("token", "opaque")]);
        assert_eq!(version(sources.fetch(&trusting).await), "1.0.0");
    }
    fails(
        sources.fetch(&with_secret(request, LOGIN)).await,
        ErrorKind::Unavailable,
        "put its CA in the Secret's ca.crt",
    );
}

#[tokio::test]
async fn a_self_signed_certificate_can_be_its_own_authority() {
    let site = Site::start(|request| Ok(serve_app(request))).unwrap();
    let fetch = async |server: &Authority, trusted: &Authority| {
        let request = repository(&server.serve_self_signed(&site.url()).await, "");
        sources().fetch(&with_secret(request, &[("ca.crt", &trusted.pem())])).await
    };
    let (good, misnamed, expired) = (
        Authority::new(),
        Authority::valid_for("a.example", 4000),
        Authority::valid_for("127.0.0.1", 2001),
    );
    assert_eq!(version(fetch(&good, &good).await), "1.0.0");
    fails(fetch(&good, &Authority::new()).await, ErrorKind::Unavailable, "unknown authority");
    fails(fetch(&misnamed, &misnamed).await, ErrorKind::Unavailable, "not valid for name");
    fails(fetch(&expired, &expired).await, ErrorKind::Unavailable, "expired");
}

#[tokio::test]
async fn a_client_certificate_is_shown_to_its_own_server_only() {
    let (authority, sources) = (Authority::new(), sources());
    let (certificate, key) = authority.issue();
    let (ca, certificate, key) = (authority.pem(), certificate.pem(), key.serialize_pem());
    let site = Site::start(|request| Ok(serve_app(request))).unwrap();
    let url = authority.serve_known_clients(&site.url()).await;
    for names in
        [["tls.crt", "tls.key"], ["certFile", "keyFile"], ["tlsClientCertData", "tlsClientCertKey"]]
    {
        let secret = [("ca.crt", ca.as_str()), (names[0], &certificate), (names[1], &key)];
        assert_eq!(
            version(sources.fetch(&with_secret(repository(&url, ""), &secret)).await),
            "1.0.0"
        );
    }
    let served = site.requests().len();
    fails(
        sources.fetch(&with_secret(repository(&url, ""), &[("ca.crt", &ca)])).await,
        ErrorKind::Unavailable,
        &url,
    );

    let link = format!("{url}/app.tgz");
    let linking = Site::start(move |_| Ok(Answer::ok(index(&link)))).unwrap();
    let request = repository(&authority.serve(&linking.url()).await, "");
    let secret = [("ca.crt", ca.as_str()), ("tls.crt", &certificate), ("tls.key", &key)];
    fails(
        sources.fetch(&with_secret(request, &secret)).await,
        ErrorKind::Unavailable,
        &format!("{url}/app.tgz"),
    );
    assert_eq!(site.requests().len(), served);
}
