//! TLS settings: the system's authorities, those of a Secret, and its client certificate.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_name;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, SignatureScheme};
use rustls_platform_verifier::Verifier;

use crate::credentials::Tls;
use crate::{Error, ErrorKind};

pub(super) fn config(tls: Option<&Tls>, identify: bool) -> Result<ClientConfig, Error> {
    let invalid = |cause| ErrorKind::Invalid.because(format!("cannot set up TLS: {cause}"));
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let authorities = tls.map(|tls| tls.authorities.clone()).unwrap_or_default();
    let chains =
        Verifier::new_with_extra_roots(authorities.clone(), provider.clone()).map_err(invalid)?;
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(invalid)?;
    let builder = builder
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(ServerVerifier { chains, authorities }));
    let mut config = match tls.and_then(|tls| tls.identity.as_ref()).filter(|_| identify) {
        Some((chain, key)) => {
            builder.with_client_auth_cert(chain.clone(), key.clone_key()).map_err(invalid)?
        }
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(config)
}

/// The usual verification, plus one case that Go accepts and rustls does not: a server whose own self-signed
/// certificate is given as the CA. `openssl req -x509` marks such a certificate as an authority.
#[derive(Debug)]
struct ServerVerifier {
    chains: Verifier,
    authorities: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for ServerVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match self.chains.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            // The dates have been checked by the time that this fault is found. The name has not.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(cause)))
                if matches!(cause.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity)) =>
            {
                if !self.authorities.iter().any(|authority| authority == certificate) {
                    return Err(CertificateError::UnknownIssuer.into());
                }
                verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chains.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chains.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
