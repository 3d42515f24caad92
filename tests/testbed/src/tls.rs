//! TLS settings for the testbed's clients, and a test cluster's keys.

use std::sync::Arc;

use anyhow::Result;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use sha2::{Digest, Sha256};
use ureq::tls::{RootCerts, TlsConfig};

use crate::Sandbox;

/// Client settings that trust `roots`. They carry their own provider, so the process needs no default one.
pub(crate) fn trusting(roots: RootCerts) -> TlsConfig {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    TlsConfig::builder().root_certs(roots).unversioned_rustls_crypto_provider(provider).build()
}

/// A cluster's certificates and keys.
pub(crate) struct Keys {
    pub ca: String,
    server: String,
    server_key: String,
    accounts: KeyPair,
}

impl Keys {
    pub fn generate() -> Result<Self> {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "hrr testbed CA");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
        let key = KeyPair::generate()?;
        // The last is the address at which the pods of a real node know the API server.
        let server =
            CertificateParams::new(["127.0.0.1", "localhost", "10.96.0.1"].map(String::from))?
                .signed_by(&key, &authority)?;
        Ok(Self {
            ca: authority.pem(),
            server: server.pem(),
            server_key: key.serialize_pem(),
            accounts: KeyPair::generate()?,
        })
    }

    pub fn write(&self, to: &Sandbox) -> Result<()> {
        to.write("ca.crt", &self.ca)?;
        to.write("server.crt", &self.server)?;
        to.write("server.key", &self.server_key)?;
        to.write("accounts.pub", self.accounts.public_key_pem())?;
        to.write("accounts.key", self.accounts.serialize_pem()).map(drop)
    }

    /// A user's bearer token. It comes from a private key, so other users of this machine cannot guess it.
    pub fn token(&self, user: &str) -> String {
        hex::encode(Sha256::digest(format!("{user}:{}", self.server_key)))
    }
}
