//! The invariants of the stored data, each as a query for the rows that break it.

use super::audit_totals;
use crate::driver::params;
use crate::{Result, Session};
use muster_validator::Failures;
use serde::Serialize;

/// A violated invariant, with the number of rows that violate it and one example.
#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct InvariantViolation {
    pub problem: String,
    pub count: u64,
    pub example: String,
}

const INSTANCES: &str = "SELECT jobs.name || '_' || number AS culprit FROM instances JOIN jobs ON jobs.id = job_id";
const JOBS: &str = "SELECT name AS culprit FROM jobs";
const LANE: &str = "lane_again, lane_boost, lane_class, lane_version, lane_kind";
const UNDECIDED: &str = "canonical IS NULL AND failures = 0";

/// Builds a query for credit totals that differ from the ledger. It allows a tolerance, because sums of the same
/// amounts in a different order may differ in their last digits.
fn totals_differ(kind: &str, by_app: bool) -> String {
    let (app, scope) = if by_app { ("app_id", "for_app <> 0") } else { ("0", "for_app = 0") };
    format!(
        "SELECT '{kind} ' || holder_id AS culprit FROM (
            SELECT holder_id, for_app, total - opening AS amount, total FROM credit WHERE holder_kind = '{kind}' AND {scope}
            UNION ALL SELECT {kind}_id, {app}, -amount, amount FROM ledger WHERE {kind}_id IS NOT NULL
        ) AS both_sides GROUP BY holder_id, for_app HAVING abs(sum(amount)) > 1e-9 * (1 + max(total))"
    )
}

fn lacks_totals(kind: &str) -> String {
    format!(
        "SELECT '{kind} ' || id AS culprit FROM {kind}s
        WHERE NOT EXISTS (SELECT 1 FROM credit WHERE holder_kind = '{kind}' AND holder_id = id AND for_app = 0)"
    )
}

fn invariants() -> Vec<(&'static str, String)> {
    let has = |test: &str| format!("EXISTS (SELECT 1 FROM instances WHERE job_id = jobs.id AND {test})");
    let paid = "ledger.job_id = instances.job_id AND ledger.number = instances.number AND amount = instances.credit
        AND trickle_id = 0 AND ledger.user_id = instances.user_id AND ledger.host_id = instances.host_id";
    let count_jobs = |test: &str| {
        format!(
            "(SELECT count(*) FROM jobs JOIN submissions ON submissions.id = submission_id AND state = 'published'
            WHERE jobs.batch_id = batches.id AND {test})"
        )
    };
    let cancelled = format!("(failures & {}) <> 0", Failures::CANCELLED.0);
    let count_instances = |state: &str| {
        format!(
            "(SELECT count(*) FROM jobs CROSS JOIN submissions CROSS JOIN instances WHERE jobs.batch_id = batches.id
            AND submissions.id = submission_id AND submissions.state = 'published' AND job_id = jobs.id
            AND instances.state = '{state}')"
        )
    };
    vec![
        (
            "a team's count of members is wrong",
            "SELECT name AS culprit FROM teams WHERE members <> (SELECT count(*) FROM users WHERE team_id = teams.id)".into(),
        ),
        (
            "a batch is removed, or belongs to a removed app or submitter, but is not retired",
            "SELECT 'batch ' || batches.id AS culprit FROM batches JOIN apps ON apps.id = app_id
            JOIN associations ON associations.id = association_id JOIN submitters ON submitters.id = submitter_id
            WHERE published AND NOT retired AND (batches.removed OR apps.removed OR submitters.removed)"
                .into(),
        ),
        (
            "a batch's counts differ from its instances",
            format!(
                "SELECT 'batch ' || id AS culprit FROM batches WHERE unsent <> {} OR in_progress <> {}",
                count_instances("unsent"),
                count_instances("in_progress")
            ),
        ),
        (
            "an account's counts of tasks in progress or pending are wrong",
            "SELECT 'user ' || user_id AS culprit FROM (
                SELECT user_id, in_progress, pending FROM account_records
                UNION ALL SELECT user_id, -1, 0 FROM instances WHERE state = 'in_progress' AND coalesce(group_place, 0) = 0
                UNION ALL SELECT user_id, 0, -1 FROM instances WHERE state IN ('unchecked', 'inconclusive')
            ) AS both_sides WHERE user_id IS NOT NULL GROUP BY user_id HAVING sum(in_progress) <> 0 OR sum(pending) <> 0"
                .into(),
        ),
        ("a user's credit differs from the ledger", totals_differ("user", false)),
        ("a host's credit differs from the ledger", totals_differ("host", false)),
        ("a team's credit differs from the ledger", totals_differ("team", false)),
        (
            "credit for one app differs from the ledger",
            ["user", "team", "version"].map(|kind| totals_differ(kind, true)).join(" UNION ALL "),
        ),
        ("a user, host or team has no credit totals", ["user", "host", "team"].map(lacks_totals).join(" UNION ALL ")),
        (
            "a valid instance's credit is not in the ledger",
            format!("{INSTANCES} WHERE state = 'valid' AND NOT EXISTS (SELECT 1 FROM ledger WHERE {paid})"),
        ),
        (
            "a ledger entry matches no valid instance",
            format!(
                "SELECT 'job ' || job_id || ' instance ' || number AS culprit FROM ledger
                WHERE trickle_id = 0 AND NOT EXISTS (SELECT 1 FROM instances WHERE state = 'valid' AND {paid})"
            ),
        ),
        ("an instance has credit but is not valid", format!("{INSTANCES} WHERE state <> 'valid' AND credit <> 0")),
        (
            "an instance belongs to no job",
            "SELECT 'instance ' || id AS culprit FROM instances
            WHERE NOT EXISTS (SELECT 1 FROM jobs WHERE jobs.id = job_id)"
                .into(),
        ),
        (
            "a sent instance has no host of its user",
            format!(
                "{INSTANCES} WHERE state NOT IN ('unsent', 'not_needed')
                AND NOT EXISTS (SELECT 1 FROM hosts WHERE hosts.id = host_id AND hosts.user_id = instances.user_id)"
            ),
        ),
        (
            "a group's result is kept for an instance that is in no group",
            "SELECT 'job ' || job_id || ' instance ' || number AS culprit FROM group_results AS kept WHERE NOT EXISTS
            (SELECT 1 FROM instances WHERE job_id = kept.job_id AND number = kept.number AND group_place IS NOT NULL)"
                .into(),
        ),
        ("an unsent instance has a host", format!("{INSTANCES} WHERE state = 'unsent' AND host_id IS NOT NULL")),
        (
            "a job that has ended has an unsent instance",
            format!("{INSTANCES} WHERE state = 'unsent' AND NOT ({UNDECIDED})"),
        ),
        (
            "a job with an unsent instance is not in any open queue",
            format!(
                "SELECT name AS culprit FROM (
                    SELECT id, {LANE} FROM jobs WHERE {UNDECIDED} AND {}
                    EXCEPT SELECT job_id, {LANE} FROM queue_entries JOIN queues ON queues.id = queue_id WHERE open
                ) AS stranded JOIN jobs ON jobs.id = stranded.id
                JOIN submissions ON submissions.id = submission_id AND state = 'published'",
                has("state = 'unsent'")
            ),
        ),
        (
            "a job's canonical instance is not valid",
            format!("{JOBS} WHERE canonical IS NOT NULL AND NOT {}", has("number = canonical AND state = 'valid'")),
        ),
        (
            "a job has a valid instance but no canonical one",
            format!("{JOBS} WHERE canonical IS NULL AND {}", has("state = 'valid' AND number >= first_instance")),
        ),
        ("a job has both an answer and a failure", format!("{JOBS} WHERE canonical IS NOT NULL AND failures <> 0")),
        (
            "a job's number in its batch's feed does not match its state",
            format!(
                "{JOBS} WHERE ({UNDECIDED}) <> (finish_number IS NULL)
                    OR finish_number > (SELECT last_finished FROM batches WHERE batches.id = batch_id)"
            ),
        ),
        (
            "two jobs have the same number in their batch's feed",
            "SELECT min(name) AS culprit FROM jobs WHERE finish_number IS NOT NULL
            GROUP BY batch_id, finish_number HAVING count(*) > 1"
                .into(),
        ),
        (
            "a job is stalled, with nothing unsent, in progress or to validate",
            format!(
                "{JOBS} WHERE {UNDECIDED} AND validate_at IS NULL AND waits IS NULL AND NOT {}",
                has("state IN ('unsent', 'in_progress')")
            ),
        ),
        (
            "a job waits for its parents, but has ended or has an instance to run",
            format!("{JOBS} WHERE waits IS NOT NULL AND (NOT ({UNDECIDED}) OR {})", has("state IN ('unsent', 'in_progress')")),
        ),
        (
            "a job waits for its parents, but is in no active stage",
            format!(
                "{JOBS} WHERE waits IS NOT NULL AND NOT EXISTS (SELECT 1 FROM stages WHERE stages.id = submission_id AND active)"
            ),
        ),
        (
            "a batch's counts differ from its waiting jobs",
            format!(
                "SELECT 'batch ' || id AS culprit FROM batches WHERE waiting_tasks <> {} OR held_tasks <> {}",
                count_jobs("waits = 'waiting'"),
                count_jobs("waits = 'held'")
            ),
        ),
        (
            "a late success is not due for validation",
            format!("{JOBS} WHERE NOT ({UNDECIDED}) AND validate_at IS NULL AND {}", has("state = 'unchecked'")),
        ),
        (
            "a job's assimilation does not match its state",
            format!("{JOBS} WHERE ({UNDECIDED}) = (assimilated OR assimilate_at IS NOT NULL)"),
        ),
        (
            "a job's files were released before it was assimilated",
            format!("{JOBS} WHERE NOT assimilated AND (inputs_released OR cleared_at IS NOT NULL)"),
        ),
        (
            "an output was deleted that is still needed",
            format!(
                "{INSTANCES} WHERE cleared_at IS NULL AND (number = canonical OR state IN ('unchecked', 'inconclusive'))
                AND EXISTS (SELECT 1 FROM outputs WHERE outputs.job_id = jobs.id AND outputs.number = instances.number AND deleted)"
            ),
        ),
        (
            "a batch's counts differ from its jobs",
            format!(
                "SELECT 'batch ' || id AS culprit FROM batches
                WHERE tasks - purged <> {} OR validated - purged_validated <> {}
                    OR failed + cancelled_tasks - (purged - purged_validated) <> {}
                    OR failed < {} OR cancelled_tasks < {} OR batches.assimilated - purged <> {}",
                count_jobs("TRUE"),
                count_jobs("canonical IS NOT NULL"),
                count_jobs("failures <> 0"),
                count_jobs(&format!("failures <> 0 AND NOT {cancelled}")),
                count_jobs(&cancelled),
                count_jobs("jobs.assimilated"),
            ),
        ),
    ]
}

impl Session {
    /// Checks every invariant. Use a snapshot session, or work in progress may look like a violation.
    pub async fn audit(&mut self) -> Result<Vec<InvariantViolation>> {
        let mut violations = Vec::new();
        for (problem, culprits) in invariants().into_iter().chain(audit_totals::invariants()) {
            let count = format!("SELECT count(*) AS count, min(culprit) AS example FROM ({culprits}) AS culprits");
            let row = self.query_row(&count, params![]).await?;
            if let Some(example) = row.optional("example")? {
                violations.push(InvariantViolation { problem: problem.into(), count: row.get("count")?, example });
            }
        }
        Ok(violations)
    }
}
