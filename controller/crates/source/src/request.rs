//! What callers configure, ask for and get back.

use std::sync::Arc;
use std::time::Duration;

use hrr_render::Chart;
use ipnet::IpNet;

use crate::Credentials;

/// Settings that hold for every fetch.
#[derive(Clone)]
pub struct Options {
    /// Networks that may be reached although they are loopback, link-local or otherwise refused.
    pub allowed_nets: Vec<IpNet>,
    /// If any are given, sources, dependencies and schema references must lie under one of these URLs.
    pub allowed_prefixes: Vec<String>,
    /// Memory for cached listings and charts.
    pub cache_bytes: u64,
    /// Space in the temporary directory for cached Git commits.
    pub disk_cache_bytes: u64,
    /// The deadline of one download, and of unpacking or parsing it.
    pub timeout: Duration,
    /// The proxies to use. By default, those that the environment names.
    pub proxies: Proxies,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            allowed_nets: Vec::new(),
            allowed_prefixes: Vec::new(),
            cache_bytes: 256 << 20,
            disk_cache_bytes: 256 << 20,
            timeout: Duration::from_secs(300),
            proxies: Proxies::from_env(),
        }
    }
}

/// HTTP proxies, written as in the usual environment variables. An empty text means none.
#[derive(Clone, Default)]
pub struct Proxies {
    /// For `http` URLs.
    pub http: String,
    /// For `https` URLs.
    pub https: String,
    /// Hosts, domains and networks that are reached directly, separated by commas.
    pub except: String,
}

impl Proxies {
    /// Reads `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`, in either case. As in Helm, loopback is never proxied.
    pub fn from_env() -> Proxies {
        let read = |name: &str| {
            let mut values =
                [name.to_owned(), name.to_lowercase()].into_iter().flat_map(std::env::var);
            values.find(|value| !value.is_empty()).unwrap_or_default()
        };
        Proxies {
            http: read("HTTP_PROXY"),
            https: read("HTTPS_PROXY"),
            except: format!("localhost,127.0.0.0/8,::1,{}", read("NO_PROXY")),
        }
    }
}

/// Where a chart is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    /// A repository with an `index.yaml`.
    Repository {
        /// The folder that holds the index.
        url: String,
        /// The chart's name in the index.
        chart: String,
        /// A version or a range. By default, the newest that is not a pre-release.
        version: Option<String>,
    },
    /// An OCI registry.
    Oci {
        /// `oci://registry/path/chart`, which may end in `:tag` or `@digest`.
        url: String,
        /// A version, a range or another tag. By default, the newest that is not a pre-release.
        version: Option<String>,
        /// The manifest's digest. It decides what is fetched; `version` must then agree with the chart.
        digest: Option<String>,
        /// Whether the registry speaks HTTP without TLS.
        plain_http: bool,
    },
    /// A Git repository served over HTTP or HTTPS.
    Git {
        /// The URL to clone.
        url: String,
        /// A branch, a tag, a full commit id or a range of tags. By default, `HEAD`.
        revision: Option<String>,
        /// The chart's folder. By default, the root.
        path: Option<String>,
    },
}

/// What one release asks to have fetched.
#[derive(Clone, Debug)]
pub struct Request {
    /// Where the chart is.
    pub location: Location,
    /// The credentials that the release has for the source.
    pub credentials: Credentials,
    /// Files to read along with the chart, relative to it.
    pub value_files: Vec<String>,
    /// How old a cached index, tag list or ref may be.
    pub max_age: Duration,
    /// Whose share of the downloads and processor time this fetch uses.
    pub tenant: String,
}

/// A chart, ready to render.
#[derive(Clone)]
pub struct Fetched {
    /// The same allocation for everyone who fetched the same content.
    pub chart: Arc<Chart>,
    /// Names the content: `sha256:` of the archive or OCI manifest, or the commit. If the commit leaves dependencies
    /// open to a range, `+` and a hash of the built chart follow it.
    pub digest: String,
    /// A hash of the chart alone, which a commit that does not touch it leaves the same.
    pub content: String,
    /// The contents of the request's value files, in its order.
    pub value_files: Vec<Vec<u8>>,
}
