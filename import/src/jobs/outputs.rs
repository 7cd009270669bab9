//! Copies the outputs that are still in the upload tree.

use super::results::BoincOutput;
use super::workunits::BoincWorkunit;
use crate::downloads::MAX_CONCURRENT_FILES;
use crate::importer::Importer;
use anyhow::{Context, Result};
use futures::{TryStreamExt, stream};
use muster_db::{Chunk, OutputKey, StoredOutput};
use muster_model::App;
use muster_project::Project;
use muster_project::files::Hasher;
use muster_protocol::{AppId, InstanceKey, JobId};
use muster_validator::Validator;
use std::collections::BTreeMap;
use std::io::ErrorKind;
use tokio::fs::File;
use tokio::io::AsyncReadExt;

const CHUNK_SIZE: u64 = 4 << 20;

impl Importer<'_> {
    pub(super) async fn find_outputs(
        &self,
        workunits: &mut [BoincWorkunit],
        apps: &BTreeMap<AppId, App>,
    ) -> Result<()> {
        let mut wanted = Vec::new();
        for BoincWorkunit { row, spec, results, .. } in workunits {
            let is_tested = apps[&spec.app].processing.validator == Validator::Script && row.flag("canonical_resultid");
            // A dry run copies only the outputs that validator scripts are tested on.
            let is_copied = is_tested || !self.is_dry_run;
            for result in results {
                let instance = InstanceKey { job: JobId(row.id()), number: result.instance.number };
                wanted.extend(result.outputs.iter_mut().map(|output| Ok((instance, output, is_copied))));
            }
        }
        let find = |(instance, output, is_copied)| self.find_output(instance, output, is_copied);
        stream::iter(wanted).try_for_each_concurrent(MAX_CONCURRENT_FILES, find).await
    }

    async fn find_output(&self, instance: InstanceKey, output: &mut BoincOutput, is_copied: bool) -> Result<()> {
        let Some(path) = self.source.upload_path(&output.name) else { return Ok(()) };
        let file = match File::open(&path).await {
            Err(error) if [ErrorKind::NotFound, ErrorKind::InvalidFilename].contains(&error.kind()) => return Ok(()),
            opened => opened.with_context(|| format!("cannot read {}; run this as a user who can", path.display()))?,
        };
        output.is_present = true;
        if is_copied {
            let stored = copy(self.project, (instance, output.position), file).await;
            output.stored = Some(stored.with_context(|| format!("cannot copy {}", path.display()))?);
        }
        Ok(())
    }
}

async fn copy(project: &Project, key: OutputKey, mut file: File) -> Result<StoredOutput> {
    let is_small = file.metadata().await?.len() <= project.config().capacity.max_inline_output;
    let mut hasher = Hasher::default();
    let mut chunks = Vec::new();
    loop {
        let mut bytes = Vec::new();
        if (&mut file).take(CHUNK_SIZE).read_to_end(&mut bytes).await? == 0 {
            let whole = hasher.into_download("");
            return Ok(StoredOutput { md5: whole.md5, sha256: Some(whole.sha256), chunks, deleted: false });
        }
        hasher.update(&bytes);
        chunks.push(if is_small {
            Chunk::inline(bytes.into())
        } else {
            project.files.add_chunk(key, bytes.into()).await?
        });
    }
}
