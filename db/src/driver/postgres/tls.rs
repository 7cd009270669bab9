//! Sets up TLS to PostgreSQL, with as much verification as the address's `sslmode` asks for.

use crate::{Error, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_cert_signed_by_trust_anchor};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tokio_postgres_rustls::MakeRustlsConnect;

/// What is checked in the server's certificate.
#[derive(Clone, Copy, Debug)]
pub(super) enum Verification {
    Nothing,
    Issuer,
    IssuerAndName,
}

/// The PEM files that `sslrootcert`, `sslcert` and `sslkey` name.
pub(super) struct TlsFiles {
    pub(super) roots: Option<PathBuf>,
    pub(super) certificate: Option<PathBuf>,
    pub(super) key: Option<PathBuf>,
}

pub(super) fn tls_connector(verification: Verification, files: TlsFiles) -> Result<MakeRustlsConnect> {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but sqlx brings it already")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let mut roots = RootCertStore::from_iter(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
    if let (Some(path), Verification::Issuer | Verification::IssuerAndName) = (&files.roots, verification) {
        roots.add_parsable_certificates(read_certificates(path)?);
    }
    let roots = Arc::new(roots);
    let full =
        WebPkiServerVerifier::builder_with_provider(roots.clone(), provider.clone()).build().map_err(unusable)?;
    let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
    let verifier = Arc::new(Verifier { verification, roots, provider, full });
    let builder = builder.map_err(unusable)?.dangerous().with_custom_certificate_verifier(verifier);
    Ok(MakeRustlsConnect::new(match (files.certificate, files.key) {
        (None, None) => builder.with_no_client_auth(),
        (Some(certificate), Some(key)) => {
            let key = PrivateKeyDer::from_pem_file(&key).map_err(|error| unreadable(&key, error))?;
            builder.with_client_auth_cert(read_certificates(&certificate)?, key).map_err(unusable)?
        }
        _ => return Err(unusable("give both sslcert and sslkey, or neither")),
    }))
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_file_iter(path).and_then(Iterator::collect).map_err(|error| unreadable(path, error))
}

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Error {
    unusable(format!("cannot read {}: {cause}", path.display()))
}

fn unusable(cause: impl std::fmt::Display) -> Error {
    Error::Address(format!("the TLS settings of the database address are unusable: {cause}"))
}

#[derive(Debug)]
struct Verifier {
    verification: Verification,
    roots: Arc<RootCertStore>,
    provider: Arc<CryptoProvider>,
    full: Arc<WebPkiServerVerifier>,
}

type Verdict<T> = std::result::Result<T, rustls::Error>;

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        match self.verification {
            Verification::Nothing => {}
            Verification::Issuer => {
                let algorithms = self.provider.signature_verification_algorithms.all;
                verify_server_cert_signed_by_trust_anchor(
                    &certificate.try_into()?,
                    &self.roots,
                    chain,
                    now,
                    algorithms,
                )?
            }
            Verification::IssuerAndName => return self.full.verify_server_cert(certificate, chain, name, ocsp, now),
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        self.full.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        self.full.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.full.supported_verify_schemes()
    }
}
