//! The files that admins write, read into typed values with diagnostics.
//!
//! Internal to muster: nothing here is a stable interface.

mod diagnostic;
mod element;
mod options;
mod pattern;
mod starter;

pub use diagnostic::{Diagnostic, Diagnostics, Severity, nearest};
pub use element::Element;
pub use options::Config;
pub use pattern::Pattern;
pub use starter::Starter;

use std::path::Path;

pub const CONFIG_FILE: &str = "config.xml";

/// Reads a `config.xml`. The diagnostics that come with a value are all warnings.
pub fn load(path: &Path) -> Result<(Config, Diagnostics), Diagnostics> {
    let mut found = Diagnostics::new(path.display().to_string());
    let config = match std::fs::read_to_string(path) {
        Ok(text) => Config::read(&text, &mut found),
        Err(error) => {
            found.error(0, format!("cannot read it: {error}"), "check that it is readable and saved as UTF-8");
            None
        }
    };
    match config {
        Some(config) if !found.has_errors() => Ok((config, found)),
        _ => Err(found),
    }
}
