//! Receives uploads whose digests are not known beforehand, within the submitter's quota and the disk's reserve.

use super::MAX_CONCURRENT_FILES;
use crate::Project;
use crate::error::Result;
use crate::files::Hasher;
use crate::files::source::{FileSource, NamedFile};
use crate::scripts::create_scratch;
use crate::storage::{StorageUse, charge_uploads, storage_use};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use muster_db::Submitter;
use muster_protocol::files::Download;
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;

/// Content that arrives in pieces.
pub trait Incoming: Send {
    /// Returns the next piece, or `None` at the end.
    fn next_chunk(&mut self) -> impl Future<Output = Result<Option<Bytes>>> + Send;
}

/// The files of one request, in a temporary folder that is removed when this is dropped.
pub struct Spool<'a> {
    project: &'a Project,
    submitter: &'a Submitter,
    storage: StorageUse,
    folder: TempDir,
    received_bytes: u64,
    files: Vec<(Download, FileSource)>,
}

impl<'a> Spool<'a> {
    pub async fn new(project: &'a Project, submitter: &'a Submitter) -> Result<Spool<'a>> {
        let storage = storage_use(project, submitter).await?;
        let folder = create_scratch(project)?;
        Ok(Spool { project, submitter, storage, folder, received_bytes: 0, files: Vec::new() })
    }

    /// Receives one file, and returns its size and digests.
    pub async fn receive(&mut self, name: &str, content: &mut impl Incoming) -> Result<Download> {
        let path = self.folder.path().join(self.files.len().to_string());
        let mut file = tokio::fs::File::create(&path).await?;
        let mut hasher = Hasher::default();
        while let Some(chunk) = content.next_chunk().await? {
            self.received_bytes += chunk.len() as u64;
            self.storage.check(self.received_bytes)?;
            self.project.files.reserve.check_spooled_input(self.folder.path(), chunk.len() as u64)?;
            hasher.update(&chunk);
            file.write_all(&chunk).await?;
        }
        file.flush().await?;
        let download = hasher.into_download(name);
        self.files.push((download.clone(), FileSource::Path(path)));
        Ok(download)
    }

    /// Returns the files received so far. They can be read until the spool is dropped.
    pub fn files(&self) -> Vec<NamedFile> {
        self.files.iter().map(|(file, source)| NamedFile { name: file.name.clone(), source: source.clone() }).collect()
    }

    /// Puts the files into the store. Like the API's uploads, they are deleted after a day unless a batch uses them.
    pub async fn store(self) -> Result<()> {
        if self.files.is_empty() {
            return Ok(());
        }
        // Another request may have used up the quota meanwhile.
        storage_use(self.project, self.submitter).await?.check(self.received_bytes)?;
        // The charge comes first, so that a request that is cut off leaves no file for which nobody pays.
        let sizes = self.files.iter().map(|(file, _)| (file.sha256.clone(), file.size)).collect();
        charge_uploads(self.project, self.submitter, &sizes).await?;
        let storing = self.files.iter().map(|(file, source)| self.project.files.publish_hashed(file, source));
        stream::iter(Vec::from_iter(storing)).buffer_unordered(MAX_CONCURRENT_FILES).try_collect().await
    }
}
