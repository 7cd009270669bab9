//! Applies a group's report to its members, and recovers a group that its host has lost.

use crate::{GroupMember, HeldInstance, RequestContext, WorkingSet};
use muster_protocol::InstanceKey;
use muster_protocol::codes::exit_status;
use muster_protocol::files::Package;
use muster_protocol::group::member_report;
use muster_protocol::reply::Message;
use muster_protocol::request::InstanceReport;
use muster_validator::{Assignment, InstanceState};

impl RequestContext<'_> {
    /// Reports each member that the group's upload had a result for, and puts the others back.
    pub(in crate::dispatch) fn report_group(
        &mut self,
        report: &InstanceReport,
        members: &[GroupMember],
        working_set: &mut WorkingSet,
    ) {
        let now = self.inputs.round.now;
        let Some(first) = members.first() else { return };
        let sent = assignment_of(first.key, working_set).filter(|sent| sent.user == self.inputs.caller.user.id);
        let Some(seconds_since_sent) = sent.map(|sent| now.since(sent.sent_at).as_secs_f64()) else { return };
        // The members ran one after another, so together they cannot have taken longer than the group was away.
        let on_one_core = sent.is_some_and(|sent| sent.cores <= 1.0);
        let usages = members.iter().filter_map(|member| Some(member.result.as_ref()?.usage));
        let claimed: f64 = usages
            .map(|usage| match on_one_core || usage.elapsed_seconds == 0.0 {
                true => usage.elapsed_seconds.max(usage.cpu_seconds),
                false => usage.elapsed_seconds,
            })
            .sum();
        let scale = if claimed > seconds_since_sent { seconds_since_sent / claimed } else { 1.0 };

        self.outcome.reported_members.extend(members.iter().map(|member| member.key));
        // The server itself may have refused the download or the upload of a group that has lost a member.
        let is_whole =
            working_set.job(first.key.job).is_some_and(|job| job.is_in_group_of(first.key.number, members.len()));
        let has_failed = is_whole
            && members.iter().all(|member| member.result.is_none())
            && report.exit_status != exit_status::ABORTED_BY_PROJECT;
        let mut may_blame = true;
        for GroupMember { key, result, .. } in members {
            let Some(mut result) = result.clone() else {
                let Some(job) = working_set.job_mut(key.job) else { continue };
                let is_running = job.instance(key.number).is_some_and(|it| it.state == InstanceState::InProgress);
                if has_failed && is_running && std::mem::take(&mut may_blame) {
                    job.record_failed_group(key.number);
                    self.outcome.stderr.push((*key, report.stderr.clone()));
                }
                job.put_back(key.number, self.inputs.config(), now);
                self.apply_job_effects(working_set, key.job);
                continue;
            };
            result.usage.elapsed_seconds *= scale;
            result.usage.cpu_seconds *= scale;
            self.report_instance(*key, &member_report(&result), &mut may_blame, working_set);
        }
    }

    /// Sends a lost group again if `may_resend` and that is possible, and otherwise puts its members back.
    pub(in crate::dispatch) fn recover_group(
        &mut self,
        members: &[&HeldInstance],
        may_resend: bool,
        working_set: &mut WorkingSet,
    ) {
        let is_resent = may_resend && self.resend_group(members, working_set).is_some();
        for member in members {
            if let Some(job) = working_set.job_mut(member.key.job).filter(|_| !is_resent) {
                job.put_back(member.key.number, self.inputs.config(), self.inputs.round.now);
            }
            self.apply_job_effects(working_set, member.key.job);
            if member.is_counted() {
                self.state.in_progress.remove(&member.resource_use);
                working_set.account_mut(self.inputs.caller.user.id).in_progress -= i64::from(!is_resent);
            }
        }
    }

    fn resend_group(&mut self, members: &[&HeldInstance], working_set: &mut WorkingSet) -> Option<()> {
        let [leader, followers @ ..] = members else { return None };
        let is_running = |member: &&HeldInstance| {
            let instance = working_set.job(member.key.job).and_then(|job| job.instance(member.key.number));
            instance.is_some_and(|instance| instance.state == InstanceState::InProgress)
        };
        let is_whole = working_set.job(leader.key.job)?.is_in_group_of(leader.key.number, members.len());
        if !is_whole || !members.iter().all(is_running) {
            return None;
        }
        let earlier = assignment_of(leader.key, working_set)?.clone();
        let job = working_set.job_mut(leader.key.job)?;
        let (matched, time) = self.choose_for_resend(job, &earlier).ok()?;
        // A retry may have made the jobs exclusive since.
        if matched.grant.exclusive || !matched.version.package.as_deref().is_some_and(Package::runs_groups) {
            return None;
        }
        self.assign(job, leader.key.number, &matched, earlier.upload_token, time);
        self.open_group(job, leader.key.number, (matched, time), members.len() as u32);
        for follower in followers {
            if let Some((group, job)) = self.group.as_mut().zip(working_set.job_mut(follower.key.job)) {
                group.add(job, follower.key.number);
            }
        }
        self.close_group(working_set);
        self.outcome
            .reply
            .messages
            .push(Message::log(format!("Sending a lost group of {} tasks again.", members.len())));
        Some(())
    }
}

fn assignment_of(key: InstanceKey, working_set: &WorkingSet) -> Option<&Assignment> {
    working_set.job(key.job)?.instance(key.number)?.assignment.as_ref()
}
