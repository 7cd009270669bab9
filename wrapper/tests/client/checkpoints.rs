//! Tests that a program's folder survives a restart if, and only if, the program has written a checkpoint.

use crate::slot::{Slot, USE_CPU, WRAPPER, check_exit, wait_until};
use rustix::process::{Signal, kill_process};
use std::fs;
use std::process::Child;

/// A script waits with this once it has done what the test is to interrupt.
const AWAIT_STOP: &str = "touch ../ready; wait";

fn start(slot: &Slot, checkpoints: &str) -> Child {
    slot.prepare_for_start();
    let _ = fs::remove_file(slot.path("boinc_wrapper/ready"));
    slot.start(&[&WRAPPER[..], &["--stdout=out", &format!("--checkpoints={checkpoints},")]].concat())
}

fn await_ready(slot: &Slot) {
    wait_until("the script to be ready", || slot.path("boinc_wrapper/ready").exists());
}

fn run_until_quit(slot: &Slot, checkpoints: &str) {
    let wrapper = start(slot, checkpoints);
    await_ready(slot);
    slot.request("<quit/>");
    check_exit(slot, wrapper, 0, false);
}

fn run_to_end(slot: &Slot, checkpoints: &str) -> String {
    check_exit(slot, start(slot, checkpoints), 0, true);
    fs::read_to_string(slot.path("out")).unwrap()
}

#[test]
fn a_reported_checkpoint_keeps_the_folder_and_the_cpu_time_when_the_wrapper_is_killed() {
    let slot = Slot::new(&format!(
        "cat input; if [ -e state ]; then cat $TMPDIR/scratch; test ! -e ../../input; exit; fi
        ({USE_CPU}); echo changed > input; echo kept > $TMPDIR/scratch; mkdir state; echo 1 > state/step; wait"
    ));
    let wrapper = start(&slot, "other,state");
    wait_until("the checkpoint to be reported", || slot.reported("checkpoint_cpu_time") > Some(0.0));
    let saved = slot.reported("checkpoint_cpu_time").unwrap();
    assert!(saved >= 0.04, "{saved}");
    kill_process(slot.pids()[0], Signal::KILL).unwrap();
    check_exit(&slot, wrapper, 0, false);

    assert_eq!(run_to_end(&slot, "other,state"), "original\nchanged\nkept\n");
    assert_eq!(slot.reported("checkpoint_cpu_time"), Some(saved));
    assert!(slot.reported_cpu_seconds() >= Some(saved));
}

#[test]
fn a_program_starts_clean_if_it_has_written_no_checkpoint() {
    // An input that has the checkpoint's name is no checkpoint.
    for checkpoint in ["state", "input"] {
        let slot =
            Slot::new(&format!("ls litter; touch litter; echo started; if mkdir ../once; then {AWAIT_STOP}; fi"));
        run_until_quit(&slot, checkpoint);
        assert_eq!(slot.reported("checkpoint_cpu_time"), Some(0.0));
        assert_eq!(run_to_end(&slot, checkpoint), "started\n");
    }
}

#[test]
fn a_suspended_program_may_finish_writing_its_checkpoint_before_it_quits() {
    let slot =
        Slot::new("cat state && exit; { echo first; touch ../ready; sleep 1; sleep 1; echo second; } > state; wait");
    let wrapper = start(&slot, "state");
    await_ready(&slot);
    slot.request("<suspend/>");
    slot.request("<quit/>");
    check_exit(&slot, wrapper, 0, false);
    assert_eq!(run_to_end(&slot, "state"), "first\nsecond\n");
}

#[test]
fn a_program_that_never_closes_its_checkpoint_still_quits() {
    let slot = Slot::new(&format!("cat state && exit; exec 3> state; echo open >&3; {AWAIT_STOP}"));
    run_until_quit(&slot, "state");
    assert_eq!(run_to_end(&slot, "state"), "open\n");
}

#[test]
fn a_program_that_succeeds_while_it_is_being_stopped_does_not_run_again() {
    let slot =
        Slot::new("exec 3> state; touch ../ready; until [ -e ../go ]; do sleep 0.1; done; echo answer; rm state input");
    let wrapper = start(&slot, "state");
    await_ready(&slot);
    slot.request("<quit/>");
    fs::write(slot.path("boinc_wrapper/go"), "").unwrap();
    check_exit(&slot, wrapper, 0, false);
    assert!(start(&slot, "state").wait().unwrap().success());
    assert!(slot.is_finished() && !slot.path("family").exists());
    assert_eq!(fs::read_to_string(slot.path("out")).unwrap(), "answer\n");
    assert!(!slot.path("input").exists(), "a fresh input could pass for an output");
}

#[test]
fn a_resumed_run_that_fails_gets_one_more_attempt_from_the_beginning() {
    let script = |attempt: &str| format!("echo started; test -e state && exit 3; echo torn > state; {attempt}");
    let interrupt_and_fail = |slot: &Slot, status| {
        run_until_quit(slot, "state");
        check_exit(slot, start(slot, "state"), status, false);
        assert_eq!(slot.path("boinc_temporary_exit").exists(), status == 0);
    };
    let slot = Slot::new(&script(&format!("if mkdir ../once; then {AWAIT_STOP}; fi")));
    interrupt_and_fail(&slot, 0);
    assert_eq!(run_to_end(&slot, "state"), "started\n");

    let slot = Slot::new(&script(AWAIT_STOP));
    interrupt_and_fail(&slot, 0);
    interrupt_and_fail(&slot, 3);
}
