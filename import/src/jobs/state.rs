//! Gives a job the state that it had in BOINC, and makes the transitions that BOINC's daemons had not made yet.

use super::is_deleted;
use super::workunits::BoincWorkunit;
use crate::importer::ReportNotes;
use muster_config::Config;
use muster_model::App;
use muster_protocol::{Time, VersionId};
use muster_validator::InstanceState::{Failed, InProgress, Inconclusive, Unchecked, Unsent, Valid};
use muster_validator::{Failures, Job, Lane};

/// The bits of BOINC's `error_mask` that have the same meaning in muster.
const KNOWN_FAILURES: u32 = 0b1_1111;
const ASSIMILATE_DONE: i64 = 2;

/// The context for giving one imported job its state.
pub(super) struct JobStateImporter<'a> {
    pub(super) workunit: &'a BoincWorkunit,
    pub(super) app: &'a App,
    pub(super) is_retired: bool,
    pub(super) config: &'a Config,
    pub(super) now: Time,
    pub(super) changes: &'a mut ReportNotes,
}

impl JobStateImporter<'_> {
    pub(super) fn apply(mut self, job: &mut Job) {
        let row = &self.workunit.row;
        let results = &self.workunit.results;
        job.instances = results.iter().map(|result| result.instance.clone()).collect();
        self.import_verdict(job);
        self.import_retention(job);
        for (instance, result) in job.instances.iter_mut().zip(results) {
            instance.credit = if instance.state == Valid { result.row.number("granted_credit").max(0.0) } else { 0.0 };
        }
        let is_judged = !job.is_too_late_to_compare() && !job.progress.failures.any();
        for (index, result) in results.iter().enumerate() {
            if is_judged && job.instances[index].state.awaits_verdict() && result.lacks_output(job) {
                job.instances[index].state = Failed;
                self.changes.add(
                    "results that were marked as failed because their outputs were missing before validation",
                    result.row.text("name"),
                );
            }
        }

        let class = Some(row.count("hr_class")).filter(|&class| class > 0);
        let version = Some(VersionId(row.integer("app_version_id"))).filter(|version| version.0 > 0);
        job.progress.lane = Lane {
            requeued: job.was_sent() || class.is_some() || version.is_some(),
            boost: 0,
            class,
            version,
            kind: None,
        };
        job.transition(self.config, self.now);
        let is_active = job.instances.iter().any(|instance| matches!(instance.state, Unsent | InProgress));
        if !is_active && !job.progress.is_decided() && job.progress.validate_at.is_none() {
            // Comparing the instances again creates the extra instance that BOINC was about to create.
            for instance in job.instances.iter_mut().filter(|instance| instance.state == Inconclusive) {
                instance.state = Unchecked;
            }
            job.transition(self.config, self.now);
        }
        job.effects.needs_queue_entry = true;

        let has_outputs = results.iter().flat_map(|result| &result.outputs).any(|output| output.is_present);
        if job.retention.cleared_at.is_some() && job.retention.inputs_released && !has_outputs {
            job.retention.delete_at = None;
        }
        if let Some(input) = &self.workunit.missing_input
            && !job.progress.is_decided()
        {
            let remark = "inputs of unfinished workunits that are not in the download folder";
            self.changes.add(remark, format!("{input} of {}", job.name));
        }
    }

    /// Imports the job's verdict. A validator that was stopped half-way may have granted credit to instances without
    /// updating their job, or the reverse.
    fn import_verdict(&self, job: &mut Job) {
        let row = &self.workunit.row;
        let results = &self.workunit.results;
        let named = results.iter().position(|result| {
            result.row.id() == row.integer("canonical_resultid") && result.instance.returned.is_some()
        });
        if let Some(index) = named.or_else(|| job.instances.iter().position(|instance| instance.state == Valid)) {
            job.instances[index].state = Valid;
            job.progress.canonical = Some(job.instances[index].number);
        } else if row.flag("error_mask") || row.flag("canonical_resultid") {
            let known = Failures(row.count("error_mask") & KNOWN_FAILURES);
            job.progress.failures = if known.any() { known } else { Failures::NO_AGREEMENT };
        }
        job.progress.assimilated = job.progress.is_decided() && row.integer("assimilate_state") == ASSIMILATE_DONE;
    }

    fn import_retention(&mut self, job: &mut Job) {
        let row = &self.workunit.row;
        let results = &self.workunit.results;
        let canonical = results.iter().find(|result| Some(result.instance.number) == job.progress.canonical);
        let is_lost = canonical.is_some_and(|result| result.lacks_output(job));
        if is_lost && !job.progress.assimilated {
            job.progress.assimilated = true;
            self.changes
                .add("workunits whose canonical output is lost because it was missing before assimilation", &job.name);
        }
        let outputs = || results.iter().flat_map(|result| &result.outputs);
        let is_gone =
            is_deleted(canonical.map_or(row, |result| &result.row)) && !outputs().any(|output| output.is_present);
        let last_report = job.instances.iter().filter_map(|instance| Some(instance.returned?.at)).max();
        let is_cleared = job.progress.assimilated && (is_lost || is_gone);
        job.retention.cleared_at = is_cleared.then(|| last_report.unwrap_or(row.time("create_time")));
        job.retention.inputs_released = job.progress.assimilated && is_deleted(row);
        // In all other cases the outputs stay until they have been fetched.
        let was_handed_over = job.progress.assimilated
            && self.app.processing.assimilator.is_some()
            && !job.attributes.kept_until_retired
            && !outputs().any(|output| output.no_delete);
        job.retention.outputs_released = is_cleared || was_handed_over || self.is_retired;
    }
}
