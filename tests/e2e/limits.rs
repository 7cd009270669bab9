//! Tests requests and files that reach or exceed their size limits.

use crate::support::assert_mentions;
use crate::support::host::{Host, Task};
use crate::support::http::{all, post, send_head};
use crate::support::project::{Backend, Project};
use std::io::Read;
use std::os::unix::fs::symlink;

#[test]
fn reports_beyond_the_limit_of_one_request_are_all_delivered() {
    let project = Project::with_app(Backend::Sqlite);
    project.run("submit --app app -n 3 --quorum 1");
    let _server = project.serve();
    let mut host = Host::of_user(&project.url, "ann");
    let early = host.take();
    let late = host.take();
    let stderr = "x".repeat(126 << 10);
    host.finish(&early, 0, &stderr);
    for number in 0..1100 {
        host.finish(&Task { name: format!("purged{number}_0"), ..early.clone() }, 1, &stderr);
    }
    host.finish(&late, 0, &stderr);

    let reply = host.call(1);
    let taken = all(&reply, "result_ack").len();
    assert!((1000..1100).contains(&taken), "{taken}");
    assert_mentions(&reply, &[&format!("accepted {taken} reports. BOINC will send the rest later")]);
    // The task whose report was not read is neither sent again nor abandoned.
    project.await_states("valid in_progress unsent");
    host.take();
    assert_eq!(host.reports.len(), 0);
    project.await_states("valid valid in_progress");
}

#[test]
fn a_body_past_its_limit_is_told_the_limit() {
    let project = Project::with_app(Backend::Sqlite);
    let _server = project.serve();
    let answer = |route: &str, length: usize| post(&format!("{}{route}", project.url), &vec![b'a'; length]).text();
    assert_mentions(&answer("lookup_account.php", 64 << 10), &["<error_num>-205"]);
    assert_mentions(&answer("lookup_account.php", (64 << 10) + 1), &["<error_num>-112", "64 KiB"]);
    assert_mentions(&answer("login", (256 << 10) + 1), &["256 KiB"]);
    assert_mentions(&answer("file_upload_handler", 1 << 20), &["16 KiB"]);
    assert_mentions(&answer("scheduler", (128 << 20) + 1), &["larger than 128.0 MiB"]);

    let mut unsent = String::new();
    send_head(&format!("{}scheduler", project.url), "", Some(5 << 30)).unwrap().read_to_string(&mut unsent).unwrap();
    assert_mentions(&unsent, &["larger than 4.0 GiB"]);
}

#[test]
fn an_endless_file_is_refused_wherever_a_small_one_is_expected() {
    let project = Project::init(Backend::Sqlite, "");
    assert_mentions(&project.refusal("sign --key /dev/zero project/config.xml"), &["/dev/zero", "larger than 2.0 MiB"]);

    let server = project.serve();
    symlink("/dev/zero", project.path("project/terms_of_use.txt")).unwrap();
    assert_mentions(&project.run("check"), &["terms_of_use.txt: it is larger than 2.0 MiB"]);
    symlink("/dev/zero", project.path("project/config_aux.xml")).unwrap();
    server.await_log("config_aux.xml: it is larger than 2.0 MiB");
}
