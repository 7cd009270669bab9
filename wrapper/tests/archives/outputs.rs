//! Tests the packing of outputs that are folders or patterns.

use crate::host::Item::File;
use crate::host::{Host, Task};
use flate2::read::GzDecoder;
use muster_wrapper::output::OutputRule;
use muster_wrapper::output_names::is_packed;
use std::{fs, io};

fn task(host: &Host, outputs: &[&str], script: &str) -> Task {
    let mut task = host.task("one", script);
    let rule = |&name: &&str| OutputRule { name: name.into(), max_size: 1000, optional: true, packed: is_packed(name) };
    task.config.outputs = outputs.iter().map(rule).collect();
    task
}

/// Lists the archive of one output as `path=content`, or returns `None` if there is none.
fn packed(task: &Task, position: usize) -> Option<String> {
    let file = fs::File::open(task.slot.join(format!("boinc_output_{position}"))).ok()?;
    let mut tar = tar::Archive::new(GzDecoder::new(file));
    let entries = tar.entries().unwrap().map(|entry| {
        let entry = entry.unwrap();
        let path = entry.path().unwrap().display().to_string();
        format!("{path}={}", io::read_to_string(entry).unwrap().trim())
    });
    Some(Vec::from_iter(entries).join(" "))
}

#[test]
fn each_file_that_the_program_wrote_is_in_one_output() {
    let host = Host::with(&[File("out/stale", "old"), File("kept.dat", "k"), File("again.dat", "g\n")]);
    let script = "echo b > out/b; echo h > out/.h; mkdir out/empty out/sub none; echo s > out/sub/s; echo l > out/log
        ln -s sub out/alias; ln -s ../in.dat out/in; ln -s gone out/broken; ln -s .. out/up; ln -s /proc out/far
        mkfifo out/pipe; echo 2 > state.dat; echo g > again.dat; touch new.dat own.dat .hidden.dat";
    let task = task(&host, &["out/", "*.dat", "own.dat", "out/log", "none/", "absent/", "*.csv", "*"], script);
    task.write("in.dat", "1\n");
    task.write("state.dat", "1\n");
    let task = task.start().succeed();
    assert_eq!(packed(&task, 0).unwrap(), ".h=h alias= alias/s=s b=b empty= in=1 sub= sub/s=s");
    assert_eq!(packed(&task, 1).unwrap(), "again.dat=g new.dat= state.dat=2");
    assert_eq!([4, 5, 6, 7].map(|position| packed(&task, position)), [Some(String::new()), None, None, None]);
    assert_eq!(task.read("stderr.txt").matches("is left out of out/").count(), 4);
}

#[test]
fn an_archive_depends_only_on_names_and_contents() {
    let host = Host::with(&[]);
    let scripts = [
        "mkdir o; echo 1 > o/a; echo 2 > o/b",
        "umask 77; mkdir o; echo 2 > o/b; echo 1 > o/a; touch -d 2001-01-01 o/a",
    ];
    let [one, other] = scripts.map(|script| task(&host, &["o/"], script).start().succeed().slot.join("boinc_output_0"));
    assert_eq!(fs::read(one).unwrap(), fs::read(other).unwrap());
}

#[test]
fn an_output_that_cannot_be_returned_fails_the_task_with_the_reason() {
    let host = Host::with(&[]);
    for (output, script, reason) in [
        ("o", "mkdir o", "cannot return o: it is a folder; name the output o/, with a slash"),
        ("o/", "touch o", "it is a file; name the output o, without a slash"),
        (
            "*.dat",
            "head -c 501 /dev/zero | tee a.dat > b.dat",
            "the output *.dat has 1002 bytes, but its limit is 1000",
        ),
        ("o/", "mkdir o; touch 'o/a\\b'", "a backslash"),
        ("o/", "mkdir o; touch o/$(printf '\\377')", "is not UTF-8"),
    ] {
        let mut task = task(&host, &[output], script).start();
        assert_eq!(task.wait(), (Some(195), false), "{script}");
        let stderr = task.read("stderr.txt");
        assert!(stderr.contains(reason), "{stderr}");
    }
}
