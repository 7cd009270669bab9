//! App files and inputs, stored once by content.

use super::{FileStore, Hasher, describe};
use crate::source::Source;
use anyhow::{Result, bail, ensure};
use bytes::Bytes;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use muster_protocol::files::{Download, download_route};
use sha2::{Digest, Sha256};
use std::path::Path;
use tokio::io::AsyncWriteExt;

impl FileStore {
    /// Stores a file for download, unless its content is there already.
    pub(crate) async fn publish(&self, name: &str, source: &Source) -> Result<Download> {
        if let Source::Stored { sha256, .. } = source
            && self.size(&download_route(sha256)).await?.is_some()
        {
            let download = Hasher::of(self.read(&download_route(sha256), None).await?).await?.describe(name);
            if download.sha256 != *sha256 {
                self.delete(&download_route(sha256)).await?;
                bail!("the project's copy of {name} was damaged, and is now removed; submit again to upload it afresh");
            }
            return Ok(download);
        }
        let download = describe(name, source).await?;
        self.ensure_published(&download, source).await?;
        Ok(download)
    }

    /// The same for a file that is described already. It is called again once the file's use is committed, since a
    /// deleter may have taken it before that.
    pub(crate) async fn ensure_published(&self, download: &Download, source: &Source) -> Result<()> {
        if self.size(&download.route()).await? != Some(download.size) {
            let is_same = self.store_download(&download.sha256, source.pieces().await?).await?;
            ensure!(is_same, "{} changed while it was being read; try again once it is complete", download.name);
        }
        Ok(())
    }

    /// False, and nothing is stored, if the pieces do not have that digest.
    pub(crate) async fn store_download(&self, sha256: &str, pieces: BoxStream<'static, Result<Bytes>>) -> Result<bool> {
        self.check_mounted().await?;
        let (route, mut digest) = (download_route(sha256), Sha256::new());
        let mut writer = self.begin_file(&route, pieces.inspect_ok(|piece| digest.update(piece))).await?;
        if hex::encode(digest.finalize()) != sha256 {
            writer.abort().await?;
            return Ok(false);
        }
        self.finish_file(&route, writer).await.map(|()| true)
    }

    /// Makes a download appear at `path`: as a link if the store is a folder, since it may be large, or else as a copy.
    pub(crate) async fn lend(&self, download: &Download, path: &Path) -> Result<()> {
        if let Some(folder) = self.place.folder() {
            return Ok(std::os::unix::fs::symlink(std::path::absolute(folder.join(download.route()))?, path)?);
        }
        let (mut pieces, mut copy) = (self.read(&download.route(), None).await?, tokio::fs::File::create(path).await?);
        while let Some(piece) = pieces.try_next().await? {
            copy.write_all(&piece).await?;
        }
        Ok(copy.flush().await?)
    }
}
