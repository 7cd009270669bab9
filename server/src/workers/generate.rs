//! Runs an app's work generator whenever its queue is low.

use super::context::WorkerContext;
use super::failures::{self, Subject};
use super::main_loop::{LeasedRuns, WorkFound, WorkerStep, hold_lease, take_lease};
use muster_db::DueChange;
use muster_model::App;
use muster_project::error::Result;
use muster_project::scripts::worker_error::WorkerError;
use muster_project::scripts::{ScriptCall, ScriptRole};
use muster_protocol::{AppId, Time};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

/// The pause after a generator run that submitted nothing.
const IDLE_PAUSE: Duration = Duration::from_secs(10);
/// Counting up to a large cushion (the number of unsent instances to keep ready) is slow, so the next count waits this
/// many times as long as the last one took.
const COUNT_PAUSE_FACTOR: u32 = 20;

#[derive(Default)]
pub(super) struct Generate {
    next_count: HashMap<AppId, Instant>,
}

impl WorkerStep for Generate {
    async fn step(&mut self, worker: &Arc<WorkerContext>, runs: &mut LeasedRuns) -> Result<WorkFound> {
        for app in worker.apps().await? {
            let processing = &app.processing;
            let started = Instant::now();
            let is_paused = self.next_count.get(&app.id).is_some_and(|&next| worker.is_one_pass() || started < next);
            let is_active = !app.settings.deprecated && processing.held.is_none();
            if processing.generator.is_none() || !is_active || is_paused || runs.running_for(&app.name) > 0 {
                continue;
            }
            let mut session = worker.project.database.poll().await?;
            let due = session.generator_due_at(app.id).await?;
            if due > muster_project::now() {
                continue;
            }
            let unsent = session.count_unsent(app.id, processing.cushion).await?;
            drop(session);
            let is_low = unsent < processing.cushion;
            self.next_count
                .insert(app.id, if is_low { started } else { started + COUNT_PAUSE_FACTOR * started.elapsed() });
            if is_low && worker.options.dry_run {
                worker.report_dry_run(format_args!(
                    "{}: run the generator, since {unsent} of {} are unsent",
                    app.name, processing.cushion
                ));
                worker.count("runs", 1);
            } else if is_low && let Some(until) = take_lease(worker, app.id.0, due).await? {
                runs.start(&app.name, generate(worker.clone(), app.clone(), unsent, until));
            }
        }
        Ok(WorkFound::Nothing)
    }
}

async fn generate(worker: Arc<WorkerContext>, app: Arc<App>, unsent: u32, until: Time) -> Result<()> {
    let project = &worker.project;
    let processing = &app.processing;
    let before = project.database.read().await?.count_submitted(app.id).await?;
    let script = processing.generator.as_deref().unwrap_or_default();
    let call = ScriptCall::new(project, ScriptRole::Generator, script, processing.script_seconds)
        .with_env("MUSTER_APP", &app.name)
        .with_env("MUSTER_WANTED", (processing.cushion - unsent).to_string());
    let Some((exit, until)) = hold_lease(&worker, &[app.id.0], until, call.run()).await? else { return Ok(()) };
    let submitted = project.database.read().await?.count_submitted(app.id).await?.saturating_sub(before);

    let mut session = project.database.write().await?;
    let now = muster_project::now();
    let error = exit.and_then(|exit| exit.require_success()).err().map(WorkerError::into_transient);
    let subject = Subject { id: app.id.0, name: app.name.clone(), app: Some(app.id) };
    let stored_failures = failures::record(&mut session, worker.kind, vec![(subject, error)], now).await?;
    let next = if submitted > 0 || worker.is_one_pass() { now } else { now + IDLE_PAUSE };
    let due_at = stored_failures.first().map_or(next, |failure| failure.retry_at);
    session.reschedule(worker.kind, &[DueChange { subject: app.id.0, from: until, to: due_at }]).await?;
    session.commit().await?;
    worker.observer.report_failures(&stored_failures);
    worker.count("runs", 1);
    worker.count("workunits", submitted as usize);
    worker.count("waiting", stored_failures.len());
    Ok(())
}
