//! Finds the files of a BOINC project that muster could not decode. BOINC reads them as bytes, in any encoding.

use anyhow::{Result, ensure};
use muster_config::{
    APPS_FOLDER, CLASSES_FILE, CONFIG_FILE, DUMP_FILE, Diagnostics, LIMITS_FILE, PROJECT_FILE, TERMS_FILE, VERSION_FILE,
};
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

/// Fails with the name of every file in `folder` that must first be saved as UTF-8.
pub(super) fn check(folder: &Path) -> Result<()> {
    let fixed = [CONFIG_FILE, LIMITS_FILE, CLASSES_FILE, DUMP_FILE, PROJECT_FILE, TERMS_FILE];
    let versions = visible_files(&folder.join(APPS_FOLDER)).filter(|path| path.ends_with(VERSION_FILE));
    let templates = visible_files(&folder.join("templates"));
    let paths = fixed.into_iter().map(|name| folder.join(name)).chain(versions).chain(templates);
    let errors: Vec<_> = paths.filter_map(|path| decoding_error(&path)).collect();
    ensure!(errors.is_empty(), "{}\nnothing was imported; convert these files, then run this again", errors.join("\n"));
    Ok(())
}

fn visible_files(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    let visible = entries.filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    visible.flatten().filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path)
}

fn decoding_error(path: &Path) -> Option<String> {
    // A file with a NUL byte is not text that BOINC reads. It may be an archive that was left among the templates.
    let bytes = muster_config::read_small(path).ok().filter(|bytes| !bytes.contains(&0))?;
    let decode = if path.ends_with(TERMS_FILE) { muster_config::decode } else { muster_config::decode_xml };
    let mut diagnostics = Diagnostics::new(path.display().to_string());
    decode(&bytes, &mut diagnostics).is_none().then(|| diagnostics.to_string())
}
