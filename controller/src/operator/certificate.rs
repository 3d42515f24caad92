//! The webhook's certificate.
//!
//! The replicas share one certificate authority in a Secret, and each signs its own serving certificate in memory.
//! Whichever replica first finds the authority missing, damaged or two thirds through its life replaces it. Then,
//! counted in overlaps from that moment:
//!
//! - at once, the CRD's `caBundle` gains the new authority;
//! - after one, by when every API server trusts it, the replicas serve certificates that it signed;
//! - after three, by when no replica serves an old one, the bundle loses the old authority.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use arc_swap::ArcSwapOption;
use hrr_crd::definition::Webhook;
use hrr_objects::{Target, kinds};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use crate::cluster::Client;

/// The Secret that holds the authority.
pub(super) const SECRET: &str = "hrr-webhook-ca";

const MAX_OVERLAP: SignedDuration = SignedDuration::from_mins(1);

/// Certificates are dated back by this much, for an API server whose clock is behind.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_hours(1);

/// A certificate authority, as kept in the Secret.
pub(super) struct Authority {
    certificate: String,
    key: String,
    issued: Timestamp,
    expires: Timestamp,
}

impl Authority {
    fn generate(now: Timestamp, lifetime: Duration) -> anyhow::Result<Self> {
        let expires = now.checked_add(lifetime)?;
        let mut params = params(Vec::new(), &format!("hrr webhook CA {now}"), now, expires)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let key = KeyPair::generate()?;
        Ok(Self {
            certificate: params.self_signed(&key)?.pem(),
            key: key.serialize_pem(),
            issued: now,
            expires,
        })
    }

    fn from_secret(secret: &Secret) -> Option<Self> {
        let text = |key| String::from_utf8(secret.data.as_ref()?.get(key)?.0.clone()).ok();
        let time = |key| text(key)?.parse().ok();
        let authority = Self {
            certificate: text("ca.crt")?,
            key: text("ca.key")?,
            issued: time("issued")?,
            expires: time("expires")?,
        };
        authority.issuer().is_ok().then_some(authority)
    }

    fn to_data(&self) -> BTreeMap<String, ByteString> {
        let (issued, expires) = (self.issued.to_string(), self.expires.to_string());
        [
            ("ca.crt", &self.certificate),
            ("ca.key", &self.key),
            ("issued", &issued),
            ("expires", &expires),
        ]
        .map(|(key, text)| (key.to_owned(), ByteString(text.as_bytes().to_vec())))
        .into()
    }

    fn issuer(&self) -> Result<Issuer<'static, KeyPair>, rcgen::Error> {
        Issuer::from_ca_cert_pem(&self.certificate, KeyPair::from_pem(&self.key)?)
    }

    fn sign(&self, host: &str) -> anyhow::Result<CertifiedKey> {
        let mut params = params(vec![host.to_owned()], "hrr webhook", self.issued, self.expires)?;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate()?;
        let chain = vec![params.signed_by(&key, &self.issuer()?)?.der().clone()];
        let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        Ok(CertifiedKey::from_der(chain, key, &default_provider())?)
    }

    /// The moments at which to serve from this authority, to trust it alone, and to replace it.
    fn schedule(&self) -> [Timestamp; 3] {
        let lifetime = self.expires.duration_since(self.issued);
        let overlap = MAX_OVERLAP.min(lifetime / 12);
        [overlap, overlap * 3, lifetime / 3 * 2]
            .map(|after| self.issued.checked_add(after).unwrap_or(self.expires))
    }

    /// How long until the next step of the rotation.
    pub fn next_step(&self, now: Timestamp) -> Duration {
        let next = self.schedule().into_iter().find(|moment| *moment > now);
        next.map_or(Duration::ZERO, |moment| moment.duration_since(now).unsigned_abs())
    }

    /// The PEM text that the CRD should trust, given what it trusts now.
    pub fn bundle(&self, trusted: &str, now: Timestamp) -> String {
        let [_, trust_alone, _] = self.schedule();
        if now >= trust_alone || !trusted.starts_with("-----BEGIN CERTIFICATE-----") {
            self.certificate.clone()
        } else if trusted.contains(&self.certificate) {
            trusted.to_owned()
        } else {
            format!("{}\n{}", trusted.trim_end(), self.certificate)
        }
    }
}

fn params(
    hosts: Vec<String>,
    name: &str,
    from: Timestamp,
    to: Timestamp,
) -> anyhow::Result<CertificateParams> {
    let date =
        |time: Timestamp| rcgen::date_time_ymd(1970, 1, 1) + time.as_duration().unsigned_abs();
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_before = date(from.checked_sub(CLOCK_SKEW)?);
    params.not_after = date(to);
    Ok(params)
}

#[derive(Debug, Default)]
struct Resolver(ArcSwapOption<CertifiedKey>);

impl ResolvesServerCert for Resolver {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.load_full()
    }
}

/// The shared authority, and this replica's serving certificate.
pub(super) struct Certificates {
    client: Client,
    pub secret: Target,
    host: String,
    lifetime: Duration,
    resolver: Arc<Resolver>,
    /// The certificate of the authority that signed the one being served, and the expiry of both.
    signer: Option<(String, Timestamp)>,
}

impl Certificates {
    pub fn new(
        client: Client,
        namespace: &str,
        webhook: &Webhook,
        lifetime: Duration,
    ) -> anyhow::Result<Self> {
        let host = match webhook {
            Webhook::Service { namespace, name } => format!("{name}.{namespace}.svc"),
            Webhook::Url(url) => {
                let url = url::Url::parse(url)?;
                url.host_str()
                    .context("the webhook's URL has no host")?
                    .trim_matches(['[', ']'])
                    .to_owned()
            }
        };
        Ok(Self {
            client,
            secret: kinds::SECRET.target(namespace, SECRET),
            host,
            lifetime,
            resolver: Arc::default(),
            signer: None,
        })
    }

    /// TLS settings that always present the latest certificate.
    pub fn server_config(&self) -> Result<ServerConfig, rustls::Error> {
        let builder = ServerConfig::builder_with_provider(Arc::new(default_provider()));
        let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
        Ok(builder.with_cert_resolver(self.resolver.clone()))
    }

    /// Reads the authority, replacing it if that is due. The loser of a race gets a conflict, and asks again.
    pub async fn authority(&self, now: Timestamp) -> anyhow::Result<Authority> {
        let stored: Option<Secret> = self.client.get(&self.secret).await?;
        if let Some(authority) = stored.as_ref().and_then(Authority::from_secret)
            && let [.., replace] = authority.schedule()
            && now < replace
        {
            return Ok(authority);
        }
        let authority = Authority::generate(now, self.lifetime)?;
        let exists = stored.is_some();
        let mut secret = Secret { data: Some(authority.to_data()), ..stored.unwrap_or_default() };
        secret.metadata.name = Some(SECRET.to_owned());
        if exists {
            self.client.replace(&self.secret, &secret).await?;
        } else {
            self.client.create(&self.secret, &secret).await?;
        }
        tracing::info!(expires = %authority.expires, "made a new certificate authority for the webhook");
        Ok(authority)
    }

    /// Moves to a certificate from `authority` when that is due, or when `bundle` does not trust the present one.
    /// Returns the expiry of the certificate being served.
    pub fn serve(
        &mut self,
        authority: &Authority,
        bundle: &str,
        now: Timestamp,
    ) -> anyhow::Result<Timestamp> {
        let [switch, ..] = authority.schedule();
        if let Some((signer, expires)) = &self.signer
            && (*signer == authority.certificate
                || (now < switch && now < *expires && bundle.contains(signer)))
        {
            return Ok(*expires);
        }
        self.resolver.0.store(Some(Arc::new(authority.sign(&self.host)?)));
        self.signer = Some((authority.certificate.clone(), authority.expires));
        Ok(authority.expires)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_secs(24 * 60 * 60);

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(1_800_000_000 + second).unwrap()
    }

    #[test]
    fn the_old_authority_is_trusted_until_well_after_the_switch() {
        let old = Authority::generate(at(-2 * 86_400), DAY * 3).unwrap();
        let new = Authority::generate(at(0), DAY * 3).unwrap();
        assert_eq!(new.schedule(), [at(60), at(180), at(2 * 86_400)]);
        let both = new.bundle(&old.certificate, at(0));
        assert_eq!(both, format!("{}{}", old.certificate, new.certificate));
        assert_eq!(new.bundle(&both, at(179)), both);
        assert_eq!(new.bundle(&both, at(180)), new.certificate);
        assert_eq!(new.bundle("\n", at(0)), new.certificate);
        assert_eq!(new.next_step(at(60)), Duration::from_secs(120));
    }

    #[test]
    fn a_damaged_secret_holds_no_authority() {
        let data = Authority::generate(at(0), DAY).unwrap().to_data();
        let read = |data| Authority::from_secret(&Secret { data: Some(data), ..Secret::default() });
        read(data.clone()).unwrap().sign("127.0.0.1").unwrap();
        for key in data.keys() {
            let mut damaged = data.clone();
            damaged.insert(key.clone(), ByteString(b"junk".to_vec()));
            assert!(read(damaged).is_none(), "{key}");
        }
    }
}
