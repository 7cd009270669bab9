//! Tests the handlers of trickle messages from running tasks.

use crate::support::host::Host;
use crate::support::http::first;
use crate::support::project::{Backend, Project};
use crate::support::{assert_mentions, eventually};

on_both_databases!(repeating_a_message_earns_nothing_more, messages_are_echoed_extend_deadlines_or_go_to_scripts);

/// Sends a trickle message. Each message has a different time, or the server would treat it as a duplicate.
fn send(host: &mut Host, task: &str, variety: &str, text: &str) {
    let time = host.sequence;
    host.extra = format!(
        "<msg_from_host><result_name>{task}</result_name><time>{time}</time><variety>{variety}</variety>{text}</msg_from_host>"
    );
    host.call(0);
    host.extra.clear();
}

fn outcomes(project: &Project) -> Vec<String> {
    let upward = project.list("trickle list").into_iter().filter(|it| it["direction"] == "up");
    upward.map(|it| it["outcome"].as_str().unwrap_or("waits").to_owned()).collect()
}

fn repeating_a_message_earns_nothing_more(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("submit --app app --fpops 1e15");
    project.run("trickle handle runtime --credit 40m");
    let _server = project.serve_without_workers();
    let [mut host, mut stranger] = Host::of_new_users(&project.url);
    host.flops = "1e300";
    let task = host.take().name;
    project.sql("UPDATE instances SET sent_at = sent_at - 3600000");
    send(&mut host, &task, "runtime", "<runtime>1e9</runtime>");
    project.run("handle-trickles");
    project.run("app set app --credit none");
    send(&mut stranger, &task, "runtime", "<runtime>1e9</runtime>");
    for runtime in ["-5", "1e9", "1e9", "1e9", "1e9"] {
        send(&mut host, &task, "runtime", &format!("<runtime>{runtime}</runtime>"));
    }
    project.run("handle-trickles --dry-run");
    assert_eq!(project.json("status")["credit"], 0.0);
    project.run("handle-trickles");

    // 3.3 GFLOPS earn 27.5 an hour.
    let outcomes = outcomes(&project);
    let credit = project.json("status")["credit"].as_f64().unwrap();
    for (outcome, expected) in
        outcomes.iter().zip(["--credit none", "not sent that instance", "no <runtime>", "paid 18.333333", "paid 9."])
    {
        assert_mentions(outcome, &[expected]);
    }
    assert!((27.5..29.5).contains(&credit), "{credit}");
    assert_mentions(&project.run(&format!("result credit {task}")), &["for message 4", "time since it was sent"]);
    project.run("audit");
}

fn messages_are_echoed_extend_deadlines_or_go_to_scripts(backend: Backend) {
    let project = Project::with_app(backend);
    project.run("submit --app app --deadline 1d --fpops 1e12");
    project.write_script("reply.sh", r#"[ -e ../ready ] || exit 1; grep -o 'step [0-9]*' "$MUSTER_JOB""#);
    for handler in ["echo --echo", "alive --extend 2d --within 36h", "ask --script reply.sh"] {
        project.run(&format!("trickle handle {handler}"));
    }
    let _server = project.serve();
    let mut host = Host::of_user(&project.url, "user");
    let task = host.take().name;
    let next_message = |host: &mut Host| {
        eventually("a message", || Some(first(&host.call(0), "trickle_down").to_owned()).filter(|it| !it.is_empty()))
    };
    for (variety, text) in [("alive", ""), ("alive", ""), ("other", ""), ("ask", "step 7"), ("echo", "<n>1</n>")] {
        send(&mut host, &task, variety, text);
    }
    assert_mentions(&next_message(&mut host), &[&task, "<n>1</n>"]);
    eventually("the script to fail", || project.run("status").contains("reply.sh exited with status 1").then_some(()));
    project.write("project/ready", "");
    assert_mentions(&next_message(&mut host), &["step 7"]);
    assert_eq!(outcomes(&project)[..3], ["extended by 2.0 days", "not near its deadline", "waits"]);
    assert_eq!(project.sql("SELECT 1 FROM instances WHERE expires_at - sent_at = 3 * 86400000"), 1);
}

#[test]
fn a_scripts_failure_is_cleared_once_another_handler_takes_its_message() {
    let project = Project::with_app(Backend::Sqlite);
    project.run("submit --app app");
    project.write_script("reply.sh", "exit 1");
    project.run("trickle handle ask --script reply.sh");
    let _server = project.serve_without_workers();
    let mut host = Host::of_user(&project.url, "user");
    let task = host.take().name;
    send(&mut host, &task, "ask", "step 7");
    project.run("handle-trickles");
    assert_mentions(&project.run("status"), &["reply.sh exited with status 1"]);
    project.run("trickle handle ask --echo");
    assert_eq!(project.json("handle-trickles")["trickles"], 1);
    assert_eq!(project.json("status")["troubles"], serde_json::json!([]));
}
