//! Makes the app and the version that the project would have for a new program, without adding them.

use super::LocalTask;
use super::scratch::Scratch;
use crate::Project;
use crate::error::ProjectError::Invalid;
use crate::error::{Result, bail};
use crate::operations::versions::{check_class_exists, stored_environments};
use crate::programs::{ProgramSpec, prepare};
use muster_model::{App, Version, VersionSettings};
use muster_protocol::files::SignedFile;
use muster_protocol::names::check_app_name;
use muster_protocol::{VersionNumber, platforms};

/// A program that is not yet a version.
pub struct NewProgram {
    pub spec: ProgramSpec,
    pub plan_class: String,
}

pub(super) fn new_app(project: &Project, name: &str) -> Result<App> {
    check_app_name(name).map_err(Invalid)?;
    Ok(App::new(name, project.config().default_quorum))
}

/// Puts the program's files into the temporary store, unsigned. Also returns what `version add` would warn of.
pub(super) async fn store(
    project: &Project,
    scratch: &Scratch,
    app: &App,
    mut new: NewProgram,
) -> Result<(Version, Vec<String>)> {
    check_class_exists(project, &new.plan_class)?;
    new.spec.build_context.stored = Some(stored_environments(project).await?);
    let prepared = prepare(new.spec).await?;
    let Some(program) =
        prepared.iter().find(|program| super::machine::platforms().any(|name| name == program.platform))
    else {
        let built_for = Vec::from_iter(prepared.iter().map(|program| program.platform.as_str())).join(" and ");
        let native = platforms::native().unwrap_or("another");
        bail!(
            Invalid,
            "the program is built for {built_for}, and this computer's platform is {native}; try a build for that"
        );
    };
    let mut files = Vec::new();
    for file in program.files() {
        let stored = scratch.files.publish(&file.name, &file.source).await?;
        files.push(SignedFile { file: stored, signature: String::new(), executable: file.source.is_executable() });
    }
    let version = Version {
        id: LocalTask::NEW_VERSION,
        number: VersionNumber(app.versions.iter().map(|version| version.number.0 + 1).max().unwrap_or(100)),
        platform: program.platform.clone(),
        plan_class: new.plan_class,
        package: program.package(files).into(),
        settings: VersionSettings::default(),
        deprecated: false,
    };
    Ok((version, program.warnings.clone()))
}
