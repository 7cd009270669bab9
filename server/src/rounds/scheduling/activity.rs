//! Records, for the web site, which kinds of host made requests in a round and why any of them got no work.

use muster_db::{Measure, Result, Session};
use muster_project::scheduling::device_kinds;
use muster_protocol::Time;
use muster_protocol::request::SchedulerRequest;
use muster_scheduler::{RequestOutcome, SchedulerCaller};

pub(super) async fn record_activity(
    session: &mut Session,
    requests: &[(&SchedulerRequest, &SchedulerCaller)],
    outcomes: &[RequestOutcome],
    now: Time,
) -> Result<()> {
    let mut refusals = Vec::new();
    for ((request, caller), outcome) in requests.iter().zip(outcomes) {
        // The empty subject counts hosts of every kind.
        for subject in device_kinds(&request.profile).chain([""]) {
            session.count_host(subject, caller.previous_contact, now);
        }
        if let Some(deciding) = outcome.reasons.first() {
            if outcome.reply.instances.is_empty() {
                session.count(Measure::Refused, deciding.refusal.kind(), 1, now);
            }
            refusals.push((caller.host.id, outcome.reasons.iter().map(ToString::to_string).collect()));
        }
    }
    session.store_refusals(&refusals, now).await
}
