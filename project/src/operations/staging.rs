//! Stores files under physical names, by which templates, `create-work` and BOINC's download addresses find them.

use super::{MAX_CONCURRENT_FILES, NamedFile, await_deleters};
use crate::Project;
use crate::error::ProjectError::Invalid;
use crate::error::{ProjectError, Result, bail};
use crate::transactions::{JOBS_PER_COMMIT, retry_on_conflict};
use bytes::Bytes;
use flate2::write::GzEncoder;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use muster_protocol::client_paths::check_new_physical_name;
use muster_protocol::files::Download;
use muster_protocol::{BatchId, Time};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io::Write;
use tempfile::NamedTempFile;

/// Stages all the files or none, each under its `name`. They are kept until `until` or, if that is `None`, until their
/// names are released. Staging the same content again changes nothing.
pub async fn stage(project: &Project, files: &[NamedFile], until: Option<Time>) -> Result<Vec<Download>> {
    let master_url = project.config().master_url.clone();
    files.iter().try_for_each(|file| check_new_physical_name(&master_url, &file.name).map_err(Invalid))?;
    loop {
        let publishing =
            stream::iter(0..files.len()).map(|index| project.files.publish(&files[index].name, &files[index].source));
        let stored: Vec<_> = publishing.buffered(MAX_CONCURRENT_FILES).boxed().try_collect().await?;
        let mut distinct = BTreeMap::new();
        for file in &stored {
            if distinct.insert(&file.name, file).is_some_and(|other| other != file) {
                return Err(content_changed_error(&file.name));
            }
        }
        let distinct = Vec::from_iter(distinct.into_values());
        let digests = Vec::from_iter(stored.iter().map(|file| file.sha256.clone()));
        await_deleters(project, &digests).await?;
        let is_named = retry_on_conflict(|| async {
            let mut session = project.database.write().await?;
            if let Some(name) = session.name_downloads(&distinct, until).await? {
                return Err(content_changed_error(&name));
            }
            // A deleter has just started on one of the files, so they are stored again once it is done.
            if !session.marked_for_deletion_among(&digests, crate::now()).await?.is_empty() {
                return Ok(false);
            }
            session.commit().await?;
            Ok(true)
        });
        if is_named.await? {
            for (download, file) in stored.iter().zip(files) {
                project.files.ensure_published(download, &file.source).await?;
            }
            return Ok(stored);
        }
    }
}

/// Releases staged names. Afterwards each file is kept only while a job or version uses it.
pub async fn unstage(project: &Project, names: &[&str]) -> Result<()> {
    let known = project.database.read().await?.named_downloads(names).await?;
    if let Some(name) = names.iter().find(|name| !known.contains_key(**name)) {
        bail!(NotFound, "no file is staged as {name:?}, so nothing was released; check the name");
    }
    let copies = Vec::from_iter(known.values().map(gzipped_name));
    let names = Vec::from_iter(known.keys().chain(&copies).map(String::as_str));
    let releasing = retry_on_conflict(|| async {
        let mut session = project.database.write().await?;
        session.release_names(&names).await?;
        session.commit().await
    });
    releasing.await
}

/// Names a file's compressed copy after the original's digest, so that no user's file can be mistaken for it.
pub(super) fn gzipped_name(file: &Download) -> String {
    format!("gzip_{}", file.sha256)
}

/// Writes a gzip file in the project's scratch folder.
pub(super) async fn compress(project: &Project, mut pieces: BoxStream<'_, Result<Bytes>>) -> Result<NamedTempFile> {
    let folder = project.folder.join(crate::folder::WORKING_FOLDER);
    std::fs::create_dir_all(&folder)?;
    let mut encoder = GzEncoder::new(NamedTempFile::new_in(folder)?, flate2::Compression::default());
    while let Some(piece) = pieces.try_next().await? {
        encoder = tokio::task::spawn_blocking(move || encoder.write_all(&piece).map(|()| encoder)).await??;
    }
    Ok(encoder.finish()?)
}

fn content_changed_error(name: &str) -> ProjectError {
    ProjectError::Conflict(format!(
        "{name} is staged with other content, and hosts assume that a name's content never changes; rename the new file"
    ))
}

/// Keeps the named files until `until`, and while `batch` runs. Returns the names of those that the project has.
pub async fn hold_staged(
    project: &Project,
    names: &[&str],
    until: Time,
    batch: Option<BatchId>,
) -> Result<HashSet<String>> {
    let mut present = HashSet::new();
    for names in Vec::from_iter(BTreeSet::from_iter(names.iter().copied())).chunks(JOBS_PER_COMMIT) {
        let holding = retry_on_conflict(|| async {
            let mut session = project.database.write().await?;
            let held = session.hold_named_downloads(names, until, batch).await?;
            session.commit().await.map(|()| held)
        });
        present.extend(holding.await?);
    }
    Ok(present)
}
