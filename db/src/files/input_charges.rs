//! Tracks whose storage each download counts against. Identical content is stored once, and so is charged once: to a
//! batch that uses it, or else to the submitter who uploaded it. Charges change only under the lock on downloads.

use super::downloads::DOWNLOADS_COUNTER;
use crate::driver::{Row, RowSet, params};
use crate::session::space_changes::SpaceOwner;
use crate::{Result, Session, Submitter};
use muster_protocol::{BatchId, SubmitterId, Time};
use std::collections::{BTreeMap, HashMap};

#[derive(Clone, Copy, PartialEq)]
struct Charge {
    size: u64,
    /// The submitter who uploaded the file. This is the project for programs and for files added on its machine.
    uploader: SubmitterId,
    batch: Option<BatchId>,
    /// When the upload becomes a candidate for deletion if nothing has used it.
    expires_at: Option<Time>,
}

impl Charge {
    fn owner(self) -> SpaceOwner {
        self.batch.map_or(SpaceOwner::Submitter(self.uploader), SpaceOwner::Batch)
    }
}

/// The size of a file, and the batch that uses it, by its SHA-256.
pub(crate) type UsedFiles<'a> = BTreeMap<&'a str, (u64, Option<BatchId>)>;

impl Session {
    /// Charges a submitter for uploaded files, given as sizes by SHA-256, unless a batch or another submitter pays.
    pub async fn charge_uploads(
        &mut self,
        uploader: SubmitterId,
        files: &BTreeMap<String, u64>,
        until: Time,
    ) -> Result<()> {
        self.lock_counter(DOWNLOADS_COUNTER).await?;
        let digests = Vec::from_iter(files.keys().map(String::as_str));
        self.change_charges(&digests, |digest, charge| match charge {
            Some(charge) if charge.batch.is_some() || ![Submitter::PROJECT, uploader].contains(&charge.uploader) => {
                Some(charge)
            }
            _ => Some(Charge { size: files[digest], uploader, batch: None, expires_at: Some(until) }),
        })
        .await
    }

    /// Makes the uploads that were not used before their expiry candidates for deletion.
    pub async fn release_expired_uploads(&mut self, now: Time) -> Result<()> {
        self.lock_counter(DOWNLOADS_COUNTER).await?;
        let expire = "UPDATE input_charges SET expires_at = NULL WHERE expires_at < $1 RETURNING sha256";
        let rows = self.query(expire, params![now]).await?;
        self.add_deletion_candidates(&rows).await
    }

    pub(crate) async fn charge_used(&mut self, files: &UsedFiles<'_>) -> Result<()> {
        self.change_charges(&Vec::from_iter(files.keys().copied()), |digest, charge| {
            let (size, batch) = files[digest];
            let uploader = charge.map_or(Submitter::PROJECT, |charge| charge.uploader);
            Some(Charge { size, uploader, batch: charge.and_then(|charge| charge.batch).or(batch), expires_at: None })
        })
        .await
    }

    /// Updates the charges of files that have lost a use. The charges of `unused` files end. The others move to a batch
    /// that still uses the file, or else to its uploader.
    pub(crate) async fn review_charges(&mut self, digests: &[String], unused: &[String]) -> Result<()> {
        let find = "SELECT digest,
            (SELECT batch_id FROM download_uses WHERE sha256 = digest AND batch_id IS NOT NULL LIMIT 1) AS batch_id FROM given";
        let mut using_batch = HashMap::<String, Option<BatchId>>::new();
        for row in self.query_set(find, RowSet::of(digests).column("digest", |digest| digest)).await? {
            using_batch.insert(row.get("digest")?, row.optional("batch_id")?);
        }
        for digest in unused {
            using_batch.remove(digest);
        }
        let digests = Vec::from_iter(digests.iter().map(String::as_str));
        self.change_charges(&digests, |digest, old| Some(Charge { batch: *using_batch.get(digest)?, ..old? })).await
    }

    /// Replaces each file's charge by what `change` gives for it. No digest may be given twice.
    async fn change_charges(
        &mut self,
        digests: &[&str],
        change: impl Fn(&str, Option<Charge>) -> Option<Charge>,
    ) -> Result<()> {
        let find = "SELECT sha256, size, uploader_id, batch_id, expires_at FROM given CROSS JOIN input_charges
            WHERE sha256 = given.digest";
        let rows = self.query_set(find, RowSet::of(digests).column("digest", |digest| *digest)).await?;
        let charges = rows.iter().map(read_charge).collect::<Result<HashMap<_, _>>>()?;
        let mut changed = Vec::new();
        let mut ended = Vec::new();
        for &digest in digests {
            let before = charges.get(digest).copied();
            let after = change(digest, before);
            if after == before {
                continue;
            }
            if let Some(charge) = before {
                self.count_input(charge.owner(), -charge.size.cast_signed());
            }
            match after {
                Some(charge) => {
                    self.count_input(charge.owner(), charge.size.cast_signed());
                    changed.push((digest, charge));
                }
                None => ended.push(digest),
            }
        }
        let remove = "DELETE FROM input_charges WHERE sha256 IN (SELECT digest FROM given)";
        self.execute_set(remove, RowSet::of(&ended).column("digest", |digest| *digest)).await?;
        let set = RowSet::of(&changed)
            .column("sha256", |&(digest, _)| digest)
            .column("size", |(_, charge)| charge.size)
            .column("uploader_id", |(_, charge)| charge.uploader)
            .column("batch_id", |(_, charge)| charge.batch)
            .column("expires_at", |(_, charge)| charge.expires_at);
        let replace = "ON CONFLICT (sha256) DO UPDATE SET size = excluded.size, uploader_id = excluded.uploader_id,
            batch_id = excluded.batch_id, expires_at = excluded.expires_at";
        self.upsert("input_charges", set, replace).await
    }
}

fn read_charge(row: &Row) -> Result<(String, Charge)> {
    let charge = Charge {
        size: row.get("size")?,
        uploader: row.get("uploader_id")?,
        batch: row.optional("batch_id")?,
        expires_at: row.optional("expires_at")?,
    };
    Ok((row.get("sha256")?, charge))
}
