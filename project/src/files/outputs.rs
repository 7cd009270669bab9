//! Stores uploads as immutable chunks. A small upload is kept in its database row, where it shares a commit with many
//! others and needs no file.

use super::{FileStore, UPLOAD_FOLDER};
use crate::error::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use muster_db::{Chunk, OutputKey, StoredOutput};
use muster_protocol::JobId;
use object_store::ObjectStoreExt;
use sha2::{Digest, Sha256};
use std::io::{self, BufRead, BufReader};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::Semaphore;
use tokio_util::io::{StreamReader, SyncIoBridge};

const READ_BUFFER_BYTES: usize = 64 << 10;
const JOBS_PER_FOLDER: i64 = 1000;
/// Limits concurrent writes to a folder store, because each one occupies a thread until it is synced.
static WRITE_PERMITS: Semaphore = Semaphore::const_new(16);

impl FileStore {
    pub fn read_chunks(&self, chunks: Vec<Chunk>) -> BoxStream<'static, Result<Bytes>> {
        let files = self.clone();
        let open = move |chunk: Chunk| {
            let files = files.clone();
            async move {
                match &chunk.path {
                    Some(path) => files.read(path, None).await,
                    None => Ok(stream::iter([inline_bytes(&chunk)]).boxed()),
                }
            }
        };
        stream::iter(chunks).then(open).try_flatten().boxed()
    }

    /// Opens an output for a thread that may block. Call this on the runtime.
    pub fn blocking_reader(&self, output: &StoredOutput) -> impl BufRead + Send + use<> {
        let pieces = self.read_chunks(output.chunks.clone()).map_err(io::Error::other);
        BufReader::with_capacity(READ_BUFFER_BYTES, SyncIoBridge::new(StreamReader::new(pieces)))
    }

    /// Checks that every chunk exists and has the right size, without reading any file.
    pub async fn check_chunk_sizes(&self, chunks: &[Chunk]) -> Result<()> {
        for chunk in chunks {
            let Chunk { path: Some(path), size, .. } = chunk else {
                inline_bytes(chunk)?;
                continue;
            };
            let found = self.size(path).await?.with_context(|| format!("{}/{path} is missing", self.location))?;
            ensure!(found == *size, Internal, "{}/{path} has {found} bytes, not {size}", self.location);
        }
        Ok(())
    }

    /// Returns false only if a chunk is known to be missing or of the wrong size. An unreachable store gives true.
    pub async fn may_have_chunks(&self, chunks: &[Chunk]) -> bool {
        match self.check_chunk_sizes(chunks).await {
            Ok(()) => true,
            Err(error) => error.outage().is_some(),
        }
    }

    pub async fn check_content(&self, output: &StoredOutput) -> Result<()> {
        self.copy_output(output, &mut tokio::io::sink()).await
    }

    /// Copies an output and verifies its digest. The error is an `Outage::Disk` only if `copy` cannot be written.
    pub(crate) async fn copy_output(&self, output: &StoredOutput, copy: &mut (impl AsyncWrite + Unpin)) -> Result<()> {
        let mut pieces = self.read_chunks(output.chunks.clone());
        let mut digest = Sha256::new();
        while let Some(piece) = pieces.try_next().await? {
            digest.update(&piece);
            copy.write_all(&piece).await?;
        }
        let first = output.chunks.first().and_then(|chunk| chunk.path.as_ref());
        let name = || first.map_or("an output in the database".into(), |path| format!("{}/{path}", self.location));
        ensure!(output.sha256 == Some(hex::encode(digest.finalize())), Internal, "{} is damaged", name());
        Ok(copy.flush().await?)
    }

    pub async fn delete_chunks(&self, chunks: &[Chunk]) -> Result<()> {
        for path in chunks.iter().filter_map(|chunk| chunk.path.as_ref()) {
            self.delete(path).await?;
        }
        Ok(())
    }

    /// Stores one chunk under a unique name, so that two uploads of the same output cannot disturb each other.
    pub async fn add_chunk(&self, (instance, position): OutputKey, bytes: Vec<u8>) -> Result<Chunk> {
        let job = instance.job;
        let number = instance.number;
        let unique = rand::random::<u64>();
        let path = format!("{UPLOAD_FOLDER}/{}/{job}_{number}_{position}_{unique:016x}", job.0 / JOBS_PER_FOLDER);
        let size = bytes.len() as u64;
        let _permit = if self.location.folder().is_some() { Some(WRITE_PERMITS.acquire().await?) } else { None };
        self.check_mounted().await?;
        self.store.put(&path.as_str().into(), bytes.into()).await?;
        self.check_mounted().await?;
        Ok(Chunk { path: Some(path), base64: None, size })
    }

    /// Deletes chunks that no row references. Errors are only logged, since leftover files are deleted later.
    pub async fn discard_chunks(&self, chunks: &[Chunk]) {
        if let Err(error) = self.delete_chunks(chunks).await {
            tracing::warn!(error = %format_args!("{error:#}"), "cannot delete the unused chunks of an output");
        }
    }
}

/// Returns the job in a path that [`FileStore::add_chunk`] made, or `None` for any other path.
pub fn job_of_chunk(path: &str) -> Option<JobId> {
    let name = path.rsplit('/').next()?;
    name.split_once('_').filter(|(_, rest)| rest.split('_').count() == 3)?.0.parse().ok()
}

pub fn inline_chunk(bytes: &[u8]) -> Chunk {
    Chunk { path: None, base64: Some(BASE64_STANDARD.encode(bytes)), size: bytes.len() as u64 }
}

fn inline_bytes(chunk: &Chunk) -> Result<Bytes> {
    let bytes = chunk.base64.as_ref().and_then(|text| BASE64_STANDARD.decode(text).ok());
    let intact = bytes.filter(|bytes| bytes.len() as u64 == chunk.size);
    intact.map(Bytes::from).context("an output in the database is deleted or damaged")
}
