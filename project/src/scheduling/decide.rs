//! Loads the data that a round's requests need, and decides the requests one after another. A round is
//! one transaction that serves many scheduler requests.

use super::alternatives::find_alternatives;
use super::pages::{plan_pages, read_pages};
use super::steady_hosts::SteadyHostSearch;
use crate::distinct;
use muster_db::{Result, Session};
use muster_protocol::request::SchedulerRequest;
use muster_scheduler::{
    HostHistory, Need, PriorityState, RequestContext, RequestOutcome, ReservationChange, RoundContext, SchedulerCaller,
    WorkingSet,
};
use rand::rngs::StdRng;
use std::time::Duration;
use tokio::try_join;

/// A host that has called within this time may take a part of a batch of short jobs.
const ACTIVE_PERIOD: Duration = Duration::from_secs(3600);
const MAX_HOSTS_COUNTED: usize = 1024;

/// Decides what to send each host. On a read-only session this only shows what would happen. `inspect` is called for
/// each request after its reports are processed and before any new instance is chosen.
pub async fn decide(
    session: &mut Session,
    round: RoundContext<'_>,
    requests: &[(&SchedulerRequest, &SchedulerCaller)],
    rng: &mut StdRng,
    mut inspect: impl FnMut(&mut RequestContext<'_>),
) -> Result<(WorkingSet, Vec<RequestOutcome>)> {
    let hosts = distinct(requests.iter().map(|(_, caller)| caller.host.id));
    let owners = distinct(requests.iter().flat_map(|(_, caller)| round.owners(caller)));
    let limits_accounts = round.project_config.config.new_account_limit().is_some();
    let limited_users = distinct(requests.iter().filter(|_| limits_accounts).map(|(_, caller)| caller.user.id));
    let (held, cursors, accounts, reservations) = try_join!(
        session.held_by(&hosts),
        session.cursors_of(&owners),
        session.account_records(&limited_users, round.now),
        session.reservations_of(if round.catalog.queues.has_exclusive { &hosts } else { &[] }),
    )?;
    let held_by = |caller: &SchedulerCaller| held.get(&caller.host.id).map_or(&[][..], Vec::as_slice);
    let needed =
        |&(request, caller)| RequestContext::jobs_needed(request, held_by(caller), &round.project_config.config);
    let named_groups =
        |&(request, caller)| RequestContext::groups_needed(request, held_by(caller), &round.project_config.config);
    let groups = session.group_members(&distinct(requests.iter().flat_map(named_groups))).await?;
    let members = groups.values().flatten().map(|member| member.job_name.as_str());
    let names = distinct(requests.iter().flat_map(needed).chain(members));
    let jobs = session.lock_jobs_named(&names).await?;
    let grouped = jobs.iter().filter(|job| job.instances.iter().any(|instance| instance.membership().is_some()));
    let grouped_batches = distinct(grouped.map(|job| job.batch));
    let (outputs, task_seconds, records, priority) = try_join!(
        biased;
        session.complete_outputs_of(&jobs),
        session.task_seconds_of(&grouped_batches),
        session.lock_host_app_versions(&hosts),
        load_priority_state(session, round),
    )?;

    let mut working_set = WorkingSet::new(priority);
    working_set.reservations = reservations;
    working_set.accounts = accounts;
    working_set.task_seconds = task_seconds;
    working_set
        .separation
        .add_origins(requests.iter().map(|(_, caller)| (caller.host.id, caller.host.fingerprint.origin)));
    working_set.add_jobs(jobs);
    working_set.groups = groups;
    working_set.add_outputs(outputs);
    working_set.add_cursors(cursors);
    let mut steady_host_search = SteadyHostSearch::default();
    let mut outcomes = Vec::with_capacity(requests.len());
    for &(request, caller) in requests {
        let history =
            HostHistory { held: held_by(caller), records: records.get(&caller.host.id).map_or(&[], Vec::as_slice) };
        let mut context = RequestContext::new(round, request, caller, history, rng);
        context.begin(history.held, &mut working_set);
        inspect(&mut context);
        let host = caller.host.id;

        while let Some(need) = context.fill(&mut working_set) {
            match need {
                Need::Page(page) => {
                    let pages = plan_pages(&context, &working_set, page, requests.len() - outcomes.len());
                    read_pages(session, round, &mut working_set, &pages).await?;
                }
                Need::BroadcastJob(_) if !session.can_write() => working_set.preview_broadcast_job(),
                Need::BroadcastJob(queue) => {
                    let app = round.catalog.apps.get(&queue.app).map_or("", |app| &app.name);
                    let job = session.add_broadcast_job(&queue, app, |number| queue.broadcast_payload(number)).await?;
                    working_set.add_broadcast_job(job);
                }
                Need::Spread(submission) => {
                    working_set.spreads.insert(submission, session.lock_spread(submission, &hosts).await?);
                }
                Need::ReservationSlot(reservation, capacity) => {
                    let is_vacant = session.can_reserve(host, reservation, capacity, round.now).await?;
                    working_set.reservation_slots.insert((host, reservation.submission), is_vacant);
                }
                Need::Origins(hosts) => working_set.separation.add_origins(session.origins_of(&hosts).await?),
                Need::Alternatives(queue, group) => {
                    let hosts = find_alternatives(session, round, &queue, group, rng).await?;
                    let bookmark = match queue.id.stored() {
                        Some(id) => session.bookmark(id, group).await?,
                        None => 0,
                    };
                    working_set.separation.add_alternatives(queue.id, group, hosts, bookmark);
                }
                Need::SteadyHosts(queue) => {
                    let hosts = steady_host_search.find(session, round, &queue, rng).await?;
                    working_set.steady_hosts.insert(queue.id, hosts);
                }
                Need::Backlog(batch) => {
                    let since = round.now - ACTIVE_PERIOD;
                    let active = match working_set.backlogs.values().next() {
                        Some(other) => other.active_hosts,
                        None => session.recently_active_hosts(since, MAX_HOSTS_COUNTED).await?.len() as u64,
                    };
                    working_set.backlogs.insert(batch, session.backlog_of(batch, active).await?);
                }
                Need::Holders(batch, hosts) => {
                    working_set.holders.insert(batch, session.holders_among(&hosts, batch).await?);
                }
                Need::Boundary(entry, boundary) => {
                    let position = session.last_position_before(entry, boundary).await?;
                    working_set.boundaries.insert((entry.queue, boundary), position);
                }
            }
        }
        let outcome = context.finish();
        match outcome.reservation {
            ReservationChange::Set(wanted) if session.can_write() => {
                session.store_reservation(host, Some(wanted)).await?
            }
            ReservationChange::End if session.can_write() => session.store_reservation(host, None).await?,
            _ => {}
        }
        outcomes.push(outcome);
    }
    Ok((working_set, outcomes))
}

pub async fn load_priority_state(session: &Session, round: RoundContext<'_>) -> Result<PriorityState> {
    Ok(match round.catalog.needs_tree() {
        true => PriorityState::new(session.share_tree(round.catalog.has_share_limits).await?, round),
        false => PriorityState::default(),
    })
}
