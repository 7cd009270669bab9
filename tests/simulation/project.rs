//! A project in memory. The real scheduler and validator make every decision, and this module only stores the outcome.

use muster_config::{Config, Diagnostics, JobLimits};
use muster_model::{App, ProjectConfig, User, Version};
use muster_plan_classes::PlanClasses;
use muster_protocol::files::{Download, Package, SignedFile};
use muster_protocol::reply::SchedulerReply;
use muster_protocol::request::SchedulerRequest;
use muster_protocol::{
    AppId, BatchId, HostId, InstanceKey, JobId, QueueId, SubmissionId, Time, UserId, VersionId, VersionNumber,
};
use muster_scheduler::{
    AlternativeHost, Catalog, Deferral, HeldInstance, HostHistory, HostSpeeds, Need, Queue, QueueEntry, QueueRef,
    Queues, RequestContext, RoundContext, SchedulerCaller, WorkingSet,
};
use muster_validator::credit::{CreditGrant, CreditStatistics, CreditTotals};
use muster_validator::{
    CheckResult, Cost, Findings, HostAppVersionKey, InstanceLimits, InstanceState, Job, JobProgress, VerdictContext,
};
use rand::rngs::StdRng;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

pub const PLATFORM: &str = "x86_64-pc-linux-gnu";
/// The plan class of each version. The classes promise that `avx` is 1.5 times as fast as the plain version.
pub const VERSIONS: [&str; 3] = ["", "avx", "gpu"];
const CLASSES: &str = "<plan_classes>
    <plan_class><name>avx</name><cpu_feature>avx</cpu_feature><projected_flops_scale>1.5</projected_flops_scale></plan_class>
    <plan_class><name>gpu</name><gpu_type>nvidia</gpu_type><cpu_frac>0.01</cpu_frac></plan_class>
</plan_classes>";
const OPTIONS: &str = "<config><master_url>http://a.b/</master_url><one_result_per_user_per_wu/>
    <daily_result_quota>500</daily_result_quota><max_wus_in_progress>2</max_wus_in_progress>
    <max_wus_in_progress_gpu>2</max_wus_in_progress_gpu></config>";
const APP: AppId = AppId(1);
const QUORUM: u32 = 2;

pub struct SimulatedProject {
    pub jobs: BTreeMap<JobId, Job>,
    pub grants: Vec<CreditGrant>,
    /// What each returned instance gave as its output.
    pub outputs: HashMap<InstanceKey, u64>,
    /// The active hosts that can run each of the `VERSIONS`.
    pub partners: [Vec<AlternativeHost>; 3],
    project_config: ProjectConfig,
    app: App,
    speeds: Arc<HostSpeeds>,
    statistics: CreditStatistics,
    credit: BTreeMap<HostId, CreditTotals>,
    queues: Vec<(Queue, BTreeMap<i64, JobId>)>,
    last_position: i64,
    /// Jobs that may have an instance in progress on each host.
    sent: BTreeMap<HostId, BTreeSet<JobId>>,
}

impl SimulatedProject {
    pub fn new() -> SimulatedProject {
        let diagnostics = &mut Diagnostics::new(String::new());
        let config = Config::read(OPTIONS, diagnostics).unwrap().into();
        let classes = PlanClasses::read(CLASSES, diagnostics).unwrap().into();
        assert_eq!(diagnostics.iter().next(), None);
        let file = Download { name: "program".into(), size: 1, ..Download::default() };
        let program = SignedFile { file, signature: String::new(), executable: true };
        let package = Arc::new(Package::new(program, Vec::new()));
        let version = |(class, id): (&str, i64)| Version {
            id: VersionId(id),
            number: VersionNumber(100),
            platform: PLATFORM.into(),
            plan_class: class.into(),
            package: package.clone(),
            settings: Default::default(),
            deprecated: false,
        };
        let app =
            App { id: APP, versions: VERSIONS.into_iter().zip(1..).map(version).collect(), ..App::new("app", QUORUM) };
        let project_config = ProjectConfig { config, limits: JobLimits::default(), classes };
        let (jobs, grants, outputs, speeds, statistics, credit, queues, sent) = Default::default();
        SimulatedProject {
            jobs,
            grants,
            outputs,
            partners: Default::default(),
            project_config,
            app,
            speeds,
            statistics,
            credit,
            queues,
            last_position: 0,
            sent,
        }
    }

    pub fn submit(&mut self, tasks: i64, fpops_estimate: f64, time_allowed: Duration) {
        for id in (1..=tasks).map(JobId) {
            let (attributes, layout, payload, retention, instances, effects) = Default::default();
            let mut job = Job {
                id,
                name: id.to_string(),
                app: APP,
                batch: BatchId(1),
                submission: SubmissionId(1),
                cost: Cost {
                    fpops_estimate,
                    fpops_bound: None,
                    memory: 1 << 20,
                    disk: 1 << 20,
                    time_allowed,
                    credit: None,
                },
                limits: InstanceLimits::with_retries(QUORUM),
                progress: JobProgress { quorum: QUORUM, replicas: QUORUM, ..JobProgress::default() },
                attributes,
                layout,
                payload,
                retention,
                instances,
                effects,
            };
            job.transition(&self.project_config.config, Time(0));
            job.progress.lane = Default::default();
            self.store(job, Time(0));
        }
    }

    pub fn serve(&mut self, request: &SchedulerRequest, now: Time, rng: &mut StdRng) -> SchedulerReply {
        let host = request.host_id.unwrap();
        let (name, email, cross_project_id, team, settings, created_at, credit) = Default::default();
        let user = User { id: UserId(host.0), name, email, cross_project_id, team, settings, created_at, credit };
        let caller = SchedulerCaller::new(request, user, host, now);
        let held = self.held_by(host);
        let project_config = self.project_config.clone();
        let first = HostAppVersionKey { host, app: APP, version: None, resource: Default::default() };
        let host_records = self.statistics.host_app_versions.range(first..).take_while(|(key, _)| key.host == host);
        let records: Vec<_> = host_records.map(|(key, record)| (key.clone(), *record)).collect();
        let catalog = Catalog {
            apps: Arc::new(
                [(
                    APP,
                    App {
                        pfc_stats: self.statistics.pfc_stats.clone(),
                        divergences: self.statistics.divergences.clone(),
                        ..self.app.clone()
                    },
                )]
                .into(),
            ),
            platforms: Arc::new([PLATFORM.into()].into()),
            speeds: self.speeds.clone(),
            queues: Queues::new(
                self.queues.iter().filter(|(_, entries)| !entries.is_empty()).map(|(queue, _)| queue.clone()).collect(),
                Default::default(),
            )
            .into(),
            ..Catalog::default()
        };

        let round = RoundContext { project_config: &project_config, catalog: &catalog, code_sign_key: "", now };
        let mut working_set = WorkingSet::default();
        let needed = RequestContext::jobs_needed(request, &held, &project_config.config);
        working_set.add_jobs(needed.iter().map(|name| self.jobs[&name.parse().unwrap()].clone()).collect());
        let mut context =
            RequestContext::new(round, request, &caller, HostHistory { held: &held, records: &records }, rng);
        context.begin(&held, &mut working_set);
        while let Some(need) = context.fill(&mut working_set) {
            // Each simulated host is a computer of its own, with no public address. Jobs wait only for partners.
            let page = match need {
                Need::Page(page) => page,
                Need::Origins(hosts) => {
                    working_set.separation.add_origins(hosts.into_iter().map(|host| (host, Default::default())));
                    continue;
                }
                Need::Alternatives(queue, group) => {
                    let hosts = match group {
                        Deferral::LacksKind(kind) => self.partners[kind.0.0 as usize - 1].clone(),
                        _ => Vec::new(),
                    };
                    working_set.separation.add_alternatives(queue.id, group, hosts, 0);
                    continue;
                }
                other => panic!("the simulation has no use for {other:?}"),
            };
            let waiting = self.queues[page.queue.0 as usize - 1].1.range(page.after + 1..).take(page.wanted + 1);
            let entries: Vec<_> =
                waiting.map(|(&position, &job)| QueueEntry { queue: page.queue, position, job }).collect();
            working_set.add_jobs(entries.iter().map(|entry| self.jobs[&entry.job].clone()).collect());
            working_set.add_page(page, &entries, entries.len() <= page.wanted);
        }
        let outcome = context.finish();

        self.statistics.host_app_versions.extend(outcome.records);
        self.sent
            .entry(host)
            .or_default()
            .extend(outcome.reply.instances.iter().map(|task| task.job_name.parse::<JobId>().unwrap()));
        working_set
            .exhausted_entries()
            .iter()
            .for_each(|it| _ = self.queues[it.queue.0 as usize - 1].1.remove(&it.position));
        working_set.jobs().for_each(|job| self.store(job.clone(), now));
        outcome.reply
    }

    /// Does a server's hourly maintenance. `claims` gives a host's speed for a core, and for its GPU if it has one.
    pub fn run_maintenance(&mut self, now: Time, hosts: u64, claims: impl Fn(HostId) -> (f64, Option<f64>)) {
        let overdue: BTreeSet<_> = self
            .sent
            .values()
            .flatten()
            .filter(|id| !self.jobs[id].overdue_instances(now).is_empty())
            .copied()
            .collect();
        for id in overdue {
            let mut job = self.jobs[&id].clone();
            job.expire(&self.project_config.config, now);
            self.store(job, now);
        }
        let active = self.credit.iter().filter(|(_, totals)| totals.recent_at(now) > HostSpeeds::ACTIVE_CREDIT);
        let (cores, gpus): (Vec<_>, Vec<_>) = active.map(|(host, _)| claims(*host)).unzip();
        let mut speeds = HostSpeeds::measure(hosts, cores);
        speeds.measure_coprocessor(muster_protocol::Resource::NVIDIA, gpus.into_iter().flatten().collect());
        self.speeds = speeds.into();
    }

    fn held_by(&mut self, host: HostId) -> Vec<HeldInstance> {
        let running = |job: &Job| {
            let instance = job
                .instances
                .iter()
                .find(|instance| instance.assignment.as_ref().is_some_and(|sent| sent.host == host))?;
            let key = job.key(instance.number);
            let job_name = job.name.clone();
            let resource = instance.assignment.as_ref()?.resource.clone();
            let job_has_canonical = job.progress.canonical.is_some();
            let job_failures = job.progress.failures;
            (instance.state == InstanceState::InProgress).then_some(HeldInstance {
                key,
                job_name,
                resource_use: muster_scheduler::ResourceUse { app: APP, resource, memory: 0, exclusive: false },
                job_has_canonical,
                job_failures,
                batch: job.batch,
                sent_at: instance.assignment.as_ref()?.sent_at,
                group: None,
            })
        };
        let sent = self.sent.entry(host).or_default();
        let held: Vec<_> = sent.iter().filter_map(|id| running(&self.jobs[id])).collect();
        *sent = held.iter().map(|it| it.key.job).collect();
        held
    }

    /// Stores a job, validating it first if that is due.
    fn store(&mut self, mut job: Job, now: Time) {
        let config = &self.project_config.config;
        job.effects.events.drain(..).for_each(|event| self.statistics.apply(&event, config.dispatch.daily_quota));
        if job.progress.validate_at.is_some() {
            let output = |number| self.outputs[&job.key(number)];
            let findings = Findings::gather(
                &job,
                QUORUM,
                |_| Some(CheckResult::Good),
                |one, other| Some((output(one) == output(other)).into()),
            );
            let kinds = self.app.version_kinds(config);
            let verdict_context = VerdictContext {
                config,
                app_quorum: QUORUM,
                kinds: kinds.as_ref(),
                credit_settings: &self.app.processing.credit,
                now,
            };
            for grant in job.validate(&findings, verdict_context, &mut self.statistics) {
                self.credit
                    .entry(grant.host)
                    .or_insert(CreditTotals { updated_at: now, ..CreditTotals::default() })
                    .add(grant.amount, now);
                self.grants.push(grant);
            }
            self.statistics.pfc_stats.rescale(&self.app.current_versions(&self.project_config.classes));
        }
        if std::mem::take(&mut job.effects).needs_queue_entry && job.has_unsent() {
            let index =
                self.queues.iter().position(|(queue, _)| queue.lane == job.progress.lane).unwrap_or(self.queues.len());
            if index == self.queues.len() {
                self.queues.push((Queue::of(&job, QueueRef::Stored(QueueId(index as i64 + 1))), BTreeMap::new()));
            }
            self.last_position += 1;
            self.queues[index].1.insert(self.last_position, job.id);
        }
        self.jobs.insert(job.id, job);
    }
}
