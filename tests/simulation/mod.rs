//! A thousand hosts, not all of them honest, work off a batch on a virtual clock. docs/performance.md has the figures,
//! which `cargo test simulation -- --nocapture` prints.

mod project;
mod volunteer;

use muster_protocol::{HostId, Time, UserId};
use muster_scheduler::{AlternativeHost, InstanceOwner};
use muster_validator::InstanceState;
use project::SimulatedProject;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;
use volunteer::{HostBehavior, RIGHT_ANSWER, ReceivedInstance, TRUE_FPOPS, Volunteer};

const HOSTS: i64 = 1000;
const JOBS: i64 = 50_000;
const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(86_400);
/// The true size of a job is this many times the submitter's estimate.
const UNDERESTIMATE_FACTOR: f64 = 2.0;
/// A host's statistics count as settled once it has had this many instances.
const MIN_SETTLED_INSTANCES: usize = 25;

fn choose_behavior(id: i64, rng: &mut StdRng) -> HostBehavior {
    match id % 40 {
        0..4 => HostBehavior::WrongAnswers,
        4 => HostBehavior::InflatesSpeed,
        5 => HostBehavior::InflatesTime,
        6..10 => HostBehavior::Vanishes(Time(0) + rng.random_range(1..120) * HOUR),
        _ => HostBehavior::Honest,
    }
}

/// Runs until every job has ended, and returns the project, the volunteers and the time. `answers` are the honest
/// answers of the versions.
fn simulate(hosts: i64, jobs: i64, answers: [u64; 3]) -> (SimulatedProject, Vec<Volunteer>, Time) {
    let mut project = SimulatedProject::new();
    let mut rng = StdRng::seed_from_u64(1);
    project.submit(jobs, TRUE_FPOPS / UNDERESTIMATE_FACTOR, 4 * DAY);
    let mut volunteers: Vec<_> =
        (1..=hosts).map(|id| Volunteer::new(id, choose_behavior(id, &mut rng), &mut rng)).collect();
    volunteers.iter_mut().for_each(|volunteer| volunteer.answers = answers);
    let mut calls: BinaryHeap<_> =
        (0..volunteers.len()).map(|index| Reverse((Time(rng.random_range(0..3_600_000)), index))).collect();
    for now in (1..24 * 90).map(|hours| Time(0) + hours * HOUR) {
        project.partners = [0, 1, 2].map(|version| active_hosts(&volunteers, version, now));
        while let Some(Reverse((at, index))) = calls.peek().copied().filter(|call| call.0.0 < now) {
            calls.pop();
            calls.extend(volunteers[index].call(&mut project, at, &mut rng).map(|next| Reverse((next, index))));
        }
        let claims = |host: HostId| {
            let profile = &volunteers[host.0 as usize - 1].request.profile;
            (profile.flops, profile.coprocessors.first().map(|gpu| gpu.peak_flops))
        };
        project.run_maintenance(now, hosts as u64, claims);
        if project.jobs.values().rev().all(|job| job.progress.is_decided()) {
            return (project, volunteers, now);
        }
    }
    panic!("some jobs never ended");
}

/// Returns a few of the hosts that can run a version and have not been gone for a day.
fn active_hosts(volunteers: &[Volunteer], version: usize, now: Time) -> Vec<AlternativeHost> {
    let is_gone = |volunteer: &Volunteer| matches!(volunteer.behavior, HostBehavior::Vanishes(at) if at + DAY < now);
    let able =
        volunteers.iter().zip(1..).filter(|(volunteer, _)| volunteer.speeds[version] > 0.0 && !is_gone(volunteer));
    let partner =
        |id| AlternativeHost { owner: InstanceOwner::User(UserId(id)), origin: Default::default(), is_proven: true };
    able.take(8).map(|(_, id)| partner(id)).collect()
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (count, sum) = values.fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + value));
    assert!(count >= 100.0, "only {count} samples");
    sum / count
}

fn fraction_true(tests: impl Iterator<Item = bool>) -> f64 {
    mean(tests.map(f64::from))
}

#[test]
fn versions_whose_answers_all_differ_cost_few_instances_and_no_honest_hosts_record() {
    const FEW_JOBS: i64 = 3000;
    let (project, volunteers, end) = simulate(60, FEW_JOBS, [0, 1, 2]);
    let instances = || project.jobs.values().flat_map(|job| &job.instances);
    let count = |is_cheat: bool, state| {
        let hosts = instances().filter(|it| it.state == state).filter_map(|it| Some(it.assignment.as_ref()?.host));
        hosts
            .filter(|host| (volunteers[host.0 as usize - 1].behavior == HostBehavior::WrongAnswers) == is_cheat)
            .count()
    };
    let states = [InstanceState::Valid, InstanceState::Unverified, InstanceState::Invalid];
    let [honest, cheating] = [false, true].map(|is_cheat| states.map(|state| count(is_cheat, state)));
    let days = end.unix_seconds() / 86_400;
    println!("valid, unverified and invalid in {days} days: {honest:?} of honest hosts, {cheating:?} of cheats");
    let failed = project.jobs.values().filter(|job| job.progress.canonical.is_none()).count();
    assert!(honest[2] == 0 && cheating[0] == 0 && failed <= FEW_JOBS as usize / 1000);
    assert!(honest[1] * 20 < honest[0] && cheating[1] * 5 < cheating[2]);
}

#[test]
fn honest_work_wins_and_cheating_does_not_pay() {
    let (project, volunteers, end) = simulate(HOSTS, JOBS, [RIGHT_ANSWER; 3]);
    let answers = || project.jobs.values().filter_map(|job| Some(project.outputs[&job.key(job.progress.canonical?)]));
    let wrong = answers().filter(|&answer| answer != RIGHT_ANSWER).count();
    let failed = JOBS as usize - answers().count();
    let instances: usize = project.jobs.values().map(|job| job.instances.len()).sum();
    println!(
        "{instances} instances in {} days; {wrong} wrong answers accepted, {failed} jobs failed",
        end.unix_seconds() / 86_400
    );
    assert!(wrong == 0 && failed <= JOBS as usize / 1000);

    let behavior_of = |host: HostId| volunteers[host.0 as usize - 1].behavior;
    let grants_of = |behavior| project.grants.iter().filter(move |grant| behavior_of(grant.host) == behavior);
    let per_job = |behavior| mean(grants_of(behavior).map(|grant| grant.amount));
    let honest = per_job(HostBehavior::Honest);
    let [by_speed, by_time] =
        [HostBehavior::InflatesSpeed, HostBehavior::InflatesTime].map(|cheat| per_job(cheat) / honest);
    println!(
        "an honest host earns {honest:.1} a job; inflating speed earns {by_speed:.3} times that, and time {by_time:.3}"
    );
    assert!(by_speed <= 1.2 && by_time <= 1.2 && grants_of(HostBehavior::WrongAnswers).count() == 0);

    let honest = || volunteers.iter().filter(|volunteer| volunteer.behavior == HostBehavior::Honest);
    let is_near = |task: &ReceivedInstance| (task.estimate_over_truth - 1.0).abs() <= 0.1;
    let first = fraction_true(honest().map(|volunteer| is_near(&volunteer.received[0])));
    // Takes the last instance of a version, if the host's statistics for that version have settled.
    let last = |volunteer: &Volunteer, version| {
        volunteer
            .received
            .iter()
            .filter(|task| task.version == version)
            .skip(MIN_SETTLED_INSTANCES)
            .last()
            .map(|task| task.estimate_over_truth)
    };
    let errors: Vec<_> = honest()
        .flat_map(|volunteer| (0..3).filter_map(|version| last(volunteer, version)))
        .map(|ratio| (ratio - 1.0).abs())
        .collect();
    let mean_error = 100.0 * mean(errors.iter().copied());
    let worst = 100.0 * errors.iter().copied().fold(0.0, f64::max);
    println!(
        "{:.0}% of first estimates are within 10%; {} settled ones are off by {mean_error:.1}%, at worst {worst:.1}%",
        100.0 * first,
        errors.len()
    );
    assert!(first < 0.5 && worst <= 10.0);

    for (faster, name) in [(1, "avx"), (0, "plain")] {
        let with_choice = || {
            honest().filter(|volunteer| {
                volunteer.speeds[1] > 0.0 && volunteer.speeds[faster] > volunteer.speeds[1 - faster]
            })
        };
        let on_cpu = |volunteer: &Volunteer| {
            volunteer
                .received
                .iter()
                .filter(|task| task.version < 2)
                .map(|task| task.version == faster)
                .collect::<Vec<_>>()
        };
        let at_first = fraction_true(with_choice().map(|volunteer| on_cpu(volunteer)[0]));
        let settled = fraction_true(
            with_choice().flat_map(|volunteer| on_cpu(volunteer).into_iter().skip(MIN_SETTLED_INSTANCES)),
        );
        println!(
            "where {name} is really faster, it is {:.0}% of first tasks and {:.0}% of later ones",
            100.0 * at_first,
            100.0 * settled
        );
        assert!(settled >= 0.9);
    }
}
