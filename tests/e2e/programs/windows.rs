//! Tests the Windows wrapper under Wine, from submission to `batch fetch`.

use crate::support::http::first;
use crate::support::played_task::PlayedTask;
use crate::support::project::{Backend, Project, Server, expect};
use crate::support::wine::{self, WindowsClient, Wine, windows_path};
use crate::support::{assert_mentions, eventually, wait_until};
use std::os::unix::fs::MetadataExt;
use std::time::Duration;
use std::{fs, thread};

const AWKWARD_ARGUMENTS: [&str; 9] =
    ["two words", "", "a\"b\\\"c", "end\\", "C:\\a b\\", "*.xml\\\" ?\\", "é日本😀", "%PATH% ^ & | <x>\n'", "--device"];
/// What the program prints at a start in a clean folder, after its arguments.
const CLEAN_START: &str = "\r\ncores: 1, GPUs: -1\r\ndata/input: original\r\nstate: absent\r\n";

/// A project with a Windows app, and a Windows computer.
struct Fixture {
    wine: Wine,
    _server: Server,
    project: Project,
}

impl Fixture {
    fn new() -> Fixture {
        let project = Project::init(Backend::Sqlite, "--trusted");
        project.run("app add app");
        project.write("program.exe", wine::program());
        project.write("data/input", "original\n");
        fs::create_dir(project.path("control")).unwrap();
        Fixture { wine: Wine::start(), _server: project.serve(), project }
    }

    /// Submits one task for `program.c`, which a new host receives.
    fn submit(&self, options: &str, arguments: &[&str]) -> PlayedTask {
        let mut submit = self.project.command(&format!("submit --app app --stdout out {options} --"));
        expect(submit.arg(windows_path(&self.project.path("control"))).args(arguments), 0);
        self.receive()
    }

    fn receive(&self) -> PlayedTask {
        PlayedTask::receive(&self.project, "windows_x86_64")
    }

    /// Starts the task, and waits until the program and its orphan both run.
    fn start(&self, task: &PlayedTask) -> WindowsClient {
        self.project.files("control").iter().for_each(|file| fs::remove_file(file).unwrap());
        let client = self.wine.start_task(task);
        self.await_beats();
        client
    }

    fn beats(&self) -> [u64; 2] {
        ["control/parent", "control/orphan"].map(|name| self.project.path(name).metadata().map_or(0, |file| file.len()))
    }

    fn await_beats(&self) {
        let before = self.beats();
        wait_until("both processes to run", || self.beats().iter().zip(before).all(|(now, before)| *now > before));
    }

    /// Counts the program's processes, which are Linux processes too.
    fn processes(&self) -> usize {
        let control = windows_path(&self.project.path("control"));
        let lines = glob::glob("/proc/[0-9]*/cmdline").unwrap().flatten().filter_map(|path| fs::read(path).ok());
        lines.filter(|line| String::from_utf8_lossy(line).contains(&control)).count()
    }

    fn await_no_processes(&self) {
        wait_until("the program's processes to end", || self.processes() == 0);
    }

    fn exit_with(&self, client: WindowsClient, status: u32) -> i32 {
        self.project.write("control/exit", format!("{status:x}\n"));
        client.await_exit()
    }

    /// Reports the task's success, and returns its stdout as the submitter gets it.
    fn fetch(&self, task: &mut PlayedTask, batch: u32) -> String {
        task.report(0);
        self.project.run(&format!("batch wait {batch}"));
        self.project.run(&format!("batch fetch {batch} --to got{batch}"));
        self.project.read(&format!("got{batch}/0/out"))
    }
}

#[test]
fn a_family_of_processes_is_suspended_and_restarted_and_gets_its_arguments_unchanged() {
    let fixture = Fixture::new();
    fixture.project.run("version add app program.exe --wrap");
    let mut task = fixture.submit("--input data/input=data/input", &AWKWARD_ARGUMENTS);
    let mut client = fixture.start(&task);
    wait_until("only the program and its orphan to be left", || fixture.processes() == 2);
    assert!(!fs::read_to_string(task.in_slot("boinc_wrapper/task/init_data.xml")).unwrap().contains("comm_obj_name"));

    // Windows counts suspensions, and the wrapper repeats one at each report.
    for request in ["<suspend/>", "<suspend/>", "<reread_app_info/>"] {
        client.order(request);
    }
    let suspended = fixture.beats();
    thread::sleep(Duration::from_millis(500));
    wait_until("a report", || first(&client.order("status"), "fraction_done") == "0.250000");
    assert_eq!(fixture.beats(), suspended);
    client.order("<resume/>");
    fixture.await_beats();

    for order in ["<quit/>", "kill", "die"] {
        client.order(order);
        fixture.await_no_processes();
        if order != "die" {
            assert_eq!(client.await_exit(), 0);
        }
        assert!(!task.is_finished());
        client = fixture.start(&task);
    }
    assert_eq!(fixture.exit_with(client, 0), 0);
    fixture.await_no_processes();
    assert_eq!(task.stderr().matches("the program has started").count(), 4);
    let arguments = AWKWARD_ARGUMENTS.map(|argument| format!("[{}]", argument.replace('\n', "\r\n"))).concat();
    assert_eq!(fixture.fetch(&mut task, 1), arguments + CLEAN_START);
}

#[test]
fn an_abort_ends_the_family_and_a_failure_keeps_its_whole_status() {
    const STILL_ACTIVE: u32 = 259;
    const ACCESS_VIOLATION: u32 = 0xc000_0005;
    let fixture = Fixture::new();
    fixture.project.run("version add app program.exe --wrap");
    let mut task = fixture.submit("", &[]);
    let mut client = fixture.start(&task);
    client.order("<suspend/>");
    client.order("<abort/>");
    assert_eq!(client.await_exit(), 194);
    fixture.await_no_processes();

    assert_eq!(fixture.exit_with(fixture.start(&task), 256), 256);
    assert_eq!(fixture.exit_with(fixture.start(&task), STILL_ACTIVE), 195);
    let status = fixture.exit_with(fixture.start(&task), ACCESS_VIOLATION);
    assert_eq!((status, task.is_finished()), (ACCESS_VIOLATION.cast_signed(), false));
    task.report(status);
    let shown = fixture.project.run("batch show 1");
    assert_mentions(&shown, &["0xc0000005", "access violation", "it printed: state: absent"]);
}

#[test]
fn a_bundled_program_resumes_from_a_checkpoint_that_it_was_writing_when_it_was_stopped() {
    let fixture = Fixture::new();
    fixture.project.write("tool/bin/program.exe", wine::program());
    fixture.project.run("version add app --bundle tool --run bin/program.exe --checkpoint state");
    let mut task = fixture.submit("--input data", &[]);
    let mut client = fixture.start(&task);
    fixture.project.write("control/save", "");
    wait_until("the checkpoint to be begun", || fixture.project.path("control/saving").exists());
    client.order("<quit/>");
    assert_eq!(client.order("wait"), "0");
    let checkpoint_time =
        |client: &mut WindowsClient| first(&client.order("status"), "checkpoint_cpu_time").parse().ok();
    let first_time: f64 = checkpoint_time(&mut client).unwrap();
    assert!(first_time > 0.0);

    let mut client = fixture.start(&task);
    fixture.project.write("control/save", "");
    eventually("the next checkpoint to be reported", || checkpoint_time(&mut client).filter(|&time| time > first_time));
    client.order("kill");
    fixture.await_no_processes();

    // A program that Windows ends as it shuts down keeps its checkpoint.
    const CONTROL_C_EXIT: u32 = 0xc000_013a;
    assert_eq!(fixture.exit_with(fixture.start(&task), CONTROL_C_EXIT), CONTROL_C_EXIT.cast_signed());
    assert_eq!(fixture.exit_with(fixture.start(&task), 0), 0);
    let resumed = CLEAN_START.replace("original", "spoilt").replace("absent", "first half, second half");
    assert_eq!(fixture.fetch(&mut task, 1), CLEAN_START.to_owned() + &resumed.repeat(3));
}

#[test]
fn each_task_of_a_group_starts_clean_and_leaves_no_process() {
    let fixture = Fixture::new();
    let project = &fixture.project;
    project.write("own/a", "first\n");
    project.write("own/b", "second\n");
    project.run("version add app program.exe --wrap");
    let mut group = fixture.submit("--input data/input=data/input --each state=own --group 2", &["é {}"]);
    let mut client = fixture.start(&group);
    client.order("<suspend/>");
    client.order("<quit/>");
    assert_eq!(client.await_exit(), 0);
    assert_eq!(fixture.exit_with(fixture.start(&group), 0), 0);
    fixture.await_no_processes();
    assert_eq!(fixture.fetch(&mut group, 1), format!("[é 0]{}", CLEAN_START.replace("absent", "first")));
    assert_eq!(project.read("got1/1/out"), format!("[é 1]{}", CLEAN_START.replace("absent", "second")));
    let results = fs::read_to_string(group.in_slot("boinc_group_results")).unwrap();
    assert_eq!(results.matches("the program has started").count(), 2, "{results}");
    assert_eq!(group.stderr(), "");
}

#[test]
fn a_batch_file_finds_names_beyond_ascii_and_runs_no_part_of_an_argument() {
    let fixture = Fixture::new();
    let project = &fixture.project;
    project.write("run.bat", "@echo off\r\ntype %1 > %2\r\nmkdir sub\r\ntype %1 > sub\\%2\r\necho %3\r\n");
    project.run("version add app run.bat --wrap");
    let submit = "submit --app app --stdout out --input café=data/input --output été --output '*' -- café été";
    project.run(&format!("{submit} 'a & echo b'"));
    let mut task = fixture.receive();
    assert_eq!(fixture.wine.start_task(&task).await_exit(), 0);
    assert_eq!(fixture.fetch(&mut task, 1), "\"a & echo b\"\r\n");
    assert_eq!([project.read("got1/0/été"), project.read("got1/0/sub/été")], ["original\n"; 2]);
    assert_eq!(project.files("got1/0").len(), 3);

    project.run(&format!("{submit} 'a\necho b'"));
    let task = fixture.receive();
    assert_eq!(fixture.wine.start_task(&task).await_exit(), 195);
    assert_mentions(&task.stderr(), &["a batch file cannot be given a line break"]);
}

#[test]
fn links_become_hard_links_and_folders_and_a_shared_file_cannot_be_written() {
    let fixture = Fixture::new();
    let project = &fixture.project;
    let script = r"@echo off
        type alias\small latest in\link
        echo evil>> data\large
        echo private>> data\small
        for %%f in (data\large alias\large) do echo %%~zf";
    project.write("tool/run.bat", script.replace('\n', "\r\n"));
    project.write("tool/data/small", "small\r\n");
    fs::File::create(project.path("tool/data/large")).unwrap().set_len(65 << 20).unwrap();
    for (target, link) in [("data", "tool/alias"), ("alias/small", "tool/latest"), ("input", "data/link")] {
        std::os::unix::fs::symlink(target, project.path(link)).unwrap();
    }
    project.run("version add app --bundle tool --run run.bat");
    project.run("submit --app app --stdout out --input in=data");
    let mut task = fixture.receive();
    assert_eq!(fixture.wine.start_task(&task).await_exit(), 0);
    assert_mentions(&fixture.fetch(&mut task, 1), &["small\r\n", "original\n", "68157440\r\n68157440\r\n"]);
    let shared =
        |name: &str| task.data_folder().join("projects/test/unpacked/1").join(name).symlink_metadata().unwrap();
    assert_eq!(["alias/large", "data/small", "latest"].map(|name| shared(name).len()), [65 << 20, 7, 7]);
    assert_eq!(task.in_slot("data/large").metadata().unwrap().ino(), shared("data/large").ino());
}

/// Adds up determinants in five steps, and saves a checkpoint after each. It stalls after the third, until it is
/// restarted. It is steered as `program.c` is, and a child process plays the orphan.
const NUMPY_SCRIPT: &str = r#"
import os, pathlib, subprocess, sys, time
control = pathlib.Path(sys.argv[1])

def beat(name):
    while True:
        with open(control / name, "a") as file:
            file.write(".")
        time.sleep(0.02)

if sys.argv[2] == "orphan":
    beat("orphan")
import numpy

assert os.path.exists(os.environ["SSL_CERT_FILE"]), "OpenSSL's activation script sets this"
assert subprocess.check_output(["pip", "--version"]).startswith(b"pip ")

step, total = numpy.load("state.npy") if os.path.exists("state.npy") else (0, 0)
print("started after step", int(step), "on", sys.platform, sys.argv[2], flush=True)
while step < 5:
    step += 1
    total += numpy.linalg.det(step * numpy.array([[2.0, 1.0], [1.0, 3.0]]))
    numpy.save("state.npy", [step, total])
    if step == 3:
        subprocess.Popen([sys.executable, __file__, sys.argv[1], "orphan"])
        beat("parent")
print(round(total))
"#;

#[test]
#[ignore = "it downloads and unpacks Python and numpy for Windows, which takes minutes"]
fn a_numpy_script_is_suspended_restarted_and_aborted_in_its_windows_environment() {
    let fixture = Fixture::new();
    let project = &fixture.project;
    project.write("main.py", NUMPY_SCRIPT);
    project.write("env.yml", "channels: [conda-forge]\ndependencies: [python=3.11, numpy]\n");
    project.run("version add app main.py --env env.yml --platform windows --checkpoint state.npy");
    let mut task = fixture.submit("", &["é *"]);
    let mut client = fixture.start(&task);
    client.order("<suspend/>");
    client.order("<suspend/>");
    let suspended = fixture.beats();
    thread::sleep(Duration::from_millis(500));
    assert_eq!(fixture.beats(), suspended);
    client.order("<resume/>");
    fixture.await_beats();
    client.order("die");
    fixture.await_no_processes();
    assert_eq!(fixture.wine.start_task(&task).await_exit(), 0);
    let printed = "started after step 0 on win32 é *\r\nstarted after step 3 on win32 é *\r\n275\r\n";
    assert_eq!(fixture.fetch(&mut task, 1), printed);

    fs::remove_dir_all(task.in_slot("")).unwrap();
    let mut client = fixture.start(&task);
    client.order("<abort/>");
    assert_eq!(client.await_exit(), 194);
    fixture.await_no_processes();
}
