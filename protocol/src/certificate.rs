//! Upload certificates. The client only echoes them, so a keyed MAC does the work of BOINC's RSA signature.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

#[derive(Clone)]
pub struct UploadKey(Hmac<Sha256>);

impl UploadKey {
    pub fn new(secret: &[u8; 32]) -> UploadKey {
        UploadKey(Hmac::new_from_slice(secret).expect("HMAC takes a key of any length"))
    }

    /// Returns a certificate in the form of a BOINC signature: a line of hex, then a dot.
    pub(crate) fn certify(&self, name: &str, max_size: u64) -> String {
        format!("{}\n.", hex::encode(self.mac(name, max_size).finalize().into_bytes()))
    }

    pub fn verify(&self, certificate: &str, name: &str, max_size: u64) -> bool {
        let digits = certificate.trim().trim_end_matches('.').trim_end();
        hex::decode(digits).is_ok_and(|tag| self.mac(name, max_size).verify_slice(&tag).is_ok())
    }

    fn mac(&self, name: &str, max_size: u64) -> Hmac<Sha256> {
        self.0.clone().chain_update(max_size.to_be_bytes()).chain_update(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_certificate_holds_for_one_name_size_and_key() {
        let key = UploadKey::new(&[1; 32]);
        let certificate = key.certify("out", 10);
        assert!(key.verify(&format!("\n{certificate}\n"), "out", 10));
        assert!(!key.verify(&certificate, "out", 11));
        assert!(!key.verify(&certificate, "other", 10));
        assert!(!key.verify("", "out", 10));
        assert!(!UploadKey::new(&[2; 32]).verify(&certificate, "out", 10));
    }
}
