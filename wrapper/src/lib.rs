//! The wrapper's instructions from the server, and their encoding on a command line.
//!
//! Internal to muster. A wrapper is stored with each app version that uses it, so the server must go on writing a form
//! that every released wrapper reads: new arguments may be added, but none may be changed.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use std::fmt::Write;

/// The client splits its command line on spaces and quotes and has no escapes, so all but letters, digits and `.-_/=`
/// is percent-encoded.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_').remove(b'/').remove(b'=');

/// Precedes the number of cores that the program may use. It is part of the version's command line, not the job's.
pub const THREADS_FLAG: &str = "--threads=";
/// The file in the program's working folder to which it may write its progress.
pub const PROGRESS_FILE: &str = "boinc_progress";
/// Starts each line of stderr that repeats what the program printed.
pub const PRINTED_PREFIX: &str = "wrapper: it printed: ";
/// Raised when the wrapper gains something for which app versions should be added again.
pub const REVISION: u32 = 1;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct WrapperConfig {
    /// The program's file name in the slot.
    pub program: String,
    /// The file that receives the program's stdout.
    pub stdout: Option<String>,
    pub arguments: Vec<String>,
}

impl WrapperConfig {
    pub fn to_command_line(&self) -> String {
        let mut line = format!("--program={}", utf8_percent_encode(&self.program, ESCAPED));
        if let Some(stdout) = &self.stdout {
            let _ = write!(line, " --stdout={}", utf8_percent_encode(stdout, ESCAPED));
        }
        // All arguments go into one word, because the client has room for only 100 words.
        line.push_str(" --arguments=");
        for argument in &self.arguments {
            let _ = write!(line, "{},", utf8_percent_encode(argument, ESCAPED));
        }
        line
    }

    /// Parses the command line. Unknown words, such as the client's own, are ignored.
    pub fn from_args(args: impl IntoIterator<Item = String>) -> Option<WrapperConfig> {
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let mut config = WrapperConfig::default();
        for arg in args {
            match arg.split_once('=') {
                Some(("--program", name)) => config.program = decode(name),
                Some(("--stdout", name)) => config.stdout = Some(decode(name)),
                Some(("--arguments", list)) => config.arguments = list.split_terminator(',').map(decode).collect(),
                _ => {}
            }
        }
        (!config.program.is_empty()).then_some(config)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_arguments_survive_the_clients_splitting() {
        for arguments in [&[][..], &[""], &["a b", "", "\"'<&,%é\n", "--program=x"]] {
            let arguments = arguments.iter().map(ToString::to_string).collect();
            let config = WrapperConfig { program: "my app".into(), stdout: Some("out,1".into()), arguments };
            let line = config.to_command_line() + " --device 0";
            assert!(!line.contains(['"', '\'', '<', '&']));
            assert_eq!(WrapperConfig::from_args(line.split_whitespace().map(String::from)), Some(config));
        }
    }
}
