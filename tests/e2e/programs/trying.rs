//! Tests `muster try`, which runs one task on this computer.

use crate::support::project::{Backend, Project, TestDir, expect, signal};
use crate::support::{assert_mentions, wait_until};
use rustix::process::Signal;
use serde_json::{Value, json};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Builds a `try` command whose temporary files go into the test's folder `scratch`.
fn try_command(dir: &TestDir, line: &str) -> Command {
    fs::create_dir_all(dir.path("scratch")).unwrap();
    let mut command = dir.command(&format!("try {line}"));
    command.env("TMPDIR", dir.path("scratch"));
    command
}

/// Returns all that `try` prints, once it has exited with `status`.
#[track_caller]
fn printed(dir: &TestDir, line: &str, status: i32) -> String {
    let (stdout, stderr) = expect(&mut try_command(dir, line), status);
    stdout + &stderr
}

#[track_caller]
fn report(dir: &TestDir, line: &str, status: i32) -> Value {
    serde_json::from_str(&expect(&mut try_command(dir, &format!("--json {line}")), status).0).unwrap()
}

/// Returns the start of the first run's first output.
fn answer(report: &Value) -> &str {
    report["runs"][0]["outputs"][0]["file"]["start"].as_str().unwrap_or_else(|| panic!("{report:#}"))
}

fn submit_command(report: &Value) -> &str {
    report["commands"].as_array().unwrap().last().unwrap().as_str().unwrap()
}

/// Runs a printed command through a real shell, in the test's folder, and returns its stdout.
#[track_caller]
fn paste(dir: &TestDir, command: &str) -> String {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("muster() {{ \"$MUSTER\" \"$@\"; }}; {command}")]).current_dir(dir.path(""));
    shell.env("MUSTER", env!("CARGO_BIN_EXE_muster")).env("MUSTER_PROJECT", "project").env_remove("MUSTER_SERVER");
    expect(&mut shell, 0).0
}

/// Returns every file of the project with its content, but for SQLite's own working files.
fn contents(project: &Project) -> Vec<(PathBuf, Vec<u8>)> {
    let files = project.files("project").into_iter().filter(|path| !path.to_string_lossy().contains("muster.db-"));
    files.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

fn scratch_entries(dir: &TestDir) -> Vec<String> {
    fs::read_dir(dir.path("scratch")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn a_task_is_shown_and_measured_and_its_printed_command_submits_the_same_task() {
    let project = Project::init(Backend::Sqlite, "");
    // Two processes hold 30 MB each at once, and a temporary file takes 3 MB.
    let script = r#"hold() { awk 'BEGIN { s = "xxxxxxxxxxxxxxx"; while (length(s) < 3e7) s = s s; system(": > $TMPDIR/'$1'; sleep 1") }'; }
        head -c 3000000 /dev/zero > "$TMPDIR/big"
        hold a & hold b & wait; rm "$TMPDIR/big"
        printf '%s\n' "$@" > out; cat in >> out; echo hello > notes.log; echo careful >&2"#;
    project.add_app("fold", script);
    project.write("runs.csv", "heat,label\n300,it's $HOME\n400,b\n");
    project.write("my data.txt", "data\n");
    let before = contents(&project);
    let line = "fold --table runs.csv --input 'in=my data.txt' --output out --priority -2 -- {heat} {label} '' {}";
    let tried = report(&project, line, 0);
    assert!(contents(&project) == before, "the project has changed");

    let run = &tried["runs"][0];
    assert_eq!((&tried["version"], &tried["tasks"], &run["exit_status"]), (&json!("1.00"), &json!(2), &json!(0)));
    assert_eq!(answer(&tried), "300\nit's $HOME\n\n0\ndata");
    assert_eq!(fs::read_to_string(run["outputs"][0]["file"]["path"].as_str().unwrap()).unwrap().len(), 23);
    assert_eq!((&run["stderr"], &run["other_files"][0]["name"]), (&json!("careful"), &json!("notes.log")));
    assert_eq!(run["other_files"].as_array().unwrap().len(), 1);
    let figure = |name: &str| run[name].as_f64().unwrap();
    assert!(figure("wall_seconds") >= 1.0 && figure("cpu_seconds") > 0.0, "{run:#}");
    assert!((6e7..4e8).contains(&figure("peak_memory")) && (3e6..4e6).contains(&figure("peak_disk")), "{run:#}");
    let left = scratch_entries(&project);
    assert!(left.len() == 1 && left[0].starts_with("muster-try-"), "{left:?}");

    let command = submit_command(&tried);
    assert_mentions(command, &["--mem ", "--disk 110M", "--fpops "]);
    let planned: Value =
        serde_json::from_str(&paste(&project, &command.replace(" submit ", " --json submit --dry-run "))).unwrap();
    assert_eq!(
        (&planned["example"]["arguments"], &planned["example"]["inputs"]),
        (&tried["arguments"], &tried["inputs"])
    );
    assert_eq!(paste(&project, command), "1\n");
    assert_eq!(project.list("result list").len(), 4);
}

#[test]
fn the_task_has_a_clean_folder_and_environment_and_its_cores() {
    let project = Project::init(Backend::Sqlite, "");
    project.add_app(
        "look",
        r#"{ echo "[$SECRET] [$MUSTER_PROJECT] $OMP_NUM_THREADS [$(ls -A "$HOME")]"; echo *; echo "$PATH"; } > out"#,
    );
    project.write("beside.txt", "");
    let mut command = try_command(&project, "look -c 1 --output out");
    let path = format!("/private/bin:{}", std::env::var("PATH").unwrap());
    let (text, _) = expect(command.env("SECRET", "mine").env("OMP_NUM_THREADS", "9").env("PATH", path), 0);
    assert_mentions(
        &text,
        &["exit status 0", "| [] [] 1 []\n", "| init_data.xml look.sh out\n", "at the peak", "To submit"],
    );
    assert!(!text.contains("/private/bin"), "{text}");
}

#[test]
fn options_make_the_task_and_the_errors_that_submit_would() {
    let project = Project::init(Backend::Sqlite, "");
    project.add_app("echo", r#"echo "$@" $(cat *.txt data/x 2> /dev/null) > out"#);
    project.write("books/2.txt", "two");
    project.write("books/10.txt", "ten\n");
    project.write("data/x", "folder");
    assert_eq!(
        answer(&report(&project, "echo --each books --task 1 --input data --output out -- {} {input}", 0)),
        "1 10.txt ten folder"
    );
    assert_eq!(answer(&report(&project, "--app echo --scale 1_core,2_cores --output out -- {scale}", 0)), "1_core");

    let action = |name, more| format!("[[action]]\nname = \"{name}\"\napp = \"echo\"\noutput = \"out\"\n{more}\n");
    project.write("jobs.toml", action("first", "arguments = [\"a{}\"]") + &action("later", "each = \"not-yet/*\""));
    let from_file = report(&project, "--file jobs.toml", 0);
    assert_eq!(answer(&from_file), "a0");
    assert_eq!(paste(&project, submit_command(&from_file)), "1\n");
    assert_eq!(answer(&report(&project, "echo --batch 1 --output out -- {}", 0)), "1");

    let input = ("<physical_name>fixed</physical_name>", "<open_name>fixed.txt</open_name><copy_file/>");
    project.write_templates(
        "echo",
        &[input],
        "<command_line>from template</command_line>",
        &[("", "<open_name>out</open_name><copy_file/>")],
    );
    project.write("project/download/fixed", "staged");
    let before = contents(&project);
    assert_eq!(answer(&report(&project, "echo", 0)), "from template staged");
    assert!(contents(&project) == before, "the project has changed");

    for options in
        ["--input nowhere", "--output ../b", "--each books -n 2", "--input books/2.txt --disk 1B", "--bank none"]
    {
        let refusal = project.refusal(&format!("submit --app echo {options}")).replace("nothing was submitted: ", "");
        assert_eq!(printed(&project, &format!("echo {options}"), 1).lines().last(), refusal.lines().last());
    }
    assert_mentions(&printed(&project, "echo --output out -n 2 --task 2", 1), &["no task 2"]);
    assert_mentions(&printed(&project, "echo --each books/10.txt books/2.txt", 1), &["quote its pattern"]);
}

#[test]
fn the_version_is_the_one_that_this_computer_would_be_sent() {
    let project = Project::init(Backend::Sqlite, "");
    project.run("app add fold");
    assert_mentions(&printed(&project, "fold", 1), &["fold has no version in use"]);
    let add = |word: &str, flags: &str| {
        project.write("fold.sh", format!("#!/bin/sh\necho {word} \"[$CUDA_VISIBLE_DEVICES]\" > out\n"));
        project.run(&format!("version add fold fold.sh --wrap {flags}"));
    };
    project.write("mac.sh", "#!/bin/sh\ntouch boinc_finish_called\n");
    project.run("version add fold mac.sh --platform arm64-apple-darwin");
    assert_mentions(
        &printed(&project, "fold", 1),
        &["no version for this computer's platform", "only for arm64-apple-darwin"],
    );
    add("old", "");
    add("new", "");
    add("beta", "--beta");
    add("gpu", "--plan-class cuda");

    let with_gpus = |gpus: &str, line: &str, status| {
        project.write_script(
            "tools/nvidia-smi",
            &format!("[ $# = 0 ] && echo '| CUDA Version: 12.4 |' || printf '{gpus}'"),
        );
        let mut command = try_command(&project, &format!("fold --output out {line}"));
        command.env("PATH", format!("{}:{}", project.path("tools").display(), std::env::var("PATH").unwrap()));
        let (stdout, stderr) = expect(command.env_remove("CUDA_VISIBLE_DEVICES"), status);
        stdout + &stderr
    };
    assert_mentions(&with_gpus("", "", 0), &["| new []", "add --app-version 1.02"]);
    assert_mentions(&with_gpus("", "--app-version 1.02", 0), &["| beta []"]);
    assert_mentions(&with_gpus("", "-g 1 --gpu-type nvidia", 1), &["GPU"]);
    assert_mentions(&with_gpus("", "-c 4096", 1), &["needs 4096 cores"]);
    assert_mentions(
        &with_gpus(&r"Example GPU, 8192, 550.54.15, 8.6\n".repeat(2), "-g 2", 0),
        &["| gpu [0,1]", "2 GPUs"],
    );
}

#[test]
fn a_task_that_would_fail_says_why() {
    let project = Project::init(Backend::Sqlite, "");
    project.add_app("run", r#"eval "$1""#);
    let failure =
        |options: &str, script: &str| printed(&project, &format!("run --output out {options} -- '{script}'"), 1);

    let crashed = failure("", "echo half > out; echo printed; echo broken >&2; exit 3");
    assert_mentions(
        &crashed,
        &["exit status 3", "| broken", "printed", "| half", "error: the program exited with status 3"],
    );
    assert!(!crashed.contains("To submit"), "{crashed}");
    assert_mentions(
        &failure("", "echo > Out.txt"),
        &["out is missing", "Out.txt, 1 B, which no --output names", "did not write out"],
    );
    assert_mentions(&failure("-t 1s", "sleep 600"), &["stopped after 1 s; raise --time-limit"]);
    let large = failure("--max-output 1M --disk 2M", "head -c 3000000 /dev/zero > out");
    assert_mentions(&large, &["not text", "raise --max-output", "raise --disk", "--max-output 6M", "--disk 110M"]);

    project.write("data.txt", "data");
    let data = project.path("data.txt");
    let reading = |path: &Path, status| {
        printed(&project, &format!("run --output out -- 'cat ${{2#*=}} > out' --in={}", path.display()), status)
    };
    assert_mentions(&reading(&data, 1), &["exit status 0", "data.txt is a path on this computer", "--input"]);
    assert_mentions(&reading(Path::new("data.txt"), 1), &["data.txt is in your folder but not in the task's"]);
    assert!(!reading(Path::new("/dev/null"), 0).contains("warning"));

    let busy = "for i in 1 2 3; do timeout 1 sh -c \"while :; do :; done\" & done; perl -e sleep\\ 1; wait";
    let warned = printed(&project, &format!("run --mem 1K -- '{busy}'"), 0);
    assert_mentions(&warned, &["threads busy, but the task has 1 core", "bin/perl", "raise --mem"]);
    assert!(!warned.contains("--mem 1K"), "{warned}");
}

#[test]
fn two_runs_are_judged_by_the_apps_validator() {
    let project = Project::init(Backend::Sqlite, "");
    project.add_app("run", r#"eval "$1""#);
    let twice = |options: &str, script: &str, status| {
        printed(&project, &format!("run --twice --output out {options} -- '{script}'"), status)
    };
    let clock = "echo energy; date +1.000000000%s";

    assert_mentions(
        &twice("--output log --no-validate log", "echo 1 > out; pwd > log", 0),
        &["agree under the bitwise", "To submit"],
    );
    let random = twice("", &format!("({clock}) > out"), 1);
    assert_mentions(&random, &["disagree under the bitwise", "first difference: in out at line 2: \"1.000000000"]);
    assert!(!random.contains("To submit"), "{random}");
    project.run("app set run --validator numeric --rtol 1e-3");
    assert_mentions(&twice("", &format!("({clock}) > out"), 0), &["runs agree under the numeric"]);

    project.write_script("project/bin/check", r#"grep -q energy "$1" || { echo no energy >&2; exit 1; }"#);
    project.write_script("project/bin/same", r#"[ "$(head -1 "$1")" = "$(head -1 "$2")" ]"#);
    project.run("app set run --validator script --init-script check --compare-script same");
    let before = contents(&project);
    assert_mentions(&twice("", "(echo energy; pwd) > out", 0), &["runs agree under the script"]);
    assert_mentions(&twice("", "(pwd; echo energy) > out", 1), &["disagree under the script", "at line 1"]);
    assert_mentions(
        &printed(&project, "run --output out -- 'echo > out'", 1),
        &["validator rejects the task", "no energy"],
    );
    assert!(contents(&project) == before, "the project has changed");
}

#[test]
fn a_program_without_a_wrapper_gets_boincs_links_and_must_finish_as_boinc_does() {
    let project = Project::init(Backend::Sqlite, "");
    let script = r#"resolve() { sed 's/<[^>]*>//g' "$1"; }
        cat "$(resolve in)" > "$(resolve out)"; [ $# = 1 ] || touch boinc_finish_called"#;
    project.write_script("native.sh", script);
    project.run("app add native");
    project.run("version add native native.sh");
    let input = ("<physical_name>fixed</physical_name>", "<open_name>in</open_name>");
    project.write_templates("native", &[input], "", &[("", "<open_name>out</open_name>")]);
    project.write("fixed", "linked");
    project.run("stage-file fixed");
    assert_eq!(answer(&report(&project, "native", 0)), "linked");
    assert_mentions(&printed(&project, "native -- early", 1), &["does not use the BOINC API"]);
}

#[test]
fn ctrl_c_ends_every_process_and_leaves_no_file() {
    let project = Project::init(Backend::Sqlite, "");
    project.add_app("slow", r#"trap '' INT TERM; setsid sleep 600 & mkdir -p a/b; chmod 0 a; echo $$ $! > "$1.new"; mv "$1.new" "$1"; wait"#);
    let line = format!("slow -- {}", project.path("family").display());
    let running = try_command(&project, &line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    wait_until("the program to start", || project.path("family").exists());
    signal(&running, Signal::INT);
    let ended = running.wait_with_output().unwrap();
    assert_eq!((ended.status.code(), String::from_utf8_lossy(&ended.stderr).trim()), (Some(1), "error: interrupted"));
    for id in project.read("family").split_whitespace() {
        let state = fs::read_to_string(format!("/proc/{id}/stat")).unwrap_or_default();
        assert!(state.is_empty() || state.contains(") Z"), "{state}");
    }
    assert_eq!(scratch_entries(&project), [""; 0]);
}

#[test]
fn a_new_program_needs_no_project_and_its_printed_commands_add_and_submit_it() {
    let project = Project::init(Backend::Sqlite, "");
    let without_project = |line: &str| -> Value {
        let mut command = try_command(&project, &format!("--json {line}"));
        serde_json::from_str(&expect(command.env_remove("MUSTER_PROJECT"), 0).0).unwrap()
    };
    let paste_all = |report: &Value| {
        let commands = report["commands"].as_array().unwrap().iter().map(|command| command.as_str().unwrap());
        paste(&project, &Vec::from_iter(commands).join(" && "))
    };
    project.write_script("my sum.sh", "cat table > sum.txt; echo state > state; echo working");
    project.write("table-v2", "42\n");
    let tried = without_project("'./my sum.sh' table=table-v2 --checkpoint state -n 3");
    assert_eq!((answer(&tried), &tried["version"]), ("42", &Value::Null));
    assert_eq!(tried["commands"][0], "muster app add my_sum");
    assert_eq!(
        tried["commands"][1],
        "muster version add my_sum './my sum.sh' table=table-v2 --wrap --checkpoint state"
    );
    assert_mentions(submit_command(&tried), &["--app my_sum -n 3 --output sum.txt --mem"]);
    paste_all(&tried);
    assert_eq!(project.list("result list").len(), 6);

    project.write_script("tree/bin/greet", "cat share/greeting");
    project.write("tree/share/greeting", "hello\n");
    let bundled = without_project("--bundle tree --run bin/greet --twice");
    assert_eq!((answer(&bundled), &bundled["runs"][0]["other_files"]), ("hello", &json!([])));
    assert_mentions(submit_command(&bundled), &["--app greet --stdout stdout.txt"]);
    paste_all(&bundled);
    assert_eq!(answer(&report(&project, "greet", 0)), "hello");

    project.run("app set greet --stderr-string done");
    project.write_script("next.sh", "echo $1 >&2");
    assert_mentions(
        &printed(&project, "greet next.sh -- half", 1),
        &["a new program for greet", "stderr must contain"],
    );
    let under_app = report(&project, "./next.sh --app greet -- done", 0);
    assert_mentions(under_app["commands"][0].as_str().unwrap(), &["version add greet ./next.sh --wrap"]);
    assert_eq!(project.list("version list").len(), 2);

    assert_mentions(&printed(&project, "greet --checkpoint state", 1), &["--checkpoint describes a new program"]);
    let (_, refusal) = expect(try_command(&project, "absent").env_remove("MUSTER_PROJECT"), 1);
    assert_mentions(&refusal, &["there is no file absent", "-C DIR"]);
    assert!(scratch_entries(&project).iter().all(|name| name.starts_with("muster-try-")));
}

#[test]
fn a_programs_own_config_file_is_not_taken_for_a_projects() {
    let dir = TestDir::empty();
    dir.write("config.xml", "<steps>7</steps>");
    dir.write_script("fold", "cat config.xml > out");
    let mut command = try_command(&dir, "fold config.xml");
    assert_mentions(&expect(command.env_remove("MUSTER_PROJECT"), 0).0, &["<steps>7</steps>"]);
}
