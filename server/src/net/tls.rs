//! Serves HTTPS from certificate files, and reloads the files when they are renewed.

use anyhow::Result;
use muster_config::TlsConfig;
use muster_project::Project;
use muster_project::certificate::{acceptor, read};
use std::path::Path;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;
use tokio_rustls::TlsAcceptor;
use tracing::{info, warn};

const POLL_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Certificate(RwLock<TlsAcceptor>);

impl Certificate {
    pub(crate) fn load(folder: &Path, files: &TlsConfig) -> Result<Certificate> {
        Ok(Certificate(RwLock::new(acceptor(files, &read(folder, files)?)?)))
    }

    pub(crate) fn acceptor(&self) -> TlsAcceptor {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Reloads the certificate whenever its files change. Never returns.
    pub(crate) async fn reload_on_change(self: Arc<Self>, project: Arc<Project>) {
        // `None` before the first read, and `Some(None)` while the files cannot be read.
        let mut seen = None;
        loop {
            if let Some(files) = &project.config().site.tls {
                let content = tokio::task::block_in_place(|| read(&project.folder, files));
                let state = Some(content.as_ref().ok().cloned());
                if state != seen {
                    match content.and_then(|content| acceptor(files, &content)) {
                        Ok(renewed) => {
                            *self.0.write().unwrap_or_else(PoisonError::into_inner) = renewed;
                            info!(file = %files.certificate.display(), "using a new certificate");
                        }
                        Err(error) => warn!(error = %format_args!("{error:#}"), "keeping the last good certificate"),
                    }
                }
                seen = state;
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}
