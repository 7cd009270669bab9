//! Tests that the stock client can suspend, resume, abort and restart a wrapped program and all its child processes.

use crate::support::http::first;
use crate::support::project::{Backend, Project, Server};
use crate::support::stock_client::StockClient;
use crate::support::{eventually, wait_until};
use rustix::process::{Pid, Signal, kill_process};
use std::{fs, slice};

/// A script that uses some CPU time in a child. It then records its own process id and that of a child outside its
/// process group, and waits for that child.
const SCRIPT: &str = r#"
(until read -r line < /proc/self/stat; set -- $line; [ $((${14} + ${15})) -ge 3 ]; do :; done)
setsid sleep 600 &
echo $$ $! > "$1.new"; mv "$1.new" "$1"
wait; echo done > out"#;

/// A project with one task, and a client that runs it.
struct WrapperFixture {
    client: StockClient,
    _server: Server,
    project: Project,
}

impl WrapperFixture {
    fn start() -> WrapperFixture {
        let project = Project::init(Backend::Sqlite, "--trusted");
        project.add_app("slow", SCRIPT);
        project.run(&format!("submit --app slow --output out -- {}", project.path("family").display()));
        let server = project.serve();
        let mut client = StockClient::start(&project.url);
        client.attach(project.json("user add lab@example.org")["key"].as_str().unwrap());
        WrapperFixture { client, _server: server, project }
    }

    /// Waits for the next run of the script, and returns the process ids of the script and its child.
    fn await_run(&mut self) -> [Pid; 2] {
        let list = self.project.path("family");
        StockClient::work_until(slice::from_mut(&mut self.client), "the script to start", || list.exists());
        let ids = self.project.read("family");
        fs::remove_file(list).unwrap();
        let ids: Vec<_> = ids.split_whitespace().map(|id| Pid::from_raw(id.parse().unwrap()).unwrap()).collect();
        ids.try_into().unwrap()
    }

    fn press(&mut self, button: &str) {
        let name = first(&self.client.call("get_results", &[]), "name").to_owned();
        let reply = self.client.call(button, &[("project_url", &self.project.url), ("name", &name)]);
        assert!(reply.contains("<success/>"), "{button}: {reply}");
    }
}

/// Returns the letter of a process's state in `/proc`, or `None` if the process does not exist.
fn state(id: Pid) -> Option<char> {
    fs::read_to_string(format!("/proc/{}/stat", id.as_raw_pid())).ok()?.rsplit_once(") ")?.1.chars().next()
}

#[test]
fn a_cancelled_script_and_its_child_both_end() {
    let mut fixture = WrapperFixture::start();
    let processes = fixture.await_run();
    fixture.project.run("batch cancel 1");
    fixture.press("project_update");
    wait_until("the script and its child to end", || processes.map(state) == [None; 2]);
    wait_until("the client to let go of the task", || {
        !fixture.client.call("get_results", &[]).contains("<active_task>")
    });
    fixture.project.run("audit");
}

#[test]
fn a_killed_wrapper_leaves_no_process_and_its_next_run_still_obeys() {
    let mut fixture = WrapperFixture::start();
    let first_run = fixture.await_run();
    let wrapper = eventually("the client to name its process", || {
        Pid::from_raw(first(&fixture.client.call("get_results", &[]), "pid").parse().ok()?)
    });
    kill_process(wrapper, Signal::KILL).unwrap();
    wait_until("the first run to end", || first_run.map(state) == [None; 2]);
    let second_run = fixture.await_run();
    fixture.press("abort_result");
    wait_until("the second run to end", || second_run.map(state) == [None; 2]);
}

#[test]
fn a_suspended_task_stops_then_resumes_and_reports_its_cpu_time() {
    let mut fixture = WrapperFixture::start();
    let processes = fixture.await_run();
    fixture.press("suspend_result");
    wait_until("the script and its child to stop", || processes.map(state) == [Some('T'); 2]);
    fixture.press("resume_result");
    wait_until("the script and its child to go on", || processes.map(state) == [Some('S'); 2]);

    kill_process(processes[1], Signal::TERM).unwrap();
    let WrapperFixture { client, project, .. } = &mut fixture;
    StockClient::work_until(slice::from_mut(client), "the task to validate", || project.states() == "valid");
    assert_eq!(project.sql("SELECT 1 FROM instances WHERE cpu_seconds > 0"), 1);
}

/// A script that appends to its output and damages its files. Its first run then waits to be killed.
const FILE_CORRUPTING_SCRIPT: &str = r#"
{ cat data/small; ./helper; wc -c < large; ls | wc -l; ls "$TMPDIR" | wc -l; } >> out
echo spoilt > data/small; chmod -x helper; echo spoilt >> large; mktemp > left-over; rm "$0"
if mkdir "$1.once"; then sleep 600 & echo $$ $! > "$1.new"; mv "$1.new" "$1"; wait; fi
echo the last word"#;

#[test]
fn a_restarted_program_finds_its_folder_as_the_first_start_did() {
    let project = Project::init(Backend::Sqlite, "--trusted");
    project.add_app("spoiler", FILE_CORRUPTING_SCRIPT);
    project.write("small", "small\n");
    project.write_script("helper", "echo helped");
    // The client copies a file of this size in the background.
    project.write("large", vec![0; 11_000_000]);
    let list = project.path("family");
    project.run(&format!(
        "submit --app spoiler --input data/small=small --input helper --input large --output out -- {}",
        list.display()
    ));
    let server = project.serve();
    let mut client = StockClient::start(&project.url);
    client.attach(project.json("user add lab@example.org")["key"].as_str().unwrap());
    let mut fixture = WrapperFixture { client, _server: server, project };
    fixture.await_run();
    let wrapper = eventually("the client to name its process", || {
        Pid::from_raw(first(&fixture.client.call("get_results", &[]), "pid").parse().ok()?)
    });
    kill_process(wrapper, Signal::KILL).unwrap();

    let WrapperFixture { client, project, .. } = &mut fixture;
    StockClient::work_until(slice::from_mut(client), "the task to end", || project.states() != "in_progress");
    project.run("batch wait 1");
    project.run("batch fetch 1 --to got");
    // The files are the three inputs, the script, the client's link to the wrapper, init_data.xml and the output.
    assert_eq!(project.read("got/0/out"), "small\nhelped\n11000000\n7\n0\n");
    assert!(project.column("SELECT stderr FROM instance_logs")[0].contains("it printed: the last word"));
}
