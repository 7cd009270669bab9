//! Picks the command of an environment that runs a script.

use super::contents::Contents;
use crate::error::{Result, bail};

/// An extension, the command and options that run such a script, and the conda package that has the command.
const LANGUAGES: [(&str, &str, &str); 13] = [
    ("py", "python", "python"),
    ("pyz", "python", "python"),
    ("r", "Rscript", "r-base"),
    ("jl", "julia", "julia"),
    ("pl", "perl", "perl"),
    ("sh", "bash", "m2-bash"),
    ("bash", "bash", "m2-bash"),
    ("rb", "ruby", "ruby"),
    ("lua", "lua", "lua"),
    ("tcl", "tclsh", "tk"),
    ("js", "node", "nodejs"),
    ("m", "octave-cli", "octave"),
    ("jar", "java -jar", "openjdk"),
];
/// The shells that every host has, except on Windows.
const SHELLS: [&str; 2] = ["sh", "bash"];

impl Contents {
    /// Returns the command and options that run the script `name`. They come from the rest of its `#!` line, or else
    /// from its extension.
    pub(crate) fn interpreter(&self, name: &str, shebang: Option<&str>) -> Result<Vec<String>> {
        let extension = name.rsplit_once('.').map_or(String::new(), |(_, extension)| extension.to_lowercase());
        let language = LANGUAGES.iter().find(|(known, ..)| *known == extension);
        let by_extension = language.map(|(_, command, _)| command.split(' ').map(String::from).collect());
        let candidates: Vec<Vec<_>> = shebang.and_then(from_shebang).into_iter().chain(by_extension).collect();
        let is_hosts = |command: &str| !self.is_for_windows() && SHELLS.contains(&command);
        let is_usable = |words: &&Vec<String>| self.has_command(&words[0]) || is_hosts(&words[0]);
        if let Some(words) = candidates.iter().find(is_usable) {
            return Ok(words.clone());
        }
        let Some(command) = candidates.last().map(|words| words[0].as_str()) else {
            bail!(
                Invalid,
                "nothing says what runs {name}; give it an extension such as .py or .R, or a first line such as \
                 #!/usr/bin/env python"
            );
        };
        let language = LANGUAGES.iter().find(|(_, known, _)| known.split(' ').next() == Some(command));
        let line = match language.map(|(.., package)| *package) {
            _ if SHELLS.contains(&command) => "\"- sel(win): m2-base\"".into(),
            Some(package) => format!("\"- {package}\""),
            None => "the package that has it".into(),
        };
        bail!(
            Invalid,
            "{name} needs {command}, which the environment for {} does not have; add {line} to its dependencies",
            self.platform
        )
    }
}

/// Returns the name of the command in a `#!` line, and its options. The environment decides the version of Python.
fn from_shebang(line: &str) -> Option<Vec<String>> {
    let base_name = |path: &str| path.rsplit(['/', '\\']).next().unwrap_or(path).trim_end_matches(".exe").to_owned();
    let mut words = line.split_whitespace();
    let mut command = base_name(words.next()?);
    if command == "env" {
        command = base_name(words.find(|word| !word.starts_with('-') && !word.contains('='))?);
    }
    if command.trim_end_matches(|character: char| character.is_ascii_digit() || character == '.') == "python" {
        command = "python".into();
    }
    Some([command].into_iter().chain(words.map(String::from)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(platform: &str, name: &str, head: &str) -> String {
        let commands = ["python", "Rscript", "gawk"].map(String::from).into();
        let contents = Contents { platform: platform.into(), commands, ..Contents::default() };
        contents
            .interpreter(name, head.strip_prefix("#!"))
            .map_or_else(|error| error.to_string(), |words| words.join(" "))
    }

    #[test]
    fn the_first_line_comes_before_the_extension() {
        for (name, head, expected) in [
            ("main.py", "import sys", "python"),
            ("main", "#!/home/me/envs/a/bin/python3.11 -O\r\n", "python -O"),
            ("main.py", "#!/usr/bin/env -S uv run --script\n", "python"),
            ("fit.R", "", "Rscript"),
            ("fit.py", "#!/usr/bin/env -S A=1 Rscript --vanilla\n", "Rscript --vanilla"),
            ("sum", "#!/usr/bin/gawk -f\n", "gawk -f"),
            ("run", "#!/bin/sh -e\r\n", "sh -e"),
            ("run.sh", "", "bash"),
        ] {
            assert_eq!(check("x86_64-pc-linux-gnu", name, head), expected);
        }
    }

    #[test]
    fn a_missing_interpreter_is_named_with_its_package() {
        for (name, head, expected) in [
            ("a.jl", "", "a.jl needs julia, which the environment for windows_x86_64 does not have; add \"- julia\""),
            ("a.sh", "#!/bin/sh", "add \"- sel(win): m2-base\""),
            ("a", "#!/usr/bin/guile", "needs guile"),
            ("a.txt", "", "nothing says what runs a.txt"),
        ] {
            let error = check("windows_x86_64", name, head);
            assert!(error.contains(expected), "{error}");
        }
    }
}
