//! Tests an app's validator scripts on instances whose verdict is known. A script that reads BOINC's database would
//! reject every honest instance after the import, and this test detects that in advance.

use anyhow::Result;
use muster_model::App;
use muster_project::Project;
use muster_project::scripts::{ScriptInput, ScriptRole};
use muster_protocol::names::instance_name;
use muster_protocol::text::without_control_chars;
use muster_validator::{InstanceState, Job, Validator};

const MAX_JOBS_TESTED: usize = 20;
/// A shorter time limit for the test, so that a hanging script does not hold up the import for its full limit.
const MAX_SCRIPT_SECONDS: u64 = 300;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum ScriptTestOutcome {
    Agreed {
        instances: usize,
    },
    /// The message names the instance and gives the script's last output. It becomes the reason for holding the app.
    Disagreed(String),
    /// The app has no validator script, or no judged instance still has its outputs.
    NothingToTest,
}

/// Runs the app's validator scripts on judged jobs. Changes nothing in the database or the file store.
pub(super) async fn test_scripts(project: &Project, app: &App) -> Result<ScriptTestOutcome> {
    if app.processing.validator != Validator::Script {
        return Ok(ScriptTestOutcome::NothingToTest);
    }
    let mut app = app.clone();
    app.processing.script_seconds = app.processing.script_seconds.min(MAX_SCRIPT_SECONDS);
    let mut session = project.database.snapshot().await?;
    let ids = session.validated_jobs(app.id, MAX_JOBS_TESTED).await?;
    let mut jobs = session.lock_jobs(&ids).await?;
    drop(session);
    jobs.iter_mut().for_each(clear_inputs);
    let with_details = true;
    let script_input = ScriptInput::load(project, &app, &jobs, with_details).await?.with_unknown_ids();
    let tester = ScriptTester { project, app: &app, script_input };
    let mut instances = 0;
    for job in &jobs {
        let Some(canonical) = job.progress.canonical else { continue };
        if !tester.has_outputs(job, canonical).await {
            continue;
        }
        for instance in &job.instances {
            let was_valid = instance.state == InstanceState::Valid;
            let is_judged = was_valid || matches!(instance.state, InstanceState::Invalid | InstanceState::Rejected);
            if !is_judged || !tester.has_outputs(job, instance.number).await {
                continue;
            }
            let name = instance_name(&job.name, instance.number);
            let difference = match (was_valid, tester.find_rejection(job, instance.number, canonical).await) {
                (true, Some(rejection)) => format!("{name} was valid, but {rejection}"),
                (false, None) => format!("{name} was invalid, but its scripts accept it"),
                _ => {
                    instances += 1;
                    continue;
                }
            };
            return Ok(ScriptTestOutcome::Disagreed(without_control_chars(&difference)));
        }
    }
    Ok(if instances > 0 { ScriptTestOutcome::Agreed { instances } } else { ScriptTestOutcome::NothingToTest })
}

/// Clears the job's inputs. A finished job's inputs may be deleted, and BOINC passes no inputs to a script.
fn clear_inputs(job: &mut Job) {
    std::sync::Arc::make_mut(&mut job.layout).inputs.clear();
    std::sync::Arc::make_mut(&mut job.payload).inputs.clear();
}

/// The context in which an app's validator scripts are tested.
struct ScriptTester<'a> {
    project: &'a Project,
    app: &'a App,
    script_input: ScriptInput<'a>,
}

impl ScriptTester<'_> {
    async fn has_outputs(&self, job: &Job, number: u32) -> bool {
        let Ok(outputs) = self.script_input.outputs(job, number) else { return false };
        for stored in outputs.iter().flatten() {
            if stored.deleted || self.project.files.check_chunk_sizes(&stored.chunks).await.is_err() {
                return false;
            }
        }
        // If every output is optional and absent, the outputs may have been deleted.
        outputs.is_empty() || outputs.iter().any(Option::is_some)
    }

    /// Returns why the scripts reject the instance, or `None` if they accept it. The canonical instance is compared
    /// with itself, because the outputs of the instances that matched it are deleted first.
    async fn find_rejection(&self, job: &Job, number: u32, canonical: u32) -> Option<String> {
        // The job is renamed because the old database still exists, and a script might look the instance up there by
        // its file's name.
        let processing = &self.app.processing;
        let job = &Job { name: format!("{}_trial", job.name), ..job.clone() };
        for (role, script, numbers) in [
            (ScriptRole::Init, &processing.init_script, &[number][..]),
            (ScriptRole::Compare, &processing.compare_script, &[number, canonical]),
        ] {
            let Some(script) = script else { continue };
            match self.script_input.run(role, script, job, numbers).await {
                Ok(exit) if exit.code == 0 => {}
                Ok(exit) => return Some(exit.describe()),
                Err(error) => return Some(error.to_string()),
            }
        }
        None
    }
}
