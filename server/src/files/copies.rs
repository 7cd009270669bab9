//! Any file of the store by its path, for backups.

use super::FileStore;
use anyhow::{Context, Result};
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};
use object_store::ObjectStoreExt;
use object_store::buffered::BufWriter;
use tokio::io::AsyncWriteExt;

impl FileStore {
    /// Its size and content, or `None` if there is no such file.
    pub(crate) async fn find(&self, path: &str) -> Result<Option<(u64, BoxStream<'static, Result<Bytes>>)>> {
        match self.store.get(&path.into()).await {
            Ok(file) => Ok(Some((file.meta.size, file.into_stream().err_into().boxed()))),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    pub(crate) async fn put(&self, path: &str, mut pieces: impl Stream<Item = Result<Bytes>> + Unpin) -> Result<()> {
        let mut writer = BufWriter::new(self.store.clone(), path.into()).with_max_concurrency(2);
        let storing = || format!("cannot write {}/{path}", self.place);
        let written = async {
            while let Some(piece) = pieces.try_next().await? {
                writer.put(piece).await.with_context(storing)?;
            }
            anyhow::Ok(())
        };
        if let Err(why) = written.await {
            // The error that led here is the one to report.
            let _ = writer.abort().await;
            return Err(why);
        }
        writer.shutdown().await.with_context(storing)
    }
}
