//! Applies the instances that a request reports to their jobs.

use crate::{HeldInstance, RequestContext, WorkingSet};
use muster_config::Config;
use muster_protocol::InstanceKey;
use muster_protocol::group::GroupToken;
use muster_protocol::names::split_instance_name;
use muster_protocol::reply::Message;
use muster_protocol::request::{InstanceReport, SchedulerRequest, UnreadItems};
use muster_validator::{EventKind, InstanceState, Job, ReportOutcome, Reporter, Validator};

/// Returns the reports that are processed. The rest are not acknowledged, so the client sends them again.
pub(super) fn accepted<'a>(request: &'a SchedulerRequest, config: &Config) -> &'a [InstanceReport] {
    &request.reports[..request.reports.len().min(config.max_reports.unwrap_or(usize::MAX))]
}

impl RequestContext<'_> {
    /// Processes the reports. Returns whether a success was reported again, which shows that the host missed a reply.
    pub(super) fn process_reports(&mut self, held: &[HeldInstance], working_set: &mut WorkingSet) -> bool {
        let mut missed_a_reply = false;
        for report in accepted(self.inputs.request, self.inputs.config()) {
            self.outcome.reply.acks.push(report.name.clone());
            let Some((job_name, number)) = split_instance_name(&report.name) else { continue };
            // A member is reported only through its group, which bounds the time that all of them claim.
            let is_alone = |job: &&Job| job.instance(number).is_none_or(|instance| instance.membership().is_none());
            let key = working_set.job_by_name(job_name).filter(is_alone).map(|job| job.key(number));
            let is_repeat = match (key, GroupToken::of_job_name(job_name)) {
                (Some(key), _) => self.report_instance(key, report, &mut true, working_set),
                (None, Some(token)) => {
                    let members = working_set.groups.remove(&token).unwrap_or_default();
                    self.report_group(report, &members, working_set);
                    members.is_empty()
                }
                (None, None) => false,
            };
            missed_a_reply |= is_repeat && report.claims_success();
        }
        let reports = self.outcome.reply.acks.len();
        let trickles = self.inputs.request.trickles.len();
        self.outcome.reply.messages.extend(self.inputs.request.unread.map(|unread| {
            Message::log(match unread {
                UnreadItems::Reports => {
                    format!("The server accepted {reports} reports. BOINC will send the rest later.")
                }
                UnreadItems::Trickles => {
                    format!("The server accepted {trickles} trickle messages, and had no room for the rest.")
                }
            })
        }));
        for held in held.iter().filter(|held| held.is_counted()) {
            let instance = working_set.job(held.key.job).and_then(|job| job.instance(held.key.number));
            if instance.is_some_and(|instance| instance.state != InstanceState::InProgress) {
                self.state.in_progress.remove(&held.resource_use);
                working_set.account_mut(self.inputs.caller.user.id).in_progress -= 1;
            }
        }
        missed_a_reply
    }

    /// Applies the report of one instance, and returns whether it was a repeat. A failure counts against the host only
    /// if `may_blame`, and clears that, so that a group lowers its host's quota no more than one instance does.
    pub(super) fn report_instance(
        &mut self,
        key: InstanceKey,
        report: &InstanceReport,
        may_blame: &mut bool,
        working_set: &mut WorkingSet,
    ) -> bool {
        let config = self.inputs.config();
        let host = &self.inputs.caller.host;
        let reporter = Reporter { host: host.id, user: host.user, cores: self.inputs.request.profile.cores };
        let Some((job, outputs)) = working_set.job_with_outputs(key.job) else { return false };
        let app = self.inputs.round.catalog.apps.get(&job.app);
        // A held app may later be given a validator that reads stderr.
        let is_judged_by_stderr =
            app.is_some_and(|app| app.processing.validator == Validator::Substr || app.processing.held.is_some());
        let is_punitive = app.is_some_and(|app| app.settings.punitive);
        let arrived = |position| outputs.contains(&(key, position));
        let outcome = job.apply_report(key.number, report, reporter, arrived, config, self.inputs.round.now);
        job.effects.events.retain(|event| event.kind != EventKind::Failed || std::mem::take(may_blame));
        let failure = job.effects.events.iter().find(|event| is_punitive && event.kind == EventKind::Failed);
        let punished = failure.map(|event| event.key.clone());
        self.apply_job_effects(working_set, key.job);
        if let Some(record) = punished {
            self.state.records.exhaust_quota(&record, self.inputs.today());
        }
        working_set.account_mut(self.inputs.caller.user.id).pending += i64::from(outcome == ReportOutcome::Success);
        let log = match outcome {
            ReportOutcome::Success if !config.keep_success_stderr && !is_judged_by_stderr => return false,
            ReportOutcome::Success | ReportOutcome::Failure => report.stderr.clone(),
            ReportOutcome::OutputMissing(name) => format!("{}\nThe output {name} never arrived.", report.stderr),
            ReportOutcome::Repeat => return true,
            ReportOutcome::Ignored => return false,
        };
        if !log.is_empty() {
            self.outcome.stderr.push((key, log));
        }
        false
    }
}
