//! The one HTTP client.

use std::sync::Arc;
use std::time::Duration;

use ureq::Agent;
use ureq::config::RedirectAuthHeaders;
use ureq::tls::{RootCerts, TlsConfig};

/// A client that trusts the system's certificates, and gives up on a server that is silent for `patience`.
///
/// Every status comes back as a response. No token follows a redirect.
pub fn http_client(patience: Duration) -> Agent {
    #[allow(
        deprecated,
        reason = "ring lacks only post-quantum key exchange, and builds far faster than aws-lc"
    )]
    let cryptography = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(cryptography);
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .user_agent(concat!("relata/", env!("CARGO_PKG_VERSION")))
        .accept_encoding("identity")
        .http_status_as_error(false)
        .redirect_auth_headers(RedirectAuthHeaders::Never)
        .timeout_resolve(Some(patience))
        .timeout_connect(Some(patience))
        .timeout_per_read(Some(patience))
        .timeout_per_write(Some(patience));
    config.build().into()
}
