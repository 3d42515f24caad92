//! A Git server: what its refs mean, and the download of one commit.

use std::collections::BTreeMap;
use std::io::{BufReader, Seek};
use std::sync::Arc;

use gix_hash::ObjectId;
use hrr_render::semver::Version;
use reqwest::header::{HeaderName, HeaderValue};
use url::Url;

use super::pack::{self, Pack};
use super::wire::{self, Dialect, Refs, Target};
use crate::cache::{Loaded, Weigh};
use crate::context::Context;
use crate::error::{excerpt, some_of};
use crate::net::{Request, Response, shown};
use crate::versions::{self, Versions};
use crate::{Error, ErrorKind, limits};

const BRANCHES: &str = "refs/heads/";
const TAGS: &str = "refs/tags/";

pub(super) struct Remote {
    server: Server,
    refs: BTreeMap<String, Target>,
    /// The tags that are versions.
    versions: Versions,
    /// Some of the branches and versions, for messages.
    known: String,
}

struct Server {
    /// Where requests are posted, which a redirect of the first one can move.
    upload_pack: Url,
    dialect: Dialect,
}

impl Weigh for Remote {
    fn weight(&self) -> usize {
        self.refs.keys().map(|name| 2 * (name.len() + size_of::<(String, Target)>())).sum()
    }
}

impl Remote {
    /// The branches and tags at `url`, and `revision` if that is some other ref.
    pub async fn list(cx: &Context, url: &Url, revision: &str) -> Result<Arc<Remote>, Error> {
        let is_other = revision.starts_with("refs/")
            && !revision.starts_with(BRANCHES)
            && !revision.starts_with(TAGS);
        let other = if is_other { revision } else { "HEAD" };
        cx.cached(&format!("{url} {other}"), |cx, _| {
            Remote::load(cx, url.clone(), other.to_owned())
        })
        .await
    }

    async fn load(cx: Context, url: Url, other: String) -> Result<Loaded<Remote>, Error> {
        let mut greeting = url.clone();
        greeting.set_path(&format!("{}/info/refs", url.path().trim_end_matches('/')));
        greeting.query_pairs_mut().append_pair("service", "git-upload-pack");
        let response = as_git(cx.get(&greeting), true).send().await?.success()?;

        let mut upload_pack = response.url.clone();
        let folder = response.url.path().strip_suffix("/info/refs").unwrap_or(url.path());
        upload_pack.set_path(&format!("{folder}/git-upload-pack"));
        upload_pack.set_query(url.query().filter(|_| upload_pack.origin() == url.origin()));

        let within = |error: Error| error.within(shown(&url));
        let body = response.bytes(limits::REFS).await?;
        let (dialect, refs) =
            cx.compute(move |_| wire::parse_greeting(&body)).await.map_err(within)?;
        let server = Server { upload_pack, dialect };
        let mut listed = None;
        if let Dialect::V2 { .. } = server.dialect {
            let request = wire::list_refs_request(&[BRANCHES, TAGS, &other]);
            listed = Some(server.post(&cx, request).await?.bytes(limits::REFS).await?);
        }
        let job = cx.compute(move |_| {
            let refs = listed.map_or(Ok(refs), |body| wire::parse_refs(&body))?;
            Ok(Loaded::expiring(Remote::new(server, refs, &other)))
        });
        job.await.map_err(within)
    }

    fn new(server: Server, mut refs: Refs, other: &str) -> Remote {
        refs.retain(|(name, _)| {
            name.starts_with(BRANCHES) || name.starts_with(TAGS) || name == other
        });
        let under = |prefix| refs.iter().filter_map(move |(name, _)| name.strip_prefix(prefix));
        let list: String = under(TAGS)
            .filter(|tag| Version::parse(tag).is_ok())
            .flat_map(|tag| [tag, " "])
            .collect();
        let (branches, tags) = (some_of(under(BRANCHES)), versions::newest_of(&list));
        let known = format!("branches: {branches}; version tags: {tags}");
        Remote { server, versions: Versions::new(&list), known, refs: refs.into_iter().collect() }
    }

    /// The ref called `revision`, or else the newest tag in that range.
    pub async fn resolve(&self, cx: &Context, revision: &str) -> Result<Target, Error> {
        let named = |prefix: &str, name: &str| self.refs.get(&format!("{prefix}{name}")).copied();
        match (named("", revision), named(BRANCHES, revision), named(TAGS, revision)) {
            // A name that is both a branch and a tag is refused. If either won, someone who may push only that kind of
            // ref could replace the other.
            (None, Some(branch), Some(tag)) if branch.commit != tag.commit => {
                Err(ErrorKind::Invalid.because(format!(
                    "{revision:?} is both a branch and a tag; \
                     write {BRANCHES}{revision} or {TAGS}{revision}"
                )))
            }
            (Some(target), ..) | (_, Some(target), _) | (.., Some(target)) => Ok(target),
            (None, None, None) => {
                let newest = self.versions.pick(cx, Some(revision)).await.ok();
                newest
                    .and_then(|pick| named(TAGS, &pick.version))
                    .ok_or_else(|| self.missing(revision))
            }
        }
    }

    fn missing(&self, revision: &str) -> Error {
        let abbreviated =
            revision.len() >= 7 && revision.bytes().all(|byte| byte.is_ascii_hexdigit());
        ErrorKind::NotFound.because(format!(
            "no branch or tag matches {:?}{}; {}",
            excerpt(revision),
            if abbreviated { " (a commit needs all 40 digits)" } else { "" },
            self.known,
        ))
    }

    pub async fn download(&self, cx: &Context, object: ObjectId) -> Result<Pack, Error> {
        let response =
            self.server.post(cx, wire::fetch_request(&self.server.dialect, object)).await?;
        let mut file = response.spool(limits::PACK).await?;
        cx.compute(move |overdue| {
            let mut reader = wire::PackReader::new(BufReader::new(&file));
            let checked = pack::check_size(&mut reader, overdue);
            if let Some(refusal) = reader.refusal {
                return Err(ErrorKind::NotFound.because(refusal));
            }
            checked?;
            file.rewind().map_err(Error::temporary_file)?;
            Pack::index(wire::PackReader::new(BufReader::new(file)), overdue)
        })
        .await
    }
}

impl Server {
    async fn post(&self, cx: &Context, body: Vec<u8>) -> Result<Response, Error> {
        let request = cx.post(&self.upload_pack, "application/x-git-upload-pack-request", body);
        let request = request.accept("application/x-git-upload-pack-result");
        as_git(request, matches!(self.dialect, Dialect::V2 { .. })).send().await?.success()
    }
}

fn as_git(request: Request<'_>, version_2: bool) -> Request<'_> {
    // Some hosts serve the protocol only to clients whose name starts like Git's.
    let agent = HeaderValue::from_static(concat!("git/2.0 (hrr/", env!("CARGO_PKG_VERSION"), ")"));
    let request = request.header(reqwest::header::USER_AGENT, agent);
    if !version_2 {
        return request;
    }
    request.header(HeaderName::from_static("git-protocol"), HeaderValue::from_static("version=2"))
}
