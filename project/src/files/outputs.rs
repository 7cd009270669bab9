//! Reads, checks and deletes outputs, which are lists of immutable chunks. A small one is kept in its database row,
//! where it shares a commit with many others and needs no file.

use super::FileStore;
use crate::error::{Context, Result, ensure};
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use muster_db::{Chunk, StoredOutput};
use sha2::{Digest, Sha256};
use std::collections::HashSet;
use std::io::{self, BufRead, BufReader};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio_util::io::{StreamReader, SyncIoBridge};

const READ_BUFFER_BYTES: usize = 64 << 10;
const CONCURRENT_DELETIONS: usize = 8;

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

    /// Returns whether a stored output can be read, and consists of `bytes`. Its SHA-256 must be that of `bytes`.
    pub async fn has_content(&self, output: &StoredOutput, bytes: Bytes) -> bool {
        match (&self.folder_chunks, &output.chunks[..]) {
            (Some(folder), [Chunk { path: Some(path), .. }]) => folder.has_content(path, bytes).await,
            _ => self.check_content(output).await.is_ok(),
        }
    }

    /// Returns the paths of those chunks that are found with the right size. It finds none in a bucket, which would
    /// take a request for each.
    pub async fn find_chunks_in_folder(&self, chunks: &[&Chunk]) -> HashSet<String> {
        let files: HashSet<_> = chunks.iter().filter_map(|chunk| Some((chunk.path.clone()?, chunk.size))).collect();
        match &self.folder_chunks {
            Some(folder) if !files.is_empty() => folder.find(files).await.unwrap_or_default(),
            _ => HashSet::new(),
        }
    }

    /// Deletes chunks by their paths, and returns an outcome for each. One that is already gone is no error.
    pub async fn delete_chunks(&self, paths: Vec<String>) -> Result<Vec<Result<()>>> {
        match &self.folder_chunks {
            Some(folder) if !paths.is_empty() => folder.delete(paths).await,
            _ => {
                let deletions = stream::iter(paths).map(|path| async move { self.delete(&path).await });
                Ok(deletions.buffered(CONCURRENT_DELETIONS).collect().await)
            }
        }
    }

    /// Deletes chunks that no row references. Errors are only logged, since leftover files are deleted later.
    pub async fn discard_chunks(&self, chunks: &[Chunk]) {
        let paths = chunks.iter().filter_map(|chunk| chunk.path.clone()).collect();
        if let Err(error) = self.delete_chunks(paths).await.and_then(Result::<()>::from_iter) {
            tracing::warn!(error = %format_args!("{error:#}"), "cannot delete the unused chunks of an output");
        }
    }
}

fn inline_bytes(chunk: &Chunk) -> Result<Bytes> {
    let intact = chunk.content.clone().filter(|bytes| bytes.len() as u64 == chunk.size);
    intact.context("an output in the database is deleted or damaged")
}
