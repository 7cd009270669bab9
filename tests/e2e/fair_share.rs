//! Tests fair share: how shares, limits and urgency decide whose jobs are sent.

use crate::support::assert_mentions;
use crate::support::host::Host;
use crate::support::project::{Backend, Project};
use serde_json::{Value, json};

on_both_databases!(shares_divide_the_work_and_usage_follows_the_reports, limits_and_urgency_hold_work_back);

fn row(project: &Project, submitter: &str) -> Value {
    project.list("shares").into_iter().find(|row| row["submitter"] == submitter).unwrap()
}

fn shares_divide_the_work_and_usage_follows_the_reports(backend: Backend) {
    let project = Project::with_app(backend);
    for line in [
        "bank add physics --shares 3",
        "submitter add ada --bank physics",
        "submitter add bob",
        "submitter add bob --bank physics --shares 0",
    ] {
        project.run(line);
    }
    assert_mentions(&project.refusal("submit --app app --as ada --bank root"), &["--bank", "choose from physics"]);
    assert_mentions(&project.refusal("bank set root --parent physics"), &["cannot be within"]);
    ["bob", "ada"]
        .iter()
        .for_each(|name| _ = project.run(&format!("submit --app app --as {name} -n 99 --quorum 1 -t 1h --mem 1M")));
    let server = project.serve_without_workers();
    let mut host = Host::of_user(&project.url, "user");
    host.call(16);
    let (ada, bob): (Vec<_>, Vec<_>) = host.held.clone().into_iter().partition(|task| task.job.starts_with("app_2_"));
    assert_eq!((ada.len(), bob.len(), row(&project, "ada")["core_hours"].clone()), (12, 4, json!(3.0)));
    assert_mentions(
        &project.run("batch show 2"),
        &["for ada in the bank physics", "fair share", "x 100000", "urgency", "age"],
    );

    project.sql("UPDATE instances SET sent_at = sent_at - 86400000 WHERE state = 'in_progress'");
    drop(server);
    let _server = project.serve_without_workers();
    for (task, (seconds, status)) in ada.iter().zip([("1800", 0), ("1800", 1), ("1e9", 0)]) {
        host.seconds = seconds;
        host.finish(task, status, "");
    }
    host.call(0);
    project.sql("UPDATE instances SET expires_at = 1 WHERE state = 'in_progress'");
    project.run("transition");
    let ada = row(&project, "ada");
    assert_eq!(json!([ada["core_hours"], ada["running_jobs"]]), json!([2.0, 0]));
    assert!((ada["usage"].as_f64().unwrap() - 2.0).abs() < 0.3, "{ada}");
    assert_mentions(&project.run("shares"), &["root/", "  physics/", "    ada"]);
}

fn limits_and_urgency_hold_work_back(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("submitter add ada --max-queued-jobs 10 --max-cores 5");
    let submit = |options| format!("submit --app app --as ada --quorum 1 {options}");
    project.run(&submit("-n 8 -c 2 --urgency 0"));
    assert_mentions(&project.refusal(&submit("-n 3")), &["8 unfinished", "max_queued_jobs = 10"]);
    assert_mentions(&project.refusal(&submit("-c 6")), &["max_cores = 5"]);
    let _server = project.serve_without_workers();
    let mut host = Host::of_user(&project.url, "user");
    let mut held = || (host.call(16), host.held.len()).1;
    assert_eq!(held(), 0);
    assert_mentions(&project.run("batch show 1"), &["on hold"]);
    project.run("batch set 1 --urgency 16");
    assert_eq!(held(), 2);
    assert_mentions(&project.run("batch show 1"), &["limit max_cores = 5"]);
    project.run("submitter set ada --max-cores none --max-running-jobs 3");
    assert_eq!(held(), 3);

    project.run("submitter set ada --max-running-jobs none --shares 0");
    project.run("submit --app app --quorum 1");
    project.run(&submit("--urgency 31"));
    assert_eq!([host.take().job, host.take().job], ["app_3_0", "app_2_0"]);
}
