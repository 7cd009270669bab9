//! The test harness, which plays a job through a script and compares its instances' states as text.

mod credit;
mod kinds;
mod lifecycle;
mod retention;
mod rounding;
mod verdicts;

use crate::credit::{CreditGrant, CreditSettings, CreditStatistics};
use crate::*;
use muster_config::{Config, Diagnostics};
use muster_protocol::files::{Layout, OutputSpec};
use muster_protocol::request::InstanceReport;
use muster_protocol::{AppId, BatchId, HostId, JobId, Resource, SubmissionId, Time, UserId, VersionId};
use std::collections::HashMap;
use std::time::Duration;

const DAY: Duration = Duration::from_secs(86_400);

struct Scenario {
    config: Config,
    job: Job,
    now: Time,
    /// Each instance's output is a letter, and a capital is that letter found suspicious. `?` fails the check, `#`
    /// cannot be checked for now, and `%` cannot be compared.
    outputs: HashMap<u32, char>,
    /// The app's kinds of version, if it has the default validator.
    kinds: Option<VersionKinds>,
    settings: CreditSettings,
    statistics: CreditStatistics,
    grants: Vec<CreditGrant>,
}

impl Scenario {
    fn new((quorum, limits): (u32, InstanceLimits), replicas: u32) -> Scenario {
        let config = configured("");
        let mut job = Job {
            id: JobId(1),
            name: "job".into(),
            app: AppId(1),
            batch: BatchId(1),
            submission: SubmissionId(1),
            attributes: Default::default(),
            effects: Effects::default(),
            cost: Cost { fpops_estimate: 1e13, fpops_bound: None, memory: 1, disk: 1, time_allowed: DAY, credit: None },
            limits,
            layout: Layout {
                outputs: vec![OutputSpec { name: "out".into(), ..OutputSpec::default() }],
                ..Layout::default()
            }
            .into(),
            payload: Default::default(),
            progress: JobProgress { quorum, replicas, ..JobProgress::default() },
            retention: RetentionState::default(),
            instances: Vec::new(),
        };
        job.transition(&config, Time(0));
        Scenario {
            job,
            config,
            now: Time(0),
            outputs: HashMap::new(),
            kinds: None,
            settings: CreditSettings::default(),
            statistics: CreditStatistics::default(),
            grants: Vec::new(),
        }
    }

    fn quorum(quorum: u32, replicas: u32) -> Scenario {
        Scenario::new((quorum, InstanceLimits::with_retries(replicas)), replicas)
    }

    /// Instance `n` goes to user `n` and host `100 + n`.
    fn send(&mut self, flops_estimate: f64) -> Option<u32> {
        let instance = self.job.instances.iter_mut().find(|instance| instance.state == InstanceState::Unsent)?;
        let id = instance.number.into();
        instance.state = InstanceState::InProgress;
        instance.assignment = Some(Assignment {
            host: HostId(100 + id),
            user: UserId(id),
            version: Some(VersionId(1)),
            resource: Resource::CPU,
            cores: 1.0,
            devices: 0.0,
            speedup: 1.0,
            memory: 0,
            expected_seconds: 3600.0,
            upload_token: 0,
            sent_at: self.now,
            expires_at: self.now + DAY,
            flops_estimate,
            claimed_flops: flops_estimate,
            core_cap: 1e10,
            group: None,
        });
        Some(instance.number)
    }

    fn report_as(&mut self, number: u32, user: u32, report: InstanceReport, arrived: bool) -> ReportOutcome {
        let reporter = Reporter { host: HostId(100 + i64::from(number)), user: UserId(user.into()), cores: 2 };
        self.job.apply_report(number, &report, reporter, |_| arrived, &self.config, self.now)
    }

    fn succeed(&mut self, number: u32, output: char, elapsed_seconds: f64) -> ReportOutcome {
        self.outputs.entry(number).or_insert(output);
        self.report_as(number, number, InstanceReport { elapsed_seconds, ..success() }, true)
    }

    fn findings(&self) -> Findings {
        let check = |number| match self.outputs[&number] {
            '#' => None,
            '?' => Some(CheckResult::Bad),
            letter => Some(if letter.is_uppercase() { CheckResult::Suspicious } else { CheckResult::Good }),
        };
        let agree = |one, other| {
            let letters = [one, other].map(|number| self.outputs[&number].to_ascii_lowercase());
            (!letters.contains(&'%')).then_some((letters[0] == letters[1]).into())
        };
        Findings::gather(&self.job, 1, check, agree)
    }

    fn validate(&mut self) {
        self.validate_by(&self.findings());
    }

    fn validate_by(&mut self, findings: &Findings) {
        let context = VerdictContext {
            config: &self.config,
            app_quorum: 1,
            kinds: self.kinds.as_ref(),
            credit_settings: &self.settings,
            now: self.now,
        };
        self.grants.extend(self.job.validate(findings, context, &mut self.statistics));
    }

    /// Each step sends an instance and settles it: a letter succeeds with that output, `!` fails, `~` is
    /// aborted by its volunteer, `_` times out and `.` stays in progress. `|` runs the validator.
    fn run(mut self, script: &str) -> Scenario {
        for step in script.chars() {
            if step == '|' {
                self.validate();
                continue;
            }
            let Some(number) = self.send(4e9) else { continue };
            let failure = |exit_status| InstanceReport { client_state: 3, exit_status, ..InstanceReport::default() };
            match step {
                '.' => {}
                '!' => _ = self.report_as(number, number, failure(1), false),
                '~' => _ = self.report_as(number, number, failure(203), false),
                '_' => {
                    self.now = self.now + 2 * DAY;
                    self.job.expire(&self.config, self.now);
                }
                output => _ = self.succeed(number, output, 1.0),
            }
        }
        self
    }

    #[track_caller]
    fn check(&self, states: &str, canonical: Option<u32>, failures: u32) {
        let found: Vec<_> = self.job.instances.iter().map(|instance| instance.state.name()).collect();
        let progress = self.job.progress;
        assert_eq!((found.join(" ").as_str(), progress.canonical, progress.failures.0), (states, canonical, failures));
        assert_eq!(progress.assimilate_at.is_some(), progress.is_decided());
    }
}

fn configured(options: &str) -> Config {
    let text = format!("<config><master_url>http://a.b/</master_url>{options}</config>");
    Config::read(&text, &mut Diagnostics::new(String::new())).unwrap()
}

fn success() -> InstanceReport {
    InstanceReport { client_state: 5, ..InstanceReport::default() }
}

fn limits(quorum: u32, max_errors: u32, max_instances: u32) -> (u32, InstanceLimits) {
    (quorum, InstanceLimits { max_errors, max_successes: 6, max_instances })
}
