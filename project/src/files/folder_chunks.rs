//! Keeps chunks in a folder store. Chunks that are finished at about the same time are synced together. A chunk needs
//! no temporary name, because nothing refers to it before it is durable.

use super::OWNER_FILE;
use crate::error::{Context, Result};
use bytes::Bytes;
use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tokio::sync::{Semaphore, oneshot};

/// Each chunk of a group is an open file.
const MAX_GROUP_CHUNKS: usize = 32;
/// A further thread starts only when a whole group is waiting, so that groups stay large.
const MAX_SYNCING_THREADS: usize = 4;
/// Limits the threads for short calls, since each thread costs memory.
static THREAD_PERMITS: Semaphore = Semaphore::const_new(8);

pub(super) struct FolderChunks {
    root: PathBuf,
    queue: Mutex<SyncQueue>,
}

#[derive(Default)]
struct SyncQueue {
    waiting: Vec<FinishedChunk>,
    threads: usize,
}

struct FinishedChunk {
    path: PathBuf,
    open: Option<OpenChunk>,
    last: Bytes,
    reply: oneshot::Sender<io::Result<()>>,
}

/// The file of a chunk that is not yet durable. Dropping it removes the file.
pub(super) struct OpenChunk {
    file: File,
    /// `None` once the file is to be kept.
    path: Option<PathBuf>,
}

impl Drop for OpenChunk {
    fn drop(&mut self) {
        // A file that cannot be removed is left to the sweep for orphans.
        let _ = self.path.take().map(fs::remove_file);
    }
}

pub(super) async fn run_blocking<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let permit = THREAD_PERMITS.acquire().await?;
    // The thread holds the permit, because its caller may stop waiting for it.
    let call = move || {
        let _permit = permit;
        call()
    };
    Ok(tokio::task::spawn_blocking(call).await?)
}

impl FolderChunks {
    pub(super) fn new(root: &Path) -> FolderChunks {
        FolderChunks { root: root.into(), queue: Mutex::default() }
    }

    pub(super) async fn append(
        self: &Arc<Self>,
        path: &str,
        open: Option<OpenChunk>,
        bytes: Bytes,
    ) -> Result<OpenChunk> {
        let folder = self.clone();
        let file = self.root.join(path);
        let append = move || {
            if open.is_none() {
                folder.check_mounted()?;
            }
            write(&file, open, &bytes)
        };
        run_blocking(append).await?.with_context(|| self.cannot("write", path))
    }

    /// Appends a chunk's last bytes, and returns once it is durable.
    pub(super) async fn finish(self: &Arc<Self>, path: &str, open: Option<OpenChunk>, last: Bytes) -> Result<()> {
        let (reply, outcome) = oneshot::channel();
        {
            let mut queue = self.queue();
            queue.waiting.push(FinishedChunk { path: self.root.join(path), open, last, reply });
            let is_behind = queue.waiting.len() > MAX_GROUP_CHUNKS * queue.threads;
            if is_behind && queue.threads < MAX_SYNCING_THREADS {
                queue.threads += 1;
                let folder = self.clone();
                tokio::task::spawn_blocking(move || folder.sync_waiting());
            }
        }
        let outcome = outcome.await.unwrap_or_else(|error| Err(io::Error::other(error)));
        outcome.with_context(|| self.cannot("write", path))
    }

    fn sync_waiting(&self) {
        loop {
            let mut queue = self.queue();
            let count = queue.waiting.len().min(MAX_GROUP_CHUNKS);
            if count == 0 {
                queue.threads -= 1;
                return;
            }
            let group = queue.waiting.drain(..count).collect();
            drop(queue);
            self.sync_group(group);
        }
    }

    /// Starts to write every file before it waits for any, and syncs each folder once.
    fn sync_group(&self, group: Vec<FinishedChunk>) {
        let folders = group.iter().flat_map(|chunk| chunk.path.ancestors().skip(1));
        // The folders above a chunk's own may be new too.
        let folders: BTreeSet<_> = folders.filter(|path| path.starts_with(&self.root)).map(Path::to_owned).collect();
        let mounted = self.check_mounted();
        let mut written = Vec::new();
        for FinishedChunk { path, open, last, reply } in group {
            let open = copy_outcome(&mounted).and_then(|()| write(&path, open, &last));
            written.push((open.inspect(|open| start_writeback(&open.file)), reply));
        }
        let synced = Vec::from_iter(written.into_iter().map(|(open, reply)| (open.and_then(sync_chunk), reply)));
        let listed = folders.iter().try_for_each(|folder| sync_folder(folder)).and_then(|()| self.check_mounted());
        for (open, reply) in synced {
            let outcome = open.and_then(|mut open| copy_outcome(&listed).map(|()| open.path = None));
            let _ = reply.send(outcome);
        }
    }

    pub(super) async fn has_content(&self, path: &str, bytes: Bytes) -> bool {
        let file = self.root.join(path);
        run_blocking(move || fs::read(file).is_ok_and(|stored| stored == bytes)).await.unwrap_or(false)
    }

    /// Returns the paths of the files that have the given sizes.
    pub(super) async fn find(&self, files: HashSet<(String, u64)>) -> Result<HashSet<String>> {
        let root = self.root.clone();
        let exists =
            move |(path, size): &(String, u64)| root.join(path).metadata().is_ok_and(|file| file.len() == *size);
        run_blocking(|| files.into_iter().filter(exists).map(|(path, _)| path).collect()).await
    }

    /// Removes the files, and then syncs each of their folders once. Returns an outcome for each file.
    pub(super) async fn delete(self: &Arc<Self>, paths: Vec<String>) -> Result<Vec<Result<()>>> {
        let folder = self.clone();
        let delete = move || -> Result<_> {
            let mut changed = BTreeSet::new();
            let mut outcomes = Vec::new();
            for path in &paths {
                let file = folder.root.join(path);
                outcomes.push(match fs::remove_file(&file) {
                    Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
                    removed => removed
                        .map(|()| changed.extend(file.parent().map(Path::to_owned)))
                        .with_context(|| folder.cannot("delete", path)),
                });
            }
            for parent in changed {
                sync_folder(&parent).with_context(|| format!("cannot sync {}", parent.display()))?;
            }
            Ok(outcomes)
        };
        run_blocking(delete).await?
    }

    /// Fails if the store is not mounted. A write there would succeed, and then be hidden by the mount.
    fn check_mounted(&self) -> io::Result<()> {
        let explain = |error| io::Error::other(format!("the file store is not available; is it mounted? {error}"));
        self.root.join(OWNER_FILE).metadata().map(drop).map_err(explain)
    }

    fn cannot(&self, verb: &str, path: &str) -> String {
        format!("cannot {verb} {}/{path}", self.root.display())
    }

    fn queue(&self) -> MutexGuard<'_, SyncQueue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn write(path: &Path, open: Option<OpenChunk>, bytes: &[u8]) -> io::Result<OpenChunk> {
    let mut open = open.map_or_else(|| create(path), Ok)?;
    open.file.write_all(bytes).map(|()| open)
}

fn create(path: &Path) -> io::Result<OpenChunk> {
    let file = match (File::create_new(path), path.parent()) {
        (Err(error), Some(parent)) if error.kind() == ErrorKind::NotFound => {
            fs::create_dir_all(parent).and_then(|()| File::create_new(path))
        }
        (created, _) => created,
    };
    Ok(OpenChunk { file: file?, path: Some(path.into()) })
}

/// Has the system begin to write the file, so that a group's writes overlap. The later sync reports any error.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "rustix lacks this call")]
fn start_writeback(file: &File) {
    // SAFETY: the descriptor is open, and the call is given no memory.
    unsafe { libc::sync_file_range(std::os::fd::AsRawFd::as_raw_fd(file), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
}

#[cfg(not(target_os = "linux"))]
fn start_writeback(_: &File) {}

fn sync_chunk(open: OpenChunk) -> io::Result<OpenChunk> {
    open.file.sync_all()?;
    // The sweep takes the file of an upload that has stalled for a day for an orphan.
    if open.file.metadata()?.nlink() == 0 { Err(ErrorKind::NotFound.into()) } else { Ok(open) }
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

fn copy_outcome(outcome: &io::Result<()>) -> io::Result<()> {
    outcome.as_ref().copied().map_err(|error| io::Error::new(error.kind(), error.to_string()))
}
