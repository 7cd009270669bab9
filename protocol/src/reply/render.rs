//! Writes a reply in the form that the client's parser accepts.

use super::instances::InstanceWriter;
use super::{CreditSummary, ReplyAccount, SchedulerReply, TrickleDown};
use crate::certificate::UploadKey;
use crate::text::without_markup;
use crate::xml::{MAX_MESSAGE_BYTES, XmlWriter, shorten_escaped};
use crate::{MasterUrl, md5_hex};

/// The BOINC release whose behaviour clients may count on.
const SCHEDULER_VERSION: u32 = 803;
/// The client keeps this many bytes of a user's or a team's name.
const MAX_NAME_BYTES: usize = 255;
const NOTICE_POLL_INTERVAL_SECONDS: u32 = 6 * 3600;

/// The first client versions that know `dont_use_dcf`, `no_rsc_apps` and the priority `notice`. 70_028 is 7.0.28.
const MIN_CLIENT_FOR_DONT_USE_DCF: u32 = 70_028;
const MIN_CLIENT_FOR_NO_RSC_APPS: u32 = 70_040;
const MIN_CLIENT_FOR_NOTICES: u32 = 61_101;

/// The project's name, URLs and keys, which are the same for every reply.
pub struct ReplyContext<'a> {
    pub master_url: &'a MasterUrl,
    pub name: &'a str,
    pub upload_url: &'a str,
    /// The URL of the `download` folder, without a final slash.
    pub download_url: &'a str,
    pub code_sign_key: &'a str,
    /// `None` if upload certificates are turned off.
    pub upload_key: Option<&'a UploadKey>,
}

impl SchedulerReply {
    pub fn render(&self, context: &ReplyContext<'_>) -> String {
        XmlWriter::document("scheduler_reply", |xml| {
            xml.leaf("scheduler_version", SCHEDULER_VERSION);
            if self.send_master_url {
                xml.leaf("master_url", context.master_url);
            }
            // The client stores this name unescaped.
            xml.leaf("project_name", without_markup(context.name))
                .flag("dont_use_dcf", self.client_version >= MIN_CLIENT_FOR_DONT_USE_DCF)
                .flag("message_ack", self.acknowledge_trickles)
                .flag("project_is_down", self.project_is_down);
            for (name, delay) in [("request_delay", self.request_delay), ("next_rpc_delay", self.next_rpc_delay)] {
                if !delay.is_zero() {
                    xml.leaf(name, delay.as_secs_f64());
                }
            }
            for message in &self.messages {
                let priority = match (message.notice, self.client_version) {
                    (false, _) => r#" priority="low""#,
                    (true, 1..MIN_CLIENT_FOR_NOTICES) => r#" priority="high""#,
                    (true, _) => r#" priority="notice""#,
                };
                xml.leaf_with("message", priority, shorten_escaped(&message.text, MAX_MESSAGE_BYTES));
            }
            for flag in &self.flags {
                xml.flag(flag, true);
            }
            for resource in &self.resources_without_apps {
                xml.leaf("no_rsc_apps", resource.wire_name(self.client_version));
                if self.client_version < MIN_CLIENT_FOR_NO_RSC_APPS
                    && let Some(flag) = resource.legacy_no_apps_flag()
                {
                    xml.leaf(flag, 1);
                }
            }
            for TrickleDown { instance_name, sent_at, text } in &self.trickles {
                let head =
                    format!("<result_name>{instance_name}</result_name>\n<time>{}</time>", sent_at.unix_seconds());
                xml.verbatim("trickle_down", &format!("{head}\n{text}"));
            }
            if let Some(account) = &self.account {
                write_account(xml, account);
                write_links(xml, context.master_url, account);
            }
            if self.send_code_sign_key {
                xml.block("code_sign_key", context.code_sign_key);
            }
            let acks = self.acks.iter().map(|name| ("result_ack", name));
            let aborts = self.aborts.iter().map(|abort| match abort.even_if_started {
                true => ("result_abort", &abort.name),
                false => ("result_abort_if_not_started", &abort.name),
            });
            for (kind, name) in acks.chain(aborts) {
                xml.element(kind, |xml| _ = xml.leaf("name", name));
            }
            let mut writer = InstanceWriter::new(context, self.client_version);
            for instance in &self.instances {
                writer.write(xml, instance);
            }
        })
    }
}

/// Writes BOINC Manager's buttons and the notices feed. The client forgets any that a reply leaves out.
fn write_links(xml: &mut XmlWriter, url: &MasterUrl, account: &ReplyAccount) {
    let team = account.team.as_ref().map(|(id, _)| format!("teams/{id}"));
    let links = [("Your account", "home"), ("Your computers", "computers"), ("Your preferences", "preferences")];
    xml.element("gui_urls", |xml| {
        for (name, route) in links.into_iter().chain(team.as_deref().map(|route| ("Your team", route))) {
            xml.element("gui_url", |xml| _ = xml.leaf("name", name).leaf("url", format_args!("{url}{route}")));
        }
    });
    xml.element("rss_feeds", |xml| {
        xml.element("rss_feed", |xml| {
            xml.leaf("url", format_args!("{url}notices.php")).leaf("poll_interval", NOTICE_POLL_INTERVAL_SECONDS);
        });
    });
}

fn write_account(xml: &mut XmlWriter, account: &ReplyAccount) {
    xml.leaf("userid", account.user)
        .leaf("user_name", shorten_escaped(&account.user_name, MAX_NAME_BYTES))
        .leaf("email_hash", md5_hex(&account.email))
        .leaf("cross_project_id", &account.cross_project_id)
        .leaf("external_cpid", md5_hex([&account.cross_project_id[..], &account.email].concat()));
    let mut write_credit = |[total, recent, created]: [&str; 3], credit: &CreditSummary| {
        xml.leaf(total, format_args!("{:.6}", credit.total_credit))
            .leaf(recent, format_args!("{:.6}", credit.recent_credit))
            .leaf(created, credit.created_at.unix_seconds());
    };
    write_credit(["user_total_credit", "user_expavg_credit", "user_create_time"], &account.user_credit);
    write_credit(["host_total_credit", "host_expavg_credit", "host_create_time"], &account.host_credit);
    let (team, team_name) = account.team.as_ref().map_or((0, ""), |(id, name)| (id.0, name));
    let team_name = shorten_escaped(team_name, MAX_NAME_BYTES);
    xml.leaf("teamid", team).leaf("team_name", team_name).leaf("host_venue", &account.venue);
    if let Some(preferences) = &account.project_preferences {
        xml.verbatim("project_preferences", preferences);
    }
    if let Some(preferences) = &account.computing_preferences {
        xml.verbatim("global_preferences", preferences);
    }
    xml.leaves("hostid", account.new_host_id);
}
