//! The wrapper's instructions from the server, and their encoding on a command line.
//!
//! Internal to muster. A wrapper is stored with each app version that uses it, so the server must go on writing a form
//! that every released wrapper reads: new arguments may be added, but none may be changed.

pub mod conda_manifest;
pub mod group;
pub mod listing;
pub mod output;
pub mod output_names;
pub mod proc_stat;
pub mod usage;

use output::OutputRule;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use std::fmt::Write;

/// The client splits its command line on spaces and quotes and has no escapes, so all but letters, digits and `.-_/=`
/// is percent-encoded.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_').remove(b'/').remove(b'=');

/// Precedes the number of cores that the program may use. It is part of the version's command line, not the job's.
pub const THREADS_FLAG: &str = "--threads=";
/// The file in the program's working folder to which it may write its progress.
pub const PROGRESS_FILE: &str = "boinc_progress";
/// The variable that gives the program the full path of that file.
pub const PROGRESS_VARIABLE: &str = "MUSTER_PROGRESS";
/// Starts each line of stderr that repeats what the program printed.
pub const PRINTED_PREFIX: &str = "wrapper: it printed: ";
/// How much of a bundle is copied into each task's folder. The rest is linked.
pub const MAX_COPIED_BUNDLE_BYTES: u64 = 64 << 20;
/// Raised when the wrapper gains something for which app versions should be added again.
pub const REVISION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WrapperConfig {
    /// The program's path in the task's folder.
    pub program: String,
    /// The file that receives the program's stdout.
    pub stdout: Option<String>,
    pub arguments: Vec<String>,
    /// The command of the environment that runs the program, and its options, such as `python`.
    pub interpreter: Vec<String>,
    /// The files or folders from which the program resumes after a restart.
    pub checkpoints: Vec<String>,
    /// The names of the client's links to archives: the version's tree of files, its shared libraries and its conda
    /// environment. An archive is a gzipped tar file, and the host's tasks share one unpacked copy.
    pub bundle: Option<String>,
    pub libraries: Option<String>,
    pub environment: Option<String>,
    /// The names of the client's links to archived input folders. Each link is replaced by its folder.
    pub folders: Vec<String>,
    /// The task's outputs, in order. A bundle's files of those names are left out.
    pub outputs: Vec<OutputRule>,
    /// The instance is a [`group`], whose manifest gives each task's arguments and own inputs.
    pub is_group: bool,
}

impl WrapperConfig {
    pub fn to_command_line(&self) -> String {
        let mut line = format!("--program={}", encode(&self.program));
        let names = [
            ("stdout", &self.stdout),
            ("bundle", &self.bundle),
            ("libraries", &self.libraries),
            ("environment", &self.environment),
        ];
        for (flag, name) in names {
            if let Some(name) = name {
                let _ = write!(line, " --{flag}={}", encode(name));
            }
        }
        if self.is_group {
            line += " --group=1";
        }
        let outputs = Vec::from_iter(self.outputs.iter().map(OutputRule::to_text));
        let lists = [
            ("interpreter", &self.interpreter),
            ("checkpoints", &self.checkpoints),
            ("folders", &self.folders),
            ("outputs", &outputs),
        ];
        let lists = lists.into_iter().filter(|(_, items)| !items.is_empty());
        // A list goes into one word, because the client has room for only 100 words.
        for (flag, items) in lists.chain([("arguments", &self.arguments)]) {
            let _ = write!(line, " --{flag}={}", encode_list(items));
        }
        line
    }

    /// Parses the command line. Unknown words, such as the client's own, are ignored.
    pub fn from_args(args: impl IntoIterator<Item = String>) -> Option<WrapperConfig> {
        let mut config = WrapperConfig::default();
        for arg in args {
            match arg.split_once('=') {
                Some(("--program", name)) => config.program = decode(name),
                Some(("--stdout", name)) => config.stdout = Some(decode(name)),
                Some(("--arguments", list)) => config.arguments = decode_list(list),
                Some(("--interpreter", list)) => config.interpreter = decode_list(list),
                Some(("--checkpoints", list)) => config.checkpoints = decode_list(list),
                Some(("--bundle", name)) => config.bundle = Some(decode(name)),
                Some(("--libraries", name)) => config.libraries = Some(decode(name)),
                Some(("--environment", name)) => config.environment = Some(decode(name)),
                Some(("--folders", list)) => config.folders = decode_list(list),
                Some(("--outputs", list)) => {
                    config.outputs =
                        decode_list(list).iter().map(|text| OutputRule::parse(text)).collect::<Option<_>>()?;
                }
                Some(("--group", _)) => config.is_group = true,
                _ => {}
            }
        }
        (!config.program.is_empty()).then_some(config)
    }
}

fn encode(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

fn encode_list(items: &[String]) -> String {
    items.iter().map(|item| encode(item) + ",").collect()
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn decode_list(list: &str) -> Vec<String> {
    list.split_terminator(',').map(decode).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_arguments_survive_the_clients_splitting() {
        for arguments in [&[][..], &[""], &["a b", "", "\"'<&,%é\n", "--program=x"]] {
            let arguments = arguments.iter().map(ToString::to_string).collect();
            let config = WrapperConfig {
                program: "my app".into(),
                stdout: Some("out,1".into()),
                arguments,
                interpreter: vec!["python".into(), "-O".into()],
                checkpoints: vec!["a b".into()],
                bundle: Some("b".into()),
                libraries: Some("l".into()),
                environment: Some("e".into()),
                folders: vec!["in,1".into(), "in 2".into()],
                outputs: vec![OutputRule { name: "out,1/".into(), max_size: 5, optional: true, packed: true }],
                is_group: true,
            };
            let line = config.to_command_line() + " --device 0";
            assert!(!line.contains(['"', '\'', '<', '&']));
            assert_eq!(WrapperConfig::from_args(line.split_whitespace().map(String::from)), Some(config));
        }
    }
}
