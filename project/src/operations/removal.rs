//! Removes batches, apps, submitters and banks. A removal that would lose outputs or strand tasks is refused with its
//! remedy, and none changes any credit.

use super::banks::find_bank;
use super::{find_submitter, retire_if_fetched};
use crate::Project;
use crate::error::ProjectError::NotFound;
use crate::error::{ProjectError, Result, ensure};
use crate::transactions::retry_on_conflict;
use muster_db::{Batch, BatchRemains, Submitter};
use muster_protocol::BankId;
use muster_protocol::text::counted;

/// A refusal names at most this many batches.
const MAX_NAMED_BATCHES: usize = 50;

/// Retires the batch, and hides it from every command. Its jobs are then purged as any retired batch's are.
pub async fn remove_batch(project: &Project, batch: &Batch, force: bool) -> Result<()> {
    if !batch.retired {
        retire_if_fetched(project, batch, force).await?;
    }
    retry_on_conflict(|| async {
        let mut session = project.database.write().await?;
        session.mark_removed(batch.id).await?;
        session.commit().await
    })
    .await
}

/// Removes the app with its versions and batches. Its jobs must be purged, since their workers need the app.
pub async fn remove_app(project: &Project, name: &str) -> Result<()> {
    let app = project.app(name).await?;
    retry_on_conflict(|| async {
        let mut session = project.database.write().await?;
        let batches = session.lock_batches_of_app(app.id).await?;
        check_retired(name, &batches)?;
        let stored: u64 = batches.iter().map(|batch| batch.stored_jobs).sum();
        ensure!(
            stored == 0,
            Conflict,
            "the database still has {} of {name}. Once no host holds one, run `muster assimilate --app {name}`, `muster \
             delete-files --app {name}` and `muster purge --app {name} --min-age-days 0`, or wait for the server to do so",
            counted(stored, "task")
        );
        if !batches.is_empty() {
            session.keep_app_name(app.id).await?;
        }
        session.remove_app(&app).await?;
        Ok::<_, ProjectError>(session.commit().await?)
    })
    .await
}

/// Removes the submitter with their tokens and retired batches. Their account, if they have one, is only unlinked.
pub async fn remove_submitter(project: &Project, name: &str) -> Result<()> {
    let submitter = find_submitter(project, Some(name)).await?;
    ensure!(
        submitter.id != Submitter::PROJECT,
        Conflict,
        "{name} stands for the project's admin, and cannot be removed"
    );
    retry_on_conflict(|| async {
        let mut session = project.database.write().await?;
        session.lock_tree_members().await?;
        let associations = session.all_associations_of(submitter.id).await?;
        let mut batches = Vec::new();
        for &association in &associations {
            batches.extend(session.lock_batches_of_association(association).await?);
        }
        check_retired(name, &batches)?;
        session.remove_submitter(submitter.id).await?;
        for association in associations {
            session.remove_association(association).await?;
        }
        Ok::<_, ProjectError>(session.commit().await?)
    })
    .await
}

/// Takes the submitter out of a bank other than their default. They keep the batches that were charged to it.
pub async fn remove_from_bank(project: &Project, name: &str, bank_name: &str) -> Result<()> {
    retry_on_conflict(|| async {
        let mut session = project.database.write().await?;
        session.lock_tree_members().await?;
        let bank = find_bank(&session.share_tree(false).await?, bank_name)?;
        let missing = || NotFound(format!("there is no submitter {name} in the bank {bank_name}; see `muster shares`"));
        let submitter = session.submitter_named(name).await?.ok_or_else(missing)?;
        let associations = session.associations_of(submitter.id).await?;
        let (association, _) = associations.into_iter().find(|(_, member)| member.bank == bank).ok_or_else(missing)?;
        ensure!(
            bank != submitter.default_bank,
            Conflict,
            "{bank_name} is the default bank of {name}; choose another with `muster submitter add {name} --bank BANK \
             --default`, or with `set` for a bank that they are in"
        );
        let batches = session.lock_batches_of_association(association).await?;
        let unfinished = batch_ids(&batches, |batch| batch.is_unfinished || batch.has_draft);
        ensure!(
            unfinished.is_empty(),
            Conflict,
            "{name} has unfinished batches in {bank_name}; wait for them, or run `muster batch cancel {unfinished}`"
        );
        session.remove_association(association).await?;
        Ok::<_, ProjectError>(session.commit().await?)
    })
    .await
}

/// Removes a bank that has no submitters and no banks within it.
pub async fn remove_bank(project: &Project, name: &str) -> Result<()> {
    let mut session = project.database.write().await?;
    session.lock_tree_members().await?;
    let tree = session.share_tree(false).await?;
    let id = find_bank(&tree, name)?;
    ensure!(id != BankId::ROOT, Conflict, "{name} is the top of the tree of shares, and cannot be removed");
    let child = tree.banks.values().find(|bank| bank.parent == Some(id)).map_or("", |bank| &bank.name);
    ensure!(
        child.is_empty(),
        Conflict,
        "the bank {child} is within {name}; remove it, or move it with `muster bank set {child} --parent BANK`"
    );
    let member = tree.associations.values().find(|member| member.bank == id).map_or("", |member| &member.submitter);
    ensure!(
        member.is_empty(),
        Conflict,
        "the submitter {member} is in {name}; take them out with `muster submitter remove {member} --bank {name}`"
    );
    session.remove_bank(id).await?;
    Ok(session.commit().await?)
}

fn check_retired(owner: &str, batches: &[BatchRemains]) -> Result<()> {
    ensure!(
        batches.iter().all(|batch| !batch.has_draft),
        Conflict,
        "tasks of {owner} are being submitted; try again when that has ended"
    );
    let kept = batch_ids(batches, |batch| !batch.is_retired);
    ensure!(
        kept.is_empty(),
        Conflict,
        "{owner} has batches that are not retired; fetch what is needed of them, then run `muster batch retire {kept}`"
    );
    Ok(())
}

/// Returns the ids of the first batches that pass the test, as the arguments of a command.
fn batch_ids(batches: &[BatchRemains], test: impl Fn(&BatchRemains) -> bool) -> String {
    let ids = batches.iter().filter(|batch| test(batch)).take(MAX_NAMED_BATCHES).map(|batch| batch.id.to_string());
    Vec::from_iter(ids).join(" ")
}
