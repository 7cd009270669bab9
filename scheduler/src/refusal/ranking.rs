//! Ranks refusals to find the deciding one, and groups them into the kinds that are counted for admins.

use super::Refusal;

/// How near a host came to getting an instance, farthest first. The nearest miss is the deciding refusal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RefusalRank {
    /// The work was never meant for this host.
    Irrelevant,
    NoWork,
    LacksDevice,
    BoundElsewhere,
    NotAdmitted,
    VersionUnsuited,
    ClassUnfit,
    /// The host's owner could make it fit the plan class.
    ClassFixable,
    VersionWithheld,
    TooSmall,
    TooLate,
    /// The host could run such work, but not the jobs that are left, or not alongside what it already has.
    Conflict,
    AtLimit,
    /// The host gets no work at all. This outranks the rest, since no queue was even examined.
    HostRefused,
}

impl Refusal {
    pub fn rank(&self) -> RefusalRank {
        use {Refusal::*, RefusalRank as R};
        match self {
            NoPlatform { .. } | VersionRetired | AppDeprecated => R::Irrelevant,
            NotRequested | OthersJobs | AlreadyHasOne => R::Irrelevant,
            NothingQueued | NothingThatFits | AppHeld | BatchHeld | AssignmentOff { .. } => R::NoWork,
            NoVersionForResource { .. } | NoAnonymousVersion | OtherDevice(_) | UnsuitedToShape => R::NoWork,
            PlanClass(unfit) if unfit.lacks_device() => R::LacksDevice,
            Pinned { .. } | BoundToOtherVersion | IdOutOfBounds | NeedsWrapper | NeedsCurrentWrapper => {
                R::BoundElsewhere
            }
            OtherRedundancyClass | OtherHostClass => R::BoundElsewhere,
            NotSelected | Beta | Keyword { .. } => R::NotAdmitted,
            SlowTurnaround | NoRedundancyClass | AnonymousPlatformNotAllowed => R::NotAdmitted,
            Needs64Bits { .. } | OldGlibc { .. } | TooFewDevices { .. } => R::VersionUnsuited,
            ClientLacksPlanClasses | ClientVersion { .. } => R::VersionUnsuited,
            PlanClass(unfit) if unfit.volunteer_can_fix() => R::ClassFixable,
            PlanClass(_) => R::ClassUnfit,
            DamagedFile { .. } => R::VersionWithheld,
            ResourceDeclined | Unreliable | Paused => R::VersionWithheld,
            Memory { .. } | Disk { .. } | Bandwidth { .. } | NoCreditYet => R::TooSmall,
            Deadline { .. } | WouldDelayOthers => R::TooLate,
            HasSibling { .. } | Contended | ReplyFull => R::Conflict,
            SpreadFull { .. } | ShareLimit { .. } | HostBusy | MemoryTaken { .. } => R::Conflict,
            SameComputer | SameNetwork { .. } | NeedsProvenAccount | RestartsOften { .. } => R::Conflict,
            AwaitsPartner { .. } | LeftForIdleHosts => R::Conflict,
            NoPartner { .. } | TooManyUnverified { .. } | HasShortTasks => R::AtLimit,
            Quota { .. } | Limit { .. } | AccountQuota { .. } | AccountLimit { .. } => R::AtLimit,
            Closed | Ended | Banned | BannedSystem { .. } | BannedProcessor { .. } | OldClient { .. } => R::HostRefused,
            UnknownPlatform { .. } | UnsupportedPlatform { .. } | ForeignSigningKey => R::HostRefused,
            TooSoon { .. } | OwnJobsOnly | HoldsExclusive | Reserved => R::HostRefused,
        }
    }

    /// Returns the kind under which the refusal is counted for admins. These strings are stored.
    pub fn kind(&self) -> &'static str {
        use Refusal::*;
        match self {
            NothingQueued | Closed | Ended | AppDeprecated | AlreadyHasOne | AppHeld | BatchHeld => "nothing to send",
            Banned | BannedSystem { .. } | BannedProcessor { .. } | ForeignSigningKey => "blocked",
            OldClient { .. } | ClientLacksPlanClasses | ClientVersion { .. } => "client version",
            UnknownPlatform { .. } | UnsupportedPlatform { .. } | NoPlatform { .. } | Needs64Bits { .. } => "platform",
            OldGlibc { .. } => "C library",
            NoVersionForResource { .. } | NoAnonymousVersion | VersionRetired => "no version",
            Pinned { .. } | NeedsWrapper | NeedsCurrentWrapper => "no version",
            Paused => "paused",
            PlanClass(_) | IdOutOfBounds => "plan class",
            TooFewDevices { .. } | OtherDevice(_) | UnsuitedToShape | NotRequested => "cores or GPUs",
            NotSelected | Beta | Keyword { .. } | ResourceDeclined | OwnJobsOnly => "preferences",
            NothingThatFits | OthersJobs | AssignmentOff { .. } | OtherHostClass | SpreadFull { .. } => {
                "meant for others"
            }
            LeftForIdleHosts => "meant for others",
            NoRedundancyClass | OtherRedundancyClass | AnonymousPlatformNotAllowed | BoundToOtherVersion => {
                "bound to other hosts"
            }
            SlowTurnaround | Unreliable | NoCreditYet | AccountLimit { .. } | NeedsProvenAccount => "not yet trusted",
            AwaitsPartner { .. } | NoPartner { .. } | TooManyUnverified { .. } => "cannot be compared",
            HoldsExclusive | Reserved | HostBusy => "exclusive task",
            Memory { .. } | MemoryTaken { .. } => "memory",
            DamagedFile { .. } => "damaged file",
            Disk { .. } => "disk",
            Bandwidth { .. } => "bandwidth",
            Deadline { .. } | WouldDelayOthers => "deadline",
            Quota { .. } | AccountQuota { .. } => "daily quota",
            Limit { .. } | ReplyFull | HasShortTasks => "limit of tasks",
            ShareLimit { .. } => "submitter's limit",
            HasSibling { .. } | SameComputer | SameNetwork { .. } => "has had these tasks",
            RestartsOften { .. } => "restarts often",
            TooSoon { .. } | Contended => "asked too soon",
        }
    }
}
