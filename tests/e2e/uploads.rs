//! Tests the file upload handler.

use crate::support::host::{Host, Output};
use crate::support::http::post_cut_off;
use crate::support::project::{Backend, Project, Server};
use crate::support::{assert_mentions, wait_until};

on_both_databases!(
    a_broken_upload_resumes_where_it_stopped_even_after_a_restart,
    a_small_output_lives_in_the_database_until_it_is_deleted,
    a_stored_output_never_changes,
    equal_outputs_share_one_file_until_the_last_is_deleted,
    a_success_without_its_output_is_an_error,
);

fn one_task(backend: Backend, options: &str, max_output: &str) -> (Project, Server, Host, Output) {
    let project = Project::with_app(backend);
    project.configure(options);
    project.run(&format!("submit --app app --quorum 1 --output out --max-output {max_output}"));
    let server = project.serve();
    let mut host = Host::of_user(&project.url, "ann");
    let output = host.take().outputs.remove(0);
    (project, server, host, output)
}

fn report(host: &mut Host) {
    host.finish(&host.held[0].clone(), 0, "");
    host.call(0);
}

fn fetched(project: &Project, host: &mut Host) -> Vec<u8> {
    report(host);
    project.run("batch wait 1");
    project.run("batch fetch 1 --to out");
    std::fs::read(project.path("out/0/out")).unwrap()
}

fn stored_files(project: &Project) -> usize {
    glob::glob(project.path("project/files/upload/*/*").to_str().unwrap()).unwrap().count()
}

fn a_broken_upload_resumes_where_it_stopped_even_after_a_restart(backend: Backend) {
    let (project, server, mut host, output) = one_task(backend, "", "20M");
    let content: Vec<u8> = (0..10_000_000u32).map(|n| (n % 251) as u8).collect();
    assert_eq!(host.query_uploaded_bytes(&output), 0);
    post_cut_off(&host.upload_url(), &output.upload(&content, 0), 5_000_000);
    wait_until("the first half to be held", || host.query_uploaded_bytes(&output) == 5_000_000);

    drop(server);
    let _server = project.serve();
    let (status, message) = host.upload(&output.upload(&content, 9_000_000));
    assert_eq!(status, 1);
    assert_mentions(&message, &["holds 5000000 bytes"]);
    assert_eq!(host.upload(&output.upload(&content, 5_000_000)).0, 0);
    assert_eq!(host.query_uploaded_bytes(&output), content.len());
    assert!(fetched(&project, &mut host) == content);
}

#[test]
fn a_store_that_is_not_mounted_takes_no_upload() {
    let (project, _server, mut host, output) = one_task(Backend::Sqlite, "", "1M");
    let store = project.path("project/files");
    let away = project.path("away");
    let content = [7; 2049];
    std::fs::rename(&store, &away).and_then(|()| std::fs::create_dir(&store)).unwrap();
    assert_eq!(host.upload(&output.upload(&content, 0)).0, 1);
    std::fs::rename(&away, &store).unwrap();
    assert_eq!((host.upload(&output.upload(&content, 0)).0, stored_files(&project)), (0, 1));
    assert_eq!(fetched(&project, &mut host), content);
}

#[test]
fn an_upload_that_the_disk_cannot_hold_is_deferred_before_its_body_arrives() {
    let (_project, _server, host, output) = one_task(Backend::Sqlite, "", "1024T --disk 1G");
    let answer = host.upload(output.upload_head(1 << 50, &"0".repeat(32), 0).as_bytes());
    assert_eq!(answer, (1, "the server's disk is full".into()));
}

fn a_small_output_lives_in_the_database_until_it_is_deleted(backend: Backend) {
    let (project, _server, mut host, output) = one_task(backend, "", "1M");
    let content: Vec<_> = (0..=255).cycle().take(2048).collect();
    assert_eq!((host.upload(&output.upload(&content, 0)).0, stored_files(&project)), (0, 0));
    assert_eq!(fetched(&project, &mut host), content);
    project.run("audit --contents");
    let holding = "SELECT 1 FROM outputs WHERE length(content) = 2048";
    assert_eq!(project.sql(holding), 1);
    project.run("batch retire 1");
    wait_until("it to be deleted", || project.sql(holding) == 0);
    project.run("audit --contents");
}

fn a_stored_output_never_changes(backend: Backend) {
    let (project, _server, mut host, output) = one_task(backend, "<max_inline_output>0</max_inline_output>", "1K");
    let body = output.upload(b"first", 0);
    std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| assert_eq!(host.upload(&body).0, 0))));
    assert_eq!(host.upload(&output.upload(b"other", 0)).0, -1);
    assert_eq!(fetched(&project, &mut host), b"first");
    assert_eq!((host.upload(&body).0, stored_files(&project)), (0, 1));
}

fn equal_outputs_share_one_file_until_the_last_is_deleted(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("submit --app app --replicas 4 --output out");
    let server = project.serve_without_workers();
    let mut hosts = Host::of_new_users::<4>(&project.url);
    let content = [7; 65_536];
    let uploads = hosts.each_mut().map(|host| host.take().outputs[0].upload(&content, 0));
    std::thread::scope(|scope| {
        for (host, upload) in hosts.iter().zip(&uploads).take(2) {
            scope.spawn(move || assert_eq!(host.upload(upload).0, 0));
        }
    });
    assert_eq!((hosts[2].upload(&uploads[2]).0, stored_files(&project)), (0, 1));
    let mut forged = uploads[3].clone();
    *forged.last_mut().unwrap() = 8;
    assert_mentions(&hosts[3].upload(&forged).1, &["md5"]);
    project.run("backup backup.tar");
    let backup = std::fs::read(project.path("backup.tar")).unwrap();
    let mut backup = tar::Archive::new(&backup[..]);
    let paths = backup.entries().unwrap().map(|entry| entry.unwrap().path().unwrap().display().to_string());
    assert_eq!(paths.filter(|path| path.contains("upload/")).count(), 1);

    // The instance that failed may be the one that wrote the file.
    let failing = hosts[0].held[0].clone();
    hosts[0].finish(&failing, 1, "");
    hosts[0].call(0);
    hosts[1..3].iter_mut().for_each(report);
    drop(server);
    let _server = project.serve();
    wait_until("the verdict", || project.sql("SELECT 1 FROM jobs WHERE canonical IS NOT NULL") == 1);
    // The verdict's transaction has also assimilated the task and deleted the spares.
    assert_eq!(project.sql("SELECT 1 FROM outputs WHERE NOT deleted"), 1);
    // The deleter may be at work on a finished task's files, so a late output gets its own.
    assert_eq!((hosts[3].upload(&uploads[3]).0, stored_files(&project)), (0, 2));
    assert!(fetched(&project, &mut hosts[3]) == content);
    project.run("audit --contents");
    project.run("batch retire 1");
    wait_until("the files to be deleted", || stored_files(&project) == 0);
}

#[test]
fn the_validator_does_not_stand_in_for_a_worker_that_is_turned_off() {
    let project = Project::with_app(Backend::Sqlite);
    project.run("submit --app app -n 2 --output out");
    let mut hosts = None;
    for (job, without, assimilated) in [(1, "delete-files", 1), (2, "assimilate", 0)] {
        let _server = project.serve_with(&format!("--without {without}"));
        hosts.get_or_insert_with(|| Host::of_new_users::<2>(&project.url)).iter_mut().for_each(|host| host.answer("1"));
        let count = |condition: &str| project.sql(&format!("SELECT 1 FROM jobs WHERE id = {job} AND {condition}"));
        wait_until("the verdict", || count("canonical IS NOT NULL") == 1);
        assert_eq!(count("assimilated"), assimilated);
        assert_eq!(project.sql(&format!("SELECT 1 FROM outputs WHERE job_id = {job} AND NOT deleted")), 2);
    }
}

#[test]
fn the_matching_replica_of_a_damaged_answer_gets_its_own_file_and_is_kept() {
    let project = Project::with_stored_outputs(Backend::Sqlite);
    project.run("submit --app app --output out");
    let _server = project.serve_without_workers();
    let [mut first, mut second] = Host::of_new_users(&project.url);
    first.answer("1");
    let files = || project.files("project/files/upload");
    let [answer] = files().try_into().unwrap();
    std::fs::write(&answer, "2").unwrap();
    second.answer("1");
    ["validate", "assimilate", "delete-files"].iter().for_each(|worker| _ = project.run(worker));
    assert_mentions(&project.run("status"), &["are kept", "is damaged"]);
    std::fs::copy(&files()[1], &answer).unwrap();
    project.run("delete-files");
    assert_eq!(files(), [answer]);
}

#[test]
fn the_matching_replica_of_a_damaged_answer_in_the_database_is_kept() {
    let project = Project::with_app(Backend::Sqlite);
    project.run("submit --app app --output out");
    let _server = project.serve_without_workers();
    Host::of_new_users::<2>(&project.url).iter_mut().for_each(|host| host.answer("1"));
    project.sql("UPDATE outputs SET content = x'32' WHERE number = 0");
    ["validate", "assimilate", "delete-files"].iter().for_each(|worker| _ = project.run(worker));
    assert_mentions(&project.run("status"), &["are kept", "is damaged"]);
    project.sql("UPDATE outputs SET content = (SELECT content FROM outputs WHERE number = 1) WHERE number = 0");
    project.run("delete-files");
    assert_eq!(project.sql("SELECT 1 FROM outputs WHERE NOT deleted"), 1);
    project.run("audit --contents");
}

fn a_success_without_its_output_is_an_error(backend: Backend) {
    let (project, _server, mut host, output) = one_task(backend, "", "1K");
    assert_eq!(host.upload(output.upload(b"whole", 0).split_last().unwrap().1).0, 1);
    report(&mut host);
    assert_eq!(project.states(), "failed unsent");
    assert_mentions(&project.run("batch show 1"), &["an output never arrived"]);
    assert_eq!(host.upload(&output.upload(b"whole", 0)).0, -1);
}

#[test]
fn a_bad_upload_is_refused_with_the_reason_and_stores_nothing() {
    let (project, _server, mut host, output) = one_task(Backend::Sqlite, "", "10B");
    let named = |name: &str| Output { name: name.into(), ..output.clone() }.upload(b"x", 0);
    let signed = |signature: &str| Output { signature: signature.into(), ..output.clone() }.upload(b"x", 0);
    let mut damaged = output.upload(b"x", 0);
    *damaged.last_mut().unwrap() = b'y';
    for (body, status, cause) in [
        (signed(""), -1, "unsigned"),
        (signed(&format!("{}\n.", "ab".repeat(32))), -1, "signature"),
        (output.upload(&vec![b'x'; 3_000_000], 0), -1, "too large: 3000000 bytes, where the task allows 10"),
        ([output.upload(b"x", 0), vec![b'x'; 50]].concat(), -1, "more bytes"),
        (named("../../config.xml"), -1, "path"),
        (named("/etc/passwd"), -1, "path"),
        (named("app_1_0_0_r1_0"), -1, "not an output"),
        (damaged, 1, "md5"),
        (b"hello".to_vec(), 1, "not a BOINC client's upload"),
    ] {
        let answer = host.upload(&body);
        assert_eq!(answer.0, status, "{cause}");
        assert_mentions(&answer.1, &[cause]);
    }
    assert_eq!((stored_files(&project), host.query_uploaded_bytes(&output)), (0, 0));
    assert_eq!(host.upload(&output.upload(b"", 0)).0, 0);
    assert_eq!(fetched(&project, &mut host), b"");
}

#[test]
fn the_part_of_one_file_is_never_joined_to_another() {
    let (project, _server, mut host, output) = one_task(Backend::Sqlite, "", "1K");
    let part = output.upload(b"first run", 0);
    assert_eq!(host.upload(&part[..part.len() - 4]).0, 1);
    assert_eq!(host.upload(&output.upload(b"second run", host.query_uploaded_bytes(&output))).0, 1);
    assert_eq!((host.query_uploaded_bytes(&output), stored_files(&project)), (0, 0));
    assert_eq!(host.upload(&output.upload(b"second run", 0)).0, 0);
    assert_eq!(fetched(&project, &mut host), b"second run");
}

#[test]
fn without_certificates_the_name_and_the_limit_still_guard_an_upload() {
    let off = "<dont_generate_upload_certificates/><ignore_upload_certificates/>";
    let (_project, _server, host, output) = one_task(Backend::Sqlite, off, "1B");
    assert_eq!(output.signature, "");
    assert_eq!(host.upload(&Output { name: "app_1_0_0_r1_0".into(), ..output.clone() }.upload(b"x", 0)).0, -1);
    assert_eq!([b"xx" as &[u8], b"x"].map(|content| host.upload(&output.upload(content, 0)).0), [-1, 0]);
}
