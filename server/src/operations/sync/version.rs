//! Reads and signs the folder of one version, and changes nothing.

use super::tree::{Place, entries};
use crate::operations::signatures::signatures;
use crate::operations::versions::examine;
use crate::operations::{NamedFile, Source, check_distinct};
use crate::{Hasher, Project};
use anyhow::{Context, Result, anyhow, ensure};
use futures::TryStreamExt;
use muster_config::{ListedFile, VERSION_FILE, VersionFile};
use muster_protocol::VersionId;
use muster_protocol::files::{Download, Package, SignedFile};
use muster_protocol::names::check_physical_name;
use muster_protocol::physical::Physical;
use muster_scheduler::{Version, VersionSettings};

/// BOINC's library leaves this in a program, followed by its version.
const API_MARK: &[u8] = b"API_VERSION_";
/// A known version's larger files are compared by size alone.
const LARGEST_COMPARED: u64 = 16 << 20;

pub(super) struct Draft {
    pub(super) version: Version,
    /// In the order of the version's files, each with whether it is to travel compressed.
    pub(super) sources: Vec<(Source, bool)>,
}

pub(super) async fn read(project: &Project, place: &Place<'_>, warnings: &mut Vec<String>) -> Result<Draft> {
    let VersionFile { files: listed, mut conduct, beta } = described(place, warnings)?;
    let files: Vec<_> =
        listed.iter().map(|it| NamedFile::at(Some(it.open_name()), &place.folder.join(&it.physical_name))).collect();
    let program = &files[0];
    if !examine(program, false).await?.is_empty() {
        warnings.push(format!(
            "{} does not seem to use the BOINC API, and clients restart such a program until they give it up; if so, \
             add it with `muster version add --wrap`",
            program.source.origin().unwrap_or_default()
        ));
    }
    if conduct.api_version.is_none() {
        conduct.api_version = api_version(&program.source).await?;
    }
    let (signatures, mut signed) = (signatures(project, program, &Vec::from_iter(&files)).await?, Vec::new());
    for ((listed, file), (md5, signature)) in listed.iter().zip(&files).zip(signatures) {
        let (name, urls) = (listed.physical_name.clone(), listed.urls.clone());
        let physical = Some(Physical { name, urls, linked: !listed.copy_file, ..Physical::default() }.into());
        let download = Download { physical, ..Hasher::of(file.source.pieces().await?).await?.describe(&file.name) };
        ensure!(download.md5 == md5, "{} changed while it was being read; try again", listed.physical_name);
        let executable = listed.main_program || crate::operations::versions::is_executable(&file.source);
        signed.push(SignedFile { file: download, signature, executable });
    }
    let version = Version {
        id: VersionId(0),
        number: place.number,
        platform: place.platform.clone(),
        plan_class: place.plan_class.clone(),
        package: Package { conduct, ..Package::new(signed.remove(0), signed) }.into(),
        settings: VersionSettings { beta, ..VersionSettings::default() },
        deprecated: false,
    };
    Ok(Draft {
        version,
        sources: files.into_iter().zip(listed).map(|(file, listed)| (file.source, listed.gzip)).collect(),
    })
}

/// With every file of the folder, the main program first.
fn described(place: &Place<'_>, warnings: &mut Vec<String>) -> Result<VersionFile> {
    let (all, mut version) = (entries(&place.folder)?, VersionFile::default());
    let is_description = |name: &str| name.eq_ignore_ascii_case(VERSION_FILE);
    for (name, path) in all.iter().filter(|(_, path)| !path.is_dir()) {
        ensure!(path.file_name() == Some(name.as_ref()), "the name {name} is not in UTF-8; rename the file");
        ensure!(path.is_file(), "{name} is neither a plain file nor a link to one; replace or remove it");
    }
    if let Some((_, path)) = all.iter().rfind(|(name, _)| is_description(name)) {
        let (read, found) = muster_config::load(path, VersionFile::read)?;
        warnings.extend(found.iter().map(ToString::to_string));
        version = read;
        for ListedFile { line, physical_name, .. } in &version.files {
            let near = muster_config::nearest(physical_name, all.iter().map(|it| it.0.as_str()));
            let fix = near.map_or("put it there".into(), |near| format!("did you mean {near}?"));
            let is_there = place.folder.join(physical_name).is_file();
            ensure!(is_there, "{}:{line}: there is no file {physical_name} beside it; {fix}", path.display());
        }
    }
    for (name, path) in all.into_iter().filter(|(name, _)| !is_description(name) && !name.ends_with(".sig")) {
        if path.is_dir() {
            let is_used = version.files.iter().any(|file| file.physical_name.starts_with(&format!("{name}/")));
            warnings.extend(
                (!is_used).then(|| format!("{} is skipped: {VERSION_FILE} names no file in it", path.display())),
            );
        } else if version.files.iter().all(|file| file.physical_name != name) {
            check_physical_name(&name).map_err(|why| anyhow!(why))?;
            version.files.push(ListedFile { physical_name: name, ..ListedFile::default() });
        }
    }
    ensure!(!version.files.is_empty(), "it has no files; put the program there, or remove it");
    check_distinct(version.files.iter().map(ListedFile::open_name))?;
    let main = version.files.iter().position(|file| file.main_program).or((version.files.len() == 1).then_some(0));
    let main =
        main.with_context(|| format!("it has several files; mark one with <main_program/> in {VERSION_FILE}"))?;
    version.files[..=main].rotate_right(1);
    version.files[0].main_program = true;
    Ok(version)
}

async fn api_version(program: &Source) -> Result<Option<String>> {
    // Nothing is taken from the end of a piece, which may have cut it short.
    let whole = |rest: &[u8]| {
        let length = rest.iter().take(16).position(|byte| !byte.is_ascii_digit() && *byte != b'.')?;
        let text = str::from_utf8(&rest[..length]).ok()?;
        (text.split('.').map(|part| part.is_empty()).eq([false; 3])).then(|| text.to_owned())
    };
    let (mut pieces, mut window) = (program.pieces().await?, Vec::new());
    while let Some(piece) = pieces.try_next().await? {
        window = [&window[window.len().saturating_sub(API_MARK.len() + 16)..], &piece[..]].concat();
        let found = memchr::memmem::find_iter(&window, API_MARK).find_map(|at| whole(&window[at + API_MARK.len()..]));
        if found.is_some() {
            return Ok(found);
        }
    }
    Ok(None)
}

/// A warning, if the folder of a version that the project has was edited since.
pub(super) async fn drift(place: &Place<'_>, known: &Version) -> Option<String> {
    for file in known.package.files().map(|signed| &signed.file) {
        let path = place.folder.join(&file.physical.as_ref()?.name);
        let Ok(found) = path.metadata() else { continue };
        let mut differs = found.len() != file.size;
        if !differs && file.size <= LARGEST_COMPARED && !file.md5.is_empty() {
            let pieces = Source::Path(path.clone()).pieces().await.ok()?;
            differs = Hasher::of(pieces).await.ok()?.describe("").md5 != file.md5;
        }
        if differs {
            let fix = "a version never changes, so give the file a new name in a new version's folder";
            return Some(format!("{} is not the file that hosts get; {fix}", path.display()));
        }
    }
    None
}
