//! The files that admins write, read into typed values with diagnostics.
//!
//! Internal to muster: nothing here is a stable interface.

mod capacity;
mod daemons;
mod diagnostic;
mod dump_spec;
mod element;
mod job_limits;
mod number;
mod options;
mod pattern;
mod placeholder;
mod places;
mod preferences;
mod project_file;
mod scheduling;
mod section;
mod sharing;
mod site;
mod starter;
pub mod templates;
mod text;
mod tree;
mod upkeep;
mod version_file;

pub use capacity::Capacity;
pub use daemons::{Daemon, Fate, Invocation, Program};
pub use diagnostic::{Diagnostic, Diagnostics, Severity, nearest};
pub use dump_spec::{Compression, DumpFile, DumpSpec, Order, Table};
pub use element::Element;
pub use job_limits::{JobLimits, Limit, Limits};
pub use number::{parse_number, parse_whole, spelling_advice};
pub use options::Config;
pub use pattern::Pattern;
pub use placeholder::placeholder_in;
pub use places::{with_options, with_places};
pub use preferences::PreferencesFile;
pub use project_file::ProjectFile;
pub use scheduling::{Dispatch, Gate, Logging, Redundancy, Reliability};
pub use sharing::{Resources, Sharing, Weights};
pub use site::{Mail, Networks, SignUpRules, Site, Tls};
pub use starter::Starter;
pub use text::{LARGEST_FILE, Undeclared, decode, line_at, read_bytes, read_small, read_small_text};
pub use upkeep::{Export, Upkeep};
pub use version_file::{ListedFile, VersionFile};

use std::path::Path;

pub const CONFIG_FILE: &str = "config.xml";
pub const LIMITS_FILE: &str = "config_aux.xml";
pub const TERMS_FILE: &str = "terms_of_use.txt";
pub const PROJECT_FILE: &str = "project.xml";
pub const APPS_FOLDER: &str = "apps";
pub const VERSION_FILE: &str = "version.xml";
pub const DUMP_FILE: &str = "db_dump_spec.xml";
pub const CLASSES_FILE: &str = "plan_class_spec.xml";

/// Reads a file with `read`. The diagnostics that come with a value are all warnings.
pub fn load<T>(
    path: &Path,
    read: impl FnOnce(&str, &mut Diagnostics) -> Option<T>,
) -> Result<(T, Diagnostics), Diagnostics> {
    let mut found = Diagnostics::new(path.display().to_string());
    let text = read_bytes(path, LARGEST_FILE, &mut found).and_then(|it| decode(&it, Undeclared::Latin1, &mut found));
    let value = text.and_then(|text| read(&text, &mut found));
    match value {
        Some(value) if !found.has_errors() => Ok((value, found)),
        _ => Err(found),
    }
}
