//! A slot with a script in it, and what a client does with it.

use rustix::process::Pid;
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use tempfile::TempDir;

pub(crate) const WRAPPER: [&str; 3] = [env!("CARGO_BIN_EXE_muster-wrapper"), "--program=sh", "--arguments=script,"];
/// A script that starts a child, and an orphan in a session of its own. It writes the pids of the supervisor, itself
/// and those two to the file `family`.
const SPAWN_CHILDREN: &str = "sleep 600 & orphan=$(setsid sh -c 'echo $$; exec sleep 600 > /dev/null' &)
    echo $PPID $$ $! $orphan > list; mv list ../../family";
/// A script that uses 50 ms of CPU time, however fast the computer is.
pub(crate) const USE_CPU: &str =
    "until read -r line < /proc/self/stat; set -- $line; [ $((${14} + ${15})) -ge 5 ]; do :; done";
/// A second name for the channel, in a folder that the wrapper does not move.
const CHANNEL: &str = "boinc_wrapper/channel";

pub(crate) struct Slot {
    folder: TempDir,
    script: String,
}

impl Slot {
    pub(crate) fn without_channel(script: &str) -> Slot {
        let slot = Slot { folder: tempfile::tempdir().unwrap(), script: format!("{SPAWN_CHILDREN}\n{script}\n") };
        slot.copy_missing_files();
        slot
    }

    pub(crate) fn new(script: &str) -> Slot {
        let slot = Slot::without_channel(script);
        fs::create_dir(slot.path("boinc_wrapper")).unwrap();
        slot.prepare_for_start();
        slot
    }

    /// Does what the client does before each start.
    pub(crate) fn prepare_for_start(&self) {
        self.copy_missing_files();
        for name in [CHANNEL, "boinc_mmap_file", "boinc_temporary_exit", "family"] {
            let _ = fs::remove_file(self.path(name));
        }
        fs::write(self.path(CHANNEL), [0; 8192]).unwrap();
        fs::hard_link(self.path(CHANNEL), self.path("boinc_mmap_file")).unwrap();
    }

    fn copy_missing_files(&self) {
        if !self.path("script").exists() {
            symlink("/bin/sh", self.path("sh")).unwrap();
            fs::write(self.path("script"), &self.script).unwrap();
            fs::write(self.path("input"), "original\n").unwrap();
        }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn start(&self, args: &[&str]) -> Child {
        Command::new(args[0]).args(&args[1..]).current_dir(&self.folder).process_group(0).spawn().unwrap()
    }

    pub(crate) fn pids(&self) -> Vec<Pid> {
        wait_until("the script to start", || self.path("family").exists());
        let list = fs::read_to_string(self.path("family")).unwrap();
        list.split_whitespace().map(|id| Pid::from_raw(id.parse().unwrap()).unwrap()).collect()
    }

    pub(crate) fn has_no_processes(&self) -> bool {
        // A zombie has no current folder.
        self.pids().iter().all(|id| !Path::new(&format!("/proc/{}/cwd", id.as_raw_pid())).exists())
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.path("boinc_finish_called").exists()
    }

    pub(crate) fn request(&self, text: &str) {
        let channel = File::options().write(true).open(self.path(CHANNEL)).unwrap();
        channel.write_all_at(format!("{text}\0").as_bytes(), 1).unwrap();
        channel.write_all_at(&[1], 0).unwrap();
        wait_until("the request to be taken", || fs::read(self.path(CHANNEL)).unwrap()[0] == 0);
    }

    pub(crate) fn reported_cpu_seconds(&self) -> Option<f64> {
        self.reported("current_cpu_time")
    }

    pub(crate) fn reported(&self, field: &str) -> Option<f64> {
        let channel = fs::read(self.path(CHANNEL)).unwrap();
        let status = String::from_utf8_lossy(&channel[5 * 1024..]);
        status.strip_prefix('\x01')?.split_once(&format!("<{field}>"))?.1.split_once('<')?.0.parse().ok()
    }
}

#[track_caller]
pub(crate) fn wait_until(what: &str, test: impl Fn() -> bool) {
    let started = Instant::now();
    while !test() {
        assert!(started.elapsed() < Duration::from_secs(240), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub(crate) fn check_exit(slot: &Slot, mut wrapper: Child, status: i32, finished: bool) {
    assert_eq!((wrapper.wait().unwrap().code(), slot.is_finished()), (Some(status), finished));
    assert!(slot.has_no_processes());
}
