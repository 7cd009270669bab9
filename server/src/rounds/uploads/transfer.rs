//! Receives and stores the bytes of one accepted upload.

use super::disk_space::try_later;
use super::fault::Result;
use super::recording::{OutputUpdate, RecordingRound, UpdateOutcome};
use crate::net::body_budget::BodyBudget;
use crate::rounds::Rounds;
use bytes::Bytes;
use futures::{Stream, StreamExt};
use muster_db::{Chunk, OutputKey, StoredOutput, UploadTarget};
use muster_project::Project;
use muster_project::files::{FileStore, Hasher, inline_chunk};
use muster_protocol::upload::{Upload, UploadReply};

/// Roughly the most bytes that one upload keeps in memory.
const CHUNK_BYTES: usize = 4 << 20;
/// The free space is checked only once for a file up to this size, when its upload is admitted.
const MAX_CHECKED_ONCE_BYTES: u64 = 128 << 10;
/// The memory budget of all upload buffers. Once it is used up, chunks are written at a smaller size.
static BUFFER_BUDGET: BodyBudget = BodyBudget::new(128 << 10, 128 << 20);

pub(super) struct Transfer<'a> {
    files: &'a FileStore,
    max_inline_bytes: u64,
    recording: &'a Rounds<RecordingRound>,
    upload: &'a Upload,
    key: OutputKey,
    /// The output's row as last seen.
    row: Option<StoredOutput>,
    /// The chunks of this file that are stored so far.
    chunks: Vec<Chunk>,
}

impl<'a> Transfer<'a> {
    pub(super) fn new(
        project: &'a Project,
        recording: &'a Rounds<RecordingRound>,
        upload: &'a Upload,
        target: UploadTarget,
    ) -> Transfer<'a> {
        Transfer {
            files: &project.files,
            max_inline_bytes: project.config().capacity.max_inline_output,
            recording,
            upload,
            key: target.key,
            row: target.stored,
            chunks: Vec::new(),
        }
    }

    pub(super) async fn run(mut self, mut data: impl Stream<Item = Bytes> + Unpin) -> Result<UploadReply> {
        let Upload { size, md5, offset, .. } = self.upload;
        if *offset > 0 {
            match &self.row {
                Some(part) if part.md5 != *md5 => {
                    return self.start_over("the partial upload on the server belongs to another file").await;
                }
                Some(part) if part.size() == *offset => self.chunks = part.chunks.clone(),
                other => {
                    let held = other.as_ref().map_or(0, StoredOutput::size);
                    let advice = format!("the server holds {held} bytes; resume there, not at {offset}");
                    return Ok(UploadReply::TryLater(advice));
                }
            }
        }
        let mut hasher = match Hasher::of(self.files.read_chunks(self.chunks.clone())).await {
            Ok(hasher) => hasher,
            // A temporary bucket error must not discard everything that has been uploaded.
            Err(error) if self.files.location.folder().is_none() && self.files.may_have_chunks(&self.chunks).await => {
                return Err(error.into());
            }
            Err(_) => {
                // This fails if the store is not mounted, in which case the chunks may still exist.
                self.files.owner().await?;
                return self.start_over("the partial upload on the server cannot be read").await;
            }
        };
        let mut received = *offset;
        let mut buffer = Vec::new();
        let mut claim = BUFFER_BUDGET.claim();
        while let Some(chunk) = data.next().await {
            received += chunk.len() as u64;
            if received > *size {
                return Ok(UploadReply::Refused(format!("more bytes arrived than the {size} that were announced")));
            }
            hasher.update(&chunk);
            buffer.extend_from_slice(&chunk);
            // The last chunk is recorded only together with the digest. A client that is told that the server has all
            // its bytes does not upload again, so that must never be said of an unchecked file.
            if (buffer.len() >= CHUNK_BYTES || !claim.grow_to(buffer.len())) && received < *size {
                if let Some(answer) = self.store_chunk(std::mem::take(&mut buffer), None).await? {
                    return Ok(answer);
                }
                claim.release();
            }
        }
        if received < *size {
            let final_answer = self.store_chunk(buffer, None).await?;
            return Ok(final_answer
                .unwrap_or(UploadReply::TryLater(format!("only {received} of {size} bytes arrived; resume there"))));
        }
        let whole = hasher.into_download("");
        if whole.md5 != *md5 {
            return self.start_over("the file does not match its md5_cksum").await;
        }
        Ok(self.store_chunk(buffer, Some(whole.sha256)).await?.unwrap_or(UploadReply::Stored))
    }

    async fn start_over(mut self, reason: &str) -> Result<UploadReply> {
        self.chunks.clear();
        let final_answer = if self.row.is_some() { self.store_chunk(Vec::new(), None).await? } else { None };
        Ok(final_answer.unwrap_or(UploadReply::TryLater(format!("{reason}; send it again from the start"))))
    }

    /// Stores `bytes` and records them. Returns a final answer if another upload changed the row or the disk is full.
    async fn store_chunk(&mut self, bytes: Vec<u8>, sha256: Option<String>) -> Result<Option<UploadReply>> {
        let recorded = self.chunks.len();
        match bytes.len() {
            0 => {}
            _ if sha256.is_some() && self.upload.size <= self.max_inline_bytes => {
                self.chunks.push(inline_chunk(&bytes))
            }
            size => {
                // Other uploads may have used up the free space since this one began.
                if self.upload.size > MAX_CHECKED_ONCE_BYTES
                    && let Err(full) = self.files.reserve.check_output(size as u64)
                {
                    return Ok(Some(try_later(full)));
                }
                self.chunks.push(self.files.add_chunk(self.key, bytes).await?);
            }
        }
        let to = StoredOutput { md5: self.upload.md5.clone(), sha256, chunks: self.chunks.clone(), deleted: false };
        // Only an unfinished file needs its row again, which saves copying an inline output.
        let next_row = to.sha256.is_none().then(|| to.clone());
        let update = OutputUpdate { key: self.key, from: self.row.clone(), to };
        // If the round fails, its commit may still have gone through, so the chunk must stay.
        match self.recording.join(update).await? {
            UpdateOutcome::Done => {
                let replaced = std::mem::replace(&mut self.row, next_row);
                // An upload that starts from the beginning leaves the earlier chunks unused.
                if recorded == 0 {
                    self.files.discard_chunks(&replaced.map(|part| part.chunks).unwrap_or_default()).await;
                }
                Ok(None)
            }
            UpdateOutcome::Conflict(current) => {
                self.files.discard_chunks(&self.chunks[recorded..]).await;
                Ok(Some(match current.filter(|current| current.sha256.is_some()) {
                    Some(whole) => answer_for_complete_file(&whole, self.upload),
                    None => UploadReply::TryLater("another upload of this file is under way".into()),
                }))
            }
        }
    }
}

pub(super) fn answer_for_complete_file(stored: &StoredOutput, upload: &Upload) -> UploadReply {
    match stored.md5 == upload.md5 && stored.size() == upload.size {
        true => UploadReply::Stored,
        false => UploadReply::Refused(format!("{} is stored already, with other content", upload.name)),
    }
}
