//! Tests of reports, retries and failures.

use super::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[test]
fn a_job_with_no_room_for_a_retry_fails_at_its_first_timeout() {
    Scenario::new(limits(1, 1, 1), 1).run("_").check("no_reply", None, 8);
}

#[test]
fn two_successes_make_a_quorum_of_two_due() {
    assert_eq!(
        ["a", "aa"].map(|script| Scenario::quorum(2, 2).run(script).job.progress.validate_at),
        [None, Some(Time(0))]
    );
}

#[test]
fn an_error_or_timeout_is_replaced() {
    Scenario::quorum(2, 2).run("a!").check("unchecked failed unsent", None, 0);
    Scenario::quorum(2, 2).run("a_").check("unchecked no_reply unsent", None, 0);
}

#[test]
fn too_many_errors_end_the_job_unpaid() {
    Scenario::new(limits(2, 1, 10), 2).run("a!!|").check("never_checked failed failed", None, 2);
}

#[test]
fn a_volunteers_abort_is_not_the_jobs_error() {
    Scenario::new(limits(2, 1, 10), 2).run("a!~").check("unchecked failed failed unsent", None, 0);
}

#[test]
fn a_job_that_has_its_answer_never_fails() {
    let mut scenario = Scenario::new(limits(2, 3, 3), 3).run("aa|");
    scenario.job.transition(&scenario.config, scenario.now);
    scenario.job.cancel(&scenario.config, scenario.now);
    scenario.check("valid valid not_needed", Some(0), 0);
}

#[test]
fn a_quorum_in_hand_is_heard_before_the_errors() {
    Scenario::new(limits(2, 0, 10), 3).run("aa!|").check("valid valid failed", Some(0), 0);
}

#[test]
fn only_the_first_report_by_the_owner_counts() {
    let mut scenario = Scenario::quorum(2, 2).run(".");
    scenario.job.instances[0].assignment.as_mut().unwrap().host = HostId(5);
    assert_eq!(scenario.report_as(0, 7, success(), true), ReportOutcome::Ignored);
    assert_eq!(scenario.report_as(1, 1, success(), true), ReportOutcome::Ignored);
    assert_eq!(scenario.report_as(0, 0, success(), true), ReportOutcome::Success);
    assert_eq!(scenario.report_as(0, 0, InstanceReport::default(), true), ReportOutcome::Repeat);
    scenario.check("unchecked unsent", None, 0);
    assert_eq!(scenario.job.instances[0].assignment.as_ref().unwrap().host, HostId(100));
}

#[test]
fn a_success_without_its_output_is_an_error() {
    let mut scenario = Scenario::quorum(1, 1).run(".");
    assert_eq!(scenario.report_as(0, 0, success(), false), ReportOutcome::OutputMissing("out".into()));
    scenario.check("failed unsent", None, 0);
}

#[test]
fn reported_times_are_cut_to_what_is_possible() {
    let mut scenario = Scenario::quorum(1, 1).run(".");
    scenario.now = Time::from_unix_seconds(50);
    scenario.report_as(0, 0, InstanceReport { elapsed_seconds: 1e300, cpu_seconds: 1e300, ..success() }, true);
    let returned = scenario.job.instances[0].returned.unwrap();
    assert_eq!((returned.elapsed_seconds, returned.cpu_seconds), (50.0, 100.0));
}

#[test]
fn cancelling_drops_the_unsent_and_lets_the_running_be() {
    let mut scenario = Scenario::quorum(3, 3).run("a.");
    scenario.job.cancel(&scenario.config, scenario.now);
    scenario.check("never_checked in_progress not_needed", None, 16);
}

#[test]
fn many_cores_may_spend_more_time_than_has_passed() {
    let mut scenario = Scenario::quorum(1, 1).run(".");
    scenario.job.instances[0].assignment.as_mut().unwrap().cores = 2.0;
    scenario.now = scenario.now + DAY;
    scenario.report_as(0, 0, InstanceReport { elapsed_seconds: 10.0, cpu_seconds: 19.0, ..success() }, true);
    assert_eq!(scenario.job.instances[0].returned.unwrap().elapsed_seconds, 10.0);
}

#[test]
fn a_commitment_is_let_go_only_when_it_brought_nothing_but_errors() {
    let check = |options, script| {
        let mut scenario = Scenario { config: configured(options), ..Scenario::quorum(2, 2) };
        scenario.job.commit_to(Some(258), Some(VersionId(1)));
        let lane = scenario.run(script).job.progress.lane;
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
        Scenario { config, ..Scenario::quorum(1, 1) }.run(script).job.progress.lane.boost
    };
    assert_eq!(["", "!", "_"].map(|script| check("reliable_priority_on_over", script)), [0, 7, 7]);
    assert_eq!(["!", "_"].map(|script| check("reliable_priority_on_over_except_error", script)), [0, 7]);
}

#[test]
fn every_outcome_is_told_to_its_hosts_record() {
    let scenario =
        Scenario { config: configured("<daily_result_quota>9</daily_result_quota>"), ..Scenario::quorum(2, 2) }
            .run("!_ab|b|");
    let records: Vec<_> = scenario
        .statistics
        .host_app_versions
        .values()
        .map(|stats| (stats.daily_quota, stats.consecutive_valid))
        .collect();
    assert_eq!(records, [(8, 0), (8, 0), (0, 0), (10, 1), (10, 1)]);
}

#[test]
fn an_optional_output_need_not_arrive() {
    let mut scenario = Scenario::quorum(1, 1).run(".");
    scenario.job.layout =
        Layout { outputs: vec![OutputSpec { optional: true, ..OutputSpec::default() }], ..Layout::default() }.into();
    assert_eq!(scenario.report_as(0, 0, success(), false), ReportOutcome::Success);
}

#[test]
fn only_a_near_deadline_is_extended() {
    let mut scenario = Scenario::quorum(1, 1).run(".");
    let mut extend = |near| scenario.job.extend_deadline(0, DAY, near, Time(0));
    assert_eq!([extend(DAY / 2), extend(DAY), extend(DAY)], [false, true, false]);
    assert_eq!([DAY, 3 * DAY].map(|span| scenario.job.overdue_instances(Time(1) + span)), [vec![], vec![0]]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_job_ends_and_pays_each_valid_instance_once(quorum in 1..4u32, spare in 0..2u32, script in "[aabA?!~_|]{0,20}") {
        let scenario = Scenario::quorum(quorum, quorum + spare).run(&script).run(&"a|".repeat(12));
        let job = &scenario.job;
        prop_assert!(job.progress.canonical.is_some() != job.progress.failures.any());
        prop_assert!(job.instances.len() as u32 <= job.limits.max_instances && !job.has_unsent());
        let mut paid: Vec<_> = scenario.grants.iter().map(|grant| grant.instance.number).collect();
        paid.sort_unstable();
        let valid = job.instances.iter().filter(|instance| instance.state == InstanceState::Valid);
        prop_assert_eq!(paid, valid.map(|instance| instance.number).collect::<Vec<_>>());
    }
}
