//! Runs an app's work generator whenever its queue is low.

use super::errands::{Duty, Errands, Found, holding, lease};
use super::shift::Shift;
use super::troubles::{self, Subject};
use crate::scripts::{Call, Role};
use crate::setback::Setback;
use anyhow::Result;
use muster_protocol::{AppId, Time};
use muster_scheduler::App;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

/// The pause after a generator run that submitted nothing.
const IDLE_PAUSE: Duration = Duration::from_secs(10);
/// Counting a large cushion is slow, so the next count waits this many times as long as the last one took.
const COUNTING_SHARE: u32 = 20;

#[derive(Default)]
pub(super) struct Generate {
    next_count: HashMap<AppId, Instant>,
}

impl Duty for Generate {
    async fn step(&mut self, shift: &Arc<Shift>, errands: &mut Errands) -> Result<Found> {
        for app in shift.apps().await? {
            let handling = &app.handling;
            let started = Instant::now();
            let rests = self.next_count.get(&app.id).is_some_and(|&next| shift.is_one_pass() || started < next);
            let sends = !app.settings.deprecated && handling.held.is_none();
            if handling.generator.is_none() || !sends || rests || errands.running_for(&app.name) > 0 {
                continue;
            }
            let mut session = shift.project.database.poll().await?;
            let due = session.generator_due_at(app.id).await?;
            if due > crate::now() {
                continue;
            }
            let unsent = session.count_unsent(app.id, handling.cushion).await?;
            drop(session);
            let is_low = unsent < handling.cushion;
            self.next_count.insert(app.id, if is_low { started } else { started + COUNTING_SHARE * started.elapsed() });
            if is_low && shift.orders.dry_run {
                shift.foresee(format_args!(
                    "{}: run the generator, since {unsent} of {} are unsent",
                    app.name, handling.cushion
                ));
                shift.count("runs", 1);
            } else if is_low && let Some(until) = lease(shift, app.id.0, due).await? {
                errands.start(&app.name, generate(shift.clone(), app.clone(), unsent, until));
            }
        }
        Ok(Found::Nothing)
    }
}

async fn generate(shift: Arc<Shift>, app: Arc<App>, unsent: u32, until: Time) -> Result<()> {
    let project = &shift.project;
    let handling = &app.handling;
    let before = project.database.read().await?.count_submitted(app.id).await?;
    let call =
        Call::new(project, Role::Generator, handling.generator.as_deref().unwrap_or_default(), handling.script_seconds)
            .with("MUSTER_APP", &app.name)
            .with("MUSTER_WANTED", (handling.cushion - unsent).to_string());
    let Some((ran, until)) = holding(&shift, &[app.id.0], until, call.run()).await? else { return Ok(()) };
    let made = project.database.read().await?.count_submitted(app.id).await?.saturating_sub(before);

    let mut session = project.database.write().await?;
    let now = crate::now();
    let setback = ran.and_then(|ran| ran.succeeded()).err().map(Setback::never_setting_aside);
    let subject = Subject { id: app.id.0, name: app.name.clone(), app: Some(app.id) };
    let troubles = troubles::note(&mut session, shift.worker, vec![(subject, setback)], now).await?;
    let next = if made > 0 || shift.is_one_pass() { now } else { now + IDLE_PAUSE };
    session.reschedule(shift.worker, &[(app.id.0, until, troubles.first().map_or(next, |it| it.retry_at))]).await?;
    session.commit().await?;
    shift.observer.troubled(&troubles);
    [("runs", 1), ("workunits", made as usize), ("waiting", troubles.len())]
        .into_iter()
        .for_each(|it| shift.count(it.0, it.1));
    Ok(())
}
