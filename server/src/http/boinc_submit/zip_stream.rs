//! Packs outputs into a zip as it is sent.

use super::outputs::{AvailableOutput, OutputDownload};
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use muster_project::Project;
use muster_project::error::{Context, Result};
use std::io::{self, Write};
use std::sync::{Arc, mpsc};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

/// Files above this size use ZIP64. It is below 4 GiB because deflating may make a file a little larger.
const ZIP64_THRESHOLD_BYTES: u64 = 3 << 30;

/// A writer that forwards the zip's bytes to a channel.
struct ChannelWriter(mpsc::Sender<Vec<u8>>);

impl Write for ChannelWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // A `ZipWriter` that is dropped half-way still writes its trailer, when the receiver may be gone.
        let _ = self.0.send(bytes.into());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

enum Step {
    Begin { name: String, size: u64 },
    Add(Bytes),
    Finish,
}

/// Streams the outputs as a zip, packing only as fast as the caller reads. After a failure the archive has no trailer,
/// so that it cannot be mistaken for a complete one.
pub(super) fn stream_zip(
    project: &Arc<Project>,
    name: String,
    outputs: BoxStream<'static, Result<AvailableOutput>>,
) -> OutputDownload {
    let project = project.clone();
    let steps = outputs.map_ok(move |AvailableOutput { name, stored, .. }| {
        let begin = Step::Begin { name, size: stored.size() };
        stream::iter([Ok(begin)]).chain(project.read_output(&stored).map_ok(Step::Add))
    });
    let (sender, receiver) = mpsc::channel();
    let mut packer = Some(ZipWriter::new_stream(ChannelWriter(sender)));
    let pack = move |step: Result<Step>| {
        let mut archive = packer.take().context("the archive was abandoned after an error")?;
        if let Err(error) = &step {
            tracing::error!(error = %format_args!("{error:#}"), "cannot finish a zip for a submitter");
        }
        match step? {
            Step::Begin { name, size } => {
                let options =
                    SimpleFileOptions::default().compression_level(Some(1)).large_file(size > ZIP64_THRESHOLD_BYTES);
                archive.start_file(name, options)?;
                packer = Some(archive);
            }
            Step::Add(chunk) => {
                archive.write_all(&chunk)?;
                packer = Some(archive);
            }
            Step::Finish => drop(archive.finish()?),
        }
        Ok(Bytes::from(Vec::from_iter(receiver.try_iter()).concat()))
    };
    let chunks = steps.try_flatten().chain(stream::iter([Ok(Step::Finish)])).map(pack).boxed();
    OutputDownload { name, size: None, chunks }
}
