//! Applies the limits that depend on other hosts: those of submitters and accounts, spreads (no host gets more than its
//! share of a submission) and reservations (a busy host is left to empty for an exclusive job).

use crate::refusal::require;
use crate::request::{RequestInputs, RequestState};
use crate::versions::VersionMatch;
use crate::{Need, Queue, Refusal, Reservation, WorkingSet};
use muster_validator::Job;

/// Checks the limits on how much work the queue's submitter may have in progress.
pub(crate) fn check_share_limits(
    queue: &Queue,
    matched: &VersionMatch,
    working_set: &WorkingSet,
) -> Result<(), Refusal> {
    let association = working_set.priority.association_of(queue);
    match association.and_then(|association| association.limit_reached(matched.grant.cores, matched.grant.devices)) {
        Some((name, allowed)) => Err(Refusal::ShareLimit { name, allowed }),
        None => Ok(()),
    }
}

/// Returns how many more instances the account may be sent now, or a refusal if it may be sent none.
pub(crate) fn account_headroom(inputs: &RequestInputs<'_>, working_set: &WorkingSet) -> Result<usize, Refusal> {
    let Some(start) = inputs.config().new_account_limit() else { return Ok(usize::MAX) };
    let options = &inputs.config().dispatch;
    let account = working_set.account(inputs.caller.user.id);
    if options.daily_quota > 0 {
        let coprocessors: u32 = inputs.request.profile.coprocessors.iter().map(|coprocessor| coprocessor.count).sum();
        let devices = inputs.effective_host.cores.saturating_add(coprocessors * options.gpu_multiplier.max(1));
        let allowed = account.daily_quota(options.daily_quota, devices);
        require(account.sent_today < allowed, Refusal::AccountQuota { allowed })?;
    }
    let allowed = account.max_in_progress(start);
    require(account.in_progress < allowed, Refusal::AccountLimit { allowed, valid: account.valid })?;
    Ok(usize::try_from(allowed - account.in_progress).unwrap_or(usize::MAX))
}

/// Why a job cannot be placed on the requesting host just now.
pub(crate) enum PlacementBlock {
    Unloaded(Need),
    Refused(Refusal),
    /// The job needs an empty host, and this one is to be reserved for it.
    Reserve(Reservation),
}

/// Checks the spread and exclusivity rules for a job.
pub(crate) fn check_placement(
    inputs: &RequestInputs<'_>,
    state: &RequestState,
    queue: &Queue,
    job: &Job,
    matched: &VersionMatch,
    working_set: &WorkingSet,
) -> Result<(), PlacementBlock> {
    use PlacementBlock::{Refused, Reserve, Unloaded};
    let host = inputs.caller.host.id;
    if let Some(spread) = queue.attributes.spread.filter(|_| !job.was_sent()) {
        let counts = working_set.spreads.get(&queue.submission).ok_or(Unloaded(Need::Spread(queue.submission)))?;
        let had = counts.by_host.get(&host).copied().unwrap_or(0);
        require(spread.has_room(had, counts.with_extra), Refusal::SpreadFull { had }).map_err(Refused)?;
    }
    // An instance that the server has given up on may still be running on the host, so its own list counts too.
    let is_empty =
        || state.in_progress.count(None, None) == 0 && inputs.request.held.as_ref().is_none_or(Vec::is_empty);
    if !matched.grant.exclusive || is_empty() {
        return Ok(());
    }
    let earlier = working_set.reservations.get(&host).copied();
    let wanted = Reservation::next(earlier, queue.submission, inputs.round.now).ok_or(Refused(Refusal::HostBusy))?;
    Err(match working_set.reservation_slots.get(&(host, queue.submission)) {
        None => {
            let association = working_set.priority.association_of(queue);
            let room = association
                .and_then(|association| association.headroom_for(matched.grant.cores, matched.grant.devices));
            Unloaded(Need::ReservationSlot(wanted, room.map_or(u64::MAX, |room| room.instances)))
        }
        Some(false) => Refused(Refusal::HostBusy),
        Some(true) => Reserve(wanted),
    })
}
