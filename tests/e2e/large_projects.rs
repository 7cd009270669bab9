//! Tests the reports that stop counting on a large project, and say so.

use crate::support::assert_mentions;
use crate::support::host::Host;
use crate::support::project::{Backend, Project, expect};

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
    let (added, warnings) = expect(&mut project.command("version add app app.sh --wrap"), 0);
    assert_mentions(
        &(added + &warnings),
        &["2000 of 2000 active hosts", "only the 2000 active hosts that called last"],
    );
    let (forecast, warnings) = expect(&mut project.command("submit --app app --quorum 1 --dry-run"), 0);
    assert_mentions(&(forecast + &warnings), &["2000 active hosts can run it", "only 2000 active hosts were checked"]);
    // A request is not refused on a sample. The only host with this much memory is outside it.
    project.sql("UPDATE host_profiles SET profile = json_set(profile, '$.memory', 1000000000000) WHERE host_id = 1");
    let forecast = project.json("submit --app app --quorum 1 --mem 100G --dry-run");
    assert_eq!(forecast["feasibility"]["matching_hosts"], 1);
    assert_eq!(project.json("explain --batch 2")["active_hosts"], 5001);
}

#[test]
fn an_instance_is_found_by_its_id() {
    let project = Project::with_app(Backend::Sqlite);
    project.run("submit --app app -n 20");
    project.run("submit --app app -n 20 --quorum 1");
    // A walk over all instances would find the decoy with id 45 first. The other stands for a replacement.
    project.sql("INSERT INTO instances (job_id, number, id) VALUES (1, 2, 45), (1, 3, 61)");
    let names = [1, 40, 45, 60, 61].map(|id| project.json(&format!("result credit {id}"))["name"].clone());
    assert_eq!(names, ["app_1_0_0", "app_1_19_1", "app_2_4_0", "app_2_19_0", "app_1_0_3"]);
    assert_mentions(&project.refusal("result credit 62"), &["no result"]);
}
