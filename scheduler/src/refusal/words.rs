//! Words refusals for volunteers and admins.

use super::{Nearness, Reason, Refusal};
use muster_protocol::units::{client_text, size_text, span_text};
use muster_validator::GpuType;
use std::fmt;

impl Refusal {
    /// Returns the refusal as a whole clause, with `app` as its subject if it needs one.
    pub fn about(&self, app: &str) -> String {
        if self.is_about_host() { self.to_string() } else { format!("{app} {self}") }
    }

    /// Whether the refusal's text is a whole clause. The text of other refusals follows an app's name.
    pub(super) fn is_about_host(&self) -> bool {
        use Refusal::*;
        self.nearness() == Nearness::ShutOut
            || matches!(self, AccountLimit { .. } | AccountQuota { .. })
            || matches!(self, Declined | Contended | ReplyFull | NothingThatFits | Limit { of_app: false, .. })
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.resource {
            Some(resource) => write!(f, "No tasks for the {resource}: ")?,
            None => f.write_str("No tasks: ")?,
        }
        write!(f, "{}.", self.refusal.about(self.app.as_deref().unwrap_or("the project")))
    }
}

/// Writes the refusal as a clause without a final full stop.
impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use Refusal::*;
        let text: &str = match self {
            Closed => "the project is not sending any just now",
            Ended => "the project has ended",
            Banned => "the project's admin has blocked this computer",
            BannedSystem { name } => &format!("the project does not use the system {name}"),
            BannedProcessor { name } => &format!("the project does not use the processor {name}"),
            OldClient { needed, has } => {
                &format!("the project needs BOINC {}; this computer has {}", client_text(*needed), client_text(*has))
            }
            UnknownPlatform { platform } => &format!("the project does not know the platform {platform}"),
            UnservedPlatform { platform } => &format!("the project has no program for the platform {platform}"),
            ForeignSigningKey => {
                "this computer holds a code signing key that is not this project's; remove the project and add it again"
            }
            // Clients from 8.0 on look for the words "too recent".
            TooSoon { wait_seconds } => {
                &format!("the last request is too recent; wait {}", span_text(wait_seconds.ceil()))
            }
            OwnJobsOnly => "this account runs only tasks that are meant for it, and none is waiting",
            HoldsExclusive => "this computer has a task that needs all of it, and gets more once that is reported",
            Reserved => {
                "this computer is next in line for a task that needs all of it, and gets that once its other tasks are done"
            }
            NothingQueued => "has no tasks waiting",
            NothingThatFits => "none of the waiting tasks is for this computer",
            ReplyFull => "the other tasks of this reply leave no room for more",

            Deprecated => "is no longer in use",
            AppHeld => "is held by the project for now",
            DamagedFile { name } => &format!("waits for its file {name}, which is missing or damaged on the server"),
            NotSelected => "is not among the apps chosen in your preferences",
            Beta => "is in testing, and your preferences do not allow test work",
            Keyword { id } => &format!("has tasks with the keyword {id}, to which you said no"),
            OthersJobs => "has tasks that are meant for others",
            AssignmentOff { option } => &format!("has tasks that wait for <{option}> in config.xml"),
            SlowTurnaround => "has urgent tasks, which go only to computers that return them quickly",
            NoRedundancyClass => "compares results among like computers, and knows no class for this one",
            OtherRedundancyClass => "has tasks that are bound to another class of computer",
            NoOwnProgramsAllowed => "compares results of one version, so it cannot use the programs in app_info.xml",
            AlreadyHasOne => "sends each computer one task, and this one has had it",
            BatchHeld => "has tasks that are on hold, with urgency 0",
            OtherHostClass => "has tasks that are meant for another kind of computer",
            SpreadFull { had } => {
                &format!("has tasks that are spread over several computers; this one has had its {had}")
            }
            ShareLimit { name, allowed } => &format!("has tasks whose submitter is at the limit {name} = {allowed}"),
            NotEmpty => "has tasks that need a whole computer, and this one has others to do",
            AccountLimit { allowed, valid } => &format!(
                "this account may hold {allowed} at a time, and its computers do; it has {valid} valid so far, and each \
                 valid result raises the limit by one"
            ),
            AccountQuota { allowed } => {
                &format!("this account has been sent its quota of {allowed} for today; valid results raise the quota")
            }

            NoPlatform { platform } => &format!("has no version for the platform {platform}"),
            NoVersionForResource { needs } if needs.is_empty() => "has no version for it",
            NoVersionForResource { needs } => {
                let needs: Vec<_> = needs.iter().map(ToString::to_string).collect();
                &format!("needs a device that this computer lacks: {}", needs.join(" or "))
            }
            NoOwnVersion => "has no usable version in app_info.xml",
            CommittedElsewhere => "has tasks that are bound to a version that this computer cannot use",
            Retired => "has a newer version, or has deprecated this one",
            Paused => "has tasks that are paused, because their first results all failed or disagreed",
            Pinned { number } => &format!("has tasks that need its version {number}, which this computer cannot use"),
            Needs64Bits { memory } => &format!("needs a 64-bit program for its tasks of {}", size_text(*memory)),
            NeedsWrapper => "has tasks that only a wrapped version can run",
            OtherDevice(None) => "has tasks that are for the CPU",
            OtherDevice(Some(GpuType::Any)) => "has tasks that need a GPU",
            OtherDevice(Some(GpuType::Only(it))) if it.is_generic() => {
                &format!("has tasks that need a coprocessor of type {it}")
            }
            OtherDevice(Some(GpuType::Only(it))) => &format!("has tasks that need an {it}"),
            OtherShape => "has tasks that ask for another kind of device",
            Class(unfit) => return unfit.fmt(f),
            TooFewDevices { resource, needed, has } => {
                let unit = if resource.is_cpu() { "cores".into() } else { format!("of the {resource}") };
                &format!("needs {needed} {unit} for each task; this computer can use {has}")
            }
            OutOfBounds => "has tasks whose numbers are outside the plan class's bounds",
            ClientLacksPlanClasses => "needs a newer BOINC client to use more than one core",
            Declined => "your preferences for this project rule it out",
            Unreliable => "has urgent tasks, which go only to computers with ten valid results in a row",
            Quota { allowed } => {
                &format!("has sent this computer its quota of {allowed} for today; valid results raise the quota")
            }
            Limit { allowed, of_app: true, .. } => {
                &format!("lets a computer hold {allowed} at a time, and this one does")
            }
            Limit { allowed, by_owner, .. } => {
                let whose = if *by_owner { "your preferences allow" } else { "the project allows" };
                &format!("this computer holds the {allowed} at a time that {whose}")
            }
            NotRequested => "runs on a device for which no work was asked",
            ClientVersion { lowest, highest, has } => {
                let bounds = [("from", lowest), ("up to", highest)];
                let bounds =
                    bounds.iter().filter_map(|(word, bound)| Some(format!("{word} {}", client_text((**bound)?))));
                &format!(
                    "needs BOINC {}; this computer has {}",
                    bounds.collect::<Vec<_>>().join(" "),
                    client_text(*has)
                )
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
                span_text(*allowed_seconds),
                span_text(*needed_seconds)
            ),
            WouldDelayOthers => "has tasks that would be late here, or make others late",
            HasSibling { per_user: true } => {
                "has sent you each of its waiting tasks before; they need another volunteer"
            }
            HasSibling { per_user: false } => {
                "has sent each of its waiting tasks here before; they need another computer"
            }
            SameComputer => {
                "has sent its waiting tasks to this computer before, also under another account; they need another computer"
            }
            SameNetwork { wait_seconds } => &format!(
                "has tasks that were sent to this network before; they wait up to {} for a computer elsewhere",
                span_text(wait_seconds.ceil())
            ),
            LeftToProven => "has overdue tasks, which go first to accounts that have valid results",
            Contended => "the last tasks are being handed out; this computer will ask again shortly",
        };
        f.write_str(text)
    }
}
