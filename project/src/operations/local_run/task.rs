//! Plans the task that a local run runs, and gathers its files.

use super::machine::{Choice, Machine};
use super::scratch::Scratch;
use super::{NewProgram, TaskDescription, new_version};
use crate::Project;
use crate::error::ProjectError::{Conflict, NotFound};
use crate::error::{Context, Result, bail, ensure};
use crate::operations::Submission;
use crate::operations::submit::{InputSizes, SubmissionPreview};
use muster_db::Submitter;
use muster_model::App;
use muster_protocol::files::{Download, JobPayload, Layout, Package, WrapperKind};
use muster_protocol::{VersionId, platforms};
use muster_scheduler::{Queue, Refusal, VersionOffer};
use muster_validator::Validator;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct LocalTaskRequest<'a> {
    pub submission: &'a Submission,
    /// Which of the submission's tasks to run. The default is the first.
    pub task: Option<u64>,
    /// A program to run in place of the app's versions. The app need not exist then.
    pub program: Option<NewProgram>,
}

/// A task that is ready to run on this computer.
pub struct LocalTask<'a> {
    /// What `version add` and `submit` would warn of.
    pub warnings: Vec<String>,
    /// Whether the project lacks the app, so that the task has a new app's settings.
    pub is_app_new: bool,
    pub(super) project: &'a Project,
    pub(super) submission: &'a Submission,
    pub(super) scratch: Scratch,
    pub(super) app: App,
    pub(super) offer: VersionOffer,
    pub(super) package: Arc<Package>,
    pub(super) queue: Queue,
    pub(super) payload: JobPayload,
    pub(super) sizes: InputSizes,
    pub(super) number: u64,
    /// Whether the files that the program writes become its outputs, because nothing else says what its answer is.
    pub(super) adopts_outputs: bool,
    tasks: u64,
}

impl<'a> LocalTask<'a> {
    /// The file that gets stdout if the submission names no outputs.
    pub(super) const CAPTURED_STDOUT: &'static str = "stdout.txt";
    /// The id of a version that the project does not have.
    pub(super) const NEW_VERSION: VersionId = VersionId(0);

    pub async fn prepare(
        project: &'a Project,
        submitter: &Submitter,
        request: LocalTaskRequest<'a>,
    ) -> Result<LocalTask<'a>> {
        let LocalTaskRequest { submission, task, program } = request;
        let scratch = Scratch::create().await?;
        let stored = project.app(&submission.app).await;
        let is_app_new = program.is_some() && matches!(stored, Err(NotFound(_)));
        let mut app = if is_app_new { new_version::new_app(project, &submission.app)? } else { stored? };
        let mut on_offer = app.clone();
        let mut warnings = Vec::new();
        if let Some(program) = program {
            let version;
            (version, warnings) = new_version::store(project, &scratch, &app, program).await?;
            app.versions.push(version.clone());
            *on_offer.versions = vec![version];
        }

        let preview = SubmissionPreview::new(project, submitter, submission, &app, &scratch.files, task).await?;
        let Choice { queue_index, offer, host_class } = choose_version(project, &on_offer, &preview.queues).await?;
        let package = offer.version.package.clone().context("the version has no files")?;
        let queue = preview.queues[queue_index].clone();
        let payload = preview.payload(queue_index, host_class).with_cores(offer.version.threads).into_owned();
        for file in package.files().map(|signed| &signed.file).chain(&queue.layout.inputs) {
            ensure!(
                file.is_stored(),
                Conflict,
                "{} is on another server, and a local run downloads nothing; name a copy of each input with `inputs`",
                file.name
            );
            scratch.borrow(project, file).await?;
        }
        let has_other_answer = app.processing.assimilator.is_some() || app.processing.validator == Validator::Substr;
        let adopts_outputs = queue.layout.outputs.is_empty() && !preview.uses_templates() && !has_other_answer;
        let SubmissionPreview { warnings: of_submit, sizes, number, tasks, .. } = preview;
        warnings.extend(of_submit);
        warnings.extend(newer_beta_warning(&on_offer, &offer).filter(|_| submission.app_version.is_none()));
        Ok(LocalTask {
            warnings,
            is_app_new,
            project,
            submission,
            scratch,
            app,
            offer,
            package,
            queue,
            payload,
            sizes,
            number,
            adopts_outputs,
            tasks,
        })
    }

    pub fn description(&self) -> TaskDescription {
        let version = &self.offer.version;
        let stored = self.app.versions.iter().find(|stored| Some(stored.id) == self.offer.id);
        TaskDescription {
            app: self.app.name.clone(),
            version: (self.offer.id != Some(Self::NEW_VERSION)).then(|| version.number.to_string()),
            platform: version.platform.clone(),
            plan_class: stored.map(|stored| stored.plan_class.clone()).unwrap_or_default(),
            program: self.package.program_name().into(),
            task: self.number,
            tasks: self.tasks,
            arguments: self.payload.arguments.clone(),
            inputs: self.inputs().map(|input| input.name.clone()).collect(),
            cores: version.threads,
            gpus: version.coprocessor.as_ref().map_or(0.0, |&(_, devices)| devices),
        }
    }

    pub(super) fn job_name(&self) -> String {
        format!("{}_0_{}", self.app.name, self.number)
    }

    pub(super) fn inputs(&self) -> impl Iterator<Item = &Download> {
        self.queue.layout.inputs.iter().chain(&self.payload.inputs)
    }

    /// Returns the path in the slot of an input or an output.
    pub(super) fn name_in_slot(&self, name: &str) -> PathBuf {
        Path::new(self.package.flags.file_prefix.as_deref().unwrap_or_default()).join(name.trim_start_matches("./"))
    }

    /// Returns the layout of the first run, which also captures stdout if that may become an output.
    pub(super) fn first_layout(&self) -> Layout {
        let mut layout = Layout::clone(&self.queue.layout);
        let mut given = self.inputs().chain(self.package.files().map(|signed| &signed.file));
        let is_name_free = !given.any(|file| file.name.eq_ignore_ascii_case(Self::CAPTURED_STDOUT));
        if self.adopts_outputs && is_name_free && self.package.wrapped_by() == Some(WrapperKind::Muster) {
            layout.stdout = Some(Self::CAPTURED_STDOUT.into());
        }
        layout
    }
}

async fn choose_version(project: &Project, app: &App, queues: &[Queue]) -> Result<Choice> {
    let name = &app.name;
    let platforms = crate::distinct(app.live_versions().map(|version| version.platform.as_str()));
    if platforms.is_empty() {
        bail!(
            Conflict,
            "{name} has no version in use; add one, or name a program to try, as in `muster try {name} ./PROGRAM`"
        );
    }
    let native = platforms::native().unwrap_or_default();
    let chosen = Machine::detect().await?.choose(project, app, queues).await?;
    chosen.map_err(|refusal| match refusal {
        Refusal::OtherDevice(Some(_)) => Conflict(format!(
            "the task needs a GPU, and no version of {name} uses one that this computer has; a program gets one through \
             its --plan-class, such as cuda"
        )),
        Refusal::NoPlatform { .. } | Refusal::VersionRetired => Conflict(format!(
            "{name} has no version for this computer's platform, {native}, only for {}; name a program for it, as in \
             `muster try {name} ./PROGRAM`",
            platforms.join(" and ")
        )),
        refusal => Conflict(format!("this computer cannot run the task: {}", refusal.describe(name))),
    })
}

fn newer_beta_warning(app: &App, offer: &VersionOffer) -> Option<String> {
    let chosen = app.versions.iter().find(|version| Some(version.id) == offer.id)?;
    let betas = app.live_versions().filter(|version| version.settings.beta && version.platform == chosen.platform);
    let newest = betas.map(|version| version.number).max().filter(|&newest| newest > chosen.number)?;
    Some(format!("{} {newest} is newer, but in testing; to try it, add --app-version {newest}", app.name))
}
