//! Tests importing a BOINC project, which its volunteers should not notice.

use crate::support::assert_mentions;
use crate::support::boinc_project::{BoincInstance, BoincProject, STOCK_DAEMONS, key_of, task};
use crate::support::host::{Host, password_hash};
use crate::support::http::{self, first};
use crate::support::project::{Backend, Project, TestDir, expect};
use crate::support::stock_client::StockClient;
use crate::support::visitor::Visitor;
use muster_protocol::md5_hex;
use serde_json::{Value, json};
use std::fs;

on_both_databases!(
    accounts_and_credit_are_imported,
    a_task_held_before_the_move_is_paid,
    imported_jobs_continue_from_every_state,
    an_interrupted_import_can_be_resumed,
);

/// Returns a row of the import report: BOINC's figure, muster's figure, and how much was not imported.
#[track_caller]
fn report_row(report: &str, what: &str) -> String {
    let line = report.lines().find_map(|line| line.strip_prefix(what)).unwrap();
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn states_of(project: &Project, job: &str) -> String {
    let results = project.list("result list");
    let own = results.iter().filter(|it| it["name"].as_str().unwrap().rsplit_once('_').unwrap().0 == job);
    own.map(|it| it["state"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

fn credit_of(project: &Project, user: &str) -> Value {
    project.list("user list").into_iter().find(|it| it["name"] == user).unwrap()["total_credit"].take()
}

/// Returns checksums of every file and table of the BOINC project.
fn fingerprint(old: &BoincProject) -> Vec<String> {
    let tables = old.database.sql("SHOW TABLES").join(", ");
    let files =
        old.dir.files("boinc").into_iter().map(|path| format!("{path:?} {}", md5_hex(fs::read(&path).unwrap())));
    files.chain(old.database.sql(&format!("CHECKSUM TABLE {tables}"))).collect()
}

fn accounts_and_credit_are_imported(backend: Backend) {
    let old = BoincProject::new(STOCK_DAEMONS);
    old.add_workunit("done", &[BoincInstance::valid("ada", "42"), BoincInstance::valid("bob", "42")]);
    // Both names are in a Latin-1 column, the first as UTF-8.
    old.database.sql(
        "UPDATE user SET name = x'426f62c3a9', project_prefs = '<project_preferences>\n<resource_share>7</resource_share>\n</project_preferences>'
            WHERE id = 7;
        UPDATE user SET name = x'c876653c623e' WHERE id = 9;
        INSERT INTO user (id, email_addr, name, authenticator, total_credit) VALUES (11, 'deleted_1_x', 'deleted', 'deleted_1_x', 5);
        INSERT INTO host (id, userid, domain_name, total_credit) VALUES (110, 11, 'private', 5), (111, 0, 'merged', 0.25);
        INSERT INTO user_deleted VALUES (11, 'known-as', unix_timestamp());
        UPDATE host SET serialnum = '[BOINC|7.20.5][CUDA|GeForce GTX 1060|2|6144MB|55054|300]' WHERE id = 40;
        UPDATE host SET max_results_day = -1 WHERE id = 90;
        INSERT INTO host_app_version VALUES (40, 5, 30, 1.25, 120, 14), (40, 3000003, 1, 9, 0, 1);
        INSERT INTO consent_type VALUES (2, 'STATSEXPORT', 1);
        INSERT INTO consent VALUES (1, 4, 2, 200, 1), (2, 4, 2, 100, 0), (3, 7, 2, 100, 1), (4, 7, 2, 200, 0);
        INSERT INTO credit_user VALUES (4, 3, 9, 800, 1, 0), (4, 3, 9, 77, 1, 1);
        INSERT INTO post VALUES (1, 'Hello')",
    );
    let before = fingerprint(&old);
    let (project, report) = old.import(backend);
    assert_eq!(fingerprint(&old), before);
    assert_eq!(report_row(&report, "users"), "4 4 0");
    assert_eq!(report_row(&report, "hosts"), "5 4 1");
    assert_eq!(report_row(&report, "credit of users"), "20005.75 20005.75 0.00");
    assert_eq!(report_row(&report, "credit of hosts"), "2006.75 2006.50 0.25");
    assert_mentions(&report, &["merged into others: host 111", "tables: post (1)", "files and folders: html"]);
    assert!(!project.read("project/config.xml").contains("hush"));
    project.run("audit --contents");

    let users = project.list("user list");
    let names = Vec::from_iter(users.iter().map(|it| json!([it["id"], it["name"], it["total_credit"]])));
    assert_eq!(json!(names), json!([[4, "ada", 4000.25], [7, "Bobé", 7000.25], [9, "Ève<b>", 9000.25]]));
    let records =
        project.column("SELECT resource || ' ' || version_id || ' ' || record FROM records ORDER BY version_id");
    assert_mentions(&records[0], &["nvidia 0"]);
    assert_mentions(
        &records[1],
        &["cpu 5", r#""pfc":{"count":30,"mean":1.25"#, r#""daily_quota":120"#, r#"valid":14"#],
    );
    assert_eq!(project.column("SELECT paid_instances FROM credit WHERE holder_id = 4 AND for_app = 3"), ["9"]);
    assert_mentions(&project.run("result credit done_0"), &["2.5", "what BOINC granted"]);

    let _server = project.serve();
    for user in ["ada", "bob"] {
        let look_up = |password| {
            let hash = password_hash(password, &format!("{user}@example.org"));
            http::get(&format!("{}lookup_account.php?email_addr={user}%40example.org&passwd_hash={hash}", project.url))
                .text()
        };
        assert_eq!(first(&look_up("secret"), "authenticator"), key_of(user));
        assert_eq!(first(&look_up("wrong"), "error_num"), "-206");
    }
    let stored = project.column("SELECT password_hash FROM users WHERE id = 7");
    assert!(!stored[0].contains(&password_hash("secret", "bob@example.org")));
    assert_mentions(&Visitor::logged_in(&project.url, "ada").page("computers/40"), &["GeForce GTX 1060", "7.20.5"]);
    let mut bob = Visitor::logged_in(&project.url, "bob");
    assert_mentions(&bob.submit("teams/6", "join", &[]).text(), &["takes no new members"]);

    let weak_key = format!("7_{}", md5_hex(key_of("bob") + &password_hash("secret", "bob@example.org")));
    let reply = Host { key: weak_key, ..old.host("bob") }.call(0);
    assert_eq!(["userid", "hostid", "resource_share"].map(|name| first(&reply, name)), ["7", "", "7"]);
    let mut returning = Host { id: 0, ..old.host("ada") };
    let reply = Host { id: 40, sequence: 18, ..returning.clone() }.call(0);
    assert_eq!(first(&reply, "team_name"), "Adders");
    returning.call(0);
    assert_eq!(returning.id, 40);
    assert_mentions(&old.host("eve").call(1), &["has blocked this computer"]);
    Host::of_user(&project.url, "newcomer");
    assert_eq!(project.list("user list").last().unwrap()["id"], 9000);

    project.run("dump");
    let export = |name: &str| {
        let file = fs::File::open(project.path(&format!("project/stats/{name}.gz"))).unwrap();
        std::io::read_to_string(flate2::read::GzDecoder::new(file)).unwrap()
    };
    assert_eq!(http::all(&export("user"), "cpid"), [md5_hex("c4ada@example.org")]);
    assert_mentions(&export("team"), &["<type>3<", "<url>adders.example.org<", "<country>Peru<", "1234.5"]);
    assert_mentions(&export("user_deleted"), &["known-as"]);
}

fn a_task_held_before_the_move_is_paid(backend: Backend) {
    let old = BoincProject::new(STOCK_DAEMONS);
    let answer = "the whole answer";
    old.add_workunit("running", &[BoincInstance::returned("bob", answer), BoincInstance::held_by("ada")]);
    old.add_workunit(
        "uploaded",
        &[BoincInstance::returned("bob", answer), BoincInstance([4, 0, 0], "ada", Some(answer))],
    );
    old.add_workunit(
        "half",
        &[BoincInstance::returned("bob", answer), BoincInstance([4, 0, 0], "ada", Some("the whole"))],
    );
    old.database.sql(
        "INSERT INTO msg_to_host VALUES (1, 5, 40, '', 0, '<trickle_down>\n<result_name>running_1</result_name>\n<go/>\n</trickle_down>');
        INSERT INTO msg_from_host VALUES (1, 5, 40, 'step', 0, '<result_name>running_1</result_name>\n<time>5</time>\n<n>3</n>'),
            (2, 5, 40, 'step', 1, 'handled')",
    );
    let (project, _) = old.import(backend);
    assert_eq!(project.column("SELECT variety || body FROM trickles WHERE upward"), ["step<n>3</n>"]);
    let _server = project.serve();

    let input =
        format!("{}/sums/download/{}/running_in", old.site, muster_protocol::names::hierarchy_folder("running_in", 64));
    assert_eq!(http::get(&input).text(), "input of running\n");
    assert_mentions(&http::get(&format!("{}/sums/download/sum_1.02", old.site)).text(), &["#!/bin/sh"]);
    let upload = |body: Vec<u8>| {
        first(&http::post(&format!("{}/sums_cgi/file_upload_handler", old.site), &body).text(), "status").to_owned()
    };
    let mut ada = old.host("ada");
    let tasks = ["running", "uploaded", "half"].map(|job| task(job, 1));
    let [running, _, half] = tasks.each_ref().map(|task| &task.outputs[0]);
    let forged = crate::support::host::Output { signature: "00\n.".into(), ..running.clone() };
    assert_eq!(upload(forged.upload(b"forged", 0)), "-1");
    assert_eq!(upload(running.upload(answer.as_bytes(), 0)), "0");
    // Resume the upload as a client would.
    assert_eq!(upload(half.upload(answer.as_bytes(), ada.query_uploaded_bytes(half))), "1");
    assert_eq!(upload(half.upload(answer.as_bytes(), ada.query_uploaded_bytes(half))), "0");

    tasks.iter().for_each(|task| ada.finish(task, 0, ""));
    let reply = http::post(&format!("{}/sums_cgi/cgi", old.site), ada.request(0).as_bytes()).text();
    assert_eq!((http::all(&reply, "result_ack").len(), first(&reply, "hostid")), (3, ""), "{reply}");
    assert_mentions(first(&reply, "trickle_down"), &["running_1", "<go/>"]);
    project.await_states(&["valid"; 6].join(" "));
    assert!(credit_of(&project, "ada").as_f64().unwrap() > 4000.25);
    assert_eq!(project.column("SELECT count(*) FROM ledger WHERE host_id = 40 AND team_id = 6 AND amount > 0"), ["3"]);
    project.run("audit --contents");
}

fn imported_jobs_continue_from_every_state(backend: Backend) {
    let old = BoincProject::new(STOCK_DAEMONS);
    let failed = BoincInstance([5, 3, 2], "ada", None);
    let differing = |user, output| BoincInstance([5, 1, 4], user, Some(output));
    let cases: [(&str, &[BoincInstance], &str, &str); 14] = [
        ("new", &[], "", "unsent unsent"),
        ("waiting", &[BoincInstance::UNSENT, BoincInstance::held_by("ada")], "", "unsent in_progress"),
        ("erred", &[failed, BoincInstance([5, 4, 0], "bob", None)], "", "failed no_reply unsent unsent"),
        ("to_judge", &[BoincInstance::returned("ada", "1"), BoincInstance::returned("bob", "1")], "", "valid valid"),
        ("split", &[differing("ada", "1"), differing("bob", "2")], "", "inconclusive inconclusive unsent"),
        (
            "late",
            &[
                BoincInstance::valid("ada", "1"),
                BoincInstance::returned("bob", "1"),
                BoincInstance([5, 5, 0], "", None),
            ],
            "",
            "valid valid not_needed",
        ),
        (
            "half_judged",
            &[BoincInstance::valid("ada", "1"), BoincInstance([5, 1, 2], "bob", None)],
            "canonical_resultid = 0",
            "valid invalid",
        ),
        (
            "cancelled",
            &[BoincInstance::UNSENT, BoincInstance::returned("ada", "1")],
            "error_mask = 16",
            "not_needed never_checked",
        ),
        (
            "given_up",
            &[failed, BoincInstance([5, 6, 2], "bob", None)],
            "error_mask = 2, assimilate_state = 2",
            "failed rejected",
        ),
        (
            "cleared",
            &[BoincInstance([5, 1, 1], "ada", None), BoincInstance([5, 1, 0], "bob", None)],
            "assimilate_state = 2, file_delete_state = 2",
            "valid too_late",
        ),
        (
            "no_upload",
            &[BoincInstance([5, 1, 0], "ada", None), BoincInstance([5, 7, 0], "eve", None)],
            "",
            "failed abandoned unsent unsent",
        ),
        ("lost", &[BoincInstance([5, 1, 1], "ada", None)], "", "valid"),
        (
            "remote",
            &[BoincInstance::valid("ada", "long enough for a file")],
            "batch = 8, assimilate_state = 2",
            "valid",
        ),
        ("stalled", &[BoincInstance::UNSENT], "target_nresults = 1", "unsent unsent"),
    ];
    for (name, results, change, _) in cases {
        let id = old.add_workunit(name, results);
        old.database.sql(&format!(
            "UPDATE workunit SET id = id {} {change} WHERE id = {id}",
            if change.is_empty() { "" } else { "," }
        ));
    }
    let broadcast = old.add_workunit("everyone", &[BoincInstance::held_by("ada")]);
    let homeless = old.add_workunit("homeless", &[BoincInstance::UNSENT]);
    old.database.sql(&format!(
        "INSERT INTO assignment VALUES (1, {broadcast}, 0, 0, 1); DELETE FROM workunit WHERE id = {homeless};
        INSERT INTO user_submit VALUES (7, 20, 1); INSERT INTO batch VALUES (8, 7, 3, 'from afar', 1, 1e9);
        ALTER TABLE batch ADD expire_time DOUBLE DEFAULT 3600;
        DELETE FROM host WHERE id = 90; UPDATE result SET hostid = 0, userid = 0 WHERE name = 'half_judged_0'"
    ));
    let (project, report) = old.import(backend);
    assert_eq!([report_row(&report, "workunits"), report_row(&report, "results")], ["15 14 1", "26 24 2"]);
    assert_mentions(
        &report,
        &[
            "missing before validation: no_upload_0",
            "missing before assimilation: lost",
            "--broadcast`: everyone",
            "workunit is gone: 1",
        ],
    );
    project.run("audit --contents");

    project.run("validate --one-pass");
    for (name, _, _, states) in cases {
        assert_eq!(states_of(&project, name), states, "{name}");
    }
    assert_eq!(project.column("SELECT id FROM instances WHERE job_id = 110 ORDER BY number"), ["1100", "1101"]);
    assert_eq!(project.column("SELECT stderr FROM instance_logs WHERE job_id = 120 AND number = 0"), ["said erred_0"]);
    for worker in ["assimilate", "delete-files", "audit --contents"] {
        project.run(&if worker.starts_with("audit") { worker.into() } else { format!("{worker} --one-pass") });
    }
    assert_eq!(project.json("batch show 8")["submitter"], "bob-7");
    assert_eq!(
        project.sql("SELECT id FROM batches WHERE expires_at IS NOT NULL"),
        0,
        "a server would retire it at once"
    );
    project.run("batch fetch 8 --to out");
    assert_eq!(project.read("out/0/out"), "long enough for a file");
    assert_eq!(project.sql("SELECT 1 FROM named_downloads WHERE name = 'to_judge_in'"), 1);
    project.sql("UPDATE jobs SET outputs_released = TRUE, delete_at = 1 WHERE name = 'to_judge'");
    project.run("delete-files");
    let named = project.column("SELECT name FROM named_downloads");
    assert!(named.contains(&"waiting_in".into()) && !named.contains(&"to_judge_in".into()), "{named:?}");
}

fn an_interrupted_import_can_be_resumed(backend: Backend) {
    let old = BoincProject::new(STOCK_DAEMONS);
    let first = old.add_workunit("first", &[BoincInstance::valid("ada", "1")]);
    old.database.sql(&format!(
        "INSERT INTO workunit (id, appid, name, xml_doc) SELECT {first} + seq, 3, concat('more', seq), '<workunit></workunit>' FROM seq_1_to_600;
        UPDATE workunit SET id = id + 1000 WHERE id > {first}; UPDATE workunit SET id = 1500 + 1000 WHERE id = {first};
        UPDATE result SET workunitid = 2500"
    ));
    // An unreadable output makes the import fail on its last page of jobs.
    let output = old.dir.files("boinc/upload").into_iter().find(|path| !path.ends_with(".keep")).unwrap();
    fs::remove_file(&output).and_then(|()| fs::create_dir(&output)).unwrap();
    let (project, command) = old.destination(backend);
    assert_mentions(&project.refusal(&command), &["cannot copy", "first_0_r77_0"]);
    assert_eq!(project.column("SELECT count(*) FROM jobs"), ["500"]);
    assert_mentions(&project.refusal("serve"), &["import", "not finished"]);
    assert_mentions(&project.refusal(&format!("{command} --storage elsewhere")), &["give the same values again"]);

    fs::remove_dir(&output).and_then(|()| fs::write(&output, "1")).unwrap();
    old.database.sql("UPDATE host SET rpc_seqno = rpc_seqno + 1");
    assert_mentions(&project.refusal(&command), &["has changed since", "bin/stop"]);
    old.database.sql("UPDATE host SET rpc_seqno = rpc_seqno - 1");
    assert_eq!(report_row(&project.run(&command), "workunits"), "601 601 0");
    project.run("audit --contents");
    assert_eq!(credit_of(&project, "ada"), 4000.25);
    assert_mentions(&project.refusal(&command), &["is finished", "import-report.txt"]);
}

#[test]
fn a_stock_client_runs_an_imported_version_and_job() {
    let old = BoincProject::new(STOCK_DAEMONS);
    old.add_workunit("job", &[BoincInstance::returned("bob", "input of job\n--for job\n"), BoincInstance::UNSENT]);
    let (project, _) = old.import(Backend::Sqlite);
    let _server = project.serve();
    let mut client = StockClient::start(&project.url);
    client.log_in_and_attach("ada");
    StockClient::work_until(&mut [client], "the job to be valid", || project.states() == "valid valid");
}

#[test]
fn validator_scripts_are_tried_and_doubtful_apps_held() {
    let judged: &[BoincInstance] = &[
        BoincInstance::valid("ada", "1"),
        BoincInstance::valid("bob", "1"),
        BoincInstance([5, 1, 2], "eve", Some("2")),
    ];
    let script = "script_validator --app sum --compare_script 'compare files files2'";
    let by_id = "script_validator --app sum --compare_script 'compare result_id'";
    for (daemon, body, results, expected) in [
        (script, r#"cmp -s "$1" "$2""#, judged, None),
        (script, "echo 'no such result in the database' >&2; exit 1", judged, Some("no such result in the database")),
        // The old database is still there, and knows every result up to the move.
        (by_id, r#"[ "$1" -le 10000 ] || { echo 'no such row' >&2; exit 1; }"#, judged, Some("no such row")),
        (
            script,
            r#"case $1 in */judged_[0-9]*) cmp -s "$1" "$2" ;; *) echo 'no such name' >&2; exit 1 ;; esac"#,
            judged,
            Some("no such name"),
        ),
        (script, "true", judged, Some("judged_2 was invalid, but its scripts accept it")),
        (script, "true", &[BoincInstance::UNSENT], Some("no validated result")),
        ("sum_validator --app sum", "", judged, Some("sum_validator is compiled")),
    ] {
        let old = BoincProject::new(&[daemon, "file_deleter"]);
        old.dir.write_script("boinc/bin/compare", body);
        old.add_workunit("judged", results);
        old.add_workunit("next", &[BoincInstance::returned("ada", "1"), BoincInstance::returned("bob", "1")]);
        let (project, command) = old.destination(Backend::Sqlite);
        let tried = project.json(&format!("{command} --dry-run"));
        assert!(!project.path("project").exists());
        let report = project.json(&command);
        assert_eq!((&tried["held"], &tried["compared"]), (&report["held"], &report["compared"]));
        let _ = project.command("validate --one-pass").output().unwrap();
        match expected {
            Some(reason) => assert_mentions(report["held"][0]["why"].as_str().unwrap(), &[reason]),
            None => assert_mentions(&report["notes"].to_string(), &["agree with BOINC's verdicts on 3 results"]),
        }
        assert_eq!(states_of(&project, "next"), if expected.is_some() { "unchecked unchecked" } else { "valid valid" });
    }
}

#[test]
fn project_customizations_are_kept_or_reported() {
    let old = BoincProject::new(&[
        "sample_bitwise_validator --app sum --credit_from_wu",
        "store --app sum",
        "OLD/bin/more OLD/todo",
    ]);
    let config = old
        .dir
        .read("boinc/config.xml")
        .replace("OLD", old.dir.path("boinc").canonicalize().unwrap().to_str().unwrap());
    old.dir.write("boinc/config.xml", config);
    old.dir.write_script("boinc/bin/store", "mysql -e 'select 1'");
    old.dir.write_script("boinc/bin/more", "true");
    old.dir.write("boinc/download/a/table", "kept");
    old.dir.write("boinc/download/a/sum_1.02", "an old copy");
    old.add_workunit("preset", &[BoincInstance::returned("ada", "1"), BoincInstance::returned("bob", "1")]);
    old.database.sql("UPDATE workunit SET canonical_credit = 420; UPDATE user SET project_prefs = '<project_preferences>' WHERE id = 9");
    let (project, report) = old.import(Backend::Sqlite);
    let told = [
        "but store may be its assimilator",
        "store has \"mysql -\" in it",
        "names the old project's folder",
        "cannot be read and were reset",
    ];
    assert_mentions(&report, &told);
    assert_mentions(&project.read("project/config.xml"), &["<cmd>../bin/more /"]);

    ["app set sum --release", "validate"].iter().for_each(|line| _ = project.run(line));
    assert_eq!(project.json("result credit preset_0")["granted_credit"], 420.0);
    let _server = project.serve_without_workers();
    assert_eq!(http::get(&format!("{}download/a/table", project.url)).text(), "kept");
    assert_mentions(&http::get(&format!("{}download/sum_1.02", project.url)).text(), &["#!/bin/sh"]);
}

#[test]
fn an_import_with_wrong_arguments_is_explained_and_writes_nothing() {
    let old = BoincProject::new(STOCK_DAEMONS);
    let dir = TestDir::empty();
    let before = fingerprint(&old);
    let boinc = old.dir.path("boinc").display().to_string();
    dir.write("taken/notes.txt", "mine");
    let other = crate::support::mariadb::Database::empty();
    let nobody = format!("mysql://me:hush@127.0.0.1:{}/sums", crate::support::free_port());
    for (arguments, message) in [
        ("taken --into new".to_owned(), "give the folder of the BOINC project"),
        (format!("{boinc} --into taken"), "is not empty"),
        (format!("{boinc} --into {boinc}/new"), "which the import must not change"),
        (format!("{boinc} --into new --from postgres://me:hush@127.0.0.1/sums"), "mysql://USER"),
        (format!("{boinc} --into new --from {nobody}"), "give its address with --from"),
        (format!("{boinc} --into new --from {}", other.url()), "has no table platform"),
    ] {
        let refusal = dir.refusal(&format!("import {arguments}"));
        assert!(refusal.contains(message) && !refusal.contains("hush"), "{refusal}");
    }
    assert_mentions(&expect(&mut dir.command(&format!("import {boinc}")), 2).1, &["--into"]);
    assert_eq!((fingerprint(&old), dir.files("")), (before, vec![dir.path("taken/notes.txt")]));
    fs::rename(old.dir.path("boinc/upload"), old.dir.path("upload")).unwrap();
    assert_mentions(&dir.refusal(&format!("import {boinc} --dry-run")), &["<upload_dir>", "a link to it"]);
}

#[test]
fn a_job_for_one_host_is_not_replicated_in_an_adaptive_app() {
    let old = BoincProject::new(STOCK_DAEMONS);
    let id = old.add_workunit("aimed", &[BoincInstance::UNSENT]);
    old.database.sql(&format!(
        "UPDATE app SET target_nresults = 2; UPDATE workunit SET min_quorum = 1, target_nresults = 1;
        INSERT INTO assignment VALUES (1, {id}, 1, 40, 0)"
    ));
    let (project, _) = old.import(Backend::Sqlite);
    let _server = project.serve_without_workers();
    old.host("ada").answer("42");
    project.run("validate --one-pass");
    assert_eq!(project.states(), "valid");
    assert_mentions(&project.column("SELECT traits FROM submissions")[0], &[r#""quorum_if_untrusted":null"#]);
}

#[test]
fn files_that_do_not_decode_are_named_before_anything_is_written() {
    let old = TestDir::empty();
    let latin1 = ["config.xml", "terms_of_use.txt", "templates/fold_in", "apps/fold/1.0/linux/version.xml"];
    for name in latin1.into_iter().chain(["templates/.fold_in.swp", "apps/fold/1.0/linux/readme"]) {
        old.write(&format!("boinc/{name}"), b"<!-- caf\xe9 -->");
    }
    old.write("boinc/templates/declared", b"<?xml version='1.0' encoding='ISO-8859-1'?><!-- caf\xe9 -->");
    old.write("boinc/templates/old.tar.gz", b"\x1f\x8b\x08\0");
    let refusal = old.refusal("import boinc --into new");
    assert_mentions(&refusal, &latin1);
    assert_eq!(refusal.matches("save it as UTF-8").count(), latin1.len(), "{refusal}");
    assert!(!old.path("new").exists());
}
