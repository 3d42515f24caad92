//! Reading texts, certificates and keys out of a Secret's data. Errors name a key and never quote its value.

use std::collections::BTreeMap;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::invalid;
use crate::Error;
use crate::charts::Digest;

const CA_KEYS: &[&str] = &["ca.crt", "caFile"];
const CERTIFICATE_KEYS: &[&str] = &["tls.crt", "certFile", "tlsClientCertData"];
pub(super) const PRIVATE_KEY_KEYS: &[&str] = &["tls.key", "keyFile", "tlsClientCertKey"];

/// Certificates to trust, and one to present.
pub(crate) struct Tls {
    pub authorities: Vec<CertificateDer<'static>>,
    pub identity: Option<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)>,
    pub fingerprint: Digest,
}

pub(super) struct Secret<'a>(pub &'a BTreeMap<String, Vec<u8>>);

impl<'a> Secret<'a> {
    /// The first of `keys` that is not blank, without the byte order mark that some editors write.
    pub fn find(&self, keys: &[&'static str]) -> Option<(&'static str, &'a [u8])> {
        let present = keys.iter().filter_map(|&key| Some((key, self.0.get(key)?.as_slice())));
        let mut values =
            present.map(|(key, value)| (key, value.strip_prefix(b"\xef\xbb\xbf").unwrap_or(value)));
        values.find(|(_, value)| !value.trim_ascii().is_empty())
    }

    /// A one-line value, without the line break that `echo` or `--from-file` leaves.
    pub fn text(&self, keys: &[&'static str]) -> Result<Option<&'a str>, Error> {
        let Some((key, value)) = self.find(keys) else { return Ok(None) };
        let text = str::from_utf8(value)
            .map_err(|_| invalid(format!("the Secret's {key} is not UTF-8 text")))?;
        Ok(Some(text.trim_end_matches(['\r', '\n'])))
    }

    fn certificates(&self, keys: &[&'static str]) -> Result<Vec<CertificateDer<'static>>, Error> {
        let Some((key, pem)) = self.find(keys) else { return Ok(Vec::new()) };
        let certificates = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().ok();
        let certificates = certificates.filter(|certificates| !certificates.is_empty());
        certificates.ok_or_else(|| invalid(format!("the Secret's {key} is not a PEM certificate")))
    }

    pub fn tls(&self) -> Result<Tls, Error> {
        let chain = self.certificates(CERTIFICATE_KEYS)?;
        let identity = match (chain.is_empty(), self.find(PRIVATE_KEY_KEYS)) {
            (true, None) => None,
            (false, Some((key, pem))) => {
                let unreadable = |_| {
                    invalid(format!("the Secret's {key} is not an unencrypted PEM private key"))
                };
                Some((chain, PrivateKeyDer::from_pem_slice(pem).map_err(unreadable)?))
            }
            _ => {
                return Err(invalid(
                    "a client certificate needs both tls.crt and tls.key in the Secret",
                ));
            }
        };
        let parts = [CA_KEYS, CERTIFICATE_KEYS, PRIVATE_KEY_KEYS]
            .map(|keys| self.find(keys).unwrap_or_default().1);
        Ok(Tls {
            authorities: self.certificates(CA_KEYS)?,
            identity,
            fingerprint: Digest::of_parts(parts),
        })
    }
}
