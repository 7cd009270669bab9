//! Checks that a platform's disks can hold a tree's names.

use muster_protocol::client_paths::check_on_windows;
use muster_wrapper::listing::{Listing, join};
use std::collections::HashMap;

/// Windows allows 259 characters in a path, and the task's folder takes about 50 of them.
const MAX_WINDOWS_PATH_CHARS: usize = 200;

/// `folder` is the tree's own path in a task's folder, and a `platform` of `None` stands for every platform.
pub(super) fn check(listing: &Listing, folder: &str, platform: Option<&str>) -> Result<(), String> {
    let has_windows = platform.is_none_or(|name| name.starts_with("windows"));
    let has_macos = platform.is_some_and(|name| name.contains("apple-darwin"));
    listing.check_links()?;
    if has_windows || has_macos {
        check_case(listing)?;
    }
    if has_windows {
        listing.iter().try_for_each(|(path, _)| check_windows_name(path))?;
        check_windows_length(&join(folder, &listing.with_links_copied()?.longest_path))?;
    }
    Ok(())
}

fn check_case(listing: &Listing) -> Result<(), String> {
    let mut seen = HashMap::new();
    for (path, _) in listing.iter() {
        if let Some(other) = seen.insert(path.to_lowercase(), path) {
            return Err(format!(
                "{other:?} and {path:?} differ only in case, so Windows and macOS would take them for one; rename one"
            ));
        }
    }
    Ok(())
}

fn check_windows_name(path: &str) -> Result<(), String> {
    let reason = if path.contains(|c: char| c.is_ascii_control() || "<>:\"\\|?*".contains(c)) {
        "Windows forbids control characters and < > : \" \\ | ? * in a name, so rename it"
    } else if path.ends_with(' ') {
        "Windows drops a space at the end of a name, so leave it out"
    } else if let Err(reason) = check_on_windows(path) {
        reason
    } else {
        return Ok(());
    };
    Err(format!("{path:?} cannot be sent: {reason}"))
}

fn check_windows_length(path: &str) -> Result<(), String> {
    match path.encode_utf16().count() {
        ..=MAX_WINDOWS_PATH_CHARS => Ok(()),
        length => Err(format!(
            "{path:?} has {length} characters, but Windows leaves room for {MAX_WINDOWS_PATH_CHARS}; shorten it"
        )),
    }
}
