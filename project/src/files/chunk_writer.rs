//! Writes a chunk of an output piece by piece, without holding it in memory.

use super::folder_chunks::{OpenChunk, run_blocking};
use super::{FileStore, UPLOAD_FOLDER};
use crate::error::{Context, Result};
use bytes::Bytes;
use muster_db::{Chunk, OutputKey};
use muster_protocol::JobId;
use object_store::ObjectStoreExt;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use tokio::sync::Semaphore;

const JOBS_PER_FOLDER: i64 = 1000;
const MAX_SENDING_BYTES: u64 = 16 << 20;
/// The memory for spooled chunks that are on their way to a bucket.
static SENDING_BUDGET: Semaphore = Semaphore::const_new(MAX_SENDING_BYTES as usize);

/// A chunk that is not yet durable. Dropping it discards what was written.
pub struct ChunkWriter<'a> {
    files: &'a FileStore,
    /// The path is unique, so that two uploads of the same output cannot disturb each other.
    path: String,
    written_bytes: u64,
    /// The chunk's own file, in a folder.
    open: Option<OpenChunk>,
    /// A temporary file, for a bucket.
    spool: Option<File>,
}

impl FileStore {
    pub fn begin_chunk(&self, (instance, position): OutputKey) -> ChunkWriter<'_> {
        let job = instance.job;
        let number = instance.number;
        let unique = rand::random::<u64>();
        let path = format!("{UPLOAD_FOLDER}/{}/{job}_{number}_{position}_{unique:016x}", job.0 / JOBS_PER_FOLDER);
        ChunkWriter { files: self, path, written_bytes: 0, open: None, spool: None }
    }

    pub async fn add_chunk(&self, key: OutputKey, bytes: Bytes) -> Result<Chunk> {
        self.begin_chunk(key).finish(bytes).await
    }
}

impl ChunkWriter<'_> {
    pub fn written_bytes(&self) -> u64 {
        self.written_bytes
    }

    /// Appends bytes without syncing them. Those for a bucket wait in `spool_folder`.
    pub async fn append(&mut self, bytes: Bytes, spool_folder: &Path) -> Result<()> {
        self.written_bytes += bytes.len() as u64;
        if let Some(folder) = &self.files.folder_chunks {
            self.open = Some(folder.append(&self.path, self.open.take(), bytes).await?);
            return Ok(());
        }
        let spool = self.spool.take();
        let folder = spool_folder.to_owned();
        let append = move || {
            let create = || fs::create_dir_all(&folder).and_then(|()| tempfile::tempfile_in(&folder));
            let mut spool = spool.map_or_else(create, Ok)?;
            spool.write_all(&bytes).map(|()| spool)
        };
        let spool = run_blocking(append).await?;
        self.spool = Some(spool.with_context(|| format!("cannot write to {}", spool_folder.display()))?);
        Ok(())
    }

    /// Appends the last bytes, and returns once the chunk is durable.
    pub async fn finish(self, last: Bytes) -> Result<Chunk> {
        let ChunkWriter { files, path, written_bytes, open, spool } = self;
        let size = written_bytes + last.len() as u64;
        if let Some(folder) = &files.folder_chunks {
            folder.finish(&path, open, last).await?;
        } else if let Some(spool) = spool {
            let _permit = SENDING_BUDGET.acquire_many(written_bytes.min(MAX_SENDING_BYTES) as u32).await?;
            let read = move || -> io::Result<Bytes> {
                let mut bytes = vec![0; written_bytes as usize];
                spool.read_exact_at(&mut bytes, 0).map(|()| bytes.into())
            };
            let first = run_blocking(read).await??;
            files.store.put(&path.as_str().into(), [first, last].into_iter().collect()).await?;
        } else {
            files.store.put(&path.as_str().into(), last.into()).await?;
        }
        Ok(Chunk::in_store(path, size))
    }
}

/// Returns the job in a path that [`FileStore::begin_chunk`] made, or `None` for any other path.
pub fn job_of_chunk(path: &str) -> Option<JobId> {
    let name = path.rsplit('/').next()?;
    name.split_once('_').filter(|(_, rest)| rest.split('_').count() == 3)?.0.parse().ok()
}
