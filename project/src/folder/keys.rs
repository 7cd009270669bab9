//! The project's secrets: the code signing pair, and one secret from which every other key is derived.

use super::write_new;
use anyhow::{Context, Result, anyhow, ensure};
use chacha20poly1305::aead::Aead;
use chacha20poly1305::{XChaCha20Poly1305, XNonce};
use hmac::{Hmac, KeyInit, Mac};
use muster_protocol::certificate::UploadKey;
use muster_protocol::signing::{PrivateKey, PublicKey};
use sha2::Sha256;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

const SECRET_FILE: &str = "secret";
const PUBLIC_KEY_FILE: &str = "code_sign_public";
const PRIVATE_KEY_FILE: &str = "code_sign_private";
const NONCE_LENGTH: usize = 24;

pub struct Keys {
    folder: PathBuf,
    secret: Hmac<Sha256>,
    /// The public code signing key, in the text form that is sent to clients.
    pub code_sign_text: String,
    pub upload: UploadKey,
}

impl Keys {
    pub fn folder(project: &Path) -> PathBuf {
        project.join("keys")
    }

    pub(crate) fn secret_files(project: &Path) -> [PathBuf; 2] {
        [SECRET_FILE, PRIVATE_KEY_FILE].map(|name| Keys::folder(project).join(name))
    }

    /// Whether `path` is one of the secret files of any project.
    pub(crate) fn is_secret_file(path: &Path) -> bool {
        [SECRET_FILE, PRIVATE_KEY_FILE].iter().any(|name| path.ends_with(name))
            && path.with_file_name(PUBLIC_KEY_FILE).exists()
    }

    pub(crate) fn generate(project: &Path) -> Result<Keys> {
        let folder = Keys::folder(project);
        let private = PrivateKey::generate(&mut rand::rng())?;
        write_new(&folder.join(SECRET_FILE), &new_secret(), 0o600)?;
        write_new(&folder.join(PRIVATE_KEY_FILE), &private.to_text()?, 0o600)?;
        write_new(&folder.join(PUBLIC_KEY_FILE), &private.public().to_text(), 0o644)?;
        Keys::load(project)
    }

    /// Copies a BOINC project's code signing keys, because clients remember the public key. If the project already has
    /// keys, they are kept.
    pub fn import(project: &Path, boinc_keys: &Path) -> Result<Keys> {
        let folder = Keys::folder(project);
        if !folder.exists() {
            let draft = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o700)).tempdir_in(project)?;
            let public = read(&boinc_keys.join(PUBLIC_KEY_FILE), |text| Ok(PublicKey::parse(text)?))?;
            write_new(&draft.path().join(SECRET_FILE), &new_secret(), 0o600)?;
            write_new(&draft.path().join(PUBLIC_KEY_FILE), &public.to_text(), 0o644)?;
            let private = read(&boinc_keys.join(PRIVATE_KEY_FILE), |text| Ok(PrivateKey::parse(text)?));
            if let Some(private) = private.ok().filter(|private| private.public() == public) {
                write_new(&draft.path().join(PRIVATE_KEY_FILE), &private.to_text()?, 0o600)?;
            }
            fs::rename(draft.keep(), &folder)?;
        }
        Keys::load(project)
    }

    pub fn load(project: &Path) -> Result<Keys> {
        let folder = Keys::folder(project);
        let secret = read(&folder.join(SECRET_FILE), |text| Ok(Hmac::new_from_slice(&hex::decode(text.trim())?)?))?;
        let code_sign_text = read(&folder.join(PUBLIC_KEY_FILE), |text| Ok(PublicKey::parse(text)?.to_text()))?;
        Ok(Keys { upload: UploadKey::new(&derive(&secret, "upload", "")), folder, secret, code_sign_text })
    }

    /// Returns the private code signing key, or `None` if it is not kept on this server.
    pub fn code_signer(&self) -> Result<Option<PrivateKey>> {
        if !self.folder.join(PRIVATE_KEY_FILE).exists() {
            return Ok(None);
        }
        read(&self.folder.join(PRIVATE_KEY_FILE), |text| {
            let key = PrivateKey::parse(text)?;
            ensure!(key.public().to_text() == self.code_sign_text, "it does not belong to {PUBLIC_KEY_FILE}");
            Ok(Some(key))
        })
    }

    /// Returns a digest that identifies this project's keys.
    pub fn fingerprint(&self) -> String {
        hex::encode(derive(&self.secret, "fingerprint", &self.code_sign_text))
    }

    /// Returns the keyed digest by which an account key is looked up, so that a copy of the database reveals no key.
    pub fn digest(&self, account_key: &str) -> String {
        hex::encode(&derive(&self.secret, "account key", account_key)[..20])
    }

    /// Returns a digest by which hosts' networks can be compared without storing addresses. It is keyed, because an
    /// attacker could hash every address.
    pub fn network_digest(&self, network: std::net::IpAddr) -> Option<i64> {
        let digest = derive(&self.secret, "network", &network.to_string());
        muster_model::HostOrigin::digest_from_hex(&hex::encode(digest))
    }

    /// Returns the CSRF token that a browser with this cookie must send with every form.
    pub fn form_token(&self, cookie: &str) -> String {
        hex::encode(&derive(&self.secret, "form", cookie)[..16])
    }

    pub(crate) fn seal(&self, text: &str) -> Result<String> {
        let nonce = rand::random::<[u8; NONCE_LENGTH]>();
        let sealed =
            self.cipher().encrypt(&XNonce::from(nonce), text.as_bytes()).map_err(|_| anyhow!("cannot encrypt"))?;
        Ok(hex::encode([&nonce[..], &sealed].concat()))
    }

    pub(crate) fn unseal(&self, sealed: &str) -> Result<String> {
        let bytes = hex::decode(sealed)?;
        let opened = bytes
            .split_first_chunk::<NONCE_LENGTH>()
            .and_then(|(nonce, rest)| self.cipher().decrypt(&XNonce::from(*nonce), rest).ok());
        Ok(String::from_utf8(opened.context("a stored account key cannot be decrypted with this project's secret")?)?)
    }

    fn cipher(&self) -> XChaCha20Poly1305 {
        XChaCha20Poly1305::new(&derive(&self.secret, "sealing", "").into())
    }
}

fn new_secret() -> String {
    hex::encode(rand::random::<[u8; 32]>()) + "\n"
}

fn derive(secret: &Hmac<Sha256>, purpose: &str, subject: &str) -> [u8; 32] {
    secret.clone().chain_update(purpose).chain_update([0]).chain_update(subject).finalize().into_bytes().into()
}

fn read<T>(path: &Path, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    let value = muster_config::read_small_text(path).map_err(Into::into).and_then(|text| parse(&text));
    value.map_err(|error| anyhow!("cannot use the key {}: {error}; restore it from a copy", path.display()))
}
