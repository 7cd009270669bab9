//! Tests of verdicts on answers from several platforms and devices.

use super::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Linux, Windows, macOS, a GPU and a conda environment. `A` stands for a volunteer's own program.
const KINDS: &str = "LWMGE";

fn kind(letter: char) -> Option<VersionKind> {
    KINDS.find(letter).map(|index| VersionKind(VersionId(index as i64 + 1)))
}

fn app_with(letters: &str) -> Scenario {
    let live = letters.chars().filter_map(kind);
    let kinds = VersionKinds {
        by_version: live.clone().map(|kind| (kind.0, kind)).collect(),
        live: live.collect(),
        with_environment: kind('E').map(|kind| kind.0).into_iter().collect(),
    };
    Scenario { kinds: Some(kinds), ..Scenario::quorum(2, 2) }
}

/// Plays answers such as `L=1.5`, each a kind and an output, and validates after each.
fn play(mut scenario: Scenario, answers: &str) -> Scenario {
    let answers = Vec::from_iter(answers.split(' ').map(|answer| answer.split_once('=').unwrap()));
    for &(letter, _) in &answers {
        let Some(number) = scenario.send(4e9) else { break };
        let sent = scenario.job.instance_mut(number).unwrap().assignment.as_mut().unwrap();
        sent.version = kind(letter.parse().unwrap()).map(|kind| kind.0);
        sent.resource = if letter == "G" { Resource::NVIDIA } else { Resource::CPU };
        scenario.succeed(number, 'a', 1.0);
        let output = |number: u32| answers[number as usize].1.as_bytes();
        let compare = |one, other| Some(RoundingComparison::of(output(one), output(other)).unwrap().likeness);
        scenario.validate_by(&Findings::gather(&scenario.job, 2, |_| Some(CheckResult::Good), compare));
    }
    scenario
}

#[track_caller]
fn check(answers: &str, states: &str) {
    let scenario = play(app_with(KINDS), answers);
    assert_eq!(Vec::from_iter(scenario.job.instances.iter().map(|it| it.state.name())).join(" "), states, "{answers}");
}

/// Plays jobs one after another, with the statistics of those before.
fn after_jobs(answers: &str, count: u32, mut statistics: CreditStatistics) -> CreditStatistics {
    for day in 0..count {
        statistics = play(Scenario { statistics, now: Time(0) + day * DAY, ..app_with(KINDS) }, answers).statistics;
    }
    statistics
}

#[test]
fn only_an_answer_of_the_same_kind_shows_another_to_be_wrong() {
    check("L=1e-05 W=1e-005", "valid valid");
    check("L=1 W=2", "inconclusive inconclusive unsent");
    check("L=1 W=2 W=2", "unverified valid valid");
    check("L=1 W=2 M=3 L=1", "valid unverified unverified valid");
    check("W=1 W=2 W=2", "invalid valid valid");
    check("W=1 L=2 W=2", "invalid valid valid");
    check("A=1 A=2 W=2", "unverified valid valid");
}

#[test]
fn a_near_miss_is_excused_as_far_as_the_kind_varies_between_hosts() {
    check("W=1.0e-16 W=2.0e-16 W=2.0e-16", "unverified valid valid");
    check("W=3.14160 W=3.14159 W=3.14159", "invalid valid valid");
    check("G=3.14160 G=3.14159 G=3.14159", "unverified valid valid");
    check("E=3.14160 E=3.14159 E=3.14159", "unverified valid valid");
    check("G=1.1 G=1.0 G=1.0", "invalid valid valid");
}

#[test]
fn an_app_with_one_kind_excuses_nothing_unless_it_has_an_environment() {
    play(app_with("L"), "A=1 L=2 L=2").check("invalid valid valid", Some(1), 0);
    play(app_with("E"), "E=1.0e-16 E=0.0 E=0.0").check("unverified valid valid", Some(1), 0);
}

#[test]
fn an_answer_that_two_hosts_gave_exactly_is_preferred() {
    let scenario = Scenario { kinds: app_with(KINDS).kinds, ..Scenario::quorum(3, 3) };
    play(scenario, "L=0.50000000000001 W=0.5 W=0.5").check("valid valid valid", Some(1), 0);
}

#[test]
fn an_unverified_answer_costs_only_the_right_to_run_alone() {
    let before = after_jobs("L=1 W=1", 12, CreditStatistics::default());
    let after = after_jobs("L=1 W=2 W=2", 1, before.clone());
    let [before, after] = [before, after].map(|it| *it.host_app_versions.values().next().unwrap());
    assert_eq!(after, HostAppVersion { valid_before_unverified: 12, ..before });
    assert_eq!([before.consecutive_confirmed(), after.consecutive_confirmed()], [12, 0]);
}

#[test]
fn differences_between_kinds_are_no_reason_to_pause() {
    for (answers, is_evidence) in [("L=1 W=2", false), ("L=1 W=2 M=3", false), ("L=1 W=2 W=3", true), ("W=1 W=2", true)]
    {
        let job = play(app_with(KINDS), answers).job;
        let last = &job.instances[job.instances.len() - 2];
        let observed = job.observe(&Instance { state: InstanceState::Unchecked, ..last.clone() }, last);
        assert_eq!(observed.is_some(), is_evidence, "{answers}");
    }
}

#[test]
fn kinds_diverge_after_four_jobs_and_converge_after_two() {
    let diverge = |statistics: &CreditStatistics, one, other| {
        statistics.divergences.diverge(kind(one).unwrap(), kind(other).unwrap())
    };
    let three = after_jobs("L=1 M=3 W=2 W=2", 3, CreditStatistics::default());
    assert!(!diverge(&three, 'L', 'W'));
    let many = after_jobs("L=1 M=3 W=2 W=2", 20, three);
    assert!(diverge(&many, 'L', 'W') && diverge(&many, 'W', 'M') && diverge(&many, 'L', 'M'));
    let healed = after_jobs("L=1 M=1", 2, many);
    assert!(diverge(&healed, 'L', 'W') && !diverge(&healed, 'L', 'M'));
    assert!(after_jobs("L=1 W=1", 5, CreditStatistics::default()).divergences.is_empty());
}

#[test]
fn kinds_diverge_even_if_no_further_host_settles_their_jobs() {
    let divergences = |answers, count| after_jobs(answers, count, CreditStatistics::default()).divergences;
    let pairs = |count| divergences("L=1 G=2", count).diverging_pairs().count();
    assert_eq!([3, 4].map(pairs), [0, 1]);
    assert!(divergences("W=1 L=2 W=2", 8).is_empty());
}

#[test]
fn an_account_that_keeps_differing_is_doubted_and_then_rationed() {
    let standing = |answers: &str, count| {
        let divergences = after_jobs(answers, count, CreditStatistics::default()).divergences;
        divergences.standing(UserId(0), answers.chars().next().and_then(kind))
    };
    assert_eq!([7, 8].map(|count| standing("A=1 W=2 W=2", count)), [Standing::Unverified, Standing::Doubted]);
    assert_eq!([63, 64].map(|count| standing("M=1 W=2 W=2", count)), [Standing::Unverified, Standing::Rationed]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// Kinds in the same group give the same answer, and each liar gives an answer of its own.
    #[test]
    fn honest_work_is_never_invalid_and_a_lie_is_never_valid(
        groups in prop::array::uniform6(0..3),
        hosts in prop::collection::vec((0..6usize, prop::bool::weighted(0.3)), 2..8),
    ) {
        let answer = |(number, &(kind, lies)): (usize, &(usize, bool))| {
            let output = if lies { format!("lie{number}") } else { format!("{}.50000000000000{number}", groups[kind]) };
            format!("{}={output}", &"LWMGEA"[kind..=kind])
        };
        let scenario = play(app_with(KINDS), &Vec::from_iter(hosts.iter().enumerate().map(answer)).join(" "));
        for (instance, &(_, lies)) in scenario.job.instances.iter().zip(&hosts) {
            prop_assert_ne!(instance.state, if lies { InstanceState::Valid } else { InstanceState::Invalid });
            prop_assert_eq!(instance.credit > 0.0, instance.state == InstanceState::Valid);
        }
    }
}
