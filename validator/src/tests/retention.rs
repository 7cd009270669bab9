//! Tests of when a job's files may be deleted.

use super::*;

const DELETE_AT_ONCE: RetentionPolicy = RetentionPolicy {
    after_report: Duration::ZERO,
    after_fetch: Some(Duration::ZERO),
    keep_inputs: false,
    keep_outputs: false,
    keep_answer: false,
};

const DEFAULT: RetentionPolicy = RetentionPolicy { after_fetch: None, ..DELETE_AT_ONCE };

impl Scenario {
    fn assimilated(mut self) -> Scenario {
        self.job.mark_assimilated(self.now);
        self
    }

    fn fetched(mut self) -> Scenario {
        self.job.mark_fetched(self.now);
        self
    }

    /// Returns the instances whose outputs may be deleted, whether the inputs may be, and whether the job may be
    /// purged.
    fn release_unneeded_files(&mut self, policy: RetentionPolicy) -> (Vec<u32>, bool, bool) {
        let is_time = self.job.release_unneeded_files(policy, self.now);
        (
            self.job.instances_with_unneeded_outputs().filter(|_| is_time).collect(),
            self.job.retention.inputs_released,
            self.job.can_be_purged(),
        )
    }
}

#[test]
fn nothing_goes_before_assimilation() {
    assert_eq!(
        Scenario::quorum(2, 2).run("ab|b|").fetched().release_unneeded_files(DELETE_AT_ONCE),
        (vec![], false, false)
    );
}

#[test]
fn the_answer_stays_until_it_is_collected() {
    let mut scenario = Scenario::quorum(2, 2).run("!?a|b|b|").assimilated();
    assert_eq!(
        (scenario.release_unneeded_files(DELETE_AT_ONCE), scenario.job.retention.delete_at),
        ((vec![0, 1, 2, 4], false, false), None)
    );
    let mut scenario = scenario.fetched();
    let week = RetentionPolicy { after_fetch: Some(7 * DAY), ..DELETE_AT_ONCE };
    assert_eq!(
        (scenario.release_unneeded_files(week).0.len(), scenario.job.retention.delete_at),
        (4, Some(scenario.now + 7 * DAY))
    );
    scenario.now = scenario.now + 7 * DAY;
    assert_eq!(scenario.release_unneeded_files(week), (vec![0, 1, 2, 3, 4], true, true));
}

#[test]
fn without_a_period_a_fetched_answer_and_its_inputs_stay_until_they_are_released() {
    let mut scenario = Scenario::quorum(1, 1).run("a|").assimilated().fetched();
    scenario.now = scenario.now + 1000 * DAY;
    assert_eq!(scenario.release_unneeded_files(DEFAULT), (vec![], false, false));
    scenario.job.release_outputs(scenario.now);
    assert_eq!(scenario.release_unneeded_files(DEFAULT), (vec![0], true, true));
}

#[test]
fn a_failed_job_keeps_its_inputs_and_unjudged_outputs_until_they_are_released() {
    let mut scenario = Scenario::new(limits(2, 0, 10), 2).run("a!").assimilated();
    scenario.now = scenario.now + 1000 * DAY;
    assert_eq!(scenario.release_unneeded_files(DEFAULT), (vec![1], false, false));
    scenario.job.release_outputs(scenario.now);
    assert_eq!(scenario.release_unneeded_files(DEFAULT), (vec![0, 1], true, true));
}

#[test]
fn a_remote_submitters_answer_stays_until_its_batch_is_retired() {
    let mut scenario = Scenario::quorum(1, 1);
    std::sync::Arc::make_mut(&mut scenario.job.attributes).kept_until_retired = true;
    let mut scenario = scenario.run("a|").assimilated().fetched();
    assert_eq!(scenario.release_unneeded_files(DELETE_AT_ONCE), (vec![], false, false));
    scenario.job.release_outputs(scenario.now);
    assert_eq!(scenario.release_unneeded_files(DELETE_AT_ONCE), (vec![0], true, true));
}

#[test]
fn a_running_instance_holds_the_answer_and_the_inputs() {
    let mut scenario = Scenario::quorum(2, 3).run("aa.|").assimilated().fetched();
    assert_eq!(scenario.release_unneeded_files(DELETE_AT_ONCE), (vec![1], false, false));
    scenario.succeed(2, 'a', 1.0);
    assert_eq!(scenario.release_unneeded_files(DELETE_AT_ONCE), (vec![1], false, false));
    let mut scenario = scenario.run("|");
    assert_eq!(
        (scenario.job.retention.delete_at, scenario.release_unneeded_files(DELETE_AT_ONCE)),
        (Some(scenario.now), (vec![0, 1, 2], true, true))
    );
}

#[test]
fn an_overdue_instance_is_too_late_only_once_the_answer_is_gone() {
    let mut scenario = Scenario::quorum(1, 1).run("_a|").assimilated();
    assert_eq!(scenario.release_unneeded_files(DELETE_AT_ONCE), (vec![], false, false));
    scenario.job.release_outputs(scenario.now);
    assert_eq!(scenario.release_unneeded_files(DELETE_AT_ONCE), (vec![0, 1], true, true));
    scenario.succeed(0, 'a', 1.0);
    assert_eq!(
        (scenario.job.instances[0].state.boinc_codes(), scenario.job.retention.delete_at),
        ([5, 1, 5], Some(scenario.now))
    );
    assert_eq!(scenario.run("|").grants.len(), 1);
}

#[test]
fn a_period_also_ends_a_failed_jobs_files() {
    let mut scenario = Scenario::new(limits(2, 0, 10), 2).run("a!").assimilated();
    let awaited = RetentionPolicy { keep_answer: true, ..DELETE_AT_ONCE };
    assert!(!scenario.release_unneeded_files(awaited).1);
    scenario.job.review_files(scenario.now);
    assert_eq!(scenario.job.retention.delete_at, Some(scenario.now));
    assert_eq!(scenario.release_unneeded_files(DELETE_AT_ONCE), (vec![0, 1], true, true));
}

#[test]
fn the_delay_counts_from_the_last_report() {
    let mut scenario = Scenario::quorum(2, 2).run("aa|").assimilated().fetched();
    let delayed = RetentionPolicy { after_report: DAY, ..DELETE_AT_ONCE };
    assert_eq!(
        (scenario.release_unneeded_files(delayed), scenario.job.retention.delete_at),
        ((vec![], false, false), Some(scenario.now + DAY))
    );
}

#[test]
fn a_job_without_files_needs_no_deleter_and_is_never_too_late() {
    let mut scenario = Scenario::quorum(1, 1);
    scenario.job.layout = Default::default();
    let mut scenario = scenario.run("_a|").assimilated();
    assert!(scenario.job.can_be_purged());
    scenario.succeed(0, 'a', 1.0);
    assert!(!scenario.job.can_be_purged());
    assert_eq!(scenario.run("|").grants.len(), 2);
}

#[test]
fn a_job_named_nodelete_keeps_its_inputs_and_its_rows() {
    let mut scenario = Scenario::quorum(1, 1).run("a|").assimilated().fetched();
    scenario.job.name = "my_nodelete_1".into();
    assert_eq!(scenario.release_unneeded_files(DELETE_AT_ONCE), (vec![0], false, false));
}
