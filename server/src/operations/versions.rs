//! Signs and publishes an app version.

use super::{NamedFile, Source, check_distinct};
use crate::Project;
use anyhow::{Context, Result, bail, ensure};
use futures::TryStreamExt;
use muster_protocol::files::{Package, SignedFile};
use muster_protocol::reply::Build;
use muster_protocol::{VersionId, VersionNumber};
use std::os::unix::fs::PermissionsExt;

/// Every program that works with the client without a wrapper holds this file name.
const FINISH_FILE: &[u8] = b"boinc_finish_called";

pub struct NewVersion {
    pub app: String,
    /// By default one above the platform's highest, or 1.00.
    pub number: Option<VersionNumber>,
    pub platform: String,
    pub program: NamedFile,
    pub extras: Vec<NamedFile>,
    pub wrapper: Option<Source>,
}

pub struct AddedVersion {
    pub id: VersionId,
    pub build: Build,
    pub warnings: Vec<String>,
}

pub async fn add_version(project: &Project, new: NewVersion) -> Result<AddedVersion> {
    let app = project.app(&new.app).await?;
    let platforms: Vec<_> = project.database.read().await?.platforms().await?.into_iter().map(|it| it.0).collect();
    ensure!(
        platforms.contains(&new.platform),
        "there is no platform {:?}; choose from {}",
        new.platform,
        platforms.join(", ")
    );
    let files = || [&new.program].into_iter().chain(&new.extras);
    files().try_for_each(|file| file.check("file"))?;
    check_distinct(files().map(|file| file.name.as_str()))?;
    let warnings = examine(&new.program, new.wrapper.is_some()).await?;

    let signer = project.keys.code_signer()?;
    let sign = async |file: &NamedFile, executable| -> Result<SignedFile> {
        let file = project.files.publish(&file.name, &file.source).await?;
        Ok(SignedFile { signature: signer.sign(&file.md5)?, file, executable })
    };
    let mut package = Package { program: sign(&new.program, true).await?, extras: Vec::new(), wrapper: None };
    for extra in &new.extras {
        package.extras.push(sign(extra, is_executable(&extra.source)).await?);
    }
    if let Some(source) = new.wrapper {
        package.wrapper = Some(sign(&NamedFile { name: "wrapper".into(), source }, true).await?);
    }

    let siblings = app.versions.iter().filter(|version| version.build.platform == new.platform);
    let next = VersionNumber(siblings.map(|version| version.build.number.0 + 1).max().unwrap_or(100));
    let build = Build { app: app.name, number: new.number.unwrap_or(next), platform: new.platform, package };
    let mut session = project.database.write().await?;
    let id = session.add_version(app.id, &build, crate::now()).await?.with_context(|| {
        let Build { app, number, platform, .. } = &build;
        format!("{app} {number} for {platform} exists, and a version never changes; use --version {next}")
    })?;
    session.commit().await?;
    Ok(AddedVersion { id, build, warnings })
}

fn is_executable(source: &Source) -> bool {
    matches!(source, Source::Path(path) if path.metadata().is_ok_and(|file| file.permissions().mode() & 0o100 != 0))
}

/// Catches the mistakes that would otherwise show only as every task failing on every host.
async fn examine(program: &NamedFile, wrapped: bool) -> Result<Vec<String>> {
    let name = &program.name;
    let mut pieces = program.source.pieces().await?;
    let mut window = pieces.try_next().await?.unwrap_or_default().to_vec();
    let first_line = window.split(|&byte| byte == b'\n').next().unwrap_or_default();
    if first_line.starts_with(b"#!") && first_line.ends_with(b"\r") {
        bail!("{name} has Windows line ends, so no computer would find its interpreter; convert it with dos2unix");
    }
    if wrapped {
        let starts = [&b"#!"[..], b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"];
        ensure!(
            starts.iter().any(|start| window.starts_with(start)),
            "{name} is neither a program for this system nor a script; name the program first, and start a \
             script with a line such as #!/bin/sh"
        );
        return Ok(Vec::new());
    }
    while memchr::memmem::find(&window, FINISH_FILE).is_none() {
        let Some(piece) = pieces.try_next().await? else {
            return Ok(vec![format!(
                "{name} does not seem to use the BOINC API, and clients restart such a program until they give it up; \
                 if so, add it again with --wrap"
            )]);
        };
        window = [&window[window.len().saturating_sub(FINISH_FILE.len())..], &piece].concat();
    }
    Ok(Vec::new())
}
