//! Tests of which instances are found valid.

use super::*;

#[test]
fn the_first_instance_with_a_majority_is_canonical() {
    Scenario::quorum(2, 2).run("aa|").check("valid valid", Some(0), 0);
    Scenario::quorum(2, 2).run("ab|").check("inconclusive inconclusive unsent", None, 0);
    Scenario::quorum(2, 2).run("ab|b|").check("invalid valid valid", Some(1), 0);
    Scenario::quorum(3, 3).run("aab|").check("valid valid invalid", Some(0), 0);
    Scenario::quorum(4, 4).run("aabb|").check("inconclusive inconclusive inconclusive inconclusive unsent", None, 0);
    Scenario::quorum(1, 2).run("ab|").check("valid invalid", Some(0), 0);
    Scenario::quorum(2, 2).run("?a|").check("rejected inconclusive unsent", None, 0);
}

#[test]
fn endless_disagreement_fails_the_job() {
    Scenario::quorum(2, 2).run("ab|c|d|e|f|g|").check(&["disagreed"; 7].join(" "), None, 4);
}

#[test]
fn a_late_instance_is_paid_what_the_quorum_was() {
    let mut scenario = Scenario::quorum(2, 2).run("_aa|");
    assert_eq!(scenario.succeed(0, 'a', 9e4), ReportOutcome::Success);
    let scenario = scenario.run("||");
    scenario.check("valid valid valid", Some(1), 0);
    assert_eq!(scenario.grants.iter().map(|grant| grant.amount).collect::<Vec<_>>(), [scenario.grants[0].amount; 3]);
}

#[test]
fn a_late_instance_must_pass_the_check_and_agree() {
    for (output, state) in [('b', "invalid"), ('?', "rejected"), ('#', "unchecked"), ('%', "unchecked"), ('A', "valid")]
    {
        let mut scenario = Scenario::quorum(2, 2).run("_aa|");
        scenario.succeed(0, output, 1.0);
        scenario.run("|").check(&format!("{state} valid valid"), Some(1), 0);
    }
}

#[test]
fn a_suspicious_instance_needs_a_majority_of_the_lifted_quorum() {
    Scenario::quorum(1, 1).run("A|").check("inconclusive unsent", None, 0);
    Scenario::quorum(1, 1).run("A|A|").check("valid valid", Some(0), 0);
    Scenario::quorum(1, 2).run("Ab|").check("inconclusive inconclusive unsent", None, 0);
    Scenario::quorum(1, 2).run("Ab|b|").check("invalid valid valid", Some(1), 0);
}

#[test]
fn what_cannot_be_judged_yet_stays_due_and_loses_nothing() {
    for (script, states) in [("a#|", "inconclusive unchecked"), ("a%|", "unchecked unchecked")] {
        let mut scenario = Scenario::quorum(2, 2).run(script);
        scenario.check(states, None, 0);
        scenario.outputs.insert(1, 'a');
        scenario.run("|").check("valid valid", Some(0), 0);
    }
}

#[test]
fn an_instance_that_cannot_be_judged_holds_back_no_quorum_of_others() {
    for stuck in ['#', '%'] {
        let mut scenario = Scenario::quorum(2, 3).run(&format!("{stuck}aa|"));
        scenario.check("unchecked valid valid", Some(1), 0);
        scenario.outputs.insert(0, 'a');
        assert_eq!(scenario.run("|").grants.len(), 3);
    }
}

#[test]
fn findings_that_miss_a_newcomer_decide_nothing() {
    let scenario = Scenario::quorum(2, 3).run("aa");
    let findings = scenario.findings();
    let mut scenario = scenario.run("b");
    scenario.validate_by(&findings);
    scenario.check("unchecked unchecked unchecked", None, 0);
    scenario.run("|").check("valid valid invalid", Some(0), 0);
}

#[test]
fn only_a_compared_instance_earns_trust() {
    let in_a_row = |mut scenario: Scenario| {
        scenario.job.attributes = JobAttributes { quorum_if_untrusted: Some(2), ..JobAttributes::default() }.into();
        scenario
            .run("aa|")
            .statistics
            .host_app_versions
            .values()
            .map(|record| record.consecutive_valid)
            .collect::<Vec<_>>()
    };
    assert_eq!([in_a_row(Scenario::quorum(1, 1)), in_a_row(Scenario::quorum(2, 2))], [vec![0], vec![1, 1]]);
}

#[test]
fn stderr_must_hold_every_string_or_none() {
    let check = |reject_if_present| {
        let processing = ProcessingConfig {
            stderr_strings: vec!["one".into(), "two".into()],
            reject_if_present,
            ..ProcessingConfig::default()
        };
        ["one two", "two", ""].map(|stderr| processing.accepts_stderr(stderr))
    };
    assert_eq!([check(false), check(true)], [[true, false, false], [false, false, true]]);
}
