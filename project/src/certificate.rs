//! Loads the TLS certificate that `config.xml` names, and sets up the process's TLS provider.

use anyhow::{Context, Result, ensure};
use muster_config::TlsConfig;
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use std::path::Path;
use std::sync::Arc;
use tokio_rustls::TlsAcceptor;

/// Installs the process's TLS cryptography provider. Call this before making an HTTP client.
pub fn install_tls() {
    // This fails only if a provider is already installed.
    let _ = crypto_provider().install_default();
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but the database driver brings it already")]
fn crypto_provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Returns the contents of the certificate file and of the key file.
pub fn read(folder: &Path, files: &TlsConfig) -> Result<[Vec<u8>; 2]> {
    let read = |option, path: &Path| {
        muster_config::read_small(folder.join(path))
            .with_context(|| format!("cannot read {}, which <{option}> names", path.display()))
    };
    Ok([read("tls_certificate", &files.certificate)?, read("tls_key", &files.key)?])
}

pub fn acceptor(files: &TlsConfig, [chain, key]: &[Vec<u8>; 2]) -> Result<TlsAcceptor> {
    let chain_file = files.certificate.display();
    let key_file = files.key.display();
    let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<Vec<_>, _>>().unwrap_or_default();
    ensure!(!chain.is_empty(), "{chain_file} holds no certificate; give the whole chain in PEM form");
    // The parser's error is dropped because it may quote a line of the key.
    let key = PrivateKeyDer::from_pem_slice(key).ok();
    let key =
        key.with_context(|| format!("{key_file} holds no private key; give one in PEM form, without a password"))?;
    let config = ServerConfig::builder_with_provider(crypto_provider().into()).with_safe_default_protocol_versions()?;
    let config = config.with_no_client_auth().with_single_cert(chain, key);
    let mismatch = || format!("{key_file} is not the key of {chain_file}; give a pair that belongs together");
    Ok(Arc::new(config.with_context(mismatch)?).into())
}
