//! Turns what a submitter gave into the settings of a job, for every way of submitting.
//!
//! `submit` and `create_work` each build a [`JobSpec`], call [`JobSpec::resolve`] with their own [`Conventions`], and
//! store the [`ResolvedJob`]. An option that sets something about a job is a field of `JobSpec`, and gets its default
//! and its checks in `resolve`. An option that decides which jobs there are, or when they start, belongs to the caller.

mod conventions;
mod layout;
mod parameters;
mod resolve;

pub(super) use conventions::Conventions;
pub(super) use layout::FileOptions;
pub use layout::template_layout;

use muster_config::templates::{JobParameters, OutputTemplate};
use muster_db::SubmissionSpec;
use muster_model::App;
use muster_protocol::files::Layout;
use muster_scheduler::resources::DEFAULT_URGENCY;
use muster_validator::{Cost, InstanceLimits, JobAttributes};

// These are BOINC's defaults.
pub const DEFAULT_FPOPS: f64 = 3.6e12;
const DEFAULT_MEMORY_BYTES: u64 = 500_000_000;
pub(super) const DEFAULT_DISK_BYTES: u64 = 1_000_000_000;
pub(super) const DEFAULT_DEADLINE_SECONDS: u64 = 7 * 86_400;

/// The size limit of an output that no template describes.
pub(super) const DEFAULT_MAX_OUTPUT_BYTES: u64 = 100 << 20;
/// The longest deadline that `submit` gives.
pub(super) const MAX_DEADLINE_SECONDS: u64 = 365 * 86_400;
/// The cap on a job's `fpops_bound`. Templates use all sorts of larger numbers to mean "no bound".
pub const MAX_FPOPS_BOUND: f64 = 1e24;

/// What was given for a job, before any default applies.
#[derive(Default)]
pub(super) struct JobSpec<'a> {
    /// The values that override the template's.
    pub(super) overrides: JobParameters,
    pub(super) template: JobParameters,
    /// The values that the template's override.
    pub(super) fallbacks: JobParameters,
    pub(super) output_template: Option<&'a OutputTemplate>,
    pub(super) files: FileOptions<'a>,
    /// The attributes that neither a template nor a default affects. The resolver fills in the others.
    pub(super) attributes: JobAttributes,
}

/// The complete settings of a job, except for its arguments and inputs.
#[derive(Clone)]
pub(super) struct ResolvedJob {
    /// The values that the submitter or the template stated, without any default.
    pub(super) stated: JobParameters,
    pub(super) quorum: u32,
    pub(super) replicas: u32,
    pub(super) limits: InstanceLimits,
    pub(super) cost: Cost,
    pub(super) attributes: JobAttributes,
    pub(super) layout: Layout,
}

impl ResolvedJob {
    /// Returns the specification for a draft of `jobs` such jobs.
    pub(super) fn into_draft_spec(self, app: &App, jobs: u64) -> SubmissionSpec {
        let ResolvedJob { quorum, replicas, limits, cost, attributes, layout, .. } = self;
        SubmissionSpec {
            app: app.id,
            app_name: app.name.clone(),
            jobs,
            urgency: DEFAULT_URGENCY,
            batch_name: None,
            first_task: 0,
            quorum,
            replicas,
            limits,
            cost,
            layout,
            attributes,
        }
    }
}
