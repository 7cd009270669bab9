//! Stores *trials*: the records of a batch's or a version's first results, which pause it if they are all bad. A
//! healthy batch needs no extra statement, because the update of its counts returns its trial.

use crate::driver::{Json, Row, RowSet, params};
use crate::{Result, Session};
use muster_protocol::{AppId, BatchId, HostId, VersionId};
use muster_scheduler::Pauses;
use muster_validator::{BatchTrial, Observation, Pause, TrialContext, VersionTrial};
use std::collections::{BTreeMap, BTreeSet};

pub(crate) type Observations = BTreeMap<BatchId, Vec<Observation>>;

struct BatchObservation<'a> {
    observation: &'a Observation,
    batch: BatchId,
    /// Whether any job of the batch has been validated.
    has_answers: bool,
}

/// Returns the hosts of a pause, which is the only part that affects scheduling.
fn scope(pause: &Pause) -> &[HostId] {
    &pause.hosts
}

impl Session {
    /// Applies observations to the trials. `batches` are locked rows with the columns `id`, `validated` and `trial`.
    /// `is_trusted` means that all hosts belong to the project. Returns whether any pause was set or lifted.
    pub(crate) async fn store_observations(
        &mut self,
        batches: &[Row],
        observations: &Observations,
        is_trusted: bool,
    ) -> Result<bool> {
        let mut pauses_changed = false;
        let mut of_unproven_versions = BTreeMap::<_, Vec<_>>::new();
        for row in batches {
            let batch = row.get("id")?;
            let Some(observed) = observations.get(&batch) else { continue };
            let before: BatchTrial = row.json("trial")?;
            let has_answers = row.get::<i64>("validated")? > 0;
            let mut trial = before.clone();
            for observation in observed {
                if !before.has_succeeded(observation.version) {
                    let of_version = of_unproven_versions.entry(observation.version).or_default();
                    of_version.push(BatchObservation { observation, batch, has_answers });
                }
                trial.record(observation, is_trusted);
            }
            if trial != before {
                let mut context = self.trial_context(trial.suspect_hosts(), is_trusted).await?;
                let find = "SELECT versions.id, number FROM given CROSS JOIN versions WHERE versions.id = given.id";
                for row in self.query_set(find, RowSet::of_ids(&trial.versions())).await? {
                    context.version_numbers.insert(row.get("id")?, row.get("number")?);
                }
                trial.update_pauses(&context);
                self.store_batch_trial(batch, &trial).await?;
                let old = before.pauses();
                let new = trial.pauses();
                let old_scopes = old.iter().map(|(version, pause)| (version, scope(pause)));
                let new_scopes = new.iter().map(|(version, pause)| (version, scope(pause)));
                pauses_changed |= !old_scopes.eq(new_scopes);
            }
        }
        for (version, observed) in of_unproven_versions {
            let lock = self.dialect().lock("SELECT trial FROM versions WHERE id = $1", "versions");
            let Some(row) = self.query_one(&lock, params![version]).await? else { continue };
            let before: VersionTrial = row.json("trial")?;
            let mut trial = before.clone();
            for BatchObservation { observation, batch, has_answers } in observed {
                trial.record(observation, batch, has_answers, is_trusted);
            }
            if trial != before {
                trial.update_pause(&self.trial_context(trial.suspect_hosts(), is_trusted).await?);
                self.store_version_trial(version, &trial).await?;
                pauses_changed |= before.pause.as_ref().map(scope) != trial.pause.as_ref().map(scope);
            }
        }
        Ok(pauses_changed)
    }

    async fn trial_context(&mut self, hosts: BTreeSet<HostId>, is_trusted: bool) -> Result<TrialContext> {
        let find = "SELECT hosts.id, computer FROM given CROSS JOIN hosts WHERE hosts.id = given.id AND computer <> 0";
        let mut context = TrialContext { is_trusted, ..TrialContext::default() };
        for row in self.query_set(find, RowSet::of_ids(&Vec::from_iter(hosts))).await? {
            context.computers.insert(row.get("id")?, row.get("computer")?);
        }
        Ok(context)
    }

    async fn store_batch_trial(&mut self, batch: BatchId, trial: &BatchTrial) -> Result<()> {
        let update = "UPDATE batches SET trial = $2, paused = $3 WHERE id = $1";
        self.execute(update, params![batch, Json(trial), !trial.pauses().is_empty()]).await
    }

    async fn store_version_trial(&mut self, version: VersionId, trial: &VersionTrial) -> Result<()> {
        let update = "UPDATE versions SET trial = $2, paused = $3 WHERE id = $1";
        self.execute(update, params![version, Json(trial), trial.pause.is_some()]).await
    }

    pub async fn batch_trial(&mut self, batch: BatchId) -> Result<BatchTrial> {
        let lock = self.dialect().lock("SELECT trial FROM batches WHERE id = $1", "batches");
        self.query_row(&lock, params![batch]).await?.json("trial")
    }

    /// Lifts the batches' pauses, and forgets their bad results, because their program or validator has changed.
    pub async fn reset_trials(&mut self, batches: &[BatchId]) -> Result<()> {
        for &batch in batches {
            let mut trial = self.batch_trial(batch).await?;
            trial.reset();
            self.store_batch_trial(batch, &trial).await?;
        }
        if batches.is_empty() { Ok(()) } else { self.bump_queues_revision().await }
    }

    /// Lifts a batch's pauses, and those of its app's versions. Returns whether there were any.
    pub async fn resume_batch(&mut self, batch: BatchId) -> Result<bool> {
        let mut trial = self.batch_trial(batch).await?;
        let mut was_paused = !trial.pauses().is_empty();
        trial.resume();
        self.store_batch_trial(batch, &trial).await?;
        let select =
            "SELECT id, trial FROM versions WHERE paused AND app_id = (SELECT app_id FROM batches WHERE id = $1)
            ORDER BY id";
        let lock = self.dialect().lock(select, "versions");
        for row in self.query(&lock, params![batch]).await? {
            let mut trial: VersionTrial = row.json("trial")?;
            trial.resume();
            self.store_version_trial(row.get("id")?, &trial).await?;
            was_paused = true;
        }
        self.bump_queues_revision().await.map(|()| was_paused)
    }

    /// Returns the app's paused batches that are neither cancelled nor retired, nor of a bank that their submitter
    /// has left.
    pub async fn paused_batches(&mut self, app: AppId) -> Result<Vec<BatchId>> {
        let find = "SELECT id FROM batches WHERE paused AND app_id = $1 AND NOT cancelled AND NOT retired
            AND association_id NOT IN (SELECT id FROM associations WHERE removed) ORDER BY id + 0";
        self.query(find, params![app]).await?.iter().map(|row| row.get("id")).collect()
    }

    /// Reads the pauses of all versions, those of `batches`, and the batches that their submitters have paused.
    pub(crate) async fn pauses(&mut self, batches: &[BatchId]) -> Result<Pauses> {
        let mut pauses = Pauses::default();
        let find = "SELECT batches.id, trial FROM given CROSS JOIN batches WHERE batches.id = given.id";
        for row in self.query_set(find, RowSet::of_ids(batches)).await? {
            pauses.in_batches.insert(row.get("id")?, row.json::<BatchTrial>("trial")?.pauses());
        }
        let find = "SELECT id, trial FROM versions WHERE paused
            UNION ALL SELECT id, NULL FROM batches WHERE suspended AND NOT retired";
        for row in self.query(find, params![]).await? {
            if row.optional::<String>("trial")?.is_none() {
                pauses.suspended.insert(row.get("id")?);
                continue;
            }
            let version = row.get("id")?;
            pauses.everywhere.extend(row.json::<VersionTrial>("trial")?.pause.map(|pause| (version, pause)));
        }
        Ok(pauses)
    }
}
