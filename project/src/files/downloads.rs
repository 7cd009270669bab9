//! App files and inputs, stored once by content.

use super::archive::inspect_folder;
use super::source::FileSource;
use super::{FileStore, Hasher, hash_file};
use crate::error::ProjectError::Invalid;
use crate::error::{Result, bail, ensure};
use bytes::Bytes;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use muster_db::StoredOutput;
use muster_protocol::files::{Archive, Download, download_route};
use object_store::ObjectStoreExt;
use sha2::{Digest, Sha256};
use std::io;
use std::path::Path;
use std::sync::mpsc;
use tokio::io::AsyncWriteExt;
use tokio_util::io::{StreamReader, SyncIoBridge};

impl FileStore {
    /// Stores a file for download, unless an intact copy of its content is already stored.
    pub async fn publish(&self, name: &str, source: &FileSource) -> Result<Download> {
        if let FileSource::Stored { sha256, folder, .. } = source
            && self.size(&download_route(sha256)).await?.is_some()
        {
            let mut download = Hasher::of(self.read(&download_route(sha256), None).await?).await?.into_download(name);
            if download.sha256 != *sha256 {
                self.delete(&download_route(sha256)).await?;
                bail!(
                    Conflict,
                    "the project's copy of {name} was damaged, and is now removed; submit again to upload a new copy"
                );
            }
            if *folder {
                download.archive = Some(self.inspect_folder(&download).await?.into());
            }
            return Ok(download);
        }
        let download = hash_file(name, source).await?;
        self.publish_hashed(&download, source).await?;
        Ok(download)
    }

    /// Stores a copy of a complete output for download. A `packed` one becomes an input folder.
    pub(crate) async fn publish_output(&self, name: &str, output: &StoredOutput, packed: bool) -> Result<Download> {
        let sha256 = output.sha256.clone().unwrap_or_default();
        if !self.has_intact_download(&sha256).await? {
            let is_same = self.store_download(&sha256, self.read_chunks(output.chunks.clone())).await?;
            ensure!(is_same, Internal, "the output with the SHA-256 {sha256} is damaged");
        }
        let md5 = output.md5.clone();
        let mut download = Download { name: name.into(), size: output.size(), md5, sha256, ..Download::default() };
        if packed {
            download.archive = Some(self.inspect_folder(&download).await?.into());
        }
        Ok(download)
    }

    /// Checks that a stored file is an archive that hosts can unpack, and measures it.
    async fn inspect_folder(&self, download: &Download) -> Result<Archive> {
        // A failure of the store is kept apart, because it is no fault of the archive.
        let (failure_sender, failure) = mpsc::channel();
        let pieces = self.read(&download.route(), None).await?.map_err(move |error| {
            let _ = failure_sender.send(error);
            io::Error::from(io::ErrorKind::Other)
        });
        let reader = SyncIoBridge::new(StreamReader::new(pieces));
        let name = download.name.clone();
        let inspected = tokio::task::spawn_blocking(move || inspect_folder(&name, reader)).await?;
        inspected.map_err(|reason| {
            failure.try_recv().unwrap_or_else(|_| Invalid(format!("in the input folder {}, {reason}", download.name)))
        })
    }

    /// Like `publish`, for a file whose size and digests are already known.
    pub(crate) async fn publish_hashed(&self, download: &Download, source: &FileSource) -> Result<()> {
        if self.has_intact_download(&download.sha256).await? { Ok(()) } else { self.store_from(download, source).await }
    }

    /// Stores the file again if it is gone. Call this after committing a use of a published file, because a deleter may
    /// have removed the file before the commit.
    pub(crate) async fn ensure_published(&self, download: &Download, source: &FileSource) -> Result<()> {
        let is_there = self.size(&download.route()).await? == Some(download.size);
        if is_there { Ok(()) } else { self.store_from(download, source).await }
    }

    /// Reads the whole stored copy. Returns false if it is missing, or does not have the digest that names it.
    pub async fn has_intact_download(&self, sha256: &str) -> Result<bool> {
        let Some((_, mut pieces)) = self.find(&download_route(sha256)).await? else { return Ok(false) };
        let mut digest = Sha256::new();
        while let Some(piece) = pieces.try_next().await? {
            digest.update(&piece);
        }
        Ok(hex::encode(digest.finalize()) == sha256)
    }

    /// Returns a value that changes whenever the stored copy is replaced or edited, or `None` if the file is missing.
    pub(crate) async fn download_revision(&self, sha256: &str) -> Result<Option<String>> {
        match self.store.head(&download_route(sha256).into()).await {
            Ok(file) => Ok(Some(format!("{} {}", file.last_modified, file.e_tag.unwrap_or_default()))),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    async fn store_from(&self, download: &Download, source: &FileSource) -> Result<()> {
        self.reserve.check_input(download.size)?;
        let is_same = self.store_download(&download.sha256, source.open_stream().await?).await?;
        ensure!(is_same, Conflict, "{} changed while it was being read; try again once it is complete", download.name);
        Ok(())
    }

    /// Stores a download. Returns false and stores nothing if the content does not match `sha256`.
    pub async fn store_download(&self, sha256: &str, pieces: BoxStream<'static, Result<Bytes>>) -> Result<bool> {
        self.check_mounted().await?;
        let route = download_route(sha256);
        let mut digest = Sha256::new();
        let mut writer = self.begin_file(&route, pieces.inspect_ok(|piece| digest.update(piece))).await?;
        if hex::encode(digest.finalize()) != sha256 {
            writer.abort().await?;
            return Ok(false);
        }
        self.finish_file(&route, writer).await.map(|()| true)
    }

    /// Makes a download appear at `path`: as a link if the store is a folder, since it may be large, or else as a copy.
    pub(crate) async fn link_or_copy(&self, download: &Download, path: &Path) -> Result<()> {
        if let Some(folder) = self.location.folder() {
            return Ok(std::os::unix::fs::symlink(std::path::absolute(folder.join(download.route()))?, path)?);
        }
        let mut pieces = self.read(&download.route(), None).await?;
        let mut copy = tokio::fs::File::create(path).await?;
        while let Some(piece) = pieces.try_next().await? {
            copy.write_all(&piece).await?;
        }
        Ok(copy.flush().await?)
    }
}
