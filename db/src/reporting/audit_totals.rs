//! The invariants of the totals and flags that spare readers from counting rows.

use super::status::{TOTAL_CREDIT, TOTAL_HOSTS, TOTAL_USERS};
use crate::batches::health::IS_DIFFERING;

/// Returns each invariant's problem, and a query for the rows that have it.
pub(super) fn invariants() -> [(&'static str, String); 3] {
    let has_current = |test: &str| {
        format!(
            "(canonical IS NULL AND EXISTS (SELECT 1 FROM instances WHERE job_id = jobs.id AND number >= first_instance AND {test}))"
        )
    };
    [
        (
            "a batch's totals differ from the outcomes of its instances",
            format!(
                "SELECT 'batch ' || id AS culprit FROM batches WHERE (SELECT 1 FROM (
                    SELECT count(*) FILTER (WHERE state IN ('unchecked', 'inconclusive', 'disagreed')) AS undecided,
                        count(*) FILTER (WHERE {IS_DIFFERING}) AS differing,
                        count(*) FILTER (WHERE state = 'valid') AS valid,
                        count(*) FILTER (WHERE state IN ('invalid', 'rejected')) AS invalid,
                        count(*) FILTER (WHERE state = 'unverified') AS unverified,
                        count(*) FILTER (WHERE state = 'failed') AS errors,
                        count(*) FILTER (WHERE state IN ('no_reply', 'abandoned')) AS no_reply,
                        sum(CASE WHEN number = canonical THEN credit END) AS credit, sum(cpu_seconds) AS cpu_seconds,
                        max(returned_at) AS last_report
                    FROM jobs CROSS JOIN instances WHERE batch_id = batches.id AND job_id = jobs.id + 0
                ) AS counted
                WHERE pending_instances <> undecided - differing OR disagreed_instances <> differing
                    OR valid_instances <> valid OR invalid_instances <> invalid
                    OR unverified_instances <> unverified OR error_instances <> errors
                    OR no_reply_instances <> no_reply OR last_report_at < last_report OR {} OR {}
                ) IS NOT NULL",
                sums_differ("canonical_credit", "credit"),
                sums_differ("total_cpu_seconds", "cpu_seconds"),
            ),
        ),
        (
            "a job's marks for errors and disagreement do not match its instances",
            format!(
                "SELECT name AS culprit FROM jobs WHERE has_errors <> {} OR has_disagreement <> {}",
                has_current("state IN ('failed', 'rejected')"),
                has_current(IS_DIFFERING),
            ),
        ),
        (
            "one of the project's totals is wrong",
            format!(
                "SELECT 'users' AS culprit WHERE {TOTAL_USERS} <> (SELECT count(*) FROM users WHERE NOT deleted)
                UNION ALL SELECT 'hosts' WHERE {TOTAL_HOSTS} <> (SELECT count(*) FROM hosts)
                UNION ALL SELECT 'credit' WHERE {}",
                sums_differ(
                    TOTAL_CREDIT,
                    "(SELECT coalesce(sum(total), 0) FROM credit WHERE holder_kind = 'user' AND for_app = 0)"
                ),
            ),
        ),
    ]
}

/// Builds the test that a running total is wrong. It allows for rounding, also of amounts that were taken out again.
fn sums_differ(total: &str, sum: &str) -> String {
    format!("abs({total} - {sum}) > 0.1 + 1e-6 * {total}")
}
