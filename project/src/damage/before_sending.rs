//! Checks that the files of the instances that a round is about to send exist. This is done only for a folder store,
//! because a bucket is too slow to query in every round.

use crate::Project;
use crate::files::OWNER_FILE;
use muster_db::{DamagedDownload, Result};
use muster_protocol::files::{Download, download_route};
use muster_protocol::reply::SentInstance;
use muster_scheduler::RequestOutcome;
use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;
use tokio::task::{block_in_place, spawn_blocking};
use tokio::time::timeout;

/// If the folder takes longer than this to answer, the instances are sent unchecked.
const CHECK_TIMEOUT: Duration = Duration::from_secs(1);
const FILES_PER_PAGE: usize = 10_000;

/// Starts the check at once, on another thread. The future yields the digests of the missing files.
pub fn find_missing_files(project: &Project, outcomes: &[RequestOutcome]) -> impl Future<Output = Vec<String>> + use<> {
    let instances = outcomes.iter().flat_map(|outcome| &outcome.reply.instances);
    let digests: HashSet<_> = instances.flat_map(files_of).flat_map(Download::stored_hashes).collect();
    let folder = project.files.location.folder().filter(|_| !digests.is_empty()).map(Path::to_owned);
    let check = folder.zip(project.damage.check_permit.clone().try_acquire_owned().ok()).map(|(folder, permit)| {
        let digests = digests.into_iter().cloned().collect();
        spawn_blocking(move || {
            let _permit = permit;
            missing_among(&folder, digests)
        })
    });
    async move {
        let Some(check) = check else { return Vec::new() };
        timeout(CHECK_TIMEOUT, check).await.ok().and_then(|joined| joined.ok()).unwrap_or_default()
    }
}

fn files_of(instance: &SentInstance) -> impl Iterator<Item = &Download> {
    let programs = instance.version.package.iter().flat_map(|package| package.files());
    let payloads = instance.group.iter().flat_map(|group| &group.members).chain([&instance.payload]);
    let inputs = instance.layout.inputs.iter().chain(payloads.flat_map(|payload| &payload.inputs));
    programs.map(|signed| &signed.file).chain(inputs)
}

/// Returns the digests whose files are missing. It reports none if the store is not mounted, since every file would
/// then seem to be missing.
fn missing_among(folder: &Path, mut digests: Vec<String>) -> Vec<String> {
    digests.retain(|sha256| matches!(folder.join(download_route(sha256)).try_exists(), Ok(false)));
    if digests.is_empty() || folder.join(OWNER_FILE).exists() { digests } else { Vec::new() }
}

/// Records the files as missing. Files are seldom lost alone, so this also checks all other downloads in use.
pub async fn record_missing_files(project: &Project, mut missing: Vec<String>) -> Result<()> {
    let Some(folder) = project.files.location.folder() else { return Ok(()) };
    let mut after = String::new();
    loop {
        let page = project.database.read().await?.used_downloads(&after, FILES_PER_PAGE).await?;
        let Some(last) = page.last() else { break };
        after.clone_from(last);
        missing.extend(block_in_place(|| missing_among(folder, page)));
    }
    let missing = crate::distinct(missing.into_iter());
    tracing::error!(
        count = missing.len(),
        "files are missing from the file store, and their tasks wait; see `muster status`"
    );
    let missing = Vec::from_iter(missing.into_iter().map(|sha256| DamagedDownload { sha256, revision: None }));
    let mut session = project.database.write().await?;
    session.store_damage(&missing, &[]).await?;
    session.commit().await
}
