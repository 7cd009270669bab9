//! Runs a request through the real scheduling code on a snapshot, and keeps the reasons for the decisions.

use crate::Project;
use crate::error::ProjectError::NotFound;
use crate::error::{Context, Result};
use crate::scheduling::{decide, simulate_idle_requests};
use muster_db::Session;
use muster_model::{App, ProjectConfig, User};
use muster_protocol::request::SchedulerRequest;
use muster_protocol::text::counted;
use muster_protocol::{AppId, HostId, Time, UserId};
use muster_scheduler::{
    Assessment, Catalog, Queue, RequestContext, RequestOutcome, RoundContext, SchedulerCaller, VersionAssessor,
    VersionVerdict,
};
use muster_validator::JobTarget;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Stand in for the ids of a host and a user that the project does not know.
const UNKNOWN_HOST: HostId = HostId(0);
const UNKNOWN_USER: UserId = UserId(0);

pub struct Explanation<'a> {
    /// `None` if the request comes from a host that the project does not know.
    pub host: Option<HostId>,
    pub catalog: Catalog,
    pub queues: Vec<(Arc<Queue>, Assessment)>,
    pub outcome: RequestOutcome,
    project: &'a Project,
    project_config: Arc<ProjectConfig>,
    now: Time,
    request: SchedulerRequest,
    caller: SchedulerCaller,
    assessor: VersionAssessor,
}

impl Explanation<'_> {
    /// Works out the verdict on each version for one queue.
    pub fn versions(&self, queue: &Queue) -> Vec<VersionVerdict> {
        let round = RoundContext { now: self.now, ..self.project.round_context(&self.project_config, &self.catalog) };
        self.assessor.assess(round, &self.request, &self.caller, queue)
    }
}

/// Explains what the host would be sent if all its devices were idle.
pub async fn explain_host(project: &Project, id: HostId) -> Result<Explanation<'_>> {
    let mut session = project.database.snapshot().await?;
    let known = session.known_host(id).await?;
    let asking = simulate_idle_requests(&mut session, known.into_iter().collect()).await?.pop();
    let (request, caller) = asking.ok_or_else(|| NotFound(format!("there is no host {id}; see `muster host list`")))?;
    explain(project, &mut session, request, caller).await
}

/// Explains what the request would be sent. A request with an unknown account key is treated as coming from a new user.
pub async fn explain_request(project: &Project, mut request: SchedulerRequest) -> Result<Explanation<'_>> {
    let mut session = project.database.snapshot().await?;
    let now = crate::now();
    let digest = project.keys.digest(&request.account_key);
    let user = session.users_by_key(&[&digest]).await?.remove(&digest);
    if user.is_none() {
        request.code_sign_key = None;
        request.held = None;
    }
    let user = user.unwrap_or_else(|| User {
        id: UNKNOWN_USER,
        name: String::new(),
        email: String::new(),
        cross_project_id: String::new(),
        team: None,
        settings: Default::default(),
        created_at: now,
        credit: Default::default(),
    });
    let known = session.known_host(request.host_id.unwrap_or(UNKNOWN_HOST)).await?;
    let caller = match known.filter(|known| known.host.user == user.id) {
        Some(known) => {
            SchedulerCaller { previous_contact: None, ..SchedulerCaller::known(&request, user, &known.host, now) }
        }
        None => SchedulerCaller::new(&request, user, UNKNOWN_HOST, now),
    };
    explain(project, &mut session, request, caller).await
}

async fn explain<'a>(
    project: &'a Project,
    session: &mut Session,
    request: SchedulerRequest,
    caller: SchedulerCaller,
) -> Result<Explanation<'a>> {
    project.check_config_files()?;
    let project_config = project.project_config();
    let catalog = session.catalog().await?;
    let mut queues = Vec::new();
    let mut assessor = None;
    let assess = |context: &mut RequestContext<'_>| {
        assessor = Some(context.version_assessor());
        queues.extend(catalog.queues.all().into_iter().map(|queue| (queue.clone(), context.assess(queue))))
    };
    let round = project.round_context(&project_config, &catalog);
    let (_, mut outcome) = decide(session, round, &[(&request, &caller)], &mut rand::make_rng(), assess).await?;
    let host = Some(caller.host.id).filter(|&id| id != UNKNOWN_HOST);
    let mut outcome = outcome.pop().unwrap_or_default();
    for (queue, assessment) in &mut queues {
        if let Some(refusal) = outcome.history_refusals.remove(&queue.id) {
            assessment.verdict = Err(refusal);
        }
    }
    let now = round.now;
    let assessor = assessor.context("the request was not inspected")?;
    Ok(Explanation { host, catalog, queues, outcome, project, project_config, now, request, caller, assessor })
}

/// Returns a label that distinguishes the queue from the other queues of its batch.
pub fn queue_label(apps: &BTreeMap<AppId, App>, queue: &Queue) -> String {
    let app = apps.get(&queue.app);
    let committed = app.and_then(|app| app.versions.iter().find(|version| Some(version.id) == queue.lane.version));
    let attributes = &queue.attributes;
    let lane = queue.lane;
    let target = attributes.target.map(|target| match target {
        JobTarget::Everyone => "for every host".into(),
        JobTarget::Host(id) => format!("for host {id}"),
        JobTarget::User(id) => format!("for user {id}"),
        JobTarget::Team(id) => format!("for team {id}"),
    });
    let parts = [
        Some(
            match (lane.requeued, attributes.has_parents) {
                (_, true) => "released tasks",
                (true, _) => "further instances",
                _ => "new tasks",
            }
            .to_owned(),
        ),
        target,
        (queue.priority() != 0).then(|| format!("priority {}", queue.priority())),
        attributes.pinned_version.map(|number| format!("pinned to {number}")),
        committed.map(|version| format!("bound to {} {}", version.number, version.plan_class).trim_end().into()),
        lane.class.map(|class| format!("bound to redundancy class {class}")),
        app.zip(lane.kind).map(|(app, kind)| format!("preferably for {}", app.kind_name(Some(kind)))),
        attributes.size_class.map(|class| format!("size class {class}")),
        (!attributes.keywords.is_empty()).then(|| counted(attributes.keywords.len() as u64, "keyword")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
