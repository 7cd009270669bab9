//! Tests renaming and removing apps, batches, submitters, banks and tokens, and aborting a version.

use super::mending::{own_host, remotely, trusted_project};
use crate::support::http::all;
use crate::support::project::{Backend, Project};
use crate::support::{assert_mentions, wait_until};
use serde_json::{Value, json};

on_both_databases!(what_is_renamed_or_removed_loses_no_outputs_and_no_credit, a_version_is_aborted);

fn column(project: &Project, listing: &str, key: &str) -> Value {
    project.list(listing).iter().map(|row| row[key].clone()).collect()
}

fn what_is_renamed_or_removed_loses_no_outputs_and_no_credit(backend: Backend) {
    let project = trusted_project(backend);
    let run = |lines: &[&str]| lines.iter().for_each(|line| _ = project.run(line));
    let refuse = |line: &str, reason: &str| assert_mentions(&project.refusal(line), &[reason]);
    run(&["bank add lab", "submitter add ada --bank lab", "submit --app app -n 2 --output out --as ada"]);
    let [laptop, cluster] =
        ["laptop", "x"].map(|label| project.run(&format!("token create --submitter ada --label {label}")));
    let _server = project.serve();
    let mut host = own_host(&project, "ann");
    host.answer("one");
    let held = host.take();
    wait_until("an answer", || project.json("batch show 1")["validated"] == 1);
    project.run("batch fetch 1 --to got --partial");

    project.write("project/templates/app_out", "");
    refuse("app rename app fold --force", "templates/fold_out");
    std::fs::remove_file(project.path("project/templates/app_out")).unwrap();
    refuse("app rename app fold", "app_config.xml");
    refuse("submitter rename ada project", "already");
    run(&[
        "app rename app fold --force",
        "submitter rename ada grace",
        "bank rename lab physics",
        "token rename 2 cluster",
    ]);
    refuse("app add app", "another app has had tasks as app");
    run(&["app rename fold app --force", "app rename app fold --force"]);
    host.compute(&held, "two");
    host.call(0);
    assert_mentions(&remotely(&project, &laptop, "batch wait 1", 0), &["of fold, done"]);
    project.run("batch fetch 1 --to got");
    assert_eq!(column(&project, "token list", "label"), json!(["laptop", "cluster"]));
    assert_eq!(
        project.list("token list").iter().map(|token| token["use_time"].is_null()).collect::<Vec<_>>(),
        [false, true]
    );
    project.run("token revoke 1");
    assert_mentions(&remotely(&project, &laptop, "batch list", 1), &["revoked"]);

    remotely(&project, &cluster, "submit --app fold --name spare", 0);
    project.run("app set fold --deprecated");
    assert_mentions(&project.run("batch show spare"), &["app deprecated", "--deprecated=false"]);
    refuse("app remove fold", "batch retire 1 2");
    refuse("submitter remove grace", "batch retire 1 2");
    refuse("submitter remove project", "cannot be removed");
    refuse("bank remove physics", "submitter remove grace --bank physics");
    refuse("submitter remove grace --bank physics", "default bank");
    project.run("submitter add grace --bank root --default");
    refuse("submitter remove grace --bank physics", "batch cancel 2");
    assert_mentions(&remotely(&project, &cluster, "batch remove 1", 1), &["has not fetched", "--force"]);
    remotely(&project, &cluster, "batch remove spare", 0);
    refuse("batch show 2", "there is no batch 2");
    run(&["submitter remove grace --bank physics", "bank remove physics"]);
    // A new version would otherwise retry a paused batch, which no share would then limit.
    project.sql("UPDATE batches SET paused = TRUE WHERE id = 1");
    project.run("version add fold app.sh --wrap");
    assert_eq!(project.sql("UPDATE batches SET paused = FALSE WHERE paused RETURNING id"), 1);
    project.run("batch retire 1 --force");
    assert_eq!(column(&project, "batch list", "status"), json!(["retired"]));
    assert_eq!(column(&project, "bank list", "name"), json!(["root"]));

    let credit = project.json("status")["credit"].clone();
    project.run("submitter remove grace");
    assert_mentions(&remotely(&project, &cluster, "batch list", 1), &["revoked"]);
    refuse("app remove fold", "muster purge --app fold");
    run(&["assimilate --app fold", "delete-files --app fold", "purge --app fold --min-age-days 0", "app remove fold"]);
    assert!(["app list", "batch list", "token list"].iter().all(|listing| project.list(listing).is_empty()));
    assert_eq!(project.json("status")["credit"], credit);

    // The names are free again, but for those that clients know, and nothing of their former holders comes with them.
    run(&["app add dock", "app remove dock"]);
    project.add_app("dock", "true");
    refuse("app add fold", "another app has had tasks as fold");
    refuse("app rename dock app", "another app has had tasks as app");
    project.write("project/project.xml", "<boinc><app><name>fold</name></app></boinc>");
    refuse("version sync", "another app has had tasks as fold");
    std::fs::remove_file(project.path("project/project.xml")).unwrap();
    run(&[
        "bank add physics",
        "submitter add grace --bank physics",
        "submit --app dock --as grace",
        "shares",
        "dump",
        "audit",
    ]);
    assert_eq!(column(&project, "batch list --submitter grace", "id"), json!([3]));
    assert_eq!(host.take().job, "dock_3_0");
}

fn a_version_is_aborted(backend: Backend) {
    let project = trusted_project(backend);
    project.run("app set app --homogeneous-app-version --quorum 2");
    project.run("submit --app app -n 2 --output out");
    let _server = project.serve();
    let [mut ann, mut bob] = ["ann", "bob"].map(|name| own_host(&project, name));
    // One task is running, and the other waits for a second answer from the same version.
    ann.answer("wrong");
    let held = ann.take();
    project.run("version add app app.sh --wrap");
    assert_mentions(&project.run("version deprecate app 1.00"), &["in use by 2 tasks", "--abort"]);
    assert_eq!(project.json("version deprecate app 1.00 --abort")["tasks"], 2);
    assert_eq!(project.json("version deprecate app 1.00")["tasks"], 0);
    assert_mentions(all(&ann.call(0), "result_abort")[0], &[&held.name]);
    ann.held.clear();
    for host in [&mut ann, &mut bob] {
        (0..2).for_each(|_| host.answer("right"));
    }
    project.run("batch wait 1");
    assert_eq!(project.sql("SELECT 1 FROM instances WHERE state = 'valid' AND version_id = 2"), 4);
    project.run("audit");
}
