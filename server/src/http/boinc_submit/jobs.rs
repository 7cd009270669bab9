//! The remote submission RPCs that query and abort individual jobs.

use super::caller::RemoteCaller;
use super::job_requests::MAX_JOBS;
use super::message::Node;
use super::outputs::available_outputs;
use super::{XmlStream, success, write_xml};
use muster_project::error::ProjectError::Invalid;
use muster_project::error::{Result, ensure};
use muster_project::operations;
use muster_protocol::JobId;
use muster_protocol::codes::exit_status;
use muster_protocol::names::instance_name;
use muster_protocol::xml::XmlWriter;
use muster_validator::{Instance, InstanceState};

pub(super) async fn query_job(caller: &RemoteCaller, request: &Node<'_>) -> Result<XmlStream> {
    let id = request.id("job_id")?.ok_or_else(|| Invalid("<query_job> has no <job_id>; add one".into()))?;
    let job = caller.job(JobId(id)).await?;
    let mut session = caller.project.database.snapshot().await?;
    let ids = session.instance_ids(std::slice::from_ref(&job)).await?;
    let stored = session.output_records_of(&[job.id]).await?;
    Ok(write_xml(|xml| {
        for instance in &job.instances {
            xml.element("instance", |xml| {
                xml.leaf("name", instance_name(&job.name, instance.number))
                    .leaf("id", ids.get(&job.key(instance.number)).unwrap_or(&0))
                    .leaf("state", state_text(instance));
                if instance.returned.is_some() {
                    for output in available_outputs(&job, instance.number, &stored) {
                        xml.element("outfile", |xml| _ = xml.leaf("size", output.stored.size()));
                    }
                }
            });
        }
    }))
}

/// Describes the job's canonical instance, or else its last reported instance.
pub(super) async fn query_completed_job(caller: &RemoteCaller, request: &Node<'_>) -> Result<XmlStream> {
    let job = caller.job_named(request.required("job_name")?).await?;
    let canonical = job.progress.canonical;
    let reports = job.instances.iter().filter(|instance| canonical.is_none_or(|number| number == instance.number));
    let last_report = reports.filter_map(|instance| Some((job.key(instance.number), instance.returned?))).next_back();
    let mut session = caller.project.database.snapshot().await?;
    let ids = session.instance_ids(std::slice::from_ref(&job)).await?;
    let logs = session.logs_of(last_report.map(|(key, _)| key).as_slice()).await?;
    let describe = |xml: &mut XmlWriter| {
        xml.leaf("error_mask", job.progress.failures.0);
        let Some((key, report)) = last_report else { return };
        let id_element = if canonical.is_some() { "canonical_resultid" } else { "error_resultid" };
        xml.leaf(id_element, ids.get(&key).unwrap_or(&0))
            .leaf("exit_status", report.exit_status)
            .leaf("elapsed_time", report.elapsed_seconds)
            .leaf("cpu_time", report.cpu_seconds)
            .escaped_cdata("stderr_out", logs.get(&key).map_or("", String::as_str));
    };
    Ok(write_xml(|xml| _ = xml.element("completed_job", describe)))
}

pub(super) async fn abort_jobs(caller: &RemoteCaller, request: &Node<'_>) -> Result<XmlStream> {
    let names = request.texts("job_name");
    ensure!(names.len() <= MAX_JOBS, Invalid, "abort at most {MAX_JOBS} jobs at a time, or their whole batch");
    operations::cancel_jobs(&caller.project, &caller.ids_of_jobs(&names).await?).await?;
    Ok(success())
}

/// Returns BOINC's exact wording for the instance's state, because submitters' programs compare these strings.
fn state_text(instance: &Instance) -> &'static str {
    match instance.state {
        InstanceState::Unsent => "Unsent",
        InstanceState::InProgress => "In progress",
        InstanceState::NotNeeded => "Didn't need",
        InstanceState::NoReply => "Timed out - no response",
        InstanceState::Abandoned => "Abandoned",
        InstanceState::Unchecked => "Completed, waiting for validation",
        InstanceState::Inconclusive => "Completed, validation inconclusive",
        InstanceState::Valid => "Completed and validated",
        InstanceState::Invalid => "Completed, marked as invalid",
        InstanceState::Rejected => "Validate error",
        InstanceState::NeverChecked | InstanceState::Disagreed | InstanceState::Unverified => {
            "Completed, can't validate"
        }
        InstanceState::TooLate => "Completed, too late to validate",
        // Older clients use the negative statuses. The second number is the step at which the client stopped.
        InstanceState::Failed => match instance.returned.map(|report| (report.exit_status, report.client_state)) {
            Some((exit_status::ABORTED_BY_PROJECT | -221, _)) => "Cancelled by server",
            Some((exit_status::NOT_STARTED_IN_TIME | -233, _)) => "Not started by deadline - canceled",
            Some((_, 1)) => "Error while downloading",
            Some((_, 2 | 3)) => "Error while computing",
            Some((_, 4)) => "Error while uploading",
            Some((_, 6)) => "Aborted",
            Some((_, 7)) => "Upload failed",
            _ => "Error",
        },
    }
}
