//! The options of `config.xml` that say how long things are kept, and what statistics sites are told.

use crate::Diagnostics;
use crate::options::OptionReader;
use std::borrow::Cow;
use std::time::Duration;

const HOUR: f64 = 3600.0;
const DAY: f64 = 86_400.0;
const MAX_PERIOD_DAYS: f64 = 36_500.0;

/// The first release's `muster init` wrote this comment and `STARTER_PERIOD` into every project, unasked.
const STARTER_COMMENT: &str = "Outputs that nobody has collected are never deleted. -->\n        ";
const STARTER_PERIOD: &str = "<keep_fetched_days>7</keep_fetched_days>";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MaintenanceConfig {
    /// The time from a job's last report until any of its files may be deleted.
    pub delete_delay: Duration,
    /// The time from the first fetch of a job's outputs until its files are deleted. If `None`, they stay until the
    /// submitter releases them.
    pub keep_fetched: Option<Duration>,
    /// The time from the deletion of a job's files until the job is purged.
    pub keep_finished: Duration,
    pub dump_period: Duration,
    /// Whether purged jobs are written to an archive.
    pub archives: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ExportConfig {
    /// Whether only users who have consented are exported. A user who has refused is never exported.
    pub needs_consent: bool,
    /// Whether hosts are shown for users who have made no choice.
    pub show_hosts: bool,
    pub credit_by_app: bool,
    pub country: bool,
    pub url: bool,
}

impl MaintenanceConfig {
    pub(crate) fn read(options: &mut OptionReader<'_, '_>) -> MaintenanceConfig {
        let mut span = |name, unit, min| {
            let number = options.number(name, min..=MAX_PERIOD_DAYS * DAY / unit);
            number.map(|number| Duration::from_secs_f64(unit * number))
        };
        MaintenanceConfig {
            delete_delay: span("delete_delay_hours", HOUR, 0.0).unwrap_or_default(),
            keep_fetched: span("keep_fetched_days", DAY, 0.0),
            keep_finished: span("keep_finished_days", DAY, 0.0).unwrap_or(Duration::from_secs_f64(30.0 * DAY)),
            dump_period: span("dump_period_hours", HOUR, 0.0001).unwrap_or(Duration::from_secs_f64(DAY)),
            archives: !options.flag("purge_without_archive"),
        }
    }
}

/// Removes the `<keep_fetched_days>` that the first release's starter file had, because outputs may be deleted only
/// after a period that an admin chose.
pub(crate) fn without_starter_period<'a>(text: &'a str, diagnostics: &mut Diagnostics) -> Cow<'a, str> {
    let Some((before, after)) = text.split_once(&format!("{STARTER_COMMENT}{STARTER_PERIOD}")) else {
        return text.into();
    };
    diagnostics.warning(
        before.lines().count() + 1,
        "this <keep_fetched_days> was written by an earlier `muster init` and is ignored, so fetched outputs are kept",
        "remove it, or remove the comment above it to have fetched outputs deleted after 7 days",
    );
    format!("{before}{STARTER_COMMENT}{after}").into()
}

impl ExportConfig {
    pub(crate) fn read(options: &mut OptionReader<'_, '_>) -> ExportConfig {
        let mut on_unless_off = |name| options.flag(name) || options.section.child(name).is_none();
        let country = on_unless_off("user_country");
        let url = on_unless_off("user_url");
        ExportConfig {
            needs_consent: options.flag("export_needs_consent"),
            show_hosts: !options.flag("enable_privacy_by_default"),
            credit_by_app: options.flag("credit_by_app"),
            country,
            url,
        }
    }
}
