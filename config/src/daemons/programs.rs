//! Recognises the programs that BOINC projects run, and decides what muster does about each.

use super::Daemon;
use super::invocation::needs_shell;

/// What a daemon is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DaemonKind {
    Validator,
    Assimilator,
    TrickleHandler,
    Other,
}

/// What muster does about a daemon. The text says what replaces the daemon, or why it is dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DaemonAction {
    BuiltIn(&'static str),
    Run,
    Dropped(&'static str),
}

pub(super) const NEEDS_SHELL: &str = "it has a pipe or a redirection, but no <use_shell/>";

const VALIDATORS: &[&str] =
    &["sample_bitwise_validator", "sample_substr_validator", "sample_trivial_validator", "script_validator"];
const ASSIMILATORS: &[&str] =
    &["batch_collect_assimilator", "sample_assimilator", "sample_dummy_assimilator", "script_assimilator"];
const TRICKLE_HANDLERS: &[&str] = &["trickle_credit", "trickle_deadline", "trickle_echo"];
/// Flags that only BOINC's validator framework has.
const VALIDATOR_FLAGS: [&str; 6] = [
    "check_punitive",
    "credit_from_runtime",
    "credit_from_wu",
    "max_granted_credit",
    "post_assigned_credit",
    "update_credited_job",
];

const BOINC_PROGRAMS: &[(&[&str], DaemonAction)] = &[
    (VALIDATORS, DaemonAction::BuiltIn("the validate worker, as configured by `muster app set` or `muster import`")),
    (
        ASSIMILATORS,
        DaemonAction::BuiltIn("the assimilate worker, as configured by `muster app set` or `muster import`"),
    ),
    (
        TRICKLE_HANDLERS,
        DaemonAction::BuiltIn(
            "the handle-trickles worker, as configured by `muster trickle handle` or `muster import`",
        ),
    ),
    (&["feeder", "feeder_user", "size_regulator"], DaemonAction::BuiltIn("the scheduler reads its queues itself")),
    (&["census", "size_census.php"], DaemonAction::BuiltIn("the server measures its hosts itself")),
    (
        &["transitioner", "transitioner_catchup.php", "transition_all.php"],
        DaemonAction::BuiltIn("the transition worker"),
    ),
    (&["file_deleter", "antique_file_deleter", "delete_job_files"], DaemonAction::BuiltIn("the delete-files worker")),
    (&["db_purge", "purge_trickles.php", "delete_orphan_results.php"], DaemonAction::BuiltIn("the purge worker")),
    (&["db_dump", "export_credit_by_app.php"], DaemonAction::BuiltIn("the dump worker")),
    (
        &["update_stats", "decay_credit_by_app.php", "delete_expired_users_and_hosts.php"],
        DaemonAction::BuiltIn("the update-stats worker"),
    ),
    (&["delete_expired_tokens.php"], DaemonAction::BuiltIn("the server forgets expired tokens itself")),
    (
        &["autolock.php", "delete_spammers.php", "notify.php", "update_forum_activities.php"],
        DaemonAction::Dropped("it belongs to the forums, which muster does not have"),
    ),
    (
        &["update_profile_pages.php", "update_uotd.php"],
        DaemonAction::Dropped("it belongs to user profiles, which muster does not have"),
    ),
    (&["badge_assign.php", "badge_assign_custom.php"], DaemonAction::Dropped("muster has no badges")),
    (&["team_import.php"], DaemonAction::Dropped("muster does not fetch BOINC-wide teams")),
    (
        &["make_work", "sample_work_generator"],
        DaemonAction::Dropped("it writes to BOINC's database; make jobs with `bin/create_work` or `muster submit`"),
    ),
    (&["message_handler"], DaemonAction::Dropped("it reads BOINC's database; see `muster trickle handle`")),
];

impl Daemon {
    /// Classifies the daemon. A project's own handlers are recognised by their names and by the flags of BOINC's
    /// frameworks.
    pub fn kind(&self) -> DaemonKind {
        let invocation = self.invocation();
        let name = invocation.name.to_lowercase();
        let is_named = |noun, stem| name.contains(noun) || (name.contains(stem) && invocation.has_flag("app"));
        if is_named("assimilator", "assim") {
            DaemonKind::Assimilator
        } else if is_named("validator", "valid") || VALIDATOR_FLAGS.iter().any(|flag| invocation.has_flag(flag)) {
            DaemonKind::Validator
        } else if invocation.has_flag("variety") || TRICKLE_HANDLERS.contains(&invocation.name) {
            DaemonKind::TrickleHandler
        } else {
            DaemonKind::Other
        }
    }

    pub fn action(&self) -> DaemonAction {
        let invocation = self.invocation();
        match (BOINC_PROGRAMS.iter().find(|(names, _)| names.contains(&invocation.name)), self.disabled) {
            (Some((_, DaemonAction::BuiltIn(_))), true) => {
                return DaemonAction::Dropped(
                    "it is disabled, but that does not switch off muster's built-in replacement",
                );
            }
            (_, true) => return DaemonAction::Dropped("it is disabled"),
            (Some((_, action)), false) => return *action,
            (None, false) => {}
        }
        DaemonAction::Dropped(match self.kind() {
            DaemonKind::Validator => {
                "a validator that is compiled or reads BOINC's database; make it a validator script"
            }
            DaemonKind::Assimilator => "an assimilator that is compiled or reads BOINC's database; make it a script",
            DaemonKind::TrickleHandler => "a trickle handler that reads BOINC's database; make it a script",
            DaemonKind::Other if invocation.is_in_ops => "it needs BOINC's PHP pages and database",
            DaemonKind::Other if !self.use_shell && self.words.iter().any(|word| needs_shell(word)) => NEEDS_SHELL,
            DaemonKind::Other => return DaemonAction::Run,
        })
    }
}
