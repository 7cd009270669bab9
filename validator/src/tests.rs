//! Jobs are played through from a script, and their instances' states compared as text.

use crate::credit::{Grant, Totals};
use crate::*;
use muster_config::{Config, Diagnostics};
use muster_protocol::files::{Layout, Output};
use muster_protocol::request::Report;
use muster_protocol::{AppId, BatchId, HostId, JobId, Resource, SubmissionId, Time, UserId, VersionId};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::collections::HashMap;
use std::time::Duration;

const DAY: Duration = Duration::from_secs(86_400);

/// Each instance's output is a letter; `?` is one that fails the check.
#[derive(Default)]
struct Letters(HashMap<u32, char>);

impl Evidence for Letters {
    fn is_sound(&self, instance: u32) -> bool {
        self.0[&instance] != '?'
    }

    fn agree(&self, one: u32, other: u32) -> bool {
        self.0[&one] == self.0[&other]
    }
}

struct Play {
    config: Config,
    job: Job,
    now: Time,
    outputs: Letters,
    grants: Vec<Grant>,
}

impl Play {
    fn new((quorum, limits): (u32, Limits), replicas: u32) -> Play {
        let config = configured("");
        let mut job = Job {
            id: JobId(1),
            name: "job".into(),
            app: AppId(1),
            batch: BatchId(1),
            submission: SubmissionId(1),
            traits: Default::default(),
            effects: Effects::default(),
            cost: Cost { fpops_estimate: 1e13, fpops_bound: None, memory: 1, disk: 1, time_allowed: DAY },
            limits,
            layout: Layout { outputs: vec![Output { name: "out".into(), max_size: 1 }], ..Layout::default() }.into(),
            particulars: Default::default(),
            progress: Progress { quorum, replicas, ..Progress::default() },
            instances: Vec::new(),
        };
        job.transition(&config, Time(0));
        Play { job, config, now: Time(0), outputs: Letters::default(), grants: Vec::new() }
    }

    fn quorum(quorum: u32, replicas: u32) -> Play {
        Play::new((quorum, Limits::with_retries(replicas)), replicas)
    }

    /// Instance `n` goes to host and user `n`.
    fn send(&mut self, flops_estimate: f64) -> Option<u32> {
        let instance = self.job.instances.iter_mut().find(|instance| instance.state == InstanceState::Unsent)?;
        let id = instance.number.into();
        instance.state = InstanceState::InProgress;
        instance.assignment = Some(Assignment {
            host: HostId(id),
            user: UserId(id),
            version: Some(VersionId(1)),
            resource: Resource::CPU,
            cores: 1.0,
            upload_token: 0,
            sent_at: self.now,
            expires_at: self.now + DAY,
            flops_estimate,
        });
        Some(instance.number)
    }

    fn report_as(&mut self, number: u32, user: u32, report: Report, arrived: bool) -> Intake {
        let reporter = Reporter { host: HostId(100), user: UserId(user.into()), cores: 2 };
        self.job.take_report(number, &report, reporter, |_| arrived, &self.config, self.now)
    }

    fn succeed(&mut self, number: u32, output: char, elapsed_seconds: f64) -> Intake {
        self.outputs.0.entry(number).or_insert(output);
        self.report_as(number, number, Report { elapsed_seconds, ..success() }, true)
    }

    /// Each step sends an instance and settles it: a letter succeeds with that output, `!` fails, `~` is
    /// aborted by its volunteer, `_` times out and `.` stays in progress. `|` runs the validator.
    fn run(mut self, script: &str) -> Play {
        for step in script.chars() {
            if step == '|' {
                self.grants.extend(self.job.validate(&self.outputs, &self.config, self.now));
                continue;
            }
            let Some(number) = self.send(4e9) else { continue };
            let failure = |exit_status| Report { client_state: 3, exit_status, ..Report::default() };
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

fn success() -> Report {
    Report { client_state: 5, ..Report::default() }
}

fn limits(quorum: u32, max_errors: u32, max_instances: u32) -> (u32, Limits) {
    (quorum, Limits { max_errors, max_successes: 6, max_instances })
}

#[test]
fn a_job_with_no_room_for_a_retry_fails_at_its_first_timeout() {
    Play::new(limits(1, 1, 1), 1).run("_").check("no_reply", None, 8);
}

#[test]
fn an_error_or_timeout_is_replaced() {
    Play::quorum(2, 2).run("a!").check("unchecked failed unsent", None, 0);
    Play::quorum(2, 2).run("a_").check("unchecked no_reply unsent", None, 0);
}

#[test]
fn too_many_errors_end_the_job_unpaid() {
    Play::new(limits(2, 1, 10), 2).run("a!!|").check("never_checked failed failed", None, 2);
}

#[test]
fn a_volunteers_abort_is_not_the_jobs_error() {
    Play::new(limits(2, 1, 10), 2).run("a!~").check("unchecked failed failed unsent", None, 0);
}

#[test]
fn a_job_that_has_its_answer_never_fails() {
    let mut play = Play::new(limits(2, 3, 3), 3).run("aa|");
    play.job.transition(&play.config, play.now);
    play.job.cancel(&play.config, play.now);
    play.check("valid valid not_needed", Some(0), 0);
}

#[test]
fn a_quorum_in_hand_is_heard_before_the_errors() {
    Play::new(limits(2, 0, 10), 3).run("aa!|").check("valid valid failed", Some(0), 0);
}

#[test]
fn the_first_instance_with_a_majority_is_canonical() {
    Play::quorum(2, 2).run("aa|").check("valid valid", Some(0), 0);
    Play::quorum(2, 2).run("ab|").check("inconclusive inconclusive unsent", None, 0);
    Play::quorum(2, 2).run("ab|b|").check("invalid valid valid", Some(1), 0);
    Play::quorum(3, 3).run("aab|").check("valid valid invalid", Some(0), 0);
    Play::quorum(4, 4).run("aabb|").check("inconclusive inconclusive inconclusive inconclusive unsent", None, 0);
    Play::quorum(1, 2).run("ab|").check("valid invalid", Some(0), 0);
    Play::quorum(2, 2).run("?a|").check("rejected inconclusive unsent", None, 0);
}

#[test]
fn endless_disagreement_fails_the_job() {
    Play::quorum(2, 2).run("ab|c|d|e|f|g|").check(&["never_checked"; 7].join(" "), None, 4);
}

#[test]
fn a_late_instance_is_paid_what_the_quorum_was() {
    let mut play = Play::quorum(2, 2).run("_aa|");
    assert_eq!(play.succeed(0, 'a', 9e4), Intake::Success);
    let play = play.run("||");
    play.check("valid valid valid", Some(1), 0);
    assert_eq!(play.grants.iter().map(|grant| grant.amount).collect::<Vec<_>>(), [play.grants[0].amount; 3]);
}

#[test]
fn only_the_first_report_by_the_owner_counts() {
    let mut play = Play::quorum(2, 2).run(".");
    assert_eq!(play.report_as(0, 7, success(), true), Intake::Ignored);
    assert_eq!(play.report_as(1, 1, success(), true), Intake::Ignored);
    assert_eq!(play.report_as(0, 0, success(), true), Intake::Success);
    assert_eq!(play.report_as(0, 0, Report::default(), true), Intake::Repeat);
    play.check("unchecked unsent", None, 0);
    assert_eq!(play.job.instances[0].assignment.as_ref().unwrap().host, HostId(100));
}

#[test]
fn a_success_without_its_output_is_an_error() {
    let mut play = Play::quorum(1, 1).run(".");
    assert_eq!(play.report_as(0, 0, success(), false), Intake::OutputMissing("out".into()));
    play.check("failed unsent", None, 0);
}

#[test]
fn reported_times_are_cut_to_what_is_possible() {
    let mut play = Play::quorum(1, 1).run(".");
    play.now = Time::from_unix_seconds(50);
    play.report_as(0, 0, Report { elapsed_seconds: 1e300, cpu_seconds: 1e300, ..success() }, true);
    let returned = play.job.instances[0].returned.unwrap();
    assert_eq!((returned.elapsed_seconds, returned.cpu_seconds), (50.0, 100.0));
}

#[test]
fn cancelling_drops_the_unsent_and_lets_the_running_be() {
    let mut play = Play::quorum(3, 3).run("a.");
    play.job.cancel(&play.config, play.now);
    play.check("never_checked in_progress not_needed", None, 16);
}

#[test]
fn many_cores_may_spend_more_time_than_has_passed() {
    let mut play = Play::quorum(1, 1).run(".");
    play.job.instances[0].assignment.as_mut().unwrap().cores = 2.0;
    play.now = play.now + DAY;
    play.report_as(0, 0, Report { elapsed_seconds: 10.0, cpu_seconds: 19.0, ..success() }, true);
    assert_eq!(play.job.instances[0].returned.unwrap().elapsed_seconds, 10.0);
}

#[test]
fn a_commitment_is_let_go_only_when_it_brought_nothing_but_errors() {
    let check = |options, script| {
        let mut play = Play { config: configured(options), ..Play::quorum(2, 2) };
        play.job.commit(Some(258), Some(VersionId(1)));
        let lane = play.run(script).job.progress.lane;
        assert_eq!(lane.class.is_some(), lane.version.is_some());
        lane.class
    };
    assert_eq!(
        [check("", "!"), check("", "a!"), check("", ".!"), check("", "_!")],
        [None, Some(258), Some(258), Some(258)]
    );
    assert_eq!(check("<hr_class_static/>", "!"), Some(258));
}

#[test]
fn a_retry_gains_priority() {
    let check = |option, script| {
        let config = configured(&format!("<{option}>7</{option}>"));
        Play { config, ..Play::quorum(1, 1) }.run(script).job.progress.lane.boost
    };
    assert_eq!(["", "!", "_"].map(|script| check("reliable_priority_on_over", script)), [0, 7, 7]);
    assert_eq!(["!", "_"].map(|script| check("reliable_priority_on_over_except_error", script)), [0, 7]);
}

#[test]
fn every_outcome_is_told_to_its_hosts_record() {
    let events = Play::quorum(2, 2).run("!_ab|b|").job.effects.events;
    let kinds: Vec<_> = events.iter().map(|event| format!("{:?}", event.kind)[..5].to_owned()).collect();
    assert_eq!(kinds, ["Erred", "Timed", "Succe", "Succe", "Succe", "Inval", "Valid", "Valid"]);
    let sample = Sample { pfc: Some(4e9 * (1.0 / 1e13)), run_time: 1.0 / 1e13, turnaround: 0.0 };
    assert_eq!(events[7].kind, EventKind::Valid { sample: Some(sample), compared: true });
}

/// The credit for a quorum of runs, each given as seconds and speed.
fn earned(runs: &[(f64, f64)]) -> String {
    let mut play = Play::quorum(runs.len() as u32, runs.len() as u32);
    let numbers: Vec<_> = runs.iter().map(|&(_, flops)| play.send(flops).unwrap()).collect();
    play.now = play.now + DAY;
    for (number, &(seconds, _)) in numbers.into_iter().zip(runs) {
        play.succeed(number, 'a', seconds);
    }
    format!("{:.6}", play.run("|").grants[0].amount)
}

#[test]
fn credit_follows_the_claims_nearest_the_estimate() {
    let (honest, slow, inflated) = ((3600.0, 4e9), (7200.0, 5e9), (3600.0, 4e13));
    assert_eq!(earned(&[honest]), "33.333333");
    assert_eq!(earned(&[honest, slow]), "41.666667");
    assert_eq!(earned(&[inflated]), "231.481481");
    assert_eq!(earned(&[honest, inflated]), "44.432918");
    assert_eq!(earned(&[(0.0, 4e9)]), "0.009259");
}

#[test]
fn recent_credit_halves_in_a_week() {
    let mut totals = Totals { total: 100.0, recent: 200.0, updated_at: Time(0) };
    let mut after = |amount, days: u32| {
        totals.add(amount, Time(0) + days * DAY);
        format!("{:.6}", totals.recent)
    };
    assert_eq!([after(100.0, 1), after(100.0, 1), after(0.0, 8)], ["190.572366", "200.474469", "100.237235"]);
    assert_eq!(totals.total, 300.0);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_job_ends_and_pays_each_valid_instance_once(quorum in 1..4u32, spare in 0..2u32, script in "[aab?!~_|]{0,20}") {
        let play = Play::quorum(quorum, quorum + spare).run(&script).run(&"a|".repeat(12));
        let job = &play.job;
        prop_assert!(job.progress.canonical.is_some() != job.progress.failures.any());
        prop_assert!(job.instances.len() as u32 <= job.limits.max_instances && !job.has_unsent());
        let mut paid: Vec<_> = play.grants.iter().map(|grant| grant.instance.number).collect();
        paid.sort_unstable();
        let valid = job.instances.iter().filter(|instance| instance.state == InstanceState::Valid);
        prop_assert_eq!(paid, valid.map(|instance| instance.number).collect::<Vec<_>>());
    }
}
