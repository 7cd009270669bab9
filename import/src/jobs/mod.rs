//! Imports BOINC's workunits and results as jobs and instances, with the same ids and names.

mod outputs;
mod results;
mod state;
mod workunits;

use super::hosts::{VersionIndex, erased_host};
use crate::accounts::deleted_user;
use crate::importer::Importer;
use anyhow::Result;
use muster_db::import::{BoincRow, ImportedInstance, ImportedJob};
use muster_db::{CreditHolder, Session};
use muster_model::App;
use muster_protocol::{AppId, AssociationId, BatchId, HostId, InstanceKey, JobId, Time, UserId};
use muster_validator::credit::CreditTotals;
use results::{BoincResult, ResultReader};
use state::JobStateImporter;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use workunits::BoincWorkunit;

/// Pages are small because one of BOINC's result rows may hold 200 KB of text.
const WORKUNITS_PER_PAGE: usize = 250;

/// The batch that receives the jobs with one app and one BOINC batch number.
#[derive(Clone, Copy)]
struct Placement {
    batch: BatchId,
    /// The submitter's association, which the usage is charged to. Set only if the batch was submitted remotely.
    payer: Option<AssociationId>,
    is_retired: bool,
}

impl Importer<'_> {
    pub(super) async fn import_jobs(&mut self) -> Result<()> {
        let mut session = self.project.database.snapshot().await?;
        let apps = session.apps().await?;
        let core_cap = session.speeds().await?.core_cap();
        drop(session);
        let reader = ResultReader { versions: VersionIndex::new(&apps, &self.project.project_config()), core_cap };
        while let Some(rows) = self.next_page("workunit", WORKUNITS_PER_PAGE).await? {
            let mut workunits = self.read_workunits(rows, &apps, &reader).await?;
            self.find_outputs(&mut workunits, &apps).await?;
            let mut session = self.project.database.write().await?;
            add_placeholder_rows(&mut session, &mut workunits).await?;
            self.store_workunits(&mut session, workunits, &apps).await?;
            self.commit(session).await?;
        }
        Ok(())
    }

    async fn store_workunits(
        &mut self,
        session: &mut Session,
        workunits: Vec<BoincWorkunit>,
        apps: &BTreeMap<AppId, App>,
    ) -> Result<()> {
        let now = muster_project::now();
        let config = self.project.config();
        let mut placements = HashMap::new();
        let mut new = Vec::new();
        for workunit in &workunits {
            let key @ (app, number) = (workunit.spec.app, workunit.row.integer("batch"));
            let placement = match placements.get(&key) {
                Some(&known) => known,
                None => find_or_create_batch(session, &apps[&app], number, now).await?,
            };
            placements.insert(key, placement);
            let mut spec = workunit.spec.clone();
            let attributes = Arc::make_mut(&mut spec.attributes);
            attributes.association = placement.payer.filter(|&payer| payer != AssociationId::PROJECT);
            attributes.kept_until_retired = placement.payer.is_some();
            attributes.boinc_batch = Some(number);
            spec.batch = placement.batch;
            new.push(ImportedJob { id: JobId(workunit.row.id()), spec });
        }
        let mut jobs = session.begin_imported_jobs(&new, now).await?;

        let results = || workunits.iter().flat_map(BoincWorkunit::results_with_job);
        let key = |job, result: &BoincResult| InstanceKey { job, number: result.instance.number };
        let teams = results().map(|(_, result)| result.row.integer("teamid"));
        let teams = session.ids_among(CreditHolder::Team, teams.collect()).await?;
        let mut entries = Vec::new();
        for (job, workunit) in jobs.iter_mut().zip(&workunits) {
            let is_retired = placements[&(job.app, workunit.row.integer("batch"))].is_retired;
            let changes = &mut self.journal.changes;
            JobStateImporter { workunit, app: &apps[&job.app], is_retired, config: &config, now, changes }.apply(job);
            entries.extend(workunit.results.iter().filter_map(|result| result.ledger_entry(job, &teams)));
        }
        let instance = |(job, result): (_, &BoincResult)| ImportedInstance {
            key: key(job, result),
            id: result.row.id(),
            awaited_outputs: result.awaited_outputs(),
        };
        session.store_imported_jobs(&jobs, &Vec::from_iter(results().map(instance)), &entries, &config, now).await?;

        let logs =
            results().map(|(job, result)| (key(job, result), result.stderr())).filter(|(_, text)| !text.is_empty());
        session.store_logs(&Vec::from_iter(&Vec::from_iter(logs))).await?;
        let mut outputs = Vec::new();
        for (job, result) in results() {
            for output in &result.outputs {
                let Some(stored) = &output.stored else { continue };
                outputs.push(((key(job, result), output.position), stored));
            }
        }
        let batches: HashMap<_, _> = jobs.iter().map(|job| (job.id, job.batch)).collect();
        for ((instance, position), output) in &outputs {
            session.count_output(batches[&instance.job], *position, None, output);
        }
        session.store_outputs(&outputs).await?;
        let deletable: BTreeSet<_> =
            workunits.iter().flat_map(|workunit| &workunit.deletable_inputs).map(String::as_str).collect();
        Ok(session.release_names(&Vec::from_iter(deletable)).await?)
    }
}

async fn find_or_create_batch(session: &mut Session, app: &App, number: i64, now: Time) -> Result<Placement> {
    Ok(match session.batch(BatchId(number)).await?.filter(|batch| batch.name.is_some() && batch.app == app.name) {
        Some(named) => {
            Placement { batch: named.id, payer: Some(named.priority_inputs.association), is_retired: named.retired }
        }
        None => {
            let batch = session.numbered_batch(app.id, number, AssociationId::PROJECT, now).await?;
            Placement { batch, payer: None, is_retired: false }
        }
    })
}

/// Adds an empty row, like an erased one, for each missing host and user. BOINC lets them be deleted while instances
/// still refer to them.
async fn add_placeholder_rows(session: &mut Session, workunits: &mut [BoincWorkunit]) -> Result<()> {
    let results = workunits.iter_mut().flat_map(|workunit| &mut workunit.results);
    let mut assignments = Vec::from_iter(results.filter_map(|result| result.instance.assignment.as_mut()));
    let hosts = BTreeSet::from_iter(assignments.iter().map(|assignment| assignment.host));
    let mut owners = session.owners_of(&Vec::from_iter(hosts)).await?;
    let mut missing = BTreeMap::new();
    for assignment in &mut assignments {
        let named = if assignment.host == HostId(0) { UserId(0) } else { assignment.user };
        assignment.user =
            *owners.entry(assignment.host).or_insert_with(|| *missing.entry(assignment.host).or_insert(named));
    }
    let wanted = BTreeSet::from_iter(missing.values().map(|user| user.0));
    let gone = &wanted - &session.ids_among(CreditHolder::User, wanted.clone()).await?;
    let users = Vec::from_iter(gone.iter().map(|&id| deleted_user(UserId(id), Time(0), CreditTotals::default())));
    let hosts =
        Vec::from_iter(missing.iter().map(|(&id, &user)| erased_host(id, user, Time(0), CreditTotals::default())));
    if let Some(last) = missing.keys().last() {
        session.import_users(&users).await?;
        session.import_hosts(&hosts).await?;
        session.skip_ids("users", gone.last().copied().unwrap_or(0)).await?;
        session.skip_ids("hosts", last.0).await?;
    }
    Ok(())
}

/// Whether BOINC has deleted the row's files: its state is `FILE_DELETE_DONE`.
fn is_deleted(row: &BoincRow) -> bool {
    row.integer("file_delete_state") == 2
}
