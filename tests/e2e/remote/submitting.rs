//! Tests which jobs a remote submission creates, and which submissions are refused.

use super::{INPUT_TEMPLATE, OUTPUT_TEMPLATE, RemoteSubmitter, batch, input, job, jobs, project};
use crate::support::assert_mentions;
use crate::support::host::{Host, sign_up};
use crate::support::http::{self, all, first, get};
use crate::support::project::Backend;
use std::collections::BTreeSet;

on_both_databases!(
    a_job_is_sent_as_it_was_described,
    a_submission_is_made_whole_or_not_at_all,
    an_empty_batch_outlives_a_failed_addition,
    a_key_gives_access_only_to_its_own_batches_and_apps,
    a_submitter_can_target_only_their_own_computers,
);

fn a_job_is_sent_as_it_was_described(backend: Backend) {
    let project = project(backend);
    project.write("project/templates/more/log_out", OUTPUT_TEMPLATE.replace(">out<", ">log<"));
    let _server = project.serve();
    let ada = RemoteSubmitter::of(&project, "ada");
    let mut host = Host::of_user(&project.url, "user");
    let own_templates = INPUT_TEMPLATE.replace(">in<", ">own in<") + &OUTPUT_TEMPLATE.replace(">out<", ">own out<");
    let remote = "<mode>remote</mode><url>http://127.0.0.1:1/far</url><nbytes>7.000000</nbytes>";
    let described = format!(
        "<output_template_filename>more/log_out</output_template_filename><app_version_num>0</app_version_num>
        <job_params><rsc_disk_bound>3e6</rsc_disk_bound><rsc_memory_bound>0.000000</rsc_memory_bound></job_params>
        <job>{own_templates}<input_file>{remote}<md5>{}</md5></input_file></job>
        <job><name>première</name><priority>5</priority><rsc_fpops_est>7000000000.000000</rsc_fpops_est>
        <command_line>--say \"a b\" 1+1</command_line>{}</job>",
        "5".repeat(32),
        input("inline", " é &amp; <![CDATA[<b>]]>\n"),
    );
    assert_eq!(first(&ada.call("estimate_batch", &batch(&described)), "seconds"), "12");
    let id = ada.submit(&described);
    assert_eq!(all(&ada.call("query_batch", &id), "name"), ["ada:app:1", "app_1_0", "première"]);

    let reply = host.call(1);
    assert_mentions(
        &reply,
        &["<name>première_0</name>", "<open_name>log</open_name>", "--arguments=--say,a%20b,1%2B1,"],
    );
    assert_eq!(first(&reply, "rsc_disk_bound").parse(), Ok(3e6));
    assert_eq!(get(first(reply.split("<name>jf_").nth(1).unwrap(), "url")).text(), " é & <b>\n");
    let payloads = project.column("SELECT particulars FROM jobs ORDER BY id");
    assert_mentions(&payloads[1], &["\"fpops_estimate\":7000000000.0"]);
    assert_mentions(&host.call(1), &[">own in<", ">own out<", "<url>http://127.0.0.1:1/far</url>"]);
    assert_eq!(project.json("batch show 1")["submitter"], "ada");

    let bare =
        OUTPUT_TEMPLATE.replace("<output_template>", "\u{feff}<?xml version='1.0'?>").replace("</output_template>", "");
    project.write("project/templates/app_out", bare.replace(">out<", ">R&D<"));
    for named in ["<app_name>app</app_name>", "<job_name>première</job_name>"] {
        let reply = ada.call("get_templates", named);
        assert_eq!(
            ["input_template", "output_template"].map(|it| first(first(&reply, it), "open_name")),
            ["in", "R&amp;D"]
        );
        assert_mentions(&reply, &["<OUTFILE_0/>", "<UPLOAD_URL/>"]);
    }
    project.run("audit");
}

fn a_submission_is_made_whole_or_not_at_all(backend: Backend) {
    let project = project(backend);
    let server = project.serve();
    let ada = RemoteSubmitter::of(&project, "ada");
    project.run("submitter set ada --max-queued-jobs 3");
    // This template is in the server's working directory, not in the project's folder, so it must not be found.
    project.write("templates/absent", INPUT_TEMPLATE);
    let secret = project.path("project/config.xml");
    let with = |mode, source: &str| format!("<job>{}</job>", input(mode, source));
    let many_kinds: String = (0..1000).map(|index| job("", &format!("<priority>{}</priority>", index + 1))).collect();
    for (faulty, message) in [
        (with("local", secret.to_str().unwrap()), "job 1, counted from 0: the server does not read a path or URL"),
        (with("semilocal", &project.url), "send it with upload_files"),
        (with("local_staged", "../config.xml"), "is a path"),
        (with("local_staged", "absent"), "absent is not staged"),
        (with("inline", "<b/>"), "escape any"),
        ("<job/>".into(), "takes 1 input files, not 0"),
        (job("good", ""), "two tasks are called"),
        (job("a&lt;b", ""), "cannot name a job"),
        (job("", "<rsc_fpops_est>many</rsc_fpops_est>"), "write a number"),
        (job("", "<output_template><result/><file_info/></output_template>"), "its &#60;output_template"),
        ("<input_template_filename>../config.xml</input_template_filename>".into(), "inside the project's folder"),
        ("<input_template_filename>absent</input_template_filename>".into(), "no input template templates/absent"),
        (job("", &INPUT_TEMPLATE.replace("</workunit>", "<credit>9</credit></workunit>")), "only operators"),
        (jobs(&["b", "c", "d"]), "max_queued_jobs"),
        ("<job/>".repeat(50_000), "can have at most 50000 jobs, not 50001"),
        (many_kinds, "1000 kinds of job"),
    ] {
        ada.assert_refused("submit_batch", &batch(&(job("good", "") + &faulty)), message);
    }
    ada.assert_refused("submit_batch", &batch(""), "has no &#60;job");
    assert!(!server.log().contains("ERROR"));
    project.forbid("INSERT", "instances");
    ada.assert_refused("submit_batch", &batch(&job("good", "")), "try again later");
    project.allow();
    assert_eq!([project.sql("SELECT id FROM batches"), project.sql("SELECT id FROM jobs")], [0, 0]);

    let id = ada.create("once");
    let fill = |name| ada.reply("submit_batch", &batch(&(id.clone() + &job(name, ""))));
    let replies = std::thread::scope(|scope| {
        ["a", "b", "c"].map(|name| scope.spawn(move || fill(name))).map(|thread| thread.join().unwrap())
    });
    assert_eq!(replies.iter().filter(|it| it.contains("already has its jobs")).count(), 2, "{replies:?}");
    assert_eq!(first(&ada.call("query_batch", &id), "njobs"), "1");
    project.run("audit");
}

fn an_empty_batch_outlives_a_failed_addition(backend: Backend) {
    let project = project(backend);
    let _server = project.serve();
    RemoteSubmitter::of(&project, "ada").create("later");
    project.forbid("INSERT", "instances");
    assert_mentions(&project.refusal("submit --app app --output out --quorum 1 --batch 1"), &["forbidden"]);
    assert_eq!(project.sql("SELECT id FROM submissions"), 0);
    assert_eq!(project.json("batch show 1")["submitter"], "ada");
}

fn a_key_gives_access_only_to_its_own_batches_and_apps(backend: Backend) {
    let project = project(backend);
    project.add_app("other", "true");
    let _server = project.serve();
    let ada = RemoteSubmitter::of(&project, "ada");
    let bob = RemoteSubmitter::of(&project, "bob");
    project.run("submitter set bob --operator --account-apps other");
    assert_mentions(
        &project.refusal("submitter set bob --account ada@example.org"),
        &["is linked to the submitter ada"],
    );
    let id = ada.submit(&format!("<batch_name>hers</batch_name>{}", job("a", "")));
    Host::of_user(&project.url, "user").answer("private");
    project.await_states("valid");

    for operation in ["query_batch", "abort_batch", "retire_batch", "set_expire_time", "query_files", "upload_files"] {
        bob.assert_refused(operation, &id, "you have no batch 1");
    }
    bob.assert_refused("query_batch2", "<batch_name>hers</batch_name>", "you have no batch called");
    for operation in ["query_job", "query_completed_job", "abort_jobs", "get_templates"] {
        bob.assert_refused(operation, "<job_id>1</job_id><job_name>a</job_name>", "you have no job");
    }
    bob.assert_refused(
        "submit_batch",
        &format!("<batch><app_name>other</app_name>{id}</batch>"),
        "you have no batch 1",
    );
    for operation in ["create_batch", "submit_batch", "estimate_batch", "get_templates"] {
        bob.assert_refused(operation, &format!("<app_name>app</app_name>{}", batch("")), "may not use app");
    }
    assert_eq!(all(&bob.call("query_batches", ""), "batch"), [""; 0]);
    let links = [
        ("result_file&result_name=a_0&file_num=0", Some("a_0")),
        ("workunit_file&wu_name=a&file_num=0", None),
        ("workunit_files&wu_id=1", Some("1")),
        ("batch_files&batch_id=1", Some("1")),
    ];
    let opened = |submitter: &RemoteSubmitter| {
        links.map(|(query, subject)| !submitter.output(query, subject).body.starts_with(b"ERROR: "))
    };
    assert_eq!([opened(&ada), opened(&bob)], [[true; 4], [false; 4]]);

    let with_key = |key: &str| RemoteSubmitter { key: key.into(), ..ada.clone() };
    let weak = with_key(project.json("user key ada@example.org")["weak_key"].as_str().unwrap());
    weak.assert_refused("query_batches", "", "not the weak one");
    with_key(&sign_up(&project.url, "eve")).assert_refused("query_batches", "", "may not submit");
    assert_eq!(first(&with_key("").call("ping", ""), "success"), "1");
    project.run("submitter set ada --account none");
    ada.assert_refused("query_batches", "", "may not submit");
    assert_eq!([opened(&ada), opened(&weak)], [[false; 4]; 2]);
}

fn a_submitter_can_target_only_their_own_computers(backend: Backend) {
    let project = project(backend);
    project.configure("<enable_assignment>1</enable_assignment>");
    let _server = project.serve();
    let ada = RemoteSubmitter::of(&project, "ada");
    let mut hosts = [Host::with_key(&project.url, &ada.key, "hers"), Host::of_user(&project.url, "user")];
    hosts.iter_mut().for_each(|host| _ = host.call(0));
    for target in ["<target_host>2</target_host>", "<target_user>2</target_user>"] {
        ada.assert_refused("submit_batch", &batch(&job("", target)), "for operators");
    }
    ada.submit(&job("aimed", "<target_host>1</target_host>"));
    project.run("user set ada@example.org --own-jobs-only");
    ada.submit(&job("kept", ""));
    (0..2).for_each(|_| hosts.iter_mut().rev().for_each(|host| _ = host.call(1)));
    let held = |host: &Host| Vec::from_iter(BTreeSet::from_iter(host.held.iter().map(|task| task.job.clone())));
    assert_eq!(hosts.each_ref().map(held), [vec!["aimed", "kept"], vec![]]);
}

#[test]
fn a_request_that_cannot_be_read_gets_a_bare_error() {
    let project = project(Backend::Sqlite);
    let _server = project.serve();
    for (form, message) in [
        ("<ping/>".into(), "as the form field"),
        ("request=<ping>".into(), "cut off"),
        ("request=<ping>caf%E9</ping>".into(), "send it as UTF-8"),
        ("request=<query_bacth/>".into(), "did you mean &#60;query_batch&#62;"),
        ("request=<query_files/>".into(), "to job_file.php"),
        (format!("request=<ping>{}</ping>", " ".repeat(33 << 20)), "over 32.0 MiB"),
    ] {
        let response = http::post(&format!("{}submit_rpc_handler.php", project.url), form.as_bytes());
        assert_eq!((response.status, response.text().lines().nth(1)), (200, Some("<error>")));
        assert_mentions(&response.text(), &[message]);
    }
}

#[test]
fn a_submitters_values_override_the_template() {
    let project = project(Backend::Sqlite);
    let _server = project.serve_without_workers();
    let ada = RemoteSubmitter::of(&project, "ada");
    let described = format!("<job_params><rsc_fpops_est>7e9</rsc_fpops_est></job_params>{}", job("a", ""));
    assert_eq!(first(&ada.call("estimate_batch", &batch(&described)), "seconds"), "7");
    ada.submit(&described);
    assert_eq!(first(&Host::of_user(&project.url, "user").call(1), "rsc_fpops_est").parse(), Ok(7e9));
}

#[test]
fn names_that_a_client_cannot_store_are_refused() {
    let project = project(Backend::Sqlite);
    let _server = project.serve_without_workers();
    let ada = RemoteSubmitter::of(&project, "ada");
    ada.assert_refused("submit_batch", &batch(&job(&"j".repeat(210), "")), "leave room for");
    ada.assert_refused("submit_batch", &batch(&job("aux.1", "")), "Windows");
    assert_mentions(&ada.upload("<phys_name>nul.dat</phys_name>", &[b"x"]), &["Windows"]);
}
