//! Tests purging finished jobs, and the archives that it writes.

use crate::support::host::Host;
use crate::support::project::{Backend, Project, Server};
use crate::support::xml::{column, read_decompressed, records};
use crate::support::{assert_mentions, wait_until, without_runs};
use serde_json::json;
use std::fs;

on_both_databases!(
    the_archive_has_boincs_fields_and_ids_beyond_31_bits,
    a_job_and_its_instances_are_purged_together_or_not_at_all,
    purge_needs_a_retired_batch_only_with_the_retired_flag,
    serve_purges_by_itself_and_the_index_keeps_purged_tasks,
);

/// Starts a server, and completes `tasks` jobs with one valid instance each.
fn serve_finished_jobs(project: &Project, tasks: u32, options: &str) -> Server {
    project.run(&format!("submit --app app --quorum 1 -n {tasks} {options}"));
    let server = project.serve_without_workers();
    let mut host = Host::of_user(&project.url, "user");
    while !host.held.is_empty() || host.call(16).contains("<result>") {
        for task in host.held.clone() {
            host.compute(&task, "answer");
            host.reports.last_mut().unwrap().1 =
                host.reports.last().unwrap().1.replace("<stderr_txt>", "<stderr_txt></archive> & é\u{1}");
        }
    }
    ["validate", "assimilate"].iter().for_each(|worker| _ = project.run(worker));
    server
}

fn the_archive_has_boincs_fields_and_ids_beyond_31_bits(backend: Backend) {
    let project = Project::with_stored_outputs(backend);
    project.configure("<keep_finished_days>0</keep_finished_days>");
    project.sql("UPDATE counters SET value = 2147483645 WHERE name IN ('jobs', 'instances')");
    project.write("in.txt", "input");
    project.run("app set app --assimilator true --credit fixed");
    let _server = serve_finished_jobs(&project, 4, "--input in.txt --output out --credit 12.5 -- '<&>'");
    assert_eq!(project.json("purge")["workunits"], 0, "their files are still there");
    project.run("delete-files");
    assert_eq!(project.json("purge --min-age-days 1")["workunits"], 0);
    assert_eq!(project.json("purge")["results"], 4);

    let [results, result_index, jobs, job_index] = project.files("project/archives").try_into().unwrap();
    let ids = ["2147483646", "2147483647", "2147483648", "2147483649"];
    assert!(column(&jobs, "canonical_resultid") == ids && column(&results, "workunitid") == ids);
    let job = records(&jobs).remove(0);
    let result = records(&results).remove(0);
    let job_fields = "id create_time appid name xml_doc batch rsc_fpops_est rsc_fpops_bound rsc_memory_bound rsc_disk_bound \
        need_validate canonical_resultid canonical_credit transition_time delay_bound error_mask file_delete_state \
        assimilate_state hr_class opaque min_quorum target_nresults max_error_results max_total_results \
        max_success_results result_template_file priority mod_time";
    let result_fields = "id create_time workunitid server_state outcome client_state hostid userid report_deadline sent_time \
        received_time name cpu_time xml_doc_in xml_doc_out stderr_out batch file_delete_state validate_state claimed_credit \
        granted_credit opaque random app_version_num app_version_id appid exit_status teamid priority mod_time";
    assert_eq!([job.names(), result.names()], [job_fields, result_fields]);
    assert_mentions(job.get("xml_doc"), &["in.txt", "'<&>'"]);
    assert_mentions(result.get("stderr_out"), &["</archive> & é\n"]);
    assert_mentions(
        &read_decompressed(&results),
        &["<archive>\n<result_archive>\n  <id>", "  <granted_credit>1.250000000000000e+01<"],
    );
    let opened = jobs.file_stem().unwrap().to_str().unwrap().trim_start_matches("wu_archive_");
    let first_lines =
        [&job_index, &result_index].map(|index| read_decompressed(index).lines().next().unwrap().to_owned());
    assert_eq!(first_lines, ["app_1_0", "app_1_0_0"].map(|name| format!("2147483646     {opened}    {name}")));

    let status = project.json("status");
    assert_eq!(json!([status["credit"], status["purged"], status["workunits"]["validated"]]), json!([50.0, 4, 4]));
    assert_eq!(
        ["jobs", "instances", "instance_logs", "outputs", "ledger"]
            .map(|table| project.sql(&format!("SELECT 1 FROM {table}"))),
        [0; 5]
    );
    project.run("audit");
}

fn a_job_and_its_instances_are_purged_together_or_not_at_all(backend: Backend) {
    let project = Project::with_stored_outputs(backend);
    project.configure("<keep_finished_days>0</keep_finished_days>");
    let _server = serve_finished_jobs(&project, 300, "");
    project.forbid("DELETE", "jobs");
    assert_mentions(&project.refusal("purge"), &["forbidden"]);
    project.allow();
    // This is a purge's last statement, so no later one brings its error to light.
    project.forbid("UPDATE", "batches");
    assert_mentions(&project.refusal("purge --min-wu-id 300"), &["forbidden"]);
    project.allow();
    assert!(!project.path("project/archives").exists(), "a purge that failed has archived its jobs");
    project.write("project/archives", "in the way");
    assert_mentions(&project.refusal("purge"), &["cannot write the archive"]);
    assert_mentions(&project.run("status"), &["purge failed", "cannot write the archive"]);
    assert_eq!(project.json("status")["results"]["valid"], 300);
    project.run("audit");

    fs::remove_file(project.path("project/archives")).unwrap();
    std::thread::scope(|scope| {
        (0..2).for_each(|_| _ = scope.spawn(|| project.run("purge --gzip --daily-dir --max-wu-per-file 100")))
    });
    let archives =
        project.files("project/archives").into_iter().filter(|path| path.to_string_lossy().contains("wu_archive"));
    let per_file: Vec<_> = archives.map(|path| column(&path, "id")).collect();
    let distinct: std::collections::HashSet<_> = per_file.iter().flatten().collect();
    assert_eq!((per_file.iter().map(Vec::len).max(), per_file.concat().len(), distinct.len()), (Some(100), 300, 300));
    assert_eq!(project.json("status")["troubles"], json!([]));
    project.run("audit");
}

fn purge_needs_a_retired_batch_only_with_the_retired_flag(backend: Backend) {
    let project = Project::with_stored_outputs(backend);
    project.configure("<keep_finished_days>0</keep_finished_days>");
    project.run("submit --app app --quorum 1 --replicas 2");
    let _server = serve_finished_jobs(&project, 2, "");
    assert_eq!(project.json("purge --retired")["workunits"], 0);
    project.run("batch retire 2");
    assert_eq!(project.json("purge --retired --no-archive --max 1")["workunits"], 1);
    project.sql("UPDATE jobs SET batch_id = 77 WHERE batch_id = 2");
    assert_eq!(project.json("purge --no-archive")["workunits"], 2);
    assert!(!project.path("project/archives").exists());

    // The first job left a queue entry behind, for the instance that it did not need.
    assert_eq!(project.sql("SELECT 1 FROM queue_entries"), 1);
    Host::of_user(&project.url, "other").call(1);
    assert_eq!(project.sql("SELECT 1 FROM queues WHERE open"), 0);
}

fn serve_purges_by_itself_and_the_index_keeps_purged_tasks(backend: Backend) {
    let project = Project::with_stored_outputs(backend);
    project.configure("<keep_fetched_days>0</keep_fetched_days><keep_finished_days>0</keep_finished_days>");
    project.run("submit --app app --quorum 1 -n 2 --output out");
    let _server = project.serve();
    let mut host = Host::of_user(&project.url, "user");
    for (task, states) in [(1, "valid unsent"), (2, "valid")] {
        host.answer("answer");
        project.await_states(states);
        project.run("batch fetch 1 --to out --partial");
        wait_until("it to be purged", || project.json("status")["purged"] == task);
    }
    assert_eq!(
        without_runs(&project.read("out/index.csv")),
        "task,state,input,arguments\n0,validated,,\n1,validated,,\n"
    );
    project.run("batch wait 1");
    project.run("audit");
}
