//! Puts the files of unpacked conda packages into an environment's layout, as conda would on its platform.

use super::layout::{Content, Entry, Layout, link_target};
use super::micromamba::Record;
use super::python::Python;
use crate::error::ProjectError::Invalid;
use crate::error::{Context, Result};
use muster_wrapper::conda_manifest::PrefixMode;
use serde::Deserialize;
use serde_json::Value;
use std::fs;
use std::path::Path;
use walkdir::WalkDir;

/// Most licences require that their text goes with every copy of the software.
const LICENCE_FOLDER: &str = "licenses";

#[derive(Deserialize)]
struct PathList {
    paths: Vec<PackageFile>,
}

#[derive(Deserialize)]
struct PackageFile {
    #[serde(rename = "_path")]
    path: String,
    prefix_placeholder: Option<String>,
    file_mode: Option<String>,
}

/// Adds the package that is unpacked in `folder`.
pub(super) fn add(layout: &mut Layout, record: &Record, folder: &Path, python: &mut Option<Python>) -> Result<()> {
    let package = &record.name;
    let list = fs::read(folder.join("info/paths.json")).map_err(|_| {
        Invalid(format!("{package} {} is too old to list its files; ask for a newer version", record.version))
    })?;
    let list: PathList = serde_json::from_slice(&list).with_context(|| format!("{package} is damaged"))?;
    // A noarch Python package leaves it to the installer where its modules and commands go.
    let mut python = python.as_mut().filter(|_| read_info(folder, "index.json")["noarch"] == "python");
    for file in list.paths {
        let source = folder.join(&file.path);
        let metadata = source.symlink_metadata().with_context(|| format!("{} is missing", source.display()))?;
        let mut path = file.path.clone();
        if let Some(python) = &mut python {
            if let Some(module) = file.path.strip_prefix("site-packages/") {
                path = format!("{}/{module}", python.site_packages);
            } else if let Some(name) = file.path.strip_prefix("python-scripts/") {
                path = format!("{}/{name}", layout.platform.scripts_folder());
                if !metadata.is_symlink() && python.add_script(name, &source)? {
                    continue;
                }
            }
        }
        let entry = if metadata.is_symlink() {
            let Some(target) = link_target(&path, &fs::read_link(&source)?.to_string_lossy()) else { continue };
            Entry { content: Content::Link(target), placeholder: None, package: package.clone() }
        } else if metadata.is_file() {
            let placeholder = placeholder(file, layout.platform.is_windows());
            Entry { content: Content::File(source), placeholder, package: package.clone() }
        } else {
            continue;
        };
        // Debug symbols are a large part of Python for Windows.
        if !(layout.platform.is_windows() && is_debug_symbols(&path, &entry)) {
            layout.add(&path, entry)?;
        }
    }
    if let Some(python) = python {
        let link = read_info(folder, "link.json");
        let entry_points = link["noarch"]["entry_points"].as_array().into_iter().flatten();
        entry_points.filter_map(Value::as_str).for_each(|definition| python.add_entry_point(definition));
    }
    add_licences(layout, package, &folder.join("info/licenses"))
}

/// Returns the content of one of a package's JSON files, or null if it has none.
pub(super) fn read_info(folder: &Path, name: &str) -> Value {
    serde_json::from_slice(&fs::read(folder.join("info").join(name)).unwrap_or_default()).unwrap_or_default()
}

fn placeholder(file: PackageFile, is_windows: bool) -> Option<(String, PrefixMode)> {
    let mode = match file.file_mode.as_deref() {
        Some("binary") if !is_windows => PrefixMode::Binary,
        // Windows packages are built with a short placeholder, so conda changes no binary files but launchers.
        Some("binary") => file.path.ends_with(".exe").then_some(PrefixMode::Launcher)?,
        _ => PrefixMode::Text,
    };
    Some((file.prefix_placeholder.filter(|placeholder| !placeholder.is_empty())?, mode))
}

/// The extension alone does not tell, because a .pdb file may also be a protein's structure.
fn is_debug_symbols(path: &str, entry: &Entry) -> bool {
    const SIGNATURE: &[u8; 15] = b"Microsoft C/C++";
    let Content::File(source) = &entry.content else { return false };
    let mut head = [0; SIGNATURE.len()];
    path.ends_with(".pdb")
        && fs::File::open(source).and_then(|mut file| std::io::Read::read_exact(&mut file, &mut head)).is_ok()
        && head == *SIGNATURE
}

fn add_licences(layout: &mut Layout, package: &str, folder: &Path) -> Result<()> {
    let files = WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    for file in files.filter(|file| file.file_type().is_file()) {
        let name = file.path().strip_prefix(folder).unwrap_or(file.path()).display().to_string();
        let entry = Entry { content: Content::File(file.into_path()), placeholder: None, package: package.into() };
        layout.add(&format!("{LICENCE_FOLDER}/{package}/{name}"), entry)?;
    }
    Ok(())
}
