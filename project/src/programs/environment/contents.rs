//! What a built environment holds. This is kept in its archive, so that a later version can use the archive as it is.

use super::layout::Layout;
use super::platform::{Platform, System};
use crate::error::{Result, bail};
use muster_config::closest_match;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

const WINDOWS_EXTENSIONS: [&str; 4] = [".exe", ".com", ".bat", ".cmd"];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Contents {
    pub(super) platform: String,
    /// Each package's name, version and build.
    pub(super) packages: Vec<String>,
    pub(super) commands: BTreeSet<String>,
    /// The file names of the shared libraries that a program in the environment finds.
    pub(crate) libraries: BTreeSet<String>,
    pub(crate) min_glibc: Option<(u32, u32)>,
    pub(crate) warnings: Vec<String>,
}

impl Contents {
    /// Its path in the archive, where it comes first.
    pub(super) const FILE: &str = ".muster/contents.json";

    /// Lists the commands and libraries of a layout.
    pub(super) fn of(layout: &Layout) -> Contents {
        let platform = layout.platform;
        let in_path = || platform.command_folders().iter().flat_map(|folder| layout.names_in(folder));
        let mut contents = Contents { platform: platform.name.into(), ..Contents::default() };
        if platform.system == System::Windows {
            let command =
                |name: &str| WINDOWS_EXTENSIONS.iter().find_map(|end| name.strip_suffix(end)).map(String::from);
            contents.commands = in_path().filter_map(command).collect();
            contents.libraries = in_path().map(str::to_lowercase).filter(|name| name.ends_with(".dll")).collect();
        } else {
            let is_library = |name: &&str| name.contains(".so") || name.ends_with(".dylib");
            contents.commands = in_path().map(String::from).collect();
            contents.libraries = layout.names_in("lib").filter(is_library).map(String::from).collect();
        }
        contents
    }

    /// Fails unless the environment has this command.
    pub(crate) fn check_command(&self, name: &str) -> Result<()> {
        if !self.has_command(name) {
            let advice = match closest_match(name, self.commands.iter().map(String::as_str)) {
                Some(similar) => format!("did you mean {similar}?"),
                None => "add the package that has it to the dependencies".into(),
            };
            bail!(Invalid, "the environment for {} has no command {name}; {advice}", self.platform);
        }
        Ok(())
    }

    pub(super) fn has_command(&self, name: &str) -> bool {
        let is_same = |command: &String| command.eq_ignore_ascii_case(name.trim_end_matches(".exe"));
        self.commands.contains(name) || (self.is_for_windows() && self.commands.iter().any(is_same))
    }

    pub(super) fn is_for_windows(&self) -> bool {
        Platform::named(&self.platform).is_ok_and(Platform::is_windows)
    }
}
