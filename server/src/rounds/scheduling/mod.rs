//! A round of scheduler requests: load, decide, store.

mod accounts;
mod identify;
mod moving;
mod visits;

use super::bells::Bells;
use crate::rounds::Round;
use identify::{Identity, identify};
use moving::Moving;
use muster_db::{Addresses, CachedCatalog, Error, Result, Session};
use muster_project::damage::{look_for_files, record_missing_files};
use muster_project::scheduling::decide;
use muster_project::{Project, distinct};
use muster_protocol::reply::{Message, Reply};
use muster_protocol::request::Request;
use muster_scheduler::{Caller, Recognition, Served, Setting, Stock};
use rand::rngs::StdRng;
use std::sync::Arc;
use std::time::Duration;
use tracing::{debug, info};
use visits::record_visits;

const BAD_KEY_DELAY: Duration = Duration::from_secs(3600);

pub(crate) struct Call {
    pub(crate) request: Request,
    pub(crate) key_digest: String,
    /// The digest of the public network that the request came from.
    pub(crate) network: Option<i64>,
}

pub(crate) struct Scheduling {
    project: Arc<Project>,
    bells: Arc<Bells>,
    catalog: CachedCatalog,
    random: StdRng,
    moving: Moving,
}

impl Scheduling {
    pub(crate) fn new(project: Arc<Project>, wakeups: Arc<Bells>, addresses: &Addresses) -> Scheduling {
        let moving = Moving::new(addresses);
        Scheduling { project, bells: wakeups, catalog: CachedCatalog::default(), random: rand::make_rng(), moving }
    }
}

impl Round for Scheduling {
    const NAME: &str = "scheduler";
    type Input = Call;
    type Output = Reply;

    async fn run(&mut self, calls: &[Call]) -> Result<Vec<Option<Reply>>> {
        let mut session = self.project.database.write().await?;
        let project_config = self.project.rules();
        let now = muster_project::now();
        let catalog = self.catalog.refresh(&mut session, now).await?;
        let round = Setting { rules: &project_config, catalog, code_sign_key: &self.project.keys.code_sign_text, now };
        let identities = identify(&mut session, calls, now).await?;
        let requests: Vec<_> = (calls.iter().zip(&identities))
            .filter_map(|(call, identity)| match identity {
                Identity::Known(caller) => Some((&call.request, &**caller)),
                _ => None,
            })
            .collect();
        let account_changes = accounts::update(&mut session, &project_config.config, &requests).await?;
        let draining = self.moving.draining(&requests, now);
        let requests: Vec<_> = (requests.into_iter())
            .map(|(request, caller)| (draining.get(&caller.host.id).unwrap_or(request), caller))
            .collect();

        let (working_set, mut outcomes) = decide(&mut session, round, &requests, &mut self.random, |_| {}).await?;
        let missing_files = look_for_files(&self.project, &outcomes);

        exchange_trickles(&mut session, round, &requests, &mut outcomes).await?;
        session.store_hosts(&requests, now).await?;
        self.moving.announce(&mut session, &requests, &mut outcomes, now).await?;
        account_changes.add_to(&mut outcomes, &project_config.config);
        store(&mut session, &working_set, &outcomes, round).await?;
        record_visits(&mut session, &requests, &outcomes, now).await?;
        let missing_files = missing_files.await;
        if !missing_files.is_empty() {
            drop(session);
            record_missing_files(&self.project, missing_files).await?;
            return Err(Error::Conflict("the round is run again without the tasks whose files are missing".into()));
        }
        session.commit().await?;
        self.project.damage.note_reports(working_set.jobs(), catalog, now);
        self.bells.ring_for(working_set.jobs());

        let mut replies = requests.iter().zip(outcomes).map(|(&(_, caller), outcome)| logged(caller, outcome));
        let reply = |(call, identity): (&Call, &Identity)| match identity {
            Identity::Known(_) => replies.next(),
            Identity::BadKey => Some(bad_key(&call.request)),
            Identity::Later => None,
        };
        Ok(calls.iter().zip(&identities).map(reply).collect())
    }
}

async fn store(session: &mut Session, working_set: &Stock, outcomes: &[Served], round: Setting<'_>) -> Result<()> {
    let records: Vec<_> =
        outcomes.iter().flat_map(|outcome| &outcome.records).map(|(key, record)| (key, record)).collect();
    session.store_records(&records).await?;
    session.store_logs(&outcomes.iter().flat_map(|outcome| &outcome.stderr).collect::<Vec<_>>()).await?;
    session.store_bookmarks(&working_set.separation.moved_bookmarks()).await?;
    session.store_stock(working_set, &round.rules.config, round.now).await
}

async fn exchange_trickles(
    session: &mut Session,
    round: Setting<'_>,
    requests: &[(&Request, &Caller)],
    outcomes: &mut [Served],
) -> Result<()> {
    let sent =
        requests.iter().flat_map(|(request, caller)| request.trickles.iter().map(|trickle| (caller.host.id, trickle)));
    session.add_trickles_up(&sent.collect::<Vec<_>>(), round.now).await?;
    if round.rules.config.trickles_down {
        let mut waiting =
            session.take_trickles_down(&distinct(requests.iter().map(|(_, caller)| caller.host.id))).await?;
        for ((_, caller), outcome) in requests.iter().zip(outcomes) {
            outcome.reply.trickles = waiting.remove(&caller.host.id).unwrap_or_default();
        }
    }
    Ok(())
}

fn bad_key(request: &Request) -> Reply {
    let text = "This project does not know the account key. Remove the project, then add it again with your email \
                and password or the right key.";
    // A client that has never been accepted reports the failure itself, so it gets no notice.
    let message = Message { notice: request.host_id.is_some(), text: text.into() };
    Reply { client_version: request.profile.client_version, ..Reply::turned_away(message, BAD_KEY_DELAY) }
}

fn logged(caller: &Caller, outcome: Served) -> Reply {
    let host = caller.host.id;
    let user = caller.user.id;
    let reply = outcome.reply;
    if caller.recognition == Recognition::New {
        info!("host {host} of user {user} joined");
    }
    outcome.log.iter().for_each(|line| info!("host {host}: {line}"));
    let reason = || outcome.reasons.first().map(|reason| format!(". {reason}")).unwrap_or_default();
    debug!("host {host} reported {} tasks and was sent {}{}", reply.acks.len(), reply.tasks.len(), reason());
    reply
}
