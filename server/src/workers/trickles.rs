//! Passes each trickle-up message to the handler for its variety.

use super::context::WorkerContext;
use super::failures::{self, Subject};
use super::main_loop::{LeasedRuns, WorkFound, WorkerStep, hold_lease, take_lease};
use muster_db::{DueChange, DueRange, Session, StoredTrickle};
use muster_project::error::Result;
use muster_project::scripts::run_for_trickle;
use muster_protocol::Time;
use muster_protocol::names::split_instance_name;
use muster_protocol::reply::TrickleDown;
use muster_protocol::units::duration_text;
use muster_protocol::xml::Document;
use muster_validator::credit::{CreditClaim, Policy};
use muster_validator::{Job, ScriptCommand, TrickleHandler};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

const MESSAGES_PER_STEP: usize = 32;
const WRONG_HOST_OUTCOME: &str = "ignored, since its host was not sent that instance";

#[derive(Default)]
pub(super) struct Trickles {
    /// For each variety, the due time and id of the last message taken. A single pass continues from there.
    cursors: HashMap<String, (Time, i64)>,
}

impl WorkerStep for Trickles {
    async fn step(&mut self, worker: &Arc<WorkerContext>, runs: &mut LeasedRuns) -> Result<WorkFound> {
        let database = &worker.project.database;
        let mut found = WorkFound::Nothing;
        let mut handlers = database.read().await?.trickle_handlers().await?;
        handlers.retain(|(variety, _)| worker.options.variety.as_ref().is_none_or(|wanted| wanted == variety));
        for (variety, handler) in handlers {
            let is_script = matches!(handler, TrickleHandler::Script { .. });
            let limit = if is_script { runs.free_slots(&variety, 1) } else { MESSAGES_PER_STEP };
            let resume_at = if worker.is_one_pass() { self.cursors.get(&variety).copied() } else { None };
            let range = DueRange { after: resume_at.unwrap_or(DueRange::START), until: worker.due_until(), limit };
            let due = database.poll().await?.due_trickles(&variety, range).await?;
            for trickle in due {
                let cursor = (trickle.handle_at.unwrap_or_default(), trickle.id);
                worker.report_dry_run(format_args!("message {} from {}: handle it", trickle.id, trickle.instance_name));
                match &handler {
                    TrickleHandler::Script { script, seconds } if !worker.options.dry_run => {
                        if let Some(until) = take_lease(worker, trickle.id, cursor.0).await? {
                            let run = handle_with_script(worker.clone(), trickle, script.clone(), *seconds, until);
                            runs.start(&variety, run);
                        }
                    }
                    _ => handle(worker, &trickle, &handler).await?,
                }
                self.cursors.insert(variety.clone(), cursor);
                found = WorkFound::LimitReached;
            }
        }
        Ok(found)
    }
}

/// Locks the job that a message is about, and returns it with the instance number. Returns `None` unless that instance
/// was really sent to the message's host.
async fn lock_sender(session: &mut Session, trickle: &StoredTrickle) -> Result<Option<(Job, u32)>> {
    let (name, number) = split_instance_name(&trickle.instance_name).unwrap_or_default();
    let job = session.lock_jobs_named(&[name]).await?.pop();
    let was_sent_to_host = |job: &Job| {
        let assignment = job.instance(number).and_then(|instance| instance.assignment.as_ref());
        assignment.is_some_and(|assignment| assignment.host == trickle.host)
    };
    Ok(job.filter(was_sent_to_host).map(|job| (job, number)))
}

async fn handle(worker: &WorkerContext, trickle: &StoredTrickle, handler: &TrickleHandler) -> Result<()> {
    let apps = worker.apps().await?;
    let mut session = worker.project.database.write().await?;
    let now = muster_project::now();
    let sender = lock_sender(&mut session, trickle).await?;
    if !session.mark_handled(trickle.id).await? {
        return Ok(());
    }
    let outcome = match (sender, handler) {
        (None, _) => WRONG_HOST_OUTCOME.into(),
        (Some((job, number)), TrickleHandler::Credit { max_seconds }) => {
            let credit_settings =
                apps.iter().find(|app| app.id == job.app).map(|app| app.processing.credit).unwrap_or_default();
            let runtime = Document::read_fragment(trickle.text.as_bytes())
                .map_or(0.0, |document| document.root().number("runtime"));
            match credit_settings.policy {
                _ if runtime <= 0.0 => "not paid, since it has no <runtime> above 0".into(),
                Policy::None => {
                    let claimed = session.known_host(trickle.host).await?.map_or(0.0, |known| known.profile.flops);
                    let flops = session.speeds().await?.capped_for_trickles(claimed);
                    let asked =
                        CreditClaim { seconds: runtime.min(*max_seconds as f64), flops, ..CreditClaim::default() };
                    let last = session.last_trickle_entry(job.key(number)).await?;
                    let is_in_order = last.as_ref().is_none_or(|last| last.trickle < Some(trickle.id));
                    let last = last.and_then(|entry| entry.grant.breakdown.claim);
                    let grant = job.pay_trickle(number, asked, last, &credit_settings, trickle.created_at);
                    let grant = if is_in_order { grant } else { None };
                    session.lock_app_statistics(job.app).await?;
                    session.grant_credit(grant.as_slice(), Some(trickle.id), now).await?;
                    grant.map_or("not paid, since its instance has had all that it can earn".into(), |grant| {
                        format!("paid {:.6}", grant.amount)
                    })
                }
                _ => "not paid, since its app pays at validation; set `--credit none` on the app".into(),
            }
        }
        (Some((mut job, number)), TrickleHandler::Deadline { by_seconds, within_seconds }) => {
            let extension = Duration::from_secs(*by_seconds);
            let window = Duration::from_secs(*within_seconds);
            let is_extended = job.extend_deadline(number, extension, window, now);
            session.store_jobs(&[job], &worker.project.config(), muster_project::now()).await?;
            if is_extended {
                format!("extended by {}", duration_text(extension.as_secs_f64()))
            } else {
                "not near its deadline".into()
            }
        }
        (Some(_), _) => answer(worker, &mut session, trickle, &trickle.text).await?,
    };
    session.store_trickle_outcome(trickle.id, &outcome).await?;
    // A script may have failed on this message before its variety was given the current handler.
    session.replace_failures(worker.kind, &[trickle.id], &[]).await?;
    worker.commit(session).await?;
    worker.count("trickles", 1);
    Ok(())
}

async fn answer(worker: &WorkerContext, session: &mut Session, trickle: &StoredTrickle, text: &str) -> Result<String> {
    let down =
        TrickleDown { instance_name: trickle.instance_name.clone(), sent_at: muster_project::now(), text: text.into() };
    if let Err(error) = down.check(worker.project.config().send_trickles_down) {
        return Ok(format!("not answered: {error}"));
    }
    Ok(format!("answered by message {}", session.add_trickle_down(trickle.host, &down).await?))
}

async fn handle_with_script(
    worker: Arc<WorkerContext>,
    trickle: StoredTrickle,
    script: ScriptCommand,
    seconds: u64,
    until: Time,
) -> Result<()> {
    let project = &worker.project;
    let sender = lock_sender(&mut project.database.snapshot().await?, &trickle).await?;
    let Some((job, _)) = sender else {
        return handle(&worker, &trickle, &TrickleHandler::Script { script, seconds }).await;
    };
    let running = run_for_trickle(project, &script, seconds, &trickle, &job);
    let Some((printed_or_error, until)) = hold_lease(&worker, &[trickle.id], until, running).await? else {
        return Ok(());
    };

    let mut session = project.database.write().await?;
    let now = muster_project::now();
    let subject = Subject { id: trickle.id, name: format!("message {}", trickle.id), app: Some(job.app) };
    let stored_failures =
        failures::record(&mut session, worker.kind, vec![(subject, printed_or_error.clone().err())], now).await?;
    let changes =
        stored_failures.iter().map(|failure| DueChange { subject: trickle.id, from: until, to: failure.retry_at });
    session.reschedule(worker.kind, &Vec::from_iter(changes)).await?;
    if let Ok(printed) = &printed_or_error
        && session.mark_handled(trickle.id).await?
    {
        let outcome = if printed.is_empty() {
            "handled".into()
        } else {
            answer(&worker, &mut session, &trickle, printed).await?
        };
        session.store_trickle_outcome(trickle.id, &outcome).await?;
    }
    session.commit().await?;
    worker.observer.report_failures(&stored_failures);
    worker.count(if printed_or_error.is_ok() { "trickles" } else { "waiting" }, 1);
    Ok(())
}
