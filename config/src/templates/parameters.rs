//! The numeric parameters of a job, as given by a template, the flags of `create_work` or a remote submission.

use crate::options::OptionReader;

/// A job's numeric parameters. An absent value is taken from the next source, and finally from BOINC's default.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct JobParameters {
    pub fpops_estimate: Option<f64>,
    pub fpops_bound: Option<f64>,
    /// The memory bound, in bytes.
    pub memory: Option<f64>,
    /// The disk bound, in bytes.
    pub disk: Option<f64>,
    /// The bandwidth bound, in bytes per second.
    pub bandwidth: Option<f64>,
    /// BOINC's `delay_bound`.
    pub seconds_allowed: Option<f64>,
    pub credit: Option<f64>,
    pub quorum: Option<u32>,
    /// How many instances a job starts with; BOINC's `target_nresults`.
    pub replicas: Option<u32>,
    pub max_errors: Option<u32>,
    pub max_successes: Option<u32>,
    pub max_instances: Option<u32>,
    pub size_class: Option<u32>,
    /// BOINC's batch number.
    pub batch: Option<u32>,
}

const MAX_REPLICAS: u32 = 100;
const MAX_INSTANCES: u32 = 1_000_000;
const MAX_BYTES: f64 = 1e15;
const MAX_FPOPS: f64 = 1e24;
const MAX_DELAY_BOUND_SECONDS: f64 = 3650.0 * 86_400.0;
const MAX_CREDIT: f64 = 1e15;

impl JobParameters {
    pub(super) fn read(options: &mut OptionReader<'_, '_>) -> JobParameters {
        // In BOINC, a size class of -1 means that the job has none.
        let has_no_class = options.section.child("size_class").is_some_and(|it| it.text() == "-1");
        JobParameters {
            fpops_estimate: options.number("rsc_fpops_est", 1.0..=MAX_FPOPS),
            fpops_bound: options.number("rsc_fpops_bound", 1.0..=f64::MAX),
            memory: options.number("rsc_memory_bound", 0.0..=MAX_BYTES),
            disk: options.number("rsc_disk_bound", 1.0..=MAX_BYTES),
            bandwidth: options.number("rsc_bandwidth_bound", 0.0..=MAX_BYTES),
            seconds_allowed: options.number("delay_bound", 1.0..=MAX_DELAY_BOUND_SECONDS),
            credit: options.number("credit", 0.0..=MAX_CREDIT),
            quorum: options.count("min_quorum", 1..=MAX_REPLICAS),
            replicas: options.count("target_nresults", 1..=MAX_REPLICAS),
            max_errors: options.count("max_error_results", 1..=MAX_INSTANCES),
            max_successes: options.count("max_success_results", 1..=MAX_INSTANCES),
            max_instances: options.count("max_total_results", 1..=MAX_INSTANCES),
            size_class: match has_no_class {
                true => options.take("size_class").and(None),
                false => options.count("size_class", 0..=1000),
            },
            batch: options.count("batch", 0..=i32::MAX as u32),
        }
    }

    /// Returns these parameters, with absent values taken from `others`.
    pub fn or(self, others: JobParameters) -> JobParameters {
        JobParameters {
            fpops_estimate: self.fpops_estimate.or(others.fpops_estimate),
            fpops_bound: self.fpops_bound.or(others.fpops_bound),
            memory: self.memory.or(others.memory),
            disk: self.disk.or(others.disk),
            bandwidth: self.bandwidth.or(others.bandwidth),
            seconds_allowed: self.seconds_allowed.or(others.seconds_allowed),
            credit: self.credit.or(others.credit),
            quorum: self.quorum.or(others.quorum),
            replicas: self.replicas.or(others.replicas),
            max_errors: self.max_errors.or(others.max_errors),
            max_successes: self.max_successes.or(others.max_successes),
            max_instances: self.max_instances.or(others.max_instances),
            size_class: self.size_class.or(others.size_class),
            batch: self.batch.or(others.batch),
        }
    }

    /// Checks the parameters against each other and against a template's bounds, wherever they came from.
    pub fn check(&self) -> Result<(), String> {
        let count = |count: Option<u32>| count.map(f64::from);
        for (name, value, min, max) in [
            ("rsc_fpops_est", self.fpops_estimate, 1.0, MAX_FPOPS),
            ("rsc_fpops_bound", self.fpops_bound, 1.0, f64::MAX),
            ("rsc_memory_bound", self.memory, 0.0, MAX_BYTES),
            ("rsc_disk_bound", self.disk, 1.0, MAX_BYTES),
            ("rsc_bandwidth_bound", self.bandwidth, 0.0, MAX_BYTES),
            ("delay_bound", self.seconds_allowed, 1.0, MAX_DELAY_BOUND_SECONDS),
            ("credit", self.credit, 0.0, MAX_CREDIT),
            ("min_quorum", count(self.quorum), 1.0, MAX_REPLICAS.into()),
            ("target_nresults", count(self.replicas), 1.0, MAX_REPLICAS.into()),
            ("max_error_results", count(self.max_errors), 1.0, MAX_INSTANCES.into()),
            ("max_success_results", count(self.max_successes), 1.0, MAX_INSTANCES.into()),
            ("max_total_results", count(self.max_instances), 1.0, MAX_INSTANCES.into()),
        ] {
            if let Some(value) = value.filter(|value| !(min..=max).contains(value)) {
                return Err(format!("{name} cannot be {value:?}; give a number from {min} to {max:e}"));
            }
        }
        self.contradiction().map_or(Ok(()), |(problem, fix)| Err(format!("{problem}; {fix}")))
    }

    /// Returns any contradiction among the parameters that are present, with its fix.
    pub(super) fn contradiction(&self) -> Option<(String, &'static str)> {
        if let (Some(quorum), Some(replicas)) = (self.quorum, self.replicas)
            && quorum > replicas
        {
            let problem = format!("min_quorum {quorum} is above target_nresults {replicas}, so no job could finish");
            return Some((problem, "raise target_nresults"));
        }
        let total = self.max_instances?.max(self.replicas.or(self.quorum).unwrap_or(1));
        let limits = [("max_error_results", self.max_errors), ("max_success_results", self.max_successes)];
        let (name, limit) =
            limits.into_iter().find_map(|(name, limit)| Some((name, limit.filter(|&limit| limit > total)?)))?;
        Some((format!("{name} {limit} is above max_total_results {total}"), "raise max_total_results"))
    }
}
