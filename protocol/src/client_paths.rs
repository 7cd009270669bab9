//! Which names a client can store a file under, on every system.
//!
//! These checks are for new names. Names that are stored already are looked up with the laxer ones of [`crate::names`].

use crate::MasterUrl;
use crate::names::{check_job_name, check_open_name, check_physical_name};
use crate::xml::shorten;

/// The longest path relative to the client's folder. The client keeps 255 bytes of a path, and Windows allows 259
/// including that folder, which by default is `C:\ProgramData\BOINC\`.
const MAX_PATH_BYTES: usize = 238;
/// A compressed download is first stored with `.gzt` added.
const MAX_DOWNLOAD_SUFFIX_BYTES: usize = 4;
/// An output is stored under its job's name and `_INSTANCE_rTOKEN_POSITION.gz`, whose numbers have up to 7, 19 and 3 digits.
const MAX_OUTPUT_SUFFIX_BYTES: usize = 36;
/// The client truncates a longer file name in a slot.
const MAX_OPEN_NAME_BYTES: usize = 200;

/// Checks the name of a new job, from which clients make the names of its outputs.
pub fn check_new_job_name(url: &MasterUrl, name: &str) -> Result<(), String> {
    check_length(url, "job", name, MAX_OUTPUT_SUFFIX_BYTES)?;
    check_job_name(name)?;
    check_on_windows(name).map_err(|reason| format!("{name:?} cannot name a job: {reason}"))
}

/// Checks the name under which clients are to store a download.
pub fn check_new_physical_name(url: &MasterUrl, name: &str) -> Result<(), String> {
    check_physical_name(name)?;
    check_new_version_file_name(url, name)
}

/// Checks the name under which clients are to store a version's file, which may lie in a folder.
pub fn check_new_version_file_name(url: &MasterUrl, name: &str) -> Result<(), String> {
    check_length(url, "file", name, MAX_DOWNLOAD_SUFFIX_BYTES)?;
    check_on_windows(name).map_err(|reason| format!("{name:?} cannot name a file: {reason}"))
}

/// Checks the name by which a new job's program opens a file.
pub fn check_new_open_name(name: &str) -> Result<(), String> {
    check_open_name(name)?;
    if name.len() > MAX_OPEN_NAME_BYTES {
        return Err(format!("{name:?} cannot name a task's file: it is longer than {MAX_OPEN_NAME_BYTES} bytes"));
    }
    check_on_windows(name.trim_start_matches("./"))
        .map_err(|reason| format!("{name:?} cannot name a task's file: {reason}"))
}

fn check_length(url: &MasterUrl, kind: &str, name: &str, suffix_bytes: usize) -> Result<(), String> {
    // The project's folder is named after its URL without the scheme, with one `_` for each special character. The last
    // slash stays a slash.
    let address = url.as_str().split_once("://").map_or("", |(_, rest)| rest);
    let max_bytes = MAX_PATH_BYTES.saturating_sub("projects/".len() + address.len() + suffix_bytes);
    if name.len() <= max_bytes {
        return Ok(());
    }
    Err(format!(
        "{:?} cannot name a {kind}: it has {} bytes, but file paths on clients leave room for {max_bytes} after \
         this project's address; shorten it",
        shorten(name, 300),
        name.len()
    ))
}

/// Says why Windows could not store a file at this relative path.
pub fn check_on_windows(path: &str) -> Result<(), &'static str> {
    for part in path.split('/') {
        if part.ends_with('.') {
            return Err("Windows drops a dot at the end of a name, so leave it out");
        }
        if is_windows_device(part) {
            return Err("Windows reserves CON, PRN, AUX, NUL, COM1 and LPT1, with any extension, for devices; \
                        choose another name");
        }
    }
    Ok(())
}

fn is_windows_device(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or_default().trim_end().to_ascii_uppercase();
    let port = stem.strip_prefix("COM").or(stem.strip_prefix("LPT"));
    let is_port = port.is_some_and(|number| number.chars().count() == 1 && "123456789¹²³".contains(number));
    is_port || ["CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"].contains(&stem.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::names::OutputName;

    #[test]
    fn the_longest_output_of_the_longest_job_fits_on_windows() {
        let url = "https://example.org/fold/".parse().unwrap();
        let longest = (1..255).map(|length| "j".repeat(length)).rfind(|name| check_new_job_name(&url, name).is_ok());
        let output = OutputName { job: longest.unwrap(), instance: 1_000_000, token: i64::MAX, position: 999 };
        assert_eq!(format!(r"C:\ProgramData\BOINC\projects\example.org_fold\{output}.gz").len(), 259);
    }

    #[test]
    fn names_that_windows_cannot_store_are_refused() {
        for bad in ["aux.dat", "NUL", "Com1.tar.gz", "lpt²", "con .txt", "result.", "a./b", "data/prn/x"] {
            assert!(check_new_open_name(bad).unwrap_err().contains("Windows"), "{bad}");
        }
        for good in ["auxiliary.dat", "x.aux", "com10", "com", ".config", "./data/in.txt", "aux_1.dat"] {
            assert_eq!(check_new_open_name(good), Ok(()));
        }
    }
}
