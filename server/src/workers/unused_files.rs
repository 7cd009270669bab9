//! Deletes files that no job references: downloads that are no longer used, and files left by a crash.
//! Those are orphans, unknown to the database, and are found by a sweep: a listing of the whole store.

use super::backups::{await_backups, is_backup_running};
use super::context::WorkerContext;
use super::retention_changes::reschedule_late_deletions;
use super::schedule::PAUSE_AFTER_FAILURE;
use super::worker_failures;
use futures::{StreamExt, TryStreamExt};
use muster_project::distinct;
use muster_project::error::{Context, Result};
use muster_project::files::{DOWNLOAD_FOLDER, UPLOAD_FOLDER, job_of_chunk};
use muster_protocol::files::{download_route, is_sha256};
use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::time::Duration;
use tokio::time::Instant;

/// How long a download stays marked for deletion. No deletion starts after the first quarter of this time, and the
/// remainder is twice a bucket's read timeout.
const DELETION_MARK_DURATION: Duration = Duration::from_secs(160);
const FILES_PER_STEP: usize = 64;
const POLL_INTERVAL: Duration = Duration::from_secs(2);
const SWEEP_PERIOD: Duration = Duration::from_secs(86_400);
/// The first sweep is delayed so that a frequently restarted server does not list its whole store each time.
const FIRST_SWEEP_DELAY: Duration = Duration::from_secs(3600);
/// The minimum age of an orphan. A younger file may belong to an upload or a submission that is under way.
const MIN_ORPHAN_AGE: Duration = Duration::from_secs(86_400);

pub(super) async fn clear_periodically(worker: &WorkerContext) {
    let mut next_sweep = Instant::now() + FIRST_SWEEP_DELAY;
    let mut reviewed_for = None;
    while worker.stop.run_until_cancelled(tokio::time::sleep(POLL_INTERVAL)).await.is_some() {
        let sweeps = Instant::now() >= next_sweep;
        let upkeep = Some(worker.project.config().maintenance);
        let reviewed = if upkeep == reviewed_for { Ok(()) } else { reschedule_late_deletions(worker).await };
        reviewed_for = if reviewed.is_ok() { upkeep } else { None };
        // Each of these runs even if an earlier one has failed.
        let mut outcome = reviewed.and(clear(worker).await);
        if sweeps {
            next_sweep += SWEEP_PERIOD;
            outcome = outcome.and(sweep_orphans(worker).await);
        }
        if let Err(error) = outcome {
            worker_failures::log_failure(worker, &error, PAUSE_AFTER_FAILURE + POLL_INTERVAL).await;
            worker.stop.run_until_cancelled(tokio::time::sleep(PAUSE_AFTER_FAILURE)).await;
        }
    }
}

pub(super) async fn clear(worker: &WorkerContext) -> Result<()> {
    let options = &worker.options.delete;
    let mut after = String::new();
    if let Some(folder) = &options.download_folder {
        return clear_mirror(worker, folder).await.with_context(|| format!("cannot clear {}", folder.display()));
    }
    let mut outcome = Ok(());
    while !options.keep_inputs && !worker.stop.is_cancelled() {
        let unused = worker.project.database.poll().await?.deletion_candidates(&after, FILES_PER_STEP).await?;
        let Some(last) = unused.last() else { break };
        after.clone_from(last);
        worker.project.files.owner().await?;
        // One file that cannot be deleted does not stop the deletion of the others.
        outcome = outcome.and(delete_unused(worker, &unused).await);
    }
    outcome.and(if options.orphans { sweep_orphans(worker).await } else { Ok(()) })
}

/// Marks unused downloads, then deletes them outside any transaction. Anyone who starts to use one of the files
/// meanwhile waits, and then stores it again.
async fn delete_unused(worker: &WorkerContext, digests: &[String]) -> Result<()> {
    let project = &worker.project;
    let (marked, deadline) = loop {
        if !await_backups(worker).await? {
            return Ok(());
        }
        let deadline = Instant::now() + DELETION_MARK_DURATION / 4;
        let now = muster_project::now();
        let mut session = project.database.write().await?;
        let marked = session.mark_unused_downloads(digests, now, now + DELETION_MARK_DURATION).await?;
        if !is_backup_running(worker, &mut session).await? {
            worker.commit(session).await?;
            break (marked, deadline);
        }
    };
    let mut deleted = Vec::new();
    let mut spared = Vec::new();
    let mut outcome = Ok(());
    for digest in marked {
        if Instant::now() >= deadline {
            spared.push(digest);
            continue;
        }
        match delete(worker, "inputs", &download_route(&digest)).await {
            Ok(()) => deleted.push(digest),
            Err(error) => {
                // A bucket may still carry out a request that failed here, so the mark is lifted only for a folder.
                if project.files.location.folder().is_some() {
                    spared.push(digest);
                }
                outcome = outcome.and(Err(error));
            }
        }
    }
    let mut session = project.database.write().await?;
    session.clear_deletion_marks(&deleted, &spared).await?;
    worker.commit(session).await?;
    outcome
}

async fn delete(worker: &WorkerContext, kind: &'static str, path: &str) -> Result<()> {
    worker.report_dry_run(format_args!("delete {path}"));
    if !worker.options.dry_run {
        worker.project.files.delete(path).await?;
    }
    worker.count(kind, 1);
    Ok(())
}

async fn sweep_orphans(worker: &WorkerContext) -> Result<()> {
    let project = &worker.project;
    let before = muster_project::now() - MIN_ORPHAN_AGE;
    let pages = |folder| project.files.list(folder, before).try_chunks(FILES_PER_STEP).map_err(|failed| failed.1);
    let mut downloads = pages(DOWNLOAD_FOLDER).take_until(worker.stop.cancelled()).boxed();
    while let Some(paths) = downloads.try_next().await? {
        let digests = paths.iter().filter_map(|path| path.rsplit('/').next().filter(|name| is_sha256(name)));
        let digests: Vec<_> = digests.map(String::from).collect();
        let unused = project.database.read().await?.unused_downloads(&digests).await?;
        if !unused.is_empty() {
            project.files.owner().await?;
            delete_unused(worker, &unused).await?;
        }
    }
    let mut uploads = pages(UPLOAD_FOLDER).take_until(worker.stop.cancelled()).boxed();
    while let Some(paths) = uploads.try_next().await? {
        let jobs = distinct(paths.iter().filter_map(|path| job_of_chunk(path)));
        let outputs = project.database.read().await?.output_records_of(&jobs).await?;
        let known: HashSet<_> =
            outputs.into_values().flat_map(|output| output.chunks).filter_map(|chunk| chunk.path).collect();
        for path in &paths {
            if job_of_chunk(path).is_some() && !known.contains(path) {
                delete(worker, "orphans", path).await?;
            }
        }
    }
    if !worker.options.dry_run {
        muster_project::scripts::remove_old_scratch(project, MIN_ORPHAN_AGE)?;
    }
    Ok(())
}

/// Deletes unused downloads from a mirror. Only files at the paths that the store would give them are touched.
async fn clear_mirror(worker: &WorkerContext, mirror: &Path) -> Result<()> {
    let folders: Vec<_> = fs::read_dir(mirror)?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    let mirror_path = |digest: &str| mirror.join(&download_route(digest)[DOWNLOAD_FOLDER.len() + 1..]);
    for folder in folders.iter().filter(|folder| folder.is_dir()) {
        let names: Vec<_> = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect::<Result<_>>()?;
        let mut digests: Vec<_> = names.into_iter().filter_map(|name| name.into_string().ok()).collect();
        digests.retain(|name| is_sha256(name) && mirror_path(name) == folder.join(name));
        let unused = worker.project.database.read().await?.unused_downloads(&digests).await?;
        for path in unused.iter().map(|digest| mirror_path(digest)) {
            worker.report_dry_run(format_args!("delete {}", path.display()));
            if !worker.options.dry_run {
                fs::remove_file(path)?;
            }
            worker.count("inputs", 1);
        }
    }
    Ok(())
}
