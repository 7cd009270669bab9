//! Records, for the web site, which kinds of host made requests in a round and why any of them got no work.

use muster_db::{Measure, Result, Session};
use muster_protocol::request::{HostProfile, Request};
use muster_protocol::{Resource, Time};
use muster_scheduler::{Caller, Served};

/// Each device kind's stored key and label. Clients name other coprocessors freely, so those are counted together.
pub(crate) const DEVICE_KINDS: [(&str, &str); 6] = [
    ("cpu", "CPU only"),
    ("nvidia", "NVIDIA GPU"),
    ("amd", "AMD GPU"),
    ("intel_gpu", "Intel GPU"),
    ("apple_gpu", "Apple GPU"),
    ("other", "Other coprocessor"),
];

pub(super) async fn record_visits(
    session: &mut Session,
    requests: &[(&Request, &Caller)],
    outcomes: &[Served],
    now: Time,
) -> Result<()> {
    let mut refusals = Vec::new();
    for ((request, caller), outcome) in requests.iter().zip(outcomes) {
        for subject in device_kinds(&request.profile).chain([""]) {
            session.count_host(subject, caller.previous_contact, now);
        }
        if let Some(deciding) = outcome.reasons.first() {
            if outcome.reply.tasks.is_empty() {
                session.count(Measure::Refused, deciding.refusal.kind(), 1, now);
            }
            refusals.push((caller.host.id, outcome.reasons.iter().map(ToString::to_string).collect()));
        }
    }
    session.store_refusals(&refusals, now).await
}

pub(crate) fn device_kinds(profile: &HostProfile) -> impl Iterator<Item = &str> {
    let resources = || profile.coprocessors.iter().map(|it| &it.resource);
    (resources().filter(|it| !it.is_generic()).map(Resource::name))
        .chain(resources().any(Resource::is_generic).then_some("other"))
        .chain(profile.coprocessors.is_empty().then_some("cpu"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_vendor_is_a_kind_that_is_shown() {
        assert!(Resource::VENDORS.iter().all(|vendor| DEVICE_KINDS.iter().any(|&(kind, _)| kind == vendor.name())));
    }
}
