//! Answers a registry's challenges, and keeps the token until it expires or is turned down.
//!
//! A registry's login goes to the registry, and to the token service that the registry itself names. A challenge from
//! a server that it redirected to is not answered.

use std::collections::HashMap;
use std::time::Duration;

use reqwest::header::{self, HeaderValue};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use tokio::time::Instant;
use url::Url;

use super::Repository;
use crate::cache::{Freshness, Loaded, Weigh};
use crate::context::Context;
use crate::credentials::Login;
use crate::net::{self, Response, shown};
use crate::{Error, ErrorKind, limits};

/// How long a token lasts if the registry does not say, as the token specification prescribes.
const DEFAULT_LIFETIME_SECONDS: u64 = 60;

struct Token {
    header: Option<HeaderValue>,
    lifetime: Duration,
    requested: Instant,
}

impl Weigh for Token {
    fn weight(&self) -> usize {
        self.header.as_ref().map_or(0, HeaderValue::len)
    }
}

#[derive(Deserialize)]
struct Grant {
    token: Option<String>,
    access_token: Option<String>,
    expires_in: Option<serde_json::Value>,
}

impl Repository {
    /// Sends a request to the registry, logging in if it asks.
    pub(super) async fn send(
        &self,
        cx: &Context,
        method: Method,
        url: &Url,
        accept: &'static str,
    ) -> Result<Response, Error> {
        let login = cx.credentials.login(self.served(), cx.is_home(self.served()));
        let send = async |header| {
            let response =
                cx.request(method.clone(), url).accept(accept).authorization(header).send().await?;
            Ok::<_, Error>(if login.is_some() { response } else { response.anonymous() })
        };
        let name = self.served().as_str();
        let started = Instant::now();
        let first = match (cx.peek::<Token>(name), login) {
            (Some(token), _) if token.requested.elapsed() < token.lifetime => token.header.clone(),
            (_, Some(login @ Login::Bearer(_))) => login.header()?,
            _ => None,
        };
        let response = send(first).await?;
        if response.status() != StatusCode::UNAUTHORIZED
            || response.url.origin() != self.served().origin()
        {
            return Ok(response);
        }
        if let Some(Login::Bearer(_)) = login {
            return Ok(response);
        }
        let challenges = response.headers().get_all(header::WWW_AUTHENTICATE);
        let challenge = challenges.iter().find_map(|value| bearer_challenge(value.to_str().ok()?));
        if challenge.is_none() && login.is_none() {
            return Ok(response);
        }
        let log_in = |cx, _| log_in(cx, self.clone(), challenge, login.cloned());
        // The token that was refused may still be cached, so only one obtained since the request was sent will do.
        let token = cx.with_freshness(Freshness::Newer(started)).cached(name, log_in).await?;
        send(token.header.clone()).await
    }
}

async fn log_in(
    cx: Context,
    repository: Repository,
    challenge: Option<HashMap<String, String>>,
    login: Option<Login>,
) -> Result<Loaded<Token>, Error> {
    let requested = Instant::now();
    let header = login.as_ref().map_or(Ok(None), Login::header)?;
    let Some(challenge) = challenge else {
        return Ok(Loaded::expiring(Token { header, lifetime: Duration::MAX, requested }));
    };
    let mut realm =
        net::join(repository.served(), challenge.get("realm").map_or("", String::as_str))?;
    if login.is_some() && realm.scheme() == "http" && repository.served().scheme() == "https" {
        let message = format!(
            "the registry asks for credentials to be sent without TLS, to {}",
            shown(&realm)
        );
        return Err(ErrorKind::Refused.because(message));
    }
    let scope = format!("repository:{}:pull", repository.name());
    let mut parameters = vec![("scope", scope.as_str())];
    parameters.extend(challenge.get("service").map(|service| ("service", service.as_str())));
    let response = if let Some(Login::Refresh(token)) = &login {
        parameters.extend([
            ("grant_type", "refresh_token"),
            ("client_id", "hrr"),
            ("refresh_token", token),
        ]);
        let form =
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).finish();
        cx.post(&realm, "application/x-www-form-urlencoded", form.into_bytes())
            .authorization(None)
            .send()
            .await?
    } else {
        realm.query_pairs_mut().extend_pairs(parameters);
        cx.get(&realm).authorization(header).send().await?
    };
    let body = response.success()?.bytes(limits::TOKEN).await?;
    let no_token =
        || ErrorKind::Malformed.because(format!("{} did not answer with a token", shown(&realm)));
    let grant: Grant = serde_json::from_slice(&body).map_err(|_| no_token())?;
    let token =
        crate::given(&grant.token).or(crate::given(&grant.access_token)).ok_or_else(no_token)?;
    let seconds =
        grant.expires_in.and_then(|seconds| seconds.as_u64()).unwrap_or(DEFAULT_LIFETIME_SECONDS);
    let header = Login::Bearer(token.to_owned()).header()?;
    Ok(Loaded::expiring(Token { header, lifetime: Duration::from_secs(seconds), requested }))
}

/// The parameters of `Bearer realm="...",service="..."`.
fn bearer_challenge(header: &str) -> Option<HashMap<String, String>> {
    let (scheme, mut rest) = header.trim().split_once(' ')?;
    let mut parameters = HashMap::new();
    while let Some((name, after)) = rest.split_once('=') {
        let (value, after) = match after.trim_start().strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => after.split_once(',').unwrap_or((after, "")),
        };
        let name = name.trim_matches([',', ' ']).to_ascii_lowercase();
        parameters.entry(name).or_insert_with(|| value.trim().to_owned());
        rest = after;
    }
    (scheme.eq_ignore_ascii_case("bearer") && parameters.contains_key("realm"))
        .then_some(parameters)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn challenges_may_quote_commas_or_nothing() {
        let found = bearer_challenge(
            r#"bearer scope="repository:a:pull,push", Realm="https://t.example/?a=b",service=r"#,
        );
        let found = found.unwrap();
        assert_eq!((&*found["realm"], &*found["service"]), ("https://t.example/?a=b", "r"));
        assert_eq!(bearer_challenge(r#"Basic realm="r""#), None);
        assert_eq!(bearer_challenge(r#"Bearer realm="r"#), None);
    }
}
