//! Refuses uploads for which the disks have no room. The refusal is temporary, so the client keeps its file.

use muster_db::{OutputKey, StoredOutput, UploadTarget};
use muster_project::Project;
use muster_protocol::upload::{Upload, UploadReply};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::{Mutex, PoisonError};

/// The largest size assumed for a size query. The query gives no size, and a job's limit may be far above what it
/// writes.
const MAX_ASSUMED_BYTES: u64 = 16 << 20;
const MAX_REMEMBERED_SIZES: usize = 100_000;

/// The sizes that refused uploads announced, so that their next size queries are refused before a byte is sent.
static REFUSED_SIZES: Mutex<BTreeMap<OutputKey, u64>> = Mutex::new(BTreeMap::new());

/// Checks for room on a size query, which a client makes before uploading any file that is not small.
pub(super) fn check_query(project: &Project, target: &UploadTarget) -> Result<(), UploadReply> {
    let announced = REFUSED_SIZES.lock().unwrap_or_else(PoisonError::into_inner).get(&target.key).copied();
    let size = announced.unwrap_or(target.max_size.min(MAX_ASSUMED_BYTES));
    let held = target.stored.as_ref().map_or(0, StoredOutput::size);
    project.files.reserve.check_output(size.saturating_sub(held)).map_err(try_later)
}

pub(super) fn check_upload(project: &Project, key: OutputKey, upload: &Upload) -> Result<(), UploadReply> {
    let reserve = &project.files.reserve;
    if upload.size <= project.config().capacity.max_inline_output {
        return reserve.check_inline_output(upload.size).map_err(try_later);
    }
    reserve.check_output(upload.size - upload.offset).map_err(|full| {
        let mut sizes = REFUSED_SIZES.lock().unwrap_or_else(PoisonError::into_inner);
        if sizes.len() >= MAX_REMEMBERED_SIZES {
            sizes.pop_first();
        }
        sizes.insert(key, upload.size);
        try_later(full)
    })
}

pub(super) fn try_later(full: impl Display) -> UploadReply {
    tracing::warn!(error = %full, "an upload has to wait");
    UploadReply::TryLater("the server's disk is full".into())
}
