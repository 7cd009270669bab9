//! Writes an environment's real path into its files, in place of the placeholders that its packages were built with.

use crate::files;
use muster_wrapper::conda_manifest::{PrefixMode, Relocation};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::process::Command;

/// Linux before 5.1 cuts a `#!` line off at this length.
const MAX_SHEBANG_BYTES: usize = 127;
/// The first bytes of a program or library for Apple silicon.
const ARM64_MACH_O: &[u8] = b"\xcf\xfa\xed\xfe\x0c\0\0\x01";

/// Rewrites one file of the environment in `folder`, which will be used under the path `prefix`.
pub(super) fn rewrite(folder: &Path, relocation: &Relocation, prefix: &str) -> io::Result<()> {
    let path = folder.join(&relocation.path);
    let placeholder = relocation.placeholder.as_bytes();
    let old = fs::read(&path)?;
    let new = match relocation.mode {
        // Forward slashes work on Windows too, and are not taken for escapes in a script's strings.
        PrefixMode::Text if cfg!(windows) => replace(&old, placeholder, prefix.replace('\\', "/").as_bytes()),
        PrefixMode::Text => shorten_shebang(replace(&old, placeholder, prefix.as_bytes())),
        PrefixMode::Binary => replace_in_strings(&old, placeholder, prefix.as_bytes())?,
        PrefixMode::Launcher => replace_in_launcher(&old, placeholder, prefix.as_bytes()),
    };
    if new == old {
        return Ok(());
    }
    // The file may be read-only, so it is replaced. It gets a new modification time, which keeps Python from using a
    // .pyc file that still holds the placeholder.
    let permissions = path.metadata()?.permissions();
    files::remove(&path)?;
    File::create(&path)?.write_all(&new)?;
    if cfg!(target_os = "macos") && new.starts_with(ARM64_MACH_O) {
        sign(&path)?;
    }
    fs::set_permissions(&path, permissions)
}

/// Renews a file's ad hoc signature, as conda does. Apple silicon runs no code that differs from its signature.
fn sign(path: &Path) -> io::Result<()> {
    let output = Command::new("/usr/bin/codesign").args(["--force", "--sign", "-"]).arg(path).output()?;
    match output.status.success() {
        true => Ok(()),
        false => Err(io::Error::other(format!("codesign failed: {}", String::from_utf8_lossy(&output.stderr)))),
    }
}

fn find(bytes: &[u8], wanted: &[u8]) -> Option<usize> {
    let first = wanted.first()?;
    bytes.windows(wanted.len()).position(|window| window[0] == *first && window == wanted)
}

pub(super) fn replace(mut rest: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut result = Vec::with_capacity(rest.len());
    while let Some(start) = find(rest, old) {
        result.extend_from_slice(&rest[..start]);
        result.extend_from_slice(new);
        rest = &rest[start + old.len()..];
    }
    result.extend_from_slice(rest);
    result
}

/// Replaces the placeholder in C strings, and pads each with zero bytes so that nothing after it moves.
fn replace_in_strings(mut rest: &[u8], placeholder: &[u8], prefix: &[u8]) -> io::Result<Vec<u8>> {
    let mut result = Vec::with_capacity(rest.len());
    while let Some(start) = find(rest, placeholder) {
        if prefix.len() > placeholder.len() {
            let limit = placeholder.len();
            return Err(io::Error::other(format!("the file has room for a path of only {limit} bytes")));
        }
        let end = find(&rest[start..], b"\0").map_or(rest.len(), |length| start + length);
        let padded_length = result.len() + end;
        result.extend_from_slice(&rest[..start]);
        result.extend(replace(&rest[start..end], placeholder, prefix));
        result.resize(padded_length, 0);
        rest = &rest[end..];
    }
    result.extend_from_slice(rest);
    Ok(result)
}

/// A launcher is a program, a `#!` line and a zip file. The line may change its length, and a path in it needs quotes.
fn replace_in_launcher(launcher: &[u8], placeholder: &[u8], prefix: &[u8]) -> Vec<u8> {
    let Some(start) = find(launcher, &[b"#!", placeholder].concat()).map(|mark| mark + 2) else {
        return replace(launcher, &[b"#!\"", placeholder].concat(), &[b"#!\"", prefix].concat());
    };
    let rest = &launcher[start + placeholder.len()..];
    let (program, rest) = rest.split_at(rest.iter().position(u8::is_ascii_whitespace).unwrap_or(rest.len()));
    [&launcher[..start], b"\"", prefix, program, b"\"", rest].concat()
}

/// Makes a script whose `#!` line is too long look for its interpreter in PATH, which starts with the environment.
fn shorten_shebang(script: Vec<u8>) -> Vec<u8> {
    let (line, body) = script.split_at(find(&script, b"\n").unwrap_or(script.len()));
    let long_line = str::from_utf8(line).ok().filter(|line| line.len() > MAX_SHEBANG_BYTES);
    let Some(command) = long_line.and_then(|line| line.strip_prefix("#!")).map(str::trim) else { return script };
    let (path, options) = command.split_once([' ', '\t']).unwrap_or((command, ""));
    let name = path.rsplit('/').next().unwrap_or(path);
    // Without -S, Linux would pass the name and the options to env as one word.
    let line = match options {
        "" => format!("#!/usr/bin/env {name}"),
        _ => format!("#!/usr/bin/env -S {name} {options}"),
    };
    [line.as_bytes(), body].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(mode: PrefixMode, content: &str, prefix: &str) -> io::Result<String> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("file");
        fs::write(&path, content)?;
        let mut permissions = path.metadata()?.permissions();
        permissions.set_readonly(true);
        fs::set_permissions(&path, permissions.clone())?;
        rewrite(folder.path(), &Relocation { path: "file".into(), placeholder: "/placehold".into(), mode }, prefix)?;
        assert_eq!(path.metadata()?.permissions(), permissions);
        fs::read_to_string(path)
    }

    #[test]
    fn text_takes_a_prefix_of_any_length() {
        let text = check(PrefixMode::Text, "a=/placehold/lib:/placehold", "/a/much/longer/path").unwrap();
        assert_eq!(text, "a=/a/much/longer/path/lib:/a/much/longer/path");
    }

    #[test]
    fn a_binary_file_keeps_its_offsets() {
        let binary = check(PrefixMode::Binary, "x\0-L/placehold/a:/placehold/b\0y\0/placehold", "/new/env").unwrap();
        assert_eq!(binary, "x\0-L/new/env/a:/new/env/b\0\0\0\0\0y\0/new/env\0\0");
    }

    #[test]
    fn a_prefix_that_does_not_fit_in_a_binary_file_is_an_error() {
        let error = check(PrefixMode::Binary, "/placehold\0next\0", "/far/too/long").unwrap_err();
        assert_eq!(error.to_string(), "the file has room for a path of only 10 bytes");
    }

    #[test]
    fn only_a_shebang_that_is_too_long_uses_env() {
        let long = "/folder".repeat(20);
        for (script, prefix, expected) in [
            ("#!/placehold/bin/python\nx", "/env", "#!/env/bin/python\nx"),
            ("#!/placehold/bin/python3.13\nx", &long, "#!/usr/bin/env python3.13\nx"),
            ("#! /placehold/bin/perl -w\nx", &long, "#!/usr/bin/env -S perl -w\nx"),
        ] {
            assert_eq!(check(PrefixMode::Text, script, prefix).unwrap(), expected);
        }
    }

    #[test]
    fn a_launcher_gets_a_quoted_path_and_keeps_its_zip_file() {
        for line in ["#!/placehold\\python.exe -u", "#!\"/placehold\\python.exe\" -u"] {
            let launcher = check(PrefixMode::Launcher, &format!("MZ\0{line}\nPK/placehold"), "C:\\My Data").unwrap();
            assert_eq!(launcher, "MZ\0#!\"C:\\My Data\\python.exe\" -u\nPK/placehold");
        }
    }
}
