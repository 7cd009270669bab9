//! Serves a round of scheduler requests, which share one transaction: load, decide, store.

mod accounts;
mod activity;
mod identify;
mod url_move;

use super::wakeups::Wakeups;
use crate::rounds::{Round, drop_in_background};
use activity::record_activity;
use identify::{Identity, identify};
use muster_db::{CachedCatalog, Error, HostReport, MasterUrls, Result, Session};
use muster_project::damage::{find_missing_files, record_missing_files};
use muster_project::scheduling::decide;
use muster_project::transactions::MAX_CONCURRENT_ROUNDS;
use muster_project::{Project, distinct};
use muster_protocol::reply::{Message, SchedulerReply};
use muster_protocol::request::SchedulerRequest;
use muster_scheduler::{Recognition, RequestOutcome, RoundContext, SchedulerCaller, WorkingSet};
use rand::rngs::StdRng;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::Mutex;
use tracing::{debug, info};
use url_move::UrlMove;

const BAD_KEY_DELAY: Duration = Duration::from_secs(3600);

pub(crate) struct SchedulerCall {
    pub(crate) request: SchedulerRequest,
    pub(crate) host_report: HostReport,
    pub(crate) key_digest: String,
    /// The digest of the public network that the request came from.
    pub(crate) network: Option<i64>,
}

pub(crate) struct SchedulerRound {
    project: Arc<Project>,
    wakeups: Arc<Wakeups>,
    catalog: Arc<Mutex<CachedCatalog>>,
    rng: StdRng,
    url_move: UrlMove,
}

impl SchedulerRound {
    /// Returns one for each round that may run at the same time.
    pub(crate) fn all(project: &Arc<Project>, wakeups: &Arc<Wakeups>, addresses: &MasterUrls) -> Vec<SchedulerRound> {
        let catalog = Arc::<Mutex<CachedCatalog>>::default();
        let round = |_| SchedulerRound {
            project: project.clone(),
            wakeups: wakeups.clone(),
            catalog: catalog.clone(),
            rng: rand::make_rng(),
            url_move: UrlMove::new(addresses),
        };
        (0..if project.database.has_one_writer() { 1 } else { MAX_CONCURRENT_ROUNDS }).map(round).collect()
    }
}

impl Round for SchedulerRound {
    const NAME: &str = "scheduler";
    type Input = SchedulerCall;
    type Output = SchedulerReply;

    async fn run(&mut self, calls: &[SchedulerCall]) -> Result<Vec<Option<SchedulerReply>>> {
        let started = Instant::now();
        let mut session = self.project.database.write().await?;
        let project_config = self.project.project_config();
        let now = muster_project::now();
        let digests = distinct(calls.iter().map(|call| call.key_digest.as_str()));
        let (revisions, users) = tokio::try_join!(session.catalog_revisions(), session.users_by_key(&digests))?;
        let catalog = &self.catalog.lock().await.refresh(&mut session, revisions, now).await?;
        let code_sign_key = &self.project.keys.code_sign_text;
        let round = RoundContext { project_config: &project_config, catalog, code_sign_key, now };
        let identities = identify(&mut session, calls, &users, now).await?;
        let (requests, host_reports): (Vec<_>, Vec<_>) = (calls.iter().zip(&identities))
            .filter_map(|(call, identity)| match identity {
                Identity::Known(caller) => Some(((&call.request, &**caller), (&call.host_report, &**caller))),
                _ => None,
            })
            .unzip();
        let account_changes = accounts::update(&mut session, &project_config.config, &requests).await?;
        let draining = self.url_move.draining_requests(&requests, now);
        let requests: Vec<_> = (requests.into_iter())
            .map(|(request, caller)| (draining.get(&caller.host.id).unwrap_or(request), caller))
            .collect();

        let (working_set, mut outcomes) = decide(&mut session, round, &requests, &mut self.rng, |_| {}).await?;
        let missing_files = find_missing_files(&self.project, &outcomes);

        exchange_trickles(&mut session, round, &requests, &mut outcomes).await?;
        session.store_hosts(&host_reports, &outcomes, now).await?;
        self.url_move.announce(&mut session, &requests, &mut outcomes, now).await?;
        account_changes.add_to(&mut outcomes, &project_config.config);
        record_activity(&mut session, &requests, &outcomes, now).await?;
        let missing_files = missing_files.await;
        if !missing_files.is_empty() {
            drop(session);
            record_missing_files(&self.project, missing_files).await?;
            return Err(Error::Conflict("the round is run again without the tasks whose files are missing".into()));
        }
        store(&mut session, &working_set, &outcomes, round).await?;
        session.commit().await?;
        self.project.damage.note_reports(working_set.jobs(), catalog, now);
        self.catalog.lock().await.record_round(started.elapsed());
        self.wakeups.notify_for(working_set.jobs());
        drop_in_background(working_set);

        let mut replies =
            requests.iter().zip(outcomes).map(|(&(_, caller), outcome)| log_and_take_reply(caller, outcome));
        let reply = |(call, identity): (&SchedulerCall, &Identity)| match identity {
            Identity::Known(_) => replies.next(),
            Identity::BadKey => Some(bad_key_reply(&call.request)),
            Identity::Deferred => None,
        };
        Ok(calls.iter().zip(&identities).map(reply).collect())
    }
}

async fn store(
    session: &mut Session,
    working_set: &WorkingSet,
    outcomes: &[RequestOutcome],
    round: RoundContext<'_>,
) -> Result<()> {
    let records: Vec<_> =
        outcomes.iter().flat_map(|outcome| &outcome.records).map(|(key, record)| (key, record)).collect();
    session.store_host_app_versions(&records).await?;
    session.store_logs(&outcomes.iter().flat_map(|outcome| &outcome.stderr).collect::<Vec<_>>()).await?;
    let members = Vec::from_iter(outcomes.iter().flat_map(|outcome| &outcome.reported_members).copied());
    session.delete_group_results(&members).await?;
    session.store_bookmarks(&working_set.separation.moved_bookmarks()).await?;
    session.store_working_set(working_set, &round.project_config.config, round.now).await
}

async fn exchange_trickles(
    session: &mut Session,
    round: RoundContext<'_>,
    requests: &[(&SchedulerRequest, &SchedulerCaller)],
    outcomes: &mut [RequestOutcome],
) -> Result<()> {
    let sent =
        requests.iter().flat_map(|(request, caller)| request.trickles.iter().map(|trickle| (caller.host.id, trickle)));
    session.add_trickles_up(&sent.collect::<Vec<_>>(), round.now).await?;
    if round.project_config.config.send_trickles_down {
        let mut waiting =
            session.take_trickles_down(&distinct(requests.iter().map(|(_, caller)| caller.host.id))).await?;
        for ((_, caller), outcome) in requests.iter().zip(outcomes) {
            outcome.reply.trickles = waiting.remove(&caller.host.id).unwrap_or_default();
        }
    }
    Ok(())
}

fn bad_key_reply(request: &SchedulerRequest) -> SchedulerReply {
    let text = "This project does not know the account key. Remove the project, then add it again with your email \
                and password or the right key.";
    // A client that has never been accepted reports the failure itself, so it gets no notice.
    let message = Message { notice: request.host_id.is_some(), text: text.into() };
    SchedulerReply { client_version: request.profile.client_version, ..SchedulerReply::refusal(message, BAD_KEY_DELAY) }
}

fn log_and_take_reply(caller: &SchedulerCaller, outcome: RequestOutcome) -> SchedulerReply {
    let host = caller.host.id;
    let user = caller.user.id;
    let reply = outcome.reply;
    if caller.recognition == Recognition::New {
        info!(%host, %user, "a host joined");
    }
    outcome.log.iter().for_each(|note| info!(%host, %note, "a note on a host's request"));
    debug!(
        %host,
        reported = reply.acks.len(),
        sent = reply.instances.len(),
        reason = outcome.reasons.first().map(tracing::field::display),
        "served a scheduler request"
    );
    reply
}
