//! The project's terms of use, if it has any.

use crate::Project;
use crate::error::{Context, Result, bail};
use muster_config::{Diagnostics, TERMS_FILE};
use muster_model::{Consent, User};
use muster_protocol::md5_hex;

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
        let mut diagnostics = Diagnostics::new(TERMS_FILE.into());
        let Some(text) = muster_config::decode(&bytes, &mut diagnostics) else { bail!(Internal, "{diagnostics}") };
        // The digest ignores white space, so that saving the same words in another editor keeps everyone's consent.
        let digest = md5_hex(text.split_whitespace().collect::<String>());
        Ok(Some(TermsOfUse { digest, text: text.trim().into() }).filter(|terms| !terms.text.is_empty()))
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
