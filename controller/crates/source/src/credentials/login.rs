//! A password or token, and the header that presents it.

use data_encoding::BASE64;
use reqwest::header::HeaderValue;

use super::invalid;
use crate::Error;

#[derive(Clone)]
pub(crate) enum Login {
    Password {
        username: String,
        password: String,
    },
    Bearer(String),
    /// An OAuth refresh token, which only a registry's token service accepts.
    Refresh(String),
}

impl Login {
    /// A login from a user name and a password. Either may be missing, since some servers take a token in place of one
    /// of them.
    pub(super) fn password(username: Option<&str>, password: Option<&str>) -> Option<Login> {
        username.or(password)?;
        let (username, password) =
            (username.unwrap_or_default().into(), password.unwrap_or_default().into());
        Some(Login::Password { username, password })
    }

    /// The `Authorization` header that presents it.
    pub fn header(&self) -> Result<Option<HeaderValue>, Error> {
        let text = match self {
            Login::Password { username, password } => {
                format!("Basic {}", basic(username, password))
            }
            Login::Bearer(token) => format!("Bearer {token}"),
            Login::Refresh(_) => return Ok(None),
        };
        let mut header = HeaderValue::try_from(text)
            .map_err(|_| invalid("the token holds a control character"))?;
        header.set_sensitive(true);
        Ok(Some(header))
    }

    pub(super) fn secrets(&self) -> Vec<String> {
        match self {
            Login::Password { username, password } => {
                vec![
                    if password.is_empty() { username } else { password }.clone(),
                    basic(username, password),
                ]
            }
            Login::Bearer(token) | Login::Refresh(token) => vec![token.clone()],
        }
    }
}

pub(super) fn basic(username: &str, password: &str) -> String {
    BASE64.encode(format!("{username}:{password}").as_bytes())
}
