//! The file store, which holds downloads and uploads. A write returns once it is synced.

pub mod archive;
mod chunk_writer;
mod downloads;
mod folder_chunks;
mod hasher;
mod location;
mod outputs;
mod reserve;
pub mod source;
mod streams;
pub mod suspects;

pub use chunk_writer::{ChunkWriter, job_of_chunk};
pub use hasher::{Hasher, hash_file, sha256_hex};
pub use location::StoreLocation;
pub use reserve::{DiskFull, DiskReserve};

use crate::error::{Context, Result, ensure};
use bytes::Bytes;
use folder_chunks::FolderChunks;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use muster_protocol::Time;
use object_store::{GetOptions, GetResultPayload, ObjectStore, ObjectStoreExt};
use std::io::{Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;
use tokio::io::AsyncReadExt;
use tokio_util::io::ReaderStream;

/// Each read of a folder's file waits for another thread, which on a busy machine makes the store's own steps of 8 KiB slow.
const READ_STEP_BYTES: u64 = 128 << 10;

/// The file that holds the fingerprint of the project's keys. A store without it is not this project's, or is not
/// mounted.
pub const OWNER_FILE: &str = "muster-project";
pub const DOWNLOAD_FOLDER: &str = "download";
pub const UPLOAD_FOLDER: &str = "upload";

#[derive(Clone)]
pub struct FileStore {
    store: Arc<dyn ObjectStore>,
    /// `None` for a bucket.
    folder_chunks: Option<Arc<FolderChunks>>,
    pub location: StoreLocation,
    pub reserve: DiskReserve,
}

impl FileStore {
    pub fn open(location: StoreLocation) -> Result<FileStore> {
        let folder_chunks = location.folder().map(|root| Arc::new(FolderChunks::new(root)));
        Ok(FileStore { store: location.open()?, folder_chunks, location, reserve: DiskReserve::default() })
    }

    /// Marks the store as belonging to the project whose keys have this fingerprint. Fails if it has an owner.
    pub async fn claim(&self, fingerprint: &str) -> Result<()> {
        let owner = self.size(OWNER_FILE).await.with_context(|| self.unavailable_message())?;
        ensure!(
            owner.is_none(),
            Internal,
            "the file store {} holds a project already; nothing was changed. Choose another",
            self.location
        );
        let written = self.store.put(&OWNER_FILE.into(), fingerprint.to_owned().into()).await;
        written.map(drop).with_context(|| format!("cannot write to the file store {}", self.location))
    }

    pub async fn check_owner(&self, fingerprint: &str) -> Result<()> {
        ensure!(
            self.owner().await? == fingerprint,
            Internal,
            "the file store {} belongs to another project; correct <storage_url> in config.xml",
            self.location
        );
        Ok(())
    }

    /// Returns the fingerprint of the project that owns the store. Fails if the store cannot be reached.
    pub async fn owner(&self) -> Result<Bytes> {
        let read = async { self.store.get(&OWNER_FILE.into()).await?.bytes().await };
        read.await.with_context(|| self.unavailable_message())
    }

    /// Fails if a folder store is not mounted. A write there would succeed, and then be hidden by the mount.
    async fn check_mounted(&self) -> Result<()> {
        if self.location.folder().is_some() {
            self.store.head(&OWNER_FILE.into()).await.with_context(|| self.unavailable_message())?;
        }
        Ok(())
    }

    fn unavailable_message(&self) -> String {
        let advice =
            if self.location.folder().is_some() { "is it mounted?" } else { "check its endpoint, bucket and key" };
        format!("the file store {} is not available; {advice}", self.location)
    }

    /// Returns the file's size, or `None` if it does not exist.
    pub async fn size(&self, path: &str) -> Result<Option<u64>> {
        match self.store.head(&path.into()).await {
            Ok(file) => Ok(Some(file.size)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    pub async fn read(&self, path: &str, range: Option<Range<u64>>) -> Result<BoxStream<'static, Result<Bytes>>> {
        let file = self.store.get_opts(&path.into(), GetOptions::new().with_range(range)).await?;
        let GetResultPayload::File(mut local, _) = file.payload else {
            return Ok(file.into_stream().err_into().boxed());
        };
        local.seek(SeekFrom::Start(file.range.start))?;
        let length = file.range.end - file.range.start;
        let part = tokio::fs::File::from_std(local).take(length);
        Ok(ReaderStream::with_capacity(part, length.min(READ_STEP_BYTES) as usize).err_into().boxed())
    }

    /// The paths below `folder` that were last written before `before`.
    pub fn list(&self, folder: &str, before: Time) -> BoxStream<'static, Result<String>> {
        let old = move |file: object_store::ObjectMeta| async move {
            Ok((file.last_modified.timestamp_millis() < before.0).then(|| file.location.to_string()))
        };
        self.store.list(Some(&folder.into())).try_filter_map(old).err_into().boxed()
    }

    /// Deletes a file. It is not an error if the file is already gone.
    pub async fn delete(&self, path: &str) -> Result<()> {
        match self.store.delete(&path.into()).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(error).with_context(|| format!("cannot delete {}/{path}", self.location)),
        }
    }
}
