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
        use {Refusal::*, RefusalRank as N};
        match self {
            NoPlatform { .. } | Retired | NotRequested | Deprecated | OthersJobs | AlreadyHasOne => N::Irrelevant,
            NothingQueued | NothingThatFits | AppHeld | BatchHeld | AssignmentOff { .. } => N::NoWork,
            NoVersionForResource { .. } | NoAnonymousVersion | OtherDevice(_) | OtherShape => N::NoWork,
            Class(unfit) if unfit.lacks_device() => N::LacksDevice,
            Pinned { .. } | CommittedElsewhere | OutOfBounds | NeedsWrapper => N::BoundElsewhere,
            OtherRedundancyClass | OtherHostClass => N::BoundElsewhere,
            NotSelected | Beta | Keyword { .. } => N::NotAdmitted,
            SlowTurnaround | NoRedundancyClass | AnonymousPlatformNotAllowed => N::NotAdmitted,
            Needs64Bits { .. } | TooFewDevices { .. } => N::VersionUnsuited,
            ClientLacksPlanClasses | ClientVersion { .. } => N::VersionUnsuited,
            Class(unfit) if unfit.volunteer_can_fix() => N::ClassFixable,
            Class(_) => N::ClassUnfit,
            DamagedFile { .. } => N::VersionWithheld,
            ResourceDeclined | Unreliable | Paused => N::VersionWithheld,
            Memory { .. } | Disk { .. } | Bandwidth { .. } | NoCreditYet => N::TooSmall,
            Deadline { .. } | WouldDelayOthers => N::TooLate,
            HasSibling { .. } | Contended | ReplyFull => N::Conflict,
            SpreadFull { .. } | ShareLimit { .. } | NotEmpty | MemoryTaken { .. } => N::Conflict,
            SameComputer | SameNetwork { .. } | LeftToProven => N::Conflict,
            Quota { .. } | Limit { .. } | AccountQuota { .. } | AccountLimit { .. } => N::AtLimit,
            Closed | Ended | Banned | BannedSystem { .. } | BannedProcessor { .. } | OldClient { .. } => N::HostRefused,
            UnknownPlatform { .. } | UnsupportedPlatform { .. } | ForeignSigningKey => N::HostRefused,
            TooSoon { .. } | OwnJobsOnly | HoldsExclusive | Reserved => N::HostRefused,
        }
    }

    /// Returns the kind under which the refusal is counted for admins. These strings are stored.
    pub fn kind(&self) -> &'static str {
        use Refusal::*;
        match self {
            NothingQueued | Closed | Ended | Deprecated | AlreadyHasOne | AppHeld | BatchHeld => "nothing to send",
            Banned | BannedSystem { .. } | BannedProcessor { .. } | ForeignSigningKey => "blocked",
            OldClient { .. } | ClientLacksPlanClasses | ClientVersion { .. } => "client version",
            UnknownPlatform { .. } | UnsupportedPlatform { .. } | NoPlatform { .. } | Needs64Bits { .. } => "platform",
            NoVersionForResource { .. } | NoAnonymousVersion | Retired | Pinned { .. } | NeedsWrapper => "no version",
            Paused => "paused",
            Class(_) | OutOfBounds => "plan class",
            TooFewDevices { .. } | OtherDevice(_) | OtherShape | NotRequested => "cores or GPUs",
            NotSelected | Beta | Keyword { .. } | ResourceDeclined | OwnJobsOnly => "preferences",
            NothingThatFits | OthersJobs | AssignmentOff { .. } | OtherHostClass | SpreadFull { .. } => {
                "meant for others"
            }
            NoRedundancyClass | OtherRedundancyClass | AnonymousPlatformNotAllowed | CommittedElsewhere => {
                "bound to other hosts"
            }
            SlowTurnaround | Unreliable | NoCreditYet | AccountLimit { .. } | LeftToProven => "not yet trusted",
            HoldsExclusive | Reserved | NotEmpty => "exclusive task",
            Memory { .. } | MemoryTaken { .. } => "memory",
            DamagedFile { .. } => "damaged file",
            Disk { .. } => "disk",
            Bandwidth { .. } => "bandwidth",
            Deadline { .. } | WouldDelayOthers => "deadline",
            Quota { .. } | AccountQuota { .. } => "daily quota",
            Limit { .. } | ReplyFull => "limit of tasks",
            ShareLimit { .. } => "submitter's limit",
            HasSibling { .. } | SameComputer | SameNetwork { .. } => "has had these tasks",
            TooSoon { .. } | Contended => "asked too soon",
        }
    }
}
