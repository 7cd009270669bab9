//! Tests that no process is left behind, however an instance ends.

use crate::slot::{Slot, USE_CPU, WRAPPER, check_exit, wait_until};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use std::fs;
use std::os::unix::fs::MetadataExt;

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

#[test]
fn a_client_that_is_another_user_can_take_private_outputs() {
    let slot = Slot::new("umask 077; mkdir results; echo 1 > results/out");
    fs::write(slot.path("init_data.xml"), "<using_sandbox>1</using_sandbox>").unwrap();
    check_exit(&slot, slot.start(&WRAPPER), 0, true);
    let mode = |name| slot.path(name).metadata().unwrap().mode() & 0o777;
    assert_eq!([mode("results"), mode("results/out")], [0o775, 0o644]);
}

#[test]
fn the_client_can_empty_folders_that_the_program_made_read_only() {
    for (status, folder) in [(0, "a/b"), (3, "boinc_wrapper/task/a/b")] {
        let slot = Slot::new(&format!("mkdir -p a/b $TMPDIR/c; chmod 500 a/b a $TMPDIR/c .; exit {status}"));
        check_exit(&slot, slot.start(&WRAPPER), status, status == 0);
        let mode = |name| slot.path(name).metadata().unwrap().mode() & 0o700;
        assert_eq!([folder, "boinc_wrapper/tmp/c"].map(mode), [0o700; 2]);
    }
}
