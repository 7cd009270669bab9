//! Tests the submitters' portal: its form, downloads, access, tokens and mail.

use crate::support::browser::{Browser, ENTER, TAB};
use crate::support::host::{Host, sign_up};
use crate::support::http::Response;
use crate::support::mail::MailServer;
use crate::support::project::{Backend, Project, Server};
use crate::support::visitor::{Visitor, attribute_after};
use crate::support::{assert_mentions, wait_until};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;
use std::collections::BTreeMap;
use std::io::{Cursor, read_to_string};
use tar::EntryType;

on_both_databases!(one_mail_tells_of_each_end_or_pause_and_many_batches_share_one);

const SCRIPT: &str = "<script>alert(1)</script>";

/// Serves a project whose submitter `ada` has the account `ada@example.org`, and returns that account's key too.
fn serve_for_ada(project: &Project) -> (Server, String) {
    project.run("app set app --quorum 1");
    let server = project.serve();
    let key = sign_up(&project.url, "ada");
    project.run("submitter add ada --account ada@example.org");
    (server, key)
}

fn unzip(response: Response) -> BTreeMap<String, String> {
    assert_mentions(response.header("content-disposition"), &["attachment"]);
    let mut archive = zip::ZipArchive::new(Cursor::new(response.body)).unwrap();
    let count = archive.len();
    let read = |index| {
        let file = archive.by_index(index).unwrap();
        (file.name().unwrap().to_string(), read_to_string(file).unwrap())
    };
    (0..count).map(read).collect()
}

#[test]
fn a_scientist_submits_mends_and_follows_a_batch_in_a_browser() {
    let project = Project::with_app(Backend::Sqlite);
    let _server = serve_for_ada(&project);
    project.write("runs.csv", "protein,kelvin\nb.pdb,280\na.pdb,300\n");
    project.write("a.pdb", "A");
    project.write("b.pdb", "B");
    let path = |name: &str| project.path(name).display().to_string();
    let mut host = Host::of_user(&project.url, "volunteer");
    host.call(0);
    let browser = Browser::start();
    browser.set_width(360);
    let fits = || assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true);

    browser.open(&format!("{}login", project.url));
    browser.fill("Email", &format!("ada@example.org{TAB}secret{ENTER}"));
    browser.await_text("You have submitted nothing yet");
    browser.click("New batch");
    browser.fill("A file for each task", &format!("{}\n{}", path("a.pdb"), path("b.pdb")));
    browser.click("Options for these files");
    browser.fill("Column that names", "protein");
    browser.fill("Table", &path("runs.csv"));
    browser.fill("Arguments", "--heat {kelvin} 'two words'");
    browser.fill("Outputs", "out.txt");
    browser.click("Time, memory");
    browser.fill("Largest output", &format!("10{ENTER}"));
    browser.await_text("In “Largest output”, \"10\" needs a number and a unit");
    fits();
    browser.fill("Largest output", &format!("1K{ENTER}"));
    browser.await_text("--heat 280 'two words'");
    browser.evaluate("document.querySelector('.actions button:last-child').click()");
    browser.await_text("The batch is submitted");

    let task = host.take();
    host.finish(&task, 196, SCRIPT);
    host.answer("folded");
    wait_until("the first answer", || project.json("batch show 1")["validated"] == 1);
    browser.open(&format!("{}portal/batches/1", project.url));
    assert_mentions(
        &browser.text(),
        &["Failures by cause", SCRIPT, "“Disk space”", "Run times", "Raised as the failures advise"],
    );
    assert_eq!(browser.evaluate("document.querySelector('.histogram rect').getBoundingClientRect().width > 50"), true);
    fits();
    browser.click("Pause");
    browser.await_text("The batch is paused");
    browser.click("Resume");
    browser.await_text("The batch continues");
    browser.click("Retry");
    browser.await_text("The tasks will run again");
    host.answer("mended");
    project.run("batch wait 1");
    browser.click("See each task");
    browser.await_text("kelvin = 300");
    fits();
    browser.click("Task 1");
    browser.await_text("out.txt");
    assert_mentions(&browser.text(), &["a.pdb", "--heat 300"]);
    fits();
    let warnings = browser.take_console_warnings();
    let unexpected = warnings.as_array().unwrap().iter().filter(|warning| !warning.to_string().contains("422"));
    assert_eq!(json!(Vec::from_iter(unexpected)), json!([]));
}

#[test]
fn a_form_keeps_its_files_makes_one_batch_and_stays_within_the_accounts_limits() {
    let project = Project::with_app(Backend::Sqlite);
    project.add_app("other", "true");
    let _server = serve_for_ada(&project);
    project.run("submitter set ada --account-apps app --max-storage 100K");
    Host::of_user(&project.url, "volunteer").call(0);
    let mut ada = Visitor::logged_in(&project.url, "ada");
    assert!(!ada.page("portal/new").contains("value=\"other\""));
    assert_mentions(&ada.upload("portal/new", &[("app", "other")], &[]).text(), &["Choose an “Application”"]);
    assert_eq!(ada.submit("portal/settings", "token", &[("label", "any app")]).status, 422);

    let typed = [
        ("app", "app"),
        ("key", "k"),
        ("outputs", "out"),
        ("arguments", "{input} {seed} <kept>"),
        ("params", "seed=1..2"),
    ];
    let full = ada.upload("portal/new", &typed, &[("inputs", "big", &"x".repeat(3 << 20))]).text();
    assert_mentions(&full, &["past their storage quota", "{input} {seed} &lt;kept&gt;"]);
    let table = ada.upload("portal/new", &typed, &[("table", "t.csv", "a;b\n1,5;2\n")]).text();
    assert_mentions(&table, &["In line 2 of the “Table”", "“1,5 means 1.5”"]);
    let files = [("each", "run10", "ten"), ("each", "run2", "two")];
    let late = ada.upload("portal/new", &[&typed[..], &[("time_limit", "soon")]].concat(), &files).text();
    assert_mentions(&late, &["In “Time limit”", "Keep 2 uploaded files"]);
    assert!(![full, table, late.clone()].concat().contains('`'));
    assert_eq!(project.list("batch list").len(), 0);

    let again = [&typed[..], &[("each", attribute_after(&late, "name=\"each\" value"))]].concat();
    for _ in 0..2 {
        let response = ada.upload("portal/new", &again, &[]);
        assert_eq!(ada.redirect_route(&response), "portal/batches/1?done=submitted");
    }
    assert_eq!(project.list("batch list").len(), 1);
    assert_mentions(
        &unzip(ada.get("portal/batches/1/outputs.zip"))["index.csv"],
        &["0,unfinished,run2,", "3,unfinished,run10,"],
    );

    let mut forged = ada.clone();
    forged.headers = "Sec-Fetch-Site: cross-site\r\n".into();
    let stored = project.files("project").len();
    assert_eq!(forged.upload("portal/new", &typed, &[("inputs", "new", "forged")]).status, 403);
    assert_eq!(project.files("project").len(), stored);
    project.run("audit");
}

#[test]
fn only_its_submitter_sees_a_batch_and_its_zip_is_what_fetch_writes() {
    let project = Project::with_stored_outputs(Backend::Sqlite);
    let (_server, key) = serve_for_ada(&project);
    project.run("submit --app app --as ada -n 3 --output page.html");
    let mut host = Host::of_user(&project.url, "bob");
    project.run("submitter add bob --operator --account bob@example.org");
    host.answer(SCRIPT);
    let task = host.take();
    host.finish(&task, 1, SCRIPT);
    host.answer("last");
    wait_until("two answers", || project.json("batch show 1")["validated"] == 2);

    let mut ada = Visitor::logged_in(&project.url, "ada");
    let mut bob = Visitor::logged_in(&project.url, "bob");
    let mut with_key = Visitor { cookie: format!("muster={key}"), ..Visitor::new(&project.url) };
    with_key.headers = format!("Authorization: Bearer {key}\r\n");
    for page in ["", "/tasks", "/tasks/0", "/tasks/1", "/tasks/0/output?name=page.html", "/outputs.zip"] {
        let route = format!("portal/batches/1{page}");
        assert_eq!([&mut bob, &mut with_key].map(|visitor| visitor.get(&route).status), [404, 303], "{route}");
        assert!(page.contains("output") || !ada.page(&route).contains("<script"), "{route}");
    }
    for form in ["cancel", "pause", "retry", "retire"] {
        assert_eq!(bob.submit("portal/batches/1", form, &[]).status, 404);
    }
    assert_mentions(&bob.page("portal"), &["submitted nothing"]);
    let output = ada.get("portal/batches/1/tasks/0/output?name=page.html");
    assert_eq!([output.header("content-type"), &output.text()], ["application/octet-stream", SCRIPT]);

    ada.submit_and_follow("portal/batches/1", "cancel", &[]);
    assert_mentions(
        &ada.submit("portal/batches/1", "retire", &[]).text(),
        &["has not fetched", "“Also delete outputs"],
    );
    project.run("batch fetch 1 --to out --partial --keep");
    let zip = unzip(ada.get("portal/batches/1/outputs.zip"));
    assert_eq!(
        Vec::from_iter(zip.keys()),
        ["0/page.html", "2/page.html", "failures/1.txt", "index.csv", "index.jsonl"]
    );
    for (name, content) in &zip {
        assert_eq!(*content, project.read(&format!("out/{name}")), "{name}");
    }
    let is_last = |path: &std::path::PathBuf| std::fs::read(path).unwrap() == b"last";
    std::fs::write(project.files("project").into_iter().find(is_last).unwrap(), "lost").unwrap();
    let zip = unzip(ada.get("portal/batches/1/outputs.zip"));
    assert_mentions(&zip["index.csv"], &["0,validated", "2,not fetched"]);
    assert_mentions(&zip["not-fetched.txt"], &["2/page.html", "damaged"]);
    wait_until("the zip to count as fetched", || ada.submit("portal/batches/1", "retire", &[]).status == 303);

    let made = ada.submit("portal/settings", "token", &[("label", "laptop")]).text();
    let token = made.split_once("MUSTER_TOKEN=").unwrap().1.split('<').next().unwrap();
    let mut program = Visitor { headers: format!("Authorization: Bearer {token}\r\n"), ..Visitor::new(&project.url) };
    let settings = ada.page("portal/settings");
    assert!(settings.contains("laptop") && !settings.contains(token));
    let subject = [("subject", attribute_after(&settings, "name=\"subject\" value"))];
    assert_eq!(bob.submit("portal/settings", "revoke", &subject).status, 404);
    assert_eq!(program.get("api/v1/batches/1").status, 200);
    ada.submit_and_follow("portal/settings", "revoke", &subject);
    assert_eq!(program.get("api/v1/batches/1").status, 401);
}

#[test]
fn a_zip_has_folders_and_patterns_unpacked() {
    let project = Project::with_app(Backend::Sqlite);
    let _server = serve_for_ada(&project);
    project.run("submit --app app --as ada --output results/ --output '*.dat'");
    let mut host = Host::of_user(&project.url, "volunteer");
    let task = host.take();
    for (output, files) in task.outputs.iter().zip([&["deep/a.txt", "empty/"][..], &["b.dat"]]) {
        let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        for name in files {
            let (kind, content) =
                if name.ends_with('/') { (EntryType::Directory, "") } else { (EntryType::Regular, *name) };
            let mut header = tar::Header::new_gnu();
            header.set_entry_type(kind);
            header.set_size(content.len() as u64);
            header.set_mode(0o755);
            tar.append_data(&mut header, name, content.as_bytes()).unwrap();
        }
        assert_eq!(host.upload(&output.upload(&tar.into_inner().unwrap().finish().unwrap(), 0)).0, 0);
    }
    host.finish(&task, 0, "");
    host.call(0);
    project.run("batch wait 1");
    let zip = unzip(Visitor::logged_in(&project.url, "ada").get("portal/batches/1/outputs.zip"));
    assert_eq!(Vec::from_iter(zip.keys().take(3)), ["0/b.dat", "0/results/deep/a.txt", "0/results/empty/"]);
    assert_eq!(zip["0/results/deep/a.txt"], "deep/a.txt");
}

fn one_mail_tells_of_each_end_or_pause_and_many_batches_share_one(backend: Backend) {
    let project = Project::with_app(backend);
    let mail = MailServer::start();
    project.configure(&format!(
        "<smtp_url>smtp://127.0.0.1:{}</smtp_url><mail_from>lab@example.org</mail_from>",
        mail.port
    ));
    let (mut server, _) = serve_for_ada(&project);
    let second = project.serve_another();
    let submit = |options: &str| project.run(&format!("submit --app app --as ada {options}"));
    let await_all_told =
        || wait_until("the mails to be recorded", || project.sql("SELECT 1 FROM batches WHERE mail_state = 1") == 0);
    let mut hosts: [Host; 4] = Host::of_new_users(&project.url);

    submit("--name trial");
    hosts[0].answer("");
    assert_mentions(&mail.next(), &["ada@example.org", "Batch 1 has ended", "(trial)", "portal/batches/1"]);
    await_all_told();
    project.run("batch retry 1 --task 0");
    hosts[0].answer("");
    assert_mentions(&mail.next(), &["Batch 1 has ended"]);

    submit("-n 100");
    while project.json("batch show 2")["paused"] == false {
        for host in &mut hosts {
            host.call(8);
            host.held.clone().iter().for_each(|task| host.finish(task, 1, "a secret of the volunteer"));
            host.call(0);
        }
    }
    let paused = mail.next();
    assert!(paused.contains("Batch 2 is paused") && !paused.contains("secret"), "{paused}");
    let mut ada = Visitor::logged_in(&project.url, "ada");
    assert_mentions(
        &ada.page("portal/batches/2"),
        &["The batch is paused", "with “Retry”", ">Resume<", "a secret of the volunteer"],
    );
    await_all_told();

    // After three mails, the news waits for the next hour, which also outlasts a restart.
    for batch in 3..6 {
        submit("");
        project.run(&format!("batch cancel {batch}"));
    }
    project.run("batch remove 4");
    drop(second);
    server.kill();
    project.sql("UPDATE submitters SET no_mail_before = 0");
    let _server = project.serve();
    assert_mentions(&mail.next(), &["2 batches have ended", "portal/batches/3", "portal/batches/5"]);
    await_all_told();

    ada.submit_and_follow("portal/settings", "mail", &[]);
    submit("");
    project.run("batch cancel 6");
    await_all_told();
    ada.submit_and_follow("portal/settings", "mail", &[("wanted", "1")]);
    project.run("batch cancel 2");
    assert_mentions(&mail.next(), &["Batch 2 has ended"]);
    assert_mentions(&ada.page("portal"), &["6 · app"]);
}
