//! Applies a host's report of one instance to its job.

use crate::{EventKind, InstanceState, Job, Returned, Times};
use muster_config::Config;
use muster_protocol::codes::{client_state, exit_status};
use muster_protocol::request::InstanceReport;
use muster_protocol::{HostId, Time, UserId};

/// No computer has more RAM than this.
const MAX_PEAK_MEMORY: u64 = 1 << 46;

/// The host that sends a report.
#[derive(Clone, Copy)]
pub struct Reporter {
    pub host: HostId,
    pub user: UserId,
    pub cores: u32,
}

/// The outcome of a report. Every report is acknowledged, or the client would repeat it for ever.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReportOutcome {
    Success,
    Failure,
    /// The report claimed success, but the named output was never uploaded.
    OutputMissing(String),
    /// The instance was already reported, and the earlier report stands.
    Repeat,
    /// The instance is not this user's, or no longer counts.
    Ignored,
}

impl Job {
    /// Applies a report to instance `number`. `arrived` says whether the output at a position of the layout is stored.
    pub fn apply_report(
        &mut self,
        number: u32,
        report: &InstanceReport,
        reporter: Reporter,
        arrived: impl Fn(u32) -> bool,
        config: &Config,
        now: Time,
    ) -> ReportOutcome {
        let Some(instance) = self.instances.iter_mut().find(|instance| instance.number == number) else {
            return ReportOutcome::Ignored;
        };
        let Some(assignment) = instance.assignment.as_mut().filter(|sent| sent.user == reporter.user) else {
            return ReportOutcome::Ignored;
        };
        if !instance.state.awaits_report() {
            return if instance.returned.is_some() { ReportOutcome::Repeat } else { ReportOutcome::Ignored };
        }
        assignment.host = reporter.host;
        let is_member = assignment.group.is_some();
        // An instance cannot have run for longer than the time since it was sent, nor on more cores than the host has.
        let seconds_since_sent = now.since(assignment.sent_at).as_secs_f64();
        let on_one_core = assignment.version.is_some() && assignment.cores <= 1.0;
        let min_elapsed = if on_one_core || report.elapsed_seconds == 0.0 { report.cpu_seconds } else { 0.0 };
        let elapsed_seconds = report.elapsed_seconds.max(min_elapsed).min(seconds_since_sent);
        let measured = report.usage.map(|usage| {
            let elapsed_seconds = usage.elapsed_seconds.min(seconds_since_sent);
            Times { elapsed_seconds, cpu_seconds: usage.cpu_seconds.min(elapsed_seconds * f64::from(reporter.cores)) }
        });
        let measured_memory = report.usage.map(|usage| usage.peak_memory);
        let peak_memory = measured_memory.into_iter().chain([report.peak_memory]).find(|&bytes| bytes > 0);
        let mut returned = Returned {
            at: now,
            client_state: report.client_state,
            exit_status: report.exit_status,
            elapsed_seconds,
            cpu_seconds: report.cpu_seconds.min(elapsed_seconds * f64::from(reporter.cores)),
            measured,
            peak_memory: peak_memory.map(|bytes| bytes.min(MAX_PEAK_MEMORY)),
        };
        let missing =
            self.layout.outputs.iter().zip(0..).find(|&(output, position)| !output.optional && !arrived(position));
        let outcome = match missing {
            _ if !report.claims_success() => ReportOutcome::Failure,
            None => ReportOutcome::Success,
            Some((output, _)) => {
                returned.client_state = client_state::UPLOAD_FAILED;
                returned.exit_status = exit_status::UPLOAD_FAILED;
                ReportOutcome::OutputMissing(output.name.clone())
            }
        };
        instance.state = match outcome {
            ReportOutcome::Success => InstanceState::Unchecked,
            // The member has outgrown its group, and is put back.
            _ if is_member && report.exit_status == exit_status::ABORTED_BY_PROJECT => InstanceState::NotNeeded,
            _ => InstanceState::Failed,
        };
        instance.returned = Some(returned);
        if instance.is_put_back() {
            self.offer_again();
        }
        match outcome {
            ReportOutcome::Success => {
                // This instance may decide a job whose validation was suspended.
                self.progress.validate_at.take_if(|due| *due == Time::NEVER);
                self.record_event(number, EventKind::Succeeded);
            }
            _ if report.exit_status == exit_status::ABORTED_BY_PROJECT => {}
            _ => self.record_event(number, EventKind::Failed),
        }
        self.transition(config, now);
        outcome
    }
}
