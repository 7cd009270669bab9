//! Reads and signs the folder of one version, and changes nothing.

use super::tree::{VersionFolder, entries};
use crate::Project;
use crate::error::ProjectError::Invalid;
use crate::error::{Result, ensure};
use crate::files::hash_file;
use crate::operations::versions::signatures::sign_files;
use crate::operations::{FileSource, NamedFile, check_distinct_file_names};
use crate::programs::{check_line_ends, markers};
use muster_config::{ListedFile, VERSION_FILE, VersionFile};
use muster_model::{Version, VersionSettings};
use muster_protocol::VersionId;
use muster_protocol::boinc_properties::PhysicalFile;
use muster_protocol::client_paths::{check_new_open_name, check_new_version_file_name};
use muster_protocol::files::Package;
use muster_protocol::names::check_physical_name;

/// The files of a known version are compared by size alone if they are larger than this.
const MAX_COMPARED_BYTES: u64 = 16 << 20;

pub(super) struct VersionDraft {
    pub(super) version: Version,
    /// The source of each of the version's files, in order, and whether the file is sent compressed.
    pub(super) sources: Vec<(FileSource, bool)>,
}

pub(super) async fn read(
    project: &Project,
    location: &VersionFolder<'_>,
    warnings: &mut Vec<String>,
) -> Result<VersionDraft> {
    let VersionFile { files: listed, mut conduct, beta } = read_description(location, warnings)?;
    for file in &listed {
        check_new_version_file_name(&project.config().master_url, &file.physical_name)
            .and_then(|()| check_new_open_name(file.open_name()))
            .map_err(Invalid)?;
    }
    let files: Vec<_> = listed
        .iter()
        .map(|file| NamedFile::from_path(Some(file.open_name()), &location.folder.join(&file.physical_name)))
        .collect();
    let main = &files[0];
    check_line_ends(&main.name, &main.source).await?;
    if !markers::uses_boinc_api(&main.source).await? {
        let path = main.source.origin().unwrap_or_default();
        warnings.push(format!("{path} {}; if so, add it with `muster version add --wrap`", markers::NO_API_WARNING));
    }
    if conduct.api_version.is_none() {
        conduct.api_version = markers::api_version(&main.source).await?;
    }
    let mut signed = sign_files(project, &files).await?;
    for (signed, listed) in signed.iter_mut().zip(&listed) {
        let name = listed.physical_name.clone();
        let urls = listed.urls.clone();
        signed.file.physical =
            Some(PhysicalFile { name, urls, linked: !listed.copy_file, ..PhysicalFile::default() }.into());
        signed.executable |= listed.main_program;
    }
    let version = Version {
        id: VersionId(0),
        number: location.number,
        platform: location.platform.clone(),
        plan_class: location.plan_class.clone(),
        package: Package { flags: conduct, ..Package::new(signed.remove(0), signed) }.into(),
        settings: VersionSettings { beta, ..VersionSettings::default() },
        deprecated: false,
    };
    let sources = files.into_iter().zip(listed).map(|(file, listed)| (file.source, listed.gzip)).collect();
    Ok(VersionDraft { version, sources })
}

/// Returns the version's description, extended to list every file in the folder, with the main program first.
fn read_description(location: &VersionFolder<'_>, warnings: &mut Vec<String>) -> Result<VersionFile> {
    let all = entries(&location.folder)?;
    let mut version = VersionFile::default();
    let is_description = |name: &str| name.eq_ignore_ascii_case(VERSION_FILE);
    for (name, path) in all.iter().filter(|(_, path)| !path.is_dir()) {
        ensure!(path.file_name() == Some(name.as_ref()), Invalid, "the name {name} is not in UTF-8; rename the file");
        ensure!(path.is_file(), Invalid, "{name} is neither a plain file nor a link to one; replace or remove it");
    }
    if let Some((_, path)) = all.iter().rfind(|(name, _)| is_description(name)) {
        let (read, found) = muster_config::load(path, VersionFile::read)?;
        warnings.extend(found.iter().map(ToString::to_string));
        version = read;
        for ListedFile { line, physical_name, .. } in &version.files {
            let near = muster_config::closest_match(physical_name, all.iter().map(|(name, _)| name.as_str()));
            let fix = near.map_or("put it there".into(), |near| format!("did you mean {near}?"));
            let is_there = location.folder.join(physical_name).is_file();
            ensure!(is_there, Invalid, "{}:{line}: there is no file {physical_name} beside it; {fix}", path.display());
        }
    }
    for (name, path) in all.into_iter().filter(|(name, _)| !is_description(name) && !name.ends_with(".sig")) {
        if path.is_dir() {
            let is_used = version.files.iter().any(|file| file.physical_name.starts_with(&format!("{name}/")));
            if !is_used {
                warnings.push(format!("{} is skipped: {VERSION_FILE} names no file in it", path.display()));
            }
        } else if version.files.iter().all(|file| file.physical_name != name) {
            check_physical_name(&name).map_err(Invalid)?;
            version.files.push(ListedFile { physical_name: name, ..ListedFile::default() });
        }
    }
    ensure!(!version.files.is_empty(), Invalid, "it has no files; put the program there, or remove the folder");
    check_distinct_file_names(version.files.iter().map(ListedFile::open_name))?;
    let main = version.files.iter().position(|file| file.main_program).or((version.files.len() == 1).then_some(0));
    let main =
        main.ok_or_else(|| Invalid(format!("it has several files; mark one with <main_program/> in {VERSION_FILE}")))?;
    version.files[..=main].rotate_right(1);
    version.files[0].main_program = true;
    Ok(version)
}

/// Returns a warning if a file in a known version's folder has changed since the version was added.
pub(super) async fn changed_file_warning(location: &VersionFolder<'_>, known: &Version) -> Option<String> {
    for file in known.package.files().map(|signed| &signed.file) {
        let path = location.folder.join(&file.physical.as_ref()?.name);
        let Ok(found) = path.metadata() else { continue };
        let mut differs = found.len() != file.size;
        if !differs && file.size <= MAX_COMPARED_BYTES && !file.md5.is_empty() {
            differs = hash_file(&file.name, &FileSource::Path(path.clone())).await.ok()?.md5 != file.md5;
        }
        if differs {
            let fix = "a version never changes, so give the file a new name in a new version's folder";
            return Some(format!("{} is not the file that hosts get; {fix}", path.display()));
        }
    }
    None
}
