//! Decides which replies name the master URL, so that no client loses work over it.
//!
//! A client compares the URL in a reply with its own. From 8.0 on, one that finds another URL adopts it and resets the
//! project, which discards all its work; only a change from http to https is made without a reset. An older client
//! asks its owner to remove the project. A reply that names no URL changes nothing.

use muster_db::{MasterUrls, Result, Session};
use muster_protocol::reply::Message;
use muster_protocol::request::SchedulerRequest;
use muster_protocol::{HostId, Time};
use muster_scheduler::{Recognition, RequestOutcome, SchedulerCaller};
use std::collections::HashMap;
use std::time::Duration;

/// The development series that became 8.0, the first client that resets a project when its URL changes.
const FIRST_CLIENT_THAT_RESETS: u32 = 72_500;
/// After this long a host gets work at the old URL again, so that one endless instance does not idle its other cores.
const MAX_DRAIN_TIME: Duration = Duration::from_secs(30 * 86_400);

/// The current master URL, and what replies need to know about its last change.
pub(super) struct UrlMove {
    url: String,
    moved_at: Option<Time>,
    /// Some clients may still use the http form of the URL. They can switch to https while they hold instances.
    offers_https: bool,
}

impl UrlMove {
    pub(super) fn new(addresses: &MasterUrls) -> UrlMove {
        let url = addresses.current.clone();
        let was_plain =
            addresses.former.iter().any(|former| muster_project::master_url::is_https_upgrade(former, &url));
        // A client lower-cases an adopted URL, so with upper case it would look for its files in another folder.
        let offers_https = was_plain && url == url.to_lowercase();
        UrlMove { url, moved_at: addresses.moved_at.map(Time), offers_https }
    }

    /// The time of the last move, if the host was attached before it and has not followed it.
    fn missed_move(&self, caller: &SchedulerCaller) -> Option<Time> {
        let host = &caller.host;
        self.moved_at.filter(|&at| host.created_at < at && host.settings.followed_move != Some(at.0))
    }

    fn is_draining(&self, request: &SchedulerRequest, caller: &SchedulerCaller, now: Time) -> bool {
        let is_recent = self.missed_move(caller).is_some_and(|at| now.since(at) < MAX_DRAIN_TIME);
        is_recent && resets_on_url_change(request) && !holds_nothing(request)
    }

    /// Returns copies, without their work demands, of the requests of hosts that must finish their instances before
    /// moving.
    pub(super) fn draining_requests(
        &self,
        requests: &[(&SchedulerRequest, &SchedulerCaller)],
        now: Time,
    ) -> HashMap<HostId, SchedulerRequest> {
        let draining = requests.iter().filter(|(request, caller)| self.is_draining(request, caller, now));
        draining.map(|&(request, caller)| (caller.host.id, request.clone().without_demands())).collect()
    }

    /// Adds the master URL or a message about the move to the replies, and records which hosts follow the move.
    pub(super) async fn announce(
        &self,
        session: &mut Session,
        requests: &[(&SchedulerRequest, &SchedulerCaller)],
        outcomes: &mut [RequestOutcome],
        now: Time,
    ) -> Result<()> {
        for (&(request, caller), RequestOutcome { reply, .. }) in requests.iter().zip(outcomes) {
            let is_idle = holds_nothing(request) && reply.acks.len() >= request.reports.len();
            let Some(moved_at) = self.missed_move(caller) else {
                reply.send_master_url = is_idle || self.offers_https || !resets_on_url_change(request);
                continue;
            };
            let follows =
                if resets_on_url_change(request) { is_idle } else { caller.recognition == Recognition::Rejoined };
            if follows {
                reply.send_master_url = true;
                let mut host = caller.host.clone();
                host.settings.followed_move = Some(moved_at.0);
                session.update_host_settings(&host).await?;
            } else if self.is_draining(request, caller, now) {
                reply.messages.push(Message::log(format!(
                    "This project has moved to {}. This computer will switch automatically, and get new tasks, once it has \
                     reported its current tasks.",
                    self.url
                )));
            } else if !resets_on_url_change(request) {
                reply.messages.push(Message::notice(format!(
                    "This project has moved. To follow it without losing work, choose \"No new tasks\", wait until your \
                     tasks are reported, remove the project, and add {}",
                    self.url
                )));
            }
        }
        Ok(())
    }
}

fn resets_on_url_change(request: &SchedulerRequest) -> bool {
    request.profile.client_version >= FIRST_CLIENT_THAT_RESETS
}

/// Returns whether the host holds no instances apart from those that it is reporting.
fn holds_nothing(request: &SchedulerRequest) -> bool {
    request.held.as_ref().is_some_and(Vec::is_empty)
}
