//! Receives and stores the bytes of one accepted upload.

use super::blocks::{Block, MAX_WHOLE_FILE_BYTES, read_file, read_part, read_small_file};
use super::disk_space::try_later;
use super::fault::Result;
use super::recording::{OutputUpdate, RecordingRound, UpdateOutcome};
use super::turns::Turns;
use crate::rounds::Rounds;
use bytes::Bytes;
use futures::Stream;
use muster_db::{Chunk, OutputKey, StoredOutput, UploadTarget};
use muster_project::Project;
use muster_project::files::{ChunkWriter, Hasher, sha256_hex};
use muster_project::folder::WORKING_FOLDER;
use muster_protocol::group::RESULTS_POSITION;
use muster_protocol::md5_hex;
use muster_protocol::upload::{Upload, UploadReply};

/// Roughly the size of a large file's chunks. A server that is killed loses at most one.
const CHUNK_BYTES: u64 = 4 << 20;
const WRONG_MD5: &str = "the file does not match its md5_cksum";

pub(super) struct Transfer<'a> {
    project: &'a Project,
    recording: &'a Rounds<RecordingRound>,
    turns: &'a Turns,
    upload: &'a Upload,
    /// Its `stored` is the output's row as last seen.
    target: UploadTarget,
    /// The chunks of this file that are stored so far.
    chunks: Vec<Chunk>,
}

/// Whether the upload is of a size that can share the chunks of an equal output.
pub(super) fn may_share(project: &Project, upload: &Upload) -> bool {
    upload.offset == 0 && !is_inline(project, upload) && upload.size <= MAX_WHOLE_FILE_BYTES
}

fn is_inline(project: &Project, upload: &Upload) -> bool {
    upload.size <= project.config().capacity.max_inline_output
}

impl<'a> Transfer<'a> {
    pub(super) fn new(
        project: &'a Project,
        recording: &'a Rounds<RecordingRound>,
        turns: &'a Turns,
        upload: &'a Upload,
        target: UploadTarget,
    ) -> Transfer<'a> {
        Transfer { project, recording, turns, upload, target, chunks: Vec::new() }
    }

    pub(super) async fn run(self, mut data: impl Stream<Item = Bytes> + Unpin) -> Result<UploadReply> {
        let Upload { size, offset, .. } = *self.upload;
        let first = if offset > 0 || size > MAX_WHOLE_FILE_BYTES {
            Block::default()
        } else if is_inline(self.project, self.upload) {
            read_small_file(&mut data, size).await
        } else {
            read_file(&mut data, size).await
        };
        if offset == 0 && first.bytes.len() as u64 == size {
            return self.store_whole(first).await;
        }
        // The future is large, and most uploads do not need it.
        Box::pin(self.store_in_parts(first, data)).await
    }

    /// Stores a file that is all in memory. Nothing that the host sees depends on other outputs before its own is final.
    async fn store_whole(mut self, Block { bytes, share }: Block) -> Result<UploadReply> {
        let sha256 = sha256_hex(&bytes);
        let turns = self.turns;
        let key = self.target.key;
        // A group's upload is removed as soon as it is split.
        let may_share = may_share(self.project, self.upload) && key.1 != RESULTS_POSITION;
        let mut turn = if may_share { Some(turns.take(key, &sha256, &self.upload.md5).await) } else { None };
        if let Some(turn) = &turn
            && let Some((twin, output)) = self.find_twin((**turn).clone(), &sha256, &bytes).await
        {
            match self.update_row(output, Some(twin)).await? {
                UpdateOutcome::Done => return Ok(UploadReply::Stored),
                UpdateOutcome::Conflict(current) => return Ok(self.answer_for_conflict(current)),
                UpdateOutcome::CannotShare => {}
            }
        }
        if md5_hex(&bytes) != self.upload.md5 {
            drop((turn, bytes, share));
            return self.start_over(WRONG_MD5).await;
        }
        let chunk = match bytes.len() {
            0 => None,
            _ if is_inline(self.project, self.upload) => Some(Chunk::inline(bytes)),
            _ => Some(self.project.files.add_chunk(key, bytes).await?),
        };
        drop(share);
        let final_answer = self.record(chunk, Some(sha256)).await?;
        if let (Some(turn), None) = (&mut turn, &final_answer) {
            **turn = self.target.stored.map(|output| (key, output));
        }
        Ok(final_answer.unwrap_or(UploadReply::Stored))
    }

    /// Finds another instance's output with the same bytes. One that was stored earlier may have been damaged since.
    async fn find_twin(
        &self,
        just_stored: Option<(OutputKey, StoredOutput)>,
        sha256: &str,
        bytes: &Bytes,
    ) -> Option<(OutputKey, StoredOutput)> {
        let is_twin = |(key, output): &(OutputKey, StoredOutput)| {
            let is_equal = output.sha256.as_deref() == Some(sha256) && output.md5 == self.upload.md5;
            *key != self.target.key && is_equal && output.chunks.iter().all(|chunk| chunk.path.is_some())
        };
        if let Some(twin) = just_stored.filter(is_twin) {
            return Some(twin);
        }
        let (key, output) = self.target.peers.iter().find(|peer| is_twin(peer))?.clone();
        self.project.files.has_content(&output, bytes.clone()).await.then_some((key, output))
    }

    /// Stores a file that is large, resumed, cut off or slow to arrive. Its blocks go to the disk as they come.
    async fn store_in_parts(
        mut self,
        first: Block,
        mut data: impl Stream<Item = Bytes> + Unpin,
    ) -> Result<UploadReply> {
        let Upload { size, md5, offset, .. } = self.upload;
        let files = &self.project.files;
        if *offset > 0 {
            match &self.target.stored {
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
        let mut hasher = match Hasher::of(files.read_chunks(self.chunks.clone())).await {
            Ok(hasher) => hasher,
            // A temporary bucket error must not discard everything that has been uploaded.
            Err(error) if files.location.folder().is_none() && files.may_have_chunks(&self.chunks).await => {
                return Err(error.into());
            }
            Err(_) => {
                // This fails if the store is not mounted, in which case the chunks may still exist.
                files.owner().await?;
                return self.start_over("the partial upload on the server cannot be read").await;
            }
        };
        let spool_folder = self.project.folder.join(WORKING_FOLDER);
        let mut received = *offset;
        let mut writer = files.begin_chunk(self.target.key);
        let mut next = Some(first);
        while let Some(Block { bytes, share }) = next {
            received += bytes.len() as u64;
            if received > *size {
                return Ok(too_many_bytes(*size));
            }
            if !bytes.is_empty() {
                // Other uploads may have used up the free space since this one began.
                if let Err(full) = files.reserve.check_output(bytes.len() as u64) {
                    return Ok(try_later(full));
                }
                hasher.update(&bytes);
                writer.append(bytes, &spool_folder).await?;
            }
            drop(share);
            // The last chunk is recorded only together with the digest. A client that is told that the server has all
            // its bytes does not upload again, so that must never be said of an unchecked file.
            if writer.written_bytes() >= CHUNK_BYTES && received < *size {
                let full = std::mem::replace(&mut writer, files.begin_chunk(self.target.key));
                if let Some(answer) = self.record(finish(full).await?, None).await? {
                    return Ok(answer);
                }
            }
            next = read_part(&mut data).await;
        }
        if received < *size {
            let final_answer = self.record(finish(writer).await?, None).await?;
            return Ok(final_answer
                .unwrap_or(UploadReply::TryLater(format!("only {received} of {size} bytes arrived; resume there"))));
        }
        let whole = hasher.into_download("");
        if whole.md5 != *md5 {
            return self.start_over(WRONG_MD5).await;
        }
        Ok(self.record(finish(writer).await?, Some(whole.sha256)).await?.unwrap_or(UploadReply::Stored))
    }

    async fn start_over(mut self, reason: &str) -> Result<UploadReply> {
        self.chunks.clear();
        let final_answer = if self.target.stored.is_some() { self.record(None, None).await? } else { None };
        Ok(final_answer.unwrap_or(UploadReply::TryLater(format!("{reason}; send it again from the start"))))
    }

    /// Records the file's chunks with a new one. Returns a final answer if another upload changed the row.
    async fn record(&mut self, new: Option<Chunk>, sha256: Option<String>) -> Result<Option<UploadReply>> {
        let chunks = self.chunks.iter().chain(&new).cloned().collect();
        let to = StoredOutput { md5: self.upload.md5.clone(), sha256, chunks, deleted: false };
        // If the round fails, its commit may still have gone through, so the chunk must stay.
        if let UpdateOutcome::Conflict(current) = self.update_row(to, None).await? {
            self.project.files.discard_chunks(new.as_slice()).await;
            return Ok(Some(self.answer_for_conflict(current)));
        }
        self.chunks.extend(new);
        Ok(None)
    }

    async fn update_row(&mut self, to: StoredOutput, twin: Option<OutputKey>) -> Result<UpdateOutcome> {
        let update = OutputUpdate { key: self.target.key, from: self.target.stored.clone(), to: to.clone(), twin };
        let outcome = self.recording.join(update).await?;
        // An upload that starts from the beginning leaves the earlier chunks unused. Those of an imported output once
        // counted as complete and may be shared, so they are left to the sweep for orphans.
        if let UpdateOutcome::Done = outcome
            && let Some(replaced) = self.target.stored.replace(to)
            && self.chunks.is_empty()
            && self.target.imported_certificate.is_none()
        {
            self.project.files.discard_chunks(&replaced.chunks).await;
        }
        Ok(outcome)
    }

    fn answer_for_conflict(&self, current: Option<StoredOutput>) -> UploadReply {
        match current.filter(|current| current.sha256.is_some()) {
            Some(whole) => answer_for_complete_file(&whole, self.upload),
            None => UploadReply::TryLater("another upload of this file is under way".into()),
        }
    }
}

async fn finish(writer: ChunkWriter<'_>) -> Result<Option<Chunk>> {
    Ok(if writer.written_bytes() == 0 { None } else { Some(writer.finish(Bytes::new()).await?) })
}

fn too_many_bytes(size: u64) -> UploadReply {
    UploadReply::Refused(format!("more bytes arrived than the {size} that were announced"))
}

pub(super) fn answer_for_complete_file(stored: &StoredOutput, upload: &Upload) -> UploadReply {
    match stored.md5 == upload.md5 && stored.size() == upload.size {
        true => UploadReply::Stored,
        false => UploadReply::Refused(format!("{} is stored already, with other content", upload.name)),
    }
}
