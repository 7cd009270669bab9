//! Packs files into a zip as it is sent, only as fast as the caller reads.

mod writer;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use muster_project::Project;
use muster_project::error::Result;
use muster_project::scripts::create_scratch;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use writer::ZipWriter;

const CHUNK_BYTES: usize = 64 << 10;

/// The body of a response. Writing blocks while the caller is behind, and fails once the caller has gone.
pub(super) struct BodyWriter(mpsc::Sender<Result<Bytes>>);

pub(super) type ZipDownload = ZipWriter<BufWriter<BodyWriter>, File>;

impl Write for BodyWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.blocking_send(Ok(Bytes::copy_from_slice(bytes))).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    /// Returns once the connection has taken all that was written. The channel has room for only one piece.
    fn flush(&mut self) -> io::Result<()> {
        self.write(&[]).map(drop)
    }
}

/// Streams a zip of the files that `pack` adds. Once all of it is sent, `after` gets what `pack` returned. Both run on
/// a thread of their own, which a slow caller may hold for hours. After a failure the archive has no directory and the
/// response is cut off, so that it cannot be mistaken for a complete one.
pub(super) fn stream_zip<T>(
    project: &Project,
    pack: impl FnOnce(&mut ZipDownload) -> Result<T> + Send + 'static,
    after: impl FnOnce(T) -> Result<()> + Send + 'static,
) -> Result<BoxStream<'static, Result<Bytes>>> {
    let directory = scratch_file(project)?;
    let (sender, mut receiver) = mpsc::channel(1);
    let runtime = Handle::current();
    let send = move || {
        let _runtime = runtime.enter();
        let body = BufWriter::with_capacity(CHUNK_BYTES, BodyWriter(sender.clone()));
        let mut zip = ZipWriter::new(body, directory, muster_project::now());
        match pack(&mut zip).and_then(|packed| Ok(zip.finish().map(|()| packed)?)) {
            Ok(packed) => {
                drop(sender);
                after(packed).unwrap_or_else(|error| {
                    tracing::error!(error = %format_args!("{error:#}"), "cannot record the download of a zip");
                });
            }
            Err(_) if sender.is_closed() => {}
            Err(error) => {
                tracing::error!(error = %format_args!("{error:#}"), "cannot finish a zip for a submitter");
                let _ = sender.blocking_send(Err(error));
            }
        }
    };
    std::thread::Builder::new().name("zip".into()).spawn(send)?;
    Ok(stream::poll_fn(move |context| receiver.poll_recv(context)).boxed())
}

/// Opens a file in the project's folder that has no name, and so is gone once it is closed or the server is killed.
pub(super) fn scratch_file(project: &Project) -> io::Result<File> {
    File::create_new(create_scratch(project)?.path().join("file"))
}
