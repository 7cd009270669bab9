//! Tests that each task of a group runs as it would alone, and ends alone.

use crate::host::Item::{File, Large, Link};
use crate::host::{Host, PAUSE, Task, pack, wait_until};
use muster_wrapper::group::{self, Ending, InputKind, Manifest, RESULTS_FILE, TASKS_FILE, TaskInput, TaskResult};
use muster_wrapper::output::{OutputRule, OversizedOutput};
use muster_wrapper::usage::Usage;
use std::fs;
use std::time::Duration;

/// A script that prints all that it finds.
const DESCRIBE: &str =
    "find . $TMPDIR -mindepth 1 \\( -type d -printf '%P %m\\n' -o -printf '%P %y %m %s\\n' \\) | sort
    find . -type f ! -name out | sort | xargs cat; echo \"$2\" $MUSTER_CORES";

struct Returned {
    result: TaskResult,
    outputs: Vec<Vec<u8>>,
}

fn rule(name: &str) -> OutputRule {
    OutputRule { name: name.into(), max_size: 2000, optional: false, packed: name.contains('*') }
}

fn manifest_of(scripts: &[&str]) -> Manifest {
    let task = |script: &&str| group::Task { arguments: vec![script.to_string()], ..group::Task::default() };
    Manifest { max_results_bytes: 1 << 20, tasks: scripts.iter().map(task).collect(), ..Manifest::default() }
}

/// Makes the slot of a group whose tasks print to the output `out`. `inputs` has the content of their own inputs.
fn group(host: &Host, manifest: &Manifest, inputs: &[&[u8]]) -> Task {
    let mut tar = tar::Builder::new(Vec::new());
    for content in [manifest.to_text().as_bytes()].iter().chain(inputs) {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        tar.append_data(&mut header, "entry", *content).unwrap();
    }
    let download = tar.into_inner().unwrap();
    assert_eq!(download.len() as u64, manifest.download_size());
    host.download("tasks", &download);
    let mut group = host.task("one", "");
    group.links.push((TASKS_FILE.into(), "tasks".into()));
    group.config.is_group = true;
    group.config.stdout = Some("out".into());
    group.config.outputs = vec![rule("out")];
    group
}

fn results_of(group: &Task) -> Vec<Returned> {
    let bytes = fs::read(group.slot.join(RESULTS_FILE)).unwrap();
    let mut rest = &bytes[..];
    let next = || {
        let result = TaskResult::read(&mut rest, group.config.outputs.len()).unwrap()?;
        let sizes = if let Ending::Succeeded(sizes) = &result.ending { &sizes[..] } else { &[] };
        let outputs = sizes.iter().flatten().map(|&size| rest.split_off(..size as usize).unwrap().to_vec()).collect();
        Some(Returned { result, outputs })
    };
    std::iter::from_fn(next).collect()
}

fn endings_of(group: &Task) -> Vec<Ending> {
    results_of(group).into_iter().map(|returned| returned.result.ending).collect()
}

#[test]
fn each_task_finds_and_returns_what_it_would_alone_whatever_the_last_one_did() {
    let host =
        Host::with(&[File("lib/table", "bundled\n"), File("in/old", "old\n"), Link("alias", "lib"), Large("big")]);
    let folder = pack(&[File("a", "a\n"), File("b", "b\n"), Link("c", "a")]);
    host.download("folder", &folder);
    let add_shared = |mut task: Task| {
        task.write("data/shared.dat", "shared\n");
        task.links.push(("set".into(), "folder".into()));
        task.config.folders.push("set".into());
        task.config.stdout = Some("out".into());
        task.config.outputs = vec![rule("out"), rule("**/*.dat")];
        task
    };
    let mischiefs = [
        "cp -p set/a set/b; echo x > data/shared.dat",
        "mv set/b set/a; ln -sfn in alias; rm big",
        "mkdir -p litter/deep $TMPDIR/litter; chmod 500 litter data; chmod +x lib/table; sleep 600 &",
        "rm -r $PWD $TMPDIR",
        "echo BUNDLED > lib/table; rm -r set; ln -s lib set",
    ];
    let own_inputs: [&[(&str, InputKind, &[u8])]; 5] = [
        &[("data/own", InputKind::File, b"own\n"), ("new/tool", InputKind::Executable, b"tool\n")],
        &[],
        &[("in", InputKind::Folder, &folder), ("alias/own", InputKind::File, b"")],
        &[("in", InputKind::Folder, &folder), ("lib/table", InputKind::File, b"mine\n")],
        &[],
    ];
    let arguments = vec![format!("{DESCRIBE}; echo 1 > new.dat"), "two words,\n".to_owned()];
    let mut manifest = manifest_of(&[]);
    for (mischief, inputs) in mischiefs.iter().zip(own_inputs) {
        let input = |&(name, kind, content): &(&str, _, &[u8])| TaskInput {
            name: name.into(),
            size: content.len() as u64,
            kind,
        };
        let inputs = inputs.iter().map(input).collect();
        manifest.tasks.extend(manifest_of(&[mischief]).tasks);
        manifest.tasks.push(group::Task { arguments: arguments.clone(), inputs, ..group::Task::default() });
    }
    let contents = Vec::from_iter(own_inputs.concat().into_iter().map(|(_, _, content)| content));
    let results = results_of(&add_shared(group(&host, &manifest, &contents)).start().succeed());
    assert_eq!(results.len(), 10);

    for (returned, inputs) in results.iter().skip(1).step_by(2).zip(own_inputs) {
        let mut lone = add_shared(host.task("one", ""));
        lone.config.arguments = arguments.clone();
        for &(name, kind, content) in inputs {
            if kind == InputKind::Folder {
                lone.links.push((name.into(), "folder".into()));
                lone.config.folders.push(name.into());
            } else {
                lone.write(name, content);
                let mode = if kind == InputKind::Executable { 0o755 } else { 0o644 };
                rustix::fs::chmod(lone.slot.join(name), mode.into()).unwrap();
            }
        }
        let lone = lone.start().succeed();
        assert_eq!(returned.outputs.len(), 2, "{:?}", returned.result);
        assert_eq!(String::from_utf8_lossy(&returned.outputs[0]), lone.read("out"));
        assert_eq!(returned.outputs[1], fs::read(lone.slot.join("boinc_output_1")).unwrap());
    }
}

#[test]
fn a_task_that_fails_or_exceeds_a_limit_ends_alone_with_its_own_cause() {
    let host = Host::with(&[]);
    let mut manifest = manifest_of(&[
        "echo printed; echo complaint >&2; exit 3",
        "kill -9 $$",
        "setsid sleep 600 & sleep 600",
        "head -c 2001 /dev/zero",
        "head -c 2002 /dev/zero > a.dat",
        "rm out",
        "head -c 200000 /dev/zero > $TMPDIR/scratch; sleep 600",
        "true",
        "head -c 100000 /dev/zero | tr '\\0' '\\377' >&2; head -c 2000 /dev/zero",
    ]);
    manifest.max_disk_bytes = Some(150_000);
    manifest.tasks[2].time_limit = Some(0.2);
    manifest.tasks[7].inputs.push(TaskInput { name: "in".into(), size: 3, kind: InputKind::Folder });
    let mut group = group(&host, &manifest, &[b"bad"]);
    group.config.outputs.push(OutputRule { optional: true, ..rule("*.dat") });
    let results = Vec::from_iter(results_of(&group.start().succeed()).into_iter().map(|returned| returned.result));
    let Ending::DiskLimit(disk @ 200_000..201_000) = results[6].ending else { panic!("{:?}", results[6]) };
    let expected = [
        Ending::Exited(3),
        Ending::Exited(137),
        Ending::TimeLimit,
        Ending::OutputTooLarge(0),
        Ending::OutputTooLarge(1),
        Ending::OutputMissing(0),
        Ending::DiskLimit(disk),
        Ending::Exited(195),
        Ending::Succeeded(vec![Some(2000), None]),
    ];
    assert_eq!(Vec::from_iter(results.iter().map(|result| result.ending.clone())), expected);
    let sizes = [3, 4].map(|task| OversizedOutput::find(&results[task].stderr).unwrap().size);
    assert_eq!(sizes, [2001, 2002]);
    assert!(results[7].stderr.contains("cannot unpack in"), "{}", results[7].stderr);

    let alone = |task: usize| {
        let mut lone = host.task("one", &manifest.tasks[task].arguments[0]);
        lone.config.stdout = Some("out".into());
        lone.config.outputs = vec![rule("out")];
        let mut lone = lone.start();
        lone.wait();
        let mut stderr = lone.read("stderr.txt");
        Usage::take_from(&mut stderr).unwrap();
        stderr
    };
    assert_eq!([alone(0), alone(3)], [0, 3].map(|task| results[task].stderr.clone()));
}

#[test]
fn each_task_is_measured_on_its_own() {
    let host = Host::with(&[]);
    let use_cpu = "until read -r line < /proc/self/stat; set -- $line; [ $((${14} + ${15})) -ge 10 ]; do :; done";
    let use_memory = "dd if=/dev/zero of=/dev/null bs=40M count=1";
    let manifest = manifest_of(&[&format!("({use_cpu}); {use_memory}"), "sleep 0.3"]);
    let results = results_of(&group(&host, &manifest, &[]).start().succeed());
    let [busy, idle] = [0, 1].map(|task| results[task].result.usage);
    assert!(busy.cpu_seconds >= 0.1 && busy.peak_memory >= 40 << 20, "{busy}");
    assert!(idle.elapsed_seconds >= 0.3 && idle.cpu_seconds < 0.1, "{idle}");
    assert!((1..20 << 20).contains(&idle.peak_memory), "{idle}");
}

#[test]
fn a_group_stops_early_or_leaves_out_a_task_that_has_outgrown_it() {
    let host = Host::with(&[]);
    let print = |bytes| format!("head -c {bytes} /dev/zero");
    let manifest = manifest_of(&[&print(1500), &print(600), &print(600), &print(1)]);
    let large = group(&host, &Manifest { max_results_bytes: 1000, ..manifest }, &[]).start().succeed();
    assert_eq!(endings_of(&large), [Ending::Outgrown, Ending::Succeeded(vec![Some(600)])]);

    let manifest = Manifest { max_seconds: Some(0.2), ..manifest_of(&["sleep 600", "true"]) };
    assert_eq!(endings_of(&group(&host, &manifest, &[]).start().succeed()), [Ending::Outgrown]);
}

#[test]
fn finished_tasks_survive_a_restart_and_suspension_takes_none_of_a_tasks_time() {
    let host = Host::with(&[]);
    let count = "echo run >> ../count; wc -l < ../count";
    let mut manifest = manifest_of(&[count, &format!("echo 0.5 > $MUSTER_PROGRESS; {PAUSE}; {count}"), count]);
    manifest.tasks[1].name = "second".into();
    let restart = |group: Task| {
        fs::remove_file(group.slot.join("boinc_wrapper/paused")).unwrap();
        group.start().until_paused()
    };
    let mut killed = group(&host, &manifest, &[]).start().until_paused();
    wait_until("a report", || killed.read("boinc_wrapper/channel").contains("<fraction_done>0.500000<"));
    assert!(!killed.read("boinc_wrapper/channel").contains("<checkpoint_cpu_time>0.000<"));
    killed.kill();
    let resumed = restart(killed);
    resumed.request("<suspend/>");
    std::thread::sleep(Duration::from_secs(3));
    resumed.release();
    resumed.request("<resume/>");
    // A client that ended just before the wrapper starts it once more.
    let results = results_of(&resumed.succeed().start().succeed());
    assert_eq!(Vec::from_iter(results.iter().map(|returned| &returned.outputs[0][..])), [b"1\n", b"2\n", b"3\n"]);
    assert!(results[1].result.usage.elapsed_seconds < 3.0, "{}", results[1].result.usage);

    let mut stopped = group(&host, &manifest, &[]).start().until_paused();
    stopped.request("<quit/>");
    assert_eq!(stopped.wait(), (Some(0), false));
    let mut aborted = restart(stopped);
    aborted.request("<abort/>");
    assert_eq!(aborted.wait(), (Some(194), false));
    assert_eq!(aborted.read("boinc_wrapper/count"), "run\n");
    assert!(aborted.read("stderr.txt").contains("second"));
}
