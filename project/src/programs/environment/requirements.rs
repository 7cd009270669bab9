//! The `pip:` section of an environment file, with the requirements files that it names.

use crate::error::ProjectError::Invalid;
use crate::error::{Result, bail, ensure};
use crate::files::Hasher;
use muster_config::{MAX_CONFIG_FILE_BYTES, read_text};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{self, Path, PathBuf};
use url::Url;

const MAX_NESTING: usize = 16;

#[derive(Clone, Debug, Default)]
pub(super) struct Requirements {
    /// Options such as `--extra-index-url`, in their order.
    options: Vec<String>,
    packages: BTreeSet<String>,
    constraints: BTreeSet<String>,
    /// Local wheels, and the SHA-256 of each.
    wheels: BTreeSet<(PathBuf, String)>,
    /// The SHA-256 of each wheel in the local folders that `--find-links` names.
    findable_wheels: BTreeSet<String>,
}

impl Requirements {
    pub(super) fn is_empty(&self) -> bool {
        self.packages.is_empty() && self.wheels.is_empty()
    }

    /// Adds one line. A path in it is relative to `folder`.
    pub(super) fn add(&mut self, line: &str, folder: &Path) -> Result<()> {
        self.add_nested(line, folder, 0)
    }

    /// Returns a requirements file.
    pub(super) fn text(&self) -> String {
        let wheels = self.wheels.iter().filter_map(|(path, _)| Url::from_file_path(path).ok()).map(String::from);
        self.options.iter().chain(&self.packages).cloned().chain(wheels).map(|line| line + "\n").collect()
    }

    pub(super) fn constraints_text(&self) -> String {
        self.constraints.iter().map(|line| format!("{line}\n")).collect()
    }

    /// Returns all that decides what is installed. A local wheel counts by its content.
    pub(super) fn meaning(&self) -> serde_json::Value {
        let without_spaces =
            |lines: &BTreeSet<String>| BTreeSet::from_iter(lines.iter().map(|line| line.replace(' ', "")));
        let wheels = BTreeSet::from_iter(self.wheels.iter().map(|(_, sha256)| sha256).chain(&self.findable_wheels));
        serde_json::json!([self.options, without_spaces(&self.packages), without_spaces(&self.constraints), wheels])
    }

    fn add_nested(&mut self, line: &str, folder: &Path, depth: usize) -> Result<()> {
        ensure!(depth < MAX_NESTING, Invalid, "the requirements files include each other; remove the line {line}");
        let line = line.trim();
        let option = |short: &str, long: &str| {
            let value = line.strip_prefix(long).or(line.strip_prefix(short))?;
            Some(value.trim_start_matches(['=', ' ', '\t']))
        };
        let local_path = |text: &str| folder.join(text.trim_start_matches("file://").trim_start_matches("file:"));
        if let Some(file) = option("-r", "--requirement").map(local_path) {
            let folder = file.parent().unwrap_or(folder);
            read_lines(&file)?.iter().try_for_each(|line| self.add_nested(line, folder, depth + 1))?;
        } else if let Some(file) = option("-c", "--constraint").map(local_path) {
            self.constraints.extend(read_lines(&file)?);
        } else if let Some(wheels) = option("-f", "--find-links").map(local_path).filter(|path| path.is_dir()) {
            for entry in fs::read_dir(&wheels)? {
                let path = entry?.path();
                if path.extension().is_some_and(|extension| extension == "whl") {
                    self.findable_wheels.insert(wheel_digest(&path)?);
                }
            }
            let url = Url::from_directory_path(path::absolute(wheels)?);
            self.options.extend(url.map(|url| format!("--find-links {url}")));
        } else if line.ends_with(".whl") && !line.contains("http://") && !line.contains("https://") {
            let wheel = path::absolute(local_path(line.rsplit(" @ ").next().unwrap_or(line)))?;
            let sha256 = wheel_digest(&wheel)?;
            self.wheels.insert((wheel, sha256));
        } else if option("-e", "--editable").is_some() || is_source(line) {
            bail!(
                Invalid,
                "the pip requirement {line} is source code, which volunteers' computers cannot build; make a wheel of \
                 it with `pip wheel --no-deps`, and list the .whl file instead"
            );
        } else if line.starts_with('-') {
            self.options.push(line.into());
        } else if !line.is_empty() {
            self.packages.insert(line.into());
        }
        Ok(())
    }
}

fn wheel_digest(wheel: &Path) -> Result<String> {
    let mut hasher = Hasher::default();
    File::open(wheel)
        .and_then(|mut file| io::copy(&mut file, &mut hasher))
        .map_err(|error| Invalid(format!("the wheel {} cannot be read: {error}; check the path", wheel.display())))?;
    Ok(hasher.into_sha256())
}

fn is_source(line: &str) -> bool {
    let location = line.split(';').next().unwrap_or(line);
    let is_location = location.starts_with('.') || location.contains('/') || location.ends_with(".tar.gz");
    !line.starts_with('-') && is_location && !location.contains(".whl")
}

/// Returns the lines of a requirements file, joined where they are continued, and without comments.
fn read_lines(file: &Path) -> Result<Vec<String>> {
    let text = read_text(file, MAX_CONFIG_FILE_BYTES).map_err(|error| Invalid(error.to_string()))?;
    let text = text.replace("\\\n", "").replace('\t', " ");
    let lines = text.lines().map(|line| line.split(" #").next().unwrap_or(line).trim());
    Ok(lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(String::from).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rebuilt_wheel_changes_the_meaning_however_it_is_named() {
        let folder = tempfile::tempdir().unwrap();
        for line in ["--find-links .", "./a-1-py3-none-any.whl"] {
            let [first, same, rebuilt] = ["first", "first", "rebuilt"].map(|content| {
                fs::write(folder.path().join("a-1-py3-none-any.whl"), content).unwrap();
                let mut requirements = Requirements::default();
                requirements.add(line, folder.path()).unwrap();
                requirements.meaning()
            });
            assert_eq!(first, same);
            assert_ne!(first, rebuilt, "{line}");
        }
    }
}
