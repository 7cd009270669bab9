//! Any file of the store by its path, as a stream.

use super::FileStore;
use anyhow::{Context, Result};
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};
use object_store::ObjectStoreExt;
use object_store::buffered::BufWriter;
use tokio::io::AsyncWriteExt;

/// The writer holds up to about this much that has not reached the disk yet.
const MAX_BUFFERED_BYTES: u64 = 32 << 20;

impl FileStore {
    /// Its size and content, or `None` if there is no such file.
    pub(crate) async fn find(&self, path: &str) -> Result<Option<(u64, BoxStream<'static, Result<Bytes>>)>> {
        match self.store.get(&path.into()).await {
            Ok(file) => Ok(Some((file.meta.size, file.into_stream().err_into().boxed()))),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    pub(crate) async fn put(&self, path: &str, pieces: impl Stream<Item = Result<Bytes>> + Unpin) -> Result<()> {
        self.finish_file(path, self.begin_file(path, pieces).await?).await
    }

    /// Takes all the pieces. The file appears only when it is finished.
    pub(super) async fn begin_file(
        &self,
        path: &str,
        mut pieces: impl Stream<Item = Result<Bytes>> + Unpin,
    ) -> Result<BufWriter> {
        let mut writer = BufWriter::new(self.store.clone(), path.into()).with_max_concurrency(2);
        let written = async {
            let mut size = 0;
            while let Some(piece) = pieces.try_next().await? {
                size += piece.len() as u64;
                self.reserve.check_input(size.min(MAX_BUFFERED_BYTES))?;
                writer.put(piece).await.with_context(|| self.cannot_write(path))?;
            }
            anyhow::Ok(())
        };
        if let Err(why) = written.await {
            // The error that led here is the one to report.
            let _ = writer.abort().await;
            return Err(why);
        }
        Ok(writer)
    }

    pub(super) async fn finish_file(&self, path: &str, mut writer: BufWriter) -> Result<()> {
        // By its type, the failure is known to be the store's and not the sender's.
        let of_store = |why: std::io::Error| object_store::Error::Generic { store: "files", source: why.into() };
        writer.shutdown().await.map_err(of_store).with_context(|| self.cannot_write(path))
    }

    fn cannot_write(&self, path: &str) -> String {
        format!("cannot write {}/{path}", self.place)
    }
}
