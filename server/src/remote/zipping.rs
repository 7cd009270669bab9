//! Packs outputs into a zip as it is sent.

use super::outputs::{Parcel, Present};
use crate::Project;
use anyhow::{Context, Result};
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use std::io::{self, Write};
use std::sync::{Arc, mpsc};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

/// Deflating may make a file a little larger.
const LARGE_FILE: u64 = 3 << 30;

/// Hands on whatever the packer writes.
struct Spout(mpsc::Sender<Vec<u8>>);

impl Write for Spout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // A packer that is dropped half-way still writes its end, for nobody.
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

/// It packs only as fast as the caller reads. After a failure the archive has no end, so that none takes it for whole.
pub(super) fn zipped(project: &Arc<Project>, name: String, outputs: BoxStream<'static, Result<Present>>) -> Parcel {
    let project = project.clone();
    let steps = outputs.map_ok(move |Present { name, stored, .. }| {
        let begin = Step::Begin { name, size: stored.size() };
        stream::iter([Ok(begin)]).chain(project.read_output(&stored).map_ok(Step::Add))
    });
    let (spout, packed) = mpsc::channel();
    let mut packer = Some(ZipWriter::new_stream(Spout(spout)));
    let pack = move |step: Result<Step>| {
        let mut archive = packer.take().context("the archive was given up")?;
        match step.inspect_err(|why| tracing::error!("cannot finish a zip for a submitter: {why:#}"))? {
            Step::Begin { name, size } => {
                let options = SimpleFileOptions::default().compression_level(Some(1)).large_file(size > LARGE_FILE);
                archive.start_file(name, options)?;
                packer = Some(archive);
            }
            Step::Add(piece) => {
                archive.write_all(&piece)?;
                packer = Some(archive);
            }
            Step::Finish => drop(archive.finish()?),
        }
        Ok(Bytes::from(Vec::from_iter(packed.try_iter()).concat()))
    };
    Parcel { name, size: None, pieces: steps.try_flatten().chain(stream::iter([Ok(Step::Finish)])).map(pack).boxed() }
}
