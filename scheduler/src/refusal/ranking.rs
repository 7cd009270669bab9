//! Which of several refusals decided, and what each is counted under.

use super::Refusal;

/// How near a host came to getting a task, farthest first. The nearest miss is the one that decided.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Nearness {
    /// The work was never meant for it.
    Irrelevant,
    NothingOnOffer,
    LacksDevice,
    BoundElsewhere,
    NotAdmitted,
    VersionUnsuited,
    ClassUnfit,
    /// Its owner could make it fit the class.
    ClassWithinReach,
    VersionWithheld,
    TooSmall,
    TooLate,
    /// It could run the work, but not the tasks that are left, or not beside what it has.
    Crowded,
    AtLimit,
    /// This stands above all else, since no queue was even looked at.
    ShutOut,
}

impl Refusal {
    pub fn nearness(&self) -> Nearness {
        use {Nearness as N, Refusal::*};
        match self {
            NoPlatform { .. } | Retired | NotRequested | Deprecated | OthersJobs | AlreadyHasOne => N::Irrelevant,
            NothingQueued | NothingThatFits | AppHeld | BatchHeld | AssignmentOff { .. } => N::NothingOnOffer,
            NoVersionForResource { .. } | NoOwnVersion | OtherDevice(_) | OtherShape => N::NothingOnOffer,
            Class(unfit) if unfit.lacks_device() => N::LacksDevice,
            Pinned { .. } | CommittedElsewhere | OutOfBounds | NeedsWrapper => N::BoundElsewhere,
            OtherRedundancyClass | OtherHostClass => N::BoundElsewhere,
            NotSelected | Beta | Keyword { .. } => N::NotAdmitted,
            SlowTurnaround | NoRedundancyClass | NoOwnProgramsAllowed => N::NotAdmitted,
            Needs64Bits { .. } | TooFewDevices { .. } => N::VersionUnsuited,
            ClientLacksPlanClasses | ClientVersion { .. } => N::VersionUnsuited,
            Class(unfit) if unfit.volunteer_can_fix() => N::ClassWithinReach,
            Class(_) => N::ClassUnfit,
            DamagedFile { .. } => N::VersionWithheld,
            Declined | Unreliable | Paused => N::VersionWithheld,
            Memory { .. } | Disk { .. } | Bandwidth { .. } | NoCreditYet => N::TooSmall,
            Deadline { .. } | WouldDelayOthers => N::TooLate,
            HasSibling { .. } | Contended | ReplyFull => N::Crowded,
            SpreadFull { .. } | ShareLimit { .. } | NotEmpty | MemoryTaken { .. } => N::Crowded,
            SameComputer | SameNetwork { .. } | LeftToProven => N::Crowded,
            Quota { .. } | Limit { .. } | AccountQuota { .. } | AccountLimit { .. } => N::AtLimit,
            Closed | Ended | Banned | BannedSystem { .. } | BannedProcessor { .. } | OldClient { .. } => N::ShutOut,
            UnknownPlatform { .. } | UnservedPlatform { .. } | ForeignSigningKey => N::ShutOut,
            TooSoon { .. } | OwnJobsOnly | HoldsExclusive | Reserved => N::ShutOut,
        }
    }

    /// What it is counted under, for admins. These words are stored.
    pub fn kind(&self) -> &'static str {
        use Refusal::*;
        match self {
            NothingQueued | Closed | Ended | Deprecated | AlreadyHasOne | AppHeld | BatchHeld => "nothing to send",
            Banned | BannedSystem { .. } | BannedProcessor { .. } | ForeignSigningKey => "blocked",
            OldClient { .. } | ClientLacksPlanClasses | ClientVersion { .. } => "client version",
            UnknownPlatform { .. } | UnservedPlatform { .. } | NoPlatform { .. } | Needs64Bits { .. } => "platform",
            NoVersionForResource { .. } | NoOwnVersion | Retired | Pinned { .. } | NeedsWrapper => "no version",
            Paused => "paused",
            Class(_) | OutOfBounds => "plan class",
            TooFewDevices { .. } | OtherDevice(_) | OtherShape | NotRequested => "cores or GPUs",
            NotSelected | Beta | Keyword { .. } | Declined | OwnJobsOnly => "preferences",
            NothingThatFits | OthersJobs | AssignmentOff { .. } | OtherHostClass | SpreadFull { .. } => {
                "meant for others"
            }
            NoRedundancyClass | OtherRedundancyClass | NoOwnProgramsAllowed | CommittedElsewhere => {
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
