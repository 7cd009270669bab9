//! Uploads, as immutable chunks. A small one stays in its row, where it is committed with many others and costs no file.

use super::{FileStore, UPLOADS};
use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use muster_db::{Chunk, OutputKey, StoredOutput};
use muster_protocol::JobId;
use object_store::ObjectStoreExt;
use sha2::{Digest, Sha256};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::Semaphore;

const JOBS_PER_FOLDER: i64 = 1000;
/// Each write to a folder holds a thread until it is synced.
static SYNCING: Semaphore = Semaphore::const_new(16);

impl FileStore {
    pub(crate) fn read_chunks(&self, chunks: Vec<Chunk>) -> BoxStream<'static, Result<Bytes>> {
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

    /// Reads none of their content.
    pub(crate) async fn check_whole(&self, chunks: &[Chunk]) -> Result<()> {
        for chunk in chunks {
            let Chunk { path: Some(path), size, .. } = chunk else {
                inline_bytes(chunk)?;
                continue;
            };
            let found = self.size(path).await?.with_context(|| format!("{}/{path} is missing", self.place))?;
            ensure!(found == *size, "{}/{path} has {found} bytes, not {size}", self.place);
        }
        Ok(())
    }

    /// False only if the store itself says that one is missing or of another size.
    pub(crate) async fn may_hold(&self, chunks: &[Chunk]) -> bool {
        self.check_whole(chunks).await.err().is_none_or(|why| why.is::<object_store::Error>())
    }

    pub(crate) async fn check_content(&self, output: &StoredOutput) -> Result<()> {
        self.copy_output(output, &mut tokio::io::sink()).await
    }

    /// Fails with a bare `io::Error` only if `copy` cannot be written.
    pub(crate) async fn copy_output(&self, output: &StoredOutput, copy: &mut (impl AsyncWrite + Unpin)) -> Result<()> {
        let (mut pieces, mut digest) = (self.read_chunks(output.chunks.clone()), Sha256::new());
        while let Some(piece) = pieces.try_next().await? {
            digest.update(&piece);
            copy.write_all(&piece).await?;
        }
        let first = output.chunks.first().and_then(|chunk| chunk.path.as_ref());
        let name = || first.map_or("an output in the database".into(), |path| format!("{}/{path}", self.place));
        ensure!(output.sha256 == Some(hex::encode(digest.finalize())), "{} is damaged", name());
        Ok(copy.flush().await?)
    }

    pub(crate) async fn delete_chunks(&self, chunks: &[Chunk]) -> Result<()> {
        for path in chunks.iter().filter_map(|chunk| chunk.path.as_ref()) {
            self.delete(path).await?;
        }
        Ok(())
    }

    /// Each chunk has a name of its own, so two uploads of one output cannot disturb each other.
    pub(crate) async fn add_chunk(&self, (instance, position): OutputKey, bytes: Vec<u8>) -> Result<Chunk> {
        let (job, number, unique) = (instance.job, instance.number, rand::random::<u64>());
        let path = format!("{UPLOADS}/{}/{job}_{number}_{position}_{unique:016x}", job.0 / JOBS_PER_FOLDER);
        let size = bytes.len() as u64;
        let _turn = if self.place.folder().is_some() { Some(SYNCING.acquire().await?) } else { None };
        self.check_mounted().await?;
        self.store.put(&path.as_str().into(), bytes.into()).await?;
        self.check_mounted().await?;
        Ok(Chunk { path: Some(path), base64: None, size })
    }

    /// For chunks that no row names. One that stays is found by the sweep for orphans.
    pub(crate) async fn drop_chunks(&self, chunks: &[Chunk]) {
        if let Err(error) = self.delete_chunks(chunks).await {
            tracing::warn!("{error:#}");
        }
    }
}

pub(crate) fn job_of_chunk(path: &str) -> Option<JobId> {
    let name = path.rsplit('/').next()?;
    name.split_once('_').filter(|(_, rest)| rest.split('_').count() == 3)?.0.parse().ok()
}

pub(crate) fn inline_chunk(bytes: &[u8]) -> Chunk {
    Chunk { path: None, base64: Some(BASE64_STANDARD.encode(bytes)), size: bytes.len() as u64 }
}

fn inline_bytes(chunk: &Chunk) -> Result<Bytes> {
    let bytes = chunk.base64.as_ref().and_then(|text| BASE64_STANDARD.decode(text).ok());
    let whole = bytes.filter(|bytes| bytes.len() as u64 == chunk.size);
    whole.map(Bytes::from).context("an output in the database is deleted or damaged")
}
