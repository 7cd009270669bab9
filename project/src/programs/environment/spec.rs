//! One line of an environment file's dependencies, such as `conda-forge::numpy >=2`.

pub(super) const CONDA_FORGE: &str = "conda-forge";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Spec {
    pub(super) name: String,
    channel: Option<String>,
    /// The version and the build, as they follow the name.
    constraint: String,
}

impl Spec {
    pub(super) fn parse(text: &str) -> Spec {
        let (channel, rest) = text.split_once("::").map_or((None, text), |(channel, rest)| (Some(channel), rest));
        let rest = rest.trim();
        let end = rest.find(|character: char| " \t=<>!~[".contains(character)).unwrap_or(rest.len());
        let is_operator = |character| "=<>!~,|[".contains(character);
        let mut constraint = String::new();
        // A space matters only between a name, a version and a build.
        for word in rest[end..].split_whitespace() {
            if !word.starts_with(is_operator) && !constraint.ends_with(is_operator) {
                constraint.push(' ');
            }
            constraint += word;
        }
        Spec { name: rest[..end].to_lowercase(), channel: channel.map(resolve_channel), constraint }
    }

    pub(super) fn is_valid(&self) -> bool {
        let is_allowed = |character: char| character.is_ascii_alphanumeric() || "_-.".contains(character);
        !self.name.is_empty() && !self.name.starts_with(['-', '.']) && self.name.chars().all(is_allowed)
    }

    /// Returns the version of a line that `conda env export` could have written: `name=version` or `name=version=build`.
    pub(super) fn exported_version(&self) -> Option<&str> {
        let version = self.constraint.strip_prefix('=')?.trim_start_matches('=').split('=').next()?;
        (!version.contains(['*', ',', '|'])).then_some(version)
    }

    /// Returns the first number of the constraint.
    pub(super) fn major_version(&self) -> Option<u32> {
        self.constraint.split(|character: char| !character.is_ascii_digit()).find_map(|number| number.parse().ok())
    }

    pub(super) fn with_version(&self, version: Option<&str>) -> Spec {
        Spec { constraint: version.map_or(String::new(), |version| format!("={version}")), ..self.clone() }
    }

    pub(super) fn mentions(&self, word: &str) -> bool {
        self.name.contains(word) || self.constraint.contains(word)
    }
}

impl std::fmt::Display for Spec {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.channel.iter().try_for_each(|channel| write!(f, "{channel}::"))?;
        write!(f, "{}{}", self.name, self.constraint)
    }
}

/// Replaces Anaconda's own channels by conda-forge. Their packages are licensed on terms that a project cannot accept
/// for its volunteers.
pub(super) fn resolve_channel(channel: &str) -> String {
    let channel = channel.trim().trim_end_matches('/');
    let is_anacondas = ["defaults", "default", "main", "anaconda", "r", "msys2"].contains(&channel)
        || channel.starts_with("pkgs/")
        || channel.contains("//repo.anaconda.com/");
    if is_anacondas { CONDA_FORGE.into() } else { channel.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spacing_and_case_do_not_matter() {
        for (text, normal) in [
            ("NumPy >= 1.26, <3", "numpy>=1.26,<3"),
            ("python  3.12   *_cpython", "python 3.12 *_cpython"),
            ("defaults::r-base = 4.4", "conda-forge::r-base=4.4"),
            ("libblas [build=*mkl]", "libblas[build=*mkl]"),
        ] {
            assert_eq!(Spec::parse(text).to_string(), normal);
        }
    }
}
