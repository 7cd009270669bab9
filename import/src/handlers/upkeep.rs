//! Converts the daemons that belong to no single app into `config.xml` options and trickle handlers.

use super::is_active;
use muster_config::{DUMP_FILE, Daemon, DaemonKind, Invocation};
use muster_validator::TrickleHandler;
use std::collections::BTreeMap;

/// The largest period that the options accept.
const MAX_PERIOD_DAYS: f64 = 36_500.0;

/// Returns options as names and values, which replace any in the old `config.xml`. Where daemons differ, the one that
/// keeps the most data wins, because muster has one setting for all apps.
pub(crate) fn options(daemons: &[Daemon], notes: &mut Vec<String>) -> Vec<(&'static str, String)> {
    let named = |name| daemons.iter().filter(move |daemon| is_active(daemon) && daemon.invocation().name == name);
    let mut options = Vec::new();

    let deleters: Vec<_> = named("file_deleter").map(Daemon::invocation).collect();
    let is_deleted = |preserve, only_others| {
        !deleters.iter().any(|deleter| deleter.has_flag(preserve))
            && deleters.iter().any(|deleter| !deleter.has_flag(only_others))
    };
    if !is_deleted("preserve_wu_files", "output_files_only") || !is_deleted("preserve_result_files", "input_files_only")
    {
        options.push(("delete_delay_hours", (24.0 * MAX_PERIOD_DAYS).to_string()));
        let cause = "no file_deleter ran, or one kept inputs or outputs";
        notes.push(format!("{cause}, so every file is kept; lower <delete_delay_hours> to have them deleted"));
    }

    let purgers: Vec<_> =
        named("db_purge").map(Daemon::invocation).filter(|purger| !purger.has_flag("dont_delete")).collect();
    let age = |purger: &Invocation<'_>| {
        purger.value("min_age_days").map_or(0.0, |days| parse_non_negative(days).unwrap_or(MAX_PERIOD_DAYS))
    };
    let days = purgers.iter().map(age).reduce(f64::max).unwrap_or(MAX_PERIOD_DAYS).min(MAX_PERIOD_DAYS);
    options.push(("keep_finished_days", days.to_string()));
    let is_gzipped = |purger: &Invocation<'_>| purger.has_flag("gzip") || purger.has_flag("zlib");
    if purgers.is_empty() {
        notes.push("no db_purge ran, so finished tasks stay; lower <keep_finished_days> to have them purged".into());
    } else if purgers.iter().all(|purger| purger.has_flag("no_archive")) {
        options.push(("purge_without_archive", "1".into()));
    } else if !purgers.iter().all(|purger| purger.has_flag("daily_dir") && is_gzipped(purger)) {
        notes.push("archives are now written as db_purge writes them with --gzip --daily_dir".into());
    }
    if !purgers.is_empty() && purgers.iter().all(|purger| purger.has_flag("app") || purger.has_flag("batch")) {
        notes.push(format!(
            "db_purge purged only some tasks; now all are purged {days} days after their files are gone"
        ));
    }

    let period = named("db_dump").filter_map(|daemon| daemon.period).min();
    options.extend(period.map(|period| ("dump_period_hours", (period.as_secs_f64() / 3600.0).to_string())));
    if named("db_dump").next().is_none() {
        notes.push("no db_dump ran, but muster publishes statistics daily, unless `serve` has `--without dump`".into());
    }
    let specs = named("db_dump").filter_map(|daemon| daemon.invocation().value("dump_spec"));
    for spec in specs.filter(|spec| spec.rsplit('/').next() != Some(DUMP_FILE)) {
        notes.push(format!("db_dump read {spec}, but muster reads {DUMP_FILE}; copy it there"));
    }
    options
}

/// Returns the trickle handlers, keyed by variety.
pub(crate) fn trickle_handlers(daemons: &[Daemon], notes: &mut Vec<String>) -> BTreeMap<String, TrickleHandler> {
    let mut handlers = BTreeMap::new();
    for daemon in daemons.iter().filter(|daemon| is_active(daemon) && daemon.kind() == DaemonKind::TrickleHandler) {
        let flags = daemon.invocation();
        let Some((variety, handler)) = flags.value("variety").zip(trickle_handler(flags)) else {
            let fix = "its messages wait until `muster trickle handle` sets a handler for them";
            notes.push(format!("muster cannot do what `{}` did; {fix}", daemon.command));
            continue;
        };
        if matches!(handler, TrickleHandler::Credit { .. }) {
            notes
                .push(format!("trickles of the variety {variety} earn credit only for apps that have `--credit none`"));
        }
        handlers.entry(variety.into()).or_insert(handler);
    }
    handlers
}

fn trickle_handler(flags: Invocation<'_>) -> Option<TrickleHandler> {
    let seconds = |flag| {
        let seconds = parse_non_negative(flags.value(flag)?)?;
        Some(seconds.min(MAX_PERIOD_DAYS * 86_400.0).ceil() as u64)
    };
    match flags.name {
        "trickle_echo" => Some(TrickleHandler::Echo),
        "trickle_credit" => Some(TrickleHandler::Credit { max_seconds: seconds("max_runtime")? }),
        "trickle_deadline" => Some(TrickleHandler::Deadline {
            by_seconds: seconds("extension_period")?,
            within_seconds: seconds("extension_timeframe")?,
        }),
        _ => None,
    }
}

fn parse_non_negative(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number| *number >= 0.0)
}
