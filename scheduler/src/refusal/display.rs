//! The text that volunteers and admins read: a clause for each [`Refusal`], and a sentence for each [`Reason`].

use super::{Reason, Refusal, RefusalRank};
use muster_protocol::units::{client_version_text, duration_text, size_text};
use muster_validator::GpuType;
use std::fmt;

impl Refusal {
    /// Returns the refusal as a whole clause, with `app` as its subject if it needs one.
    pub fn describe(&self, app: &str) -> String {
        if self.is_whole_clause() { self.to_string() } else { format!("{app} {self}") }
    }

    /// Whether the refusal's text is a whole clause. The text of other refusals follows an app's name.
    pub(super) fn is_whole_clause(&self) -> bool {
        use Refusal::*;
        self.rank() == RefusalRank::HostRefused
            || matches!(self, AccountLimit { .. } | AccountQuota { .. })
            || matches!(self, ResourceDeclined | Contended | ReplyFull | NothingThatFits | Limit { of_app: false, .. })
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.resource {
            Some(resource) => write!(f, "No tasks for the {resource}: ")?,
            None => f.write_str("No tasks: ")?,
        }
        write!(f, "{}.", self.refusal.describe(self.app.as_deref().unwrap_or("the project")))
    }
}

/// Writes the refusal as a clause without a final full stop.
impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use Refusal::*;
        let text: &str = match self {
            Closed => "the project is not sending tasks at the moment",
            Ended => "the project has ended",
            Banned => "the project's admin has blocked this computer",
            BannedSystem { name } => &format!("the project does not accept the operating system {name}"),
            BannedProcessor { name } => &format!("the project does not accept the processor {name}"),
            OldClient { needed, has } => &format!(
                "the project needs BOINC {}; this computer has {}",
                client_version_text(*needed),
                client_version_text(*has)
            ),
            UnknownPlatform { platform } => &format!("the project does not know the platform {platform}"),
            UnsupportedPlatform { platform } => &format!("the project has no program for the platform {platform}"),
            ForeignSigningKey => {
                "this computer holds a code signing key that is not this project's; remove the project and add it again"
            }
            // Clients from 8.0 on look for the words "too recent".
            TooSoon { wait_seconds } => {
                &format!("the last request is too recent; wait {}", duration_text(wait_seconds.ceil()))
            }
            OwnJobsOnly => "this account runs only tasks that are assigned to it, and none is waiting",
            HoldsExclusive => {
                "this computer has a task that needs the whole computer; it will get more after reporting that task"
            }
            Reserved => {
                "this computer is next in line for a task that needs the whole computer; it will get that task when \
                 its other tasks are done"
            }
            NothingQueued => "has no tasks waiting",
            NothingThatFits => "none of the waiting tasks is for this computer",
            HasShortTasks => "has sent this computer enough of its short tasks; more follow as they are reported",
            LeftForIdleHosts => "is sharing its few waiting tasks among idle computers",
            ReplyFull => "the tasks just sent for other devices leave no room for more",

            AppDeprecated => "is no longer in use",
            AppHeld => "is held by the project for now",
            DamagedFile { name } => &format!("needs the file {name}, which is missing or damaged on the server"),
            NotSelected => "is not among the apps chosen in your preferences",
            Beta => "is in testing, and your preferences do not allow test work",
            Keyword { id } => &format!("has tasks with the keyword {id}, which your preferences exclude"),
            OthersJobs => "has tasks that are meant for other users or computers",
            AssignmentOff { option } => &format!("has tasks that are sent only if <{option}> is set in config.xml"),
            SlowTurnaround => "has urgent tasks, which go only to computers that return them quickly",
            NoRedundancyClass => {
                "compares results only between similar computers, and this computer fits none of its classes"
            }
            OtherRedundancyClass => "has tasks that are bound to another class of computer",
            AnonymousPlatformNotAllowed => {
                "compares only results from the same version, so it cannot use the programs in app_info.xml"
            }
            AlreadyHasOne => "sends one task to each computer, and has already sent one to this computer",
            BatchHeld => "has tasks that are paused, or on hold with urgency 0",
            OtherHostClass => "has tasks that are meant for another kind of computer",
            SpreadFull { had } => {
                &format!("has tasks that are spread over several computers; this one has had its share of {had}")
            }
            ShareLimit { name, allowed } => &format!("has tasks whose submitter is at the limit {name} = {allowed}"),
            HostBusy => "has tasks that need a whole computer, and this one is still busy with other tasks",
            AccountLimit { allowed, valid } => &format!(
                "this account has reached its limit of tasks in progress ({allowed}); each valid result raises the \
                 limit by one ({valid} valid so far)"
            ),
            AccountQuota { allowed } => {
                &format!("this account has been sent its quota of {allowed} for today; valid results raise the quota")
            }

            NoPlatform { platform } => &format!("has no version for the platform {platform}"),
            NoVersionForResource { needs } if needs.is_empty() => "has no version for this type of device",
            NoVersionForResource { needs } => {
                let needs: Vec<_> = needs.iter().map(ToString::to_string).collect();
                &format!("needs a device that this computer lacks: {}", needs.join(" or "))
            }
            NoAnonymousVersion => "has no usable version in app_info.xml",
            BoundToOtherVersion => "has tasks that are bound to a version that this computer cannot use",
            VersionRetired => "no longer uses this version, which is deprecated or replaced by a newer one",
            Paused => "has tasks that are paused, because their first results all failed or disagreed",
            Pinned { number } => &format!("has tasks that need its version {number}, which this computer cannot use"),
            Needs64Bits { memory } => &format!("needs a 64-bit program for its tasks of {}", size_text(*memory)),
            NeedsWrapper => "has tasks that only a wrapped version can run",
            NeedsCurrentWrapper => {
                "has tasks with an input folder or a packed output, which need a version with muster's current wrapper"
            }
            OldGlibc { needed: (major, minor), has } => {
                let has = match has {
                    Some((major, minor)) => format!("has {major}.{minor}"),
                    None => "reports none, so it has another C library or an old BOINC client".into(),
                };
                &format!("needs the C library glibc {major}.{minor} or newer; this computer {has}")
            }
            OtherDevice(None) => "has tasks that are for the CPU",
            OtherDevice(Some(GpuType::Any)) => "has tasks that need a GPU",
            OtherDevice(Some(GpuType::Only(resource))) if resource.is_generic() => {
                &format!("has tasks that need a coprocessor of type {resource}")
            }
            OtherDevice(Some(GpuType::Only(resource))) => &format!("has tasks that need an {resource}"),
            UnsuitedToShape => "has tasks that ask for another kind of device",
            PlanClass(unfit) => return unfit.fmt(f),
            TooFewDevices { resource, needed, has } => {
                let unit = if resource.is_cpu() { "cores".into() } else { format!("devices of type {resource}") };
                &format!("needs {needed} {unit} for each task; this computer can use {has}")
            }
            IdOutOfBounds => "has tasks whose id or batch id is outside the plan class's bounds",
            ClientLacksPlanClasses => "needs a newer BOINC client to use more than one core",
            ResourceDeclined => "your preferences for this project exclude this type of device",
            Unreliable => "has urgent tasks, which go only to computers with ten valid results in a row",
            Quota { allowed } => {
                &format!("has sent this computer its quota of {allowed} for today; valid results raise the quota")
            }
            Limit { allowed, of_app: true, .. } => {
                &format!("has reached its limit of tasks in progress ({allowed}) on this computer")
            }
            Limit { allowed, by_owner, .. } => {
                let source = if *by_owner { "your preferences" } else { "the project" };
                &format!("this computer has reached the limit of tasks in progress ({allowed}) set by {source}")
            }
            NotRequested => "runs on a device for which no work was requested",
            ClientVersion { lowest, highest, has } => {
                let bound = |word: &str, version: u32| format!("{word} {}", client_version_text(version));
                let bounds = [lowest.map(|min| bound("from", min)), highest.map(|max| bound("up to", max))];
                let bounds: Vec<_> = bounds.into_iter().flatten().collect();
                &format!("needs BOINC {}; this computer has {}", bounds.join(" "), client_version_text(*has))
            }

            Memory { needed, usable } => &format!(
                "needs {} of memory; this computer and its preferences allow {}",
                size_text(*needed),
                size_text(*usable)
            ),
            MemoryTaken { needed, free } => &format!(
                "needs {} of memory; this computer's other tasks leave {}",
                size_text(*needed),
                size_text(*free)
            ),
            Disk { needed, usable } => &format!(
                "needs {} of disk; this computer and its preferences allow {}",
                size_text(*needed),
                size_text(*usable)
            ),
            Bandwidth { needed, has } => {
                &format!("needs downloads of {}/s; this computer has {}/s", size_text(*needed), size_text(*has))
            }
            NoCreditYet => "has long tasks, which go only to computers that have earned credit",
            Deadline { needed_seconds, allowed_seconds } => &format!(
                "has tasks that are due in {}; with the work it already has, this computer would need {}",
                duration_text(*allowed_seconds),
                duration_text(*needed_seconds)
            ),
            WouldDelayOthers => "has tasks that would be late on this computer, or would make other tasks late",
            HasSibling { per_user: true } => {
                "has already sent you each of its waiting tasks; they need another volunteer"
            }
            HasSibling { per_user: false } => {
                "has already sent each of its waiting tasks to this computer; they need another computer"
            }
            SameComputer => {
                "has already sent its waiting tasks to this computer, possibly under another account; they need \
                 another computer"
            }
            SameNetwork { wait_seconds } => &format!(
                "has tasks that were sent to this network before; they wait up to {} for a computer elsewhere",
                duration_text(wait_seconds.ceil())
            ),
            NeedsProvenAccount => "has overdue tasks, which go first to accounts that have valid results",
            RestartsOften { run_seconds, session_seconds } => &format!(
                "has tasks that take {} and start over after a restart, so they go to computers that stay on for \
                 longer; this one has lately computed for {} between restarts",
                duration_text(*run_seconds),
                duration_text(*session_seconds)
            ),
            AwaitsPartner { wait_seconds } => &format!(
                "has tasks whose results must be compared with those of another platform or device; they wait up to {} \
                 for such a computer",
                duration_text(wait_seconds.ceil())
            ),
            NoPartner { allowed } => &format!(
                "gets other results on this platform or device than elsewhere, and no other active computer could \
                 confirm them; until one can, this computer gets {allowed} tasks a day"
            ),
            TooManyUnverified { allowed } => &format!(
                "could not confirm this account's latest results from this platform or device; until it can, the \
                 account starts {allowed} tasks a day"
            ),
            Contended => "the last tasks are being handed out; this computer will ask again shortly",
        };
        f.write_str(text)
    }
}
