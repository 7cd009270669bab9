//! Passes a request's reports to their jobs.

use crate::{Stock, Visit};
use muster_config::Config;
use muster_protocol::names::split_instance_name;
use muster_protocol::request::{Report, Request};
use muster_validator::{Intake, Reporter};

/// The reports that are looked at. The rest are not acknowledged, so they come again.
pub(crate) fn accepted<'a>(request: &'a Request, config: &Config) -> &'a [Report] {
    &request.reports[..request.reports.len().min(config.max_reports.unwrap_or(usize::MAX))]
}

impl Visit<'_> {
    /// Returns whether a success was reported again, which shows that the host missed a reply.
    pub(crate) fn take_reports(&mut self, stock: &mut Stock) -> bool {
        let (config, host) = (self.setting.config, &self.caller.host);
        let reporter = Reporter { host: host.id, user: host.user, cores: host.profile.cores };
        let mut missed_a_reply = false;
        for report in accepted(self.request, config) {
            self.served.reply.acks.push(report.name.clone());
            let Some((job_name, number)) = split_instance_name(&report.name) else { continue };
            let Some((job, outputs)) = stock.named(job_name) else { continue };
            let key = job.key(number);
            let arrived = |position| outputs.contains(&(key, position));
            let log = match job.take_report(number, report, reporter, arrived, self.setting.now) {
                Intake::Success if !config.keep_success_stderr => continue,
                Intake::Success | Intake::Failure => report.stderr.clone(),
                Intake::OutputMissing(name) => format!("{}\nThe output {name} never arrived.", report.stderr),
                Intake::Repeat => {
                    missed_a_reply |= report.claims_success();
                    continue;
                }
                Intake::Ignored => continue,
            };
            self.served.logs.extend((!log.is_empty()).then_some((key, log)));
        }
        missed_a_reply
    }
}
