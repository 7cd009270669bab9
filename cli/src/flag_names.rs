//! Rewrites the fields that the project's messages name, such as `` `max_output` ``, as the options that set them.

use serde::Serialize;
use std::cell::LazyCell;
use std::io;

/// Each field as a message names it, with its option.
const FLAGS: &[(&str, &str)] = &[
    ("`after`", "--after"),
    ("`allow_empty_cells`", "--allow-empty-cells"),
    ("`allow_infeasible`", "--allow-infeasible"),
    ("`app`", "--app"),
    ("in `arguments`", "after --"),
    ("`bank`", "--bank"),
    ("`batch`", "--batch"),
    ("`broadcast`", "--broadcast"),
    ("`cores_per_task`", "--cores-per-task"),
    ("`credit`", "--credit"),
    ("`deadline_seconds`", "--deadline"),
    ("`default_memory_per_cpu`", "--mem-per-cpu"),
    ("`default_memory_per_gpu`", "--mem-per-gpu"),
    ("`delete`", "--delete"),
    ("`disk`", "--disk"),
    ("`dry_run`", "--dry-run"),
    ("`each`", "--each"),
    ("`each_outputs`", "--each"),
    ("`exclusive`", "--exclusive"),
    ("`first_task`", "--first-task"),
    ("`force`", "--force"),
    ("`fpops`", "--fpops"),
    ("`fpops_bound`", "--fpops-bound"),
    ("`gpu_type`", "--gpu-type"),
    ("`gpus_per_task`", "--gpus-per-task"),
    ("`group`", "--group"),
    ("`input_outputs`", "--input"),
    ("`inputs`", "--input"),
    ("`key`", "--key"),
    ("`max_classes`", "--max-classes"),
    ("`max_output`", "--max-output"),
    ("`memory`", "--mem"),
    ("`memory_per_cpu`", "--mem-per-cpu"),
    ("`memory_per_gpu`", "--mem-per-gpu"),
    ("`nodes`", "--nodes"),
    ("`outputs`", "--output"),
    ("`params`", "--param"),
    ("`quorum`", "--quorum"),
    ("`replicas`", "--replicas"),
    ("`scale`", "--scale"),
    ("`stdout`", "--stdout"),
    ("`sticky`", "--sticky"),
    ("`table`", "--table"),
    ("`target_*`", "--target"),
    ("`target_host`", "--target-host"),
    ("`target_team`", "--target-team"),
    ("`target_user`", "--target-user"),
    ("`tasks`", "--ntasks"),
    ("`time_limit`", "--time-limit"),
    ("`urgency`", "--urgency"),
];

/// Spells fields as options in the answers to one request. A field that the request's own text has in backticks is left
/// alone, because a message may be quoting the user.
pub(crate) struct FlagSpeller<F>(LazyCell<String, F>);

impl<F: FnOnce() -> String> FlagSpeller<F> {
    /// `request_text` is called only once a message names a field.
    pub(crate) fn new(request_text: F) -> FlagSpeller<F> {
        FlagSpeller(LazyCell::new(request_text))
    }

    pub(crate) fn spell(&self, message: &str) -> String {
        let is_field =
            |field: &str| message.contains(field) && !self.0.contains(field.trim_start_matches(|c| c != '`'));
        let named = FLAGS.iter().filter(|(field, _)| is_field(field));
        named.fold(message.to_owned(), |message, (field, flag)| message.replace(field, flag))
    }

    pub(crate) fn spell_error(&self, error: anyhow::Error) -> anyhow::Error {
        anyhow::Error::msg(self.spell(&format!("{error:#}")))
    }
}

/// Returns the request's texts that have a backtick. Its whole JSON may be far larger than the request itself.
pub(crate) fn texts_with_backticks(request: &impl Serialize) -> String {
    struct Kept(String);

    // The serializer splits a text only where it escapes a character, which is never within a field's name.
    impl io::Write for Kept {
        fn write(&mut self, piece: &[u8]) -> io::Result<usize> {
            if piece.contains(&b'`') {
                self.0.push_str(&String::from_utf8_lossy(piece));
                self.0.push('\n');
            }
            Ok(piece.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let mut kept = Kept(String::new());
    serde_json::to_writer(&mut kept, request).map(|()| kept.0).unwrap_or_default()
}

/// Spells the fields in the reasons why a batch waits.
pub(crate) fn spell_reasons(reasons: &mut [String]) {
    let speller = FlagSpeller::new(String::new);
    for reason in reasons {
        *reason = speller.spell(reason);
    }
}

/// Spells the fields in the error for a request that holds no text of the user's.
pub(crate) fn with_flags(error: impl Into<anyhow::Error>) -> anyhow::Error {
    FlagSpeller::new(String::new).spell_error(error.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_become_options_but_commands_and_the_users_text_stay() {
        let speller = FlagSpeller::new(|| texts_with_backticks(&["deadline_seconds", "my\t`disk`"]));
        assert_eq!(
            speller.spell("in the action my `disk`: raise `deadline_seconds`; see `batch fetch`"),
            "in the action my `disk`: raise --deadline; see `batch fetch`"
        );
    }

    #[test]
    fn every_resource_key_has_an_option() {
        for key in muster_scheduler::resources::RESOURCE_KEYS {
            assert!(FlagSpeller::new(String::new).spell(&format!("`{key}`")).starts_with("--"), "{key}");
        }
    }
}
