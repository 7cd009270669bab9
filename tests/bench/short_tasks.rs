//! The time that one stock client takes for 10,000 tasks of 50 ms, beside `xargs -P` on as many cores.

use crate::support::project::{Backend, Project};
use crate::support::stock_client::StockClient;
use crate::support::wait_until;
use std::process::Command;
use std::time::Instant;

const TASKS: usize = 10_000;
const CORES: u32 = 4;
/// The program sleeps, so that the machine needs fewer real cores than the client is told of.
const PROGRAM: &str = "#include <stdio.h>\n#include <unistd.h>\n\
    int main(int count, char **words) { usleep(50000); return puts(words[count - 1]) < 0; }\n";

pub fn run() {
    println!("tasks from  xargs s  muster s  ratio");
    let mut xargs = None;
    for (source, options) in [("-n", format!("-n {TASKS} -- {{}}")), ("--each", "--each in=inputs -- in".into())] {
        let project = Project::init(Backend::Sqlite, "--trusted");
        project.write("short.c", PROGRAM);
        shell(&project, &format!("cc -O2 -o short short.c && mkdir inputs && seq {TASKS} | split -l 1 -a 4 - inputs/"));
        let line = format!("seq {TASKS} | xargs -n 1 -P {CORES} ./short > /dev/null");
        let xargs = *xargs.get_or_insert_with(|| shell(&project, &line));
        let muster = measure(&project, &options);
        println!("{source:10}  {xargs:7.0}  {muster:8.0}  {:5.2}", muster / xargs);
    }
}

/// Runs a command, and returns its seconds.
fn shell(project: &Project, line: &str) -> f64 {
    let started = Instant::now();
    assert!(Command::new("sh").args(["-c", line]).current_dir(project.path("")).status().unwrap().success());
    started.elapsed().as_secs_f64()
}

/// The client has just been told that there is no work, so the time includes the longest wait for its next call.
fn measure(project: &Project, options: &str) -> f64 {
    project.run("app add short");
    project.run("version add short short --wrap");
    let _server = project.serve();
    let mut client = StockClient::start(&project.url);
    client.set_cores(CORES);
    client.attach(project.json("user add lab@example.org")["key"].as_str().unwrap());
    wait_until("the client to be idle", || client.log().matches("has no tasks waiting").count() >= 2);
    let started = Instant::now();
    project.run(&format!("submit --app short --stdout out {options}"));
    project.run("batch wait 1");
    started.elapsed().as_secs_f64()
}
