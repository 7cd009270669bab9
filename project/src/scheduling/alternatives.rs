//! Finds active hosts that could run a queue's jobs instead of the requesting host.

use crate::distinct;
use muster_db::{KnownHost, Result, Session};
use muster_protocol::request::SchedulerRequest;
use muster_scheduler::{AlternativeHost, Deferral, HostHistory, Queue, RequestContext, RoundContext, SchedulerCaller};
use rand::rngs::StdRng;
use std::time::Duration;

/// A host that has not contacted the server for this long does not count as an alternative.
const ACTIVE_PERIOD: Duration = Duration::from_secs(3600);
/// Only a host of the right kind can confirm an answer, so it is worth waiting for one that calls seldom.
const PARTNER_ACTIVE_PERIOD: Duration = Duration::from_secs(86_400);
/// These three limits bound a round's search. A job has too few instances to rule out `ENOUGH_OWNERS` owners.
const MAX_HOSTS_EXAMINED: usize = 256;
const HOSTS_PER_STEP: usize = 16;
const ENOUGH_OWNERS: usize = 8;

/// Returns hosts outside `group` that can run the queue's jobs. A host that is only temporarily at a limit counts.
pub(super) async fn find_alternatives(
    session: &mut Session,
    round: RoundContext<'_>,
    queue: &Queue,
    group: Deferral,
    rng: &mut StdRng,
) -> Result<Vec<AlternativeHost>> {
    let period = if matches!(group, Deferral::LacksKind(_)) { PARTNER_ACTIVE_PERIOD } else { ACTIVE_PERIOD };
    let since = round.now - period.min(round.project_config.config.resources.active_host_period);
    let candidates = session.active_hosts_outside(group, since, MAX_HOSTS_EXAMINED).await?;
    let mut found = Vec::<AlternativeHost>::new();
    for step in candidates.chunks(HOSTS_PER_STEP) {
        let hosts = session.known_hosts_among(step).await?;
        let accounts = session.account_records(&distinct(hosts.iter().map(|known| known.host.user)), round.now).await?;
        for (request, caller) in simulate_idle_requests(session, hosts).await? {
            let mut context = RequestContext::new(round, &request, &caller, HostHistory::default(), rng);
            let assessment = match group {
                Deferral::LacksKind(kind) => context.assess_kind(queue, kind),
                Deferral::Network(_) | Deferral::Unproven => context.assess(queue),
            };
            if let (Ok(_), Some(owner)) = (assessment.verdict, assessment.owner) {
                let is_proven = accounts.get(&caller.user.id).is_some_and(|account| account.is_proven());
                found.push(AlternativeHost { owner, origin: caller.host.fingerprint.origin, is_proven });
            }
        }
        if distinct(found.iter().map(|host| host.owner)).len() >= ENOUGH_OWNERS {
            break;
        }
    }
    Ok(found)
}

/// The request and identity with which each host would ask for work, if all its devices were idle.
pub async fn simulate_idle_requests(
    session: &mut Session,
    hosts: Vec<KnownHost>,
) -> Result<Vec<(SchedulerRequest, SchedulerCaller)>> {
    let users = session.users_by_id(&distinct(hosts.iter().map(|known| known.host.user))).await?;
    let idle_request = |KnownHost { host, profile, state }| {
        let request =
            SchedulerRequest { sequence: host.sequence, ..SchedulerRequest::for_idle_host(host.id, profile, state) };
        let caller = SchedulerCaller::known(&request, users.get(&host.user)?.clone(), &host, crate::now());
        Some((request, SchedulerCaller { previous_contact: None, ..caller }))
    };
    Ok(hosts.into_iter().filter_map(idle_request).collect())
}
