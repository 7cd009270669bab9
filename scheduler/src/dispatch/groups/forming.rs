//! Fills a group, and describes it to the client as one result.

use super::GroupBlock;
use crate::dispatch::assign::{bound_limit, deadline_limit};
use crate::dispatch::choice::VersionChoice;
use crate::dispatch::queue_order::DispatchStage;
use crate::request::InstanceLoad;
use crate::versions::{VersionMatch, VersionQuery};
use crate::{RequestContext, WorkingSet};
use muster_protocol::files::{Download, JobPayload, Layout};
use muster_protocol::group::{GroupToken, MAX_RESULTS_BYTES, results_output};
use muster_protocol::reply::SentGroup;
use muster_protocol::{InstanceKey, command_line};
use muster_validator::{Assignment, InstanceState, Job, MIN_TIME_LIMIT_SECONDS, Membership, group_manifest};
use std::sync::Arc;

/// Bounds the inputs and arguments in a group's download.
const MAX_DOWNLOAD_BYTES: u64 = 64 << 20;

/// A group whose leader is the last instance of the reply.
pub(in crate::dispatch) struct OpenGroup {
    pub(in crate::dispatch) choice: VersionChoice,
    /// The leader's assignment, of which each member gets a copy.
    assignment: Assignment,
    members: Vec<InstanceKey>,
    size: u32,
    download_bytes: u64,
}

impl OpenGroup {
    /// Returns how many more members the group would take.
    pub(in crate::dispatch) fn room(&self) -> usize {
        (self.size as usize).saturating_sub(self.members.len())
    }

    /// Whether the job may join. `matched` is the version that was chosen for it.
    fn admits(&self, job: &Job, matched: &Arc<VersionMatch>) -> bool {
        Arc::ptr_eq(matched, &self.choice.0)
            && self.members.iter().all(|member| member.job != job.id)
            && self.members.len() < job.max_group_size() as usize
            && self.download_bytes + download_bytes(job) <= MAX_DOWNLOAD_BYTES
    }

    pub(super) fn add(&mut self, job: &mut Job, number: u32) {
        let membership = membership(job, self.members.len(), self.size, &self.choice.0);
        self.members.push(job.key(number));
        self.download_bytes += download_bytes(job);
        if let Some(instance) = job.instance_mut(number) {
            instance.state = InstanceState::InProgress;
            instance.assignment = Some(Assignment { memory: 0, group: Some(membership), ..self.assignment.clone() });
        }
    }
}

fn download_bytes(job: &Job) -> u64 {
    job.input_bytes() + job.payload.arguments.iter().map(|argument| argument.len() as u64).sum::<u64>()
}

/// Returns the size of the spare copy that the wrapper keeps of the inputs that a group's members share.
fn spare_copy_bytes(layout: &Layout) -> u64 {
    layout.inputs.iter().map(Download::unpacked_size).sum()
}

fn membership(job: &Job, place: usize, size: u32, matched: &VersionMatch) -> Membership {
    // The wrapper can keep to a shorter time limit than the client can, but a bound rests on an estimated speed.
    let by_bound = bound_limit(&job.cost, matched).map(|seconds| seconds.max(MIN_TIME_LIMIT_SECONDS).ceil());
    let time_limit = matched.grant.time_limit.into_iter().chain(by_bound).reduce(f64::min);
    Membership { place: place as u32, size, disk: job.cost.disk, time_limit }
}

impl RequestContext<'_> {
    /// Sends a waiting instance: alone, as the leader of a new group, or in the open group. If it does not suit that
    /// group, closes the group instead and returns false.
    pub(in crate::dispatch) fn send_waiting(
        &mut self,
        stage: &DispatchStage,
        query: &VersionQuery<'_>,
        key: InstanceKey,
        (matched, time): VersionChoice,
        working_set: &mut WorkingSet,
    ) -> Result<bool, GroupBlock> {
        let VersionQuery { app, queue, .. } = *query;
        let is_follower = self.group.is_some();
        if let Some(group) = &mut self.group {
            let Some(job) = working_set.job_mut(key.job).filter(|job| group.admits(job, &matched)) else {
                self.close_group(working_set);
                return Ok(false);
            };
            group.size = group.size.min(job.max_group_size());
            group.add(job, key.number);
            self.bind_other_instances(app, job, &matched);
            self.apply_job_effects(working_set, key.job);
        } else {
            let size = self.group_size(stage, queue, &matched, time, working_set)?;
            self.send(working_set, app, key.job, key.number, &matched, time);
            let free = self.state.budget.disk;
            let has_space = |job: &Job| free >= MAX_DOWNLOAD_BYTES + MAX_RESULTS_BYTES + spare_copy_bytes(&job.layout);
            if let Some(leader) = working_set.job(key.job).filter(|leader| size > 1 && has_space(leader)) {
                self.open_group(leader, key.number, (matched, time), size.min(leader.max_group_size()));
            }
        }
        self.holdings.count_sent(queue.batch, !is_follower);
        working_set.count_sent(queue);
        if self.group.as_ref().is_some_and(|group| group.room() == 0) {
            self.close_group(working_set);
        }
        Ok(true)
    }

    /// Opens a group of up to `size` members, with the instance that was just sent as its leader.
    pub(super) fn open_group(&mut self, leader: &Job, number: u32, choice: VersionChoice, size: u32) {
        let Some(assignment) = leader.instance(number).and_then(|instance| instance.assignment.clone()) else { return };
        let members = vec![leader.key(number)];
        self.group = Some(OpenGroup { choice, assignment, members, size, download_bytes: download_bytes(leader) });
    }

    /// Closes the open group, if there is one.
    pub(in crate::dispatch) fn close_group(&mut self, working_set: &mut WorkingSet) {
        let Some(group) = self.group.take().filter(|group| group.members.len() > 1) else { return };
        let OpenGroup { choice: (matched, time), assignment, members, .. } = group;
        let expected_seconds = assignment.expected_seconds * members.len() as f64;
        for (place, key) in members.iter().enumerate() {
            let Some(job) = working_set.job_mut(key.job) else { continue };
            let membership = membership(job, place, members.len() as u32, &matched);
            if let Some(sent) = job.instance_mut(key.number).and_then(|instance| instance.assignment.as_mut()) {
                sent.expected_seconds = expected_seconds;
                sent.group = Some(membership);
            }
        }
        working_set.update_charges(members[0].job, self.inputs.round);

        let jobs = Vec::from_iter(members.iter().filter_map(|key| Some((working_set.job(key.job)?, key.number))));
        let (leader, _) = jobs[0];
        let download_size = group_manifest(&jobs).download_size();
        let extra_load = InstanceLoad {
            seconds: expected_seconds - assignment.expected_seconds,
            disk: download_size + MAX_RESULTS_BYTES + spare_copy_bytes(&leader.layout),
            ..matched.load(&leader.cost)
        };
        if let Some(workload) = &mut self.state.workload {
            workload.add(self.state.budget.duration(extra_load), time.as_secs_f64());
        }
        self.state.budget.deduct_work(extra_load);
        if self.inputs.config().logging.sends {
            self.outcome.log.push(format!("{} leads a group of {} tasks", leader.name, jobs.len()));
        }

        let version = &matched.version;
        let Some((sent, package)) = self.outcome.reply.instances.last_mut().zip(version.package.as_ref()) else {
            return;
        };
        let token = GroupToken(assignment.upload_token);
        let download = token.download(&version.app, &self.inputs.config().master_url, download_size);
        sent.job_name = token.job_name(&version.app);
        sent.number = 0;
        sent.fpops_estimate = expected_seconds * version.flops;
        sent.fpops_bound = deadline_limit(&leader.cost, &matched).max(MIN_TIME_LIMIT_SECONDS) * version.flops;
        // The wrapper holds each member to its own bound, so this one leaves room for a member to exceed that.
        sent.disk = 2 * leader.cost.disk + extra_load.disk;
        sent.layout = Layout { outputs: vec![results_output()], stdout: None, ..Layout::clone(&leader.layout) }.into();
        sent.payload = JobPayload { inputs: vec![download], ..JobPayload::default() }.into();
        sent.group = Some(SentGroup {
            command_line: command_line::for_group(package, &leader.layout),
            members: jobs.iter().map(|(job, _)| job.payload.clone()).collect(),
        });
    }
}
