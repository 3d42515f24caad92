//! Chooses the HTTP client for one hop, and applies the address policy to it.
//!
//! On a direct connection the policy sits in the resolver, so the addresses checked are the addresses dialled. Clients
//! are shared only among hops that trust the same authorities and present the same certificate, as they pool
//! connections.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use ipnet::IpNet;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Client, Proxy};
use url::{Host, Url};

use super::tls;
use crate::cache::{Freshness, Key, Loaded, Weigh};
use crate::context::Context;
use crate::error::root_cause;
use crate::policy::Addresses;
use crate::{Credentials, Error, ErrorKind, Proxies, limits};

/// Behind a proxy the pod often cannot resolve outside names at all, and that must not slow every request much.
const PROXIED_LOOKUP_TIME: Duration = Duration::from_secs(2);

pub(crate) struct Network {
    addresses: Arc<Addresses>,
    proxies: Matcher,
}

impl Weigh for Client {
    /// A client's memory is mostly the system's root certificates and the buffers of idle connections.
    fn weight(&self) -> usize {
        256 << 10
    }
}

impl Network {
    pub fn new(allowed: Vec<IpNet>, proxies: &Proxies) -> Result<Network, Error> {
        let matcher = Matcher::builder().http(proxies.http.clone()).https(proxies.https.clone());
        let proxies = matcher.no(proxies.except.clone()).build_strict();
        let proxies = proxies.map_err(|_| {
            ErrorKind::Invalid.because("HTTP_PROXY or HTTPS_PROXY is not a proxy's URL")
        })?;
        Ok(Network { addresses: Arc::new(Addresses { allowed }), proxies })
    }

    pub(super) async fn client(&self, cx: &Context, url: &Url) -> Result<Arc<Client>, Error> {
        let proxy = super::origin(url).parse().ok().and_then(|uri| self.proxies.intercept(&uri));
        match url.host() {
            // The client dials a literal address without asking the resolver.
            Some(Host::Ipv4(address)) => self.addresses.check(address.into())?,
            Some(Host::Ipv6(address)) => self.addresses.check(address.into())?,
            Some(Host::Domain(name)) if proxy.is_some() => self.check_proxied(name).await?,
            _ => {}
        }
        let secure = url.scheme() == "https"
            || proxy.as_ref().is_some_and(|proxy| proxy.uri().scheme_str() == Some("https"));
        let tls = cx.credentials.tls().filter(|_| secure);
        let identify = tls.is_some_and(|tls| tls.identity.is_some())
            && cx.is_home(url)
            && cx.credentials.are_for(url);
        let trust = tls
            .filter(|tls| identify || !tls.authorities.is_empty())
            .map(|tls| tls.fingerprint.to_string());
        let name = format!("{} proxied={} identify={identify}", url.scheme(), proxy.is_some());
        let key = Key::of::<Client>(trust.unwrap_or_default().into(), &name);
        let load = |_| {
            let settings = secure.then(|| (cx.credentials.clone(), identify));
            let resolver = Resolver(self.addresses.clone());
            async move {
                // Reading the system's root certificates blocks.
                let built =
                    tokio::task::spawn_blocking(move || build(settings, proxy, resolver)).await;
                built.map_err(|_| Error::interrupted())?.map(Loaded::immutable)
            }
        };
        cx.shared.memory.get(key, Freshness::Within(Duration::MAX), || async {}, load).await
    }

    /// Applies the address policy to a name that is reached through a proxy. The proxy resolves the name itself, so
    /// this can refuse only what is visibly forbidden from here.
    async fn check_proxied(&self, name: &str) -> Result<(), Error> {
        if name.trim_end_matches('.').rsplit('.').next() == Some("localhost") {
            return self.addresses.check(IpAddr::V4(Ipv4Addr::LOCALHOST));
        }
        match tokio::time::timeout(PROXIED_LOOKUP_TIME, tokio::net::lookup_host((name, 0))).await {
            Ok(Ok(mut found)) => found.try_for_each(|address| self.addresses.check(address.ip())),
            _ => Ok(()),
        }
    }
}

fn build(
    secure: Option<(Credentials, bool)>,
    proxy: Option<Intercept>,
    resolver: Resolver,
) -> Result<Client, Error> {
    let failed = |error: reqwest::Error| {
        ErrorKind::Invalid
            .because(format!("cannot set up an HTTP client: {}", root_cause(&error.without_url())))
    };
    let builder = Client::builder()
        .user_agent(concat!("hrr/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(limits::CONNECT_TIME)
        .read_timeout(limits::SILENCE)
        .pool_max_idle_per_host(limits::DOWNLOADS_PER_TENANT_AND_SERVER)
        .no_proxy();
    let builder = match secure {
        Some((credentials, identify)) => {
            builder.tls_backend_preconfigured(tls::config(credentials.tls(), identify)?)
        }
        None => builder.tls_certs_only([]),
    };
    let builder = match proxy {
        // This client resolves only the proxy's name, which the administrator chose.
        Some(intercept) => {
            let proxy = Proxy::all(intercept.uri().to_string()).map_err(failed)?;
            builder.proxy(
                intercept.basic_auth().cloned().into_iter().fold(proxy, Proxy::custom_http_auth),
            )
        }
        None => builder.dns_resolver(resolver),
    };
    builder.build().map_err(failed)
}

struct Resolver(Arc<Addresses>);

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let addresses = self.0.clone();
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await.map_err(|cause| {
                ErrorKind::Unavailable.because(format!("cannot resolve {}: {cause}", name.as_str()))
            })?;
            let (allowed, refused): (Vec<SocketAddr>, _) =
                found.partition(|found| addresses.check(found.ip()).is_ok());
            if let ([], [first, ..]) = (allowed.as_slice(), refused.as_slice()) {
                addresses.check(first.ip())?;
            }
            Ok(Box::new(allowed.into_iter()) as Addrs)
        })
    }
}
