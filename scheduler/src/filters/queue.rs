//! Decides whether a host may have a queue's jobs at all, whatever the app version.

use crate::refusal::require;
use crate::request::{RequestInputs, RequestState};
use crate::resources::HELD_URGENCY;
use crate::versions::VersionCache;
use crate::{Queue, Refusal};
use muster_model::App;
use muster_validator::HostClass;

type Filter = fn(&QueueCheck<'_>) -> Result<(), Refusal>;

const FILTERS: &[Filter] = &[
    host_class_matches,
    app_not_deprecated,
    app_not_held,
    batch_not_held,
    shared_inputs_intact,
    target_includes_host,
    user_takes_any_jobs,
    batch_is_for_user,
    beta_app_allowed,
    keywords_allowed,
    turnaround_is_low_enough,
    app_is_selected,
    anonymous_platform_allowed,
    redundancy_class_matches,
];

/// What a queue filter may read.
struct QueueCheck<'a> {
    inputs: &'a RequestInputs<'a>,
    app: &'a App,
    queue: &'a Queue,
    /// The host's class. It is worked out only if the queue asks for one.
    host_class: Option<HostClass>,
}

impl QueueCheck<'_> {
    fn is_targeted(&self) -> bool {
        self.queue.attributes.target.is_some()
    }
}

pub(crate) fn check(
    inputs: &RequestInputs<'_>,
    state: &RequestState,
    versions: &mut VersionCache,
    app: &App,
    queue: &Queue,
) -> Result<(), Refusal> {
    let host_class = queue.attributes.host_class.as_ref().and_then(|_| versions.host_class(inputs, state, app, queue));
    let check = QueueCheck { inputs, app, queue, host_class };
    FILTERS.iter().try_for_each(|filter| filter(&check))
}

fn host_class_matches(check: &QueueCheck<'_>) -> Result<(), Refusal> {
    require(check.host_class == check.queue.attributes.host_class, Refusal::OtherHostClass)
}

fn app_not_deprecated(check: &QueueCheck<'_>) -> Result<(), Refusal> {
    require(!check.app.settings.deprecated, Refusal::AppDeprecated)
}

fn app_not_held(check: &QueueCheck<'_>) -> Result<(), Refusal> {
    require(check.app.processing.held.is_none(), Refusal::AppHeld)
}

fn batch_not_held(check: &QueueCheck<'_>) -> Result<(), Refusal> {
    let QueueCheck { inputs, queue, .. } = *check;
    require(inputs.round.catalog.queues.priority_inputs_of(queue).urgency != HELD_URGENCY, Refusal::BatchHeld)
}

fn shared_inputs_intact(check: &QueueCheck<'_>) -> Result<(), Refusal> {
    let QueueCheck { inputs, queue, .. } = *check;
    inputs.round.catalog.check_files(&queue.layout.inputs)
}

fn target_includes_host(check: &QueueCheck<'_>) -> Result<(), Refusal> {
    let QueueCheck { inputs, queue, .. } = *check;
    let Some(target) = queue.attributes.target else { return Ok(()) };
    require(inputs.targets().any(|own| own == target), Refusal::OthersJobs)?;
    let options = &inputs.config().dispatch;
    match queue.attributes.broadcast {
        Some(_) => require(options.broadcast, Refusal::AssignmentOff { option: "enable_assignment_multi" }),
        None => require(options.targeted, Refusal::AssignmentOff { option: "enable_assignment" }),
    }
}

fn user_takes_any_jobs(check: &QueueCheck<'_>) -> Result<(), Refusal> {
    require(check.is_targeted() || !check.inputs.caller.user.settings.own_jobs_only, Refusal::OwnJobsOnly)
}

fn batch_is_for_user(check: &QueueCheck<'_>) -> Result<(), Refusal> {
    let QueueCheck { inputs, queue, .. } = *check;
    let is_for_user = !inputs.config().dispatch.batch_id_is_user_id || queue.batch.0 == inputs.caller.user.id.0;
    require(check.is_targeted() || is_for_user, Refusal::OthersJobs)
}

fn beta_app_allowed(check: &QueueCheck<'_>) -> Result<(), Refusal> {
    let QueueCheck { inputs, app, .. } = *check;
    require(check.is_targeted() || !app.settings.beta || inputs.effective_host.preferences.beta, Refusal::Beta)
}

fn keywords_allowed(check: &QueueCheck<'_>) -> Result<(), Refusal> {
    let QueueCheck { inputs, queue, .. } = *check;
    let applies = !check.is_targeted() && inputs.config().dispatch.keywords;
    let refused = queue.attributes.keywords.iter().find(|id| applies && inputs.effective_host.keywords.no.contains(id));
    refused.map_or(Ok(()), |&id| Err(Refusal::Keyword { id }))
}

fn turnaround_is_low_enough(check: &QueueCheck<'_>) -> Result<(), Refusal> {
    let QueueCheck { inputs, app, queue, .. } = *check;
    let needs_low = !check.is_targeted() && inputs.is_accelerated(app, queue);
    require(!needs_low || inputs.caller.host.settings.low_turnaround, Refusal::SlowTurnaround)
}

fn app_is_selected(check: &QueueCheck<'_>) -> Result<(), Refusal> {
    let QueueCheck { inputs, app, .. } = *check;
    let preferences = &inputs.effective_host.preferences;
    require(preferences.prefers(app.id) || preferences.allow_other_apps, Refusal::NotSelected)
}

fn anonymous_platform_allowed(check: &QueueCheck<'_>) -> Result<(), Refusal> {
    let QueueCheck { inputs, app, queue, .. } = *check;
    let binds_version = app.settings.homogeneous_app_version || queue.lane.version.is_some();
    require(!(binds_version && inputs.effective_host.anonymous), Refusal::AnonymousPlatformNotAllowed)
}

fn redundancy_class_matches(check: &QueueCheck<'_>) -> Result<(), Refusal> {
    let QueueCheck { inputs, app, queue, .. } = *check;
    let classes = inputs.redundancy_class(app)?.zip(queue.lane.class);
    require(classes.is_none_or(|(of_host, of_job)| of_host == of_job), Refusal::OtherRedundancyClass)
}
