//! Tests that a program resumes from its checkpoint after the stock client has been killed.

use crate::support::http::first;
use crate::support::project::{Backend, Project};
use crate::support::stock_client::StockClient;
use crate::support::{assert_mentions, eventually, wait_until};
use std::slice;

/// Counts to six, and takes each number from the top of its input. The first start uses half a second of CPU time, and
/// stalls half way.
const SCRIPT: &str = r#"#!/bin/sh
step=$(cat state || echo 0)
echo "started after step $step"
while [ "$step" -lt 6 ]; do
    step=$((step + 1))
    head -n 1 words >> out; sed -i 1d words
    if [ $step = 3 ]; then
        (until read -r line < /proc/self/stat; set -- $line; [ $((${14} + ${15})) -ge 50 ]; do :; done)
    fi
    echo $step > state.new; mv state.new state
    if [ $step = 3 ]; then sleep 600; fi
done"#;

#[test]
fn a_program_whose_client_is_killed_half_way_resumes_and_keeps_its_cpu_time() {
    let project = Project::init(Backend::Sqlite, "--trusted");
    project.write("count.sh", SCRIPT);
    project.write("words", "one\ntwo\nthree\nfour\nfive\nsix\n");
    project.run("app add count");
    project.run("version add count count.sh --wrap --checkpoint state");
    project.run("submit --app count --input words --output out --stdout log");
    let _server = project.serve();
    let mut client = StockClient::start(&project.url);
    client.attach(project.json("user add lab@example.org")["key"].as_str().unwrap());
    eventually("the client to learn of the checkpoint", || {
        client.update_if_idle();
        first(&client.call("get_results", &[]), "checkpoint_cpu_time").parse().ok().filter(|&time: &f64| time >= 0.45)
    });
    wait_until("the client to save its state", || client.state().contains("<active_task>"));

    client.restart_with_option("");
    StockClient::work_until(slice::from_mut(&mut client), "the task to end", || project.states() != "in_progress");
    project.run("batch wait 1");
    project.run("batch fetch 1 --to got");
    assert_eq!(project.read("got/0/out"), project.read("words"));
    assert_eq!(project.read("got/0/log"), "started after step 0\nstarted after step 3\n");
    assert_eq!(project.sql("SELECT 1 FROM instances WHERE cpu_seconds >= 0.45"), 1);
    assert_mentions(
        &project.column("SELECT stderr FROM instance_logs")[0],
        &["resuming from the program's checkpoint"],
    );
}
