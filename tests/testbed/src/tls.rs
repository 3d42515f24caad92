//! TLS settings for the testbed's clients, and the test cluster's certificates.

use std::sync::Arc;

use ureq::tls::{RootCerts, TlsConfig};

/// Client settings that trust `roots`. They carry their own provider, so the process needs no default one.
pub(crate) fn trusting(roots: RootCerts) -> TlsConfig {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    TlsConfig::builder().root_certs(roots).unversioned_rustls_crypto_provider(provider).build()
}
