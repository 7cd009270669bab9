//! Tests the shared copies of archives under races, kills and damage, and what a task finds in its folder.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, unreachable_pub)]

mod groups;
mod host;
mod outputs;

use host::Item::{File, Folder, HardLink, Large, Link};
use host::{Host, PAUSE, pack, wait_until};
use muster_wrapper::output::OutputRule;
use muster_wrapper::usage::Usage;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

/// Text that compresses so poorly that its archive can be fed in several pieces.
fn noise() -> String {
    (0..20_000u64).map(|number| (number.pow(3) % 99_991).to_string()).collect()
}

#[test]
fn tasks_that_start_together_share_one_copy() {
    let host = Host::with(&[File("data/a", &noise())]);
    let tasks = [(); 8].map(|()| host.task("one", &format!("wc -c < data/a > out; {PAUSE}")).start());
    let tasks = tasks.map(|task| task.until_paused());
    assert_eq!(host.copies(), [1]);
    tasks.iter().for_each(|task| task.release());
    for task in tasks {
        assert_eq!(task.succeed().read("out").trim(), noise().len().to_string());
    }
    let mode = |name| host.path(name).metadata().unwrap().permissions().mode() & 0o700;
    assert_eq!(["unpacked/1/data", "unpacked/1/data/a", "unpacked/1/bin/run"].map(mode), [0o700, 0o400, 0o500]);
}

#[test]
fn a_task_finds_the_bundle_with_its_inputs_and_without_old_outputs() {
    let host = Host::with(&[
        Large("data/big"),
        Large("result"),
        File("data/small", "bundle"),
        File("data/other", "other"),
        File("data/old", "old"),
        File("printed", "old"),
        File("state/step", "old"),
        Folder("empty"),
        Link("alias", "data"),
        Link("latest", "alias/small"),
        Link("log", "data/big"),
        Link("state/latest", "../data"),
    ]);
    host.download("libraries", &pack(&[File("libx.so", "library")]));
    host.download("folder", &pack(&[File("sub/f", "in"), Link("l", "sub/f")]));
    let script = "cat latest alias/other alias/mine data/small ${LD_LIBRARY_PATH%%:*}/libx.so in/put/l; readlink latest
        test -L data/big -a ! -L data/other -a ! -e result -a ! -e log -a ! -e data/old -a ! -e state/step -a -d state
        test ! -L state/latest -a ! -e boinc_bundle -a ! -e boinc_libraries -a $(wc -c < alias/big) = 67108865
        for file in result log data/other empty/new in/put/sub/f in/put/new; do echo new >> $file; done";
    let mut task = host.task("one", script);
    task.config.outputs = ["result", "log", "alias/old"]
        .map(|name| OutputRule { name: name.into(), max_size: 1 << 20, ..OutputRule::default() })
        .into();
    task.config.stdout = Some("printed".into());
    task.config.checkpoints = vec!["state".into()];
    task.config.libraries = Some("boinc_libraries".into());
    task.config.folders = vec!["in/put".into()];
    task.links.extend([("boinc_libraries".into(), "libraries".into()), ("in/put".into(), "folder".into())]);
    task.write("data/small", "input,");
    task.write("alias/mine", "mine");
    let task = task.start().succeed();
    assert_eq!(task.read("printed"), "input,othermineinput,libraryinalias/small\n");
    assert_eq!([task.read("result"), task.read("log"), task.read("data/other")], ["new\n", "new\n", "othernew\n"]);
    assert!(task.read("stderr.txt").contains("the bundle's result is left out"));

    let next = host.task("one", "cat data/small data/other > out; test -L result").start().succeed();
    let mut stderr = next.read("stderr.txt");
    Usage::take_from(&mut stderr).unwrap();
    assert_eq!([next.read("out"), stderr], ["bundleother", ""]);
    assert_eq!(host.copies(), [1, 2]);
}

#[test]
fn a_waiting_task_takes_over_from_one_that_is_killed() {
    let host = Host::with(&[File("a", &noise())]);
    let (mut first, _feed) = host.stall("true");
    let second = host.task("one", "wc -c < a > out").start();
    second.request("<resume/>");
    assert_eq!(host.copies(), [1]);
    first.kill();
    assert_eq!(second.succeed().read("out").trim(), noise().len().to_string());
    first.start().succeed();
    assert_eq!(host.copies().len(), 1);
}

#[test]
fn quit_and_abort_are_obeyed_while_unpacking_and_while_waiting() {
    let host = Host::with(&[File("a", &noise())]);
    let (unpacking, _feed) = host.stall(PAUSE);
    let waiting = [(); 2].map(|()| host.task("one", PAUSE).start());
    let endings = [("<quit/>", 0), ("<abort/>", 194), ("<abort/>", 194)];
    for (mut task, (request, status)) in waiting.into_iter().chain([unpacking]).zip(endings) {
        task.request(request);
        assert_eq!((task.wait(), task.has_paused()), ((Some(status), false), false));
    }
}

#[test]
fn a_suspended_task_stops_unpacking_and_holds_up_no_other() {
    let host = Host::with(&[File("a", &noise()), File("z", "last")]);
    let (suspended, mut feed) = host.stall("cp z out");
    suspended.request("<suspend/>");
    // The wrapper has acted on a request by the time that it takes the next.
    suspended.request("<suspend/>");
    feed(usize::MAX);
    host.task("one", "test -e z").start().succeed();
    assert!(host.copies() == [1, 2] && !host.path("unpacked/1/z").exists());
    suspended.request("<resume/>");
    assert_eq!(suspended.succeed().read("out"), "last");
    assert_eq!(host.copies().len(), 1);
}

#[test]
fn a_spoiled_copy_is_replaced_and_stays_while_a_task_uses_it() {
    for damage in [
        "chmod u+w data/a; echo bad > data/a; chmod u-w data/a; touch -r data/b data/a",
        "rm -f data/b",
        "touch data/extra",
        "chmod a-x bin/run",
        "ln -sfn data/b link",
        "chmod 0 data",
        ": > ../1.manifest",
    ] {
        let host = Host::with(&[File("data/a", "one\n"), File("data/b", "two\n"), Link("link", "data/a")]);
        let running = host.task("one", PAUSE).start().until_paused();
        let mut shell = Command::new("sh");
        assert!(shell.args(["-ec", damage]).current_dir(host.path("unpacked/1")).status().unwrap().success());
        let next = host.task("one", "cat link data/* > out").start().succeed();
        assert_eq!((next.read("out").as_str(), host.copies()), ("one\none\ntwo\n", vec![1, 2]), "{damage}");
        running.release();
        running.succeed();
        assert_eq!(host.copies(), [2], "{damage}");
    }
}

#[test]
fn a_copy_goes_once_its_archive_has_gone_and_no_task_uses_it() {
    let host = Host::with(&[]);
    host.download("two", &pack(&[]));
    let running = host.task("one", PAUSE).start().until_paused();
    fs::remove_file(host.path("one")).unwrap();
    host.task("two", "true").start().succeed();
    assert_eq!(host.copies(), [1, 2]);
    running.release();
    running.succeed();
    assert_eq!(host.copies(), [2]);

    // A version without archives sweeps too, and also what a power cut has left.
    fs::remove_file(host.path("two")).unwrap();
    fs::create_dir_all(host.path("unpacked/7/bin")).unwrap();
    let mut plain = host.task("", PAUSE);
    plain.config.bundle = None;
    plain.links.clear();
    fs::create_dir(plain.slot.join("bin")).unwrap();
    std::os::unix::fs::symlink("/bin/sh", plain.slot.join("bin/run")).unwrap();
    plain.config.arguments.insert(0, "-c".into());
    let _plain = plain.start().until_paused();
    assert_eq!(fs::read_dir(host.path("unpacked")).unwrap().count(), 1, "only the lock is left");
}

#[test]
fn a_resumed_task_keeps_its_files_and_is_linked_to_the_new_copy() {
    let host = Host::with(&[Large("big"), File("small", "bundle")]);
    host.download("folder", &pack(&[File("f", "input")]));
    let script = format!(
        "if [ -e state ]; then cat small in/f > out; wc -c < moved >> out; exit; fi
        echo changed | tee small > in/f; mv big moved; echo 1 > state; {PAUSE}"
    );
    let mut task = host.task("one", &script);
    task.config.checkpoints = vec!["state".into()];
    task.config.folders = vec!["in".into()];
    task.links.push(("in".into(), "folder".into()));
    let mut task = task.start().until_paused();
    task.request("<quit/>");
    assert_eq!(task.wait(), (Some(0), false));
    // The next copy gets another number, because the spoiled one is in use.
    let other = host.task("one", PAUSE).start().until_paused();
    fs::remove_file(host.path("unpacked/1/big")).unwrap();
    assert_eq!(task.start().succeed().read("out"), "changed\nchanged\n67108865\n");
    other.release();
    wait_until("the spoiled copy to go", || host.copies() == [2]);
}

#[test]
fn a_bad_archive_fails_the_task_and_writes_nothing_outside_its_folder() {
    let host = Host::with(&[]);
    let whole = pack(&[File("a", &noise())]);
    let mut wrong_checksum = whole.clone();
    wrong_checksum[whole.len() - 6] ^= 1;
    let outside = host.path("outside");
    fs::create_dir(&outside).unwrap();
    for (archive, message) in [
        (pack(&[File("../../outside/x", "")]), "not a path inside"),
        (pack(&[File("/proc/self/cwd/x", "")]), "not a path inside"),
        (pack(&[Link("l", "../../outside"), File("l/x", "")]), "two things are called"),
        (pack(&[Link("l", "../../outside/x"), File("l", "")]), "two things are called"),
        (pack(&[Link("bin/up", ".."), Link("l", "bin/up/..")]), "leads out of the folder"),
        (pack(&[Link("l", "l")]), "loop"),
        (pack(&[HardLink("l", "../../wrapper")]), "not a plain file"),
        (whole[..whole.len() / 2].to_vec(), "cannot unpack boinc_bundle"),
        (wrong_checksum, "checksum"),
    ] {
        host.download("one", &archive);
        let mut task = host.task("one", "true").start();
        assert_eq!(task.wait(), (Some(195), false));
        assert!(task.read("stderr.txt").contains(message), "{message}: {}", task.read("stderr.txt"));
        assert_eq!((host.copies(), fs::read_dir(&outside).unwrap().count()), (vec![], 0));
    }
}
