//! How a job's arguments reach its program: through the wrapper, or split by the client itself.

use crate::files::{ArchiveRole, JobPayload, Layout, OutputSpec, Package, WrapperKind};
use crate::reply::AppVersion;
use muster_wrapper::WrapperConfig;
use muster_wrapper::output::OutputRule;
use serde::{Deserialize, Serialize};

/// The client has room for 100 words and adds some of its own.
const MAX_ARGUMENTS: usize = 80;
/// The longest command line that Windows allows, less room for the program's path and the wrapper's own arguments.
const MAX_COMMAND_LINE_BYTES: usize = 30_000;

/// Which ways of starting a program pass a job's arguments on unchanged. The variants are stored by name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ArgumentPassing {
    #[default]
    Any,
    /// Any way but BOINC's wrapper, which splits the arguments a second time.
    #[serde(rename = "not_boincs_wrapper")]
    NotBoincWrapper,
    #[serde(rename = "only_our_wrapper")]
    OnlyMusterWrapper,
}

impl ArgumentPassing {
    pub fn of(arguments: &[String]) -> ArgumentPassing {
        let is_plain = |argument: &String| !argument.contains([' ', '\'', '$']) && !argument.contains("boinc_resolve(");
        match check_unwrapped(arguments) {
            Err(_) => ArgumentPassing::OnlyMusterWrapper,
            Ok(()) if arguments.iter().all(is_plain) => ArgumentPassing::Any,
            Ok(()) => ArgumentPassing::NotBoincWrapper,
        }
    }

    /// Whether a version with this package can run the job. `package` is `None` for a volunteer's own program.
    pub fn is_supported_by(self, package: Option<&Package>, layout: &Layout) -> bool {
        match package.and_then(Package::wrapped_by) {
            Some(WrapperKind::Muster) => true,
            Some(_) => self == ArgumentPassing::Any,
            None => self != ArgumentPassing::OnlyMusterWrapper && layout.stdout.is_none(),
        }
    }
}

impl JobPayload {
    /// Makes the payload for a command line, which must have passed [`check_line`].
    pub fn from_command_line(line: &str) -> JobPayload {
        let command_line = Some(line.trim().to_owned()).filter(|line| !line.is_empty());
        JobPayload { arguments: split(line), command_line, ..JobPayload::default() }
    }
}

/// Returns the API version that the client is told of, and the words that it adds to the command line of each job.
pub fn for_version<'a>(version: &AppVersion, package: &'a Package) -> (Option<&'a str>, String) {
    match package.wrapped_by() {
        // From API version 6.0 on, the client puts its control channel in a file, where the wrapper looks for it. Only
        // below 7.5 does the client name each device that an instance is given.
        Some(WrapperKind::Muster) => {
            (Some("6.0"), format!("{} {}{}", version.arguments, muster_wrapper::THREADS_FLAG, version.threads))
        }
        // BOINC's wrapper would pass any further word on to the program.
        Some(_) => (Some("7.5"), String::new()),
        None => (package.flags.api_version.as_deref(), version.arguments.clone()),
    }
}

pub fn for_instance(version: &AppVersion, layout: &Layout, payload: &JobPayload) -> String {
    let payload = &*payload.with_cores(version.threads);
    let arguments = &payload.arguments;
    let package = version.package.as_deref();
    let line = || payload.command_line.clone().unwrap_or_else(|| join(arguments));
    match package.and_then(|package| Some((package.wrapped_by()?, package))) {
        Some((WrapperKind::Muster, package)) => for_wrapper(package, layout, payload),
        Some((WrapperKind::Boinc, _)) => {
            format!("--nthreads {} {} {}", version.threads, WrapperKind::PASSTHROUGH_FLAG, line())
        }
        Some((WrapperKind::OlderBoinc, _)) | None => line(),
    }
}

/// Returns the command line that has muster's wrapper run one job.
pub fn for_wrapper(package: &Package, layout: &Layout, payload: &JobPayload) -> String {
    wrapper_config(package, layout, payload).to_command_line()
}

/// Returns the command line that has muster's wrapper run a group of jobs.
pub fn for_group(package: &Package, layout: &Layout) -> String {
    WrapperConfig { is_group: true, ..wrapper_config(package, layout, &JobPayload::default()) }.to_command_line()
}

fn wrapper_config(package: &Package, layout: &Layout, payload: &JobPayload) -> WrapperConfig {
    let rule = |output: &OutputSpec| OutputRule {
        name: output.name.clone(),
        max_size: output.max_size,
        optional: output.optional,
        packed: output.packed,
    };
    let names_of = |role| {
        let files = package.files().map(|signed| &signed.file).chain(&layout.inputs).chain(&payload.inputs);
        files.filter(move |file| file.archive_role() == Some(role)).map(|file| file.name.clone())
    };
    WrapperConfig {
        outputs: layout.outputs.iter().filter(|_| package.wrapper_revision > 0).map(rule).collect(),
        program: package.program_name().into(),
        stdout: layout.stdout.clone(),
        arguments: payload.arguments.clone(),
        interpreter: package.interpreter.clone(),
        checkpoints: package.checkpoints.clone(),
        bundle: names_of(ArchiveRole::Bundle).next(),
        libraries: names_of(ArchiveRole::Libraries).next(),
        environment: names_of(ArchiveRole::Environment).next(),
        folders: names_of(ArchiveRole::Folder).collect(),
        is_group: false,
    }
}

/// Fails if `arguments` are too long for any program to receive.
pub fn check_length(arguments: &[String]) -> Result<(), String> {
    check_bytes(encoded_length(arguments))
}

/// Returns the length of a wrapper's command line that holds these arguments or names.
pub fn encoded_length(words: &[String]) -> usize {
    (WrapperConfig { arguments: words.to_vec(), ..WrapperConfig::default() }).to_command_line().len()
}

pub fn check_bytes(length: usize) -> Result<(), String> {
    if length <= MAX_COMMAND_LINE_BYTES {
        return Ok(());
    }
    Err(format!("the arguments take at least {length} bytes, but a client allows only {MAX_COMMAND_LINE_BYTES}"))
}

/// Fails if the client could not pass `arguments` on unchanged without the wrapper. The client knows quotes but no
/// escapes.
pub fn check_unwrapped(arguments: &[String]) -> Result<(), String> {
    let count = arguments.len();
    if count > MAX_ARGUMENTS {
        return Err(format!("the client passes on at most {MAX_ARGUMENTS} arguments, but there are {count}"));
    }
    let altered = |argument: &&String| {
        let may_be_entity = argument.split_once('&').is_some_and(|(_, rest)| rest.contains(';'));
        argument.is_empty() || may_be_entity || argument.contains(|c: char| c.is_control() || c == '"' || c == '<')
    };
    match arguments.iter().find(altered) {
        Some(argument) => Err(format!("the client cannot pass on the argument {argument:?} unchanged")),
        None => Ok(()),
    }
}

/// Says why a whole command line cannot be sent. The client writes it into its state file unescaped.
pub fn check_line(line: &str) -> Result<(), String> {
    check_bytes(line.len())?;
    match line.chars().find(|&c| c == '<' || (c.is_control() && !c.is_ascii_whitespace())) {
        Some(bad) => Err(format!("a command line cannot hold {bad:?}, which would damage the client's state file")),
        None if split(line).len() > MAX_ARGUMENTS => {
            Err(format!("the client passes on at most {MAX_ARGUMENTS} arguments"))
        }
        None => Ok(()),
    }
}

/// Splits a line as the client does. A quote counts only at the start of a word, and there are no escapes.
pub fn split(line: &str) -> Vec<String> {
    split_with_open_quote(line).0
}

/// Like [`split`], but also returns the quote that the last word leaves open, if any.
pub fn split_with_open_quote(line: &str) -> (Vec<String>, Option<char>) {
    let mut arguments = Vec::new();
    let mut rest = line.trim_ascii();
    let mut open = None;
    while let Some(first) = rest.chars().next() {
        let (word, after) = match first {
            '"' | '\'' => rest[1..].split_once(first).unwrap_or_else(|| {
                open = Some(first);
                (&rest[1..], "")
            }),
            _ => rest.split_once(|c: char| c.is_ascii_whitespace()).unwrap_or((rest, "")),
        };
        arguments.push(word.to_owned());
        rest = after.trim_ascii_start();
    }
    (arguments, open)
}

/// One line that the client splits back into `arguments`, which must have passed [`check_unwrapped`].
fn join(arguments: &[String]) -> String {
    let quoted = |argument: &String| match argument.contains([' ', '\'']) {
        true => format!("\"{argument}\""),
        false => argument.clone(),
    };
    arguments.iter().map(quoted).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn words_with_spaces_or_apostrophes_are_quoted() {
        let arguments = ["-n", "two words", "it's", "a&b"].map(String::from);
        assert_eq!(check_unwrapped(&arguments), Ok(()));
        assert_eq!(join(&arguments), r#"-n "two words" "it's" a&b"#);
    }

    #[test]
    fn a_line_is_split_as_the_client_splits_it() {
        assert_eq!(split("\n -n 'two words'x it's \"open "), ["-n", "two words", "x", "it's", "open"]);
        assert!(check_line("a < b").is_err() && check_line("a\n&& b > c").is_ok());
    }

    #[test]
    fn what_the_client_would_alter_is_named() {
        for bad in ["", "a\"b", "a<b", "a\nb", "&amp;"] {
            assert!(check_unwrapped(&[bad.into()]).unwrap_err().contains(&format!("{bad:?}")));
        }
        assert!(check_unwrapped(&vec!["x".into(); 81]).is_err());
    }

    #[test]
    fn a_stored_package_with_archives_keeps_its_keys_and_its_wrappers_command_line() {
        let archive = |role: &str| {
            json!({"name": format!("boinc_{role}"), "size": 1, "md5": "m", "sha256": "s",
            "archive": {"role": role, "unpacked_size": 2, "recipe": "r"}, "signature": "x", "executable": false})
        };
        let stored = json!({
            "program": archive("bundle"), "extras": [archive("libraries"), archive("environment")], "wrapper": null,
            "wrapper_kind": "ours", "wrapper_revision": 1, "run": "bin/fold.py", "interpreter": ["python"],
            "checkpoints": ["state"], "libraries": ["libz.so.1"], "min_glibc": [2, 28],
        });
        let package: Package = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(serde_json::to_value(&package).unwrap(), stored);
        let layout = Layout { inputs: vec![serde_json::from_value(archive("folder")).unwrap()], ..Layout::default() };
        assert_eq!(
            for_wrapper(&package, &layout, &JobPayload::default()),
            "--program=bin/fold.py --bundle=boinc_bundle --libraries=boinc_libraries --environment=boinc_environment \
             --interpreter=python, --checkpoints=state, --folders=boinc_folder, --arguments="
        );
    }
}
