//! Signs and publishes a program, as a version for each of its platforms.

use super::signatures::sign_programs;
use super::{check_class_exists, record_versions};
use crate::Project;
use crate::error::ProjectError::Conflict;
use crate::error::{Result, bail};
use crate::operations::active_hosts::ActiveHosts;
use crate::programs::{self, PreparedProgram, ProgramSpec, StoredEnvironments};
use muster_model::{App, Version, VersionSettings};
use muster_protocol::{VersionId, VersionNumber};
use muster_scheduler::check_glibc;
use std::sync::Arc;

/// Version 1.00.
const FIRST_NUMBER: u32 = 100;

pub struct NewVersion {
    pub app: String,
    /// The default is one above the highest number for any of the platforms and the plan class, or 1.00.
    pub number: Option<VersionNumber>,
    pub plan_class: String,
    pub settings: VersionSettings,
    pub program: ProgramSpec,
}

pub struct AddedVersion {
    pub version: Version,
    pub program: PreparedProgram,
    /// How many active hosts were checked, which on a large project are only those that called last.
    pub active_hosts: u64,
    /// How many of the active hosts could run the version.
    pub qualifying_hosts: u64,
    pub warnings: Vec<String>,
}

/// Adds a version for each of the program's platforms, all with one number, or adds none.
pub async fn add_version(project: &Project, new: NewVersion) -> Result<Vec<AddedVersion>> {
    let NewVersion { app, number, plan_class, settings, mut program } = new;
    let app = project.app(&app).await?;
    let known: Vec<_> = project.database.read().await?.platforms().await?.into_iter().map(|(name, _)| name).collect();
    program.platforms.iter().try_for_each(|name| programs::check_known(name, &known))?;
    check_class_exists(project, &plan_class)?;
    program.build_context.stored = Some(stored_environments(project).await?);
    let prepared = programs::prepare(program).await?;
    prepared.iter().try_for_each(|program| programs::check_known(&program.platform, &known))?;
    let number = choose_number(&app, &prepared, &plan_class, number)?;

    let mut versions = Vec::new();
    for (program, signed) in prepared.iter().zip(sign_programs(project, &prepared).await?) {
        let id = VersionId(0);
        let platform = program.platform.clone();
        let plan_class = plan_class.clone();
        let package = program.package(signed).into();
        versions.push(Version { id, number, platform, plan_class, package, settings, deprecated: false });
    }
    let downloads = versions.iter().flat_map(|version| version.package.files()).map(|signed| &signed.file);
    let sources = prepared.iter().flat_map(PreparedProgram::files).map(|file| &file.source);
    let mut stored: Vec<_> = downloads.zip(sources).collect();
    stored.sort_by_key(|(file, _)| &file.sha256);
    stored.dedup_by_key(|(file, _)| &file.sha256);
    for (file, source) in &stored {
        project.files.publish_hashed(file, source).await?;
    }
    let ids = record_versions(project, app.id, &versions, stored).await?;
    let ids = ids.ok_or_else(|| Conflict(format!("{} {number} was added meanwhile; try again", app.name)))?;

    let mut added = Vec::new();
    for ((version, id), program) in versions.into_iter().zip(ids).zip(prepared) {
        let mut warnings = program.warnings.clone();
        warnings.extend(newer_version_warning(&app, &version));
        warnings.extend(driver_warning(&program, &version));
        let (active_hosts, qualifying_hosts) = count_qualifying(project, &version, &mut warnings).await?;
        added.push(AddedVersion {
            version: Version { id, ..version },
            program,
            active_hosts,
            qualifying_hosts,
            warnings,
        });
    }
    Ok(added)
}

/// Lists the environments that a new version may reuse.
pub(crate) async fn stored_environments(project: &Project) -> Result<Arc<StoredEnvironments>> {
    let apps = project.database.snapshot().await?.apps().await?;
    Ok(StoredEnvironments::new(project.files.clone(), apps.values()).into())
}

fn choose_number(
    app: &App,
    programs: &[PreparedProgram],
    plan_class: &str,
    requested: Option<VersionNumber>,
) -> Result<VersionNumber> {
    let is_sibling = |version: &&Version| {
        version.plan_class == plan_class && programs.iter().any(|program| program.platform == version.platform)
    };
    let mut siblings = app.versions.iter().filter(is_sibling);
    let next = VersionNumber(siblings.clone().map(|version| version.number.0 + 1).max().unwrap_or(FIRST_NUMBER));
    let number = requested.unwrap_or(next);
    if let Some(Version { platform, .. }) = siblings.find(|version| version.number == number) {
        bail!(
            Conflict,
            "{} {number} of that plan class for {platform} exists, and a version never changes; use --version {next}",
            app.name
        );
    }
    Ok(number)
}

fn newer_version_warning(app: &App, version: &Version) -> Option<String> {
    let is_sibling = |other: &&Version| other.platform == version.platform && other.plan_class == version.plan_class;
    let released = app.versions.iter().filter(is_sibling).filter(|other| !other.deprecated && !other.settings.beta);
    let number = version.number;
    let newer = released.map(|other| other.number).max().filter(|&newest| newest > number)?;
    Some(format!("{newer} is newer, so {number} goes only to tasks that ask for it with --app-version"))
}

fn driver_warning(program: &PreparedProgram, version: &Version) -> Option<String> {
    (!program.drivers.is_empty() && version.plan_class.is_empty()).then(|| {
        format!(
            "the program needs {} of a GPU's driver, and fails on computers without it; deprecate this version, and \
             add it again with the --plan-class of that GPU",
            program.drivers.join(", ")
        )
    })
}

async fn count_qualifying(project: &Project, version: &Version, warnings: &mut Vec<String>) -> Result<(u64, u64)> {
    let project_config = project.project_config();
    let catalog = project.database.snapshot().await?.catalog().await?;
    let round = project.round_context(&project_config, &catalog);
    let mut hosts = ActiveHosts::sample(project).await?;
    let mut active = 0;
    let mut qualifying = 0;
    let mut example = None;
    while let Some(page) = hosts.next().await? {
        for (request, caller) in &page {
            let host = round.effective_host(request, caller);
            active += 1;
            if !host.platforms().contains(&version.platform.as_str()) {
                continue;
            }
            let candidate = host.candidate(caller.user.id);
            let obstacle = match check_glibc(&version.package, &request.profile) {
                Ok(()) => {
                    let verdict = project_config.classes.evaluate(&version.plan_class, &candidate, &mut rand::rng());
                    verdict.err().map(|unfit| unfit.to_string())
                }
                Err(refusal) => Some(refusal.to_string()),
            };
            match obstacle {
                None => qualifying += 1,
                Some(obstacle) => example = Some(format!("on host {} it {obstacle}", caller.host.id)),
            }
        }
    }
    if hosts.may_omit_some() {
        warnings.push(format!("only the {active} active hosts that called last were checked"));
    }
    if active > 0 && qualifying == 0 {
        let reason = example.unwrap_or_else(|| format!("none has the platform {}", version.platform));
        let subject = if hosts.may_omit_some() { "none of them" } else { "no active host" };
        warnings.push(format!("{subject} can run it: {reason}"));
    }
    Ok((active, qualifying))
}
