//! The options of `config.xml` that say how long things are kept, and what statistics sites are told.

use crate::options::Options;
use std::time::Duration;

const HOUR: f64 = 3600.0;
const DAY: f64 = 86_400.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Upkeep {
    /// From a job's last report until any of its files is deleted.
    pub delete_delay: Duration,
    pub keep_fetched: Duration,
    /// From the deletion of a job's files until it is purged.
    pub keep_finished: Duration,
    pub dump_period: Duration,
    pub archives: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Export {
    /// Only users who have said yes are listed. One who has said no never is.
    pub needs_consent: bool,
    /// For users who have not chosen.
    pub show_hosts: bool,
    pub credit_by_app: bool,
    pub country: bool,
    pub url: bool,
}

impl Upkeep {
    pub(crate) fn read(options: &mut Options<'_, '_>) -> Upkeep {
        let mut span = |name, unit, least, absent| {
            let most = 36_500.0 * DAY / unit;
            Duration::from_secs_f64(unit * options.number(name, least..=most).unwrap_or(absent))
        };
        Upkeep {
            delete_delay: span("delete_delay_hours", HOUR, 0.0, 0.0),
            keep_fetched: span("keep_fetched_days", DAY, 0.0, 7.0),
            keep_finished: span("keep_finished_days", DAY, 0.0, 30.0),
            dump_period: span("dump_period_hours", HOUR, 0.0001, 24.0),
            archives: !options.flag("purge_without_archive"),
        }
    }
}

impl Export {
    pub(crate) fn read(options: &mut Options<'_, '_>) -> Export {
        let mut on_unless_off = |name| options.flag(name) || options.section.child(name).is_none();
        let (country, url) = (on_unless_off("user_country"), on_unless_off("user_url"));
        Export {
            needs_consent: options.flag("export_needs_consent"),
            show_hosts: !options.flag("enable_privacy_by_default"),
            credit_by_app: options.flag("credit_by_app"),
            country,
            url,
        }
    }
}
