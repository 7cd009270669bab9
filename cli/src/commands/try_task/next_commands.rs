//! Writes the commands that add what was tried to the project and submit its tasks.

use super::given_options::GivenOption;
use crate::output::shell_word;
use muster_project::operations::Submission;
use muster_project::operations::local_run::SubmitAdvice;

const ARGUMENTS: &str = "--";
const MEMORY_FLAGS: [&str; 3] = ["--mem", "--mem-per-cpu", "--mem-per-gpu"];

/// What was tried, from which the `app add`, `version add` and `submit` commands are written.
pub(super) struct NextCommands<'a> {
    /// The start of each command.
    pub(super) prefix: String,
    pub(super) submission: &'a Submission,
    /// Whether `--app` or the job file names the app already.
    pub(super) is_app_in_options: bool,
    pub(super) is_app_new: bool,
    /// A new program's files and options.
    pub(super) version: Option<(Vec<String>, Vec<GivenOption>)>,
    pub(super) submit_words: Vec<GivenOption>,
    /// The action that was tried, if it was picked from several of a job file.
    pub(super) action: Option<String>,
}

impl NextCommands<'_> {
    pub(super) fn with(self, advice: &SubmitAdvice) -> Vec<String> {
        let prefix = &self.prefix;
        let app = shell_word(&self.submission.app);
        let mut commands = Vec::from_iter(self.is_app_new.then(|| format!("{prefix} app add {app}")));
        if let Some((files, options)) = &self.version {
            let files = String::from_iter(files.iter().map(|file| format!(" {}", shell_word(file))));
            let options = Vec::from_iter(options.iter().filter(|option| option.flag != "--wrap").cloned());
            commands.push(format!("{prefix} version add {app}{files} --wrap{}", join(&options)));
        }
        commands.push(format!("{prefix} submit{}", join(&self.submit_options(advice))));
        commands
    }

    fn submit_options(&self, advice: &SubmitAdvice) -> Vec<GivenOption> {
        let option = |flag: &str, value: String| GivenOption { flag: flag.into(), value: Some(value) };
        let size = |bytes: u64| format!("{}M", bytes >> 20);
        let advised = [
            ("--action", self.action.clone()),
            ("--stdout", advice.stdout.clone()),
            ("--max-output", advice.max_output.map(size)),
            ("--mem", advice.memory.map(size)),
            ("--disk", advice.disk.map(size)),
            ("--fpops", advice.fpops.map(|fpops| format!("{fpops:e}"))),
            ("--fpops-bound", advice.fpops_bound.map(|fpops| format!("{fpops:e}"))),
            ("-t", advice.time_limit_seconds.map(|seconds| format!("{seconds}s"))),
        ];
        let advised = Vec::from_iter(advised.into_iter().filter_map(|(flag, value)| Some(option(flag, value?))));
        let is_replaced = |given: &GivenOption| {
            advised.iter().any(|advised| advised.flag == given.flag)
                || (advice.memory.is_some() && MEMORY_FLAGS.contains(&given.flag.as_str()))
        };
        let mut options =
            Vec::from_iter((!self.is_app_in_options).then(|| option("--app", self.submission.app.clone())));
        options.extend(self.submit_words.iter().filter(|given| !is_replaced(given)).cloned());
        options.extend(advice.outputs.iter().map(|name| option("--output", name.clone())));
        options.extend(advised);
        options
    }
}

/// Quotes the options for a shell, each after a space, with the program's arguments last.
fn join(options: &[GivenOption]) -> String {
    let (arguments, flags): (Vec<_>, Vec<_>) = options.iter().partition(|option| option.flag == ARGUMENTS);
    let mut words = Vec::new();
    for GivenOption { flag, value } in flags {
        match value {
            Some(value) if value.starts_with('-') => words.push(format!("{flag}={value}")),
            _ => words.extend([flag].into_iter().chain(value).cloned()),
        }
    }
    words.extend((!arguments.is_empty()).then(|| ARGUMENTS.to_owned()));
    words.extend(arguments.into_iter().filter_map(|argument| argument.value.clone()));
    words.iter().map(|word| format!(" {}", shell_word(word))).collect()
}
