//! Builds a group's download, a tar file that is never stored, from its jobs' rows and inputs.

use crate::Project;
use crate::error::{Result, ensure};
use crate::files::Hasher;
use bytes::{Bytes, BytesMut};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use muster_protocol::files::Download;
use muster_protocol::group::GroupToken;
use muster_validator::group_manifest;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

const BLOCK_BYTES: u64 = 512;
/// Reading a few inputs ahead hides the delay of a bucket.
const PARTS_READ_AHEAD: usize = 8;

pub struct GroupDownload {
    parts: Vec<Part>,
}

enum Part {
    Bytes(Bytes),
    Input(Download),
}

impl Part {
    fn size(&self) -> u64 {
        match self {
            Part::Bytes(bytes) => bytes.len() as u64,
            Part::Input(file) => file.size,
        }
    }
}

impl GroupDownload {
    /// Returns `None` unless all of the group's members await its report.
    pub async fn find(project: &Project, token: GroupToken) -> Result<Option<GroupDownload>> {
        let mut session = project.database.snapshot().await?;
        let Some(members) = session.group_members(&[token]).await?.remove(&token) else { return Ok(None) };
        let jobs = session.lock_jobs(&crate::distinct(members.iter().map(|member| member.key.job))).await?;
        let jobs: HashMap<_, _> = jobs.iter().map(|job| (job.id, job)).collect();
        let placed = members.iter().filter_map(|member| Some((*jobs.get(&member.key.job)?, member.key.number)));
        let placed = Vec::from_iter(placed);
        if !placed.first().is_some_and(|&(job, number)| job.is_in_group_of(number, placed.len())) {
            return Ok(None);
        }

        let manifest = Part::Bytes(group_manifest(&placed).to_text().into());
        let inputs = placed.iter().flat_map(|(job, _)| &job.payload.inputs).cloned().map(Part::Input);
        let mut parts = Vec::new();
        for (index, content) in [manifest].into_iter().chain(inputs).enumerate() {
            let size = content.size();
            parts.extend([header(index, size)?, content, zeros(size.next_multiple_of(BLOCK_BYTES) - size)]);
        }
        parts.push(zeros(2 * BLOCK_BYTES));
        Ok(Some(GroupDownload { parts }))
    }

    pub fn size(&self) -> u64 {
        self.parts.iter().map(Part::size).sum()
    }

    pub fn has_damaged_input(&self, project: &Project) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::Input(file) if project.damage.is_known(&file.sha256)))
    }

    /// Streams the bytes in `range`.
    pub fn read(self, project: Arc<Project>, range: Range<u64>) -> BoxStream<'static, Result<Bytes>> {
        let mut wanted = Vec::new();
        let mut offset = 0;
        for part in self.parts {
            let start = range.start.saturating_sub(offset);
            let end = range.end.saturating_sub(offset).min(part.size());
            offset += part.size();
            if start < end {
                wanted.push((part, start as usize..end as usize));
            }
        }
        let load = move |(part, within): (Part, Range<usize>)| {
            let project = project.clone();
            async move {
                let bytes = match part {
                    Part::Bytes(bytes) => bytes,
                    Part::Input(file) => {
                        read_input(&project, &file).await.inspect_err(|_| project.damage.mark_suspect(&file.sha256))?
                    }
                };
                Ok(bytes.slice(within))
            }
        };
        stream::iter(wanted).map(load).buffered(PARTS_READ_AHEAD).boxed()
    }
}

/// Reads a whole input and checks it before any of it is sent, since the client has no digest of the download.
async fn read_input(project: &Project, file: &Download) -> Result<Bytes> {
    let bytes: BytesMut = project.files.read(&file.route(), None).await?.try_collect().await?;
    let mut hasher = Hasher::default();
    hasher.update(&bytes);
    ensure!(hasher.into_sha256() == file.sha256, Internal, "{}/{} is damaged", project.files.location, file.route());
    Ok(bytes.freeze())
}

fn header(index: usize, size: u64) -> Result<Part> {
    let mut header = tar::Header::new_ustar();
    header.set_path(index.to_string())?;
    header.set_entry_type(tar::EntryType::Regular);
    header.set_mode(0o644);
    header.set_size(size);
    header.set_cksum();
    Ok(Part::Bytes(Bytes::copy_from_slice(header.as_bytes())))
}

fn zeros(count: u64) -> Part {
    Part::Bytes(vec![0; count as usize].into())
}
