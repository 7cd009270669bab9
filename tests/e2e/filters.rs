//! Tests the job filters and dry runs of the workers' one-pass commands.

use crate::support::assert_mentions;
use crate::support::host::Host;
use crate::support::project::{Backend, Project};

on_both_databases!(a_pass_takes_only_the_jobs_that_it_is_told_to, a_dry_run_changes_nothing);

fn a_pass_takes_only_the_jobs_that_it_is_told_to(backend: Backend) {
    let project = Project::with_app(backend);
    project.add_app("other", "true");
    for app in ["app -n 8", "other", "app"] {
        project.run(&format!("submit --quorum 1 --app {app}"));
    }
    let _server = project.serve_without_workers();
    let mut host = Host::of_user(&project.url, "user");
    (0..10).for_each(|_| host.answer(""));
    for (filter, valid) in [
        ("--app other", "9"),
        ("--min_wu_id 2 --max-wu-id 6 --mod 3 0", "3 6 9"),
        ("--wu-id 8", "3 6 8 9"),
        ("--batch 3", "3 6 8 9 10"),
        ("--max 2", "1 2 3 6 8 9 10"),
    ] {
        project.run(&format!("validate {filter}"));
        let found = project
            .list("result list")
            .into_iter()
            .filter(|result| result["state"] == "valid")
            .map(|result| result["workunit"].to_string());
        assert_eq!(found.collect::<Vec<_>>().join(" "), valid, "{filter}");
    }
    assert_eq!(
        ["assimilate --mod 2 0", "purge --min-age-days 0 --app app --min-wu-id 7"]
            .map(|line| project.json(line)["workunits"].clone()),
        [4, 2]
    );
    for (filter, advice) in
        [("--mod 2 2", "below N"), ("--min-wu-id 5 --max-wu-id 4", "above"), ("--app nope", "no app")]
    {
        assert_mentions(&project.refusal(&format!("validate {filter}")), &[advice]);
    }
}

fn a_dry_run_changes_nothing(backend: Backend) {
    let project = Project::with_app(backend);
    project.write("in.txt", "input");
    project.write_script("take.sh", "touch ../taken");
    project.run("app set app --quorum 1 --assimilator take.sh");
    project.run("submit --app app -n 2 --input in.txt --output out");
    let _server = project.serve_without_workers();
    let mut host = Host::of_user(&project.url, "user");
    host.answer("answer");
    host.take();
    project.sql("UPDATE instances SET expires_at = 1 WHERE state = 'in_progress'");
    let everything = || {
        let files = project.files("project").into_iter().filter(|path| !path.to_string_lossy().contains("muster.db"));
        (
            files.collect::<Vec<_>>(),
            ["status", "result list", "user list", "version list"].map(|command| project.run(command)),
        )
    };
    for (worker, preview) in [
        ("transition", "app_1_1: give up"),
        ("validate", "app_1_0: _0 is valid"),
        ("assimilate", "app_1_0: run the assimilator"),
        ("delete-files", "app_1_0: delete 1 of its outputs"),
        ("purge --min-age-days 0", "app_1_0: purge"),
    ] {
        let before = everything();
        assert_mentions(&project.run(&format!("{worker} --dry-run")), &[preview, "Would handle 1 task"]);
        assert_eq!(everything(), before, "{worker}");
        assert_eq!(project.json(worker)["workunits"], 1, "{worker}");
    }
    project.run("audit");
}
