//! Checks the file that is run, for mistakes that would otherwise show only as every job failing on every host.

use super::contents::last_part;
use super::environment::BuiltEnvironment;
use super::formats::{Format, Role, has_extension};
use super::platforms::{part_for, targets_text};
use super::target::System;
use crate::error::{Result, bail, ensure};
use crate::files::source::{FileSource, NamedFile};
use futures::TryStreamExt;

/// The interpreters that Linux and macOS come with.
const COMMON_INTERPRETERS: [&str; 5] = ["sh", "bash", "dash", "awk", "perl"];
/// The extensions of scripts whose interpreter a conda environment can supply.
const SCRIPT_EXTENSIONS: [&str; 7] = ["py", "r", "jl", "pl", "rb", "js", "jar"];
const ENVIRONMENT_ADVICE: &str =
    "list the interpreter and its packages in a conda environment file, and add --env environment.yml";

/// The file that is run.
pub(super) struct Program {
    pub(super) file: NamedFile,
    pub(super) format: Format,
    /// Whether it is a command of the environment. If so, `file` has only its name.
    pub(super) is_command: bool,
}

impl Program {
    pub(super) fn read(file: NamedFile) -> Result<Program> {
        let format = Format::of_program(&file)?;
        let name = &file.name;
        let has_role = |role| format.binaries().iter().any(|binary| binary.role == role);
        ensure!(
            !has_role(Role::Library),
            Invalid,
            "{name} is a shared library, not a program; name the program that uses it, and the library is sent too"
        );
        ensure!(
            !has_role(Role::Other) && !matches!(format, Format::Unlinked),
            Invalid,
            "{name} is an object file, a static library or the like, not a program; link it into one, and name that"
        );
        Ok(Program { file, format, is_command: false })
    }

    pub(super) fn command(name: &str) -> Program {
        let file = NamedFile { name: name.into(), source: FileSource::Embedded(Default::default()) };
        Program { file, format: Format::Unknown, is_command: true }
    }

    /// Returns the command and options that run the program in an environment, if it needs any.
    pub(super) fn interpreter_in(&self, environment: &BuiltEnvironment) -> Result<Vec<String>> {
        let name = &self.file.name;
        match &self.format {
            _ if self.is_command => environment.contents.check_command(name).map(|()| Vec::new()),
            Format::Compiled(_) | Format::Batch => Ok(Vec::new()),
            Format::Script { line } => environment.contents.interpreter(name, Some(line)),
            _ => environment.contents.interpreter(name, None),
        }
    }

    /// Returns the name that the program needs in a task's folder. Windows goes by the extension.
    pub(super) fn runnable_name(&self) -> String {
        let name = &self.file.name;
        let is_for_windows = self.format.binaries().iter().any(|binary| binary.target.system == System::Windows);
        if is_for_windows && !has_extension(name, &["exe", "com"]) { format!("{name}.exe") } else { name.clone() }
    }

    /// Whether the file must already be executable if it is in a bundle, whose files keep their own permissions.
    pub(super) fn needs_permission(&self, has_environment: bool) -> bool {
        match &self.format {
            Format::Compiled(binaries) => binaries.iter().any(|binary| binary.target.system != System::Windows),
            Format::Batch => false,
            _ => !has_environment,
        }
    }

    /// Fails if the platform's hosts could not start the program. An environment is assumed to supply any interpreter.
    pub(super) fn check_platform(&self, platform: &str, is_wrapped: bool, has_environment: bool) -> Result<()> {
        let name = &self.file.name;
        let is_windows = System::of(platform) == Some(System::Windows);
        match &self.format {
            Format::Compiled(parts) => ensure!(
                part_for(parts, platform).is_some(),
                Invalid,
                "{name} is built for {}, so it cannot run on {platform}; leave out --platform, or give a build for \
                 {platform}",
                targets_text(parts)
            ),
            Format::Batch => {
                ensure!(
                    is_windows,
                    Invalid,
                    "{name} is a batch file, which only Windows runs; give {platform} a script that starts with #!/bin/sh"
                );
                ensure!(is_wrapped, Invalid, "{name} is a batch file, which the client cannot start; add --wrap");
            }
            _ if has_environment => {}
            Format::Script { line } => {
                ensure!(
                    !is_windows,
                    Invalid,
                    "{name} is a script for {}, and Windows does not run #! scripts; give {platform} an .exe or a .bat \
                     file, or {ENVIRONMENT_ADVICE}",
                    interpreter(line)
                );
                check_first_line(name, line.as_bytes())?;
            }
            _ if !is_wrapped => {}
            _ if has_extension(name, &SCRIPT_EXTENSIONS) => {
                bail!(Invalid, "{name} needs an interpreter, which volunteers may not have; {ENVIRONMENT_ADVICE}")
            }
            _ => bail!(
                Invalid,
                "{name} is neither a program nor a script; name the program first, and start a script with a line \
                 such as #!/bin/sh"
            ),
        }
        Ok(())
    }

    /// Returns a warning if the program is a script whose interpreter is not part of every system.
    pub(super) fn interpreter_warning(&self) -> Option<String> {
        let Format::Script { line } = &self.format else { return None };
        let interpreter = interpreter(line);
        let command = ["/usr/bin/", "/bin/"].iter().find_map(|folder| interpreter.strip_prefix(folder));
        (!COMMON_INTERPRETERS.contains(&command.unwrap_or(interpreter))).then(|| {
            format!(
                "{} runs only on computers that have {interpreter} and all that the script uses, and fails on the \
                 others; to send those along, {ENVIRONMENT_ADVICE}",
                self.file.name
            )
        })
    }
}

/// Returns the interpreter that a `#!` line names, directly or through `env`.
fn interpreter(line: &str) -> &str {
    let mut words = line.split_whitespace();
    let first = words.next().unwrap_or("no interpreter");
    let is_command = |word: &&str| last_part(first) == "env" && !word.starts_with('-') && !word.contains('=');
    words.find(is_command).unwrap_or(first)
}

/// Refuses a script whose `#!` line has a Windows line end, because no computer could start it.
pub(crate) async fn check_line_ends(name: &str, source: &FileSource) -> Result<()> {
    let head = source.open_stream().await?.try_next().await?.unwrap_or_default();
    let line = head.strip_prefix(b"#!").and_then(|rest| rest.split(|&byte| byte == b'\n').next());
    line.map_or(Ok(()), |line| check_first_line(name, line))
}

fn check_first_line(name: &str, line: &[u8]) -> Result<()> {
    ensure!(
        !line.ends_with(b"\r"),
        Invalid,
        "{name} has Windows line ends, so no computer would find its interpreter; convert it with dos2unix"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interpreter_is_found_behind_env() {
        let lines = ["/bin/sh -e", " /usr/bin/env python3", "/usr/bin/env -S A=1 Rscript --vanilla", "/usr/bin/env"];
        assert_eq!(lines.map(interpreter), ["/bin/sh", "python3", "Rscript", "/usr/bin/env"]);
    }
}
