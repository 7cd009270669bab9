//! A batch as its submitter sees it.

use super::plan::check_urgency;
use super::{Cause, InstanceCounts, failures, obstacles, troubles, why_waiting};
use crate::Project;
use anyhow::{Result, ensure};
use muster_db::{Batch, NEVER, Submitter};
use muster_protocol::BatchId;
use muster_protocol::words::counted;
use muster_scheduler::priority;
use muster_scheduler::resources::HIGHEST_URGENCY;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::fmt;
use utoipa::ToSchema;

const BATCHES_PER_PAGE: usize = 1000;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct BatchSummary {
    #[schema(value_type = i64)]
    pub id: BatchId,
    pub app: String,
    pub submitter: String,
    pub bank: String,
    pub urgency: u8,
    /// `running`, `done`, `failed` or `cancelled`.
    pub state: String,
    pub tasks: u64,
    pub validated: u64,
    pub failed: u64,
    pub purged: u64,
    pub retired: bool,
    pub create_time: i64,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct BatchDetails {
    #[serde(flatten)]
    pub summary: BatchSummary,
    pub results: InstanceCounts,
    /// At its pace so far. Null until a task has ended.
    pub seconds_left: Option<f64>,
    pub priority: i64,
    pub factors: Vec<PriorityFactor>,
    pub failures: Vec<Cause>,
    /// What the validator or assimilator cannot finish, as in `muster status`.
    pub troubles: Vec<Value>,
    /// Those and all else that will not pass by waiting alone, in words.
    pub obstacles: Vec<String>,
    /// All that is left of it is set aside.
    pub stuck: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct PriorityFactor {
    pub name: String,
    pub value: f64,
    pub weight: f64,
    pub product: f64,
}

/// Another's batch is told from none by nothing.
#[derive(Debug)]
pub struct NoSuchBatch(BatchId);

impl fmt::Display for NoSuchBatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "there is no batch {}; see `muster batch list`", self.0)
    }
}

impl std::error::Error for NoSuchBatch {}

pub async fn find_batch(project: &Project, who: &Submitter, id: BatchId) -> Result<Batch> {
    let batch = project.database.read().await?.batch(id).await?;
    Ok(batch.filter(|batch| who.operator || batch.submitter_id == who.id).ok_or(NoSuchBatch(id))?)
}

pub async fn list_batches(project: &Project, who: &Submitter, after: BatchId) -> Result<Vec<BatchSummary>> {
    let batches =
        project.database.read().await?.batches((!who.operator).then_some(who.id), after, BATCHES_PER_PAGE).await?;
    Ok(batches.iter().map(BatchSummary::from).collect())
}

pub async fn set_urgency(project: &Project, who: &Submitter, batch: &Batch, urgency: u8) -> Result<()> {
    ensure!(urgency <= HIGHEST_URGENCY, "--urgency must be from 0 to {HIGHEST_URGENCY}");
    check_urgency(who, urgency)?;
    let mut session = project.database.write().await?;
    session.set_urgency(batch.id, urgency).await?;
    Ok(session.commit().await?)
}

pub async fn batch_details(project: &Project, batch: &Batch) -> Result<BatchDetails> {
    let (mut session, sharing, now) = (project.database.snapshot().await?, project.config().sharing, crate::now());
    let results = InstanceCounts::of(session.count_instances(None, Some(batch.id)).await?);
    let (tree, pace) = (session.tree(false).await?, session.pace(batch.id).await?);
    let held_up = session.troubles_by_cause(None, Some(batch.id), troubles::KINDS).await?;
    let held = session.apps().await?.values().find(|app| app.name == batch.app).and_then(super::held::line);
    drop(session);
    let factors = batch.terms.factors(&tree, &tree.factors(now, &sharing), &sharing, now);
    let mut lines: Vec<_> = held_up.iter().map(|(trouble, count)| troubles::line(trouble, *count)).collect();
    lines.extend(held.filter(|_| batch.assimilated < batch.tasks));
    // While the admin's files are broken, the server goes by others than these.
    if (results.unsent > 0 || batch.broadcasts) && project.check_files().is_ok() {
        lines.extend(obstacles(project, &why_waiting(project, batch.id).await?));
    }
    let (ended, set_aside) = (
        batch.validated + batch.failed,
        held_up.iter().filter(|it| it.0.retry_at == NEVER).map(|it| it.1).sum::<u64>(),
    );
    let started = pace.first_sent.filter(|_| ended > 0 && !batch.broadcasts);
    Ok(BatchDetails {
        summary: batch.into(),
        seconds_left: started
            .map(|start| (now.since(start).as_secs_f64() * (batch.tasks - ended) as f64 / ended as f64).round()),
        priority: priority(&factors),
        factors: factors
            .map(|it| PriorityFactor {
                name: it.name.into(),
                value: it.value,
                weight: it.weight,
                product: it.value * it.weight,
            })
            .into(),
        failures: failures::by_cause(project, batch.id).await?,
        troubles: held_up.iter().map(troubles::to_json).collect(),
        obstacles: lines,
        stuck: !batch.broadcasts
            && set_aside > 0
            && set_aside + batch.assimilated >= batch.tasks
            && results.unsent + results.in_progress == 0,
        results,
    })
}

impl From<&Batch> for BatchSummary {
    fn from(batch: &Batch) -> BatchSummary {
        let state = match batch {
            Batch { cancelled: true, .. } => "cancelled",
            Batch { broadcasts: true, .. } | Batch { awaits_jobs: true, tasks: 0, retired: false, .. } => "running",
            Batch { tasks, assimilated, .. } if assimilated < tasks => "running",
            Batch { failed: 1.., .. } => "failed",
            _ => "done",
        };
        let Batch { id, app, submitter, bank, terms, tasks, validated, failed, purged, retired, created_at, .. } =
            batch.clone();
        let (state, urgency, create_time) = (state.into(), terms.urgency, created_at.unix_seconds());
        BatchSummary {
            id,
            app,
            submitter,
            bank,
            urgency,
            state,
            tasks,
            validated,
            failed,
            purged,
            retired,
            create_time,
        }
    }
}

impl fmt::Display for BatchSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let BatchSummary { id, app, state, tasks, validated, failed, .. } = self;
        write!(
            f,
            "Batch {id} of {app}, {state}: {validated} of {} validated, {failed} failed.",
            counted(*tasks, "task")
        )
    }
}
