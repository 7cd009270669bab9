//! Tests random hosts, classes and queues against a simple model of the rules, which has no queues or version caching.

use super::*;
use muster_config::Diagnostics;
use muster_plan_classes::PlanClasses;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::collections::{BTreeMap, BTreeSet};

const RESOURCES: [&str; 4] = ["cpu", "nvidia", "amd", "fpga"];
const APPS: [&str; 2] = ["a", "b"];

#[derive(Clone, Debug)]
struct Class {
    app: usize,
    resource: usize,
    min_cores: u32,
}

#[derive(Clone, Debug)]
struct Machine {
    /// The number of cores, followed by the number of each coprocessor.
    devices: [u32; 4],
    gigabytes: u64,
}

/// A randomly generated project and its hosts.
#[derive(Clone, Debug)]
struct Scenario {
    classes: Vec<Class>,
    machines: Vec<Machine>,
    /// Each batch's app, number of jobs, quorum and gigabytes of memory.
    batches: Vec<(usize, usize, u32, u64)>,
    homogeneous: bool,
    per_core: u32,
    per_device: u32,
    of_app: u32,
    quota: u32,
}

/// One request: the host's index, the resources that it asks for, and the exit status of its first instance if it
/// reports that.
type Call = (usize, [bool; 4], Option<i32>);

fn scenario() -> impl Strategy<Value = Scenario> {
    let class =
        (0..2usize, 0..4usize, 1..4u32).prop_map(|(app, resource, min_cores)| Class { app, resource, min_cores });
    let machine = (1..5u32, [0..3u32, 0..3u32, 0..2u32], 1..5u64)
        .prop_map(|(cores, [a, b, c], gigabytes)| Machine { devices: [cores, a, b, c], gigabytes });
    let batch = (0..2usize, 1..30usize, 1..4u32, 1..4u64);
    let lists =
        (prop::collection::vec(class, 1..7), prop::collection::vec(machine, 6), prop::collection::vec(batch, 1..4));
    (lists, any::<bool>(), [0..4u32, 0..4u32, 0..9u32, 0..6u32]).prop_map(
        |((classes, machines, batches), homogeneous, [per_core, per_device, of_app, quota])| Scenario {
            classes,
            machines,
            batches,
            homogeneous,
            per_core,
            per_device,
            of_app,
            quota,
        },
    )
}

impl Scenario {
    fn build(&self) -> World {
        let Scenario { per_core, per_device, of_app, quota, .. } = self;
        let options = format!(
            "<one_result_per_user_per_wu/><ignore_delay_bound/><version_select_random_factor>1</version_select_random_factor>
            <max_wus_in_progress>{per_core}</max_wus_in_progress><max_wus_in_progress_gpu>{per_device}</max_wus_in_progress_gpu>
            <daily_result_quota>{quota}</daily_result_quota>"
        );
        let limits = format!("<app><app_name>a</app_name><total_limit><jobs>{of_app}</jobs></total_limit></app>");
        let mut world = World::new(&options, &[]).limited(&limits);
        let mut spec = String::new();
        APPS.iter().for_each(|app| world.app(app).settings.homogeneous_app_version = self.homogeneous);
        for (index, Class { app, resource, min_cores }) in self.classes.iter().enumerate() {
            let device =
                if *resource == 0 { String::new() } else { format!("<gpu_type>{}</gpu_type>", RESOURCES[*resource]) };
            spec +=
                &format!("<plan_class><name>c{index}</name>{device}<min_ncpus>{min_cores}</min_ncpus></plan_class>");
            world.add_version(APPS[*app], 100, &format!("c{index}"));
        }
        let mut found = Diagnostics::new(String::new());
        world.project_config.classes =
            PlanClasses::read(&format!("<plan_classes>{spec}</plan_classes>"), &mut found).unwrap().into();
        self.batches.iter().fold(world, |world, &(app, count, quorum, gigabytes)| {
            world.submit(TestSubmission {
                app: APPS[app],
                quorum,
                cost: Cost { memory: gigabytes << 30, ..COST },
                ..jobs(count)
            })
        })
    }

    /// Returns the id of the host with this index. Each user has two hosts.
    fn id(host: usize) -> HostId {
        HostId((10 * (host / 2 + 1) + host % 2) as i64)
    }

    fn request(&self, world: &World, &(index, wanted, report): &Call) -> TestRequest {
        let Machine { devices, gigabytes } = &self.machines[index];
        let id = Scenario::id(index);
        let seconds = |resource: usize| if wanted[resource] { 7000.0 } else { 0.0 };
        let mut request = host(id.0).cpu(seconds(0), 0).info("p_ncpus", devices[0]).info("m_nbytes", gigabytes << 30);
        for resource in (1..4).filter(|&resource| devices[resource] > 0) {
            request = request.device(RESOURCES[resource], devices[resource], seconds(resource) / 10.0, 0);
        }
        match report.zip(world.held_by(id).first()) {
            Some((status, held)) => request.reporting(&names::instance_name(&held.job_name, held.key.number), status),
            None => request,
        }
    }

    /// Returns how many more instances of this app and resource the host may hold; negative if it holds too many.
    fn room(&self, world: &World, index: usize, app: usize, resource: usize) -> i64 {
        let held = world.held_by(Scenario::id(index));
        let left = |limit: u32, count: usize| if limit == 0 { i64::MAX } else { i64::from(limit) - count as i64 };
        let per_unit = if resource == 0 { self.per_core } else { self.per_device };
        let on_resource = held.iter().filter(|held| held.resource_use.resource.name() == RESOURCES[resource]).count();
        let of_app = left(
            if app == 0 { self.of_app } else { 0 },
            held.iter().filter(|held| held.resource_use.app == AppId(1)).count(),
        );
        left(per_unit * self.machines[index].devices[resource], on_resource).min(of_app)
    }

    fn could_run_something(&self, world: &World, &(index, wanted, _): &Call) -> bool {
        let machine = &self.machines[index];
        let id = Scenario::id(index);
        let usable = |job: &Job, (version, class): (i64, &Class)| {
            let resource = Resource::named(RESOURCES[class.resource]);
            let key = HostAppVersionKey { host: id, app: job.app, version: Some(VersionId(version)), resource };
            let record = world.records.get(&key).copied().unwrap_or_default();
            let allowed = if record.quota(self.quota) == 1 {
                1
            } else {
                record.quota(self.quota) * machine.devices[class.resource]
            };
            job.app.0 == class.app as i64 + 1
                && job.progress.lane.version.is_none_or(|committed| committed.0 == version)
                && wanted[class.resource]
                && machine.devices[class.resource] > 0
                && machine.devices[0] >= class.min_cores
                && self.room(world, index, class.app, class.resource) > 0
                && (self.quota == 0 || record.sent_today < allowed)
        };
        let open = |job: &&Job| {
            job.has_unsent()
                && job.cost.memory <= machine.gigabytes << 30
                && !InstanceOwner::User(UserId(id.0 / 10)).has_had(job)
        };
        world.jobs.values().filter(open).any(|job| (1..).zip(&self.classes).any(|version| usable(job, version)))
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn limits_hold_nothing_goes_twice_and_whoever_could_work_does(
        scene in scenario(),
        rounds in prop::collection::vec(prop::collection::btree_map(0..6usize, (any::<[bool; 4]>(), prop::option::of(0..2i32)), 1..4), 1..15),
    ) {
        let mut world = scene.build();
        let mut sent = BTreeSet::new();
        for round in rounds {
            let calls: Vec<Call> = round.into_iter().map(|(index, (wanted, report))| (index, wanted, report)).collect();
            let requests: Vec<_> = calls.iter().map(|call| scene.request(&world, call)).collect();
            let outcomes = world.serve_together(&requests);
            for (&(host_index, wanted, _), outcome) in calls.iter().zip(&outcomes) {
                for instance in &outcome.reply.instances {
                    prop_assert!(sent.insert((instance.job_name.clone(), instance.number)));
                    let class = &scene.classes[instance.version.plan_class[1..].parse::<usize>().unwrap()];
                    let machine = &scene.machines[host_index];
                    prop_assert!(wanted[class.resource] && machine.devices[0] >= class.min_cores && instance.memory <= machine.gigabytes << 30);
                    prop_assert!(scene.room(&world, host_index, class.app, class.resource) >= 0);
                }
            }
            // The last request saw all that the round did, so the model and the scheduler must agree about it.
            let last = &calls[calls.len() - 1];
            let reply = &outcomes[calls.len() - 1].reply;
            prop_assert!(!reply.instances.is_empty() || !scene.could_run_something(&world, last), "{:?}", reply.messages);
        }
        for (key, record) in &world.records {
            let index = (0..6).find(|&index| Scenario::id(index) == key.host).unwrap();
            let devices = scene.machines[index].devices[RESOURCES.iter().position(|name| *name == key.resource.name()).unwrap()];
            prop_assert!(scene.quota == 0 || record.sent_today <= scene.quota * devices);
        }
        for job in world.jobs.values() {
            let assignments = job.instances.iter().filter_map(|instance| Some((instance.state, instance.assignment.as_ref()?)));
            let users: BTreeMap<_, _> = assignments.clone().map(|(_, sent)| (sent.user, sent.host)).collect();
            prop_assert_eq!(users.len(), assignments.clone().count());
            let versions: BTreeSet<_> = assignments.filter(|(state, _)| *state != InstanceState::Failed).map(|(_, sent)| sent.version).collect();
            prop_assert!(!scene.homogeneous || versions.len() <= 1);
        }
    }
}
