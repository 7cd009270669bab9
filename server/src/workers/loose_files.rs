//! Deletes files that no job references: downloads that are no longer used, and files left by a crash.

use super::backups::{await_backups, is_held};
use super::breakdowns;
use super::shift::Shift;
use super::shortened_periods::review_later_deletions;
use super::timetable::PAUSE_AFTER_FAILURE;
use crate::distinct;
use crate::files::{DOWNLOADS, UPLOADS, job_of_chunk};
use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt};
use muster_protocol::files::{download_route, is_sha256};
use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::time::Duration;
use tokio::time::Instant;

/// How long a download stays marked for deletion. No deletion starts after the first quarter of this time, and the
/// remainder is twice a bucket's read timeout.
const DOOM_LASTS: Duration = Duration::from_secs(160);
const FILES_PER_STEP: usize = 64;
const POLL: Duration = Duration::from_secs(2);
const SWEEP_PERIOD: Duration = Duration::from_secs(86_400);
/// The first sweep is delayed so that a frequently restarted server does not list its whole store each time.
const FIRST_SWEEP: Duration = Duration::from_secs(3600);
/// The minimum age of an orphan. A younger file may belong to an upload or a submission that is under way.
const ORPHAN_AGE: Duration = Duration::from_secs(86_400);

pub(super) async fn keep_clearing(shift: &Shift) {
    let mut next_sweep = Instant::now() + FIRST_SWEEP;
    let mut reviewed_for = None;
    while shift.stop.run_until_cancelled(tokio::time::sleep(POLL)).await.is_some() {
        let sweeps = Instant::now() >= next_sweep;
        next_sweep += SWEEP_PERIOD * u32::from(sweeps);
        let upkeep = Some(shift.project.config().upkeep);
        let reviewed = if upkeep == reviewed_for { Ok(()) } else { review_later_deletions(shift).await };
        reviewed_for = upkeep.filter(|_| reviewed.is_ok());
        if let Err(why) = reviewed.and(clear(shift).await).and(if sweeps { sweep(shift).await } else { Ok(()) }) {
            breakdowns::log_failure(shift, &why, PAUSE_AFTER_FAILURE + POLL).await;
            shift.stop.run_until_cancelled(tokio::time::sleep(PAUSE_AFTER_FAILURE)).await;
        }
    }
}

pub(super) async fn clear(shift: &Shift) -> Result<()> {
    let orders = &shift.orders.delete;
    let mut after = String::new();
    if let Some(folder) = &orders.download_folder {
        return clear_mirror(shift, folder).await.with_context(|| format!("cannot clear {}", folder.display()));
    }
    let mut outcome = Ok(());
    while !orders.keep_inputs && !shift.stop.is_cancelled() {
        let loose = shift.project.database.poll().await?.loose_downloads(&after, FILES_PER_STEP).await?;
        let Some(last) = loose.last() else { break };
        after.clone_from(last);
        shift.project.files.owner().await?;
        // One file that cannot be deleted does not stop the deletion of the others.
        outcome = outcome.and(delete_unused(shift, &loose).await);
    }
    outcome.and(if orders.orphans { sweep(shift).await } else { Ok(()) })
}

/// Marks unused downloads, then deletes them outside any transaction. Anyone who starts to use one of the files
/// meanwhile waits, and then stores it again.
async fn delete_unused(shift: &Shift, digests: &[String]) -> Result<()> {
    let project = &shift.project;
    let (doomed, deadline) = loop {
        if !await_backups(shift).await? {
            return Ok(());
        }
        let deadline = Instant::now() + DOOM_LASTS / 4;
        let now = crate::now();
        let mut session = project.database.write().await?;
        let doomed = session.doom_unused_downloads(digests, now, now + DOOM_LASTS).await?;
        if !is_held(shift, &mut session).await? {
            shift.commit(session).await?;
            break (doomed, deadline);
        }
    };
    let mut deleted = Vec::new();
    let mut spared = Vec::new();
    let mut outcome = Ok(());
    for digest in doomed {
        if Instant::now() >= deadline {
            spared.push(digest);
            continue;
        }
        match delete(shift, "inputs", &download_route(&digest)).await {
            Ok(()) => deleted.push(digest),
            Err(why) => {
                // A bucket may still carry out a request that failed here, so the mark is lifted only for a folder.
                spared.extend(project.files.place.folder().map(|_| digest));
                outcome = outcome.and(Err(why));
            }
        }
    }
    let mut session = project.database.write().await?;
    session.lift_doom(&deleted, &spared).await?;
    shift.commit(session).await?;
    outcome
}

async fn delete(shift: &Shift, kind: &'static str, path: &str) -> Result<()> {
    shift.foresee(format_args!("delete {path}"));
    if !shift.orders.dry_run {
        shift.project.files.delete(path).await?;
    }
    shift.count(kind, 1);
    Ok(())
}

async fn sweep(shift: &Shift) -> Result<()> {
    let project = &shift.project;
    let before = crate::now() - ORPHAN_AGE;
    let pages = |folder| project.files.list(folder, before).try_chunks(FILES_PER_STEP).map_err(|it| it.1);
    let mut downloads = pages(DOWNLOADS).take_until(shift.stop.cancelled()).boxed();
    while let Some(paths) = downloads.try_next().await? {
        let digests = paths.iter().filter_map(|path| path.rsplit('/').next().filter(|name| is_sha256(name)));
        let digests: Vec<_> = digests.map(String::from).collect();
        let unused = project.database.read().await?.unused_downloads(&digests).await?;
        if !unused.is_empty() {
            project.files.owner().await?;
            delete_unused(shift, &unused).await?;
        }
    }
    let mut uploads = pages(UPLOADS).take_until(shift.stop.cancelled()).boxed();
    while let Some(paths) = uploads.try_next().await? {
        let jobs = distinct(paths.iter().filter_map(|path| job_of_chunk(path)));
        let outputs = project.database.read().await?.outputs_of(&jobs).await?;
        let known: HashSet<_> =
            outputs.into_values().flat_map(|output| output.chunks).filter_map(|chunk| chunk.path).collect();
        for path in &paths {
            if job_of_chunk(path).is_some() && !known.contains(path) {
                delete(shift, "orphans", path).await?;
            }
        }
    }
    if !shift.orders.dry_run {
        crate::scripts::remove_old_scratch(project, ORPHAN_AGE)?;
    }
    Ok(())
}

/// Deletes unused downloads from a mirror. Only files at the paths that the store would give them are touched.
async fn clear_mirror(shift: &Shift, mirror: &Path) -> Result<()> {
    let folders: Vec<_> = fs::read_dir(mirror)?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    let place = |digest: &str| mirror.join(&download_route(digest)[DOWNLOADS.len() + 1..]);
    for folder in folders.iter().filter(|folder| folder.is_dir()) {
        let names: Vec<_> = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect::<Result<_>>()?;
        let mut digests: Vec<_> = names.into_iter().filter_map(|name| name.into_string().ok()).collect();
        digests.retain(|name| is_sha256(name) && place(name) == folder.join(name));
        let unused = shift.project.database.read().await?.unused_downloads(&digests).await?;
        for path in unused.iter().map(|digest| place(digest)) {
            shift.foresee(format_args!("delete {}", path.display()));
            if !shift.orders.dry_run {
                fs::remove_file(path)?;
            }
            shift.count("inputs", 1);
        }
    }
    Ok(())
}
