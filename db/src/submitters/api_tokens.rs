//! Stores the digests of submitters' API tokens.

use super::shares::read_submitter;
use crate::driver::params;
use crate::{Result, Session, Submitter};
use muster_protocol::SubmitterId;

impl Session {
    pub async fn add_token(&mut self, submitter: SubmitterId, digest: &str) -> Result<()> {
        self.execute("INSERT INTO tokens (digest, submitter_id) VALUES ($1, $2)", params![digest, submitter]).await
    }

    pub async fn revoke_tokens(&mut self, submitter: SubmitterId) -> Result<u64> {
        let remove = "DELETE FROM tokens WHERE submitter_id = $1 RETURNING digest";
        Ok(self.query(remove, params![submitter]).await?.len() as u64)
    }

    pub async fn submitter_with_token(&mut self, digest: &str) -> Result<Option<Submitter>> {
        let find = "SELECT submitters.* FROM tokens JOIN submitters ON id = submitter_id WHERE digest = $1";
        self.query_one(find, params![digest]).await?.as_ref().map(read_submitter).transpose()
    }
}
