//! Derives validation and assimilation settings from a BOINC project's daemons, whose command lines are the only record
//! of those settings.
//!
//! A function that takes `notes` adds a message for the admin about each behaviour that will change.

#[cfg(test)]
mod tests;
mod upkeep;

pub(super) use upkeep::{options, trickle_handlers};

use muster_config::{Daemon, DaemonAction, DaemonKind, Invocation};
use muster_project::scripts::ScriptRole;
use muster_validator::credit::{CreditSettings, Policy};
use muster_validator::{ProcessingConfig, ScriptCommand, Validator};

/// The time limit for imported scripts. It is generous because BOINC sets no limit, and a slow script must not be cut
/// short.
const SCRIPT_TIMEOUT_SECONDS: u64 = 3600;

/// Derives the app's validation and assimilation settings. If muster cannot do what the daemons did, `held` is set and
/// the other fields are filled in as far as they are known.
pub(super) fn processing_config(daemons: &[Daemon], app: &str, notes: &mut Vec<String>) -> ProcessingConfig {
    let mut processing = ProcessingConfig { script_seconds: SCRIPT_TIMEOUT_SECONDS, ..ProcessingConfig::default() };
    let mut app_notes = Vec::new();
    let hold_reasons = [DaemonKind::Validator, DaemonKind::Assimilator].map(|kind| {
        let apply = if kind == DaemonKind::Validator { apply_validator } else { apply_assimilator };
        let active: Vec<_> = daemons_of_app(daemons, app, kind).filter(|daemon| is_active(daemon)).collect();
        let Some((first, others)) = active.split_first() else {
            return check_missing_daemon(daemons, app, kind, &mut app_notes).err();
        };
        // Several daemons can split an app's jobs with --mod, so their scripts ran concurrently.
        processing.script_jobs = processing.script_jobs.max(active.len().min(256) as u32);
        let initial = processing.clone();
        let outcome = apply(first, &mut processing, &mut app_notes);
        let differs = |other: &&&Daemon| {
            let mut other_processing = initial.clone();
            apply(other, &mut other_processing, &mut Vec::new()).is_err() || other_processing != processing
        };
        let conflicting = others.iter().find(differs);
        outcome
            .err()
            .or(conflicting.map(|other| format!("`{}` and `{}` treat it differently", first.command, other.command)))
    });
    processing.held = hold_reasons.into_iter().flatten().reduce(|one, other| format!("{one}, and {other}"));
    notes.extend(app_notes.iter().map(|note| format!("{app}: {note}")));
    processing
}

/// Returns the value of the app's `punitive` setting.
pub(super) fn is_punitive(daemons: &[Daemon], app: &str) -> bool {
    daemons_of_app(daemons, app, DaemonKind::Validator)
        .any(|daemon| is_active(daemon) && daemon.invocation().has_flag("check_punitive"))
}

fn daemons_of_app<'a>(daemons: &'a [Daemon], app: &'a str, kind: DaemonKind) -> impl Iterator<Item = &'a Daemon> {
    daemons.iter().filter(move |daemon| daemon.kind() == kind && daemon.invocation().value("app") == Some(app))
}

fn is_active(daemon: &Daemon) -> bool {
    !daemon.disabled
        && !["dry_run", "dont_update_db", "no_db_update"].iter().any(|flag| daemon.invocation().has_flag(flag))
}

/// Handles an app with no active daemon of this kind, returning `Err` with the reason to hold the app. An app can do
/// without an assimilator, unless something suggests that it was meant to have one.
fn check_missing_daemon(
    daemons: &[Daemon],
    app: &str,
    kind: DaemonKind,
    notes: &mut Vec<String>,
) -> Result<(), String> {
    let noun = if kind == DaemonKind::Validator { "validator" } else { "assimilator" };
    if let Some(idle) = daemons_of_app(daemons, app, kind).next() {
        return Err(format!("its {noun} {} is disabled, or only a dry run", idle.invocation().name));
    }
    let mut active = daemons.iter().filter(|daemon| daemon.kind() == kind && is_active(daemon));
    if let Some(daemon) = active.find(|daemon| !daemon.invocation().has_flag("app")) {
        let name = daemon.invocation().name;
        return Err(format!("its {noun} may be {name}, which names no app and which muster cannot run"));
    }
    let mut unknown = daemons_of_app(daemons, app, DaemonKind::Other);
    if let Some(daemon) = unknown.find(|daemon| daemon.action() == DaemonAction::Run) {
        return Err(format!("it has no {noun} that muster knows, but {} may be its {noun}", daemon.invocation().name));
    }
    if kind == DaemonKind::Validator {
        return Err("no daemon validates it".into());
    }
    notes.push("no daemon assimilates it, so its outputs are kept for `muster batch fetch`".into());
    Ok(())
}

fn require_built_in(daemon: &Daemon, noun: &str) -> Result<(), String> {
    match daemon.action() {
        DaemonAction::BuiltIn(_) => Ok(()),
        _ => Err(format!("its {noun} {} is compiled or reads BOINC's database", daemon.invocation().name)),
    }
}

fn apply_validator(daemon: &Daemon, processing: &mut ProcessingConfig, notes: &mut Vec<String>) -> Result<(), String> {
    let flags = daemon.invocation();
    // A compiled validator takes the same credit flags, and they still apply once it is replaced.
    let credit = apply_credit_flags(flags, &mut processing.credit);
    require_built_in(daemon, "validator")?;
    let missing_flag = |flag| Err(format!("its validator {} has no {flag}", flags.name));
    match flags.name {
        "sample_trivial_validator" => processing.validator = Validator::Trivial,
        "sample_substr_validator" if flags.value("stderr_string").is_none() => return missing_flag("--stderr_string"),
        "sample_substr_validator" => {
            processing.validator = Validator::Substr;
            processing.reject_if_present = flags.has_flag("reject_if_present");
            processing.stderr_strings = flags.values("stderr_string").map(String::from).collect();
        }
        "script_validator" => {
            processing.init_script = convert_script(flags.value("init_script"), ScriptRole::Init, notes);
            processing.compare_script = convert_script(flags.value("compare_script"), ScriptRole::Compare, notes);
            if processing.init_script.is_none() && processing.compare_script.is_none() {
                return missing_flag("--init_script or --compare_script");
            }
            processing.validator = Validator::Script;
        }
        _ => {
            processing.exact = true;
            processing.gzip = flags.has_flag("is_gzip");
        }
    }
    credit
}

fn apply_credit_flags(flags: Invocation<'_>, settings: &mut CreditSettings) -> Result<(), String> {
    if let Some(text) = flags.value("max_granted_credit") {
        let ceiling = text.parse::<f64>().ok().filter(|amount| amount.is_finite() && *amount >= 0.0);
        let ceiling =
            ceiling.ok_or(format!("its validator's --max_granted_credit {text} is not a number of 0 or more"))?;
        settings.ceiling = (ceiling > 0.0).then_some(ceiling);
    }
    let policies =
        [("no_credit", Policy::None), ("credit_from_wu", Policy::Fixed), ("credit_from_runtime", Policy::RunTime)];
    match policies.into_iter().find(|(flag, _)| flags.has_flag(flag)) {
        Some((_, policy)) => settings.policy = policy,
        None if flags.has_flag("post_assigned_credit") => {
            return Err("its validator sets credit by --post_assigned_credit, which muster does not have".into());
        }
        None => {}
    }
    Ok(())
}

fn apply_assimilator(
    daemon: &Daemon,
    processing: &mut ProcessingConfig,
    notes: &mut Vec<String>,
) -> Result<(), String> {
    require_built_in(daemon, "assimilator")?;
    let flags = daemon.invocation();
    let kept = format!("its outputs are kept for `muster batch fetch`, whereas {}", flags.name);
    match flags.name {
        "script_assimilator" => {
            let script = convert_script(flags.value("script"), ScriptRole::Assimilator, notes);
            processing.assimilator = Some(script.ok_or("its assimilator script_assimilator has no --script")?);
        }
        "sample_dummy_assimilator" => {
            notes.push(format!("{kept} let them be deleted; `muster app set` with `--assimilator true` does that"));
        }
        _ => notes.push(format!("{kept} put them in a folder")),
    }
    Ok(())
}

/// Converts a script option. BOINC treats the first word as a file in `bin/`, and passes on only the tokens that it
/// knows. Its daemons, like muster's scripts, run one level below the project's folder, so a script's own `../` paths
/// still work.
fn convert_script(text: Option<&str>, role: ScriptRole, notes: &mut Vec<String>) -> Option<ScriptCommand> {
    let mut words = text?.split_whitespace();
    let program = words.next()?;
    let (tokens, others): (Vec<_>, Vec<_>) = words.partition(|word| role.tokens().0.contains(word));
    if !others.is_empty() {
        notes.push(format!("as on BOINC, the {} {program} is not given {}", role.name(), others.join(" ")));
    }
    let path = if program.contains('/') { format!("../bin/{program}") } else { program.into() };
    Some([path].into_iter().chain(tokens.into_iter().map(String::from)).collect())
}
