//! Runs the scripts that come with packages: those that set variables, and those that finish an installation.

use super::variables::{self, Variables};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

const ACTIVATION_FOLDER: &str = "etc/conda/activate.d";
const SCRIPT_EXTENSION: &str = if cfg!(windows) { "bat" } else { "sh" };
/// The shell prints this line between the scripts' own output and the variables.
const SEPARATOR: &str = "muster-variables-follow";

/// Runs the environment's activation scripts, and returns the variables that they leave.
pub(super) fn activate(prefix: &Path, before: Variables, home: &Path) -> io::Result<Variables> {
    let folder: PathBuf = prefix.join(ACTIVATION_FOLDER).components().collect();
    let mut scripts: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    scripts.retain(|script| script.extension().is_some_and(|extension| extension == SCRIPT_EXTENSION));
    scripts.sort();
    if scripts.is_empty() {
        return Ok(before);
    }
    let output = run(prefix, &scripts, &before, home)?;
    let listing = decode(&output.stdout);
    let Some((_, listing)) = listing.split_once(SEPARATOR) else {
        let message = decode(&output.stderr);
        return Err(io::Error::other(format!("an activation script of the environment failed: {}", message.trim())));
    };
    Ok(parse(listing))
}

/// Runs a package's post-link script. As in micromamba, its failure is reported but is not fatal.
pub(super) fn run_link_script(prefix: &Path, script: &str, mut variables: Variables, home: &Path) -> io::Result<()> {
    variables.insert("PREFIX".into(), prefix.into());
    let output = run(prefix, &[prefix.join(script).components().collect()], &variables, home)?;
    if !output.status.success() {
        eprintln!("wrapper: {script} ended with {}: {}", output.status, decode(&output.stderr).trim());
    }
    Ok(())
}

/// Runs the scripts in one shell, which then prints its variables.
fn run(prefix: &Path, scripts: &[PathBuf], variables: &Variables, home: &Path) -> io::Result<Output> {
    let mut shell = Command::new(shell_path(prefix));
    shell.env_clear().envs(variables).current_dir(home).stdin(Stdio::null());
    #[cfg(unix)]
    {
        let steps = format!("for script do . \"$script\"; done; echo {SEPARATOR}; exec env");
        shell.args(["-c", &steps, "activate"]).args(scripts);
    }
    #[cfg(windows)]
    {
        use std::os::windows::process::CommandExt;
        use windows_sys::Win32::System::Threading::CREATE_NO_WINDOW;
        let calls: String = scripts.iter().map(|script| format!("call \"{}\" >nul & ", script.display())).collect();
        shell.raw_arg(format!("/d /u /s /c \"{calls}echo {SEPARATOR}& set\"")).creation_flags(CREATE_NO_WINDOW);
    }
    shell.output()
}

/// Packages' scripts are written for bash, but most also work in the plain shell of a host that has no bash.
fn shell_path(prefix: &Path) -> PathBuf {
    if cfg!(windows) {
        return variables::system_folders().swap_remove(0).join("cmd.exe");
    }
    [prefix.join("bin/bash"), "/bin/bash".into()].into_iter().find(|path| path.exists()).unwrap_or("/bin/sh".into())
}

/// Decodes the shell's output, which `cmd /u` writes in UTF-16.
fn decode(bytes: &[u8]) -> String {
    if cfg!(windows) && bytes.contains(&0) {
        let units: Vec<_> = bytes.chunks_exact(2).map(|pair| u16::from_le_bytes([pair[0], pair[1]])).collect();
        return String::from_utf16_lossy(&units);
    }
    String::from_utf8_lossy(bytes).into_owned()
}

/// Parses lines of `NAME=VALUE`. A line of another form continues the value before it.
fn parse(listing: &str) -> Variables {
    let mut variables: Vec<(String, String)> = Vec::new();
    for line in listing.lines() {
        let is_name = |name: &str| !name.is_empty() && !name.contains(char::is_whitespace);
        match (line.split_once('=').filter(|(name, _)| is_name(name)), variables.last_mut()) {
            (Some((name, value)), _) => variables.push((variables::normalize(name), value.into())),
            (None, Some((_, value))) => *value += &format!("\n{line}"),
            (None, None) => {}
        }
    }
    variables.into_iter().map(|(name, value)| (name, value.into())).collect()
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn check(scripts: &[(&str, &str)]) -> io::Result<Variables> {
        let prefix = tempfile::tempdir()?;
        let folder = prefix.path().join(ACTIVATION_FOLDER);
        fs::create_dir_all(&folder)?;
        scripts.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))?;
        activate(prefix.path(), variables::isolated(prefix.path(), prefix.path())?, prefix.path())
    }

    #[test]
    fn scripts_set_variables_in_the_order_of_their_names() {
        let variables = check(&[
            ("b.sh", "export DATA=\"$DATA\ntwo words\"; false"),
            ("a.sh", "echo NOISE=1; export DATA=one; unset TZ"),
            ("c.fish", "exit 1"),
        ]);
        let variables = variables.unwrap();
        assert_eq!(variables["DATA"], "one\ntwo words");
        assert!(!variables.contains_key("NOISE") && !variables.contains_key("TZ"));
    }

    #[test]
    fn a_script_that_ends_the_shell_is_an_error() {
        let error = check(&[("a.sh", "echo no licence >&2; exit 1")]).unwrap_err();
        assert_eq!(error.to_string(), "an activation script of the environment failed: no licence");
    }
}
