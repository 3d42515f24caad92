//! An OCI registry on loopback, filled by `helm push`. Needs the `docker-registry` program from Debian.

use std::net::TcpStream;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use serde_json::{Value, json};

use crate::{Answer, Chart, Port, Process, Programs, Request, Sandbox, Site, basic_auth, lock};

/// The registry honours a token for this long after it has expired.
const LEEWAY_SECONDS: u64 = 60;
const SERVICE: &str = "testbed";

/// How a [`Registry`] makes clients log in, as [`Registry::USERNAME`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegistryAuth {
    /// Not at all.
    Open,
    /// With the password on every request.
    Basic,
    /// With a token from a separate server, which wants the password.
    Token,
}

/// Serves plain HTTP until dropped.
pub struct Registry {
    process: Process,
    port: Port,
    tokens: Site,
    account: Arc<Mutex<Account>>,
    sandbox: Sandbox,
}

#[derive(Clone)]
struct Account {
    password: String,
    token_seconds: u64,
}

impl Registry {
    /// The one user.
    pub const USERNAME: &str = "publisher";
    /// That user's first password.
    pub const PASSWORD: &str = "first-password";

    /// Starts an empty registry.
    pub fn start(auth: RegistryAuth) -> Result<Self> {
        let (sandbox, port) = (Sandbox::new()?, Port::reserve()?);
        let account =
            Arc::new(Mutex::new(Account { password: Self::PASSWORD.into(), token_seconds: 300 }));
        let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let signer = rcgen::CertificateParams::new([SERVICE.to_owned()])?.self_signed(&pair)?;
        let bundle = sandbox.write("tokens.crt", signer.pem())?;
        let key =
            EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &pair.serialize_der())?;
        let (certificate, shared) = (STANDARD.encode(signer.der()), account.clone());
        let tokens =
            Site::start(move |request| grant(request, &lock(&shared), &key, &certificate))?;

        let mut config = json!({
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": sandbox.path().join("data")}},
            "http": {"addr": port.to_string(), "relativeurls": true},
        });
        match auth {
            RegistryAuth::Open => {}
            RegistryAuth::Basic => {
                let users = sandbox.write(
                    "users",
                    format!("{}:{}\n", Self::USERNAME, bcrypt::hash(Self::PASSWORD, 4)?),
                )?;
                config["auth"] = json!({"htpasswd": {"realm": SERVICE, "path": users}});
            }
            RegistryAuth::Token => {
                let realm = format!("{}/token", tokens.url());
                config["auth"] = json!({"token": {"realm": realm, "service": SERVICE, "issuer": SERVICE, "rootcertbundle": bundle}});
            }
        }
        let config = sandbox.write("registry.json", config.to_string())?;
        let mut process =
            sandbox.spawn("registry", Command::new("docker-registry").arg("serve").arg(config))?;
        process.wait_until(|| Ok(TcpStream::connect(port.address()).map(drop)?))?;
        Ok(Self { process, port, tokens, account, sandbox })
    }

    /// `127.0.0.1:PORT`.
    pub fn host(&self) -> String {
        self.port.to_string()
    }

    /// The `oci://` URL of a chart.
    pub fn url(&self, chart: &str) -> String {
        format!("oci://{}/charts/{chart}", self.port)
    }

    /// Publishes a chart, and returns its manifest's digest.
    pub fn push(&self, chart: &Chart) -> Result<String> {
        let archive = self
            .sandbox
            .write(&format!("{}-{}.tgz", chart.name, chart.version), chart.archive()?)?;
        let password = lock(&self.account).password.clone();
        let output = Command::new(Programs::get()?.helm)
            .env_clear()
            .env("HOME", self.sandbox.path())
            .args(["push", "--plain-http", "--username", Self::USERNAME, "--password", &password])
            .arg(archive)
            .arg(format!("oci://{}/charts", self.port))
            .output()?;
        let printed = String::from_utf8([output.stdout, output.stderr].concat())?;
        ensure!(output.status.success(), "helm push: {printed}");
        Ok(printed
            .lines()
            .find_map(|line| line.strip_prefix("Digest: "))
            .context("helm named no digest")?
            .to_owned())
    }

    /// Changes the password that the token server wants.
    pub fn rotate_password(&self, password: &str) {
        password.clone_into(&mut lock(&self.account).password);
    }

    /// Makes new tokens last this long. The token server goes on claiming five minutes, as if they had been revoked.
    pub fn expire_tokens_after(&self, seconds: u64) {
        lock(&self.account).token_seconds = seconds;
    }

    /// The token server, which remembers its requests.
    pub fn tokens(&self) -> &Site {
        &self.tokens
    }

    /// The registry's log, with a line for each request.
    pub fn log(&self) -> String {
        self.process.log()
    }
}

/// Grants whatever is asked for to the holder of the password.
fn grant(
    request: &Request,
    account: &Account,
    key: &EcdsaKeyPair,
    certificate: &str,
) -> Result<Answer> {
    if request.header("authorization") != Some(&basic_auth(Registry::USERNAME, &account.password)) {
        return Ok(Answer::status(401));
    }
    let query = request.target.split_once('?').unwrap_or_default().1;
    let access = |scope: &str| {
        let (name, actions) = scope.strip_prefix("repository:")?.rsplit_once(':')?;
        Some(
            json!({"type": "repository", "name": name, "actions": actions.split(',').collect::<Vec<_>>()}),
        )
    };
    let scopes = url::form_urlencoded::parse(query.as_bytes()).filter(|(name, _)| name == "scope");
    let access: Vec<_> = scopes.filter_map(|(_, scope)| access(&scope)).collect();
    let issued = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs() - LEEWAY_SECONDS;
    let claims = json!({
        "iss": SERVICE, "aud": SERVICE, "sub": Registry::USERNAME, "access": access,
        "iat": issued, "nbf": issued, "exp": issued + account.token_seconds,
    });
    let encode = |part: Value| URL_SAFE_NO_PAD.encode(part.to_string());
    let signed = format!(
        "{}.{}",
        encode(json!({"typ": "JWT", "alg": "ES256", "x5c": [certificate]})),
        encode(claims)
    );
    let signature = URL_SAFE_NO_PAD.encode(key.sign(&SystemRandom::new(), signed.as_bytes())?);
    Ok(Answer::ok(json!({"token": format!("{signed}.{signature}"), "expires_in": 300}).to_string()))
}
