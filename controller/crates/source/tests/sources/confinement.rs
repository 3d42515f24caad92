//! Where a tenant can make the operator connect, and how much of it one tenant can take.

use std::net::TcpListener;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use hrr_source::{Error, ErrorKind, Options, Proxies, Request, Sources};
use hrr_testbed::{Answer, Site, basic_auth, lock};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

/// Tries all three kinds of source, and a schema, at `host:port/charts`.
async fn every_kind(sources: &Sources, host: &str) -> [Result<(), Error>; 4] {
    [
        sources.fetch(&repository(&format!("http://{host}/charts"), "")).await.map(drop),
        sources.fetch(&oci(&format!("oci://{host}/charts/app"), "1.0.0")).await.map(drop),
        sources.fetch(&git(&format!("http://{host}/charts/app.git"), "main")).await.map(drop),
        sources.schema(&format!("http://{host}/charts/schema.json")).await.map(drop),
    ]
}

fn host(site: &Site) -> String {
    site.url().replace("http://", "")
}

#[tokio::test]
async fn loopback_is_refused_by_default_however_it_is_written() {
    let site = Site::start(|request| Ok(serve_app(request))).unwrap();
    let sources =
        Sources::new(Options { proxies: Proxies::default(), ..Options::default() }).unwrap();
    for spelling in ["127.0.0.1", "localhost", "127.1", "2130706433", "[::ffff:127.0.0.1]"] {
        for result in every_kind(&sources, &host(&site).replace("127.0.0.1", spelling)).await {
            fails(
                result,
                ErrorKind::Refused,
                "a loopback address; an administrator can allow it with --allow-source-net",
            );
        }
    }
    assert_eq!(site.requests().len(), 0);
    let by_name = repository(&site.url().replace("127.0.0.1", "localhost"), "");
    assert_eq!(version(crate::support::sources().fetch(&by_name).await), "1.0.0");
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn redirects_links_and_token_services_cannot_lead_to_a_refused_address() {
    let inner = TcpListener::bind("127.0.0.2:0").unwrap();
    inner.set_nonblocking(true).unwrap();
    let target = format!("http://{}/x", inner.local_addr().unwrap());
    let always = |answer: Answer| Site::start(move |_| Ok(answer.clone())).unwrap();
    let redirecting = always(Answer::redirect(&target));
    let linking = always(Answer::ok(index(&target)));
    let challenging = always(
        Answer::status(401).header("www-authenticate", &format!("Bearer realm=\"{target}\"")),
    );
    let sources = sources();
    let mut results = every_kind(&sources, &host(&redirecting)).await.to_vec();
    results.push(sources.fetch(&repository(&linking.url(), "")).await.map(drop));
    results.push(
        sources.fetch(&oci(&format!("oci://{}/app", host(&challenging)), "1.0.0")).await.map(drop),
    );
    for result in results {
        fails(result, ErrorKind::Refused, "--allow-source-net 127.0.0.2/32");
    }
    assert!(inner.accept().is_err());
}

#[tokio::test]
async fn sources_outside_the_allowed_prefixes_are_refused() {
    let site = Site::start(|request| Ok(serve_app(request))).unwrap();
    let allowed = format!("{}/approved", site.url());
    let sources =
        Sources::new(Options { allowed_prefixes: vec![allowed.clone()], ..options() }).unwrap();
    for result in every_kind(&sources, &host(&site)).await {
        fails(
            result,
            ErrorKind::Refused,
            &format!("not under an allowed source prefix: {allowed}"),
        );
    }
    assert_eq!(site.requests().len(), 0);
    assert_eq!(version(sources.fetch(&repository(&allowed, "")).await), "1.0.0");
}

#[tokio::test]
async fn a_proxy_is_used_and_does_not_lift_the_address_policy() {
    let origin = Site::start(|request| Ok(serve_app(request))).unwrap();
    let proxy = Site::start(|request| Ok(serve_app(request))).unwrap();
    let through = Proxies { http: format!("http://ann:pw@{}", host(&proxy)), ..Proxies::default() };
    let request = repository(&origin.url(), "");

    let sources = Sources::new(Options { proxies: through.clone(), ..Options::default() }).unwrap();
    fails(sources.fetch(&request).await, ErrorKind::Refused, "loopback");
    let by_name = repository(&origin.url().replace("127.0.0.1", "localhost"), "");
    fails(sources.fetch(&by_name).await, ErrorKind::Refused, "loopback");

    Sources::new(Options { proxies: through.clone(), ..options() })
        .unwrap()
        .fetch(&request)
        .await
        .unwrap();
    assert_eq!((proxy.count(&origin.url()), origin.requests().len()), (2, 0));
    assert_eq!(
        proxy.requests()[0].header("proxy-authorization"),
        Some(basic_auth("ann", "pw").as_str())
    );

    let proxies = Proxies { except: "127.0.0.0/8".into(), ..through };
    Sources::new(Options { proxies, ..options() }).unwrap().fetch(&request).await.unwrap();
    assert_eq!((proxy.requests().len(), origin.requests().len()), (2, 2));
}

#[tokio::test]
async fn https_is_tunnelled_through_a_proxy() {
    let (site, authority) =
        (Site::start(|request| Ok(serve_app(request))).unwrap(), Authority::new());
    let url = authority.serve(&site.url()).await;
    let origin = url.replace("https://", "");
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    // Proxy variables are often written without a scheme.
    let https = format!("ann:pw@{}", listener.local_addr().unwrap());
    let (heads, seen) = mpsc::channel();
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let mut head = String::new();
            while !head.ends_with("\r\n\r\n") {
                head.push(client.read_u8().await.unwrap().into());
            }
            heads.send(head).unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            let mut server = tokio::net::TcpStream::connect(&origin).await.unwrap();
            tokio::spawn(
                async move { tokio::io::copy_bidirectional(&mut client, &mut server).await },
            );
        }
    });
    let sources =
        Sources::new(Options { proxies: Proxies { https, ..Proxies::default() }, ..options() });
    let secret = [("ca.crt", &*authority.pem()), ("bearerToken", "opaque")];
    let fetched = sources.unwrap().fetch(&with_secret(repository(&url, ""), &secret)).await;
    assert_eq!(version(fetched), "1.0.0");
    let head = seen.try_recv().unwrap();
    assert!(
        head.starts_with("CONNECT 127.0.0.1:") && head.contains(&basic_auth("ann", "pw")),
        "{head}"
    );
    assert!(!head.contains("opaque"));
    assert_eq!(site.requests()[0].header("proxy-authorization"), None);
}

#[tokio::test]
async fn one_tenants_stuck_downloads_hold_up_nobody_else() {
    let (release, stuck) = mpsc::channel::<()>();
    let stuck = Mutex::new(stuck);
    let site = Site::start(move |request| {
        if request.target.starts_with("/stuck") {
            lock(&stuck).recv()?;
        }
        Ok(serve_app(request))
    });
    let (site, sources) = (Arc::new(site.unwrap()), sources());
    let good = repository(&format!("{}/good", site.url()), "");
    // The greedy tenant's own wish for the good chart waits in its queue. Nobody else may end up behind it.
    let greedy = (0..50)
        .map(|number| repository(&format!("{}/stuck-{number}", site.url()), ""))
        .chain([good.clone()]);
    for request in greedy {
        let sources = sources.clone();
        tokio::spawn(async move {
            sources.fetch(&Request { tenant: "greedy".into(), ..request }).await.is_ok()
        });
    }
    while site.count("/stuck") < 4 {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    assert_eq!(version(sources.fetch(&good).await), "1.0.0");
    assert_eq!(site.count("/stuck"), 4);
    drop(release);
}

/// A server that sends `head` and then `piece` for ever.
async fn endless(head: &'static str, piece: Vec<u8>, pause: Duration) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/schema.json", listener.local_addr().unwrap());
    tokio::spawn(async move {
        let (mut stream, _) = listener.accept().await.unwrap();
        assert!(stream.read(&mut [0; 4096]).await.unwrap() > 0);
        stream.write_all(head.as_bytes()).await.unwrap();
        while stream.write_all(&piece).await.is_ok() {
            tokio::time::sleep(pause).await;
        }
    });
    url
}

#[tokio::test]
async fn a_response_that_never_ends_is_cut_off() {
    let flood = endless("HTTP/1.1 200 OK\r\n\r\n", vec![b' '; 1 << 20], Duration::ZERO).await;
    fails(sources().schema(&flood).await, ErrorKind::TooLarge, "larger than the limit of 8 MiB");
    let announced = endless(
        "HTTP/1.1 200 OK\r\ncontent-length: 9000000000\r\n\r\n",
        vec![b' '],
        Duration::from_secs(1),
    )
    .await;
    fails(
        sources().schema(&announced).await,
        ErrorKind::TooLarge,
        "larger than the limit of 8 MiB",
    );

    let impatient =
        Sources::new(Options { timeout: Duration::from_millis(300), ..options() }).unwrap();
    let trickle = endless("HTTP/1.1 200 OK\r\n\r\n", vec![b' '], Duration::from_millis(20)).await;
    fails(impatient.schema(&trickle).await, ErrorKind::Unavailable, "took too long");

    let circle = Site::start(|_| Ok(Answer::redirect("/again"))).unwrap();
    fails(sources().schema(&circle.url()).await, ErrorKind::Unavailable, "more than 10 redirects");
}
