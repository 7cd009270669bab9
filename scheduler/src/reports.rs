//! Applies the instances that a request reports to their jobs.

use crate::{Held, Stock, Visit};
use muster_config::Config;
use muster_protocol::names::split_instance_name;
use muster_protocol::reply::Message;
use muster_protocol::request::{Report, Request, Unread};
use muster_validator::{EventKind, InstanceState, Intake, Reporter, Validator};

/// Returns the reports that are processed. The rest are not acknowledged, so the client sends them again.
pub(crate) fn accepted<'a>(request: &'a Request, config: &Config) -> &'a [Report] {
    &request.reports[..request.reports.len().min(config.max_reports.unwrap_or(usize::MAX))]
}

impl Visit<'_> {
    /// Processes the reports. Returns whether a success was reported again, which shows that the host missed a reply.
    pub(crate) fn take_reports(&mut self, held: &[Held], working_set: &mut Stock) -> bool {
        let config = self.config();
        let host = &self.caller.host;
        let reporter = Reporter { host: host.id, user: host.user, cores: self.request.profile.cores };
        let mut missed_a_reply = false;
        for report in accepted(self.request, config) {
            self.served.reply.acks.push(report.name.clone());
            let Some((job_name, number)) = split_instance_name(&report.name) else { continue };
            let Some((job, outputs)) = working_set.named(job_name) else { continue };
            let key = job.key(number);
            let app = self.setting.catalog.apps.get(&job.app);
            // A held app may later be given a validator that reads stderr.
            let is_judged_by_stderr =
                app.is_some_and(|app| app.handling.validator == Validator::Substr || app.handling.held.is_some());
            let is_punitive = app.is_some_and(|app| app.settings.punitive);
            let arrived = |position| outputs.contains(&(key, position));
            let intake = job.take_report(number, report, reporter, arrived, config, self.setting.now);
            let erred = job
                .effects
                .events
                .iter()
                .find(|event| is_punitive && event.kind == EventKind::Erred)
                .map(|event| event.key.clone());
            self.settle(working_set, key.job);
            erred.inspect(|record| self.end_day(record));
            self.account_mut(working_set).pending += i64::from(intake == Intake::Success);
            let log = match intake {
                Intake::Success if !config.keep_success_stderr && !is_judged_by_stderr => continue,
                Intake::Success | Intake::Failure => report.stderr.clone(),
                Intake::OutputMissing(name) => format!("{}\nThe output {name} never arrived.", report.stderr),
                Intake::Repeat => {
                    missed_a_reply |= report.claims_success();
                    continue;
                }
                Intake::Ignored => continue,
            };
            self.served.stderr.extend((!log.is_empty()).then_some((key, log)));
        }
        let reports = self.served.reply.acks.len();
        let trickles = self.request.trickles.len();
        self.served.reply.messages.extend(self.request.unread.map(|unread| {
            Message::log(match unread {
                Unread::Reports => format!("The server accepted {reports} reports. BOINC will send the rest later."),
                Unread::Trickles => {
                    format!("The server accepted {trickles} trickle messages, and had no room for the rest.")
                }
            })
        }));
        for held in held {
            let instance = working_set.job(held.key.job).and_then(|job| job.instance(held.key.number));
            if instance.is_some_and(|instance| instance.state != InstanceState::InProgress) {
                self.in_progress.remove(&held.tenancy);
                self.account_mut(working_set).in_progress -= 1;
            }
        }
        missed_a_reply
    }
}
