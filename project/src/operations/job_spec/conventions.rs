//! Lists every way in which `submit` and BOINC's tools resolve a job differently.

use muster_model::App;
use muster_validator::InstanceLimits;

pub(in crate::operations) struct Conventions {
    /// Whether a template's value is adjusted or dropped where it would conflict with another option that was given.
    pub(super) template_yields: bool,
    /// Whether a given credit of 0, and a size class given for an app without classes, count as not given. In a
    /// template they always do.
    pub(super) ignores_void_options: bool,
    /// Whether the values are checked against a template's bounds and each other, with errors in BOINC's words.
    pub(super) checks_as_template: bool,
    /// Whether adaptive replication also applies to a job that asks for one instance.
    pub(super) one_replica_is_adaptive: bool,
    /// Whether clients may delay their reports, unless the template has `<report_immediately/>`.
    pub(super) allows_late_reports: bool,
    pub(super) default_quorum: fn(&App) -> u32,
    /// Returns the default limits for a number of replicas.
    pub(super) default_limits: fn(u32) -> InstanceLimits,
    pub(super) default_fpops_bound: Option<f64>,
    /// Tells the submitter how to ask for a single instance.
    pub(super) single_instance_hint: &'static str,
}

impl Conventions {
    pub(in crate::operations) const SUBMIT: Conventions = Conventions {
        template_yields: true,
        ignores_void_options: false,
        checks_as_template: false,
        one_replica_is_adaptive: false,
        allows_late_reports: false,
        default_quorum: |app| app.quorum,
        default_limits: InstanceLimits::with_retries,
        default_fpops_bound: None,
        single_instance_hint: "add `quorum` 1",
    };

    /// The conventions of `create_work` and of the remote submission RPCs.
    pub(in crate::operations) const BOINC: Conventions = Conventions {
        template_yields: false,
        ignores_void_options: true,
        checks_as_template: true,
        one_replica_is_adaptive: true,
        allows_late_reports: true,
        default_quorum: |_| 1,
        default_limits: |_| InstanceLimits { max_errors: 1, max_successes: 1, max_instances: 1 },
        default_fpops_bound: Some(8.64e13),
        single_instance_hint: "set min_quorum and target_nresults to 1",
    };
}
