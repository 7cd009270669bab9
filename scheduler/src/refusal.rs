//! Why a host gets no work, with the numbers that decided it.

use muster_protocol::reply::Message;
use muster_protocol::units::{size_text, span_text};
use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    ForeignSigningKey,
    TooSoon {
        wait_seconds: f64,
    },
    NoVersion {
        app: String,
        platform: String,
        only_unwrapped: bool,
    },
    Memory {
        app: String,
        needed: u64,
        usable: u64,
    },
    Disk {
        app: String,
        needed: u64,
        usable: u64,
    },
    Deadline {
        app: String,
        needed_seconds: f64,
        allowed_seconds: f64,
    },
    HasSibling {
        app: String,
        per_user: bool,
    },
    /// Another server holds the jobs that are left, and may not use them.
    Contended,
    NothingQueued,
}

impl Refusal {
    /// What the volunteer can put right is a notice.
    pub(crate) fn message(&self) -> Message {
        let notice = matches!(self, Self::ForeignSigningKey | Self::Memory { .. } | Self::Disk { .. });
        Message { notice, text: self.to_string() }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ForeignSigningKey => f.write_str(
                "This computer holds a code signing key that is not this project's. \
                 Remove the project and add it again.",
            ),
            // Clients from 8.0 on look for the words "too recent".
            Self::TooSoon { wait_seconds } => {
                write!(
                    f,
                    "The last request is too recent; new tasks can be sent in {}.",
                    span_text(wait_seconds.ceil())
                )
            }
            Self::NoVersion { app, platform, only_unwrapped } => {
                let kind = if *only_unwrapped { "version that can run its waiting tasks" } else { "version" };
                write!(f, "{app} has no {kind} for this computer's platform, {platform}.")
            }
            Self::Memory { app, needed, usable } => write!(
                f,
                "{app} needs {} of memory; this computer and its preferences allow {}.",
                size_text(*needed),
                size_text(*usable)
            ),
            Self::Disk { app, needed, usable } => write!(
                f,
                "{app} needs {} of disk; this computer and its preferences allow {}.",
                size_text(*needed),
                size_text(*usable)
            ),
            Self::Deadline { app, needed_seconds, allowed_seconds } => write!(
                f,
                "A task of {app} is due in {}; with the work it already has, this computer would need {}.",
                span_text(*allowed_seconds),
                span_text(*needed_seconds)
            ),
            Self::HasSibling { app, per_user } => {
                let (you, other) = if *per_user { ("your account", "volunteer") } else { ("this computer", "one") };
                write!(f, "Every waiting task of {app} has been sent to {you} before, and now needs another {other}.")
            }
            Self::Contended => {
                f.write_str("The last tasks are being handed out; this computer will ask again shortly.")
            }
            Self::NothingQueued => f.write_str("The project has no tasks waiting."),
        }
    }
}
