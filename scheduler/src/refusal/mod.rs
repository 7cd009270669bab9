//! Defines the reasons why a host gets no work, each with the numbers that decided it.

mod display;
mod ranking;

pub use ranking::RefusalRank;

use muster_plan_classes::Unfit;
use muster_protocol::{Resource, VersionNumber};
use muster_validator::GpuType;

/// Why work was not sent. `display.rs` has the wording of each variant.
#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    // The host gets nothing at all.
    Closed,
    Ended,
    Banned,
    BannedSystem {
        name: String,
    },
    BannedProcessor {
        name: String,
    },
    OldClient {
        needed: u32,
        has: u32,
    },
    UnknownPlatform {
        platform: String,
    },
    UnsupportedPlatform {
        platform: String,
    },
    ForeignSigningKey,
    TooSoon {
        wait_seconds: f64,
    },
    OwnJobsOnly,
    HoldsExclusive,
    Reserved,
    NothingQueued,
    NothingThatFits,
    /// The instances for other resources have filled the reply or used up the disk space.
    ReplyFull,
    /// The host holds its part of a batch of short jobs.
    HasShortTasks,
    /// The host holds its share of a small batch.
    LeftForIdleHosts,

    // The host gets nothing from a queue.
    AppDeprecated,
    AppHeld,
    NotSelected,
    Beta,
    Keyword {
        id: u32,
    },
    OthersJobs,
    AssignmentOff {
        option: &'static str,
    },
    SlowTurnaround,
    NoRedundancyClass,
    OtherRedundancyClass,
    AnonymousPlatformNotAllowed,
    AlreadyHasOne,
    BatchHeld,
    /// An input or a file of the version is missing from the file store, or damaged.
    DamagedFile {
        name: String,
    },
    OtherHostClass,
    SpreadFull {
        had: u64,
    },
    ShareLimit {
        name: &'static str,
        allowed: u64,
    },
    /// The jobs are exclusive, and the host has other instances.
    HostBusy,
    /// The host's account holds as many instances as its record allows.
    AccountLimit {
        allowed: i64,
        valid: i64,
    },
    AccountQuota {
        allowed: i64,
    },

    // The host cannot use a version.
    NoPlatform {
        platform: String,
    },
    /// `needs` are the resources that the app has versions for and the host lacks.
    NoVersionForResource {
        needs: Vec<Resource>,
    },
    NoAnonymousVersion,
    BoundToOtherVersion,
    VersionRetired,
    /// The version's first instances were all bad, in this batch or in all batches.
    Paused,
    Pinned {
        number: VersionNumber,
    },
    Needs64Bits {
        memory: u64,
    },
    NeedsWrapper,
    /// The jobs have an input folder, which the version cannot unpack.
    NeedsCurrentWrapper,
    /// The host's GNU C library is too old, or the host reports none. Each version is a major and a minor number.
    OldGlibc {
        needed: (u32, u32),
        has: Option<(u32, u32)>,
    },
    /// The jobs ask for this type of GPU, or for the CPU if it is `None`.
    OtherDevice(Option<GpuType>),
    /// The version cannot be fitted to the cores and GPUs that the jobs ask for.
    UnsuitedToShape,
    PlanClass(Unfit),
    TooFewDevices {
        resource: Resource,
        needed: f64,
        has: u32,
    },
    IdOutOfBounds,
    ClientLacksPlanClasses,
    ResourceDeclined,
    Unreliable,
    Quota {
        allowed: u32,
    },
    Limit {
        allowed: u32,
        of_app: bool,
        by_owner: bool,
    },
    NotRequested,
    ClientVersion {
        lowest: Option<u32>,
        highest: Option<u32>,
        has: u32,
    },

    // An instance does not fit.
    Memory {
        needed: u64,
        usable: u64,
    },
    MemoryTaken {
        needed: u64,
        free: u64,
    },
    Disk {
        needed: u64,
        usable: u64,
    },
    Bandwidth {
        needed: u64,
        has: u64,
    },
    NoCreditYet,
    Deadline {
        needed_seconds: f64,
        allowed_seconds: f64,
    },
    WouldDelayOthers,
    /// The user or host has already had an instance of each waiting job.
    HasSibling {
        per_user: bool,
    },
    /// The waiting jobs have been sent to this computer under another account or id.
    SameComputer,
    /// The waiting jobs have been sent to this network, and wait this much longer for a host on another.
    SameNetwork {
        wait_seconds: f64,
    },
    /// The waiting jobs have already been delayed once, and a host of a proven account can run them.
    NeedsProvenAccount,
    /// The jobs are long and have no checkpoints, and hosts that stay on for longer are taking them.
    RestartsOften {
        run_seconds: f64,
        session_seconds: f64,
    },
    /// The waiting jobs wait this much longer for a host whose answers can be compared with those that they have.
    AwaitsPartner {
        wait_seconds: f64,
    },
    /// No other active host could confirm this host's answers, and it has had its few instances for today.
    NoPartner {
        allowed: u32,
    },
    /// Too many of the account's answers could not be checked, and it has had its few instances for today.
    TooManyUnverified {
        allowed: u32,
    },
    /// Another server has locked the remaining jobs, though it might not send them.
    Contended,
}

impl Refusal {
    /// Whether the refusal depends on what hosts or accounts hold or have had. An assessment does not check that.
    pub(crate) fn is_about_history(&self) -> bool {
        use Refusal::*;
        matches!(self, HasSibling { .. } | AlreadyHasOne | SameComputer | SameNetwork { .. } | NeedsProvenAccount)
            || matches!(self, AccountLimit { .. } | AccountQuota { .. } | RestartsOften { .. })
            || matches!(self, AwaitsPartner { .. } | NoPartner { .. } | TooManyUnverified { .. })
    }
}

/// One "No tasks" message of a reply: a refusal, with the resource and app that it applies to.
#[derive(Clone, Debug, PartialEq)]
pub struct Reason {
    pub resource: Option<Resource>,
    pub app: Option<String>,
    pub refusal: Refusal,
}

impl Reason {
    pub(crate) fn new(resource: Option<&Resource>, app: Option<&str>, refusal: Refusal) -> Reason {
        let app = if refusal.is_whole_clause() { None } else { app.map(String::from) };
        Reason { resource: resource.cloned(), app, refusal }
    }
}

pub(crate) fn require(condition: bool, otherwise: Refusal) -> Result<(), Refusal> {
    if condition { Ok(()) } else { Err(otherwise) }
}
