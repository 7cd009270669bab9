//! Reads and writes any file of the store as a stream, by its path.

use super::FileStore;
use crate::error::{Context, ProjectError, Result};
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};
use object_store::ObjectStoreExt;
use object_store::buffered::BufWriter;
use tokio::io::AsyncWriteExt;

/// Roughly the most data that the writer buffers before it reaches the disk.
const MAX_BUFFERED_BYTES: u64 = 32 << 20;

impl FileStore {
    /// Returns the file's size and content, or `None` if it does not exist.
    pub async fn find(&self, path: &str) -> Result<Option<(u64, BoxStream<'static, Result<Bytes>>)>> {
        match self.store.get(&path.into()).await {
            Ok(file) => Ok(Some((file.meta.size, file.into_stream().err_into().boxed()))),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    pub async fn put(&self, path: &str, pieces: impl Stream<Item = Result<Bytes>> + Unpin) -> Result<()> {
        self.finish_file(path, self.begin_file(path, pieces).await?).await
    }

    /// Writes all the pieces. The file appears in the store only after `finish_file`.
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
                writer.put(piece).await.with_context(|| self.write_error_message(path))?;
            }
            Ok::<_, ProjectError>(())
        };
        if let Err(error) = written.await {
            // A cleanup error is ignored, so that the original error is reported.
            let _ = writer.abort().await;
            return Err(error);
        }
        Ok(writer)
    }

    pub(super) async fn finish_file(&self, path: &str, mut writer: BufWriter) -> Result<()> {
        // The error's type marks the failure as the store's, not a local disk's.
        let to_store_error =
            |error: std::io::Error| object_store::Error::Generic { store: "files", source: error.into() };
        writer.shutdown().await.map_err(to_store_error).with_context(|| self.write_error_message(path))
    }

    fn write_error_message(&self, path: &str) -> String {
        format!("cannot write {}/{path}", self.location)
    }
}
