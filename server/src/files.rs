//! The file store: app files and inputs by content, and uploads as immutable chunks. A write returns once synced.

use crate::source::Source;
use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use md5::Md5;
use muster_db::{Chunk, OutputKey, StoredOutput};
use muster_protocol::files::{Download, download_route};
use muster_protocol::{JobId, Time};
use object_store::buffered::BufWriter;
use object_store::local::LocalFileSystem;
use object_store::path::Path as StorePath;
use object_store::{GetOptions, ObjectStore, ObjectStoreExt};
use sha2::{Digest, Sha256};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tokio::io::{AsyncWrite, AsyncWriteExt};

/// Holds the fingerprint of the project's keys. Without it the store is another's, or not mounted.
const OWNER_FILE: &str = "muster-project";
const JOBS_PER_FOLDER: i64 = 1000;
pub(crate) const DOWNLOADS: &str = "download";
pub(crate) const UPLOADS: &str = "upload";

#[derive(Clone)]
pub(crate) struct FileStore {
    store: Arc<dyn ObjectStore>,
    place: String,
}

/// The size and both digests of a file that is read in pieces.
#[derive(Clone, Default)]
pub struct Hasher {
    size: u64,
    md5: Md5,
    sha256: Sha256,
}

impl Hasher {
    pub fn update(&mut self, bytes: &[u8]) {
        self.size += bytes.len() as u64;
        self.md5.update(bytes);
        self.sha256.update(bytes);
    }

    pub fn describe(self, name: &str) -> Download {
        let (md5, sha256) = (hex::encode(self.md5.finalize()), hex::encode(self.sha256.finalize()));
        Download { name: name.into(), size: self.size, md5, sha256 }
    }

    pub async fn of(pieces: impl Stream<Item = Result<Bytes>>) -> Result<Hasher> {
        let add = async |mut hasher: Hasher, piece: Bytes| {
            hasher.update(&piece);
            Ok(hasher)
        };
        pieces.try_fold(Hasher::default(), add).await
    }
}

impl std::io::Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl FileStore {
    /// A relative path, and the default, lie in the project's folder.
    pub(crate) fn folder(url: Option<&str>, project: &Path) -> Result<PathBuf> {
        let Some(url) = url.filter(|url| url.contains("://")) else { return Ok(project.join(url.unwrap_or("files"))) };
        let path =
            url::Url::parse(url).ok().filter(|url| url.scheme() == "file").and_then(|url| url.to_file_path().ok());
        path.context("the file store must be a folder: give its path, or file:///its/path")
    }

    pub(crate) fn owner_file(folder: &Path) -> PathBuf {
        folder.join(OWNER_FILE)
    }

    pub(crate) fn open(url: Option<&str>, project: &Path) -> Result<FileStore> {
        let folder = FileStore::folder(url, project)?;
        let place = folder.display().to_string();
        ensure!(folder.is_dir(), "the file store {place} is missing; mount it, or correct <storage_url> in config.xml");
        Ok(FileStore { store: Arc::new(LocalFileSystem::new_with_prefix(&folder)?.with_fsync(true)), place })
    }

    pub(crate) async fn claim(&self, fingerprint: &str) -> Result<()> {
        let written = self.store.put(&OWNER_FILE.into(), fingerprint.to_owned().into()).await;
        written.map(drop).with_context(|| format!("cannot write to the file store {}", self.place))
    }

    pub(crate) async fn check_owner(&self, fingerprint: &str) -> Result<()> {
        ensure!(
            self.owner().await? == fingerprint,
            "the file store {} is another project's; correct <storage_url> in config.xml",
            self.place
        );
        Ok(())
    }

    /// Fails if the store cannot be reached.
    pub(crate) async fn owner(&self) -> Result<Bytes> {
        let read = async { self.store.get(&OWNER_FILE.into()).await?.bytes().await };
        read.await.map_err(|why| anyhow!("the file store {} is not available; is it mounted? {why}", self.place))
    }

    /// Stores a file for download, unless its content is there already.
    pub(crate) async fn publish(&self, name: &str, source: &Source) -> Result<Download> {
        if let Source::Stored { sha256, .. } = source
            && self.size(&download_route(sha256)).await?.is_some()
        {
            let download = Hasher::of(self.read(&download_route(sha256), None).await?).await?.describe(name);
            ensure!(download.sha256 == *sha256, "the project's copy of {name} is damaged; upload it again");
            return Ok(download);
        }
        let download = Hasher::of(source.pieces().await?).await?.describe(name);
        if self.size(&download.route()).await? != Some(download.size) {
            let is_same = self.store_download(&download.sha256, source.pieces().await?).await?;
            ensure!(is_same, "{name} changed while it was being read; try again once it is complete");
        }
        Ok(download)
    }

    /// False, and nothing is stored, if the pieces do not have that digest.
    pub(crate) async fn store_download(
        &self,
        sha256: &str,
        mut pieces: BoxStream<'static, Result<Bytes>>,
    ) -> Result<bool> {
        let mut writer = BufWriter::new(self.store.clone(), download_route(sha256).into()).with_max_concurrency(2);
        let (mut digest, storing) = (Sha256::new(), || format!("cannot store a file in {}", self.place));
        let written = async {
            while let Some(piece) = pieces.try_next().await? {
                digest.update(&piece);
                writer.put(piece).await.with_context(storing)?;
            }
            anyhow::Ok(hex::encode(digest.finalize()) == sha256)
        };
        match written.await {
            Ok(true) => writer
                .shutdown()
                .await
                .map_err(|why| object_store::Error::Generic { store: "files", source: why.into() })
                .with_context(storing)
                .map(|()| true),
            outcome => writer.abort().await.map_err(Into::into).and(outcome),
        }
    }

    /// For a file whose use has just been committed, and which a deleter may have taken before that.
    pub(crate) async fn ensure_published(&self, download: &Download, source: &Source) -> Result<()> {
        if self.size(&download.route()).await? != Some(download.size) {
            let name = &download.name;
            ensure!(
                self.publish(name, source).await? == *download,
                "{name} changed while it was being read; try again"
            );
        }
        Ok(())
    }

    /// `None` if there is no such file.
    pub(crate) async fn size(&self, path: &str) -> Result<Option<u64>> {
        match self.store.head(&path.into()).await {
            Ok(file) => Ok(Some(file.size)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    pub(crate) async fn read(
        &self,
        path: &str,
        range: Option<Range<u64>>,
    ) -> Result<BoxStream<'static, Result<Bytes>>> {
        let file = self.store.get_opts(&path.into(), GetOptions::new().with_range(range)).await?;
        Ok(file.into_stream().err_into().boxed())
    }

    pub(crate) fn read_chunks(&self, chunks: Vec<Chunk>) -> BoxStream<'static, Result<Bytes>> {
        let files = self.clone();
        let open = move |chunk: Chunk| {
            let files = files.clone();
            async move { files.read(&chunk.path, None).await }
        };
        stream::iter(chunks).then(open).try_flatten().boxed()
    }

    /// Reads none of their content.
    pub(crate) async fn check_whole(&self, chunks: &[Chunk]) -> Result<()> {
        for Chunk { path, size } in chunks {
            let found = self.size(path).await?.with_context(|| format!("{}/{path} is missing", self.place))?;
            ensure!(found == *size, "{}/{path} has {found} bytes, not {size}", self.place);
        }
        Ok(())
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
        let first = output.chunks.first().map_or("", |chunk| &chunk.path);
        ensure!(output.sha256 == Some(hex::encode(digest.finalize())), "{}/{first} is damaged", self.place);
        Ok(copy.flush().await?)
    }

    pub(crate) fn local_path(&self, path: &str) -> std::io::Result<PathBuf> {
        std::path::absolute(Path::new(&self.place).join(path))
    }

    /// The paths below `folder` that were last written before `before`.
    pub(crate) fn list(&self, folder: &str, before: Time) -> BoxStream<'static, Result<String>> {
        let old = move |file: object_store::ObjectMeta| async move {
            Ok((file.last_modified.timestamp_millis() < before.0).then(|| file.location.to_string()))
        };
        self.store.list(Some(&folder.into())).try_filter_map(old).err_into().boxed()
    }

    /// A file that is gone already is no failure.
    pub(crate) async fn delete(&self, path: &str) -> Result<()> {
        match self.store.delete(&path.into()).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(error).with_context(|| format!("cannot delete {}/{path}", self.place)),
        }
    }

    pub(crate) async fn delete_chunks(&self, chunks: &[Chunk]) -> Result<()> {
        for chunk in chunks {
            self.delete(&chunk.path).await?;
        }
        Ok(())
    }

    /// Each chunk has a name of its own, so two uploads of one output cannot disturb each other.
    pub(crate) async fn add_chunk(&self, (instance, position): OutputKey, bytes: Vec<u8>) -> Result<Chunk> {
        let (job, number, unique) = (instance.job, instance.number, rand::random::<u64>());
        let path = format!("{UPLOADS}/{}/{job}_{number}_{position}_{unique:016x}", job.0 / JOBS_PER_FOLDER);
        let size = bytes.len() as u64;
        self.store.put(&StorePath::from(path.as_str()), bytes.into()).await?;
        Ok(Chunk { path, size })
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
