//! Tests that no process is left behind, however an instance ends. The tests act as the client.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used)]

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use tempfile::TempDir;

const WRAPPER: [&str; 3] = [env!("CARGO_BIN_EXE_muster-wrapper"), "--program=sh", "--arguments=script,"];
/// A script that starts a child, and an orphan in a session of its own. It writes the pids of the supervisor, itself
/// and those two to the file `family`.
const SPAWN_CHILDREN: &str = "sleep 600 & orphan=$(setsid sh -c 'echo $$; exec sleep 600 > /dev/null' &)
    echo $PPID $$ $! $orphan > list; mv list ../../family";
/// A script that uses 50 ms of CPU time, however fast the computer is.
const USE_CPU: &str = "until read -r line < /proc/self/stat; set -- $line; [ $((${14} + ${15})) -ge 5 ]; do :; done";
/// A second name for the channel, in a folder that the wrapper does not move.
const CHANNEL: &str = "boinc_wrapper/channel";

struct Slot(TempDir);

impl Slot {
    fn without_channel(script: &str) -> Slot {
        let slot = Slot(tempfile::tempdir().unwrap());
        symlink("/bin/sh", slot.path("sh")).unwrap();
        fs::write(slot.path("script"), format!("{SPAWN_CHILDREN}\n{script}\n")).unwrap();
        slot
    }

    fn new(script: &str) -> Slot {
        let slot = Slot::without_channel(script);
        fs::create_dir(slot.path("boinc_wrapper")).unwrap();
        fs::write(slot.path(CHANNEL), [0; 8192]).unwrap();
        fs::hard_link(slot.path(CHANNEL), slot.path("boinc_mmap_file")).unwrap();
        slot
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn start(&self, args: &[&str]) -> Child {
        Command::new(args[0]).args(&args[1..]).current_dir(&self.0).process_group(0).spawn().unwrap()
    }

    fn pids(&self) -> Vec<Pid> {
        wait_until("the script to start", || self.path("family").exists());
        let list = fs::read_to_string(self.path("family")).unwrap();
        list.split_whitespace().map(|id| Pid::from_raw(id.parse().unwrap()).unwrap()).collect()
    }

    fn has_no_processes(&self) -> bool {
        // A zombie has no current folder.
        self.pids().iter().all(|id| !Path::new(&format!("/proc/{}/cwd", id.as_raw_pid())).exists())
    }

    fn is_finished(&self) -> bool {
        self.path("boinc_finish_called").exists()
    }

    fn request(&self, text: &str) {
        let channel = File::options().write(true).open(self.path(CHANNEL)).unwrap();
        channel.write_all_at(format!("{text}\0").as_bytes(), 1).unwrap();
        channel.write_all_at(&[1], 0).unwrap();
        wait_until("the request to be taken", || fs::read(self.path(CHANNEL)).unwrap()[0] == 0);
    }

    fn reported_cpu_seconds(&self) -> Option<f64> {
        let channel = fs::read(self.path(CHANNEL)).unwrap();
        let status = String::from_utf8_lossy(&channel[5 * 1024..]);
        status.strip_prefix("\x01<current_cpu_time>")?.split_once('<')?.0.parse().ok()
    }
}

#[track_caller]
fn wait_until(what: &str, test: impl Fn() -> bool) {
    let started = Instant::now();
    while !test() {
        assert!(started.elapsed() < Duration::from_secs(240), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
fn check_exit(slot: &Slot, mut wrapper: Child, status: i32, finished: bool) {
    assert_eq!((wrapper.wait().unwrap().code(), slot.is_finished()), (Some(status), finished));
    assert!(slot.has_no_processes());
}

#[test]
fn a_program_that_ends_leaves_nobody_behind_even_without_a_channel() {
    for (script, status) in [("true", 0), ("exit 3", 3), ("kill 0", 143)] {
        let slot = Slot::without_channel(script);
        check_exit(&slot, slot.start(&WRAPPER), status, status == 0);
    }
}

#[test]
fn the_program_cannot_find_the_channel() {
    let slot = Slot::new("test ! -e boinc_mmap_file -a ! -e ../../boinc_mmap_file");
    check_exit(&slot, slot.start(&WRAPPER), 0, true);
}

#[test]
fn quit_and_abort_end_everyone_even_while_suspended() {
    for (requests, status) in [
        (&["<quit/>"][..], 0),
        (&["<abort/>"], 194),
        (&["<suspend/>", "<quit/>"], 0),
        (&["<reread_app_info/>", "<suspend/>", "<abort/>"], 194),
    ] {
        let slot = Slot::new("wait");
        let wrapper = slot.start(&WRAPPER);
        slot.pids();
        requests.iter().for_each(|request| slot.request(request));
        check_exit(&slot, wrapper, status, false);
    }
}

#[test]
fn cpu_time_counts_the_living_and_the_dead() {
    let slot = Slot::new(&format!("({USE_CPU}); ( ({USE_CPU}) & ); ({USE_CPU}; exec sleep 600) & wait"));
    let wrapper = slot.start(&WRAPPER);
    wait_until("a report of all three", || slot.reported_cpu_seconds() >= Some(0.15));
    slot.request("<quit/>");
    check_exit(&slot, wrapper, 0, false);
    assert!(slot.reported_cpu_seconds() >= Some(0.15));
}

#[test]
fn killing_the_wrappers_whole_group_ends_everyone() {
    let slot = Slot::new("wait");
    let mut wrapper = slot.start(&WRAPPER);
    slot.pids();
    slot.request("<suspend/>");
    kill_process_group(Pid::from_child(&wrapper), Signal::KILL).unwrap();
    wrapper.wait().unwrap();
    wait_until("everyone to end", || slot.has_no_processes());
    assert!(!slot.is_finished());
}

#[test]
fn killing_the_supervisor_ends_everyone_and_the_task_can_restart() {
    let slot = Slot::new("wait");
    let wrapper = slot.start(&WRAPPER);
    kill_process(slot.pids()[0], Signal::KILL).unwrap();
    check_exit(&slot, wrapper, 0, false);
}

#[test]
fn the_death_of_the_client_ends_everyone() {
    let slot = Slot::new("wait");
    let mut client = slot.start(&[&["sh", "-c", r#""$@" & wait"#, "client"][..], &WRAPPER].concat());
    slot.pids();
    client.kill().and_then(|()| client.wait()).unwrap();
    wait_until("everyone to end", || slot.has_no_processes());
    assert!(!slot.is_finished());
}

#[test]
fn nothing_starts_for_a_client_that_is_already_dead() {
    let slot = Slot::new("true");
    fs::write(slot.path("init_data.xml"), format!("<client_pid>{}</client_pid>", i32::MAX)).unwrap();
    assert!(slot.start(&WRAPPER).wait().unwrap().success());
    assert!(!slot.path("family").exists() && !slot.is_finished());
}
