//! The rules for the names of outputs, which may be files, folders or patterns.

use super::Submission;
use crate::error::ProjectError::Invalid;
use crate::error::{Result, bail, ensure};
use crate::files::source::check_distinct_file_names;
use muster_model::App;
use muster_protocol::names::check_input_name;
use muster_wrapper::output_names::{OutputNames, is_packed, is_pattern};
use std::collections::HashSet;

impl Submission {
    /// Checks the outputs' names, each alone and against each other.
    pub(super) fn check_outputs(&self, app: &App) -> Result<()> {
        let names = || self.output_names().map(String::as_str);
        names().try_for_each(|name| check_name(name).map_err(Invalid))?;
        if let Some(name) = self.stdout.as_ref().filter(|name| is_packed(name)) {
            bail!(Invalid, "`stdout` is one file, but {name} is a folder or a pattern; give it a file's name");
        }
        check_distinct_file_names(names().filter(|name| !is_pattern(name)))?;
        let mut seen = HashSet::new();
        if let Some(name) = names().find(|&name| !seen.insert(name)) {
            bail!(Invalid, "`outputs` has {name} twice; leave out one");
        }
        let Some(name) = self.output_for_current_wrapper() else { return Ok(()) };
        let mut usable = self.versions_sent(app).peekable();
        ensure!(
            usable.peek().is_none() || usable.any(|version| version.package.unpacks_folders()),
            Invalid,
            "only muster's current wrapper can return the output {name}, and {} has no version with it for these \
             tasks; have one added with `muster version add --wrap`, or name plain files",
            app.name
        );
        Ok(())
    }

    /// Returns an output that only muster's current wrapper can return: a folder, a pattern, or stdout in a subfolder.
    pub(super) fn output_for_current_wrapper(&self) -> Option<&String> {
        self.outputs.iter().find(|name| is_packed(name)).or(self.stdout.as_ref().filter(|name| name.contains('/')))
    }

    /// Returns the outputs that need a place of their own in a task's folder. The others are patterns, or are inputs
    /// too, or lie in an input folder.
    pub(super) fn outputs_apart_from_inputs(&self, passed_folders: &[String]) -> Result<Vec<&str>> {
        let passed = self.passed_names().map(|name| (name.as_str(), passed_folders.contains(name)));
        let given: HashSet<_> =
            self.files().map(|file| (file.name.as_str(), file.source.is_folder())).chain(passed).collect();
        let mut apart = Vec::new();
        for name in self.output_names().filter(|name| !is_pattern(name)) {
            ensure!(
                !given.contains(&(name.as_str(), true)),
                Invalid,
                "the input {name} is a folder; to get it back, write `outputs` {name}/, with a slash"
            );
            let is_input = given.contains(&(name.as_str(), false));
            ensure!(
                !is_input || self.stdout.as_ref() != Some(name),
                Invalid,
                "`stdout` would empty the input {name} before the program starts; rename one"
            );
            if !is_input && !name.match_indices('/').any(|(end, _)| given.contains(&(&name[..end], true))) {
                apart.push(name.as_str());
            }
        }
        Ok(apart)
    }
}

fn check_name(name: &str) -> Result<(), String> {
    let path = name.strip_suffix('/').unwrap_or(name);
    let advice = if path == "." {
        "write '*' for all that the program writes"
    } else if path.starts_with("./") {
        "leave out the ./"
    } else if name.starts_with('/') || path.split('/').any(|part| part == "..") {
        "give a path inside the task's folder, which is where the program starts"
    } else if is_pattern(name) && name.split_once('{').is_some_and(|(_, rest)| rest.contains(',')) {
        "braces list no alternatives, so give one pattern for each"
    } else if is_pattern(name) {
        OutputNames::parse([name])?;
        // A pattern must be able to match a name that every host allows.
        let example = path.replace(['*', '?'], "x");
        return check_input_name(&example).map_err(|reason| format!("in the pattern {name}, {reason}"));
    } else {
        return check_input_name(path);
    };
    Err(format!("{name:?} cannot name an output; {advice}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_output_is_a_file_a_folder_or_a_pattern_inside_the_tasks_folder() {
        for good in ["a", "a/b.txt", "a[1]", "a/", "a/b/", "*", "*.dat", "**/f[0-9]?.dat", "run*/", ".*rc"] {
            assert_eq!(check_name(good), Ok(()), "{good}");
        }
        for (bad, reason) in [
            ("./", "write '*'"),
            ("./a/", "leave out the ./"),
            ("/", "inside the task's folder"),
            ("../*.dat", "inside the task's folder"),
            ("*.{csv,dat}", "one pattern for each"),
            ("a**b", "is not a pattern"),
            ("[a*", "is not a pattern"),
            ("a//", "1 to 200 bytes"),
            ("boinc_*", "keeps that name"),
            ("a\\*", "in the pattern"),
        ] {
            assert!(check_name(bad).unwrap_err().contains(reason), "{bad}");
        }
    }
}
