//! Goes through the active hosts for a request's submissions, which may be a thousand. They share the catalog and the
//! first hosts, and those with the same requirements share one survey.

use super::survey::ResolvedRequest;
use crate::Project;
use crate::error::Result;
use crate::operations::active_hosts::{ActiveHosts, MAX_SAMPLED_HOSTS};
use muster_model::{App, Association};
use muster_protocol::request::SchedulerRequest;
use muster_protocol::{AssociationId, UserId};
use muster_scheduler::{Catalog, HostHistory, HostSurvey, QueueKey, RequestContext, SchedulerCaller};
use std::collections::HashMap;
use std::ops::RangeInclusive;

pub(super) struct Surveyor<'a> {
    pub(super) project: &'a Project,
    pub(super) catalog: Catalog,
    /// A survey stops at enough suitable hosts. With this, it first counts all hosts of the sample.
    counts_hosts: bool,
    /// The first page of the active hosts, in which most surveys end.
    first_hosts: Vec<(SchedulerRequest, SchedulerCaller)>,
    later_hosts: ActiveHosts<'a>,
    surveys: HashMap<Requirements, HostSurvey>,
}

/// Everything that a survey's outcome depends on.
#[derive(PartialEq, Eq, Hash)]
struct Requirements {
    queue: QueueKey,
    /// The jobs' ids, if a plan class has bounds on them.
    jobs: Option<RangeInclusive<i64>>,
    association: AssociationId,
    hosts_and_users: (u64, u32),
}

impl<'a> Surveyor<'a> {
    pub(super) async fn new(project: &'a Project, counts_hosts: bool) -> Result<Surveyor<'a>> {
        let catalog = project.database.snapshot().await?.catalog().await?;
        let mut later_hosts = ActiveHosts::all(project).await?;
        let first_hosts = later_hosts.next().await?.unwrap_or_default();
        Ok(Surveyor { project, catalog, counts_hosts, first_hosts, later_hosts, surveys: HashMap::new() })
    }

    pub(super) async fn survey(
        &mut self,
        app: &App,
        resolved: &ResolvedRequest,
        association: &Association,
    ) -> Result<HostSurvey> {
        let project = self.project;
        let queue = resolved.queue(project, 0).await?;
        let requirements = Requirements {
            queue: QueueKey::of(&queue),
            jobs: app.has_job_bounds(&project.project_config().classes).then(|| queue.jobs.clone()),
            association: queue.attributes.association(),
            hosts_and_users: resolved.hosts_and_users_needed(project),
        };
        if let Some(earlier) = self.surveys.get(&requirements) {
            return Ok(earlier.clone());
        }
        let mut survey = resolved.new_survey(project);
        let is_enough = |survey: &HostSurvey| {
            survey.matching_hosts > 0
                && survey.shortfall().is_none()
                && resolved.check_limits(association, survey).is_ok()
        };
        self.for_each_active_host(|context, user| {
            survey.add_host(user, context.evaluate_fit(app, &queue));
            (self.counts_hosts && survey.active_hosts < MAX_SAMPLED_HOSTS as u64) || !is_enough(&survey)
        })
        .await?;
        self.surveys.insert(requirements, survey.clone());
        Ok(survey)
    }

    /// Returns a warning if the survey was meant to count hosts, and may have left some out.
    pub(super) fn sample_warning(&self, survey: &HostSurvey) -> Option<String> {
        let examined = survey.active_hosts;
        (self.counts_hosts && examined >= MAX_SAMPLED_HOSTS as u64 && survey.shortfall().is_none())
            .then(|| format!("only {examined} active hosts were checked, so more may be able to run these tasks"))
    }

    /// Calls `inspect` for each active host, until it returns false.
    pub(super) async fn for_each_active_host(
        &self,
        mut inspect: impl FnMut(&mut RequestContext<'_>, UserId) -> bool,
    ) -> Result<()> {
        if self.first_hosts.is_empty() {
            return Ok(());
        }
        self.project.check_config_files()?;
        let project_config = self.project.project_config();
        let round = self.project.round_context(&project_config, &self.catalog);
        let mut visit = |(request, caller): &(SchedulerRequest, SchedulerCaller)| {
            let mut context = RequestContext::new(round, request, caller, HostHistory::default(), &mut rand::rng());
            inspect(&mut context, caller.user.id)
        };
        let mut hosts = self.later_hosts.clone();
        let mut wants_more = self.first_hosts.iter().all(&mut visit);
        while wants_more && let Some(page) = hosts.next().await? {
            wants_more = page.iter().all(&mut visit);
        }
        Ok(())
    }
}
