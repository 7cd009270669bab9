//! Finds the members of groups, and keeps their results from a group's upload until its report.

use crate::driver::{RowSet, params};
use crate::files::upload_targets::AWAITED_MEMBER;
use crate::{Result, Session};
use muster_protocol::group::{GroupToken, RESULTS_POSITION, TaskResult};
use muster_protocol::{BatchId, InstanceKey};
use muster_scheduler::{Backlog, GroupMember};
use std::collections::HashMap;

impl Session {
    /// Returns each group's members that await its report, in order. No token may be given twice.
    pub async fn group_members(&mut self, tokens: &[GroupToken]) -> Result<HashMap<GroupToken, Vec<GroupMember>>> {
        let find = format!(
            "SELECT upload_token, group_place, instances.job_id, instances.number, name, submission_id, result
            FROM given CROSS JOIN instances CROSS JOIN jobs
            LEFT JOIN group_results AS kept ON kept.job_id = instances.job_id AND kept.number = instances.number
            WHERE upload_token = given.token AND {AWAITED_MEMBER} AND jobs.id = instances.job_id"
        );
        let mut groups = HashMap::<_, Vec<_>>::new();
        for row in self.query_set(&find, RowSet::of(tokens).column("token", |token| token.0)).await? {
            let outputs = self.submission_info(row.get("submission_id")?).await?.layout.outputs.len();
            let text: Option<String> = row.optional("result")?;
            groups.entry(GroupToken(row.get("upload_token")?)).or_default().push(GroupMember {
                key: row.instance_key()?,
                place: row.get("group_place")?,
                job_name: row.get("name")?,
                result: text.and_then(|text| TaskResult::read(&mut text.as_bytes(), outputs).ok()?),
            });
        }
        groups.values_mut().for_each(|members| members.sort_unstable_by_key(|member| member.place));
        Ok(groups)
    }

    pub async fn store_group_results(&mut self, results: &[(InstanceKey, &TaskResult)]) -> Result<()> {
        let set = RowSet::of(results)
            .column("job_id", |(key, _)| key.job)
            .column("number", |(key, _)| key.number)
            .column("result", |(_, result)| result.to_text());
        self.insert("group_results", set).await
    }

    /// Forgets the results of members that are reported, and their groups' uploads. The chunks of an upload that was
    /// never split are left to the sweep for orphans.
    pub async fn delete_group_results(&mut self, members: &[InstanceKey]) -> Result<()> {
        let keys = || RowSet::of(members).column("job", |key| key.job).column("instance", |key| key.number);
        let remove = "DELETE FROM group_results WHERE (job_id, number) IN (SELECT job, instance FROM given)";
        self.execute_set(remove, keys()).await?;
        let remove = "DELETE FROM outputs WHERE (job_id, number, position) IN (SELECT job, instance, place FROM given)";
        self.execute_set(remove, keys().column("place", |_| RESULTS_POSITION)).await
    }

    pub async fn backlog_of(&mut self, batch: BatchId, active_hosts: u64) -> Result<Backlog> {
        let row = self.query_row("SELECT unsent, in_progress FROM batches WHERE id = $1", params![batch]).await?;
        Ok(Backlog { unsent: row.get("unsent")?, in_progress: row.get("in_progress")?, active_hosts })
    }
}
