//! The file store: app files and inputs by content, and uploads as immutable chunks. A write returns once synced.

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use md5::Md5;
use muster_db::{Chunk, OutputKey};
use muster_protocol::files::Download;
use object_store::buffered::BufWriter;
use object_store::local::LocalFileSystem;
use object_store::path::Path as StorePath;
use object_store::{GetOptions, ObjectStore, ObjectStoreExt};
use sha2::{Digest, Sha256};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tokio::io::AsyncWriteExt;
use tokio_util::io::ReaderStream;

/// Holds the fingerprint of the project's keys. Without it the store is another's, or not mounted.
const OWNER_FILE: &str = "muster-project";
const JOBS_PER_FOLDER: i64 = 1000;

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

    pub(crate) async fn of(pieces: impl Stream<Item = Result<Bytes>>) -> Result<Hasher> {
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

/// Where a file that is to be published comes from.
#[derive(Clone, Debug)]
pub enum Source {
    Path(PathBuf),
    Embedded(&'static [u8]),
}

impl Source {
    pub(crate) async fn pieces(&self) -> Result<BoxStream<'static, Result<Bytes>>> {
        match self {
            Source::Embedded(bytes) => Ok(stream::iter([Ok(Bytes::from_static(bytes))]).boxed()),
            Source::Path(path) => {
                let context = format!("cannot read {}", path.display());
                let file = tokio::fs::File::open(path).await.context(context.clone())?;
                Ok(ReaderStream::with_capacity(file, 256 << 10).map(move |it| it.context(context.clone())).boxed())
            }
        }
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
        let download = Hasher::of(source.pieces().await?).await?.describe(name);
        if self.size(&download.route()).await? == Some(download.size) {
            return Ok(download);
        }
        let mut writer = BufWriter::new(self.store.clone(), download.route().into()).with_max_concurrency(2);
        let (mut pieces, mut again) = (source.pieces().await?, Hasher::default());
        let storing = || format!("cannot store {name} in {}", self.place);
        while let Some(piece) = pieces.try_next().await? {
            again.update(&piece);
            writer.put(piece).await.with_context(storing)?;
        }
        if again.describe(name) != download {
            writer.abort().await?;
            bail!("{name} changed while it was being read; try again once it is complete");
        }
        writer.shutdown().await.with_context(storing)?;
        Ok(download)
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

    /// Each chunk has a name of its own, so two uploads of one output cannot disturb each other.
    pub(crate) async fn add_chunk(&self, (instance, position): OutputKey, bytes: Vec<u8>) -> Result<Chunk> {
        let (job, number, unique) = (instance.job, instance.number, rand::random::<u64>());
        let path = format!("upload/{}/{job}_{number}_{position}_{unique:016x}", job.0 / JOBS_PER_FOLDER);
        let size = bytes.len() as u64;
        self.store.put(&StorePath::from(path.as_str()), bytes.into()).await?;
        Ok(Chunk { path, size })
    }

    /// For chunks that no row names. One that stays wastes space and does no other harm.
    pub(crate) async fn drop_chunks(&self, chunks: &[Chunk]) {
        for chunk in chunks {
            if let Err(error) = self.store.delete(&chunk.path.as_str().into()).await {
                tracing::warn!("cannot remove the unused chunk {}: {error}", chunk.path);
            }
        }
    }
}
