//! Tests that a restarted program finds the same folder, and that what it prints is kept. The tests act as the client.

use crate::support::host::Host;
use crate::support::project::{Backend, Project};
use crate::support::{assert_mentions, wait_until};
use muster_wrapper::usage::Usage;
use rustix::process::{Pid, Signal, kill_process};
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

/// A script that records the files that it finds and then damages them. If `$HOME/hold` exists, it waits to be killed.
const FILE_CORRUPTING_SCRIPT: &str = r#"
    { find . "${TMPDIR:-.}" | sort; cat in data/deep; } > "$HOME/found"
    cat "$HOME/found" >> out
    printf X | dd of=in conv=notrunc 2> /dev/null; rm -r data; mktemp > "$HOME/temporary"
    mkdir -p locked/inner; chmod 500 locked; ln -s "$HOME/precious" link; echo 0 > boinc_finish_called
    if [ -e "$HOME/hold" ]; then
        setsid sleep 600 & echo $PPID $! > "$HOME/list"; mv "$HOME/list" "$HOME/running"; wait
    fi
    chmod 700 locked"#;

/// A simulated client with one slot, which runs the wrapper that a project has published.
struct Client {
    project: Project,
    wrapper: PathBuf,
    script: String,
}

impl Client {
    fn new(script: &str) -> Client {
        let project = Project::with_app(Backend::Sqlite);
        let is_program = |path: &PathBuf| fs::read(path).unwrap().starts_with(b"\x7fELF");
        let wrapper = project.files("project/files/download").into_iter().find(is_program).unwrap();
        fs::set_permissions(&wrapper, Permissions::from_mode(0o755)).unwrap();
        let client = Client { project, wrapper, script: script.into() };
        for folder in ["slot", "precious"] {
            fs::create_dir(client.path(folder)).unwrap();
        }
        fs::write(client.path("precious/file"), "kept").unwrap();
        client
    }

    fn path(&self, name: &str) -> PathBuf {
        self.project.path(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Starts the wrapper. Like client 8.2, it first copies only missing files, and none if `boinc_setup_complete`
    /// exists.
    fn start(&self, flags: &[&str]) -> Child {
        if File::create_new(self.path("slot/boinc_setup_complete")).is_ok() {
            fs::create_dir_all(self.path("slot/data")).unwrap();
            let _ = symlink("/bin/sh", self.path("slot/sh"));
            for (name, content) in [("script", &*self.script), ("in", "input\n"), ("data/deep", "deep\n")] {
                let path = self.path("slot").join(name);
                if !path.exists() {
                    fs::write(path, content).unwrap();
                }
            }
        }
        let _ = fs::remove_file(self.path("slot/boinc_temporary_exit"));
        let stderr = File::options().create(true).append(true).open(self.path("slot/stderr.txt")).unwrap();
        let mut wrapper = Command::new(&self.wrapper);
        wrapper.args(["--program=sh", "--arguments=script,"]).args(flags).env("HOME", self.path(""));
        wrapper.current_dir(self.path("slot")).stderr(stderr).spawn().unwrap()
    }

    /// Starts the task again for as long as the wrapper asks for that, and returns how often it was started.
    fn finish(&self) -> usize {
        let has_finished = |_: &usize| {
            assert!(self.start(&[]).wait().unwrap().success(), "{}", self.read("slot/stderr.txt"));
            let has_finished = self.path("slot/boinc_finish_called").exists();
            assert_ne!(has_finished, self.path("slot/boinc_temporary_exit").exists());
            has_finished
        };
        (1..=3).find(has_finished).unwrap()
    }

    /// Starts a script that waits, and returns the wrapper's guard and supervisor processes and a child of the script.
    fn start_and_hold(&self) -> (Child, Pid, Pid) {
        fs::write(self.path("hold"), "").unwrap();
        let guard = self.start(&[]);
        wait_until("the script to start", || self.path("running").exists());
        let list = self.read("running");
        let mut ids = list.split_whitespace().map(|id| Pid::from_raw(id.parse().unwrap()).unwrap());
        fs::remove_file(self.path("running")).and_then(|()| fs::remove_file(self.path("hold"))).unwrap();
        (guard, ids.next().unwrap(), ids.next().unwrap())
    }
}

#[test]
fn a_restart_finds_the_original_files_whichever_process_was_killed() {
    for (kills_guard, kills_supervisor) in [(true, false), (false, true), (true, true)] {
        let client = Client::new(FILE_CORRUPTING_SCRIPT);
        let (mut guard, supervisor, child) = client.start_and_hold();
        let first = client.read("found");
        assert!(first.ends_with("input\ndeep\n"), "{first}");
        if kills_guard && kills_supervisor {
            kill_process(supervisor, Signal::STOP).unwrap();
            kill_process(Pid::from_child(&guard), Signal::STOP).unwrap();
        }
        if kills_supervisor {
            kill_process(supervisor, Signal::KILL).unwrap();
        }
        if kills_guard {
            guard.kill().unwrap();
        }
        guard.wait().unwrap();

        assert_eq!(client.finish(), 1);
        assert_eq!(client.read("slot/out"), first);
        assert_eq!(client.read("precious/file"), "kept");
        assert!(!Path::new(&format!("/proc/{}/cwd", child.as_raw_pid())).exists());
    }
}

#[test]
fn a_restart_after_the_program_has_finished_gives_the_same_output() {
    let client = Client::new(FILE_CORRUPTING_SCRIPT);
    assert_eq!(client.finish(), 1);
    let first = client.read("slot/out");
    assert_eq!(client.finish(), 2);
    assert_eq!(client.read("slot/out"), first);
}

#[test]
fn a_copy_that_the_client_left_unfinished_is_made_again() {
    let client = Client::new(FILE_CORRUPTING_SCRIPT);
    let (mut guard, supervisor, _) = client.start_and_hold();
    let first = client.read("found");
    kill_process(supervisor, Signal::KILL).unwrap();
    guard.wait().unwrap();
    fs::write(client.path("slot/in"), "inp").unwrap();
    fs::write(client.path("slot/copyAbCdEf"), "half of a large file").unwrap();
    assert_eq!(client.finish(), 2);
    assert_eq!(client.read("slot/out"), first);
}

#[test]
fn a_leftover_that_the_client_never_puts_back_does_not_hold_the_task_up() {
    let client = Client::new(FILE_CORRUPTING_SCRIPT);
    fs::write(client.path("slot/copyAbCdEf"), "half of a large file").unwrap();
    let (mut guard, supervisor, _) = client.start_and_hold();
    kill_process(supervisor, Signal::KILL).unwrap();
    guard.wait().unwrap();
    assert_eq!(client.finish(), 2);
}

#[test]
fn temporary_files_lie_in_the_slot() {
    let client = Client::new(FILE_CORRUPTING_SCRIPT);
    client.finish();
    let temporary = client.read("temporary");
    assert!(Path::new(temporary.trim()).starts_with(client.path("slot").canonicalize().unwrap()), "{temporary}");
}

#[test]
fn the_end_of_what_is_printed_is_kept_with_stderr() {
    for (flags, status, is_kept) in
        [(&[][..], 0, true), (&[], 3, true), (&["--stdout=log"], 3, true), (&["--stdout=log"], 0, false)]
    {
        let client = Client::new(&format!("printf oops >&2; seq 300000; printf 'the\\0end'; exit {status}"));
        assert_eq!(client.start(flags).wait().unwrap().code(), Some(status));
        let mut stderr = client.read("slot/stderr.txt");
        Usage::take_from(&mut stderr).unwrap();
        assert_eq!(stderr.lines().next(), Some("oops"));
        assert_eq!(stderr.contains("printed: 300000\nwrapper: it printed: the end\n"), is_kept, "{stderr}");
        assert!(stderr.len() < 12 << 10);
    }
    let client = Client::new("head -c 5000000 /dev/zero | tr '\\0' x");
    client.finish();
    assert!((8 << 10..9 << 10).contains(&client.read("slot/stderr.txt").len()));
}

#[test]
fn batch_show_has_the_error_of_a_program_that_prints_much() {
    let client = Client::new("echo 'no such residue' >&2; seq 500; exit 3");
    client.start(&[]).wait().unwrap();
    let project = &client.project;
    project.run("submit --app app --quorum 1");
    let _server = project.serve_without_workers();
    let mut host = Host::of_user(&project.url, "ann");
    let task = host.take();
    host.finish(&task, 3, &client.read("slot/stderr.txt"));
    host.call(0);
    assert_mentions(&project.run("batch show 1"), &["no such residue", "it printed: 500"]);
}
