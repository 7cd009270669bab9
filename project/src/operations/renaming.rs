//! Renames apps, submitters and banks. Rows refer to these by id, so only files and scripts know their names.

use super::apps::check_name_is_fresh;
use super::banks::find_bank;
use super::submit::check_job_names;
use super::{TEMPLATE_FOLDER, find_submitter};
use crate::Project;
use crate::error::ProjectError::Invalid;
use crate::error::{Result, bail, ensure};
use muster_config::{APPS_FOLDER, PROJECT_FILE};
use muster_db::Submitter;
use muster_model::App;
use muster_protocol::BankId;
use muster_protocol::names::check_app_name;

/// Renames the app. Without `force`, fails if volunteers may know it by its name.
pub async fn rename_app(project: &Project, old: &str, new: &str, force: bool) -> Result<()> {
    let app = project.app(old).await?;
    check_app_name(new).map_err(Invalid)?;
    check_job_names(project, &App::new(new, app.quorum))?;
    let mut session = project.database.write().await?;
    let has_batches = !session.lock_batches_of_app(app.id).await?.is_empty();
    if has_batches {
        session.keep_app_name(app.id).await?;
    }
    ensure!(session.rename_app(app.id, new).await?, Conflict, "there is an app {new} already; choose another name");
    check_name_is_fresh(&mut session, app.id, new).await?;
    check_files_name_app(project, old, new)?;
    ensure!(
        force || !has_batches,
        Conflict,
        "{old} has had tasks, so volunteers may name it in their app_config.xml or app_info.xml, which would stop \
         applying. To change only the name that they see, run `muster app set {old} --title TEXT`; to rename it anyway, \
         add `force`"
    );
    Ok(session.commit().await?)
}

/// Fails if a file of the project would stop applying to the app under its new name.
fn check_files_name_app(project: &Project, old: &str, new: &str) -> Result<()> {
    let paths = |name| {
        [
            format!("{TEMPLATE_FOLDER}/{name}_in"),
            format!("{TEMPLATE_FOLDER}/{name}_out"),
            format!("{APPS_FOLDER}/{name}"),
        ]
    };
    for (old_path, new_path) in paths(old).into_iter().zip(paths(new)) {
        if project.folder.join(&old_path).exists() && !project.folder.join(&new_path).exists() {
            bail!(Conflict, "{old_path} is found by the app's name; copy or move it to {new_path} first");
        }
    }
    project.check_config_files()?;
    let limits = &project.project_config().limits.apps;
    ensure!(
        !limits.contains_key(old) || limits.contains_key(new),
        Conflict,
        "config_aux.xml limits the tasks of {old}; give {new} the same limits first"
    );
    let is_listed = |text: String| text.contains(&format!("<name>{old}</name>"));
    ensure!(
        !std::fs::read_to_string(project.folder.join(PROJECT_FILE)).is_ok_and(is_listed),
        Conflict,
        "{PROJECT_FILE} names {old}, so `muster version sync` would add it again; change the name there first"
    );
    Ok(())
}

pub async fn rename_submitter(project: &Project, old: &str, new: &str) -> Result<()> {
    let submitter = find_submitter(project, Some(old)).await?;
    ensure!(submitter.id != Submitter::PROJECT, Conflict, "{old} stands for the project's admin, and keeps its name");
    let mut session = project.database.write().await?;
    let is_renamed = session.rename_submitter(submitter.id, new).await?;
    ensure!(is_renamed, Conflict, "there is a submitter {new} already; choose another name");
    Ok(session.commit().await?)
}

pub async fn rename_bank(project: &Project, old: &str, new: &str) -> Result<()> {
    let mut session = project.database.write().await?;
    let bank = find_bank(&session.share_tree(false).await?, old)?;
    ensure!(bank != BankId::ROOT, Conflict, "{old} is the top of the tree of shares, and keeps its name");
    ensure!(session.rename_bank(bank, new).await?, Conflict, "there is a bank {new} already; choose another name");
    Ok(session.commit().await?)
}
