//! A project in memory, which loads and stores as the database would.

use super::*;
use muster_config::{Config, Diagnostics, JobLimits};
use muster_plan_classes::PlanClasses;
use muster_protocol::files::{Download, Layout, Package, SignedFile};
use muster_protocol::group::{GroupToken, TaskResult};
use muster_protocol::names::instance_name;
use muster_protocol::reply::{ReplyContext, SentInstance};
use muster_protocol::request::SchedulerRequest;
use rand::SeedableRng;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

const PAGE_SIZE: usize = 10;

#[derive(Clone)]
pub(super) struct World {
    pub(super) project_config: ProjectConfig,
    pub(super) apps: BTreeMap<AppId, App>,
    pub(super) speeds: HostSpeeds,
    pub(super) now: Time,
    pub(super) seed: u64,
    /// The settings that every user has. `host` is the same for every host.
    pub(super) user: UserSettings,
    pub(super) host: HostSettings,
    pub(super) jobs: BTreeMap<JobId, Job>,
    pub(super) records: BTreeMap<HostAppVersionKey, HostAppVersion>,
    pub(super) locked_elsewhere: Vec<JobId>,
    pub(super) tree: ShareTree,
    pub(super) pages_read: usize,
    /// For each page that was needed, up to `max_competing` queues that a round would read with it.
    pub(super) competing: Vec<Vec<QueueId>>,
    pub(super) max_competing: usize,
    pub(super) queues: Vec<Queue>,
    /// The network of each host that has a public address.
    pub(super) networks: BTreeMap<HostId, i64>,
    pub(super) alternatives: Vec<AlternativeHost>,
    pub(super) steady_hosts: SteadyHosts,
    pub(super) steady_host_searches: usize,
    /// When every host joined and every batch was submitted. `None` stands for the present.
    pub(super) hosts_created_at: Option<Time>,
    pub(super) submitted_at: Option<Time>,
    /// The active hosts that can run each kind of version.
    pub(super) partners: BTreeMap<VersionKind, Vec<AlternativeHost>>,
    /// The measured run time of every batch's jobs.
    pub(super) task_seconds: Option<f64>,
    pub(super) active_hosts: u64,
    pub(super) activity: RecentActivity,
    pub(super) load: ServerLoad,
    pub(super) openings: HashMap<BatchId, Opening>,
    pub(super) backlogs_read: usize,
    /// What the upload of every group says about its members, by place.
    pub(super) group_results: Vec<TaskResult>,
    origins: BTreeMap<HostId, HostOrigin>,
    bookmarks: BTreeMap<(QueueId, Deferral), i64>,
    entries: Vec<QueueEntry>,
    last_position: i64,
    cursors: Vec<QueueCursor>,
}

/// A submission. Jobs are named `j1`, `j2` and so on throughout the project.
#[derive(Clone, Debug)]
pub(super) struct TestSubmission {
    pub(super) app: &'static str,
    /// The batch's id, or `None` for a new batch.
    pub(super) batch: Option<i64>,
    pub(super) job_count: usize,
    pub(super) quorum: u32,
    pub(super) cost: Cost,
    pub(super) attributes: JobAttributes,
    pub(super) layout: Layout,
}

pub(super) fn jobs(count: usize) -> TestSubmission {
    TestSubmission {
        app: "a",
        batch: None,
        job_count: count,
        quorum: 1,
        cost: COST,
        attributes: JobAttributes::default(),
        layout: Layout::default(),
    }
}

pub(super) fn file(content: &str) -> Download {
    Download { name: "file".into(), size: 1, sha256: content.into(), ..Download::default() }
}

pub(super) fn user(id: i64, settings: UserSettings) -> User {
    let text = || format!("user{id}");
    let team = Some(Team { id: TeamId(id % 2), name: "team".into() });
    let id = UserId(id);
    let credit = Default::default();
    User { id, name: text(), email: text(), cross_project_id: text(), team, settings, created_at: Time(0), credit }
}

fn read<T>(text: &str, read: fn(&str, &mut Diagnostics) -> Option<T>) -> T {
    let mut diagnostics = Diagnostics::new(String::new());
    let value = read(text, &mut diagnostics);
    assert!(!diagnostics.has_errors(), "{diagnostics}");
    value.unwrap()
}

impl World {
    /// Creates a project whose app `a` has version 1.00 in each of `classes`, with ids from 1. Version choice is not
    /// random.
    pub(super) fn new(options: &str, classes: &[&str]) -> World {
        let mut world = World {
            project_config: ProjectConfig {
                config: World::config(options),
                limits: JobLimits::default(),
                classes: read(CLASSES, PlanClasses::read).into(),
            },
            apps: BTreeMap::new(),
            speeds: HostSpeeds { median: 4e9, high: 6e9, ..HostSpeeds::default() },
            now: Time(0) + 1000 * DAY,
            seed: 1,
            user: UserSettings::default(),
            host: HostSettings::default(),
            jobs: BTreeMap::new(),
            records: BTreeMap::new(),
            locked_elsewhere: Vec::new(),
            tree: ShareTree::default(),
            pages_read: 0,
            competing: Vec::new(),
            max_competing: 0,
            queues: Vec::new(),
            networks: BTreeMap::new(),
            alternatives: Vec::new(),
            steady_hosts: SteadyHosts::default(),
            steady_host_searches: 0,
            hosts_created_at: None,
            submitted_at: None,
            partners: BTreeMap::new(),
            task_seconds: None,
            active_hosts: 1,
            activity: RecentActivity::default(),
            load: ServerLoad::default(),
            openings: HashMap::new(),
            backlogs_read: 0,
            group_results: Vec::new(),
            origins: BTreeMap::new(),
            bookmarks: BTreeMap::new(),
            entries: Vec::new(),
            last_position: 0,
            cursors: Vec::new(),
        };
        classes.iter().for_each(|class| _ = world.add_version("a", 100, class));
        world
    }

    pub(super) fn config(options: &str) -> Arc<Config> {
        let fixed = "<master_url>http://a.b/</master_url><version_select_random_factor>0</version_select_random_factor>
            <max_wus_new_account>0</max_wus_new_account>";
        read(&format!("<config>{fixed}{options}</config>"), Config::read).into()
    }

    pub(super) fn limited(mut self, limits: &str) -> World {
        self.project_config.limits =
            read(&format!("<config><max_jobs_in_progress>{limits}</max_jobs_in_progress></config>"), JobLimits::read);
        self
    }

    pub(super) fn preferring(mut self, preferences: &str) -> World {
        self.user.project_preferences = Some(preferences.into());
        self
    }

    /// Returns the app with this name, creating it if needed. Apps get ids from 1 in the order of creation.
    pub(super) fn app(&mut self, name: &str) -> &mut App {
        let id =
            self.apps.values().find(|app| app.name == name).map_or(AppId(self.apps.len() as i64 + 1), |app| app.id);
        self.apps.entry(id).or_insert(App { id, ..App::new(name, 2) })
    }

    pub(super) fn add_version(&mut self, app: &str, number: u32, class: &str) -> &mut Version {
        let id = VersionId(self.apps.values().map(|app| app.versions.len() as i64).sum::<i64>() + 1);
        let main_file = SignedFile { file: file("program"), signature: String::new(), executable: true };
        let versions = &mut self.app(app).versions;
        versions.push(Version {
            id,
            number: VersionNumber(number),
            platform: LINUX.into(),
            plan_class: class.into(),
            package: Package::new(main_file, Vec::new()).into(),
            settings: VersionSettings::default(),
            deprecated: false,
        });
        versions.last_mut().unwrap()
    }

    pub(super) fn version(&mut self, id: i64) -> &mut Version {
        self.apps.values_mut().flat_map(|app| app.versions.iter_mut()).find(|version| version.id.0 == id).unwrap()
    }

    /// Returns host 10's record for a version of the app `a`. Version 0 stands for the anonymous platform.
    pub(super) fn record(&mut self, version: i64, resource: &str) -> &mut HostAppVersion {
        let version = Some(VersionId(version)).filter(|id| id.0 > 0);
        self.records
            .entry(HostAppVersionKey { host: HostId(10), app: AppId(1), version, resource: Resource::named(resource) })
            .or_default()
    }

    pub(super) fn submit(mut self, work: TestSubmission) -> World {
        let number = self.queues.len() as i64 + 1;
        let first = self.jobs.len() as i64 + 1;
        let queue = Queue {
            id: QueueRef::Stored(QueueId(number)),
            batch: BatchId(work.batch.unwrap_or(number)),
            app: self.app(work.app).id,
            submission: SubmissionId(number),
            jobs: first..=if work.job_count == 0 { i64::MAX } else { first + work.job_count as i64 - 1 },
            cost: work.cost,
            attributes: work.attributes.into(),
            layout: work.layout.into(),
            lane: Lane::default(),
        };
        for _ in 0..work.job_count {
            let job = self.add_job(&queue, work.quorum).id;
            self.append(QueueId(number), job);
        }
        self.queues.push(queue);
        self
    }

    fn add_job(&mut self, queue: &Queue, quorum: u32) -> &Job {
        let id = JobId(self.jobs.len() as i64 + 1);
        self.jobs.entry(id).or_insert(Job {
            id,
            name: format!("j{id}"),
            app: queue.app,
            batch: queue.batch,
            submission: queue.submission,
            cost: queue.cost,
            limits: if queue.attributes.broadcast.is_some() {
                InstanceLimits::NO_RETRY
            } else {
                InstanceLimits::with_retries(quorum)
            },
            attributes: queue.attributes.clone(),
            layout: queue.layout.clone(),
            payload: Arc::default(),
            progress: JobProgress { quorum, replicas: quorum, ..JobProgress::default() },
            retention: RetentionState::default(),
            instances: (0..quorum).map(Instance::unsent).collect(),
            effects: Effects::default(),
        })
    }

    fn append(&mut self, queue: QueueId, job: JobId) {
        self.last_position += 1;
        self.entries.push(QueueEntry { queue, position: self.last_position, job });
    }

    pub(super) fn job(&self, id: i64) -> &Job {
        &self.jobs[&JobId(id)]
    }

    pub(super) fn change_job(&mut self, id: i64, change: impl FnOnce(&mut Job, &Config, Time)) {
        let mut job = self.job(id).clone();
        change(&mut job, &self.project_config.config, self.now);
        self.store_job(job);
    }

    fn store_job(&mut self, mut job: Job) {
        if std::mem::take(&mut job.effects).needs_queue_entry && job.has_unsent() {
            let found =
                self.queues.iter().find(|queue| queue.submission == job.submission && queue.lane == job.progress.lane);
            let queue = found.map_or(QueueId(self.queues.len() as i64 + 1), |queue| queue.id.stored().unwrap());
            if found.is_none() {
                self.queues.push(Queue::of(&job, QueueRef::Stored(queue)));
            }
            self.append(queue, job.id);
        }
        self.jobs.insert(job.id, job);
    }

    pub(super) fn catalog(&self) -> Catalog {
        let is_open = |queue: &&Queue| {
            queue.attributes.broadcast.is_some()
                || self.entries.iter().any(|entry| Some(entry.queue) == queue.id.stored())
        };
        let mut queues: Vec<_> = self.queues.iter().filter(is_open).cloned().collect();
        queues.sort_by_key(|queue| queue.batch);
        let terms = |queue: &Queue| {
            (
                queue.batch,
                BatchPriorityInputs {
                    association: queue.attributes.association(),
                    urgency: 16,
                    submitted_at: self.submitted_at.unwrap_or(self.now),
                },
            )
        };
        let terms = queues.iter().map(terms).collect();
        let task_seconds = queues.iter().filter_map(|queue| Some((queue.batch, self.task_seconds?))).collect();
        Catalog {
            apps: self.apps.clone().into(),
            platforms: Arc::new(platforms::STANDARD.iter().map(|(name, _)| name.to_string()).collect()),
            speeds: self.speeds.clone().into(),
            queues: Queues::new(queues, terms).with_task_seconds(task_seconds).into(),
            has_share_limits: false,
            activity: self.activity,
            load: self.load,
            openings: self.openings.clone().into(),
            damaged_files: Default::default(),
        }
    }

    pub(super) fn held_by(&self, host: HostId) -> Vec<HeldInstance> {
        let all = self.jobs.values().flat_map(|job| job.instances.iter().map(move |instance| (job, instance)));
        let held = |(job, instance): (&Job, &Instance)| {
            let sent = instance
                .assignment
                .as_ref()
                .filter(|sent| sent.host == host && instance.state == InstanceState::InProgress)?;
            Some(HeldInstance {
                key: job.key(instance.number),
                job_name: job.name.clone(),
                resource_use: ResourceUse {
                    app: job.app,
                    resource: sent.resource.clone(),
                    memory: sent.memory,
                    exclusive: job.attributes.is_exclusive(),
                },
                job_has_canonical: job.progress.canonical.is_some(),
                job_failures: job.progress.failures,
                batch: job.batch,
                sent_at: sent.sent_at,
                group: sent.group.map(|membership| (GroupToken(sent.upload_token), membership.place)),
            })
        };
        all.filter_map(held).collect()
    }

    fn members_of(&self, token: GroupToken) -> Vec<GroupMember> {
        let all = self.jobs.values().flat_map(|job| job.instances.iter().map(move |instance| (job, instance)));
        let member = |(job, instance): (&Job, &Instance)| {
            let sent = instance.assignment.as_ref().filter(|sent| sent.upload_token == token.0)?;
            let place = sent.group.filter(|_| instance.state.awaits_report())?.place;
            let result = self.group_results.get(place as usize).cloned();
            Some(GroupMember { key: job.key(instance.number), place, job_name: job.name.clone(), result })
        };
        let mut members = Vec::from_iter(all.filter_map(member));
        members.sort_by_key(|member| member.place);
        members
    }

    pub(super) fn caller(&self, request: &SchedulerRequest) -> SchedulerCaller {
        let id = request.host_id.unwrap();
        let mut caller = SchedulerCaller::new(request, user(id.0 / 10, self.user.clone()), id, self.now);
        caller.host.settings = self.host.clone();
        caller.host.created_at = self.hosts_created_at.unwrap_or(self.now);
        caller.on_network(self.networks.get(&id).copied())
    }

    pub(super) fn serve(&mut self, request: &TestRequest) -> RequestOutcome {
        self.serve_together(std::slice::from_ref(request)).remove(0)
    }

    pub(super) fn serve_together(&mut self, requests: &[TestRequest]) -> Vec<RequestOutcome> {
        let calls: Vec<_> =
            requests.iter().map(TestRequest::request).map(|request| (self.caller(&request), request)).collect();
        self.round(&calls)
    }

    pub(super) fn round(&mut self, calls: &[(SchedulerCaller, SchedulerRequest)]) -> Vec<RequestOutcome> {
        let project_config = self.project_config.clone();
        let catalog = self.catalog();
        let round =
            RoundContext { project_config: &project_config, catalog: &catalog, code_sign_key: "key", now: self.now };
        let mut working_set = WorkingSet::new(PriorityState::new(self.tree.clone(), round));
        let mut outcomes = Vec::new();
        working_set.add_cursors(self.cursors.clone());
        for (caller, request) in calls {
            self.origins.insert(caller.host.id, caller.host.fingerprint.origin);
            let held = self.held_by(caller.host.id);
            let records: Vec<_> =
                self.records.clone().into_iter().filter(|(key, _)| key.host == caller.host.id).collect();
            let needed = RequestContext::jobs_needed(request, &held, &project_config.config);
            working_set
                .add_jobs(self.jobs.values().filter(|job| needed.contains(&job.name.as_str())).cloned().collect());
            for token in RequestContext::groups_needed(request, &held, &project_config.config) {
                let members = self.members_of(token);
                working_set.add_jobs(members.iter().map(|member| self.jobs[&member.key.job].clone()).collect());
                working_set.groups.insert(token, members);
            }
            let measured = Vec::from_iter(working_set.jobs().filter_map(|job| Some((job.batch, self.task_seconds?))));
            working_set.task_seconds.extend(measured);
            self.seed += 1;
            let history = HostHistory { held: &held, records: &records };
            let mut rng = rand::rngs::StdRng::seed_from_u64(self.seed);
            let mut context = RequestContext::new(round, request, caller, history, &mut rng);
            context.begin(&held, &mut working_set);
            while let Some(need) = context.fill(&mut working_set) {
                if matches!(need, Need::Page(_)) {
                    self.competing.push(context.competing_queues(&working_set, self.max_competing));
                }
                self.meet_need(need, &mut working_set);
            }
            outcomes.push(context.finish());
        }
        self.entries.retain(|entry| !working_set.exhausted_entries().contains(entry));
        working_set.jobs().for_each(|job| self.store_job(job.clone()));
        self.tree = working_set.priority.tree.clone();
        self.cursors.extend(working_set.moved_cursors());
        for (queue, deferral, position) in working_set.separation.moved_bookmarks() {
            self.bookmarks.insert((queue, deferral), position);
        }
        self.records.extend(outcomes.iter().flat_map(|outcome| outcome.records.clone()));
        outcomes
    }

    fn meet_need(&mut self, need: Need, working_set: &mut WorkingSet) {
        let page = match need {
            Need::Page(page) => page,
            Need::BroadcastJob(queue) => return working_set.add_broadcast_job(self.add_job(&queue, 1).clone()),
            Need::Origins(hosts) => {
                let origin = |host| (host, self.origins.get(&host).copied().unwrap_or_default());
                return working_set.separation.add_origins(hosts.into_iter().map(origin));
            }
            Need::Alternatives(queue, deferral) => {
                let bookmark =
                    queue.id.stored().and_then(|id| self.bookmarks.get(&(id, deferral))).copied().unwrap_or(0);
                let hosts = match deferral {
                    Deferral::LacksKind(kind) => self.partners.get(&kind).cloned().unwrap_or_default(),
                    _ => self.alternatives.clone(),
                };
                return working_set.separation.add_alternatives(queue.id, deferral, hosts, bookmark);
            }
            Need::SteadyHosts(queue) => {
                self.steady_host_searches += 1;
                working_set.steady_hosts.insert(queue.id, self.steady_hosts.clone());
                return;
            }
            Need::Holders(batch, hosts) => {
                let holds = |&host: &HostId| self.held_by(host).iter().any(|held| held.batch == batch);
                working_set.holders.insert(batch, hosts.into_iter().filter(holds).collect());
                return;
            }
            Need::Backlog(batch) => {
                self.backlogs_read += 1;
                let instances = || self.jobs.values().filter(|job| job.batch == batch).flat_map(|job| &job.instances);
                let [unsent, in_progress] = [InstanceState::Unsent, InstanceState::InProgress]
                    .map(|state| instances().filter(|instance| instance.state == state).count() as u64);
                working_set.backlogs.insert(batch, Backlog { unsent, in_progress, active_hosts: self.active_hosts });
                return;
            }
            Need::Spread(_) | Need::ReservationSlot(..) | Need::Boundary(..) => {
                unreachable!("these are tested with a database")
            }
        };
        let waiting = self.entries.iter().filter(|entry| entry.queue == page.queue && entry.position > page.after);
        let entries: Vec<_> = waiting.take(PAGE_SIZE).copied().collect();
        let free = entries.iter().filter(|entry| !self.locked_elsewhere.contains(&entry.job));
        working_set.add_jobs(free.map(|entry| self.jobs[&entry.job].clone()).collect());
        working_set.add_page(page, &entries, entries.len() < PAGE_SIZE);
        self.pages_read += 1;
    }

    /// Serves the request and returns the names of the instances sent, each with any plan class, or else the first
    /// message.
    pub(super) fn check(&mut self, request: &TestRequest) -> String {
        summary(&self.serve(request))
    }

    pub(super) fn count(&mut self, request: &TestRequest) -> usize {
        self.serve(request).reply.instances.len()
    }

    #[track_caller]
    pub(super) fn first_instance(&mut self, request: &TestRequest) -> SentInstance {
        let mut outcome = self.serve(request);
        assert!(!outcome.reply.instances.is_empty(), "{}", summary(&outcome));
        outcome.reply.instances.remove(0)
    }

    /// Serves the request and returns the reply as the client gets it, without line breaks.
    pub(super) fn xml(&mut self, request: &TestRequest) -> String {
        let master_url = &"http://a.b/".parse().unwrap();
        let (name, upload_url, download_url, code_sign_key) = Default::default();
        let site = ReplyContext { master_url, name, upload_url, download_url, code_sign_key, upload_key: None };
        self.serve(request).reply.render(&site).replace('\n', "")
    }
}

pub(super) fn summary(outcome: &RequestOutcome) -> String {
    let label = |instance: &SentInstance| {
        format!("{}:{}", instance_name(&instance.job_name, instance.number), instance.version.plan_class)
    };
    let names: Vec<_> =
        outcome.reply.instances.iter().map(|instance| label(instance).trim_end_matches(':').to_owned()).collect();
    outcome.reply.messages.first().filter(|_| names.is_empty()).map_or(names.join(" "), |message| message.text.clone())
}

/// Builds a submission of jobs that are targeted at host 10.
pub(super) fn assigned(count: usize) -> TestSubmission {
    TestSubmission {
        attributes: JobAttributes { target: Some(JobTarget::Host(HostId(10))), ..JobAttributes::default() },
        ..jobs(count)
    }
}
