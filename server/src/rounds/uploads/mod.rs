//! Receives output uploads. The bytes go to the file store as chunks, and a row lists the chunks of each file.

mod blocks;
mod disk_space;
mod fault;
mod lookup;
mod recording;
mod transfer;
mod turns;

pub(crate) use lookup::LookupRound;
pub(crate) use recording::RecordingRound;

use crate::rounds::Rounds;
use bytes::{Buf, Bytes};
use fault::{Result, UploadFault};
use futures::{Stream, StreamExt, stream};
use lookup::Lookup;
use muster_db::{StoredOutput, UploadTarget};
use muster_project::Project;
use muster_project::error::ProjectError;
use muster_project::groups::split_results;
use muster_protocol::group::GroupToken;
use muster_protocol::names::OutputName;
use muster_protocol::upload::{MAX_HEADER_BYTES, Upload, UploadCommand, UploadReply, check_name, read_command};
use transfer::Transfer;
use turns::Turns;

const NO_COMMAND_MESSAGE: &str =
    "the request was cut off, or is not a BOINC client's upload, whose header is under 16 KiB";

pub(crate) struct UploadRounds {
    lookup: Rounds<LookupRound>,
    recording: Rounds<RecordingRound>,
    turns: Turns,
}

impl UploadRounds {
    pub(crate) fn new(lookup: Rounds<LookupRound>, recording: Rounds<RecordingRound>) -> UploadRounds {
        UploadRounds { lookup, recording, turns: Turns::default() }
    }

    async fn target(&self, name: &str, wants_peers: bool) -> Result<Option<UploadTarget>> {
        Ok(self.lookup.join(Lookup { name: name.into(), wants_peers }).await?)
    }
}

/// Serves one request. The body ends early if its connection does.
pub(crate) async fn receive(
    project: &Project,
    rounds: &UploadRounds,
    body: &mut (impl Stream<Item = Bytes> + Unpin + Send),
) -> UploadReply {
    let mut head = Bytes::new();
    let (command, length) = loop {
        if let Some(found) = read_command(&head) {
            break found;
        }
        match body.next().await {
            Some(chunk) if head.is_empty() => head = chunk,
            Some(chunk) if head.len() < MAX_HEADER_BYTES => head = [head, chunk].concat().into(),
            _ => return UploadReply::TryLater(NO_COMMAND_MESSAGE.into()),
        }
    };
    let (UploadCommand::Size { name } | UploadCommand::Upload(Upload { name, .. })) = &command;
    let group = OutputName::parse(name).as_ref().and_then(GroupToken::of_output);
    let answer = match command {
        UploadCommand::Size { name } => answer_size_query(project, rounds, &name).await,
        UploadCommand::Upload(upload) => {
            head.advance(length);
            let data = stream::iter([head]).chain(body);
            store(project, rounds, &upload, data).await
        }
    };
    let answer = match (answer, group) {
        // A client that hears that the server has all its bytes goes on to report, so the split must come first.
        (Ok(reply @ (UploadReply::Stored | UploadReply::FileSize(1..))), Some(token)) => {
            match split_results(project, token).await {
                Ok(()) => Ok(reply),
                Err(ProjectError::DiskFull(full)) => Ok(disk_space::try_later(full)),
                Err(error) => Err(error.into()),
            }
        }
        (answer, _) => answer,
    };
    answer.unwrap_or_else(|UploadFault(fault)| UploadReply::TryLater(fault.transient().to_string()))
}

async fn answer_size_query(project: &Project, rounds: &UploadRounds, name: &str) -> Result<UploadReply> {
    if let Err(refusal) = check_name(name) {
        return Ok(refusal);
    }
    Ok(match rounds.target(name, false).await? {
        Some(UploadTarget { stored: Some(stored), .. }) if stored.sha256.is_some() => {
            UploadReply::FileSize(stored.size())
        }
        Some(target) if !target.state.awaits_report() => no_longer_wanted(),
        Some(target) => match disk_space::check_query(project, &target) {
            Ok(()) => UploadReply::FileSize(target.stored.map_or(0, |part| part.size())),
            Err(refusal) => refusal,
        },
        None => UploadReply::FileSize(0),
    })
}

async fn store(
    project: &Project,
    rounds: &UploadRounds,
    upload: &Upload,
    data: impl Stream<Item = Bytes> + Unpin,
) -> Result<UploadReply> {
    if let Err(refusal) = check_name(&upload.name) {
        return Ok(refusal);
    }
    let target = rounds.target(&upload.name, transfer::may_share(project, upload)).await?;
    match admit(project, upload, target) {
        Ok(target) => Transfer::new(project, &rounds.recording, &rounds.turns, upload, target).run(data).await,
        Err(answer) => Ok(answer),
    }
}

/// Checks an upload's header. Returns `Err` with the final answer if that does not depend on the file's bytes.
fn admit(project: &Project, upload: &Upload, target: Option<UploadTarget>) -> Result<UploadTarget, UploadReply> {
    let Upload { name, certificate, size, md5, offset } = upload;
    let refuse = |reason| Err(UploadReply::Refused(reason));
    let imported = target.as_ref().and_then(|target| target.imported_certificate.clone());
    // An instance that BOINC sent without a certificate cannot show one.
    let check_certificate = project.config().require_certificates && imported.as_deref() != Some("");
    if check_certificate && certificate.is_empty() {
        return refuse(format!("the upload of {name} is unsigned; send the xml_signature that came with the task"));
    }
    let Some(target) = target else { return refuse(format!("{name} is not an output of any task sent here")) };
    let is_genuine = || match &imported {
        Some(issued) => issued.split_whitespace().eq(certificate.split_whitespace()),
        None => target.certified_sizes.iter().any(|&size| project.keys.upload.verify(certificate, name, size)),
    };
    // BOINC does not record whether an upload finished, so an imported output may be incomplete.
    let is_cut_short =
        |stored: &StoredOutput| imported.is_some() && target.state.awaits_report() && stored.size() < *size;
    if check_certificate && !is_genuine() {
        refuse(format!("the signature of {name} is not the one that came with the task"))
    } else if *size > target.max_size {
        refuse(format!("{name} is too large: {size} bytes, where the task allows {}", target.max_size))
    } else if md5.len() != 32 || offset > size {
        refuse(format!("the upload of {name} needs an md5_cksum, and an offset within the file"))
    } else if let Some(complete) =
        target.stored.as_ref().filter(|stored| stored.sha256.is_some() && !is_cut_short(stored))
    {
        Err(transfer::answer_for_complete_file(complete, upload))
    } else if !target.state.awaits_report() {
        Err(no_longer_wanted())
    } else {
        disk_space::check_upload(project, target.key, upload).map(|()| target)
    }
}

fn no_longer_wanted() -> UploadReply {
    UploadReply::Refused("that task is over, and its outputs are no longer wanted".into())
}
