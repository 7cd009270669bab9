//! Tests querying, fetching, aborting and retiring a remotely submitted batch.

use super::{INPUT_TEMPLATE, RemoteSubmitter, job, jobs, project};
use crate::support::host::Host;
use crate::support::http::{Response, all, first};
use crate::support::project::Backend;
use crate::support::{assert_mentions, wait_until};
use std::io::{Cursor, Read};

on_both_databases!(
    a_batch_is_followed_fetched_and_retired,
    a_long_batch_is_listed_whole_and_can_be_aborted,
    a_batch_that_expires_is_retired,
    aborted_jobs_count_towards_giving_the_last_tasks_spares,
);

fn unzipped(response: Response) -> Vec<(String, Vec<u8>)> {
    let mut archive = zip::ZipArchive::new(Cursor::new(response.body)).unwrap();
    let count = archive.len();
    let read = |index| {
        let mut file = archive.by_index(index).unwrap();
        let mut content = Vec::new();
        file.read_to_end(&mut content).unwrap();
        (file.enclosed_name().unwrap().display().to_string(), content)
    };
    (0..count).map(read).collect()
}

fn a_batch_is_followed_fetched_and_retired(backend: Backend) {
    let project = project(backend);
    project.run("app set app --assimilator true");
    let _server = project.serve();
    let ada = RemoteSubmitter::of(&project, "ada");
    let mut host = Host::of_user(&project.url, "user");
    let id = ada.create("R&amp;D");
    let name = "<batch_name>R&amp;D</batch_name>";
    let query = || {
        ada.call("query_batch", &format!("{name}<get_cpu_time>1</get_cpu_time><get_job_details>1</get_job_details>"))
    };
    let figures =
        || ["state", "njobs", "nerror_jobs", "fraction_done"].map(|tag| first(&query(), tag).to_owned()).join(" ");
    assert_eq!((figures(), unzipped(ada.output("batch_files&batch_id=1", Some("1")))), ("0 0 0 0".into(), vec![]));
    assert_eq!(ada.submit(&(id.clone() + &jobs(&["large", "small", "broken", "running", "unsent"]))), id);

    let large = Vec::from_iter((0..3_000_000u32).map(|it| (it % 251) as u8));
    let [one, two, broken, _] = [(); 4].map(|()| host.take());
    host.compute(&one, &large);
    host.compute(&two, "small");
    host.finish(&broken, 7, "1 < 2 & ]]> \u{1}");
    host.reports
        .iter_mut()
        .for_each(|(_, xml)| *xml = xml.replace("<state>", "<final_cpu_time>2.5</final_cpu_time><state>"));
    host.call(0);
    wait_until("three jobs to be assimilated", || project.sql("SELECT id FROM jobs WHERE assimilated") == 3);
    let reply = query();
    assert_eq!(figures(), "1 5 1 0.6");
    assert_eq!(all(&reply, "status"), ["done", "done", "error", "in_progress", "queued"]);
    assert_eq!(all(&reply, "canonical_instance_id"), ["1", "2", "0", "0", "0"]);
    let details = ["exit_status", "cpu_time", "total_cpu_time", "completion_time"].map(|tag| first(&reply, tag));
    assert_eq!(details, ["7", "2.5", "7.5", "0"]);
    assert!(first(&reply, "error").starts_with("too_many_") && first(&reply, "credit_canonical") != "0");
    let reply = ada.call("query_batch2", &name.repeat(2));
    assert_eq!(all(&reply, "batch_size"), ["5"; 2]);
    assert_eq!(all(&reply, "status")[5..], ["DONE", "DONE", "ERROR", "IN_PROGRESS", "UNSENT"]);
    let instance = |job: u32| {
        let reply = ada.call("query_job", &format!("<job_id>{job}</job_id>"));
        ["name", "id", "state", "size"].map(|tag| first(&reply, tag)).join("|")
    };
    let expected =
        ["large_0|1|Completed and validated|3000000", "broken_0|3|Error while computing|", "unsent_0|5|Unsent|"];
    assert_eq!([1, 3, 5].map(instance), expected);
    let completed = |job| ada.call("query_completed_job", &format!("<job_name>{job}</job_name>"));
    assert_mentions(&completed("small"), &["<error_mask>0<", "<canonical_resultid>2<", "<cpu_time>2.5<"]);
    assert_mentions(&completed("broken"), &["<error_resultid>3<", "<exit_status>7<", "1 &lt; 2 &amp; ]]&gt;"]);

    ada.assert_refused(
        "abort_jobs",
        "<job_name>unsent</job_name><job_name>absent</job_name>",
        "you have no job absent",
    );
    assert_eq!(figures(), "1 5 1 0.6");
    ada.call(
        "abort_jobs",
        &["small", "running", "unsent", "unsent"].map(|name| format!("<job_name>{name}</job_name>")).concat(),
    );
    assert_eq!((figures(), all(&query(), "error").last()), ("2 5 3 1".into(), Some(&"cancelled")));
    assert_ne!(first(&ada.call("query_batches", ""), "completion_time"), "0");
    let counts = project.json("batch list");
    assert_eq!([&counts["failed"], &counts["cancelled"]], [1, 2]);

    ["delete-files", "purge --min-age-days 0"].iter().for_each(|worker| _ = project.run(worker));
    let answers = [(one.outputs[0].name.clone(), large.clone()), (two.outputs[0].name.clone(), b"small".into())];
    assert!(unzipped(ada.output("batch_files&batch_id=1", Some("1"))) == answers);
    assert_eq!(unzipped(ada.output("workunit_files&wu_id=2", Some("2"))), answers[1..]);
    assert!(ada.output("result_file&result_name=large_0&file_num=0", Some("large_0")).body == large);
    let file = |job, number| ada.output(&format!("workunit_file&wu_name={job}&file_num={number}"), None).text();
    assert_eq!(file("small", 0), "small");
    assert_mentions(
        &(file("small", -1) + &file("broken", 0)),
        &["ERROR: there is no output -1", "ERROR: broken has no"],
    );

    ada.call("retire_batch", &id);
    wait_until("the outputs to go", || file("large", 0).starts_with("ERROR: "));
    assert_eq!((figures(), all(&ada.call("query_batches", ""), "batch").len()), ("4 5 3 1".into(), 0));
    project.run("audit");
}

fn a_long_batch_is_listed_whole_and_can_be_aborted(backend: Backend) {
    let project = project(backend);
    let _server = project.serve();
    let ada = RemoteSubmitter::of(&project, "ada");
    let id = ada.submit(&format!("<batch_name>long</batch_name>{}", job("", "").repeat(1001)));
    let names = Vec::from_iter((0..1001).map(|task| format!("app_1_{task}")));
    assert_eq!(all(&ada.call("query_batch", &id), "name")[1..], names);
    ada.call("abort_batch", &id);
    assert_eq!(first(&ada.call("query_batches", ""), "state"), "3");
    assert_eq!(all(&ada.call("query_batch2", "<batch_name>long</batch_name>"), "status"), ["ERROR"; 1001]);
    assert_eq!(first(&Host::of_user(&project.url, "user").call(1), "result"), "");
    project.run("audit");
}

fn a_batch_that_expires_is_retired(backend: Backend) {
    let project = project(backend);
    let _server = project.serve();
    let ada = RemoteSubmitter::of(&project, "ada");
    let ids = ["later", "never", "past"].map(|name| ada.submit(&job(name, "")));
    for (id, time) in ids.iter().zip(["9000000000.000000", "0.000000", "1000000000.000000"]) {
        ada.call("set_expire_time", &format!("{id}<expire_time>{time}</expire_time>"));
    }
    // A server looks for expired batches when it starts, and then only once a minute.
    let _second = project.serve_another();
    wait_until("the batch to be retired", || first(&ada.call("query_batch", &ids[2]), "state") == "4");
    assert_eq!(all(&ada.call("query_batches", ""), "expire_time"), ["9000000000", "0"]);
    assert_eq!(project.sql("SELECT number FROM instances WHERE state = 'unsent'"), 2);
}

#[test]
fn a_zip_that_cannot_be_finished_ends_in_a_failed_download() {
    let project = project(Backend::Sqlite);
    project.configure("<max_inline_output>0</max_inline_output>");
    let _server = project.serve();
    let ada = RemoteSubmitter::of(&project, "ada");
    ada.submit(&job("a", ""));
    Host::of_user(&project.url, "user").answer("lost");
    project.await_states("valid");
    project.files("project/files/upload").iter().for_each(|path| std::fs::remove_file(path).unwrap());
    assert_eq!(ada.output("workunit_file&wu_name=a&file_num=0", None).status, 503);
    let proof = muster_protocol::md5_hex(format!("{}1", ada.key));
    let link = format!("{}get_output.php?cmd=batch_files&batch_id=1&auth_str={proof}", ada.url);
    assert!(crate::support::http::try_send(&link, "", None).is_err());
}

fn aborted_jobs_count_towards_giving_the_last_tasks_spares(backend: Backend) {
    let project = project(backend);
    // Without this option, the tasks that a new account holds would get spare instances too.
    project.configure("<max_wus_new_account>0</max_wus_new_account>");
    let room_for_spares = "<max_total_results>5</max_total_results></workunit>";
    project.write("project/templates/app_in", INPUT_TEMPLATE.replace("</workunit>", room_for_spares));
    let _server = project.serve_without_workers();
    let ada = RemoteSubmitter::of(&project, "ada");
    let mut host = Host::of_user(&project.url, "user");
    let names = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l"];
    ada.submit(&(ada.create("tail") + &jobs(&names)));
    host.answer("1");
    names[1..].iter().for_each(|_| _ = host.take());
    project.run("validate");
    project.sql("UPDATE instances SET sent_at = sent_at - 3600000 WHERE state = 'in_progress'");
    let spares = || {
        project.run("transition");
        project.json("status")["results"]["unsent"].clone()
    };
    assert_eq!(spares(), 0);
    ada.call("abort_jobs", "<job_name>j</job_name>");
    assert_eq!(spares(), 10);
}
