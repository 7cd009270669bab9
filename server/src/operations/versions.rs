//! Signs and publishes an app version.

use super::census::ActiveHosts;
use super::signatures::signatures;
use super::{NamedFile, Source, check_distinct};
use crate::Project;
use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::TryStreamExt;
use muster_protocol::files::{Download, Package, SignedFile, Wrapping};
use muster_protocol::names::check_plan_class;
use muster_protocol::{AppId, VersionId, VersionNumber};
use muster_scheduler::{Version, VersionSettings};
use std::os::unix::fs::PermissionsExt;

/// Every program that works with the client without a wrapper holds this file name.
const FINISH_FILE: &[u8] = b"boinc_finish_called";

pub struct NewVersion {
    pub app: String,
    /// By default one above the highest of its platform and plan class, or 1.00.
    pub number: Option<VersionNumber>,
    pub platform: String,
    pub plan_class: String,
    pub settings: VersionSettings,
    pub program: NamedFile,
    pub extras: Vec<NamedFile>,
    /// Embedded if it is muster's own, and otherwise BOINC's.
    pub wrapper: Option<Source>,
}

pub struct AddedVersion {
    pub version: Version,
    pub active_hosts: u64,
    /// How many of those could run it.
    pub qualifying_hosts: u64,
    pub warnings: Vec<String>,
}

pub async fn add_version(project: &Project, mut new: NewVersion) -> Result<AddedVersion> {
    let app = project.app(&new.app).await?;
    let platforms: Vec<_> = project.database.read().await?.platforms().await?.into_iter().map(|it| it.0).collect();
    ensure!(
        platforms.contains(&new.platform),
        "there is no platform {:?}; choose from {}",
        new.platform,
        platforms.join(", ")
    );
    if !new.plan_class.is_empty() {
        check_plan_class(&new.plan_class).map_err(|why| anyhow!(why))?;
        project.check_files()?;
        project.rules().classes.check_defined(&new.plan_class).map_err(|why| anyhow!(why))?;
    }
    let wrapper_kind = wrapping(new.wrapper.as_ref()).await?;
    if wrapper_kind != Wrapping::Ours {
        let source = Source::Embedded(wrapper_kind.job_xml(&new.program.name).into());
        new.extras.push(NamedFile { name: Wrapping::JOB_FILE.into(), source });
    }
    let files = || [&new.program].into_iter().chain(&new.extras);
    files().try_for_each(|file| file.check("file"))?;
    check_distinct(files().map(|file| file.name.as_str()))?;
    let mut warnings = examine(&new.program, new.wrapper.is_some()).await?;

    let wrapper = new.wrapper.take().map(|source| NamedFile { name: "wrapper".into(), source });
    let signatures = signatures(project, &new.program, &files().chain(&wrapper).collect::<Vec<_>>()).await?;
    let sign = async |file: &NamedFile, executable| -> Result<SignedFile> {
        let file = project.files.publish(&file.name, &file.source).await?;
        let signed = signatures.iter().find(|(md5, _)| *md5 == file.md5);
        let signed = signed.with_context(|| format!("{} changed while it was being read; try again", file.name))?;
        Ok(SignedFile { signature: signed.1.clone(), file, executable })
    };
    let mut package = Package { wrapper_kind, ..Package::new(sign(&new.program, true).await?, Vec::new()) };
    for extra in &new.extras {
        package.extras.push(sign(extra, is_executable(&extra.source)).await?);
    }
    if let Some(wrapper) = &wrapper {
        package.wrapper = Some(sign(wrapper, true).await?);
    }

    let siblings = app.versions.iter().filter(|it| it.platform == new.platform && it.plan_class == new.plan_class);
    let next = VersionNumber(siblings.clone().map(|version| version.number.0 + 1).max().unwrap_or(100));
    let number = new.number.unwrap_or(next);
    if let Some(newer) =
        siblings.filter(|it| !it.deprecated && !it.settings.beta && it.number > number).map(|it| it.number).max()
    {
        warnings.push(format!("{newer} is newer, so {number} goes only to tasks that ask for it with --app-version"));
    }
    let NewVersion { platform, plan_class, settings, .. } = new;
    let (id, package) = (VersionId(0), package.into());
    let mut version = Version { id, number, platform, plan_class, package, settings, deprecated: false };
    let sources = wrapper.iter().chain([&new.program]).chain(&new.extras).map(|file| &file.source);
    let stored = version.package.files().map(|signed| &signed.file).zip(sources).collect();
    version.id = record(project, app.id, &version, stored).await?.with_context(|| {
        format!(
            "{} {number} for {} exists, and a version never changes; use --version {next}",
            app.name, version.platform
        )
    })?;
    let (active_hosts, qualifying_hosts) = count_qualifying(project, &version, &mut warnings).await?;
    Ok(AddedVersion { version, active_hosts, qualifying_hosts, warnings })
}

/// For a version whose files have been `stored`. `None` if the app has it already.
pub(super) async fn record(
    project: &Project,
    app: AppId,
    version: &Version,
    stored: Vec<(&Download, &Source)>,
) -> Result<Option<VersionId>> {
    let digests: Vec<_> = stored.iter().map(|it| it.0.sha256.clone()).collect();
    super::await_deleters(project, &digests).await?;
    let mut session = project.database.write().await?;
    let Some(id) = session.add_version(app, version, crate::now()).await? else { return Ok(None) };
    let by_physical_name =
        |file: &Download| Some(Download { name: file.physical.as_ref()?.name.clone(), ..file.clone() });
    let named: Vec<_> = version.package.files().filter_map(|signed| by_physical_name(&signed.file)).collect();
    if let Some(name) = session.name_downloads(&Vec::from_iter(&named), None).await? {
        bail!("another file has just been given the name {name}; rename this one");
    }
    let doomed = session.doomed_among(&digests, crate::now()).await?;
    ensure!(doomed.is_empty(), "an unused copy of one of its files is just being deleted; try again");
    for (file, source) in stored {
        project.files.ensure_published(file, source).await?;
    }
    session.commit().await?;
    Ok(Some(id))
}

async fn count_qualifying(project: &Project, version: &Version, warnings: &mut Vec<String>) -> Result<(u64, u64)> {
    let (rules, catalog) = (project.rules(), project.database.snapshot().await?.catalog().await?);
    let setting = project.setting(&rules, &catalog);
    let (mut hosts, mut active, mut qualifying, mut example) = (ActiveHosts::new(project), 0, 0, None);
    while let Some(page) = hosts.next().await? {
        for (request, caller) in &page {
            let facts = setting.facts(request, caller);
            active += 1;
            if facts.platforms().contains(&version.platform.as_str()) {
                match rules.classes.evaluate(&version.plan_class, &facts.candidate(caller.user.id), &mut rand::rng()) {
                    Ok(_) => qualifying += 1,
                    Err(unfit) => example = Some(format!("on host {} it {unfit}", caller.host.id)),
                }
            }
        }
    }
    if active > 0 && qualifying == 0 {
        let why = example.unwrap_or_else(|| format!("none has the platform {}", version.platform));
        warnings.push(format!("no active host can run it: {why}"));
    }
    Ok((active, qualifying))
}

pub(super) fn is_executable(source: &Source) -> bool {
    matches!(source, Source::Path(path) if path.metadata().is_ok_and(|file| file.permissions().mode() & 0o100 != 0))
}

/// Catches the mistakes that would otherwise show only as every task failing on every host.
pub(super) async fn examine(program: &NamedFile, wrapped: bool) -> Result<Vec<String>> {
    let name = &program.name;
    let window = program.source.pieces().await?.try_next().await?.unwrap_or_default();
    let first_line = window.split(|&byte| byte == b'\n').next().unwrap_or_default();
    if first_line.starts_with(b"#!") && first_line.ends_with(b"\r") {
        bail!("{name} has Windows line ends, so no computer would find its interpreter; convert it with dos2unix");
    }
    if wrapped {
        let starts = [&b"#!"[..], b"\x7fELF", b"MZ", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"];
        ensure!(
            starts.iter().any(|start| window.starts_with(start)),
            "{name} is neither a program for this system nor a script; name the program first, and start a \
             script with a line such as #!/bin/sh"
        );
        return Ok(Vec::new());
    }
    let advice = format!(
        "{name} does not seem to use the BOINC API, and clients restart such a program until they give it up; \
         if so, add it again with --wrap"
    );
    Ok(Vec::from_iter((!contains(&program.source, FINISH_FILE).await?).then_some(advice)))
}

async fn wrapping(wrapper: Option<&Source>) -> Result<Wrapping> {
    let Some(boincs @ Source::Path(path)) = wrapper else { return Ok(Wrapping::Ours) };
    ensure!(
        contains(boincs, b"append_cmdline_args").await?,
        "{} is not BOINC's wrapper; give the program of that name for this platform, unzipped",
        path.display()
    );
    Ok(if contains(boincs, Wrapping::PASS_ON.as_bytes()).await? { Wrapping::Boincs } else { Wrapping::OlderBoincs })
}

async fn contains(file: &Source, text: &[u8]) -> Result<bool> {
    let (mut pieces, mut window) = (file.pieces().await?, Vec::new());
    while let Some(piece) = pieces.try_next().await? {
        window = [&window[window.len().saturating_sub(text.len())..], &piece[..]].concat();
        if memchr::memmem::find(&window, text).is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}
