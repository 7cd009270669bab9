//! Reads the whole of `config.xml`. An absent option has the same default as in BOINC.

use crate::daemons::{Daemon, LISTS};
use crate::element::ConfigElement;
use crate::options::OptionReader;
use crate::{
    CapacityConfig, Diagnostics, DispatchConfig, ExportConfig, FairShareConfig, HostFilterConfig, LoggingConfig,
    MaintenanceConfig, ReliabilityConfig, ResourceConfig, SiteConfig,
};
use muster_protocol::MasterUrl;
use std::time::Duration;

/// These options tune BOINC's processes and job cache, which muster does not have.
const IGNORED_OPTIONS: &[&str] = &[
    "cache_md5_info",
    "feeder_query_size",
    "hr_allocate_slots",
    "job_size_matching",
    "nowork_skip",
    "reliable_max_error_rate",
    "sched_lockfile_dir",
    "shmem_key",
    "shmem_work_items",
];
const WEB_SIGN_UP_OPTIONS: [&str; 2] = ["disable_web_account_creation", "no_web_account_creation"];
const BOINC_LOCATION_OPTIONS: [&str; 8] =
    ["db_host", "db_name", "db_user", "db_passwd", "app_dir", "key_dir", "log_dir", "upload_dir"];

const CLIENT_FLAGS: [&str; 4] = ["ended", "non_cpu_intensive", "strict_memory_bound", "verify_files_on_app_start"];

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub master_url: MasterUrl,
    pub name: String,
    pub database_url: Option<String>,
    pub storage_url: Option<String>,
    pub download_url: Option<String>,
    pub upload_url: Option<String>,
    /// The folder where work generators write inputs, relative to the project's folder.
    pub download_folder: String,
    /// How many subfolders of `download_folder` the inputs are spread over.
    pub fanout: u32,
    pub default_quorum: u32,

    /// Whether instances carry a signed permission to upload each output.
    pub issue_certificates: bool,
    pub require_certificates: bool,

    /// `None` lets the scheduler choose, and zero asks for no call.
    pub next_rpc_delay: Option<Duration>,
    pub maintenance_delay: Duration,
    /// Elements that every reply passes on to the client.
    pub client_flags: Vec<&'static str>,
    pub send_trickles_down: bool,

    pub site: SiteConfig,
    pub capacity: CapacityConfig,
    pub host_filter: HostFilterConfig,
    pub dispatch: DispatchConfig,
    pub reliability: ReliabilityConfig,
    pub logging: LoggingConfig,
    pub resources: ResourceConfig,
    pub sharing: FairShareConfig,
    pub maintenance: MaintenanceConfig,
    pub export: ExportConfig,
    pub daemons: Vec<Daemon>,

    pub grace_period: Duration,
    pub max_reports: Option<usize>,
    pub keep_success_stderr: bool,
}

impl Config {
    /// The address below which clients find programs and inputs.
    pub fn download_base(&self) -> String {
        self.download_url.clone().unwrap_or_else(|| self.master_url.join("download"))
    }

    pub fn read(text: &str, diagnostics: &mut Diagnostics) -> Option<Config> {
        let text = crate::maintenance::without_starter_period(text, diagnostics);
        let top = &ConfigElement::read_inside(&text, "boinc", diagnostics)?;
        let section = only_section(top, diagnostics)?;
        let lists = LISTS.map(|(list, _)| list);
        for other in top.children.iter().filter(|child| child.name != "config" && !lists.contains(&child.name.as_str()))
        {
            let problem = format!("<{}> is outside <config>, and muster does not act on it", other.name);
            let fix = crate::closest_match(&other.name, lists).map(|list| format!("did you mean <{list}>?"));
            let fix = fix.unwrap_or("remove it, or move it inside if it is an option".into());
            diagnostics.warning(other.line, problem, fix);
        }
        let mut options = OptionReader::new(section, diagnostics);
        let config = Config::from_options(&mut options);
        // `<host>` is accepted here but read with the daemons, where it only says which of them may run on any server.
        options.take("host");
        options.warn_of_ignored(&["max_jobs_in_progress"], &format!("move it to {}", crate::LIMITS_FILE));
        options.warn_of_ignored(&WEB_SIGN_UP_OPTIONS, "remove it; <invitation_required> limits who signs up");
        options.warn_of_ignored(
            &BOINC_LOCATION_OPTIONS,
            "keep it while BOINC or `muster import` reads this file, and then remove it",
        );
        options.warn_of_unknown(IGNORED_OPTIONS);
        let daemons = Daemon::read_lists(top, diagnostics);
        Some(Config { daemons, ..config? })
    }

    fn from_options(options: &mut OptionReader<'_, '_>) -> Option<Config> {
        let master_url = read_master_url(options);
        let grace_hours = options.number("grace_period_hours", 0.0..=8760.0).unwrap_or(0.0);
        let report_limits = ["report_max", "max_results_accepted"].map(|name| options.count(name, 0..=u32::MAX));
        let issue_certificates = !options.flag("dont_generate_upload_certificates");
        let require_certificates = !options.flag("ignore_upload_certificates");
        if require_certificates && !issue_certificates {
            let line = options.section.child("dont_generate_upload_certificates").map_or(0, |option| option.line);
            let problem = "tasks would carry no upload certificate, yet every upload would need one";
            options.diagnostics.error(line, problem, "remove this option, or add <ignore_upload_certificates/>");
        }
        Some(Config {
            name: options.text("long_name").unwrap_or_else(|| "muster project".into()),
            database_url: options.text("database_url"),
            storage_url: options.text("storage_url"),
            download_url: options.web_address("download_url").map(|url| url.trim_end_matches('/').into()),
            upload_url: options.web_address("upload_url"),
            download_folder: options.text("download_dir").unwrap_or_else(|| "download".into()),
            // Every project that BOINC creates has a fanout of 1024.
            fanout: options.count("uldl_dir_fanout", 0..=u32::MAX).unwrap_or(1024),
            default_quorum: options.count("default_quorum", 1..=100).unwrap_or(2),
            issue_certificates,
            require_certificates,
            next_rpc_delay: options.seconds("next_rpc_delay"),
            maintenance_delay: options.seconds("maintenance_delay").unwrap_or(Duration::from_secs(3600)),
            client_flags: CLIENT_FLAGS.into_iter().filter(|name| options.flag(name)).collect(),
            send_trickles_down: options.flag("msg_to_host"),
            site: SiteConfig::read(options),
            capacity: CapacityConfig::read(options),
            host_filter: HostFilterConfig::read(options),
            dispatch: DispatchConfig::read(options),
            reliability: ReliabilityConfig::read(options),
            logging: LoggingConfig::read(options),
            resources: ResourceConfig::read(options),
            sharing: FairShareConfig::read(options),
            maintenance: MaintenanceConfig::read(options),
            export: ExportConfig::read(options),
            daemons: Vec::new(),
            grace_period: options
                .seconds("report_grace_period")
                .unwrap_or(Duration::from_secs_f64(grace_hours * 3600.0)),
            max_reports: report_limits.into_iter().flatten().filter(|&limit| limit > 0).min().map(|n| n as usize),
            keep_success_stderr: !options.flag("dont_store_success_stderr"),
            master_url: master_url?,
        })
    }
}

fn only_section<'a>(top: &'a ConfigElement, diagnostics: &mut Diagnostics) -> Option<&'a ConfigElement> {
    let mut sections = top.children.iter().filter(|child| child.name == "config");
    let first = sections.next();
    if let Some(second) = sections.next() {
        diagnostics.error(second.line, "this is a second <config>", "move its options into the first");
    } else if first.is_none() {
        match top.children.iter().find(|child| crate::closest_match(&child.name, ["config"]).is_some()) {
            Some(near) => diagnostics.error(
                near.line,
                format!("the file has <{}> but no <config>", near.name),
                "did you mean <config>?",
            ),
            None => diagnostics.error(
                0,
                "the file has no <config>, so it is at most a fragment of a config.xml",
                "merge it into a complete config.xml, with the options inside <boinc><config> ... </config></boinc>",
            ),
        }
    }
    first
}

fn read_master_url(options: &mut OptionReader<'_, '_>) -> Option<MasterUrl> {
    let Some(option) = options.take("master_url") else {
        let problem = "<master_url> is missing";
        options.diagnostics.error(options.section.line, problem, "add the address that clients attach to");
        return None;
    };
    option.check_value(options.diagnostics);
    let parsed = option.text().parse::<MasterUrl>();
    parsed.map_err(|error| options.diagnostics.error(option.line, "<master_url> is unusable", error.to_string())).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(options: &str) -> (Option<Config>, Vec<String>) {
        let text = format!("<boinc>\n<config>\n<master_url>http://a.b/</master_url>\n{options}\n</config>\n</boinc>");
        let mut diagnostics = Diagnostics::new("config.xml".into());
        let config = Config::read(&text, &mut diagnostics);
        (config.filter(|_| !diagnostics.has_errors()), diagnostics.iter().map(ToString::to_string).collect())
    }

    #[test]
    fn absent_options_mean_what_they_mean_to_boinc() {
        let config = read("").0.unwrap();
        assert!(
            !config.dispatch.one_per_user
                && !config.dispatch.resend_lost
                && !config.dispatch.send_aborts
                && config.require_certificates
        );
        assert_eq!(
            (config.dispatch.max_per_reply_per_core, config.dispatch.max_cores, config.dispatch.disk_reserve),
            (10, 64, 1 << 30)
        );
    }

    #[test]
    fn flags_may_be_empty_or_numbers() {
        let config = read("<send_result_abort/><resend_lost_results> 1 </resend_lost_results>").0.unwrap();
        assert!(config.dispatch.send_aborts && config.dispatch.resend_lost);
        assert!(!read("<send_result_abort>0</send_result_abort>").0.unwrap().dispatch.send_aborts);
    }

    #[test]
    fn a_bad_value_names_its_line_and_the_fix() {
        let (config, diagnostics) = read("\n<send_result_abort>true</send_result_abort>");
        assert_eq!(config, None);
        assert_eq!(diagnostics, ["config.xml:5: <send_result_abort> cannot be \"true\"; write 1 for on or 0 for off"]);
    }

    #[test]
    fn an_unknown_option_is_a_warning_with_the_nearest_name() {
        let (config, diagnostics) = read("<max_wu_to_send>5</max_wu_to_send><shmem_key>1</shmem_key>");
        assert!(config.is_some());
        assert_eq!(
            diagnostics,
            ["config.xml:4: muster does not act on <max_wu_to_send>; did you mean <max_wus_to_send>?"]
        );
    }

    #[test]
    fn an_option_of_boincs_is_not_taken_for_a_misspelling() {
        for (option, fix) in [
            ("<max_jobs_in_progress/>", "move it to config_aux.xml"),
            ("<disable_web_account_creation/>", "<invitation_required>"),
            ("<db_name>a</db_name>", "keep it while BOINC or `muster import` reads"),
        ] {
            assert!(matches!(&read(option).1[..], [only] if only.contains(fix)), "{option}");
        }
    }

    #[test]
    fn a_placeholder_that_would_pass_for_part_of_an_address_is_refused() {
        let mut diagnostics = Diagnostics::new("f".into());
        Config::read("<config><master_url>http://a.b/__PROJECT__/</master_url></config>", &mut diagnostics);
        assert!(diagnostics.to_string().contains("unfilled placeholder __PROJECT__"), "{diagnostics}");
    }

    #[test]
    fn a_point_that_may_mark_thousands_is_not_read_in_silence() {
        let (config, diagnostics) =
            read("<next_rpc_delay>3.600</next_rpc_delay><grace_period_hours>1.125</grace_period_hours>");
        assert_eq!(config.unwrap().next_rpc_delay.unwrap().as_millis(), 3600);
        assert!(
            matches!(&diagnostics[..], [only] if only.contains("is 3.600, which is read as 3.6;")),
            "{diagnostics:?}"
        );
    }

    #[test]
    fn an_unended_element_is_blamed_and_not_its_parent() {
        let diagnostics = read("<long_name>x").1;
        assert_eq!(
            diagnostics,
            ["config.xml:4: <long_name> is ended by </config> on line 5; make the file well-formed XML"]
        );
    }

    #[test]
    fn half_of_a_pair_and_a_bad_network_are_errors_that_show_no_password() {
        let diagnostics = read("<smtp_url>smtps://a:hunter2@b</smtp_url>").1;
        assert_eq!(diagnostics, ["config.xml:4: <smtp_url> is set without <mail_from>; set both, or neither"]);
        assert!(read("<trusted_proxy>10.0.0.1, 10.0.0.2</trusted_proxy>").1[0].contains("repeat the option"));
        let proxies =
            read("<trusted_proxy>10.0.0.0/8</trusted_proxy><trusted_proxy>::1</trusted_proxy>").0.unwrap().site.proxies;
        let known = ["10.2.3.4", "::ffff:10.0.0.1", "::1", "11.0.0.1"].map(|it| proxies.contains(it.parse().unwrap()));
        assert_eq!(known, [true, true, true, false]);
    }

    #[test]
    fn requiring_certificates_that_are_never_issued_is_an_error() {
        assert_eq!(read("<dont_generate_upload_certificates/>").0, None);
        assert!(read("<dont_generate_upload_certificates/><ignore_upload_certificates/>").0.is_some());
    }

    #[test]
    fn options_that_muster_lacks_are_named_and_contradictions_refused() {
        let diagnostics = read("<locality_scheduling/><sched_old>1</sched_old><debug_edf_sim_detail/>").1;
        assert!(
            diagnostics.len() == 2
                && diagnostics[0].contains("<locality_scheduling>")
                && diagnostics[1].contains("<sched_old>")
        );
        assert_eq!(read("<size_classes/><batch_accel/>").0, None);
        assert!(read("<ban_os>(</ban_os>").1[0].starts_with("config.xml:4: <ban_os>"));
    }
}
