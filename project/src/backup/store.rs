//! Backs up and restores the file store. Small files are handled concurrently, because each one waits for a bucket's
//! answer or a disk sync.

use super::archive::{BackupWriter, CHUNK_BYTES};
use super::{BackupMonitor, BackupSummary, STORE_FOLDER};
use crate::files::FileStore;
use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use muster_db::{Session, StoredContent};
use muster_protocol::text::counted;
use sha2::{Digest, Sha256};
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;
use tar::EntryType;
use tokio::task::JoinSet;

const MAX_SMALL_FILE_BYTES: u64 = 1 << 20;
const MAX_CONCURRENT_FILES: usize = 16;

/// The stored files that a snapshot references. The list is kept on disk, so that the snapshot can end before the files
/// are copied.
pub(crate) struct StoredFileList {
    lines: File,
    count: u64,
}

impl StoredFileList {
    pub(crate) async fn from_snapshot(snapshot: &mut Session, scratch: &Path) -> Result<StoredFileList> {
        let mut lines = BufWriter::new(tempfile::tempfile_in(scratch)?);
        let mut count = 0;
        let add = |content: StoredContent| {
            count += content.paths.len() as u64;
            anyhow::Ok(writeln!(lines, "{}", serde_json::to_string(&content)?)?)
        };
        snapshot.for_each_stored_file(add).await?;
        lines.rewind()?;
        Ok(StoredFileList { lines: lines.into_inner()?, count })
    }

    /// Copies the files, and warns of those that are missing or do not match their digest.
    pub(crate) async fn write(
        self,
        files: &FileStore,
        archive: &mut BackupWriter<'_>,
        summary: &mut BackupSummary,
        monitor: &BackupMonitor<'_>,
    ) -> Result<()> {
        let start = async |line: std::io::Result<String>| {
            let content: StoredContent = serde_json::from_str(&line?)?;
            let first = content.paths.first().cloned().unwrap_or_default();
            anyhow::Ok((content, tokio::spawn(prefetch(files.clone(), first)).await?))
        };
        let mut fetches = stream::iter(BufReader::new(self.lines).lines()).map(start).buffered(MAX_CONCURRENT_FILES);
        let mut done = 0;
        let mut first_missing = None;
        let mut first_damaged = None;
        while let Some((content, mut prefetched)) = fetches.try_next().await? {
            let mut digest = Sha256::new();
            let mut expected = content.sha256;
            for path in &content.paths {
                if copy(files, path, prefetched.take(), archive, &mut digest, monitor).await? {
                    summary.stored_files += 1;
                } else {
                    expected = None;
                    if content.is_needed {
                        // In a store that is not mounted, every file would seem to be missing.
                        files.owner().await?;
                        summary.missing_files += 1;
                        first_missing.get_or_insert(path.clone());
                    }
                }
                done += 1;
                monitor.report_progress("files", done, self.count)?;
            }
            if expected.is_some_and(|expected| expected != hex::encode(digest.finalize())) {
                summary.damaged_files += 1;
                first_damaged = first_damaged.or(content.paths.into_iter().next());
            }
        }
        let missing = counted(summary.missing_files, "needed file");
        summary.warnings.extend(first_missing.map(|path| {
            format!("the file store lacks {missing}, such as {path}, and so does the backup; see `muster audit`")
        }));
        let damaged = counted(summary.damaged_files, "damaged file");
        summary.warnings.extend(first_damaged.map(|path| {
            format!(
                "the file store has {damaged}, such as {path}, and so does the backup; see `muster audit --contents`"
            )
        }));
        Ok(())
    }
}

/// Reads a small file ahead of time. On `None`, [`copy`] reads the file itself and reports any failure.
async fn prefetch(files: FileStore, path: String) -> Option<Vec<Bytes>> {
    let (_, pieces) = files.find(&path).await.ok()?.filter(|(size, _)| *size <= MAX_SMALL_FILE_BYTES)?;
    pieces.try_collect().await.ok()
}

/// Adds one file to the archive and to `digest`. Returns false if there is no such file.
async fn copy(
    files: &FileStore,
    path: &str,
    prefetched: Option<Vec<Bytes>>,
    archive: &mut BackupWriter<'_>,
    digest: &mut Sha256,
    monitor: &BackupMonitor<'_>,
) -> Result<bool> {
    let reading = || format!("cannot read {}/{path}", files.location);
    let found = match prefetched {
        Some(pieces) => {
            Some((pieces.iter().map(|piece| piece.len() as u64).sum(), stream::iter(pieces).map(Ok).boxed()))
        }
        None => files.find(path).await.with_context(reading)?,
    };
    let Some((size, mut pieces)) = found else { return Ok(false) };
    archive.begin_entry(format!("{STORE_FOLDER}/{path}"), archive.header(EntryType::Regular, size))?;
    let mut copied = 0;
    while let Some(piece) = pieces.try_next().await.with_context(reading)? {
        copied += piece.len() as u64;
        digest.update(&piece);
        archive.write(&piece)?;
        monitor.check_cancelled()?;
    }
    ensure!(copied == size, "{}/{path} changed while it was being read", files.location);
    Ok(true)
}

/// Writes restored files to the new project's store.
pub(crate) struct StoreWriter {
    pub files: FileStore,
    writes: JoinSet<Result<()>>,
}

impl StoreWriter {
    pub(crate) fn new(files: FileStore) -> StoreWriter {
        StoreWriter { files, writes: JoinSet::new() }
    }

    pub(crate) async fn put(
        &mut self,
        path: String,
        size: u64,
        mut content: impl Read,
        monitor: &BackupMonitor<'_>,
    ) -> Result<()> {
        let mut next = |max_bytes| {
            let mut piece = Vec::new();
            content.by_ref().take(max_bytes).read_to_end(&mut piece)?;
            monitor.check_cancelled().map(|()| Bytes::from(piece))
        };
        if size > MAX_SMALL_FILE_BYTES {
            let pieces = (0..size).step_by(CHUNK_BYTES).map(|_| Ok(next(CHUNK_BYTES as u64)?));
            return Ok(self.files.put(&path, stream::iter(pieces)).await?);
        }
        if self.writes.len() >= MAX_CONCURRENT_FILES {
            self.writes.join_next().await.transpose()?.transpose()?;
        }
        let files = self.files.clone();
        let whole = next(size)?;
        self.writes.spawn(async move { Ok(files.put(&path, stream::once(std::future::ready(Ok(whole)))).await?) });
        Ok(())
    }

    /// Waits for all the writes, even after one has failed.
    pub(crate) async fn wait_for_writes(&mut self) -> Result<()> {
        std::mem::take(&mut self.writes).join_all().await.into_iter().collect()
    }
}
