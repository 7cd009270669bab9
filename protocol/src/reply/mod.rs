//! The scheduler's reply.

mod instances;
mod render;

pub use render::ReplyContext;

use crate::files::{JobPayload, Layout, Package};
use crate::{HostId, Resource, TeamId, Time, UserId, VersionNumber};
use std::sync::Arc;
use std::time::Duration;

#[derive(Debug, Default)]
pub struct SchedulerReply {
    /// `None` if the request was refused before its account was known.
    pub account: Option<ReplyAccount>,
    pub messages: Vec<Message>,
    /// The client makes no request of its own accord for this long.
    pub request_delay: Duration,
    /// The client calls again after this long, even with nothing to do.
    pub next_rpc_delay: Duration,
    pub project_is_down: bool,
    /// Includes the master URL in the reply. A client that is attached under another URL may then discard its work.
    pub send_master_url: bool,
    pub send_code_sign_key: bool,
    /// The names of the instances whose reports are acknowledged.
    pub acks: Vec<String>,
    pub aborts: Vec<Abort>,
    pub instances: Vec<SentInstance>,
    /// The client's version, because older clients know some elements by other names.
    pub client_version: u32,
    /// Elements that switch on a behaviour of the client for as long as replies repeat them.
    pub flags: Vec<&'static str>,
    /// The client stops asking for work for these resources.
    pub resources_without_apps: Vec<Resource>,
    pub acknowledge_trickles: bool,
    pub trickles: Vec<TrickleDown>,
}

#[derive(Debug)]
pub struct ReplyAccount {
    pub user: UserId,
    pub user_name: String,
    pub email: String,
    pub cross_project_id: String,
    pub team: Option<(TeamId, String)>,
    pub venue: String,
    /// The content of the root element. `computing_preferences` has the same form.
    pub project_preferences: Option<String>,
    pub computing_preferences: Option<String>,
    pub user_credit: CreditSummary,
    pub host_credit: CreditSummary,
    /// Set only when the id changes, because receiving one resets the client's sequence number.
    pub new_host_id: Option<HostId>,
}

#[derive(Debug)]
pub struct CreditSummary {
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

#[derive(Debug, PartialEq, Eq)]
pub struct TrickleDown {
    pub instance_name: String,
    pub sent_at: Time,
    pub text: String,
}

impl TrickleDown {
    const MAX_TEXT_BYTES: usize = 256 << 10;
    /// The client reads a message line by line, and takes a line with any of these tags for its own markup.
    const RESERVED_TAGS: [&str; 3] = ["</trickle_down>", "<result_name>", "<time>"];

    /// Fails if the message could not reach its instance unchanged.
    pub fn check(&self, is_enabled: bool) -> Result<(), String> {
        if !is_enabled {
            Err("messages are delivered only with <msg_to_host/> in config.xml; add that first".into())
        } else if self.text.len() > Self::MAX_TEXT_BYTES {
            Err("a message must not be larger than 256 KiB".into())
        } else if Self::RESERVED_TAGS.iter().any(|tag| self.text.contains(tag)) {
            Err(format!("a message cannot hold any of {}", Self::RESERVED_TAGS.join(" ")))
        } else {
            Ok(())
        }
    }
}

/// An app version as one host is to run it.
#[derive(Clone, Debug, PartialEq)]
pub struct AppVersion {
    pub app: String,
    /// The app's name as volunteers see it.
    pub title: String,
    pub non_cpu_intensive: bool,
    pub fraction_done_exact: bool,
    pub number: VersionNumber,
    pub platform: String,
    pub plan_class: String,
    /// `None` if the volunteer supplies the program.
    pub package: Option<Arc<Package>>,
    pub cores: f64,
    /// How many threads the program is told to use.
    pub threads: u32,
    /// The coprocessor, and how many of its devices an instance uses.
    pub coprocessor: Option<(Resource, f64)>,
    pub gpu_memory: f64,
    pub arguments: String,
    /// The speed from which the client derives its estimate and its time limit.
    pub flops: f64,
}

#[derive(Debug)]
pub struct SentInstance {
    pub job_name: String,
    pub number: u32,
    pub upload_token: i64,
    pub deadline: Time,
    pub version: Arc<AppVersion>,
    pub fpops_estimate: f64,
    pub fpops_bound: f64,
    pub memory: u64,
    pub disk: u64,
    pub keywords: Vec<u32>,
    pub layout: Arc<Layout>,
    pub payload: Arc<JobPayload>,
    /// Set if this stands for a group. The other fields then describe the group as the client sees it.
    pub group: Option<SentGroup>,
}

#[derive(Debug)]
pub struct SentGroup {
    pub command_line: String,
    pub members: Vec<Arc<JobPayload>>,
}

impl SchedulerReply {
    /// Makes a reply that only carries `message`, and tells the client to wait for `delay`.
    pub fn refusal(message: Message, delay: Duration) -> SchedulerReply {
        SchedulerReply { messages: vec![message], request_delay: delay, ..SchedulerReply::default() }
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
