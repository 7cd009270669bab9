//! Serves HTTPS from certificate files, and reloads the files when they are renewed.

use crate::Project;
use anyhow::{Context, Result, ensure};
use muster_config::Tls;
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use std::path::Path;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;
use tokio_rustls::TlsAcceptor;
use tracing::{info, warn};

const POLL: Duration = Duration::from_secs(1);

/// Installs the process's TLS cryptography provider. Call this before making an HTTP client.
pub fn install_tls() {
    // This fails only if a provider is already installed.
    let _ = cryptography().install_default();
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but the database driver brings it already")]
fn cryptography() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

pub(crate) struct Certificate(RwLock<TlsAcceptor>);

impl Certificate {
    pub(crate) fn load(folder: &Path, files: &Tls) -> Result<Certificate> {
        Ok(Certificate(RwLock::new(acceptor(files, &read(folder, files)?)?)))
    }

    pub(crate) fn acceptor(&self) -> TlsAcceptor {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Reloads the certificate whenever its files change. Never returns.
    pub(crate) async fn follow(self: Arc<Self>, project: Arc<Project>) {
        let mut seen = None;
        loop {
            if let Some(files) = &project.config().site.tls {
                let content = tokio::task::block_in_place(|| read(&project.folder, files));
                let state = Some(content.as_ref().ok().cloned());
                if state != seen {
                    match content.and_then(|content| acceptor(files, &content)) {
                        Ok(renewed) => {
                            *self.0.write().unwrap_or_else(PoisonError::into_inner) = renewed;
                            info!("using the certificate in {}", files.certificate.display());
                        }
                        Err(error) => warn!("keeping the last good certificate: {error:#}"),
                    }
                }
                seen = state;
            }
            tokio::time::sleep(POLL).await;
        }
    }
}

fn read(folder: &Path, files: &Tls) -> Result<[Vec<u8>; 2]> {
    let read = |option, path: &Path| {
        muster_config::read_small(folder.join(path))
            .with_context(|| format!("cannot read {}, which <{option}> names", path.display()))
    };
    Ok([read("tls_certificate", &files.certificate)?, read("tls_key", &files.key)?])
}

fn acceptor(files: &Tls, [chain, key]: &[Vec<u8>; 2]) -> Result<TlsAcceptor> {
    let chain_file = files.certificate.display();
    let key_file = files.key.display();
    let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<Vec<_>, _>>().unwrap_or_default();
    ensure!(!chain.is_empty(), "{chain_file} holds no certificate; give the whole chain in PEM form");
    // The parser's error is dropped because it may quote a line of the key.
    let key = PrivateKeyDer::from_pem_slice(key).ok();
    let key =
        key.with_context(|| format!("{key_file} holds no private key; give one in PEM form, without a password"))?;
    let config = ServerConfig::builder_with_provider(cryptography().into()).with_safe_default_protocol_versions()?;
    let config = config.with_no_client_auth().with_single_cert(chain, key);
    Ok(Arc::new(
        config
            .with_context(|| format!("{key_file} is not the key of {chain_file}; give a pair that belongs together"))?,
    )
    .into())
}
