//! Shows a submitter where the outputs of a job's instances differ.

use super::platform_differences::{explain, unpaired_kinds};
use crate::Project;
use crate::error::Result;
use crate::folder::WORKING_FOLDER;
use crate::output_checker::Comparison;
use muster_db::StoredOutput;
use muster_model::App;
use muster_protocol::HostId;
use muster_protocol::files::OutputSpec;
use muster_validator::{Instance, Job};
use std::io::Read;

/// Only this many bytes of an output are searched for a difference, because `batch wait` asks repeatedly.
const MAX_SEARCHED_BYTES: u64 = 16 << 20;
/// The files of a folder or a pattern can be paired only by reading all of them, so a larger one is not searched.
const MAX_SEARCHED_PACKED_BYTES: u64 = 100 << 20;

pub(super) fn advice(project: &Project, app: &App, job: &Job, are_outputs_kept: bool) -> Vec<String> {
    let batch = job.batch;
    let fetch = format!("`muster batch fetch {batch} --to DIR` writes them to DIR/differing.");
    if let Some(kinds) = unpaired_kinds(app, &project.config(), job).filter(|_| are_outputs_kept) {
        return vec![explain(&app.name, &kinds), fetch];
    }
    let app = &app.name;
    let validator = format!(
        "If the differences are harmless, choose another validator, such as `muster app set {app} --validator numeric`"
    );
    let mut lines = vec![
        "Outputs are compared, so the program must give the same answer on every computer.".into(),
        "If it draws random numbers or prints the time, give it a fixed seed, or leave such an output out of the \
         comparison with `submit --no-validate NAME`."
            .into(),
    ];
    if are_outputs_kept {
        lines.push(format!("{validator}, and these answers are judged again."));
        lines.push(fetch);
    } else {
        lines.push(format!("{validator}. These answers are deleted, so then run `muster batch retry {batch}`."));
    }
    lines
}

/// Describes the first difference between the job's first two disagreeing instances. Returns `None` if there are not
/// two, or if their compared outputs are identical, as they may be when a script compares them. If the outputs are
/// deleted, only the file is named.
pub(super) async fn first_difference(project: &Project, app: &App, job: &Job) -> Result<Option<String>> {
    let [one, other, ..] = job.differing_instances()[..] else { return Ok(None) };
    let host = |instance: &Instance| instance.assignment.as_ref().map_or(HostId(0), |sent| sent.host);
    let hosts = format!("between hosts {} and {}", host(one), host(other));
    let stored = project.database.read().await?.outputs_of(&[job.id]).await?;
    let mut file_only = None;
    for (output, position) in job.layout.outputs.iter().zip(0..).filter(|(output, _)| !output.uncompared) {
        let name = &output.name;
        let complete_output = |instance: &Instance| {
            stored.get(&(job.key(instance.number), position)).filter(|upload| upload.sha256.is_some())
        };
        match (complete_output(one), complete_output(other)) {
            (None, None) => {}
            (Some(one), Some(other)) if one.sha256 == other.sha256 => {}
            (Some(one), Some(other)) => match compare(project, app, job, output, [one, other]).await {
                Ok(Some(difference)) => return Ok(Some(format!("{hosts}, {difference}"))),
                // An unreadable file must not hide the disagreement. `muster audit` reports such files.
                Ok(None) | Err(_) => file_only = file_only.or_else(|| Some(format!("{hosts}, in {name}"))),
            },
            _ => return Ok(Some(format!("{hosts}, only one of which wrote {name}"))),
        }
    }
    Ok(file_only)
}

/// Says where two uploads of `output` first differ.
async fn compare(
    project: &Project,
    app: &App,
    job: &Job,
    output: &OutputSpec,
    uploads: [&StoredOutput; 2],
) -> Result<Option<String>> {
    // Gzip outputs are not compared, because their headers always differ.
    if (app.processing.gzip && !output.packed) || uploads.iter().any(|upload| upload.deleted) {
        return Ok(None);
    }
    let allows_rounding = app.version_kinds(&project.config()).is_some_and(|kinds| kinds.allow_differences(job));
    let comparison = Comparison::new(&app.processing, allows_rounding);
    let [mut one, mut other] = uploads.map(|upload| project.files.blocking_reader(upload));
    let OutputSpec { name, packed, .. } = output.clone();
    let spool_folder = project.folder.join(WORKING_FOLDER);
    let search = move || {
        if packed {
            let archives: [&mut dyn Read; 2] = [&mut one, &mut other];
            return Ok(comparison.of_archives(&name, archives, MAX_SEARCHED_PACKED_BYTES, &spool_folder)?.difference);
        }
        let found = comparison.of_files(&mut one.take(MAX_SEARCHED_BYTES), &mut other.take(MAX_SEARCHED_BYTES))?;
        Ok(found.difference.map(|difference| format!("in {name} at {difference}")))
    };
    tokio::task::spawn_blocking(search).await?
}
