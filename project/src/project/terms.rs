//! The project's terms of use, if it has any.

use crate::Project;
use crate::error::{Context, Result, ensure};
use muster_config::TERMS_FILE;
use muster_model::{Consent, User};
use muster_protocol::md5_hex;
use muster_protocol::xml::decode_bytes;

pub struct TermsOfUse {
    pub text: String,
    pub digest: String,
}

impl Project {
    pub async fn terms(&self) -> Result<Option<TermsOfUse>> {
        let bytes = match self.read_file(TERMS_FILE).await {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            read => read.context(format!("cannot read {TERMS_FILE}"))?,
        };
        ensure!(!bytes.contains(&0), Internal, "{TERMS_FILE} is not plain text; save it as UTF-8");
        // Saving the same words in another editor must not make everyone agree again.
        let text = decode_bytes(&bytes).trim_start_matches('\u{feff}').trim().replace("\r\n", "\n").replace('\r', "\n");
        Ok((!text.is_empty())
            .then(|| TermsOfUse { digest: md5_hex(text.split_whitespace().collect::<String>()), text }))
    }
}

impl TermsOfUse {
    pub fn consent_through(&self, channel: &str) -> Consent {
        Consent { digest: self.digest.clone(), given_at: crate::now().unix_seconds(), through: channel.into() }
    }

    pub fn are_agreed_by(&self, user: &User) -> bool {
        user.settings.terms.as_ref().is_some_and(|consent| consent.digest == self.digest)
    }
}
