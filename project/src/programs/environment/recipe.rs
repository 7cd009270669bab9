//! Reads an `environment.yml` into a normal form, so that equivalent files give the same digest.

use super::platform::Platform;
use super::requirements::Requirements;
use super::spec::{CONDA_FORGE, Spec, resolve_channel};
use crate::error::ProjectError::Invalid;
use crate::error::{Result, bail, ensure};
use muster_config::{MAX_CONFIG_FILE_BYTES, closest_match, read_text};
use sha2::{Digest, Sha256};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use yaml_rust2::{Yaml, YamlLoader};

/// Raise this when the same file should give a different archive, so that no older archive is reused.
const ARCHIVE_FORMAT: u32 = 1;
const KEYS: [&str; 3] = ["channels", "dependencies", "variables"];
const SELECTORS: [&str; 4] = ["linux", "osx", "unix", "win"];
const EXAMPLE: &str = "dependencies:\n  - python=3.13\n  - numpy";

/// The channels, dependencies and variables of an `environment.yml`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Recipe {
    pub(super) file: PathBuf,
    pub(super) channels: Vec<String>,
    /// Each dependency with its selector, if it is only for some platforms.
    specs: Vec<(Spec, Option<String>)>,
    pub(super) pip: Requirements,
    pub(super) variables: BTreeMap<String, String>,
}

impl Recipe {
    pub(crate) fn read(file: &Path) -> Result<Recipe> {
        let text = read_text(file, MAX_CONFIG_FILE_BYTES).map_err(|error| Invalid(error.to_string()))?;
        Recipe::parse(file, &text).map_err(|error| error.context(file.display()))
    }

    /// Returns a digest of all that decides the environment for `platform`. The file's name, comments, layout and order
    /// of dependencies do not count.
    pub(crate) fn digest(&self, platform: &str) -> String {
        let specs = Platform::named(platform).map(|platform| self.specs(platform)).unwrap_or_default();
        let specs: Vec<_> = specs.iter().map(Spec::to_string).collect();
        let meaning =
            serde_json::json!([ARCHIVE_FORMAT, platform, self.channels, specs, self.pip.meaning(), self.variables]);
        hex::encode(Sha256::digest(meaning.to_string()))
    }

    /// Returns the conda dependencies for one platform, in order of name.
    pub(super) fn specs(&self, platform: Platform) -> Vec<Spec> {
        let applies = |selector: &Option<String>| selector.as_ref().is_none_or(|name| platform.is_selected_by(name));
        let mut specs: BTreeSet<_> =
            self.specs.iter().filter(|(_, selector)| applies(selector)).map(|(spec, _)| spec.clone()).collect();
        if !self.pip.is_empty() && !specs.iter().any(|spec| spec.name == "python") {
            specs.insert(Spec::parse("python"));
        }
        specs.into_iter().collect()
    }

    fn parse(file: &Path, text: &str) -> Result<Recipe> {
        let documents = YamlLoader::load_from_str(text).map_err(|error| {
            let line = error.marker().line();
            Invalid(format!("line {line} is not valid YAML: {}; check the indentation and the colons", error.info()))
        })?;
        let document = documents.first().unwrap_or(&Yaml::Null);
        ensure!(
            document.as_str().is_none() || file.extension().is_none_or(|extension| extension != "txt"),
            Invalid,
            "it seems to be pip's list of packages; to use it, write an environment.yml beside it:\n\
             dependencies:\n  - python=3.13\n  - pip:\n    - -r {}",
            file.file_name().unwrap_or_default().display()
        );
        for key in document.as_hash().into_iter().flat_map(|keys| keys.keys()).filter_map(Yaml::as_str) {
            if let Some(known) = closest_match(key, KEYS).filter(|known| *known != key) {
                bail!(Invalid, "an environment file has no key {key}; did you mean {known}?");
            }
        }
        let mut recipe = Recipe { file: file.into(), channels: channels(&document["channels"])?, ..Recipe::default() };
        for dependency in list(&document["dependencies"], "dependencies")? {
            recipe.add_dependency(dependency)?;
        }
        ensure!(
            !recipe.specs.is_empty() || !recipe.pip.is_empty(),
            Invalid,
            "it lists no dependencies; a conda environment file looks like this:\n{EXAMPLE}"
        );
        let variables = &document["variables"];
        ensure!(is_absent(variables) || variables.is_hash(), Invalid, "variables must be lines of NAME: VALUE");
        for (name, value) in variables.as_hash().into_iter().flatten() {
            let name = scalar(name, "variables")?;
            let is_name = !name.is_empty() && !name.contains(['=', ' ', '\0']);
            ensure!(is_name, Invalid, "{name:?} cannot be the name of a variable");
            recipe.variables.insert(name, scalar(value, "variables")?);
        }
        Ok(recipe)
    }

    fn add_dependency(&mut self, dependency: &Yaml) -> Result<()> {
        let Some(sections) = dependency.as_hash() else { return self.add_spec(dependency, None) };
        for (key, value) in sections {
            let key = scalar(key, "dependencies")?;
            let selector = key.strip_prefix("sel(").and_then(|rest| rest.strip_suffix(')'));
            if key == "pip" {
                let folder = self.file.parent().unwrap_or(Path::new(""));
                list(value, "pip")?.iter().try_for_each(|line| self.pip.add(&scalar(line, "pip")?, folder))?;
            } else if selector.is_some_and(|selector| SELECTORS.contains(&selector)) {
                self.add_spec(value, selector)?;
            } else {
                bail!(Invalid, "\"{key}:\" is not a dependency; write a package as in \"- numpy=2.2\"");
            }
        }
        Ok(())
    }

    fn add_spec(&mut self, line: &Yaml, selector: Option<&str>) -> Result<()> {
        // An item whose text was commented out is empty.
        if line.is_null() {
            return Ok(());
        }
        let text = scalar(line, "dependencies")?;
        let spec = Spec::parse(&text);
        ensure!(spec.is_valid(), Invalid, "{text:?} is not a conda package; write one as in \"- numpy=2.2\"");
        self.specs.push((spec, selector.map(String::from)));
        Ok(())
    }
}

/// Returns the channels in order of priority. conda-forge stands in for conda's default channels.
fn channels(listed: &Yaml) -> Result<Vec<String>> {
    let names: Vec<_> = list(listed, "channels")?.iter().map(|name| scalar(name, "channels")).collect::<Result<_>>()?;
    let mut channels: Vec<_> =
        names.iter().filter(|name| *name != "nodefaults").map(|it| resolve_channel(it)).collect();
    if channels.is_empty() || channels.len() == names.len() {
        channels.push(CONDA_FORGE.into());
    }
    let mut seen = BTreeSet::new();
    channels.retain(|channel| seen.insert(channel.clone()));
    Ok(channels)
}

fn is_absent(value: &Yaml) -> bool {
    value.is_null() || value.is_badvalue()
}

fn list<'a>(value: &'a Yaml, key: &str) -> Result<&'a [Yaml]> {
    match value {
        Yaml::Array(items) => Ok(items),
        _ if is_absent(value) => Ok(&[]),
        _ => bail!(Invalid, "{key} must be a list; start each of its lines with a dash and a space"),
    }
}

fn scalar(value: &Yaml, key: &str) -> Result<String> {
    match value {
        Yaml::String(text) | Yaml::Real(text) => Ok(text.clone()),
        Yaml::Integer(number) => Ok(number.to_string()),
        Yaml::Boolean(flag) => Ok(flag.to_string()),
        Yaml::Null => Ok(String::new()),
        _ => bail!(Invalid, "an item of {key} is not a single line of text; check its indentation"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINUX: &str = "x86_64-pc-linux-gnu";
    const WINDOWS: &str = "windows_x86_64";

    fn check(text: &str) -> Result<Recipe> {
        let folder = tempfile::tempdir()?;
        std::fs::write(folder.path().join("environment.yml"), text)?;
        std::fs::write(folder.path().join("requirements.txt"), "# Tools\ntqdm \\\n ==4.67  # bars\n")?;
        Recipe::read(&folder.path().join("environment.yml"))
    }

    fn digest(text: &str, platform: &str) -> String {
        check(text).unwrap().digest(platform)
    }

    #[test]
    fn files_that_mean_the_same_have_one_digest() {
        let plain = digest("dependencies: [numpy>=2, python, {pip: [tqdm==4.67]}]", LINUX);
        for text in [
            "\u{feff}name: a\r\nchannels:\r\n- defaults\r\ndependencies:\r\n- pip:\r\n  - tqdm==4.67\r\n- numpy >= 2\r\n\
             prefix: C:\\Users\\me\\envs\\a\r\n",
            "channels: [conda-forge, nodefaults]\ndependencies: [numpy>=2, {sel(win): pywin32}, {pip: [-r requirements.txt]}]",
        ] {
            assert_eq!(digest(text, LINUX), plain, "{text}");
        }
    }

    #[test]
    fn every_difference_in_meaning_changes_the_digest() {
        let digests = [
            digest("dependencies: [numpy]", LINUX),
            digest("dependencies: [numpy]", WINDOWS),
            digest("dependencies: [numpy, {sel(win): pywin32}]", WINDOWS),
            digest("dependencies: [numpy=2]", LINUX),
            digest("dependencies: [numpy]\nchannels: [file:///lab]", LINUX),
            digest("dependencies: [numpy]\nvariables: {A: 1}", LINUX),
            digest("dependencies: [numpy, python, {pip: [tqdm]}]", LINUX),
            digest("dependencies: [numpy, python]", LINUX),
        ];
        assert_eq!(BTreeSet::from_iter(&digests).len(), digests.len());
    }

    #[test]
    fn pips_list_gets_the_file_that_uses_it() {
        let error = Recipe::parse(Path::new("code/requirements.txt"), "numpy>=2\nscipy\n").unwrap_err().to_string();
        assert!(error.ends_with("- pip:\n    - -r requirements.txt"), "{error}");
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, expected) in [
            ("dependencies:\n  - a\n - b", "line 3 is not valid YAML"),
            ("numpy\nscipy", "it lists no dependencies"),
            ("", "it lists no dependencies"),
            ("dependancies: [a]", "did you mean dependencies?"),
            ("dependencies:\n  -numpy", "dependencies must be a list"),
            ("dependencies:\n  - numpy: 2", "\"numpy:\" is not a dependency"),
            ("dependencies: [--offline]", "\"--offline\" is not a conda package"),
            ("dependencies: [{pip: [-e .]}]", "-e . is source code"),
            ("dependencies: [{pip: ['a @ git+https://example.org/a']}]", "is source code"),
            ("dependencies: [{pip: [-r missing.txt]}]", "missing.txt: cannot read the file"),
        ] {
            let error = check(text).unwrap_err().to_string();
            assert!(error.contains("environment.yml: ") && error.contains(expected), "{text}: {error}");
        }
    }
}
