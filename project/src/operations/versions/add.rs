//! Signs and publishes an app version.

use super::signatures::sign_files;
use super::{check_class_exists, program, record_version};
use crate::Project;
use crate::error::ProjectError::Conflict;
use crate::error::{Result, ensure};
use crate::operations::active_hosts::ActiveHosts;
use crate::operations::{FileSource, NamedFile, check_distinct_file_names};
use muster_model::{Version, VersionSettings};
use muster_protocol::files::{Package, SignedFile, WrapperKind};
use muster_protocol::{VersionId, VersionNumber};

/// Version 1.00.
const FIRST_NUMBER: u32 = 100;

pub struct NewVersion {
    pub app: String,
    /// The default is one above the highest number for the same platform and plan class, or 1.00.
    pub number: Option<VersionNumber>,
    pub platform: String,
    pub plan_class: String,
    pub settings: VersionSettings,
    pub program: NamedFile,
    pub extras: Vec<NamedFile>,
    /// The wrapper program: `FileSource::Embedded` for muster's own, or a path for BOINC's.
    pub wrapper: Option<FileSource>,
}

pub struct AddedVersion {
    pub version: Version,
    pub active_hosts: u64,
    /// How many of the active hosts could run the version.
    pub qualifying_hosts: u64,
    pub warnings: Vec<String>,
}

pub async fn add_version(project: &Project, mut new: NewVersion) -> Result<AddedVersion> {
    let app = project.app(&new.app).await?;
    let platforms: Vec<_> =
        project.database.read().await?.platforms().await?.into_iter().map(|(name, _)| name).collect();
    ensure!(
        platforms.contains(&new.platform),
        NotFound,
        "there is no platform {:?}; choose from {}",
        new.platform,
        platforms.join(", ")
    );
    check_class_exists(project, &new.plan_class)?;
    let wrapper_kind = program::detect_wrapper(new.wrapper.as_ref()).await?;
    if wrapper_kind != WrapperKind::Muster {
        let source = FileSource::Embedded(wrapper_kind.job_xml(&new.program.name).into());
        new.extras.push(NamedFile { name: WrapperKind::JOB_FILE.into(), source });
    }
    let files = || [&new.program].into_iter().chain(&new.extras);
    files().try_for_each(|file| file.check("file"))?;
    check_distinct_file_names(files().map(|file| file.name.as_str()))?;
    program::check_runnable(&new.program, new.wrapper.is_some()).await?;
    let mut warnings = Vec::new();
    if new.wrapper.is_none() && !program::uses_boinc_api(&new.program.source).await? {
        warnings.push(format!("{} {}; if so, add it again with --wrap", new.program.name, program::NO_API_WARNING));
    }

    let wrapper = new.wrapper.take().map(|source| NamedFile { name: "wrapper".into(), source });
    let all = Vec::from_iter(files().chain(&wrapper));
    let mut signed = sign_files(project, &all).await?;
    for (signed, file) in signed.iter().zip(all) {
        project.files.publish_hashed(&signed.file, &file.source).await?;
    }
    let signed_wrapper = signed.pop_if(|_| wrapper.is_some()).map(|file| SignedFile { executable: true, ..file });
    let wrapper_revision =
        if wrapper.is_some() && wrapper_kind == WrapperKind::Muster { WrapperKind::REVISION } else { 0 };
    let package =
        Package { wrapper_kind, wrapper_revision, wrapper: signed_wrapper, ..Package::new(signed.remove(0), signed) };

    let siblings =
        app.versions.iter().filter(|sibling| sibling.platform == new.platform && sibling.plan_class == new.plan_class);
    let next = VersionNumber(siblings.clone().map(|version| version.number.0 + 1).max().unwrap_or(FIRST_NUMBER));
    let number = new.number.unwrap_or(next);
    if let Some(newer) = siblings
        .filter(|sibling| !sibling.deprecated && !sibling.settings.beta && sibling.number > number)
        .map(|sibling| sibling.number)
        .max()
    {
        warnings.push(format!("{newer} is newer, so {number} goes only to tasks that ask for it with --app-version"));
    }
    let NewVersion { platform, plan_class, settings, .. } = new;
    let id = VersionId(0);
    let package = package.into();
    let mut version = Version { id, number, platform, plan_class, package, settings, deprecated: false };
    let sources = wrapper.iter().chain([&new.program]).chain(&new.extras).map(|file| &file.source);
    let stored = version.package.files().map(|signed| &signed.file).zip(sources).collect();
    version.id = record_version(project, app.id, &version, stored).await?.ok_or_else(|| {
        Conflict(format!(
            "{} {number} of that plan class for {} exists, and a version never changes; use --version {next}",
            app.name, version.platform
        ))
    })?;
    let (active_hosts, qualifying_hosts) = count_qualifying(project, &version, &mut warnings).await?;
    Ok(AddedVersion { version, active_hosts, qualifying_hosts, warnings })
}

async fn count_qualifying(project: &Project, version: &Version, warnings: &mut Vec<String>) -> Result<(u64, u64)> {
    let project_config = project.project_config();
    let catalog = project.database.snapshot().await?.catalog().await?;
    let round = project.round_context(&project_config, &catalog);
    let mut hosts = ActiveHosts::new(project);
    let mut active = 0;
    let mut qualifying = 0;
    let mut example = None;
    while let Some(page) = hosts.next().await? {
        for (request, caller) in &page {
            let host = round.effective_host(request, caller);
            active += 1;
            if host.platforms().contains(&version.platform.as_str()) {
                let candidate = host.candidate(caller.user.id);
                match project_config.classes.evaluate(&version.plan_class, &candidate, &mut rand::rng()) {
                    Ok(_) => qualifying += 1,
                    Err(unfit) => example = Some(format!("on host {} it {unfit}", caller.host.id)),
                }
            }
        }
    }
    if active > 0 && qualifying == 0 {
        let reason = example.unwrap_or_else(|| format!("none has the platform {}", version.platform));
        warnings.push(format!("no active host can run it: {reason}"));
    }
    Ok((active, qualifying))
}
