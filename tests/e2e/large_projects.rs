//! Tests the reports that stop counting on a large project, and say so.

use crate::support::assert_mentions;
use crate::support::host::Host;
use crate::support::project::{Backend, Project};

/// Numbers from 2 to 5,001, as the table `series`.
const SERIES: &str = "WITH RECURSIVE series (n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM series WHERE n <= 5000)";

#[test]
fn reports_say_where_they_stopped_counting() {
    let project = Project::with_stored_outputs(Backend::Sqlite);
    project.run("submit --app app -n 5001 --quorum 1 --output out");
    project.run("submit --app app --mem 100T --allow-infeasible");
    let server = project.serve_without_workers();
    Host::of_user(&project.url, "ann").answer("");
    drop(server);
    project.run("validate");
    assert_eq!(project.json("batch show 1")["empty_outputs"]["count"], 1);
    assert!(!project.run("batch show 2").contains("called last"));

    for copy in [
        "INSERT INTO outputs (job_id, number, position, md5, sha256, chunks)
        SELECT n, number, position, md5, sha256, chunks FROM series, outputs",
        "UPDATE jobs SET canonical = 0, finish_number = id WHERE id IN (SELECT n FROM series)",
        "INSERT INTO hosts (id, user_id, sequence, contacted_at, contacted_hour, created_at, cpid, hardware, model, profile_digest, situation)
        SELECT n, user_id, sequence, contacted_at, contacted_hour, created_at, n, hardware, model, profile_digest, situation
        FROM series, hosts",
        "INSERT INTO host_profiles SELECT n, profile FROM series, host_profiles",
        "INSERT INTO credit SELECT 'host', n, 0, 0, 0, 0, 0, 0, 0, NULL FROM series",
    ] {
        project.sql(&format!("{SERIES} {copy}"));
    }
    project.sql("UPDATE batches SET unsent = 0 WHERE id = 1");
    assert_mentions(&project.run("batch show 1"), &["More than 5000 validated outputs are empty", "of task 0"]);
    assert_mentions(&project.refusal("batch retire 1"), &["at least 1000 validated tasks"]);
    assert_mentions(&project.run("batch show 2"), &["No active host can run", "Only the 2000 hosts that called last"]);
}
