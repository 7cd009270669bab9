//! Chooses the path under which programs see an environment, which conda calls its prefix.
//!
//! Many packages' scripts, R's among them, fail if that path has a space in it, as BOINC's folder on macOS always does.
//! Compiled files have room for a path of 255 bytes. An environment at such a path is used through a link.

use std::io;
use std::path::Path;

/// Returns the prefix of the environment in `folder`.
#[cfg(windows)]
pub(super) fn of(folder: &Path) -> io::Result<String> {
    // Scripts and older programs do not understand a path that starts with `\\?\`.
    let path = std::path::absolute(folder)?.to_string_lossy().into_owned();
    Ok(path.strip_prefix(r"\\?\").filter(|rest| !rest.starts_with("UNC")).unwrap_or(&path).to_owned())
}

/// Returns the prefix of the environment in `folder`. It makes the link if that is missing.
#[cfg(unix)]
pub(super) fn of(folder: &Path) -> io::Result<String> {
    const MAX_PREFIX_BYTES: usize = 255;
    let folder = folder.canonicalize()?;
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "/._-+".contains(character);
    match folder.to_str().filter(|path| path.len() <= MAX_PREFIX_BYTES && path.chars().all(is_plain)) {
        Some(path) => Ok(path.to_owned()),
        // Unlike /tmp, this folder is not emptied every few days.
        None => link_to(&folder, Path::new("/var/tmp")),
    }
}

/// Makes a link to `folder`, always with the same path, in a private folder below `base`.
#[cfg(unix)]
fn link_to(folder: &Path, base: &Path) -> io::Result<String> {
    use std::fs::{self, DirBuilder};
    use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};

    let user = rustix::process::geteuid().as_raw();
    let links = base.join(format!("muster-{user}"));
    DirBuilder::new().recursive(true).mode(0o700).create(&links)?;
    let metadata = links.symlink_metadata()?;
    if !metadata.is_dir() || metadata.uid() != user || metadata.mode() & 0o022 != 0 {
        return Err(io::Error::other(format!("another user can change {}", links.display())));
    }
    let link = links.join(format!("{:016x}", fnv1a(folder.as_os_str().as_encoded_bytes())));
    // Another task may make the link first.
    symlink(folder, &link).or_else(|error| fs::read_link(&link).map(drop).map_err(|_| error))?;
    Ok(link.to_string_lossy().into_owned())
}

/// The link's name is written into an environment that the wrappers of several versions share, so this hash must never
/// change. The standard library's may.
#[cfg(unix)]
fn fnv1a(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3))
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use std::fs::{self, Permissions};
    use std::os::unix::fs::PermissionsExt;

    #[test]
    fn a_plain_path_is_its_own_prefix() {
        assert_eq!(of(Path::new("/usr/bin/../lib")).unwrap(), "/usr/lib");
    }

    #[test]
    fn a_link_keeps_its_path_and_must_be_private() {
        let base = tempfile::tempdir().unwrap();
        let folder = Path::new("/Library/Application Support/BOINC Data/env");
        let link = link_to(folder, base.path()).unwrap();
        assert_eq!(fs::read_link(&link).unwrap(), folder);
        assert_eq!(link_to(folder, base.path()).unwrap(), link);
        assert!(link_to(Path::new("a"), base.path()).unwrap().ends_with("/af63dc4c8601ec8c"));
        assert_ne!(link_to(&folder.join("other"), base.path()).unwrap(), link);
        fs::set_permissions(Path::new(&link).parent().unwrap(), Permissions::from_mode(0o777)).unwrap();
        assert!(link_to(folder, base.path()).unwrap_err().to_string().starts_with("another user can change"));
    }
}
