//! Finds the user and the host of each request in a round.

use super::SchedulerCall;
use muster_db::{Error, Result, Session};
use muster_model::{Host, HostFingerprint, User};
use muster_project::distinct;
use muster_protocol::request::SchedulerRequest;
use muster_protocol::{HostId, Time};
use muster_scheduler::SchedulerCaller;
use std::collections::{HashMap, HashSet};

pub(super) enum Identity {
    Known(Box<SchedulerCaller>),
    BadKey,
    /// An earlier request of this round is from the same host.
    Deferred,
}

/// Locks each request's host, or reserves an id for a new one. `users` has the owner of each valid key, by its digest.
pub(super) async fn identify(
    session: &mut Session,
    calls: &[SchedulerCall],
    users: &HashMap<String, User>,
    now: Time,
) -> Result<Vec<Identity>> {
    let user_of = |call: &SchedulerCall| users.get(&call.key_digest);
    let admitted = || calls.iter().filter_map(|call| Some((&call.request, user_of(call)?)));
    let mut hosts = session.lock_hosts(&distinct(admitted().filter_map(|(request, _)| request.host_id))).await?;
    let by_id = |hosts: &[Host], request: &SchedulerRequest, user: &User| {
        hosts.iter().position(|host| host.matches_id(request, user))
    };
    let unmatched = admitted().filter(|&(request, user)| by_id(&hosts, request, user).is_none());
    let fingerprints: Vec<_> = unmatched.map(|(request, user)| (user.id, HostFingerprint::of(request, user))).collect();
    hosts.extend(session.lock_hosts_by_fingerprint(&fingerprints).await?);

    let find = |request: &SchedulerRequest, user: &User| match by_id(&hosts, request, user) {
        Some(index) => hosts.get(index),
        None => Host::recognise(request, user, &hosts),
    };
    let new_hosts = admitted().filter(|&(request, user)| find(request, user).is_none()).count();
    let mut next_id = if new_hosts > 0 { session.reserve_host_ids(new_hosts as u64).await?.0 } else { 0 };
    // While this round waited for its locks, one of its accounts may have been erased.
    let needs_recheck = new_hosts > 0 || hosts.iter().any(Host::is_erased);
    let digests = Vec::from_iter(users.keys().map(String::as_str));
    if needs_recheck && session.users_by_key(&digests).await?.len() < users.len() {
        return Err(Error::Conflict("an account was deleted meanwhile".into()));
    }
    let is_unseen = |host: &Host| hosts.iter().all(|seen| seen.id != host.id);
    if new_hosts > 0 && session.lock_hosts_by_fingerprint(&fingerprints).await?.iter().any(is_unseen) {
        return Err(Error::Conflict("another server has just added the same host".into()));
    }
    let mut seen_hosts = HashSet::new();
    let mut seen_new_hosts = HashSet::new();
    let mut identities = Vec::with_capacity(calls.len());
    for call in calls {
        let request = &call.request;
        let known = |caller: SchedulerCaller| Identity::Known(Box::new(caller.on_network(call.network)));
        identities.push(match user_of(call).map(|user| (user, find(request, user))) {
            None => Identity::BadKey,
            Some((user, Some(host))) if seen_hosts.insert(host.id) => {
                known(SchedulerCaller::known(request, User::clone(user), host, now))
            }
            Some((user, None)) if seen_new_hosts.insert((user.id, &request.host_cpid)) => {
                next_id += 1;
                known(SchedulerCaller::new(request, User::clone(user), HostId(next_id - 1), now))
            }
            Some(_) => Identity::Deferred,
        });
    }
    Ok(identities)
}
