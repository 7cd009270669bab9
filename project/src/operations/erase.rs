//! Deletes an account and abandons its instances in progress, so that their jobs go to other hosts.

use crate::Project;
use crate::distinct;
use crate::error::Result;
use muster_model::User;
use muster_validator::InstanceState;

/// Deletes the account and returns how many hosts it had.
pub async fn erase_account(project: &Project, user: &User) -> Result<u64> {
    let erase = async || {
        let mut session = project.database.write().await?;
        let config = project.config();
        let now = crate::now();
        let was_listed = !user.settings.never_listed || user.settings.is_listed(&config.export);
        let hosts = session.erase_user(user, was_listed, now).await?;
        let held: Vec<_> = session.held_by(&hosts).await?.into_values().flatten().map(|held| held.key).collect();
        let mut jobs = session.lock_jobs(&distinct(held.iter().map(|key| key.job))).await?;
        for job in &mut jobs {
            let id = job.id;
            for key in held.iter().filter(|key| key.job == id) {
                job.give_up_instance(key.number, InstanceState::Abandoned, &config, now);
            }
        }
        session.store_jobs(&jobs, &config, now).await?;
        if was_listed {
            session.bump_export_revision().await?;
        }
        session.commit().await.map(|()| hosts.len() as u64)
    };
    crate::transactions::retry_on_conflict(erase).await
}
