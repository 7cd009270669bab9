//! The options of `config.xml`. An absent one means what it means to BOINC.

use crate::Diagnostics;
use crate::diagnostic::nearest;
use crate::element::Element;
use muster_protocol::MasterUrl;
use std::ops::RangeInclusive;
use std::time::Duration;

/// These tune BOINC's processes and job cache, which muster does not have.
const WITHOUT_EFFECT: &[&str] = &[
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

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub master_url: MasterUrl,
    pub name: String,
    pub database_url: Option<String>,
    pub storage_url: Option<String>,
    pub download_url: Option<String>,
    pub upload_url: Option<String>,
    pub default_quorum: u32,

    pub sign_up_closed: bool,
    pub min_password_length: u32,

    pub issue_certificates: bool,
    pub require_certificates: bool,

    pub one_per_user: bool,
    pub one_per_host: bool,
    /// Zero means no limit.
    pub max_per_reply_per_core: u32,
    pub max_cores: u32,
    pub min_send_interval: Duration,
    pub next_call: Duration,
    pub maintenance_delay: Duration,
    pub resend_lost: bool,
    pub send_aborts: bool,
    pub ignore_deadlines: bool,
    pub disk_reserve: u64,

    pub grace_period: Duration,
    pub max_reports: Option<usize>,
    pub keep_success_stderr: bool,
}

impl Config {
    pub fn read(text: &str, found: &mut Diagnostics) -> Option<Config> {
        let file = Element::read(text, found)?;
        let top = file.child("boinc").unwrap_or(&file);
        let Some(section) = top.child("config") else {
            found.error(0, "it has no <config>", "put the options inside <boinc><config> ... </config></boinc>");
            return None;
        };
        for other in top.children.iter().filter(|other| other.name != "config") {
            let problem = format!("<{}> is outside <config>, and muster does not act on it", other.name);
            found.warning(other.line, problem, "remove it, or move it inside if it is an option");
        }
        let mut options = Options { section, found, asked: Vec::new() };
        let config = Config::from_options(&mut options);
        options.warn_of_the_rest();
        config
    }

    fn from_options(options: &mut Options<'_>) -> Option<Config> {
        let master_url = options.master_url();
        let grace_hours = options.number("grace_period_hours", 0.0..=8760.0).unwrap_or(0.0);
        let report_limits = ["report_max", "max_results_accepted"].map(|name| options.count(name, 0..=u32::MAX));
        let issue_certificates = !options.flag("dont_generate_upload_certificates");
        let require_certificates = !options.flag("ignore_upload_certificates");
        if require_certificates && !issue_certificates {
            let line = options.section.child("dont_generate_upload_certificates").map_or(0, |option| option.line);
            let problem = "tasks would carry no upload certificate, yet every upload would need one";
            options.found.error(line, problem, "remove this option, or add <ignore_upload_certificates/>");
        }
        Some(Config {
            name: options.text("long_name").unwrap_or_else(|| "muster project".into()),
            database_url: options.text("database_url"),
            storage_url: options.text("storage_url"),
            download_url: options.web_address("download_url").map(|url| url.trim_end_matches('/').into()),
            upload_url: options.web_address("upload_url"),
            default_quorum: options.count("default_quorum", 1..=100).unwrap_or(2),
            sign_up_closed: options.flag("disable_account_creation") | options.flag("disable_account_creation_rpc"),
            min_password_length: options.count("min_passwd_length", 0..=100).unwrap_or(6),
            issue_certificates,
            require_certificates,
            one_per_user: options.flag("one_result_per_user_per_wu"),
            one_per_host: options.flag("one_result_per_host_per_wu"),
            max_per_reply_per_core: options.count("max_wus_to_send", 0..=u32::MAX).unwrap_or(10),
            max_cores: options.count("max_ncpus", 0..=u32::MAX).filter(|&cores| cores > 0).unwrap_or(64),
            min_send_interval: options.seconds("min_sendwork_interval").unwrap_or_default(),
            next_call: options.seconds("next_rpc_delay").unwrap_or_default(),
            maintenance_delay: options.seconds("maintenance_delay").unwrap_or(Duration::from_secs(3600)),
            resend_lost: options.flag("resend_lost_results"),
            send_aborts: options.flag("send_result_abort"),
            ignore_deadlines: options.flag("ignore_delay_bound"),
            disk_reserve: (options.number("default_disk_min_free_gb", 0.0..=1e6).unwrap_or(1.0) * 2f64.powi(30)) as u64,
            grace_period: options
                .seconds("report_grace_period")
                .unwrap_or(Duration::from_secs_f64(grace_hours * 3600.0)),
            max_reports: report_limits.into_iter().flatten().filter(|&limit| limit > 0).min().map(|n| n as usize),
            keep_success_stderr: !options.flag("dont_store_success_stderr"),
            master_url: master_url?,
        })
    }
}

/// Hands out the options of one section by name, and remembers which were asked for.
struct Options<'a> {
    section: &'a Element,
    found: &'a mut Diagnostics,
    asked: Vec<&'static str>,
}

impl<'a> Options<'a> {
    /// As in BOINC, the last of several counts.
    fn take(&mut self, name: &'static str) -> Option<&'a Element> {
        self.asked.push(name);
        let mut all = self.section.children.iter().rev().filter(|option| option.name == name);
        let last = all.next()?;
        for earlier in all {
            self.found.warning(earlier.line, format!("<{name}> is set again on line {}", last.line), "keep one");
        }
        Some(last)
    }

    fn parsed<T>(&mut self, name: &'static str, fix: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let option = self.take(name)?;
        let value = parse(option.text());
        if value.is_none() {
            self.found.error(option.line, format!("<{name}> cannot be {:?}", option.text()), fix);
        }
        value
    }

    fn text(&mut self, name: &'static str) -> Option<String> {
        self.take(name).map(|option| option.text().to_owned()).filter(|text| !text.is_empty())
    }

    fn web_address(&mut self, name: &'static str) -> Option<String> {
        self.parsed(name, "write an address that starts with http:// or https://", |text| {
            let is_web = text.starts_with("http://") || text.starts_with("https://");
            (is_web && !text.contains(['<', ' ', '\n'])).then(|| text.to_owned())
        })
    }

    fn flag(&mut self, name: &'static str) -> bool {
        let parse = |text: &str| if text.is_empty() { Some(true) } else { text.parse::<i64>().ok().map(|n| n != 0) };
        self.parsed(name, "write 1 for on or 0 for off", parse).unwrap_or(false)
    }

    fn number(&mut self, name: &'static str, range: RangeInclusive<f64>) -> Option<f64> {
        let fix = format!("write a number from {} to {}", range.start(), range.end());
        self.parsed(name, &fix, |text| text.parse().ok().filter(|number| range.contains(number)))
    }

    fn count(&mut self, name: &'static str, range: RangeInclusive<u32>) -> Option<u32> {
        let fix = format!("write a whole number from {} to {}", range.start(), range.end());
        self.parsed(name, &fix, |text| text.parse().ok().filter(|number| range.contains(number)))
    }

    fn seconds(&mut self, name: &'static str) -> Option<Duration> {
        self.number(name, 0.0..=365.0 * 86_400.0).map(Duration::from_secs_f64)
    }

    fn master_url(&mut self) -> Option<MasterUrl> {
        let Some(option) = self.take("master_url") else {
            self.found.error(self.section.line, "<master_url> is missing", "add the address that clients attach to");
            return None;
        };
        let parsed = option.text().parse::<MasterUrl>();
        parsed.map_err(|error| self.found.error(option.line, "<master_url> is unusable", error.to_string())).ok()
    }

    fn warn_of_the_rest(self) {
        let known = |name: &str| self.asked.contains(&name) || WITHOUT_EFFECT.contains(&name);
        for option in self.section.children.iter().filter(|option| !known(&option.name)) {
            let fix = match nearest(&option.name, self.asked.iter().copied()) {
                Some(name) => format!("did you mean <{name}>?"),
                None => "remove it to silence this".into(),
            };
            self.found.warning(option.line, format!("muster does not act on <{}>", option.name), fix);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(options: &str) -> (Option<Config>, Vec<String>) {
        let text = format!("<boinc>\n<config>\n<master_url>http://a.b/</master_url>\n{options}\n</config>\n</boinc>");
        let mut found = Diagnostics::new("config.xml".into());
        let config = Config::read(&text, &mut found);
        (config.filter(|_| !found.has_errors()), found.iter().map(ToString::to_string).collect())
    }

    #[test]
    fn absent_options_mean_what_they_mean_to_boinc() {
        let config = read("").0.unwrap();
        assert!(!config.one_per_user && !config.resend_lost && !config.send_aborts && config.require_certificates);
        assert_eq!((config.max_per_reply_per_core, config.max_cores, config.disk_reserve), (10, 64, 1 << 30));
    }

    #[test]
    fn flags_may_be_empty_or_numbers() {
        let config = read("<send_result_abort/><resend_lost_results> 1 </resend_lost_results>").0.unwrap();
        assert!(config.send_aborts && config.resend_lost);
        assert!(!read("<send_result_abort>0</send_result_abort>").0.unwrap().send_aborts);
    }

    #[test]
    fn a_bad_value_names_its_line_and_the_fix() {
        let (config, found) = read("\n<send_result_abort>true</send_result_abort>");
        assert_eq!(config, None);
        assert_eq!(found, ["config.xml:5: <send_result_abort> cannot be \"true\"; write 1 for on or 0 for off"]);
    }

    #[test]
    fn an_unknown_option_is_a_warning_with_the_nearest_name() {
        let (config, found) = read("<max_wu_to_send>5</max_wu_to_send><shmem_key>1</shmem_key>");
        assert!(config.is_some());
        assert_eq!(found, ["config.xml:4: muster does not act on <max_wu_to_send>; did you mean <max_wus_to_send>?"]);
    }

    #[test]
    fn an_unended_element_is_blamed_and_not_its_parent() {
        let found = read("<long_name>x").1;
        assert_eq!(found, ["config.xml:4: <long_name> is ended by </config> on line 5; make the file well-formed XML"]);
    }

    #[test]
    fn requiring_certificates_that_are_never_issued_is_an_error() {
        assert_eq!(read("<dont_generate_upload_certificates/>").0, None);
        assert!(read("<dont_generate_upload_certificates/><ignore_upload_certificates/>").0.is_some());
    }
}
