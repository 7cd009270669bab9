//! Tests how the scheduler handles bad requests, and how it identifies the host that sent a request.

use crate::support::assert_mentions;
use crate::support::host::Host;
use crate::support::http::{all, first, post, post_cut_off};
use crate::support::project::{Backend, Project};

on_both_databases!(
    a_bad_request_is_told_why_and_loses_nothing,
    any_bytes_from_a_host_are_stored_as_text,
    a_host_keeps_its_id_and_a_copy_of_it_gets_a_new_one,
    requests_at_once_from_one_host_make_one_host_and_share_no_task,
);

fn a_bad_request_is_told_why_and_loses_nothing(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("submit --app app --quorum 1");
    let _server = project.serve();
    let mut host = Host::of_user(&project.url, "ann");
    let task = host.take();
    host.compute(&task, "");
    let request = host.request(0);

    let wrong_key = request.replace(&host.key, "0123456789abcdef0123456789abcdef");
    for (body, cause, delay) in [
        (&request.as_bytes()[..request.len() - 9], "cut off", "60"),
        (b"", "not from a BOINC client", "60"),
        (b"{\"json\": \xff\0}", "not from a BOINC client", "60"),
        (wrong_key.as_bytes(), "account key", "3600"),
    ] {
        let response = post(&host.scheduler_url(), body);
        assert_mentions(&response.text(), &["<scheduler_reply>", cause]);
        assert_eq!((response.status, first(&response.text(), "request_delay")), (200, delay));
        assert!(!response.text().contains("result_ack"));
    }
    post_cut_off(&host.scheduler_url(), request.as_bytes(), 9);
    assert_eq!(project.states(), "in_progress");
    assert_eq!(all(&host.call(0), "result_ack").len(), 1);
    project.await_states("valid");
}

fn any_bytes_from_a_host_are_stored_as_text(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("submit --app app --quorum 1");
    let _server = project.serve();
    let mut host = Host::of_user(&project.url, "ann");
    let task = host.take();
    host.name = "R&D <\0'; DROP TABLE hosts; \x1b[2J".into();
    host.finish(&task, 1, "nul \0 &#0; </result> ]]> &#195;&#169; \x1b[2J");
    assert_eq!(all(&host.call(0), "result_ack").len(), 1);

    assert_eq!(project.list("host list")[0]["name"], "R&D <\u{fffd}'; DROP TABLE hosts;  [2J");
    assert_mentions(&project.run("batch show 1"), &["| nul \u{fffd} \u{fffd} </result> ]]> é  [2J"]);
}

fn a_host_keeps_its_id_and_a_copy_of_it_gets_a_new_one(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("submit --app app -n 9 --quorum 1");
    let _server = project.serve();
    let mut host = Host::of_user(&project.url, "ann");
    assert_mentions(&host.call(0), &["<hostid>1</hostid>", "<code_sign_key>\n1024\n"]);
    let old_request = host.request(0);
    host.take();
    assert!(!host.call(0).contains("<hostid>"));

    assert!(!post(&host.scheduler_url(), old_request.as_bytes()).text().contains("<hostid>"));
    assert!(project.states().starts_with("in_progress unsent"), "a replayed request abandons nothing");

    host.call(0);
    let mut copy = Host { name: "copy".into(), sequence: 0, held: vec![], ..host.clone() };
    assert_eq!(first(&copy.call(0), "hostid"), "2");
    let mut thief = Host { id: 1, sequence: 99, ..Host::of_user(&project.url, "bob") };
    assert_eq!(first(&thief.call(0), "hostid"), "3");

    let mut rejoined = Host::with_key(&project.url, &host.key, &host.name);
    assert_eq!(first(&rejoined.call(0), "hostid"), "1");
    assert!(project.states().starts_with("abandoned unsent"));
    project.run("audit");
}

fn requests_at_once_from_one_host_make_one_host_and_share_no_task(backend: Backend) {
    let project = Project::with_app(backend);
    project.configure("<resend_lost_results>0</resend_lost_results>");
    project.run("submit --app app -n 20");
    let _server = project.serve();
    let mut host = Host::of_user(&project.url, "ann");
    host.extra = "<allow_multiple_clients>1</allow_multiple_clients>".into();
    let mut jobs: Vec<_> = std::thread::scope(|scope| {
        let calls: Vec<_> = (0..8).map(|_| scope.spawn(|| host.clone().take().job)).collect();
        calls.into_iter().map(|call| call.join().unwrap()).collect()
    });
    jobs.sort();
    jobs.dedup();
    assert_eq!((jobs.len(), project.list("host list").len()), (8, 1));
}
