//! The remote submission RPCs that ask which input files the project lacks, and upload them.

use super::caller::RemoteCaller;
use super::message::Node;
use super::{XmlStream, write_xml, xml_chunk};
use crate::http::posted_form::PostedForm;
use muster_config::templates::is_md5;
use muster_project::error::ProjectError::Invalid;
use muster_project::error::{Result, ensure};
use muster_project::operations::{Spool, hold_staged, stage};
use muster_project::storage::charge_uploads;
use muster_protocol::files::is_sha256;
use muster_protocol::names::check_physical_name;
use muster_protocol::xml::{XmlWriter, shorten};
use muster_protocol::{BatchId, Time};
use std::collections::HashSet;
use std::time::Duration;

const MAX_QUERIED_FILES: usize = 100_000;
const MAX_UPLOADED_FILES: usize = 10_000;
/// The minimum time that a file is kept, so that a file with no batch and no `delete_time` can still be used in a
/// submission.
const MIN_HOLD_TIME: Duration = Duration::from_secs(86_400);

/// The files that a request names, with the batch and the time for which they are to be kept.
struct RequestedFiles<'r> {
    names: Vec<&'r str>,
    batch: Option<BatchId>,
    until: Time,
}

pub(super) async fn query_files(caller: &RemoteCaller, request: &Node<'_>) -> Result<XmlStream> {
    let requested = RequestedFiles::read(caller, request, MAX_QUERIED_FILES).await?;
    let present = requested.hold(caller).await?;
    Ok(xml_chunk(XmlWriter::document("absent_files", |xml| {
        for (index, _) in requested.names.iter().enumerate().filter(|(_, name)| !present.contains(**name)) {
            xml.leaf("file", index);
        }
    })))
}

/// Stages all the files or none.
pub(super) async fn upload_files(
    caller: &RemoteCaller,
    request: &Node<'_>,
    attachments: &mut PostedForm,
) -> Result<XmlStream> {
    let requested = RequestedFiles::read(caller, request, MAX_UPLOADED_FILES).await?;
    let named = requested.names.len();
    let mismatch =
        |sent: &str| format!("the request names {named} files, but {sent} were sent; attach one for each <phys_name>");
    let mut spool = Spool::new(&caller.project, &caller.submitter).await?;
    for (index, name) in requested.names.iter().enumerate() {
        ensure!(attachments.next_part().await?, Invalid, "{}", mismatch(&index.to_string()));
        check_name_matches_content(name, &spool.receive(name, attachments).await?.md5)?;
    }
    ensure!(!attachments.next_part().await?, Invalid, "{}", mismatch("more"));
    let staged = stage(&caller.project, &spool.files(), Some(requested.until)).await?;
    let sizes = staged.into_iter().map(|file| (file.sha256, file.size)).collect();
    charge_uploads(&caller.project, &caller.submitter, &sizes).await?;
    requested.hold(caller).await?;
    Ok(write_xml(|xml| _ = xml.flag("success", true)))
}

/// Rejects names that are reserved or that claim another MD5. All submitters share one namespace, so a submitter must
/// not take a name that stands for different content.
fn check_name_matches_content(name: &str, md5: &str) -> Result<()> {
    let claimed = name.strip_prefix("jf_").filter(|claimed| is_md5(claimed));
    let is_truthful = claimed.is_none_or(|claimed| claimed.eq_ignore_ascii_case(md5));
    ensure!(is_truthful, Invalid, "{name} has the MD5 {md5}; call it jf_{md5}");
    let is_reserved = is_sha256(name.strip_prefix("gzip_").unwrap_or_default());
    ensure!(!is_reserved, Invalid, "names like {name} are reserved for the project; choose another");
    Ok(())
}

impl<'r> RequestedFiles<'r> {
    async fn read(caller: &RemoteCaller, request: &'r Node<'_>, max_files: usize) -> Result<RequestedFiles<'r>> {
        let names = request.texts("phys_name");
        let rpc = request.name;
        ensure!(names.len() <= max_files, Invalid, "<{rpc}> takes at most {max_files} files; send them in parts");
        names.iter().try_for_each(|name| check_physical_name(shorten(name, 300))).map_err(Invalid)?;
        let batch = match request.id("batch_id")? {
            Some(id) => Some(caller.batch(BatchId(id)).await?.id),
            None => None,
        };
        let until = request.time("delete_time")?.unwrap_or_default().max(muster_project::now() + MIN_HOLD_TIME);
        Ok(RequestedFiles { names, batch, until })
    }

    /// Keeps the named files from deletion, and returns the names of those that the project has.
    async fn hold(&self, caller: &RemoteCaller) -> Result<HashSet<String>> {
        hold_staged(&caller.project, &self.names, self.until, self.batch).await
    }
}
