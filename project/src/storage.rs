//! Enforces storage quotas. A submitter who is over quota can add nothing, and their jobs are not sent.

use crate::Project;
use crate::error::{Result, ensure};
use crate::transactions::retry_on_conflict;
use muster_db::{Session, Submitter};
use muster_protocol::units::size_text;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;
use utoipa::ToSchema;

/// A submitter's default quota is the size of the file store's disk divided by this number.
const DEFAULT_QUOTA_DISK_DIVISOR: u64 = 4;
const DEFAULT_BUCKET_QUOTA_BYTES: u64 = 1 << 40;
const UNUSED_UPLOAD_LIFETIME: Duration = Duration::from_secs(86_400);
const QUOTA_CHECK_INTERVAL: Duration = Duration::from_secs(3);

#[derive(Serialize, Deserialize, ToSchema)]
pub struct StorageUse {
    pub submitter: String,
    /// The inputs and outputs of their batches, and their uploads that no batch uses.
    pub used_bytes: u64,
    /// Null if there is no limit.
    pub quota_bytes: Option<u64>,
}

impl StorageUse {
    pub async fn load(project: &Project, session: &mut Session, submitter: &Submitter) -> Result<StorageUse> {
        let used_bytes = session.space_of(submitter.id).await?.total_bytes();
        Ok(StorageUse { submitter: submitter.name.clone(), used_bytes, quota_bytes: quota_of(project, submitter) })
    }

    /// Fails if `more_bytes` would put the submitter over their quota.
    pub fn check(&self, more_bytes: u64) -> Result<()> {
        let used_bytes = self.used_bytes.saturating_add(more_bytes);
        let quota_bytes = self.quota_bytes.unwrap_or(u64::MAX);
        ensure!(
            used_bytes <= quota_bytes,
            Conflict,
            "{name} would store at least {}, past their storage quota of {}; free space with `batch retire` or `batch fetch \
             --delete`, or have the admin run `muster submitter set {name} --max-storage SIZE`",
            size_text(used_bytes),
            size_text(quota_bytes),
            name = self.submitter
        );
        Ok(())
    }

    fn exceeded_quota(&self) -> Option<u64> {
        self.quota_bytes.filter(|&quota| self.used_bytes > quota)
    }
}

impl fmt::Display for StorageUse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quota = self.quota_bytes.map_or("no quota".into(), |quota| format!("a quota of {}", size_text(quota)));
        write!(f, "{} stores {}, and has {quota}", self.submitter, size_text(self.used_bytes))
    }
}

/// The built-in submitter stands for the admin, and has a quota only if one is set for it by name.
fn quota_of(project: &Project, submitter: &Submitter) -> Option<u64> {
    let default = || {
        let of_disk = || project.files.reserve.store_disk_bytes().map(|bytes| bytes / DEFAULT_QUOTA_DISK_DIVISOR);
        project.config().capacity.max_submitter_storage.or_else(of_disk).unwrap_or(DEFAULT_BUCKET_QUOTA_BYTES)
    };
    submitter
        .max_storage
        .or_else(|| (submitter.id != Submitter::PROJECT).then(default))
        .filter(|&bytes| bytes < Submitter::UNLIMITED)
}

pub async fn storage_use(project: &Project, submitter: &Submitter) -> Result<StorageUse> {
    StorageUse::load(project, &mut project.database.read().await?, submitter).await
}

/// Fails if the named submitter is over their quota, counting `more_bytes` and unfinished submissions' inputs.
pub(crate) async fn check_quota(project: &Project, session: &mut Session, name: &str, more_bytes: u64) -> Result<()> {
    match session.submitter_named(name).await?.filter(|submitter| quota_of(project, submitter).is_some()) {
        Some(submitter) => StorageUse::load(project, session, &submitter).await?.check(more_bytes),
        None => Ok(()),
    }
}

/// Charges uploaded files to a submitter's storage use. `files` maps each SHA-256 to a size.
pub async fn charge_uploads(project: &Project, submitter: &Submitter, files: &BTreeMap<String, u64>) -> Result<()> {
    retry_on_conflict(|| async {
        let mut session = project.database.write().await?;
        session.charge_uploads(submitter.id, files, crate::now() + UNUSED_UPLOAD_LIFETIME).await?;
        session.commit().await
    })
    .await
}

/// Returns warnings for the admin: that new inputs are refused, and which submitters' jobs wait for space.
pub async fn storage_warnings(project: &Project) -> Result<Vec<String>> {
    let refusal = project.files.reserve.check_input(0).err();
    let mut warnings = Vec::from_iter(refusal.map(|full| format!("new inputs are refused, because {full}")));
    let mut session = project.database.read().await?;
    for submitter in session.sending_submitters().await? {
        let storage = StorageUse::load(project, &mut session, &submitter).await?;
        if storage.exceeded_quota().is_some() {
            let raise = format!("`muster submitter set {} --max-storage SIZE`", submitter.name);
            warnings.push(format!("{storage}, so their tasks wait; they can retire batches, or you can run {raise}"));
        }
    }
    Ok(warnings)
}

/// Keeps holding back the jobs of submitters who are over quota. Outputs arrive after a submission is accepted, so the
/// only way to bound them is to stop sending jobs. Never returns.
pub async fn enforce_storage_quotas(project: &Project) {
    loop {
        if let Err(error) = update_holds(project).await {
            tracing::warn!(error = %format_args!("{error:#}"), "cannot check the storage quotas");
            tokio::time::sleep(10 * QUOTA_CHECK_INTERVAL).await;
        }
        tokio::time::sleep(QUOTA_CHECK_INTERVAL).await;
    }
}

/// Records who is over quota on each of their associations (a submitter within one bank), for the scheduler.
async fn update_holds(project: &Project) -> Result<()> {
    let submitters = project.database.read().await?.sending_submitters().await?;
    for submitter in submitters {
        let exceeded = match quota_of(project, &submitter) {
            Some(_) => storage_use(project, &submitter).await?.exceeded_quota(),
            None => None,
        };
        let associations = project.database.read().await?.associations_of(submitter.id).await?;
        if associations
            .values()
            .all(|association| association.limits.exceeded_storage_quota.is_some() == exceeded.is_some())
        {
            continue;
        }
        retry_on_conflict(|| async {
            let mut session = project.database.write().await?;
            session.hold_for_storage(submitter.id, exceeded).await?;
            session.commit().await
        })
        .await?;
        tracing::info!(
            submitter = submitter.name,
            tasks_wait = exceeded.is_some(),
            "a submitter has crossed their storage quota"
        );
    }
    Ok(())
}
