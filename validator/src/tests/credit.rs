//! Tests of credit. Jobs are estimated at 1e13 operations, which are worth 23.148148, and bounded at 1e15.

use super::*;
use crate::credit::{CREDIT_PER_FLOP, ClaimLimit, CreditClaim, CreditTotals, PfcStats, Policy, Processor};

const VERSION: VersionId = VersionId(1);

#[derive(Clone, Copy)]
struct Run {
    seconds: f64,
    flops: f64,
    /// The number and the mean of the host's peak FLOP count samples.
    pfc: (u64, f64),
    consecutive_valid: u32,
    version: Option<VersionId>,
}

const X: Run = Run { seconds: 3600.0, flops: 4e9, pfc: (0, 0.0), consecutive_valid: 50, version: Some(VERSION) };
const Y: Run = Run { seconds: 7200.0, flops: 5e9, ..X };
const Z: Run = Run { flops: 4e13, ..X };

fn average((count, mean): (u64, f64)) -> Average {
    Average { count, mean, variance: 0.0 }
}

fn with(run: Run, count: u64, mean: f64) -> Run {
    Run { pfc: (count, mean), ..run }
}

fn mature(scenario: &mut Scenario) {
    scenario.statistics.pfc_stats =
        PfcStats { min_avg_pfc: 1.6, pfcs: [(VERSION, average((500, 2.0)))].into(), scales: [(VERSION, 0.8)].into() };
}

fn new(_: &mut Scenario) {}

/// `outputs` has a letter for each run.
fn scenario_with(prepare: impl Fn(&mut Scenario), runs: &[Run], outputs: &str) -> Scenario {
    let mut scenario = Scenario::quorum(runs.len() as u32, runs.len() as u32);
    scenario.job.cost.fpops_bound = Some(1e15);
    prepare(&mut scenario);
    let numbers: Vec<_> = runs.iter().map(|run| scenario.send(run.flops).unwrap()).collect();
    scenario.now = scenario.now + DAY;
    for ((number, run), output) in numbers.into_iter().zip(runs).zip(outputs.chars()) {
        let assignment = scenario.job.instances[number as usize].assignment.as_mut().unwrap();
        assignment.version = run.version;
        let key =
            HostAppVersionKey { host: assignment.host, app: AppId(1), version: run.version, resource: Resource::CPU };
        scenario.statistics.host_app_versions.insert(
            key,
            HostAppVersion {
                pfc: average(run.pfc),
                consecutive_valid: run.consecutive_valid,
                ..HostAppVersion::default()
            },
        );
        scenario.succeed(number, output, run.seconds);
    }
    scenario.run("|")
}

/// Returns the claims, marked N if normal, and then the grant.
fn check(prepare: impl Fn(&mut Scenario), runs: &[Run]) -> String {
    let grants = scenario_with(prepare, runs, "aaa").grants;
    assert!(grants.len() == runs.len() && grants.iter().all(|grant| grant.amount == grants[0].amount));
    let claim = |claim: CreditClaim| format!("{:.6}{} ", claim.credit, if claim.is_normal() { " N" } else { "" });
    format!(
        "{}=> {:.6}",
        grants.iter().filter_map(|grant| grant.breakdown.claim).map(claim).collect::<String>(),
        grants[0].amount
    )
}

/// Returns the host's statistics after the run.
fn record_after(prepare: impl Fn(&mut Scenario), run: Run) -> String {
    let record = *scenario_with(prepare, &[run], "a").statistics.host_app_versions.values().next().unwrap();
    format!("{} {:.4} {:.1e}", record.pfc.count, record.pfc.mean, record.run_time.mean)
}

#[test]
fn a_day_at_one_gigaflops_earns_200() {
    assert_eq!([86_400e9, 1e13].map(|flop| format!("{:.6}", CREDIT_PER_FLOP * flop)), ["200.000000", "23.148148"]);
}

#[test]
fn a_new_app_pays_the_claims_nearest_the_estimate() {
    assert_eq!(check(new, &[X]), "33.333333 => 33.333333");
    assert_eq!(check(new, &[X, Y]), "33.333333 83.333333 => 41.666667");
    assert_eq!(record_after(new, X), "1 1.4400 3.6e-10");
}

#[test]
fn a_mature_app_scales_by_version_and_host() {
    let x = with(X, 50, 1.6);
    let y = with(Y, 50, 3.2);
    assert_eq!(check(mature, &[x]), "33.333333 N => 33.333333");
    assert_eq!(check(mature, &[x, y]), "33.333333 N 41.666667 N => 37.254902");
    assert!(record_after(mature, x).starts_with("51 1.5984"));
}

#[test]
fn two_normal_claims_decide_alone_and_one_counts_twice() {
    let x = with(X, 50, 1.6);
    assert_eq!(
        check(mature, &[x, with(Y, 50, 3.2), Run { flops: 4e11, ..X }]),
        "33.333333 N 41.666667 N 370.370370 => 37.254902"
    );
    assert_eq!(check(mature, &[x, with(Y, 5, 3.2)]), "33.333333 N 66.666667 => 36.666667");
}

#[test]
fn a_host_is_on_probation_until_ten_in_a_row_if_the_app_asks() {
    let strict = |scenario: &mut Scenario| (mature(scenario), scenario.settings.host_scale_check = true).0;
    let check = |in_a_row| check(strict, &[Run { consecutive_valid: in_a_row, ..with(X, 50, 1.6) }]);
    assert_eq!([check(9), check(10)], ["26.666667 => 26.666667", "33.333333 N => 33.333333"]);
}

#[test]
fn a_hosts_scale_is_at_most_ten() {
    assert_eq!(check(mature, &[with(X, 50, 0.1)]), "266.666667 N => 266.666667");
    assert!(record_after(mature, with(X, 50, 0.1)).starts_with("51 0.1090"));
}

#[test]
fn a_volunteers_own_program_earns_the_estimate_until_it_is_known() {
    let check = |count| check(mature, &[Run { version: None, ..with(X, count, 1.2) }]);
    assert_eq!([check(50), check(5)], ["44.444444 => 44.444444", "37.037037 => 37.037037"]);
}

#[test]
fn a_host_without_a_benchmark_is_paid_an_assumed_speed_within_the_cap() {
    let unmeasured = Run { flops: 1e9, ..X };
    assert_eq!(
        (check(new, &[unmeasured]), record_after(new, unmeasured)),
        ("35.833333 => 35.833333".into(), "0 0.0000 0.0e0".into())
    );
    let mut scenario = Scenario::quorum(1, 1);
    scenario.send(1e9);
    scenario.job.instances[0].assignment.as_mut().unwrap().core_cap = 3.63e9;
    scenario.succeed(0, 'a', 1.0);
    assert_eq!(scenario.run("|").grants[0].breakdown.claim.unwrap().flops, 3.63e9);
}

#[test]
fn claims_that_tell_nothing_of_the_version_still_lower_their_hosts_scale() {
    for run in [Run { flops: 1e9, seconds: 36_000.0, ..X }, Z] {
        assert!(record_after(mature, with(run, 50, 1.0)).starts_with("51 1.0900"));
        assert_eq!(scenario_with(mature, &[run], "a").statistics.pfc_stats.pfcs[&VERSION].count, 500);
    }
}

#[test]
fn an_unproven_host_claims_at_most_ten_times_the_estimate() {
    assert_eq!(check(new, &[Z]), "231.481481 => 231.481481");
    assert_eq!(check(new, &[X, Z]), "33.333333 231.481481 => 44.432918");
    assert!(record_after(new, Z).starts_with("0 "), "an absurd ratio is no sample");
}

#[test]
fn a_proven_host_claims_at_most_the_bound_or_ten_times_the_usual() {
    let limit = |bound| {
        let prepare = |scenario: &mut Scenario| (mature(scenario), scenario.job.cost.fpops_bound = bound).0;
        let claim = scenario_with(prepare, &[with(Z, 50, 1.6)], "a").grants[0].breakdown.claim.unwrap();
        (format!("{:.6}", claim.credit), claim.limit.unwrap())
    };
    assert_eq!(
        [limit(Some(1e15)), limit(None)],
        [("2314.814815".into(), ClaimLimit::Bound), ("370.370370".into(), ClaimLimit::Unusual)]
    );
}

#[test]
fn a_claim_above_the_ceiling_is_discarded_and_no_grant_passes_it() {
    let ceiling = |ceiling| move |scenario: &mut Scenario| scenario.settings.ceiling = Some(ceiling);
    assert_eq!(check(ceiling(1000.0), &[Z]), "231.481481 => 231.481481");
    assert_eq!(check(ceiling(100.0), &[Z]), "231.481481 => 23.148148");
    assert_eq!(check(ceiling(100.0), &[X, Z]), "33.333333 231.481481 => 33.333333");
    assert_eq!(check(ceiling(10.0), &[X]), "33.333333 => 10.000000");
}

#[test]
fn no_run_time_earns_less_than_nothing_or_more_than_the_time_away() {
    for (seconds, earned) in [(-5.0, "0.009259"), (0.0, "0.009259"), (f64::NAN, "0.009259"), (1e300, "800.000000")] {
        let large = |scenario: &mut Scenario| scenario.job.cost.fpops_estimate = 1e15;
        assert_eq!(check(large, &[Run { seconds, ..X }]), format!("{earned} => {earned}"));
    }
}

#[test]
fn sixteen_threads_run_as_one_on_a_new_host_earn_little_more() {
    let honest = Run { seconds: 1e13 / 64e9, flops: 64e9, ..X };
    let single = Run { seconds: 16.0 * honest.seconds, ..honest };
    assert_eq!(check(new, &[honest, single]), "23.148148 231.481481 => 25.412641");
    assert_eq!(check(new, &[single]), "231.481481 => 231.481481");
}

#[test]
fn a_lone_cpu_version_learns_what_is_usual_though_it_is_never_scaled() {
    let lone = |scenario: &mut Scenario| _ = scenario.statistics.pfc_stats.pfcs.insert(VERSION, average((500, 0.01)));
    let honest = Run { seconds: 25.0, ..X };
    let at_the_estimate = Run { seconds: 2500.0, ..X };
    assert_eq!(check(lone, &[honest, at_the_estimate]), "0.231481 23.148148 => 0.254583");
}

#[test]
fn versions_are_scaled_to_the_more_efficient_kind() {
    let check = |versions: &[(Processor, u64, f64)]| {
        let ids = || (1..).map(VersionId).zip(versions);
        let mut pfc_stats = PfcStats {
            pfcs: ids().map(|(id, &(_, count, mean))| (id, average((count, mean)))).collect(),
            ..PfcStats::default()
        };
        pfc_stats.rescale(&ids().map(|(id, &(processor, _, _))| (id, processor)).collect::<Vec<_>>());
        (pfc_stats.min_avg_pfc, pfc_stats.scales.into_values().collect::<Vec<_>>())
    };
    let cpu = (Processor::Cpu, 200, 2.0);
    let faster = (Processor::Cpu, 600, 1.0);
    let gpu = (Processor::Coprocessor, 150, 20.0);
    assert_eq!(check(&[cpu, faster, gpu]), (1.25, vec![0.625, 1.25, 0.0625]));
    assert_eq!(check(&[cpu, faster]), (1.25, vec![0.625, 1.25]));
    assert_eq!(check(&[gpu]), (2.0, vec![0.1]));
    assert_eq!(check(&[cpu]), (1.0, vec![]));
    assert_eq!(check(&[cpu, (Processor::Cpu, 100, 1.0)]), (1.0, vec![]));
}

fn by_run_time(scenario: &mut Scenario) {
    mature(scenario);
    scenario.settings.policy = Policy::RunTime;
}

fn worth(credit: f64) -> Run {
    Run { seconds: credit / CREDIT_PER_FLOP / X.flops, ..X }
}

/// Returns the credit of each instance.
fn earned(prepare: impl Fn(&mut Scenario), runs: &[Run], outputs: &str) -> String {
    let grants = scenario_with(prepare, runs, outputs).grants;
    grants.iter().map(|grant| format!("{:.2}", grant.amount)).collect::<Vec<_>>().join(" ")
}

fn new_by_run_time(scenario: &mut Scenario) {
    scenario.settings.policy = Policy::RunTime;
}

/// The usual claim of a mature app is 46.3, and that of a new one 23.1.
#[test]
fn understating_run_time_lowers_only_the_hosts_own_credit() {
    for honest in [5.0, 20.0, 100.0] {
        for prepare in [by_run_time, new_by_run_time] {
            assert_eq!(earned(prepare, &[honest, 0.01].map(worth), "aa"), format!("{honest:.2} 0.01"));
        }
    }
    assert_eq!(earned(by_run_time, &[40.0, 39.0].map(worth), "aa"), "40.00 39.00");
    let proven = with(worth(200.0), 50, 2.0);
    assert_eq!(earned(by_run_time, &[proven, worth(46.0)], "aa"), "200.00 46.00", "even on a long task");
}

#[test]
fn overstating_run_time_earns_what_the_partner_claimed() {
    assert_eq!(earned(new_by_run_time, &[10.0, 200.0].map(worth), "aa"), "10.00 10.00");
    assert_eq!(earned(by_run_time, &[50.0, 55.0].map(worth), "aa"), "50.00 50.00");
    assert_eq!(
        earned(by_run_time, &[50.0, 100.0, 200.0].map(worth), "aab"),
        "50.00 50.00",
        "an invalid claim is no support"
    );
}

#[test]
fn a_host_that_always_overstates_run_time_is_paid_its_true_time_even_alone() {
    let fivefold = with(worth(50.0), 50, 10.0);
    assert_eq!(earned(by_run_time, &[fivefold], "a"), "10.00");
    assert_eq!(earned(by_run_time, &[fivefold, worth(10.0)], "aa"), "10.00 10.00");
    assert_eq!(earned(by_run_time, &[fivefold, fivefold], "aa"), "10.00 10.00");
}

#[test]
fn understating_does_not_lower_the_shared_credit_of_a_new_app() {
    for honest in [3.0, 23.0, 46.0] {
        assert_eq!(earned(new, &[honest, 0.01].map(worth), "aa"), format!("{honest:.2} {honest:.2}"));
    }
}

#[test]
fn a_late_instance_is_not_held_to_an_understated_grant() {
    for (policy, earned) in [(Policy::New, "16.00"), (Policy::RunTime, "20.00")] {
        let mut scenario = Scenario::quorum(1, 2);
        mature(&mut scenario);
        scenario.settings.policy = policy;
        let [first, late] = [0, 1].map(|_| scenario.send(X.flops).unwrap());
        scenario.now = scenario.now + DAY;
        scenario.succeed(first, 'a', 1.0);
        let mut scenario = scenario.run("|");
        scenario.succeed(late, 'a', worth(20.0).seconds);
        assert_eq!(format!("{:.2}", scenario.run("|").job.instances[1].credit), earned, "{policy:?}");
    }
}

#[test]
fn run_time_credit_has_its_limits_too() {
    let bounded = |scenario: &mut Scenario| {
        (by_run_time(scenario), scenario.job.cost.fpops_bound = Some(10.0 / CREDIT_PER_FLOP)).0
    };
    assert_eq!(
        [19.0, 21.0].map(|credit| check(bounded, &[worth(credit)])),
        ["19.000000 => 19.000000", "10.000000 => 10.000000"]
    );
    assert_eq!(check(by_run_time, &[Z]), "370.370370 => 370.370370");
    assert_eq!(
        check(|scenario| (by_run_time(scenario), scenario.settings.ceiling = Some(5.0)).0, &[X]),
        "33.333333 => 5.000000"
    );
}

#[test]
fn fixed_credit_and_none_ignore_the_claims_but_keep_statistics() {
    let check = |policy, credit| {
        let prepare = move |scenario: &mut Scenario| {
            scenario.settings.policy = policy;
            scenario.settings.ceiling = Some(50.0);
            scenario.job.cost.credit = credit;
        };
        assert_eq!(record_after(prepare, X), record_after(new, X));
        check(prepare, &[X, Z])
    };
    assert_eq!(
        [Some(7.0), Some(0.0), Some(99.0), None].map(|credit| check(Policy::Fixed, credit)),
        ["=> 7.000000", "=> 0.000000", "=> 50.000000", "=> 23.148148"]
    );
    assert_eq!(check(Policy::None, Some(7.0)), "=> 0.000000");
}

#[test]
fn repeating_a_trickle_earns_no_more_than_the_time_away_and_the_bound() {
    let scenario = Scenario::quorum(1, 1).run(".");
    let mut paid = None;
    let mut ask = |hours: u32| {
        let requested = CreditClaim { seconds: 3600.0 * 10.0, flops: 4e9, ..CreditClaim::default() };
        let grant = scenario.job.pay_trickle(0, requested, paid, &scenario.settings, Time(0) + DAY / 24 * hours)?;
        paid = grant.breakdown.claim;
        Some(format!("{:.3}", grant.amount))
    };
    assert_eq!(
        [1, 1, 3, 20, 21].map(&mut ask),
        [Some("33.333".into()), None, Some("66.667".into()), Some("131.481".into()), None]
    );
}

#[test]
fn recent_credit_halves_in_a_week() {
    let start = Time(0) + 1000 * DAY;
    let mut totals = CreditTotals::default();
    let mut after = |amount, days: u32| {
        totals.add_for_work(amount, 43_200.0, start + days * DAY);
        format!("{:.6}", totals.recent)
    };
    let found = [after(100.0, 0), after(100.0, 1), after(100.0, 1), after(0.0, 8)];
    assert_eq!(
        (found, totals.total),
        (["200.000000", "190.572366", "200.474469", "100.237235"].map(String::from), 300.0)
    );

    let mut stamped = CreditTotals { updated_at: start, ..CreditTotals::default() };
    stamped.add_for_work(100.0, 43_200.0, start + DAY);
    assert_eq!(format!("{:.6}", stamped.recent), "9.427634");
}
