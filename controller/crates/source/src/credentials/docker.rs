//! The logins in a Docker configuration, as image pull Secrets hold it.

use std::collections::BTreeMap;

use data_encoding::BASE64_NOPAD;
use serde::Deserialize;

use super::{Login, Scope, invalid};
use crate::Error;

#[derive(Deserialize)]
#[serde(untagged)]
enum Config {
    Current { auths: BTreeMap<String, Entry> },
    Legacy(BTreeMap<String, Entry>),
}

#[derive(Deserialize)]
struct Entry {
    username: Option<String>,
    password: Option<String>,
    auth: Option<String>,
    identitytoken: Option<String>,
    registrytoken: Option<String>,
}

pub(super) fn parse(key: &str, json: &[u8]) -> Result<Vec<(Scope, Login)>, Error> {
    // The parser's message is left out because it can quote a value.
    let config = serde_json::from_slice(json);
    let (Config::Current { auths } | Config::Legacy(auths)) =
        config.map_err(|_| invalid(format!("the Secret's {key} is not a Docker configuration")))?;
    let mut logins = Vec::new();
    for (registry, entry) in auths {
        let login =
            entry.login().map_err(|error| error.within(format_args!("the Secret's {key}")))?;
        logins.extend(Scope::parse(&registry).zip(login));
    }
    Ok(logins)
}

impl Entry {
    fn login(&self) -> Result<Option<Login>, Error> {
        if let Some(token) = crate::given(&self.identitytoken) {
            return Ok(Some(Login::Refresh(token.into())));
        }
        if let Some(token) = crate::given(&self.registrytoken) {
            return Ok(Some(Login::Bearer(token.into())));
        }
        let Some(auth) = crate::given(&self.auth) else {
            return Ok(Login::password(self.username.as_deref(), self.password.as_deref()));
        };
        let decoded = BASE64_NOPAD.decode(auth.replace(['=', '\r', '\n'], "").as_bytes()).ok();
        let decoded = decoded.and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default();
        let pair = decoded.trim_end_matches(['\r', '\n']).split_once(':');
        let (username, password) =
            pair.ok_or_else(|| invalid("an auth field is not base64 of username:password"))?;
        Ok(Login::password(Some(username), Some(password)))
    }
}
