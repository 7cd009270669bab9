//! The scheduler's reply.

mod render;

pub use render::Site;

use crate::files::{Layout, Package, Particulars};
use crate::{HostId, Time, UserId, VersionNumber};
use std::sync::Arc;
use std::time::Duration;

#[derive(Debug, Default)]
pub struct Reply {
    /// Absent when the request was turned away before its account was known.
    pub visitor: Option<Visitor>,
    pub messages: Vec<Message>,
    /// The client makes no request of its own accord for this long.
    pub request_delay: Duration,
    /// The client calls again after this long, even with nothing to do.
    pub next_call: Duration,
    pub project_is_down: bool,
    pub send_code_sign_key: bool,
    pub acks: Vec<String>,
    pub aborts: Vec<Abort>,
    pub tasks: Vec<Task>,
}

#[derive(Debug)]
pub struct Visitor {
    pub user: UserId,
    pub user_name: String,
    pub email: String,
    pub cross_project_id: String,
    pub user_standing: Standing,
    pub host_standing: Standing,
    /// Set only when the id changes, because receiving one resets the client's sequence number.
    pub new_host_id: Option<HostId>,
}

#[derive(Debug)]
pub struct Standing {
    pub created_at: Time,
    pub total_credit: f64,
    pub recent_credit: f64,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Message {
    /// A notice pops up; anything else only reaches the client's log.
    pub notice: bool,
    pub text: String,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Abort {
    pub name: String,
    pub even_if_started: bool,
}

/// An app version as clients know it.
#[derive(Debug, PartialEq, Eq)]
pub struct Build {
    pub app: String,
    pub number: VersionNumber,
    pub platform: String,
    pub package: Package,
}

#[derive(Debug)]
pub struct Task {
    pub job_name: String,
    pub instance: u32,
    pub upload_token: i64,
    pub deadline: Time,
    pub build: Arc<Build>,
    /// The speed from which the client derives its estimate and its time limit.
    pub flops: f64,
    pub fpops_estimate: f64,
    pub fpops_bound: f64,
    pub memory: u64,
    pub disk: u64,
    pub layout: Arc<Layout>,
    pub particulars: Arc<Particulars>,
}

impl Reply {
    /// Serves nothing, says why, and keeps the client away for `delay`.
    pub fn turned_away(message: Message, delay: Duration) -> Reply {
        Reply { messages: vec![message], request_delay: delay, ..Reply::default() }
    }
}

impl Message {
    pub fn log(text: impl Into<String>) -> Message {
        Message { notice: false, text: text.into() }
    }

    pub fn notice(text: impl Into<String>) -> Message {
        Message { notice: true, text: text.into() }
    }
}
