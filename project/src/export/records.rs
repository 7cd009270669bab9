//! Writes the export's records. Users who may not be listed, and their hosts, are omitted.

use muster_db::{AppCredit, CreditHolder, ExportTotals, ExportedHost, KnownHost, TeamDetails, TeamListing};
use muster_model::{App, User, UserSettings};
use muster_protocol::request::{Coprocessor, HostProfile};
use muster_protocol::units::client_version_text;
use muster_protocol::xml::RecordWriter;
use muster_protocol::{AppId, Time};
use muster_validator::credit::CreditTotals;
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// BOINC's team type for a club, and its name for no particular country.
const CLUB_TEAM_TYPE: u32 = 1;
const NO_COUNTRY: &str = "International";
/// Caps the download speed, which a host reports and the parser does not bound from above.
const MAX_BYTES_PER_SECOND: f64 = 1e15;
const MILLISECONDS_PER_SECOND: f64 = 1e3;
/// Characters that XML does not allow, even in CDATA.
const NOT_XML: [char; 2] = ['\u{fffe}', '\u{ffff}'];

#[derive(Clone, Copy)]
pub(super) struct RecordFormatter<'a> {
    pub(super) options: muster_config::ExportConfig,
    pub(super) apps: &'a BTreeMap<AppId, App>,
    pub(super) now: Time,
}

type Xml<'x> = &'x mut RecordWriter;

impl RecordFormatter<'_> {
    pub(super) fn may_list(self, user: &UserSettings) -> bool {
        user.is_listed(&self.options)
    }

    pub(super) fn user<'x>(self, xml: Xml<'x>, user: &User) -> Xml<'x> {
        if !self.may_list(&user.settings) {
            return xml;
        }
        xml.line("<user>")
            .field("id", user.id)
            .field("name", &user.name)
            .field("create_time", user.created_at.unix_seconds());
        credit(xml, user.credit)
            .field("cpid", user.public_id())
            .field_if("country", Some(&user.settings.country).filter(|it| self.options.country && !it.is_empty()))
            .field_if("url", Some(&user.settings.url).filter(|it| self.options.url && !it.is_empty()))
            .field_if("teamid", user.team.as_ref().map(|team| team.id))
            .line("</user>")
    }

    pub(super) fn host<'x>(self, xml: Xml<'x>, exported: &ExportedHost, detail: bool) -> Xml<'x> {
        let ExportedHost { known: KnownHost { host, profile, state }, owner, turnaround } = exported;
        if !self.may_list(owner) {
            return xml;
        }
        let shows_owner = detail && owner.shows_hosts(&self.options);
        xml.line("<host>").field("id", host.id).field_if("userid", shows_owner.then_some(host.user));
        credit(xml, host.credit)
            .field("p_vendor", &profile.cpu_vendor)
            .field("p_model", &profile.cpu_model)
            .field("os_name", &profile.os_name)
            .field("os_version", &profile.os_version)
            .markup("misc", &format!("<![CDATA[{}]]>", misc(profile)));
        if detail {
            xml.field("create_time", host.created_at.unix_seconds())
                .field("rpc_time", host.contacted_at.unix_seconds())
                .field("timezone", profile.extras.timezone)
                .field("ncpus", profile.cores)
                .real("p_fpops", profile.flops)
                .real("p_iops", profile.extras.integer_speed as f64)
                .real("p_membw", profile.extras.memory_speed as f64)
                .real("m_nbytes", profile.memory as f64)
                .real("m_cache", profile.extras.cache as f64)
                .real("m_swap", profile.extras.swap as f64)
                .real("d_total", state.disk_total as f64)
                .real("d_free", state.disk_free as f64)
                .real("n_bwup", state.upload_speed as f64)
                .real("n_bwdown", state.download_speed.min(MAX_BYTES_PER_SECOND))
                .real("avg_turnaround", *turnaround)
                .real("credit_per_cpu_sec", 0.0)
                .field("host_cpid", &host.fingerprint.cpid);
        }
        xml.line("</host>")
    }

    /// Writes a team without its members or closing tag. A founder who may not be listed is written as user 0.
    pub(super) fn team_head<'x>(
        self,
        xml: Xml<'x>,
        team: &TeamListing,
        founder: Option<(String, UserSettings)>,
    ) -> Xml<'x> {
        let founder = founder.filter(|(_, settings)| self.may_list(settings)).map(|(name, _)| name);
        let TeamDetails { url, country, kind, .. } = &team.details;
        xml.line("<team>")
            .field("id", team.team.id)
            .field("type", kind.unwrap_or(CLUB_TEAM_TYPE))
            .field("name", &team.team.name);
        credit(xml.field("userid", founder.as_ref().map_or(0, |_| team.founder.0)), team.credit)
            .field_if("founder_name", founder)
            .field("create_time", team.created_at.unix_seconds())
            .field_if("url", Some(url).filter(|url| !url.is_empty()))
            .field_if("description", Some(&team.description).filter(|text| !text.is_empty()))
            .field("country", if country.is_empty() { NO_COUNTRY } else { country })
    }

    /// Writes one app's credit. App names contain nothing that needs escaping.
    pub(super) fn app_credit<'x>(self, xml: Xml<'x>, credit: &AppCredit) -> Xml<'x> {
        xml.line(format_args!("  <subproject name=\"{}\">", self.apps.get(&credit.app).map_or("", |app| &app.name)))
            .field("workunits", credit.instances)
            .real("credit", credit.totals.total)
            .real("expavg_credit", credit.totals.recent_at(self.now))
            .line("  </subproject>")
    }

    pub(super) fn summary<'x>(self, xml: Xml<'x>, totals: &ExportTotals) -> Xml<'x> {
        xml.line("<tables>").field("update_time", self.now.unix_seconds());
        if self.options.credit_by_app {
            xml.line("  <credit_by_app/>");
        }
        for (name, count) in [
            ("nusers_total", totals.users),
            ("nteams_total", totals.teams),
            ("nhosts_total", totals.hosts),
            ("nusers_deleted_total", totals.erased_users),
            ("nhosts_deleted_total", totals.erased_hosts),
        ] {
            xml.field_if(name, Some(count).filter(|&count| count > 0));
        }
        xml.field_if("total_credit", (totals.credit > 0.0).then(|| format!("{:.6}", totals.credit)))
            .line("  <applications>");
        for app in self.apps.values() {
            xml.line("  <application>").field("name", app.title()).line("  </application>");
        }
        xml.line("  </applications>").line("  <badges>").line("  </badges>").line("</tables>")
    }
}

/// Writes the record that tells statistics sites of a deleted user or host.
pub(super) fn deleted<'x>(xml: Xml<'x>, holder: CreditHolder, id: i64, cpid: &str) -> Xml<'x> {
    let kind = holder.name();
    let field = if holder == CreditHolder::Host { "host_cpid" } else { "cpid" };
    xml.line(format_args!("<{kind}>")).field("id", id).field(field, cpid).line(format_args!("</{kind}>"))
}

/// Writes the credit fields. Readers decay the recent credit themselves, using `expavg_time`.
fn credit(xml: Xml<'_>, totals: CreditTotals) -> Xml<'_> {
    xml.real("total_credit", totals.total)
        .real("expavg_credit", totals.recent)
        .real("expavg_time", totals.updated_at.0 as f64 / MILLISECONDS_PER_SECOND)
}

/// Returns the host's `<misc>` JSON, escaped so that it cannot end its CDATA or look like markup to a line-based
/// reader.
fn misc(profile: &HostProfile) -> String {
    let mut misc = json!({"client_version": client_version_text(profile.client_version)});
    if !profile.coprocessors.is_empty() {
        misc["gpus"] = profile.coprocessors.iter().map(gpu).collect();
    }
    if !profile.docker_version.is_empty() {
        misc["docker"] = json!({"version": profile.docker_version});
    }
    if !profile.virtualbox_version.is_empty() {
        misc["vbox"] =
            json!({"version": profile.virtualbox_version, "hw_accel_enabled": !profile.vm_extensions_disabled});
    }
    format!("{misc:#}").replace('<', "\\u003c").replace('>', "\\u003e").replace(NOT_XML, "")
}

fn gpu(device: &Coprocessor) -> Value {
    let opencl = device.opencl.as_ref();
    let memory = device.memory.max(opencl.map_or(0, |it| it.memory));
    let mut gpu = json!({"type": device.resource.name().trim_end_matches("_gpu"), "model": device.model, "count": device.count, "ram_mb": memory >> 20});
    for (key, version) in
        [("driver_version", device.cuda.driver), ("opencl_version", opencl.map_or(0, |it| it.version))]
    {
        if version > 0 {
            gpu[key] = version.to_string().into();
        }
    }
    gpu
}
